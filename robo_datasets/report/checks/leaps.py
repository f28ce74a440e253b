"""Finds the values of an episode that change at once: a spike comes back, and a jump does not."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

MOST_LEAPS = 50  # that are kept of one axis of an episode
LEAST_SHARE = 0.3  # of an axis's range, by which a leap must exceed the changes around it
_REACH = 3  # steps, within which a spike comes back


class Leap(NamedTuple):
    """A change that may be a spike or a jump. Only the other episodes can tell."""

    axis: int
    step: int  # the first that has the new value
    size: float  # of the change
    excess: float  # by which the change exceeds those around it
    comes_back: bool


def changes_of(values: np.ndarray) -> np.ndarray:
    """Each step's change from the step before. A full turn, or a flip of a quaternion's sign, counts as no change."""
    changes, sums = np.diff(values, axis=0), values[1:] + values[:-1]
    is_at_the_seam = (np.abs(sums) < 0.5) | (np.abs(sums - 2 * np.pi) < 0.5)
    turns = is_at_the_seam & (np.abs(np.abs(changes) - 2 * np.pi) < 0.5)
    changes = np.where(turns, changes - 2 * np.pi * np.sign(changes), changes)
    is_mirrored = np.abs(sums) < 0.25 * np.abs(changes)
    flips = (is_mirrored & (np.abs(changes) > 0.2)).sum(axis=1, keepdims=True) >= 2
    return np.vstack([np.zeros_like(values[:1]), np.where(is_mirrored & flips, sums, changes)])


def excess_of(changes: np.ndarray) -> np.ndarray:
    """By how much each change is larger than those around it."""
    sizes = np.abs(changes)
    windows = sliding_window_view(np.pad(sizes, ((_REACH, _REACH), (0, 0)), "reflect"), 2 * _REACH + 1, axis=0)
    around, padded = np.median(windows, axis=-1), np.pad(changes, ((1, 1), (0, 0)))
    for beside in (padded[:-2], padded[2:]):  # a change that goes on is a quick motion
        around = np.maximum(around, beside * np.sign(changes))
    return np.asarray(sizes - around)


def leaps_by_axis(values: np.ndarray, changes: np.ndarray, excess: np.ndarray) -> Iterator[list[Leap]]:
    """Each axis's leaps, largest first. It has none unless the largest could be a finding, and noise adds none."""
    usual_travel = np.median(np.ptp(np.quantile(values, [0.1, 0.9], axis=0), axis=0))
    noise = np.maximum(4 * np.median(np.abs(changes), axis=0), 0.1 * LEAST_SHARE * usual_travel)
    for axis, own in enumerate(excess.T):
        is_large = own.max() > LEAST_SHARE * np.ptp(values[:, axis])
        steps = np.flatnonzero(is_large & ((own > noise[axis]) | (np.arange(len(own)) == own.argmax())))
        yield list(_paired(axis, steps[np.argsort(-own[steps], kind="stable")].tolist(), changes[:, axis], own))


def _paired(axis: int, steps: list[int], changes: np.ndarray, excess: np.ndarray) -> Iterator[Leap]:
    """A spike's way out and its way back make one leap."""
    taken: set[int] = set()
    for step in steps:
        if step in taken:
            continue
        near = sorted(set(range(max(0, step - _REACH), min(len(changes), step + _REACH + 1))) - taken)
        opposite = [other for other in near if -changes[other] / changes[step] > 0.5]
        other = min(opposite, key=lambda other: abs(other - step), default=step)
        taken |= {step, other}
        start = min(step, other)
        yield Leap(axis, start, float(abs(changes[start])), float(excess[step]), bool(opposite))
