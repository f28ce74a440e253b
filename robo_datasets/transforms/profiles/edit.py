"""`--profile`, and where a dataset's chain is cut so that its profile comes after the survey."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any, NamedTuple, Self

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode
from robo_datasets.core.info import Info
from robo_datasets.core.profile import ParsedProfile, parse_profile
from robo_datasets.core.transform import Edit, Transform
from robo_datasets.errors import ConversionError
from robo_datasets.options import AUTO_SETTING, InputOptions
from robo_datasets.transforms.flags import reopened
from robo_datasets.transforms.language import DefaultTask
from robo_datasets.transforms.pictures import Resize
from robo_datasets.transforms.profiles.apply import Announce, ApplyProfile
from robo_datasets.transforms.profiles.choose import (
    AS_IT_IS,
    choose_profile,
    is_shipped,
    read_profile,
    setting_of,
    stored_profile,
)
from robo_datasets.transforms.tasks import TasksOfFlags


@dataclass(frozen=True)
class Profile(Edit):
    """Makes the state, the action, the cameras and the task, and leaves out the rest.

    Attributes:
        choice: `auto`, `none`, an Open X-Embodiment name, a JSON file, or a dictionary such as that file holds.
    """

    choice: str | os.PathLike[str] | Mapping[str, Any] = "auto"
    _read: ParsedProfile | None = field(default=None, kw_only=True, repr=False)  # unless it is one of ours
    _how: Mapping[str, Any] = field(default_factory=dict, kw_only=True, repr=False)  # fields of `ApplyProfile`

    def __post_init__(self) -> None:
        if self._read is None and not (isinstance(self.choice, str) and is_shipped(self.choice)):
            object.__setattr__(self, "_read", replace(self._parse(), is_named=True))

    def _parse(self) -> ParsedProfile:
        if isinstance(self.choice, str | os.PathLike):
            return read_profile(os.fspath(self.choice))
        if not isinstance(self.choice, Mapping):
            raise ConversionError(f"a profile is a name, a file or a dictionary, not {self.choice!r:.60}")
        try:
            return parse_profile("given in Python", dict(self.choice))
        except ValueError as error:
            raise ConversionError(f"the profile {error}") from None

    @classmethod
    def from_options(cls, options: InputOptions) -> Self:
        """`verify` gives it what a job has stored."""
        choice: Any = options.profile
        stored = stored_profile(choice) if isinstance(choice, Mapping) else None
        return cls(choice, _read=stored, _how={"setting": "profile"})

    @classmethod
    def of_source(cls, profile: ParsedProfile) -> Self:
        return cls(profile.name, _read=profile, _how={"setting": "profile"})

    def as_flag_of(self, dataset: Dataset) -> Dataset | None:
        if not dataset.source.is_general or dataset.options.profile is not None:
            return None
        choice: Any = self.choice if isinstance(self.choice, Mapping) else os.fspath(self.choice)
        return reopened(dataset, InputOptions(profile=choice))

    def settings(self) -> dict[str, Any]:
        return {"profile": setting_of(self._read)} if self._read else {}

    def _parsed(self, info: Info) -> ParsedProfile:
        return self._read or choose_profile(info, str(self.choice))

    def preparation(self, info: Info) -> Transform:
        return Announce(self._parsed(info))

    def bound_to(self, info: Info) -> Transform:
        return ApplyProfile(self._parsed(info), **self._how).bound_to(info)

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        raise self.not_bound()


def with_profiles_set(dataset: Dataset, **how: Any) -> Dataset:
    """With what a command's own options say of profiles. `how` has fields of `ApplyProfile`."""
    edits = [replace(edit, _how={**edit._how, **how}) if isinstance(edit, Profile) else edit for edit in dataset.edits]
    return replace(dataset, edits=tuple(edits))


def stored_auto(dataset: Dataset, settings: Mapping[str, Any]) -> ParsedProfile | None:
    """For `split_at_profile`, as a job with these settings had it."""
    if not settings.get(AUTO_SETTING):
        return None
    return replace(choose_profile(dataset.info, settings[AUTO_SETTING]), is_named=False)


class Split(NamedTuple):
    head: Dataset
    profile: ParsedProfile
    tail: tuple[Transform, ...]  # from that profile on


def split_at_profile(dataset: Dataset, *, keep_raw: bool | None = None, auto: ParsedProfile | None = None) -> Split:
    """For outputs that need a profile: at the last that no function follows, or else at the source's own.

    That comes after all edits but the flags that set tasks. `auto` stands in for it.
    """
    dataset = with_profiles_set(dataset, keep_raw=keep_raw)
    if keep_raw:
        dataset = replace(dataset, source=dataset.source.with_every_field())
    edits, start = dataset.edits, len(dataset.edits)
    while start and isinstance(edits[start - 1], Edit) and not isinstance(edits[start - 1], Profile):
        start -= 1
    if start and isinstance(named := edits[start - 1], Profile):
        head, later, how = replace(dataset, edits=edits[: start - 1]), edits[start:], named._how
        # Its word may be needed before the head can be bound.
        profile = named._parsed(head.info if named.choice in ("auto", AS_IT_IS) else dataset.source.info())
    else:
        later = tuple(takewhile(lambda edit: isinstance(edit, TasksOfFlags | DefaultTask), reversed(edits)))[::-1]
        head = replace(dataset, edits=edits[: len(edits) - len(later)])
        follows_edits = head.source.applies_edits or any(
            isinstance(edit, Edit) and not isinstance(edit, Resize) for edit in head.edits
        )
        how = {"keep_raw": keep_raw, "setting": AUTO_SETTING if follows_edits else "profile"}
        head.info.require_known_layout()
        profile = auto or choose_profile(head.info, "auto")
    head = replace(head, choices=(*head.choices, Announce(profile)))
    return Split(head, profile, (ApplyProfile(profile, **how), *later))
