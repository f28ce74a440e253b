"""Decides what an output holds after a run: what stays, what comes back, and what is set aside.

A conversion is deleted only when a newer one of certainly the same recording takes its place, or on `--prune`.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.failure import Failure
from robo_datasets.core.hand_edit import DROPPED_BY_HAND
from robo_datasets.core.selection import EXCLUDED
from robo_datasets.core.sides import Side
from robo_datasets.core.source import Entry
from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.paths import is_dead_link
from robo_datasets.jobs.convert import LeftOut
from robo_datasets.jobs.curating import Curation
from robo_datasets.jobs.exclusions import Exclusions, Verdict
from robo_datasets.jobs.ledger import Conversion, Ledger
from robo_datasets.jobs.manifest import OVERWRITE_ADVICE, Aside
from robo_datasets.jobs.receipt import Conditions, Recording, signature
from robo_datasets.jobs.state import State
from robo_datasets.jobs.succession import Succession, Successor, redundant, same_episode
from robo_datasets.jobs.summary import counted

GONE, REPLACED = "its recording is gone", "another recording has its name now"
SUPERSEDED = "its recording gives another episode now, which has taken its place"
RECUT = "it is cut otherwise now"
_FAILED = "it fails, and its last good conversion no longer fits the others"
_LOST = "its recording and its converted files are both gone"


@dataclass(frozen=True)
class Intake:
    """What this run made of its input."""

    dataset: Dataset
    conditions: Conditions
    present: Sequence[Conversion]  # converted or reused, in source order
    left_out: Sequence[LeftOut]
    recordings: dict[str, Recording]  # of the episodes that were read, by id
    excluded: Sequence[Recording]  # the input's episodes that an exclusion leaves out
    curation: Curation


@dataclass
class Update:
    held: list[Conversion] = field(default_factory=list)  # in OUT's new order, each in its place
    aside: list[Conversion] = field(default_factory=list)
    spent: list[str] = field(default_factory=list)  # keys of the conversions that are deleted
    successors: dict[str, Conversion] = field(default_factory=dict)  # by the key of the conversion that each replaces
    departures: list[tuple[str, str]] = field(default_factory=list)  # name and reason of each that leaves OUT
    last_good: set[str] = field(default_factory=set)  # keys of those that stay because their recordings fail
    left_out: list[LeftOut] = field(default_factory=list)  # without dead links, and episodes that OUT holds anyway
    attachments: dict[str, str] = field(default_factory=dict)  # by path in OUT
    warnings: Counter[str] = field(default_factory=Counter)
    reasons: dict[str, Aside] = field(default_factory=dict)  # why each of `aside` is set aside, by key
    excluded: list[Recording] = field(default_factory=list)
    sides: Sequence[Side] = ()


class Updater:
    """`are_alike` compares the pieces of two conversions, for those that do not know their recording's content."""

    def __init__(
        self,
        intake: Intake,
        ledger: Ledger,
        exclusions: Exclusions,
        state: State,
        are_alike: Callable[[Conversion, Conversion], bool],
    ) -> None:
        self._intake, self._ledger, self._state, self._are_alike = intake, ledger, state, are_alike
        self._exclusions, self._verdict, self._superseded = exclusions, Verdict({}), set[str]()
        self._present = {one.key: one for one in intake.present}
        self._present_ids = {one.entry.id for one in intake.present}
        self._excluded_ids = {one.entry.id for one in intake.excluded}  # whose own conversions the verdict drops
        self._left_out = {entry.id: (entry, reason) for entry, reason in intake.left_out}
        failed = [entry for entry, reason in intake.left_out if isinstance(reason, Failure)]
        self._dead_links = {entry.file for entry in failed if is_dead_link(intake.dataset.source.path_of(entry.file))}
        self._failed = {entry.id: entry for entry in failed if entry.file not in self._dead_links}
        self._failed_numbers = {entry.number: entry for entry in self._failed.values()}
        # A file whose header is torn is listed as one episode, however many it had.
        self._torn = {entry.file: entry for entry in self._failed.values() if entry.items_in_file == 1}
        self._update = Update()

    def update(self, *, append: bool, prune: bool) -> Update:
        update, ledger = self._update, self._ledger
        earlier = [one for one in (*ledger.held, *ledger.aside) if one.key not in self._present]
        successors = self._find_successors(earlier, append=append)
        self._verdict = self._exclusions.verdict(self._intake.excluded, self._intake.present, successors)
        self._verdict.restored |= self._intake.curation.taken_back()
        update.excluded = list(self._verdict.excluded.values())
        earlier = self._without_spent(earlier, successors)
        self._supersede_leftovers(earlier)
        may_stay = [one for one in earlier if one.key not in self._superseded and not self._is_dropped(one)]
        update.held = self._appended(may_stay) if append else self._following(may_stay)
        if append:
            self._refuse_to_mix(earlier, successors)
        staying = {one.key for one in update.held}
        leaving = [one for one in (*earlier, *self._intake.present) if one.key not in staying]
        whole = {one.key for one in leaving if self._state.is_whole(one.receipt)}
        if not prune:
            self._refuse_to_destroy([one for one in leaving if one.key not in whole])
            update.aside = [one for one in leaving if one.key in whole]
            update.reasons = {one.key: self._why_aside(one) for one in update.aside}
        update.spent += [one.key for one in leaving if prune or one.key not in whole]
        update.departures = list(self._departures(staying, whole, append=append))
        update.left_out = list(self._still_left_out(earlier, staying))
        of_input, of_episodes = self._intake.conditions.attachments, attachments_of(update.held, self._present)
        if update.excluded or self._intake.dataset.options.include:  # those of other folders tell of their episodes
            of_input = {}
        update.attachments = of_input | of_episodes if append else of_episodes | of_input
        return update

    def _find_successors(self, earlier: list[Conversion], *, append: bool) -> dict[str, Successor]:
        """What OUT holds has the first choice."""
        held = {one.key for one in self._ledger.held}
        newcomers = (one for one in self._intake.present if one.key not in held)
        succession = Succession(newcomers, self._is_listed, self._are_alike, append=append)
        succession.match([one for one in earlier if one.key in held])
        succession.match([one for one in earlier if one.key not in held])
        return succession.successors

    def _without_spent(self, earlier: list[Conversion], successors: dict[str, Successor]) -> list[Conversion]:
        """A conversion is spent if it has a certain successor, or if it is set aside and only repeats another."""
        update, held = self._update, {one.key for one in self._ledger.held}

        def marks(one: Conversion) -> set[object]:
            return {one.pieces[0].key, *([(episode, one.entry.id)] if (episode := same_episode(one)) else ())}

        has_aside = any(one.key not in held for one in earlier)
        known, rest = {mark for one in self._intake.present if has_aside for mark in marks(one)}, []
        for one in earlier:
            successor = successors.get(one.key)
            if successor:
                update.successors[one.key] = successor.conversion
            if (successor and successor.is_certain) or (one.key not in held and marks(one) & known):
                update.spent.append(one.key)
                continue
            if successor:
                self._superseded.add(one.key)
            known |= marks(one) if has_aside else set()
            rest.append(one)
        return rest

    def _supersede_leftovers(self, earlier: list[Conversion]) -> None:
        """Supersedes what an unfinished run converted with another task, or that episode would be there twice."""
        reasons = dict.fromkeys(one.key for one in self._ledger.held) | dict(self._ledger.reasons)
        candidates = [one for one in earlier if one.key not in self._superseded]
        unpublished = [one for one in candidates if one.key not in reasons]
        published = [one for one in candidates if reasons.get(one.key, Aside.SUPERSEDED) != Aside.SUPERSEDED]
        self._superseded.update(one.key for one in redundant(unpublished, [*self._intake.present, *published]))

    def _is_dropped(self, one: Conversion) -> bool:
        return one.key in self._verdict.dropped or self._intake.curation.drops(one)

    def _refuse_to_mix(self, earlier: list[Conversion], successors: dict[str, Successor]) -> None:
        """`--append` must not leave the old results of a user's functions beside new ones."""
        held = {one.key for one in self._update.held}
        kept = {one.key for one in earlier if one.key in held and one.entry.result}
        in_input = {(one.entry.input, one.entry.id) for one in self._intake.present if one.entry.result and one.is_new}
        for old in self._ledger.held:
            successor = successors.get(old.key)
            new = successor.conversion.entry if successor and not successor.is_certain else None
            is_changed = new and signature(old.entry) == signature(new) and old.entry.cut == new.cut
            if is_changed and kept:
                cause = f"{counted(len(kept), 'episode')} in it cannot be made again"
            elif is_changed and not old.entry.size:
                cause = "its item names no file, so this may be a new episode or a correction"
            elif old.key in kept and (old.entry.input, old.entry.id) in in_input and self._has_other_code(old):
                cause = "OUT would hold it twice"
            else:
                continue
            raise ConversionError(
                f"the functions now make something else of {old.name} than {self._state.out} holds, and {cause}. "
                "Put them back as they were, run without `append` to replace the episodes, or write to another folder"
            )

    def _has_other_code(self, old: Conversion) -> bool:
        return any(one.entry.id == old.entry.id and one.entry.edits != old.entry.edits for one in self._intake.present)

    def _is_listed(self, one: Conversion) -> bool:
        """Whether its untouched recording is in the input, and left out."""
        entry, _ = self._left_out.get(one.entry.id, (None, ""))
        return entry is not None and not entry.absent and signature(entry) == signature(one.entry)

    def _failed_entry(self, one: Conversion) -> Entry | None:
        if not one.entry.file:  # state format 1 knew only its number
            return self._failed_numbers.get(one.entry.number)
        return self._failed.get(one.entry.id) or self._torn.get(one.entry.file)

    def _why_aside(self, one: Conversion) -> Aside:
        before = self._ledger.reasons.get(one.key)
        if one.key in self._superseded or (before == Aside.SUPERSEDED and one.key not in self._present):
            return Aside.SUPERSEDED
        is_still_dropped = before == Aside.DROPPED and one.key not in self._verdict.restored
        is_gone = self._why_not_present(one) in (GONE, REPLACED, _FAILED)
        return Aside.GONE if is_gone and not is_still_dropped else Aside.DROPPED

    def _why_not_present(self, one: Conversion) -> str:
        if self._is_dropped(one):
            return EXCLUDED if one.key in self._verdict.dropped else DROPPED_BY_HAND
        if one.key in self._superseded:
            return RECUT if self._is_recut(one) else SUPERSEDED
        entry, reason = self._left_out.get(one.entry.id, (None, ""))
        now = self._intake.recordings.get(one.entry.id)
        if self._failed_entry(one):
            return _FAILED
        is_another = now and now.content and one.recording.content and now.content != one.recording.content
        if one.entry.id in self._present_ids or one.entry.id in self._excluded_ids or is_another:
            return REPLACED if one.entry.id == one.entry.file else GONE
        return reason if entry and not entry.absent and isinstance(reason, str) else GONE

    def _is_recut(self, one: Conversion) -> bool:
        successor = self._update.successors.get(one.key)
        return successor is not None and successor.entry.cut != one.entry.cut

    def _can_stay(self, one: Conversion) -> bool:
        return one.conditions.structure.key == self._intake.conditions.structure.key and self._state.is_whole(
            one.receipt
        )

    def _following(self, earlier: list[Conversion]) -> list[Conversion]:
        """The input's episodes, and the last good conversions of those that fail, in the input's order."""
        held = {one.key for one in self._ledger.held}
        last_good = {
            one.entry.id: (one, entry)
            for one in earlier
            if one.key in held and (entry := self._failed_entry(one)) and self._can_stay(one)
        }
        unlisted: dict[int, int] = {}  # how many episodes the listing lacks, by the number of their torn file
        for one, entry in last_good.values():
            if one.entry.file in self._torn and one.entry.id != one.entry.file:
                most = max(one.entry.item, one.entry.items_in_file - 1)
                unlisted[entry.number] = max(most, unlisted.get(entry.number, 0))

        def number_of(entry: Entry) -> int:
            return entry.number + sum(count for number, count in unlisted.items() if number < entry.number)

        placed = [one.at(number_of(one.entry)) for one in self._intake.present if not self._is_dropped(one)]
        for one, entry in last_good.values():
            further = one.entry.item if entry.number in unlisted else 0
            placed.append(one.at(number_of(entry) + further, may_lack_source=True))
            self._update.last_good.add(one.key)
        return sorted(placed, key=lambda one: one.entry.number)

    def _appended(self, earlier: list[Conversion]) -> list[Conversion]:
        """What OUT holds, then what comes back, then the new episodes."""
        placed = []
        for old in self._ledger.held:
            now = self._present.get(old.key) or self._update.successors.get(old.key)
            if self._is_dropped(now or old):
                continue
            if now or self._can_stay(old):
                placed.append((now or old).at(old.entry.number, old.entry.shelf, may_lack_source=True))
            if not now and self._failed_entry(old):
                self._update.last_good.add(old.key)
        staying, held = {one.key for one in placed}, {one.key for one in self._ledger.held}
        returning = [one for one in earlier if one.key not in held and self._comes_back(one)]
        new = [one for one in self._intake.present if one.key not in staying and not self._is_dropped(one)]
        shelves = self._shelve_renamed(placed)
        number = max((one.entry.number for one in placed), default=-1)
        for group in (returning, new):
            own_number = None
            for one in group:
                if one.entry.number != own_number or one.entry.file == one.entry.id:  # ranges of one recording share it
                    number = max(number + 1, one.entry.number)
                own_number = one.entry.number
                placed.append(one.at(number, shelves.take(one), may_lack_source=True))
        if namesakes := sum(one.is_new and bool(one.entry.shelf) for one in placed[len(staying) :]):
            self._update.warnings["added beside an earlier recording of the same name, or with another task"] = (
                namesakes
            )
        return placed

    def _shelve_renamed(self, placed: list[Conversion]) -> "_Shelves":
        """A recording may have been given the name of one that is gone, and whose episode stays."""
        successors = self._update.successors
        renamed = {
            successors[old.key].key
            for old in self._ledger.held
            if old.key in successors and successors[old.key].entry.id != old.entry.id
        }
        shelves = _Shelves([one for one in placed if one.key not in renamed], self._present)
        for place, one in enumerate(placed):
            if one.key in renamed:
                placed[place] = one.at(one.entry.number, shelves.take(one), may_lack_source=True)
        return shelves

    def _comes_back(self, one: Conversion) -> bool:
        is_included = self._intake.dataset.selection.is_included(one.entry.id, one.recording.path)
        if self._why_aside(one) != Aside.GONE or not is_included:
            return False
        if not self._can_stay(one):
            self._update.warnings[
                "still set aside, having other fields than OUT's: first run without --append on recordings like them"
            ] += 1
        return self._can_stay(one)

    def _refuse_to_destroy(self, damaged: list[Conversion]) -> None:
        """What is left of an episode that cannot be converted again may be the only copy."""
        state, names, files = self._state, [], set()
        for one in damaged:
            if self._why_not_present(one) not in (GONE, REPLACED, _FAILED):
                continue
            paths = {path for piece in one.pieces for path in state.paths_of(piece)}
            if not paths or any(state.folder.size(path) for path in paths):
                names.append(one.name)
                files |= {path for path in paths if not state.is_intact(path)}
        names += ["one whose record is lost" for key in self._ledger.forgotten if key not in self._present]
        if names:
            cause = (
                f"{state.folder.path(min(files))} is missing or cut short"
                if files
                else "they cannot be taken out of OUT"
            )
            raise ConversionError(
                f"{counted(len(names), 'episode')} ({names[0]}{', …' if names[1:] else ''}) would be lost: {cause}, "
                "and there is no readable recording to convert. Put either back, "
                f"or give them up with --prune, which also deletes what is set aside, or with {OVERWRITE_ADVICE}"
            )

    def _departures(self, staying: set[str], whole: set[str], *, append: bool) -> Iterator[tuple[str, str]]:
        for one in self._ledger.held:
            successor = self._update.successors.get(one.key)
            if successor and (self._is_dropped(successor) or one.key in self._superseded):
                yield one.name, EXCLUDED if self._is_dropped(successor) else self._why_not_present(one)
            elif successor:
                is_renamed = one.entry.id == one.entry.file and one.entry.id != successor.entry.id
                if is_renamed and not append and one.entry.id not in self._present_ids:
                    yield one.name, f"it is there as {successor.name} now"
            elif one.key not in staying:
                reason = self._why_not_present(one)
                yield one.name, _LOST if reason == GONE and one.key not in whole else reason

    def _still_left_out(self, earlier: list[Conversion], staying: set[str]) -> Iterator[LeftOut]:
        converted_files = {one.entry.file for one in earlier}
        held = {one.entry.id: one for one in earlier if one.key in staying}
        for entry, reason in self._intake.left_out:
            one = held.get(entry.id)
            if isinstance(reason, Failure) and self._exclusions.resembled(entry):
                yield entry, EXCLUDED
            elif isinstance(reason, Failure):
                if entry.file not in self._dead_links or entry.file not in converted_files:
                    yield entry, reason
            elif not (one and (entry.absent or self._is_listed(one))):
                yield entry, reason
        yield from ((one.entry, EXCLUDED) for one in self._intake.present if self._is_dropped(one))


class _Shelves:
    """Keeps an appended episode apart from an earlier one of its name, and from another task's sidecar."""

    def __init__(self, placed: Sequence[Conversion], present: dict[str, Conversion]) -> None:
        self._names = {one.entry.shelf + one.entry.id for one in placed}
        self._attachments = attachments_of(placed, present)

    def take(self, one: Conversion) -> str:
        beside, shelf, number = one.conditions.attachments_beside(one.entry), "", 1
        while shelf + one.entry.id in self._names or any(
            self._attachments.get(shelf + path, text) != text for path, text in beside.items()
        ):
            number += 1
            shelf = f"appended_{number}/"
        self._names.add(shelf + one.entry.id)
        self._attachments |= {shelf + path: text for path, text in beside.items()}
        return shelf


def attachments_of(placed: Sequence[Conversion], present: dict[str, Conversion]) -> dict[str, str]:
    """The texts beside the episodes, by path in OUT. A sidecar that the input still has, perhaps corrected, wins."""
    texts: dict[str, str] = {}
    for one in sorted(placed, key=lambda one: one.key in present):
        beside = one.conditions.attachments_beside(one.entry)
        texts |= {one.entry.shelf + path: text for path, text in beside.items()}
    return texts
