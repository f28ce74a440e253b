"""Brings the tasks of converted episodes up to date, with no recording and no encoding.

Each converted episode has two facts: its wording as it was recorded, and, if that differs, as the task edits left it.
Where today's edits make something else of the first, its target writes that in.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from robo_datasets.core.episode import SOURCE_INPUT, Episode, TaskHistory
from robo_datasets.core.info import Info
from robo_datasets.core.source import Entry
from robo_datasets.core.transform import MATCHES, Transform, apply_all
from robo_datasets.core.wording import (
    NAMESAKE,
    NO_TASK,
    PATH_ENTRY,
    counts_task_edits,
    wording_from_json,
    wording_of,
    wording_to_json,
)
from robo_datasets.errors import BadEpisode, ConversionError
from robo_datasets.io.storage.folder import Folder
from robo_datasets.jobs import format_3
from robo_datasets.jobs.convert import Converter, EpisodeTask, stage_in
from robo_datasets.jobs.keys import digest
from robo_datasets.jobs.ledger import Conversion, Ledger
from robo_datasets.jobs.receipt import Receipt, Structure, signature
from robo_datasets.jobs.state import State
from robo_datasets.jobs.state_files import staged
from robo_datasets.jobs.target import PART_NAME, Span, Stage, Target, Written
from robo_datasets.jobs.workers import Crash

# The recorded wording is None if a later transform has set the task, and absent before state format 4.
# The corrected one is empty if it is not known.
RECORDED, CORRECTED = "recorded_wording", "corrected_wording"
_OLD_EMBEDDING = "is still that of the old task"  # in a warning of state format 3


@dataclass(frozen=True, eq=False)
class _NoteWording(Transform):
    info: Info
    noted: list[dict[str, Any]]  # the facts of each episode that has passed

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        self.noted.append(self._facts(episode))
        yield episode

    def _facts(self, episode: Episode) -> dict[str, Any]:
        if history := episode.task_history:
            return _as_facts(*map(wording_to_json, history))
        if self.info.history.task_edits:
            return {RECORDED: None}
        wording = wording_of(episode)
        if of_input := wording.metadata.get(SOURCE_INPUT):  # task edits know an episode by its name in that input
            wording = replace(wording, id=wording.id.removeprefix(f"{of_input}/"))
        return {RECORDED: wording_to_json(wording)}


def _as_facts(recorded: str, corrected: str) -> dict[str, Any]:
    return {RECORDED: recorded} if corrected == recorded else {RECORDED: recorded, CORRECTED: corrected}


def lacks_task(written: Written) -> bool:
    """Whether a converted episode has no task. False if its receipt does not tell."""
    wording = written.facts.get(CORRECTED, written.facts.get(RECORDED))
    return bool(wording) and not wording_from_json(str(wording)).task


def convert_noting_wordings(
    target: Target, steps: Sequence[Transform], episode: Episode, stage: Stage
) -> Iterator[Written]:
    note = _NoteWording(target.info, [])
    for part, written in enumerate(target.convert(episode, stage, (*steps, note))):
        facts = note.noted[part] if part < len(note.noted) else {RECORDED: None}
        yield replace(written, facts=written.facts | facts)


def note_wordings(info: Info, steps: Sequence[Transform], episode: Episode, stage: Stage) -> list[Written]:
    """Stands in for a target's `convert`, and writes nothing."""
    note = _NoteWording(info, [])
    made = list(apply_all((*steps, note), [episode]))
    return [stage.written(len(one), **facts) for one, facts in zip(made, note.noted, strict=True)]


def with_wordings(receipt: Receipt, noted: Sequence[Written], *, sets_tasks: bool) -> Receipt:
    """A receipt from before state format 4, with what `note_wordings` has found in its recording."""
    if [one.steps for one in noted] != [one.steps for one in receipt.episodes]:
        return receipt
    episodes = []
    for written, found in zip(receipt.episodes, noted, strict=True):
        facts = dict(found.facts)
        if sets_tasks:  # today's task edits may not be those under which it was converted
            facts = {RECORDED: facts[RECORDED]} | ({CORRECTED: ""} if format_3.had_task_edits(receipt.counters) else {})
        episodes.append(replace(written, facts=facts | written.facts))
    return replace(receipt, episodes=episodes)


