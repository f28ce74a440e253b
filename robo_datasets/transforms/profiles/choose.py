"""Finds the profile and the frame rate of a source."""

import difflib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from robo_datasets.core.info import Info
from robo_datasets.core.profile import ParsedProfile, parse_profile
from robo_datasets.errors import ConversionError
from robo_datasets.io.text import read_object

AS_IT_IS = "as it is"  # the profile of a LeRobot source
_ASSUMED_FPS = 10
_ARM = [*(f"joint_{index}" for index in range(6)), "gripper"]
_BOTH_ARMS = [f"{side}_{joint}" for side in ("left", "right") for joint in _ARM]
_OWN_SOURCES: dict[str, dict[str, Any]] = {
    "agilex": {"state": "o.qpos", "state_names": _BOTH_ARMS, "action": "a", "action_names": _BOTH_ARMS},
    "bridge": {"state": "o.state", "state_names": "eef", "action": "a", "action_names": "eef"},
}


@cache
def open_x_table() -> dict[str, dict[str, Any]]:
    """Rows by name. The facts are those of any4lerobot's and OpenVLA's tables; see NOTICE."""
    table: dict[str, dict[str, Any]] = json.loads(resources.files(__package__).joinpath("open_x.json").read_bytes())
    return table


def row_name(name: str) -> str | None:
    return next((key for key, row in open_x_table().items() if name in (key, *row.get("aliases", ()))), None)


def open_x_profile(name: str, *, as_published: bool = False) -> ParsedProfile:
    row = dict(open_x_table()[name])
    published, doubt, _ = row.pop("published", {}), row.pop("doubt", None), row.pop("aliases", None)
    is_relative = row.pop("relative_actions", None)  # no part of `spec`, which jobs have stored without it
    profile = parse_profile(name, row | published if as_published else row)
    return replace(profile, is_built_in=True, is_open_x=True, doubt=doubt, relative_actions=is_relative)


def matching_row(info: Info) -> str | None:
    """By the dataset's own name, then by its folder's, then by its kind."""
    if info.kind in (*_OWN_SOURCES, "lerobot"):
        return None
    return next(filter(None, map(row_name, (*info.names, info.kind))), None)


def choose_profile(info: Info, choice: str | Mapping[str, Any]) -> ParsedProfile:
    """`choice` is what `--profile` takes, or what `setting_of` stored."""
    if not isinstance(choice, str):
        return stored_profile(choice)
    return replace(_find_profile(info, choice), is_named=choice != "auto")


def stored_profile(spec: Mapping[str, Any]) -> ParsedProfile:
    return replace(parse_profile("as stored", spec), is_built_in=True, is_open_x=True, is_named=True)


def setting_of(profile: ParsedProfile) -> str | Mapping[str, Any]:
    """Its content, not its name: a file may be edited, or moved."""
    return profile.spec or profile.name


def _find_profile(info: Info, choice: str) -> ParsedProfile:
    if choice in ("auto", AS_IT_IS) and info.labels:
        return ParsedProfile(AS_IT_IS, keeps_every_field=True, keeps_labels=True)
    if choice == "auto" and info.kind in _OWN_SOURCES:
        return replace(parse_profile(info.kind, _OWN_SOURCES[info.kind]), is_built_in=True)
    if row := (matching_row(info) if choice == "auto" else row_name(choice)):
        return open_x_profile(row, as_published=info.options.as_published)
    if is_shipped(choice):
        return ParsedProfile("none", keeps_every_field=True)
    return read_profile(choice)


def is_shipped(choice: str) -> bool:
    return choice in ("auto", "none", AS_IT_IS) or row_name(choice) is not None


def read_profile(choice: str, layouts: Sequence[str] = ()) -> ParsedProfile:
    """`layouts` are the names that the source takes in place of those of Open X-Embodiment."""
    path = Path(choice).expanduser()
    if not path.is_file() and layouts:
        raise ConversionError(f"--profile {choice} is not a file, nor one of auto, none, {', '.join(layouts)}")
    if not path.is_file():
        close = (
            difflib.get_close_matches(choice, open_x_table(), n=3, cutoff=0.7)
            or [name for name in open_x_table() if len(choice) > 3 and name.startswith(choice)][:3]
        )
        hint = f"; did you mean {' or '.join(close)}?" if close else ""
        hint = f"; a trainer is named by --for {choice}" if choice in ("gr00t", "openpi", "openvla", "octo") else hint
        raise ConversionError(f"--profile {choice} is not auto, none, a file or an Open X-Embodiment name{hint}")
    try:
        return parse_profile(str(path), read_object(path))
    except ValueError as error:
        raise ConversionError(f"{path} {error}") from None


def known_rate(info: Info) -> float | None:
    row = matching_row(info)
    return info.fps or (open_x_table()[row].get("fps") if row else None)


def frame_rate(info: Info) -> tuple[float, list[str]]:
    """For an output that needs one: the rate, and a warning if it is only assumed."""
    if known := known_rate(info):
        return float(known), []
    return float(_ASSUMED_FPS), [f"frame rate unknown, and taken as {_ASSUMED_FPS} fps: pass --fps"]
