"""A .db3 file of ROS 2. rosbags' reader passes over SQLite's log, and refuses a whole file for one undefined type."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import apsw

from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.paths import AnyPath, open_binary
from robo_datasets.sources.series.rosbag.containers import Message
from robo_datasets.sources.series.rosbag.definitions import Definition
from robo_datasets.sources.series.rosbag.storage.part import Channel, Part, container_of
from robo_datasets.sources.series.rosbag.storage.sqlite_files import connect

_HEADER_BYTES = 100


def open_sqlite(path: AnyPath, stack: ExitStack) -> Part:
    _require_whole_pages(path)
    database = connect(path, stack)
    try:
        return _part(database)
    except apsw.CorruptError:
        raise BadEpisode(
            "is cut short or damaged. Copy it again; after a crash, keep what is left with sqlite3's `.recover`"
        ) from None


def _require_whole_pages(path: AnyPath) -> None:
    """SQLite would read zeros for the rest of a last page. It does notice a page that is missing whole."""
    with open_binary(path, _HEADER_BYTES) as file:
        header = file.read(_HEADER_BYTES)
    if not header.startswith(b"SQLite format 3"):
        raise ValueError("it does not begin as an SQLite database does")
    if path.stat().st_size % max(512, int.from_bytes(header[16:18])):
        raise BadEpisode("is cut short. Copy it again, or --exclude it")


def _rows(database: apsw.Connection, query: str) -> list[Any]:
    return database.execute(query).fetchall()


def _part(database: apsw.Connection) -> Part:
    # Each release of rosbag2 has added tables and columns.
    tables = {name for (name,) in _rows(database, "SELECT name FROM sqlite_master WHERE type = 'table'")}
    if not {"topics", "messages"} <= tables:
        raise ValueError("it has no tables of topics and messages")
    columns = {name for (name,) in _rows(database, "SELECT name FROM pragma_table_info('topics')")}
    qos = "coalesce(offered_qos_profiles, '')" if "offered_qos_profiles" in columns else "''"
    topics = _rows(database, f"SELECT id, name, type, serialization_format, {qos} FROM topics")
    texts = {}
    if "message_definitions" in tables:
        query = "SELECT topic_type, encoding, CAST(encoded_message_definition AS BLOB) FROM message_definitions"
        texts = {name: (language, text) for name, language, text in _rows(database, query) if text}
    spans = _rows(database, "SELECT topic_id, count(*), min(timestamp), max(timestamp) FROM messages GROUP BY topic_id")
    counts = {key: count for key, count, _, _ in spans}
    channels = []
    for key, topic, name, encoding, _ in topics:
        definition = Definition(name, encoding, *texts.get(name, ("ros2msg", b"")))
        channels.append(Channel(topic, definition, counts.get(key, 0)))

    def messages(wanted: Collection[str], start: int) -> Iterator[Message]:
        names = {int(key): topic for key, topic, *_ in topics if topic in wanted}
        query = (
            "SELECT topic_id, timestamp, data FROM messages "
            f"WHERE topic_id IN ({','.join(map(str, names))}) AND timestamp >= ? ORDER BY timestamp, id"
        )
        return (Message(names[key], received, data) for key, received, data in database.execute(query, (start,)))

    start, end = min((row[2] for row in spans), default=0), max((row[3] for row in spans), default=0)
    return Part(
        container_of(channels, start, end, messages),
        own_metadata=partial(_own_metadata, database) if "metadata" in tables else str,
        has_qos=any("durability" in profiles for *_, profiles in topics),
    )


def _own_metadata(database: apsw.Connection) -> str:
    return "".join(text for (text,) in _rows(database, "SELECT metadata FROM metadata ORDER BY id LIMIT 1"))
