"""An input format: how its files are recognised, which episodes they hold, and how one is read."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

from robo_datasets.core.episode import Episode
from robo_datasets.core.info import Info
from robo_datasets.core.problems import Problems
from robo_datasets.core.transform import Transform
from robo_datasets.io.storage.paths import AnyPath, as_input, as_path, stamp, walk
from robo_datasets.options import SIDE_FILES, InputOptions

_DATASET_MARKERS = {"/meta/info.json": "LeRobot", "/dataset_info.json": "RLDS"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    """One episode of an input, as far as it is known without reading it.

    Attributes:
        id: Unique in the input. The file's path, or `FILE#ITEM` where a file holds several.
        file: Relative to the input's folder.
        number: Its place among all of the input's episodes.
        stamp: JSON values that change whenever the episode may have, such as `Source.stamp(file)`.
        item: Its place in its file.
        items_in_file: How many that file holds.
        split: The split that it belongs to.
        size: In bytes, roughly.
        path: The recording's path, if the listing tells it.
        absent: Why there is nothing to read, if so.
        shelf: In an output: a folder that keeps it apart from an earlier episode of the same name.
        identity: That of its first recording, if the input has stored it, as our exports do.
        input: The folder that it belongs to. A `Dataset` fills it in.
        edits: In a merge: a digest of what is done to that input alone, if anything is.
        result: In a job: a digest of what the user's functions make of it now, if there are any.
        status_changed: In a job: when its file's status last changed, which no copy can preserve. 0 in a bucket.
        payload: Whatever else its reader needs. It goes to the worker, and is not stored.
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
    status_changed: int = 0
    payload: Any = field(default=None, compare=False, repr=False)


Reader = Callable[[Entry], Episode]


