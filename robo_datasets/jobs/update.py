"""Decides what an output holds after a run: what stays, what comes back, and what is set aside.

A conversion is deleted only when a newer one of the same recording takes its place, or on `--prune`.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.failure import Failure
from robo_datasets.core.selection import EXCLUDED, in_split
from robo_datasets.core.source import Entry
from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.paths import is_dead_link
from robo_datasets.jobs.convert import Kept, LeftOut
from robo_datasets.jobs.state import Conditions, Receipt, Recording, State, Structure
from robo_datasets.jobs.summary import Console, Summary, counted, size_text
from robo_datasets.jobs.target import Converted, Piece, Target, digest
from robo_datasets.options import InputOptions


def signature(entry: Entry) -> str:
    """Equal for an episode whose files are untouched."""
    return digest(entry.id, entry.stamp)


@dataclass(frozen=True, slots=True)
class Conversion:
    """A converted source episode. Once it is placed, `entry` has its number and shelf in OUT."""

    key: str
    entry: Entry
    receipt: Receipt
    conditions: Conditions
    is_new: bool = False  # made by this run
    may_lack_source: bool = False

    @property
    def recording(self) -> Recording:
        assert self.receipt.recording
        return self.receipt.recording

    @property
    def name(self) -> str:
        """As `--exclude` takes it."""
        path = self.recording.path
        return self.entry.id if not path or f"/{path}" in f"/{self.entry.id}" else path

    @property
    def pieces(self) -> list[Piece]:
        return [piece for written in self.receipt.episodes for piece in written.pieces]

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)

    def in_split(self, options: InputOptions) -> "Conversion":
        return replace(self, entry=in_split(self.entry, self.recording.path, options)) if options.val_fraction else self

    def at(self, number: int, shelf: str = "", *, may_lack_source: bool = False) -> "Conversion":
        entry = self.entry
        if (entry.number, entry.shelf) != (number, shelf):
            entry = replace(entry, number=number, shelf=shelf)
        return replace(self, entry=entry, may_lack_source=may_lack_source)


@dataclass(frozen=True)
class Ledger:
    held: Sequence[Conversion] = ()  # in OUT, in its order
    aside: Sequence[Conversion] = ()  # set aside, or converted by a run that did not finish
    forgotten: Sequence[str] = ()  # keys of episodes in OUT whose receipts are lost

    @property
    def structure(self) -> Structure | None:
        return self.held[0].conditions.structure if self.held else None

    @classmethod
    def read(cls, state: State, job: str) -> "Ledger":
        """Of the job with this fingerprint. After `--overwrite`, what OUT holds is another job's."""
        published = state.published
        is_own = published is not None and published.fingerprint() == job
        places = {place.key: place for place in published.places or ()} if published and is_own else {}
        keys = sorted(state.receipt_keys() - set(published.spent if published else ()))
        conditions: dict[str, Conditions | None] = {}
        found = {}
        for key, receipt in zip(keys, state.receipts(keys), strict=True):
            if not (receipt and receipt.recording and receipt.has_pieces):
                continue
            if (name := receipt.recording.conditions) not in conditions:
                conditions[name] = state.conditions(name)
            if (under := conditions[name]) and under.job == job:
                found[key] = Conversion(key, receipt.recording.entry, receipt, under)
        held = [
            found[key].at(place.number, place.shelf, may_lack_source=place.may_lack_source)
            for key, place in places.items()
            if key in found
        ]
        aside = [one for key, one in found.items() if key not in places and state.is_whole(one.receipt)]
        aside.sort(key=lambda one: (one.entry.number, one.entry.id))
        return cls(held, aside, [key for key in places if key not in found])


def conversions_of(kept: list[Kept], conditions: Conditions, ledger: Ledger, state: State) -> list[Conversion]:
    """Also completes the receipts that do not yet know their recording, or today's structure."""
    known = {one.key: one for one in (*ledger.held, *ledger.aside)}
    conversions, amended = [], {}
    for one in kept:
        receipt, old = one.receipt, known.get(one.key)
        if one.is_reused and not (old and old.entry.stamp and old.conditions.structure == conditions.structure):
            earlier = receipt.recording or Recording(one.entry, "", None)
            recording = Recording(one.entry, conditions.key, one.entry.path or earlier.path, earlier.content)
            receipt = amended[one.key] = replace(receipt, recording=recording)
        conversions.append(Conversion(one.key, one.entry, receipt, conditions, is_new=not one.is_reused))
    state.amend_receipts(amended)
    return conversions


def episodes_of(conversions: Sequence[Conversion]) -> Converted:
    return [(one.entry, written) for one in conversions for written in one.receipt.episodes]


GONE, REPLACED = "its recording is gone", "another recording has its name now"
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


@dataclass
class Update:
    held: list[Conversion] = field(default_factory=list)  # in OUT's new order, each in its place
    aside: list[Conversion] = field(default_factory=list)
    spent: list[str] = field(default_factory=list)  # keys of the conversions that are deleted
    successors: dict[str, Conversion] = field(default_factory=dict)  # by the key of the conversion that each replaces
    departures: list[tuple[str, str]] = field(default_factory=list)  # name and reason of each that leaves OUT
    last_good: set[str] = field(default_factory=set)  # keys of those that stay because their recordings fail
    left_out: list[LeftOut] = field(default_factory=list)  # less those that OUT holds anyway, and dead links
    attachments: dict[str, str] = field(default_factory=dict)  # by path in OUT
    warnings: Counter[str] = field(default_factory=Counter)


