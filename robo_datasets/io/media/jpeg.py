"""JPEG through libjpeg-turbo. Every function raises ValueError on a broken picture."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
import simplejpeg

from robo_datasets.io.media.spot_checks import SpotChecks, squared_error

Bytes = bytes | memoryview

DIVISORS = (8, 4, 2)  # of the reduced sizes that have the fastest code
_START, _END = b"\xff\xd8", b"\xff\xd9"
# Quality and chroma subsampling, cheapest first. TensorFlow decodes with the fast DCT, whose own error grows
# with the quality: camera footage loads 2 dB better at 93 than at 95. The last rung has no quality, but one step
# for all frequencies, which loads 2 dB better than any quality does.
_LADDER = ((93, "420"), (93, "444"), (None, "444"))
_EVEN_STEPS = [[4] * 64] * 2
# A little above the 40 dB that we promise, because only some frames are measured.
_MAX_SQUARED_ERROR = 255**2 / 10 ** (41 / 10)
_MODEST_RUNG = 1  # the last makes noise nearly as large as PNG does


def is_jpeg(data: Bytes) -> bool:
    return data[:2] == _START


def unpadded_end(buffer: bytes | bytearray, start: int, stop: int) -> int:
    """Where the JPEG in a padded row ends; `stop` if it has no end marker."""
    last = buffer.rfind(_END[1], start, stop)  # a one-byte search is many times faster
    if last > start and buffer[last - 1] == _END[0]:
        return last + 1
    marker = buffer.rfind(_END, start, stop)
    return marker + 2 if marker >= 0 else stop


def size(data: Bytes) -> tuple[int, int]:
    """Height and width, after a check of the header and the end marker."""
    if not is_jpeg(data):
        raise ValueError(f"is not a JPEG (it starts with {bytes(data[:4])!r})")
    if data[-2:] != _END:
        data = data[: bytes(data).rfind(_END) + 2]
        if len(data) < 4:
            raise ValueError("is a JPEG that is cut short (it has no end marker)")
    try:
        height, width, *_ = _past_padding(simplejpeg.decode_jpeg_header, data)
    except (ValueError, KeyError) as error:
        raise ValueError(f"is a JPEG with a broken header ({error})") from None
    return height, width


def decode(data: Bytes, *, swapped: bool = False, grey: bool = False, into: np.ndarray | None = None) -> np.ndarray:
    """True-colour pixels. `swapped` says that red and blue are exchanged in the file. `into` must have their shape."""
    pixels = _decode(data, "GRAY" if grey else _order(swapped), buffer=into)
    return pixels if into is None else into


def decode_padded(data: Bytes, *, swapped: bool, blocky_chroma: bool = False) -> np.ndarray:
    """With an unused fourth byte in each pixel, which suits the SIMD code of this decoder and of what follows it."""
    return _decode(data, _order(swapped) + "X", blocky_chroma=blocky_chroma)


def decode_reduced(data: Bytes, divisor: int, *, swapped: bool, padded: bool = False) -> np.ndarray:
    """Decodes at the size divided by 1 or by one of `DIVISORS`. `padded` is as in `decode_padded`."""
    height, width = (-(-side // divisor) for side in size(data))
    return _decode(data, _order(swapped) + "X" * padded, min_height=height, min_width=width)


def _order(swapped: bool) -> str:
    return "BGR" if swapped else "RGB"


def _decode(data: Bytes, space: str, *, blocky_chroma: bool = False, **options: Any) -> np.ndarray:
    try:
        return np.asarray(_past_padding(simplejpeg.decode_jpeg, data, space, fastupsample=blocky_chroma, **options))
    except ValueError as error:
        raise ValueError(f"is a damaged JPEG ({error})") from None


def _past_padding(read: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Webcams leave bytes between a JPEG's parts, of which libjpeg warns. Any other warning is of damage."""
    try:
        return read(*arguments, **options)
    except ValueError as warning:
        if "extraneous bytes" not in str(warning):
            raise
    return read(*arguments, **options, strict=False)


class Encoder:
    """Encodes one camera's frames at 40 dB or better, raising the quality where the footage needs it."""

    def __init__(self, *, swapped: bool, insists: bool = False) -> None:
        """`insists` says that the files are used in any case. If no quality will do, they then get a modest one."""
        self._swapped, self._insists = swapped, insists
        self.is_faithful = True  # until a frame misses 40 dB even at the best quality
        self._rung = 0
        self._checks = SpotChecks()

    def __call__(self, pixels: np.ndarray) -> bytes:
        pixels = np.ascontiguousarray(pixels)
        return self._measured(self._encode(pixels), lambda: pixels)

    def transcode(self, stored: Bytes, *, swapped: bool) -> bytes:
        # Smoothing the chroma is wasted while it is about to be halved again.
        pixels = decode_padded(stored, swapped=swapped, blocky_chroma=self._rung == 0)
        return self._measured(self._encode(pixels), lambda: decode(stored, swapped=swapped))

    def _measured(self, data: bytes, exact: Callable[[], np.ndarray]) -> bytes:
        if self._checks.is_due(len(data)):
            pixels = exact()
            while self.is_faithful and self._squared_error(pixels, data) > _MAX_SQUARED_ERROR:
                self.is_faithful = self._rung + 1 < len(_LADDER)
                self._rung += self.is_faithful
                if self._insists and not self.is_faithful:
                    self._rung = _MODEST_RUNG
                data = self._encode(pixels)
        return data

    def _encode(self, pixels: np.ndarray) -> bytes:
        quality, subsampling = _LADDER[self._rung]
        space = _order(self._swapped) + "X" * (pixels.shape[2] == 4)
        if quality is None:
            return _with_even_steps(pixels, space)
        return bytes(simplejpeg.encode_jpeg(pixels, quality, space, subsampling, False))

    def _squared_error(self, pixels: np.ndarray, data: bytes) -> float:
        rows = slice(None, None, 3 if len(pixels) >= 240 else 1)
        loaded = simplejpeg.decode_jpeg(data, _order(self._swapped), fastdct=True)
        return squared_error(loaded[rows], pixels[rows])


def _with_even_steps(pixels: np.ndarray, space: str) -> bytes:
    """Through Pillow, because simplejpeg takes no tables."""
    from PIL import Image

    image, file = Image.frombytes("RGB", pixels.shape[1::-1], pixels.tobytes(), "raw", space), io.BytesIO()
    image.save(file, "JPEG", qtables=_EVEN_STEPS, subsampling="4:4:4")
    return file.getvalue()
