"""Several datasets' spaces: in what they differ, and what is known of all."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from robo_datasets.core.facts import Fact, Facts, weakest
from robo_datasets.core.info import Info
from robo_datasets.core.space import DELTA, GRIPPER, OTHER, ROTATION, UNKNOWN, Part, Space, placed
from robo_datasets.core.way_back import WayBack
from robo_datasets.transforms.spaces.vectors import Spaces

LAYOUT, UNIT, MODE, FORM, ENDS = "layout", "scale", "mode", "rotation form", "gripper"


class Difference(NamedTuple):
    subject: str
    parts: dict[str, Part]  # by the dataset's name


def differences(spaces: Mapping[str, Space]) -> Iterator[Difference]:
    """How the known parts at the same indices differ between datasets. `spaces` is by the dataset's name."""
    found: dict[tuple[str, str], dict[str, Part]] = {}
    for (name, space), (other_name, other) in combinations(spaces.items(), 2):
        for part, counterpart in _pairs(space, other):
            for subject in _subjects(part, counterpart):
                parts = found.setdefault((subject, part.kind if subject != LAYOUT else ""), {})
                parts.setdefault(name, part)
                parts.setdefault(other_name, counterpart)
    return (Difference(subject, parts) for (subject, _), parts in found.items())


def differing_fields(old: Facts, new: Facts) -> Iterator[tuple[str, Part, Part]]:
    """The key of each field whose space has changed, with a part as it was and as it is."""
    for key in sorted(old.spaces.keys() & new.spaces.keys()):
        for _, parts in differences({"old": old.spaces[key].value or (), "new": new.spaces[key].value or ()}):
            yield key, parts["old"], parts["new"]


def _pairs(space: Space, other: Space) -> list[tuple[Part, Part]]:
    """The parts to compare: in order, if the layouts are alike but for their rotations' forms, or else by overlap."""
    if _outline(space) == _outline(other):
        return list(zip(space, other, strict=True))
    return [
        (part, counterpart)
        for part, places in placed(space)
        for counterpart, others in placed(other)
        if max(places.start, others.start) < min(places.stop, others.stop)
    ]


def _outline(space: Space) -> list[tuple[str, int]]:
    return [(part.kind, 0 if part.kind == ROTATION else part.size) for part in space]


def _subjects(part: Part, other: Part) -> Iterator[str]:
    if UNKNOWN in (part.kind, other.kind):
        return
    if part.kind != other.kind or (part.side and other.side and part.side != other.side):
        yield LAYOUT
        return
    if part.mode != other.mode:
        yield MODE
    elif part.kind == GRIPPER and part.has_range and other.has_range:
        yield from [ENDS] * ((part.open, part.closed) != (other.open, other.closed))
    if (
        part.form
        and other.form
        and (part.form != other.form or (part.mode == other.mode == DELTA and part.subtracted != other.subtracted))
    ):
        yield FORM
    if part.scale and other.scale and not math.isclose(part.scale, other.scale, rel_tol=1e-4):
        yield UNIT


def with_joined_spaces(facts: Facts, inputs: Mapping[str, Info]) -> Facts:
    """The facts with the spaces and the ways back of a merge. Its inputs are by name, and their spaces agree."""
    spaces = _joined_spaces([one.facts for one in inputs.values()])
    return replace(facts, spaces=spaces, ways_back=_joined_ways_back(inputs))


def _joined_spaces(inputs: Sequence[Facts]) -> dict[str, Fact[Space]]:
    """Each field's space, as far as it is known in every input."""
    spaces = {}
    for key in sorted(set.intersection(*(set(one.spaces) for one in inputs))):
        facts = [one.spaces[key] for one in inputs]
        each = [fact.value or () for fact in facts]
        if len({tuple(part.size for part in space) for space in each}) == 1:
            space = tuple(map(_common_part, zip(*each, strict=True)))
            if space in each or {part.kind for part in space} - {UNKNOWN, OTHER}:
                spaces[key] = Fact(space, weakest(fact.origin for fact in facts))
    return spaces


def _common_part(parts: Sequence[Part]) -> Part:
    first = parts[0]
    if any(part.kind == UNKNOWN for part in parts):
        return Part(UNKNOWN, first.size)
    names = ("scale", "form", "open", "closed", "side")
    unknown = {name: None for name in names if any(getattr(part, name) is None for part in parts)}
    return replace(first, frame=next(filter(None, (part.frame for part in parts)), None), **unknown)  # type: ignore[arg-type]


def _joined_ways_back(inputs: Mapping[str, Info]) -> dict[str, WayBack]:
    """A way back for each robot that differs from the others, named after its input."""
    if not any(one.facts.ways_back for one in inputs.values()):
        return {}
    joined: dict[str, WayBack] = {}
    for name, info in inputs.items():
        for own_name, way in (info.facts.ways_back or {"": WayBack.unchanged(*Spaces.of(info))}).items():
            called = own_name or name
            while joined.get(called, way) != way:
                called += "+"
            joined[called] = way
    return joined if len(set(joined.values())) > 1 else {"": way}
