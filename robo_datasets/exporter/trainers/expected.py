"""The spaces that each trainer expects, and the step that gives them wherever the data's own are known."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from robo_datasets.core.episode import Episode
from robo_datasets.core.info import Info
from robo_datasets.core.space import (
    ABSOLUTE,
    ANGLES,
    DELTA,
    GRIPPER,
    HAND_DELTA,
    JOINTS,
    POSITION,
    ROTATION,
    Part,
    Space,
    partner,
)
from robo_datasets.core.transform import Bound, Diagnostics, Spec, Transform, apply_all, bind_all, once_bound
from robo_datasets.jobs.target import Plan
from robo_datasets.options import FOR_TRAINER_SETTING
from robo_datasets.transforms.spaces.asking import ask_for_spaces
from robo_datasets.transforms.spaces.conversion import Conversion
from robo_datasets.transforms.spaces.motion import ActionFromMotion, can_take_motion
from robo_datasets.transforms.spaces.targets import (
    Unconvertible,
    in_form,
    in_mode,
    in_si,
    require_references,
    with_ends,
)
from robo_datasets.transforms.spaces.vectors import Spaces

ONE_HAND, TWO_ARMS = [POSITION, ROTATION, GRIPPER], 2 * [JOINTS, GRIPPER]
GR00T_FORMS = {"6d_rows": "XYZ_ROT6D", "rotvec": "XYZ_ROTVEC"}  # in which it learns a pose relative to the state
# openpi's documentation has 0 for open, but its code and its pretraining leave these robots' larger when open.
_ALOHAS = ("aloha", "aloha_sim", "mobile_aloha")


def kinds_of(space: Space) -> list[str]:
    return [part.kind for part in space]


def _with_grippers(space: Space, ends: str) -> Space:
    return tuple(with_ends(part, ends) if part.has_range and part.mode == ABSOLUTE else part for part in space)


def _arm_in_mode(spaces: Spaces, mode: str, info: Info) -> Space:
    """The action, in metres and radians. Raises `Unconvertible`."""
    action = tuple(in_si(in_mode(spaces, index, mode)) for index in range(len(spaces.action)))
    for index, wanted in enumerate(action):
        require_references(spaces, index, wanted, info.fps)
    return action


def deltas_of_one_hand(spaces: Spaces, info: Info) -> Space:
    """Deltas and velocities in the world's frame train in any unit, and so stay. Raises `Unconvertible`."""
    action = spaces.action
    if is_changed := any(part.mode in (ABSOLUTE, HAND_DELTA) for part in action if part.moves):
        action = _arm_in_mode(spaces, DELTA, info)
    position, rotation, gripper = action
    if is_changed or rotation.form not in (*ANGLES, "6d_rows", None):
        rotation = in_form(rotation, "euler")
    return position, rotation, gripper


def _for_octo(spaces: Spaces, info: Info) -> Spaces:
    action = spaces.action
    with suppress(Unconvertible):  # Octo learns any action, if more slowly
        action = deltas_of_one_hand(spaces, info) if kinds_of(action) == ONE_HAND else action
    return spaces._replace(action=_with_grippers(action, "1_open"))


def _for_openvla(spaces: Spaces, info: Info) -> Spaces:
    """Converts what it can. `OpenVla` then refuses any action that still does not suit."""
    if kinds_of(spaces.action) == TWO_ARMS and any(part.mode != ABSOLUTE for part in spaces.action):
        with suppress(Unconvertible):
            spaces = spaces._replace(action=_arm_in_mode(spaces, ABSOLUTE, info))
    return _for_octo(spaces, info)


def _joints_in_radians(space: Space) -> Space:
    return tuple(in_si(part) if (part.kind, part.mode) == (JOINTS, ABSOLUTE) and part.scale else part for part in space)


def _for_openpi(spaces: Spaces, info: Info) -> Spaces:
    ends = "1_open" if info.facts.robot.value in _ALOHAS else "0_open"
    return Spaces(*(_with_grippers(_joints_in_radians(space), ends) for space in spaces))


