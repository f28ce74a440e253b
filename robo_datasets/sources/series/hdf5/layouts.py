"""The layouts that we ship profiles for, each recognised by its series."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robo_datasets.core.captions import non_blank
from robo_datasets.core.facts import Fact, Origin, rate
from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.io.text import read_object
from robo_datasets.sources.series.hdf5.isaac import quaternion_order
from robo_datasets.sources.series.names import term
from robo_datasets.sources.series.recording import Layout, Series

NAMES = ("robomimic", "libero", "robocasa", "isaac_lab", "robotwin")

_POSITION, _TURN, _QUATERNION = ["x", "y", "z"], ["rx", "ry", "rz"], ["qx", "qy", "qz", "qw"]
_POSE_ACTION = [*_POSITION, *_TURN, "gripper"]
_ROBOSUITE_FPS = 20
_ROBOTWIN_TICKS, _ROBOTWIN_STRIDE = 250, 15  # a second; and how many of them a step usually takes
_FREQUENCY = "additional_info/frequency"
_TRUE_COLOUR_MARK = b"XPL-RGB1"  # a comment in RoboTwin's newer JPEGs


@dataclass(frozen=True)
class Stored:
    """What the layouts go by."""

    path: AnyPath
    series: Mapping[str, Series]
    values: Mapping[str, Any]  # single texts and numbers, and the attributes of the file, of `data` and of the episode
    heads: Mapping[str, bytes]  # the start of each camera's first picture file
    numbers: Callable[[str], np.ndarray]
    texts: Callable[[str], list[str]]  # of a dataset or an attribute that holds any number of them

    def has(self, *keys: str) -> bool:
        return all(key in self.series for key in keys)

    def width(self, key: str) -> int:
        return int(np.prod(self.series[key].field.shape))

    def cameras(self) -> list[str]:
        return [key for key, one in self.series.items() if one.field.is_camera and not key.startswith("next_")]

    def setting(self, attribute: str, *keys: str) -> Any:
        """A value inside an attribute of JSON; None if there is none."""
        try:
            found = json.loads(self.values.get(attribute) or "null")
        except (ValueError, TypeError):
            raise BadEpisode(f"its attribute {attribute} is not JSON; mend or delete it") from None
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        return found


@dataclass(frozen=True)
class Known:
    """What its layout says of an episode."""

    layout: Layout | None = None
    task: str | None = None
    success: bool | None = None
    hint: str = ""
    states_rate: bool = True  # or else the layout's is only its recorder's usual one

    @property
    def fps(self) -> Fact[float]:
        return rate(self.layout and self.layout.spec.get("fps"), Origin.STATED if self.states_rate else Origin.RECORDER)


def recognise(stored: Stored) -> Known:
    tries = (_isaac_lab, _libero, _robocasa, _robomimic, _robotwin, _newer_robotwin, _raw_robosuite)
    return next(filter(None, (layout(stored) for layout in tries)), Known())


def with_rate_in_hertz(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """RoboTwin's `frequency` counts the simulator's ticks in a step. Others who write its layout store a rate."""
    stride = values.get(_FREQUENCY)
    if (
        str(values.get("source_format")).lower().startswith("robotwin")
        and isinstance(stride, int | float)
        and stride > 0
    ):
        return {**values, _FREQUENCY: _robotwin_rate(stride)}
    return values


def _robotwin_rate(stride: float) -> float:
    return round(_ROBOTWIN_TICKS / stride, 2)


def _vector(role: str, stored: Stored, parts: Mapping[str, list[str] | str]) -> dict[str, Any]:
    """`parts` has the names of each series' values, or a word to number. Names of another width are left out."""
    names = []
    for key, axes in parts.items():
        width = stored.width(key)
        names += axes if isinstance(axes, list) else [axes] if width == 1 else [f"{axes}_{n}" for n in range(width)]
    fits = len(names) == sum(map(stored.width, parts))
    return {role: list(map(term, parts))} | ({f"{role}_names": names} if fits else {})


