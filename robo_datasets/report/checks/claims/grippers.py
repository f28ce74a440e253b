"""Judges the declared ends of grippers: their direction, by the state's, and their range, by the values."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from robo_datasets.core.space import ABSOLUTE, GRIPPER, Part, Space
from robo_datasets.report.checks.claims.readings import Change
from robo_datasets.report.checks.claims.steps import Steps
from robo_datasets.report.checks.suspicion import Suspicion
from robo_datasets.transforms.spaces.converting import Vector, openings_of

_LEAST_TRAVEL = 0.1  # of its range. A gripper that moves less may only tremble, or be pushed by what it holds
_CLEAR = 0.7  # the least correlation. Those of real demonstrations are 0.88 and more
_CLEAR_IN_SPEED = 0.5  # the least correlation of a command that flickers with the fingers' speed
_LEAST_FLICKERS = 30  # a command that changes sides less often could have that correlation by chance
_ALIKE = 0.15  # correlations that differ by less are as strong as each other
_LEAST_STEPS_AT_AN_END = 4  # fewer may be a glitch
_FAR_OUTSIDE = 0.75  # of the range. A leader arm's gripper, or a policy's output, passes its ends by less
_MANY_OUTSIDE = 0.05  # the share of steps


class _Gripper(NamedTuple):
    of_action: bool
    place: int
    part: Part
    values: np.ndarray
    openings: np.ndarray  # 0 closed and 1 open, as declared

    @property
    def name(self) -> str:
        return f"the {'action' if self.of_action else 'state'}'s {f'{self.part.side} ' * bool(self.part.side)}gripper"

    def with_ends(self, first: float, second: float, *, is_reversed: bool) -> Change:
        assert self.part.open is not None and self.part.closed is not None
        opened, closed = sorted((first, second), reverse=(self.part.open > self.part.closed) != is_reversed)
        return Change(self.of_action, self.place, (("open", opened), ("closed", closed)))

    def reversed(self) -> Change:
        return Change(self.of_action, self.place, (("open", self.part.closed), ("closed", self.part.open)))


def judge_grippers(steps: Steps) -> Iterator[Suspicion]:
    commands, fingers = _grippers(steps.action, of_action=True), _grippers(steps.state, of_action=False)
    reversals: dict[tuple[bool, int], Suspicion] = {}
    for command in commands:
        reversals |= _reversals(command, _fingers_of(command, fingers, steps), steps)
    for one in (*commands, *fingers):
        reversal = reversals.get((one.of_action, one.place))
        if suspicion := _outside(one, steps, is_reversed=reversal is not None) or reversal:
            yield suspicion


def _grippers(vector: Vector, *, of_action: bool) -> list[_Gripper]:
    found = []
    for place, part in enumerate(vector.space):
        if part.kind == GRIPPER and part.mode == ABSOLUTE and part.has_range:
            values = vector.part(place)[1]
            found.append(_Gripper(of_action, place, part, values, openings_of(part, values)))
    return found


def _places(space: Space) -> dict[int, str | None]:
    """The side of each gripper, by its place."""
    return {place: part.side for place, part in enumerate(space) if part.kind == GRIPPER}


def _fingers_of(command: _Gripper, fingers: list[_Gripper], steps: Steps) -> list[_Gripper]:
    """The state's grippers on the command's side. Several commands for one side pair in order, or not at all."""
    of_action, of_state = _places(steps.action.space), _places(steps.state.space)
    is_one_hand = len({*of_action.values()}) == len({*of_state.values()}) == 1
    is_side_left_out = is_one_hand and None in {*of_action.values(), *of_state.values()}
    own = [place for place, side in of_action.items() if side == command.part.side]
    paired = [place for place, side in of_state.items() if side == command.part.side or is_side_left_out]
    if len(own) > 1:
        paired = [paired[own.index(command.place)]] if len(paired) == len(own) else []
    return [one for one in fingers if one.place in paired]


def _reversals(command: _Gripper, fingers: list[_Gripper], steps: Steps) -> dict[tuple[bool, int], Suspicion]:
    """If another finger agrees with the action, the fault is the finger's. Otherwise it may be either's."""
    agreements = [(one, _agreement(command, one, steps)) for one in fingers]
    against = [(one, agreement) for one, agreement in agreements if agreement < 0]
    if any(agreement > 0 for _, agreement in agreements):
        blamed = [(one, agreement, "") for one, agreement in against]
    else:
        other = ", unless it is the state's gripper that is reversed"
        blamed = [(command, agreement, other) for _, agreement in against[:1]]
    return {
        (one.of_action, one.place): Suspicion.of(
            "wrong gripper direction",
            steps.names[one.of_action],
            f"as declared, the state's gripper closes when {command.name} opens: their correlation is "
            f"{agreement:.2f}, but {-agreement:.2f} with {one.reversed()}{other}",
        )
        for one, agreement, other in blamed
    }


def _agreement(command: _Gripper, finger: _Gripper, steps: Steps) -> float:
    """The correlation of the two openings at the gripper's delay, or 0 if it leaves a doubt."""
    wanted, reached = command.openings.mean(axis=1), finger.openings.mean(axis=1)
    if agreement := _first_peak(wanted, reached, steps, _CLEAR):
        return agreement
    # Fingers never reach a command that flickers, as a random policy's does, but they start towards it.
    is_within = np.diff(steps.runs) == 0
    if not _moves(reached) or np.diff(wanted > wanted.mean())[is_within].sum() < _LEAST_FLICKERS:
        return 0.0
    speed = np.append(np.diff(reached) * is_within, 0)
    return _first_peak(wanted, speed / (np.ptp(speed) or 1), steps, _CLEAR_IN_SPEED)


