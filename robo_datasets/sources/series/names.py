"""What the names of an unknown layout's series say: its cameras' short names, and a profile to start from."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from robo_datasets.core.fields import TEXT
from robo_datasets.sources.series.recording import Layout, Recording, Series

_SAYING_NOTHING = re.compile(
    r"obs|observations?|vision|data|(rgb_)?images?|rgb|colou?rs?|image_(raw|rect\w*|color)|compressed", re.IGNORECASE
)
_STATE = re.compile(r"((obs|observations?)/)?(state|proprio|robot_state|qpos)(/data|/position)?")
_ACTION = re.compile(r"actions?(/data|/position)?")
_LIKE_ACTION = re.compile(r"action|cmd|command|target|goal|master|leader|teleop|ctrl", re.IGNORECASE)
# Best first.
_LIKE_STATE = (r"joint\w*pos|qpos|joint_?states?/position|joints?$", r"state$|proprio", r"pose?|gripper")
_NO_POSITION = re.compile(r"vel|effort|torque|force|acc|stamp|time|next|cov", re.IGNORECASE)
_WIDEST = 64


def camera_names(paths: Sequence[str]) -> dict[str, str]:
    """The path of each, by a name such as `wrist` for `observations/images/wrist`."""

    def short(path: str) -> str:
        parts = path.split("/")
        return "_".join([part for part in parts if not _SAYING_NOTHING.fullmatch(part)] or parts[-1:])

    names: dict[str, str] = {}
    uses = Counter(map(short, paths))
    for path in paths:
        name = short(path) if uses[short(path)] == 1 else path.replace("/", "_")
        while name in names:
            name += "_"
        names[name] = path
    return names


def term(path: str) -> str:
    """As a recipe names it."""
    return "s." + (path if "." in path else path.replace("/", "."))


def _numbers(recording: Recording) -> dict[str, Series]:
    apart = recording.apart()
    return {
        key: one
        for key, one in recording.series.items()
        if key not in apart and one.field.dtype != TEXT and not one.field.is_camera
    }


def by_plain_names(recording: Recording) -> Layout | None:
    """Where exactly one series is called the state, and one the action."""
    states, actions = ([key for key in _numbers(recording) if name.fullmatch(key)] for name in (_STATE, _ACTION))
    if len(states) != 1 or len(actions) != 1:
        return None
    return Layout(f"{states[0]} and {actions[0]}, by their names", {"state": term(*states), "action": term(*actions)})


def guessed_profile(recording: Recording) -> dict[str, Any]:
    """For a person to check. What it has no guess for is null."""
    numbers = {
        key: one
        for key, one in _numbers(recording).items()
        if math.prod(one.field.shape) <= _WIDEST and not _NO_POSITION.search(key.replace("cmd_vel", "cmd"))
    }
    commands = {key: one for key, one in numbers.items() if _LIKE_ACTION.search(key)}
    readings = {key: one for key, one in numbers.items() if key not in commands}
    task, apart = recording.task_key(), recording.apart()
    return {
        "state": _recipe(_most_like_a_state(readings)),
        "action": _recipe(_most_like_a_state(commands) or commands),
        "cameras": camera_names([key for key in recording.cameras() if key not in apart]),
        "language": task and term(task),
        "fps": recording.fps.value,
        "relative_actions": None,
    } | ({"bgr_cameras": None} if any(one.unstated_order for one in recording.series.values()) else {})


def _most_like_a_state(series: Mapping[str, Series]) -> dict[str, Series]:
    matching = ({key: one for key, one in series.items() if re.search(form, key.lower())} for form in _LIKE_STATE)
    return next(filter(None, matching), {})


def _recipe(series: Mapping[str, Series]) -> list[str] | None:
    """Named values are picked by their names, so that another order in another recording does no harm."""

    def picks(axes: Sequence[str]) -> str:
        return f"[{','.join(axes)}]" if axes and all(re.fullmatch(r"[^\W\d][\w./-]*", one) for one in axes) else ""

    return [term(key) + picks(one.axes) for key, one in series.items()] or None


def by_folders(paths: Sequence[str], among: Collection[str]) -> list[str]:
    """Shorter: `FOLDER/*` stands for several that are all of their folder."""

    def folders(path: str) -> list[str]:
        return [path[: slash.end()] for slash in re.finditer("/", path)]

    def name(path: str) -> str:
        return next((f"{one}*" for one in folders(path) if members[one] > 1 and one not in mixed), path)

    members = Counter(folder for path in among for folder in folders(path))
    mixed = {folder for path in set(among).difference(paths) for folder in folders(path)}
    return list(dict.fromkeys(map(name, paths)))
