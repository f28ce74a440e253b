"""The layouts that we ship profiles for, each recognised by its series."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from robo_datasets.core.captions import non_blank
from robo_datasets.core.facts import Fact
from robo_datasets.core.space import Space
from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.io.text import read_object
from robo_datasets.sources.series.hdf5.isaac import isaac_spaces, quaternion_order
from robo_datasets.sources.series.hdf5.maniskill import maniskill
from robo_datasets.sources.series.hdf5.robosuite import libero_spaces, robocasa_spaces, robomimic_spaces
from robo_datasets.sources.series.hdf5.robotwin import is_by_robotwin, newer_robotwin_spaces, robotwin_spaces
from robo_datasets.sources.series.hdf5.stored import (
    POSE_ACTION,
    POSITION,
    QUATERNION,
    TURN,
    Known,
    Stored,
    text_or_none,
)
from robo_datasets.sources.series.names import vector
from robo_datasets.sources.series.recording import Layout

NAMES = ("robomimic", "libero", "robocasa", "isaac_lab", "robotwin", "maniskill")

_ROBOSUITE_FPS = 20
_ROBOTWIN_TICKS, _ROBOTWIN_STRIDE = 250, 15  # a second; and how many of them a step usually takes
_FREQUENCY = "additional_info/frequency"
_TRUE_COLOUR_MARK = b"XPL-RGB1"  # a comment in RoboTwin's newer JPEGs


def recognise(stored: Stored) -> Known:
    tries = (_isaac_lab, _libero, _robocasa, _robomimic, _robotwin, _newer_robotwin, maniskill, _raw_robosuite)
    return next(filter(None, (layout(stored) for layout in tries)), Known())


def with_rate_in_hertz(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """RoboTwin's `frequency` counts the simulator's ticks in a step. Others who write its layout store a rate."""
    stride = values.get(_FREQUENCY)
    if is_by_robotwin(values) and isinstance(stride, int | float) and stride > 0:
        return {**values, _FREQUENCY: _robotwin_rate(stride)}
    return values


def _robotwin_rate(stride: float) -> float:
    return round(_ROBOTWIN_TICKS / stride, 2)


def _on(side: str, names: list[str]) -> list[str]:
    return [side + name for name in names]


def _robosuite(stored: Stored) -> dict[str, Any]:
    """The profile's keys that robosuite's settings give. Its controllers take deltas unless they say otherwise."""
    controller = json.dumps(stored.setting("env_args", "env_kwargs", "controller_configs"))
    robots = stored.setting("env_args", "env_kwargs", "robots")
    return {
        "fps": stored.setting("env_args", "env_kwargs", "control_freq") or _ROBOSUITE_FPS,
        "robot_type": text_or_none(robots[0] if isinstance(robots, list) and robots else robots),
        "relative_actions": not re.search(r'"control_delta": false|"input_type": "absolute"', controller),
    }


def _success(stored: Stored, layout: Layout) -> bool | None:
    """Sparse and shaped rewards both reach 1 only at the goal.

    RoboCasa's rewards may be 0 throughout, and it marks the steps at the goal in `dones`. Elsewhere those may only mark
    the last step. A RoboCasa file without the base's pose has robomimic's layout, and still names its kitchen's.
    """
    is_rewarded = bool(stored.numbers("rewards").max() >= 1) if stored.has("rewards") else None
    is_robocasa = layout.name == "robocasa" or stored.setting("ep_meta", "layout_id") is not None
    if is_rewarded or not is_robocasa:
        return is_rewarded
    return bool(stored.numbers("dones").any()) if stored.has("dones") else None


def _rewarded(stored: Stored, layout: Layout, task: Any) -> Known:
    success = _success(stored, layout)
    states_rate = stored.setting("env_args", "env_kwargs", "control_freq")
    return Known(replace(layout, is_from_settings=True), text_or_none(task), success, states_rate=bool(states_rate))


def _robomimic(stored: Stored) -> Known | None:
    """robomimic's layout, which MimicGen's files have too."""
    parts = ("eef_pos", "eef_quat", "gripper_qpos")
    robots = [name for name in ("robot0", "robot1") if stored.has(*(f"obs/{name}_{part}" for part in parts))]
    if not (robots and stored.has("actions")):
        return None
    state: dict[str, list[str] | str] = {}
    action = []
    for robot in robots:
        side = f"{robot}_" if robots[1:] else ""
        names: list[list[str] | str] = [_on(side, POSITION), _on(side, QUATERNION), f"{side}finger"]
        state |= {f"obs/{robot}_{part}": axes for part, axes in zip(parts, names, strict=True)}
        action += _on(side, POSE_ACTION)
    spec = vector("state", stored, state) | vector("action", stored, {"actions": action}) | _robosuite(stored)
    layout = Layout("robomimic", spec, spaces=robomimic_spaces(stored, robots))
    return _rewarded(stored, layout, stored.setting("ep_meta", "lang"))


def _robocasa(stored: Stored) -> Known | None:
    state: dict[str, list[str] | str] = {
        "obs/robot0_base_pos": _on("base_", POSITION),
        "obs/robot0_base_quat": _on("base_", QUATERNION),
        "obs/robot0_base_to_eef_pos": POSITION,
        "obs/robot0_base_to_eef_quat": QUATERNION,
        "obs/robot0_gripper_qpos": "finger",
    }
    if not stored.has("actions", *state):
        return None
    action = [*POSE_ACTION, *(f"base_motion_{place}" for place in range(4)), "base_mode"]
    spec = vector("state", stored, state) | vector("action", stored, {"actions": action}) | _robosuite(stored)
    return _rewarded(
        stored, Layout("robocasa", spec, spaces=robocasa_spaces(stored)), stored.setting("ep_meta", "lang")
    )


def _libero(stored: Stored) -> Known | None:
    """OpenVLA's regenerated files have no attributes, and their rows are bottom first too."""
    state: dict[str, list[str] | str] = {"obs/ee_states": [*POSITION, *TURN], "obs/gripper_states": "finger"}
    if not stored.has("actions", *state):
        return None
    spec = vector("state", stored, state) | vector("action", stored, {"actions": POSE_ACTION}) | _robosuite(stored)
    is_bottom_first = stored.values.get("macros_image_convention", "opengl") == "opengl"
    cameras = stored.cameras() if is_bottom_first else []
    spec |= {"robot_type": spec["robot_type"] or "Panda", "flip": dict.fromkeys(cameras, "vertical")}
    published = {"flip": dict.fromkeys(cameras, "180")} if is_bottom_first else {}
    stated = stored.setting("problem_info", "language_instruction")
    stated = "".join(map(str, stated)) if isinstance(stated, list) else text_or_none(stated)
    named = re.fullmatch(r"(?:.*SCENE\d+_)?(.+)_demo\.\w+", stored.path.name)
    task = stated.strip('"') if stated else named and named[1].replace("_", " ")
    return _rewarded(stored, Layout("libero", spec, published, spaces=libero_spaces(stored)), task)


