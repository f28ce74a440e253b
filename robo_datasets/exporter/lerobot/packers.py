"""How episodes are joined into LeRobot's data and video files."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from robo_datasets.exporter.lerobot.numbering import Numbering, Runs
from robo_datasets.jobs.target import Packer, Piece, Span


@dataclass(frozen=True)
class DataPacker(Packer):
    numberings: tuple[Numbering, ...]
    fps: float

    def extent(self, piece: Piece) -> int:
        return 1  # row group

    def pack(self, spans: Sequence[Span], path: Path) -> None:
        from robo_datasets.exporter.lerobot.data import write_data_file

        write_data_file(spans, self.numberings, self.fps, path)


@dataclass(frozen=True)
class TaskColumnsPacker(DataPacker):
    """For episodes with further columns of task numbers. A class apart, since a packer's fields are hashed."""

    task_columns: tuple[dict[str, Runs], ...]  # for each episode

    def pack(self, spans: Sequence[Span], path: Path) -> None:
        from robo_datasets.exporter.lerobot.data import write_data_file

        write_data_file(spans, self.numberings, self.fps, path, self.task_columns)


@dataclass(frozen=True)
class VideoPacker(Packer):
    rate: str  # a fraction
    delay: int

    def extent(self, piece: Piece) -> int:
        return piece.steps

    def pack(self, spans: Sequence[Span], path: Path) -> None:
        from robo_datasets.io.media.clip import Clip
        from robo_datasets.io.media.video import join_videos

        rate = Fraction(self.rate)
        clips = [(Clip(span.path, span.start, float(rate)), span.piece.steps) for span in spans]
        join_videos(clips, path, rate, self.delay)
