"""Edits by hand in a job: they reach the episodes whose recordings are gone, and `--append` remembers them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from robo_datasets.core.curation import (
    Identify,
    ambiguous_marks,
    counted_in,
    edit_of,
    marks_by_name,
    subjects_of,
    unmatched_marks,
    with_edit,
    with_numbered,
)
from robo_datasets.core.dataset import Dataset
from robo_datasets.core.hand_edit import HandEdit
from robo_datasets.core.identity import Content
from robo_datasets.core.marks import DROP, Mark, marks_of, overridden
from robo_datasets.core.namesakes import Earlier, require_no_namesakes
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
    """The names by which `--restore` takes a marked episode: with its input's folder, and without."""
    return list(filter(None, (mark.name, mark.name.partition("/")[2])))


def _restored(mark: Mark, restore: Patterns) -> Mark:
    return replace(mark, mark="") if restore and restore.match(*_names_of(mark)) else mark


def _names_in_input(
    conversions: Sequence[Conversion], entries: Sequence[Entry], subjects: Mapping[str, Subject]
) -> dict[str, str]:
    """By a conversion's key, the id of its recording, if that is there under its old name."""
    by_signature = {signature(entry): entry.id for entry in entries}
    by_copy = {subject.copy: name for name, subject in subjects.items()}
    found = {one.key: by_signature.get(signature(one.entry)) or by_copy.get(one.subject.copy) for one in conversions}
    return {key: name for key, name in found.items() if name}


def _drops(edit: HandEdit | None) -> bool:
    return edit is not None and edit.is_dropped


