"""How episodes are joined into LeRobot's data and video files."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robo_datasets.jobs.pieces import Packer, Piece, Span


class Numbering(NamedTuple):
    """An episode's place in the dataset, which its piece knows nothing of."""

    episode: int
    first_frame: int
    tasks: tuple[tuple[int, int], ...]  # task index and steps, run by run

    def columns(self, fps: float) -> dict[str, np.ndarray]:
        task_index = np.repeat(*np.array(self.tasks, np.int64).T)
        frames = np.arange(len(task_index))
        return {
            "timestamp": (frames / fps).astype(np.float32),
            "frame_index": frames,
            "episode_index": np.full_like(frames, self.episode),
            "index": frames + self.first_frame,
            "task_index": task_index,
        }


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
class VideoPacker(Packer):
    rate: str  # a fraction
    delay: int

    def extent(self, piece: Piece) -> int:
        return piece.steps

    def pack(self, spans: Sequence[Span], path: Path) -> None:
        from robo_datasets.io.media.clip import Clip
        from robo_datasets.io.media.video import join_videos

        rate = Fraction(self.rate)
        join_videos(
            [(Clip(span.path, span.start, float(rate)), span.piece.steps) for span in spans], path, rate, self.delay
        )
