// What the records of a recording mean for one of its rows. This repeats `edit_of` in core/curation.py.
"use strict";

const covers = (outer, inner) => outer.start <= inner.start && inner.end <= outer.end;
const stepsOf = ({ part }, steps) => (part ? { start: part[0], end: part[1] } : { start: 0, end: steps });

function sharedSteps(first, second) {
  const shared = { start: Math.max(first.start, second.start), end: Math.min(first.end, second.end) };
  return shared.start < shared.end ? [shared] : [];
}

/** The steps of its take that the part with this identity has; null if it is no range of that. */
function placeInTake(identity) {
  const ranges = [...identity.matchAll(/:(\d+)-(\d+)/g)].map(([, start, end]) => [Number(start), Number(end)]);
  const before = ranges.slice(0, -1).reduce((sum, [start]) => sum + start, 0);
  return ranges.length ? { start: before + ranges.at(-1)[0], end: before + ranges.at(-1)[1] } : null;
}

/** A record in the subject's steps, though it was made on an export of that or on its source. Null if none can tell. */
function countedIn(subject, record) {
  const isOfTake = subject.identity !== record.identity && record.identity === takeOf(subject.identity);
  const isOfPart = subject.identity !== record.identity && subject.identity === takeOf(record.identity);
  if (!subject.steps || (record.steps === subject.steps && !isOfTake && !isOfPart)) return record;
  const own = placeInTake(subject.identity);
  const { mark, task, note } = record;
  if (!isOfPart && !record.part && (mark === "drop" || !record.ranges)) return recordOf(subject, null, { mark, task, note });
  if (!isOfTake || !own) return null;
  const whole = stepsOf(record, record.steps);
  if (record.part && !sharedSteps(own, whole).length) return recordOf(subject, null, {});
  const same = (record.ranges ?? [whole]).find((range) => range.start === own.start && range.end === own.end);
  return same ? recordOf(subject, null, { mark, task: same.task || task, note }) : null;
}

/** The steps that stay, and the tasks, each with its steps. */
function editOf(records, steps) {
  let kept = [{ start: 0, end: steps }];
  const tasks = [];
  for (const record of records.toSorted((first, second) => Boolean(first.part) - Boolean(second.part))) {
    const [own, isDropped] = [stepsOf(record, steps), record.mark === "drop"];
    if (record.ranges || isDropped) {
      const stays = [{ start: 0, end: own.start }, ...(isDropped ? [] : record.ranges), { start: own.end, end: steps }];
      kept = kept.flatMap((one) => stays.flatMap((other) => sharedSteps(one, other)));
    }
    if (!isDropped) tasks.push(...[...(record.ranges ?? []), { ...own, task: record.task }].filter((one) => one.task?.trim()));
  }
  return { kept, tasks: tasks.sort((first, second) => first.end - first.start - (second.end - second.start)) };
}

/** The row's mark, task, note and ranges. Usually one record is for exactly its steps, and says it all. */
function decisionFor(row, ofRecording) {
  const { subject } = row;
  const steps = stepsOf(row, subject.steps);
  const records = ofRecording
    .map((record) => countedIn(subject, record))
    .filter((record) => record && (!record.part || sharedSteps(stepsOf(record), steps).length))
    // `--cut` goes before the ranges of a file.
    .map((record) => (row.is_cut_by_flag && !record.part ? { ...record, ranges: undefined } : record));
  const own = records.find((record) => areSameParts(record, row)) ?? {};
  if (records.every((record) => record === own || isBlank(record))) return decidedIn(own);
  const whole = records.find((record) => !record.part) ?? {};
  const { kept, tasks } = editOf(records, subject.steps);
  const ranges = kept.flatMap((one) => sharedSteps(one, steps));
  const note = own.note ?? whole.note;
  if (!ranges.length) return decidedIn({ ...own, mark: "drop", note });
  const taskOf = (some) => tasks.find((one) => covers(one, some))?.task;
  const task = taskOf(steps);
  const named = ranges.map((range) => ({ ...range, task: taskOf(range) === task ? undefined : taskOf(range) }));
  return decidedIn({ mark: own.mark ?? whole.mark, task, note, ranges: areEqual(ranges, [steps]) ? undefined : named });
}
