// The marks of this review's rows: reading them, changing them, and taking changes back.
"use strict";

class Marks {
  store;
  /** Each has a `subject`, its `input` and its `rows`; and once matched, its `records` and whether they are its own. */
  recordings = [...grouped(review.rows, (row) => [row.id]).values()].map((rows) => ({
    subject: subjectOf(rows[0].subject),
    input: rows[0].input,
    rows,
  }));
  #recordingOf = new Map(this.recordings.flatMap((recording) => recording.rows.map((row) => [row, recording])));
  #index = new SubjectIndex(this.recordings.map(({ subject }) => subject));
  #keyOf = new Map(); // of each record's entry
  #decisions = new Map(); // by row
  #listeners = [];
  #done = [];
  #undone = [];

  constructor(store) {
    this.store = store;
    this.#match();
    for (const { records, isOwn, input } of this.recordings) {
      if (isOwn) for (const record of records) store.put(this.entryOf(record), input);
    }
    store.reconsiderRelated();
    store.onChangeElsewhere(() => this.refresh());
  }

  onChange(listener) {
    this.#listeners.push(listener);
  }

  /** Must be called after a change of the store. */
  refresh() {
    this.#match();
    for (const listener of this.#listeners) listener();
  }

  entryOf(record) {
    return this.store.entries.get(this.#keyOf.get(record));
  }

  /** Its `mark`, `task`, `note` and `ranges`, as far as it has them. */
  of(row) {
    if (!this.#decisions.has(row)) {
      const { records } = this.#recordingOf.get(row);
      this.#decisions.set(row, records.length ? decisionFor(row, records) : {});
    }
    return this.#decisions.get(row);
  }

  /** A record whose steps are those of another reading of the row's recording, and so say nothing here. */
  misfitOf(row) {
    return this.#recordingOf.get(row).records.find((record) => hasEffect(record) && !countedIn(row.subject, record));
  }

  taskOf(row) {
    return this.of(row).task ?? row.captions[0] ?? "";
  }

  /** The tasks of the row's parts, without repeats. */
  tasksOf(row) {
    const { ranges } = this.of(row);
    return ranges ? [...new Set(ranges.map((range) => range.task ?? this.taskOf(row)))] : [this.taskOf(row)];
  }

  isRenamed(row) {
    return this.tasksOf(row).some((task) => task !== (row.captions[0] ?? ""));
  }

  /** "keep", "drop" or undefined. */
  mark(rows, mark) {
    return this.change(rows, { mark }, mark ? `the ${mark}` : "the unmarking");
  }

  /** A blank text, or the recorded one, takes the correction back. */
  rename(rows, text) {
    const task = text.trim().toWellFormed();
    this.change(rows, (row) => ({ task: areEqual([task], row.captions) ? undefined : task }), "the task");
  }

  /** `changes` has the new values, or gives them for a row. `what` names the change for its undoing. */
  change(rows, changes, what) {
    const changed = (row) => decidedIn({ ...this.of(row), ...(typeof changes === "function" ? changes(row) : changes) });
    const wanted = new Map(rows.map((row) => [row, changed(row)]).filter(([row, now]) => !areEqual(now, this.of(row))));
    const recordings = new Set([...wanted.keys()].map((row) => this.#recordingOf.get(row)));
    // A copy without records of its own would share this one's fate.
    const copies = [...recordings].flatMap(({ subject }) => this.#index.sameAs(subject)).map((place) => this.recordings[place]);
    const writes = [...new Set([...recordings, ...copies.filter(({ isOwn }) => !isOwn)])].flatMap((recording) =>
      this.#recordsFor(recording, wanted).map((record) => ({ record, old: this.#ownRecord(recording, record), input: recording.input })),
    );
    const whose = wanted.size === 1 ? `#${[...wanted.keys()][0].number}` : counted(wanted.size, "episode");
    return this.write(writes, `${what} of ${whose}`, [...wanted.keys()]);
  }

  /**
   * Stores the writes as one change, which it returns if there is any. Each write has a `record`, the `old` one that it
   * replaces, if any, its recording's `input`, if that is here, and `filed`, if it comes from a file.
   */
  write(writes, what, rows = []) {
    const steps = writes.map(({ record, old, input, filed }) => {
      const entry = this.entryOf(old) ?? this.store.newEntry(record);
      this.store.put({ ...entry, record, filed: filed ?? entry.filed }, input);
      return { key: entry.key, before: old, after: record, input };
    });
    const isChange = steps.some(({ before, after }) => !areEqual(decidedIn(before ?? {}), decidedIn(after)));
    if (isChange) {
      this.#done.push({ what, rows, steps });
      this.#undone = [];
    }
    if (writes.length) this.refresh();
    return isChange ? this.lastChange : undefined;
  }

  get lastChange() {
    return this.#done.at(-1);
  }

  /** Returns the change, if there was one. */
  undo() {
    return this.#turn(this.#done, this.#undone, "before");
  }

  redo() {
    return this.#turn(this.#undone, this.#done, "after");
  }

  /** Records that say what its rows show, with the `wanted` decisions, under the name that it has now. */
  #recordsFor({ subject, rows, records, isOwn }, wanted = new Map()) {
    // Rows that a function has made have no steps of their own, and so share a record.
    const byPart = new Map(rows.filter((row) => wanted.has(row)).map((row) => [partOf(row), wanted.get(row)]));
    const decided = (row) => byPart.get(partOf(row)) ?? this.of(row);
    const withRows = (some, others) => {
      const all = [...others, ...some.map((row) => recordOf(subject, row.part, decided(row)))];
      return [...new Map(all.map((record) => [partOf(record), record])).values()];
    };
    if (!isOwn) return withRows(rows, []);
    const renamed = records.map((record) => recordOf(subject, record.part, record));
    const least = withRows(rows.filter((row) => wanted.has(row)), renamed);
    if (rows.every((row) => areEqual(decisionFor(row, least), decided(row)))) return least;
    // A record for other steps, as for all of a recording that is cut now, overrules the row's. The rows take its place.
    const isOverRows = (record) => rows.some((row) => sharedSteps(stepsOf(row, subject.steps), stepsOf(record, subject.steps)).length);
    return withRows(rows, renamed.map((record) => (isOverRows(record) ? recordOf(subject, record.part, {}) : record)));
  }

  /** The records that a file must have for an export to do what the page shows. */
  recordsToSave(recording) {
    return recording.records.length ? this.#recordsFor(recording) : [];
  }

  #ownRecord({ records, isOwn }, like) {
    return isOwn ? records.find((record) => areSameParts(record, like)) : undefined;
  }

  /** A record that has been in a file stays, if only empty: an output may remember what it said. */
  #turn(from, to, side) {
    const change = from.pop();
    if (!change) return undefined;
    for (const { key, input, ...records } of change.steps) {
      const entry = this.store.entries.get(key) ?? { key, reviews: [] };
      const record = records[side] ?? (entry.filed && recordOf(entry.record, entry.record.part, {}));
      if (record) this.store.put({ ...entry, record }, input);
      else this.store.remove(key);
    }
    to.push(change);
    this.refresh();
    return change;
  }

  #match() {
    this.#keyOf = new Map([...this.store.entries.values()].map((entry) => [entry.record, entry.key]));
    const found = marksFor(this.recordings.map(({ subject }) => subject), [...this.#keyOf.keys()], { isOfBrowser: true });
    this.recordings.forEach((recording, place) => Object.assign(recording, found[place]));
    this.#decisions.clear();
  }
}
