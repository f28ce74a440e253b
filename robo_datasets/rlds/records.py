"""TFRecord framing: a length, its checksum, the data, its checksum."""

import struct
from collections.abc import Sequence
from typing import IO

import google_crc32c
import numpy as np

from robo_datasets.errors import BadEpisode
from robo_datasets.io.limits import MAX_RECORD_BYTES
from robo_datasets.io.media.jpeg import Bytes

HEADER_BYTES, FOOTER_BYTES = 12, 4


def _checksum(chunks: Sequence[Bytes]) -> bytes:
    crc = 0
    for chunk in chunks:
        crc = google_crc32c.extend(crc, chunk)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def write_record(file: IO[bytes], chunks: Sequence[Bytes]) -> bytes:
    """Writes the chunks as one record without joining them, and returns its checksum."""
    size = sum(map(len, chunks))
    if size > MAX_RECORD_BYTES:
        raise BadEpisode(
            f"would need a record of {size} bytes, and one record holds {MAX_RECORD_BYTES}. "
            "Use --picture-format jpeg, --resize or --cameras, or export straight from the raw folder"
        )
    length, checksum = struct.pack("<Q", size), _checksum(chunks)
    file.writelines([length + _checksum([length]), *chunks, checksum])
    return checksum


def read_length(file: IO[bytes]) -> int | None:
    """The length of the record that starts here; None at the end of the file."""
    header = file.read(HEADER_BYTES)
    if not header:
        return None
    if len(header) < HEADER_BYTES:
        raise BadEpisode("the shard is cut short inside a record's header")
    if header[8:] != _checksum([header[:8]]):
        raise BadEpisode("a record's length fails its checksum: the shard is damaged, or is not a TFRecord file")
    length = int.from_bytes(header[:8], "little")
    if length > MAX_RECORD_BYTES:
        raise BadEpisode(f"a record claims {length} bytes; the limit is {MAX_RECORD_BYTES}")
    return length


def read_record(file: IO[bytes]) -> memoryview | None:
    """The record that starts here, checked; None at the end of the file."""
    length = read_length(file)
    if length is None:
        return None
    # numpy asks for huge pages, which spares a large record most of its page faults.
    data = np.empty(length + FOOTER_BYTES, np.uint8).data
    found = file.readinto(data)  # type: ignore[attr-defined]
    if found < len(data):
        raise BadEpisode(f"the shard is cut short: a record has {found} of its {len(data)} bytes")
    if data[length:] != _checksum([data[:length]]):
        raise BadEpisode("the record fails its checksum: the shard is damaged")
    return data[:length]


class Shard:
    """Random access to a file's records, by hopping from header to header."""

    def __init__(self, file: IO[bytes], offsets: list[int]) -> None:
        self._file = file
        self._offsets = offsets  # starts as [0]; the caller may keep it to spare the hops next time

    def read(self, index: int) -> memoryview | None:
        while len(self._offsets) <= index:
            known = len(self._offsets)
            self._file.seek(start := self._offsets[known - 1])
            if (length := read_length(self._file)) is None:
                return None
            self._offsets[known : known + 1] = [start + HEADER_BYTES + length + FOOTER_BYTES]
        self._file.seek(self._offsets[index])
        return read_record(self._file)

    def offset_of(self, index: int) -> int:
        """Where the data of a record begins in the file. The record must have been read."""
        return self._offsets[index] + HEADER_BYTES

    def is_at_end(self) -> bool:
        """Whether nothing follows the record that was read last."""
        return not self._file.read(1)
