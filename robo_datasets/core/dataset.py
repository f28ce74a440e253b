"""A source, a selection and one tuple of steps, with the one loop that reads them."""

import errno
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self, SupportsIndex, TypeVar, overload

from robo_datasets.core.axis_names import legends_of
from robo_datasets.core.cameras import ChooseCameras
from robo_datasets.core.curation import HandEdits, Identify, edited
from robo_datasets.core.effects import unmatched
from robo_datasets.core.episode import Episode
from robo_datasets.core.failure import Failure
from robo_datasets.core.functions import Filter, Map, UsersFunction
from robo_datasets.core.identity import Content, ContentDigest, take_of
from robo_datasets.core.info import Info
from robo_datasets.core.length_hints import is_for_a_hint, note_iteration
from robo_datasets.core.phrasing import amount
from robo_datasets.core.quota import BEYOND_QUOTA, Quota
from robo_datasets.core.selection import EXCLUDED, Rounds, Selection, require_lists
from robo_datasets.core.sides import Candidate, Sides, one_take
from robo_datasets.core.source import Entry, Reader, Source, expected_files
from robo_datasets.core.transform import Diagnostics, Edit, Spec, Transform, apply_all, bind_all
from robo_datasets.errors import BadEpisode, ConversionError, Filtered, UnlikeMost, explaining_os_errors, warn_user
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.storage.lfs import POINTER, is_lfs_pointer
from robo_datasets.options import PATTERNS, InputOptions

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

    from robo_datasets.io.storage.paths import StrPath
    from robo_datasets.loader.index import Index
    from robo_datasets.loader.samples import Samples
    from robo_datasets.loader.statistics import Statistics

T = TypeVar("T")
NOT_IN_SLICE = "not in the slice"

# These errors are no fault of the episode, and would fail every other one too.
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
    counters: Counter[tuple[str, str]] = field(default_factory=Counter)  # those of its episode


class Results(Protocol):
    """As `Dataset.results`. An index gives what it has kept of each episode, and reads nothing."""

    def __call__(self, entries: Iterable[Entry], *, with_content: bool = False) -> Iterator[Reading[Any]]: ...


class Asked(Protocol):
    """What was asked for, of which a dataset is compiled. See `robo_datasets.pipeline`."""

    @property
    def chosen(self) -> Mapping[str, str] | None: ...

    def then(self, step: Transform) -> "Dataset": ...

    def hand_edits(self) -> HandEdits: ...


