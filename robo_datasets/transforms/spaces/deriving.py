"""The space of what a recipe makes, from the spaces of the fields that it takes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from robo_datasets.core.facts import Fact, weakest
from robo_datasets.core.fields import ANY, Fields
from robo_datasets.core.info import Info
from robo_datasets.core.recipe import Recipe, Term, fields_in, resolve
from robo_datasets.core.space import (
    ABSOLUTE,
    ANGLES,
    DELTA,
    GRIPPER,
    OTHER,
    POSITION,
    ROTATION,
    UNKNOWN,
    Part,
    Space,
    rotation,
    width_of,
)
from robo_datasets.core.way_back import Change

_UNKNOWN, _CONSTANT = Part(UNKNOWN, 1), Part(OTHER, 1)
_REORDERED = {"wxyz": ("xyzw", [1, 2, 3, 0]), "xyzw": ("wxyz", [3, 0, 1, 2])}  # by these places of a quaternion

Place = tuple[str, int]  # a field, and one of its values


class Value(NamedTuple):
    """One value of a vector. It is `gain` times a recorded one, plus `offset`."""

    part: Part = _UNKNOWN  # as it was recorded
    place: int = 0  # in that part
    gain: float = 1
    offset: float = 0
    source: Place | None = None  # of the recorded one, if there is just one

    def mapped(self, gain: float, offset: float) -> "Value":
        return self._replace(gain=self.gain * gain, offset=self.offset * gain + offset)

    @property
    def made(self) -> Part:
        """Its part, as the gain and the offset leave it."""
        part = self.part
        if (self.gain, self.offset) == (1, 0) or part.kind in (OTHER, UNKNOWN):
            return part
        if part.kind == GRIPPER:
            if part.open is None or part.closed is None:
                return part
            return replace(part, open=self._of(part.open), closed=self._of(part.closed))
        if self.offset or self.gain < 0 or (part.kind == ROTATION and part.form not in ANGLES):
            return _UNKNOWN
        return replace(part, scale=part.scale and _rounded(part.scale / self.gain))

    def _of(self, recorded: float) -> float:
        return _rounded(recorded * self.gain + self.offset)


def _rounded(number: float) -> float:
    """Rounds away the errors of floats, so that 0.001 / 0.001 is 1 however it came about."""
    return float(f"{number:.12g}") + 0.0


def values_made(recipe: Recipe, info: Info, fields: Fields) -> list[Value]:
    """Each value that a recipe makes. The list is empty if the width of a field that it takes is unknown."""
    spaces = {key: fact.value for key, fact in info.facts.spaces.items() if fact.value}
    for key, one in fields.items():
        width = math.prod(one.shape)
        if not one.is_camera and ANY not in one.shape and width_of(spaces.get(key, ())) != width:
            spaces[key] = (Part(UNKNOWN, width),)
    with suppress(ValueError):
        return [value for term in recipe for value in _values(term, spaces)]
    return []


def space_made(recipe: Recipe, info: Info, fields: Fields) -> Fact[Space]:
    """The space of what a recipe makes, with the weakest origin among the fields that it takes."""
    known, space = info.facts.spaces, space_of(values_made(recipe, info, fields))
    keys = [resolve(name, {*known, *fields}) for name in fields_in(recipe)] if space else []
    if {part.kind for part in space} in (set(), {UNKNOWN}, {UNKNOWN, OTHER}):
        return Fact()
    return Fact(space, weakest(known[key].origin for key in keys if key in known))


def as_recorded(change: Change) -> Space:
    """The robot's own space, before the profile's gains and offsets."""
    if not change.gains:
        return change.before
    maps = zip(_in_order(change.before), change.gains, change.offsets, strict=True)
    return space_of([value.mapped(1 / gain, -offset / gain) for value, gain, offset in maps])


def space_of(values: Sequence[Value]) -> Space:
    """A position or a rotation stays one only if all its values are there, in their order."""
    parts: list[Part] = []
    for part in _parts(values):
        if parts and part.kind in (OTHER, UNKNOWN) and replace(parts[-1], size=part.size) == part:
            part = replace(part, size=parts.pop().size + part.size)
        parts.append(part)
    return tuple(parts)


def _parts(values: Sequence[Value]) -> Iterator[Part]:
    for part, run in groupby(values, lambda value: value.made):
        places = [value.place for value in run]
        while places:
            if part.form in _REORDERED and places[:4] == _REORDERED[part.form][1]:
                yield replace(part, form=_REORDERED[part.form][0])
                del places[:4]
                continue
            is_whole = places[: part.size] == list(range(part.size))
            size = part.size if is_whole else 1 if part.kind in (POSITION, ROTATION) else len(places)
            yield _UNKNOWN if size != part.size and part.kind in (POSITION, ROTATION) else replace(part, size=size)
            del places[:size]


def _in_order(space: Space) -> list[Value]:
    return [Value(part, place) for part in space for place in range(part.size)]


def _values(term: Term, spaces: Mapping[str, Space]) -> list[Value]:
    if term.constant_width:
        return [Value(_CONSTANT)] * term.constant_width
    if not term.arguments:
        key = resolve(term.name, spaces)
        whole = _in_order(spaces[key])
        return [whole[place]._replace(source=(key, place % len(whole))) for place in term.places(len(whole))]
    values = _values(term.arguments[0], spaces)
    match term.name:
        case "next" | "wrap":
            return values
        case "inv":
            return [value.mapped(-1, 1) for value in values]
        case "mul" | "div":
            pairs = zip(values, term.constants_for(len(values)), strict=True)
            return [value.mapped(number if term.name == "mul" else 1 / number, 0) for value, number in pairs]
        case "add":
            pairs = zip(values, term.constants_for(len(values)), strict=True)
            return [value.mapped(1, number) for value, number in pairs]
        case "clip" | "binarize":
            return list(map(_within_0_and_1, values))
        case "rel2abs":
            return [Value(Part(GRIPPER, 1, open=1, closed=0)) if _is_command(one) else Value() for one in values]
        case "diff":
            return [_difference(value, value) for value in values]
        case "sub":
            return list(map(_difference, values, _values(term.arguments[1], spaces)))
        case "euler":
            return _as_euler(space_of(values))
    return [Value()] * 6  # of `pose`


def _within_0_and_1(value: Value) -> Value:
    """Only a gripper's two ends count, so for those the clipping is a gain and an offset."""
    part = value.made
    if part.kind != GRIPPER or part.mode != ABSOLUTE:
        return Value()
    if part.open is None or part.closed is None:
        return Value(part, value.place)
    opened, closed = (min(1, max(0, end)) for end in (part.open, part.closed))
    gain = (opened - closed) / (part.open - part.closed)
    return value.mapped(gain, opened - gain * part.open) if gain else Value()


def _is_command(value: Value) -> bool:
    """Whether it tells a gripper to close with a positive number, and to open with a negative one."""
    part = value.made
    return part.kind == GRIPPER and (part.open or 0) < 0 < (part.closed or 0)


def _difference(target: Value, origin: Value) -> Value:
    part = target.made
    if part.kind == OTHER:
        return Value(part, target.place)
    if (part, target.place) != (origin.made, origin.place) or part.mode != ABSOLUTE or part.kind == UNKNOWN:
        return Value()
    is_turn = part.kind == ROTATION
    return Value(replace(part, mode=DELTA, subtracted=is_turn, open=None, closed=None), target.place)


def _as_euler(space: Space) -> list[Value]:
    part = space[0]
    if part.form != "xyzw" or part.subtracted:
        return [Value()] * 3
    return _in_order((rotation("euler", mode=part.mode, side=part.side, frame=part.frame),))
