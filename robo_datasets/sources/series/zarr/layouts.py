"""The layouts that we ship profiles for, each recognised by its arrays."""

import re
from collections.abc import Mapping

from robo_datasets.sources.series.names import term
from robo_datasets.sources.series.recording import Layout, Series

NAMES = ("pusht", "diffusion_policy", "umi")
BESIDE_VIDEOS = "replay_buffer.zarr"  # a real robot's, whose pictures are videos/EPISODE/CAMERA.mp4

_POSITION, _TURN = ["x", "y", "z"], ["rx", "ry", "rz"]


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
    """Its actions are target poses. Some tasks keep only their first values."""
    if not {"robot_eef_pose", "action"} <= shapes.keys():
        return None
    sources = {"state": "robot_eef_pose", "action": "action"}
    names = {f"{role}_names": [*_POSITION, *_TURN] for role, key in sources.items() if shapes[key] == (6,)}
    recipes = {role: term(key) for role, key in sources.items()}
    return Layout("diffusion_policy", {**recipes, **names, "relative_actions": False})


def _umi(shapes: Mapping[str, tuple[int, ...]]) -> Layout | None:
    """It records no action: a policy learns the poses that follow."""
    parts = {"eef_pos": _POSITION, "eef_rot_axis_angle": _TURN, "gripper_width": ["gripper"]}
    robots = [found[1] for key in shapes if (found := re.fullmatch(r"(robot\d+_)eef_pos", key))]
    axes = {
        robot + part: [robot * (len(robots) > 1) + one for one in parts[part]] for robot in robots for part in parts
    }
    if not robots or any(shapes.get(key) != (len(names),) for key, names in axes.items()):
        return None
    state, names = list(map(term, axes)), [name for own in axes.values() for name in own]
    spec = {"state": state, "state_names": names, "fps": 59.94}
    if "action" in shapes:
        return Layout("umi", spec | {"action": "s.action"})
    action = [f"next({one})" for one in state]
    return Layout("umi", spec | {"action": action, "action_names": names, "relative_actions": False})