def targets_of_poses(spaces: Spaces) -> Iterator[tuple[int, int]]:
    """For each pose that the action gives and the state measures, the number of its position in either."""
    state, action = spaces
    for index in range(len(action) - 1):
        if kinds_of(action[index : index + 2]) != [POSITION, ROTATION]:
            continue
        place = partner(action, index, state)
        if place is not None and partner(action, index + 1, state) == place + 1:
            pairs = zip(action[index : index + 2], state[place : place + 2], strict=True)
            if all(_is_known_target(part) and _is_known_target(own) and part.frame == own.frame for part, own in pairs):
                yield index, place


def _is_known_target(part: Part) -> bool:
    return part.mode == ABSOLUTE and bool(part.scale) and (part.kind != ROTATION or bool(part.form))


def _for_gr00t(spaces: Spaces, info: Info) -> Spaces:
    """GR00T makes targets relative to the state itself, so both need one unit and one of its rotation formats."""
    state, action = map(list, spaces)
    for index, part in enumerate(action):
        place = partner(spaces.action, index, spaces.state)
        if part.kind != JOINTS or not _is_known_target(part) or place is None:
            continue
        if state[place].scale not in (None, part.scale):
            action[index], state[place] = in_si(part), in_si(state[place])
    for index, place in targets_of_poses(spaces):
        form = "rotvec" if action[index + 1].form == state[place + 1].form == "rotvec" else "6d_rows"
        for parts, first in ((action, index), (state, place)):
            parts[first : first + 2] = [in_si(in_form(part, form)) for part in parts[first : first + 2]]
    return Spaces(tuple(state), tuple(action))


_EXPECTED: dict[str, Callable[[Spaces, Info], Spaces]] = {
    "gr00t": _for_gr00t,
    "openpi": _for_openpi,
    "openvla": _for_openvla,
    "octo": _for_octo,
}


def _conversions(trainer: str, info: Info) -> list[Transform]:
    """The steps that give the trainer's spaces. Empty if the data has them already, as far as that is known."""
    steps: list[Transform] = []
    if trainer == "openvla" and can_take_motion(Spaces.of(info)):
        steps.append(ActionFromMotion())
        info = steps[0].bind(info)[1]
    target = _EXPECTED[trainer](Spaces.of(info), info)
    return [*steps, Conversion(target, f"--for {trainer}")] if target != Spaces.of(info) else steps


@dataclass(frozen=True, repr=False)
class _ForTrainer(Transform):
    """Converts to a trainer's spaces. Whether it does is among a job's settings, and so is settled before any survey.

    Attributes:
        stored_as: The trainer that the settings name for it; None if there is nothing to convert.
    """

    trainer: str
    stored_as: str | None
    _steps: tuple[Transform, ...] = once_bound(())

    def bind(self, info: Info) -> Bound:
        steps = _conversions(self.trainer, info)
        if steps and not self.stored_as:
            cause = (
                f"--for {self.trainer} must convert components of {info.place} that were only found while reading its "
                "episodes"
            )
            raise ask_for_spaces(cause, info)
        bound, after = bind_all(steps, info)
        return replace(self, _steps=bound), after

    def spec(self) -> Spec:
        return Spec(settings={FOR_TRAINER_SETTING: self.stored_as} if self.stored_as else {})

    def diagnostics(self) -> Diagnostics:
        return Diagnostics.of(self._steps)

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        return apply_all(self._steps, [episode])


def with_conversions(plan: Plan, trainer: str | None, earlier: str | None = None) -> Plan:
    """`earlier` is the trainer for which the output's episodes were converted. It applies if `trainer` is None."""
    if (trainer := trainer or earlier) not in _EXPECTED:
        return plan
    info = plan.finished().info

    def result_for(name: str) -> Spaces:
        return Spaces.of(bind_all(_conversions(name, info), info)[1])

    if earlier and (info.facts.is_placeholder or result_for(earlier) == result_for(trainer)):
        stored_as: str | None = earlier
    else:
        stored_as = trainer if _conversions(trainer, info) else None
    return replace(plan, finishing=(*plan.finishing, _ForTrainer(trainer, stored_as)))
