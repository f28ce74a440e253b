"""Finds the recordings in a folder of files. Each is one episode."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from posixpath import dirname, join, splitext

from robo_datasets.core.info import Info
from robo_datasets.core.source import Description, Entry
from robo_datasets.extras import Extras
from robo_datasets.io.media.suffixes import PICTURES, VIDEOS
from robo_datasets.io.storage.paths import AnyPath, stamp, walk
from robo_datasets.io.text import some_of
from robo_datasets.jobs.keys import digest
from robo_datasets.options import InputOptions
from robo_datasets.sources.series.folder.contents.reading import SUFFIXES
from robo_datasets.sources.series.folder.finding import Found, find_takes, with_named_pictures
from robo_datasets.sources.series.folder.layouts.recorders import RECORDERS
from robo_datasets.sources.series.folder.recording import FolderRecording
from robo_datasets.sources.series.folder.streams import Kind, Stream
from robo_datasets.sources.series.folder.takes import Take
from robo_datasets.sources.series.recording import Recording
from robo_datasets.sources.series.source import Item, SeriesSource


class FolderSource(SeriesSource):
    """Its `files` are the names of its recordings, most of which are folders."""

    name = "folder"
    suffixes = SUFFIXES
    layouts = tuple(RECORDERS)
    format = replace(
        SeriesSource.format,
        expected="tables, JSON, arrays or pickles with a row for each step, beside any videos or images",
        takes=("jpeg_order",),
    )

    def __init__(self, root: AnyPath, options: InputOptions) -> None:
        super().__init__(root, options)
        self._folder = self.root
        self._found: dict[tuple[str, ...], Found] = {}  # for the latest listing, which its narrowed copies share
        self._takes: dict[str, Take] = {}
        found = Found([], []) if self._only else self._find()
        self._stray_footage = [_described(one) for one in found.strays if one.is_camera]  # now, since no worker lists
        if [take.name for take in found.takes] == [""]:
            self.root, self._only = self.root.parent, self.root.name

    @classmethod
    def recognises(cls, path: AnyPath) -> bool:
        return bool(find_takes(path.parent, [path.name]).takes)

    def __getstate__(self) -> dict[str, object]:
        return super().__getstate__() | {"_found": {}, "_takes": {}}  # each take goes with its entry

    def _listing(self) -> tuple[str, ...]:
        """A single file has the videos of its name with it."""
        if self._folder != self.root or not self._only:
            return tuple(walk(self._folder) if self._only else self._walk())
        videos = (splitext(self._only)[0] + suffix for suffix in VIDEOS)
        return self._only, *(video for video in videos if (self.root / video).exists())

    def _find(self) -> Found:
        if (files := self._listing()) not in self._found:
            self._found.clear()
            found = find_takes(self._folder, files)
            # The listing of a single file leaves out the pictures beside it.
            may_have_pictures = self._only in files or any(file.lower().endswith(PICTURES) for file in files)
            self._found[files] = with_named_pictures(self._folder, found) if may_have_pictures else found
        return self._found[files]

    def _latest(self) -> Found:
        return next(iter(self._found.values()), None) or self._find()

    def files(self) -> list[str]:
        self._takes = {self._only or take.name: take for take in self._find().takes}
        return list(self._takes)

    def items(self, file: str) -> list[Item]:
        return [Item(payload=self._takes[file])]

    def _entries(self) -> list[Entry]:
        return [replace(entry, absent=entry.payload.payload.absent) for entry in super()._entries()]

    @property
    def folder(self) -> AnyPath:
        """The folder to which its takes' paths are relative. `root` is above it, if it is a single recording."""
        return self._folder

    def recorders(self) -> set[str]:
        """The shipped layouts among its recordings."""
        return {take.layout for take in self._latest().takes if take.layout}

    def entries_of(self, layout: str) -> list[Entry]:
        """One recorder's entries, for a source that reads them with no profile. They keep their numbers."""
        return [entry for entry in self._entries() if entry.payload.payload.layout == layout]

    def stamp(self, file: str) -> tuple[int, int | str]:
        """The stamp covers all of the take's files. Its size is never 0, or the take would be listed without them."""
        take = self._takes[file]
        files = [*take.files, *take.side_files]
        stamps = [(name.removeprefix(take.name), *stamp(self._folder / name)) for name in files]
        own = stamps[: len(stamps) - len(take.side_files)]
        return max(1, sum(size for _, size, _ in own)), digest(stamps, take.stated, take.broken_notes)

    def paths_of(self, entry: Entry) -> list[AnyPath]:
        take = entry.payload.payload
        return [self._folder / name for name in (*take.files, *take.side_files)]

    @contextmanager
    def recordings(self, file: str) -> Iterator[Callable[[Item], Recording]]:
        with ExitStack() as files:
            yield lambda item: FolderRecording(self._folder, item.payload, files, self.named_profile, self.options)

    def info(self) -> Info:
        """An export notes that it copies videos, so that a later `--gop` or `--crf` is a change whatever its value."""
        return replace(super().info(), extras=Extras(copies_what_fits=True))

    def describe(self) -> Description:
        description, strays = super().describe(), self._strays()
        passed_over = [f"{some_of(strays)} left out: no recording has that name or folder"] if strays else []
        return replace(description, warnings=[*description.warnings, *passed_over])

    def _strays(self) -> list[str]:
        """The streams that no recording has. A shared folder of pictures is not among them if a column names it."""
        found = self._latest()
        named = {dirname(file) for take in found.takes if not take.layout for file in take.side_files}
        return [_described(one) for one in found.strays if not (one.kind is Kind.PICTURES and one.folder in named)]

    def _unjoined_footage(self) -> list[str]:
        return self._stray_footage


def _described(stream: Stream) -> str:
    return f"{len(stream.names):,} files in {join(stream.folder, '')}" if stream.numbers else stream.file
