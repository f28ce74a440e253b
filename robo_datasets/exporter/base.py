"""What the exporters share."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

from robo_datasets.core.episode import Episode
from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.paths import stays_inside
from robo_datasets.jobs.staging import Stage, Written
from robo_datasets.jobs.target import Target


class Exporter(Target):
    def convert(self, episode: Episode, stage: Stage) -> Iterator[Written]:
        for kept in self.curate(episode):
            yield self.write(kept, stage)

    def curate(self, episode: Episode) -> Iterator[Episode]:
        return self.source.curate(episode, as_builder=self.applies_builders_filters)

    @abstractmethod
    def write(self, episode: Episode, stage: Stage) -> Written: ...


def safe_path(path: str) -> str:
    if not stays_inside(path):
        raise BadEpisode(f"would be written to {path!r}, which is outside the output folder or hidden")
    return path


def printable_name(name: str) -> str:
    """For a camera's name that becomes part of a file's."""
    return "".join(character if character.isprintable() else "_" for character in name)


def plain_number(value: float) -> float:
    """15 for 15.0: readers of our JSON use whole rates as integers."""
    return int(value) if value == int(value) else value


def range_suffix(metadata: Mapping[str, Any]) -> str:
    """What follows the number in the file names of a part of a source episode."""
    return "_steps_{}-{}".format(*metadata["source_steps"]) if "source_steps" in metadata else ""
