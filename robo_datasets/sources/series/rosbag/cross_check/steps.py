"""Takes the reader's word for when each step is, and works out by itself what a step at that time may hold."""

import zlib
from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import mean, median
from typing import Any, NamedTuple

import numpy as np

from robo_datasets.core.cutting import Part
from robo_datasets.core.episode import Episode
from robo_datasets.core.problems import Problems
from robo_datasets.core.recipe import frames_of
from robo_datasets.core.timing import RECEIPT, Timing
from robo_datasets.sources.series.rosbag.bag import Bag
from robo_datasets.sources.series.rosbag.cross_check.messages import Sent, sent_under

_SECOND, _ROUNDING = 10**9, 1000
_MOST_PERIODS_WAITED = 3
_FEWEST_FOR_A_RATE = 8


class Steps(NamedTuple):
    """A bag's steps as the reader gives them.

    Attributes:
        episode: Its series by their paths, and with its poses the transforms of which they are made.
        axes: The place of each named value that is used, by path and name.
        steady: The paths of the series that are neither held nor timeless.
        ticks: The time of each step, in nanoseconds.
        parts: The steps of each episode, if the bag is cut. Those between may hold anything.
    """

    episode: Episode
    axes: Mapping[str, Mapping[str, int]]
    steady: Collection[str]
    ticks: Sequence[int]
    fps: float
    timing: Timing
    parts: Sequence[Part] | None = None


