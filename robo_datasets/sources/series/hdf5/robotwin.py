"""What the series of RoboTwin's files hold."""

from collections.abc import Mapping
from typing import Any

from robo_datasets.core.facts import Fact, known_spaces
from robo_datasets.core.space import SIDES, Space, joints
from robo_datasets.sources.series.hdf5.stored import Stored
from robo_datasets.transforms.spaces.stated import ONE_OPEN, on_side, pose

_USUAL_JOINTS = 6  # of an arm


def is_by_robotwin(values: Mapping[str, Any]) -> bool:
    """Whether RoboTwin wrote a file of its newer layout. Others write that layout too, in units of their own."""
    return str(values.get("source_format")).lower().startswith("robotwin")


def robotwin_spaces(stored: Stored) -> dict[str, Fact[Space]]:
    spaces: dict[str, Space] = {}
    both: Space = ()
    for side in SIDES:
        key = f"joint_action/{side}_arm"
        arm, hand = on_side(side, joints(stored.width(key) if stored.has(key) else _USUAL_JOINTS), ONE_OPEN)
        spaces |= {key: (arm,), f"joint_action/{side}_gripper": (hand,), f"endpose/{side}_gripper": (hand,)}
        spaces[f"endpose/{side}_endpose"] = on_side(side, *pose("wxyz"))
        both += arm, hand
    return known_spaces(spaces | {"joint_action/vector": both})


def newer_robotwin_spaces(stored: Stored) -> dict[str, Fact[Space]]:
    if not is_by_robotwin(stored.values):
        return {}
    spaces = {}
    for group in ("state", "action"):
        for side in SIDES:
            arm = f"{group}/{side}_arm_joint_states"
            spaces[arm] = on_side(side, joints(stored.width(arm)))
            spaces[f"{group}/{side}_ee_joint_states"] = on_side(side, ONE_OPEN)
            spaces[f"{group}/{side}_ee_poses"] = on_side(side, *pose("wxyz"))
    return known_spaces(spaces)
