"""Colour from a sensor's mosaic, in which each pixel has only one of the three colours."""

import numpy as np

_CHANNELS = {"r": 0, "g": 1, "b": 2}


def demosaic(mosaic: np.ndarray, pattern: str) -> np.ndarray:
    """RGB by bilinear interpolation. `pattern`, such as "rggb", has the top left 2x2 pixels, row by row.

    Raises ValueError.
    """
    height, width = mosaic.shape
    if min(height, width) < 2:
        raise ValueError(f"is a Bayer mosaic of {height}x{width} pixels; expected at least 2x2")
    # A reflection keeps the pattern, so the border needs no rule of its own.
    padded = np.pad(mosaic, 1, "reflect").astype(np.uint16 if mosaic.dtype == np.uint8 else np.uint32)
    pixels = np.empty((height, width, 3), mosaic.dtype)
    for row, column in np.ndindex(2, 2):
        for colour, channel in _CHANNELS.items():
            neighbours = [
                padded[1 + row + down : 1 + height + down : 2, 1 + column + right : 1 + width + right : 2]
                for down, right in _ways_to(colour, pattern, row, column)
            ]
            count = len(neighbours)
            pixels[row::2, column::2, channel] = sum(neighbours, start=count // 2) // count
    return pixels


def _ways_to(colour: str, pattern: str, row: int, column: int) -> list[tuple[int, int]]:
    """The offsets from a pixel to the nearest pixels that have a colour."""
    if pattern[2 * row + column] == colour:
        return [(0, 0)]
    offsets = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1)]
    return [(down, right) for down, right in offsets if pattern[(row + down) % 2 * 2 + (column + right) % 2] == colour]
