"""Scales a colour camera's frames in the quickest way that is as good as Pillow's antialiased bicubic filter."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import av
import numpy as np

from robo_datasets.io.media import jpeg
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.reformat import Reformatter, rgb_frame
from robo_datasets.io.media.spot_checks import SpotChecks, squared_error

# A little above the 38 dB that we promise, because only some frames are measured.
_MAX_SQUARED_ERROR = 255**2 / 10 ** (40 / 10)
_LEAST_SIDE, _MOST_SHRINKING = 32, 16  # beyond which swscale has few taps, or too many


@dataclass(frozen=True)
class Scaled:
    """Loads another camera's frames at `size`. `part` has the rows and columns that are to fill it."""

    camera: Camera
    part: tuple[slice, ...]
    size: tuple[int, int]

    def __call__(self, steps: range | tuple[int, ...]) -> Iterator[np.ndarray]:
        scaler = Scaler(self)
        return map(scaler.finished, replace(self.camera, steps=steps).map(scaler.reduced))


class Scaler:
    """Decodes a JPEG at an eighth, a quarter or half of its size where that leaves enough pixels, then uses swscale.

    That costs a third, and suits what cameras see, but not noise or drawings. Those go down to Pillow itself.
    """

    def __init__(self, scaled: Scaled) -> None:
        self._camera, self._part, self._size = scaled.camera, scaled.part, scaled.size
        self._checks, self._packer = SpotChecks(), Reformatter()
        self._to: dict[str, Reformatter] = defaultdict(Reformatter)  # one that changes format sets swscale up again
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
        if self._divisors and not self._checks.is_due(len(stored)):
            return self._decoded(stored)
        exact = self._by_pillow(stored)
        while self._divisors:
            if squared_error(self.finished(pixels := self._decoded(stored)), exact) <= _MAX_SQUARED_ERROR:
                return pixels
            del self._divisors[0]
        return exact

    def finished(self, reduced: np.ndarray) -> np.ndarray:
        if reduced.shape[:2] == self._size:
            return np.ascontiguousarray(reduced[..., :3])
        # swscale scales to planes several times faster than to packed pixels.
        return self._packer.pixels(self.scaled(reduced, "gbrp"))

    def scaled(self, reduced: np.ndarray, pixel_format: str, **options: Any) -> av.VideoFrame:
        height, width = self._size
        return self._to[pixel_format].frame(
            rgb_frame(reduced), pixel_format, height=height, width=width, interpolation="BICUBIC", **options
        )

    def _decoded(self, stored: Any) -> np.ndarray:
        divisor = self._divisors[0]
        if self._camera.encoding == "jpeg":
            pixels = jpeg.decode_reduced(stored, divisor, swapped=self._camera.swapped, padded=True)
        else:
            pixels = self._camera.decode(stored)
        return pixels[tuple(slice(one.start // divisor, one.stop // divisor) for one in self._part)]

    def _by_pillow(self, stored: Any) -> np.ndarray:
        from PIL import Image

        image = Image.fromarray(self._camera.decode(stored)[self._part])
        return np.asarray(image.resize(self._size[::-1], Image.Resampling.BICUBIC))
