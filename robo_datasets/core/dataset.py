"""A source, a selection and transforms, with the one loop that reads them."""

import errno
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, islice
from typing import Any, Generic, NamedTuple, Self, TypeVar, cast

from robo_datasets.core.effects import unmatched
from robo_datasets.core.episode import Episode
from robo_datasets.core.failure import Failure
from robo_datasets.core.fingerprint import Fingerprint
from robo_datasets.core.functions import Filter, Map, UsersFunction
from robo_datasets.core.identity import Content, ContentDigest
from robo_datasets.core.info import Info
from robo_datasets.core.quota import BEYOND_QUOTA, Quota
from robo_datasets.core.selection import EXCLUDED, Rounds, Selection, require_lists
from robo_datasets.core.sides import Candidate, Sides
from robo_datasets.core.source import Entry, Reader, Source
from robo_datasets.core.transform import Edit, Transform, apply_all
from robo_datasets.errors import BadEpisode, ConversionError, Filtered, explaining_os_errors
from robo_datasets.io.storage.lfs import POINTER, is_lfs_pointer
from robo_datasets.io.storage.paired import val_folder_of
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.options import HARMLESS_ELSEWHERE, OPPOSITES, PATTERNS, InputOptions, changed_fields, flag

T = TypeVar("T")

# These are no fault of the episode, and would fail every other one too.
_DISK_TROUBLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


@dataclass
class Reading(Generic[T]):
    """What became of one entry: it has a value, or is filtered, or has failed."""

    entry: Entry
    path: str | None = None  # the recording's, if it could be read
    recorded: Episode | None = None  # as its source gave it
    episode: Episode | None = None  # as it was selected
    content: Content | None = None  # if it was asked for
    value: T | None = None
    filtered: str | None = None
    failure: Failure | None = None
    cause: str | None = None  # of the failure, without its place


