// The text of a marks file. What core/marks.py refuses is refused here too.
"use strict";

class BadMarksFile extends Error {}

const isText = (value) => typeof value === "string";
const isMapping = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
const TEXT = [isText, "text"];
const NUMBER = [Number.isInteger, "a whole number"];
const LIST = [Array.isArray, "a list"];
const FILE_KEYS = { [FORMAT_KEY]: NUMBER, episodes: LIST };
const RANGE_KEYS = { start: NUMBER, end: NUMBER, task: TEXT };
const RECORD_KEYS = {
  name: TEXT,
  mark: [(value) => ["drop", "keep", ""].includes(value), '"drop" or "keep"'],
  task: TEXT,
  note: TEXT,
  ranges: LIST,
  part: [(value) => value === null || (Array.isArray(value) && value.length === 2 && value.every(Number.isInteger)), "two steps"],
  steps: NUMBER,
  identity: TEXT,
  fields: TEXT,
  file: TEXT,
};

function demand(isSo, place, cause) {
  if (!isSo) throw new BadMarksFile(`${place} ${cause}`);
}

function checkKeys(value, place, kinds, required) {
  demand(isMapping(value), place, "should be a mapping of keys to values");
  for (const [key, one] of Object.entries(value)) {
    demand(Object.hasOwn(kinds, key), place, `has the unknown key ${key.slice(0, 80)}`);
    demand(kinds[key][0](one), `${place}.${key}`, `should be ${kinds[key][1]}`);
  }
  for (const key of required) demand(key in value, place, `lacks the key ${key}`);
}

function checkedRecord(record, place) {
  checkKeys(record, place, RECORD_KEYS, ["name"]);
  demand(record.identity || record.file, place, "knows its recording only by name. Mark that in this page instead");
  const { steps = 0, part = null, ranges = [] } = record;
  const [start, end] = part ?? [0, steps];
  demand(!part || (0 <= start && start < end && end <= steps), `${place}.part`, `does not lie in its ${steps} steps`);
  ranges.forEach((range, number) => {
    const own = `${place}.ranges[${number}]`;
    checkKeys(range, own, RANGE_KEYS, ["start", "end"]);
    demand(range.start < range.end, own, "has no steps; the end is excluded");
    demand(start <= range.start && range.end <= end, own, `does not lie in steps ${start} to ${end}`);
    demand(number === 0 || ranges[number - 1].end <= range.start, own, "does not follow the range before it");
  });
  demand([record, ...ranges].every(({ task = "" }) => task.isWellFormed()), place, "has a task that is not valid Unicode");
  return recordOf(record, part, record);
}

function withoutRepeats(records) {
  const effectOf = ({ mark, task, ranges }) => [mark === "drop", task, ranges];
  return [...grouped(records, (record) => [`${partOf(record)} ${copyOf(record)}`]).values()].map(([first, ...others]) => {
    demand(others.every((other) => areEqual(effectOf(other), effectOf(first))), "it", `marks ${first.name} twice, and differently`);
    return first;
  });
}

/** Its records. Throws a `BadMarksFile` with the cause. */
function parseMarks(text) {
  let content;
  try {
    content = JSON.parse(text);
  } catch (error) {
    throw new BadMarksFile(`it is not valid JSON (${error.message})`);
  }
  const isOurs = isMapping(content) && (FORMAT_KEY in content || Object.keys(content).length === 0);
  demand(isOurs, "it", `is not a marks file, since it lacks the key ${FORMAT_KEY}. Choose one that a review page has saved`);
  demand(!(content[FORMAT_KEY] > MARKS_FORMAT), "it", "was saved by a newer robo_datasets. Upgrade, and run the review again");
  checkKeys(content, "the file", FILE_KEYS, []);
  return withoutRepeats((content.episodes ?? []).map((record, number) => checkedRecord(record, `episodes[${number}]`)));
}

/** Windows' editors and shells may have saved it again as UTF-16. */
async function readMarks(file) {
  demand(file.size <= review.marks.most_bytes, "it", "is too large for a marks file");
  let text;
  try {
    const bytes = new Uint8Array(await file.arrayBuffer());
    const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.subarray(0, 2).join()] ?? "utf-8";
    text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new BadMarksFile("it cannot be read as text. Choose a file that a review page has saved");
  }
  return parseMarks(text);
}

/** A line for each record, so that a version control system shows what has changed. */
function marksText(records) {
  const lines = records.map((record) => `\n  ${JSON.stringify(record)}`);
  return `{"${FORMAT_KEY}": ${MARKS_FORMAT},\n "episodes": [${lines.join(",")}\n ]}\n`;
}
