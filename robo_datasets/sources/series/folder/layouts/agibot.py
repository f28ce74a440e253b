"""AgiBot World: `proprio_stats/`, `observations/` and `task_info/`, each by task and episode."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from robo_datasets.core.captions import TASK, repeated_text
from robo_datasets.core.facts import Fact, Origin, known_spaces
from robo_datasets.core.space import Space, gripper, joints, position, rotation
from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.paths import AnyPath, stamp
from robo_datasets.sources.series.folder.contents import reading
from robo_datasets.sources.series.folder.layouts.known import Known
from robo_datasets.sources.series.folder.offers import Offer, Offers
from robo_datasets.sources.series.folder.streams import Stream
from robo_datasets.sources.series.folder.takes import Take
from robo_datasets.sources.series.names import vector
from robo_datasets.sources.series.recording import Layout
from robo_datasets.transforms.spaces.stated import ONE_CLOSED, on_both_sides, other

NAME = "agibot_world"

_FPS = 30
_FILE = "proprio_stats"
_FOLDER = re.compile(r"(.*/|)(?:proprio_stats|observations)/(\d+)/(\d+)(?:/(.*))?")
_GRIPPER_OPEN, _GRIPPER_CLOSED = 35, 118  # as its state reads; its commands go from 0 to 1
_ARMS = [f"{side}_joint_{place}" for side in ("left", "right") for place in range(7)]
_PARTS: dict[str, str | list[str]] = {
    "joint/position": _ARMS,
    "effector/position": ["left_gripper", "right_gripper"],
    "head/position": ["head_yaw", "head_pitch"],
    "waist/position": ["waist_pitch", "waist_lift"],
}
_VELOCITY = "robot/velocity"


def find(root: AnyPath, streams: Sequence[Stream]) -> list[Take]:
    """A download may have only the numbers of an episode, or only its videos."""
    members: dict[tuple[str, ...], list[tuple[str, Stream]]] = defaultdict(list)
    for stream in streams:
        if found := _FOLDER.fullmatch(stream.folder):
            name = stream.label or (stream.names[0].rpartition("_")[0] if found[4] == "depth" else found[4])
            members[found[1], found[2], found[3]].append((name.removesuffix("_color"), stream))
    if not any(name == _FILE for own in members.values() for name, _ in own):
        return []
    return [
        Take(f"{top}{_FILE}/{task}/{episode}", tuple(own), (f"{top}task_info/task_{task}.json",))
        for (top, task, episode), own in members.items()
    ]


def read(offers: Offers) -> Known:
    offers.require(*(f"{_FILE}/state/{part}" for part in _PARTS))
    steps = offers.by_path[f"{_FILE}/state/joint/position"].series.length
    if not (offers.cameras() or offers.broken_cameras):
        offers.refuse_camera("head", "is missing, as are all of its videos: unpack its archive of `observations`")
    for part in (*_PARTS, _VELOCITY):
        offers.by_path[f"{_FILE}/action/{part}"] = Offer.of(_commands(offers, part, steps), _FILE)
        offers.unreadable.pop(f"{_FILE}/action/{part}", None)
    names = _PARTS | (
        {"effector/position": "hand_joint"} if offers.width(f"{_FILE}/state/effector/position") > 2 else {}
    )
    state = {f"{_FILE}/state/{part}": axes for part, axes in names.items()}
    action = {f"{_FILE}/action/{part}": axes for part, axes in (names | {_VELOCITY: ["forward", "yaw_rate"]}).items()}
    spec = vector("state", offers, state) | vector("action", offers, action)
    spec |= {"fps": _FPS, "relative_actions": False, "depth_unit": "mm"}
    _add_texts(offers, steps)
    return Known(Layout(NAME, spec | {"robot_type": "a2d"}, spaces=_spaces(offers)), fps=Fact(_FPS, Origin.STATED))


def _spaces(offers: Offers) -> dict[str, Fact[Space]]:
    """The range of the grippers' state stays unknown, since it is not the one that the dataset's card gives."""
    fingers = offers.width(f"{_FILE}/state/effector/position") // 2
    spaces: dict[str, Space] = {}
    for group, hand in (("state", gripper()), ("action", ONE_CLOSED)):
        parts = {
            "joint/position": on_both_sides(joints(7)),
            "effector/position": on_both_sides(other(fingers) if fingers > 1 else hand),
            "end/position": on_both_sides(position()),
            "end/orientation": on_both_sides(rotation("xyzw")),
        } | dict.fromkeys(("head/position", "waist/position", _VELOCITY), (other(2),))
        spaces |= {f"{_FILE}/{group}/{part}": space for part, space in parts.items()}
    return known_spaces(spaces)


def _commands(offers: Offers, part: str, steps: int) -> np.ndarray:
    """A command for each step. Where fewer are stored, `index` has their steps, and each holds until the next."""
    path, index = f"{_FILE}/action/{part}", f"{_FILE}/action/{part.partition('/')[0]}/index"
    if path not in offers and offers.unreadable.get(path, "is empty") != "is empty":
        offers.require(path)
    stored = offers.numbers(path) if path in offers else np.empty(0)
    if len(stored) == steps:
        return stored
    rows = offers.numbers(index).astype(int) if len(stored) and index in offers else np.empty(0, int)
    if len(rows) != len(stored) or (np.diff(rows) < 0).any() or ((rows < 0) | (rows >= steps)).any():
        raise BadEpisode(
            f"{path} has {len(stored):,} rows, which its index does not place among {steps:,} steps; --exclude it"
        )
    commands = _at_rest(offers, part, steps)
    if part == _VELOCITY:
        commands[rows] = stored.reshape(-1, 2)
    elif len(rows):
        commands[rows[0] :] = stored[np.searchsorted(rows, np.arange(rows[0], steps), "right") - 1]
    return commands


def _at_rest(offers: Offers, part: str, steps: int) -> np.ndarray:
    """The commands that keep a part where it is, for the steps before the first that is stored."""
    if part == _VELOCITY:
        return np.zeros((steps, 2))
    state = offers.numbers(f"{_FILE}/state/{part}").astype(float)
    if part == "effector/position" and state.shape[1] == 2:
        return np.asarray(np.clip((state - _GRIPPER_OPEN) / (_GRIPPER_CLOSED - _GRIPPER_OPEN), 0, 1))
    return state


def _add_texts(offers: Offers, steps: int) -> None:
    """The instruction is the sub-task where one is labelled, and elsewhere the task."""
    file, number = offers.root / offers.take.side_files[0], offers.take.name.rpartition("/")[2]
    episode = _episodes_in(file, stamp(file)).get(number, {}) if stamp(file)[0] else {}
    task, subtasks = str(episode.get("task_name") or ""), repeated_text("", steps)
    try:
        labels = episode.get("label_info") or episode.get("lable_info") or {}  # as the dataset's card spells it
        for one in labels.get("action_config") or ():
            subtasks[max(0, one["start_frame"]) : max(0, one["end_frame"])] = str(one["action_text"] or "").strip()
    except (AttributeError, KeyError, TypeError):
        raise BadEpisode(f"{file} has sub-tasks for {number} that lack their frames or their text") from None
    offers.by_path["subtask"] = Offer.of(subtasks, _FILE, is_part=True)
    offers.by_path[TASK] = Offer.of(np.where(subtasks == "", task, subtasks).astype(object), _FILE)
    offers.values |= {"task_name": task, "scene": str(episode.get("init_scene_text") or "")}


@lru_cache(maxsize=2)  # one file serves all episodes of a task
def _episodes_in(file: AnyPath, _stamp: object) -> Mapping[str, Mapping[str, Any]]:
    try:
        return {str(one["episode_id"]): one for one in reading.tree_of(file)}
    except BadEpisode as error:
        raise BadEpisode(f"{file} {error}") from None
    except (KeyError, TypeError):
        raise BadEpisode(f"{file} is not a list of episodes, each with its episode_id. Download it again") from None
