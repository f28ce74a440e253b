"""Histograms of pixel values, from which the statistics of cameras are made."""

import base64
import math
import zlib
from collections.abc import Sequence
from functools import cache

import numpy as np

from robo_datasets.core.fields import Field
from robo_datasets.core.statistics import histogram_statistics

EVERY_FRAME = 10  # one frame in so many is sampled, starting with an episode's first
_SAMPLES_ACROSS = 80
_BRIGHTEST_BLACK = 2
_COUNTS_AT_ONCE = 1 << 16  # which fit in a core's cache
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


def _no_counts(camera: Field, *, is_depth: bool) -> np.ndarray:
    return np.zeros((min(camera.shape[2], 3), 65536 if is_depth else 256), np.int64)


class Histogram:
    """Counts the pixel values of one camera in one episode: 8-bit colour or grey, or depth."""

    def __init__(self, camera: Field, *, is_depth: bool) -> None:
        self._is_float, self._counts, self._frames = camera.dtype == "float32", _no_counts(camera, is_depth=is_depth), 0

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


def _loaded(dump: str) -> bytes:
    return zlib.decompress(base64.b64decode(dump))


def is_black(dump: str) -> bool:
    """Whether a colour camera's histogram has nothing but what an encoder makes of black."""
    counts = np.frombuffer(_loaded(dump), "<u4")[:-1].reshape(-1, 256)
    return not counts[:, _BRIGHTEST_BLACK + 1 :].any()


class CameraStatistics:
    """A camera's statistics, from histograms, which add up exactly. Colour and grey are scaled to 0..1, not depth."""

    def __init__(self, camera: Field, quantiles: Sequence[float], *, is_depth: bool) -> None:
        self._quantiles, self._is_depth, self._is_float = quantiles, is_depth, camera.dtype == "float32"
        self._shape = _no_counts(camera, is_depth=is_depth).shape
        self._sum = np.zeros(math.prod(self._shape) + 1, np.int64)

    def of_each(self, dumps: Sequence[str]) -> dict[str, np.ndarray]:
        """The statistics, with a row for each dump. The dumps are also added up for `of_all`."""
        parts, at_once = [], max(1, _COUNTS_AT_ONCE // len(self._sum))
        for start in range(0, len(dumps), at_once):
            stored = list(map(_loaded, dumps[start : start + at_once]))
            numbers = np.frombuffer(b"".join(stored), "<u4").reshape(len(stored), -1).astype(np.int64)
            self._sum += numbers.sum(axis=0)
            parts.append(self._statistics(numbers))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def of_all(self) -> dict[str, np.ndarray]:
        """The statistics of all dumps so far, in one row."""
        return self._statistics(self._sum[None])

    def _statistics(self, numbers: np.ndarray) -> dict[str, np.ndarray]:
        channels, bins = self._shape
        counts, levels = numbers[:, :-1].reshape(-1, bins), np.arange(bins) * (1 if self._is_depth else 1 / 255)
        if self._is_float:
            finite, levels = _half_floats()
            counts = counts.take(finite, axis=1)
        found = histogram_statistics(counts, levels, self._quantiles)
        return {name: one.reshape(-1, channels, 1, 1) for name, one in found.items()} | {
            "count": numbers[:, -1:].copy()
        }
