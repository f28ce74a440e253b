"""What the exporters share, and the plain kind that other packages add."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any, ClassVar

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode, part_suffix
from robo_datasets.core.info import Info
from robo_datasets.core.source import Entry
from robo_datasets.core.transform import apply_all
from robo_datasets.jobs.target import Converted, Outcome, Output, Plan, Stage, Target, Transforms, Written
from robo_datasets.transforms.profiles.choose import known_rate


class ExportTarget(Target):
    def convert(self, episode: Episode, stage: Stage, transforms: Transforms) -> Iterator[Written]:
        for kept in apply_all((*transforms.rules, *transforms.edits), [episode]):
            yield self.write(kept, stage)

    @abstractmethod
    def write(self, episode: Episode, stage: Stage) -> Written: ...


def numbered_name(entry: Entry, part: str) -> str:
    """`part` is what `part_suffix` gave."""
    return f"episode_{entry.number}{part}"


class Exporter(ABC):
    """A format of one file an episode, `SPLIT/episode_NUMBER` and its suffix. Resuming and the rest come with it.

    Attributes:
        suffix: How the names of its files end, such as `.csv`.
        version: Raise it when the same episode would give another file. Older results then need `--overwrite`.
        fps: The rate of the episodes, if it is known.
    """

    suffix: ClassVar[str]
    version: ClassVar[int] = 1
    fps: float | None = None

    @abstractmethod
    def write(self, episode: Episode, file: IO[bytes]) -> None:
        """Runs in a worker. Raises `BadEpisode`, with the cause, for an episode that the format cannot hold."""


class _FilesTarget(ExportTarget):
    def __init__(self, info: Info, name: str, exporter: type[Exporter]) -> None:
        super().__init__(info)
        self.command, self._exporter = f"export {name}", exporter

    @property
    def fps(self) -> float | None:
        return known_rate(self.info)

    def settings(self) -> dict[str, Any]:
        return {"exporter_version": self._exporter.version}

    def write(self, episode: Episode, stage: Stage) -> Written:
        exporter = self._exporter()
        exporter.fps = self.fps
        with stage.piece() as path, path.open("wb") as file:
            exporter.write(episode, file)
        return stage.written(len(episode), part=part_suffix(episode.metadata))

    def arrange(self, episodes: Converted) -> list[Output]:
        return [
            Output(
                f"{entry.split}/{numbered_name(entry, written.facts['part'])}{self._exporter.suffix}", written.pieces
            )
            for entry, written in episodes
        ]

    def numbers(self, episodes: Converted) -> list[int]:
        return [entry.number for entry, _ in episodes]

    def write_metadata(self, outcome: Outcome, folder: Path) -> None:
        """There is none."""


def plan_files(dataset: Dataset, name: str, exporter: type[Exporter]) -> Plan:
    return Plan(dataset, partial(_FilesTarget, name=name, exporter=exporter))
