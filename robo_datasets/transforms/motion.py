"""The first-motion trim."""

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.errors import Filtered


def last_still_step(qpos: np.ndarray, threshold: float) -> int:
    """The step just before any joint is more than `threshold` from its first pose."""
    moved = (np.abs(qpos - qpos[0]) > float(threshold)).any(axis=1)
    if not moved.any():
        raise Filtered("no motion")
    return int(moved.argmax()) - 1


def trim_to_first_motion(episode: Episode, threshold: float) -> Episode:
    start = last_still_step(episode.columns["observation/qpos"], threshold)
    return episode[start:].with_metadata(steps_trimmed=start)
