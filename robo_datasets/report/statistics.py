"""Stored statistics against the data, computed again with numpy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robo_datasets.core.problems import Problems


def check_statistics(
    name: str, field: str, stored: Mapping[str, Any], values: np.ndarray, problems: Problems, *, is_exact: bool
) -> None:
    """lerobot sums in float32 and only estimates quantiles, so others' statistics get room, and ours none."""
    values = values.reshape(len(values), -1).astype(np.float64)
    found = {statistic: getattr(values, statistic)(axis=0) for statistic in ("min", "max", "mean", "std")}
    quantiles = [key for key in stored if key[0] == "q" and key[1:].isdigit()] if is_exact else []
    found |= {key: np.quantile(values, int(key[1:]) / 100, axis=0) for key in quantiles}
    room = (1e-9 if is_exact else 2e-3) * np.abs(values).max(axis=0) + 1e-12
    for statistic, value in (found | {"count": np.array([len(values)])}).items():
        if statistic not in stored and statistic == "count":
            continue
        given = np.array(stored.get(statistic, ()), np.float64).ravel()
        if given.shape != value.shape:
            problems.add(name, field, f"its stored {statistic} has {given.size} values; expected {value.size}")
        elif len(wrong := np.flatnonzero(~(np.abs(given - value) <= (0 if statistic == "count" else room)))):
            at = wrong[0]
            problems.add(name, field, f"its stored {statistic}[{at}] is {given[at]:.9g}; the data's is {value[at]:.9g}")
            return
