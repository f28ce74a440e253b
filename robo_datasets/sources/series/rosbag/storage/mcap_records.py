"""MCAP's records, and the stretches of a file that hold its messages.

The `mcap` library parses the rarer records. It would copy every message of a chunk to give one, and takes no torn file.
"""

import struct
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from io import BytesIO
from typing import IO, Any

from isal import isal_zlib
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode

from robo_datasets.sources.series.rosbag.storage.compression import inflate

MAGIC = b"\x89MCAP0\r\n"
RECORD = struct.Struct("<BQ")  # the opcode, and the length of what follows
MESSAGE = struct.Struct("<H4xQ8x")  # the channel, and the time of receipt
_CHUNK = struct.Struct("<16xQII")  # the size and checksum of its records, and the length of the compression's name


@dataclass(slots=True)
class Stretch:
    """A chunk, or some records that lie outside of any.

    Attributes:
        offset: Where the chunk's record, or the first of the others, begins in the file.
        stop: Where it ends, or where the file does if that is sooner.
        start: The first time of receipt among its messages; `end` is the last.
        channels: Those that it has messages of. Empty if the index does not tell.
        is_torn: Whether the file ends within it.
        is_checked: Whether its checksum was found right, so that a later pass need not read all of it.
    """

    offset: int
    stop: int
    is_chunk: bool
    start: int = 2**64
    end: int = 0
    channels: Collection[int] = ()
    is_torn: bool = False
    is_checked: bool = False


def records(stream: IO[bytes], offset: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """The opcode of each record, and where its content begins and ends. The stream stands at that beginning.

    The last record may end after `stop`.
    """
    while offset + RECORD.size <= stop:
        stream.seek(offset)
        opcode, length = RECORD.unpack(stream.read(RECORD.size))
        if not opcode:
            raise ValueError("it has zeros in place of a record")
        offset += RECORD.size + length
        yield opcode, offset - length, offset


def parsed(kind: Any, stream: IO[bytes], length: int) -> Any:
    """`kind` is one of the library's classes of records."""
    return kind.read(ReadDataStream(BytesIO(stream.read(length))))


def records_in(file: IO[bytes], stretch: Stretch) -> Iterator[tuple[int, IO[bytes], int]]:
    """Each whole record's opcode, a stream that stands at its content, and the length of that."""
    stream, offset, stop = _unpacked(file, stretch) if stretch.is_chunk else (file, stretch.offset, stretch.stop)
    for opcode, begin, end in records(stream, offset, stop):
        if end > stop and stretch.is_torn:
            return
        if end > stop or (opcode == Opcode.MESSAGE and end - begin < MESSAGE.size):
            raise ValueError("a record has a wrong length")
        yield opcode, stream, end - begin


def _unpacked(file: IO[bytes], chunk: Stretch) -> tuple[IO[bytes], int, int]:
    """The stream that holds a chunk's records, with their bounds in it. Plain ones stay in the file, unread."""
    if file.seek(chunk.offset + RECORD.size) + _CHUNK.size > chunk.stop:
        return file, 0, 0
    size, checksum, name_length = _CHUNK.unpack(file.read(_CHUNK.size))
    if file.tell() + name_length + 8 > chunk.stop:
        return file, 0, 0
    compression = file.read(name_length).decode()
    stored_size = int.from_bytes(file.read(8), "little")
    offset = file.tell()
    stop = min(offset + stored_size, chunk.stop)
    if not stored_size and offset < chunk.stop:
        raise ValueError("a chunk has lost its length")
    must_check = checksum and not chunk.is_torn and not chunk.is_checked
    if not compression and not must_check:
        return file, offset, stop
    content = file.read(stop - offset)
    content = inflate(content, compression, size) if compression else content
    if len(content) != size and not chunk.is_torn:
        raise ValueError(f"a chunk has {len(content)} of its {size} bytes")
    if must_check and isal_zlib.crc32(content) != checksum:
        raise ValueError("a chunk's checksum is wrong")
    chunk.is_checked = True
    return BytesIO(content), 0, len(content)
