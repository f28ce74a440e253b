"""The series that a bag's topics offer to a profile, each under its path."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from robo_datasets.core.fields import TEXT, Field
from robo_datasets.core.profile import ParsedProfile
from robo_datasets.core.recipe import Term, leaves_of, meanings
from robo_datasets.sources.series.grid import MOMENT, SECOND
from robo_datasets.sources.series.names import term
from robo_datasets.sources.series.recording import Series
from robo_datasets.sources.series.rosbag.topics import Feed, Topic

_WIDEST = 4096  # values a message; more are a cloud or a map
_NAMED_FRAMES = 4  # in a message

LOG = "a log"
RARE = "too few messages for steps"


class Wishes:
    """What a profile names, by every path that each name may stand for."""

    def __init__(self, profile: ParsedProfile | None) -> None:
        recipes = [*profile.columns.values(), *([(profile.language,)] if profile.language else [])] if profile else []
        recipes += [profile.episodes.recipe] if profile and profile.episodes else []
        self.terms = [leaf for recipe in recipes for leaf in leaves_of(recipe) if not leaf.constant_width]
        self.terms += [Term(name.lstrip("/")) for name in (profile.cameras or {}).values()] if profile else []
        self._by_path: dict[str, list[Term]] = defaultdict(list)
        for one in self.terms:
            for path in meanings(one.name):
                self._by_path[path].append(one)

    def __contains__(self, path: str) -> bool:
        return path in self._by_path

    def picked_names(self, path: str) -> set[str] | None:
        """None unless the profile takes this series' values only by their names."""
        picks = [pick for one in self._by_path.get(path, ()) for pick in one.picks or [0]]
        return set(map(str, picks)) if picks and all(isinstance(pick, str) for pick in picks) else None


@dataclass(frozen=True, eq=False)
class Offer:
    """One value of a feed, or its pictures.

    Attributes:
        stream: The feed's own path.
        place: The value's path in its message; empty for pictures.
        is_whole_topic: Whether its path leaves out its frame, so that the topic must have no other.
        apart: Why it is read only if a profile names it, if so.
    """

    topic: Topic
    feed: Feed
    stream: str
    place: str
    series: Series
    is_whole_topic: bool
    apart: str | None


class Offers:
    """`unreadable` has what cannot be offered, each with the words that follow its path."""

    def __init__(self, topics: Iterable[Topic], wishes: Wishes, seconds: float) -> None:
        self._wishes, self._seconds = wishes, seconds
        self.by_path: dict[str, Offer] = {}
        self.unreadable: dict[str, str] = {}
        self.paths: dict[tuple[Feed, str], str] = {}  # by the feed and the value's place
        for topic in topics:
            if topic.fault:
                self.unreadable[topic.path] = topic.fault
                continue
            for feed in topic.feeds.values():
                self._add(topic, feed)

    def _add(self, topic: Topic, feed: Feed) -> None:
        is_alone = not feed.is_listed and len(topic.whole_feeds) == 1
        of_frame = f"{topic.path}/{'transforms/' * feed.is_listed}{feed.frame}"
        stream = topic.path if is_alone else of_frame
        if len(feed.parents) > 1:
            self.unreadable[stream] = several_parents(feed)
            return
        self.unreadable |= {stream + place: fault for place, fault in feed.faults.items()}
        for offer in self._offers(topic, feed, stream, is_alone=is_alone):
            self.by_path[stream + offer.place], self.paths[feed, offer.place] = offer, stream + offer.place
            plain = topic.path + offer.place
            if not (is_alone or feed.is_listed) and plain in self._wishes:
                self.unreadable[plain] = several_frames(topic, offer.place)
        if is_alone and feed.frame:  # another recording may have a further frame on this topic
            framed = {of_frame + one.place: one for one in self._offers(topic, feed, of_frame, is_alone=False)}
            self.by_path |= {path: one for path, one in framed.items() if path in self._wishes}

    def _offers(self, topic: Topic, feed: Feed, stream: str, *, is_alone: bool) -> Iterator[Offer]:
        rate = topic.rate_of(feed, self._seconds)
        for place, series in self._series(topic, feed, stream, rate):
            yield Offer(topic, feed, stream, place, series, is_alone, self._why_apart(topic, feed, place, series))

    def _series(self, topic: Topic, feed: Feed, stream: str, rate: float) -> Iterator[tuple[str, Series]]:
        if form := feed.form:
            camera = Field(
                form.dtype, form.shape, True, "" if form.encoding == "raw" else form.encoding, unit=form.unit
            )
            yield "", Series(camera, topic.count, (), rate, unstated_order=form.unstated_order)
        for place, value in feed.values.items():
            if place not in feed.faults:
                axes = value.axes
                if (picked := self._wishes.picked_names(stream + place)) and not picked.isdisjoint(axes):
                    axes = tuple(one for one in axes if one in picked or (place, one) not in feed.late)
                yield place, Series(topic.field_of(value, axes), topic.count, axes, rate, value.is_part)

    def _why_apart(self, topic: Topic, feed: Feed, place: str, series: Series) -> str | None:
        if series.is_part:
            return "part of a vector"
        if topic.is_log:
            return LOG
        if series.field.dtype == TEXT:
            return "text, which is read only as the task"
        if place in feed.with_nan:
            return "it holds NaN"
        if not series.field.is_camera and math.prod(series.field.shape) > _WIDEST:
            return f"more than {_WIDEST} values per message"
        if place in feed.late or not feed.received:
            return "it first appears late"
        moments = self._seconds * SECOND / MOMENT
        is_rare = (series.rate or 0) * MOMENT < SECOND or topic.count < moments or topic.count == 1
        return RARE if is_rare or topic.is_static else None


def several_frames(topic: Topic, place: str) -> str:
    frames = [feed.frame for feed in topic.whole_feeds][:_NAMED_FRAMES]
    path = f"{topic.path}/{frames[0]}{place}"
    return (
        f"describes several coordinate frames in turn ({', '.join(frames)}). Name one, as in "
        f"{term(path) if place else path}"
    )


def several_parents(feed: Feed) -> str:
    parents = ", ".join(sorted(feed.parents)[:_NAMED_FRAMES])
    return (
        f"gives {feed.frame} in several coordinate frames in turn ({parents}), whose numbers cannot be mixed. Leave "
        "it out"
    )
