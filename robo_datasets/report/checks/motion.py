"""Checks of how the numbers move: idle stretches, spikes and jumps, and joints that are stuck."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from robo_datasets.core.space import gripper_values
from robo_datasets.report.checks.leaps import LEAST_SHARE, MOST_LEAPS, Leap, changes_of, excess_of, leaps_by_axis
from robo_datasets.report.checks.suspicion import LEAST_PEERS, Found, Span, Suspicion, fence, runs, usual_top
from robo_datasets.report.checks.views import Curves, View, space_of

_LEAST_STRETCH = 10  # steps


def moving_steps(values: np.ndarray, fps: float) -> np.ndarray:
    """A step is still if it lies in half a second in which no value moves beyond its noise and 1% of its range."""
    window = max(2, round(fps / 2))
    if len(values) <= max(window, 2):
        return np.ones(len(values), bool)
    room = np.maximum(0.01 * np.ptp(values, axis=0), 3 * np.median(np.abs(np.diff(values, 2, axis=0)), axis=0))
    change = np.abs(values[window:] - values[:-window])
    begins_rest = (change <= room).all(axis=1)
    if begins_rest.mean() > 0.9 and (np.ptp(values, axis=0) < 3 * room + 1e-12).all():  # it is all noise
        begins_rest = (change == 0).all(axis=1)
    return np.asarray(np.convolve(begins_rest, np.ones(window + 1)) == 0)


class Rest(NamedTuple):
    """The longest stretch in which the arm is still."""

    first: int  # in the recording
    last: int
    length: int  # in the steps of a conversion


def longest_rest(view: View, moving: np.ndarray) -> Rest | None:
    """`moving` tells for each checked step whether the arm moves."""
    if not (rests := runs(~moving)):
        return None
    first, last = (view.span[0] + step for step in max(rests, key=lambda run: run[1] - run[0]))
    return Rest(*view.in_recording((first, last)), last + 1 - first)


@dataclass
class Movement:
    """How a state or an action moves. Each array has a value for each axis, and steps count in the recording."""

    name: str
    role: str
    axes: list[str]
    ranges: np.ndarray
    changes: np.ndarray  # the largest from one step to the next
    jumps: np.ndarray  # the most by which a change exceeds those around it
    leaps: list[Leap]  # each axis's largest
    further_leaps: np.ndarray  # how many more it has
    held: np.ndarray  # the share of the arm's motion in the longest stretch for which this value stays exactly as it is
    held_steps: np.ndarray
    held_lengths: np.ndarray  # in the steps of a conversion
    is_gripper: np.ndarray

    @classmethod
    def of(cls, view: View, curves: Curves, moving: np.ndarray) -> "Movement":
        """`moving` tells for each checked step whether the arm moves."""
        first, last = view.span
        values = curves.values[first : last + 1]
        steps = np.arange(len(view.episode)) if view.recorded_steps is None else view.recorded_steps
        is_kept = np.zeros((len(values), 1), bool)  # whether both a step and the one before it are kept
        for start, end in view.kept or [view.span]:
            is_kept[start + 1 - first : end + 1 - first] = True
        changes = changes_of(values)
        excess = excess_of(changes) * is_kept
        leaps = list(leaps_by_axis(values, changes, excess))
        held, held_steps = _longest_holds(values, moving)
        return cls(
            curves.name,
            curves.role,
            curves.axes,
            ranges=np.ptp(values, axis=0),
            changes=np.abs(changes * is_kept).max(axis=0),
            jumps=excess.max(axis=0),
            leaps=[one._replace(step=int(steps[first + one.step])) for own in leaps for one in own[:MOST_LEAPS]],
            further_leaps=np.array([len(own[MOST_LEAPS:]) for own in leaps]),
            held=held,
            held_steps=steps[first + held_steps],
            held_lengths=np.ptp(held_steps, axis=1) + 1,
            is_gripper=np.array(gripper_values(space_of(curves), curves.axes, len(curves.axes))),
        )

    def finding(self, kind: str, detail: str, steps: Span | None = None, axes: Sequence[int] = ()) -> Suspicion:
        """A finding about the given axes, or about all if none are given."""
        return Suspicion.of(kind, self.name, detail, steps).on(self.role, axes or range(len(self.axes)))


def _longest_holds(values: np.ndarray, moving: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    steps, moved = np.arange(len(values))[:, None], np.cumsum(moving)
    is_new = np.vstack([np.ones_like(values[:1], bool), values[1:] != values[:-1]])
    since = np.maximum.accumulate(np.where(is_new, steps, 0), axis=0)
    amounts = moved[:, None] - moved[since]
    lasts, axes = amounts.argmax(axis=0), np.arange(values.shape[1])
    return amounts[lasts, axes] / max(1, moved[-1]), np.stack([since[lasts, axes], lasts], axis=1)


def judge_idling(rests: Sequence[Rest | None], lengths: np.ndarray, states: Sequence[Movement]) -> Found:
    idle = np.array([rest.length if rest else 0 for rest in rests])
    limit = max(float(fence(idle, 2.5)), _LEAST_STRETCH, 0.25 * float(np.median(lengths)))
    recorded = np.array([rest.last + 1 - rest.first if rest else 0 for rest in rests])
    usual = f"for at most {usual_top(recorded)}" if usual_top(recorded) else "it never does"
    for place, rest in enumerate(rests):
        if rest and rest.length > limit:
            detail = f"the arm rests for {recorded[place]} steps; in most episodes {usual}"
            yield place, states[place].finding("idle", detail, (rest.first, rest.last))


def judge_jumps(movements: Sequence[Movement]) -> Found:
    """Every spike and jump, in the order of the steps. Those of several axes at one step are one finding."""
    jumps, usual_ranges = np.array([one.jumps for one in movements]), np.median([one.ranges for one in movements], 0)
    least = np.maximum(LEAST_SHARE * np.maximum(usual_ranges, np.median(usual_ranges)), 1e-6)
    limits = {True: np.maximum(fence(jumps, 4), least), False: np.maximum(fence(jumps, 6), least)}  # by `comes_back`
    usual = usual_top(np.array([one.changes for one in movements]))

    def times_the_limit(leap: Leap) -> float:
        return float(leap.excess / limits[leap.comes_back][leap.axis])

    for place, one in enumerate(movements):
        found = [
            leap
            for leap in one.leaps
            if times_the_limit(leap) > 1 and (leap.comes_back or not one.is_gripper[leap.axis])
        ]
        found.sort(key=lambda leap: (leap.step, leap.comes_back, -times_the_limit(leap)))
        for _, together in groupby(found, lambda leap: (leap.step, leap.comes_back)):
            yield place, _leap_finding(one, list(together), usual)
        yield from ((place, finding) for finding in _further_leaps(one, found))


def _kind_of(leap: Leap) -> str:
    return "spike" if leap.comes_back else "jump"


def _leap_finding(movement: Movement, leaps: list[Leap], usual: np.ndarray) -> Suspicion:
    """One finding for the leaps of several axes, which quotes the figures of the first leap."""
    worst, *others = leaps
    name, most = movement.axes[worst.axis], usual[worst.axis]
    detail = f"{name} changes by {worst.size:.3g} at once; in most episodes by at most {most:.3g}"
    if others:
        detail += f". Also in {', '.join(movement.axes[axis] for axis in sorted(one.axis for one in others))}"
    return movement.finding(_kind_of(worst), detail, (worst.step, worst.step), sorted(one.axis for one in leaps))


def _further_leaps(movement: Movement, found: list[Leap]) -> Iterator[Suspicion]:
    """The leaps beyond `MOST_LEAPS` are smaller, so they can only count if the smallest one that was kept does."""
    for axis in np.flatnonzero(movement.further_leaps).tolist():
        if (smallest := [leap for leap in movement.leaps if leap.axis == axis][-1]) in found:
            more = f"up to {movement.further_leaps[axis]:,} more than its {MOST_LEAPS} largest, which are listed"
            yield movement.finding(_kind_of(smallest), f"{movement.axes[axis]} has {more}", axes=[axis])


def judge_stuck_joints(movements: Sequence[Movement]) -> Found:
    """The episodes must be alike. A joint that never moves counts as stuck only if nearly all of them move it."""
    ranges, held = np.array([one.ranges for one in movements]), np.array([one.held for one in movements])
    usual = np.median(ranges, axis=0)
    nearly_all = len(movements) - max(1, len(movements) // 10)
    is_stuck = (ranges < 0.02 * usual) & ((ranges > 0.2 * usual).sum(axis=0) >= max(nearly_all, LEAST_PEERS - 1))
    is_stuck &= usual > 0.01 * np.median(usual)
    sticks = (held > np.maximum(0.3, fence(held, 4))) & (usual > 0)
    for place in np.flatnonzero((is_stuck | sticks).any(axis=1)).tolist():
        one = movements[place]
        if axes := np.flatnonzero(is_stuck[place]).tolist():
            details = (
                f"{one.axes[axis]} moves by {one.ranges[axis]:.3g}; in most episodes by about {usual[axis]:.3g}"
                for axis in axes
            )
            yield place, one.finding("stuck", ". ".join(details), axes=axes)
            continue
        axis = int(np.where(sticks[place], held[place], 0).argmax())
        first, last = map(int, one.held_steps[axis])
        if one.held_lengths[axis] > _LEAST_STRETCH:
            detail = f"{one.axes[axis]} stays exactly as it is while the arm moves, unlike in most episodes"
            yield place, one.finding("stuck", detail, (first, last), [axis])
