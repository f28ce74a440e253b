"""What a bag's topics hold, as far as the messages that have been looked at show it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from robo_datasets.core.fields import TEXT, Field
from robo_datasets.errors import BadEpisode
from robo_datasets.sources.series.grid import SECOND
from robo_datasets.sources.series.rosbag.containers import Message
from robo_datasets.sources.series.rosbag.definitions import Definition, decoder
from robo_datasets.sources.series.rosbag.pictures import PICTURE_TYPES, Form, form_of
from robo_datasets.sources.series.rosbag.values import Piece, Value, pieces_of, stamp_of, values_in

_LARGE = 2**20  # a value that begins so high is a time or a count, whose changes float32 would lose
# What ROS tells of itself, and not of the robot.
_LOG_TYPES = (
    "Log", "DiagnosticArray", "DiagnosticStatus", "ParameterEvent", "TopicStatistics", "MetricsMessage",
    "WriteSplitEvent", "Clock",
)  # fmt: skip


@dataclass(eq=False)
class Feed:
    """Those of a topic's messages, or of the transforms in them, that tell of one frame.

    Attributes:
        parents: The frames in which they give it.
        form: That of their pictures.
        values: The first of each, by its path, with every name of a joint that has been met.
        late: The paths, and the pairs of a path and a joint, that were not met when the topic began.
        faults: By path, why a value cannot be offered.
        stamps: With `received`, the times of the messages with which the topic began.
    """

    frame: str
    is_listed: bool
    parents: set[str] = field(default_factory=set)
    form: Form | None = None
    values: dict[str, Value] = field(default_factory=dict)
    late: set[str | tuple[str, str]] = field(default_factory=set)
    with_nan: set[str] = field(default_factory=set)
    faults: dict[str, str] = field(default_factory=dict)
    stamps: list[int] = field(default_factory=list)
    received: list[int] = field(default_factory=list)

    def learn(self, value: Value, *, is_late: bool) -> None:
        if value.content is None:
            self.faults[value.path] = "is a long list of messages without names"
            return
        if is_late and value.path not in self.values:
            self.late.add(value.path)
        first, content = self.values.setdefault(value.path, value), np.asarray(value.content)
        if content.dtype.kind == "f" and not np.isfinite(content).all():
            self.with_nan.add(value.path)
        if first.axes and value.axes:
            axes = tuple(dict.fromkeys(first.axes + value.axes))
            self.late.update((value.path, axis) for axis in axes[len(first.axes) :] if is_late)
            self.values[value.path] = first._replace(axes=axes)
        elif content.shape != np.shape(first.content) or content.dtype == object:
            self.faults[value.path] = "differs in length from message to message"


@dataclass(eq=False)
class Topic:
    name: str  # as stored
    definition: Definition
    count: int
    fault: str | None = None  # why none of it can be read
    feeds: dict[tuple[str, bool], Feed] = field(default_factory=dict)
    last_received: int = 0  # of the messages that have been looked at

    @property
    def path(self) -> str:
        return self.name.lstrip("/")

    @property
    def is_log(self) -> bool:
        return self.definition.short_type in _LOG_TYPES

    @property
    def is_static(self) -> bool:
        return self.name.rpartition("/")[2] == "tf_static"

    @property
    def has_pictures(self) -> bool:
        return self.definition.short_type in PICTURE_TYPES

    @property
    def whole_feeds(self) -> list[Feed]:
        """The feeds of whole messages, and not of the transforms listed in them."""
        return [feed for feed in self.feeds.values() if not feed.is_listed]

    def decode(self, data: bytes) -> Any:
        decode = decoder(self.definition)
        try:
            return decode(data)
        except Exception as error:
            raise BadEpisode(f"has a message that does not fit its definition ({error!s:.120})") from None

    def feed_of(self, piece: Piece) -> Feed:
        """A message that names no frame belongs to the first that the topic has."""
        if (key := (piece.frame, piece.is_listed)) not in self.feeds:
            first = None if piece.is_listed else next(iter(self.whole_feeds), None)
            if first and not piece.frame:
                return first
            nameless = self.feeds.pop(("", False)) if first and not first.frame else None
            self.feeds[key] = nameless or Feed(*key)
            self.feeds[key].frame = piece.frame
        return self.feeds[key]

    def learn(self, message: Message, *, is_late: bool) -> None:
        self.last_received = max(self.last_received, message.received)
        try:
            for piece in () if self.fault else pieces_of(self.decode(message.data)):
                self._learn(self.feed_of(piece), piece, message.received, is_late=is_late)
        except (BadEpisode, ValueError, TypeError, AttributeError) as error:
            if not is_late:  # else it fails its episode, if that uses it
                self.fault = str(error)

    def _learn(self, feed: Feed, piece: Piece, received: int, *, is_late: bool) -> None:
        feed.parents.update(filter(None, [piece.parent]))
        if not is_late:
            feed.stamps.append(stamp_of(piece.message))
            feed.received.append(received)
        if self.has_pictures:
            feed.form = feed.form or form_of(piece.message)
        else:
            for value in values_in(piece.message):
                feed.learn(value, is_late=is_late)

    def rate_of(self, feed: Feed, seconds: float) -> float:
        """The feed's rate in Hz. `seconds` is how long the bag lasts."""
        if even := _even_rate(feed.stamps) or _even_rate(feed.received):
            return even
        is_alone, span = not feed.is_listed and len(self.whole_feeds) == 1, np.ptp(feed.received or 0)
        if span and is_alone and (whole := self.last_received - feed.received[0]) > (seconds - 2) * SECOND:
            return (self.count - 1) * SECOND / whole
        if span:
            return float((len(feed.received) - 1) * SECOND / span)
        return self.count / max(seconds, 1) if is_alone and len(feed.received) == 1 < self.count else 0

    def field_of(self, value: Value, axes: tuple[str, ...]) -> Field:
        if isinstance(value.content, str):
            return Field(TEXT)
        content = np.asarray(value.content)
        is_float = content.dtype.kind == "f" or (self.definition.encoding == "json" and content.dtype != bool)
        usual = Field("float32" if is_float else content.dtype.name, (len(axes),) if axes else content.shape)
        return usual.widened() if content.itemsize == 8 and (np.abs(content) > _LARGE).any() else usual


def _even_rate(times: list[int]) -> float | None:
    """The rate, if every interval is about a whole number of periods, so that drops can be told from jitter."""
    intervals = np.diff(np.unique(times))
    if not len(intervals):
        return None
    periods = intervals / np.median(intervals)
    if np.abs(periods - np.maximum(np.rint(periods), 1)).max() > 0.25:
        return None
    return float(np.rint(periods).sum() * SECOND / intervals.sum())
