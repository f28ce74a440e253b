"""An output against what it says about itself."""

from collections import defaultdict

import numpy as np

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode, require_finite
from robo_datasets.core.problems import Problem, Problems, check_statistics
from robo_datasets.jobs.state import State
from robo_datasets.jobs.summary import Console
from robo_datasets.jobs.target import Checker


def check_manifest(state: State, problems: Problems, edits: Problems | None = None) -> None:
    """A file that has another size than we gave it goes to `edits`, if that is given."""
    if state.published and not state.published.result:
        problems.add("", "", "its last run stopped while finishing; run it again")
    for path, (_, size) in state.published.files.items() if state.published else ():
        found = state.folder.size(path)
        listed_in = problems if edits is None or found is None else edits
        listed_in.expect(path, "", "missing" if found is None else f"{found} bytes", f"{size} bytes")


def check_episodes(
    stored: Dataset, checker: Checker, problems: Problems, console: Console, *, every_frame: bool, flags: bool
) -> None:
    """Reads each episode. `flags` also checks those that mark its first and last step."""
    statistics, ends = checker.statistics(), _Ends()
    columns: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
    entries = [entry for entry in stored.source.entries() if not entry.absent]
    entries.sort(key=lambda entry: (entry.file, entry.item))

    by_id = {entry.id: entry for entry in entries}

    def check(episode: Episode) -> None:
        ends.add(episode)
        require_finite({key: column for key, column in episode.columns.items() if checker.must_be_finite(key)})
        for camera in episode.cameras.values():
            camera.check(decode=every_frame)
            camera[:1].check(decode=True)
        checker.check_episode(by_id[episode.id], episode)

    with console.progress("Checking", len(entries), "episodes") as advance:
        for reading in stored.read(entries, check):
            entry, found = reading.entry, reading.episode.columns if reading.episode else {}
            for key in found.keys() & statistics.get(entry.split, {}).keys():
                columns[entry.split, key].append(found[key])
            if reading.cause:
                problems.add(entry.id, "", reading.cause)
            advance(1)
    with problems.reading(""):
        checker.check_whole()
    problems += ends.problems() if flags else []
    for (split, key), parts in sorted(columns.items()):
        values = np.concatenate(parts)
        check_statistics(f"metadata.json, {split}", key, statistics[split][key], values, problems, is_exact=True)


class _Ends:
    """A file that lost whole records at its end, or gained some, shows it in these flags.

    Some datasets never set them, so a wrong one counts only where they are known to be in use.
    """

    def __init__(self) -> None:
        self._wrong = Problems()
        self._in_use: set[str] = set()

    def add(self, episode: Episode) -> None:
        for key, step in (("is_first", 0), ("is_last", len(episode) - 1)):
            if key in episode.columns:
                found = np.flatnonzero(episode.columns[key]).tolist()
                is_right = self._wrong.expect(episode.id, key, found, [step], "the list of steps where it is set")
                if is_right or "is_first" not in episode.columns:  # as in RDT's records, whose flag we set
                    self._in_use.add(key)

    def problems(self) -> list[Problem]:
        return [problem for problem in self._wrong if problem.field in self._in_use]
