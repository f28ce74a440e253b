"""Finds a profile: by a name in the table of Open X-Embodiment, in a file, or as a job has stored it."""

import difflib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from robo_datasets.core.profile import AS_IT_IS, EVERY_FIELD, ParsedProfile, built_in_profile, parse_profile
from robo_datasets.errors import ConversionError
from robo_datasets.io.text import read_object
from robo_datasets.options import AUTO_SETTING, TRAINERS_OF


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
    profile = built_in_profile(name, row | published if as_published else row)
    return replace(profile, is_open_x=True, doubt=doubt, relative_actions=is_relative)


def find_profile(choice: str | Mapping[str, Any], *, as_published: bool = False) -> ParsedProfile | None:
    """`choice` is what `--profile` takes, or what `setting_of` stored. None stands for the source's own."""
    if choice in ("auto", AS_IT_IS.name):
        return None
    if not isinstance(choice, str):
        found = replace(profile_of_content("as stored", choice), is_built_in=True, is_open_x=True)
    elif row := row_name(choice):
        found = open_x_profile(row, as_published=as_published)
    else:
        found = EVERY_FIELD if choice == EVERY_FIELD.name else read_profile(choice)
    return replace(found, is_named=True)


def setting_of(profile: ParsedProfile) -> str | Mapping[str, Any]:
    """What a job stores of a profile: its content if it has any, since a file may be edited or moved."""
    return profile.declaration or profile.spec or profile.name


def profile_of_content(name: str, content: Mapping[str, Any]) -> ParsedProfile:
    """Parses a profile that has no file."""
    try:
        return parse_profile(name, content)
    except ValueError as error:
        raise ConversionError(f"the profile {error}") from None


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
        is_trainer = any(choice in trainers for trainers in TRAINERS_OF.values())
        hint = f"; a trainer is named by --for {choice}" if is_trainer else hint
        raise ConversionError(f"--profile {choice} is not auto, none, a file or an Open X-Embodiment name{hint}")
    try:
        return parse_profile(str(path), read_object(path), path.parent)
    except ValueError as error:
        raise ConversionError(f"{path} {error}") from None


def stored_own_profile(settings: Mapping[str, Any]) -> ParsedProfile | None:
    """The source's own profile, as a job with these settings had it."""
    found = find_profile(settings.get(AUTO_SETTING, "auto"))
    return found and replace(found, is_named=False)
