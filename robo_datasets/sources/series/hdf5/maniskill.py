"""ManiSkill's trajectories, and the JSON file that describes them."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from robo_datasets.core.facts import Fact, Origin, known_spaces
from robo_datasets.core.space import DELTA, VELOCITY, Space, joints, position
from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.paths import AnyPath, stamp
from robo_datasets.io.text import read_object
from robo_datasets.sources.series.hdf5.stored import POSE_ACTION, POSITION, Known, Stored, text_or_none
from robo_datasets.sources.series.names import term, vector
from robo_datasets.sources.series.recording import Layout
from robo_datasets.transforms.spaces.stated import PANDA_FINGER, PLUS_OPENS, angles, fingers, other, pose, unknown

_USUAL_FPS = 20
_OTHER_RATES = {r"MS-Hopper.*": 25, r"MS-(Humanoid|Ant).*": 40, r"(Put|Stack)\w+(InScene|BasketScene)-v1": 5}
_ARTICULATIONS = "env_states/articulations/"
_ROOT_VALUES = 13  # an articulation's pose and velocities, which its joints' positions and velocities follow
_ROBOTS = re.compile(r"(panda|fetch|xarm|so10|widowx|ur_|koch|googlerobot|unitree|anymal|xlerobot|floating_).*")
_WHEELED = ("fetch", "xlerobot")  # their bases take velocities in every control mode
_PANDAS = ("panda", "panda_wristcam")
_PANDA_JOINTS = [f"joint_{place}" for place in range(7)]
_PANDA_STEP = position(mode=DELTA, scale=0.1, frame="base")
# By control mode. Rotations are about the moving axes, and negated, which is none of our forms. The modes with
# `target` add to the last target, and not to the state.
_PANDA_ARM: dict[str, Space] = {
    "pd_joint_pos": (joints(7),),
    "pd_joint_delta_pos": (joints(7, mode=DELTA, scale=0.1),),
    "pd_joint_vel": (joints(7, mode=VELOCITY),),
    "pd_ee_delta_pos": (_PANDA_STEP,),
    "pd_ee_delta_pose": (_PANDA_STEP, angles(mode=DELTA, frame="base")),
    "pd_ee_pose": (position(frame="base"), angles(frame="base")),
    "pd_joint_target_delta_pos": (unknown(7),),
    "pd_ee_target_delta_pos": (unknown(3),),
    "pd_ee_target_delta_pose": (unknown(6),),
}
_CAMERA = re.compile(r"obs/(?:sensor_data|image)/([^/]+)/(rgb|depth)")
_NO_OBSERVATIONS = (
    "It is from ManiSkill, and has no observations. "
    "`python -m mani_skill.trajectory.replay_trajectory --traj-path FILE --obs-mode rgb --save-traj` makes them."
)


class _Description(NamedTuple):
    task: str | None = None
    settings: Mapping[str, Any] = {}
    episodes: Mapping[str, Mapping[str, Any]] = {}  # by their groups' names


def description_file(path: AnyPath) -> AnyPath:
    return path.parent / f"{path.name.rpartition('.')[0]}.json"


def is_described(path: AnyPath) -> bool:
    """Whether ManiSkill's JSON file lies beside an HDF5 file, even if it is cut short."""
    file = description_file(path)
    return bool((stamped := stamp(file))[0]) and _is_of_maniskill(file, stamped)


@lru_cache(maxsize=4)  # it is asked for each episode
def _is_of_maniskill(file: AnyPath, _stamp: object) -> bool:
    return not file.is_dir() and b'"env_info"' in file.read_bytes()


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


@lru_cache(maxsize=4)  # one file describes thousands of episodes
def _description(file: AnyPath, _stamp: object) -> _Description:
    if not file.exists():
        return _Description()
    try:
        stored = read_object(file)
    except ValueError as error:
        raise BadEpisode(f"{file} {error}. Copy it again") from None
    environment, listed = _object(stored.get("env_info")), stored.get("episodes")
    episodes = map(_object, listed if isinstance(listed, list) else [])
    by_group = {f"traj_{one.get('episode_id')}": one for one in episodes}
    return _Description(text_or_none(environment.get("env_id")), _object(environment.get("env_kwargs")), by_group)


