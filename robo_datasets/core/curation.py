"""From `--drop-episodes`, `--cut` and `--marks` to the edit of each episode."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from robo_datasets.core.hand_edit import HandEdit, Steps, ranges_in, within_first
from robo_datasets.core.identity import Content, take_of
from robo_datasets.core.marks import DROP, Mark, Range, marks_of
from robo_datasets.core.namesakes import Earlier, namesakes, require_no_namesakes
from robo_datasets.core.numbering import ByNumber, Numbered
from robo_datasets.core.source import Entry
from robo_datasets.core.subject import Subject
from robo_datasets.errors import ConversionError

Identify = Callable[[list[Entry]], Mapping[str, Content]]  # gives each readable entry's content, by id


@dataclass(frozen=True)
class HandEdits:
    """All that a dataset was asked to do to single episodes."""

    marks: Sequence[Mark] = ()
    by_number: Sequence[ByNumber] = ()

    def __bool__(self) -> bool:
        return bool(self.by_number) or any(one.has_effect for one in self.marks)

    def numbered(self, listing: Sequence[Entry]) -> dict[str, Numbered]:
        """What the numbers ask of each episode, by its id. Refuses a number that names no episode."""
        found: dict[str, Numbered] = {}
        for name, asked in (item for one in self.by_number for item in one.among(listing).items()):
            if name in found and found[name].ranges and asked.ranges:
                raise ConversionError(f"{found[name].words} and {asked.words} both cut {name}; give one of them")
            found[name] = asked if name not in found or not asked.ranges else found[name]
        return found


def edited(asked: HandEdits, listing: Sequence[Entry], wanted: Iterable[Entry], identify: Identify) -> list[Entry]:
    """The listing with each entry's edit. Refuses an unmatched mark that may belong to one of the recordings."""
    entries, _, ambiguous = edited_with_doubts(asked, listing, wanted, identify)
    require_no_namesakes(ambiguous)
    return entries


def edited_with_doubts(
    asked: HandEdits, listing: Sequence[Entry], wanted: Iterable[Entry], identify: Identify
) -> tuple[list[Entry], list[Mark], list[tuple[Mark, Subject]]]:
    """As `edited`, for a report. Beside the listing it gives the `unmatched_marks` and the `ambiguous_marks`."""
    numbered = asked.numbered(listing)
    subjects, _ = subjects_of(asked, numbered, listing, wanted, identify)
    marks = with_numbered(marks_by_name(subjects, asked.marks), numbered, subjects)
    entries = [
        with_edit(one, edit_of(one, subjects[one.id], marks[one.id])) if one.id in marks else one for one in listing
    ]
    unmatched, ambiguous = _doubts(asked.marks, listing, subjects, numbered, Earlier())
    return entries, unmatched, ambiguous


def subjects_of(
    asked: HandEdits,
    numbered: Mapping[str, Numbered],
    listing: Sequence[Entry],
    wanted: Iterable[Entry],
    identify: Identify,
    worth_reading: Callable[[Iterable[Entry]], Iterable[Entry]] = lambda _: (),
) -> tuple[dict[str, Subject], Mapping[str, Content]]:
    """The subject and the content of each entry that an edit may concern, by id.

    An entry that is only dropped by its number is not read, unless `worth_reading` chooses it.
    """
    to_match = {entry.id for entry in wanted} if any(one.has_effect for one in asked.marks) else set()
    concerned = [entry for entry in listing if entry.id in to_match or entry.id in numbered]
    needed = {entry.id for entry in concerned if entry.id in to_match or numbered[entry.id].ranges}
    needed |= {entry.id for entry in worth_reading(entry for entry in concerned if entry.id not in needed)}
    contents = identify([entry for entry in concerned if entry.id in needed and not entry.absent]) if needed else {}
    return {entry.id: Subject.of(entry, contents.get(entry.id)) for entry in concerned}, contents


def marks_by_name(subjects: Mapping[str, Subject], marks: Sequence[Mark]) -> dict[str, list[Mark]]:
    """Each subject's marks, as in `marks_of`. A recording and an export's parts of it also match each other's marks."""
    of_takes: dict[str, list[Mark]] = {}
    for mark in filter(lambda one: one.has_effect and one.identity, marks):
        of_takes.setdefault(take_of(mark.identity), []).append(mark)
    found = dict(zip(subjects, marks_of(list(subjects.values()), marks), strict=True))
    for name, subject in subjects.items():
        take = take_of(subject.identity)
        found[name] = found[name] or [one for one in of_takes.get(take, ()) if take in (one.identity, subject.identity)]
    return found


def unmatched_marks(marks: Sequence[Mark], found: Mapping[str, list[Mark]]) -> list[Mark]:
    """The marks that have an effect and match no recording. `found` is the result of `marks_by_name`."""
    used = {one.copy for own in found.values() for one in own}
    return [one for one in marks if one.has_effect and one.copy not in used]


def ambiguous_marks(
    marks: Sequence[Mark],
    listing: Sequence[Entry],
    subjects: Mapping[str, Subject],
    numbered: Mapping[str, Numbered],
    earlier: Earlier,
) -> list[tuple[Mark, Subject]]:
    """The marks that match no recording of the input, each with a recording that it may still belong to."""
    _, ambiguous = _doubts(marks, listing, subjects, numbered, earlier)
    return ambiguous


