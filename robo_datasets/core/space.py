"""What the values of a state or an action are: its parts, each with its form, frame, unit or range."""

import difflib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

from robo_datasets.io.limits import MAX_ADDED_VALUES

JOINTS, POSITION, ROTATION, GRIPPER, OTHER, UNKNOWN = KINDS = (
    "joints", "position", "rotation", "gripper", "other", "unknown",
)  # fmt: skip
ABSOLUTE, DELTA, HAND_DELTA, VELOCITY = MODES = ("absolute", "delta", "hand_delta", "velocity")
LEFT, RIGHT = SIDES = ("left", "right")
# The names of each form's values. `r12` is the first row and the second column of the rotation's matrix.
FORMS = {
    "euler": ("roll", "pitch", "yaw"),
    "rotvec": ("rx", "ry", "rz"),
    "xyzw": ("qx", "qy", "qz", "qw"),
    "wxyz": ("qw", "qx", "qy", "qz"),
    "6d_rows": ("r11", "r12", "r13", "r21", "r22", "r23"),
    "6d_columns": ("r11", "r21", "r31", "r12", "r22", "r32"),
}
ANGLES = ("euler", "rotvec")  # the forms that have a unit
GRIPPER_NAME = re.compile("grip|finger|claw|jaw", re.IGNORECASE)

_KEYS = {
    JOINTS: ("size", "mode", "scale", "side"),
    POSITION: ("size", "mode", "scale", "side", "frame"),
    ROTATION: ("size", "form", "mode", "scale", "side", "frame", "subtracted"),
    GRIPPER: ("size", "mode", "open", "closed", "side"),
    OTHER: ("size", "side"),
    UNKNOWN: ("size",),
}
_FORM_WORDS = {
    "euler": "Euler angles",
    "rotvec": "a rotation vector",
    "xyzw": "a quaternion x, y, z, w",
    "wxyz": "a quaternion w, x, y, z",
    "6d_rows": "the first two rows of its matrix",
    "6d_columns": "the first two columns of its matrix",
    None: "an unknown form",
}
_MODE_WORDS = {DELTA: "change in the world's frame", HAND_DELTA: "change in the hand's frame", VELOCITY: "velocity"}
# `trainer/robot.py` keeps the words that it was first written with, and messages use the manual's.
_SHOWN_AS = {
    _MODE_WORDS[DELTA]: "delta in the world frame",
    _MODE_WORDS[HAND_DELTA]: "delta in the end-effector frame",
    "difference of its numbers": "delta in each dimension",
    "an unknown form": "an unknown format",
    " value": " dimension",
}


@dataclass(frozen=True)
class Part:
    """Some neighbouring values. None stands for what is not known.

    Attributes:
        scale: Turns the values into metres or radians, or into those a second.
        frame: Names a pose's frame where that is not the other vector's, so that neither is set against the other.
        subtracted: Of a rotation's delta: it is the difference of the state's numbers, and so no rotation itself.
    """

    kind: str
    size: int
    mode: str = ABSOLUTE
    form: str | None = None
    scale: float | None = 1
    open: float | None = None
    closed: float | None = None
    side: str | None = None
    frame: str | None = None
    subtracted: bool = False

    @property
    def moves(self) -> bool:
        """Whether it describes the arm's motion, and so has a unit and may be a target or a delta."""
        return self.kind in (JOINTS, POSITION, ROTATION)

    @property
    def has_range(self) -> bool:
        return self.open is not None and self.closed is not None

    def to_json(self) -> dict[str, Any]:
        """As a profile has it, without the keys that have their defaults."""
        usual = Part(self.kind, _usual_size(self.kind, self.form) or 0, form="")
        keys = [key for key in _KEYS[self.kind] if getattr(self, key) != getattr(usual, key)]
        return {"kind": self.kind} | {key: getattr(self, key) for key in keys}

    def __str__(self) -> str:
        words = self._words()
        for stored, shown in _SHOWN_AS.items():
            words = words.replace(stored, shown)
        return words + self._frame_words()

    def stored_words(self) -> str:
        """The description that `trainer/robot.py` holds."""
        return self._words() + self._frame_words()

    def _frame_words(self) -> str:
        return f", in the frame {self.frame!r}" if self.frame else ""

    def _words(self) -> str:
        side = f"{self.side} " if self.side else ""
        if self.kind in (OTHER, UNKNOWN):
            return f"{self.size} {self.kind} value{'s' * (self.size > 1)}"
        name = f"{self.size} {side}joint{'s' * (self.size > 1)}" if self.kind == JOINTS else side + self.kind
        if self.mode != ABSOLUTE:
            is_plain = self.mode == DELTA and (self.subtracted or self.kind in (JOINTS, GRIPPER))
            name += f", as a {'difference of its numbers' if is_plain else _MODE_WORDS[self.mode]}"
        if self.kind == GRIPPER:
            ends = f"{self.open:g} open and {self.closed:g} closed" if self.has_range else "of unknown range"
            return f"{name}, {ends}"
        details = [f"in {_FORM_WORDS[self.form]}"] if self.kind == ROTATION else []
        details += [self._unit()] if self.kind != ROTATION or self.form in ANGLES else []
        return ", ".join([name, *details])

    def _unit(self) -> str:
        symbol, per = "m" if self.kind == POSITION else "rad", " a second" if self.mode == VELOCITY else ""
        if self.scale is None:
            return "of unknown unit"
        if symbol == "rad" and math.isclose(self.scale, math.pi / 180, rel_tol=1e-3):
            return f"in degrees{per}"
        if self.scale == 1:
            return f"in {'metres' if symbol == 'm' else 'radians'}{per}"
        return f"where 1 is {self.scale:g} {symbol}{per}"


