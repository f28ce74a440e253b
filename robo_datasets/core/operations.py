"""The operations that recipes may apply, from arrays of steps x values to another."""

from collections.abc import Callable

import numpy as np


def clip(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.clip(values, 0, 1))


def inv(values: np.ndarray) -> np.ndarray:
    return np.asarray(1 - values)


def diff(values: np.ndarray) -> np.ndarray:
    """The change to the next step. The last step has none, and a profile that uses this drops it."""
    return np.diff(values, axis=0, append=values[-1:])


def following(values: np.ndarray) -> np.ndarray:
    """The next step's values. The last step has none, and a profile that uses this drops it."""
    return np.concatenate([values[1:], values[-1:]])


def sub(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if first.shape != second.shape:
        raise ValueError(f"sub() needs as many dimensions on each side, not {first.shape[1]} and {second.shape[1]}")
    return np.asarray(first - second)


def wrap(angles: np.ndarray) -> np.ndarray:
    """Wraps angles into -pi..pi. Those that are inside stay exactly as they are."""
    wrapped = (angles.astype(np.float64) + np.pi) % (2 * np.pi) - np.pi
    return np.where(np.abs(angles) <= np.pi, angles, wrapped)


def _hold(values: np.ndarray, is_set: np.ndarray, before_first: np.ndarray) -> np.ndarray:
    """At each step, the value of the latest step that is set."""
    latest = np.maximum.accumulate(np.where(is_set, np.arange(len(values))[:, None], -1), axis=0)
    return np.where(latest >= 0, np.take_along_axis(values, latest, axis=0), before_first)


def _as_published(values: np.ndarray) -> np.ndarray:
    """The published conversions compare in float32, in which a stored 0.1 is not above 0.1."""
    return values.astype(np.float32)


def binarize(values: np.ndarray) -> np.ndarray:
    """A gripper on its way counts as where it arrives. An undecided tail takes the last raw value."""
    backwards = _as_published(values[::-1])
    is_open, is_closed = backwards > 0.95, backwards < 0.05
    return _hold(is_open.astype(values.dtype), is_open | is_closed, values[-1])[::-1]


def rel2abs(values: np.ndarray) -> np.ndarray:
    """From commands to close (positive) and open (negative), to 1 while open and 0 while closed."""
    commands = _as_published(values)
    opens, is_command = (commands < -0.1).astype(values.dtype), np.abs(commands) > 0.1
    first = np.take_along_axis(opens, is_command.argmax(axis=0)[None], axis=0)[0]
    return _hold(opens, is_command, 1 - first)  # with no command at all, `first` is 0: open throughout


def euler(quaternions: np.ndarray) -> np.ndarray:
    """Roll, pitch and yaw of unit quaternions x, y, z, w."""
    if quaternions.shape[1] != 4:
        raise ValueError(f"euler() needs 4 dimensions, not {quaternions.shape[1]}")
    x, y, z, w = quaternions.astype(np.float64).T
    roll = np.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
    pitch = np.arcsin(np.clip(2 * (w * y - x * z), -1, 1))
    yaw = np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
    return np.column_stack([roll, pitch, yaw])


def pose(matrices: np.ndarray) -> np.ndarray:
    """x, y, z, roll, pitch and yaw of 4 x 4 transforms, with the angles that `euler` gives."""
    if matrices.shape[1] != 16:
        raise ValueError(f"pose() needs 16 dimensions, not {matrices.shape[1]}")
    transform = matrices.astype(np.float64).reshape(-1, 4, 4)
    roll = np.arctan2(transform[:, 2, 1], transform[:, 2, 2])
    pitch = np.arcsin(np.clip(-transform[:, 2, 0], -1, 1))
    yaw = np.arctan2(transform[:, 1, 0], transform[:, 0, 0])
    return np.column_stack([transform[:, :3, 3], roll, pitch, yaw])


OPERATIONS: dict[str, Callable[..., np.ndarray]] = {
    **{one.__name__: one for one in (clip, inv, diff, sub, wrap, binarize, rel2abs, euler, pose)},
    "next": following,
    "mul": np.multiply,
    "div": np.divide,
    "add": np.add,
}
BY_CONSTANTS = ("mul", "div", "add")
LOOKING_AHEAD = ("diff", "next")
CHANGING_AXES = ("euler", "pose")
