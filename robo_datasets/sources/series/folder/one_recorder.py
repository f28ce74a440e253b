"""The base of the sources that make a named dataset's episodes of the folders that its own recorder writes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.core.info import Info
from robo_datasets.core.source import Entry, Reader, Source
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.sources.series.folder.layouts.known import Known
from robo_datasets.sources.series.folder.layouts.recorders import RECORDERS
from robo_datasets.sources.series.folder.offers import Offers
from robo_datasets.sources.series.folder.source import FolderSource


class RecorderSource(Source, ABC):
    """The reader of folders finds and parses its recordings.

    Attributes:
        layout: The name of its recorder.
    """

    layout: ClassVar[str]

    def __init__(self, folders: FolderSource) -> None:
        super().__init__(folders.root, folders.options)
        self._place = folders.folder
        self._folders: FolderSource | None = folders

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_folders": None}  # sending it would have it choose a profile, and no worker lists

    @classmethod
    def of(cls, source: Source) -> Self | None:
        """None unless that source has found recordings of this recorder."""
        return cls(source) if isinstance(source, FolderSource) and cls.layout in source.recorders() else None

    @abstractmethod
    def episode(self, entry: Entry, offers: Offers, known: Known) -> Episode: ...

    def entries(self) -> list[Entry]:
        return (self._folders or FolderSource(self._place, self.options)).entries_of(self.layout)

    def paths_of(self, entry: Entry) -> list[AnyPath]:
        return (self._folders or FolderSource(self._place, self.options)).paths_of(entry)

    @contextmanager
    def open(self, file: str) -> Iterator[Reader]:
        with ExitStack() as files:

            def read(entry: Entry) -> Episode:
                offers = Offers(self._place, entry.payload.payload, files)
                known = RECORDERS[self.layout].read(offers)
                episode = self.episode(entry, offers, known)
                episode.counters.update(known.counters)
                return episode

            yield read

    def info(self) -> Info:
        return replace(super().info(), format=self.layout.replace("_", " "), place=str(self._place))


def rows_of(offers: Offers, path: str) -> np.ndarray:
    """A series of numbers as float32, which the published datasets hold, with a vector or a matrix at each step."""
    offers.require(path)
    if (numbers := offers.numbers(path)).dtype.kind not in "biuf":
        raise BadEpisode(f"{path} holds texts; expected numbers")
    with np.errstate(over="ignore"):
        return (numbers[:, None] if numbers.ndim == 1 else numbers).astype(np.float32)


def camera_of(offers: Offers, name: str, size: tuple[int, int], steps: int) -> Camera:
    """The fault of a missing or broken one costs its episode only if a filter or `--cameras` does not leave it out."""
    if name not in offers.cameras():
        cause = offers.unreadable.get(name, "is missing")
        return Camera.unreadable(name, (*size, 3), "uint8", steps, f"{name} {cause}. --cameras can leave it out")
    camera = offers.by_path[name].load(set())
    assert isinstance(camera, Camera)
    return camera[:steps].in_colour()
