"""Which profile reads an input of series, and what its episodes then have in common, by a sample of them."""

import json
import math
import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from robo_datasets.core.conventions import STEP_FIELDS
from robo_datasets.core.facts import BGR, RELATIVE, RGB, Fact, Facts, Origin, kind_of_actions
from robo_datasets.core.fields import Field, Fields
from robo_datasets.core.info import nothing_is_optional
from robo_datasets.core.precision import is_wide
from robo_datasets.core.profile import ACTION, EVERY_FIELD, STATE, ParsedProfile, built_in_profile
from robo_datasets.core.recipe import evaluate, leaves_of, meanings
from robo_datasets.core.source import Wanted
from robo_datasets.core.space import GRIPPER, JOINTS, Space, is_relative, width_of
from robo_datasets.core.survey import VOTERS, common_fields, disagreement, spread, usual_fact
from robo_datasets.core.timing import lies_in
from robo_datasets.errors import BadEpisode, ConversionError, UnlikeMost
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.jobs.keys import digest
from robo_datasets.options import InputOptions
from robo_datasets.sources.series.choice import Choice, chosen
from robo_datasets.sources.series.end_flags import end_in_the_middle, refusal_of_ends, require_one_episode
from robo_datasets.sources.series.guessing import by_plain_names, guessed_profile
from robo_datasets.sources.series.names import by_folders
from robo_datasets.sources.series.recording import Layout, Recording
from robo_datasets.transforms.measuring import measured_kind
from robo_datasets.transforms.profiles.shipped import profile_of_content, read_profile
from robo_datasets.transforms.spaces.stated import unlike_most

_MOST_MISFITS, _SHOWN_SERIES = 64, 12
_OF_CAMERAS = ("bgr_cameras", "flip")  # these keys of a shipped profile may differ from episode to episode
_SUCCESS = {"episode_metadata/success": Field("bool", doc="Whether the recording states that it reached its goal.")}

Recordings = Mapping[str, Callable[[], AbstractContextManager[Recording]]]  # what opens each, by its path


