"""Gets a receipt for each episode: from an earlier run if there is one, and otherwise from a worker."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from robo_datasets.core.dataset import Dataset, Reading, failure_of
from robo_datasets.core.episode import Episode
from robo_datasets.core.failure import Failure
from robo_datasets.core.selection import BEYOND_LIMIT, EXCLUDED, Rounds
from robo_datasets.core.source import Entry
from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.folder import Folder
from robo_datasets.jobs import format_3
from robo_datasets.jobs.keys import digest
from robo_datasets.jobs.receipt import Receipt, Recording, signature
from robo_datasets.jobs.state import State
from robo_datasets.jobs.state_files import FAILED, STATE_FOLDER, load, receipt_name, save, staged
from robo_datasets.jobs.summary import Console
from robo_datasets.jobs.target import Stage, Written
from robo_datasets.jobs.workers import Crash, Workers

RESUMES = "Finished work is kept; the same command resumes"

Convert = Callable[[Episode, Stage], Iterable[Written]]


def stage_in(out: Folder, key: str) -> Stage:
    @contextmanager
    def create(piece: str) -> Iterator[Path]:
        """A fault of the output folder is none of the episode's."""
        try:
            with out.creating(staged(piece)) as path:
                yield path
        except OSError as error:
            if STATE_FOLDER not in str(error.filename):
                raise
            raise ConversionError(f"{error.filename}: {error.strerror}. {RESUMES}") from error

    return Stage(create, key)


@dataclass(frozen=True)
class EpisodeTask:
    """Runs in a worker: reads a batch of episodes, passes each to `convert`, and commits it with a receipt."""

    dataset: Dataset
    convert: Convert
    out: Folder
    fingerprint: str  # stands for everything but the episode that changes what `convert` makes
    conditions: str = ""  # the key of the run's `Conditions`, for a task that makes pieces
    shares_receipts: bool = False  # it takes receipts that other runs have written since this one looked
    identifies: bool = False  # its receipts have each recording's `Content`, for which every frame is read
    notes_old_hash: bool = False  # its receipts also have `format_3.old_hash`
    is_never_reused: bool = False  # it runs a user's functions, so only the receipts of this very run count
    is_reworded: bool = False  # a task that marks give is written into its pieces afterwards

    def key(self, entry: Entry) -> str:
        tasks = entry.by_hand.tasks if entry.by_hand and not self.is_reworded else None
        return digest(self.fingerprint, entry.id, entry.stamp, *filter(None, [entry.result, entry.cut, tasks]))

    def __call__(self, batch: list[Entry]) -> list[Receipt | Failure]:
        if self.shares_receipts and all(found := [load(self.out, receipt_name(self.key(one))) for one in batch]):
            return list(map(Receipt.from_json, found))
        keys = {entry.id: self.key(entry) for entry in batch}

        def convert(episode: Episode) -> list[Written]:
            return list(self.convert(episode, stage_in(self.out, keys[episode.id])))

        results: list[Receipt | Failure] = []
        for reading in self.dataset.read(batch, convert, with_content=self.identifies):
            key = keys[reading.entry.id]
            if reading.failure:
                results.append(reading.failure)
                if len(results) < len(batch):
                    self.out.write(receipt_name(FAILED + key), b"", sync=False)
            else:
                results.append(receipt := self._receipt(reading))
                save(self.out, receipt_name(key), receipt.to_json(), sync=False)  # one that is lost is made again
        return results

    def _receipt(self, reading: Reading[list[Written]]) -> Receipt:
        episode = reading.episode
        old_hash = format_3.old_hash(reading.recorded) if self.notes_old_hash and reading.recorded else None
        entry = replace(reading.entry, by_hand=None, payload=None)
        recording = Recording(entry, self.conditions, reading.path, reading.content, old_hash)
        warnings = sorted(episode.warnings) if episode and not reading.filtered else []
        return Receipt(
            reading.value or [], warnings, reading.filtered, dict(episode.counters) if episode else {}, recording
        )

    def next_in(self, batch: list[Entry]) -> Entry:
        """The episode that the worker of this batch is at."""
        for entry in batch[:-1]:
            if all(self.out.read(receipt_name(mark + self.key(entry))) is None for mark in ("", FAILED)):
                return entry
        return batch[-1]


