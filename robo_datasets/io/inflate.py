"""Decompression that stops at a size which the caller knows."""

import bz2
import copy
import gzip
import io
import lzma
import struct
import zipfile
import zlib
from typing import Any

from robo_datasets.io.media.jpeg import Bytes

_UNKNOWN_LZMA_SIZE = b"\xff" * 8


class TooLarge(ValueError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"it holds more than the {limit:,} bytes that its declared size allows")


def require_within(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(limit)


def largest_compressed(size: int) -> int:
    """A generous bound on what any compressor makes of so many bytes, with its headers and checksums."""
    return size + size // 8 + 4096


def from_zlib(data: Bytes, limit: int) -> bytes:
    stream = zlib.decompressobj()
    inflated = stream.decompress(data, limit + 1)
    require_within(len(inflated), limit)
    if not stream.eof:
        raise ValueError("it is cut short")
    return inflated


def from_gzip(data: Bytes, limit: int) -> bytes:
    return _read(gzip.GzipFile(fileobj=io.BytesIO(data)), limit)


def from_bz2(data: Bytes, limit: int) -> bytes:
    return _read(bz2.BZ2File(io.BytesIO(data)), limit)


def from_lzma(data: Bytes, limit: int, format: int, filters: Any = None) -> bytes:
    return _read(lzma.LZMAFile(io.BytesIO(data), format=format, filters=filters), limit)


def _read(file: io.BufferedIOBase, limit: int) -> bytes:
    with file:
        inflated = file.read(limit + 1)
    require_within(len(inflated), limit)
    return inflated


def from_zip(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Inflates a member to at most the size that the zip declares. `ZipFile.read` inflates first, and then cuts."""
    if member.compress_type not in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        with archive.open(member) as file:
            return file.read(member.file_size + 1)  # the further byte makes it check the CRC of an empty one too

    # zipfile inflates these two without a bound however little is asked for, so they are read as if stored.
    packed = copy.copy(member)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, member.compress_size
    del packed.CRC
    data = archive.read(packed)
    if member.compress_type == zipfile.ZIP_BZIP2:
        inflated = bz2.BZ2Decompressor().decompress(data, member.file_size)
    else:
        # A zip has a version, the length of LZMA's settings and the settings, where a `.lzma` file adds the size.
        start = 4 + struct.unpack_from("<H", data, 2)[0]
        stream = data[4:start] + _UNKNOWN_LZMA_SIZE + data[start:]
        inflated = lzma.LZMADecompressor(lzma.FORMAT_ALONE).decompress(stream, member.file_size)
    if zlib.crc32(inflated) != member.CRC:
        raise zipfile.BadZipFile("its checksum is wrong")
    return inflated