class _Look(NamedTuple):
    recording: Recording
    profile: ParsedProfile | None
    layout: Layout | None
    choice: Choice
    numbers: Mapping[str, np.ndarray]
    spaces: Mapping[str, Fact[Space]]
    ends: tuple[str, dict[str, str]] | None  # see `end_in_the_middle`

    def fields(self) -> Fields:
        wide = {key for key, column in self.numbers.items() if is_wide(column)}
        return {key: one.widened() if key in wide else one for key, one in self.choice.fields().items()}

    def state_and_action(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.profile
        steps = len(next(iter(self.numbers.values())))
        return evaluate(self.profile.columns[STATE], self.numbers, steps), evaluate(
            self.profile.columns[ACTION], self.numbers, steps
        )


@dataclass(frozen=True)
class Usual:
    """What a few episodes have in common. Any other must have the same."""

    chooser: "Chooser"
    profile: ParsedProfile | None = None
    layout: Layout | None = None  # if the profile is a shipped one
    fields: Fields | None = None
    facts: Facts = Facts(is_placeholder=True)
    metadata: Fields = field(default_factory=dict)
    left_out: Mapping[str, str] = field(default_factory=dict)
    known: frozenset[str] = frozenset()  # the paths of all that they hold
    used: frozenset[str] = frozenset()  # those of them that are read
    listing: Mapping[str, str] = field(default_factory=dict)
    starting_profile: Mapping[str, Any] = field(default_factory=dict)
    hint: str = ""
    is_timed: bool = False
    refusal: str | None = None  # of every output, where the recordings can only be looked at

    @property
    def axes(self) -> dict[str, Sequence[str]]:
        return {key: one.axes for key, one in (self.fields or {}).items() if one.axes}

    def axes_by_place(self) -> dict[str, Sequence[str]]:
        """The axes of the series whose order matters. Values that a profile picks by name may come in any order."""
        if not self.profile or self.profile.keeps_every_field or self.chooser.wanted.every_field:
            return self.axes
        terms = [term for recipe in self.profile.columns.values() for term in leaves_of(recipe)]
        by_place = [term for term in terms if {type(pick) for pick in term.picks} != {str}]
        return {key: one for key, one in self.axes.items() if any(key in meanings(term.name) for term in by_place)}

    def choice_of(self, recording: Recording) -> Choice:
        """What the profile takes of a recording. Raises UnlikeMost if the recording differs from the sample."""
        chooser = self.chooser
        profile, layout = chooser.profile_of(recording, None) if self.layout else (self.profile, None)
        if self.layout and _shared_part(layout) != _shared_part(self.layout):
            chooser.choice(recording, self.profile)  # says what it lacks, if that is why
            self._require_readable(recording)
            raise UnlikeMost(f"{_difference(layout, self.layout)}. Convert such files on their own with --include")
        choice, is_as_stored = chooser.choice(recording, profile), profile is None or profile.keeps_every_field
        if is_as_stored and not self.refusal:  # else only `inspect` reads it
            require_one_episode(recording)
        if not self.fields:
            return choice
        if is_as_stored or chooser.wanted.every_field:
            choice.keep_within(self.fields)
        own = choice.fields()
        expected = {key: one for key, one in self.fields.items() if key in own or key not in STEP_FIELDS}
        if odd := disagreement(chooser.comparable(own), chooser.comparable(expected), nothing_is_optional):
            self._require_readable(recording)
            raise UnlikeMost(odd)
        if choice.unordered and not (
            self.facts.unordered_cameras or chooser.options.jpeg_order or _says_order(profile)
        ):
            raise UnlikeMost("does not state its channel order, unlike most episodes; pass --jpeg-order")
        by_place = {key: fact for key, fact in self.facts.spaces.items() if not _is_by_name(fact, key in self.axes)}
        _require_spaces(_spaces_of(recording, choice) if by_place else {}, by_place)
        return choice

    def _require_readable(self, recording: Recording) -> None:
        """A recording may differ from most only because it cannot offer a series that they are read with."""
        for key, cause in recording.unreadable.items():
            if any(lies_in(path, key) for path in self.used):
                raise BadEpisode(f"{key} {cause}")

    def refusal_of_layout(self, place: AnyPath) -> str:
        found = [f"{key} ({one.partition(',')[0]})" for key, one in islice(self.listing.items(), _SHOWN_SERIES)]
        found += [f"and {len(self.listing) - _SHOWN_SERIES} more"] if len(self.listing) > _SHOWN_SERIES else []
        command = shlex.join(["robo-datasets", "inspect", str(place), "--save-profile", "profile.json"])
        return (
            f"cannot tell the state and the action of {place}. {self.hint}{self.hint and ' '}"
            f"It holds {', '.join(found)}. Run `{command}`, check that file, and pass --profile profile.json"
        )


@dataclass(frozen=True)
class Chooser:
    """Finds each recording's profile, and what that takes of it.

    Attributes:
        layouts: The names of the format's shipped profiles.
        reads_numbers: Whether the sample's values are looked at, which is too slow in some formats.
    """

    options: InputOptions
    wanted: Wanted
    layouts: tuple[str, ...]
    reads_numbers: bool

    def profile_of(
        self, recording: Recording, named: ParsedProfile | None
    ) -> tuple[ParsedProfile | None, Layout | None]:
        """What a layout says of the rate and the actions are facts of the source, and no word of the user's."""
        if named or not (layout := recording.layout() or by_plain_names(recording)) or end_in_the_middle(recording):
            return named, None
        if self.options.as_published:
            layout = replace(layout, spec={**layout.spec, **layout.published})
        profile = built_in_profile(
            layout.name, {**layout.spec, "fps": None, "relative_actions": None, "robot_type": None}
        )
        return replace(profile, spec=layout.spec, has_published_form=bool(layout.published)), layout

    def choice(self, recording: Recording, profile: ParsedProfile | None) -> Choice:
        if profile and not (profile.episodes or profile.keeps_every_field):
            require_one_episode(recording)
        return chosen(recording, profile, self.options, every_field=self.wanted.every_field)

    def comparable(self, fields: Fields) -> Fields:
        def plain(one: Field) -> Field:
            if not one.is_camera:
                return one
            return replace(one, encoding="", shape=(*self.wanted.size, one.shape[2]) if self.wanted.size else one.shape)

        return {key: plain(one) for key, one in fields.items()}

    def usual_of(self, place: AnyPath, recordings: Recordings, named: ParsedProfile | None) -> Usual:
        """Refuses a profile that fits none of them."""
        if named and isinstance(self.wanted.profile, Mapping):  # as a job has stored it, perhaps of a layout
            with suppress(ConversionError):
                usual = self._vote(place, self._sample(recordings, None)[0], None)
                if usual.layout and digest(usual.layout.spec) == digest(named.spec):
                    return usual
        looks, misfits = self._sample(recordings, named)
        if looks or not misfits:
            return self._vote(place, looks, named)
        if self.wanted.profile not in (None, "auto") or self.options.cameras:
            raise ConversionError(f"{misfits[0]}. `inspect` without --profile and --cameras lists what it holds")
        as_stored = self._vote(place, self._sample(recordings, EVERY_FIELD)[0], None)
        return replace(as_stored, profile=None, refusal=misfits[0])

    def _sample(self, recordings: Recordings, named: ParsedProfile | None) -> tuple[list[_Look], list[str]]:
        """A look at each sampled recording that its profile fits, and why the profile does not fit the others."""
        looks, misfits = list[_Look](), list[str]()
        for path in spread(list(recordings)):
            try:
                with recordings[path]() as recording:
                    profile, layout = self.profile_of(recording, named)
                    try:
                        choice = self.choice(recording, profile)
                    except BadEpisode as error:
                        misfits += [f"{path}: {error}"] if recording.series else []
                    else:
                        ends = None if profile and not profile.keeps_every_field else end_in_the_middle(recording)
                        numbers, spaces = self._numbers_of(choice), _spaces_of(recording, choice)
                        looks.append(_Look(recording, profile, layout, choice, numbers, spaces, ends))
            except (ConversionError, ImportError):
                raise
            except Exception:  # it is named, with the cause, when it is converted
                continue
            if len(looks) == VOTERS or len(misfits) == _MOST_MISFITS:
                break
        return looks, misfits

    def _numbers_of(self, choice: Choice) -> Mapping[str, np.ndarray]:
        with suppress(BadEpisode):  # its episode fails when it is converted
            return choice.numbers() if self.reads_numbers else {}
        return {}

    def _vote(self, place: AnyPath, looks: list[_Look], named: ParsedProfile | None) -> Usual:
        if not looks:
            return Usual(self, named, starting_profile=named.spec if named else {})
        commonest = Counter(_shared_part(one.layout) for one in looks).most_common(1)[0][0]
        looks = [one for one in looks if _shared_part(one.layout) == commonest]
        found = [self.comparable(one.fields()) for one in looks]
        common = common_fields(found, nothing_is_optional)
        look = next(
            one for one, own in zip(looks, found, strict=True) if not disagreement(own, common, nothing_is_optional)
        )
        recording, profile, layout, choice, *_ = look
        if self.wanted.profile in self.layouts and (not layout or layout.name != self.wanted.profile):
            fault = f"is of the layout {layout.name}" if layout else "lacks that layout's fields"
            raise ConversionError(f"--profile {self.wanted.profile} does not fit {place}, which {fault}")
        fields = {key: one.widened() if common[key].is_wide else one for key, one in choice.fields().items()}
        fields |= {
            key: replace(fields[key], axes=one.axes)
            for key, one in recording.series.items()
            if one.axes and key in fields
        }
        if any(one.choice.knows_outcome for one in looks):
            fields = {key: STEP_FIELDS[key] for key in ("is_terminal", "reward")} | fields
        unused, facts = dict.fromkeys(choice.left_out()), _facts_of(look, looks)
        reasons = dict.fromkeys(by_folders(list(unused), recording.listing()), "not used by the profile")
        if profile is None or profile.keeps_every_field:
            apart = recording.apart()
            reasons = {key: apart.get(key, "read only if a profile names them") for key in unused}
        spec = dict(profile.spec) if profile else {}
        if layout or not spec:
            are_relative = facts.actions.value and facts.actions.value == RELATIVE
            spec = guessed_profile(recording) | spec | {"fps": facts.fps.value, "relative_actions": are_relative}
        if ends := next((one.ends for one in looks if one.ends), None):
            spec["episodes"] = ends[1]
        return Usual(
            self,
            profile,
            layout,
            fields,
            facts,
            metadata=_SUCCESS if any(one.recording.success is not None for one in looks) else {},
            left_out=reasons | {key: f"it {cause}" for key, cause in recording.unreadable.items()},
            known=frozenset([*recording.fields(), *recording.unreadable]),
            used=frozenset(choice.keys),
            listing={key: one + "; not used" * (key in unused) for key, one in recording.listing().items()},
            starting_profile=spec,
            hint=recording.hint,
            is_timed=recording.is_timed,
            refusal=ends
            and f"in {place}, {refusal_of_ends(*ends)}. `inspect --save-profile` writes one that splits it",
        )


def given_profile(wanted: Wanted, layouts: tuple[str, ...]) -> ParsedProfile | None:
    """The profile that the user gave. None if each recording's layout is to give it."""
    choice = wanted.profile
    if choice is None or choice in ("auto", *layouts):
        return None
    if not isinstance(choice, Mapping):
        return EVERY_FIELD if choice == EVERY_FIELD.name else read_profile(choice, layouts)
    return profile_of_content("as given", choice)


def _says_order(profile: ParsedProfile | None) -> bool:
    return profile is not None and profile.spec.get("bgr_cameras") is not None


def _facts_of(usual: _Look, looks: Sequence[_Look]) -> Facts:
    recording, profile, layout, choice, *_ = usual
    spec, order = layout.spec if layout else {}, Fact(RGB, Origin.STATED)
    assumed = next((recording.series[choice.cameras[key].path].unstated_order for key in choice.unordered), None)
    if choice.unordered and profile and _says_order(profile):
        order = Fact(BGR if profile.bgr_cameras else assumed, Origin.RECORDER if layout else Origin.GIVEN)
    elif choice.unordered:
        order = Fact()
    is_from_settings = layout is not None and layout.is_from_settings
    actions = kind_of_actions(spec.get("relative_actions"), Origin.RECORDER if is_from_settings else Origin.STATED)
    if is_from_settings:
        actions = (
            Fact(measured_kind([one.state_and_action() for one in looks if one.numbers]), Origin.MEASURED) or actions
        )
    return Facts(
        fps=usual_fact([one.choice.fps for one in looks]),
        jpeg_order=order,
        actions=actions,
        robot=Fact(spec.get("robot_type"), Origin.STATED),
        spaces=_shared_spaces(usual, looks, actions),
        unordered_cameras=tuple(choice.unordered),
        assumed_jpeg_order=assumed or RGB,
    )


def _spaces_of(recording: Recording, choice: Choice) -> dict[str, Fact[Space]]:
    """The spaces of the series that are read, where a space has as many values as its series."""
    widths = {key: math.prod(one.shape) for key, one in choice.fields().items()}
    with suppress(BadEpisode):  # the user's profile may read a recording that its layout cannot
        stated = recording.spaces()
        return {key: one for key, one in stated.items() if one.value and width_of(one.value) == widths.get(key)}
    return {}


def _shared_spaces(usual: _Look, looks: Sequence[_Look], actions: Fact[str]) -> dict[str, Fact[Space]]:
    """The spaces on which the sample agrees, and which its numbers do not contradict."""
    alike = [one.spaces for one in looks if one.choice.fields().keys() >= usual.spaces.keys()]
    shared = {
        key: fact
        for key, fact in usual.spaces.items()
        if _is_by_name(fact, bool(usual.recording.series[key].axes))
        or all(spaces.get(key, Fact()).value == fact.value for spaces in alike)
    }
    if usual.profile and actions.origin == Origin.MEASURED:
        for key in {key for term in leaves_of(usual.profile.columns[ACTION]) for key in meanings(term.name)}:
            if is_relative(shared.get(key, Fact()).value or ()) not in (None, actions.value == RELATIVE):
                del shared[key]
    return shared


def _is_by_name(space: Fact[Space], has_axes: bool) -> bool:
    """Named joints are read in the usual order, whichever a recording has, and so have the usual space."""
    return has_axes and all(part.kind in (JOINTS, GRIPPER) for part in space.value or ())


def _require_spaces(own: Mapping[str, Fact[Space]], usual: Mapping[str, Fact[Space]]) -> None:
    for key, fact in usual.items():
        if (space := own.get(key, Fact()).value) != fact.value:
            raise unlike_most(key, space, fact.value or ())


def _shared_part(layout: Layout | None) -> str:
    return json.dumps(layout and {key: one for key, one in layout.spec.items() if key not in _OF_CAMERAS})


def _difference(layout: Layout | None, usual: Layout) -> str:
    if not layout or layout.name != usual.name:
        return f"is not of the layout {usual.name}, unlike most episodes"
    key = next(key for key in (*usual.spec, *layout.spec) if layout.spec.get(key) != usual.spec.get(key))
    return f"its {key} is {layout.spec.get(key)} where most episodes have {usual.spec.get(key)}"
