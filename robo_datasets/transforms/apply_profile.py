"""`--profile`, as a value and as the step that it is compiled to."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode, short_name
from robo_datasets.core.facts import Fact, Origin
from robo_datasets.core.fields import Fields, are_complete, fields_of
from robo_datasets.core.info import PROFILED, Info
from robo_datasets.core.labels import Label, paths_of
from robo_datasets.core.phrasing import as_shown
from robo_datasets.core.profile import AS_IT_IS, DEFINITIONS, EVERY_FIELD, ParsedProfile
from robo_datasets.core.recipe import leaves_of
from robo_datasets.core.transform import Bound, Diagnostics, Edit, Spec, Transform, not_bound, once_bound
from robo_datasets.errors import BadEpisode, ConversionError
from robo_datasets.options import AUTO_SETTING, InputOptions
from robo_datasets.transforms.meaning import kind_made, kind_taken_over
from robo_datasets.transforms.profiles.mapping import FieldMap
from robo_datasets.transforms.profiles.shipped import find_profile, profile_of_content, setting_of
from robo_datasets.transforms.spaces.profiled import with_declaration, with_spaces
from robo_datasets.transforms.spaces.true_axes import with_true_axes

_WAY_OUT = "Use --profile none to keep every field, or --profile FILE to choose your own"
_ONLY_FOR_BAGS = ("clock", DEFINITIONS)


def refuse_times(profile: ParsedProfile | None, place: object) -> None:
    """Refuses a profile with `time`, for an input that would ignore it and so give other steps than were asked for."""
    if profile and profile.timing.time:
        raise ConversionError(
            f'profile {profile.name} has "time", which joins the files of a folder, and {place} is not read as one. '
            "Take that key out"
        )


@dataclass(frozen=True)
class Profile(Edit):
    """Makes the state, the action, the cameras and the task, and leaves out the rest.

    Attributes:
        choice: `auto`, `none`, an Open X-Embodiment name, a JSON file, or a dictionary such as that file holds.
    """

    choice: str | os.PathLike[str] | Mapping[str, Any] = "auto"

    def __post_init__(self) -> None:
        if not isinstance(self.choice, str | os.PathLike | Mapping):
            raise ConversionError(f"a profile is a name, a file or a dictionary, not {self.choice!r:.60}")
        self.parsed()  # refuses a wrong one

    @classmethod
    def from_options(cls, options: InputOptions) -> "ProfileOfFlag":
        assert options.profile is not None
        return ProfileOfFlag(options.profile)

    @property
    def name_or_content(self) -> str | Mapping[str, Any]:
        return self.choice if isinstance(self.choice, Mapping) else os.fspath(self.choice)

    def parsed(self, *, as_published: bool = False) -> ParsedProfile | None:
        """The parsed profile, or None for the source's own."""
        if isinstance(choice := self.name_or_content, str):
            return find_profile(choice, as_published=as_published)
        return replace(profile_of_content("given in Python", dict(choice)), is_named=True)

    def spec(self) -> Spec:
        return Spec.of_edit(profile=self.name_or_content)

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        raise not_bound(self)


class ProfileOfFlag(Profile):
    """The profile of `--profile`. It is not checked at once, since it may name a layout that only its source knows."""

    def __post_init__(self) -> None:
        pass

    def parsed(self, *, as_published: bool = False) -> ParsedProfile | None:
        return find_profile(self.name_or_content, as_published=as_published)


