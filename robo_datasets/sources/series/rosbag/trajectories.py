"""What a controller is commanded at each step while it follows trajectories. Times are in nanoseconds."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from robo_datasets.sources.series.rosbag.values import Plan


def followed(plans: Sequence[Plan], starts: np.ndarray, places: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    """Each step's command, interpolated between points. A plan takes over at its start; `places` has each step's."""
    courses = list(plans)
    order = np.argsort(starts, kind="stable").tolist()
    for earlier, later in pairwise(order):
        if not len(plans[later].times) or plans[later].times[0] > 0:  # it sets out from where the one before has got to
            here = _at(courses[earlier], starts[[later]] - starts[earlier])
            courses[later] = Plan(np.append(0, plans[later].times), np.vstack([here, plans[later].rows]))
    runs = np.split(np.arange(len(ticks)), np.flatnonzero(np.diff(places)) + 1)
    return np.vstack([_at(courses[places[run[0]]], ticks[run] - starts[places[run[0]]]) for run in runs])


def _at(plan: Plan, times: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(times, plan.times, column) for column in plan.rows.T])
