"""The order of the quaternions among an Isaac Lab episode's observations."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np

from robo_datasets.sources.series.recording import Series

_ORIENTATIONS = re.compile(r"obs/.*(quat|orientation|_rot)\w*")
_ROOT_POSE = re.compile(r"initial_state/.*/root_pose")
_SAME_TURN = 0.9999  # the least product of two unit quaternions that are taken for equal


def quaternion_order(
    version: Any, series: Mapping[str, Series], read: Callable[[str], np.ndarray]
) -> Literal["wxyz", "xyzw"] | None:
    """None where the file does not settle it.

    Isaac Lab wrote w first until `format_version` 1, and writes it last since. Its converter gives an older file that
    version too, but reorders only each `root_pose`. So the order shows where an object's orientation is in both places.
    """
    if not version:
        return "wxyz"
    observed, posed = [np.empty((0, 4))], [np.empty((0, 4))]
    for key, one in series.items():
        if _ROOT_POSE.fullmatch(key) and one.field.shape[-1:] == (7,):
            posed.append(read(key).reshape(-1, 7)[:, 3:])
        elif _ORIENTATIONS.fullmatch(key) and "eef" not in key and one.field.shape and one.field.shape[-1] % 4 == 0:
            observed.append(read(key)[0].reshape(-1, 4))

    def matches(quaternions: np.ndarray) -> int:
        products = np.abs(quaternions @ np.concatenate(posed).T)
        return int((np.abs(products - 1) < 1 - _SAME_TURN).any(axis=1).sum())

    as_stored = np.concatenate(observed)
    w_last, w_first = matches(as_stored), matches(np.roll(as_stored, -1, axis=1))
    return None if w_last == w_first else "xyzw" if w_last > w_first else "wxyz"
