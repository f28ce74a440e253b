"""A bag's topics as series, and the episode that some of them make."""

import math
from array import array
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.core.facts import Origin, rate
from robo_datasets.core.fields import TEXT
from robo_datasets.errors import BadEpisode
from robo_datasets.sources.series.recording import Recording, Request, Series
from robo_datasets.sources.series.rosbag.bag import Bag
from robo_datasets.sources.series.rosbag.columns import Numbers, Texts, column_for
from robo_datasets.sources.series.rosbag.film import Film
from robo_datasets.sources.series.rosbag.grid import DEFAULT_MAX_GAP, Grid, Track, clock_doubt
from robo_datasets.sources.series.rosbag.topics import Topic, topics_of
from robo_datasets.sources.series.rosbag.values import stamp_of, values_in

_WIDEST = 4096  # values a message; more are a cloud or a map


class _Times:
    """Of each of a topic's messages."""

    def __init__(self) -> None:
        self.moments, self.received, self.shown = array("q"), array("q"), array("q")


class BagRecording(Recording):
    def __init__(self, bag: Bag) -> None:
        self._bag = bag
        self._topics: dict[str, Topic] = {}  # by the path of each series
        self.series: dict[str, Series] = {}
        self.unreadable: dict[str, str] = {}
        for topic in topics_of(bag):
            self.unreadable |= topic.unreadable
            for path, series in topic.series():
                self.series[path], self._topics[path] = series, topic
        if not self.series and not self.unreadable:
            raise BadEpisode("holds no messages")
        self.texts = {key.replace("lerobot.operator_prompt", "prompt"): one for key, one in bag.container.notes.items()}
        self._apart = {key: reason for key in self.series if (reason := self._why_apart(key))}
        if self._apart.keys() == self.series.keys():  # a bag of logs has steps too
            self._apart = {key: reason for key, reason in self._apart.items() if self._topics[key].count == 1}
        self.series = dict(sorted(self.series.items(), key=lambda item: item[0] in self._apart))
        steady = [one for key, one in self.series.items() if key not in self._apart]
        rates = [one.rate for one in [one for one in steady if one.field.is_camera] or steady if one.rate]
        self.fps = rate(float(max(1, round(min(rates)))) if rates else None, Origin.STATED)

    def _why_apart(self, key: str) -> str | None:
        field, topic = self.series[key].field, self._topics[key]
        if self.series[key].is_part:
            return "part of a vector"
        if field.dtype == TEXT:
            return "text, which is read only as the task"
        if key in topic.with_nan:
            return "it holds NaN"
        if not field.is_camera and math.prod(field.shape) > _WIDEST:
            return f"more than {_WIDEST} values a message"
        is_rare = topic.rate * DEFAULT_MAX_GAP < 1 or topic.count * DEFAULT_MAX_GAP < self._bag.container.seconds
        return "too few messages for steps" if is_rare or topic.count == 1 else None

    def apart(self) -> dict[str, str]:
        return self._apart

    def further_with(self, keys: Sequence[str]) -> list[str]:
        topics, taken = {self._topics[key].name for key in keys}, {*keys, *self._apart}
        return [key for key, one in self._topics.items() if one.name in topics and key not in taken]

    def read(self, request: Request) -> Episode:
        topics = {self._topics[key].name: self._topics[key] for key in request.keys}
        columns = {
            key: column_for(self._topics[key].path, key, one.field, request.axes.get(key, one.axes))
            for key in request.keys
            if not (one := self.series[key]).field.is_camera
        }
        reels = {name: Film(one.path, one.form) for name, one in topics.items() if one.form}
        times = self._gather(topics, columns, reels, by_header=request.clock != "receipt")
        films = {name: Track(topics[name].path, np.asarray(times[name].shown)) for name in reels}
        tracks = [*films.values(), *(track for column in columns.values() for track in column.tracks())]
        tracks = tracks or [column.track for column in columns.values() if isinstance(column, Texts)]
        if not request.fps:
            raise BadEpisode("has no topic with a steady rate; pass --fps")
        max_gap = request.max_gap or DEFAULT_MAX_GAP
        grid = Grid(tracks, request.fps, max_gap)
        cameras = {
            track.topic: reels[name].camera(
                grid.held(track), partial(self._fetch, topics[name], np.asarray(times[name].received))
            )
            for name, track in films.items()
        }
        held = {key: column.on(grid) for key, column in columns.items()}
        delays = {
            topics[name].path: float(np.median(np.subtract(one.received, one.moments))) for name, one in times.items()
        }
        doubts = [
            *self._bag.container.warnings,
            clock_doubt({track.topic: delays[track.topic] for track in tracks}, max_gap),
            *(f"{name} of {key} left out" for key, column in columns.items() for name in column.unknown_names()),
        ]
        return Episode("", "", held, cameras, {}, grid.warnings | set(filter(None, doubts)), grid.counters)

    def _gather(
        self,
        topics: Mapping[str, Topic],
        columns: Mapping[str, Numbers | Texts],
        reels: Mapping[str, Film],
        *,
        by_header: bool,
    ) -> dict[str, _Times]:
        """One pass over the bag, which keeps the numbers, and of the pictures only their times."""
        times = {name: _Times() for name in topics}
        for name, received, data in self._bag.messages(topics):
            topic = topics[name]
            try:
                message = topic.decode(data)
            except BadEpisode as error:
                raise BadEpisode(f"{topic.path} {error}") from None
            moment = (by_header and stamp_of(message)) or received
            if name in reels and reels[name].add(len(times[name].moments), message):
                times[name].shown.append(moment)
            times[name].moments.append(moment)
            times[name].received.append(received)
            for value in () if topic.form else values_in(message, topic.path):
                if value.path in columns:
                    columns[value.path].add(moment, value)
        for name, topic in topics.items():
            if len(times[name].moments) < topic.count:
                raise BadEpisode(
                    f"{topic.path} has {len(times[name].moments):,} of the {topic.count:,} messages that it lists. "
                    "Copy it again; after a crash, run `ros2 bag reindex`"
                )
        return times

    def _fetch(self, topic: Topic, received: np.ndarray, places: Sequence[int]) -> Iterator[Any]:
        for data in self._bag.picked(topic.name, received, places):
            try:
                yield topic.decode(data)
            except BadEpisode as error:
                raise BadEpisode(f"{topic.path} {error}") from None