def _first_peak(wanted: np.ndarray, reached: np.ndarray, steps: Steps, least: float) -> float:
    """The correlation at its first peak, since a gripper with a rhythm has an opposite peak half a beat later."""
    correlations = []
    for delay in range(-1, steps.delays[-1] + 1):
        starts = steps.followed_by(abs(delay)) + (delay < 0)
        pair = wanted[starts], reached[starts + delay]
        correlations.append(float(np.corrcoef(*pair)[0, 1]) if all(map(_moves, pair)) else 0.0)
    # No gripper moves before its command. The delay -1 only shows whether 0 is a peak, or the slope of an earlier one.
    sizes = np.abs([*correlations, 0])
    is_strong = sizes[1:-1] > max(least, sizes[1:].max() - _ALIKE)
    is_peak = (sizes[1:-1] >= sizes[:-2]) & (sizes[1:-1] >= sizes[2:])
    delays = [*np.flatnonzero(is_strong & is_peak), *np.flatnonzero(is_strong)]
    return correlations[delays[0] + 1] if delays else 0.0


def _moves(openings: np.ndarray) -> bool:
    ordered = np.sort(openings)
    lowest, highest = ordered[:_LEAST_STEPS_AT_AN_END], ordered[-_LEAST_STEPS_AT_AN_END:]
    return len(ordered) > 0 and bool(highest[0] - lowest[-1] > _LEAST_TRAVEL)


def _outside(gripper: _Gripper, steps: Steps, *, is_reversed: bool) -> Suspicion | None:
    share = float((np.abs(gripper.openings - 0.5) > 0.5 + _FAR_OUTSIDE).any(axis=1).mean())
    if share < _MANY_OUTSIDE:
        return None
    low, high = (float(f"{end:.3g}") + 0.0 for end in (gripper.values.min(), gripper.values.max()))
    detail = (
        f"{gripper.name} is declared as {gripper.part.open:g} open and {gripper.part.closed:g} closed, but its values "
        f"run from {low:g} to {high:g}, and {share:.0%} of them lie far outside"
    )
    if low < high:
        detail += f"; none does with {gripper.with_ends(low, high, is_reversed=is_reversed)}"
    if is_reversed:
        detail += ". As declared, its direction is wrong too"
    return Suspicion.of("wrong gripper range", steps.names[gripper.of_action], detail)