def _marks(one: Conversion) -> list[tuple[object, ...]]:
    """Two conversions that share a mark are of one recording. The first two are for one that has kept its name."""
    entry, content = one.entry, one.recording.content
    is_whole_file = entry.id == entry.file  # otherwise its id is only a place in a file, which may change
    moved = (content, *entry.stamp[:2]) if is_whole_file else (content,)
    return [(signature(entry),), (entry.id, content), moved] if content else [(signature(entry),)]


class Updater:
    """`are_alike` compares the pieces of two conversions, for those that do not know their recording's content."""

    def __init__(
        self, intake: Intake, ledger: Ledger, state: State, are_alike: Callable[[Conversion, Conversion], bool]
    ) -> None:
        self._intake, self._ledger, self._state, self._are_alike = intake, ledger, state, are_alike
        self._present = {one.key: one for one in intake.present}
        self._present_ids = {one.entry.id for one in intake.present}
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
        self._find_successors(earlier)
        earlier = [one for one in earlier if one.key not in update.spent]
        update.held = self._appended(earlier) if append else self._following(earlier)
        staying = {one.key for one in update.held}
        leaving = [one for one in earlier if one.key not in staying]
        whole = {one.key for one in leaving if self._state.is_whole(one.receipt)}
        if not prune:
            self._refuse_to_destroy([one for one in leaving if one.key not in whole])
            update.aside = [one for one in leaving if one.key in whole]
        update.spent += [one.key for one in leaving if prune or one.key not in whole]
        update.departures = list(self._departures(staying, whole, append=append))
        update.left_out = list(self._still_left_out(earlier, staying))
        of_input, of_episodes = self._intake.conditions.attachments, attachments_of(update.held, self._present)
        update.attachments = of_input | of_episodes if append else of_episodes | of_input
        return update

    def _find_successors(self, earlier: list[Conversion]) -> None:
        """A recording that was converted again, or under another name, must not be there twice."""
        update, held = self._update, {one.key for one in self._ledger.held}
        newcomers = [one for one in self._intake.present if one.key not in held] if earlier else []
        by_mark: dict[object, list[Conversion]] = {}
        for one in newcomers:
            for mark in (*_marks(one), one.entry.id, one.entry.number):
                by_mark.setdefault(mark, []).append(one)
        named = {(one.entry.id, one.recording.content) for one in self._intake.present}
        taken: set[str] = set()
        for old in sorted(earlier, key=lambda one: (one.entry.id, one.recording.content) not in named):
            name = old.entry.id, old.recording.content
            candidates = (new for new in self._same_recordings(old, by_mark) if new.key not in taken)
            if successor := next(candidates, None):
                taken.add(successor.key)
                update.successors[old.key] = successor
            if successor or (old.recording.content and name in named and old.key not in held):
                update.spent.append(old.key)
            named.add(name)

    def _same_recordings(self, old: Conversion, by_mark: dict[object, list[Conversion]]) -> Iterator[Conversion]:
        is_still_there = self._is_listed(old) and old.entry.id not in self._present_ids
        for mark in _marks(old)[:2] if is_still_there else _marks(old):
            yield from by_mark.get(mark, ())
        if old.recording.content:
            return
        for new in by_mark.get(old.entry.id if old.entry.file else old.entry.number, ()):
            is_same_file = old.entry.id == old.entry.file and old.entry.stamp[:2] == new.entry.stamp[:2]
            if is_same_file or self._are_alike(old, new):
                yield new

    def _is_listed(self, one: Conversion) -> bool:
        """Whether its untouched recording is in the input, and left out."""
        entry, _ = self._left_out.get(one.entry.id, (None, ""))
        return entry is not None and not entry.absent and signature(entry) == signature(one.entry)

    def _failed_entry(self, one: Conversion) -> Entry | None:
        if not one.entry.file:  # state format 1 knew only its number
            return self._failed_numbers.get(one.entry.number)
        return self._failed.get(one.entry.id) or self._torn.get(one.entry.file)

    def _why_not_present(self, one: Conversion) -> str:
        entry, reason = self._left_out.get(one.entry.id, (None, ""))
        now = self._intake.recordings.get(one.entry.id)
        if self._failed_entry(one):
            return _FAILED
        contents = {now and now.content, one.recording.content}
        if one.entry.id in self._present_ids or (None not in contents and len(contents) > 1):
            return REPLACED if one.entry.id == one.entry.file else GONE
        return reason if entry and not entry.absent and isinstance(reason, str) else GONE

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

        placed = [one.at(number_of(one.entry)) for one in self._intake.present]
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
            if now or self._can_stay(old):
                placed.append((now or old).at(old.entry.number, old.entry.shelf, may_lack_source=True))
            if not now and self._failed_entry(old):
                self._update.last_good.add(old.key)
        staying, held = {one.key for one in placed}, {one.key for one in self._ledger.held}
        returning = [one for one in earlier if one.key not in held and self._comes_back(one)]
        new = [one for one in self._intake.present if one.key not in staying]
        shelves = _Shelves(placed, self._present)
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

    def _comes_back(self, one: Conversion) -> bool:
        selection, reason = self._intake.dataset.selection, self._why_not_present(one)
        if reason not in (GONE, REPLACED, _FAILED) or selection.is_excluded(one.name, one.entry.id):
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
        names += ["one whose receipt is lost" for key in self._ledger.forgotten if key not in self._present]
        if names:
            cause = f"{state.out / min(files)} is missing or cut short" if files else "they cannot be taken out of OUT"
            raise ConversionError(
                f"{counted(len(names), 'episode')} ({names[0]}{', …' if names[1:] else ''}) would be lost: {cause}, "
                "and there is no readable recording to convert. Put either back, "
                "or give them up with --prune or --overwrite, which also delete what is set aside"
            )

    def _departures(self, staying: set[str], whole: set[str], *, append: bool) -> Iterator[tuple[str, str]]:
        for one in self._ledger.held:
            if successor := self._update.successors.get(one.key):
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
            if isinstance(reason, Failure):
                if entry.file not in self._dead_links or entry.file not in converted_files:
                    yield entry, reason
            elif not (one and (entry.absent or self._is_listed(one))):
                yield entry, reason
        selection = self._intake.dataset.selection
        if unwanted := sum(selection.is_unwanted(one.name, one.entry.id) for one in held.values()):
            self._update.warnings[
                f"{EXCLUDED}, but kept by --append: run once without --append, and then with it again"
            ] = unwanted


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
    """By path in OUT. A sidecar that the input still has, and may have corrected, wins."""
    texts: dict[str, str] = {}
    for one in sorted(placed, key=lambda one: one.key in present):
        beside = one.conditions.attachments_beside(one.entry)
        texts |= {one.entry.shelf + path: text for path, text in beside.items()}
    return texts


