"""The sample of steps that workers take, and that the first process pools and judges."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from robo_datasets.report.checks.views import Curves, View, space_of
from robo_datasets.transforms.spaces.converting import Vector

LEAST_STEPS = 30  # fewer tell nothing
MOST_STRETCHES = 96  # of a dataset: more would take longer, and tell the same
_LONGEST_STRETCH = 100  # steps: several times the longest delay
_DELAYS = (0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24)  # steps by which a state may follow its action


class Stretch(NamedTuple):
    """Steps that follow one another."""

    names: tuple[str, str]  # of the state and the action
    state: Vector
    action: Vector


def stretches_of(views: Sequence[View], most: int) -> list[Stretch]:
    """Takes stretches evenly from the steps that a conversion keeps. There are none if neither space is known."""
    places = [
        (view, slice(start, min(start + _LONGEST_STRETCH, last + 1)))
        for view in views
        if space_of(view.state) or space_of(view.action)
        for first, last in view.kept or [view.span]
        for start in range(first, last + 1, _LONGEST_STRETCH)
    ]
    return [
        Stretch(
            (view.state.name if view.state else "", view.action.name if view.action else ""),
            _vector(view.state, steps),
            _vector(view.action, steps),
        )
        for view, steps in (places[index] for index in _spread(len(places), most))
    ]


def _spread(count: int, most: int) -> list[int]:
    """The middles of equal shares, since an episode's two ends are mostly still."""
    return list(range(count)) if count <= most else [(2 * index + 1) * count // (2 * most) for index in range(most)]


def _vector(curves: Curves | None, steps: slice) -> Vector:
    if curves and (space := space_of(curves)):
        return Vector(space, curves.values[steps].copy())
    return Vector((), np.zeros((steps.stop - steps.start, 0)))


@dataclass(frozen=True)
class Steps:
    """Stretches, end to end. `runs` numbers the stretch of each step."""

    names: tuple[str, str]
    state: Vector
    action: Vector
    runs: np.ndarray

    @classmethod
    def pooled(cls, stretches: Sequence[Stretch]) -> "Steps":
        """Joins the stretches that have the most common spaces."""
        ((usual, _),) = Counter((one.state.space, one.action.space) for one in stretches).most_common(1)
        alike = [one for one in stretches if (one.state.space, one.action.space) == usual]
        alike = [alike[index] for index in _spread(len(alike), MOST_STRETCHES)]
        state = Vector(usual[0], np.concatenate([one.state.values for one in alike]))
        action = Vector(usual[1], np.concatenate([one.action.values for one in alike]))
        runs = np.repeat(np.arange(len(alike)), [len(one.state.values) for one in alike])
        is_finite = np.isfinite(state.values).all(axis=1) & np.isfinite(action.values).all(axis=1)
        return cls(alike[0].names, state, action, runs).only(is_finite)

    def __len__(self) -> int:
        return len(self.runs)

    def only(self, kept: np.ndarray) -> "Steps":
        """A step that is left out divides its stretch."""
        state, action = (Vector(one.space, one.values[kept]) for one in (self.state, self.action))
        return Steps(self.names, state, action, (self.runs + np.cumsum(~kept))[kept])

    def followed_by(self, count: int) -> np.ndarray:
        """The steps that have at least `count` further steps in their stretch."""
        return np.flatnonzero(self.runs[count:] == self.runs[: max(0, len(self) - count)])

    @cached_property
    def delays(self) -> list[int]:
        """The delays that leave most steps to compare, since a few steps could fit by chance."""
        return [delay for delay in _DELAYS if 3 * len(self.followed_by(delay)) > 2 * len(self)]
