"""A series over its steps, as the places and the words of an SVG plot."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from robo_datasets.io.thinning import outline_steps

_MOST_CURVES, _POINTS = 16, 200
_MOST_STEP_GAPS, _MOST_VALUE_GAPS = 6, 8  # between the ticks of an axis
_LARGEST = 1e300  # a larger value counts as infinite, since its distance to another may overflow
_LEAST_SPAN = 1e-12  # of an axis, as a share of its values; below that, floats cannot tell its ticks apart
_MOST_PLAIN_CHARACTERS = 7  # of a tick's label
# Each is legible on white and on black.
_COLOURS = (
    *("#3b7ddd", "#e8710a", "#2ca05a", "#e0434c", "#9b6bdf", "#a9744f", "#e060b8", "#8a8f98"),
    *("#a5a512", "#12a9bd", "#6c63ff", "#d9a000", "#1c8a80", "#f08080", "#c33fd6", "#6fb52c"),
)


class Box(NamedTuple):
    """The picture's size, and the edges of its curves."""

    width: int = 400
    height: int = 160
    left: int = 52
    right: int = 382
    top: int = 8
    bottom: int = 140


BOX = Box()


class Tick(NamedTuple):
    place: float
    label: str


class Curve(NamedTuple):
    name: str  # empty for a single value that has none
    colour: str
    line: str  # an SVG path
    dots: str  # a path of the values that have no neighbour to be joined to


class Chart(NamedTuple):
    curves: list[Curve]
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    notes: list[str]  # what the curves do not show

    @classmethod
    def of(cls, column: np.ndarray, names: Sequence[str]) -> "Chart":
        """`names` count only if there is one for each value: the series may have been replaced since."""
        width, last = column[0].size, len(column) - 1
        if len(names) != width:
            names = [str(place) if width > 1 else "" for place in range(min(width, _MOST_CURVES))]
        values = _first_values(column)
        is_known = np.abs(values) <= _LARGEST
        values = np.where(is_known, values, np.nan)
        low, high = _range_of(values[is_known])

        def x_of(steps: np.ndarray) -> np.ndarray:
            return np.asarray(np.interp(steps, (0, last) if last else (-1, 1), (BOX.left, BOX.right)))

        def y_of(heights: np.ndarray) -> np.ndarray:
            return np.asarray(BOX.bottom - (heights - low) / (high - low) * (BOX.bottom - BOX.top))

        curves = []
        for curve, name, colour in zip(values.T, names, _COLOURS, strict=False):
            steps = outline_steps(curve, _POINTS)
            curves.append(Curve(name, colour, *_paths(x_of(steps), y_of(curve[steps]))))
        notes = [f"the first {_MOST_CURVES} of {width:,} values"] if width > _MOST_CURVES else []
        if not is_known.all():
            notes.append(f"NaN or infinite at {np.count_nonzero(~is_known.all(axis=1)):,} of {last + 1:,} steps")
        y_ticks, offset = _value_ticks(low, high, y_of)
        notes += [f"add {offset:.15g} to the axis"] if offset else []
        steps, _ = _round_values(0, last, max(1, last / _MOST_STEP_GAPS))
        return cls(curves, _ticks(x_of(steps), [f"{step:,.0f}" for step in steps]), y_ticks, notes)


def _first_values(column: np.ndarray) -> np.ndarray:
    """The plotted dimensions, as steps x values. No others are copied, since a step may hold a whole point cloud."""
    column = column[:, None] if column.ndim == 1 else column
    places = np.unravel_index(np.arange(min(column[0].size, _MOST_CURVES)), column.shape[1:])
    return np.moveaxis(column, 0, -1)[places].T.astype(np.float64)


def _range_of(known: np.ndarray) -> tuple[float, float]:
    """The ends of the value axis. A constant lies in the middle of it."""
    low, high = (float(known.min()), float(known.max())) if known.size else (0.0, 0.0)
    size = max(abs(low), abs(high))
    if high - low > max(_LEAST_SPAN * size, 1 / _LARGEST):
        return low, high
    margin = max(1.0, size / 10)
    return low - margin, high + margin


def _round_values(low: float, high: float, least_gap: float) -> tuple[np.ndarray, float]:
    """The multiples of 1, 2 or 5 times a power of ten that lie in a range, and the gap between them."""
    power = 10.0 ** math.floor(math.log10(least_gap))
    gap = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least_gap)
    return np.arange(math.ceil(low / gap), math.floor(high / gap) + 1) * gap, gap


def _value_ticks(low: float, high: float, y_of: Callable[[np.ndarray], np.ndarray]) -> tuple[list[Tick], float]:
    """The ticks, and an offset that their labels omit where large values, such as timestamps, change little."""
    values, gap = _round_values(low, high, (high - low) / _MOST_VALUE_GAPS)
    offset = float(values[0]) if np.abs(values).max() > 1000 * gap else 0.0
    shown = np.round((values - offset) / gap) * gap
    labels = [np.format_float_positional(value, precision=4, fractional=False, trim="-") for value in shown]
    if max(map(len, labels)) > _MOST_PLAIN_CHARACTERS:
        labels = [np.format_float_scientific(value, 3, trim="-", exp_digits=1) if value else "0" for value in shown]
    return _ticks(y_of(values), labels), offset


def _ticks(places: np.ndarray, labels: list[str]) -> list[Tick]:
    return list(map(Tick, places.round(1).tolist(), labels))


def _paths(xs: np.ndarray, ys: np.ndarray) -> tuple[str, str]:
    """A curve's line, which breaks at each NaN, and its dots."""
    line, dots = "", ""
    known = np.flatnonzero(~np.isnan(ys))
    for run in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1):
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs[run].tolist(), ys[run].tolist(), strict=True))
        if len(run) > 1:
            line += f"M{points}"
        elif points:
            dots += f"M{points}h0"
    return line, dots
