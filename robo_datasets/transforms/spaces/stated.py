"""The parts that many sources have, of which each puts together the spaces of its fields."""

from dataclasses import replace
from typing import Any

from robo_datasets.core.space import (
    DELTA,
    GRIPPER,
    OTHER,
    ROTATION,
    SIDES,
    UNKNOWN,
    Part,
    Space,
    gripper,
    listed,
    position,
    rotation,
)
from robo_datasets.errors import UnlikeMost

ONE_OPEN, ONE_CLOSED = gripper(open=1, closed=0), gripper(open=0, closed=1)
PLUS_OPENS, PLUS_CLOSES = gripper(open=1, closed=-1), gripper(open=-1, closed=1)
PANDA_FINGER = gripper(open=0.04, closed=0)
MIRRORED_PANDA_FINGERS = (PANDA_FINGER, gripper(open=-0.04, closed=0))


def pose(form: str, **known: Any) -> Space:
    return position(**known), rotation(form, **known)


def pose_delta(form: str, metres: float | None = 1, radians: float | None = 1, **known: Any) -> Space:
    """A change in the world's frame, in which 1 stands for so many metres or radians."""
    return position(mode=DELTA, scale=metres, **known), rotation(form, mode=DELTA, scale=radians, **known)


def angles(**known: Any) -> Part:
    """Three values of a rotation, of unknown form and unit."""
    return Part(ROTATION, 3, scale=None, **known)


def quaternion(order: str | None = None, **known: Any) -> Part:
    return Part(ROTATION, 4, form=order, **known)


def fingers(count: int, **known: Any) -> Space:
    """A gripper part for each finger, of unknown range."""
    return (Part(GRIPPER, 1, **known),) * count


def other(size: int) -> Part:
    return Part(OTHER, size)


def unknown(size: int) -> Part:
    return Part(UNKNOWN, size)


def unlike_most(key: str, own: Space | None, usual: Space) -> UnlikeMost:
    """For an episode of which an output's statement would be untrue."""
    found, expected = ("; ".join(listed(space)) if space else "unknown dimensions" for space in (own, usual))
    return UnlikeMost(
        f"its {key} holds ({found}) where most episodes have ({expected}). "
        "Convert such files on their own with --include"
    )


def on_side(side: str | None, *parts: Part) -> Space:
    return tuple(part if part.kind == UNKNOWN else replace(part, side=side) for part in parts)


def on_both_sides(*arm: Part) -> Space:
    """The space of two such arms, with the left one first."""
    return tuple(part for side in SIDES for part in on_side(side, *arm))
