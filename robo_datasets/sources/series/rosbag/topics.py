"""What a bag's topics hold, going by the first second of each."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from robo_datasets.core.fields import TEXT, Field
from robo_datasets.errors import BadEpisode
from robo_datasets.sources.series.recording import Series
from robo_datasets.sources.series.rosbag.bag import Bag
from robo_datasets.sources.series.rosbag.containers import Message
from robo_datasets.sources.series.rosbag.definitions import Definition, decoder
from robo_datasets.sources.series.rosbag.pictures import PICTURE_TYPES, Form, form_of
from robo_datasets.sources.series.rosbag.values import Value, stamp_of, values_in

_SECOND = 10**9
_LARGE = 2**20  # a value that begins so high is a time or a count, whose changes float32 would lose


@dataclass
class Topic:
    name: str  # as stored
    definition: Definition
    count: int
    form: Form | None = None  # of its pictures
    rate: float = 0.0
    values: dict[str, Value] = field(default_factory=dict)  # the first of each, with every name that has been met
    with_nan: set[str] = field(default_factory=set)
    unreadable: dict[str, str] = field(default_factory=dict)

    @property
    def path(self) -> str:
        return self.name.lstrip("/")

    def decode(self, data: bytes) -> Any:
        decode = decoder(self.definition)
        try:
            return decode(data)
        except Exception as error:
            raise BadEpisode(f"has a message that does not fit its definition ({error!s:.120})") from None

    def learn(self, message: Any) -> None:
        if self.definition.short_type in PICTURE_TYPES:
            self.form = self.form or form_of(message)
            return
        for value in values_in(message, self.path):
            first, content = self.values.setdefault(value.path, value), np.asarray(value.content)
            if content.dtype.kind == "f" and not np.isfinite(content).all():
                self.with_nan.add(value.path)
            if first.axes and value.axes:
                self.values[value.path] = first._replace(axes=tuple(dict.fromkeys(first.axes + value.axes)))
            elif content.shape != np.shape(first.content) or content.dtype == object:
                self.unreadable[value.path] = "differs in length from message to message"

    def series(self) -> Iterator[tuple[str, Series]]:
        if self.form:
            encoding = "" if self.form.encoding == "raw" else self.form.encoding
            camera = Field(self.form.dtype, self.form.shape, True, encoding, unit=self.form.unit)
            yield self.path, Series(camera, self.count, (), self.rate, unstated_order=self.form.unstated_order)
        for path, value in self.values.items():
            if path not in self.unreadable:
                yield path, Series(self._field(value), self.count, value.axes, self.rate, value.is_part)

    def _field(self, value: Value) -> Field:
        if isinstance(value.content, str):
            return Field(TEXT)
        content = np.asarray(value.content)
        is_float = content.dtype.kind == "f" or (self.definition.encoding == "json" and content.dtype != bool)
        usual = Field(
            "float32" if is_float else content.dtype.name, (len(value.axes),) if value.axes else content.shape
        )
        return usual.widened() if content.itemsize == 8 and (np.abs(content) > _LARGE).any() else usual


def topics_of(bag: Bag) -> list[Topic]:
    topics: dict[str, Topic] = {}
    for name, definitions in sorted(bag.container.definitions.items()):
        # Two releases of a type may differ in their comments. Its longest definition is as good as any.
        definition = max(definitions, key=lambda one: (len(one.text), one), default=Definition("", "", "", b""))
        topics[name] = topic = Topic(name, definition, bag.container.counts[name])
        if len(types := sorted({one.type for one in definitions})) != 1:
            topic.unreadable[topic.path] = (
                f"has messages of several types: {types}" if types else "has lost its messages"
            )
    waiting = {name: topic for name, topic in topics.items() if not topic.unreadable}
    while waiting:
        done = _look_at_a_second(bag, waiting)
        waiting = {name: topic for name, topic in waiting.items() if name not in done}
    return list(topics.values())


def _look_at_a_second(bag: Bag, topics: dict[str, Topic]) -> set[str]:
    """From the first message of any of them. Returns those that began early enough in it to have shown themselves."""
    moments: dict[str, list[int]] = {}
    start = None
    for message in bag.messages(topics):
        start = message.received if start is None else start
        if message.received - start > _SECOND:
            break
        if message.topic in moments or message.received - start <= _SECOND / 2:
            moments.setdefault(message.topic, []).append(_learn(topics[message.topic], message))
    if not moments:
        for topic in topics.values():
            topic.unreadable[topic.path] = "has lost its messages"
        return set(topics)
    for name, times in moments.items():
        periods, topic = np.diff(np.unique(times)), topics[name]
        if len(periods):
            topic.rate = _SECOND / float(np.median(periods))
        elif len(times) == 1 and topic.count > 1:
            topic.rate = topic.count / max(bag.container.seconds, 1)
    return set(moments)


def _learn(topic: Topic, message: Message) -> int:
    """Returns the message's moment."""
    if topic.path not in topic.unreadable:
        try:
            topic.learn(decoded := topic.decode(message.data))
            return stamp_of(decoded) or message.received
        except (BadEpisode, ValueError, TypeError, AttributeError) as error:
            topic.form, topic.values, topic.unreadable = None, {}, {topic.path: str(error)}
    return message.received
