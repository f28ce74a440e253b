"""Histograms of pixel values, from which the statistics of cameras are made."""

import base64
import zlib
from collections.abc import Sequence
from functools import cache

import numpy as np

from robo_datasets.core.fields import Field
from robo_datasets.core.statistics import Statistics, histogram_statistics

EVERY_FRAME = 10  # one frame in so many is sampled, starting with an episode's first
_SAMPLES_ACROSS = 80
_FEWEST_GLIMPSES, _MOST_GLIMPSES, _STEPS_A_GLIMPSE = 3, 10, 40


def glimpsed_samples(steps: int) -> list[range]:
    """The sampled steps of a copied video, in groups for each of which one frame stands.

    Decoding them all would cost many times what copying does.
    """
    samples = range(0, steps, EVERY_FRAME)
    count = min(len(samples), _MOST_GLIMPSES, max(_FEWEST_GLIMPSES, steps // _STEPS_A_GLIMPSE))
    return [samples[len(samples) * place // count : len(samples) * (place + 1) // count] for place in range(count)]


def pixel_stride(shape: Sequence[int]) -> int:
    return max(1, max(shape[:2]) // _SAMPLES_ACROSS)


@cache
def _half_floats() -> tuple[np.ndarray, np.ndarray]:
    """Depth in floats is counted by the nearest float16, which has three digits. Its finite bins and values, rising."""
    values = np.arange(65536, dtype=np.uint16).view(np.float16)
    order = np.argsort(values)
    bins = order[np.isfinite(values[order])]
    return bins, values[bins].astype(np.float64)


class Histogram:
    """Of 8-bit colours or grey, or of depth. Histograms add up exactly, in any order."""

    def __init__(self, camera: Field, *, is_depth: bool) -> None:
        self._is_depth, self._is_float = is_depth, camera.dtype == "float32"
        self._counts = np.zeros((min(camera.shape[2], 3), 65536 if is_depth else 256), np.int64)
        self._frames = 0

    def add_frame(self, pixels: np.ndarray, times: int = 1) -> None:
        if self._is_float:  # no reading counts as 0, as it does in whole numbers
            largest = float(np.finfo(np.float16).max)
            pixels = (
                np.nan_to_num(pixels, posinf=0, neginf=0).clip(-largest, largest).astype(np.float16).view(np.uint16)
            )
        for channel, counts in enumerate(self._counts):
            counts += times * np.bincount(pixels[..., channel].ravel(), minlength=len(counts))
        self._frames += times

    def dump(self) -> str:
        numbers = np.append(self._counts, self._frames).astype("<u4")
        return base64.b64encode(zlib.compress(numbers.tobytes(), 1)).decode()

    def add_dumped(self, dumped: str) -> None:
        numbers = np.frombuffer(zlib.decompress(base64.b64decode(dumped)), "<u4")
        self._counts += numbers[:-1].reshape(self._counts.shape)
        self._frames += int(numbers[-1])

    def statistics(self, quantiles: Sequence[float]) -> Statistics:
        """Colour and grey are scaled to 0..1; depth keeps its unit."""
        counts, levels = self._counts, np.arange(self._counts.shape[1]) * (1 if self._is_depth else 1 / 255)
        if self._is_float:
            bins, levels = _half_floats()
            counts = counts[:, bins]
        found = histogram_statistics(counts, levels, quantiles)
        return {name: values.reshape(-1, 1, 1).tolist() for name, values in found.items()} | {"count": [self._frames]}
