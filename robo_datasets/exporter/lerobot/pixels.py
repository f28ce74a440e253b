"""Histograms of pixel values, from which the statistics of cameras are made."""

import base64
import zlib
from collections.abc import Sequence

import numpy as np

from robo_datasets.core.statistics import Statistics, histogram_statistics

EVERY_FRAME = 10  # one frame in so many is sampled, starting with an episode's first
_SAMPLES_ACROSS = 80


def pixel_stride(shape: Sequence[int]) -> int:
    return max(1, max(shape[:2]) // _SAMPLES_ACROSS)


class Histogram:
    """Of three 8-bit colours, or of one 16-bit depth. Histograms add up exactly, in any order."""

    def __init__(self, channels: int) -> None:
        self._counts = np.zeros((channels, 256 if channels == 3 else 65536), np.int64)
        self._frames = 0

    def add_frame(self, pixels: np.ndarray) -> None:
        for channel, counts in enumerate(self._counts):
            counts += np.bincount(pixels[..., channel].ravel(), minlength=len(counts))
        self._frames += 1

    def add(self, other: "Histogram") -> None:
        self._counts += other._counts
        self._frames += other._frames

    def dump(self) -> str:
        numbers = np.append(self._counts, self._frames).astype("<u4")
        return base64.b64encode(zlib.compress(numbers.tobytes(), 1)).decode()

    @classmethod
    def load(cls, channels: int, dumped: str) -> "Histogram":
        histogram, numbers = cls(channels), np.frombuffer(zlib.decompress(base64.b64decode(dumped)), "<u4")
        histogram._counts += numbers[:-1].reshape(channels, -1)
        histogram._frames = int(numbers[-1])
        return histogram

    def statistics(self, quantiles: Sequence[float]) -> Statistics:
        """Colour is scaled to 0..1; depth keeps its unit."""
        found = histogram_statistics(self._counts, 1 / 255 if len(self._counts) == 3 else 1, quantiles)
        return {name: values.reshape(-1, 1, 1).tolist() for name, values in found.items()} | {"count": [self._frames]}
