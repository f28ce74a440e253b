"""Gets a receipt for each episode: from an earlier run if there is one, and otherwise from a worker."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from robo_datasets.core.source import Entry
from robo_datasets.errors import Excluded
from robo_datasets.jobs.console import Console
from robo_datasets.jobs.plan import batches
from robo_datasets.jobs.staging import Receipt, Recording
from robo_datasets.jobs.state import Store
from robo_datasets.jobs.summary import Failure
from robo_datasets.jobs.tasks import EpisodeTask, Identify, failure
from robo_datasets.jobs.workers import Crash, Workers

BEYOND_LIMIT = "beyond --limit"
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
    store: Store
    workers: Workers
    console: Console
    has_other_patterns: bool = False  # than those under which receipts of state format 1 were written
    keys: set[str] = field(default_factory=set)  # of every receipt that the job rests on
    left_out: list[LeftOut] = field(default_factory=list)
    matches: dict[str, dict[str, bool]] = field(default_factory=dict)  # of side files, by episode id
    recordings: dict[str, Recording] = field(default_factory=dict)  # of the episodes that were read, by id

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
        start, limit = 0, len(entries) if limit is None else limit
        with self.console.progress(title, min(limit, len(entries)), "episodes") as advance:
            while start < len(entries) and len(kept) < limit:
                chosen = entries[start : start + limit - len(kept)]
                start += len(chosen)
                admitted = admit(chosen)
                advance(len(chosen) - len(admitted))
                found = list(self._round(task, admitted, advance))
                kept += found
                if start < len(entries):
                    advance(len(found) - len(chosen))  # others take the place of those left out
        self.left_out += [(entry, BEYOND_LIMIT) for entry in entries[start:]]
        return kept

    def _round(self, task: EpisodeTask, entries: list[Entry], advance: Callable[[int], object]) -> Iterator[Kept]:
        keys = [task.key(entry) for entry in entries]
        self.keys.update(keys)
        earlier = self._earlier(task, entries, keys)
        missing = [entry for entry, receipt in zip(entries, earlier, strict=True) if not receipt]
        new = {}
        for entry, result in self._results(task, self._batches(task, missing)):
            new[entry.id] = result
            advance(1)
        advance(len(entries) - len(missing))
        for key, entry, receipt in zip(keys, entries, earlier, strict=True):
            result = receipt or new[entry.id]
            if isinstance(result, Failure):
                self.left_out.append((entry, result))
                continue
            if not receipt:
                self.store.note_receipt(key, result)
            if result.matches:
                self.matches[entry.id] = result.matches
            if result.recording and result.recording.path is not None:
                self.recordings[entry.id] = result.recording
            if result.filtered:
                self.left_out.append((entry, result.filtered))
            else:
                yield Kept(key, entry, result, is_reused=receipt is not None)

    def _batches(self, task: EpisodeTask, entries: list[Entry]) -> list[list[Entry]]:
        return list(batches(task.source, entries, self.workers.count)) if entries else []

    def _earlier(self, task: EpisodeTask, entries: list[Entry], keys: list[str]) -> list[Receipt | None]:
        """The receipts that still hold, as today's `--include` and `--exclude` would have made them."""
        if self.has_other_patterns:
            self._learn_paths(task, entries, keys)

        def as_of_now(entry: Entry, receipt: Receipt) -> Receipt | None:
            path = receipt.recording.path if receipt.recording else None
            if entry.path is None and path is not None:
                if task.source.is_excluded(path, entry.id):
                    return Receipt(filtered=Excluded.REASON, recording=receipt.recording)
                if receipt.filtered == Excluded.REASON:
                    return None
            elif entry.path is None and self.has_other_patterns:
                return None  # it could not be read
            return receipt if self.store.is_whole(receipt) else None

        receipts = self.store.receipts(keys)
        return [receipt and as_of_now(entry, receipt) for entry, receipt in zip(entries, receipts, strict=True)]

    def _learn_paths(self, task: EpisodeTask, entries: list[Entry], keys: list[str]) -> None:
        nameless = {
            entry.id: (entry, key, receipt)
            for entry, key, receipt in zip(entries, keys, self.store.receipts(keys), strict=True)
            if receipt and entry.path is None and (not receipt.recording or receipt.recording.path is None)
        }
        work, amended = self._batches(task, [entry for entry, _, _ in nameless.values()]), {}
        for batch, paths in self.workers.map(Identify(task.source), work):
            for entry, path in zip(batch, () if isinstance(paths, Crash) else paths, strict=False):
                _, key, receipt = nameless[entry.id]
                recording = receipt.recording or Recording(entry, task.conditions, None)
                amended[key] = replace(receipt, recording=replace(recording, path=path))
        self.store.amend_receipts(amended)

    def _results(self, task: EpisodeTask, work: list[list[Entry]]) -> Iterator[tuple[Entry, Receipt | Failure]]:
        def name_the_file(batch: list[Entry], seconds: float) -> None:
            self.console.still_waiting(task.source.root / task.next_in(batch).file, seconds)

        singles = []
        for batch, results in self.workers.map(task, work, name_the_file):
            if not isinstance(results, Crash):
                yield from zip(batch, results, strict=True)
            elif len(batch) == 1:
                yield batch[0], failure(task.source, batch[0], _CRASHED)
            else:
                singles += [[entry] for entry in batch]
        if singles:
            yield from self._results(task, singles)
