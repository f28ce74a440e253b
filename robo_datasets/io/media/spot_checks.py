"""Which of a camera's frames are measured, where a quick way must prove to be good enough."""

from collections import deque

import numpy as np

_MEASURE_EVERY = 64
_SCENE_CHANGE = 0.15
_REMEMBERED = 4


class SpotChecks:
    """Chooses the first frame, every so many, and each whose file's size is far from those last measured."""

    def __init__(self) -> None:
        self._count = 0
        self._sizes: deque[int] = deque(maxlen=_REMEMBERED)

    def is_due(self, size: int) -> bool:
        """Must be called once for each frame, in order."""
        is_new_scene = all(abs(size - measured) > _SCENE_CHANGE * measured for measured in self._sizes)
        is_due = is_new_scene or self._count % _MEASURE_EVERY == 0
        self._count += 1
        if is_due:
            self._sizes.append(size)
        return is_due


def squared_error(first: np.ndarray, second: np.ndarray) -> float:
    error = np.subtract(first, second, dtype=np.float32)
    return float(np.square(error, out=error).mean())
