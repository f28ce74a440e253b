"""What the job mechanism needs from an output format.

Converting an episode makes *pieces*, files that depend on no other episode. *Outputs*, the files that users get, are
pieces joined without encoding again. A piece that an input holds as it is has no file: it is *borrowed* until it is
packed, and so is copied only once.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import IO, Any, ClassVar, NamedTuple

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode
from robo_datasets.core.failure import Failure
from robo_datasets.core.fields import Fields, are_complete
from robo_datasets.core.info import Info
from robo_datasets.core.quota import NoteTask
from robo_datasets.core.source import Entry
from robo_datasets.core.subject import Subject
from robo_datasets.core.transform import Settled, Transform
from robo_datasets.extras import extras_of
from robo_datasets.io.storage.paths import AnyPath, Version, version_of
from robo_datasets.jobs.keys import digest
from robo_datasets.jobs.summary import Summary
from robo_datasets.options import InputOptions


class Borrowed(NamedTuple):
    """Where in an input file a piece lies. `start` is as in `Span`."""

    path: str
    version: Version  # from before it was read
    start: int

    @classmethod
    def of(cls, path: Path, start: int) -> "Borrowed":
        return cls(str(path.absolute()), version_of(path), start)

    def is_unchanged(self) -> bool:
        return version_of(Path(self.path)) == self.version


@dataclass(frozen=True, slots=True)
class Piece:
    key: str
    size: int
    steps: int
    borrowed: Borrowed | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Span:
    """Where a piece is now: alone in a file, or inside an output. `start` is in its packer's units."""

    path: AnyPath
    start: int
    piece: Piece


class Packer(ABC):
    """Joins pieces into an output. A frozen dataclass: its name and its fields are part of stored keys."""

    keeps_pieces: ClassVar[bool] = True  # whether `pack` can take a piece out of an output again

    @abstractmethod
    def extent(self, piece: Piece) -> int:
        """How far the piece moves the `start` of the next."""

    @abstractmethod
    def pack(self, spans: Sequence[Span], path: Path) -> None: ...


@dataclass(frozen=True)
class Concatenate(Packer):
    def extent(self, piece: Piece) -> int:
        return piece.size

    def pack(self, spans: Sequence[Span], path: Path) -> None:
        with path.open("wb", buffering=0) as out:
            for span in spans:
                with span.path.open("rb") as file:
                    _copy(file, span.start, span.piece.size, out)


def _copy(file: IO[bytes], start: int, size: int, out: IO[bytes]) -> None:
    while size:
        try:  # within the kernel, or on the file server
            copied = os.copy_file_range(file.fileno(), out.fileno(), size, start)
        except (AttributeError, OSError):
            copied = 0
        if not copied:
            file.seek(start)
            copied = out.write(file.read(min(size, 1 << 20)))
        if not copied:
            raise OSError(f"{file.name} is shorter than it was")
        start, size = start + copied, size - copied


@dataclass(frozen=True)
class Output:
    path: str  # relative to OUT
    pieces: tuple[Piece, ...]
    packer: Packer = Concatenate()

    def starts(self) -> Iterator[tuple[Piece, int]]:
        """The pieces that can be taken out again, each with its place."""
        pieces = self.pieces if self.packer.keeps_pieces else ()
        return zip(pieces, accumulate(map(self.packer.extent, pieces), initial=0), strict=False)

    @cached_property
    def key(self) -> str:
        """Stands for the content. A piece that is an output as it is keeps its key, and is only renamed."""
        if len(self.pieces) == 1 and self.packer == Concatenate():
            return self.pieces[0].key
        return digest(type(self.packer).__name__, vars(self.packer), [(piece.key, piece.size) for piece in self.pieces])


@dataclass(frozen=True, slots=True)
class Written:
    """One converted episode."""

    steps: int
    pieces: tuple[Piece, ...]
    facts: dict[str, Any]  # JSON: what the target needs to know in order to finish


