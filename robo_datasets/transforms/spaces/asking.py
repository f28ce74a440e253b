"""The refusal for a part that is not known, with the lines of a profile that would declare it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any

from robo_datasets.core.axis_names import kind_by_name, side_by_name, telling
from robo_datasets.core.info import Info
from robo_datasets.core.profile import ACTION, SPACES
from robo_datasets.core.space import (
    ANGLES,
    FORMS,
    GRIPPER,
    JOINTS,
    OTHER,
    POSITION,
    ROTATION,
    UNKNOWN,
    Part,
    placed,
    width_of,
)
from robo_datasets.errors import ConversionError, SeveralCauses
from robo_datasets.transforms.spaces.targets import NotKnown, Unconvertible
from robo_datasets.transforms.spaces.vectors import Spaces, axes_in, key_of, width_in

_BLANK = "?"  # no profile can have it, so that nothing is converted by a guess


@contextmanager
def explaining_unconvertible(asked: str, info: Info) -> Iterator[None]:
    """Turns `Unconvertible` into a refusal. `asked` names the conversion, such as `--to-si`."""
    try:
        yield
    except NotKnown as error:
        raise ask_for_spaces(f"{asked} {error}, which {info.place} does not state", info) from None
    except Unconvertible as error:
        raise ConversionError(f"{info.place}: {asked} {error}") from None


def ask_for_spaces(cause: str, info: Info) -> ConversionError:
    """`cause` is a sentence without its full stop."""
    names = [name for name in SPACES if key_of(name, info) or name == ACTION]
    # Alone, the spaces would be taken for those of the recorded fields, which such a row reworks.
    row = next((one.spec for one in info.history.profiles if one.is_open_x and not one.declaration), {})
    content = {**row, **{SPACES[name]: list(_suggested(name, info)) for name in names}}
    *others, last = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
    return SeveralCauses(
        f"{cause}. Put these lines into your profile, or alone into a file for --profile, check them, and replace "
        f"each {json.dumps(_BLANK)}:",
        "{",
        *(f"{line}," for line in others),
        last,
        "}",
        f"A kind is {JOINTS}, {POSITION}, {ROTATION}, {GRIPPER} or {OTHER}, and a rotation's form {', '.join(FORMS)}. "
        "A mode is absolute, delta, hand_delta or velocity. A scale turns the values into metres or radians: "
        "1, 0.001 for millimetres, 0.0174533 for degrees. Open and closed are the gripper's values at its two ends",
    )


def _suggested(name: str, info: Info) -> Iterator[dict[str, Any]]:
    """The components to suggest for a vector: the known ones as before any conversion, and the rest by their names."""
    space = Spaces(*info.history.unconverted or Spaces.of(info)).by_name()[name]
    width = width_of(space) or width_in(name, info)
    axes, usual = telling(axes_in(name, info), width), {"mode": _BLANK} if name == ACTION else {}
    if not (space or width):
        yield {"kind": _BLANK, "size": _BLANK}
    for part, places in placed(space or (Part(UNKNOWN, width or 0),)):
        if part.kind != UNKNOWN:
            yield _with_blanks(part)
        elif axes:
            yield from _by_names(axes[places], usual)
        elif part.size:
            yield {"kind": _BLANK, "size": part.size}


def _with_blanks(part: Part) -> dict[str, Any]:
    ends = {"open": _BLANK, "closed": _BLANK} if part.kind == GRIPPER and not part.has_range else {}
    return {key: _BLANK if value is None else value for key, value in part.to_json().items()} | ends


def _by_names(axes: Sequence[str], usual: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for (kind, side), run in groupby(axes, lambda name: (kind_by_name(name), side_by_name(name))):
        size, sided = len(list(run)), {"side": side} if side else {}
        if kind == GRIPPER:
            yield from [{"kind": kind, "open": _BLANK, "closed": _BLANK, **sided}] * size
        elif kind == JOINTS:
            yield {"kind": kind, "size": size, **usual, "scale": _BLANK, **sided}
        elif kind == POSITION and size == 3:
            yield {"kind": kind, **usual, "scale": _BLANK, **sided}
        elif kind == ROTATION and size in map(len, FORMS.values()):
            scale = {"scale": _BLANK} if size == len(FORMS[ANGLES[0]]) else {}
            yield {"kind": kind, "form": _BLANK, **usual, **scale, **sided}
        else:
            yield {"kind": OTHER, "size": size}
