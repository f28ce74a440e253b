"""Lets a stream that keeps pace with the steps give each of its values once, whatever its jitter.

A step that falls among a stream's jittering times would catch one value twice and miss the next. So the steps begin
where they pass just after those times. Where no such place suits every stream, a value waits for its turn.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

ROUNDING = 1000  # in nanoseconds, of a stamp that was once seconds in a float

_FEWEST_VALUES = 5
_DRIFT = 0.03  # by which a stream's rate may miss the one that it aims at
_MOST_PERIODS_LATE = 3


def ticks_from(start: int, end: int, period: float) -> np.ndarray:
    steps = int((end + ROUNDING - start) / period) + 1
    return np.asarray(start + np.rint(np.arange(steps) * period).astype(np.int64))


def latest(times: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    """For each tick, the place of the last of the sorted times that is not after it; or else of the first."""
    return np.asarray(np.maximum(np.searchsorted(times, ticks + ROUNDING, "right") - 1, 0))


@dataclass(frozen=True, eq=False)
class Pace:
    """How a stream's sorted times lie among steps.

    Attributes:
        stride: How many values it sends in a step.
        period: The time between two of them, as it should be.
        edge: The time by which its first value would have come if that had been as late as its latest one.
        slack: The time between its earliest value and its latest, each measured from when it was due.
    """

    times: np.ndarray
    stride: int
    period: float
    edge: int
    slack: int

    def each_once(self, ticks: np.ndarray) -> np.ndarray:
        """Each step's value is the next one, unless that is yet to come, or was replaced more than `slack` ago."""
        newest, steps = latest(self.times, ticks), np.arange(len(ticks))
        if (np.diff(newest) == 1).all():
            return newest
        oldest = latest(self.times, ticks - self.slack - 2 * ROUNDING)
        # While no value is repeated or skipped, its place less the step's number stays the same.
        bounds = list(zip((oldest - steps).tolist(), (newest - steps).tolist(), strict=True))
        *_, first = accumulate(reversed(bounds), _within, initial=bounds[-1][1])  # the one that lasts longest
        return np.asarray(steps + list(accumulate(bounds, _within, initial=first))[1:])


def _within(value: int, bounds: tuple[int, int]) -> int:
    return min(max(value, bounds[0]), bounds[1])


def pace_of(times: np.ndarray, step: float) -> Pace | None:
    """None unless the stream sends a whole number of values in a step, apart from jitter, drops and slight drift."""
    if len(times) < _FEWEST_VALUES or times[-1] == times[0]:
        return None
    elapsed, intervals = times - times[0], np.diff(times)
    for stride in sorted({max(1, round(step / usual)) for usual in (np.median(intervals), intervals.mean()) if usual}):
        if _keeps(elapsed, period := step / stride):
            edge, slack = _jitter(elapsed, period)
            return Pace(times, stride, period, int(times[0]) + math.ceil(edge), math.ceil(slack))
    return None


def _keeps(elapsed: np.ndarray, period: float) -> bool:
    """Whether values are sent with this period. Drops upset the mean interval, and jitter the median one."""
    intervals = np.diff(elapsed) / period
    usual, mean = np.median(intervals), intervals.mean()
    if abs(usual - 1) <= _DRIFT or _lateness_if_none_is_lost(elapsed, period) is not None:
        return True
    if np.median(np.abs(intervals - usual)) > 0.1:  # too uneven to tell a lost value from a slower rate
        return bool(1 - _DRIFT <= mean <= 1.3)
    by_chance = 2 * math.log(len(elapsed)) / len(elapsed)  # the share of a period that random times hardly leave free
    return bool(abs(usual - 1) <= 0.15 and _widest_pause(elapsed, period)[1] > period * max(0.2, by_chance))


def _lateness_if_none_is_lost(elapsed: np.ndarray, period: float) -> np.ndarray | None:
    """How much later than the first value each is, from when it was due. After a lost one, all would seem late."""
    lateness = elapsed - np.arange(len(elapsed)) * period
    first_half, second_half = np.array_split(lateness, 2)
    is_level = abs(first_half.mean() - second_half.mean()) < period / 2
    return lateness if is_level and np.ptp(lateness) <= _MOST_PERIODS_LATE * period else None


def _widest_pause(elapsed: np.ndarray, period: float) -> tuple[float, float]:
    """Where in the period the longest part begins in which no value ever comes, and how long that is."""
    phases = np.sort(elapsed % period)
    pauses = np.diff(phases, append=phases[0] + period)
    return float(phases[pauses.argmax()]), float(pauses.max())


def _jitter(elapsed: np.ndarray, period: float) -> tuple[float, float]:
    """The edge and the slack. A dropped value must not count as jitter, or all before it would be made to wait."""
    intervals = np.diff(elapsed)
    errors = np.abs(intervals - np.maximum(np.rint(intervals / period), 1) * period)
    if errors.mean() > period / 5 and (lateness := _lateness_if_none_is_lost(elapsed, period)) is not None:
        return float(lateness.max()), float(np.ptp(lateness))  # it is so uneven that no part of a period need be free
    phase, free = _widest_pause(elapsed, period)
    if free > period / 10:
        return phase, period - free
    return 0, min(period, 2 * float(errors.max()))  # it drifts through the period


def best_delay(paces: Sequence[Pace], start: int, end: int, step: float) -> int:
    """How long after `start` the steps should begin, for the fewest repeats and skips."""

    def faults(delay: int) -> tuple[int, int]:
        ticks = ticks_from(start + delay, end + delay, step)
        lost = uneven = 0
        for pace in paces:
            uneven += int(np.abs(np.diff(latest(pace.times, ticks)) - pace.stride).sum())
            if pace.stride == 1:
                places = pace.each_once(ticks)
                lost += int(np.abs(np.diff(places) - 1).sum()) + int(places[0]) * int(pace.times[0] == start)
        return lost, uneven

    if not any(faults(0)):
        return 0
    waits = (pace.edge - start if pace.edge >= start else (pace.edge - start) % pace.period for pace in paces)
    return min(sorted({0, *map(math.ceil, waits)}), key=faults)
