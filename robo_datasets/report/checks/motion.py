"""Checks of how the numbers move: idle stretches, spikes and jumps, and joints that are stuck."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from robo_datasets.core.space import gripper_values
from robo_datasets.report.checks.suspicion import LEAST_PEERS, Found, Span, Suspicion, fence, runs, usual_top
from robo_datasets.report.checks.views import Curves, space_of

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


def idle_span(moving: np.ndarray, first: int) -> Span | None:
    longest = max(runs(~moving), key=lambda run: run[1] - run[0], default=None)
    return longest and (longest[0] + first, longest[1] + first)


def judge_idling(spans: Sequence[Span | None], lengths: np.ndarray, field: str) -> Found:
    idle = np.array([span[1] + 1 - span[0] if span else 0 for span in spans])
    limit = max(float(fence(idle, 2.5)), _LEAST_STRETCH, 0.25 * float(np.median(lengths)))
    usual = f"for at most {usual_top(idle)}" if usual_top(idle) else "it never does"
    for place in np.flatnonzero(idle > limit).tolist():
        detail = f"the arm rests for {idle[place]} steps; in most episodes {usual}"
        yield place, Suspicion.of("idle", field, detail, spans[place])


@dataclass
class Movement:
    """Of a state or an action. Each array has a value for each axis."""

    name: str
    axes: list[str]
    ranges: np.ndarray
    jumps: np.ndarray  # the largest change beyond those around it
    jump_steps: np.ndarray
    comes_back: np.ndarray  # from that change
    held: np.ndarray  # the share of the arm's motion in the longest stretch for which this value stays exactly as it is
    held_steps: np.ndarray
    is_gripper: np.ndarray

    @classmethod
    def of(cls, curves: Curves, span: Span, moving: np.ndarray) -> "Movement":
        first, values = span[0], curves.values[span[0] : span[1] + 1]
        changes = np.vstack([np.zeros_like(values[:1]), _changes(values)])
        sizes, axes = np.abs(changes), np.arange(values.shape[1])
        around = np.median(sliding_window_view(np.pad(sizes, ((3, 3), (0, 0)), "reflect"), 7, axis=0), axis=-1)
        padded = np.pad(changes, ((3, 3), (0, 0)))
        for beside in (padded[2:-4], padded[4:-2]):  # a change that goes on is a quick motion
            around = np.maximum(around, beside * np.sign(changes))
        steps = (sizes - around).argmax(axis=0)
        largest = changes[steps, axes]
        opposite = np.array([-padded[steps + near, axes] * np.sign(largest) for near in range(7)]) > np.abs(largest) / 2
        starts = np.where(opposite[:3].any(axis=0), steps - 3 + opposite.argmax(axis=0), steps)
        held, held_steps = _longest_holds(values, moving)
        return cls(
            curves.name,
            curves.axes,
            ranges=np.ptp(values, axis=0),
            jumps=(sizes - around)[steps, axes],
            jump_steps=starts + first,
            comes_back=opposite.any(axis=0),
            held=held,
            held_steps=held_steps + first,
            is_gripper=np.array(gripper_values(space_of(curves), curves.axes, len(axes))),
        )


def _changes(values: np.ndarray) -> np.ndarray:
    """Without those that leave an orientation as it is: a full turn, or a quaternion's change of sign."""
    changes, sums = np.diff(values, axis=0), values[1:] + values[:-1]
    is_at_the_seam = (np.abs(sums) < 0.5) | (np.abs(sums - 2 * np.pi) < 0.5)
    turns = is_at_the_seam & (np.abs(np.abs(changes) - 2 * np.pi) < 0.5)
    changes = np.where(turns, changes - 2 * np.pi * np.sign(changes), changes)
    is_mirrored = np.abs(sums) < 0.25 * np.abs(changes)
    flips = (is_mirrored & (np.abs(changes) > 0.2)).sum(axis=1, keepdims=True) >= 2
    return np.where(is_mirrored & flips, sums, changes)


def _longest_holds(values: np.ndarray, moving: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    steps, moved = np.arange(len(values))[:, None], np.cumsum(moving)
    is_new = np.vstack([np.ones_like(values[:1], bool), values[1:] != values[:-1]])
    since = np.maximum.accumulate(np.where(is_new, steps, 0), axis=0)
    amounts = moved[:, None] - moved[since]
    lasts, axes = amounts.argmax(axis=0), np.arange(values.shape[1])
    return amounts[lasts, axes] / max(1, moved[-1]), np.stack([since[lasts, axes], lasts], axis=1)


def judge_jumps(movements: Sequence[Movement]) -> Found:
    """Each episode's worst."""
    jumps, comes_back = np.array([one.jumps for one in movements]), np.array([one.comes_back for one in movements])
    ranges = np.array([one.ranges for one in movements])
    usual_ranges = np.median(ranges, axis=0)
    fences = np.where(comes_back, fence(jumps, 4), fence(jumps, 6))
    limits = np.maximum(fences, 0.3 * np.maximum(ranges, np.maximum(usual_ranges, np.median(usual_ranges))))
    is_gripper = np.array([one.is_gripper for one in movements])
    excess = np.where(is_gripper & ~comes_back, 0, jumps / np.maximum(limits, 1e-6))
    for place in np.flatnonzero(excess.max(axis=1) > 1).tolist():
        one, axis = movements[place], excess[place].argmax()
        usual, step = usual_top(jumps[:, axis]), int(one.jump_steps[axis])
        detail = (
            f"{one.axes[axis]} changes by {jumps[place, axis]:.3g} at once; in most episodes by at most {usual:.3g}"
        )
        yield place, Suspicion.of("spike" if one.comes_back[axis] else "jump", one.name, detail, (step, step))


def judge_stuck_joints(movements: Sequence[Movement]) -> Found:
    """Against episodes that are alike, nearly all of which must move that joint."""
    ranges, held = np.array([one.ranges for one in movements]), np.array([one.held for one in movements])
    usual = np.median(ranges, axis=0)
    nearly_all = len(movements) - max(1, len(movements) // 10)
    is_stuck = (ranges < 0.02 * usual) & ((ranges > 0.2 * usual).sum(axis=0) >= max(nearly_all, LEAST_PEERS - 1))
    is_stuck &= usual > 0.01 * np.median(usual)
    sticks = (held > np.maximum(0.3, fence(held, 4))) & (usual > 0)
    for place in np.flatnonzero((is_stuck | sticks).any(axis=1)).tolist():
        one = movements[place]
        if is_stuck[place].any():
            names, axis = ", ".join(np.array(one.axes)[is_stuck[place]]), is_stuck[place].argmax()
            detail = f"{names} moves by {ranges[place, axis]:.3g}; in most episodes by about {usual[axis]:.3g}"
            yield place, Suspicion.of("stuck", one.name, detail)
            continue
        axis = np.where(sticks[place], held[place], 0).argmax()
        first, last = map(int, one.held_steps[axis])
        if last - first >= _LEAST_STRETCH:
            detail = f"{one.axes[axis]} stays exactly as it is while the arm moves, unlike in most episodes"
            yield place, Suspicion.of("stuck", one.name, detail, (first, last))
