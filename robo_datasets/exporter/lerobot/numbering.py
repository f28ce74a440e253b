"""The columns that say where a row is in the dataset."""

from typing import NamedTuple

import numpy as np

Runs = tuple[tuple[int, int], ...]  # of a column: a value, and the steps for which it stays


def column_of(runs: Runs) -> np.ndarray:
    return np.repeat(*np.array(runs, np.int64).T)


class Numbering(NamedTuple):
    """An episode's place in the dataset, which its piece knows nothing of."""

    episode: int
    first_frame: int
    tasks: Runs

    def columns(self, fps: float) -> dict[str, np.ndarray]:
        task_index = column_of(self.tasks)
        frames = np.arange(len(task_index))
        return {
            "timestamp": (frames / fps).astype(np.float32),
            "frame_index": frames,
            "episode_index": np.full_like(frames, self.episode),
            "index": frames + self.first_frame,
            "task_index": task_index,
        }
