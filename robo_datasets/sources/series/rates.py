"""The rate that a recording of plain arrays states: as a number, or by its time stamps."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from robo_datasets.core.facts import Fact, Origin, rate
from robo_datasets.errors import BadEpisode
from robo_datasets.sources.series.recording import Series, is_one_number

RATE_NAMES = ("fps", "frequency", "hz", "control_freq", "frame_rate")
_TIMES = re.compile(r"(?:t|times?|(?:time_?)?stamps?)(?:_(s|secs?|ms|us|ns))?", re.IGNORECASE)
_PER_SECOND = {"s": 1, "se": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SECONDS_SINCE_1970 = (10**9, 4 * 10**9)
_ROUND_RATES = (5, 10, 12, 15, 20, 24, 25, 30, 40, 50, 60, 100)
_DRIFT = 0.02  # by which a recorder's loop may miss the rate that it aims at


def stated_rate(
    values: Mapping[str, Any], series: Mapping[str, Series], read: Callable[[str], np.ndarray]
) -> Fact[float]:
    """`values` are its single numbers and attributes, and `read` gives a series."""
    numbers = (one for key, one in values.items() if key.rpartition("/")[2] in RATE_NAMES and type(one) in (int, float))
    if stated := next(filter(None, (rate(float(one), Origin.STATED) for one in numbers)), None):
        return stated
    lengths = Counter(one.length for one in series.values())
    for key, one in sorted(series.items(), key=lambda item: item[0].count("/")):
        name = _TIMES.fullmatch(key.rpartition("/")[2])
        if name and is_one_number(one.field) and lengths[one.length] == max(lengths.values()):
            with suppress(BadEpisode):
                if found := rate(rate_of_times(read(key).ravel(), name[1]), Origin.STATED):
                    return found
    return Fact()


def units_a_second(first: float, unit: str | None) -> int | None:
    """How many units of time make a second: by the `unit` in their name, or by `first` if they count from 1970."""
    if unit:
        return _PER_SECOND[unit[:2].lower()]
    earliest, latest = _SECONDS_SINCE_1970
    return next((one for one in _PER_SECOND.values() if earliest < first / one < latest), None)


def rate_of_times(times: np.ndarray, unit: str | None) -> float | None:
    """None unless they rise, and their unit is beyond doubt: 0, 1, 2 may count steps, and 0, 33, 66 milliseconds."""
    periods = np.diff(times.astype(np.float64) if times.dtype.kind != "i" else times)
    if len(periods) < 2 or not (periods > 0).all():
        return None
    median = np.sort(periods)[len(periods) // 2]
    period = float(periods[np.abs(periods - median) <= median / 2].mean())  # without the pauses
    per_second = units_a_second(times[0], unit)
    if not (per_second or period < 1):
        return None
    hertz = (per_second or 1) / period
    return float(next((one for one in _ROUND_RATES if abs(hertz - one) <= _DRIFT * one), f"{hertz:.3g}"))
