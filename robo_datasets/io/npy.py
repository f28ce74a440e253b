"""The header of a NumPy file."""

import io
import math
from typing import NamedTuple

import numpy as np
from numpy.lib import format as npy

from robo_datasets.errors import BadEpisode

HEADER_BYTES = 4096 * 3  # more than the longest header that NumPy accepts


class Header(NamedTuple):
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype
    start: int  # where the values begin

    @property
    def size(self) -> int:
        """The bytes that the values take, unless they are pickled."""
        return math.prod(self.shape) * self.dtype.itemsize


def parse_header(head: bytes) -> Header:
    """Takes a file's first `HEADER_BYTES`, since NumPy would read as many as a forged header asks for."""
    file = io.BytesIO(head)
    try:
        read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        header = Header(*read(file), file.tell())
        if any(size < 0 for size in header.shape) or header.dtype.subdtype:
            raise ValueError(f"it declares {header.dtype} of shape {header.shape}")
    except Exception as error:  # the header is Python syntax, and fails in as many ways
        raise BadEpisode(f"is not a NumPy file ({error!s:.200}). Copy it again, or --exclude it") from None
    return header
