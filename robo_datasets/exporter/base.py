"""What the exporters share, and the plain kind that other packages add."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any, ClassVar

from robo_datasets.core.dataset import Dataset, for_users
from robo_datasets.core.episode import Episode, part_suffix
from robo_datasets.core.info import Info
from robo_datasets.core.source import Entry
from robo_datasets.core.transform import Transform, apply_all
from robo_datasets.jobs.making import RecordedTarget
from robo_datasets.jobs.target import Converted, Outcome, Output, Plan, Stage, Written, naming_part
from robo_datasets.options import InputOptions
from robo_datasets.pipeline import for_use


class ExportTarget(RecordedTarget):
    def convert(self, episode: Episode, stage: Stage, steps: Sequence[Transform]) -> Iterator[Written]:
        for kept in apply_all(steps, [episode]):
            yield naming_part(self.write(kept, stage), kept.id, episode)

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
    def __init__(self, info: Info, inputs: InputOptions, name: str, exporter: type[Exporter]) -> None:
        super().__init__(info, inputs)
        self.command, self._exporter = f"export {name}", exporter

    def settings(self) -> dict[str, Any]:
        return {"exporter_version": self._exporter.version}

    def write(self, episode: Episode, stage: Stage) -> Written:
        exporter = self._exporter()
        exporter.fps = self.fps
        with stage.piece() as path, path.open("wb") as file:
            exporter.write(for_users(episode, self.info), file)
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
        """This format has no metadata except the record of how it was made, which the job writes."""


def plan_files(dataset: Dataset, name: str, exporter: type[Exporter]) -> Plan:
    return Plan(for_use(dataset, holds_rate=True), partial(_FilesTarget, name=name, exporter=exporter))
