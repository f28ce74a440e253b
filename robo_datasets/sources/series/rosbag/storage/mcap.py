"""An MCAP file, from ROS 2 or from any other writer."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import IO

from mcap.opcode import Opcode
from mcap.records import Metadata

from robo_datasets.sources.series.rosbag.containers import Message
from robo_datasets.sources.series.rosbag.definitions import Definition
from robo_datasets.sources.series.rosbag.storage.chunks import in_time_order
from robo_datasets.sources.series.rosbag.storage.mcap_contents import contents_of
from robo_datasets.sources.series.rosbag.storage.mcap_records import MAGIC, MESSAGE, RECORD, Stretch, parsed, records_in
from robo_datasets.sources.series.rosbag.storage.part import Channel, Part, container_of


def open_mcap(file: IO[bytes]) -> Part:
    if file.read(len(MAGIC)) != MAGIC:
        raise ValueError("it does not begin as an MCAP file does")
    contents = contents_of(file)
    stretches = sorted(contents.stretches, key=lambda one: (one.start, one.offset))
    channels = []
    for key, one in contents.channels.items():
        schema = contents.schemas.get(one.schema_id)
        name, language, text = (schema.name, schema.encoding, schema.data) if schema else ("", "", b"")
        definition = Definition(name, one.message_encoding, language, text)
        channels.append(Channel(one.topic, definition, contents.counts[key]))

    def messages(topics: Collection[str], start: int) -> Iterator[Message]:
        wanted = {key: one.topic for key, one in contents.channels.items() if one.topic in topics}
        return in_time_order(
            (one.start, _messages_in(file, one, wanted, start))
            for one in stretches
            if one.end >= start and not (one.channels and wanted.keys().isdisjoint(one.channels))
        )

    dated = [one for one in stretches if one.channels or one.end]  # a chunk without messages has zeros for its times
    start, end = min((one.start for one in dated), default=0), max((one.end for one in dated), default=0)
    return Part(
        container_of(channels, start, end, messages),
        contents.ending,
        partial(_own_metadata, file, contents.metadata_offsets),
        has_qos=any("durability" in one.metadata.get("offered_qos_profiles", "") for one in contents.channels.values()),
    )


def _messages_in(file: IO[bytes], stretch: Stretch, topics: Mapping[int, str], start: int) -> Iterator[Message]:
    for opcode, stream, length in records_in(file, stretch):
        if opcode == Opcode.MESSAGE:
            channel, received = MESSAGE.unpack(stream.read(MESSAGE.size))
            if channel in topics and received >= start:
                yield Message(topics[channel], received, stream.read(length - MESSAGE.size))


def _own_metadata(file: IO[bytes], offsets: list[int]) -> str:
    for offset in offsets:
        file.seek(offset)
        _, length = RECORD.unpack(file.read(RECORD.size))
        record: Metadata = parsed(Metadata, file, length)
        if record.name == "rosbag2" and "serialized_metadata" in record.metadata:
            return record.metadata["serialized_metadata"]
    return ""
