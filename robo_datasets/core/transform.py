"""A step between a source and its output."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import Fields
from robo_datasets.core.info import Info
from robo_datasets.errors import ConversionError, Filtered
from robo_datasets.options import InputOptions

MATCHES = "matches"  # the subject of the counters that only tell which of `Transform.entries` have met an episode


class Transform(ABC):
    """A frozen dataclass, from an episode to none, one or several. Its fields are its fingerprint."""

    @property
    def is_active(self) -> bool:
        """False for one that changes no episode."""
        return True

    @abstractmethod
    def __call__(self, episode: Episode) -> Iterator[Episode]:
        """Raises `Filtered`, with the reason, to leave the episode out."""

    def preparation(self, info: Info) -> "Transform | None":
        """What must be applied for it before the source's rules. `info` is the source's."""
        return None

    def bound_to(self, info: Info) -> "Transform":
        """Itself, with what it must know of the dataset that it is applied to. Refuses one that it does not suit."""
        return self

    def info_after(self, info: Info) -> Info:
        """What it does to the rate and the fields."""
        return info

    def notes(self) -> list[str]:
        """Lines that tell the user what it will do."""
        return []

    def warnings(self) -> list[str]:
        """About the whole job."""
        return []

    def entries(self) -> dict[str, str]:
        """The names and patterns that it was given, each with the warning for when it counts no `MATCHES` of it."""
        return {}

    def unknown_names(self) -> dict[str, str]:
        """Those that one of several inputs lacks, each with the refusal for when all do."""
        return {}

    def settings(self) -> dict[str, Any]:
        """What a job stores of its flag, if not the flag's own value."""
        return {}

    def depends_on(self) -> dict[str, object]:
        """What it has read from files, by the option that names them. Episodes are converted again if it changes."""
        return {}

    def salt(self) -> dict[str, object]:
        """Whatever it makes of the fields that keeps a job from using an earlier release's pieces."""
        return {}

    def side_files(self) -> dict[str, object]:
        """The stamps of the files that it reads, by the option that names them. It counts what each `matched`."""
        return {}

    def over(self, episodes: Iterable[Episode]) -> Iterator[Episode]:
        """Applies it to the parts of one recording, which is filtered only if all of them are."""
        left_out, is_any_kept = [], False
        for episode in episodes:
            try:
                for result in self(episode):
                    is_any_kept = True
                    yield result
            except Filtered as reason:
                left_out.append((episode.warnings, reason))
        if left_out and not is_any_kept:
            raise left_out[0][1]
        for warnings, why in left_out:
            warnings.add(f"a part left out: {why}")


class Edit(Transform):
    """A transform that is both a flag and a value for `Dataset.map`. A field of `InputOptions` names it."""

    @classmethod
    @abstractmethod
    def from_options(cls, options: InputOptions) -> Self:
        """Called if any of its flags is given."""

    def as_flag_of(self, dataset: Any) -> Any:
        """The dataset opened again with its flag, if its source must know of it in order to read."""
        return None

    def not_bound(self) -> ConversionError:
        return ConversionError(f"{self!r} needs to know its dataset; give it to Dataset.map")


def once_bound(default: Any = None) -> Any:
    """A field for what `bound_to` learns."""
    return field(default=default, kw_only=True, repr=False, compare=False)


@dataclass(frozen=True, repr=False)
class Settled(Transform):
    """Stands where episodes have been looked at, and tells the later transforms what was found."""

    fields: Fields
    metadata: Fields = field(default_factory=dict)

    @property
    def is_active(self) -> bool:
        return False

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        yield episode

    def info_after(self, info: Info) -> Info:
        return replace(info, fields=info.settled(self.fields), metadata={**self.metadata, **info.metadata})


@dataclass(frozen=True)
class Unchanged(Transform):
    """Stands for a rule that is switched off."""

    @property
    def is_active(self) -> bool:
        return False

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        yield episode


def apply_all(transforms: Iterable[Transform], episodes: Iterable[Episode]) -> Iterator[Episode]:
    for transform in transforms:
        episodes = transform.over(episodes)
    return iter(episodes)
