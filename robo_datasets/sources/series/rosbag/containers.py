"""The files that messages are stored in, each behind the same few calls."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from mcap.reader import SeekingReader
from rosbags.interfaces import Connection, MessageDefinitionFormat
from rosbags.rosbag1 import Reader as Ros1Reader
from rosbags.rosbag2.reader import DirectoryReader
from rosbags.rosbag2.storage_sqlite3 import Sqlite3Reader

from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.paths import AnyPath, walk
from robo_datasets.sources.series.rosbag.definitions import Definition

_MCAP_MAGIC = b"\x89MCAP0\r\n"


class Message(NamedTuple):
    topic: str
    received: int  # in nanoseconds
    data: bytes


@dataclass(frozen=True)
class Container:
    """Its topics are those that have messages, under their names as stored.

    Attributes:
        definitions: More than one for a topic whose publishers disagree.
        counts: Of messages, as the index states them.
        messages: Of some topics, from a time of receipt on, and always in the same order.
        notes: Texts about the whole bag.
    """

    definitions: Mapping[str, set[Definition]]
    counts: Mapping[str, int]
    seconds: float
    end: int
    messages: Callable[[Collection[str], int], Iterator[Message]]
    notes: Mapping[str, str] = field(default_factory=dict)
    warnings: Collection[str] = ()


def open_container(path: AnyPath, stack: ExitStack) -> Container:
    name = path.name.lower()
    if path.is_dir():
        return _ros2_folder(path, stack)
    if name.endswith(".zstd"):
        raise BadEpisode("is a compressed part of a bag. Pass its folder, with the metadata.yaml, or run `unzstd`")
    if name.endswith(".mcap"):
        return _mcap(path, stack)
    reader = _Sqlite(path) if name.endswith(".db3") else Ros1Reader(path)  # type: ignore[arg-type]
    reader.open()
    stack.callback(reader.close)
    if isinstance(reader, Ros1Reader):
        return _of_rosbags(reader, reader.connections, _counts(reader.connections), reader.duration)
    counts = _counts(reader.connections)
    return _of_rosbags(reader, reader.connections, counts, reader.metadata.duration, warnings=_if_a_part(path))


def _if_a_part(path: AnyPath) -> list[str]:
    if not re.fullmatch(re.escape(path.parent.name) + r"_\d+\.\w+", path.name):
        return []
    return ["each part of a bag is an episode, unless its folder has a metadata.yaml, which `ros2 bag reindex` writes"]


class _Sqlite(Sqlite3Reader):
    def __init__(self, path: Any) -> None:
        # SQLite reads zeros past the end of a file, and rosbags puts the path into a URI as it is.
        with path.open("rb") as file:
            page_size = int.from_bytes(file.read(18)[16:])
        if path.stat().st_size % max(512, page_size):
            raise BadEpisode(f"{path.name} is cut short. Copy it again, or --exclude it")
        super().__init__(Path(quote(bytes(path))) if isinstance(path, Path) else path)


class _Folder(DirectoryReader):
    STORAGE_PLUGINS = {**DirectoryReader.STORAGE_PLUGINS, "sqlite3": _Sqlite}  # noqa: RUF012


def _ros2_folder(path: AnyPath, stack: ExitStack) -> Container:
    reader = _Folder(path)  # type: ignore[arg-type]
    reader.open()
    stack.callback(reader.close)
    # rosbags passes over a topic that metadata.yaml describes otherwise than its part does.
    connections = [one for part in reader.storages for one in part.connections]
    counts = _counts(connections) | _counts(reader.connections)
    parts = {re.sub(r"\.zstd$", "", file) for file in walk(path) if re.fullmatch(r"[^/]+\.(db3|mcap)(\.zstd)?", file)}
    if len(parts) > len(reader.storages):
        raise BadEpisode(
            f"has {len(parts)} parts, and its metadata.yaml lists {len(reader.storages)}. "
            "Move the others away, or run `ros2 bag reindex`"
        )
    notes = {key: text for key, text in (reader.metadata.custom or {}).items() if isinstance(text, str)}
    return _of_rosbags(reader, connections, counts, reader.metadata.duration, notes=notes)


def _counts(connections: Iterable[Connection]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for connection in connections:
        counts[connection.topic] += connection.msgcount
    return +counts


def _of_rosbags(
    reader: Any, connections: list[Connection], counts: Mapping[str, int], nanoseconds: int, **further: Any
) -> Container:
    def definition(connection: Connection) -> Definition:
        language = "ros2idl" if connection.msgdef.format == MessageDefinitionFormat.IDL else "ros2msg"
        encoding = getattr(connection.ext, "serialization_format", "ros1")
        return Definition(connection.msgtype, encoding, language, connection.msgdef.data.encode())

    def messages(topics: Collection[str], start: int) -> Iterator[Message]:
        chosen = [one for one in connections if one.topic in topics]
        return (Message(one.topic, received, data) for one, received, data in reader.messages(chosen, start))

    definitions = {topic: {definition(one) for one in connections if one.topic == topic} for topic in counts}
    return Container(
        definitions, counts, nanoseconds / 1e9, getattr(reader, "metadata", reader).end_time, messages, **further
    )


def _mcap(path: AnyPath, stack: ExitStack) -> Container:
    """Through the format's own library, since rosbags takes only the files that ROS 2 wrote."""
    file = stack.enter_context(closing(path.open("rb")))
    reader = SeekingReader(file, validate_crcs=True)
    file.seek(-len(_MCAP_MAGIC), 2)
    if file.read() != _MCAP_MAGIC:
        raise BadEpisode("is cut short, or still being recorded. Copy it again, or mend it with `mcap recover`")
    summary = reader.get_summary()
    is_indexed = bool(summary and summary.chunk_indexes)

    def records(topics: Collection[str] | None, start: int) -> Iterator[Any]:
        if is_indexed:
            yield from reader.iter_messages(topics, starting_at=start)
            return
        with path.open("rb") as own:  # it is read straight through; to sort it would be to hold it whole
            yield from SeekingReader(own).iter_messages(topics, starting_at=start, log_time_order=False)

    if summary and summary.channels and (stated := summary.statistics) and stated.channel_message_counts:
        channels = {key: (summary.schemas.get(one.schema_id), one) for key, one in summary.channels.items()}
        by_channel, first, last = stated.channel_message_counts, stated.message_start_time, stated.message_end_time
    else:
        channels, by_channel, first, last = {}, Counter(), 2**64, 0
        for schema, channel, message in records(None, 0):
            channels[channel.id] = schema, channel
            by_channel[channel.id] += 1
            first, last = min(first, message.log_time), max(last, message.log_time)
    definitions: dict[str, set[Definition]] = {}
    counts: Counter[str] = Counter()
    for key, (schema, channel) in channels.items():
        if by_channel.get(key):
            name, language, text = (schema.name, schema.encoding, schema.data) if schema else ("", "", b"")
            definitions.setdefault(channel.topic, set()).add(Definition(name, channel.message_encoding, language, text))
            counts[channel.topic] += by_channel[key]

    def messages(topics: Collection[str], start: int) -> Iterator[Message]:
        return (Message(channel.topic, one.log_time, one.data) for _, channel, one in records(topics, start))

    return Container(definitions, counts, (last - first) / 1e9, last, messages, warnings=_if_a_part(path))
