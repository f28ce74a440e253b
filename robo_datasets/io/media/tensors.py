"""Which arrays of numbers are a camera's pictures."""

import re
from collections.abc import Sequence

import numpy as np

from robo_datasets.io.media.camera import Shape

_SMALLEST = 8
_CHANNELS = (1, 3, 4)


def is_channel_first(shape: Sequence[int]) -> bool:
    return len(shape) == 3 and shape[0] in _CHANNELS and min(shape[1:]) >= _SMALLEST


def frame_shape_of_tensor(name: str, dtype: str, shape: Sequence[int]) -> Shape | None:
    """Height, width and channels, if its name, type and shape all suit a picture."""
    if dtype != "uint8" or len(shape) not in (2, 3) or not re.search("image|rgb|cam", name.lower()):
        return None
    height, width, channels = (*shape[1:], shape[0]) if is_channel_first(shape) else (*shape, 1)[:3]
    return (height, width, channels) if min(height, width) >= _SMALLEST and channels in _CHANNELS else None


def channels_last(pixels: np.ndarray) -> np.ndarray:
    """Of a frame whose values are in channel-first order, whatever shape it has been given."""
    height, width, channels = pixels.shape
    return pixels.reshape(channels, height, width).transpose(1, 2, 0)