def _isaac_lab(stored: Stored) -> Known | None:
    if not (stored.has("actions") and (stored.setting("env_args", "type") == 2 or stored.has("processed_actions"))):
        return None
    order = quaternion_order(stored.values.get("format_version"), stored.series, stored.numbers)
    quaternion = [f"q{axis}" for axis in order] if order else "quaternion"
    choices: list[dict[str, list[str] | str]] = [
        {"obs/eef_pos": POSITION, "obs/eef_quat": quaternion, "obs/gripper_pos": "finger"},
        {"obs/joint_pos": "joint"},
        {"obs": "obs"},
    ]
    if not (state := next((parts for parts in choices if stored.has(*parts)), None)):
        return Known(hint="It is from Isaac Lab, whose tasks name their observations freely.")
    name = str(stored.setting("env_args", "env_name"))
    is_relative = True if "IK-Rel" in name else False if "IK-Abs" in name else None
    tick, ticks = (stored.setting("env_args", "sim_args", key) for key in ("dt", "decimation"))
    spec = vector("state", stored, state) | vector("action", stored, {"actions": POSE_ACTION * bool(is_relative)})
    spec |= {"fps": round(1 / (tick * ticks), 3) if tick and ticks else None, "relative_actions": is_relative}
    return Known(Layout("isaac_lab", spec | {"depth_unit": "m"}, spaces=isaac_spaces(stored, name, order)))


