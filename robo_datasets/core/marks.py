"""The marks file, which the review page saves: its records, and which episode each belongs to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from itertools import pairwise, takewhile
from typing import Any, Literal

from robo_datasets.core.subject import Subject, SubjectIndex
from robo_datasets.errors import ConversionError
from robo_datasets.io.limits import MAX_SIDE_FILE_BYTES
from robo_datasets.io.storage.paths import StrPath, as_path
from robo_datasets.io.text import parse_object, read_text
from robo_datasets.io.validation import validated
from robo_datasets.options import changed_fields

FORMAT_KEY, MARKS_FORMAT = "robo_datasets_marks", 2  # format 1 was only ever in browsers
DROP = "drop"


def _require_text(task: str) -> None:
    if task.encode(errors="replace").decode() != task:
        raise ValueError(f"the task {task!r:.60} is not valid Unicode")


@dataclass(frozen=True)
class Range:
    """Steps of a recording that are kept as one episode, without the `end`."""

    start: int
    end: int
    task: str = ""

    def __post_init__(self) -> None:
        if not 0 <= self.start < self.end:
            raise ValueError(
                f"{self.start} to {self.end} has no steps; the start counts from 0, and the end is excluded"
            )
        _require_text(self.task)


@dataclass(frozen=True, kw_only=True)
class Mark(Subject):
    """What a person has decided of a recording. A record with no decision says that it is to stay as it is.

    Attributes:
        ranges: The ranges of steps to keep. Without any, all steps are kept.
        part: The steps that it concerns, if not all: those of one episode that a profile cuts from the recording.
    """

    mark: Literal["drop", "keep", ""] = ""
    task: str = ""
    note: str = ""
    ranges: tuple[Range, ...] = ()
    part: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        _require_text(self.task)
        if not (self.identity or self.file):
            raise ValueError(
                f"it names {self.name} only by its name. Mark it on the review page, or use --exclude or --tasks"
            )
        if any(first.end > second.start for first, second in pairwise(self.ranges)):
            raise ValueError("its ranges must follow one another, and not overlap")
        start, end = self.part or (0, self.steps)
        if self.part and not 0 <= start < end <= self.steps:
            raise ValueError(f"its part, {start} to {end}, does not lie in its {self.steps} steps")
        if self.ranges and not (start <= self.ranges[0].start and self.ranges[-1].end <= end):
            raise ValueError(f"its ranges must lie in steps {start} to {end}")

    @classmethod
    def on(cls, subject: Subject, **decided: Any) -> "Mark":
        return cls(**{one.name: getattr(subject, one.name) for one in fields(Subject)}, **decided)

    def moved_to(self, subject: Subject) -> "Mark":
        return Mark.on(subject, mark=self.mark, task=self.task, ranges=self.ranges, part=self.part)

    @property
    def has_effect(self) -> bool:
        """Whether it changes an output. A keep or a note is only for people."""
        return self.mark == DROP or bool(self.ranges or self.task.strip())

    @property
    def sets_tasks(self) -> bool:
        return self.mark != DROP and any(map(str.strip, (self.task, *(one.task for one in self.ranges))))

    def to_json(self) -> dict[str, Any]:
        ranges = {"ranges": list(map(changed_fields, self.ranges))} if self.ranges else {}
        return changed_fields(self) | ranges | ({"part": list(self.part)} if self.part else {})

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Mark":
        """The reverse of `to_json`, without checks. A user's file goes through `read_marks`."""
        ranges = tuple(Range(**one) for one in stored.get("ranges", ()))
        parsed: dict[str, Any] = {"ranges": ranges, "part": tuple(stored["part"]) if "part" in stored else None}
        return cls(**stored | parsed)


@dataclass(frozen=True)
class _File:
    robo_datasets_marks: int = MARKS_FORMAT
    episodes: tuple[Mark, ...] = ()


def read_marks(file: StrPath) -> tuple[Mark, ...]:
    try:
        content = parse_object(read_text(as_path(file), MAX_SIDE_FILE_BYTES))
    except ValueError as error:
        raise ConversionError(
            f"{file} {error}. --marks takes the file that the review page saves, or one that holds {{}} for no marks"
        ) from None
    if content and FORMAT_KEY not in content:
        raise ConversionError(
            f"{file} is not a marks file: it lacks the key {FORMAT_KEY}. Give the one that the review page saves"
        )
    if isinstance(version := content.get(FORMAT_KEY), int) and version > MARKS_FORMAT:
        raise ConversionError(f"{file} was saved by a newer robo_datasets; upgrade")
    return without_repeats(validated(_File, content, str(file)).episodes, str(file))


def without_repeats(marks: Iterable[Mark], place: str) -> tuple[Mark, ...]:
    """The marks, each once. Refuses two records that decide differently about the same steps."""
    found: dict[object, Mark] = {}
    for mark in marks:
        first = found.setdefault((mark.copy, mark.part), mark)
        if _decision(first) != _decision(mark):
            raise ConversionError(f"{place} marks {mark.name} twice, and differently; keep one of the two records")
    return tuple(found.values())


def _decision(mark: Mark) -> object:
    return mark.mark == DROP, mark.task, mark.ranges


def likeness(first: str, second: str) -> int:
    """How many of the last parts of two paths are equal."""
    pairs = zip(reversed(first.split("/")), reversed(second.split("/")), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def marks_of(subjects: Sequence[Subject], marks: Iterable[Mark]) -> list[list[Mark]]:
    """The records of each subject: for the whole of it, and for any of its parts.

    Exact copies share their identity, and people drop all but one. So each copy takes the records with the most
    similar name; then those that are left, the kept ones first; and one beyond those is dropped if any is.
    """
    return [own or (choices[-1] if choices else []) for own, choices in _paired(subjects, marks)]


def overridden(earlier: Sequence[Mark], newer: Sequence[Mark]) -> list[Mark]:
    """The newer records, and the earlier ones of all other recordings."""
    copies = _by_copy(earlier)
    pairs = _paired([own[0] for own in copies], newer)
    return [*newer, *(mark for own, (new, _) in zip(copies, pairs, strict=True) if not new for mark in own)]


def _by_copy(marks: Iterable[Mark]) -> list[list[Mark]]:
    grouped: dict[object, list[Mark]] = {}
    for mark in marks:
        grouped.setdefault(mark.copy, []).append(mark)
    return list(grouped.values())


def _paired(subjects: Sequence[Subject], marks: Iterable[Mark]) -> list[tuple[list[Mark], list[list[Mark]]]]:
    """For each subject: the records that are its alone, if any, and those that its copies have taken."""
    copies = sorted(_by_copy(marks), key=lambda own: any(one.mark == DROP and not one.part for one in own))
    choices = list(map(SubjectIndex([own[0] for own in copies]).same_as, subjects))
    pairs = sorted(
        (-likeness(subject.name, copies[copy][0].name), place, copy)
        for place, subject in enumerate(subjects)
        for copy in choices[place]
    )
    chosen: dict[int, list[Mark]] = {}
    owners: dict[int, Subject] = {}
    for _, place, copy in pairs:
        if place not in chosen and copy not in owners:
            chosen[place], owners[copy] = copies[copy], subjects[place]

    def of_copies(place: int) -> list[list[Mark]]:
        """Two takes may both fit a record of another reading, and still differ as they are read now."""
        return [copies[copy] for copy in choices[place] if copy in owners and owners[copy].is_same(subjects[place])]

    return [(chosen.get(place, []), of_copies(place)) for place in range(len(subjects))]
