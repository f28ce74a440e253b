"""The memory of batches that nobody holds any more serves the next ones. The kernel would zero each new page first."""

import math
import weakref
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

Layout = Mapping[str, tuple[tuple[int, ...], str]]  # the shape and the type of each camera's array in a batch


def bytes_of(layout: Layout) -> int:
    return sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in layout.values())


class Recycler:
    """Keeps up to `most` idle arrays of each camera, also from one epoch to the next."""

    def __init__(self, layout: Layout, most: int) -> None:
        self.layout, self.most = layout, most
        self._idle: dict[str, deque[np.ndarray]] = {key: deque(maxlen=most) for key in layout}

    def __reduce__(self) -> tuple[Any, ...]:
        return Recycler, (self.layout, self.most)

    def batch(self, rows: int) -> dict[str, np.ndarray]:
        """An array for each camera, which still holds whatever its last use has left."""
        return {key: self._array(key)[:rows] for key in self.layout}

    def _array(self, key: str) -> np.ndarray:
        (shape, dtype), idle = self.layout[key], self._idle[key]
        try:
            memory = idle.pop()
        except IndexError:
            memory = np.empty(shape, dtype)
        # Every view of `lease` keeps it alive, and so does a tensor that is made of one.
        lease = np.frombuffer(memory.data, dtype)
        weakref.finalize(lease, _give_back, weakref.ref(idle), memory).atexit = False
        return lease.reshape(shape)


def _give_back(to: "weakref.ref[deque[np.ndarray]]", memory: np.ndarray) -> None:
    if (idle := to()) is not None:
        idle.append(memory)
