"""How far two colour pictures are apart, as the mean of the squared differences of their levels."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import islice
from typing import Self, TypeVar

import numpy as np

from robo_datasets.io.media.camera import Camera

T = TypeVar("T")

_LEAST_DECIBELS = 22  # below any sensible encoding, and above an unrelated picture
MOST_ERROR = 255**2 / 10 ** (_LEAST_DECIBELS / 10)
_LEAST_SIDE, _LEAST_SAMPLE = 120, 120 * 160  # pixels
_PIXELS_AHEAD = 1 << 21


class Picture(ABC):
    """A frame that is compared with others by its `sample`: evenly spread rows, as levels `around_zero`.

    Those times `gain` count as levels of RGB do. `tint` is red less blue in the same rows, and only pictures of one
    `shape` can be compared.
    """

    def __init__(self, shape: tuple[int, ...], sample: np.ndarray, tint: np.ndarray, gain: float = 1) -> None:
        self.shape, self._sample, self._tint = shape, sample.ravel(), tint.ravel()
        self._energy, self._weight = float(self._sample.dot(self._sample)), gain**2 / sample.size

    def distance(self, other: Self) -> float:
        """The mean squared difference of the two samples, computed without a temporary array."""
        products = float(self._sample.dot(other._sample))
        return max(0.0, (self._energy + other._energy - 2 * products) * self._weight)

    def cost_of_exchange(self, other: Self) -> float:
        """What exchanging the other's red and blue adds to their distance."""
        return 2 / 3 * float(self._tint.dot(other._tint)) / self._tint.size

    @abstractmethod
    def excess(self, source: Self) -> tuple[float, float] | None:
        """Its error and the most that is allowed, if it has more."""


class _RgbPicture(Picture):
    def __init__(self, pixels: np.ndarray) -> None:
        self._pixels = pixels
        rows = pixels[:: sample_stride(*pixels.shape[:2])]
        sample = around_zero(rows).reshape(-1, 3)
        super().__init__(pixels.shape, sample, sample[:, 0] - sample[:, 2])

    def excess(self, source: Self) -> tuple[float, float] | None:
        return rgb_excess(self._pixels, source._pixels)


def rgb_pictures(camera: Camera) -> Iterator[Picture]:
    return map(_RgbPicture, decoded_ahead(map(spread_pixels, camera), camera))


def decoded_ahead(frames: Iterator[T], camera: Camera) -> Iterator[T]:
    """Decoders that take turns frame by frame push each other's tables out of the processor's cache."""
    count = max(1, _PIXELS_AHEAD // (camera.frame_shape[0] * camera.frame_shape[1]))
    while some := list(islice(frames, count)):
        yield from some


def spread_stride(height: int, width: int) -> int:
    return max(1, min(height, width) // _LEAST_SIDE)


def sample_stride(height: int, width: int) -> int:
    return max(1, height * width // _LEAST_SAMPLE)


def spread_pixels(frame: np.ndarray) -> np.ndarray:
    """The evenly spread pixels by which a frame is compared."""
    if (stride := spread_stride(*frame.shape[:2])) == 1:
        return np.ascontiguousarray(frame)
    # Channel by channel, since numpy is slow at copying three bytes at a time.
    return np.stack([frame[::stride, ::stride, channel] for channel in range(3)], axis=2)


def rgb_excess(stored: np.ndarray, source: np.ndarray) -> tuple[float, float] | None:
    """See `Picture.excess`."""
    if (error := _error(stored, source)) <= MOST_ERROR:
        return None
    # A codec may smooth away the grain of a noisy picture, but no more.
    allowed = max(MOST_ERROR, _error(source[1:], source[:-1]) / 2 if len(source) > 1 else 0)
    return (error, allowed) if error > allowed else None


def _error(first: np.ndarray, second: np.ndarray) -> float:
    difference = differences(first, second)
    return float(np.vdot(difference, difference) / difference.size)


def differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The absolute differences of 8-bit levels."""
    difference: np.ndarray = np.maximum(first, second)
    difference -= np.minimum(first, second)
    return difference.astype(np.float32)


def around_zero(levels: np.ndarray) -> np.ndarray:
    """8-bit levels less 128, which keeps sums of their products small enough for float32."""
    return np.asarray((levels - 128).view(np.int8), np.float32)
