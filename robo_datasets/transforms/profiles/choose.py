"""Finds the profile and the frame rate of a source."""

import difflib
import json
import math
from dataclasses import replace
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from robo_datasets.core.episode import OBSERVATION, short_name
from robo_datasets.core.fields import TEXT, Fields
from robo_datasets.core.source import Source
from robo_datasets.errors import ConversionError
from robo_datasets.io.text import read_object
from robo_datasets.rlds.folder import is_version
from robo_datasets.sources.lerobot.source import LeRobotSource
from robo_datasets.transforms.language import LANGUAGE_KEYS
from robo_datasets.transforms.profiles.profile import ACTION, STATE, Profile, parse_profile
from robo_datasets.transforms.profiles.recipe import Term

AS_IT_IS = "as it is"  # the profile of a LeRobot source
_ASSUMED_FPS = 10
_ARM = [*(f"joint_{index}" for index in range(6)), "gripper"]
_BOTH_ARMS = [f"{side}_{joint}" for side in ("left", "right") for joint in _ARM]
_OWN_SOURCES: dict[str, dict[str, Any]] = {
    "agilex": {"state": "o.qpos", "state_names": _BOTH_ARMS, "action": "a", "action_names": _BOTH_ARMS},
    "bridge": {"state": "o.state", "state_names": "eef", "action": "a", "action_names": "eef"},
}
_STATE_FIELDS = ("observation/state", "observation/proprio", "observation/robot_state", "observation/qpos", "state")
_ACTION_FIELDS: tuple[str, ...] = ("action", "actions")
_WIDEST_STATE_PART = 32  # anything wider is an embedding or a scan


@cache
def open_x_table() -> dict[str, dict[str, Any]]:
    """Rows by name. The facts are those of any4lerobot's and OpenVLA's tables; see NOTICE."""
    table: dict[str, dict[str, Any]] = json.loads(resources.files(__package__).joinpath("open_x.json").read_bytes())
    return table


def row_name(name: str) -> str | None:
    return next((key for key, row in open_x_table().items() if name in (key, *row.get("aliases", ()))), None)


def open_x_profile(name: str, *, as_published: bool = False) -> Profile:
    row = dict(open_x_table()[name])
    published, _ = row.pop("published", {}), row.pop("aliases", None)
    return replace(parse_profile(name, row | published if as_published else row), is_built_in=True, is_open_x=True)


def matching_row(source: Source) -> str | None:
    """By the dataset's own name, then by its folder's, then by DROID's fields."""
    if source.kind in (*_OWN_SOURCES, "lerobot"):
        return None
    names = (source.name, (source.root.parent if is_version(source.root.name) else source.root).name, source.kind)
    return next(filter(None, map(row_name, names)), None)


def choose_profile(source: Source, choice: str, *, as_published: bool) -> Profile:
    if choice in ("auto", AS_IT_IS) and isinstance(source, LeRobotSource):
        features = {path: (key, source.folder.info["features"][key]) for key, path in source.paths.items()}
        return Profile(AS_IT_IS, keeps_every_field=True, features=features)
    if choice == "auto" and source.kind in _OWN_SOURCES:
        return replace(parse_profile(source.kind, _OWN_SOURCES[source.kind]), is_built_in=True)
    if row := (matching_row(source) if choice == "auto" else row_name(choice)):
        return open_x_profile(row, as_published=as_published)
    if choice in ("auto", "none"):
        return Profile("none", keeps_every_field=True)
    path = Path(choice).expanduser()
    if not path.is_file():
        close = difflib.get_close_matches(choice, open_x_table(), n=3, cutoff=0.5)
        hint = f"; did you mean {' or '.join(close)}?" if close else ""
        raise ConversionError(f"--profile {choice} is not auto, none, a file or an Open X-Embodiment name{hint}")
    try:
        return parse_profile(str(path), read_object(path))
    except ValueError as error:
        raise ConversionError(f"{path} {error}") from None


def frame_rate(source: Source, chosen: float | None = None) -> tuple[float, list[str]]:
    """The rate, and a warning if it is only assumed. `chosen` is that of a profile that the user named."""
    row = matching_row(source)
    known = source.options.fps or chosen or source.fps or (open_x_table()[row].get("fps") if row else None)
    warning = f"frame rate unknown, and taken as {_ASSUMED_FPS} fps: pass --fps"
    return (float(known), []) if known else (float(_ASSUMED_FPS), [warning])


def with_obvious_columns(profile: Profile, fields: Fields) -> Profile:
    """Adds a state and an action where the profile has none, if the source has fields for them."""
    if profile.features:
        return profile
    widths = {key: math.prod(one.shape) for key, one in fields.items() if not one.is_camera and one.dtype != TEXT}
    small = [key for key, width in widths.items() if width <= _WIDEST_STATE_PART and key not in LANGUAGE_KEYS]
    parts: dict[str, list[str]] = {
        STATE: [key for key in _STATE_FIELDS if key in widths][:1]
        or [key for key in small if key.startswith(OBSERVATION)],
        ACTION: [key for key in _ACTION_FIELDS if key in widths][:1] or [k for k in widths if k.startswith("action/")],
    }
    columns, axes = {}, {}
    for name, keys in parts.items():
        if keys and name not in profile.columns:
            columns[name] = tuple(Term(key) for key in keys)
            axes[name] = [f"{short_name(key).removeprefix('action/')}_{i}" for key in keys for i in range(widths[key])]
    return replace(profile, columns=columns | dict(profile.columns), axes=axes | dict(profile.axes))
