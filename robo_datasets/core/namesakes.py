"""Recordings that a mark may have been made on, though it does not find them: they have its name and nothing else.

Two readings of one recording may have no field to compare. Only its untouched file then ties the mark to it, and a
copy with new times has lost that.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from robo_datasets.core.marks import Mark, likeness
from robo_datasets.core.source import Entry
from robo_datasets.core.subject import Subject, SubjectIndex
from robo_datasets.errors import ConversionError
from robo_datasets.io.text import some_of


@dataclass(frozen=True)
class Earlier:
    """What an output knows of the recordings that it has read before.

    Attributes:
        readings: Those recordings, as its own options read them.
        has_same_steps: Whether they would have the same steps today. Unless a run appends, its rate may be a new one.
    """

    readings: Sequence[Subject] = ()
    has_same_steps: bool = False


def namesakes(
    unmatched: Sequence[Mark],
    unmarked: Mapping[str, Subject],
    entries: Mapping[str, Entry],
    left_out: Collection[str],
    earlier: Earlier,
) -> Iterator[tuple[Mark, Subject]]:
    """Each unmatched mark that may belong to an unmarked recording, with the likeliest one. Mappings are by id."""
    by_last_part = defaultdict[str, list[str]](list)
    for name, subject in unmarked.items():
        by_last_part[subject.name.rpartition("/")[2]].append(name)
    readings = [one for one in earlier.readings if one.identity]
    read_before = SubjectIndex(readings)

    def may_be_of(mark: Mark, name: str) -> bool:
        subject = unmarked[name]
        if name in left_out or not subject.identity:  # no output gets it
            return False
        own = [readings[place] for place in read_before.same_as(mark)]
        if own and earlier.has_same_steps:
            return any(map(subject.is_same, own))
        return not any(subject.is_another_take(one, entries[name].leeway) for one in own or [mark])

    for mark in filter(lambda one: one.identity, unmatched):  # a broken file's mark ends when that file is replaced
        named = [one for one in by_last_part[mark.name.rpartition("/")[2]] if _has_name_of(mark, entries[one])]
        named.sort(key=lambda one: (-likeness(mark.name, unmarked[one].name), one in left_out))
        if named and named[0] in left_out:  # its recording was not read, and so could not be found
            continue
        if likeliest := next((one for one in named if may_be_of(mark, one)), None):
            yield mark, unmarked[likeliest]


def _has_name_of(mark: Mark, entry: Entry) -> bool:
    """Whether one's path in its input ends with the other's. A copy may have another name, or begin higher up."""
    own = entry.path if entry.path and entry.id.endswith(f"/{entry.path}") else entry.id  # without a merge's prefix
    return likeness(mark.name, own) >= min(mark.name.count("/"), own.count("/") + 1)


def doubt_about(pairs: Sequence[tuple[Mark, Subject]]) -> str:
    (mark, subject), *others = pairs
    further = [name for name in dict.fromkeys(one.name for _, one in others) if name != subject.name]
    return (
        f"--marks: {subject.name} may be the recording that was marked as {mark.name}, or another take. It is read "
        "with other options than in the review, or has other steps, so their contents cannot be compared, and its "
        "files may have new modification times, as after a plain "
        f"`cp`.{f' The same goes for {some_of(further)}.' if further else ''} Copy the recordings with their "
        "modification times (`cp -p`, `rsync -t`); or review this copy with these options, keep or drop it there, "
        "and save the marks again; or take the mark out, by deleting `mark`, `task` and `ranges` from its record"
    )


def require_no_namesakes(pairs: Sequence[tuple[Mark, Subject]]) -> None:
    if pairs:
        raise ConversionError(doubt_about(pairs))