Space = tuple[Part, ...]


def joints(size: int, **known: Any) -> Part:
    return Part(JOINTS, size, **known)


def position(**known: Any) -> Part:
    return Part(POSITION, 3, **known)


def rotation(form: str, **known: Any) -> Part:
    return Part(ROTATION, len(FORMS[form]), form=form, **known)


def gripper(**known: Any) -> Part:
    return Part(GRIPPER, 1, **known)


def width_of(space: Space) -> int:
    return sum(part.size for part in space)


def placed(space: Space) -> Iterator[tuple[Part, slice]]:
    """Each part with the places of its values."""
    ends = accumulate(part.size for part in space)
    return ((part, slice(end - part.size, end)) for part, end in zip(space, ends, strict=True))


def is_known(space: Space) -> bool:
    """Whether it says of every value what kind of part that is."""
    return bool(space) and all(part.kind != UNKNOWN for part in space)


def is_relative(space: Space) -> bool | None:
    """Whether an action holds only at its own rate. None if it has no part that tells."""
    moving = [part for part in space if part.moves]
    if any(part.mode != ABSOLUTE for part in moving):
        return True
    return False if moving and is_known(space) else None


def without_motion(space: Space) -> Space:
    """The space with its joints, positions and rotations made unknown. Its grippers stay."""
    return tuple(Part(UNKNOWN, part.size) if part.moves else part for part in space)


def partner(action: Space, index: int, state: Space, kind: str | None = None) -> int | None:
    """The index of the state's part that one of the action is set against: of its kind, or of `kind`, on its side.

    Where a side has several, they pair in order. None if there is none, or it could be any of several.
    """
    part = action[index]
    own = [place for place, one in enumerate(action) if (one.kind, one.side) == (part.kind, part.side)]
    alike = [place for place, one in enumerate(state) if one.kind == (kind or part.kind) and one.mode == ABSOLUTE]
    found = [place for place in alike if state[place].side == part.side]
    found = found or [place for place in alike if None in (state[place].side, part.side)]
    if len(found) != len(own):
        return None
    place = found[own.index(index)]
    return place if kind or state[place].size == part.size or part.kind == ROTATION else None


def gripper_values(space: Space | None, axes: Sequence[str], width: int) -> list[bool]:
    """Whether each value is a gripper's. Only where the space does not say do the names of the axes count."""
    by_name = [bool(GRIPPER_NAME.search(name)) for name in axes] if len(axes) == width else [False] * width
    for part, places in placed(space or ()):
        if part.kind != UNKNOWN:
            by_name[places] = [part.kind == GRIPPER] * part.size
    return by_name


def as_index(places: slice) -> str:
    """The slice as a recipe writes it, such as `[6]` or `[0:3]`."""
    return f"[{places.start}]" if places.stop == places.start + 1 else f"[{places.start}:{places.stop}]"


def listed(space: Space) -> list[str]:
    """A line of plain words for each part, after its indices."""
    return [f"{as_index(places)} {part}" for part, places in placed(space)]


def space_to_json(space: Space) -> list[dict[str, Any]]:
    return [part.to_json() for part in space]


