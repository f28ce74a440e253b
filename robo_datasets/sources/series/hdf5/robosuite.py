"""What the series of robosuite's files hold: those of robomimic, MimicGen, LIBERO and RoboCasa."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from robo_datasets.core.facts import Fact, Origin, known_spaces
from robo_datasets.core.space import VELOCITY, Space, joints, position, rotation
from robo_datasets.errors import BadEpisode
from robo_datasets.sources.series.hdf5.stored import Stored
from robo_datasets.transforms.spaces.stated import MIRRORED_PANDA_FINGERS, PLUS_CLOSES, fingers, other, pose, pose_delta

_LIMITS = {"input_max": 1, "output_max": [0.05] * 3 + [0.5] * 3}  # a pose controller's defaults
_PASSING_ON = (None, "BASIC", "HYBRID_MOBILE_BASE")  # the composite controllers that hand each arm its own values
_PANDAS = ("Panda", "PandaMobile", "PandaOmron")
_BASE, _WORLD = "base", "world"
_CONTROLLER = "controller"  # its hand is a quarter turn off the one that is observed
_REACH = 0.1  # in metres. The usual controller's goal is never further from the hand
_OF_THE_BASE = 5  # of a kitchen robot's action: the wheels, the torso, and which of arm and base is driven


def robomimic_spaces(stored: Stored, robots: Sequence[str]) -> dict[str, Fact[Space]]:
    observed = {key: one for robot in robots for key, one in _observed(stored, robot).items()}
    return known_spaces(observed) | _actions(stored, {robot: f"obs/{robot}_eef_pos" for robot in robots})


def robocasa_spaces(stored: Stored) -> dict[str, Fact[Space]]:
    """Its arm is driven in the frame of its base, so the hand's pose in the world is the one that stands apart."""
    hand = "obs/robot0_base_to_eef_pos"
    observed = _observed(stored, "robot0", frame=_WORLD) | {
        hand: (position(),),
        "obs/robot0_base_to_eef_quat": (rotation("xyzw"),),
        "obs/robot0_base_pos": (other(3),),
        "obs/robot0_base_quat": (other(4),),
    }
    return known_spaces(observed) | _actions(stored, {"robot0": hand}, _BASE, (other(_OF_THE_BASE),))


def libero_spaces(stored: Stored) -> dict[str, Fact[Space]]:
    observed = {
        "obs/ee_states": pose("rotvec"),
        "obs/ee_pos": (position(),),
        "obs/ee_ori": (rotation("rotvec"),),
        "obs/joint_states": _joints(stored, "obs/joint_states"),
        "obs/gripper_states": _fingers(stored, "obs/gripper_states", "robot0", usual_robot="Panda"),
    }
    return known_spaces(observed) | _actions(stored, {"robot0": "obs/ee_states"})


def _setting(stored: Stored, name: str, robot: str) -> Any:
    """One robot's value of a setting, which is either one value for all robots or a list."""
    found, place = stored.setting("env_args", "env_kwargs", name), int(robot.removeprefix("robot"))
    return next(iter(found[place:]), None) if isinstance(found, list) else found


def _observed(stored: Stored, robot: str, frame: str | None = None) -> dict[str, Space]:
    key = f"obs/{robot}_{{}}".format
    return {
        key("eef_pos"): (position(frame=frame),),
        key("eef_quat"): (rotation("xyzw", frame=frame),),
        key("joint_pos"): _joints(stored, key("joint_pos")),
        key("joint_vel"): _joints(stored, key("joint_vel"), mode=VELOCITY),
        key("gripper_qpos"): _fingers(stored, key("gripper_qpos"), robot),
    }


def _joints(stored: Stored, key: str, **known: Any) -> Space:
    return (joints(stored.width(key), **known),) if stored.has(key) else ()


def _fingers(stored: Stored, key: str, robot: str, usual_robot: str | None = None) -> Space:
    hand, arm = _setting(stored, "gripper_types", robot), _setting(stored, "robots", robot) or usual_robot
    is_pandas = hand == "PandaGripper" or (hand in (None, "default") and arm in _PANDAS)
    if not (hand or arm):  # each episode also keeps the simulator's model, which names its meshes
        mesh = rf'name="{robot.replace("robot", "gripper")}_\w*hand" file="[^"]*/panda_gripper/'
        is_pandas = bool(re.search(mesh, str(stored.values.get("model_file"))))
    return MIRRORED_PANDA_FINGERS if is_pandas and stored.width(key) == 2 else fingers(stored.width(key))


def _actions(stored: Stored, hands: Mapping[str, str], frame: str = _WORLD, rest: Space = ()) -> dict[str, Fact[Space]]:
    """`hands` has the series that starts with each robot's position, and `frame` is theirs."""
    space: Space = ()
    origin = Origin.STATED
    for robot, hand in hands.items():
        if (controller := _pose_controller(_setting(stored, "controller_configs", robot), frame)) is None:
            return {}
        own_frame = None if controller["input_ref_frame"] == frame else str(controller["input_ref_frame"])
        if controller.get("control_delta") is False or controller.get("input_type") == "absolute":
            is_off = own_frame or frame == _BASE  # the controller's base is the arm's, and not the whole robot's
            space += position(frame=_CONTROLLER if is_off else None), rotation("rotvec", frame=_CONTROLLER)
        elif _are_targets(stored, hand, start=7 * list(hands).index(robot)):
            space += position(), rotation("rotvec", frame=_CONTROLLER)
            origin = Origin.MEASURED
        else:
            space += pose_delta("rotvec", *_scales(controller), frame=own_frame)
        space += (PLUS_CLOSES,)
    return {"actions": Fact(space + rest, origin)}


def _pose_controller(stated: Any, frame: str) -> dict[str, Any] | None:
    """The pose controller's settings, or None. Since robosuite 1.5 it is one part, by default in the base's frame."""
    controller = stated or {}
    if not isinstance(controller, dict):
        return None
    if parts := controller.get("body_parts") or controller.get("body_parts_controller_configs"):
        arms = parts.get("arms", parts) if isinstance(parts, dict) else None
        if controller.get("type") not in _PASSING_ON or not isinstance(arms, dict):
            return None
        controller, frame = arms.get("right"), _BASE
    if not isinstance(controller, dict) or controller.get("type", "OSC_POSE") != "OSC_POSE":
        return None
    return {"input_ref_frame": frame, **_LIMITS, **controller}


def _scales(controller: Mapping[str, Any]) -> tuple[float | None, float | None]:
    """The scales of position and rotation. Each is None unless it is one factor for three axes, with no offset."""
    try:
        limits = []
        for name in ("input", "output"):
            most = np.broadcast_to(np.array(controller[f"{name}_max"], float), 6)
            is_even = np.array(controller.get(f"{name}_min", -most), float) == -most
            limits.append(np.where(is_even & (most > 0) & np.isfinite(most), most, np.nan))
    except (TypeError, ValueError):
        return None, None
    metres, radians = (float(one[0]) if (one == one[0]).all() else None for one in np.split(limits[1] / limits[0], 2))
    return metres, radians


def _are_targets(stored: Stored, hand: str, start: int) -> bool:
    """Diffusion Policy's converter makes actions absolute, and leaves the settings as they were."""
    with suppress(BadEpisode, ValueError, TypeError, IndexError):  # such an episode fails when it is read
        goals, reached = stored.numbers("actions")[:, start : start + 3], stored.numbers(hand)[:, :3]
        with np.errstate(all="ignore"):
            is_near = np.linalg.norm(goals - reached[: len(goals)], axis=1) < _REACH
        return bool(2 * is_near.sum() > len(is_near))
    return False
