"""Steps at a fixed rate for streams whose values each have their own time. Times are in nanoseconds.

Each step has a value from at or before it, so the future is never used.
"""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robo_datasets.core.cutting import Part
from robo_datasets.core.effects import AT_LEAST, AT_MOST
from robo_datasets.core.timing import Timing
from robo_datasets.errors import BadEpisode
from robo_datasets.io.limits import MAX_GRID_STEPS
from robo_datasets.sources.series.pacing import ROUNDING, Pace, best_delay, latest, pace_of, ticks_from

SECOND = 10**9
MOMENT = SECOND // 2  # by which streams may begin or end apart, and still count as recorded together

_OTHER_CLOCK = 'If their timestamps are from different clocks, add "clock": "receipt" to the profile'
TRIM = 'add "trim_to_overlap": true'


@dataclass(frozen=True, eq=False, kw_only=True)
class Track:
    """Values that come one after another: those of a stream, or of some of its joints.

    Attributes:
        stream: The name under which a profile holds it, and a summary counts it.
        detail: Which of the stream's values it has, if not all.
        is_held: Whether it is sent only on change, so that each value holds until the next.
        is_timeless: Whether its first value also holds before it was sent. It then has no say in the steps.
    """

    stream: str
    detail: str = ""
    is_camera: bool = False
    is_held: bool = False
    is_timeless: bool = False

    @property
    def is_steady(self) -> bool:
        return not (self.is_held or self.is_timeless)

    def __str__(self) -> str:
        return f"{self.detail} of {self.stream}" if self.detail else self.stream


def late_start(track: Track, late: float) -> BadEpisode:
    return BadEpisode(
        f"{track} is first sent {late / SECOND:,.3f} s after the others have begun, and its value until then is "
        f"unknown. To begin the episode there, {TRIM} to the profile"
    )


def advice_to_hold(track: Track) -> list[str]:
    """Empty for a track that `hold` would not help."""
    if track.is_camera or not track.is_steady:
        return []
    return [f'if it is sent only on change, add "hold": [{json.dumps(track.stream)}]']


