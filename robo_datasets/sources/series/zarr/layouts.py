"""The layouts that we ship profiles for, each recognised by its arrays."""

import re
from collections.abc import Mapping

from robo_datasets.core.facts import Origin, known_spaces
from robo_datasets.core.space import VELOCITY, Space, gripper, joints, position, rotation
from robo_datasets.sources.series.names import term
from robo_datasets.sources.series.recording import Layout, Series
from robo_datasets.transforms.spaces.stated import pose

NAMES = ("pusht", "diffusion_policy", "umi")

_POSITION, _TURN = ["x", "y", "z"], ["rx", "ry", "rz"]
_OF_A_UR = {
    "robot_eef_pose": pose("rotvec"),
    "action": pose("rotvec"),
    "robot_joint": (joints(6),),
    "robot_joint_vel": (joints(6, mode=VELOCITY),),
}
# The gripper's value is its width in metres, and each gripper opens to another.
_UMI_HAND = {"eef_pos": position(), "eef_rot_axis_angle": rotation("rotvec"), "gripper_width": gripper()}


def recognise(series: Mapping[str, Series]) -> Layout | None:
    shapes = {key: one.field.shape for key, one in series.items()}
    return _pusht(shapes) or _real_robot(shapes) or _umi(shapes)


def _pusht(shapes: Mapping[str, tuple[int, ...]]) -> Layout | None:
    if not {"state": (5,), "action": (2,), "keypoint": (9, 2)}.items() <= shapes.items():
        return None
    spec = {
        "state": "s.state",
        "state_names": ["agent_x", "agent_y", "block_x", "block_y", "block_angle"],
        "action": "s.action",
        "action_names": ["agent_x", "agent_y"],
    }
    return Layout("pusht", spec | {"fps": 10, "relative_actions": False})


def _real_robot(shapes: Mapping[str, tuple[int, ...]]) -> Layout | None:
    """Diffusion Policy's real robot, whose actions are target poses. Some tasks keep only their first values."""
    if not {"robot_eef_pose", "action"} <= shapes.keys():
        return None
    sources = {"state": "robot_eef_pose", "action": "action"}
    names = {f"{role}_names": [*_POSITION, *_TURN] for role, key in sources.items() if shapes[key] == (6,)}
    recipes = {role: term(key) for role, key in sources.items()}
    # Those who adapt the recorder to another arm keep its keys, and may store Euler angles under them.
    is_ur = all(shapes.get(key) == (6,) for key in ("robot_eef_pose", "robot_eef_pose_vel", "robot_joint"))
    spaces = known_spaces(_OF_A_UR if is_ur else {}, Origin.RECORDER)
    return Layout("diffusion_policy", {**recipes, **names, "relative_actions": False}, spaces=spaces)


def _umi(shapes: Mapping[str, tuple[int, ...]]) -> Layout | None:
    """UMI records no action: a policy learns the poses that follow."""
    parts = {"eef_pos": _POSITION, "eef_rot_axis_angle": _TURN, "gripper_width": ["gripper"]}
    robots = [found[1] for key in shapes if (found := re.fullmatch(r"(robot\d+_)eef_pos", key))]
    axes = {
        robot + part: [robot * (len(robots) > 1) + one for one in parts[part]] for robot in robots for part in parts
    }
    if not robots or any(shapes.get(key) != (len(names),) for key, names in axes.items()):
        return None
    state, names = list(map(term, axes)), [name for own in axes.values() for name in own]
    spec = {"state": state, "state_names": names, "fps": 59.94}
    hands: dict[str, Space] = {robot + name: (part,) for robot in robots for name, part in _UMI_HAND.items()}
    spaces = known_spaces(hands)
    if "action" in shapes:
        if all(f"{robot}joint_pos" in shapes for robot in robots):  # as UMI records a policy on a robot
            spaces |= known_spaces({"action": tuple(_UMI_HAND.values()) * len(robots)}, Origin.RECORDER)
        return Layout("umi", spec | {"action": "s.action"}, spaces=spaces)
    action = [f"next({one})" for one in state]
    return Layout("umi", spec | {"action": action, "action_names": names, "relative_actions": False}, spaces=spaces)
