"""The first-motion trim."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.core.transform import Transform
from robo_datasets.errors import Filtered


def last_still_step(qpos: np.ndarray, threshold: float) -> int:
    """The step just before any joint is more than `threshold` from its first pose."""
    moved = (np.abs(qpos - qpos[0]) > float(threshold)).any(axis=1)
    if not moved.any():
        raise Filtered("no motion")
    return int(moved.argmax()) - 1


@dataclass(frozen=True)
class TrimToFirstMotion(Transform):
    """Cuts the still opening, and leaves out episodes that never move."""

    state: str
    threshold: float

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        start = last_still_step(episode.columns[self.state], self.threshold)
        yield episode[start:].with_metadata(steps_trimmed=start)