class Grid:
    """Runs from the first moment at which every track has a value to the end of the recording.

    Attributes:
        times: Those of each track's values, in the order in which they are stored.
        ticks: The time of each step.
        parts: The steps that make episodes. Only those are checked for gaps, and counted.
        bookkeeping: For the episode that has these steps.
    """

    def __init__(self, times: Mapping[Track, np.ndarray], fps: float, timing: Timing) -> None:
        self.times, self._timing, self._period = times, timing, SECOND / fps
        self._sorted = {track: np.sort(one) for track, one in times.items()}
        self.warnings: set[str] = set()
        self.counters: Counter[tuple[str, str]] = Counter()
        paces = {track: pace_of(self._sorted[track], self._period) for track in times if track.is_steady}
        # Fast numbers are best as fresh as they can be, and pictures at even intervals.
        self._paces = {track: pace for track, pace in paces.items() if pace and (pace.stride == 1 or track.is_camera)}
        self.bookkeeping: dict[str, np.ndarray] = {}
        self.parts = self._lay_out()
        for track in filter(lambda one: one.is_steady, times if self.parts else ()):
            self._require_no_gap(track)
            self._count(track)

    def _lay_out(self) -> list[Part]:
        """Sets the time of each step, and its value of each track."""
        last_to_begin, enders = self._last_to_begin(), self._enders()
        self.ticks = self._ticks(last_to_begin, enders)
        self._ranks = {track: self._ranks_of(track) for track in self.times}
        self._drop_idle_last_steps(enders)
        return [Part(0, len(self))]

    def __len__(self) -> int:
        return len(self.ticks)

    def places(self, track: Track) -> np.ndarray:
        """The place of each step's value among the track's. Of several with one time, it is the last to be stored."""
        return np.asarray(np.argsort(self.times[track], kind="stable")[self._ranks[track]])

    def _first(self, track: Track) -> int:
        return int(self._sorted[track][0])

    def _last(self, track: Track) -> int:
        return int(self._sorted[track][-1])

    def _timed(self) -> list[Track]:
        return [track for track in self.times if not track.is_timeless] or list(self.times)

    def _last_to_begin(self) -> Track:
        """Nothing is known of a track before its first value, so the steps begin with the last."""
        tracks = self._timed()
        last, end = max(tracks, key=self._first), max(map(self._last, tracks))
        flowing = [one for one in tracks if one.is_steady and len(self.times[one]) * MOMENT > end - self._first(one)]
        if self._timing.trim_to_overlap or not flowing:
            return last
        if (late := self._first(last) - max(map(self._first, flowing))) > MOMENT:
            raise late_start(last, late)
        if self._first(last) - min(map(self._first, flowing)) > MOMENT:
            self._warn_of_slow_start(last)
        return last

    def _warn_of_slow_start(self, track: Track) -> None:
        self.warnings.add(f"the time before {track} begins, more than {MOMENT / SECOND:g} s, left out")

    def _enders(self) -> list[Track]:
        """The tracks of which the first to end also ends the steps. Any other must hold its last value until then."""
        steady = [track for track in self.times if track.is_steady]
        if not steady:
            return [max(self._timed(), key=self._last)]
        end = max(map(self._last, steady))
        return [one for one in steady if self._timing.trim_to_overlap or end - self._last(one) <= MOMENT]

    def _ticks(self, last_to_begin: Track, enders: list[Track]) -> np.ndarray:
        first_to_end = min(enders, key=self._last)
        start, end = self._first(last_to_begin), self._last(first_to_end)
        if start > end + ROUNDING:
            raise BadEpisode(
                f"{last_to_begin} begins {(start - end) / SECOND:,.3f} s after {first_to_end} has ended, so no step "
                f"has both. Leave one out. {_OTHER_CLOCK}"
            )
        self._require_bounded(end - start)
        delay = best_delay(list(self._paces.values()), start, end, self._period)
        # The last value of a track may be early by its jitter, and is due all the same.
        end = min(self._last(one) + (self._paces[one].slack if one in self._paces else 0) for one in enders)
        return ticks_from(start + delay, end + delay, self._period)

    def _require_bounded(self, span: int) -> None:
        if (steps := int(span / self._period) + 1) > MAX_GRID_STEPS:
            raise BadEpisode(f"its timestamps span {steps:,} steps; the limit is {MAX_GRID_STEPS:,}. {_OTHER_CLOCK}")

    def _pace_at_step_rate(self, track: Track) -> Pace | None:
        pace = self._paces.get(track)
        return pace if pace and pace.stride == 1 else None

    def _ranks_of(self, track: Track) -> np.ndarray:
        """The rank of each step's value among the track's, sorted by time."""
        pace = self._pace_at_step_rate(track)
        return pace.each_once(self.ticks) if pace else latest(self._sorted[track], self.ticks)

    def _drop_idle_last_steps(self, enders: list[Track]) -> None:
        """The room for jitter may have added steps for which a track has nothing new."""
        steps = len(self.ticks)
        for track in filter(self._paces.__contains__, enders):
            used_up = np.searchsorted(self._ranks[track], len(self.times[track]) - 1) + 1
            steps = min(steps, int(used_up))
        self.ticks = self.ticks[:steps]
        self._ranks = {track: ranks[:steps] for track, ranks in self._ranks.items()}

    @cached_property
    def _kept(self) -> np.ndarray:
        return np.concatenate([np.arange(part.start, part.stop) for part in self.parts])

    def _require_no_gap(self, track: Track) -> None:
        times, limit = self._sorted[track], self._timing.longest_gap
        ranks = latest(times, self.ticks)
        ages = self.ticks - times[ranks]
        if ages[step := int(self._kept[ages[self._kept].argmax()])] <= limit * SECOND + ROUNDING:
            return
        ways = advice_to_hold(track)
        if ranks[step] == len(times) - 1:
            fault = f"ends {ages[step] / SECOND:,.3f} s before the episode does"
            ways.append(f"to end the episode with it, {TRIM}")
        else:
            fault = f"has a gap: at step {step}, its latest message is {ages[step] / SECOND:,.3f} s old"
            ways.append('to hold it through a dropout, raise "max_gap"')
        raise BadEpisode(f"{track} {fault}, and the limit is {limit:g} s. In the profile, {'; '.join(ways)}")

    def _intervals(self, track: Track) -> np.ndarray:
        """The intervals from which the track's rate is computed."""
        return np.diff(self._sorted[track])

    def _count(self, track: Track) -> None:
        """A stream of several tracks gets the figures of its worst."""
        times, ranks, counters = self._sorted[track], self._ranks[track], self.counters
        if span := (intervals := self._intervals(track)).sum():
            hertz, rate = round(len(intervals) * SECOND / span), (track.stream, f"Hz {AT_LEAST}")
            counters[rate] = min(counters.get(rate, hertz), hertz)
        strides = np.concatenate([np.diff(ranks[part.start : part.stop]) for part in self.parts])
        worst = {f"ms stale {AT_MOST}": round((self.ticks - times[ranks])[self._kept].max() / 10**6)}
        if self._pace_at_step_rate(track) or not strides.all():
            worst["repeated"] = np.count_nonzero(strides == 0)
        if self._pace_at_step_rate(track):
            worst["skipped"] = np.maximum(strides - 1, 0).sum()
        for outcome, count in worst.items():
            counters[track.stream, outcome] = max(counters[track.stream, outcome], int(count))
