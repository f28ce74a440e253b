"""NaNs and infinite values. Trims and profiles refuse them, so an episode is shown by way of a copy without any."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.report.checks.untrimmed import recorded_steps


class Gap(NamedTuple):
    """The first value of a series that is not finite."""

    key: str
    step: int  # in the recording
    is_nan: bool

    def __str__(self) -> str:
        kind = "NaN" if self.is_nan else "an infinite value"
        return f"{self.key} holds {kind} at step {self.step}; expected finite numbers"


def gaps_in(episode: Episode) -> Iterator[Gap]:
    for key, column in episode.columns.items():
        if column.dtype.kind == "f" and not np.isfinite(column).all():
            place, steps = tuple(np.argwhere(~np.isfinite(column))[0]), recorded_steps(episode)
            yield Gap(key, int(place[0] if steps is None else steps[place[0]]), bool(np.isnan(column[place])))


def filled(episode: Episode, offset: float = 0) -> Episode:
    mended = {gap.key: filled_values(episode[gap.key], offset) for gap in gaps_in(episode)}
    return replace(episode, columns={**episode.columns, **mended})


def filled_values(column: np.ndarray, offset: float = 0) -> np.ndarray:
    """Fills each gap with a straight line. `offset` shifts the line by that share of its size."""
    values = column.reshape(len(column), -1).copy()
    for axis in np.flatnonzero(~np.isfinite(values).all(axis=0)):
        is_known = np.isfinite(values[:, axis])
        known, missing = np.flatnonzero(is_known), np.flatnonzero(~is_known)
        line = np.interp(missing, known, values[known, axis]) if len(known) else np.ones(len(missing))
        values[missing, axis] = line + offset * (1 + np.abs(line))
    return values.reshape(column.shape)


def with_gaps(episode: Episode, other: Episode | None) -> Episode:
    """Puts the NaNs back. The two come from one recording `filled` in two ways, so they differ only at its gaps."""
    if other is None or len(other) != len(episode):
        return episode
    columns = {
        key: np.where(column == other[key], column, np.nan) if column.dtype.kind == "f" else column
        for key, column in episode.columns.items()
    }
    return replace(episode, columns=columns)
