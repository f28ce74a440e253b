"""Drops the steps whose action does nothing, by OpenVLA's rule."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from robo_datasets.core.episode import Episode, require_finite
from robo_datasets.core.facts import ABSOLUTE, Fact
from robo_datasets.core.fields import are_complete, fields_of
from robo_datasets.core.info import Info
from robo_datasets.core.recipe import evaluate
from robo_datasets.core.space import ANGLES, Space, gripper_values, is_known, placed, width_of
from robo_datasets.core.transform import Bound, Edit, Spec, not_bound, once_bound
from robo_datasets.errors import BadEpisode, ConversionError, Filtered
from robo_datasets.options import InputOptions
from robo_datasets.transforms.meaning import action_of, unknown_actions
from robo_datasets.transforms.spaces.converting import rotations_of
from robo_datasets.transforms.steps import keep_steps

_FLAG = "--drop-noops"
_LEAST_MOTION = 1e-4
_POSE = 6  # the dimensions of a pose, which the gripper's follows


def acting_steps(actions: np.ndarray, axes: list[str], space: Space | None = None) -> np.ndarray:
    """The steps that move, or that give a gripper another command than the last kept step did.

    Unless the space or the names say where the grippers are, an action of more than six values ends in one. Since
    another may lie between, a change of any value after the sixth keeps the step.
    """
    width = actions.shape[1]
    is_command = is_gripper = np.array(gripper_values(space, axes, width))
    if not (is_gripper.any() or is_known(space or ())):
        is_command = np.arange(width) >= _POSE
        is_gripper = is_command & (np.arange(width) == width - 1)
    motions = actions.astype(np.float64)
    for part, places in placed(space or ()):
        if part.form and part.form not in ANGLES:  # in these forms, the identity is not all zeros
            motions[:, places] = rotations_of(part, motions[:, places]).magnitude()[:, None] / np.sqrt(part.size)
    moves = np.linalg.norm(motions[:, ~is_gripper], axis=1) >= _LEAST_MOTION
    commands, kept = actions[:, is_command].tolist(), list[int]()
    for step, is_moving in enumerate(moves):
        if is_moving or (kept and commands[step] != commands[kept[-1]]):
            kept.append(step)
    return np.array(kept, int)


@dataclass(frozen=True)
class DropNoOps(Edit):
    """Drops each step whose relative action has a norm below 1e-4, and leaves the gripper as it is."""

    _info: Info | None = once_bound()

    @classmethod
    def from_options(cls, options: InputOptions) -> Self:
        return cls()

    def bind(self, info: Info) -> Bound:
        role = info.facts.action.value
        kind = (role.kind if role else Fact()) or info.facts.actions
        if info.fields and are_complete(info.fields):
            try:
                kind = action_of(info, info.fields).kind
            except ValueError as error:
                raise ConversionError(f"{_FLAG} needs the action, and {info.place} {error}") from None
        if not (kind or info.facts.is_placeholder):
            raise unknown_actions(_FLAG, info)
        if kind.value == ABSOLUTE:
            raise ConversionError(
                f"{_FLAG} is for relative actions, and those of {info.place} are absolute ({kind.origin}), so it would "
                "drop the steps that command the zero pose. Use --trim, or --actions relative if they are relative"
            )
        return replace(self, _info=info), info.with_history(are_steps_edited=True)

    def spec(self) -> Spec:
        return Spec.of_edit(drop_noops=True)

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        if not self._info:
            raise not_bound(self)
        try:
            action = action_of(self._info, fields_of(episode))
            values = evaluate(action.recipe, episode.columns, len(episode))
        except ValueError as error:
            raise BadEpisode(f"{_FLAG} needs the action, and it {error}") from None
        require_finite({"the action": values})
        space = action.space.value if width_of(action.space.value or ()) == values.shape[1] else None
        try:
            steps = acting_steps(values, action.axes, space)
        except ValueError as error:
            raise BadEpisode(f"{_FLAG} needs the action, and {error}") from None
        if not len(steps):
            raise Filtered("only no-ops")
        episode.counters[_FLAG, "steps dropped"] += len(episode) - len(steps)
        yield keep_steps(episode, steps, _FLAG)
