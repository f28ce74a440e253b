"""Gets a receipt for each episode: from an earlier run if there is one, and otherwise from a worker."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from robo_datasets.jobs.console import Console
from robo_datasets.jobs.plan import batches
from robo_datasets.jobs.staging import Receipt
from robo_datasets.jobs.store import Store
from robo_datasets.jobs.summary import Failure
from robo_datasets.jobs.tasks import EpisodeTask, failure
from robo_datasets.jobs.workers import Crash, Workers
from robo_datasets.source import Entry
from robo_datasets.storage.paths import for_each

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
    keys: set[str] = field(default_factory=set)  # of every receipt that the job rests on
    left_out: list[tuple[Entry, str | Failure]] = field(default_factory=list)  # with a filter's reason, or a failure
    matches: dict[str, dict[str, bool]] = field(default_factory=dict)  # of side files, by episode id

    def run(self, title: str, task: EpisodeTask, entries: list[Entry], limit: int | None) -> list[Kept]:
        """The first `limit` episodes that are neither filtered nor failed. The others go to `left_out`."""
        kept: list[Kept] = []
        start, limit = 0, limit or len(entries)
        with self.console.progress(title, min(limit, len(entries)), "episodes") as advance:
            while start < len(entries) and len(kept) < limit:
                chosen = entries[start : start + limit - len(kept)]
                start += len(chosen)
                found = list(self._round(task, chosen, advance))
                kept += found
                if start < len(entries):
                    advance(len(found) - len(chosen))  # others take the place of those left out
        self.left_out += [(entry, "beyond --limit") for entry in entries[start:]]
        return kept

    def _round(self, task: EpisodeTask, entries: list[Entry], advance: Callable[[int], object]) -> Iterator[Kept]:
        keys = [task.key(entry) for entry in entries]
        self.keys.update(keys)
        earlier = list(for_each(self.store.out, self.store.receipt, keys))
        missing = [entry for entry, receipt in zip(entries, earlier, strict=True) if not receipt]
        new = {}
        for entry, result in self._results(
            task, list(batches(task.source, missing, self.workers.count)) if missing else []
        ):
            new[entry.id] = result
            advance(1)
        advance(len(entries) - len(missing))
        for entry, receipt in zip(entries, earlier, strict=True):
            result = receipt or new[entry.id]
            if isinstance(result, Receipt) and result.matches:
                self.matches[entry.id] = result.matches
            if isinstance(result, Failure):
                self.left_out.append((entry, result))
            elif result.filtered:
                self.left_out.append((entry, result.filtered))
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
