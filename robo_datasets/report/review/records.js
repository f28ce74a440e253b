// The records of a marks file, and which recording each belongs to. This repeats core/marks.py and core/subject.py.
"use strict";

const FORMAT_KEY = "robo_datasets_marks";
const MARKS_FORMAT = 2;
const DECIDED = ["mark", "task", "note", "ranges"];
const COMMON = review.marks.common; // begins the digest of a field that other takes may share

const subjectOf = ({ name, steps = 0, identity = "", fields = "", file = "" }) => ({ name, steps, identity, fields, file });

/** What a person has decided, with no empty value and with its keys in one order, so that two can be compared. */
function decidedIn({ mark, task, note, ranges }) {
  const tidy = ranges?.map(({ start, end, task }) => (task ? { start, end, task } : { start, end }));
  const entries = Object.entries({ mark, task, note, ranges: tidy?.length ? tidy : undefined });
  return Object.fromEntries(entries.filter(([, value]) => value));
}

function recordOf(subject, part, decided) {
  const { name, ...known } = subjectOf(subject);
  return { name, ...decidedIn(decided), ...(part ? { part } : {}), ...known };
}

const isBlank = (record) => Object.keys(decidedIn(record)).length === 0;
const hasEffect = (record) => record.mark === "drop" || Boolean(record.ranges || record.task?.trim());
const partOf = ({ part }) => part?.join() ?? "";
const areSameParts = (first, second) => partOf(first) === partOf(second);
const copyOf = ({ name, identity }) => `${identity} ${name}`;

/** Groups the records of each recording's parts. */
const byReading = (records) => [...grouped(records, (record) => [`${record.steps} ${copyOf(record)}`]).values()];

const digestsByFields = new Map();

/** The digest of each field by key, and the keys as one text. */
function digestsOf({ fields }) {
  if (!digestsByFields.has(fields)) {
    const byKey = new Map(fields.split(/\s+/).filter(Boolean).map((one) => one.split(/:(.*)/, 2)));
    digestsByFields.set(fields, { byKey, keys: [...byKey.keys()].sort().join(" ") });
  }
  return digestsByFields.get(fields);
}

/** Whether two takes that agree in these fields must be one. */
const tells = (byKey, keys) => keys.some((key) => !byKey.get(key)?.startsWith(COMMON));

function isSame(first, second) {
  if (first.identity && first.identity === second.identity) return true;
  const [own, other] = [digestsOf(first), digestsOf(second)];
  const shared = [...own.byKey.keys()].filter((key) => other.byKey.has(key));
  if (shared.every((key) => own.byKey.get(key) === other.byKey.get(key)) && tells(own.byKey, shared)) return true;
  if (!first.identity && !second.identity && first.name === second.name) return true;
  const isReadOtherwise = first.steps !== second.steps || own.keys !== other.keys;
  return Boolean(first.file) && first.file === second.file && (isReadOtherwise || !first.identity);
}

/** Finds the subjects that are the same as another, without a look at all. */
class SubjectIndex {
  #subjects;
  #byLabel;
  #byKeys;
  #tables = new Map();

  constructor(subjects) {
    this.#subjects = subjects;
    this.#byLabel = grouped(subjects.keys(), (place) => SubjectIndex.#labels(subjects[place]));
    this.#byKeys = grouped(subjects.keys(), (place) => [digestsOf(subjects[place]).keys]);
  }

  /** The places of the subjects that are the same as `other`, in order. */
  sameAs(other) {
    const found = SubjectIndex.#labels(other).flatMap((label) => this.#byLabel.get(label) ?? []);
    const digests = digestsOf(other);
    for (const keys of this.#byKeys.keys()) {
      const { shared, places } = this.#table(keys, digests);
      if (tells(digests.byKey, shared)) found.push(...(places.get(SubjectIndex.#values(digests, shared)) ?? []));
    }
    return [...new Set(found)].sort((first, second) => first - second).filter((place) => isSame(this.#subjects[place], other));
  }

  /** The subjects that have these keys, by their digests of those that the other has too. */
  #table(keys, other) {
    const name = `${keys}/${other.keys}`;
    if (!this.#tables.has(name)) {
      const shared = keys.split(" ").filter((key) => other.byKey.has(key));
      const valuesOf = (place) => [SubjectIndex.#values(digestsOf(this.#subjects[place]), shared)];
      this.#tables.set(name, { shared, places: grouped(this.#byKeys.get(keys), valuesOf) });
    }
    return this.#tables.get(name);
  }

  static #labels(subject) {
    return [subject.identity || subject.name, subject.file].filter(Boolean);
  }

  static #values({ byKey }, keys) {
    return keys.map((key) => byKey.get(key)).join(" ");
  }
}

/** How many of the last parts of two paths are equal. */
function likeness(first, second) {
  const [own, other] = [first.split("/").reverse(), second.split("/").reverse()];
  const differs = own.findIndex((part, place) => part !== other[place]);
  return differs < 0 ? own.length : differs;
}

const takeOf = (identity) => identity.split(":")[0];

/**
 * For each subject, its `records`: for the whole of it, and for any of its parts. They are its own (`isOwn`) unless
 * they are another copy's too, or were made on another reading of it, such as an export.
 *
 * Unlike a file, a browser may have records of several readings under one name. `isOfBrowser` prefers the subject's.
 */
function marksFor(subjects, records, { isOfBrowser = false } = {}) {
  const dropsAll = (own) => own.some((record) => record.mark === "drop" && !record.part);
  const copies = byReading(records).sort((a, b) => dropsAll(a) - dropsAll(b));
  const index = new SubjectIndex(copies.map((own) => own[0]));
  const choices = subjects.map((subject) => index.sameAs(subject));
  const nearness = (subject, [record]) => likeness(subject.name, record.name) + (isOfBrowser && subject.steps === record.steps) / 2;
  const pairs = choices.flatMap((own, place) => own.map((copy) => [-nearness(subjects[place], copies[copy]), place, copy]));
  const [chosen, owners] = [new Map(), new Map()];
  for (const [, place, copy] of pairs.sort((a, b) => a[0] - b[0] || a[1] - b[1] || a[2] - b[2])) {
    if (chosen.has(place) || owners.has(copy)) continue;
    chosen.set(place, copy);
    owners.set(copy, subjects[place]);
  }
  const ofTakes = grouped(records.filter((one) => hasEffect(one) && one.identity), (one) => [takeOf(one.identity)]);
  return subjects.map((subject, place) => {
    // Two takes may both fit a record of another reading, and still differ as they are read now.
    const own = copies[chosen.get(place) ?? choices[place].findLast((copy) => isSame(owners.get(copy), subject))];
    if (own) {
      return { records: own, isOwn: chosen.has(place) && own[0].steps === subject.steps };
    }
    const take = takeOf(subject.identity);
    return { records: (ofTakes.get(take) ?? []).filter((one) => [one.identity, subject.identity].includes(take)), isOwn: false };
  });
}