class _Bound(NamedTuple):
    """Every transform as it is applied, and the info after the last."""

    choices: tuple[Transform, ...]
    rules: tuple[Transform, ...]
    edits: tuple[Transform, ...]
    info: Info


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
    choices: tuple[Transform, ...] = ()  # of cameras, which comes first
    rules: Sequence[Transform] = ()  # the source's trim, and the filters
    edits: tuple[Transform, ...] = ()
    users_edits: tuple[Transform, ...] = ()  # those of the edits that no flag stands for, and that have a fingerprint
    failed: list[Failure] = field(default_factory=list, init=False)
    filtered: Counter[str] = field(default_factory=Counter, init=False)

    def map(self, function: Callable[[Episode], Any]) -> Self:
        """`function` is an edit, such as `Resample(10)`; or takes an episode, and gives one, or a list of any."""
        if isinstance(function, type) and issubclass(function, Edit):
            raise ConversionError(f"map needs a value of {function.__name__}, such as {function.__name__}(…)")
        if isinstance(function, Edit) and not self.users_edits and (again := function.as_flag_of(self)):
            return cast(Self, again)
        if isinstance(function, Edit) and not self.edits and (source := self.source.with_edit(function)):
            rules = source.default_transforms(as_builder=False)
            return replace(self, source=source, rules=rules, users_edits=(*self.users_edits, function))
        transform = function if isinstance(function, Transform) else Map(UsersFunction(function, "map"))
        return replace(self, edits=(*self.edits, transform), users_edits=(*self.users_edits, transform))

    def filter(self, function: Callable[[Episode], Any]) -> Self:
        """Keeps the episodes for which `function` is true."""
        return self.map(Filter(UsersFunction(function, "filter")))

    @property
    def fps(self) -> float | None:
        """The rate of its steps, if it is known."""
        return self.info.fps

    def __iter__(self) -> Iterator[Episode]:
        self.failed.clear()
        self.filtered.clear()
        dataset, entries = (self, self.source.entries()) if self.source.is_stream else self.listed()
        doubts = dataset.transform_warnings()
        if not self.source.is_stream:
            idle = dataset.selection.idle_patterns({entry.id: entry.path for entry in entries})
            doubts += [warning for warning in idle if "that was read" not in warning]
        for warning in doubts:
            warnings.warn(warning, stacklevel=2)
        counters = []
        for reading in dataset.readings(entries):
            counters += [reading.episode.counters] if reading.episode else []
            if reading.failure:
                self.failed.append(reading.failure)
                warnings.warn(f"{reading.failure.source} failed: {reading.failure.reason}", stacklevel=2)
            elif reading.filtered:
                self.filtered[reading.filtered] += 1
            else:
                yield from reading.value or ()
        for warning in unmatched(dataset.entries_of_transforms(), counters):
            warnings.warn(warning, stacklevel=2)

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
        return self._bound.info

    @cached_property
    def _bound(self) -> _Bound:
        info = replace(self.source.info(), options=self.options)
        # Only the first can speak of the source's fields.
        preparations = islice(filter(None, (edit.preparation(info) for edit in self.edits)), 1)
        stages = []
        for stage in ((*self.choices, *preparations), self.rules, self.edits):
            transforms = []
            for transform in stage:
                transforms.append(bound := transform.bound_to(info))
                info = bound.info_after(info)
            stages.append(tuple(transforms))
        choices, rules, edits = stages
        return _Bound(choices, rules, edits, info)

    @property
    def bound_edits(self) -> tuple[Transform, ...]:
        return self._bound.edits

    @property
    def bound_rules(self) -> Sequence[Transform]:
        """Builders take the rules of their source by name."""
        return self._bound.rules if self.source.applies_edits else self.rules

    @property
    def transforms(self) -> tuple[Transform, ...]:
        """All, as they are applied."""
        return (*self._bound.choices, *self._bound.rules, *self._bound.edits)

    @property
    def has_edits(self) -> bool:
        return bool(self.edits) or self.source.applies_edits

    def then(self, *edits: Transform) -> Self:
        """With edits that flags stand for."""
        return replace(self, edits=(*self.edits, *edits))

    def job_warnings(self, out: AnyPath | None = None) -> Iterator[str]:
        """A warning for each option that does nothing, each disagreement, and each dataset in the input but `out`."""
        yield from self.transform_warnings()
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
        if self.options.as_published and not self.info.has_published_form:
            yield "--as-published does nothing here: it is for the profiles of Open X-Embodiment and LIBERO"
        yield from self.input_warnings(out)

    def input_warnings(self, out: AnyPath | None = None) -> Iterator[str]:
        source = self.source
        yield from source.idle_options()
        yield from source.rate_warnings()
        yield from source.disagreements()
        yield from left_out_warnings(source.left_out())
        for path, name in source.neighbours.items():
            if not (out and path in (out, val_folder_of(out))):
                yield f"the {name} dataset in {path} is not part of this input; convert it on its own"

    def transform_warnings(self) -> list[str]:
        return [warning for transform in self.transforms for warning in transform.warnings()]

    def entries_of_transforms(self) -> dict[str, str]:
        return {entry: warning for transform in self.transforms for entry, warning in transform.entries().items()}

    def settings(self) -> dict[str, Any]:
        """What a job stores of its options."""
        stored = {name: value for transform in self.transforms for name, value in transform.settings().items()}
        return changed_fields(self.options) | stored

    def depends_on(self) -> dict[str, object]:
        return {option: read for transform in self.transforms for option, read in transform.depends_on().items()}

    def notes(self) -> list[str]:
        return [note for transform in self.transforms for note in transform.notes()]

    def salt(self) -> dict[str, object]:
        return {key: value for transform in self.transforms for key, value in transform.salt().items()}

    def side_files(self) -> dict[str, object]:
        return {option: stamp for transform in self.transforms for option, stamp in transform.side_files().items()}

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
        place = self.source.info().place
        entries = [entry if entry.input else replace(entry, input=place) for entry in self.source.entries()]
        if not (entries or may_be_empty):
            raise ConversionError(f"{self.info.place} holds no episodes; expected {self.source.expected()}")
        for name in PATTERNS:
            require_lists(name, getattr(self.source.options, name), entries)
        return replace(self, selection=Selection(self.source.options, self.source.root, entries)), entries

    def transformed(self, episode: Episode) -> Iterator[Episode]:
        """The rules and the edits, applied to an episode that `read` has selected."""
        return apply_all((*self._bound.rules, *self._bound.edits), [episode])

    def readings(self, entries: Iterable[Entry]) -> Iterator[Reading[list[Episode]]]:
        """What becomes of each entry, as far as `--limit` lets them be looked at."""
        skipped: list[Reading[list[Episode]]] = []

        def chosen() -> Iterator[Entry]:
            for entry in entries:
                if reason := self.selection.reason_to_skip(entry):
                    skipped.append(Reading(entry, filtered=reason))
                else:
                    yield entry

        wanted: Iterable[Entry] = chosen()
        if self.selection.takes_one_side:
            reasons = self.other_side(wanted := list(wanted))
            skipped += [Reading(entry, filtered=reasons[entry.id]) for entry in wanted if entry.id in reasons]
            wanted = [entry for entry in wanted if entry.id not in reasons]
        rounds, quota = Rounds(wanted, self.options.limit), Quota(self.options.max_per_task)
        for some in rounds:
            for reading in self.read(some, lambda episode: list(self.transformed(episode))):
                if reading.value and not quota.admits(reading.value[0].task):
                    reading.value, reading.filtered = None, BEYOND_QUOTA
                rounds.kept += bool(reading.value)
                yield reading
        yield from skipped

    def other_side(self, entries: Sequence[Entry]) -> dict[str, str]:
        """By id, why `--split` leaves each out after `--val-fraction`. With no output, sides are a first run's."""
        if not self.selection.takes_one_side:
            return {}
        quota, identities = Quota(self.options.max_per_task), {}
        for one in self.read(entries, lambda episode: next(self.transformed(episode)).task, with_content=True):
            if one.content and one.value is not None:
                identities[one.entry.id] = one.content.identity if quota.admits(one.value) else None
        candidates = {name: Candidate(identity) for name, identity in identities.items() if identity}
        sides = zip(candidates, Sides(self.options.val_fraction).assign(list(candidates.values())), strict=True)
        reasons = {name: reason for name, side in sides if (reason := self.selection.reason_to_leave_side(side))}
        return reasons | dict.fromkeys(identities.keys() - candidates.keys(), BEYOND_QUOTA)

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
                        self._read_one(read, reading, use, with_content)
                    except Exception as error:
                        reading.cause = self._cause_in(file, error)
                        reading.failure = self.failure(entry, reading.cause)
                    yield reading

    def _read_one(self, read: Reader, reading: Reading[T], use: Callable[[Episode], T], with_content: bool) -> None:
        entry, digest = reading.entry, None
        try:
            reading.recorded = as_episode_of(entry, read(entry))
            reading.path = path = reading.recorded.source
            if self.selection.is_excluded(entry.id, path):
                if with_content and self.selection.is_unwanted(entry.id, path):  # so that it stays out under any name
                    with suppress(BadEpisode):
                        digest = ContentDigest(*apply_all(self._bound.choices, [reading.recorded]))
                raise Filtered(EXCLUDED)
            (reading.episode,) = apply_all(self._bound.choices, [reading.recorded])
            digest = ContentDigest(reading.episode) if with_content else None
            value = use(digest.episode if digest else reading.episode)
        except Filtered as reason:
            value, reading.filtered = None, str(reason)
        reading.content, reading.value = digest.result(entry.identity) if digest else None, value

    def _cause_in(self, file: str, error: Exception) -> str:
        cause = _cause(error)
        return POINTER if is_lfs_pointer(self.source.path_of(file)) else cause

    def failure(self, entry: Entry, cause: str) -> Failure:
        place = self.source.locate(entry)
        return Failure(entry.file, f"{place}: {cause}" if place else cause)


def as_episode_of(entry: Entry, episode: object) -> Episode:
    """What a reader gave for this entry, under the entry's names."""
    if not isinstance(episode, Episode):
        found = "None" if episode is None else f"a {type(episode).__name__}"
        raise BadEpisode(f"its reader gave {found}; expected an Episode, as Episode.from_arrays makes it")
    if episode.id == entry.id:
        return episode
    # A user's reader made it, and may give the same one again.
    path = entry.path or episode.source or entry.id
    return replace(episode, id=entry.id, source=path, warnings=set(episode.warnings), counters=Counter())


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
