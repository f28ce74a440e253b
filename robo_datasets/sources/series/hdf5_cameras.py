"""The cameras of an HDF5 file that hold no picture file or frame a row: whole videos, and flat rows of pixels."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from robo_datasets.core.facts import BGR, RGB
from robo_datasets.errors import BadEpisode
from robo_datasets.io import hdf5, hdf5_frames
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.containers import container_format_of
from robo_datasets.io.media.loaders import Mapped
from robo_datasets.sources.series import pixel_rows
from robo_datasets.sources.series.arrays import camera_of_array, field_of_array


def video_format(key: str, dataset: h5py.Dataset) -> str | None:
    """The container format of the video file that a dataset holds, if it holds one."""
    return container_format_of(hdf5.first_bytes_of_file(key, dataset)) if hdf5.holds_one_file(dataset) else None


def stated_order(dataset: h5py.Dataset) -> str | None:
    """The dataset's channel order, if it states one as RoboNet's files do."""
    stated = dataset.attrs.get("image_format")
    order = hdf5.read_string("image_format", stated).lower() if isinstance(stated, str | bytes) else None
    return order if order in (RGB, BGR) else None


def camera_of_video(opened: hdf5.OpenFile, key: str, dataset: h5py.Dataset, container_format: str) -> Camera:
    from robo_datasets.io.media.video_file import camera_of_embedded_video
    from robo_datasets.io.media.video_opening import EmbeddedVideo

    opener = hdf5_frames.embedded_file(opened, key, dataset)
    video = EmbeddedVideo(key, container_format, opener, is_on_disk=isinstance(opened.path, Path))
    try:
        camera = camera_of_embedded_video(key, video)
    except BadEpisode as error:
        raise BadEpisode(str(error).replace(f"the video {key}", f"{key} holds a video that", 1)) from None
    return replace(camera, swapped=camera.is_colour and stated_order(dataset) == BGR)


def are_pixel_rows(key: str, dataset: h5py.Dataset, *, is_named: bool) -> bool:
    """Whether rows that are no picture files are meant as pictures."""
    dtype, is_ragged = h5py.check_vlen_dtype(dataset.dtype) or dataset.dtype, dataset.dtype.kind == "O"
    shape = hdf5.shape_of(dataset)
    if not isinstance(dtype, np.dtype) or len(shape) != (1 if is_ragged else 2) or 0 in shape:
        return False
    if not is_ragged and shape[1] < pixel_rows.FEWEST_VALUES:
        return False
    return (
        dtype.kind in "iuf" if is_named else dtype.name in ("uint8", "uint16") and pixel_rows.sounds_like_pictures(key)
    )


def camera_of_rows(opened: hdf5.OpenFile, key: str, dataset: h5py.Dataset, size: tuple[int, int] | None) -> Camera:
    """Raises BadEpisode unless `size`, or an attribute of the dataset or of a group above it, fits its rows."""
    rows = hdf5_frames.loader(opened, hdf5_frames.flat_rows, key, dataset)
    (stored,) = rows(range(1))
    first = pixel_rows.unpacked(key, stored, size)
    shape = pixel_rows.frame_shape(key, first, size, _attributes_from(dataset))
    if not field_of_array(key, first.dtype, shape, is_named=True).is_camera:
        raise BadEpisode(f"{key} has frames of {first.dtype} {shape}; expected 8-bit colours, or one channel")
    frames = Mapped(key, rows, partial(_frame_of_row, stored.size, first.dtype, shape))
    camera = camera_of_array(key, first.dtype, (len(dataset), *shape), frames, set())
    return replace(camera, swapped=camera.frame_shape[2] >= 3 and stated_order(dataset) == BGR)


def _frame_of_row(size: int, dtype: np.dtype[Any], shape: tuple[int, ...], row: np.ndarray) -> np.ndarray:
    if row.size != size:
        raise ValueError(f"has {row.size:,} values; expected {size:,}, as the first")
    return row.view(dtype).reshape(shape)


def _attributes_from(owner: h5py.Dataset | h5py.Group) -> Iterator[Mapping[str, Any]]:
    yield owner.attrs
    if owner.name != "/":
        yield from _attributes_from(owner.parent)
