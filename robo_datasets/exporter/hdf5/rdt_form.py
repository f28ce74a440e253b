"""The robot that RDT's HDF5 reader takes as it is: two arms of six joints and a gripper, and three named cameras."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from robo_datasets.core.episode import OBSERVATION, Episode, short_name
from robo_datasets.core.info import Info
from robo_datasets.core.labels import IMAGES, Label
from robo_datasets.core.space import ABSOLUTE, GRIPPER, JOINTS, LEFT, RIGHT, Part, Space, is_known, listed
from robo_datasets.core.transform import Bound, Diagnostics, Transform, apply_all, bind_all, once_bound
from robo_datasets.errors import ConversionError
from robo_datasets.exporter.hdf5.layouts import RDTS_ROBOT
from robo_datasets.exporter.trainers.body import ACTION, STATE, Vector
from robo_datasets.exporter.trainers.views import LEFT_WRIST, PRIMARY, RIGHT_WRIST, Views
from robo_datasets.transforms.motion import last_still_step
from robo_datasets.transforms.spaces.asking import ask_for_spaces
from robo_datasets.transforms.spaces.conversion import Conversion
from robo_datasets.transforms.spaces.targets import (
    NotKnown,
    Unconvertible,
    in_mode,
    in_si,
    require_references,
    with_ends,
)
from robo_datasets.transforms.spaces.vectors import Spaces

NAME = "RDT"
WIDTH, GRIPPER_PLACES = 14, [6, 13]
_ARMS = [(JOINTS, 6), (GRIPPER, 1)] * 2
_SIDES = (LEFT, LEFT, RIGHT, RIGHT)
_CAMERAS = {PRIMARY: "cam_high", LEFT_WRIST: "cam_left_wrist", RIGHT_WRIST: "cam_right_wrist"}
# The reader divides each gripper by one of these, to get 0 for closed and 1 for open.
_STATE_OPEN, _ACTION_OPEN = {LEFT: 4.7908, RIGHT: 4.7888}, {LEFT: 11.8997, RIGHT: 13.9231}
_LEAST_MOTION = 0.01  # the reader raises for an episode whose state never moves so far
_OTHER_ROBOTS = "For another robot, leave --for out, pass --layout aloha_jpeg, and adapt RDT's hdf5_vla_dataset.py"


@dataclass(frozen=True, repr=False)
class ForRdt(Transform):
    """Converts the spaces and renames the cameras for RDT's reader. `views` is the value of `--views`."""

    views: Sequence[str]
    _conversions: tuple[Transform, ...] = once_bound(())
    _cameras: tuple[tuple[str, str], ...] = once_bound(())  # each camera's new and old key
    _notes: Sequence[str] = once_bound(())

    def bind(self, info: Info) -> Bound:
        cameras: dict[str, str] = {}
        notes: list[str] = []
        if info.fields:
            _require_widths(info)
            views = Views(info, NAME, list(_CAMERAS), self.views)
            cameras, notes = _cameras_for(views, info), views.notes
            info = _with_cameras(info, cameras)
        conversions, info = bind_all([] if info.facts.is_placeholder else _conversions(info), info)
        return replace(self, _conversions=conversions, _cameras=tuple(cameras.items()), _notes=notes), info

    def diagnostics(self) -> Diagnostics:
        return Diagnostics([*self._notes, *Diagnostics.of(self._conversions).notes])

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        for converted in apply_all(self._conversions, [episode]):
            last_still_step(converted.columns[STATE], _LEAST_MOTION)  # leaves out one that never moves
            yield replace(converted, cameras={new: converted.cameras[old] for new, old in self._cameras})


def _require_widths(info: Info) -> None:
    for vector in (Vector.of(key, info, NAME) for key in (STATE, ACTION)):
        if vector.width != WIDTH:
            raise ConversionError(
                f"{NAME}'s reader takes two arms in {WIDTH} dimensions, and {vector.key} of {info.place} has "
                f"{vector.width}. {_OTHER_ROBOTS}"
            )


def _cameras_for(views: Views, info: Info) -> dict[str, str]:
    """Each camera's old key, by the key that RDT's reader expects."""
    if missing := [role for role in _CAMERAS if role not in views.keys]:
        names = ", ".join(short_name(key) for key, one in (info.fields or {}).items() if one.is_camera)
        raise ConversionError(
            f"{NAME}'s reader needs three cameras, and none of {names} is the {' or the '.join(missing)} view. "
            f"Choose with --views {','.join(f'{role}=CAMERA' for role in missing)}. {_OTHER_ROBOTS}"
        )
    return {OBSERVATION + name: views.keys[role] for role, name in _CAMERAS.items()}


def _with_cameras(info: Info, cameras: dict[str, str]) -> Info:
    assert info.fields
    fields = {key: one for key, one in info.fields.items() if not one.is_camera}
    labels = {key: label for key, label in info.labels.items() if key in fields}
    return replace(
        info,
        fields=fields | {new: info.fields[old] for new, old in cameras.items()},
        labels=labels | {new: Label(IMAGES + short_name(new)) for new in cameras},
    )


def _conversions(info: Info) -> list[Transform]:
    """The steps that give absolute joints in radians, and grippers in the reader's scale. Empty if none is needed."""
    spaces = Spaces.of(info)
    if not all(map(is_known, spaces)):
        raise ask_for_spaces(f"{NAME} must know the joints' unit and the grippers' range in {info.place}", info)
    for key, space in zip((STATE, ACTION), spaces, strict=True):
        _require_two_arms(key, space, info)
    try:
        action = tuple(in_mode(spaces, index, ABSOLUTE) for index in range(len(spaces.action)))
        target = Spaces(_scaled(spaces.state, _STATE_OPEN, info), _scaled(action, _ACTION_OPEN, info))
        for index, wanted in enumerate(target.action):
            require_references(spaces, index, wanted, info.fps)
    except NotKnown as error:
        raise ask_for_spaces(f"{NAME} {error}, which {info.place} does not state", info) from None
    except Unconvertible as error:
        raise ConversionError(f"{NAME} {error}") from None
    return [Conversion(target, "--for rdt")] if target != spaces else []


def _require_two_arms(key: str, space: Space, info: Info) -> None:
    are_arms = [(part.kind, part.size) for part in space] == _ARMS
    if not are_arms or any(part.side not in (None, side) for part, side in zip(space, _SIDES, strict=True)):
        raise ConversionError(
            f"{NAME}'s reader takes six joints and a gripper of the left arm and then of the right, and {key} of "
            f"{info.place} is {'; '.join(listed(space))}. If it has those in another order, "
            f"a --profile FILE can put them right. {_OTHER_ROBOTS}"
        )


def _scaled(space: Space, open_at: dict[str, float], info: Info) -> Space:
    def scaled(part: Part, side: str) -> Part:
        if part.kind == JOINTS:
            return in_si(part)
        if not part.has_range and info.facts.robot.value == RDTS_ROBOT:
            return part
        if part.mode != ABSOLUTE:
            raise Unconvertible(
                "needs a gripper's opening, and this is its delta; take the opening with --profile FILE"
            )
        return replace(with_ends(part, "1_open"), open=open_at[side])

    return tuple(map(scaled, space, _SIDES))
