"""A source, a selection and transforms, with the one loop that reads them."""

import errno
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any, Generic, Self, TypeVar

from robo_datasets.core.episode import Episode
from robo_datasets.core.failure import Failure
from robo_datasets.core.fingerprint import Fingerprint
from robo_datasets.core.functions import Filter, Map, UsersFunction
from robo_datasets.core.info import Info
from robo_datasets.core.selection import EXCLUDED, Rounds, Selection
from robo_datasets.core.source import Entry, Reader, Source
from robo_datasets.core.transform import Transform, apply_all
from robo_datasets.errors import BadEpisode, ConversionError, Filtered, explaining_os_errors
from robo_datasets.io.storage.lfs import POINTER, is_lfs_pointer
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.options import HARMLESS_ELSEWHERE, OPPOSITES, InputOptions, changed_fields, flag

T = TypeVar("T")

# These are no fault of the episode, and would fail every other one too.
_DISK_TROUBLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


@dataclass
class Reading(Generic[T]):
    """What became of one entry: it has a value, or is filtered, or has failed."""

    entry: Entry
    path: str | None = None  # the recording's, if it could be read
    episode: Episode | None = None  # as it was selected
    content: str | None = None  # see `Source.content_of`
    value: T | None = None
    filtered: str | None = None
    failure: Failure | None = None
    cause: str | None = None  # of the failure, without its place


