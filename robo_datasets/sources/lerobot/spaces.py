"""What the names that lerobot's own recorder gives to values say of them.

A robot's type says nothing, since converters give it to data in any unit and order.
"""

from collections.abc import Mapping, Sequence

from robo_datasets.core.facts import Fact, Origin, known_spaces
from robo_datasets.core.labels import Label
from robo_datasets.core.profile import ACTION, STATE
from robo_datasets.core.space import SIDES, Space, gripper, joints
from robo_datasets.transforms.spaces.stated import on_both_sides, pose

_MOTORS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
_ARMS: dict[tuple[str, ...], Space] = {
    # SO-100, SO-101 and Koch. Their joints are in degrees or in percent of a calibrated range, and no file says which.
    tuple(f"{motor}.pos" for motor in _MOTORS): (joints(5, scale=None), gripper()),
    tuple(f"ee.{axis}" for axis in ("x", "y", "z", "wx", "wy", "wz", "gripper_pos")): (*pose("rotvec"), gripper()),
}


def recorded_spaces(labels: Mapping[str, Label]) -> dict[str, Fact[Space]]:
    found = {path: _space_of(one.axis_names) for path, one in labels.items() if one.name in (STATE, ACTION)}
    return known_spaces({path: space for path, space in found.items() if space}, Origin.RECORDER)


def _space_of(axes: Sequence[str]) -> Space:
    for names, arm in _ARMS.items():
        if tuple(axes) == names:
            return arm
        if list(axes) == [f"{side}_{name}" for side in SIDES for name in names]:
            return on_both_sides(*arm)
    return ()
