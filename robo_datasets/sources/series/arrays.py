"""Which stored arrays are cameras, and how their frames become true pixels."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from robo_datasets.core.fields import Field
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.camera import Camera, Shape
from robo_datasets.io.media.loaders import Load, Mapped
from robo_datasets.io.media.tensors import frame_shape_of_tensor, is_channel_first

_SMALLEST_PICTURE = 8


def field_of_array(key: str, dtype: np.dtype[Any], shape: Sequence[int], *, is_named: bool = False) -> Field:
    """The field of an array of numbers, by one step's shape. If it `is_named` as a camera, it is one if it can be."""
    if frame := _frame_shape(key, dtype, shape, is_named=is_named):
        return Field(dtype.name if frame[2] == 1 else "uint8", frame, is_camera=True)
    return Field("float32" if dtype.kind == "f" else dtype.name, tuple(shape))


def _frame_shape(key: str, dtype: np.dtype[Any], shape: Sequence[int], *, is_named: bool) -> Shape | None:
    if len(shape) not in (2, 3) or dtype.kind == "b":
        return None
    height, width, channels = (*shape[1:], shape[0]) if is_channel_first(shape) else (*shape, 1)[:3]
    if min(height, width) < _SMALLEST_PICTURE:
        return (shape[0], shape[1], 3) if dtype == np.uint8 and tuple(shape[2:]) == (3,) else None
    is_depth = channels == 1 and (is_named or "depth" in key.lower())
    # Maps of points and of normals have three floats a pixel too.
    is_named_picture = any(word in key.lower() for word in ("im", "rgb", "cam", "colo", "pixel"))
    is_map = any(word in key.lower() for word in ("point", "normal", "xyz", "flow"))
    are_floats_colours = dtype.kind == "f" and (is_named or (is_named_picture and not is_map))
    is_colour = channels in (3, 4) and (dtype == np.uint8 or are_floats_colours)
    return (height, width, channels) if is_depth or is_colour else frame_shape_of_tensor(key, dtype.name, shape)


def camera_of_array(key: str, dtype: np.dtype[Any], shape: Sequence[int], load: Load, warnings: set[str]) -> Camera:
    """The camera that an array holds. `shape` has time first, and `load` gives the frames of a range of steps."""
    field = field_of_array(key, dtype, shape[1:], is_named=True)
    height, width, channels = field.shape
    if is_channel_first(shape[1:]):
        load = Mapped(key, load, _channels_last)
    if len(shape) == 3:
        load = Mapped(key, load, np.atleast_3d)
    camera = Camera(key, "raw", (height, width, channels), range(shape[0]), load, dtype.name)
    return camera if field.dtype == dtype.name else _in_levels(camera, warnings)


def _channels_last(frame: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(frame.transpose(1, 2, 0))


def _in_levels(camera: Camera, warnings: set[str]) -> Camera:
    """Colour in floats runs to 1 or to 255. The first frame that is not black says which, for all."""
    telling = next((frame for frame in camera if frame.any()), np.zeros(1))
    scale = 1 if telling.max() > 1 else 255
    if telling.any() and (scale != 1 or (telling % 1).any()):
        warnings.add(f"{camera.name}: floats from 0 to {255 // scale} rounded to 8 bits")
    return camera.converted(partial(_levels, camera.name, scale), camera.frame_shape, "uint8")


def _levels(name: str, scale: int, frame: np.ndarray) -> np.ndarray:
    if not (frame.min() >= 0 and frame.max() <= 255 / scale):
        raise BadEpisode(
            f"{name} has values from {frame.min():g} to {frame.max():g}; expected colours from 0 to "
            f"{255 // scale}. Undo their normalisation, or leave it out with --cameras"
        )
    return np.asarray(np.rint(frame * scale), np.uint8)
