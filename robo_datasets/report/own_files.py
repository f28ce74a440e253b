"""An output against what it says about itself."""

from collections import defaultdict

import numpy as np

from robo_datasets.core.episode import Episode, require_finite
from robo_datasets.core.problems import Problem, Problems
from robo_datasets.core.source import Source
from robo_datasets.exporter.video.checker import VideoExport
from robo_datasets.jobs.console import Console
from robo_datasets.jobs.state import Store
from robo_datasets.report.statistics import check_statistics
from robo_datasets.rlds.built import BuiltSource, build_metadata
from robo_datasets.rlds.checker import TfdsDecoder, check_shards
from robo_datasets.rlds.source import RldsSource
from robo_datasets.sources.lerobot.source import LeRobotSource


def check_structure(stored: Source, problems: Problems) -> None:
    if isinstance(stored, RldsSource):
        stored.decode = TfdsDecoder(stored)
        check_shards(stored, problems)
    elif isinstance(stored, LeRobotSource):
        from robo_datasets.exporter.lerobot.checker import LeRobotChecks

        LeRobotChecks(stored.folder, problems).run()
    elif isinstance(stored, VideoExport):
        stored.check(problems)


def check_manifest(store: Store, problems: Problems) -> None:
    if store.published and not store.published.result:
        problems.add("", "", "its last run stopped while finishing; run it again")
    for path, (_, size) in store.published.files.items() if store.published else ():
        found = store.folder.size(path)
        problems.expect(path, "", "missing" if found is None else f"{found} bytes", f"{size} bytes")


def check_episodes(stored: Source, problems: Problems, console: Console, *, every_frame: bool, flags: bool) -> None:
    """Reads each episode. `flags` also checks those that mark its first and last step."""
    metadata = build_metadata(stored.root) if isinstance(stored, BuiltSource) else None
    statistics = metadata["statistics"] if metadata else {}
    columns: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
    entries = sorted(
        (entry for entry in stored.entries() if not entry.absent), key=lambda entry: (entry.file, entry.item)
    )
    ends = _Ends()
    with console.progress("Checking", len(entries), "episodes") as advance:
        for entry, read in stored.read_each(entries):
            with problems.reading(entry.id):
                episode = read()
                for key in episode.columns.keys() & statistics.get(entry.split, {}).keys():
                    columns[entry.split, key].append(episode.columns[key])
                ends.add(episode)
                require_finite(episode.columns)
                for camera in episode.cameras.values():
                    camera.check(decode=every_frame)
                    camera[:1].check(decode=True)
            advance(1)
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