class Stage:
    """Collects the pieces of one source episode."""

    def __init__(self, create: Callable[[str], AbstractContextManager[Path]], key: str) -> None:
        """`create` gives the file to write for a key."""
        self._create = create
        self._key = key
        self._count = 0
        self._made: list[Piece] = []

    def _next_key(self) -> str:
        self._count += 1
        return f"{self._key}-{self._count - 1}"

    @contextmanager
    def piece(self) -> Iterator[Path]:
        with self._create(key := self._next_key()) as path:
            yield path
            self._made.append(Piece(key, path.stat().st_size, 0))

    def borrow(self, place: Borrowed, size: int) -> None:
        """Adds a piece that stays in its input. Its packer must read it from there, and keep its pieces."""
        self._made.append(Piece(self._next_key(), size, 0, place))

    def take_pieces(self, steps: int) -> tuple[Piece, ...]:
        """The pieces made since the last call."""
        pieces = tuple(Piece(one.key, one.size, steps, one.borrowed) for one in self._made)
        self._made = []
        return pieces

    def written(self, steps: int, **facts: Any) -> Written:
        """Closes an episode, which owns the pieces made since the last one."""
        return Written(steps, self.take_pieces(steps), facts)


PART_NAME = "part_name"  # among the facts of a part: what its id has beyond its recording's


def naming_part(written: Written, name: str, recorded: Episode) -> Written:
    """`name` is the id of the converted episode."""
    suffix = name.removeprefix(recorded.id)
    return replace(written, facts=written.facts | {PART_NAME: suffix}) if suffix else written


def identity_of(entry: Entry, written: Written) -> str:
    """An episode's identity as an output stores it; empty if it is not known."""
    return f"{entry.identity}{written.facts.get(PART_NAME, '')}" if entry.identity else ""


Converted = Sequence[tuple[Entry, Written]]  # in the order of the result


def uncut_numbers(episodes: Converted) -> list[int]:
    """The input's numbers of the episodes that are not cut by hand. What it says of a cut one may no longer hold."""
    return [entry.number for entry, _ in episodes if not entry.cut]


@dataclass(frozen=True)
class Outcome:
    episodes: Converted
    outputs: Sequence[Output]
    summary: Summary
    spans: Mapping[Piece, Span]  # where to read each piece back
    attachments: Mapping[str, str]  # the inputs' text files that belong beside the episodes, by path
    settings: Mapping[str, Any]  # all of the job's
    paths: Sequence[str]  # of the recording of each of `episodes`
    subjects: Sequence[Subject]  # of the recording of each of `episodes`
    failed: Sequence[tuple[Entry, Failure]]
    corrections: Mapping[str, str]  # the new task, by each recorded one that task edits have left in no episode


# Videos that only try an export out, or are never written, need some rate too.
STAND_IN_FPS = 10.0


class Target(ABC):
    """Writes one format. `info` describes the episodes that it will get, with their common fields if it needs them.

    `convert` runs in the workers; everything else runs in the process that was started.
    """

    command: str
    marker: str | None = None  # the file that says that the result is complete
    keeps_attachments = False
    holds_actions = True  # so that a policy may be trained on it
    can_reword = False  # it has `stored_wording` and `reworded`; or else a correction converts episodes again
    needs_paths = False  # it reads `Outcome.paths`, which receipts of state format 1 lack
    compared_as: Packer | None = None  # takes from a piece what two equal conversions share, if not all its bytes
    task_table_place: str | None = None  # where it keeps the input's task table
    # Readers take any file in these folders that has such a suffix for part of the dataset.
    data_folders: tuple[str, ...] = ()
    data_suffixes: tuple[str, ...] = ()
    embedding_files = ""  # a glob for the files that a trainer makes of a sidecar's texts, and puts beside it
    cached_statistics: tuple[str, ...] = ()  # globs for the files that trainers compute once, and keep in the result
    # Its own files that a trainer computes again and replaces, each with a test for the trainer's version.
    recomputed_files: ClassVar[Mapping[str, Callable[[bytes], bool]]] = {}

    def __init__(self, info: Info, inputs: InputOptions) -> None:
        self.info, self.inputs = info, inputs

    @property
    def fps(self) -> float | None:
        return self.info.fps

    def settings(self) -> dict[str, Any]:
        """Its own options that change the output, as JSON, by field name."""
        return {}

    def idle_options(self) -> Iterator[str]:
        """A warning for each option that does nothing in this format."""
        return iter(())

    def was_made_alike(self, out: AnyPath) -> bool:
        """Whether the result in `out`, whose state does not tell, has the fields that this would give it."""
        return True

    @abstractmethod
    def convert(self, episode: Episode, stage: Stage, steps: Sequence[Transform]) -> Iterator[Written]:
        """Applies the steps, and writes the pieces of each episode that comes of it."""

    @abstractmethod
    def arrange(self, episodes: Converted) -> list[Output]:
        """Names the files of the result, and the pieces in each."""

    @abstractmethod
    def write_metadata(self, outcome: Outcome, folder: Path) -> None:
        """Writes the target's own files below `folder`, which stands for OUT."""

    def stored_wording(self, written: Written, spans: Sequence[Span]) -> Episode:
        """The tasks that a converted episode has, for one whose receipt does not tell. `spans` has its pieces."""
        raise NotImplementedError

    def reworded(self, written: Written, spans: Sequence[Span], wording: Episode, stage: Stage) -> Written:
        """A converted episode with other tasks. Runs in a worker, and encodes nothing."""
        raise NotImplementedError

    def alone(self, written: Written) -> list[Output]:
        """Each piece of an episode as a file of its own, with no path."""
        return [Output("", (piece,)) for piece in written.pieces]

    def split_of(self, entry: Entry, written: Written) -> str:
        return entry.split

    @property
    def needs_splits_together(self) -> bool:
        """Whether the episodes that `--val-fraction` holds out must follow all the others."""
        return False

    @property
    def keeps_val_apart(self) -> bool:
        """Whether the held-out episodes are a dataset of their own, since its trainers take all that they find."""
        return False

    def numbers(self, episodes: Converted) -> list[int]:
        """The numbers by which readers know the episodes; none if they go by name."""
        return []

    def attachments(self, of_source: Callable[[], dict[str, str]]) -> dict[str, str]:
        """The texts that it will need beside the episodes, by path. They are kept for as long as those are."""
        return of_source() if self.keeps_attachments else {}

    def extras_left_out(self) -> Iterator[str]:
        """A warning for what the input has beside its episodes, and the result does not."""
        if names := extras_of(self.info).file_names:
            yield f"{', '.join(names)} left out: only a LeRobot export can hold such files"
        if columns := [label.name for label in self.info.labels.values() if label.indexes_tasks]:
            place = f"{self.task_table_place} has" if self.task_table_place else "is left out"
            yield f"{', '.join(columns)}: the values are indices into the input's task table, which {place}"

    def suspects(self, episodes: Converted, failed: Sequence[Entry]) -> int | None:
        """How many episodes have a finding, if it looks for any."""
        return None

    def warnings(self, episodes: Converted, attachments: Mapping[str, str]) -> Iterator[str]:
        """Warnings about the result as a whole."""
        return iter(())


