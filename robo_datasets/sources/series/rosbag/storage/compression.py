"""Unpacks chunks, messages and whole parts."""

import bz2
import shutil
import sys
from collections.abc import Callable
from typing import IO, Any

import lz4.frame

from robo_datasets.io.limits import MAX_RECORD_BYTES

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "zstd": zstd.ZstdDecompressor,
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "bz2": bz2.BZ2Decompressor,
}
_PIECE_BYTES = 2**24


def inflate(data: bytes, compression: str, size: int = MAX_RECORD_BYTES) -> bytes:
    """Unpacks at most `size` bytes. Data that is cut short gives as much as its whole blocks hold."""
    if compression not in _DECOMPRESSORS:
        raise ValueError(f"it is compressed as {compression!r:.40}; expected {', '.join(_DECOMPRESSORS)}")
    if size > MAX_RECORD_BYTES:
        raise ValueError(f"a chunk has {size} bytes; the limit is {MAX_RECORD_BYTES}")
    pieces, room, decompressor = [], size, _DECOMPRESSORS[compression]()
    while piece := decompressor.decompress(data, min(room + 1, _PIECE_BYTES)):
        pieces.append(piece)
        room -= len(piece)
        if room < 0:
            raise ValueError(f"compressed data holds more than {size} bytes")
        data = b""
        if decompressor.eof:  # another frame may follow
            data, decompressor = decompressor.unused_data, _DECOMPRESSORS[compression]()
            if not data:
                break
    return b"".join(pieces)


def unpack_zstd(packed: IO[bytes], plain: IO[bytes]) -> None:
    """Raises EOFError for a file that is cut short."""
    with zstd.open(packed) as unpacking:
        shutil.copyfileobj(unpacking, plain)
