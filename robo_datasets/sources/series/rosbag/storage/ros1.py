"""A ROS 1 bag: by its index, or else by one pass over its chunks."""

import os
import struct
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from io import BytesIO
from typing import BinaryIO, NamedTuple, cast

from rosbags.rosbag1 import Reader, ReaderError
from rosbags.rosbag1.reader import Header, RecordType, normalize
from rosbags.typesys.msg import normalize_msgtype

from robo_datasets.errors import BadEpisode
from robo_datasets.io.limits import MAX_RECORD_BYTES
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.sources.series.rosbag.containers import Container, Message
from robo_datasets.sources.series.rosbag.definitions import Definition
from robo_datasets.sources.series.rosbag.storage.chunks import in_time_order, written_size
from robo_datasets.sources.series.rosbag.storage.compression import inflate
from robo_datasets.sources.series.rosbag.storage.part import Channel, Ending, Part, container_of

_MAGIC = b"#ROSBAG V2.0\n"


def open_ros1(path: AnyPath, stack: ExitStack) -> Part:
    file = cast(BinaryIO, stack.enter_context(path.open("rb")))
    if file.read(len(_MAGIC)) != _MAGIC:
        raise ValueError("it does not begin as a ROS 1 bag of version 2.0 does")
    header, size = Header.read(file, RecordType.BAGHEADER), file.seek(0, os.SEEK_END)
    if header.get("encryptor"):
        raise BadEpisode("is encrypted. Run `rosbag decrypt` on it")
    index_offset = header.get_uint64("index_pos")
    if not index_offset:  # the recorder fills it in when it closes the bag
        return Part(_scan(file, written_size(file), is_closed=False), Ending.OPEN)
    if index_offset > size:
        raise BadEpisode(
            f"is not a readable bag (it is cut short at {size:,} bytes, and its messages end at {index_offset:,}). "
            "Copy it again, or keep what is left with `rosbag reindex`"
        )
    with suppress(ReaderError, AssertionError, struct.error, ValueError):  # rosbags' faults of a damaged index
        return Part(_by_index(path, stack))
    return Part(_scan(file, index_offset, is_closed=True))


def _definition(name: str, text: bytes) -> Definition:
    return Definition(normalize_msgtype(name), "ros1", "ros2msg", text)


def _by_index(path: AnyPath, stack: ExitStack) -> Container:
    reader = stack.enter_context(Reader(path))  # type: ignore[arg-type]

    def messages(topics: Collection[str], start: int) -> Iterator[Message]:
        if chosen := [one for one in reader.connections if one.topic in topics]:  # to rosbags, none means all
            yield from (Message(one.topic, received, data) for one, received, data in reader.messages(chosen, start))

    channels = []
    for one in reader.connections:
        definition = _definition(one.msgtype, one.msgdef.data.encode())
        channels.append(Channel(one.topic, definition, one.msgcount))
    return container_of(channels, reader.start_time, reader.end_time - 1, messages)


class _Record(NamedTuple):
    header: Header
    offset: int  # of its data
    stop: int


@dataclass
class _Chunk:
    record: _Record
    is_torn: bool  # whether the file ends within it
    start: int = 2**64
    end: int = 0
    connections: Collection[int] = ()


def _records(stream: BinaryIO, offset: int, stop: int) -> Iterator[_Record]:
    """The records whose header is whole. The last one's data may end after `stop`."""
    while offset + 4 <= stop:
        stream.seek(offset)
        data_offset = offset + 4 + int.from_bytes(stream.read(4), "little") + 4
        if data_offset > stop:
            return
        stream.seek(offset)
        header = Header.read(stream)
        offset = data_offset + int.from_bytes(stream.read(4), "little")
        yield _Record(header, data_offset, offset)


def _chunks(file: BinaryIO, size: int, *, is_closed: bool) -> Iterator[_Chunk]:
    reached = 0
    for record in _records(file, len(_MAGIC), size):
        reached = record.stop
        if record.header.get_uint8("op") != RecordType.CHUNK:
            continue
        # A recorder writes zeros for a chunk's sizes, and mends them once the chunk is full.
        if not is_closed and (record.stop == record.offset or record.stop > size):
            yield _Chunk(record._replace(stop=size), is_torn=True)
            return
        yield _Chunk(record, is_torn=False)
    if is_closed and reached != size:
        raise ValueError("its chunks do not lead to its index")


def _records_in(file: BinaryIO, chunk: _Chunk) -> Iterator[tuple[Header, bytes]]:
    header, offset, stop = chunk.record
    file.seek(offset)
    content, compression = file.read(stop - offset), header.get_string("compression")
    if compression != "none":
        content = inflate(content, compression, header.get_uint32("size") or MAX_RECORD_BYTES)
    reached = 0
    for record in _records(BytesIO(content), 0, len(content)):
        if record.stop <= len(content):
            reached = record.stop
            yield record.header, content[record.offset : record.stop]
    if reached != header.get_uint32("size") and not chunk.is_torn:
        raise ValueError("a chunk's records do not fill it")


def _scan(file: BinaryIO, size: int, *, is_closed: bool) -> Container:
    chunks = list(_chunks(file, size, is_closed=is_closed))
    channels: dict[int, Channel] = {}
    counts: Counter[int] = Counter()
    for chunk in chunks:
        connections = []
        for header, data in _records_in(file, chunk):
            if header.get_uint8("op") == RecordType.CONNECTION:
                channels[header.get_uint32("conn")] = _channel(header, data)
            elif header.get_uint8("op") == RecordType.MSGDATA:
                connections.append(header.get_uint32("conn"))
                received = header.get_time("time")
                chunk.start, chunk.end = min(chunk.start, received), max(chunk.end, received)
        chunk.connections = set(connections)
        counts.update(connections)
    if not counts.keys() <= channels.keys():
        raise ValueError("it has messages of a connection that it does not describe")
    chunks.sort(key=lambda one: one.start)

    def messages(topics: Collection[str], start: int) -> Iterator[Message]:
        wanted = {key: one.topic for key, one in channels.items() if one.topic in topics}
        return in_time_order(
            (one.start, _messages_in(file, one, wanted, start))
            for one in chunks
            if one.end >= start and not wanted.keys().isdisjoint(one.connections)
        )

    start, end = min((one.start for one in chunks), default=0), max((one.end for one in chunks), default=0)
    return container_of((one._replace(messages=counts[key]) for key, one in channels.items()), start, end, messages)


def _channel(header: Header, data: bytes) -> Channel:
    details = Header.read(BytesIO(len(data).to_bytes(4, "little") + data))
    definition = _definition(details.get_string("type"), details["message_definition"])
    return Channel(normalize(header.get_string("topic")), definition, 0)


def _messages_in(file: BinaryIO, chunk: _Chunk, topics: Mapping[int, str], start: int) -> Iterator[Message]:
    for header, data in _records_in(file, chunk):
        if header.get_uint8("op") == RecordType.MSGDATA:
            connection, received = header.get_uint32("conn"), header.get_time("time")
            if connection in topics and received >= start:
                yield Message(topics[connection], received, data)