def _doubts(
    marks: Sequence[Mark],
    listing: Sequence[Entry],
    subjects: Mapping[str, Subject],
    numbered: Mapping[str, Numbered],
    earlier: Earlier,
) -> tuple[list[Mark], list[tuple[Mark, Subject]]]:
    """The unmatched marks, and the ambiguous ones among them."""
    if not any(one.has_effect for one in marks):
        return [], []
    # A recording that an option leaves out was not read, and is known only by its file.
    listed = {entry.id: subjects.get(entry.id) or Subject.of(entry, None) for entry in listing}
    found = marks_by_name(listed, marks)
    unmarked = {name: subject for name, subject in listed.items() if not found[name]}
    left_out = (listed.keys() - subjects.keys()) | {name for name, one in numbered.items() if not one.ranges}
    entries = {entry.id: entry for entry in listing}
    unmatched = unmatched_marks(marks, found)
    return unmatched, list(namesakes(unmatched, unmarked, entries, left_out, earlier))


def with_numbered(
    marks: Mapping[str, list[Mark]], numbered: Mapping[str, Numbered], subjects: Mapping[str, Subject]
) -> dict[str, list[Mark]]:
    """Each episode's marks, by id. What a number asks of an episode becomes its first mark."""
    return {**marks, **{name: _with_number(marks[name], subjects[name], one) for name, one in numbered.items()}}


def with_edit(entry: Entry, edit: HandEdit | None) -> Entry:
    return replace(entry, by_hand=edit, cut=edit.cut) if edit else entry


def _with_number(marks: list[Mark], subject: Subject, asked: Numbered) -> list[Mark]:
    """An episode's marks, where `--drop-episodes` or `--cut` overrides the marks file."""
    whole = next((one for one in marks if not one.part), Mark.on(subject))
    if not asked.ranges:
        changed = Mark.on(subject, mark=DROP)
    else:
        ranges = _ranges(asked, subject) if subject.steps else ()  # an unreadable recording fails later
        changed = Mark.on(subject, mark=whole.mark, task=whole.task, ranges=ranges)
    return [changed, *(one for one in marks if one.part)]


def _ranges(asked: Numbered, subject: Subject) -> tuple[Range, ...]:
    steps, ranges = subject.steps, []
    for first, last in asked.ranges:
        start, end = first or 0, steps if last is None else last
        start, end = start + steps * (start < 0), end + steps * (end < 0)
        if not 0 <= start < end <= steps:
            raise ConversionError(
                f"{asked.words}: {subject.name} has {steps:,} steps, and each range must lie within them and not "
                "be empty. Steps count from 0, before any trim, and the end is excluded"
            )
        ranges.append(Range(start, end))
    ranges.sort(key=lambda one: one.start)
    if any(first.end > second.start for first, second in pairwise(ranges)):
        raise ConversionError(f"{asked.words}: the ranges overlap, so steps of {subject.name} would be there twice")
    return tuple(ranges)


def edit_of(entry: Entry, subject: Subject, marks: Sequence[Mark]) -> HandEdit | None:
    """The edit that the marks make of a recording, or None if they change nothing. They give an unread one's length."""
    marks = [counted_in(subject, one) for one in marks if one.has_effect]
    whole = Steps(0, max((one.steps for one in marks), default=0))
    edit = HandEdit(steps=whole.end, own_ranges=len(ranges_in(entry.id)))
    if any(one.mark == DROP and not one.part for one in marks):
        return replace(edit, kept=())
    kept, tasks = [whole], []
    for mark in sorted(marks, key=lambda one: bool(one.part)):
        own = Steps(*mark.part) if mark.part else whole
        ranges = [Steps(one.start, one.end) for one in mark.ranges]
        if ranges or mark.mark == DROP:
            stays = [Steps(0, own.start), *(() if mark.mark == DROP else ranges), Steps(own.end, whole.end)]
            kept = sorted(filter(None, (one.shared_with(other) for one in kept for other in stays)))
        named = [*zip(ranges, (one.task for one in mark.ranges), strict=True), (own, mark.task)]
        tasks += [(steps, task.strip()) for steps, task in named if task.strip() and mark.mark != DROP]
    edit = replace(edit, kept=None if kept == [whole] else tuple(kept), tasks=tuple(tasks))
    return edit if edit.kept is not None or tasks else None


def counted_in(subject: Subject, mark: Mark) -> Mark:
    """The mark, with its steps counted in this subject. One of the two may be an export of the other."""
    is_of_take = subject.identity != mark.identity == take_of(subject.identity)
    is_of_part = mark.identity != subject.identity == take_of(mark.identity)
    if not subject.steps:
        return mark
    if mark.steps == subject.steps and not (is_of_take or is_of_part):
        return mark.moved_to(subject)
    if not (is_of_part or mark.part) and (mark.mark == DROP or not mark.ranges):  # it names no steps
        return Mark.on(subject, mark=mark.mark, task=mark.task)
    if is_of_take and (own := ranges_in(subject.identity)):  # the export may have been made with this very mark
        steps = within_first(own)
        if mark.part and not steps.shared_with(Steps(*mark.part)):
            return Mark.on(subject)
        for one in mark.ranges or [Range(*mark.part or (0, mark.steps))]:
            if (one.start, one.end) == steps:
                return Mark.on(subject, mark=mark.mark, task=one.task or mark.task)
    raise ConversionError(
        f"the marks name steps of {mark.name}, which had {mark.steps:,} when it was reviewed, and {subject.name} is "
        f"that recording with {subject.steps:,}: one of them is trimmed, cut or at another frame rate. Use the marks "
        "on the input and with the options that were reviewed, or mark this one again"
    )
