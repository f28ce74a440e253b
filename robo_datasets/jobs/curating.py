"""Edits by hand in a job: they reach the episodes whose recordings are gone, and `--append` remembers them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from robo_datasets.core.curation import (
    Identify,
    counted_in,
    edit_of,
    marks_by_name,
    subjects_of,
    with_edit,
    with_numbered,
)
from robo_datasets.core.dataset import Dataset
from robo_datasets.core.hand_edit import HandEdit
from robo_datasets.core.marks import DROP, Mark, marks_of, overridden
from robo_datasets.core.numbering import Numbered
from robo_datasets.core.selection import Patterns
from robo_datasets.core.source import Entry
from robo_datasets.core.subject import Subject, SubjectIndex
from robo_datasets.core.transform import Transform
from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.io.text import some_of
from robo_datasets.jobs.ledger import Conversion, Ledger
from robo_datasets.jobs.manifest import ByHand
from robo_datasets.jobs.receipt import signature
from robo_datasets.jobs.state import State
from robo_datasets.jobs.summary import counted
from robo_datasets.jobs.target import Plan
from robo_datasets.options import MARKED_TASKS_SETTING
from robo_datasets.pipeline import pipeline_of
from robo_datasets.transforms.by_hand import MarkedTasks, NoMarkedTasks


def with_marked_tasks_of_output(plan: Plan, state: State) -> Plan:
    """Once marks have given a task, every update must be able to take it back, and to remember it."""
    if not (state.published and MARKED_TASKS_SETTING in state.published.settings):
        return plan

    def switched_on(steps: Sequence[Transform]) -> tuple[Transform, ...]:
        return tuple(MarkedTasks() if isinstance(step, NoMarkedTasks) else step for step in steps)

    dataset = replace(plan.dataset, steps=switched_on(plan.dataset.steps))
    return replace(plan, dataset=dataset, finishing=switched_on(plan.finishing))


def _names_of(mark: Mark) -> list[str]:
    """By which `--restore` takes it: with its input's folder, and without."""
    return list(filter(None, (mark.name, mark.name.partition("/")[2])))


