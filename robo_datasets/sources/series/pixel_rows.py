"""Pictures that are stored as one flat row of pixels each, whose size something else must tell."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from robo_datasets.core.profile import RAW_IMAGE_SIZE
from robo_datasets.errors import BadEpisode

FEWEST_VALUES = 16 * 16 * 3
_LIKE_PICTURES = re.compile(r"image|img|rgb|cam(?!era_?(info|param))|colou?r|pixel|depth", re.IGNORECASE)
_SHAPES = ("shape", "image_shape", "img_shape")
_SIDES = (("height", "width"), ("image_height", "image_width"), ("img_height", "img_width"))
_PROPORTIONS = ((3, 4), (9, 16), (1, 1), (10, 16), (480, 848))


def sounds_like_pictures(key: str) -> bool:
    return _LIKE_PICTURES.search(key) is not None


def frame_shape(
    key: str, row: np.ndarray, given: tuple[int, int] | None, attributes: Iterable[Mapping[str, Any]]
) -> tuple[int, ...]:
    """The shape to which a row is folded: by the profile's size, or else by the first attribute that fits."""
    shapes = [given] if given else [shape for one in attributes for shape in _stated_shapes(one)]
    for shape in shapes:
        if len(shape) == 3 and math.prod(shape) == row.size:
            return shape
        if len(shape) == 2 and row.size in (channels * math.prod(shape) for channels in (1, 3, 4)):
            return (*shape, row.size // math.prod(shape))
    found = f"{key} has rows of {row.size:,} {row.dtype} values, which are not JPEG, PNG or TIFF files"
    if given:
        found += f", nor {given[0]}x{given[1]} pixels of 1, 3 or 4 channels"
    is_colour = row.dtype == np.uint8 and "depth" not in key.lower()
    likely = (is_colour and _likely_sizes(row.size, 3)) or _likely_sizes(row.size, 1)
    if not is_colour and row.dtype == np.uint8:
        likely += _likely_sizes(row.size, 2)
    example = f'"{RAW_IMAGE_SIZE}": "{likely[0] if likely else "HEIGHTxWIDTH"}"'
    others = f" (or {', '.join(likely[1:])})" if likely[1:] else ""
    raise BadEpisode(f"{found}. If they are raw pixels, give their height and width in the profile: {example}{others}")


def unpacked(key: str, row: np.ndarray, size: tuple[int, int] | None) -> np.ndarray:
    """Depth of two bytes a pixel as uint16, where a recorder has stored its buffer as it was."""
    is_packed = size and row.dtype == np.uint8 and "depth" in key.lower() and row.size == 2 * math.prod(size)
    return row.view("<u2") if is_packed else row


def _stated_shapes(attributes: Mapping[str, Any]) -> list[tuple[int, ...]]:
    stated = [attributes[name] for name in _SHAPES if name in attributes]
    stated += [[attributes[name] for name in sides] for sides in _SIDES if all(name in attributes for name in sides)]
    arrays = [np.ravel(one) for one in stated]
    return [tuple(one.tolist()) for one in arrays if one.dtype.kind in "iu" and (one > 0).all()]


def _likely_sizes(values: int, per_pixel: int) -> list[str]:
    sizes = []
    for rows, columns in _PROPORTIONS:
        height = math.isqrt(values // per_pixel * rows // columns)
        if height and height * (width := height * columns // rows) * per_pixel == values:
            sizes.append(f"{height}x{width}")
    return sizes
