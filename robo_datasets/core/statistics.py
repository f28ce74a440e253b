"""Normalisation statistics over all frames: exact, in bounded memory, whatever the dataset's size."""

import math
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

_MEMORY_BYTES = 16 << 20
_PASS_BYTES = 128 << 20
MAX_WIDTH = 4096  # wider columns are pictures in all but name, and get no statistics
# The least share of a dimension's range that its quantiles must span. Any but a gripper's range may come from a
# glitch, which must not squeeze the real motion.
_GRIPPERS_SHARE, _LEAST_SHARE = 0.5, 0.001

Statistics = dict[str, list[Any]]


def has_statistics(shape: Sequence[int]) -> bool:
    return all(n > 0 for n in shape) and math.prod(shape) <= MAX_WIDTH


def covers_too_little(between_quantiles: Any, travel: Any, is_gripper: Any) -> Any:
    """Whether a value moves so seldom that its least and its greatest value must stand in for its quantiles."""
    return between_quantiles < travel * np.where(is_gripper, _GRIPPERS_SHARE, _LEAST_SHARE)


def quantile_name(quantile: float) -> str:
    return f"q{round(100 * quantile):02d}"


def _summarise(values: np.ndarray, quantiles: Sequence[float]) -> dict[str, np.ndarray]:
    """The statistics of each row of a float64 array, which is sorted in place. Quantiles are linear, as in numpy."""
    values[~np.isfinite(values).all(axis=1)] = np.nan
    found = {"mean": values.mean(axis=1), "std": values.std(axis=1)}
    values.sort(axis=1)
    last = values.shape[1] - 1
    for quantile in quantiles:
        below, share = divmod(quantile * last, 1)
        low, high = values[:, int(below)], values[:, min(int(below) + 1, last)]
        found[quantile_name(quantile)] = low + (high - low) * share
    return {"min": values[:, 0].copy(), "max": values[:, -1].copy(), **found}


def by_dimension(column: np.ndarray) -> np.ndarray:
    """A copy in float64, with a row for each value of a step."""
    return np.array(column.reshape(len(column), -1).T, np.float64, order="C")


def statistics_of_each(column: np.ndarray, lengths: np.ndarray, quantiles: Sequence[float]) -> dict[str, np.ndarray]:
    """The statistics of each episode in a column of several, a row each. Equal lengths are computed together."""
    rows, starts, shape = column.reshape(len(column), -1), np.cumsum(lengths) - lengths, column.shape[1:] or (1,)
    found: dict[str, np.ndarray] = defaultdict(lambda: np.empty((len(lengths), *shape)))
    for length in set(lengths.tolist()):
        chosen = np.flatnonzero(lengths == length)
        values = np.array(rows[starts[chosen, None] + np.arange(length)].swapaxes(1, 2), np.float64, order="C")
        for name, value in _summarise(values.reshape(-1, length), quantiles).items():
            found[name][chosen] = value.reshape(-1, *shape)
    return dict(found)


class Spool:
    """Collects one column of all episodes, on disk once it is large."""

    def __init__(self, folder: Path | None = None) -> None:
        place = str(folder) if folder else None
        self._file = tempfile.SpooledTemporaryFile(_MEMORY_BYTES, dir=place)  # noqa: SIM115 - see `dimensions`
        self._count = 0
        self._row = np.empty(0)

    def add(self, column: np.ndarray) -> None:
        self._row = column[0].copy()
        self._count += len(column)
        self._file.write(column.tobytes())

    def statistics(self, quantiles: Sequence[float]) -> Statistics:
        parts = [_summarise(values, quantiles) for values in self.dimensions()]
        found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return {name: one.reshape(self._row.shape or 1).tolist() for name, one in found.items()} | {
            "count": [self._count]
        }

    def dimensions(self) -> Iterator[np.ndarray]:
        """All values, a dimension a row, of as many dimensions as fit in memory at once. Then it is closed."""
        width, per_pass = self._row.size, max(1, _PASS_BYTES // (8 * self._count))
        rows_per_read = max(1, _MEMORY_BYTES // self._row.nbytes)
        for first in range(0, width, per_pass):
            values = np.empty((min(per_pass, width - first), self._count))
            self._file.seek(0)
            for start in range(0, self._count, rows_per_read):
                rows = np.frombuffer(self._file.read(rows_per_read * self._row.nbytes), self._row.dtype)
                values[:, start : start + rows_per_read] = rows.reshape(-1, width)[:, first : first + per_pass].T
            yield values
        self._file.close()


def histogram_statistics(counts: np.ndarray, levels: np.ndarray, quantiles: Sequence[float]) -> dict[str, np.ndarray]:
    """The statistics of each row of `counts`, whose bin i counts the value `levels[i]`. The levels must rise."""
    totals = counts.sum(axis=1)
    ranks = np.cumsum(counts, axis=1)

    def value_at(rank: np.ndarray) -> np.ndarray:
        return np.asarray(levels[(ranks > rank[:, None]).argmax(axis=1)])

    mean = (counts * levels).sum(axis=1) / totals
    std = np.sqrt((counts * (levels - mean[:, None]) ** 2).sum(axis=1) / totals)
    found = {"min": value_at(0 * totals), "max": value_at(totals - 1), "mean": mean, "std": std}
    for quantile in quantiles:
        below, share = np.divmod(quantile * (totals - 1), 1)
        low, high = value_at(below), value_at(np.minimum(below + 1, totals - 1))
        found[quantile_name(quantile)] = low + (high - low) * share
    return found
