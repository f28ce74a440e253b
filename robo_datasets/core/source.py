"""An input format: how its files are recognised, which episodes they hold, and how one is read."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple, Self

from robo_datasets.core.episode import Episode
from robo_datasets.core.facts import Fact, Facts, Origin, known_spaces, rate
from robo_datasets.core.hand_edit import HandEdit
from robo_datasets.core.info import Info, nothing_is_optional
from robo_datasets.core.problems import Problems
from robo_datasets.core.profile import ParsedProfile
from robo_datasets.core.space import Space
from robo_datasets.core.transform import Transform
from robo_datasets.io.storage.markers import datasets_among, outside_hdf5_exports
from robo_datasets.io.storage.paths import AnyPath, as_input, as_path, stamp, walk
from robo_datasets.options import SIDE_FILES, InputOptions


class Leeway(Enum):
    """How far two readings of one recording may differ in their steps."""

    NONE = auto()
    LAST_STEP = auto()  # an observation that no action follows is left out, if the actions are read
    ALL_STEPS = auto()  # they are a grid of times


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    """One episode of an input, as far as it is known without reading it.

    Attributes:
        id: Unique in the input. The file's path, or `FILE#ITEM` where a file holds several.
        file: Relative to the input's folder.
        number: Its place among all of the input's episodes.
        stamp: JSON values that change whenever the episode may have, such as `Source.stamp(file)`.
        item: Its place in its file.
        items_in_file: The number of episodes in that file.
        split: The split that it belongs to.
        size: In bytes, roughly.
        path: The recording's path, if the listing tells it.
        absent: Why there is nothing to read, if so.
        shelf: In an output: a folder that keeps it apart from an earlier episode of the same name.
        identity: That of its first recording, if the input has stored it, as our exports do.
        input: The folder that it belongs to. A `Dataset` fills it in.
        edits: In a merge: a digest of what is done to that input alone, if anything is.
        result: In a job: a digest of what the user's functions make of it now, if there are any. Or else a mark
            that an earlier release misread it, or the steps that only a marked task keeps from being filtered.
        cut: The ranges that are kept of it by hand, if it is not kept whole.
        status_changed: In a job: when its file's status last changed, which no copy can preserve. 0 in a bucket.
        place: How to find it in its file, if not as `episode ITEM`.
        is_read_with_file: Whether its whole file must be loaded for it, so that the file's episodes go together.
        leeway: Which of its steps a profile or a rate can change.
        by_hand: What `--drop-episodes`, `--cut` and `--marks` do to it. A `Dataset` fills it in, and `cut`.
        payload: Whatever else its reader needs. It goes to the worker. These last five are not stored.
    """

    id: str
    file: str
    number: int
    stamp: tuple[Any, ...]
    item: int = 0
    items_in_file: int = 1
    split: str = "train"
    size: int = 0
    path: str | None = None
    absent: str | None = None
    shelf: str = ""
    identity: str | None = None
    input: str = ""
    edits: str = ""
    result: str = ""
    cut: str = ""
    status_changed: int = 0
    place: str | None = field(default=None, compare=False, repr=False)
    is_read_with_file: bool = field(default=False, compare=False, repr=False)
    leeway: Leeway = field(default=Leeway.NONE, compare=False, repr=False)
    by_hand: HandEdit | None = field(default=None, compare=False, repr=False)
    payload: Any = field(default=None, compare=False, repr=False)

    @property
    def unit(self) -> str:
        """Names what must be held whole in order to read this episode."""
        return self.file if self.is_read_with_file else self.id


Reader = Callable[[Entry], Episode]


@dataclass(frozen=True)
class Format:
    """The conventions of one of this package's formats. A dataset that is built from it keeps them.

    Attributes:
        expected: The files that it reads, for the message when there are none. By default, by their suffixes.
        takes: The options that not every source has.
        rules: Makes its default steps of the options. A builder may leave out more than an export does.
        rules_may_repeat: Whether those also serve a dataset that was built from it.
        is_optional: See `Info`, which also describes `usual_columns` and `profile`.
        actions: Whether its specification says that actions are absolute or relative.
        spaces: What its specification says of the values of its fields, by key.
        offers_series: Whether it reads only what a profile uses. Its input may then be a single recording.
        has_numbers_apart: Whether an episode's numbers can be read without its pictures.
        can_seek_pictures: Whether training can read one picture in reasonable time, or the index can copy them.
        is_stream: Whether listing reads its episodes, which only this machine then has.
    """

    expected: str = ""
    takes: tuple[str, ...] = ()
    rules: Callable[[InputOptions, bool], Transform] | None = None
    rules_may_repeat: bool = False
    is_optional: Callable[[str], bool] = nothing_is_optional
    usual_columns: frozenset[str] | None = None
    profile: ParsedProfile | None = None
    actions: Fact[str] = Fact()
    spaces: Mapping[str, Space] = field(default_factory=dict, hash=False)
    offers_series: bool = False
    has_numbers_apart: bool = False
    can_seek_pictures: bool = True
    is_stream: bool = False


@dataclass(frozen=True)
class Description:
    """What a source tells of its input beside the fields and the facts.

    Attributes:
        places: The folders that it reads.
        warnings: One for each of its own options that does nothing.
        disagreements: Between what the input says about itself and its data, which is what counts.
        left_out: The fields and files that it does not read from any episode, each with the reason.
        series: All that a profile can choose from, if its episodes do not show them all.
        starting_profile: A suggested profile, for a person to check.
        build_options: The options with which this dataset was built.
        steps: The total number of steps, if its metadata states that.
        must_share: What an input that is appended to its output must have too, beside its fields.
        functions: The user's functions that its episodes depend on.
        attachments: Reads the text files that belong beside the episodes, by relative path.
        cross_check: Compares episodes with the files, in a plainer way that shares no code with the reader.
    """

    places: Sequence[str]
    warnings: Sequence[str] = ()
    disagreements: Sequence[str] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)
    series: Mapping[str, str] = field(default_factory=dict)
    starting_profile: Mapping[str, Any] | None = None
    build_options: Mapping[str, Any] = field(default_factory=dict)
    steps: int | None = None
    must_share: Mapping[str, Any] = field(default_factory=dict)
    functions: tuple[object, ...] = ()
    attachments: Callable[[], dict[str, str]] = dict
    cross_check: Callable[[Sequence[Entry], Problems], None] | None = None


class Wanted(NamedTuple):
    """What a source that `offers_series` is to read."""

    profile: str | Mapping[str, Any] | None = None  # as `--profile` takes it, or its content
    size: tuple[int, int] | None = None  # to which all pictures will be scaled, so that theirs may differ
    every_field: bool = False  # also the series that the profile does not use


class Source:
    """The reader of one folder in one format. It is sent to the workers, so it holds no open file.

    A format with one episode a file sets `name` and `suffixes`, and has `recognises` and `read`.
    One with several has `entries` and `open` in place of `read`.

    Attributes:
        name: The format's name.
        suffixes: How the names of its files end, in lower case.
        version: Raise it when the same files would give other episodes, so that they are converted again.
        fps: The rate at which steps are recorded, if it is known.
        robot_type: The robot's name, if it is known.
        root: The folder, a `pathlib.Path` or a path in a bucket. Both have `/`, `open("rb")` and `read_bytes()`.
    """

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]] = ()
    version: ClassVar[int] = 1
    fps: float | None = None
    robot_type: str | None = None

    format = Format()

    def __init__(self, root: AnyPath, options: InputOptions) -> None:
        self.root = as_input(root.resolve())
        self.options = with_whole_paths(options)
        self.neighbours: dict[AnyPath, str] = {}  # the datasets that it passes over, with their formats
        self.unread_footage: Sequence[str] = ()  # the videos and pictures beside its recordings

    @classmethod
    def may_hold(cls, file: str) -> bool:
        """Whether a file's name suits the format. Even a broken one is then listed, so that it fails visibly."""
        return file.lower().endswith(cls.suffixes)

    @classmethod
    def recognises(cls, path: AnyPath) -> bool:
        """Whether a file is of this format, by its content. It may raise for one that is broken."""
        return False

    def read(self, path: AnyPath) -> Episode:
        """The one episode of a file. Raises `BadEpisode`, with the cause, for a fault."""
        raise NotImplementedError(f"{type(self).__name__} needs `read`, or `entries` and `open`")

    def files(self) -> list[str]:
        """The files of this format, at any depth, in natural order."""
        return list(filter(self.may_hold, self._walk()))

    def _walk(self) -> list[str]:
        found = outside_hdf5_exports(list(walk(self.root)))
        self.neighbours |= {path: name for path, name in datasets_among(self.root, found).items() if path != self.root}
        return found

    def path_of(self, file: str) -> AnyPath:
        return self.root / file

    def paths_of(self, entry: Entry) -> Iterable[AnyPath]:
        """The files and folders that hold its numbers and pictures."""
        return [self.path_of(entry.file)]

    def stamp(self, file: str) -> tuple[int, int | str]:
        """A file's size and time of change."""
        return stamp(self.root / file)

    def entries(self) -> Iterable[Entry]:
        """Every episode, in order."""
        for number, file in enumerate(self.files()):
            stamps = self.stamp(file)
            yield Entry(id=file, file=file, number=number, stamp=stamps, size=stamps[0], path=file)

    @contextmanager
    def open(self, file: str) -> Iterator[Reader]:
        """A function that reads one of this file's episodes. Their cameras must work after the context has ended."""
        yield lambda _: self.read(self.root / file)

    def narrowed(self, wanted: Wanted) -> Self:
        """A source that opens only the wanted fields, if its format has a choice."""
        return self

    def info(self) -> Info:
        facts = Facts(
            fps=rate(self.fps, Origin.STATED),
            actions=self.format.actions,
            robot=Fact(self.robot_type, Origin.STATED),
            spaces=known_spaces(self.format.spaces),
        )
        return Info(
            kind=self.name,
            format=self.name,
            place=str(self.root),
            facts=facts,
            is_optional=self.format.is_optional,
            usual_columns=self.format.usual_columns,
            profile=self.format.profile,
            is_users=not type(self).__module__.startswith("robo_datasets."),
        )

    def describe(self) -> Description:
        return Description([self.info().place])


Opener = Callable[[InputOptions], Source]  # reads an input as it is then


def input_name(place: str) -> str:
    """The name of an input's last folder, not counting a build's version and default config."""
    return re.sub(r"(/default)?/\d+\.\d+\.\d+$", "", place).rstrip("/").rpartition("/")[2]


def expected_files(source: Source | type[Source]) -> str:
    return source.format.expected or f"{' or '.join(f'*{suffix}' for suffix in source.suffixes)} files at some depth"


def with_whole_paths(options: InputOptions) -> InputOptions:
    """The options with absolute paths for their side files, since workers have other working directories."""
    given = {name: getattr(options, name) for name in SIDE_FILES}
    paths: dict[str, Any] = {
        name: str(as_path(one).resolve()) for name, one in given.items() if one and isinstance(one, str)
    }
    return replace(options, **paths)
