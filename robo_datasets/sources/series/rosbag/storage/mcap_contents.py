"""What an MCAP file holds and where: from its summary, or else from one pass over its records."""

import os
import struct
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO
from typing import IO

from isal import isal_zlib
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.records import Channel, ChunkIndex, MetadataIndex, Schema, Statistics

from robo_datasets.sources.series.rosbag.storage.chunks import written_size
from robo_datasets.sources.series.rosbag.storage.mcap_records import (
    MAGIC,
    MESSAGE,
    RECORD,
    Stretch,
    parsed,
    records,
    records_in,
)
from robo_datasets.sources.series.rosbag.storage.part import Ending

_FOOTER = struct.Struct("<9xQ8xI8s")  # where the summary begins, its checksum, and the magic bytes
_UNCHECKED_BYTES = 4 + len(MAGIC)  # the summary's checksum covers the footer up to itself
_STRETCH_BYTES = 2**20


@dataclass
class Contents:
    schemas: dict[int, Schema] = field(default_factory=dict)
    channels: dict[int, Channel] = field(default_factory=dict)
    counts: Counter[int] = field(default_factory=Counter)  # of each channel's messages
    stretches: list[Stretch] = field(default_factory=list)
    metadata_offsets: list[int] = field(default_factory=list)
    ending: Ending = Ending.CLOSED
    is_indexed: bool = False  # whether the summary tells all of this

    def note_description(self, opcode: int, stream: IO[bytes], length: int) -> None:
        if opcode == Opcode.SCHEMA:
            schema = parsed(Schema, stream, length)
            self.schemas[schema.id] = schema
        elif opcode == Opcode.CHANNEL:
            channel = parsed(Channel, stream, length)
            self.channels[channel.id] = channel


def contents_of(file: IO[bytes]) -> Contents:
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - _FOOTER.size))
    summary_start, checksum, magic = _FOOTER.unpack(file.read().rjust(_FOOTER.size))
    has_footer = magic == MAGIC and size > _FOOTER.size
    summary = Contents()
    if has_footer and 0 < summary_start < size:
        with suppress(ValueError, struct.error, McapError):  # a damaged summary is as good as none
            summary = _summary(file, summary_start, checksum)
    if summary.is_indexed:
        return summary
    found = _scan(file, size if has_footer else written_size(file))
    if has_footer and found.ending != Ending.CLOSED:
        raise ValueError("its records do not lead to its end")
    if not has_footer and found.ending == Ending.CLOSED:  # it ends within its summary
        found.ending = Ending.TORN
    found.schemas, found.channels = summary.schemas | found.schemas, summary.channels | found.channels
    found.counts |= summary.counts
    if not found.counts.keys() <= found.channels.keys():
        raise ValueError("it has messages of a channel that it does not describe")
    return found


def _summary(file: IO[bytes], offset: int, checksum: int) -> Contents:
    file.seek(offset)
    content = file.read()
    if checksum and isal_zlib.crc32(content[:-_UNCHECKED_BYTES]) != checksum:
        raise ValueError("the summary's checksum is wrong")
    summary, stream, chunk_count = Contents(), BytesIO(content), None
    for opcode, begin, end in records(stream, 0, len(content) - _FOOTER.size):
        if end > len(content):
            raise ValueError("the summary's records do not lead to its end")
        summary.note_description(opcode, stream, end - begin)
        if opcode == Opcode.CHUNK_INDEX:
            summary.stretches.append(_indexed_chunk(parsed(ChunkIndex, stream, end - begin)))
        elif opcode == Opcode.METADATA_INDEX:
            summary.metadata_offsets.append(parsed(MetadataIndex, stream, end - begin).offset)
        elif opcode == Opcode.STATISTICS:
            statistics = parsed(Statistics, stream, end - begin)
            summary.counts, chunk_count = +Counter(statistics.channel_message_counts), statistics.chunk_count
    channels = [summary.channels.get(key) for key in summary.counts]
    is_described = all(one and (not one.schema_id or one.schema_id in summary.schemas) for one in channels)
    summary.is_indexed = bool(channels and is_described and summary.stretches and len(summary.stretches) == chunk_count)
    return summary


def _indexed_chunk(index: ChunkIndex) -> Stretch:
    offset, start, end = index.chunk_start_offset, index.message_start_time, index.message_end_time
    return Stretch(offset, offset + index.chunk_length, True, start, end, tuple(index.message_index_offsets))


def _scan(file: IO[bytes], size: int) -> Contents:
    found, reached = Contents(), len(MAGIC)
    for opcode, begin, reached in records(file, len(MAGIC), size):
        offset, stop = begin - RECORD.size, min(reached, size)
        if opcode in (Opcode.DATA_END, Opcode.FOOTER):
            break
        if opcode == Opcode.CHUNK:
            found.stretches.append(Stretch(offset, stop, is_chunk=True))
        elif opcode == Opcode.METADATA and reached <= size:
            found.metadata_offsets.append(offset)
        elif opcode in (Opcode.MESSAGE, Opcode.CHANNEL, Opcode.SCHEMA):
            last = found.stretches[-1] if found.stretches else None
            if last and not last.is_chunk and last.stop == offset and offset - last.offset < _STRETCH_BYTES:
                last.stop = stop
            else:
                found.stretches.append(Stretch(offset, stop, is_chunk=False))
    else:
        found.ending = Ending.OPEN if reached == size else Ending.TORN
    if found.stretches and reached > size:
        found.stretches[-1].is_torn = found.stretches[-1].stop == size
    for stretch in found.stretches:
        _look_into(file, stretch, found)
    found.stretches = [stretch for stretch in found.stretches if stretch.channels]
    return found


def _look_into(file: IO[bytes], stretch: Stretch, found: Contents) -> None:
    """Notes the stretch's schemas, channels and whole messages."""
    counts: Counter[int] = Counter()
    for opcode, stream, length in records_in(file, stretch):
        if opcode == Opcode.MESSAGE:
            channel, received = MESSAGE.unpack(stream.read(MESSAGE.size))
            counts[channel] += 1
            stretch.start, stretch.end = min(stretch.start, received), max(stretch.end, received)
        else:
            found.note_description(opcode, stream, length)
    stretch.channels = tuple(counts)
    found.counts.update(counts)
