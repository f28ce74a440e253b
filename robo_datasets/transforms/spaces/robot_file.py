"""`trainer/robot.py`, the way back to the robot, and the check of its round trip."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from robo_datasets.core.space import ROTATION, Part, Space, as_index, partner, placed
from robo_datasets.core.way_back import Change, WayBack
from robo_datasets.errors import BadEpisode
from robo_datasets.io.templates import render
from robo_datasets.transforms.spaces.converting import Vector, converted, rotations_of
from robo_datasets.transforms.spaces.deriving import as_recorded
from robo_datasets.transforms.spaces.vectors import Spaces

ROBOT_FILE = "trainer/robot.py"
_TOLERANCE = 1e-6  # in radians, and as a share of any other value or of 1

Robots = tuple[tuple[str, WayBack], ...]


def robot_file(ways_back: Mapping[str, WayBack]) -> str:
    """`ways_back` is by the robot's name."""
    return render(
        __package__,
        "robot",
        description={name: _described(one) for name, one in ways_back.items()},
        robots={name: _as_literal(one) for name, one in ways_back.items()},
    )


def lost_ways(ways_back: Mapping[str, WayBack]) -> list[str]:
    """A warning for each lost way back, so that the user learns before training that the file will refuse."""
    return sorted({f"{ROBOT_FILE} will refuse, since {_refusal(one)}" for one in ways_back.values() if one.lost})


def _refusal(way: WayBack) -> str:
    return (
        f"{way.lost}, so no way leads back to the robot. Make the dataset from the recordings in one command, with the "
        "conversions last; or undo that change yourself, and go on with the robot.py of the dataset as it was before"
    )


def _described(way: WayBack) -> dict[str, list[str]]:
    words = {}
    for name, own, change in (("state", "state", way.state), ("action", "command", way.action)):
        if change.before:
            words[f"the robot's {own}"] = _listed(as_recorded(change))
            words[f"the dataset's {name}"] = _listed(change.after)
    return words


def _listed(space: Space) -> list[str]:
    return [f"{as_index(places)} {part.stored_words()}" for part, places in placed(space)]


def _as_literal(way: WayBack) -> dict[str, Any]:
    def of_part(part: Part) -> dict[str, Any]:
        return part.to_json() | {"size": part.size}

    def of_change(change: Change) -> dict[str, Any]:
        spaces = {"before": list(map(of_part, change.before)), "after": list(map(of_part, change.after))}
        return spaces | {"gains": list(change.gains), "offsets": list(change.offsets)}

    def usable(index: int, kind: str | None) -> int | None:
        place = partner(way.action.before, index, way.state.before, kind)
        part = None if place is None else way.state.before[place]
        return place if part and part.scale and (part.form or part.kind != ROTATION) else None

    if way.lost:
        return {"refusal": _refusal(way)}
    action = of_change(way.action)
    for index, part in enumerate(action["before"]):
        part |= {"against": usable(index, None), "hand": usable(index, ROTATION)}
    return {"fps": way.fps, "state": of_change(way.state), "action": action}


@lru_cache(maxsize=8)
def _loaded(robots: Robots) -> dict[str, Any]:
    """The functions of `robot.py`, made by running the very text that is published."""
    names: dict[str, Any] = {}
    exec(compile(robot_file(dict(robots)), ROBOT_FILE, "exec"), names)
    return names


def check_round_trip(robots: Robots, state: np.ndarray | None, action: np.ndarray | None) -> None:
    """The file's own arithmetic takes the dataset's steps to the robot, and ours must bring them back as they were."""
    functions = _loaded(robots)
    for name, way in ((name, way) for name, way in robots if not way.lost):
        made = own_state = None
        if way.state.before and state is not None:
            made = Vector(way.state.before, converted(Vector(way.state.after, state), way.state.before))
            own_state = (made.values - way.state.offsets) / way.state.gains if way.state.gains else made.values
            _require_same("state", way.state.after, state, functions["to_dataset"](own_state, name))
        if way.action and action is not None:
            command = functions["to_robot"](action, own_state, name)
            command = command * way.action.gains + way.action.offsets if way.action.gains else command
            again = converted(Vector(way.action.before, command), way.action.after, made, way.fps)
            _require_same("action", way.action.after, action, again)


def _require_same(name: str, space: Space, expected: np.ndarray, found: np.ndarray) -> None:
    for part, places in placed(space):
        errors = _errors(part, expected[:, places], found[:, places])
        if len(wrong := np.flatnonzero(~(errors <= _TOLERANCE))):
            raise BadEpisode(
                f"at step {wrong[0]}, {ROBOT_FILE} would not give the robot its {name}'s {part.kind} back (off by "
                f"{errors[wrong[0]]:.3g}). Check that the space is declared as it is, or leave it out with --exclude"
            )


def _errors(part: Part, expected: np.ndarray, found: np.ndarray) -> np.ndarray:
    errors = np.asarray((np.abs(found - expected) / np.maximum(1, np.abs(expected))).max(axis=1))
    if part.kind == ROTATION and part.form and part.scale and (errors > _TOLERANCE).any():
        return np.asarray((rotations_of(part, found) * rotations_of(part, expected).inv()).magnitude())
    return errors


def ways_after(ways_back: Mapping[str, WayBack], old: Spaces, new: Spaces, fps: float | None) -> dict[str, WayBack]:
    """The ways back after one more conversion, at the rate `fps`. There are none if it undoes all earlier ones."""

    def after(way: WayBack) -> WayBack:
        return WayBack(way.state.then(old.state, new.state), way.action.then(old.action, new.action), way.fps or fps)

    ways = {name: one if one.lost else after(one) for name, one in (ways_back or {"": WayBack.unchanged(*old)}).items()}
    return ways if any(ways.values()) else {}