class CrossCheck:
    def __init__(self, bag: Bag, steps: Steps) -> None:
        self._steps, self._episode, self._period = steps, steps.episode, _SECOND / steps.fps
        self._paths = [path for path in (*self._episode.columns, *self._episode.cameras) if not frames_of(path)]
        self._sent = sent_under(bag, self._paths, self._episode.cameras)

    def run(self, name: str, problems: Problems) -> None:
        ticks = self._steps.ticks
        if any(abs(tick - ticks[0] - step * self._period) > _ROUNDING for step, tick in enumerate(ticks)):
            problems.add(name, "", f"as read, its steps are not at {self._steps.fps:g} fps")
        for path in (*self._episode.columns, *self._episode.cameras):
            frames = frames_of(path)
            if fault := next(self._faults_of_pose(path, *frames) if frames else self._faults_of_series(path), None):
                problems.add(name, path, f"as read, {fault}")

    def _faults_of_series(self, path: str) -> Iterator[str]:
        for sent, shown in self._sent_and_shown(path):
            if not sent:
                yield "it has a value that no message has"
                continue
            is_steady = path in self._steps.steady
            faults = (self._fault(sent, times, shown, is_steady=is_steady) for times in self._clocks(sent))
            if (first := next(faults)) and all(faults):
                yield first

    def _sent_and_shown(self, path: str) -> Iterator[tuple[list[Sent], Sequence[Any]]]:
        """The messages and the steps' values. Each named value comes apart, since a message need not have all."""
        sent = self._sent[path]
        if camera := self._episode.cameras.get(path):
            frames = (np.ascontiguousarray(one).data if isinstance(one, np.ndarray) else one for one in camera.stored())
            if sent and sent[0].points[0][1] is not None:
                yield sent, list(map(zlib.crc32, frames))
        elif path not in self._steps.axes:
            own = [one._replace(points=[(due, _unnamed(value)) for due, value in one.points]) for one in sent]
            yield own, list(self._episode[path])
        for axis, place in self._steps.axes.get(path, {}).items():
            with_axis = (one for one in sent if not one.points or axis in one.points[0][1])
            own = [one._replace(points=[(due, value[axis]) for due, value in one.points]) for one in with_axis]
            yield own, self._episode[path][:, place].tolist()

    def _clocks(self, sent: list[Sent]) -> Iterator[list[int]]:
        """The times that a series may go by: its stamps, its receipts, and those on each stamped series' clock."""
        received, may_go_by_stamps = [one.received for one in sent], self._steps.timing.clock != RECEIPT
        if may_go_by_stamps and sent[-1].stamp:
            yield [one.stamp for one in sent]
        yield received
        for other in (one for one in self._sent.values() if may_go_by_stamps and one and one[-1].stamp):
            start, offset = other[0].received, other[0].stamp - other[0].received
            known = [one.received - start for one in other], [one.stamp - one.received - offset for one in other]
            changes = np.rint(np.interp([one - start for one in received], *known)).astype(np.int64)
            yield np.maximum.accumulate(np.array(received) + offset + changes).tolist()

    def _fault(self, sent: list[Sent], times: list[int], shown: Sequence[Any], *, is_steady: bool) -> str | None:
        """What is wrong with these steps, if the messages have those times."""
        sent, times, ticks = [sent[at] for at in np.argsort(times, kind="stable")], sorted(times), self._steps.ticks
        intervals = [later - earlier for earlier, later in pairwise(times)] or [0]
        may_wait = is_steady and any(abs(usual(intervals) / self._period - 1) < 0.35 for usual in (median, mean))
        parts = [Part(0, len(ticks))] if self._steps.parts is None else self._steps.parts
        for step in (step for part in parts for step in range(part.start, part.stop)):
            tick, value = ticks[step], shown[step]
            newest = bisect_right(times, tick + _ROUNDING) - 1
            if newest < 0 and isinstance(value, str) and not value:
                continue
            if newest < 0 and is_steady:
                return f"step {step} is before its first message"
            oldest = bisect_right(times, tick - int(may_wait * _MOST_PERIODS_WAITED * self._period) - 2 * _ROUNDING) - 1
            allowed = range(max(oldest if may_wait else newest, 0), max(newest, 0) + 1)
            if not any(_gives(sent[at], tick - times[at], value) for at in allowed):
                return f"step {step} does not have the latest message at or before it"
        if not is_steady:
            return None
        if times[-1] - ticks[-1] > _SECOND / 2 + 2 * self._period and not self._steps.timing.trim_to_overlap:
            return f"the steps end {(times[-1] - ticks[-1]) / _SECOND:.3f} s before its messages do"
        if all(self._gives_each_once(sent, times, shown, part) for part in parts):
            return None
        return "it repeats or skips messages that keep its rate"

    def _gives_each_once(self, sent: list[Sent], times: list[int], shown: Sequence[Any], part: Part) -> bool:
        """Whether no message is repeated or skipped. That is demanded only if they plainly keep the step rate."""
        lateness = [time - times[0] - place * self._period for place, time in enumerate(times)]
        if len(times) < _FEWEST_FOR_A_RATE or max(lateness) - min(lateness) > self._period / 2:
            return True
        newest = bisect_right(times, self._steps.ticks[part.start] + _ROUNDING) - 1
        return any(len(one.points) != 1 for one in sent) or any(
            all(_gives(one, 0, value) for one, value in zip(sent[first:], shown[part.start : part.stop], strict=False))
            for first in {max(0, newest - 1), newest}
        )

    def _faults_of_pose(self, path: str, base: str, tip: str) -> Iterator[str]:
        ends = (one.removesuffix("/rotation") for one in self._paths if one.endswith("/rotation"))
        links = {self._sent[f"{one}/rotation"][0].child: one for one in ends if f"{one}/translation" in self._episode}

        def from_root(frame: str, step: int) -> np.ndarray:
            if not (link := links.get(frame)):
                return np.eye(4)
            own = _matrix(self._episode[f"{link}/translation"][step], self._episode[f"{link}/rotation"][step])
            return np.asarray(from_root(self._sent[f"{link}/rotation"][0].parent, step) @ own)

        for step, pose in enumerate(self._episode[path]):
            expected = np.linalg.inv(from_root(base, step)) @ from_root(tip, step)
            if not np.allclose(_matrix(pose[:3], pose[3:]), expected, atol=1e-6):
                yield f"step {step} is not what its transforms make"


def _unnamed(value: Any) -> Any:
    return list(value.values()) if isinstance(value, dict) else value


def _gives(sent: Sent, elapsed: int, value: Any) -> bool:
    """Whether a message gives this value so long after its time."""
    if len(sent.points) == 1:
        return bool(np.array_equal(sent.points[0][1], value, equal_nan=not isinstance(value, str)))
    if not sent.points or elapsed < sent.points[0][0]:
        return True  # it goes on from the trajectory before
    for (start, one), (end, other) in pairwise(sent.points):
        if elapsed <= end:
            return bool(np.allclose(value, one + np.subtract(other, one) * (elapsed - start) / (end - start)))
    return bool(np.allclose(value, sent.points[-1][1]))


def _matrix(position: np.ndarray, quaternion: np.ndarray) -> np.ndarray:
    x, y, z, w = quaternion / np.linalg.norm(quaternion)
    across, matrix = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]), np.eye(4)
    matrix[:3, :3] += 2 * w * across + 2 * across @ across
    matrix[:3, 3] = position
    return matrix