def _paths_of(dataset: Dataset, batch: list[Entry]) -> list[str | None]:
    """Reads the recordings' paths in a worker, since receipts of state format 1 do not have them."""
    return [reading.path for reading in dataset.read(batch, len)]


def slow_mark(entry: Entry) -> str:
    """The name of an empty receipt, by which a run that excludes a file that hung knows not to open it."""
    return receipt_name(FAILED + signature(entry))


_CRASHED = "ended the worker that converted it, twice: a decoder crashed, or memory ran out (try fewer --workers)"

LeftOut = tuple[Entry, str | Failure]  # with a filter's reason, or a failure


@dataclass(frozen=True, slots=True)
class Kept:
    key: str
    entry: Entry
    receipt: Receipt
    is_reused: bool


@dataclass
class Converter:
    state: State
    workers: Workers
    console: Console
    has_other_patterns: bool = False  # see `Manifest.has_other_patterns`
    needs_paths: bool = False
    keys: set[str] = field(default_factory=set)  # of every receipt that the job rests on
    made: set[str] = field(default_factory=set)  # the keys of the receipts that this run has written
    left_out: list[LeftOut] = field(default_factory=list)
    counters: dict[str, Mapping[tuple[str, str], int]] = field(default_factory=dict)  # by episode id
    recordings: dict[str, Recording] = field(default_factory=dict)  # of the episodes that were read, by id

    def for_reading(self) -> "Converter":
        """A copy whose readings have no part in what becomes of the episodes."""
        return replace(self, keys=set(), left_out=[], counters={}, recordings={})

    def run(
        self,
        title: str,
        task: EpisodeTask,
        entries: list[Entry],
        limit: int | None = None,
        admit: Callable[[list[Entry]], list[Entry]] = list,
    ) -> list[Kept]:
        """The first `limit` episodes that are neither filtered nor failed. The others go to `left_out`.

        `admit` sees episodes before they are converted, and accounts for those that it does not return.
        """
        kept: list[Kept] = []
        rounds, left = Rounds(entries, limit), len(entries)
        with self.console.progress(title, len(entries) if limit is None else min(limit, left), "episodes") as advance:
            for chosen in map(list, rounds):
                admitted = admit(chosen)
                advance(len(chosen) - len(admitted))
                found = list(self._round(task, admitted, advance))
                kept += found
                rounds.kept, left = len(kept), left - len(chosen)
                if left:
                    advance(len(found) - len(chosen))  # others take the place of those left out
        self.left_out += [(entry, BEYOND_LIMIT) for entry in rounds.rest]
        return kept

    def _round(self, task: EpisodeTask, entries: list[Entry], advance: Callable[[int], object]) -> Iterator[Kept]:
        keys = [task.key(entry) for entry in entries]
        self.keys.update(keys)
        earlier = self._earlier(task, entries, keys)
        missing = [entry for entry, receipt in zip(entries, earlier, strict=True) if not receipt]
        new = {}
        for entry, result in self._results(task, self._batches(missing)):
            new[entry.id] = result
            advance(1)
        advance(len(entries) - len(missing))
        for key, entry, receipt in zip(keys, entries, earlier, strict=True):
            result = receipt or new[entry.id]
            if isinstance(result, Failure):
                self.left_out.append((entry, result))
                continue
            if not receipt:
                self.state.receipts.note(key, result)
                self.made.add(key)
            if result.counters:
                self.counters[entry.id] = result.counters
            if (recording := result.recording) and recording.path is not None:
                known = self.recordings.get(entry.id)
                self.recordings[entry.id] = known if known and known.content and not recording.content else recording
            if result.filtered:
                self.left_out.append((entry, result.filtered))
            else:
                yield Kept(key, entry, result, is_reused=receipt is not None)

    def _batches(self, entries: list[Entry]) -> list[list[Entry]]:
        return list(batches(entries, self.workers.count)) if entries else []

    def _earlier(self, task: EpisodeTask, entries: list[Entry], keys: list[str]) -> list[Receipt | None]:
        """The receipts that still hold, as today's `--include` and `--exclude` would have made them."""
        if self.has_other_patterns or self.needs_paths:
            self._learn_paths(task, entries, keys)

        def as_of_now(entry: Entry, receipt: Receipt) -> Receipt | None:
            path = receipt.recording.path if receipt.recording else None
            if entry.path is None and path is not None:
                if task.dataset.selection.is_excluded(entry.id, path):
                    return Receipt(filtered=EXCLUDED, recording=receipt.recording)
                if receipt.filtered == EXCLUDED:
                    return None
            elif entry.path is None and self.has_other_patterns:
                return None  # it could not be read
            return receipt if self.state.is_whole(receipt) else None

        receipts = self.state.receipts.get(keys)
        if task.is_never_reused:
            receipts = [receipt if key in self.made else None for key, receipt in zip(keys, receipts, strict=True)]
        return [receipt and as_of_now(entry, receipt) for entry, receipt in zip(entries, receipts, strict=True)]

    def _learn_paths(self, task: EpisodeTask, entries: list[Entry], keys: list[str]) -> None:
        nameless = {
            entry.id: (entry, key, receipt)
            for entry, key, receipt in zip(entries, keys, self.state.receipts.get(keys), strict=True)
            if receipt and entry.path is None and (not receipt.recording or receipt.recording.path is None)
        }
        work, amended = self._batches([entry for entry, _, _ in nameless.values()]), {}
        for batch, paths in self.workers.map(partial(_paths_of, task.dataset), work):
            for entry, path in zip(batch, () if isinstance(paths, Crash) else paths, strict=False):
                _, key, receipt = nameless[entry.id]
                recording = receipt.recording or Recording(entry, task.conditions, None)
                amended[key] = replace(receipt, recording=replace(recording, path=path))
        self.state.receipts.amend(amended)

    def _results(self, task: EpisodeTask, work: list[list[Entry]]) -> Iterator[tuple[Entry, Receipt | Failure]]:
        def name_the_file(batch: list[Entry], seconds: float) -> None:
            entry = task.next_in(batch)
            self.state.folder.write(slow_mark(entry), b"", sync=False)
            self.console.still_waiting(task.dataset.source.path_of(entry.file), seconds)

        for entry, result in self.workers.each(task, work, name_the_file):
            yield entry, failure_of(entry, _CRASHED) if isinstance(result, Crash) else result


_BATCH_BYTES = 16 << 20
_BATCH_EPISODES = 64


def share_numbers(entries: list[Entry], num_jobs: int) -> dict[str, int]:
    """The job of an array that each episode falls to, by id. Episodes that are best read together share one."""
    units: dict[str, int] = {}
    return {entry.id: units.setdefault(entry.unit, len(units)) % num_jobs for entry in entries}


def batches(entries: list[Entry], workers: int, most_bytes: int = _BATCH_BYTES) -> Iterator[list[Entry]]:
    """Batches large enough to hide the cost of a task, and small enough to keep every worker busy to the end."""
    share = -(-len(entries) // workers)
    batch: list[Entry] = []
    size = 0
    for done, entry in enumerate(entries):
        if batch and batch[-1].unit == entry.unit:
            is_full = len(batch) >= share
        else:
            most = min(_BATCH_EPISODES, (len(entries) - done + len(batch)) / (4 * workers))
            is_full = len(batch) >= most or size + entry.size > most_bytes
        if batch and is_full:
            yield batch
            batch, size = [], 0
        batch.append(entry)
        size += entry.size
    if batch:
        yield batch
