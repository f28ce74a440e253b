"""What a check finds, and the statistics that all checks judge by."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

LEAST_PEERS = 5  # fewer episodes have no spread to judge by
MANY_PEERS = 10  # fewer may share a view, or all use a joint, by chance

FAILS = "fails"  # the kind of finding of an episode that no conversion takes

Span = tuple[int, int]  # the first step and the last


class Suspicion(NamedTuple):
    """A finding about one episode.

    Attributes:
        kind: Such as `spike`.
        field: The name of the series or the camera, or empty.
        message: All of it, in words.
        steps: The first and the last that it concerns, unless that is all. As in the message, they count in the
            recording, like `View.recorded_steps`. Where a view has none, they count in the view.
        role: `state` or `action`, if it concerns those curves of the view.
        axes: The places of the axes that it concerns among those curves.
        original: Of a duplicate: the place of the episode that it repeats among those that `judge` was given.
    """

    kind: str
    field: str
    message: str
    steps: Span | None = None
    role: str = ""
    axes: tuple[int, ...] = ()
    original: int | None = None

    @classmethod
    def of(cls, kind: str, field: str, detail: str, steps: Span | None = None) -> "Suspicion":
        where = (
            ""
            if steps is None
            else f" at step {steps[0]}"
            if steps[0] == steps[1]
            else " in steps {} to {}".format(*steps)
        )
        return cls(kind, field, f"{kind}{where}: {detail}", steps)

    @classmethod
    def from_json(cls, stored: Sequence[Any]) -> "Suspicion":
        return cls(*(tuple(one) if isinstance(one, list) else one for one in stored))  # type: ignore[arg-type]

    def on(self, role: str, axes: Iterable[int]) -> "Suspicion":
        return self._replace(role=role, axes=tuple(map(int, axes)))


Found = Iterator[tuple[int, Suspicion]]  # each with the place of its episode among those that were judged


def usual_top(values: np.ndarray) -> np.ndarray:
    """The 80th percentile along the first axis, which up to a fifth of faulty episodes cannot move."""
    return np.asarray(np.quantile(values, 0.8, axis=0, method="lower"))


def fence(values: np.ndarray, times: float) -> np.ndarray:
    """The limit for outliers. It lies far outside the values' spread, and is at least `times` their usual top."""
    top = usual_top(values)
    return np.asarray(np.maximum(top + 6 * (top - np.quantile(values, 0.5, axis=0, method="lower")), times * top))


def runs(flags: np.ndarray) -> list[Span]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return list(zip(edges[::2].tolist(), (edges[1::2] - 1).tolist(), strict=True))


def peer_groups(tasks: Sequence[str], least: int = LEAST_PEERS) -> list[list[int]]:
    """The places of each task's episodes. Tasks with too few make one group together."""
    by_task: dict[str, list[int]] = {}
    for place, task in enumerate(tasks):
        by_task.setdefault(task, []).append(place)
    large = [places for places in by_task.values() if len(places) >= least]
    rest = sorted(place for places in by_task.values() if len(places) < least for place in places)
    return [*large, rest] if rest else large