def instructions_file(path: AnyPath) -> AnyPath | None:
    """Where RoboTwin keeps the instructions of this episode's file. None for a path that is not named as its are."""
    if path.parent.name != "data" or not (named := re.fullmatch(r"(episode_?\d+)\.\w+", path.name)):
        return None
    return path.parent.parent / "instructions" / f"{named[1]}.json"


def _wordings(stored: Any) -> list[str]:
    """The wordings in RoboTwin's instructions: one text, a list, or an object whose `seen` ones are for training."""
    stored = stored.get("seen") if isinstance(stored, dict) else stored
    return non_blank([text for text in (stored if isinstance(stored, list) else [stored]) if isinstance(text, str)])


def _robotwin_task(stored: Stored) -> str | None:
    """The first of the file's own `instructions`, which may be JSON, or else of the JSON file beside it."""
    for text in stored.texts("instructions"):
        try:
            wordings = _wordings(json.loads(text))
        except (ValueError, RecursionError):
            wordings = _wordings(text)
        if wordings:
            return wordings[0]
    if not ((file := instructions_file(stored.path)) and file.exists()):
        return None
    try:
        return next(iter(_wordings(read_object(file))), None)
    except ValueError as error:
        raise BadEpisode(f"{file} {error}") from None


def _of_robotwin(stored: Stored, spec: dict[str, Any], spaces: Mapping[str, Fact[Space]]) -> Known:
    jpegs = [key for key in stored.cameras() if stored.series[key].field.encoding == "jpeg"]
    swapped = [key for key in jpegs if _TRUE_COLOUR_MARK not in stored.heads[key]]
    stated = stored.values.get(_FREQUENCY)
    fps = stated or _robotwin_rate(_ROBOTWIN_STRIDE)
    spec |= {"bgr_cameras": swapped, "depth_unit": "mm", "fps": fps, "relative_actions": False}
    return Known(Layout("robotwin", spec, spaces=spaces), _robotwin_task(stored), states_rate=bool(stated))


def _arms(arm: str, gripper: str) -> dict[str, list[str] | str]:
    parts = ((arm, "joint"), (gripper, "gripper"))
    return {key.format(side): f"{side}_{word}" for side in ("left", "right") for key, word in parts}


def _robotwin(stored: Stored) -> Known | None:
    """RoboTwin stores only the joints' targets, so the action is the next state."""
    parts = _arms("joint_action/{}_arm", "joint_action/{}_gripper")
    if stored.has(*parts):
        spec = vector("state", stored, parts)
    elif stored.has(joined := "joint_action/vector"):
        arm = [*(f"joint_{place}" for place in range(6)), "gripper"]
        spec = vector("state", stored, {joined: [*_on("left_", arm), *_on("right_", arm)]})
    else:
        return None
    spec |= {"action": [f"next({one})" for one in spec["state"]], "action_names": spec.get("state_names")}
    return _of_robotwin(stored, spec, robotwin_spaces(stored))


def _newer_robotwin(stored: Stored) -> Known | None:
    state, action = (
        _arms(f"{group}/{{}}_arm_joint_states", f"{group}/{{}}_ee_joint_states") for group in ("state", "action")
    )
    if not stored.has(*state, *action):
        return None
    spec = vector("state", stored, state) | vector("action", stored, action)
    return _of_robotwin(stored, spec, newer_robotwin_spaces(stored))


def _raw_robosuite(stored: Stored) -> Known | None:
    if not stored.has("actions", "states") or any(key.startswith("obs") for key in stored.series):
        return None
    return Known(
        hint="It has no observations, as in a raw robosuite file, where `states` is the simulator's. "
        "robomimic's dataset_states_to_obs.py makes them."
    )
