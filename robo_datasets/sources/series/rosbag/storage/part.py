"""One file of a bag, as each format's reader gives it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from robo_datasets.sources.series.rosbag.containers import Container, Message
from robo_datasets.sources.series.rosbag.definitions import Definition


class Ending(Enum):
    CLOSED = auto()  # its writer finished it
    OPEN = auto()  # its writer stopped between two records
    TORN = auto()  # it breaks off, as both a killed recorder and an interrupted copy leave a file


class Channel(NamedTuple):
    """The messages that one publisher, or several alike, sent on a topic."""

    topic: str
    definition: Definition
    messages: int


class Part(NamedTuple):
    """A file of messages.

    Attributes:
        own_metadata: Reads the copy of metadata.yaml that rosbag2 puts into each file since Iron, or else "".
        has_qos: Whether it notes its publishers' quality of service, as a file from rosbag2's recorder does.
    """

    container: Container
    ending: Ending = Ending.CLOSED
    own_metadata: Callable[[], str] = str
    has_qos: bool = False


def container_of(
    channels: Iterable[Channel], start: int, end: int, messages: Callable[[Collection[str], int], Iterator[Message]]
) -> Container:
    definitions: dict[str, set[Definition]] = {}
    counts: Counter[str] = Counter()
    for channel in channels:
        if channel.messages:
            definitions.setdefault(channel.topic, set()).add(channel.definition)
            counts[channel.topic] += channel.messages
    return Container(definitions, counts, start if counts else 0, end if counts else 0, messages)