@dataclass(frozen=True, repr=False, eq=False)
class Dataset:
    """Episodes to iterate over, or to give to any function that takes an input. They are read only then.

    `map` and `filter` give a new dataset. Iterating warns of each episode that fails, and goes on.
    `len`, an index and `table` need one pass over the input, whose result is kept in an index.

    Attributes:
        failed: The episodes that failed in the last iteration.
        filtered: Those that it left out, by reason.
    """

    source: Source
    selection: Selection
    steps: tuple[Transform, ...] = ()
    request: Asked | None = None
    failed: list[Failure] = field(default_factory=list, init=False)
    filtered: Counter[str] = field(default_factory=Counter, init=False)
    # It was sent to another process, where only its index still knows its slice and its edits by hand.
    _has_lost_choices: bool = field(default=False, init=False)

    def map(self, function: Callable[[Episode], Any]) -> "Dataset":
        """`function` is an edit, such as `Resample(10)`; or takes an episode, and gives one, or a list of any."""
        if isinstance(function, type) and issubclass(function, Edit):
            raise ConversionError(f"map needs a value of {function.__name__}, such as {function.__name__}(…)")
        if self.request is None:
            raise ConversionError("a dataset that was sent to another process takes no further steps; add them before")
        return self.request.then(function if isinstance(function, Transform) else Map(UsersFunction(function, "map")))

    def filter(self, function: Callable[[Episode], Any]) -> "Dataset":
        """Keeps the episodes for which `function` is true."""
        return self.map(Filter(UsersFunction(function, "filter")))

    @property
    def fps(self) -> float | None:
        """The frame rate, if it is known. A stride in a user's function, as in `[::2]`, changes only `episode.fps`."""
        return self.info.fps

    def __iter__(self) -> Iterator[Episode]:
        note_iteration(self)
        return self._episodes()

    def _episodes(self) -> Iterator[Episode]:
        if self._has_lost_choices:
            yield from map(self._index.episode, range(len(self._index.rows)))
            return
        is_streamed = self.source.format.is_stream and not self.hand_edits and self._chosen is None
        dataset, entries = (self, self.source.entries()) if is_streamed else self.listed()
        for reading in self.kept(dataset, entries, dataset.results):
            yield from (for_users(episode, dataset.info) for episode in reading.value or ())

    def __len__(self) -> int:
        """How many episodes iterating gives."""
        if is_for_a_hint(self):
            raise TypeError("a dataset gives no hint of its length")  # `list` ignores a TypeError here
        return len(self._index.rows)

    def __bool__(self) -> bool:
        return True  # or `if data` would read it

    @overload
    def __getitem__(self, index: int) -> Episode: ...
    @overload
    def __getitem__(self, index: "slice | Sequence[int] | np.ndarray") -> "Dataset": ...
    def __getitem__(self, index: Any) -> "Episode | Dataset":
        """One episode; or a dataset of some, by a slice, a list of numbers or a mask."""
        if isinstance(index, SupportsIndex) and not getattr(index, "ndim", 0):
            return self._index.episode(operator.index(index))
        return self._index.subset(self, index)

    def table(self) -> "pa.Table":
        """A row for each episode, with its source, split, task, length, and the single values in its metadata."""
        return self._index.table()

    def samples(
        self,
        horizon: int | None = None,
        history: int | None = None,
        normalize: str | None = None,
        *,
        statistics: "Statistics | StrPath | None" = None,
        relative: bool | str = False,
        split: str | None = None,
    ) -> "Samples":
        """A training sample for each step. It warns of each episode that is broken, and leaves it out.

        Args:
            horizon: Gives each action a first axis of so many steps, from the sample's own on.
            history: Gives each observation a first axis of so many steps, up to the sample's own.
            normalize: `quantile` or `std`, by the statistics of the training episodes.
            statistics: Those to use instead, or the file that they were saved to.
            relative: Sets each action of a chunk against the current state: True or `delta`, or `hand_delta`.
            split: The one to take, or `all`. By default, held-out episodes stay out.
        """
        from robo_datasets.loader.sampling import samples_of

        samples, vars(self)["_index"] = samples_of(self, horizon, history, normalize, statistics, relative, split)
        return samples

    def __repr__(self) -> str:
        info = self.info
        count = "episodes" if self.source.format.is_stream else amount(len(list(self.source.entries())), "episodes")
        count = count if self._chosen is None else f"{len(self._chosen):,} of {count}"
        lines = [f"Dataset of {count} in {info.place} ({info.format}), before any filter"]
        lines.append(
            f"  rate: {f'{info.fps:g} fps' if info.fps else 'unknown'}; robot: {info.facts.robot.value or 'unknown'}"
        )
        if shown := list(filter(None, map(repr, self.steps))):
            lines.append(f"  transforms: {', '.join(shown)}")
        lines += [f"  {key}: {one}" for key, one in (info.fields or {}).items()]
        return "\n".join(lines)

    # The rest is for the package.

    @property
    def options(self) -> InputOptions:
        return self.selection.options

    def __getstate__(self) -> dict[str, object]:
        has_choices = self._has_lost_choices or self._chosen is not None or bool(self.hand_edits)
        return vars(self) | {"request": None, "_has_lost_choices": has_choices}

    @cached_property
    def _index(self) -> "Index":
        from robo_datasets.loader.index import index_of

        return index_of(self, for_samples=False)

    @property
    def _chosen(self) -> Mapping[str, str] | None:
        return self.request.chosen if self.request else None

    @cached_property
    def _bound(self) -> tuple[tuple[Transform, ...], Info]:
        """The choice of cameras, and then the steps."""
        return bind_all((ChooseCameras(tuple(self.options.cameras)), *self.steps), self.source.info())

    @property
    def info(self) -> Info:
        return self._bound[1]

    @property
    def choose_cameras(self) -> Transform:
        return self._bound[0][0]

    @property
    def bound_steps(self) -> tuple[Transform, ...]:
        return self._bound[0][1:]

    @property
    def spec(self) -> Spec:
        return Spec.of(self.bound_steps)

    @property
    def diagnostics(self) -> Diagnostics:
        return Diagnostics.of(self.bound_steps)

    def then(self, *steps: Transform) -> Self:
        """A copy with further steps, which an output adds for itself."""
        return replace(self, steps=(*self.steps, *steps))

    @property
    def hand_edits(self) -> HandEdits:
        return self.request.hand_edits() if self.request else HandEdits()

    def listed(self) -> tuple[Self, list[Entry]]:
        """As `unedited_listing`, and each entry has what `--drop-episodes`, `--cut` and `--marks` do to it."""
        dataset, entries = self.unedited_listing()
        return dataset, dataset.edited(entries, dataset.contents)

    def edited(self, listing: list[Entry], identify: Identify) -> list[Entry]:
        """The listing with its hand edits. Marks match by content, which `identify` gives for the entries."""
        if not (asked := self.hand_edits):
            return listing
        return edited(asked, listing, (one for one in listing if not self.selection.reason_to_skip(one)), identify)

    def contents(self, entries: Iterable[Entry]) -> dict[str, Content]:
        """The content of each entry that can be read, by id."""
        return {one.entry.id: one.content for one in self.read(entries, len, with_content=True) if one.content}

    @explaining_os_errors()
    def unedited_listing(self, *, may_be_empty: bool = False) -> tuple[Self, list[Entry]]:
        """A copy whose patterns are resolved against the entries' names, and the entries. It reads no episode."""
        place = self.source.info().place
        entries = [entry if entry.input else replace(entry, input=place) for entry in self.source.entries()]
        if not (entries or may_be_empty):
            raise ConversionError(f"{place} holds no episodes; expected {expected_files(self.source)}")
        entries = entries if self._chosen is None else _sliced(entries, self._chosen)
        for name in PATTERNS:
            require_lists(name, getattr(self.source.options, name), entries)
        return replace(self, selection=Selection(self.source.options, self.source.root, entries)), entries

    def transformed(self, episode: Episode) -> Iterator[Episode]:
        """The steps, applied to an episode that `read` has selected."""
        return apply_all(self.bound_steps, [episode])

    def results(self, entries: Iterable[Entry], *, with_content: bool = False) -> Iterator[Reading[list[Episode]]]:
        """What the steps make of each entry."""
        return self.read(entries, lambda episode: list(self.transformed(episode)), with_content=with_content)

    def kept(self, listed: "Dataset", entries: Iterable[Entry], results: Results) -> Iterator[Reading[Any]]:
        """The readings of `listed` that give episodes. Warns of faults, and sets `failed` and `filtered`."""
        if listed.info.refusal:
            raise ConversionError(listed.info.refusal)
        doubts = list(listed.diagnostics.warnings)
        if isinstance(entries, list):
            idle = listed.selection.idle_patterns({entry.id: entry.path for entry in entries})
            doubts += [warning for warning in idle if "that was read" not in warning]
        for warning in doubts:
            warn_user(warning)
        failed, filtered, counters = list[Failure](), Counter[str](), []
        vars(self).update(failed=failed, filtered=filtered)
        for reading in listed.readings(entries, results):
            counters.append(reading.counters)
            if reading.failure:
                failed.append(reading.failure)
                warn_user(f"{reading.failure.source} failed: {reading.failure.reason}")
            elif reading.filtered:
                filtered[reading.filtered] += 1
            else:
                yield reading
        for warning in unmatched(listed.diagnostics.entries, counters):
            warn_user(warning)

    def readings(self, entries: Iterable[Entry], results: Results | None = None) -> Iterator[Reading[Any]]:
        """What becomes of each entry, as far as `--limit` lets them be looked at."""
        results = results or self.results
        skipped: list[Reading[Any]] = []

        def chosen() -> Iterator[Entry]:
            for entry in entries:
                if reason := self.selection.reason_to_skip(entry):
                    skipped.append(Reading(entry, filtered=reason))
                else:
                    yield entry

        wanted: Iterable[Entry] = chosen()
        if self.selection.takes_one_side:
            self.require_two_takes(wanted := list(wanted))
            reasons = self.other_side(wanted, results)
            skipped += [Reading(entry, filtered=reasons[entry.id]) for entry in wanted if entry.id in reasons]
            wanted = [entry for entry in wanted if entry.id not in reasons]
        rounds, quota = Rounds(wanted, self.options.limit), Quota(self.options.max_per_task)
        for some in rounds:
            for reading in results(some):
                if reading.value and not quota.admits(reading.value[0].task):
                    reading.value, reading.filtered = None, BEYOND_QUOTA
                rounds.kept += bool(reading.value)
                yield reading
        yield from skipped

    def require_two_takes(self, entries: Sequence[Entry]) -> None:
        """Refuses `--val-fraction` where the listing already shows that one side would be empty."""
        if not self.options.val_fraction:
            return
        takes = {take_of(entry.identity) if entry.identity else entry.id for entry in entries}
        are_parts = self.info.history.is_cut or any(entry.identity not in (None, "", *takes) for entry in entries[:1])
        if len(takes) == 1 and are_parts:
            raise one_take(self.info.place)

    def other_side(self, entries: Sequence[Entry], results: Results | None = None) -> dict[str, str]:
        """By id, why each entry is left out that `--val-fraction` puts in another split than `--split` takes."""
        sides = self.sides(entries, results or self.results) if self.selection.takes_one_side else {}
        leave = self.selection.reason_to_leave_side
        return {name: why for name, side in sides.items() if (why := side if side == BEYOND_QUOTA else leave(side))}

    def sides(self, entries: Sequence[Entry], results: Results) -> dict[str, str]:
        """The split, or `BEYOND_QUOTA`, of each entry that gives episodes, by id, as a first run would assign it."""
        quota, identities = Quota(self.options.max_per_task), {}
        for one in results(entries, with_content=True):
            if one.content and one.value:
                identities[one.entry.id] = one.content.identity if quota.admits(one.value[0].task) else None
        candidates = {name: Candidate(identity) for name, identity in identities.items() if identity}
        sides = zip(candidates, Sides(self.options.val_fraction).assign(list(candidates.values())), strict=True)
        return dict.fromkeys(identities, BEYOND_QUOTA) | dict(sides)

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
                        reading.failure = failure_of(entry, reading.cause, error)
                    yield reading

    def _read_one(self, read: Reader, reading: Reading[T], use: Callable[[Episode], T], with_content: bool) -> None:
        entry, digest = reading.entry, None
        try:
            reading.recorded = as_episode_of(entry, read(entry))
            reading.path = path = reading.recorded.source
            if self.selection.is_excluded(entry.id, path):
                if with_content and self.selection.is_unwanted(entry.id, path):  # so that it stays out under any name
                    with suppress(BadEpisode):
                        digest = ContentDigest(*self.choose_cameras(reading.recorded))
                raise Filtered(EXCLUDED)
            (reading.episode,) = self.choose_cameras(reading.recorded)
            reading.counters = reading.episode.counters
            if entry.by_hand:
                reading.episode = replace(reading.episode, by_hand=entry.by_hand)
            digest = ContentDigest(reading.episode) if with_content else None
            value = use(digest.episode if digest else reading.episode)
        except Filtered as reason:
            value, reading.filtered = None, str(reason)
        reading.content, reading.value = digest.result(entry.identity) if digest else None, value

    def _cause_in(self, file: str, error: Exception) -> str:
        cause = cause_of(error)
        return POINTER if is_lfs_pointer(self.source.path_of(file)) else cause


