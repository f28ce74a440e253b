"""An output against what it says about itself."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode, require_finite
from robo_datasets.core.problems import Problems, check_statistics
from robo_datasets.core.source import Entry
from robo_datasets.core.statistics import Spool
from robo_datasets.jobs.checker import Checker
from robo_datasets.report.verify.readers import Readers


class Stored(NamedTuple):
    """An episode of the output, with what a worker needs in order to check it."""

    entry: Entry
    noted: Any  # see `Checker.noted`
    columns: Collection[str]  # to send back, for their statistics


@dataclass
class Checked:
    id: str
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    problems: Problems = field(default_factory=Problems)
    wrong_flags: Problems = field(default_factory=Problems)
    flags_in_use: set[str] = field(default_factory=set)
    seen: Any = None  # see `Checker.check_episode`


class EpisodeChecks:
    """Takes what was found of episodes that were read anyway, and then reads the others."""

    def __init__(self, dataset: Dataset, entries: list[Entry], checker: Checker, *, every_frame: bool) -> None:
        self.dataset, self.entries, self.checker, self.every_frame = dataset, entries, checker, every_frame
        self._statistics = checker.statistics()
        self._columns = {split: frozenset(keys) for split, keys in self._statistics.items()}
        self._splits = {entry.id: entry.split for entry in entries}
        self._spools: dict[tuple[str, str], Spool] = defaultdict(Spool)
        self._checked: dict[str, Checked] = {}

    def as_sent(self, entry: Entry) -> Stored:
        return Stored(entry, self.checker.noted(entry), self._columns.get(entry.split, ()))

    def add(self, checked: Checked) -> None:
        if checked.id not in self._checked:
            for key, column in checked.columns.items():
                self._spools[self._splits[checked.id], key].add(column)
            self._checked[checked.id] = replace(checked, columns={})

    def finish(self, readers: Readers, *, flags: bool) -> Problems:
        """Checks the remaining episodes. With `flags`, it also reports a wrong `is_first` or `is_last`."""
        present = sorted((one for one in self.entries if not one.absent), key=lambda entry: (entry.file, entry.item))
        self._read(readers, [entry for entry in present if entry.id not in self._checked])
        in_order = [self._checked[entry.id] for entry in present]
        problems = Problems(problem for one in in_order for problem in one.problems)
        with problems.reading(""):
            self.checker.check_whole([one.seen for one in in_order if one.seen], problems)
        in_use = {key for one in in_order for key in one.flags_in_use} if flags else set()
        problems += [problem for one in in_order for problem in one.wrong_flags if problem.field in in_use]
        for (split, key), spool in sorted(self._spools.items()):
            name, stored = f"metadata.json, {split}", self._statistics[split][key]
            check_statistics(name, key, stored, spool.dimensions(), problems, is_exact=True)
        return problems

    def _read(self, readers: Readers, entries: list[Entry]) -> None:
        check = partial(_check_alone, self.checker, self.every_frame)
        with readers.console.progress("Checking", len(entries), "episodes") as advance:
            for reading in readers.read(self.dataset, entries, check, self.as_sent):
                checked = reading.value or Checked(reading.entry.id)
                if reading.cause:
                    checked.problems.add(checked.id, "", reading.cause)
                self.add(checked)
                advance(1)


def _check_alone(checker: Checker, every_frame: bool, _entry: Entry, episode: Episode, stored: Stored) -> Checked:
    return check_episode(checker, stored, episode, decode=every_frame)


def check_episode(checker: Checker, stored: Stored, episode: Episode, *, decode: bool) -> Checked:
    """Runs in a worker. Without `decode`, it decodes only the first frames."""
    checked = Checked(stored.entry.id, {key: one for key, one in episode.columns.items() if key in stored.columns})
    with checked.problems.reading(checked.id):
        _check_flags(episode, checked)
        require_finite({key: column for key, column in episode.columns.items() if checker.must_be_finite(key)})
        for camera in episode.cameras.values():
            camera.check(decode=decode)
            camera[:1].check(decode=True)
        checked.seen = checker.check_episode(stored.entry, stored.noted, episode, checked.problems)
    return checked


def _check_flags(episode: Episode, checked: Checked) -> None:
    """A file that lost whole records at its end, or gained some, shows it in these flags.

    Some datasets never set them, so a wrong one counts only where they are known to be in use.
    """
    for key, step in (("is_first", 0), ("is_last", len(episode) - 1)):
        if key in episode.columns:
            found = np.flatnonzero(episode.columns[key]).tolist()
            is_right = checked.wrong_flags.expect(episode.id, key, found, [step], "the list of steps where it is set")
            if is_right or "is_first" not in episode.columns:  # as in RDT's records, whose flag we set
                checked.flags_in_use.add(key)
