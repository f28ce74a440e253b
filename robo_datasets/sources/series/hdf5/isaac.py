"""What the series of an Isaac Lab episode hold, and in which order its quaternions are."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Literal

import numpy as np

from robo_datasets.core.facts import Fact, Origin, known_spaces
from robo_datasets.core.space import Space, gripper, position
from robo_datasets.errors import BadEpisode
from robo_datasets.sources.series.hdf5.stored import Stored
from robo_datasets.sources.series.recording import Series
from robo_datasets.transforms.spaces.stated import MIRRORED_PANDA_FINGERS, PLUS_OPENS, fingers, pose_delta, quaternion

_ORIENTATIONS = re.compile(r"obs/.*(quat|orientation|_rot)\w*")
_ROOT_POSE = re.compile(r"initial_state/.*/root_pose")
_SAME_TURN = 0.9999  # the least product of two unit quaternions that are taken for equal
_ROBOTS_ROOT = "initial_state/articulation/robot/root_pose"
_FINGERS, _SCALED = "obs/gripper_pos", "processed_actions"


def isaac_spaces(stored: Stored, task: str, order: str | None) -> dict[str, Fact[Space]]:
    """Tasks define their own terms, and these are as the shipped ones have them.

    `obs/joint_pos` stays unknown, since most of those subtract a default pose from it.
    """
    is_panda = "Franka" in task
    spaces: dict[str, Space] = {"obs/eef_pos": (position(),), "obs/eef_quat": (quaternion(order),)}
    if stored.has(_FINGERS):
        count = stored.width(_FINGERS)
        spaces[_FINGERS] = MIRRORED_PANDA_FINGERS if is_panda and count == 2 else fingers(count)
    hand = PLUS_OPENS if is_panda else gripper()
    if "IK-Rel" in task:
        scale = _scale(stored)
        arm = pose_delta("rotvec", scale, scale, frame=None if _is_root_unturned(stored) else "base")
        spaces["actions"] = arm if stored.width("actions") == 6 else (*arm, hand)
    elif "IK-Abs" in task and stored.width("actions") == 8:  # of a point on the hand that need not be the observed one
        spaces["actions"] = (position(frame="controller"), quaternion(order, frame="controller"), hand)
    return known_spaces(spaces, Origin.RECORDER)


def _scale(stored: Stored) -> float | None:
    """The actions' scale. It is a setting of the task, which only newer files show, by storing scaled actions too."""
    if not stored.has(_SCALED):
        return None
    with suppress(BadEpisode, ValueError, TypeError, IndexError), np.errstate(all="ignore"):
        given, scaled = (stored.numbers(key)[:, :6].astype(float) for key in ("actions", _SCALED))
        scale = float(f"{(given * scaled).sum() / np.square(given).sum():.4g}")
        return scale if scale > 0 and np.allclose(given * scale, scaled, rtol=1e-3, atol=1e-7) else None
    return None


def _is_root_unturned(stored: Stored) -> bool:
    """Commands are in the frame of the robot's root, and observations in the world's."""
    if not stored.has(_ROBOTS_ROOT) or stored.width(_ROBOTS_ROOT) != 7:
        return False
    with suppress(BadEpisode, ValueError, TypeError, IndexError):  # such an episode fails when it is read
        turn = stored.numbers(_ROBOTS_ROOT).reshape(-1, 7)[0, 3:]
        return np.allclose(turn[:3] if stored.values.get("format_version") else turn[1:], 0, atol=1e-5)
    return False


def quaternion_order(
    version: Any, series: Mapping[str, Series], read: Callable[[str], np.ndarray]
) -> Literal["wxyz", "xyzw"] | None:
    """The order of the observed quaternions, or None where the file does not settle it.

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
