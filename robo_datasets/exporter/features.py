"""The features of records that hold one step each."""

from collections.abc import Iterable

import numpy as np

from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.jpeg import Bytes
from robo_datasets.rlds import wire

Series = Iterable[wire.Chunks]  # one feature, at each step


def tensor_series(key: str, rows: Iterable[np.ndarray], dtype: str, shape: tuple[int, ...]) -> Series:
    head = wire.tensor_head(key, dtype, shape, np.empty(shape, dtype).nbytes)
    return ([head, np.ascontiguousarray(row).data.cast("B")] for row in rows)


def number_series(key: str, column: np.ndarray) -> Series:
    return tensor_series(key, column, column.dtype.name, column.shape[1:])


def file_series(key: str, pictures: Iterable[Bytes]) -> Series:
    return ([wire.tensor_head(key, "string", (), len(picture)), picture] for picture in pictures)


def last_step_series(key: str, length: int) -> Series:
    return [*[wire.number_feature(key, np.array(0))] * (length - 1), wire.number_feature(key, np.array(1))]


def camera_series(key: str, camera: Camera) -> Series:
    return (
        file_series(key, camera.files())
        if camera.fits_png
        else tensor_series(key, camera.pixels(), camera.dtype, camera.frame_shape)
    )


def any_series(key: str, column: np.ndarray) -> Series:
    return [wire.text_feature(key, row) for row in column] if column.dtype == object else number_series(key, column)
