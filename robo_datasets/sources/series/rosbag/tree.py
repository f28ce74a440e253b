"""The tree of frames that a bag's transforms make, and the pose of one frame in another."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from robo_datasets.sources.series.rosbag.topics import Feed, Topic

POSE_AXES = ("x", "y", "z", "qx", "qy", "qz", "qw")


class Link(NamedTuple):
    """A feed that gives a frame in its parent, with the places of its two values."""

    topic: Topic
    feed: Feed
    translation: str
    rotation: str


class Chain(NamedTuple):
    """The links from two frames' nearest common ancestor down to the first frame, and down to the second."""

    to_base: Sequence[Link]
    to_tip: Sequence[Link]

    @property
    def links(self) -> list[Link]:
        return [*self.to_base, *self.to_tip]


def has_transforms(topic: Topic) -> bool:
    return topic.definition.short_type in ("TFMessage", "tfMessage", "FrameTransform", "FrameTransforms")


class Tree:
    def __init__(self, topics: Iterable[Topic]) -> None:
        self._links: dict[str, list[Link]] = defaultdict(list)  # by the child's name
        for topic in (one for one in topics if has_transforms(one) and not one.fault):
            for feed in topic.feeds.values():
                within = "/transform" if "/transform/rotation" in feed.values else ""  # ROS's, or else Foxglove's
                link = Link(topic, feed, f"{within}/translation", f"{within}/rotation")
                if feed.parents and {link.translation, link.rotation} <= feed.values.keys():
                    self._links[feed.frame].append(link)

    def chain(self, base: str, tip: str) -> Chain:
        """Raises ValueError with the words that follow the name of the pose."""
        frames = {*self._links, *(one for links in self._links.values() for link in links for one in link.feed.parents)}
        for frame in (one for one in (base, tip) if one not in frames):
            close = difflib.get_close_matches(frame, frames, n=1)
            hint = f"did you mean {close[0]}?" if close else f"there are {', '.join(sorted(frames)) or 'none':.200}"
            raise ValueError(f"names {frame}, which no transform has; {hint}")
        if base == tip:
            raise ValueError("names one coordinate frame twice")
        above_base, above_tip = self._ancestors(base), self._ancestors(tip)
        common = next((frame for frame in above_tip if frame in above_base), None)
        if common is None:
            for top in (above_base[-1], above_tip[-1]):
                self._require_one_parent(top)
            raise ValueError(f"has no chain: {base} hangs from {above_base[-1]}, and {tip} from {above_tip[-1]}")
        down = (reversed(above[: above.index(common)]) for above in (above_base, above_tip))
        return Chain(*([self._links[frame][0] for frame in frames] for frames in down))

    def _ancestors(self, frame: str) -> list[str]:
        """The frames from this one up to the root, or to a frame whose parent is in doubt."""
        found = {frame: None}
        while len(links := self._links.get(frame, [])) == 1 and len(links[0].feed.parents) == 1:
            (frame,) = links[0].feed.parents
            if frame in found:
                raise ValueError(f"has no chain: the transforms go in a circle through {frame}")
            found[frame] = None
        return list(found)

    def _require_one_parent(self, frame: str) -> None:
        sources = [f"in {one} on {link.topic.path}" for link in self._links.get(frame, ()) for one in link.feed.parents]
        if sources:
            raise ValueError(f"has no single chain: {frame} is given {' and '.join(sorted(sources))}")


def pose_along(chain: Chain, poses: Mapping[Link, np.ndarray]) -> np.ndarray:
    """The pose of the chain's tip in its base, as steps x `POSE_AXES`. `poses` has the same for each link."""
    steps = len(next(iter(poses.values())))
    (base, base_turn), (tip, tip_turn) = (_joined([poses[one] for one in links], steps) for links in chain)
    back = base_turn * [-1, -1, -1, 1]
    turn = _product(back, tip_turn)
    # A quaternion and its negative are one rotation, and a change of sign would look like a jump to a policy.
    flips = np.append(turn[0, 3], (turn[1:] * turn[:-1]).sum(axis=1)) < 0
    return np.hstack([_turned(back, tip - base), turn * np.where(np.cumsum(flips) % 2, -1, 1)[:, None]])


def _joined(poses: Sequence[np.ndarray], steps: int) -> tuple[np.ndarray, np.ndarray]:
    position, turn = np.zeros((steps, 3)), np.tile([0.0, 0, 0, 1], (steps, 1))
    for pose in poses:
        position = position + _turned(turn, pose[:, :3])
        turn = _product(turn, pose[:, 3:] / np.linalg.norm(pose[:, 3:], axis=1, keepdims=True))
    return position, turn


def _product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The product of quaternions in the order x, y, z, w."""
    (u, a), (v, b) = ((one[:, :3], one[:, 3:]) for one in (first, second))
    return np.hstack([a * v + b * u + np.cross(u, v), a * b - (u * v).sum(axis=1, keepdims=True)])


def _turned(turn: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    twice = 2 * np.cross(turn[:, :3], vectors)
    return np.asarray(vectors + turn[:, 3:] * twice + np.cross(turn[:, :3], twice))