def _sliced(entries: list[Entry], chosen: Mapping[str, str]) -> list[Entry]:
    """The chosen entries, and then the rest as absent ones, so that numbers and patterns keep their meaning."""
    own = {entry.id: replace(entry, split=chosen[entry.id]) for entry in entries if entry.id in chosen}
    others = [replace(entry, absent=NOT_IN_SLICE) for entry in entries if entry.id not in chosen]
    return [*(own[name] for name in chosen if name in own), *others]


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


def place_of(entry: Entry) -> str:
    """How to find an episode in its file."""
    usual = "" if entry.id == entry.file else f"episode {entry.item}"
    return usual if entry.place is None else entry.place


def failure_of(entry: Entry, cause: str, error: Exception | None = None) -> Failure:
    reason = f"{place}: {cause}" if (place := place_of(entry)) else cause
    return Failure(entry.file, reason, is_unlike_most=isinstance(error, UnlikeMost))


def for_users(episode: Episode, info: Info) -> Episode:
    """An episode that has passed a dataset's steps, as users' code gets it: with its rate, legends and colours."""
    return replace(_with_known_colours(episode, info), fps=episode.fps or info.fps, legends=legends_of(episode, info))


def _with_known_colours(episode: Episode, info: Info) -> Episode:
    """Users' code may need only the numbers: a picture whose colours are unknown fails when it is read."""
    if not info.facts.lacks_jpeg_order:
        return episode
    cause = f"nothing in {info.place} says whether red and blue are swapped; pass --jpeg-order rgb or bgr (jpeg_order)"
    unknown = {
        key: Camera.unreadable(one.name, one.frame_shape, one.dtype, len(one), cause)
        for key, one in episode.cameras.items()
        if one.frame_shape[2] >= 3
    }
    return replace(episode, cameras={**episode.cameras, **unknown})


def cause_of(error: Exception) -> str:
    """The error as the cause of an episode's failure. An error that is no fault of one episode is raised again."""
    if isinstance(error, BadEpisode):
        return str(error)
    if isinstance(error, ConversionError | ImportError):
        raise error
    if isinstance(error, OSError) and error.errno:
        if error.errno in _DISK_TROUBLE:
            raise error
        return f"cannot be read ({error.strerror})"
    return f"cannot be converted ({type(error).__name__}: {' '.join(str(error).split())})"