class Curation:
    """`edited` comes first, and the other methods then tell what it has settled.

    It knows a recording by the id of its entry, or by the key of its conversion if the input lacks it.
    """

    def __init__(self, dataset: Dataset, ledger: Ledger, out: AnyPath, restore: Patterns, *, append: bool) -> None:
        self._dataset, self._ledger, self._out, self._append = dataset, ledger, out, append
        self._before = ledger.published.by_hand if ledger.published else ByHand()
        self._asked = dataset.hand_edits
        if append:
            remembered = [_restored(mark, restore) for mark in self._before.marks]
            self._asked = replace(self._asked, marks=overridden(remembered, self._asked.marks))
        self._subjects: dict[str, Subject] = {}
        self._marks: dict[str, list[Mark]] = {}
        self._unmatched: list[Mark] = []
        self._numbered: dict[str, Mark] = {}  # see `ByHand`
        self._edits: dict[str, HandEdit | None] = {}  # of every conversion, by key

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
        subjects, contents = subjects_of(self._asked, numbered, listing, wanted, identify, worth_reading)
        entries = [entry for entry in listing if entry.id in subjects]
        conversions = [*self._ledger.held, *self._ledger.aside]
        names = _names_in_input(conversions, entries, subjects)
        gone = {one.key: one.subject for one in conversions if one.key not in names}
        earlier = Earlier([*self._before.readings, *(one.subject for one in conversions)], has_same_steps=self._append)
        require_no_namesakes(ambiguous_marks(self._asked.marks, listing, subjects, numbered, earlier))
        self._subjects = subjects | gone
        self._match(subjects, gone)
        listed = {entry.id for entry in listing}
        unlisted = [one for one in conversions if one.key in gone and one.entry.id not in listed]
        self._add_numbers(numbered, unlisted, converted=set(names.values()))
        self._require_same_numbers(numbered, list(subjects.values()))
        self._edits = {one.key: self._edit_of(one.entry, names.get(one.key, one.key)) for one in conversions}
        edits = {entry.id: self._edit_of(entry, entry.id) for entry in entries}
        self._require_recordings_to_cut([subjects[name] for name, edit in edits.items() if not _drops(edit)])
        return [self._keyed(with_edit(entry, edits.get(entry.id)), contents.get(entry.id)) for entry in wanted]

    def _keyed(self, entry: Entry, content: Content | None) -> Entry:
        """A task is no part of a key, unless only that gets its steps past the filter of unlabelled episodes."""
        tasks = entry.by_hand.tasks if entry.by_hand else ()
        if not (tasks and content and not content.has_task and self._dataset.info.history.requires_language):
            return entry
        return replace(entry, result=" ".join(str(steps) for steps, _ in tasks))

    def _edit_of(self, entry: Entry, name: str) -> HandEdit | None:
        return edit_of(entry, self._subjects[name], self._marks[name])

    def _match(self, in_input: dict[str, Subject], gone: dict[str, Subject]) -> None:
        """An episode that stays in OUT without its recording is one more copy, beside those of the input."""
        marks = self._asked.marks
        staying = {one.key: gone[one.key] for one in self._ledger.held if self._append and one.key in gone}
        self._marks = marks_by_name(gone, marks) | marks_by_name(in_input | staying, marks)
        self._unmatched = unmatched_marks(marks, self._marks)

    def _add_numbers(self, numbered: Mapping[str, Numbered], unlisted: list[Conversion], converted: set[str]) -> None:
        """A number also reaches the conversion that its recording had under another name."""
        self._marks = marks = with_numbered(self._marks, numbered, self._subjects)
        self._numbered = {one.words: marks[name][0] for name, one in numbered.items()}
        unconverted = [marks[name][0] for name in sorted(numbered.keys() - converted)]
        for one, own in zip(unlisted, marks_of([one.subject for one in unlisted], unconverted), strict=True):
            marks[one.key] = marks[one.key] or own

    def _require_marks_again(self) -> None:
        is_given = pipeline_of(self._dataset).marks_files()
        if not (self._append or is_given) and any(one.sets_tasks for one in self._before.marks):
            raise ConversionError(
                f"{self._out} was made with --marks, and without it the recorded tasks would return. Give it again, "
                "or give --marks a file that holds {} to take every mark back"
            )

    def _require_same_numbers(self, numbered: Mapping[str, Numbered], subjects: Sequence[Subject]) -> None:
        """Refuses a number that names another recording now, or a repeated command would drop or cut the wrong one.

        Another folder that is appended has numbers of its own.
        """
        published = self._ledger.published
        is_another_folder = self._append and published and published.origin.folder != self._dataset.info.place
        named, in_input = SubjectIndex([self._subjects[name] for name in numbered]), SubjectIndex(subjects)
        for words, mark in self._before.numbered.items():
            if is_another_folder and not in_input.same_as(mark):
                continue
            if words in self._numbered and not named.same_as(mark):
                raise ConversionError(
                    f"{words} named {mark.name} when {self._out} was made, and names another recording now, "
                    f"{self._numbered[words].name}. Look the numbers up with `inspect`, or use --marks, which goes by "
                    "content. If you mean the new one, run this once without that number"
                )

    def _require_recordings_to_cut(self, kept: Sequence[Subject]) -> None:
        in_input = SubjectIndex(kept)
        for one in self._ledger.held if self._append else ():
            if not (self.drops(one) or self._is_cut_as_asked(one) or in_input.same_as(one.subject)):
                raise ConversionError(
                    f"{one.name} is to be cut differently from how it is in {self._out}, and its recording is not in "
                    "this input. Put the recording back, mark its ranges as they were, or drop it"
                )

    def _is_cut_as_asked(self, one: Conversion) -> bool:
        edit = self._edits.get(one.key)
        return one.entry.cut == (edit.cut if edit else "")

    def with_edit(self, one: Conversion) -> Conversion:
        """Attaches a conversion's hand edit, for its tasks. One that is in this run's input has its edit already."""
        edit = one.entry.by_hand or self._edits.get(one.key)
        return replace(one, entry=replace(one.entry, by_hand=edit)) if edit else one

    def drops(self, one: Conversion) -> bool:
        return _drops(self._edits.get(one.key))

    def taken_back(self) -> set[str]:
        """The keys of the set-aside conversions that were dropped by hand, and may now return as they are."""
        aside = self._ledger.aside if self._before else ()
        free = {one.key: one.subject for one in aside if not self.drops(one) and self._is_cut_as_asked(one)}
        earlier = marks_by_name(free, self._before.marks)
        return {key for key, own in earlier.items() if any(one.mark == DROP for one in own)}

    def names_dropped_before(self) -> list[str]:
        return [name for one in self._before.marks if one.mark == DROP for name in _names_of(one)]

    def to_remember(self, held: Sequence[Conversion]) -> ByHand:
        """The edits to store, under today's names. A kept copy gets a record too, or it would count as marked."""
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
        return ByHand(marks, self._numbered, self._readings())

    def _readings(self) -> list[Subject]:
        """The subjects of the marked recordings, including those that only an earlier run has read."""
        now = [self._subjects[name] for name, own in self._marks.items() if any(one.has_effect for one in own)]
        unmatched = SubjectIndex(self._unmatched)
        return list(dict.fromkeys([*now, *filter(unmatched.same_as, self._before.readings)]))

    def warnings(self) -> Iterator[str]:
        """Names the marks that match nothing, unless OUT knows them, since people delete what they have dropped."""
        known = SubjectIndex(self._before.marks)
        if names := list(dict.fromkeys(one.name for one in self._unmatched if not known.same_as(one))):
            yield (
                f"--marks: {counted(len(names), 'marked episode')} ({some_of(names)}) not found here: deleted, "
                "recorded again, left out, or from another input"
            )
