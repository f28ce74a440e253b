"""The arithmetic that takes a state and an action from one space to another, part by part."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from robo_datasets.core.space import (
    ABSOLUTE,
    ANGLES,
    GRIPPER,
    HAND_DELTA,
    POSITION,
    ROTATION,
    VELOCITY,
    Part,
    Space,
    partner,
    placed,
)

if TYPE_CHECKING:
    from scipy.spatial.transform import Rotation

# Of the length of a quaternion or a matrix's row. Beyond it lies a gap that was filled with zeros, or no rotation.
_LENGTH_TOLERANCE = 0.5


class Vector(NamedTuple):
    """A state or an action of some steps."""

    space: Space
    values: np.ndarray  # steps by values

    def part(self, index: int | None) -> tuple[Part, np.ndarray]:
        assert index is not None
        part, places = list(placed(self.space))[index]
        return part, self.values[:, places].astype(np.float64)


def rotations_of(part: Part, values: np.ndarray) -> "Rotation":
    """The values as rotations. Raises ValueError if they are not valid ones."""
    from scipy.spatial.transform import Rotation

    if part.form in ANGLES:
        angles = values * part.scale
        return Rotation.from_euler("xyz", angles) if part.form == "euler" else Rotation.from_rotvec(angles)
    if part.size == 4:
        return Rotation.from_quat(_unit(values if part.form == "xyzw" else np.roll(values, -1, axis=1), part))
    first = _unit(values[:, :3], part)
    second = _unit(values[:, 3:] - first * (first * values[:, 3:]).sum(axis=1, keepdims=True), part)
    return Rotation.from_matrix(np.stack([first, second, np.cross(first, second)], 1 if part.form == "6d_rows" else 2))


def _unit(vectors: np.ndarray, part: Part) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    if len(wrong := np.flatnonzero(np.abs(lengths - 1) > _LENGTH_TOLERANCE)):
        step, length = wrong[0], lengths[wrong[0], 0]
        raise ValueError(
            f"at step {step}, the values in the format {part.form} are not a rotation (length {length:.3g})"
        )
    return np.asarray(vectors / lengths)


def values_of(rotations: "Rotation", part: Part) -> np.ndarray:
    """A quaternion has w >= 0, so that q and -q give the same values."""
    if part.form == "euler":
        return np.asarray(_euler_angles(rotations) / part.scale)
    if part.form == "rotvec":
        return np.asarray(rotations.as_rotvec() / part.scale)
    if part.size == 4:
        return np.roll(np.asarray(rotations.as_quat(canonical=True)), int(part.form == "wxyz"), axis=1)
    matrices = rotations.as_matrix()
    return np.asarray((matrices if part.form == "6d_rows" else matrices.transpose(0, 2, 1))[:, :2].reshape(-1, 6))


def _euler_angles(rotations: "Rotation") -> np.ndarray:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Gimbal lock")  # the angles that it then chooses are still that rotation
        return np.asarray(rotations.as_euler("xyz"))


def converted(vector: Vector, target: Space, state: Vector | None = None, fps: float | None = None) -> np.ndarray:
    """The values in the target space, as float64. A new mode needs the same steps' `state`, and a velocity `fps`."""
    columns = []
    for index, wanted in enumerate(target):
        part, values = vector.part(index)
        if part == wanted:
            columns.append(values)
        elif part.kind == GRIPPER:
            columns.append(_in_range(openings_of(part, values), wanted))
        elif replace(part, scale=wanted.scale) == wanted:
            columns.append(values * _unit_of(part, 1) / _unit_of(wanted, 1))
        elif part.size == 4 and replace(part, form=wanted.form) == wanted:  # only the order changes, and no sign
            columns.append(np.roll(values, 1 if wanted.form == "wxyz" else -1, axis=1))
        elif (part.mode, part.subtracted) == (wanted.mode, wanted.subtracted):
            columns.append(values_of(rotations_of(part, values), wanted))
        else:
            assert state
            part, wanted = (replace(one, scale=_unit_of(one, fps)) for one in (part, wanted))
            in_mode = _turn_in_mode if part.kind == ROTATION else _shift_in_mode
            columns.append(in_mode(values, part, wanted, _Reference(vector.space, index, state)))
    return np.concatenate(columns, axis=1)


def openings_of(part: Part, values: np.ndarray) -> np.ndarray:
    """A gripper's opening, from 0 for closed to 1 for open. Nothing is clipped, so that the way back is exact."""
    assert part.open is not None and part.closed is not None
    return np.asarray((values - part.closed) / (part.open - part.closed))


def _in_range(openings: np.ndarray, wanted: Part) -> np.ndarray:
    assert wanted.open is not None and wanted.closed is not None
    return np.asarray(wanted.closed + openings * (wanted.open - wanted.closed))


def _unit_of(part: Part, fps: float | None) -> float:
    """The metres or radians that a value of 1 stands for. For a velocity, that is in one step."""
    assert part.scale and (fps or part.mode != VELOCITY)
    return part.scale / fps if fps and part.mode == VELOCITY else part.scale


class _Reference(NamedTuple):
    """The state that one part of an action is set against."""

    action: Space
    place: int
    state: Vector

    def own(self) -> tuple[Part, np.ndarray]:
        return self.state.part(partner(self.action, self.place, self.state.space))

    def hand(self) -> "Rotation":
        return rotations_of(*self.state.part(partner(self.action, self.place, self.state.space, ROTATION)))


def _shift_in_mode(values: np.ndarray, part: Part, wanted: Part, reference: _Reference) -> np.ndarray:
    """Changes the mode of joints or a position, by way of the delta in the world frame."""
    origin = 0.0
    if ABSOLUTE in (part.mode, wanted.mode):
        of_state, measured = reference.own()
        origin = measured * of_state.scale
    change = values * part.scale - (origin if part.mode == ABSOLUTE else 0)
    if part.kind == POSITION and HAND_DELTA in (part.mode, wanted.mode):
        change = reference.hand().apply(change, inverse=wanted.mode == HAND_DELTA)
    return np.asarray((change + (origin if wanted.mode == ABSOLUTE else 0)) / wanted.scale)


def _turn_in_mode(values: np.ndarray, part: Part, wanted: Part, reference: _Reference) -> np.ndarray:
    """Changes a rotation's mode, by way of the absolute target. A velocity's scale is already that of one step."""
    if {part.mode, wanted.mode}.isdisjoint((ABSOLUTE, HAND_DELTA)) and not part.subtracted:
        return values_of(rotations_of(part, values), wanted)
    of_state, measured = reference.own()
    hand = rotations_of(of_state, measured)
    if part.subtracted:
        target = rotations_of(of_state, measured + values * part.scale / of_state.scale)
    elif part.mode == ABSOLUTE:
        target = rotations_of(part, values)
    else:
        target = hand * rotations_of(part, values) if part.mode == HAND_DELTA else rotations_of(part, values) * hand
    if wanted.mode != ABSOLUTE:
        target = hand.inv() * target if wanted.mode == HAND_DELTA else target * hand.inv()
    return values_of(target, wanted)
