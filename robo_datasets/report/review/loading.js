// Takes marks from a file: one that the user loads, or the one that `review --marks` was given.
"use strict";

/** For each of a file's records, a write that would put it in the place of the browser's. See `Marks.write`. */
function writesOf(marks, records) {
  const subjects = marks.recordings.map(({ subject }) => subject);
  const ofRows = marksFor(subjects, records);
  const present = new Set(ofRows.flatMap((found) => (found.isOwn ? found.records : [])));
  const absent = byReading(records.filter((record) => !present.has(record)));
  const taken = new Set(marks.recordings.flatMap((recording) => (recording.isOwn ? recording.records : [])));
  const free = [...marks.store.entries.values()].map(({ record }) => record).filter((record) => !taken.has(record));
  const ofAbsent = marksFor(absent.map((own) => own[0]), free, { isOfBrowser: true });
  const writes = (own, subject, stored, input) =>
    own.map((record) => ({
      record: recordOf(subject, record.part, record),
      old: stored.isOwn ? stored.records.find((one) => areSameParts(one, record)) : undefined,
      input,
      filed: decidedIn(record),
    }));
  // The browser's records of other parts must go by the same name as the file's.
  const renamings = (own, subject, stored, input) =>
    (stored.isOwn ? stored.records : [])
      .filter((old) => !own.some((record) => areSameParts(record, old)))
      .map((old) => ({ record: recordOf(subject, old.part, old), old, input }));
  const groups = [
    ...marks.recordings.flatMap((one, place) => (ofRows[place].isOwn ? [[ofRows[place].records, one.subject, one, one.input]] : [])),
    ...absent.map((own, place) => [own, own[0], ofAbsent[place], undefined]),
  ];
  return groups.flatMap((group) => [...writes(...group), ...renamings(...group)]);
}

const isNews = ({ record, old }) => !areEqual(decidedIn(record), decidedIn(old ?? {}));

/** Shows a notice with a button that takes the change back, for as long as it is the last one. */
function tellOfChange(marks, topic, text, change) {
  showNotice(topic, text, change && { actions: { Undo: () => marks.undo(), Dismiss: () => {} } });
  const undo = change && byId(`notice-${topic}`).querySelector("button");
  if (undo) marks.onChange(() => (undo.hidden = marks.lastChange !== change));
}

function describeWrites(writes) {
  const news = writes.filter(isNews);
  const replaced = news.filter(({ old }) => old && !isBlank(old)).length;
  const absent = writes.filter(({ filed, input, record }) => filed && input === undefined && !isBlank(record)).length;
  return [
    news.length ? `It changed the marks of ${counted(news.length, "episode")}` : "It changed nothing",
    replaced ? `, of which ${numeral(replaced)} had other marks in this browser.` : ".",
    absent ? ` It has marks of ${counted(absent, "episode")} that this review does not show, which are kept and saved again.` : "",
  ].join("");
}

/** The file wins wherever it has a record, since the user has just asked for it. */
async function load(marks, file) {
  let records;
  try {
    records = await readMarks(file);
  } catch (error) {
    if (!(error instanceof BadMarksFile)) throw error;
    return showNotice("load", `${file.name} was not loaded: ${error.message}. Your marks are as they were.`, { isWarning: true });
  }
  const writes = writesOf(marks, records);
  const change = marks.write(writes, `the loading of ${file.name}`);
  rememberFile(marks.store, records);
  tellOfChange(marks, "load", `Loaded ${file.name}. ${describeWrites(writes)}`, change);
}

function offerLoading(marks) {
  byId("load").onclick = () => byId("load-file").click();
  byId("load-file").onchange = ({ target }) => {
    if (target.files.length) load(marks, target.files[0]);
    target.value = ""; // or choosing the same file again would do nothing
  };
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    document.body.classList.add("dropping");
  });
  addEventListener("dragleave", (event) => !event.relatedTarget && document.body.classList.remove("dropping"));
  addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    document.body.classList.remove("dropping");
    document.querySelector("dialog[open]")?.close();
    const { files } = event.dataTransfer;
    if (files.length === 1) load(marks, files[0]);
    else showNotice("load", "Nothing was loaded: drop one marks file at a time.", { isWarning: true });
  });
}

/**
 * Merges a record of the given file with the browser's, value by value, against what the browser last saw in a file.
 * The side that has changed a value wins. If both have, or the file is a known old one, it is in `disputed`.
 */
function merged(marks, write, isOldFile) {
  if (!write.old || !write.filed) return { ...write, disputed: [] };
  const [theirs, ours, base] = [write.filed, decidedIn(write.old), marks.entryOf(write.old).filed ?? {}];
  const changed = DECIDED.filter((name) => !areEqual(theirs[name], base[name]) && !areEqual(theirs[name], ours[name]));
  const disputed = changed.filter((name) => isOldFile || !areEqual(ours[name], base[name]));
  const valuesOf = (source, names) => Object.fromEntries(names.map((name) => [name, source[name]]));
  const decided = { ...ours, ...valuesOf(theirs, changed), ...valuesOf(ours, disputed) };
  const filed = decidedIn({ ...theirs, ...valuesOf(base, disputed) });
  return { ...write, record: recordOf(write.record, write.record.part, decided), filed, theirs, disputed };
}

/** Once for each content of the file: on a reload, the browser has all that the file has, and newer work. */
function takeGivenMarks(marks) {
  const { store } = marks;
  const name = review.marks.name;
  const records = review.marks.records.map((record) => recordOf(record, record.part, record));
  const [digest, setting] = [digestOfFile(records), `given ${location.pathname}`];
  const isSettled = store.read(setting) === digest;
  const isOldFile = (store.read("files") ?? []).includes(digest);
  const merge = () => writesOf(marks, records).map((write) => merged(marks, write, isOldFile));
  const writes = isSettled ? writesOf(marks, records).filter(({ old }) => !old) : merge();
  const change = marks.write(writes, `the loading of ${name}`);
  if (change) tellOfChange(marks, "given", `This review was given ${name}. ${describeWrites(writes)}`, change);
  if (isSettled || !records.length) return;

  const settle = (isForFile) => {
    const decided = merge().filter(({ disputed }) => disputed.length).map((write) => {
      const values = Object.fromEntries(write.disputed.map((value) => [value, write.theirs[value]]));
      const record = isForFile ? recordOf(write.record, write.record.part, { ...write.record, ...values }) : write.record;
      return { ...write, record, filed: write.theirs };
    });
    marks.write(decided, `the loading of ${name}`);
    store.write(setting, digest);
    rememberFile(store, records);
  };
  const disputed = writes.filter((write) => write.disputed.length).map(({ record }) => record.name);
  if (!disputed.length) return settle(false);
  const which = `${counted(disputed.length, "episode")} (${disputed.slice(0, 3).join(", ")}${disputed.length > 3 ? ", …" : ""})`;
  const cause = isOldFile ? `${name} is older than what was saved from this browser, for` : `Both ${name} and this browser have changed`;
  showNotice("dispute", `${cause} ${which}. The page shows this browser's marks.`, {
    isWarning: true,
    actions: { "Keep this browser's": () => settle(false), "Use the file's": () => settle(true) },
  });
}
