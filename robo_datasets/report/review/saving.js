// Saves the marks as one file, and shows whether that is up to date.
"use strict";

const KNOWN_FILES = 200;

/** The entries of this review's recordings, and those that belong with them though their recordings are `absent`. */
function marksToSave(marks) {
  const own = new Set(marks.recordings.flatMap(({ records, isOwn }) => (isOwn ? records : [])));
  const entries = [...marks.store.entries.values()];
  const absent = entries.filter((entry) => !own.has(entry.record) && marks.store.isRelated(entry));
  return { own: entries.filter((entry) => own.has(entry.record)), absent };
}

const isUnsaved = ({ record, filed = {} }) => !areEqual(decidedIn(record), filed);

function countUnsaved(marks) {
  const { own, absent } = marksToSave(marks);
  return [...own, ...absent].filter(isUnsaved).length;
}

/** Equal for two files that say the same. */
function digestOfFile(records) {
  return digestOf(records.map((record) => JSON.stringify(record)).sort().join());
}

/** Notes the file's digest, so that it is recognised as an old one if it comes back after later changes. */
function rememberFile(store, records) {
  store.write("files", [...new Set([digestOfFile(records), ...(store.read("files") ?? [])])].slice(0, KNOWN_FILES));
}

/** Of several readings of a recording under one name, only the first: an export could take either. */
function withoutRivals(records) {
  return [...grouped(byReading(records), ([record]) => [record.name]).values()].flatMap((namesakes) =>
    namesakes.filter(([record], place) => !namesakes.slice(0, place).some(([earlier]) => isSame(earlier, record))).flat(),
  );
}

function save(marks) {
  const { own, absent } = marksToSave(marks);
  const present = marks.recordings.flatMap((recording) => marks.recordsToSave(recording));
  const records = withoutRivals([...present, ...(byId("with-absent").checked ? absent.map(({ record }) => record) : [])]);
  const address = URL.createObjectURL(new Blob([marksText(records)], { type: "application/json" }));
  Object.assign(element("a", ""), { href: address, download: review.export.file }).click();
  for (const entry of [...own, ...absent]) marks.store.put({ ...entry, filed: decidedIn(entry.record) });
  rememberFile(marks.store, records);
  marks.refresh();
  byId("saved").textContent = "The browser puts it among its downloads, unless it asks where.";
}

function showSaving(marks) {
  const count = (isCounted) => review.rows.filter((row) => isCounted(marks.of(row), row)).length;
  const unseen = count(({ mark }, row) => row.findings.length && !mark);
  byId("about-marks").textContent =
    `${counted(count(({ mark }) => mark === "drop"), "episode")} to drop, ${count(({ mark }) => mark === "keep")} to keep, ` +
    `${count(({ ranges }) => ranges)} cut, ${count((_, row) => marks.isRenamed(row))} with a new task, and ` +
    `${counted(count(({ note }) => note), "note")}.` +
    (unseen ? ` Only drops are left out, so the export also takes ${counted(unseen, "suspect")} without a mark.` : "");
  const { absent } = marksToSave(marks);
  const folders = tally(absent.map(({ record }) => record.name.split("/")[0])).map(([name, count]) => `${count} of ${name}`);
  byId("absent").hidden = absent.length === 0;
  byId("about-absent").textContent =
    `Also save the marks of ${counted(absent.length, "episode")} that this review does not show (${folders.join(", ")})`;
  byId("saved").textContent = "";
  byId("saving").showModal();
  byId("save").focus();
}

function offerSaving(marks) {
  const showUnsaved = () => {
    const count = countUnsaved(marks);
    Object.assign(byId("unsaved"), { hidden: !count, textContent: `${numeral(count)} unsaved` });
  };
  marks.onChange(showUnsaved);
  showUnsaved();
  byId("open-saving").onclick = () => showSaving(marks);
  byId("save").onclick = () => save(marks);
  addEventListener("beforeunload", (event) => !marks.store.isKept && countUnsaved(marks) && event.preventDefault());
}
