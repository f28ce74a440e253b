"""The series and texts below one group of an HDF5 file."""

from contextlib import suppress
from typing import Any

import h5py
import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import TEXT, Field
from robo_datasets.errors import BadEpisode
from robo_datasets.io import hdf5
from robo_datasets.io.media import jpeg, png
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.sources.series.arrays import camera_of_array, field_of_array
from robo_datasets.sources.series.hdf5.episodes import Place, episodes_in
from robo_datasets.sources.series.hdf5.layouts import Stored, recognise
from robo_datasets.sources.series.recording import Layout, Recording, Request, Series
from robo_datasets.sources.series.source import Item

_RATES = ("fps", "frequency", "hz", "control_freq", "frame_rate")
_LONGEST_TEXT = 2000  # a longer one is a model or a configuration, and no instruction


class Hdf5Recording(Recording):
    def __init__(self, opened: hdf5.OpenFile, path: AnyPath, item: Item) -> None:
        file = opened.file
        if item.payload is None:
            episodes_in(file)  # raises, if that is why the file was listed as a whole
        self._opened, self._place = opened, item.payload or Place("/")
        group = hdf5.own_group(file, self._place.group)
        self._datasets: dict[str, h5py.Dataset] = {}
        self._pictures: dict[str, Camera] = {}  # those that are stored as files
        self._heads: dict[str, bytes] = {}
        self.series: dict[str, Series] = {}
        self.unreadable: dict[str, str] = {}
        values: dict[str, Any] = {}
        for owner in (file, group.parent, group):
            values |= _attributes(owner)
        for key, found in hdf5.list_datasets(group).items():
            try:
                if isinstance(found, str):
                    raise BadEpisode(found)
                if _is_one_value(found) and not self._holds_pictures(key, found):
                    values[key] = _plain(key, found)
                else:
                    self.series[key], self._datasets[key] = self._describe(key, found), found
            except BadEpisode as error:
                self.unreadable[key] = str(error).removeprefix(key).lstrip(": ")
        self._stored = Stored(path, self.series, values, self._heads, self._numbers)
        texts = {key: one for key, one in values.items() if isinstance(one, str) and key not in self.series}
        self.texts = {key: text for key, text in texts.items() if len(text) < _LONGEST_TEXT and text[:1] not in "{<"}
        rates = (one for key, one in values.items() if key.rpartition("/")[2] in _RATES)
        self.fps = next((float(one) for one in rates if type(one) in (int, float) and one > 0), None)
        self.success = bool(stated) if isinstance(stated := values.get("success"), bool | int) else None
        self._known = known = recognise(self._stored)
        self.hint, self.fps = known.hint, known.fps or self.fps
        self.success = known.success if self.success is None else self.success
        self.texts |= {} if known.task is None else {"language_instruction": known.task}

    def _holds_pictures(self, key: str, dataset: h5py.Dataset) -> bool:
        dtype = dataset.dtype
        are_files = (dataset.ndim == 2 and dtype == np.uint8) or (dataset.ndim == 1 and dtype.kind in "SVO")
        if not (are_files and dataset.size) or dtype.names:
            return False
        head = self._heads[key] = hdf5.first_bytes(key, dataset)
        return jpeg.is_jpeg(head) or png.is_png(head)

    def _describe(self, key: str, dataset: h5py.Dataset) -> Series:
        dtype, (length, *shape) = dataset.dtype, dataset.shape
        if not dataset.size:
            raise BadEpisode("is empty")
        if self._holds_pictures(key, dataset):
            camera = hdf5.read_camera(self._opened, key, dataset, is_depth="depth" in key, jpeg_order="rgb")
            self._pictures[key] = camera
            return Series(Field(camera.dtype, camera.frame_shape, True, camera.encoding), length)
        if h5py.check_string_dtype(dtype) and not shape:
            return Series(Field(TEXT), length)
        if dtype.kind not in "biuf":
            raise BadEpisode(f"is {dtype} of shape {dataset.shape}; expected numbers, text, or JPEG or PNG files")
        return Series(field_of_array(key, dtype, shape), length)

    def _numbers(self, key: str) -> np.ndarray:
        return hdf5.read_array(key, self._datasets[key])

    def cameras(self) -> list[str]:
        return [key for key in super().cameras() if not key.startswith("next_obs/")]  # the same, a step later

    def layout(self) -> Layout | None:
        return self._known.layout

    def read(self, request: Request) -> Episode:
        columns, cameras, warnings = {}, {}, set(filter(None, [self._place.doubt, self._known.doubt]))
        for key in request.keys:
            field, dataset = self.series[key].field, self._datasets[key]
            if key in self._pictures:
                cameras[key] = self._pictures[key]
            elif field.is_camera:
                load = self._opened.loader(hdf5.raw_frames, key, dataset)
                cameras[key] = camera_of_array(key, dataset.dtype, dataset.shape, load, warnings)
            elif field.dtype == TEXT:
                columns[key] = np.array(hdf5.read_strings(key, dataset), object)
            else:
                columns[key] = self._numbers(key)
        return Episode("", "", columns, cameras, {}, warnings)


def _is_one_value(dataset: h5py.Dataset) -> bool:
    return not dataset.shape or (dataset.size == 1 and h5py.check_string_dtype(dataset.dtype) is not None)


def _plain(key: str, stored: Any) -> Any:
    """Text, or a number."""
    if getattr(stored, "dtype", np.dtype(object)).kind not in "biuf":
        return hdf5.read_string(key, stored)
    values = np.asarray(stored[()] if isinstance(stored, h5py.Dataset) else stored)
    return values.item() if values.size == 1 else None


def _attributes(owner: h5py.Group) -> dict[str, Any]:
    values = {}
    for name in owner.attrs:
        with suppress(BadEpisode, OSError, TypeError):  # of a kind that says nothing to us
            values[name] = _plain(name, owner.attrs[name])
    return values
