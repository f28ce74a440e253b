"""A step between a source and its output."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import Fields
from robo_datasets.core.info import Info
from robo_datasets.errors import ConversionError, Filtered
from robo_datasets.options import InputOptions

LEFT_OUT = "a part left out: "  # begins the warning for a filtered part of a recording
MATCHES = "matches"  # the subject of the counters that only tell which of `Diagnostics.entries` have met an episode


@dataclass(frozen=True)
class Spec:
    """All that says what some steps do. `jobs.keys` makes the stored keys of it.

    Attributes:
        edits: The flags that stand for each edit, with their values. The first flag of each names the edit.
        settings: Further stored values, whose place among the edits does not matter.
        files: The stamps of the side files that they read, by the option that names each.
        functions: The steps that run a user's functions.
    """

    edits: tuple[Mapping[str, Any], ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    files: Mapping[str, object] = field(default_factory=dict)
    functions: tuple[Any, ...] = ()

    @classmethod
    def of_edit(cls, **flags: Any) -> "Spec":
        return cls(({name: value for name, value in flags.items() if value is not None},))

    @classmethod
    def of(cls, steps: Iterable["Transform"]) -> "Spec":
        specs = [step.spec() for step in steps]
        return cls(
            tuple(edit for one in specs for edit in one.edits),
            {name: value for one in specs for name, value in one.settings.items()},
            {name: stamp for one in specs for name, stamp in one.files.items()},
            tuple(function for one in specs for function in one.functions),
        )


@dataclass(frozen=True)
class Diagnostics:
    """What some bound steps tell the user.

    Attributes:
        notes: What they will do.
        warnings: About the whole job.
        entries: The names and patterns that they were given, each with the warning for when it has no `MATCHES`.
        unknown_names: The names that one of several inputs lacks, each with the refusal for when all inputs do.
    """

    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    entries: Mapping[str, str] = field(default_factory=dict)
    unknown_names: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, steps: Iterable["Transform"]) -> "Diagnostics":
        parts = [step.diagnostics() for step in steps]
        return cls(
            [note for one in parts for note in one.notes],
            [warning for one in parts for warning in one.warnings],
            {entry: warning for one in parts for entry, warning in one.entries.items()},
            {name: refusal for one in parts for name, refusal in one.unknown_names.items()},
        )


Bound = tuple["Transform", Info]


class Transform(ABC):
    """A frozen dataclass, from an episode to none, one or several."""

    @abstractmethod
    def __call__(self, episode: Episode) -> Iterator[Episode]:
        """Raises `Filtered`, with the reason, to leave the episode out."""

    def bind(self, info: Info) -> Bound:
        """The step as it is applied to this dataset, and the dataset after it. Refuses one that it does not suit."""
        return self, info

    def spec(self) -> Spec:
        return Spec()

    def diagnostics(self) -> Diagnostics:
        return Diagnostics()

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
            warnings.add(f"{LEFT_OUT}{why}")


class Edit(Transform):
    """A transform that is both a flag and a value for `Dataset.map`. A field of `InputOptions` names it."""

    @classmethod
    @abstractmethod
    def from_options(cls, options: InputOptions) -> Self:
        """The edit that the flags stand for. It is called only if any of its flags is given."""


def not_bound(step: Transform) -> ConversionError:
    return ConversionError(f"{step!r} needs to know its dataset; give it to Dataset.map")


def once_bound(default: Any = None) -> Any:
    """A field for what `bind` learns."""
    return field(default=default, kw_only=True, repr=False, compare=False)


@dataclass(frozen=True, repr=False)
class Unchanged(Transform):
    """Changes no episode. It stands for a rule that is off, and is the base of steps that only change `Info`."""

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        yield episode

    def __repr__(self) -> str:
        return ""


@dataclass(frozen=True, repr=False)
class Settled(Unchanged):
    """Stands where episodes have been looked at, and tells the later steps what was found."""

    fields: Fields
    metadata: Fields = field(default_factory=dict)

    def bind(self, info: Info) -> Bound:
        return self, replace(info, fields=info.settled(self.fields), metadata={**self.metadata, **info.metadata})


def bind_all(steps: Iterable[Transform], info: Info) -> tuple[tuple[Transform, ...], Info]:
    """Binds each step to the `Info` that the one before it gives. Returns the bound steps and the last `Info`."""
    bound = []
    for step in steps:
        step, info = step.bind(info)
        bound.append(step)
    return tuple(bound), info


def apply_all(steps: Iterable[Transform], episodes: Iterable[Episode]) -> Iterator[Episode]:
    for step in steps:
        episodes = step.over(episodes)
    return iter(episodes)