class Trainer(ABC):
    """The files with which a program trains on a result. When it is made, it refuses fields that do not suit that.

    Attributes:
        notes: What it has derived from the data.
        warnings: What the user must know before converting.
    """

    def __init__(self) -> None:
        self.notes: list[str] = []
        self.warnings: list[str] = []

    @abstractmethod
    def files(self, outcome: Outcome, metadata: Path) -> Mapping[str, str]:
        """The text of each file, by its path in OUT. `metadata` is a folder with the target's own files.

        No file holds the path of OUT, so that OUT can be moved.
        """

    @abstractmethod
    def next_command(self, out: AnyPath) -> str: ...

    def foresee(self, dataset: Dataset, entries: Sequence[Entry]) -> Iterator[str]:
        """Warnings about the episodes that are to be converted, or their refusal."""
        return iter(())

    def doubts(self, episodes: Converted, splits: Mapping[str, int]) -> Iterator[str]:
        """Warnings about training on the result as a whole."""
        return iter(())


@dataclass(frozen=True)
class Plan:
    """A dataset on its way into one format."""

    dataset: Dataset
    make_target: Callable[[Info, InputOptions], Target]
    finishing: tuple[Transform, ...] = ()  # applied last, when the common fields are known
    needs_common_fields: bool = False
    needs_facts: tuple[str, ...] = ()
    default_split: str | None = None
    limits_each_split: bool = False
    warnings: Sequence[str] = ()
    make_trainer: Callable[[Info, Mapping[str, str]], Trainer] | None = None  # of the final info and the attachments
    foresee: Callable[[Info, Sequence[Entry]], Iterable[str]] = lambda info, entries: ()  # warnings, before converting

    @property
    def needs_survey(self) -> bool:
        """A user's code is held to common fields in any format, since episodes that differ are then a fault."""
        info = self.dataset.info
        return (self.needs_common_fields or info.is_users) and not are_complete(info.fields)

    def finished(self, fields: Fields | None = None, metadata: Fields | None = None) -> Dataset:
        """The dataset with its last transforms, and with the fields that a survey found, if there was one."""
        settled = [Settled(fields, metadata or {})] if fields else []
        noting = [NoteTask()] if self.dataset.options.max_per_task else []
        return self.dataset.then(*settled, *self.finishing, *noting)

    def target(self, finished: Dataset) -> Target:
        return self.make_target(finished.info, finished.options)