def adopt_receipts(
    task: EpisodeTask, entries: Sequence[Entry], ledger: Ledger, structure: Structure, state: State
) -> None:
    """Setting tasks can change an episode's key: by the fields that it adds or drops, and before state format 4.

    Such a conversion still serves, once it is reworded, so its receipt is stored under the new key too.
    """

    def mark(entry: Entry, *, is_old: bool) -> str:
        own = format_3.signature_without_tasks(entry, ledger.published) if is_old else signature(entry)
        return own + entry.cut + entry.result

    usable = [one for one in (*ledger.aside, *ledger.held) if one.conditions.structure == structure]
    earlier = {mark(one.entry, is_old=not one.recording.content): one.receipt for one in usable}
    known, adopted = state.receipts.episode_keys(), {}
    for entry in (entry for entry in entries if task.key(entry) not in known):
        if receipt := earlier.get(mark(entry, is_old=False)) or earlier.get(mark(entry, is_old=True)):
            adopted[task.key(entry)] = receipt
    state.receipts.amend(adopted)


def tasks_of(written: Written) -> TaskHistory | None:
    if not (recorded := written.facts.get(RECORDED)):
        return None
    return TaskHistory(wording_from_json(recorded), wording_from_json(written.facts.get(CORRECTED) or recorded))


def corrections_in(episodes: Sequence[Written]) -> dict[str, str]:
    """The new task, by each recorded one that no episode has any more."""
    if not any(CORRECTED in one.facts for one in episodes):
        return {}
    corrections: dict[str, str] = {}
    in_use: set[str] = set()
    for recorded, corrected in filter(None, map(tasks_of, episodes)):
        old, new = recorded.captions, corrected.captions
        corrections |= dict(zip(old, new if len(new) == len(old) else [corrected.task] * len(old), strict=True))
        in_use.update(new)
    return {old: new for old, new in corrections.items() if old not in in_use}


def _has_marked_tasks(one: Conversion) -> bool:
    return bool(one.entry.by_hand and one.entry.by_hand.tasks)


class TaskEdits:
    """Today's task edits, for conversions from any input. `held` are those in OUT."""

    def __init__(self, info: Info, held: Sequence[Conversion], present: Collection[str]) -> None:
        self._info, self._edits_for = info, cache(self._bound_to)
        in_turn = sorted(held, key=lambda one: one.key in present)
        self._bearers = {one.entry.id: one.key for one in in_turn}  # a name is one episode: the input's, or the last

    def _bound_to(self, place: str) -> list[Transform]:
        """An entry of `--tasks` may be a whole path."""
        return [edit.bind(replace(self._info, place=place))[0] for edit in self._info.history.task_edits]

    def is_settled(self, one: Conversion) -> bool:
        """Whether it got its task by a name that another episode has now."""
        if _has_marked_tasks(one):
            return False
        by_name = ((MATCHES, PATH_ENTRY + name) for name in (one.entry.id, one.name))
        return self._bearers[one.entry.id] != one.key and any(counter in one.receipt.counters for counter in by_name)

    def applied_to(self, recorded: Episode, one: Conversion) -> Episode:
        """The corrected wording, with the counters of the edits and with its `task_history`."""
        is_namesake = self._bearers[one.entry.id] != one.key
        given = replace(recorded.with_metadata(**{NAMESAKE: True} if is_namesake else {}), counters=Counter())
        given = replace(given, by_hand=one.entry.by_hand)
        try:
            (corrected,) = apply_all(self._edits_for(one.entry.input or self._info.place), [given])
        except BadEpisode as error:
            raise ConversionError(f"the task of {one.name} cannot be changed: {error}") from None
        wording = wording_of(corrected)
        return replace(wording, counters=corrected.counters, task_history=TaskHistory(recorded, wording))


@dataclass(frozen=True)
class _Change:
    """Writes a new wording into one converted episode. Runs in a worker."""

    out: Folder
    target: Target
    key: str  # of the receipt
    part: int
    written: Written
    spans: list[Span]
    wording: Episode

    def run(self) -> Written:
        text = wording_to_json(self.wording)
        stage = stage_in(self.out, digest(self.key, self.part, text, [piece.key for piece in self.written.pieces]))
        return self.target.reworded(self.written, self.spans, self.wording, stage)


