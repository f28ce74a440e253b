"""Lossless pictures. Every function raises ValueError on a broken one."""

import io
import struct

import numpy as np
from isal import isal_zlib

from robo_datasets.io.media.jpeg import Bytes

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_END = b"IEND\xaeB`\x82"
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_CHANNELS = {colour_type: channels for channels, colour_type in _COLOUR_TYPES.items()} | {3: 3}
_FILTER_UP = 2


def is_png(data: Bytes) -> bool:
    return data[:8] == _SIGNATURE


def unpadded_end(buffer: bytes | bytearray, start: int, stop: int) -> int:
    """Where the PNG in a padded row ends; `stop` if it has no end marker."""
    marker = buffer.rfind(_END, start, stop)
    return marker + len(_END) if marker >= 0 else stop


def header(data: Bytes) -> tuple[tuple[int, int, int], str]:
    """Shape and dtype, after a check of the signature and the end marker."""
    if not is_png(data) or data[12:16] != b"IHDR":
        raise ValueError(f"is not a PNG (it starts with {bytes(data[:4])!r})")
    if len(data) < 45 or (data[-8:] != _END and _END not in bytes(data)):
        raise ValueError("is a PNG that is cut short (it has no end marker)")
    width, height, bits, colour_type = struct.unpack_from(">IIBB", data, 16)
    if colour_type not in _CHANNELS:
        raise ValueError(f"is a PNG of unknown colour type {colour_type}")
    return (height, width, _CHANNELS[colour_type]), "uint16" if bits == 16 else "uint8"


def decode(data: Bytes, channels: int) -> np.ndarray:
    from PIL import Image

    (_, _, stored), dtype = header(data)
    if dtype == "uint16" and (stored, channels) != (1, 1):
        raise ValueError("is a 16-bit colour PNG; only 16-bit greyscale is supported")
    try:
        with Image.open(io.BytesIO(data), formats=["PNG"]) as image:
            mode = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}[channels]
            pixels = np.asarray(image if dtype == "uint16" or image.mode == mode else image.convert(mode), dtype)
    except (OSError, SyntaxError) as error:
        raise ValueError(f"is a damaged PNG ({error})") from None
    return pixels.reshape(*pixels.shape[:2], channels)


def encode(pixels: np.ndarray) -> bytes:
    """One fixed filter and ISA-L's deflate: many times faster than Pillow's search, for a little more space."""
    height, width, channels = pixels.shape
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).view(np.uint8).reshape(height, -1)
    filtered = np.empty((height, rows.shape[1] + 1), np.uint8)
    filtered[:, 0] = _FILTER_UP
    filtered[0, 1:] = rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    description = struct.pack(">IIBBBBB", width, height, 8 * pixels.itemsize, _COLOUR_TYPES[channels], 0, 0, 0)
    parts = [_SIGNATURE]
    for kind, body in ((b"IHDR", description), (b"IDAT", isal_zlib.compress(filtered.data, 1)), (b"IEND", b"")):
        checksum = isal_zlib.crc32(body, isal_zlib.crc32(kind))
        parts += [struct.pack(">I", len(body)), kind, body, struct.pack(">I", checksum)]
    return b"".join(parts)
