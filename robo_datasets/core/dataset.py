"""A source, a selection and one tuple of steps, with the one loop that reads them."""

import errno
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any, Generic, Protocol, Self, TypeVar

from robo_datasets.core.axis_names import legends_of
from robo_datasets.core.cameras import ChooseCameras
from robo_datasets.core.curation import HandEdits, Identify, edited
from robo_datasets.core.effects import unmatched
from robo_datasets.core.episode import Episode
from robo_datasets.core.failure import Failure
from robo_datasets.core.functions import Filter, Map, UsersFunction
from robo_datasets.core.identity import Content, ContentDigest, take_of
from robo_datasets.core.info import Info
from robo_datasets.core.quota import BEYOND_QUOTA, Quota
from robo_datasets.core.selection import EXCLUDED, Rounds, Selection, require_lists
from robo_datasets.core.sides import Candidate, Sides, one_take
from robo_datasets.core.source import Entry, Reader, Source, expected_files
from robo_datasets.core.transform import Diagnostics, Edit, Spec, Transform, apply_all, bind_all
from robo_datasets.errors import BadEpisode, ConversionError, Filtered, explaining_os_errors
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.storage.lfs import POINTER, is_lfs_pointer
from robo_datasets.options import PATTERNS, InputOptions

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


class Asked(Protocol):
    """What was asked for, of which a dataset is compiled. See `robo_datasets.pipeline`."""

    def then(self, step: Transform) -> "Dataset": ...

    def hand_edits(self) -> HandEdits: ...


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
    steps: tuple[Transform, ...] = ()
    request: Asked | None = None
    failed: list[Failure] = field(default_factory=list, init=False)
    filtered: Counter[str] = field(default_factory=Counter, init=False)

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
        """The rate of its steps, if it is known."""
        return self.info.fps

    def __iter__(self) -> Iterator[Episode]:
        self.failed.clear()
        self.filtered.clear()
        is_streamed = self.source.format.is_stream and not self.hand_edits
        dataset, entries = (self, self.source.entries()) if is_streamed else self.listed()
        if dataset.info.refusal:
            raise ConversionError(dataset.info.refusal)
        doubts = list(dataset.diagnostics.warnings)
        if not is_streamed:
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
                yield from (for_users(episode, dataset.info) for episode in reading.value or ())
        for warning in unmatched(dataset.diagnostics.entries, counters):
            warnings.warn(warning, stacklevel=2)

    def __repr__(self) -> str:
        info = self.info
        count = "episodes" if self.source.format.is_stream else f"{len(list(self.source.entries())):,} episodes"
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
        return vars(self) | {"request": None}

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
        """With steps that an output adds for itself."""
        return replace(self, steps=(*self.steps, *steps))

    @property
    def hand_edits(self) -> HandEdits:
        return self.request.hand_edits() if self.request else HandEdits()

    def listed(self, identify: Identify | None = None) -> tuple[Self, list[Entry]]:
        """As `unedited_listing`, and each entry has what `--drop-episodes`, `--cut` and `--marks` do to it.

        Marks go by content, so every episode is then read: by `identify`, or else in this process.
        """
        dataset, entries = self.unedited_listing()
        if not (asked := self.hand_edits):
            return dataset, entries
        wanted = (entry for entry in entries if not dataset.selection.reason_to_skip(entry))
        return dataset, edited(asked, entries, wanted, identify or dataset.contents)

    def contents(self, entries: Iterable[Entry]) -> dict[str, Content]:
        """By id, of those that can be read."""
        return {one.entry.id: one.content for one in self.read(entries, len, with_content=True) if one.content}

    @explaining_os_errors()
    def unedited_listing(self, *, may_be_empty: bool = False) -> tuple[Self, list[Entry]]:
        """Its entries, and itself with its patterns settled by their names. It reads no episode."""
        place = self.source.info().place
        entries = [entry if entry.input else replace(entry, input=place) for entry in self.source.entries()]
        if not (entries or may_be_empty):
            raise ConversionError(f"{place} holds no episodes; expected {expected_files(self.source)}")
        for name in PATTERNS:
            require_lists(name, getattr(self.source.options, name), entries)
        return replace(self, selection=Selection(self.source.options, self.source.root, entries)), entries

    def transformed(self, episode: Episode) -> Iterator[Episode]:
        """The steps, applied to an episode that `read` has selected."""
        return apply_all(self.bound_steps, [episode])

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
            self.require_two_takes(wanted := list(wanted))
            reasons = self.other_side(wanted)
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

    def require_two_takes(self, entries: Sequence[Entry]) -> None:
        """Refuses `--val-fraction` where the listing already shows that one side would be empty."""
        if not self.options.val_fraction:
            return
        takes = {take_of(entry.identity) if entry.identity else entry.id for entry in entries}
        are_parts = self.info.history.is_cut or any(entry.identity not in (None, "", *takes) for entry in entries[:1])
        if len(takes) == 1 and are_parts:
            raise one_take(self.info.place)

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
                        reading.failure = failure_of(entry, reading.cause)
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
            if entry.by_hand:
                reading.episode = replace(reading.episode, by_hand=entry.by_hand)
            digest = ContentDigest(reading.episode) if with_content else None
            value = use(digest.episode if digest else reading.episode)
        except Filtered as reason:
            value, reading.filtered = None, str(reason)
        reading.content, reading.value = digest.result(entry.identity) if digest else None, value

    def _cause_in(self, file: str, error: Exception) -> str:
        cause = _cause(error)
        return POINTER if is_lfs_pointer(self.source.path_of(file)) else cause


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


def failure_of(entry: Entry, cause: str) -> Failure:
    return Failure(entry.file, f"{place}: {cause}" if (place := place_of(entry)) else cause)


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
