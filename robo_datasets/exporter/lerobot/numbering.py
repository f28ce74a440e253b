"""The columns that say where a row is in the dataset."""

from typing import NamedTuple

import numpy as np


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
