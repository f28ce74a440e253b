"""Reads HDF5 files of any layout."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from robo_datasets.io.storage.paths import AnyPath, stamp
from robo_datasets.sources.series.hdf5.layouts import NAMES, instructions_file
from robo_datasets.sources.series.hdf5.maniskill import description_file, is_described
from robo_datasets.sources.series.named_cameras import NamedCameras
from robo_datasets.sources.series.recording import Recording
from robo_datasets.sources.series.source import Item, SeriesSource


class Hdf5Source(SeriesSource):
    name = "hdf5"
    suffixes = (".hdf5", ".h5")
    layouts = NAMES
    format = replace(SeriesSource.format, takes=("jpeg_order",))

    @classmethod
    def recognises(cls, path: AnyPath) -> bool:
        from robo_datasets.io import hdf5

        with hdf5.open_file(path):
            return True

    def items(self, file: str) -> list[Item]:
        from robo_datasets.io import hdf5
        from robo_datasets.sources.series.hdf5.episodes import episodes_in

        with hdf5.open_file(self.root / file) as opened:
            return episodes_in(opened)

    def stamp(self, file: str) -> tuple[int, int | str]:
        size, time = super().stamp(file)
        path = self.root / file
        beside = description_file(path) if is_described(path) else instructions_file(path)
        return size, f"{time} {stamp(beside)}" if beside and beside.exists() else time

    @contextmanager
    def recordings(self, file: str) -> Iterator[Callable[[Item], Recording]]:
        from robo_datasets.io import hdf5
        from robo_datasets.sources.series.hdf5.recording import Hdf5Recording

        with closing(hdf5.OpenFile(self.root / file)) as opened:
            yield lambda item: Hdf5Recording(opened, self.root / file, item, NamedCameras.of(self.named_profile))
