"""Picture files as Pillow shows them, which is how lerobot loads its own. Each function raises ValueError."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from robo_datasets.io.media.jpeg import Bytes

_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "BMP")
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_DEPTH_TYPES = {"I;16": "uint16", "I;16B": "uint16", "I;16L": "uint16", "I": "int32", "F": "float32"}
_ORIENTATION = 0x0112
_QUARTER_TURNS = (5, 6, 7, 8)


class Header(NamedTuple):
    format: str  # in lower case
    shape: tuple[int, int, int]  # once it is turned upright
    dtype: str
    is_plain: bool  # a decoder that knows no palette, CMYK or EXIF gives the same


@contextmanager
def _opened(data: Bytes) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            yield image
    except UnidentifiedImageError:
        raise ValueError(f"is none of {', '.join(_FORMATS)} (it starts with {bytes(data[:4])!r})") from None
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"is a damaged image ({error})") from None


def header(data: Bytes) -> Header:
    with _opened(data) as image:
        # Pillow decodes a whole PNG in search of EXIF data.
        may_be_turned = image.format != "PNG" or b"eXIf" in bytes(data) or bool(image.info.get("xmp"))
        orientation = image.getexif().get(_ORIENTATION, 1) if may_be_turned else 1
        is_turned, is_depth = orientation in range(2, 9), image.mode in _DEPTH_TYPES
        width, height = image.size[::-1] if orientation in _QUARTER_TURNS else image.size
        is_usual = is_depth or image.mode in _MODES.values()
        channels = len(image.getbands()) if is_usual else 1 if image.mode == "1" else 3
        dtype = _DEPTH_TYPES.get(image.mode, "uint8")
        return Header(str(image.format).lower(), (height, width, channels), dtype, is_usual and not is_turned)


def decode(data: Bytes, channels: int) -> np.ndarray:
    """Upright, as height x width x channels."""
    with _opened(data) as image:
        upright = ImageOps.exif_transpose(image) or image
        dtype = _DEPTH_TYPES.get(upright.mode)
        pixels = np.asarray(upright if dtype else upright.convert(_MODES[channels]), dtype)
    return pixels.reshape(*pixels.shape[:2], -1)


def tiff(depths: np.ndarray) -> bytes:
    """Lossless, for depth in float32."""
    file = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(depths[..., 0])).save(file, "TIFF", compression="tiff_adobe_deflate")
    return file.getvalue()