class Curation:
    """`edited` comes first, and the other methods then tell what it has settled."""

    def __init__(self, dataset: Dataset, ledger: Ledger, out: AnyPath, restore: Patterns, *, append: bool) -> None:
        self._dataset, self._ledger, self._out, self._append = dataset, ledger, out, append
        self._before = ledger.published.by_hand if ledger.published else ByHand()
        self._given = given = dataset.hand_edits
        remembered = [
            replace(one, mark="") if restore and restore.match(*_names_of(one)) else one for one in self._before.marks
        ]
        self._asked = replace(given, marks=overridden(remembered, given.marks)) if append else given
        self._subjects: dict[str, Subject] = {}  # by the id of an entry, or the key of a conversion that has none
        self._marks: dict[str, list[Mark]] = {}  # likewise
        self._edits: dict[str, HandEdit | None] = {}  # of the conversions, by key
        self._numbered: dict[str, Mark] = {}  # see `ByHand`
        self._unmatched: list[Mark] = []
        self._dropped_before: set[str] = set()  # the keys of set-aside conversions

    def edited(
        self,
        listing: Sequence[Entry],
        wanted: Sequence[Entry],
        identify: Identify,
        worth_reading: Callable[[Iterable[Entry]], Iterable[Entry]] = lambda _: (),
    ) -> list[Entry]:
        """The wanted entries, each with its edit. `worth_reading` chooses among those that are only to be dropped."""
        self._require_marks_again()
        if not (self._asked or self._before):
            return list(wanted)
        numbered = self._asked.numbered(listing)
        self._subjects = subjects = subjects_of(self._asked, numbered, listing, wanted, identify)
        dropped = [
            one for one in listing if one.id in numbered and not (numbered[one.id].ranges or subjects[one.id].steps)
        ]
        contents = identify(list(worth_reading(dropped)))
        subjects |= {one.id: Subject.of(one, contents[one.id]) for one in dropped if one.id in contents}
        entries = {entry.id: entry for entry in listing if entry.id in subjects}
        self._match(entries, numbered)
        self._require_same_numbers(entries, numbered)
        edits = {name: edit_of(entry, subjects[name], self._marks[name]) for name, entry in entries.items()}
        self._require_recordings_to_cut([subjects[name] for name, edit in edits.items() if not _drops(edit)])
        return [with_edit(entry, edits.get(entry.id)) for entry in wanted]

    def _match(self, entries: Mapping[str, Entry], numbered: Mapping[str, Numbered]) -> None:
        """An episode that stays in OUT without its recording is one more copy, beside those of the input."""
        ledger, subjects, marks = self._ledger, self._subjects, self._asked.marks
        by_signature = {signature(entry): name for name, entry in entries.items()}
        by_copy = {subjects[name].copy: name for name in entries}
        conversions = {one.key: one for one in (*ledger.held, *ledger.aside)}
        names = {
            key: by_signature.get(signature(one.entry)) or by_copy.get(one.subject.copy) or key
            for key, one in conversions.items()
        }
        gone = {key: one.subject for key, one in conversions.items() if names[key] == key}
        staying = {one.key: gone[one.key] for one in ledger.held if self._append and one.key in gone}
        found = marks_by_name(gone, marks) | marks_by_name(subjects | staying, marks)
        used = {one.copy for own in found.values() for one in own}
        self._unmatched = [one for one in marks if one.has_effect and one.copy not in used]
        self._marks = found = with_numbered(found, numbered, subjects)
        self._numbered = {one.words: found[name][0] for name, one in numbered.items()}
        # A number also reaches the conversion that its recording had under another name.
        unconverted = [found[name][0] for name in numbered.keys() - names.values()]
        for key, own in zip(gone, marks_of(list(gone.values()), unconverted), strict=True):
            found[key] = found[key] or own
        subjects |= gone
        self._edits = {
            key: edit_of(one.entry, subjects[names[key]], found[names[key]]) for key, one in conversions.items()
        }
        earlier = marks_by_name({one.key: one.subject for one in ledger.aside}, self._before.marks)
        self._dropped_before = {key for key, own in earlier.items() if any(one.mark == DROP for one in own)}

    def _require_marks_again(self) -> None:
        is_given = self._dataset.options.marks or pipeline_of(self._dataset).marks()
        if not (self._append or is_given) and any(one.sets_tasks for one in self._before.marks):
            raise ConversionError(
                f"{self._out} was made with --marks, and without it the recorded tasks would return. Give it again, "
                "or give --marks a file that holds {} to take every mark back"
            )

    def _require_same_numbers(self, entries: Mapping[str, Entry], numbered: Mapping[str, Numbered]) -> None:
        """Or a command that is run again would drop or cut another episode, once recordings have come or gone."""
        published = self._ledger.published
        if not published or (self._append and published.origin.folder != self._dataset.info.place):
            return
        named = SubjectIndex([self._subjects[name] for name in numbered])
        for words, mark in self._before.numbered.items():
            if words in self._numbered and not named.same_as(mark):
                raise ConversionError(
                    f"{words} named {mark.name} when {self._out} was made, and names another recording now, "
                    f"{self._numbered[words].name}. Look the numbers up with `inspect`, or use --marks, which goes by "
                    "content. If you mean the new one, run this once without that number"
                )

    def _require_recordings_to_cut(self, kept: Sequence[Subject]) -> None:
        in_input = SubjectIndex(kept)
        for one in self._ledger.held if self._append else ():
            edit = self._edits[one.key]
            is_cut_otherwise = not _drops(edit) and (edit.cut if edit else "") != one.entry.cut
            if is_cut_otherwise and not in_input.same_as(one.subject):
                raise ConversionError(
                    f"{one.name} is to be cut otherwise than it is in {self._out}, and its recording is not in this "
                    "input. Put the recording back, mark its ranges as they were, or drop it"
                )

    def with_edit(self, one: Conversion) -> Conversion:
        """For its tasks. One that this run has converted, or found, has its edit already."""
        edit = one.entry.by_hand or self._edits.get(one.key)
        return replace(one, entry=replace(one.entry, by_hand=edit)) if edit else one

    def drops(self, one: Conversion) -> bool:
        return _drops(self._edits.get(one.key))

    def takes_back(self, one: Conversion) -> bool:
        """Whether a set-aside conversion was dropped by hand, and may now return as it is."""
        edit = self._edits.get(one.key)
        return one.key in self._dropped_before and not _drops(edit) and (edit.cut if edit else "") == one.entry.cut

    def names_dropped_before(self) -> list[str]:
        return [name for one in self._before.marks if one.mark == DROP for name in _names_of(one)]

    def to_remember(self, held: Sequence[Conversion]) -> ByHand:
        """Under today's names. A copy that is kept gets a record too, or it would be taken for the marked one."""
        own = (
            counted_in(self._subjects[name], one)
            for name, marks in self._marks.items()
            for one in marks
            if one.has_effect
        )
        marks = list(dict.fromkeys([*own, *(replace(one, note="") for one in self._unmatched)]))
        index, copies = SubjectIndex(marks), {one.copy for one in marks}
        kept = (one.subject for one in held if marks)
        marks += [Mark.on(subject) for subject in kept if subject.copy not in copies and index.same_as(subject)]
        return ByHand(marks, self._numbered)

    def warnings(self) -> Iterator[str]:
        """Not of the marks that OUT knows, since people delete what they have dropped."""
        known = SubjectIndex(self._before.marks)
        if names := list(dict.fromkeys(one.name for one in self._unmatched if not known.same_as(one))):
            yield (
                f"--marks: {counted(len(names), 'marked episode')} ({some_of(names)}) not found here: deleted, "
                "recorded anew, left out, or of another input"
            )


def _drops(edit: HandEdit | None) -> bool:
    return edit is not None and edit.is_dropped