@dataclass(frozen=True, repr=False)
class ApplyProfile(Transform):
    profile: ParsedProfile | None  # None for the dataset's own
    setting: str = "profile"  # under which a job stores it
    keep_raw: bool | None = None  # None where the command has no such flag
    keeps_axis_names: bool = True
    is_interpreted: bool = False  # whether the dataset's facts speak of its action already
    _info: Info | None = once_bound()
    mapping: FieldMap | None = once_bound()  # where the fields are not known by then, each episode has its own

    def profile_for(self, info: Info) -> ParsedProfile:
        own = info.profile or EVERY_FIELD
        if self.profile and self.profile.only_declares:
            return with_declaration(own, self.profile, info)
        return self.profile or own

    def bind(self, info: Info) -> Bound:
        if not self.profile or self.profile.only_declares:
            info.require_known_layout()
        profile = self.profile_for(info)
        refuse_times(profile, info.place)
        bound = replace(self, profile=profile, _info=info)
        if info.fields and are_complete(info.fields):
            try:
                bound = replace(bound, mapping=bound._mapping_of(info.fields))
            except ValueError as error:
                raise ConversionError(
                    f"profile {(self.profile or profile).name} does not fit {info.place}: {error}. {_WAY_OUT}"
                ) from None
        after = with_spaces(bound._info_after(profile, info), info, bound.mapping.profile if bound.mapping else profile)
        if profile.is_built_in and not profile.keeps_labels:
            after = with_true_axes(after)
        return bound, after

    def _mapping_of(self, fields: Fields) -> FieldMap:
        assert self.profile and self._info
        return FieldMap(
            self.profile, self._info, fields, keep_raw=bool(self.keep_raw), keeps_axis_names=self.keeps_axis_names
        )

    def _info_after(self, profile: ParsedProfile, info: Info) -> Info:
        mapping, names = self.mapping, list(dict.fromkeys([*profile.columns, *profile.axes]))
        of_columns = {path: Label(name, profile.axes.get(name)) for name, path in paths_of(names).items()}
        labels = mapping.labels if mapping else of_columns
        robot = Fact(profile.robot_type, Origin.GIVEN if profile.is_named else Origin.STATED)
        after = (info if profile.keeps_labels else info.after_setting_tasks()).with_facts(
            robot=(profile.is_named and robot) or info.facts.robot or robot,
            actions=kind_made(profile)
            or (info.facts.actions if self.is_interpreted else kind_taken_over(profile, info)),
            state=Fact(),
            action=Fact(),
        )
        return replace(
            after.with_history(profiles=(*info.history.profiles, profile)),
            kind=info.kind if info.history.profiles else PROFILED,
            fields=mapping.fields if mapping else None,
            earlier_fields={},
            labels=labels,
            usual_columns=None if mapping else frozenset(labels),
            profile=AS_IT_IS if labels else None,
            unknown_layout=None,
        )

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        assert self.profile and self._info
        try:
            mapping = self.mapping or self._mapping_of(self._info.settled(fields_of(episode)))
        except ValueError as error:
            raise BadEpisode(f"profile {self.profile.name} does not fit: {error}. {_WAY_OUT}") from None
        yield mapping.apply(episode)

    def spec(self) -> Spec:
        if not self.profile:
            return Spec()
        stored = {self.setting: setting_of(self.profile)}
        return Spec(settings=stored) if self.setting == AUTO_SETTING else Spec((stored,))

    def diagnostics(self) -> Diagnostics:
        assert self.profile and self._info
        profile, mapping = self.profile, self.mapping
        if self._info.history.profiles and profile.keeps_labels:
            return Diagnostics()  # the earlier one has made these fields, and tells how
        notes = [f"Profile: {_in_words(profile)}{' (Open X-Embodiment)' if profile.is_open_x else ''}"]
        for name, recipe in mapping.profile.columns.items() if mapping else ():
            parts = [term.name for term in leaves_of(recipe)]
            if name not in profile.columns and parts != [name.replace(".", "/")]:
                notes.append(f"  {name} is made of {', '.join(parts)}")
        if dropped := [end for end, bound in zip(("first", "last"), profile.steps, strict=True) if bound]:
            notes.append(f"  The profile drops each episode's {' and '.join(dropped)} step")
        if mapping and mapping.left_out:
            way_out = "" if self.keep_raw is None else "; --keep-raw keeps the recorded fields too"
            notes.append(f"  Fields left out: {', '.join(map(short_name, mapping.left_out))}{way_out}")
        idle = [key for key, value in (vars(profile.timing) | {DEFINITIONS: profile.definitions}).items() if value]
        uses = {key: "bags" if key in _ONLY_FOR_BAGS else "bags and folders with timestamps" for key in idle}
        warnings = [f"the profile's {key} does nothing here: it is for {use}" for key, use in uses.items()]
        return Diagnostics(notes, warnings)

    def __repr__(self) -> str:
        return f"Profile({self.profile.name if self.profile else 'auto'!r})"


def split_at_profile(dataset: Dataset) -> tuple[Dataset, ApplyProfile, tuple[Transform, ...]]:
    """The dataset before its last profile, which needs the common fields; that profile; and the steps from it on."""
    place, profile = [(place, one) for place, one in enumerate(dataset.steps) if isinstance(one, ApplyProfile)][-1]
    return replace(dataset, steps=dataset.steps[:place]), profile, dataset.steps[place:]


def _in_words(profile: ParsedProfile) -> str:
    return "the input's own fields, unchanged" if profile.name == AS_IT_IS.name else as_shown(profile.name)