def datasets_among(root: AnyPath, files: Iterable[str]) -> dict[AnyPath, str]:
    """The format of each dataset below a folder, by its path."""
    found = {}
    for file in files:
        for marker, name in _DATASET_MARKERS.items():
            if f"/{file}".endswith(marker):
                found[root / f"/{file}".removesuffix(marker).removeprefix("/")] = name
    return found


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

    # The rest is for the formats of this package.
    takes: tuple[str, ...] = ()  # the options that not every source has
    usual_columns: ClassVar[frozenset[str] | None] = None
    loads_whole_files: ClassVar[bool] = False  # so the episodes of one file are best read together
    has_numbers_apart: bool = False  # an episode's can be read without its pictures
    rules_may_repeat: ClassVar[bool] = False  # they also serve a dataset that was built from this format
    is_stream: bool = False  # listing reads its episodes, and only this machine has them
    relative_actions: bool | None = None  # see `Info`
    states_rate: bool = True  # false if its `fps` is only the usual one
    arguments: Sequence[str] = ()  # that give it to a command, if Python has put it together of such
    is_general: ClassVar[bool] = False  # it reads what a profile uses, and its input may be a single recording
    applies_edits: ClassVar[bool] = False  # its rules have the choices, filters and edits of its options

    def __init__(self, root: AnyPath, options: InputOptions) -> None:
        self.root, self.given_options = as_input(root.resolve()), options
        # Workers have other working directories.
        paths: dict[str, Any] = {
            name: str(as_path(path).resolve()) for name in SIDE_FILES if (path := getattr(options, name))
        }
        self.options = replace(options, **paths)
        self.neighbours: dict[AnyPath, str] = {}  # the datasets that it passes over, with their formats

    @classmethod
    def may_hold(cls, file: str) -> bool:
        """By its name. Such a file is listed even if it is broken, so that it fails and does not just vanish."""
        return file.lower().endswith(cls.suffixes)

    @classmethod
    def recognises(cls, path: AnyPath) -> bool:
        """Whether a file is of this format, by its content. It may raise for one that is broken."""
        return False

    def read(self, path: AnyPath) -> Episode:
        """The one episode of a file. Raises `BadEpisode`, with the cause, for a fault."""
        raise NotImplementedError(f"{type(self).__name__} needs `read`, or `entries` and `open`")

    def files(self) -> list[str]:
        """Those of this format, at any depth, in natural order."""
        return list(filter(self.may_hold, self.every_file()))

    def every_file(self) -> list[str]:
        found = list(walk(self.root))
        self.neighbours |= datasets_among(self.root, found)
        return found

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

    def info(self) -> Info:
        return Info(
            kind=self.name,
            format=self.name,
            place=str(self.root),
            options=self.options,
            is_optional=self.is_optional,
            fps=self.options.fps or self.fps,
            robot_type=self.robot_type,
            usual_columns=self.usual_columns,
            relative_actions=self.options.actions == "relative" if self.options.actions else self.relative_actions,
            is_users=not type(self).__module__.startswith("robo_datasets."),
        )

    @classmethod
    def expected(cls) -> str:
        """The files that it reads, for the message when there are none."""
        return f"{' or '.join(f'*{suffix}' for suffix in cls.suffixes)} files at some depth"

    @classmethod
    def finds_files(cls) -> bool:
        """Whether its input is loose files, and not a folder that describes itself."""
        return bool(cls.suffixes)

    @staticmethod
    def is_optional(key: str) -> bool:
        return False

    @classmethod
    def rules(cls, options: InputOptions, *, as_builder: bool) -> Sequence[Transform]:
        """Its default transforms, with the general filters in their place; none if those are all.

        A build and a video export may leave out more than others do, which is what `as_builder` asks for.
        """
        return ()

    def default_transforms(self, *, as_builder: bool) -> Sequence[Transform]:
        return self.rules(self.options, as_builder=as_builder)

    def with_edit(self, edit: Transform) -> "Self | None":
        """If it `applies_edits`: itself with a further one."""
        return None

    def own_profile(self) -> Transform | None:
        """The edit that stands for `--profile` on every command, if it has read that itself."""
        return None

    def with_every_field(self) -> Self:
        """Itself, reading also what its profile does not use."""
        return self

    def offered(self) -> Mapping[str, str]:
        """A description of each series that a profile can choose, if its episodes do not show them all."""
        return {}

    def starting_profile(self) -> Mapping[str, Any] | None:
        return None

    def places(self) -> list[str]:
        """The folders that it reads."""
        return [self.info().place]

    def path_of(self, file: str) -> AnyPath:
        return self.root / file

    def reopened(self, options: InputOptions) -> Self:
        """The folder as it is now."""
        source = type(self)(self.root, options)
        source.neighbours = self.neighbours
        return source

    def check_options(self) -> None:
        """Refuses options that its data does not suit."""

    def idle_options(self) -> Iterator[str]:
        """A warning for each of its own options that does nothing."""
        return iter(())

    def rate_warnings(self) -> Iterator[str]:
        given, stated = self.options.fps, self.fps
        if given and stated and self.states_rate and given != stated and not self.options.resample:
            yield (
                f"--fps {given:g} only labels the steps, which the source states to be at {stated:g} fps. "
                f"To change the rate, use --resample {given:g} instead"
            )

    def disagreements(self) -> list[str]:
        """Between what the input says about itself and its data, which is what counts."""
        return []

    def left_out(self) -> Mapping[str, str]:
        """The fields and files that it does not read from any episode, each with the reason."""
        return {}

    def cross_check(self, entries: Sequence[Entry], problems: Problems) -> None:
        """Compares what it reads with the files, in a plainer way that shares no code with its reader."""

    def applied_options(self) -> dict[str, Any]:
        """Those of the build that made it."""
        return {}

    def stated_steps(self) -> int | None:
        """Of all its episodes, if its metadata tells, and `has_numbers_apart` is false."""
        return None

    def traits(self) -> dict[str, Any]:
        """What an input that is appended to its output must share with it, beside its fields."""
        return {}

    def user_code(self) -> tuple[object, ...]:
        """The functions that its episodes depend on."""
        return ()

    def unit(self, entry: Entry) -> str:
        """Names what must be held whole in order to read this episode."""
        return entry.file if self.loads_whole_files else entry.id

    def locate(self, entry: Entry) -> str:
        """How to find an episode in its file."""
        return "" if entry.id == entry.file else f"episode {entry.item}"

    def attachments(self) -> dict[str, str]:
        """Text files that belong beside the episodes, by relative path."""
        return {}
