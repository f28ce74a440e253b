"""What a check finds, and the statistics that all checks judge by."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

LEAST_PEERS = 5  # fewer episodes have no spread to judge by
MANY_PEERS = 10  # fewer may share a view, or all use a joint, by chance

Span = tuple[int, int]  # the first step and the last


class Suspicion(NamedTuple):
    kind: str
    field: str
    message: str
    steps: Span | None = None  # if it is not all of the episode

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


Found = Iterator[tuple[int, Suspicion]]  # each with the place of its episode among those that were judged


def usual_top(values: np.ndarray) -> np.ndarray:
    """Along the first axis. Up to a fifth of the episodes may be faulty without moving it."""
    return np.asarray(np.quantile(values, 0.8, axis=0, method="lower"))


def fence(values: np.ndarray, times: float) -> np.ndarray:
    """Beyond it, a value is far outside the others' spread, and also so many times their usual top."""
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
