"""One pass over a bag, which keeps the numbers and the texts that are wanted, and of the pictures only their times."""

from array import array
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import TEXT
from robo_datasets.core.timing import Timing
from robo_datasets.errors import BadEpisode
from robo_datasets.sources.series.cut_grid import deciding_keys, grid_for, only_decides
from robo_datasets.sources.series.recording import Request
from robo_datasets.sources.series.rosbag.bag import Bag
from robo_datasets.sources.series.rosbag.clocks import Messages, times_of
from robo_datasets.sources.series.rosbag.columns import Numbers, Texts
from robo_datasets.sources.series.rosbag.film import NO_KEYFRAME, Film
from robo_datasets.sources.series.rosbag.offers import Offer, several_frames, several_parents
from robo_datasets.sources.series.rosbag.topics import Feed, Topic
from robo_datasets.sources.series.rosbag.values import Piece, pieces_of, stamp_of, stops_trajectory, values_in


class _Gathered:
    """What is kept of one feed. Its columns go by the places of their values in a message."""

    def __init__(self, offer: Offer, timing: Timing, *, is_signal: bool) -> None:
        self.offer, self._timing, self._is_held = offer, timing, is_signal or offer.topic.is_log
        self.columns: dict[str, Numbers | Texts] = {}
        self.film = Film(offer.stream, offer.feed.form) if offer.feed.form else None
        self._stamps, self._received = array("q"), array("q")

    def add(self, piece: Piece, place: int, received: int) -> None:
        """`place` is that of its message among the topic's."""
        if piece.parent and piece.parent not in (feed := self.offer.feed).parents:
            feed.parents.add(piece.parent)
            if len(feed.parents) > 1:
                raise BadEpisode(several_parents(feed))
        if self.film and not self.film.add(place, piece.message):
            return
        for value in () if self.film else values_in(piece.message):
            if column := self.columns.get(value.path):
                column.add(len(self._stamps), value)
        if stops_trajectory(piece.message):
            for column in self.columns.values():
                if isinstance(column, Numbers):
                    column.stop(len(self._stamps))
        self._stamps.append(0 if self.offer.topic.is_static else stamp_of(piece.message))
        self._received.append(received)

    def track_of(self, numbers: np.ndarray | slice = slice(None)) -> Messages:
        topic, stream = self.offer.topic, self.offer.stream
        if self.film and not self._received:
            raise BadEpisode(f"{stream} {NO_KEYFRAME}")
        return Messages(
            stream=stream,
            is_camera=self.film is not None,
            is_held=self._is_held or any(self._timing.holds(stream + place) for place in ("", *self.columns)),
            is_timeless=topic.is_static,
            stamps=np.asarray(self._stamps)[numbers],
            received=np.asarray(self._received)[numbers],
        )


class Reading:
    """Reads some offers, by their paths. `needed` has the names of the values that count, where not all do."""

    def __init__(
        self, bag: Bag, offers: Mapping[str, Offer], request: Request, needed: Mapping[str, Collection[str] | None]
    ) -> None:
        self._bag, self._offers = bag, offers
        self._feeds: dict[Feed, _Gathered] = {}
        self._columns: dict[str, Numbers | Texts] = {}
        for path, offer in offers.items():
            if offer.feed not in self._feeds:
                paths = [other for other, one in offers.items() if one.feed == offer.feed]
                self._feeds[offer.feed] = _Gathered(offer, request.timing, is_signal=only_decides(paths, request))
            if not (gathered := self._feeds[offer.feed]).film:
                series = offer.series
                axes = request.axes.get(path, series.axes)
                column = Texts() if series.field.dtype == TEXT else Numbers(path, series.field, axes, needed.get(path))
                self._columns[path] = gathered.columns.setdefault(offer.place, column)
        self._received = self._gather({offer.topic.name: offer.topic for offer in offers.values()})
        self.tracks = {path: self._tracks_of(path) for path in offers}
        tracks = [track for own in self.tracks.values() for track in own]
        if not request.fps:
            raise BadEpisode("has no topic with a steady rate; pass --fps")
        if poses := [key for key in deciding_keys(request) if key not in self._columns]:
            raise BadEpisode(f'{poses[0]} cannot be used under "episodes" in the profile; name a field of a topic')
        sent = {key: self._columns[key].as_sent() for key in deciding_keys(request)}
        self.grid = grid_for(times_of(tracks, request.timing.clock), request, sent)

    def _tracks_of(self, path: str) -> list[Messages]:
        track_of = self._feeds[self._offers[path].feed].track_of
        return self._columns[path].tracks(track_of) if path in self._columns else [track_of()]

    def _gather(self, topics: Mapping[str, Topic]) -> dict[str, np.ndarray]:
        """Returns when each topic's messages were received."""
        times = {name: array("q") for name in topics}
        for name, received, data in self._bag.messages(topics):
            topic = topics[name]
            try:
                for piece in pieces_of(topic.decode(data)):
                    if gathered := self._feeds.get(topic.feed_of(piece)):
                        gathered.add(piece, len(times[name]), received)
            except (BadEpisode, ValueError) as error:
                cause = str(error)
                raise BadEpisode(cause if cause.startswith(topic.path) else f"{topic.path} {cause}") from None
            times[name].append(received)
        for name, topic in topics.items():
            if len(times[name]) < topic.count:
                raise BadEpisode(
                    f"{topic.path} has {len(times[name]):,} of the {topic.count:,} messages that it lists. "
                    "Copy it again; after a crash, run `ros2 bag reindex`"
                )
        for offer in self._offers.values():
            if offer.is_whole_topic and len(offer.topic.whole_feeds) > 1:
                raise BadEpisode(f"{offer.topic.path} {several_frames(offer.topic, offer.place)}")
        return {name: np.asarray(one) for name, one in times.items()}

    def needed_axes(self) -> dict[str, dict[str, int]]:
        """The place of each named value that is needed, by its series' path and its name."""
        numbers = {path: one for path, one in self._columns.items() if isinstance(one, Numbers) and one.axes}
        return {path: {axis: one.axes.index(axis) for axis in one.needed} for path, one in numbers.items()}

    def episode(self) -> Episode:
        grid, cameras = self.grid, {}
        for path, offer in self._offers.items():
            if film := self._feeds[offer.feed].film:
                fetch = partial(_fetch, self._bag, offer.topic, self._received[offer.topic.name])
                cameras[path] = film.camera(grid.places(*self.tracks[path]), fetch)
        columns = {path: column.on(grid) for path, column in self._columns.items()}
        doubts = {f"{name} of {path} left out" for path, one in self._columns.items() for name in one.unknown_names()}
        doubts |= {one.film.doubt for one in self._feeds.values() if one.film and one.film.doubt}
        counters = grid.counters.copy()
        for track in (one for own in self.tracks.values() for one in own):
            if track.stamps.any() and not np.array_equal(grid.times[track], track.stamps):
                counters[track.stream, "timed by receipt"] = len(track.stamps)
        warnings = {*self._bag.container.warnings, *grid.warnings, *doubts}
        return Episode("", "", columns, cameras, {}, warnings, counters, grid.bookkeeping)


def _fetch(bag: Bag, topic: Topic, received: np.ndarray, places: Sequence[int]) -> Iterator[Any]:
    for data in bag.picked(topic.name, received, places):
        try:
            yield topic.decode(data)
        except BadEpisode as error:
            raise BadEpisode(f"{topic.path} {error}") from None
