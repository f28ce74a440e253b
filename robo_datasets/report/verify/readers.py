"""Has workers read episodes and files. Only what they find comes back, never a picture."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from robo_datasets.core.dataset import Dataset, Reading
from robo_datasets.core.episode import Episode
from robo_datasets.core.problems import Problems
from robo_datasets.core.source import Entry
from robo_datasets.jobs.checker import FileCheck
from robo_datasets.jobs.convert import batches
from robo_datasets.jobs.summary import Console
from robo_datasets.jobs.workers import Crash, Workers

T = TypeVar("T")
R = TypeVar("R")

Use = Callable[[Entry, Episode, Any], R]  # also gets what was sent along with the entry

_CRASHED = "ended the worker that read it, twice: a decoder crashed, or memory ran out (try fewer --workers)"
_TASKS_A_WORKER, _MOST_FILES = 4, 64


@dataclass(frozen=True)
class Readers:
    """Whatever ends a worker is added to `problems`."""

    workers: Workers
    console: Console
    problems: Problems

    def read(
        self, dataset: Dataset, entries: list[Entry], use: Use[R], along: Callable[[Entry], Any] = lambda _: None
    ) -> Iterator[Reading[R]]:
        """Yields the readings as they finish, without their episodes. `along` gives what `use` needs for an entry."""

        def name_the_files(batch: list[tuple[Entry, Any]], seconds: float) -> None:
            files = dict.fromkeys(str(dataset.source.path_of(entry.file)) for entry, _ in batch)
            self.console.still_waiting(" or ".join(files), seconds)

        work = ([(entry, along(entry)) for entry in batch] for batch in batches(entries, self.workers.count))
        for (entry, _), reading in self.workers.each(partial(_read, dataset, use), work, name_the_files):
            if isinstance(reading, Crash):
                self.problems.add(entry.id, "", _CRASHED)
            yield Reading(entry) if isinstance(reading, Crash) else replace(reading, entry=entry)

    def values(self, title: str, dataset: Dataset, entries: list[Entry], use: Use[R]) -> list[R | None]:
        """What `use` gives for each entry, or None if that is filtered or broken. Equal values share one object."""
        distinct: dict[R | None, R | None] = {}
        found = {}
        with self.console.progress(title, len(entries), "episodes") as advance:
            for reading in self.read(dataset, entries, use):
                found[reading.entry.id] = distinct.setdefault(reading.value, reading.value)
                advance(1)
        return [found[entry.id] for entry in entries]

    def check(self, title: str, checks: Sequence[FileCheck]) -> Problems:
        """Runs the checks, and returns their problems in the order of the checks."""
        found = {}
        with self.console.progress(title, len(checks), "files") as advance:
            for (place, check), problems in self.workers.each(_check, self.shares([*enumerate(checks)], _MOST_FILES)):
                if isinstance(problems, Crash):
                    self.problems.add(check.file, check.field, _CRASHED)
                elif problems:
                    found[place] = problems
                advance(1)
        return Problems(problem for place in sorted(found) for problem in found[place])

    def shares(self, items: list[T], most: int) -> list[list[T]]:
        """Divides the items into a few batches for each worker, of at most `most` items."""
        size = min(most, max(1, len(items) // (_TASKS_A_WORKER * self.workers.count)))
        return [items[start : start + size] for start in range(0, len(items), size)]


def _read(dataset: Dataset, use: Use[R], batch: list[tuple[Entry, Any]]) -> list[Reading[R]]:
    sent = {entry.id: (entry, along) for entry, along in batch}

    def use_one(episode: Episode) -> R:
        entry, along = sent[episode.id]
        return use(entry, episode, along)

    readings = dataset.read([entry for entry, _ in batch], use_one)
    return [replace(one, entry=replace(one.entry, payload=None), recorded=None, episode=None) for one in readings]


def _check(batch: list[tuple[int, FileCheck]]) -> list[Problems]:
    found = [Problems() for _ in batch]
    for (_, check), problems in zip(batch, found, strict=True):
        with problems.reading(check.file, check.field):
            check.run(problems)
    return found
