"""A profile as a transform."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from robo_datasets.core.captions import non_blank
from robo_datasets.core.episode import Episode, short_name
from robo_datasets.core.fields import Fields, are_complete, fields_of
from robo_datasets.core.info import MERGED, PROFILED, Info, Label, paths_of
from robo_datasets.core.profile import ParsedProfile
from robo_datasets.core.recipe import leaves_of
from robo_datasets.core.transform import Transform, once_bound
from robo_datasets.errors import BadEpisode, ConversionError
from robo_datasets.transforms.profiles.choose import setting_of
from robo_datasets.transforms.profiles.mapping import FieldMap, instructions
from robo_datasets.transforms.profiles.meaning import recorded_rate, relative_after

_WAY_OUT = "Use --profile none to keep every field, or --profile FILE to choose your own"


@dataclass(frozen=True)
class ApplyProfile(Transform):
    """Makes the state, the action, the cameras and the task that the profile names, and leaves out the rest."""

    profile: ParsedProfile
    keep_raw: bool | None = None  # None where the command has no such flag
    keeps_axis_names: bool = True
    setting: str | None = None  # under which a job stores it
    info: Info | None = once_bound()
    mapping: FieldMap | None = once_bound()  # where the fields are not known by then, each episode has its own

    def bound_to(self, info: Info) -> Transform:
        bound = replace(self, info=info)
        if info.fields is None or not are_complete(info.fields):
            return bound
        try:
            return replace(bound, mapping=bound._mapping_of(info.fields))
        except ValueError as error:
            raise ConversionError(
                f"profile {self.profile.name} does not fit {info.place}: {error}. {_WAY_OUT}"
            ) from None

    def _mapping_of(self, fields: Fields) -> FieldMap:
        assert self.info
        return FieldMap(
            self.profile, self.info, fields, keep_raw=bool(self.keep_raw), keeps_axis_names=self.keeps_axis_names
        )

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        try:
            mapping = self.mapping or self._mapping_of(fields_of(episode))
        except ValueError as error:
            raise BadEpisode(f"profile {self.profile.name} does not fit: {error}. {_WAY_OUT}") from None
        yield mapping.apply(episode)

    def info_after(self, info: Info) -> Info:
        profile, mapping = self.profile, self.mapping
        named_robot = profile.robot_type if profile.is_named else None
        labels = mapping.labels if mapping else self._labels_of_columns()
        return replace(
            info if profile.keeps_labels else info.after_setting_tasks(),
            kind=MERGED if info.kind == MERGED else PROFILED,
            names=(),
            fps=recorded_rate(replace(info, coming_profile=profile)),
            robot_type=named_robot or info.robot_type or profile.robot_type,
            fields=mapping.fields if mapping else None,
            labels=labels,
            earlier_fields={},
            usual_columns=None if mapping else frozenset(labels),
            relative_actions=relative_after(profile, info),
            is_open_x=profile.is_open_x,
            has_published_form=info.has_published_form or profile.is_open_x or profile.has_published_form,
            unknown_layout=None,
            axes={},
            coming_profile=None,
            renamed=(),
        )

    def _labels_of_columns(self) -> dict[str, Label]:
        """As far as they are known without the fields."""
        names = list(dict.fromkeys([*self.profile.columns, *self.profile.axes]))
        return {path: Label(name, self.profile.axes.get(name)) for name, path in paths_of(names).items()}

    def settings(self) -> dict[str, Any]:
        return {self.setting: setting_of(self.profile)} if self.setting else {}

    def warnings(self) -> list[str]:
        given = [key for key in ("max_gap", "clock") if getattr(self.profile, key)]
        return [f"the profile's {key} does nothing here: it is for bags" for key in given]

    def notes(self) -> list[str]:
        profile = self.profile
        if self.info and self.info.kind == MERGED and profile.keeps_labels:
            return []  # each input's is told
        notes = [f"Profile: {profile.name}{' (Open X-Embodiment)' if profile.is_open_x else ''}"]
        for name, recipe in self.mapping.profile.columns.items() if self.mapping else ():
            parts = [term.name for term in leaves_of(recipe)]
            if name not in profile.columns and parts != [name.replace(".", "/")]:
                notes.append(f"  {name} is made of {', '.join(parts)}")
        if dropped := [end for end, bound in zip(("first", "last"), profile.steps, strict=True) if bound]:
            notes.append(f"  It drops each episode's {' and '.join(dropped)} step")
        if self.mapping and self.mapping.left_out:
            way_out = "" if self.keep_raw is None else "; --keep-raw adds fields"
            notes.append(f"  It leaves out {', '.join(map(short_name, self.mapping.left_out))}{way_out}")
        return notes

    def salt(self) -> dict[str, object]:
        if not self.mapping:
            return {}
        parts = {"": self.mapping.renamed, "/": self.mapping.changed_since_first_release()}  # no field has such a name
        return {key: value for key, value in parts.items() if value}


@dataclass(frozen=True)
class Announce(Transform):
    """Tells the edits that a profile is coming, and lists its instructions as captions for the language filter."""

    profile: ParsedProfile

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        captions = episode.captions
        with suppress(ValueError):  # its field may be one that a later edit makes
            captions = non_blank(instructions(self.profile, episode) + captions)
        yield episode.with_metadata(captions=captions)

    @property
    def is_active(self) -> bool:
        return False

    def info_after(self, info: Info) -> Info:
        return replace(info, coming_profile=self.profile)