class Rewording:
    """Applies today's task edits to the conversions in OUT. Needs the exclusive lock."""

    def __init__(self, target: Target, converter: Converter) -> None:
        self._target, self._converter, self._state = target, converter, converter.state
        self.changed = 0  # episodes whose tasks it has changed

    def run(self, held: Sequence[Conversion], present: Collection[str]) -> list[Conversion]:
        """The same conversions, each with today's tasks and today's counters of them."""
        edits, changes, receipts = TaskEdits(self._target.info, held, present), list[_Change](), {}
        for one in held:
            if not (one.is_new or edits.is_settled(one)):
                receipts[one.key] = self._planned(one, edits, changes)
        self._apply(changes, receipts)
        return [replace(one, receipt=receipts.get(one.key, one.receipt)) for one in held]

    def _planned(self, one: Conversion, edits: TaskEdits, changes: list[_Change]) -> Receipt:
        """Its receipt, in which each episode that is added to `changes` still lacks its new pieces."""
        receipt, counters, episodes = one.receipt, Counter[tuple[str, str]](), []
        for part, written in enumerate(receipt.episodes):
            is_known = written.facts.get(RECORDED) or (RECORDED in written.facts and not _has_marked_tasks(one))
            facts = written.facts if is_known else written.facts | self._recalled(one, written)
            if not facts[RECORDED]:
                return receipt
            wording = edits.applied_to(wording_from_json(facts[RECORDED]), one)
            counters.update(wording.counters)
            stored, wanted = facts.get(CORRECTED, facts[RECORDED]), wording_to_json(wording)
            others = {name: value for name, value in facts.items() if name != CORRECTED}
            episodes.append(replace(written, facts=others | _as_facts(facts[RECORDED], wanted)))
            if wanted != stored:
                self._require_rewording(one)
                spans = list(map(self._state.span, written.pieces))
                changes.append(_Change(self._state.folder, self._target, one.key, part, episodes[-1], spans, wording))
                self.changed += bool(stored) and wording_from_json(stored).captions != wording.captions
        of_others = {name: count for name, count in receipt.counters.items() if not counts_task_edits(name)}
        return replace(receipt, episodes=episodes, counters=of_others | dict(counters))

    def _require_rewording(self, one: Conversion) -> None:
        if not self._target.can_reword:
            raise ConversionError(
                f"the task of {one.name} cannot be changed in this format without its recording. "
                "Put the recording back, or leave the episode out with --exclude"
            )

    def _recalled(self, one: Conversion, written: Written) -> dict[str, Any]:
        """The facts of an episode whose receipt lacks them, as one from before state format 4 does."""
        if not self._target.can_reword:
            return {RECORDED: None}
        stored = self._target.stored_wording(written, list(map(self._state.span, written.pieces)))
        stored = replace(
            stored, id=one.entry.id + written.facts.get(PART_NAME, ""), source=one.recording.path or one.entry.id
        )
        if RECORDED in written.facts:  # its input's own edits have set its task, so marks start from that
            return {RECORDED: wording_to_json(stored)}
        recorded = wording_of(format_3.recorded_wording(stored, one.receipt.counters))
        return _as_facts(wording_to_json(recorded), wording_to_json(stored))

    def _apply(self, changes: list[_Change], receipts: dict[str, Receipt]) -> None:
        """A receipt is changed only once its new pieces are on disk, since the old ones may be the only copy."""
        with self._converter.console.progress("Changing tasks", len(changes), "episodes") as advance:
            for change, written in self._converter.workers.map(_Change.run, changes):
                if isinstance(written, Crash):
                    raise ConversionError("a worker died twice while it changed a task; run this again")
                receipts[change.key] = _with_change(receipts[change.key], change, written)
                advance(1)
        if changes:
            self._state.folder.refresh()
            self._state.folder.sync_names([staged("any")])
            self._state.receipts.amend({change.key: receipts[change.key] for change in changes})


def _with_change(receipt: Receipt, change: _Change, written: Written) -> Receipt:
    replaced = [piece.key for piece in change.written.pieces if piece not in written.pieces]
    outdated = (_OLD_EMBEDDING, *([NO_TASK] if change.wording.captions else ()))
    return replace(
        receipt,
        episodes=[written if part == change.part else one for part, one in enumerate(receipt.episodes)],
        warnings=[warning for warning in receipt.warnings if not any(words in warning for words in outdated)],
        former_pieces=[*receipt.former_pieces, *replaced],
    )