_SHOWN_DEPARTURES = 100


def count_episodes(summary: Summary, update: Update, target: Target) -> None:
    for one in update.held:
        if one.is_new:
            summary.written += len(one.receipt.episodes)
        elif one.key not in update.last_good:  # which is counted as failed
            summary.reused += len(one.receipt.episodes)
        summary.warnings.update(one.receipt.warnings)
    episodes = episodes_of(update.held)
    summary.steps = sum(written.steps for _, written in episodes)
    summary.splits = dict(sorted(Counter(target.split_of(entry, written) for entry, written in episodes).items()))
    summary.fps = target.fps
    summary.set_aside = len(episodes_of(update.aside))
    for _, reason in sorted(update.left_out, key=lambda item: item[0].number):
        if isinstance(reason, Failure):
            summary.failed.append(reason)
        else:
            summary.filtered[reason] += 1


def describe_changes(summary: Summary, update: Update, before: Ledger, target: Target, console: Console) -> None:
    """The part of the summary that is about this run alone."""
    departures = list(dict.fromkeys(update.departures))
    summary.removed = [name for name, reason in departures if reason != REPLACED]
    summary.replaced = [name for name, reason in departures if reason == REPLACED]
    summary.warnings.update(update.warnings)
    if last_good := sum(one.key in update.last_good for one in update.held):
        summary.warnings["cannot be read now, so its last good conversion stays"] = last_good
    for name, reason in departures[:_SHOWN_DEPARTURES]:
        console.warn(f"Removed {name}: {reason}")
    if departures[_SHOWN_DEPARTURES:]:
        console.warn(f"Removed {len(departures) - _SHOWN_DEPARTURES:,} more, which --json lists")
    if departures and update.aside:
        ways = []
        if any(reason in (GONE, REPLACED) for _, reason in departures):
            ways.append("The same command with --append brings back those whose recordings are gone")
        ways.append("An episode that is in the input again, and not left out, returns without being converted")
        size = size_text(sum(one.size for one in update.aside))
        console.warn(f"They are set aside ({size}), not deleted. {'. '.join(ways)}.")
    if moves := _renumbered(update, before, target):
        summary.renumbered = len(moves)
        name, old, new = moves[0]
        console.warn(
            f"Renumbered {counted(len(moves), 'episode')}, such as {name}, from {old} to {new}. "
            "A program that has the dataset open must open it again. --append never renumbers."
        )


def _renumbered(update: Update, before: Ledger, target: Target) -> list[tuple[str, int, int]]:
    """Name, old number and new number."""

    def numbers(conversions: Sequence[Conversion]) -> dict[str, int]:
        keys = [one.key for one in conversions for _ in one.receipt.episodes]
        return dict(zip(keys, target.numbers(episodes_of(conversions)), strict=False))

    old, new = numbers(before.held), numbers(update.held)
    moves = []
    for one in before.held:
        key = update.successors.get(one.key, one).key
        if one.key in old and new.get(key, old[one.key]) != old[one.key]:
            moves.append((one.name, old[one.key], new[key]))
    return moves
