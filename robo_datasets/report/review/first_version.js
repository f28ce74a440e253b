// Takes over the marks that pages of version 1 kept: by the place of the input or the merge, an id and a path.
"use strict";

const FIRST_PREFIX = "robo-datasets review 1 ";

/**
 * Each is taken over once, by the recording that has its name then, so that a later take under that name is unmarked.
 * The old marks stay where they are, for old pages and for recordings that come back.
 */
function migrateFirstVersion(marks) {
  const { store } = marks;
  const { prefixes, places } = review.first_version;
  const rowsOf = grouped(review.rows, (row) => [row.input]);
  const found = new Map();
  const taken = new Map();
  for (const [place, inputs] of places) {
    const old = store.read(place, FIRST_PREFIX);
    if (!old) continue;
    const done = store.read(`migrated ${place}`) ?? {};
    for (const [input, prefix] of inputs.map((number) => prefixes[number])) {
      const today = review.inputs[input].prefix;
      for (const row of rowsOf.get(input) ?? []) {
        const key = JSON.stringify([prefix + row.id.slice(today.length), row.path]);
        if (!old[key] || areEqual(old[key], done[key])) continue;
        // The places come in order of precedence.
        found.set(row, { ...decidedIn(old[key]), ...found.get(row) });
        taken.set(place, Object.assign(taken.get(place) ?? { ...done }, { [key]: old[key] }));
      }
    }
  }
  const change = marks.change([...found.keys()], (row) => ({ ...found.get(row), ...marks.of(row) }), "the migration");
  if (store.isKept) for (const [place, done] of taken) store.write(`migrated ${place}`, done);
  if (!change) return;
  const text =
    `The marks of ${counted(change.rows.length, "episode")} were taken over from an earlier version of this page. ` +
    "That knew episodes only by name, so check any that were recorded again since, and save the marks.";
  tellOfChange(marks, "migration", text, change);
}
