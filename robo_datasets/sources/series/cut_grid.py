"""The steps of a timed recording that holds several episodes. What happens between those does not count.

A reader that has a `Request` makes its steps so, whether or not the profile has `episodes`:

    track = Track(stream=name, is_held=request.timing.holds(name) or only_decides(paths_in_stream, request))
    sent = {path: Sent(track_of(path), values_of(path), axes_of(path)) for path in deciding_keys(request)}
    grid = grid_for(times_by_track, request, sent)
    columns = {path: values_of(path)[grid.places(track_of(path))] for path in request.keys}
    return Episode("", "", columns, cameras, {}, grid.warnings, grid.counters, grid.bookkeeping)

That episode has all steps, and its bookkeeping tells the later cut which of them make which part.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from itertools import pairwise

import numpy as np

from robo_datasets.core.cutting import Cutting, Part, Way, as_bookkeeping, runs_of
from robo_datasets.core.recipe import fields_in, leaves_of, meanings, resolve
from robo_datasets.core.timing import Timing
from robo_datasets.core.transform import LEFT_OUT
from robo_datasets.errors import BadEpisode
from robo_datasets.sources.series.grid import MOMENT, SECOND, TRIM, Grid, Track, advice_to_hold, late_start
from robo_datasets.sources.series.pacing import ROUNDING, Pace, best_delay, latest, pace_of, ticks_from
from robo_datasets.sources.series.recording import Request
from robo_datasets.sources.series.signals import Sent, Signals

_USUAL_INTERVALS = 2.5  # after which a slow track has paused


def deciding_keys(request: Request) -> list[str]:
    """The series by which the recording is cut."""
    if not request.cutting:
        return []
    if request.cutting.way == Way.TASK:
        return [request.task] if request.task else []
    return list(dict.fromkeys(resolve(name, request.keys) for name in fields_in(request.cutting.recipe)))


def only_decides(paths: Collection[str], request: Request) -> bool:
    """Whether the stream with these series is held unasked. One that also gives a state must still have no gaps."""
    if not request.cutting or set(paths).isdisjoint(deciding_keys(request)):
        return False
    others = Counter(leaves_of(tuple(request.terms))) - Counter(leaves_of(request.cutting.recipe))
    return {path for leaf in others for path in meanings(leaf.name)}.isdisjoint(set(paths) - {request.task})


def grid_for(times: Mapping[Track, np.ndarray], request: Request, sent: Mapping[str, Sent]) -> Grid:
    """`sent` has each of `deciding_keys`. The request must have a rate."""
    assert request.fps
    if request.cutting and sent:
        return _CutGrid(times, request.fps, request.timing, request.cutting, sent)
    return Grid(times, request.fps, request.timing)


class _CutGrid(Grid):
    """Runs for as long as any steady or deciding track does, so that no episode lies outside it.

    A track is *idle* at a step if it is yet to begin, waits for its turn to, or has paused or ended.
    """

    def __init__(
        self, times: Mapping[Track, np.ndarray], fps: float, timing: Timing, cutting: Cutting, sent: Mapping[str, Sent]
    ) -> None:
        self._cutting, self._sent = cutting, sent
        super().__init__(times, fps, timing)

    def _lay_out(self) -> list[Part]:
        deciding = [one.track for one in self._sent.values()]
        self._steady = [track for track in self.times if track.is_steady]
        self._held = [one for one in self.times if not (one.is_steady or one.is_timeless or one in deciding)]
        for track in (one for one in self._steady if one not in self._paces):  # its pauses may have hidden its pace
            longest = max(self._bursts(track), key=lambda burst: burst.stop - burst.start)
            if (pace := pace_of(self._sorted[track][longest], self._period)) and pace.stride == 1:
                self._paces[track] = pace
        self.ticks = self._ticks_over(self._steady or self._held or deciding, deciding)
        self._ranks = {track: self._ranks_of(track) for track in self.times}
        self._idle = {track: self._idle_steps(track) for track in (*self._steady, *self._held)}
        seen = {track: np.where(self._is_before(track), -1, self._ranks[track]) for track in deciding}
        self._signals = Signals(self._sent, self.times, seen, self.ticks)
        parts = [part for part in map(self._trimmed, self._signals.parts(self._cutting)) if part]
        self.bookkeeping = as_bookkeeping(parts, len(self))
        return parts

    def _ticks_over(self, pacers: list[Track], deciding: list[Track]) -> np.ndarray:
        """The steps' times. They are in phase with the last of `pacers` to begin, as in an uncut recording."""
        start, end = min(map(self._first, pacers + deciding)), max(map(self._last, pacers + deciding))
        self._require_bounded(end - start)
        anchor = max(map(self._first, pacers))
        delay = best_delay(list(self._paces.values()), anchor, end, self._period)
        earlier = int((anchor + delay - start + ROUNDING) / self._period)
        # A last value that jitters may wait for one more step.
        slack = max((pace.slack + int(self._period) for pace in self._paces.values() if pace.slack), default=0)
        return np.append(
            anchor + delay - np.rint(np.arange(earlier, 0, -1) * self._period).astype(np.int64),
            ticks_from(anchor + delay, end + delay + slack, self._period),
        )

    def _bursts(self, track: Track) -> list[slice]:
        """The ranks of its values from one pause to the next. Raising `max_gap` does not hide a pause."""
        intervals = np.diff(self._sorted[track])
        slowest = max(MOMENT, _USUAL_INTERVALS * float(np.median(intervals))) if len(intervals) else MOMENT
        pauses = np.flatnonzero(intervals > min(slowest, self._timing.longest_gap * SECOND) + ROUNDING) + 1
        return [slice(*bounds) for bounds in pairwise([0, *pauses.tolist(), len(intervals) + 1])]

    def _ranks_of(self, track: Track) -> np.ndarray:
        """A track that keeps pace may begin each burst at another phase."""
        times = self._sorted[track]
        ranks = latest(times, self.ticks)
        for burst in self._bursts(track) if self._pace_at_step_rate(track) else ():
            if (pace := pace_of(times[burst], self._period)) and pace.stride == 1:
                end = pace.times[-1] + pace.slack + int(self._period)
                steps = slice(*np.searchsorted(self.ticks + ROUNDING, [pace.times[0], end]))
                if steps.stop > steps.start:
                    ranks[steps] = burst.start + _each_once_if_need_be_later(pace, self.ticks[steps])
        return ranks

    def _is_before(self, track: Track) -> np.ndarray:
        return np.asarray(self.ticks + ROUNDING < self._first(track))

    def _idle_steps(self, track: Track) -> np.ndarray:
        is_before = self._is_before(track)
        if not track.is_steady:
            return is_before
        ranks = np.where(is_before, -1, self._ranks[track])
        bursts = self._bursts(track)
        is_used_up = (np.diff(ranks, prepend=-1) == 0) & np.isin(ranks, [one.stop - 1 for one in bursts])
        firsts = [one.start for one in bursts if one.stop - one.start > 1 and self._pace_at_step_rate(track)]
        is_waiting = (np.diff(ranks, append=-1) == 0) & np.isin(ranks, firsts)
        return np.asarray(is_before | is_used_up | is_waiting)

    def _intervals(self, track: Track) -> np.ndarray:
        times, ranks = self._sorted[track], self._ranks[track]
        return np.concatenate([np.diff(times[ranks[one.start] : ranks[one.stop - 1] + 1]) for one in self.parts])

    def _is_brief(self, steps: int) -> bool:
        return steps * self._period <= MOMENT + ROUNDING

    def _live_runs(self, part: Part, tracks: list[Track]) -> list[Part]:
        """The steps of a part in which none of these tracks is idle."""
        is_live = np.ones(part.stop - part.start, bool)
        for track in tracks:
            is_live &= ~self._idle[track][part.start : part.stop]
        return [part._replace(start=part.start + one.start, stop=part.start + one.stop) for one in runs_of(is_live)]

    def _trimmed(self, part: Part) -> Part | None:
        """The part without the idle steps at its edges. Those inside it are left to the check for gaps."""
        if not (runs := self._live_runs(part, self._steady)):
            self._leave_out(part, self._steady)
            return None
        if self._cutting.way == Way.WHILE:
            part = self._within_button(part, runs)
        else:
            part = self._between_boundaries(part, runs)
        if not (runs := self._live_runs(part, self._held)):
            self._leave_out(part, self._held)
            return None
        if not (self._timing.trim_to_overlap or self._is_brief(late := runs[0].start - part.start)):
            raise late_start(max(self._held, key=self._first), late * self._period)
        return part._replace(start=runs[0].start)

    def _within_button(self, part: Part, runs: list[Part]) -> Part:
        """The operator meant all of these steps, so only a moment may be missing at either end."""
        start, stop = runs[0].start, runs[-1].stop
        if self._timing.trim_to_overlap:
            return Part(start, stop)
        if not self._is_brief(start - part.start):
            self._require_values(Part(part.start, start), "begins {:,.3f} s after the episode at step {} does", part)
            start = part.start
        if not self._is_brief(part.stop - stop):
            self._require_values(Part(stop, part.stop), "stops {:,.3f} s before the episode at step {} does", part)
            stop = part.stop
        return Part(start, stop)

    def _between_boundaries(self, part: Part, runs: list[Part]) -> Part:
        """A pause that reaches a boundary, or comes within a moment of it, lies between two episodes."""
        if len(runs) > 1 and part.start and self._is_brief(runs[0].stop - part.start):
            runs = runs[1:]
        may_end_in_pause = self._cutting.way != Way.ENDS and part.stop < len(self)  # a flag is its episode's own
        if len(runs) > 1 and may_end_in_pause and self._is_brief(part.stop - runs[-1].start):
            runs = runs[:-1]
        start, stop = runs[0].start, runs[-1].stop
        if self._timing.trim_to_overlap:
            return part._replace(start=start, stop=stop)
        alone = [one for track in self._steady for one in self._live_runs(part, [track])]
        begun, ended = min((one.start for one in alone), default=start), max((one.stop for one in alone), default=stop)
        for track in self._steady:
            if not self._is_brief(start - begun) and self._first(track) > self.ticks[start - 1] + ROUNDING:
                self._warn_of_slow_start(track)
            if not self._is_brief(ended - stop) and self._ranks[track][stop - 1] == len(self.times[track]) - 1:
                return part._replace(start=start, stop=ended)  # it never comes back, so that is no pause
        return part._replace(start=start, stop=stop)

    def _leave_out(self, part: Part, tracks: list[Track]) -> None:
        """Refuses a part that has no step with all of these tracks, unless it is hardly an episode."""
        is_after_last_flag = self._cutting.way == Way.ENDS and part.start and not self._signals.ends[part.stop - 1]
        is_unrecorded = self._steady and not any(self._live_runs(part, [track]) for track in self._steady)
        if is_after_last_flag and is_unrecorded:
            return
        track, seconds = self._idlest(part, tracks), (part.stop - part.start) * self._period / SECOND
        is_between = self._cutting.way != Way.WHILE and (is_unrecorded or is_after_last_flag)
        if not (is_between or self._timing.trim_to_overlap or self._is_brief(part.stop - part.start)):
            raise BadEpisode(
                f"{track} sends nothing in the episode at step {part.start}, which lasts {seconds:,.3f} s. In the "
                f"profile, {'; '.join([*advice_to_hold(track), f'to leave such episodes out, {TRIM}'])}"
            )
        self.warnings.add(f"{LEFT_OUT}{track} sends nothing in it")

    def _idlest(self, part: Part, tracks: list[Track]) -> Track:
        return max(tracks, key=lambda track: np.count_nonzero(self._idle[track][part.start : part.stop]))

    def _require_values(self, edge: Part, fault: str, part: Part) -> None:
        """Refuses an edge of a part in which a track has no value, or one that is older than `max_gap` allows."""
        ticks, limit = self.ticks[edge.start : edge.stop], self._timing.longest_gap * SECOND + ROUNDING
        ages = {one: ticks - self._sorted[one][self._ranks[one][edge.start : edge.stop]] for one in self._steady}
        if faulty := [track for track, age in ages.items() if age.min() < -ROUNDING or age.max() > limit]:
            track = self._idlest(edge, faulty)
            raise BadEpisode(
                f"{track} {fault.format(len(ticks) * self._period / SECOND, part.start)}. In the profile, "
                + "; ".join([*advice_to_hold(track), f"to keep only the steps that have it, {TRIM}"])
            )


def _each_once_if_need_be_later(pace: Pace, ticks: np.ndarray) -> np.ndarray:
    """The place of each step's value in a burst. The burst starts a step late if that repeats or skips fewer."""

    def faults(places: np.ndarray) -> int:
        return int(np.abs(np.diff(places[: places.argmax() + 1], prepend=-1) - 1).sum())

    at_once = pace.each_once(ticks)
    if len(ticks) > 1 and faults(at_once) and faults(later := pace.each_once(ticks[1:])) < faults(at_once):
        return np.append(0, later)
    return at_once
