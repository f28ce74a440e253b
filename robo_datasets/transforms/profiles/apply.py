"""A profile as a transform."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from robo_datasets.core.captions import non_blank
from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode, short_name
from robo_datasets.core.fields import Fields, are_complete, fields_of
from robo_datasets.core.info import Info
from robo_datasets.core.transform import Transform
from robo_datasets.errors import BadEpisode, ConversionError
from robo_datasets.transforms.profiles.choose import known_rate
from robo_datasets.transforms.profiles.mapping import FieldMap, instructions
from robo_datasets.transforms.profiles.profile import Profile

_WAY_OUT = "Use --profile none to keep every field, or --profile FILE to choose your own"


@dataclass(frozen=True)
class ApplyProfile(Transform):
    """Makes the state, the action, the cameras and the task that the profile names, and leaves out the rest."""

    profile: Profile
    keep_raw: bool | None = None  # None where the command has no such flag
    # Once it is bound. Where the fields are not known by then, each episode is mapped by its own.
    info: Info | None = field(default=None, repr=False, compare=False)
    mapping: FieldMap | None = field(default=None, repr=False, compare=False)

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
        return FieldMap(self.profile, self.info, fields, keep_raw=bool(self.keep_raw))

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        try:
            mapping = self.mapping or self._mapping_of(fields_of(episode))
        except ValueError as error:
            raise BadEpisode(f"profile {self.profile.name} does not fit: {error}. {_WAY_OUT}") from None
        yield mapping.apply(episode)

    def info_after(self, info: Info) -> Info:
        profile, mapping = self.profile, self.mapping
        named_fps, named_robot = (profile.fps, profile.robot_type) if profile.is_named else (None, None)
        return replace(
            info,
            kind="profiled",
            names=(),
            fps=info.options.fps or named_fps or known_rate(info),
            robot_type=named_robot or info.robot_type or profile.robot_type,
            fields=mapping.fields if mapping else None,
            labels=mapping.labels if mapping else {},
            earlier_fields={},
            usual_columns=None,
        )

    def notes(self) -> list[str]:
        profile = self.profile
        notes = [f"Profile: {profile.name}{' (Open X-Embodiment)' if profile.is_open_x else ''}"]
        for name, recipe in self.mapping.profile.columns.items() if self.mapping else ():
            parts = [term.name for term in recipe]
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
class NoteCaptions(Transform):
    """Lists the profile's instructions among the captions, so that the language filter sees them."""

    profile: Profile

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        captions = episode.captions
        with suppress(ValueError):  # its field may be one that a later edit makes
            captions = non_blank(instructions(self.profile, episode) + captions)
        yield episode.with_metadata(captions=captions)


def prepared_for(profile: Profile, dataset: Dataset) -> Dataset:
    return replace(dataset, choices=(*dataset.choices, NoteCaptions(profile)))
