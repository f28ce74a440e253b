"""What the job mechanism needs from an input: a list of its episodes, and a way to read each."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby
from typing import Any, TypeVar

import numpy as np

from robo_datasets.core.episode import Episode, short_name
from robo_datasets.core.fields import Fields
from robo_datasets.core.selection import Names, Patterns, expand_lists
from robo_datasets.droid_video import rules as curation
from robo_datasets.droid_video import side_files
from robo_datasets.errors import BadEpisode, ConversionError, Excluded
from robo_datasets.io.storage.paths import AnyPath, as_input, as_path, stamp, walk
from robo_datasets.options import InputOptions, changed_fields, flag
from robo_datasets.transforms.language import filter_by_language_and_success

T = TypeVar("T")

_SIDE_FILES = ("annotations", "keep_ranges")


@dataclass(frozen=True, slots=True)
class Entry:
    """One source episode, as far as it is known without reading it."""

    id: str
    file: str  # relative to the source's folder
    item: int  # its place in that file
    number: int  # its place among all the source's episodes, filtered ones included
    split: str
    stamp: tuple[Any, ...]  # changes whenever the episode may have changed
    size: int  # in bytes, roughly
    path: str | None = None  # the recording's path, if the listing tells it
    absent: str | None = None  # why there is nothing to read
    items_in_file: int = 1
    shelf: str = ""  # in an output: a folder that keeps it apart from an earlier episode of the same name


Reader = Callable[[Entry], Episode]


@dataclass(frozen=True)
class Unopened:
    """Stands for the reading of each episode in a file that cannot be opened."""

    error: Exception

    def __call__(self, *_: object) -> Episode:
        raise self.error


def no_such_cameras(wanted: Iterable[str], found: Iterable[str]) -> str:
    return f"--cameras names {', '.join(wanted)}, but the cameras are {', '.join(found) or 'none'}"


class Source(ABC):
    """Travels to the workers, so it holds no open file and no list of episodes."""

    kind: str  # agilex, bridge, droid or rlds: the fields to expect, whether raw or built
    name = ""  # the dataset's own, by which its Open X-Embodiment row is found
    expected: str  # the files that it reads, for the message when there are none
    usual_fps: float | None = None
    robot_type: str | None = None
    trims = False
    is_cut = False  # its episodes are ranges of steps already
    loads_whole_files = False  # so the episodes of one file are best read together

    def __init__(self, root: AnyPath, options: InputOptions) -> None:
        self.root, self.given_options = as_input(root.resolve()), options
        self.options = replace(options, include=expand_lists(options.include), exclude=expand_lists(options.exclude))
        side_files = {name: str(as_path(path).resolve()) for name in _SIDE_FILES if (path := getattr(options, name))}
        self.options = replace(self.options, **side_files)  # type: ignore[arg-type]  # workers have other folders
        self.understand_patterns(())
        self.neighbours: dict[AnyPath, str] = {}  # the format of each dataset that it passes over, by folder

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "files"}

    @cached_property
    def files(self) -> list[str]:
        """Every file below the folder, in natural order."""
        return list(walk(self.root))

    def understand_patterns(self, entries: Sequence[Entry]) -> None:
        """Settles what each entry of `--include` and `--exclude` means, by the names that the listing has."""
        include, exclude = self.options.include, self.options.exclude
        known = Names(name for entry in entries for name in (entry.id, entry.path or "") if include or exclude)
        self._include, self._exclude = Patterns(include, self.root, known), Patterns(exclude, self.root, known)
        self.options = replace(self.options, include=self._include.understood, exclude=self._exclude.understood)

    @abstractmethod
    def entries(self) -> list[Entry]:
        """Every episode, in source order."""

    @abstractmethod
    def open(self, file: str) -> AbstractContextManager[Reader]:
        """A reader of one file's episodes, whose cameras work until the context ends."""

    def read_each(self, entries: Iterable[Entry]) -> Iterator[tuple[Entry, Callable[[], Episode]]]:
        """Each entry with a function that reads and selects it. Its cameras work until the next is asked for."""
        for file, group in groupby(entries, key=lambda entry: entry.file):
            with ExitStack() as stack:
                try:
                    read = stack.enter_context(self.open(file))
                except Exception as error:
                    read = Unopened(error)
                for entry in group:
                    yield entry, read if isinstance(read, Unopened) else partial(self._read_selected, read, entry)

    def _read_selected(self, read: Reader, entry: Entry) -> Episode:
        return self.select(read(entry))

    def unit(self, entry: Entry) -> str:
        """Names what must be held whole in order to read this episode."""
        return entry.file if self.loads_whole_files else entry.id

    def attachments(self) -> dict[str, str]:
        """Text files that belong beside the episodes, by relative path."""
        return {}

    def declared_fields(self) -> Fields | None:
        """The step fields, if they are known without a look at the episodes."""
        return None

    def traits(self) -> dict[str, Any]:
        """What another input must share with this one, beside its steps' fields, to join it in one dataset."""
        return {"frame rate": self.fps}

    def content_of(self, episode: Episode) -> str:
        """Equal for the same recording, whatever it is called, whenever it was copied and whatever its task says."""
        content = hashlib.blake2b(digest_size=16)
        for _, column in sorted(episode.columns.items()):
            if column.dtype != object:
                content.update(column.tobytes())
        for key in sorted(episode.cameras)[:1]:  # for an arm that stands still
            with suppress(BadEpisode):  # a broken frame that no output uses is no fault
                content.update(np.asarray(next(episode.cameras[key][:1].map(lambda frame: frame))).tobytes())
        return content.hexdigest()

    def is_optional(self, key: str) -> bool:
        """Whether an episode that lacks this field may have it filled in."""
        return False

    def curate(self, episode: Episode, *, as_builder: bool = False) -> Iterator[Episode]:
        """Applies the trim and the filters. `as_builder` adds those that DROID's builder applies unasked."""
        episode = curation.merge_annotations(episode, self.options)
        if as_builder and self.kind == "droid":
            curation.require_captioned_success(episode, self.options)
        filter_by_language_and_success(episode, self.options)
        return curation.split_into_ranges(episode, self.options)

    def side_files(self) -> dict[str, object]:
        """The stamps of the files that options name, by option."""
        annotations, ranges = self.options.annotations, self.options.keep_ranges
        stamps: dict[str, object] = {"annotations": side_files.annotation_stamps(annotations)} if annotations else {}
        return stamps | ({"keep_ranges": stamp(as_path(ranges))} if ranges else {})

    def applied_options(self) -> Mapping[str, Any]:
        """Those of the build that made this source."""
        return {}

    def check_options(self) -> None:
        """Refuses options that would otherwise be ignored, or applied twice."""
        applied = self.applied_options()
        for field, value in changed_fields(self.options).items():
            is_agilex_only = field in ("motion_threshold", "jpeg_order") or (field, self.kind) == ("no_trim", "agilex")
            if is_agilex_only and not self.trims and applied.get(field) != value:
                raise ConversionError(f"{flag(field)} applies to raw AgileX folders, and {self.root} is not one")
            if field in (*_SIDE_FILES, "drop_idle") and self.kind != "droid":
                raise ConversionError(f"{flag(field)} applies to DROID, and {self.root} is not")
            if field in ("keep_ranges", "drop_idle") and self.is_cut:
                raise ConversionError(f"{self.root} was cut into ranges when it was built; drop {flag(field)}")

    def idle_options(self, *, as_builder: bool) -> Iterator[str]:
        """A warning for each option that is harmless here, but does nothing."""
        options = self.options
        for field, opposite in (("keep_failures", "require_success"), ("keep_unlabelled", "require_language")):
            if not getattr(options, field):
                continue
            if getattr(options, opposite):
                yield f"{flag(field)} does nothing beside {flag(opposite)}"
            elif not (as_builder and self.kind == "droid"):
                yield f"{flag(field)} does nothing here: only DROID's build and video export leave such episodes out"
            elif self.applied_options() and not self.applied_options().get(field):
                yield f"{flag(field)} does nothing here: {self.root} was built without it"
        if options.no_trim and self.kind != "agilex":
            yield "--no-trim does nothing here: only AgileX recordings are trimmed"
        if options.no_trim and "motion_threshold" in changed_fields(options):
            yield "--motion-threshold does nothing beside --no-trim"

    def idle_neighbours(self, out: AnyPath | None) -> Iterator[str]:
        """A warning for each dataset that lies among the recordings, but for the job's own output."""
        for path, kind in self.neighbours.items():
            if path != out:
                yield f"the {kind} dataset in {path} is not part of this input; convert it on its own"

    def idle_patterns(self, names: Sequence[str], *, are_all: bool) -> list[str]:
        """A warning for each entry of `--include` and `--exclude` that matches none of the names."""
        what = "no episode" if are_all else "no episode that was read"
        return [
            *self._include.complaints("--include", names, what),
            *self._exclude.complaints("--exclude", names, what),
        ]

    def describe(self, entry: Entry) -> str:
        """How to find an episode in its file."""
        return ""

    @property
    def fps(self) -> float | None:
        return self.options.fps or self.usual_fps

    def is_excluded(self, *names: str) -> bool:
        return self.is_unwanted(*names) or (bool(self._include) and not self._include.match(*names))

    def is_unwanted(self, *names: str) -> bool:
        """Whether `--exclude` names it, rather than `--include` only not."""
        return bool(self._exclude) and self._exclude.match(*names)

    def select(self, episode: Episode) -> Episode:
        """Applies the options that every source takes: paths, cameras and their size."""
        if self.is_excluded(episode.source, episode.id):
            raise Excluded(episode.source)
        cameras = self.chosen_cameras(episode.cameras)
        for name in set(self.options.cameras) - set(map(short_name, cameras)):
            episode.warnings.add(f"--cameras names {name}, which is not recorded")
        if size := self.options.size:
            cameras = {key: camera.resized(*size) for key, camera in cameras.items()}
        return replace(episode, cameras=cameras)

    def as_selected(self, fields: Fields) -> Fields:
        """Declared fields, as `select` leaves them."""
        try:
            cameras = self.chosen_cameras({key: field for key, field in fields.items() if field.is_camera})
        except BadEpisode as error:
            raise ConversionError(str(error)) from None
        if self.options.cameras and not cameras:
            names = [short_name(key) for key, field in fields.items() if field.is_camera]
            raise ConversionError(no_such_cameras(self.options.cameras, names))
        if size := self.options.size:
            cameras = {key: replace(field, shape=(*size, field.shape[2])) for key, field in cameras.items()}
        return {key: cameras.get(key, field) for key, field in fields.items() if key in cameras or not field.is_camera}

    def chosen_cameras(self, cameras: Mapping[str, T]) -> dict[str, T]:
        wanted, names = self.options.cameras, {short_name(key): key for key in sorted(cameras)}
        for name in wanted:
            if name not in names and not self.is_optional(f"observation/{name}"):
                raise BadEpisode(no_such_cameras([name], names))
        return {key: cameras[key] for name, key in names.items() if not wanted or name in wanted}