def _on(side: str, names: list[str]) -> list[str]:
    return [side + name for name in names]


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def _robosuite(stored: Stored) -> dict[str, Any]:
    """Its controllers take deltas unless they say otherwise."""
    controller = json.dumps(stored.setting("env_args", "env_kwargs", "controller_configs"))
    robots = stored.setting("env_args", "env_kwargs", "robots")
    return {
        "fps": stored.setting("env_args", "env_kwargs", "control_freq") or _ROBOSUITE_FPS,
        "robot_type": _text(robots[0] if isinstance(robots, list) and robots else robots),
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
    return Known(replace(layout, is_from_settings=True), _text(task), success, states_rate=bool(states_rate))


def _robomimic(stored: Stored) -> Known | None:
    """MimicGen's is the same."""
    parts = ("eef_pos", "eef_quat", "gripper_qpos")
    robots = [name for name in ("robot0", "robot1") if stored.has(*(f"obs/{name}_{part}" for part in parts))]
    if not (robots and stored.has("actions")):
        return None
    state: dict[str, list[str] | str] = {}
    action = []
    for robot in robots:
        side = f"{robot}_" if robots[1:] else ""
        names: list[list[str] | str] = [_on(side, _POSITION), _on(side, _QUATERNION), f"{side}finger"]
        state |= {f"obs/{robot}_{part}": axes for part, axes in zip(parts, names, strict=True)}
        action += _on(side, _POSE_ACTION)
    spec = _vector("state", stored, state) | _vector("action", stored, {"actions": action}) | _robosuite(stored)
    return _rewarded(stored, Layout("robomimic", spec), stored.setting("ep_meta", "lang"))


def _robocasa(stored: Stored) -> Known | None:
    state: dict[str, list[str] | str] = {
        "obs/robot0_base_pos": _on("base_", _POSITION),
        "obs/robot0_base_quat": _on("base_", _QUATERNION),
        "obs/robot0_base_to_eef_pos": _POSITION,
        "obs/robot0_base_to_eef_quat": _QUATERNION,
        "obs/robot0_gripper_qpos": "finger",
    }
    if not stored.has("actions", *state):
        return None
    action = [*_POSE_ACTION, *(f"base_motion_{place}" for place in range(4)), "base_mode"]
    spec = _vector("state", stored, state) | _vector("action", stored, {"actions": action}) | _robosuite(stored)
    return _rewarded(stored, Layout("robocasa", spec), stored.setting("ep_meta", "lang"))


def _libero(stored: Stored) -> Known | None:
    """OpenVLA's regenerated files have no attributes, and their rows are bottom first too."""
    state: dict[str, list[str] | str] = {"obs/ee_states": [*_POSITION, *_TURN], "obs/gripper_states": "finger"}
    if not stored.has("actions", *state):
        return None
    spec = _vector("state", stored, state) | _vector("action", stored, {"actions": _POSE_ACTION}) | _robosuite(stored)
    is_bottom_first = stored.values.get("macros_image_convention", "opengl") == "opengl"
    cameras = stored.cameras() if is_bottom_first else []
    spec |= {"robot_type": spec["robot_type"] or "Panda", "flip": dict.fromkeys(cameras, "vertical")}
    published = {"flip": dict.fromkeys(cameras, "180")} if is_bottom_first else {}
    stated = stored.setting("problem_info", "language_instruction")
    stated = "".join(map(str, stated)) if isinstance(stated, list) else _text(stated)
    named = re.fullmatch(r"(?:.*SCENE\d+_)?(.+)_demo\.\w+", stored.path.name)
    task = stated.strip('"') if stated else named and named[1].replace("_", " ")
    return _rewarded(stored, Layout("libero", spec, published), task)


def _isaac_lab(stored: Stored) -> Known | None:
    if not (stored.has("actions") and (stored.setting("env_args", "type") == 2 or stored.has("processed_actions"))):
        return None
    order = quaternion_order(stored.values.get("format_version"), stored.series, stored.numbers)
    quaternion = [f"q{axis}" for axis in order] if order else "quaternion"
    choices: list[dict[str, list[str] | str]] = [
        {"obs/eef_pos": _POSITION, "obs/eef_quat": quaternion, "obs/gripper_pos": "finger"},
        {"obs/joint_pos": "joint"},
        {"obs": "obs"},
    ]
    if not (state := next((parts for parts in choices if stored.has(*parts)), None)):
        return Known(hint="It is of Isaac Lab, whose tasks name their observations freely.")
    name = str(stored.setting("env_args", "env_name"))
    is_relative = True if "IK-Rel" in name else False if "IK-Abs" in name else None
    tick, ticks = (stored.setting("env_args", "sim_args", key) for key in ("dt", "decimation"))
    spec = _vector("state", stored, state) | _vector("action", stored, {"actions": _POSE_ACTION * bool(is_relative)})
    spec |= {"fps": round(1 / (tick * ticks), 3) if tick and ticks else None, "relative_actions": is_relative}
    return Known(Layout("isaac_lab", spec | {"depth_unit": "m"}))


def instructions_file(path: AnyPath) -> AnyPath | None:
    """RoboTwin's."""
    if path.parent.name != "data" or not (named := re.fullmatch(r"(episode_?\d+)\.\w+", path.name)):
        return None
    return path.parent.parent / "instructions" / f"{named[1]}.json"


def _wordings(stored: Any) -> list[str]:
    """Of RoboTwin's instructions: one text, a list, or an object whose `seen` ones are for training."""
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


def _of_robotwin(stored: Stored, spec: dict[str, Any]) -> Known:
    jpegs = [key for key in stored.cameras() if stored.series[key].field.encoding == "jpeg"]
    swapped = [key for key in jpegs if _TRUE_COLOUR_MARK not in stored.heads[key]]
    stated = stored.values.get(_FREQUENCY)
    fps = stated or _robotwin_rate(_ROBOTWIN_STRIDE)
    spec |= {"bgr_cameras": swapped, "depth_unit": "mm", "fps": fps, "relative_actions": False}
    return Known(Layout("robotwin", spec), _robotwin_task(stored), states_rate=bool(stated))


def _arms(arm: str, gripper: str) -> dict[str, list[str] | str]:
    parts = ((arm, "joint"), (gripper, "gripper"))
    return {key.format(side): f"{side}_{word}" for side in ("left", "right") for key, word in parts}


def _robotwin(stored: Stored) -> Known | None:
    """It has only the joints' targets, so the action is the next state."""
    parts = _arms("joint_action/{}_arm", "joint_action/{}_gripper")
    if stored.has(*parts):
        spec = _vector("state", stored, parts)
    elif stored.has(vector := "joint_action/vector"):
        arm = [*(f"joint_{place}" for place in range(6)), "gripper"]
        spec = _vector("state", stored, {vector: [*_on("left_", arm), *_on("right_", arm)]})
    else:
        return None
    spec |= {"action": [f"next({one})" for one in spec["state"]], "action_names": spec.get("state_names")}
    return _of_robotwin(stored, spec)


def _newer_robotwin(stored: Stored) -> Known | None:
    state, action = (
        _arms(f"{group}/{{}}_arm_joint_states", f"{group}/{{}}_ee_joint_states") for group in ("state", "action")
    )
    if not stored.has(*state, *action):
        return None
    spec = _vector("state", stored, state) | _vector("action", stored, action)
    return _of_robotwin(stored, spec)


def _raw_robosuite(stored: Stored) -> Known | None:
    if not stored.has("actions", "states") or any(key.startswith("obs") for key in stored.series):
        return None
    return Known(
        hint="It has no observations, as in a raw robosuite file, where `states` is the simulator's. "
        "robomimic's dataset_states_to_obs.py makes them."
    )
