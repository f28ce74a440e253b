"""The four edits that convert the state and the action."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import fields_of
from robo_datasets.core.info import Info
from robo_datasets.core.profile import ACTION, STATE
from robo_datasets.core.space import ABSOLUTE, DELTA, FORMS, HAND_DELTA, VELOCITY, Part
from robo_datasets.core.transform import Bound, Diagnostics, Edit, Spec, Transform, not_bound, once_bound
from robo_datasets.errors import ConversionError
from robo_datasets.options import InputOptions, flag
from robo_datasets.transforms.spaces.asking import explaining_unconvertible
from robo_datasets.transforms.spaces.conversion import Conversion
from robo_datasets.transforms.spaces.targets import GRIPPER_ENDS, in_form, in_mode, in_si, require_whole, with_ends
from robo_datasets.transforms.spaces.vectors import WORDS, Spaces, key_of


@dataclass(frozen=True)
class SpaceEdit(Edit):
    """An edit that converts spaces. It follows a profile, which is the source's own if the user gives none."""

    _: KW_ONLY
    _conversion: Transform | None = once_bound()
    _unsurveyed: Info | None = once_bound()  # if only its episodes can show whether it has both vectors

    @abstractmethod
    def _target(self, spaces: Spaces, info: Info) -> Spaces:
        """Raises `Unconvertible`."""

    def bind(self, info: Info) -> Bound:
        ((name, value),) = self.spec().edits[0].items()
        asked, spaces = flag(name) if value is True else f"{flag(name)} {value}", Spaces.of(info)
        if info.facts.is_placeholder and not any(spaces):
            return replace(self, _conversion=Conversion(spaces, asked).bind(info)[0]), info
        with explaining_unconvertible(asked, info):
            conversion, after = Conversion(self._target(spaces, info), asked).bind(info)
        is_settled = info.fields or all(key_of(vector, info) for vector in WORDS)
        return replace(self, _conversion=conversion, _unsurveyed=None if is_settled else info), after

    def diagnostics(self) -> Diagnostics:
        return self._conversion.diagnostics() if self._conversion else Diagnostics()

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        if not self._conversion:
            raise not_bound(self)
        if self._unsurveyed:
            self.bind(replace(self._unsurveyed, fields=fields_of(episode)))  # refuses one of unknown space
        return self._conversion(episode)


def _each_part(spaces: Spaces, info: Info, change: Callable[[str, Part], Part]) -> Spaces:
    """Changes each part of both vectors, since one that stayed as it was would no longer agree with the other."""
    names = [name for name in (ACTION, STATE) if key_of(name, info)]
    for name in names or [ACTION]:
        require_whole(name, spaces.by_name()[name])
    return Spaces(*(tuple(change(name, part) for part in space) for name, space in spaces.by_name().items()))


def _require_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ConversionError(f"{flag(name)} must be one of {', '.join(choices)}, not {value!r:.60}")


@dataclass(frozen=True)
class ToSI(SpaceEdit):
    """Gives joints, positions and rotations in radians and metres."""

    @classmethod
    def from_options(cls, options: InputOptions) -> Self:
        return cls()

    def spec(self) -> Spec:
        return Spec.of_edit(to_si=True)

    def _target(self, spaces: Spaces, info: Info) -> Spaces:
        return _each_part(spaces, info, lambda _, part: in_si(part))


@dataclass(frozen=True)
class ToActions(SpaceEdit):
    """Makes the action `absolute`, a `delta` or a `hand_delta`, against the state of the same step."""

    mode: str

    def __post_init__(self) -> None:
        _require_choice("to_actions", self.mode, (ABSOLUTE, DELTA, HAND_DELTA))

    @classmethod
    def from_options(cls, options: InputOptions) -> Self:
        assert options.to_actions
        return cls(options.to_actions)

    def spec(self) -> Spec:
        return Spec.of_edit(to_actions=self.mode)

    def _target(self, spaces: Spaces, info: Info) -> Spaces:
        require_whole(ACTION, spaces.action)
        return spaces._replace(action=tuple(in_mode(spaces, index, self.mode) for index in range(len(spaces.action))))


@dataclass(frozen=True)
class ToRotation(SpaceEdit):
    """Gives every rotation one form: `euler`, `rotvec`, `xyzw`, `wxyz`, `6d_rows` or `6d_columns`."""

    form: str

    def __post_init__(self) -> None:
        _require_choice("to_rotation", self.form, tuple(FORMS))

    @classmethod
    def from_options(cls, options: InputOptions) -> Self:
        assert options.to_rotation
        return cls(options.to_rotation)

    def spec(self) -> Spec:
        return Spec.of_edit(to_rotation=self.form)

    def _target(self, spaces: Spaces, info: Info) -> Spaces:
        def change(name: str, part: Part) -> Part:
            is_measured_rate = name == STATE and (part.mode == VELOCITY or part.subtracted)
            return part if is_measured_rate else in_form(part, self.form)

        return _each_part(spaces, info, change)


@dataclass(frozen=True)
class ToGripper(SpaceEdit):
    """Makes every gripper run from 0 to 1: `1_open` or `0_open`."""

    ends: str

    def __post_init__(self) -> None:
        _require_choice("to_gripper", self.ends, tuple(GRIPPER_ENDS))

    @classmethod
    def from_options(cls, options: InputOptions) -> Self:
        assert options.to_gripper
        return cls(options.to_gripper)

    def spec(self) -> Spec:
        return Spec.of_edit(to_gripper=self.ends)

    def _target(self, spaces: Spaces, info: Info) -> Spaces:
        def change(name: str, part: Part) -> Part:
            return part if name == STATE and part.mode != ABSOLUTE else with_ends(part, self.ends)

        return _each_part(spaces, info, change)