@dataclass(frozen=True, repr=False, eq=False)
class Dataset:
    """Episodes to iterate over, or to give to any function that takes an input. They are read only then.

    `map` and `filter` give a new dataset. Iterating warns of each episode that fails, and goes on.

    Attributes:
        failed: The episodes that failed in the last iteration.
        filtered: Those that it left out, by reason.
    """

    source: Source
    selection: Selection
    choices: tuple[Transform, ...] = ()  # of cameras and their size, which come first
    rules: Sequence[Transform] = ()  # the source's trim, and the filters
    edits: tuple[Transform, ...] = ()
    users_edits: tuple[Transform, ...] = ()  # those of the edits that no flag stands for, and that have a fingerprint
    failed: list[Failure] = field(default_factory=list, init=False)
    filtered: Counter[str] = field(default_factory=Counter, init=False)

    def map(self, function: Callable[[Episode], Any]) -> Self:
        """`function` takes an episode, and gives one, or a list of none or more."""
        transform = function if isinstance(function, Transform) else Map(UsersFunction(function, "map"))
        return replace(self, edits=(*self.edits, transform), users_edits=(*self.users_edits, transform))

    def filter(self, function: Callable[[Episode], Any]) -> Self:
        """Keeps the episodes for which `function` is true."""
        return self.map(Filter(UsersFunction(function, "filter")))

    @property
    def fps(self) -> float | None:
        """The rate at which steps were recorded, if it is known."""
        return self.info.fps

    def __iter__(self) -> Iterator[Episode]:
        self.failed.clear()
        self.filtered.clear()
        dataset, entries = (self, self.source.entries()) if self.source.is_stream else self.listed()

        def chosen() -> Iterator[Entry]:
            for entry in entries:
                if reason := dataset.selection.reason_to_skip(entry):
                    self.filtered[reason] += 1
                else:
                    yield entry

        if not self.source.is_stream:
            for warning in dataset.selection.idle_patterns({entry.id: entry.path for entry in entries}):
                if "that was read" not in warning:
                    warnings.warn(warning, stacklevel=2)
        rounds = Rounds(chosen(), self.options.limit)
        for some in rounds:
            for reading in dataset.read(some, lambda episode: list(dataset.transformed(episode))):
                if reading.failure:
                    self.failed.append(reading.failure)
                    warnings.warn(f"{reading.failure.source} failed: {reading.failure.reason}", stacklevel=2)
                elif reading.filtered:
                    self.filtered[reading.filtered] += 1
                else:
                    rounds.kept += 1
                    yield from reading.value or ()

    def __repr__(self) -> str:
        info = self.info
        count = "episodes" if self.source.is_stream else f"{len(list(self.source.entries())):,} episodes"
        lines = [f"Dataset of {count} in {info.place} ({info.format}), before any filter"]
        lines.append(f"  rate: {f'{info.fps:g} fps' if info.fps else 'unknown'}; robot: {info.robot_type or 'unknown'}")
        shown = [repr(one) for one in (*self.choices, *self.rules, *self.edits) if one.is_active]
        if shown:
            lines.append(f"  transforms: {', '.join(shown)}")
        lines += [f"  {key}: {one}" for key, one in (info.fields or {}).items()]
        return "\n".join(lines)

    # The rest is for the package.

    @property
    def options(self) -> InputOptions:
        return self.selection.options

    @property
    def info(self) -> Info:
        return self._bound[1]

    @cached_property
    def _bound(self) -> tuple[tuple[Transform, ...], Info]:
        """Every transform as it is applied, and the info after the last."""
        info, transforms = replace(self.source.info(), options=self.options), []
        for transform in (*self.choices, *self.rules, *self.edits):
            transforms.append(bound := transform.bound_to(info))
            info = bound.info_after(info)
        return tuple(transforms), info

    @property
    def bound_edits(self) -> tuple[Transform, ...]:
        return self._bound[0][len(self.choices) + len(self.rules) :]

    def then(self, *edits: Transform) -> Self:
        """With edits that flags stand for."""
        return replace(self, edits=(*self.edits, *edits))

    def job_warnings(self, out: AnyPath | None = None) -> Iterator[str]:
        """A warning for each option that does nothing, each disagreement, and each dataset in the input but `out`."""
        source, given = self.source, changed_fields(self.options)
        is_as_builder = tuple(self.rules) == tuple(source.default_transforms(as_builder=True))
        for name, why in HARMLESS_ELSEWHERE.items():
            if name not in given or source.applied_options().get(name):
                continue
            if (opposite := OPPOSITES.get(name, "")) in given:
                yield f"{flag(name)} does nothing beside {flag(opposite)}"
            elif name not in source.takes or not is_as_builder:
                yield f"{flag(name)} does nothing here: {why}"
            elif source.applied_options():
                yield f"{flag(name)} does nothing here: {source.root} was built without it"
        yield from source.idle_options()
        yield from source.disagreements()
        yield from left_out_warnings(source.left_out())
        for path, name in source.neighbours.items():
            if path != out:
                yield f"the {name} dataset in {path} is not part of this input; convert it on its own"

    def notes(self) -> list[str]:
        return [note for transform in self._bound[0] for note in transform.notes()]

    def salt(self) -> dict[str, object]:
        return {key: value for transform in self._bound[0] for key, value in transform.salt().items()}

    def side_files(self) -> dict[str, object]:
        return {option: stamp for transform in self._bound[0] for option, stamp in transform.side_files().items()}

    def code_fingerprint(self) -> str | None:
        """Of the users' code that makes its episodes, as that is now; None if there is none."""
        parts = [*self.source.user_code(), *self.users_edits]
        found = []
        for part in parts:
            function = part.function if isinstance(part, Map | Filter) else part
            digest = function.snapshot() if isinstance(function, UsersFunction) else str(Fingerprint(part))
            found.append((type(part).__name__, digest))
        return str(Fingerprint(found, self.source.version)) if found or self.source.version != 1 else None

    @explaining_os_errors()
    def listed(self, *, may_be_empty: bool = False) -> tuple[Self, list[Entry]]:
        """Its entries, and itself with its patterns settled by their names."""
        entries = list(self.source.entries())
        if not (entries or may_be_empty):
            raise ConversionError(f"{self.info.place} holds no episodes; expected {self.source.expected()}")
        return replace(self, selection=Selection(self.source.options, self.source.root, entries)), entries

    def transformed(self, episode: Episode) -> Iterator[Episode]:
        """The rules and the edits, applied to an episode that `read` has selected."""
        return apply_all(self._bound[0][len(self.choices) :], [episode])

    def read(
        self, entries: Iterable[Entry], use: Callable[[Episode], T], *, with_content: bool = False
    ) -> Iterator[Reading[T]]:
        """Reads and selects each episode, and gives it to `use`. A fault anywhere costs only that episode."""
        for file, group in groupby(entries, key=lambda entry: entry.file):
            with ExitStack() as stack:
                try:
                    read = stack.enter_context(self.source.open(file))
                except Exception as error:
                    cause = self._cause_in(file, error)
                    yield from (Reading(entry, failure=Failure(file, cause), cause=cause) for entry in group)
                    continue
                for entry in group:
                    reading: Reading[T] = Reading(entry)
                    try:
                        reading.value = use(self._selected(read, reading, with_content))
                    except Filtered as reason:
                        reading.filtered = str(reason)
                    except Exception as error:
                        reading.cause = self._cause_in(file, error)
                        reading.failure = self.failure(entry, reading.cause)
                    yield reading

    def _selected(self, read: Reader, reading: Reading[Any], with_content: bool) -> Episode:
        entry = reading.entry
        episode = read(entry)
        if not isinstance(episode, Episode):
            found = "None" if episode is None else f"a {type(episode).__name__}"
            raise BadEpisode(f"its reader gave {found}; expected an Episode, as Episode.from_arrays makes it")
        if episode.id != entry.id:  # a user's reader made it, and may give the same one again
            path = entry.path or episode.source or entry.id
            episode = replace(episode, id=entry.id, source=path, warnings=set(episode.warnings), counters=Counter())
        reading.path = episode.source
        if self.selection.is_excluded(episode.source, episode.id):
            raise Filtered(EXCLUDED)
        if with_content:
            reading.content = self.source.content_of(episode)
        (reading.episode,) = apply_all(self._bound[0][: len(self.choices)], [episode])
        return reading.episode

    def _cause_in(self, file: str, error: Exception) -> str:
        cause = _cause(error)
        return POINTER if is_lfs_pointer(self.source.root / file) else cause

    def failure(self, entry: Entry, cause: str) -> Failure:
        place = self.source.locate(entry)
        return Failure(entry.file, f"{place}: {cause}" if place else cause)


def left_out_warnings(reasons: Mapping[str, str]) -> Iterator[str]:
    for reason in dict.fromkeys(reasons.values()):
        yield f"{', '.join(name for name in reasons if reasons[name] == reason)} left out: {reason}"


def _cause(error: Exception) -> str:
    """Raises those that are no fault of one episode."""
    if isinstance(error, BadEpisode):
        return str(error)
    if isinstance(error, ConversionError | ImportError):
        raise error
    if isinstance(error, OSError) and error.errno:
        if error.errno in _DISK_TROUBLE:
            raise error
        return f"cannot be read ({error.strerror})"
    return f"cannot be converted ({type(error).__name__}: {' '.join(str(error).split())})"
