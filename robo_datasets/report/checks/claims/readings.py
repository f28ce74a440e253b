"""The readings of the arm's parts: the declared one, and those for which it is easily mistaken."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from robo_datasets.core.space import (
    ABSOLUTE,
    ANGLES,
    DELTA,
    HAND_DELTA,
    JOINTS,
    POSITION,
    ROTATION,
    VELOCITY,
    Part,
    partner,
)
from robo_datasets.report.checks.claims.fitting import Reading
from robo_datasets.report.checks.claims.steps import Steps
from robo_datasets.transforms.spaces.converting import Vector

DEGREE = math.pi / 180
_LOOKALIKES = (("xyzw", "wxyz"), ("6d_rows", "6d_columns"), ANGLES)
_OTHER_FORM = {one: other for pair in _LOOKALIKES for one, other in (pair, pair[::-1])}
_MOST_MISTAKES = 2  # at once: among more combinations, one would fit by chance
_MOST_RADIANS = 7  # a little over a full turn
_ROOM = 0.1  # by which a quaternion or a matrix's row may miss the length 1


class Claim(NamedTuple):
    """What is declared of one part of the action, with the steps that can test it."""

    part: Part
    reading: Reading
    steps: Steps
    places: tuple[int, ...]  # of the action's part, and then of the state's, in their spaces


class Change(NamedTuple):
    """A proposed change to one part's entry in a profile."""

    of_action: bool
    place: int
    values: tuple[tuple[str, Any], ...]

    def __str__(self) -> str:
        entries = ", ".join(f'"{key}": {_as_json(value)}' for key, value in self.values)
        return f"{entries} in component {self.place + 1} of {'action_space' if self.of_action else 'state_space'}"


def _as_json(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else json.dumps(value)


def claim_of(steps: Steps, index: int, fps: float | None) -> Claim | None:
    """Returns None if too little is known of this part of the action, or of the state."""
    action, state = steps.action.space, steps.state.space
    part, own = action[index], partner(action, index, state)
    if own is None or not (part.moves and _are_comparable(part, state[own])) or (part.mode == VELOCITY and not fps):
        return None
    if part.subtracted and part.size != state[own].size:
        return None
    hand = partner(action, index, state, ROTATION) if part.kind == POSITION else None
    places = [own, hand] if hand is not None and _are_comparable(part, state[hand]) else [own]
    if part.kind == POSITION and part.mode == HAND_DELTA and len(places) == 1:
        return None
    parts = [steps.action.part(index), *map(steps.state.part, places)]
    of_action, *of_state = (replace(one, side=None) for one, _ in parts)
    narrow = replace(
        steps,
        action=Vector((of_action,), parts[0][1]),
        state=Vector(tuple(of_state), np.hstack([values for _, values in parts[1:]])),
    )
    is_sound = np.all([_is_sound(*one) for one in parts], axis=0)
    if part.kind == POSITION and part.mode != HAND_DELTA and 2 * is_sound.sum() < len(steps):
        narrow, places = replace(narrow, state=Vector((of_state[0],), parts[1][1])), [own]  # it can do without the hand
    else:
        narrow = narrow.only(is_sound)
    return Claim(part, Reading(of_action, narrow.state.space), narrow, (index, *places))


def _are_comparable(part: Part, other: Part) -> bool:
    are_known = all(one.scale and (one.form or one.kind != ROTATION) for one in (part, other))
    return are_known and part.frame == other.frame


def _is_sound(part: Part, values: np.ndarray) -> np.ndarray:
    """False at the steps where a quaternion or a matrix is none, such as a gap that was filled with zeros."""
    if part.kind != ROTATION or part.form in ANGLES or part.subtracted:
        return np.ones(len(values), bool)
    rows = values.reshape(len(values), 1, 4) if part.size == 4 else values.reshape(len(values), 2, 3)
    products = rows @ rows.transpose(0, 2, 1)
    return np.asarray((np.abs(products - np.eye(rows.shape[1])) < 2 * _ROOM).all(axis=(1, 2)))


def other_readings(claim: Claim, fps: float | None) -> Iterator[Reading]:
    declared = claim.reading
    commands = claim.steps.action.values
    actions = [one for moded in _in_each_mode(declared, fps) for one in _in_each_form(moded, commands)]
    states = [_in_each_form(*claim.steps.state.part(place)) for place in range(len(declared.state))]
    for action, *state in product(actions, *states):
        reading = Reading(action, tuple(state))
        if 0 < mistakes(declared, reading) <= _MOST_MISTAKES and _can_tell(declared, reading):
            yield reading


def _in_each_mode(declared: Reading, fps: float | None) -> list[Part]:
    part = declared.action
    per_step = part.scale / fps if part.mode == VELOCITY and part.scale and fps else part.scale
    modes = [part if part.mode == VELOCITY else replace(part, mode=DELTA, subtracted=False)]
    modes.append(replace(part, mode=ABSOLUTE, subtracted=False))
    if part.kind != JOINTS and declared.state[-1].kind == ROTATION:
        modes.append(replace(part, mode=HAND_DELTA, subtracted=False, scale=per_step))
    if part.kind == ROTATION and (part.subtracted or part.form == declared.state[0].form == "euler"):
        modes.append(replace(part, mode=DELTA, subtracted=True, scale=per_step))
    # Joints and positions have one kind of difference, however it is declared.
    return [part if part.kind != ROTATION and one.mode == part.mode else one for one in modes]


def _in_each_form(part: Part, values: np.ndarray) -> list[Part]:
    """The scale of an orientation cannot be fitted as a gain, since angles wrap around, so its size tells."""
    if part.kind != ROTATION or not part.form or not part.scale:
        return [part]
    forms = [part, replace(part, form=_OTHER_FORM[part.form])]
    unit = DEGREE if np.abs(values).max() > _MOST_RADIANS else 1
    may_be_misscaled = (
        part.form in ANGLES and part.mode == ABSOLUTE and not math.isclose(unit, part.scale, rel_tol=0.01)
    )
    return [*forms, replace(part, scale=unit)] if may_be_misscaled else forms


def _can_tell(declared: Reading, other: Reading) -> bool:
    action, state = other.action, other.state
    if action.kind == POSITION:
        return action.mode == HAND_DELTA or state == declared.state
    if action.subtracted:  # its numbers are the state's, whatever their form
        return action.form == declared.action.form and state[0].form == declared.state[0].form
    # Two orientations that are misread in the same way still agree.
    are_both_changed = state != declared.state and replace(declared.action, mode=action.mode) != action
    return not (action.mode == ABSOLUTE and are_both_changed)


def mistakes(declared: Reading, other: Reading) -> int:
    """A new mode counts once, with whatever else it needs."""
    count = sum(one != new for one, new in zip(declared.state, other.state, strict=True))
    old, new = declared.action, other.action
    is_moded = (old.mode, old.subtracted) != (new.mode, new.subtracted)
    return count + is_moded + (old.form != new.form) + (old.scale != new.scale and new.mode == ABSOLUTE)


def changes(claim: Claim, other: Reading) -> list[Change]:
    """What a profile must say instead, to declare the other reading."""
    olds, news = ((one.action, *one.state) for one in (claim.reading, other))
    found = []
    for number, (old, new, place) in enumerate(zip(olds, news, claim.places, strict=True)):
        keys = [key for key in ("mode", "subtracted", "form", "scale") if getattr(old, key) != getattr(new, key)]
        found += [Change(number == 0, place, tuple((key, getattr(new, key)) for key in keys))] if keys else []
    return found
