"""What the values of the state and the action are, by the names of their axes."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from robo_datasets.core.facts import RELATIVE
from robo_datasets.core.fields import TEXT
from robo_datasets.core.info import Info
from robo_datasets.errors import ConversionError
from robo_datasets.transforms.meaning import unknown_actions

STATE, ACTION = "observation/state", "action"
ARM, GRIPPER, POSITION, ROTATION, PADDING = "arm", "gripper", "eef_position", "eef_rotation", "pad"
_ANGLE = r"roll|pitch|yaw|[rqw][xyzw]|(rot|quat|ori|euler)[a-z]*[\W_]?[xyzw]|(axis_angle|quaternion)[\W_]?[xyz\d]"
_KINDS = {  # the first that matches
    GRIPPER: r"grip|finger|jaw",
    PADDING: r"^pad$",
    "base": r"^base[\W_]?(linear|angular|vel)|\.vel$",
    "head": r"^(head|neck)",
    "torso": r"^(torso|lift)",
    ROTATION: rf"^((left|right|eef?|end|tcp|delta|d)[\W_]?)*({_ANGLE})(\.pos)?$",
    POSITION: r"(^|[\W_]|^d)[xyz](\.pos)?$",
}
_PLACE = re.compile(r"-?[0-9]{1,6}")
_ONLY_NUMBERED = re.compile(r"(state|action|actions|proprio|qpos|robot_state)_\d+")


class Part(NamedTuple):
    name: str  # unique, such as `left_arm`
    kind: str
    start: int
    end: int


@dataclass(frozen=True)
class Vector:
    """The state or the action."""

    key: str
    width: int
    axes: list[str]  # none if they have no names

    @classmethod
    def of(cls, key: str, info: Info, trainer: str) -> "Vector":
        field = (info.fields or {}).get(key)
        if not field or field.dtype == TEXT or len(field.shape) != 1 or key not in info.labels:
            found = f"has it as {field}" if field else "has none"
            raise ConversionError(
                f"{trainer} needs {key} as one vector, and {info.place} {found}; make it with --profile FILE"
            )
        axes = info.labels[key].axis_names
        is_named = len(axes) == field.shape[0] and not all(map(_ONLY_NUMBERED.fullmatch, axes))
        return cls(key, field.shape[0], axes if is_named else [])

    @property
    def kinds(self) -> list[str]:
        """By the names alone. Any value that is nothing else is a joint of an arm."""
        lowered = [name.lower() for name in self.axes] or [""] * self.width
        return [next((kind for kind, form in _KINDS.items() if re.search(form, name)), ARM) for name in lowered]

    def share_of(self, grippers: Sequence[str], other: "Vector") -> list[str]:
        """What `--grippers` says of this one. A state that names its own gripper has it at places of its own."""
        takes_places = self.key == ACTION or GRIPPER not in self.kinds or self.axes == other.axes
        return [
            one
            for one in grippers
            if one in self.axes or (one not in other.axes and (takes_places or not _PLACE.fullmatch(one)))
        ]

    def parts(self, grippers: Sequence[str], trainer: str) -> list[Part]:
        """`grippers` is what `--grippers` gave."""
        kinds = self._with_grippers(grippers, trainer)
        found = (re.search(r"left|right", name.lower()) for name in self.axes or [""] * self.width)
        sides = [f"{side[0]}_" if side else "" for side in found]
        parts: list[Part] = []
        for (side, kind), run in groupby(zip(sides, kinds, strict=True)):
            start, name = parts[-1].end if parts else 0, side + kind
            if earlier := sum(part.kind == kind and part.name.startswith(name) for part in parts):
                name += f"_{earlier + 1}"
            parts.append(Part(name, kind, start, start + len(list(run))))
        if [part.name for part in parts if part.kind == ARM] == [ARM]:
            return [part._replace(name="single_arm") if part.kind == ARM else part for part in parts]
        return parts

    def _with_grippers(self, given: Sequence[str], trainer: str) -> list[str]:
        kinds = self.kinds
        if not given:
            if GRIPPER in kinds or (self.key == STATE and ARM not in kinds):
                return kinds
            called = f"are called {', '.join(self.axes)}" if self.axes else "have no names"
            raise ConversionError(
                f"{trainer} must know which values are grippers, and the {self.width} of {self.key} {called}. Pass "
                f"their names or places, as in --grippers {self.width - 1} or --grippers -1; or --grippers none; or "
                "give state_names and action_names in a --profile FILE"
            )
        places = {self._place_of(one) for one in given if one != "none"}
        return [GRIPPER if place in places else ARM if kind == GRIPPER else kind for place, kind in enumerate(kinds)]

    def _place_of(self, gripper: str) -> int:
        if gripper in self.axes:
            return self.axes.index(gripper)
        if _PLACE.fullmatch(gripper) and -self.width <= int(gripper) < self.width:
            return int(gripper) % self.width
        choices = f"{', '.join(self.axes)}, or " if self.axes else ""
        raise ConversionError(
            f"--grippers names {gripper}, but {self.key} has {choices}the places 0 to {self.width - 1}"
        )


def targets_of_joints(state: Vector, action: Vector, info: Info, grippers: Sequence[str], trainer: str) -> list[Part]:
    """The arms whose actions are absolute targets for the same values of the state, so that deltas can be taken."""
    if require_kind_of_actions(info, trainer) == RELATIVE or state.width < action.width:
        return []
    arms = [part for part in action.parts(action.share_of(grippers, state), trainer) if part.kind == ARM]
    if not (state.axes and action.axes):
        return arms if state.width == action.width else []
    return [arm for arm in arms if state.axes[arm.start : arm.end] == action.axes[arm.start : arm.end]]


def require_kind_of_actions(info: Info, trainer: str) -> str | None:
    if not (info.facts.actions or info.facts.is_placeholder):
        raise unknown_actions(trainer, info)
    return info.facts.actions.value


def doubt_about_splits(splits: Mapping[str, int], trainer: str) -> Iterator[str]:
    if len(splits) > 1:
        yield f"{trainer} trains on every episode, in {' and '.join(splits)} alike; --split train leaves others out"


def described(parts: Sequence[Part]) -> str:
    return ", ".join(f"{part.name} {part.start}:{part.end}" for part in parts)
