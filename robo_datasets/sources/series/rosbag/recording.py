"""A bag as a profile sees it: its topics' series, the poses that it asks for, and the episode that some make."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from robo_datasets.core.cutting import parts_noted_in
from robo_datasets.core.episode import Episode
from robo_datasets.core.facts import Fact, Origin, known_spaces
from robo_datasets.core.fields import Field
from robo_datasets.core.profile import ParsedProfile
from robo_datasets.core.recipe import Term, frames_of, meanings
from robo_datasets.core.space import Space
from robo_datasets.core.timing import lies_in
from robo_datasets.errors import BadEpisode
from robo_datasets.sources.series.recording import Readings, Recording, Request, Series
from robo_datasets.sources.series.rosbag.bag import Bag
from robo_datasets.sources.series.rosbag.cross_check.steps import Steps
from robo_datasets.sources.series.rosbag.looking import look_from, topics_of
from robo_datasets.sources.series.rosbag.offers import LOG, Offers, Wishes
from robo_datasets.sources.series.rosbag.reading import Reading
from robo_datasets.sources.series.rosbag.spaces import spaces_of
from robo_datasets.sources.series.rosbag.topics import Topic
from robo_datasets.sources.series.rosbag.tree import POSE_AXES, Chain, Link, Tree, has_transforms, pose_along
from robo_datasets.sources.series.rosbag.values import pieces_of, values_in


class BagRecording(Recording):
    """A topic is read whole only if the profile names something that its first and last second do not show."""

    is_timed = True

    def __init__(self, bag: Bag, profile: ParsedProfile | None) -> None:
        self.bag, self._wishes, self._topics = bag, Wishes(profile), topics_of(bag)
        self._offer()
        if unexplored := {topic for term in self._wishes.terms for topic in self._may_hide(term)}:
            look_from(bag, unexplored, 0)
            self._offer()
        if not self.series and not self.unreadable:
            raise BadEpisode("holds no messages")
        self.texts = {key.replace("lerobot.operator_prompt", "prompt"): one for key, one in bag.container.notes.items()}
        self._apart = self._find_apart()
        self.series = dict(sorted(self.series.items(), key=lambda item: item[0] in self._apart))

    def _offer(self) -> None:
        offers = Offers(self._topics, self._wishes, self.bag.container.seconds)
        self._offers, self._paths, self.unreadable = offers.by_path, offers.paths, offers.unreadable
        self._chains: dict[str, Chain] = {}
        series, tree = {path: offer.series for path, offer in self._offers.items()}, Tree(self._topics)
        for name, frames in ((term.name, frames_of(term.name)) for term in self._wishes.terms):
            try:
                self._chains |= {name: tree.chain(*frames)} if frames else {}
            except ValueError as error:
                offers.unreadable[name] = str(error)
        for name, chain in self._chains.items():
            links = [self._offers[path] for link in chain.links for path in self._paths_of(link)]
            slowest = min(links, key=lambda one: (one.topic.is_static, one.series.rate)).series
            series[name] = Series(Field("float32", (len(POSE_AXES),)), slowest.length, POSE_AXES, slowest.rate)
        self.series = series

    def _paths_of(self, link: Link) -> list[str]:
        return [self._paths[link.feed, place] for place in (link.translation, link.rotation)]

    def _may_hide(self, term: Term) -> Iterator[Topic]:
        """The topics whose unread messages may hold a term that has not been found."""
        names = {pick for pick in term.picks if isinstance(pick, str)}
        if any(path in self.series and names <= set(self.series[path].axes) for path in meanings(term.name)):
            return
        for topic in self._topics:
            is_below = any(lies_in(path, topic.path) for path in meanings(term.name))
            if has_transforms(topic) if frames_of(term.name) else is_below:
                yield topic

    def _find_apart(self) -> dict[str, str]:
        """A bag of nothing but texts, rare topics or logs has steps too, so that it can be looked at."""
        apart = {path: offer.apart for path, offer in self._offers.items() if offer.apart}
        if len(apart) < len(self.series):
            return apart
        repeated = {path for path in apart if self._offers[path].topic.count > 1}
        together = {path for path in repeated if apart[path] != LOG} or repeated
        return {path: reason for path, reason in apart.items() if path not in together}

    def spaces(self) -> Mapping[str, Fact[Space]]:
        """Some publishers break the definitions, so the numbers may still overrule them."""
        return known_spaces(spaces_of(self._offers, self._wishes), Origin.RECORDER)

    def apart(self) -> dict[str, str]:
        return self._apart

    def further_with(self, keys: Sequence[str]) -> list[str]:
        feeds, taken = {self._offers[key].feed for key in keys if key in self._offers}, {*keys, *self._apart}
        return [path for path, offer in self._offers.items() if offer.feed in feeds and path not in taken]

    def read(self, request: Request) -> Episode:
        episode = self._with_poses(self._reading(request).episode(), request)
        return replace(episode, columns={key: episode.columns[key] for key in request.keys if key in episode.columns})

    def read_alone(self, key: str) -> Readings:
        offer, values, times = self._offers[key], [], []
        for _, received, data in self.bag.messages([offer.topic.name]):
            for piece in pieces_of(offer.topic.decode(data)):
                if offer.topic.feed_of(piece) is offer.feed:
                    own = [value.content for value in values_in(piece.message) if value.path == offer.place]
                    values += own
                    times += [received] * len(own)
        return Readings(np.array(values), np.array(times))

    def _reading(self, request: Request) -> Reading:
        links = [link for key in request.keys if key in self._chains for link in self._chains[key].links]
        paths = [path for link in links for path in self._paths_of(link)]
        offers = {path: replace(self._offers[path], is_whole_topic=False) for path in paths}
        needed = {key: self._wishes.picked_names(key) for key in request.keys if key not in offers}
        offers |= {key: self._offers[key] for key in request.keys if key not in self._chains}
        return Reading(self.bag, offers, request, {} if request.needs_every_value else needed)

    def _with_poses(self, episode: Episode, request: Request) -> Episode:
        columns = dict(episode.columns)
        for key in filter(self._chains.__contains__, request.keys):
            poses = {one: np.hstack([episode[path] for path in self._paths_of(one)]) for one in self._chains[key].links}
            if broken := [one.feed.frame for one, pose in poses.items() if not pose[:, 3:].any(axis=1).all()]:
                raise BadEpisode(f"{key} goes through {broken[0]}, whose rotation is all zeros. Leave it out")
            columns[key] = pose_along(self._chains[key], poses)
        return replace(episode, columns=columns)

    def steps(self, request: Request) -> Steps:
        """What `read` gives, with what is needed in order to check it."""
        reading = self._reading(request)
        steady = [path for path, tracks in reading.tracks.items() if any(track.is_steady for track in tracks)]
        episode, ticks = self._with_poses(reading.episode(), request), reading.grid.ticks.tolist()
        parts = parts_noted_in(episode.bookkeeping)
        assert request.fps
        return Steps(episode, reading.needed_axes(), steady, ticks, request.fps, request.timing, parts)
