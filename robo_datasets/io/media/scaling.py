"""A camera at another size."""

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from robo_datasets.io.media.camera import Camera, Shape

Fit = Literal["stretch", "pad", "crop"]


def placement(old: tuple[int, int], new: tuple[int, int], fit: Fit) -> tuple[tuple[int, int], tuple[int, int]]:
    """The size of the part that is taken of the old picture, and of the part of the new one that it fills."""
    taken = _largest_inside(old, like=new) if fit == "crop" else old
    return taken, _largest_inside(new, like=old) if fit == "pad" else new


def resized(camera: Camera, height: int, width: int, fit: Fit = "stretch") -> Camera:
    old_height, old_width, channels = camera.frame_shape
    if (old_height, old_width) == (height, width):
        return camera
    taken, made = placement((old_height, old_width), (height, width), fit)
    source, target = _middle(taken, (old_height, old_width)), _middle(made, (height, width))

    if camera.is_colour:
        from robo_datasets.io.media.bicubic import Scaled

        load = Scaled(camera, source, made)
        scaled = replace(camera, encoding="raw", frame_shape=(*made, channels), load=load, swapped=False)
    else:
        scaled = camera.converted(partial(_nearest, source, made), (*made, channels))
    shape = (height, width, channels)
    return scaled if made == (height, width) else scaled.converted(partial(_padded, target, shape), shape)


def _padded(target: tuple[slice, ...], shape: Shape, pixels: np.ndarray) -> np.ndarray:
    canvas = np.zeros(shape, pixels.dtype)
    canvas[target] = pixels
    return canvas


def _largest_inside(frame: tuple[int, int], like: tuple[int, int]) -> tuple[int, int]:
    scale = min(frame[0] / like[0], frame[1] / like[1])
    return max(1, round(like[0] * scale)), max(1, round(like[1] * scale))


def _middle(part: tuple[int, int], whole: tuple[int, int]) -> tuple[slice, ...]:
    return tuple(slice((outer - inner) // 2, (outer + inner) // 2) for inner, outer in zip(part, whole, strict=True))


def _nearest(part: tuple[slice, ...], size: tuple[int, int], whole: np.ndarray) -> np.ndarray:
    """A blend of two depths is a surface that is not there."""
    pixels, (height, width) = whole[part], size
    rows = (2 * np.arange(height) + 1) * pixels.shape[0] // (2 * height)
    columns = (2 * np.arange(width) + 1) * pixels.shape[1] // (2 * width)
    return np.asarray(pixels[rows][:, columns])
