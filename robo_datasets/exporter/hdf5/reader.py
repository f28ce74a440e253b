"""Reads an HDF5 export back, with the fields, the facts and the identities that its index has."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from robo_datasets.core.captions import TASK
from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import TEXT, Field
from robo_datasets.core.info import Info
from robo_datasets.core.profile import AS_IT_IS
from robo_datasets.core.source import Description, Entry, Format, Reader, Source
from robo_datasets.errors import BadEpisode
from robo_datasets.exporter.hdf5.index import Index, StoredEpisode, StoredField
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.storage.markers import HDF5_INDEX_FILE
from robo_datasets.io.storage.paths import AnyPath, walk
from robo_datasets.options import InputOptions

if TYPE_CHECKING:
    import h5py

    from robo_datasets.io.hdf5 import OpenFile


class Hdf5Export(Source):
    name = "hdf5_export"
    format = Format(expected=f"episodes in {HDF5_INDEX_FILE}", has_numbers_apart=True, profile=AS_IT_IS)

    def __init__(self, root: AnyPath, options: InputOptions) -> None:
        super().__init__(root, options)
        self.index = Index.read(self.root)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"index": replace(self.index, episodes=[])}  # each entry brings its own

    @classmethod
    def holds(cls, folder: AnyPath) -> bool:
        return (folder / HDF5_INDEX_FILE).exists()

    def info(self) -> Info:
        fields = self.index.fields
        return replace(
            super().info(),
            format=f"hdf5 export, {self.index.options.chosen_layout}",
            facts=self.index.facts,
            fields={key: one.field for key, one in fields.items()} | {TASK: Field(TEXT)},
            labels={key: one.label for key, one in fields.items()},
        )

    def describe(self) -> Description:
        listed = {one.file for one in self.index.episodes}
        others = [file for file in walk(self.root) if file.endswith(".hdf5") and file not in listed]
        return Description(
            [str(self.root)],
            disagreements=[f"{file} is left out: {HDF5_INDEX_FILE} does not list it" for file in others],
        )

    def entries(self) -> list[Entry]:
        self.index = Index.read(self.root)  # an update may have renumbered the files
        stamp_of, entries = cache(self.stamp), []
        steps = sum(one.steps for one in self.index.episodes)
        for number, stored in enumerate(self.index.episodes):
            demo = stored.demo
            name, stamp = f"{stored.file}/{demo}" if demo else stored.file, stamp_of(stored.file)
            entry = Entry(
                id=name,
                file=stored.file,
                number=number,
                stamp=stamp,
                item=number if demo else 0,
                items_in_file=len(self.index.episodes) if demo else 1,
                split=stored.split,
                size=stamp[0] * stored.steps // steps if demo else stamp[0],
                path=name,
                identity=stored.identity or None,
                place=demo,
                payload=stored,
            )
            entries.append(entry)
        return entries

    @contextmanager
    def open(self, file: str) -> Iterator[Reader]:
        from robo_datasets.io.hdf5 import OpenFile

        with closing(OpenFile(self.root / file)) as opened:
            yield partial(self._episode, opened)

    def _episode(self, opened: "OpenFile", entry: Entry) -> Episode:
        from robo_datasets.exporter.hdf5.files import read_tasks
        from robo_datasets.io import hdf5

        stored: StoredEpisode = entry.payload
        if stored.group not in opened.file:
            raise BadEpisode(f"has no {stored.group}, which {HDF5_INDEX_FILE} lists")
        group = hdf5.own_group(opened.file, stored.group)
        datasets = hdf5.list_datasets(group)
        columns, cameras = {TASK: read_tasks(group, stored.steps)}, {}
        for key, field in self.index.fields.items():
            dataset = datasets.get(field.path, f"is missing, though {HDF5_INDEX_FILE} lists it")
            if isinstance(dataset, str):
                raise BadEpisode(f"{field.path} {dataset}")
            if field.is_camera:
                cameras[key] = _camera(opened, field, dataset)
            else:
                columns[key] = _column(field, dataset)
        return Episode(entry.id, entry.id, columns, cameras, {})


def _column(field: StoredField, dataset: "h5py.Dataset") -> np.ndarray:
    from robo_datasets.io import hdf5

    _require_shape(field, dataset.shape[1:])
    if field.dtype == TEXT:
        return np.array(hdf5.read_strings(field.path, dataset), object)
    return hdf5.read_array(field.path, dataset)


def _camera(opened: "OpenFile", field: StoredField, dataset: "h5py.Dataset") -> Camera:
    from robo_datasets.io.hdf5_frames import read_camera

    camera = read_camera(opened, field.path, dataset, is_depth=field.is_depth)
    _require_shape(field, camera.frame_shape)
    return replace(camera, swapped=camera.encoding == "jpeg")


def _require_shape(field: StoredField, shape: tuple[int, ...]) -> None:
    if shape != tuple(field.shape):
        raise BadEpisode(
            f"{field.path} has the shape {shape} at each step, and {HDF5_INDEX_FILE} says {tuple(field.shape)}"
        )