def parse_space(stated: Any) -> Space:
    """Raises ValueError, with words that follow the key's name."""
    if not (isinstance(stated, list | tuple) and stated):
        raise ValueError(f'is {stated!r:.60}; expected a list of components, such as [{{"kind": "joints", "size": 6}}]')
    parts = []
    for number, one in enumerate(stated, start=1):
        try:
            parts.append(_parse_part(one))
        except ValueError as error:
            raise ValueError(f"has an error in component {number}, which {error}") from None
    if width_of(tuple(parts)) > MAX_ADDED_VALUES:
        raise ValueError(f"has {width_of(tuple(parts)):,} dimensions; the limit is {MAX_ADDED_VALUES:,}")
    return tuple(parts)


def _usual_size(kind: str, form: str | None) -> int | None:
    return {POSITION: 3, GRIPPER: 1, ROTATION: len(FORMS.get(form or "", ())) or None}.get(kind)


def _parse_part(stated: Any) -> Part:
    if not isinstance(stated, Mapping):
        raise ValueError(f'is {stated!r:.60}; expected an object, such as {{"kind": "position"}}')
    kind = _choice(stated, "kind", KINDS)
    for key in sorted(stated.keys() - {"kind", *_KEYS[kind]}):
        close = difflib.get_close_matches(str(key), _KEYS[kind], n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"it takes {', '.join(_KEYS[kind])}"
        raise ValueError(f"is of the kind {kind} and has the key {key!r}; {hint}")
    is_form_unknown = "form" in stated and stated["form"] is None
    form = _choice(stated, "form", tuple(FORMS)) if kind == ROTATION and not is_form_unknown else None
    part = Part(
        kind,
        _size(stated, _usual_size(kind, form), is_fixed=kind == POSITION or form is not None),
        mode=_choice({"mode": ABSOLUTE, **stated}, "mode", MODES),
        form=form,
        scale=_number({"scale": 1, **stated}, "scale"),
        open=_number(stated, "open"),
        closed=_number(stated, "closed"),
        side=None if stated.get("side") is None else _choice(stated, "side", SIDES),
        frame=stated.get("frame"),
        subtracted=stated.get("subtracted", False),
    )
    _require_sense(part)
    return replace(part, scale=1) if form and form not in ANGLES else part


def _require_sense(part: Part) -> None:
    if part.scale is not None and part.scale <= 0:
        raise ValueError(f"has the scale {part.scale:g}; expected a positive number, such as 0.001 for millimetres")
    if part.form and part.form not in ANGLES and (part.scale not in (1, None) or part.mode == VELOCITY):
        raise ValueError(f"is in the form {part.form}, which has no scale and is no velocity")
    if (part.open is None) != (part.closed is None) or (part.has_range and part.open == part.closed):
        raise ValueError("needs two different numbers under 'open' and 'closed', or neither")
    if part.mode == HAND_DELTA and part.kind in (JOINTS, GRIPPER):
        raise ValueError(f"is of the kind {part.kind}, which has no end-effector frame; use the mode delta")
    if not isinstance(part.frame, str | None):
        raise ValueError(f"has {part.frame!r:.60} under 'frame'; expected a name")
    if not isinstance(part.subtracted, bool) or (part.subtracted and part.mode != DELTA):
        raise ValueError("can have true or false under 'subtracted', and true only with the mode delta")


def _choice(stated: Mapping[str, Any], key: str, choices: Sequence[str]) -> str:
    if (value := stated.get(key)) not in choices:
        found = f"has {value!r:.60} under {key!r}" if key in stated else f"lacks {key!r}"
        raise ValueError(f"{found}; expected one of {', '.join(choices)}")
    return str(value)


def _number(stated: Mapping[str, Any], key: str) -> float | None:
    value = stated.get(key)
    if value is not None and (isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e30):
        raise ValueError(f"has {value!r:.60} under {key!r}; expected a number, without quotes")
    return value


def _size(stated: Mapping[str, Any], usual: int | None, *, is_fixed: bool) -> int:
    size = stated.get("size", usual)
    if isinstance(size, bool) or not isinstance(size, int) or size < 1 or (is_fixed and size != usual):
        found = f"has {size!r:.60} under 'size'" if "size" in stated else "lacks 'size'"
        raise ValueError(f"{found}; expected {usual if is_fixed else 'the number of its dimensions'}")
    return size
