"""Scales a colour camera's frames in the quickest way that is as good as Pillow's antialiased bicubic filter."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import av
import numpy as np

from robo_datasets.errors import BadEpisode
from robo_datasets.io.media import jpeg
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.loaders import Located, groups_of, span_of
from robo_datasets.io.media.reformat import kept_reformatter, rgb_frame
from robo_datasets.io.media.spot_checks import SpotChecks, squared_error

# A little above the 38 dB that we promise, because only some frames are measured.
_MAX_SQUARED_ERROR = 255**2 / 10 ** (40 / 10)
_LEAST_SIDE, _MOST_SHRINKING = 32, 16  # beyond which swscale has few taps, or too many
_BY_PILLOW = 0  # in place of a divisor


@dataclass(frozen=True)
class Scaled:
    """Loads another camera's frames at `size`. `part` has the rows and columns that are to fill it."""

    camera: Camera
    part: tuple[slice, ...]
    size: tuple[int, int]

    def __call__(self, steps: range | tuple[int, ...]) -> Iterator[np.ndarray]:
        scaler = Scaler(self)
        return map(scaler.finished, replace(self.camera, steps=steps).map(scaler.reduced))

    def located(self, steps: range | tuple[int, ...]) -> "_ScaledAsChosen | None":
        """Each frame's way is chosen now, in one pass, so that it has the same pixels in any order of reading."""
        if not (camera := replace(self.camera, steps=steps).located()):
            return None
        scaled, span = replace(self, camera=camera), span_of(steps)
        scaler, divisors = Scaler(scaled), np.zeros(len(span), np.uint8)
        sizes = [camera.frame_shape[0]] * len(steps) if camera.encoding == "raw" else camera.map(len)
        for step, size in zip(steps, sizes, strict=True):
            divisors[step - span.start] = scaler.choose(size, partial(_stored_at, camera, step))
        return _ScaledAsChosen(scaled, span.start, divisors)


def _stored_at(camera: Camera, step: int) -> Any:
    (stored,) = replace(camera, steps=(step,)).stored()
    return stored


@dataclass(frozen=True, eq=False)
class _ScaledAsChosen(Located):
    scaled: Scaled
    first: int
    divisors: np.ndarray  # of each step from `first` on

    def __call__(self, steps: range | tuple[int, ...]) -> Iterator[np.ndarray]:
        scaler, divisors = Scaler(self.scaled), (int(self.divisors[step - self.first]) for step in steps)
        frames = replace(self.scaled.camera, steps=steps)
        return map(scaler.finished, frames.map(lambda stored: scaler.reduced_by(next(divisors), stored)))

    def groups(self, steps: Sequence[int]) -> np.ndarray:
        return groups_of(self.scaled.camera.load, steps)


class Scaler:
    """Decodes a JPEG at an eighth, a quarter or half of its size where that leaves enough pixels, then uses swscale.

    That costs a third, and suits what cameras see, but not noise or drawings. Those go down to Pillow itself.
    """

    def __init__(self, scaled: Scaled) -> None:
        self._camera, self._part, self._size = scaled.camera, scaled.part, scaled.size
        self._checks = SpotChecks()
        divisors = (*jpeg.DIVISORS, 1) if self._camera.encoding == "jpeg" else (1,)
        self._divisors = [one for one in divisors if self._suits(one)]

    def _suits(self, divisor: int) -> bool:
        return all(
            side >= _LEAST_SIDE
            and side * divisor <= taken.stop - taken.start <= side * divisor * _MOST_SHRINKING
            and whole % divisor == taken.start % divisor == taken.stop % divisor == 0
            for side, taken, whole in zip(self._size, self._part, self._camera.frame_shape, strict=False)
        )

    def reduced(self, stored: Any) -> np.ndarray:
        """Pixels for swscale to take the rest of the way, perhaps with a fourth byte. Frames come in order."""
        if self._divisors and self._checks.is_due(len(stored)):
            return self._measured(stored)
        return self.reduced_by(self._divisor, stored)

    def choose(self, size: int, stored: Callable[[], Any]) -> int:
        """The divisor that `reduced` would take for the next frame, which is read only if it is to be measured."""
        if self._divisors and self._checks.is_due(size):
            try:
                self._measured(stored())
            except ValueError as error:
                raise BadEpisode(f"{self._camera.name}: a frame {error}") from None
        return self._divisor

    def reduced_by(self, divisor: int, stored: Any) -> np.ndarray:
        return self._by_pillow(stored) if divisor == _BY_PILLOW else self._decoded(divisor, stored)

    @property
    def _divisor(self) -> int:
        return self._divisors[0] if self._divisors else _BY_PILLOW

    def _measured(self, stored: Any) -> np.ndarray:
        exact = self._by_pillow(stored)
        while self._divisors:
            if (
                squared_error(self.finished(pixels := self._decoded(self._divisor, stored)), exact)
                <= _MAX_SQUARED_ERROR
            ):
                return pixels
            del self._divisors[0]
        return exact

    def finished(self, reduced: np.ndarray) -> np.ndarray:
        if reduced.shape[:2] == self._size:
            return np.ascontiguousarray(reduced[..., :3])
        # swscale scales to planes several times faster than to packed pixels.
        return kept_reformatter(self._size).pixels(self.scaled(reduced, "gbrp"))

    def scaled(self, reduced: np.ndarray, pixel_format: str, **options: Any) -> av.VideoFrame:
        height, width = self._size
        return kept_reformatter(reduced.shape, self._size, pixel_format, *options.items()).frame(
            rgb_frame(reduced), pixel_format, height=height, width=width, interpolation="BICUBIC", **options
        )

    def _decoded(self, divisor: int, stored: Any) -> np.ndarray:
        if self._camera.encoding == "jpeg":
            pixels = jpeg.decode_reduced(stored, divisor, swapped=self._camera.swapped, padded=True)
        else:
            pixels = self._camera.decode(stored)
        return pixels[tuple(slice(one.start // divisor, one.stop // divisor) for one in self._part)]

    def _by_pillow(self, stored: Any) -> np.ndarray:
        from PIL import Image

        image = Image.fromarray(self._camera.decode(stored)[self._part])
        return np.asarray(image.resize(self._size[::-1], Image.Resampling.BICUBIC))
