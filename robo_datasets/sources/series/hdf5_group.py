"""The series, cameras and single values below one group of an HDF5 file, whatever its layout."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import h5py
import numpy as np

from robo_datasets.core.facts import RGB, Fact
from robo_datasets.core.fields import TEXT, Field
from robo_datasets.errors import BadEpisode
from robo_datasets.io import hdf5, hdf5_frames
from robo_datasets.io.media import jpeg, png, tiff
from robo_datasets.io.media.camera import Camera
from robo_datasets.sources.series import hdf5_cameras
from robo_datasets.sources.series.arrays import camera_of_array, field_of_array
from robo_datasets.sources.series.named_cameras import NONE_NAMED, NamedCameras
from robo_datasets.sources.series.rates import stated_rate
from robo_datasets.sources.series.recording import TASK_NAMES, Series


class Hdf5Group:
    def __init__(
        self,
        opened: hdf5.OpenFile,
        name: str = "/",
        camera_folders: tuple[str, ...] = (),
        named: NamedCameras = NONE_NAMED,
    ) -> None:
        """All that lies in `camera_folders` is a camera, whatever it looks like."""
        self._opened, self._named = opened, named
        top = opened.file["/"]
        group = top if name == "/" else hdf5.own_group(opened.file, name)
        self.datasets = hdf5.list_datasets(group)  # each by its path, or why it is not followed
        self._named_keys = named.among(self.datasets)
        self.series: dict[str, Series] = {}
        self.values: dict[str, Any] = {}  # single texts and numbers, and attributes
        self.faults: dict[str, str] = {}  # of the datasets that are neither
        self.broken_cameras: list[str] = []  # the videos and the rows of pixels among `faults`
        self.unshaped: list[str] = []  # the rows of pixels among those
        self.heads: dict[str, bytes] = {}  # the start of each first picture file
        self._cameras: dict[str, Camera] = {}
        self._owners = [top] if group is top else list(dict.fromkeys((top, group.parent, group)))
        for owner in self._owners:
            self._read_attributes(owner)
        for key, found in self.datasets.items():
            try:
                if isinstance(found, str):
                    raise BadEpisode(f"{key} {found}")
                self._add(key, found, is_camera=f"{key}/".startswith(camera_folders))
            except BadEpisode as error:
                self.faults[key] = str(error)

    def _add(self, key: str, dataset: h5py.Dataset, *, is_camera: bool) -> None:
        if is_camera or self._holds_pictures(key, dataset):
            camera = hdf5_frames.read_camera(self._opened, key, dataset, is_depth="depth" in key)
            is_colour_jpeg = camera.encoding == "jpeg" and camera.frame_shape[2] == 3
            self._add_camera(camera, camera.encoding, is_order_unstated=is_colour_jpeg)
        elif container_format := hdf5_cameras.video_format(key, dataset):
            with _noting_fault(key, self.broken_cameras):
                self._add_camera(hdf5_cameras.camera_of_video(self._opened, key, dataset, container_format))
        elif hdf5_cameras.are_pixel_rows(key, dataset, is_named=key in self._named_keys):
            with _noting_fault(key, self.broken_cameras, self.unshaped):
                camera = hdf5_cameras.camera_of_rows(self._opened, key, dataset, self._named.size_of(key))
            is_unstated = camera.frame_shape[2] >= 3 and not hdf5_cameras.stated_order(dataset)
            self._add_camera(camera, is_order_unstated=is_unstated)
        elif _is_one_value(dataset):
            self.values[key] = _plain(key, dataset)
        else:
            self.series[key] = _describe(key, dataset, is_named=key in self._named_keys)

    def _read_attributes(self, owner: h5py.Group) -> None:
        for name in owner.attrs:
            try:
                self.values[name] = _plain(name, owner.attrs[name])
            except (BadEpisode, OSError, TypeError) as error:
                if name in TASK_NAMES:  # any other is of a kind that says nothing to us
                    self.faults[name] = str(error)

    def _holds_pictures(self, key: str, dataset: h5py.Dataset) -> bool:
        dtype, axes = dataset.dtype, len(hdf5.shape_of(dataset))
        are_files = (dtype == np.uint8 and axes == 2) or (dtype.kind in "SVO" and axes == 1)
        if not (are_files and dataset.size) or dtype.names:
            return False
        head = self.heads[key] = hdf5.first_bytes(key, dataset)
        return jpeg.is_jpeg(head) or png.is_png(head) or tiff.is_tiff(head)

    def _add_camera(self, camera: Camera, encoding: str = "", *, is_order_unstated: bool = False) -> None:
        field = Field(camera.dtype, camera.frame_shape, True, encoding)
        self._cameras[camera.name] = camera
        self.series[camera.name] = Series(field, len(camera), unstated_order=RGB if is_order_unstated else None)

    def attribute(self, name: str) -> Any:
        """An attribute of the file, as it is stored."""
        return self._opened.file.attrs.get(name)

    def texts(self, key: str) -> list[str]:
        """All texts of a dataset or an attribute, which may hold one or an array. Numbers are left out."""
        if isinstance(self.values.get(key), str):
            return [self.values[key]]
        if key in self.series:
            return hdf5.read_strings(key, self.datasets[key]) if self.series[key].field.dtype == TEXT else []
        stored: Any = next((owner.attrs[key] for owner in reversed(self._owners) if key in owner.attrs), [])
        return [hdf5.read_string(key, one) for one in np.ravel(stored) if isinstance(one, str | bytes)]

    def stated_rate(self) -> Fact[float]:
        return stated_rate(self.values, self.series, self.numbers)

    def read(self, key: str, warnings: set[str]) -> np.ndarray | Camera:
        """Reads one series, whether it is a camera, texts or numbers."""
        field = self.series[key].field
        if field.is_camera:
            return self.camera(key, warnings)
        return (
            np.array(hdf5.read_strings(key, self.datasets[key]), object) if field.dtype == TEXT else self.numbers(key)
        )

    def numbers(self, key: str) -> np.ndarray:
        return hdf5.read_array(key, self.datasets[key])

    def camera(self, key: str, warnings: set[str]) -> Camera:
        if key in self._cameras:
            return self._cameras[key]
        dataset: h5py.Dataset = self.datasets[key]
        return camera_of_array(
            key,
            dataset.dtype,
            dataset.shape,
            hdf5_frames.loader(self._opened, hdf5_frames.raw_frames, key, dataset),
            warnings,
        )


@contextmanager
def _noting_fault(key: str, *lists: list[str]) -> Iterator[None]:
    try:
        yield
    except BadEpisode:
        for keys in lists:
            keys.append(key)
        raise


def _describe(key: str, dataset: h5py.Dataset, *, is_named: bool) -> Series:
    dtype, (length, *shape) = dataset.dtype, dataset.shape
    if 0 in dataset.shape:
        raise BadEpisode(f"{key} is empty")
    if h5py.check_string_dtype(dtype) and not shape:
        return Series(Field(TEXT), length)
    if dtype.kind not in "biuf":
        raise BadEpisode(
            f"{key} is {dtype} of shape {dataset.shape}; expected numbers, text, or JPEG, PNG or TIFF files"
        )
    return Series(field_of_array(key, dtype, shape, is_named=is_named), length)


def _is_one_value(dataset: h5py.Dataset) -> bool:
    return not dataset.shape or (set(dataset.shape) == {1} and h5py.check_string_dtype(dataset.dtype) is not None)


def _plain(key: str, stored: Any) -> Any:
    """Text, or a number."""
    if getattr(stored, "dtype", np.dtype(object)).kind not in "biuf":
        return hdf5.read_string(key, stored)
    values = np.asarray(stored[()] if isinstance(stored, h5py.Dataset) else stored)
    return values.item() if values.size == 1 else None
