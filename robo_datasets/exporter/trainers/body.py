"""What the values of the state and the action are: by their space, and where that is unknown by their names."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from robo_datasets.core.axis_names import kind_by_name, side_by_name, telling
from robo_datasets.core.facts import RELATIVE, Origin
from robo_datasets.core.fields import TEXT
from robo_datasets.core.info import Info
from robo_datasets.core.space import (
    ABSOLUTE,
    GRIPPER,
    JOINTS,
    KINDS,
    OTHER,
    POSITION,
    ROTATION,
    UNKNOWN,
    Part,
    Space,
    is_known,
    width_of,
)
from robo_datasets.errors import ConversionError
from robo_datasets.transforms.meaning import unknown_actions
from robo_datasets.transforms.spaces.vectors import space_of_field

STATE, ACTION = "observation/state", "action"
_SLICE_NAMES = {JOINTS: "arm", POSITION: "eef_position", ROTATION: "eef_rotation"}
_OF_A_POSE = (POSITION, ROTATION)
_PLACE = re.compile(r"-?[0-9]{1,6}")


class Slice(NamedTuple):
    name: str  # unique, such as `left_arm`
    kind: str
    start: int
    end: int


@dataclass(frozen=True)
class Vector:
    """The state or the action."""

    key: str
    axes: list[str]  # none if they have no names
    space: Space
    is_declared: bool  # by the user

    @classmethod
    def of(cls, key: str, info: Info, trainer: str) -> "Vector":
        field = (info.fields or {}).get(key)
        if not field or field.dtype == TEXT or len(field.shape) != 1 or key not in info.labels:
            found = f"has it as {field}" if field else "has none"
            raise ConversionError(
                f"{trainer} needs {key} as one vector, and {info.place} {found}; make it with --profile FILE"
            )
        width, fact = field.shape[0], space_of_field(key, info)
        space = fact.value or (Part(UNKNOWN, width),)
        return cls(key, telling(info.labels[key].axis_names, width), space, fact.origin == Origin.GIVEN)

    @property
    def width(self) -> int:
        return width_of(self.space)

    @property
    def parts(self) -> list[Part]:
        """The part to which each dimension belongs."""
        return [part for part in self.space for _ in range(part.size)]

    @property
    def is_known(self) -> bool:
        return is_known(self.space)

    @property
    def kinds(self) -> list[str]:
        return list(map(_kind_of, self.parts, self.axes or [""] * self.width))

    def share_of(self, grippers: Sequence[str], other: "Vector") -> list[str]:
        """The `--grippers` that apply to this vector. Indices do not apply to a state that has a gripper elsewhere."""
        takes_places = self.key == ACTION or GRIPPER not in self.kinds or self.axes == other.axes
        return [
            one
            for one in grippers
            if one in self.axes or (one not in other.axes and (takes_places or not _PLACE.fullmatch(one)))
        ]

    def slices(self, grippers: Sequence[str], trainer: str) -> list[Slice]:
        """`grippers` is what `--grippers` gave."""
        kinds = self._with_grippers(grippers, trainer)
        names = self.axes or [""] * self.width
        sides = [part.side or side_by_name(name) for part, name in zip(self.parts, names, strict=True)]
        # Neighbouring joints or fingers share a slice, but no two positions or rotations do.
        apart = [at * (part.kind in _OF_A_POSE) for at, part in enumerate(self.space) for _ in range(part.size)]
        slices: list[Slice] = []
        for (side, kind, _), run in groupby(zip(sides, kinds, apart, strict=True)):
            start, name = slices[-1].end if slices else 0, (f"{side}_" if side else "") + _SLICE_NAMES.get(kind, kind)
            if earlier := sum(one.kind == kind and one.name.startswith(name) for one in slices):
                name += f"_{earlier + 1}"
            slices.append(Slice(name, kind, start, start + len(list(run))))
        if [one.name for one in slices if one.kind == JOINTS] == [_SLICE_NAMES[JOINTS]]:
            return [one._replace(name="single_arm") if one.kind == JOINTS else one for one in slices]
        return slices

    def kinds_with(self, grippers: Sequence[str]) -> list[str]:
        """`grippers` is what `--grippers` gave, if anything."""
        if not grippers:
            return self.kinds
        places = {self._place_of(one) for one in grippers if one != "none"}
        for place in sorted(places):
            if (kind := self.parts[place].kind) in _OF_A_POSE:
                raise ConversionError(f"--grippers names the index {place} of {self.key}, which belongs to a {kind}")
        return [GRIPPER if at in places else JOINTS if kind == GRIPPER else kind for at, kind in enumerate(self.kinds)]

    def _with_grippers(self, given: Sequence[str], trainer: str) -> list[str]:
        kinds = self.kinds_with(given)
        # A source may list a gripper among its joints, as a ROS driver does.
        has_none = (self.is_known and self.is_declared) or (
            (self.is_known or self.key == STATE) and JOINTS not in kinds
        )
        if given or has_none or GRIPPER in kinds:
            return kinds
        called = f"are called {', '.join(self.axes)}" if self.axes else "have no names"
        raise ConversionError(
            f"{trainer} must know which dimensions are grippers, and the {self.width} of {self.key} {called}. Pass "
            f"their names or indices, as in --grippers {self.width - 1} or --grippers -1; or --grippers none; or "
            "give state_space and action_space in a --profile FILE"
        )

    def _place_of(self, gripper: str) -> int:
        if gripper in self.axes:
            return self.axes.index(gripper)
        if _PLACE.fullmatch(gripper) and -self.width <= int(gripper) < self.width:
            return int(gripper) % self.width
        choices = f"{', '.join(self.axes)}, or " if self.axes else ""
        raise ConversionError(
            f"--grippers names {gripper}, but {self.key} has {choices}the indices 0 to {self.width - 1}"
        )


def _kind_of(part: Part, name: str) -> str:
    """A name may still tell which other part of the body a value is of, such as the base."""
    by_name = kind_by_name(name)
    return by_name if part.kind == UNKNOWN or (part.kind == OTHER and by_name not in KINDS) else part.kind


def targets_of_joints(state: Vector, action: Vector, info: Info, grippers: Sequence[str], trainer: str) -> list[Slice]:
    """The arms whose actions are absolute targets for the same values of the state, so that deltas can be taken."""
    if require_kind_of_actions(info, trainer) == RELATIVE and not action.is_known:
        return []
    if state.width < action.width and not (state.is_known and action.is_known):
        return []
    arms = [one for one in action.slices(action.share_of(grippers, state), trainer) if one.kind == JOINTS]
    return [arm for arm in arms if _is_measured(slice(arm.start, arm.end), state, action)]


def _is_measured(places: slice, state: Vector, action: Vector) -> bool:
    """Whether the state has these joints at the same places, and in the same unit."""
    wanted, measured = action.parts[places], state.parts[places]
    if len(measured) < len(wanted) or any(part.mode != ABSOLUTE for part in (*wanted, *measured)):
        return False
    has_same_names = state.axes[places] == action.axes[places]
    if not is_known((*wanted, *measured)):
        return has_same_names if state.axes and action.axes else state.width == action.width
    are_reordered = not has_same_names and not set(state.axes).isdisjoint(action.axes[places])
    return not are_reordered and all(map(_are_alike, wanted, measured))


def _are_alike(part: Part, other: Part) -> bool:
    """Whether two parts have the same kind, scale and side, as far as both state them."""
    pairs = (part.kind, other.kind), (part.scale, other.scale), (part.side, other.side)
    return all(None in pair or pair[0] == pair[1] for pair in pairs)


def require_kind_of_actions(info: Info, trainer: str) -> str | None:
    if not (info.facts.actions or info.facts.is_placeholder):
        raise unknown_actions(trainer, info)
    return info.facts.actions.value


def doubt_about_splits(splits: Mapping[str, int], trainer: str) -> Iterator[str]:
    if len(splits) > 1:
        yield f"{trainer} trains on every episode, in {' and '.join(splits)} alike; --split train leaves others out"


def described(slices: Sequence[Slice]) -> str:
    return ", ".join(f"{one.name} {one.start}:{one.end}" for one in slices)
