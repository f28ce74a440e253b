"""What the job mechanism needs from an output format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import Fields
from robo_datasets.core.source import Entry, Source
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.jobs.pieces import Output, Piece, Span
from robo_datasets.jobs.staging import Stage, Written
from robo_datasets.jobs.summary import Summary

Converted = Sequence[tuple[Entry, Written]]  # in source order


@dataclass(frozen=True)
class Outcome:
    episodes: Converted
    outputs: Sequence[Output]
    summary: Summary
    spans: Mapping[Piece, Span]  # where to read each piece back
    attachments: Mapping[str, str]  # the sources' text files that belong beside the episodes, by path


class Target(ABC):
    """`convert` runs in the workers; everything else runs in the process that was started."""

    command: str
    marker: str | None = None  # the file that says that the result is complete
    needs_common_fields = False
    default_split: str | None = None
    limits_each_split = False
    keeps_attachments = False
    applies_builders_filters = False
    # Readers take any file in these folders that has such a suffix for part of the dataset.
    data_folders: tuple[str, ...] = ()
    data_suffixes: tuple[str, ...] = ()

    def __init__(self, source: Source) -> None:
        self.source = source

    @property
    def fps(self) -> float | None:
        return self.source.fps

    def settings(self) -> dict[str, Any]:
        """The target's own options that change the output, as JSON, by field name."""
        return {}

    def check(self, entries: Sequence[Entry]) -> None:  # noqa: B027 - most targets take any source
        """Refuses a source that the options do not suit."""

    def idle_options(self) -> Iterator[str]:
        """A warning for each option that does nothing in this job."""
        return self.source.idle_options(as_builder=self.applies_builders_filters)

    def was_made_of(self, fields: Fields, out: AnyPath) -> bool:
        """Whether the result in `out`, whose state does not tell, came from a source with these fields."""
        return True

    def adopt(self, fields: Fields) -> list[str]:
        """Learns the fields that all episodes share, if it needs them, and returns notes for the user."""
        return []

    def salt(self) -> dict[str, Any]:
        """Whatever it made of those fields that keeps it from using an earlier release's pieces."""
        return {}

    @abstractmethod
    def convert(self, episode: Episode, stage: Stage) -> Iterator[Written]:
        """Applies the trim and the filters, and writes pieces that do not depend on any other episode."""

    @abstractmethod
    def arrange(self, episodes: Converted) -> list[Output]:
        """Names the files of the result, and the pieces in each."""

    def alone(self, written: Written) -> list[Output]:
        """Each piece of an episode as a file of its own, with no path."""
        return [Output("", (piece,)) for piece in written.pieces]

    def split_of(self, entry: Entry, written: Written) -> str:
        return entry.split

    def numbers(self, episodes: Converted) -> list[int]:
        """By which readers know the episodes; none if they go by name."""
        return []

    def warnings(self, episodes: Converted) -> Iterator[str]:
        """About the result as a whole."""
        return iter(())

    @abstractmethod
    def describe(self, outcome: Outcome, folder: Path) -> None:
        """Writes indexes and metadata below `folder`, which stands for OUT."""
