"""RVL, a lossless coding of 16-bit depth (Wilson, "Fast Lossless Depth Image Compression", 2017).

It is a list of numbers: how many zeros come next, how many other pixels follow them, and for each of those its
difference from the last such pixel. A number takes three bits from each of its nibbles, lowest first, and a nibble's
fourth bit says that another follows.
"""

import numpy as np

from robo_datasets.io.media.jpeg import Bytes

_MOST_BYTES_A_PIXEL = 4  # six nibbles for the largest difference, and the counts of its run
_MOST_NIBBLES = 10  # of one number


def decode(data: Bytes, height: int, width: int) -> np.ndarray:
    """Height x width x 1. Raises ValueError unless the data holds exactly that many pixels."""
    size = height * width
    numbers = _numbers(data[: _MOST_BYTES_A_PIXEL * (size + 4)])
    starts = _starts_of_runs(numbers, size)
    counts = np.stack([starts, starts + 1], axis=1).ravel()
    is_difference = np.ones(starts[-1] + 2 + numbers[starts[-1] + 1], bool)
    is_difference[counts] = False
    zigzag = numbers[: len(is_difference)][is_difference]
    differences = (zigzag >> 1) ^ -(zigzag & 1)
    is_measured = np.tile([False, True], len(starts)).repeat(numbers[counts])
    pixels = np.zeros(size, np.uint16)
    pixels[is_measured] = differences.astype(np.uint16).cumsum(dtype=np.uint16)
    return pixels.reshape(height, width, 1)


def _numbers(data: Bytes) -> np.ndarray:
    # The nibbles fill little-endian words from the top.
    octets = np.frombuffer(data, "<u4", len(data) // 4).astype(">u4").view(np.uint8)
    nibbles = np.stack([octets >> 4, octets & 15], axis=1).ravel()
    ends = np.flatnonzero(nibbles < 8)
    numbers = nibbles[ends].astype(np.int32)
    lengths = np.diff(ends, prepend=-1)
    longer = np.flatnonzero(lengths > 1)
    for back in range(1, _MOST_NIBBLES):
        numbers[longer] = numbers[longer] << 3 | nibbles[ends[longer] - back] & 7
        longer = longer[lengths[longer] > back + 1]
    if len(longer):
        raise ValueError("is damaged RVL depth (it has a number of more than 30 bits)")
    return numbers


def _starts_of_runs(numbers: np.ndarray, size: int) -> np.ndarray:
    """Where each pair of counts lies. Only this walk cannot be vectorised, since each pair leads to the next."""
    plain, starts = numbers.data, []
    at, filled, last = 0, 0, len(numbers) - 1
    while filled < size and at < last:
        starts.append(at)
        measured = plain[at + 1]
        filled += plain[at] + measured
        at += 2 + measured
    if filled < size or at > len(numbers):
        raise ValueError(f"is RVL depth that is cut short (it states {size} pixels)")
    if filled > size:
        raise ValueError(f"is damaged RVL depth (it holds more than the {size} pixels that it states)")
    return np.array(starts)
