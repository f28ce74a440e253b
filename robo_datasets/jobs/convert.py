"""Gets a receipt for each episode: from an earlier run if there is one, and otherwise from a worker."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from robo_datasets.jobs.console import Console
from robo_datasets.jobs.plan import batches
from robo_datasets.jobs.staging import Receipt
from robo_datasets.jobs.store import Store
from robo_datasets.jobs.summary import Failure, Summary
from robo_datasets.jobs.tasks import EpisodeTask, failure
from robo_datasets.jobs.workers import Crash, Workers
from robo_datasets.source import Entry

_CRASHED = "ended the worker that converted it, twice: a decoder crashed, or memory ran out (try fewer --workers)"


@dataclass(frozen=True, slots=True)
class Kept:
    entry: Entry
    receipt: Receipt
    is_reused: bool


@dataclass
class Converter:
    store: Store
    workers: Workers
    console: Console
    summary: Summary
    keys: set[str] = field(default_factory=set)  # of every receipt that the job rests on
    _failures: list[tuple[int, Failure]] = field(default_factory=list)

    def run(self, title: str, task: EpisodeTask, entries: list[Entry], limit: int | None) -> list[Kept]:
        """The first `limit` episodes that are neither filtered nor failed. The summary counts the others."""
        kept: list[Kept] = []
        start, limit = 0, limit or len(entries)
        with self.console.progress(title, min(limit, len(entries)), "episodes") as advance:
            while start < len(entries) and len(kept) < limit:
                chosen = entries[start : start + limit - len(kept)]
                start += len(chosen)
                kept += self._round(task, chosen, advance)
        if start < len(entries):
            self.summary.filtered["beyond --limit"] += len(entries) - start
        return kept

    def fail(self, entry: Entry, cause: Failure) -> None:
        self._failures.append((entry.number, cause))

    def close(self) -> None:
        self.summary.failed = [cause for _, cause in sorted(self._failures, key=lambda item: item[0])]

    def _round(self, task: EpisodeTask, entries: list[Entry], advance: Callable[[int], object]) -> Iterator[Kept]:
        keys = [task.key(entry) for entry in entries]
        self.keys.update(keys)
        earlier = [self.store.receipt(key) for key in keys]
        missing = [entry for entry, receipt in zip(entries, earlier, strict=True) if not receipt]
        new = {}
        for entry, result in self._results(task, list(batches(task.source, missing, self.workers.count))):
            new[entry.id] = result
            advance(1)
        advance(len(entries) - len(missing))
        for entry, receipt in zip(entries, earlier, strict=True):
            result = receipt or new[entry.id]
            if isinstance(result, Failure):
                self.fail(entry, result)
            elif result.filtered:
                self.summary.filtered[result.filtered] += 1
            else:
                yield Kept(entry, result, is_reused=receipt is not None)

    def _results(self, task: EpisodeTask, work: list[list[Entry]]) -> Iterator[tuple[Entry, Receipt | Failure]]:
        singles = []
        for batch, results in self.workers.map(task, work):
            if not isinstance(results, Crash):
                yield from zip(batch, results, strict=True)
            elif len(batch) == 1:
                yield batch[0], failure(task.source, batch[0], _CRASHED)
            else:
                singles += [[entry] for entry in batch]
        if singles:
            yield from self._results(task, singles)
