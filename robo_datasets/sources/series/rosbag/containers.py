"""What every kind of bag offers, whichever files its messages are stored in."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from robo_datasets.sources.series.rosbag.definitions import Definition


class Message(NamedTuple):
    topic: str
    received: int  # in nanoseconds
    data: bytes


@dataclass(frozen=True)
class Container:
    """Its topics are those that have messages, under their names as stored.

    Attributes:
        definitions: More than one for a topic whose publishers disagree, and none for one that has lost its messages.
        counts: How many messages each topic should have: the most that an index or metadata.yaml states.
        start: The first time of receipt, in nanoseconds. It is 0 in a bag without messages, and so is `end`.
        end: The last time of receipt.
        messages: Of some topics, from a time of receipt on, and always in the same order.
        notes: Texts about the whole bag.
        warnings: One if the recorder never closed the bag, so that nothing tells where it should end.
    """

    definitions: Mapping[str, set[Definition]]
    counts: Mapping[str, int]
    start: int
    end: int
    messages: Callable[[Collection[str], int], Iterator[Message]]
    notes: Mapping[str, str] = field(default_factory=dict)
    warnings: Collection[str] = ()

    @property
    def seconds(self) -> float:
        return (self.end - self.start) / 1e9
