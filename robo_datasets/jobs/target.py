"""What the job mechanism needs from an output format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robo_datasets.episode import Episode
from robo_datasets.jobs.pieces import Output, Piece, Span
from robo_datasets.jobs.staging import Stage, Written
from robo_datasets.jobs.summary import Summary
from robo_datasets.layout import Fields
from robo_datasets.source import Entry, Source

Converted = Sequence[tuple[Entry, Written]]  # in source order


@dataclass(frozen=True)
class Outcome:
    episodes: Converted
    outputs: Sequence[Output]
    summary: Summary
    spans: Mapping[Piece, Span]  # where to read each piece back


class Target(ABC):
    """`convert` runs in the workers; everything else runs in the process that was started."""

    command: str
    marker: str | None = None  # the file that says that the result is complete
    needs_common_fields = False
    default_split: str | None = None
    limits_each_split = False

    def __init__(self, source: Source) -> None:
        self.source = source

    def settings(self) -> dict[str, Any]:
        """The target's own options that change the output, as JSON, by field name."""
        return {}

    def check(self, entries: Sequence[Entry]) -> None:  # noqa: B027 - most targets take any source
        """Refuses a source that the options do not suit."""

    def adopt(self, fields: Fields) -> list[str]:
        """Learns the fields that all episodes share, if it needs them, and returns notes for the user."""
        return []

    @abstractmethod
    def convert(self, episode: Episode, stage: Stage) -> Iterator[Written]:
        """Applies the trim and the filters, and writes pieces that do not depend on any other episode."""

    @abstractmethod
    def arrange(self, episodes: Converted) -> list[Output]:
        """Names the files of the result, and the pieces in each."""

    @abstractmethod
    def describe(self, outcome: Outcome, folder: Path) -> None:
        """Writes indexes and metadata below `folder`, which stands for OUT."""