def maniskill(stored: Stored) -> Known | None:
    actions = [key for key in stored.series if key.partition("/")[0] == "actions"]  # a group, if robots are several
    is_simulated = any(key.startswith(("env_states", "obs/agent/")) for key in stored.series)
    is_named_so = re.fullmatch(r"traj_\d+", stored.group)
    if not (is_named_so and actions and (is_simulated or (stored.has("obs") and is_described(stored.path)))):
        return None
    file = description_file(stored.path)
    task, settings, episodes = _description(file, stamp(file))
    episode, robot = episodes.get(stored.group, {}), _robot(stored, settings)
    success = _success(stored, episode)
    if not (state := _state(stored, robot)):
        return Known(task=task, success=success, hint=_NO_OBSERVATIONS)
    mode = text_or_none(episode.get("control_mode", settings.get("control_mode"))) or ""
    names = _panda_action(mode) if robot in _PANDAS else []
    stated = _object(settings.get("sim_config")).get("control_freq") or settings.get("control_freq")
    usual = next((rate for tasks, rate in _OTHER_RATES.items() if re.fullmatch(tasks, task or "")), _USUAL_FPS)
    spec = state | vector("action", stored, dict.fromkeys(actions, names)) | _cameras(stored)
    spec |= {"fps": stated or usual, "robot_type": robot, "relative_actions": _is_relative(mode, robot)}
    return Known(Layout("maniskill", spec, spaces=_spaces(robot, mode)), task, success, states_rate=bool(stated))


def _robot(stored: Stored, settings: Mapping[str, Any]) -> str | None:
    """The robot's name: from the settings, or else its articulation's. Cabinets and taps are articulations too."""
    given = settings.get("robot_uids")
    if name := text_or_none(given[0] if isinstance(given, list) and len(given) == 1 else given):
        return name
    names = [key.removeprefix(_ARTICULATIONS) for key in stored.series if key.startswith(_ARTICULATIONS)]
    robots = list(filter(_ROBOTS.fullmatch, names)) or names
    return robots[0] if len(robots) == 1 else None


def _state(stored: Stored, robot: str | None) -> dict[str, Any] | None:
    """The joints' positions, unless the observation is one vector, which a policy then takes whole."""
    names = [*_PANDA_JOINTS, "finger_0", "finger_1"] if robot in _PANDAS else []
    if joints := [key for key in stored.series if re.fullmatch(r"obs/agent/([^/]+/)?qpos", key)]:
        return vector("state", stored, dict.fromkeys(joints, names))
    if flat := next(filter(stored.has, ("obs/state", "obs")), None):
        return {"state": [term(flat)]}
    if not stored.has(key := f"{_ARTICULATIONS}{robot}"):
        return None
    count, rest = divmod(stored.width(key) - _ROOT_VALUES, 2)
    if count < 1 or rest:
        return None
    named = {"state_names": names} if len(names) == count else {}
    return {"state": [f"{term(key)}[{_ROOT_VALUES}:{_ROOT_VALUES + count}]"]} | named


def _spaces(robot: str | None, mode: str) -> dict[str, Fact[Space]]:
    """Each robot has controllers of its own, and only the Panda's are known. Its fingers are not mirrored here."""
    spaces = {"obs/extra/tcp_pose": pose("wxyz")}
    if robot in _PANDAS:
        places, speeds = (joints(7), PANDA_FINGER, PANDA_FINGER), (joints(7, mode=VELOCITY), *fingers(2, mode=VELOCITY))
        spaces |= {"obs/agent/qpos": places, "obs/agent/qvel": speeds}
        spaces[f"{_ARTICULATIONS}{robot}"] = (other(_ROOT_VALUES), *places, *speeds)
        spaces |= {"actions": (*_PANDA_ARM[mode], PLUS_OPENS)} if mode in _PANDA_ARM else {}
    return known_spaces(spaces, Origin.RECORDER)


def _panda_action(mode: str) -> list[str]:
    if mode.startswith("pd_joint"):
        return [*_PANDA_JOINTS, "gripper"]
    return [*POSITION, "gripper"] if mode.endswith("_pos") else POSE_ACTION if mode.startswith("pd_ee") else []


def _is_relative(mode: str, robot: str | None) -> bool | None:
    if "delta" in mode or mode == "pd_joint_vel":
        return True
    return False if mode in ("pd_joint_pos", "pd_ee_pose", "pd_ee_pose_quat") and robot not in _WHEELED else None


def _cameras(stored: Stored) -> dict[str, Any]:
    """ManiSkill 2, which has them under `obs/image`, stores depth in 1024ths of a metre."""
    names = {}
    for key in stored.cameras():
        usual = _CAMERA.fullmatch(key)
        names[usual[1] + "_depth" * (usual[2] == "depth") if usual else key.replace("/", "_")] = key
    is_older = any(key.startswith("obs/image/") for key in names.values())
    return {"cameras": names, "depth_unit": None if is_older else "mm"}


def _success(stored: Stored, episode: Mapping[str, Any]) -> bool | None:
    """Whether the episode is a success at its last step, as ManiSkill judges it."""
    if stored.has("success"):
        return bool(stored.numbers("success")[-1].all())
    stated = episode.get("success", _object(episode.get("info")).get("success"))
    return stated if isinstance(stated, bool) else None
