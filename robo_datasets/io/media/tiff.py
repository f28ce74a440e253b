"""Depth in TIFF files, through libtiff. Pillow cannot read float64, and misreads some other types."""

from typing import Any

import numpy as np

from robo_datasets.io.limits import MAX_FRAME_PIXELS
from robo_datasets.io.media.jpeg import Bytes

_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # TIFF and BigTIFF, in both byte orders
_LARGEST_FRAME = MAX_FRAME_PIXELS * 8  # bytes


def is_tiff(data: Bytes) -> bool:
    return bytes(data[:4]) in _SIGNATURES


def decode(data: Bytes, most_bytes: int = _LARGEST_FRAME) -> np.ndarray:
    """Height x width x 1 values of the stored type. Raises ValueError for a broken picture, or one in colour."""
    import imagecodecs

    room: Any = np.empty(most_bytes, np.uint8).data  # of which only the part that is filled takes memory
    try:
        values = imagecodecs.tiff_decode(bytes(data), index=0, out=room)
    except (RuntimeError, IndexError) as error:
        raise ValueError(f"is a damaged TIFF ({error})") from None
    except ValueError as error:
        raise ValueError(f"is a TIFF of another type or of more than {most_bytes:,} bytes ({error})") from None
    if values.ndim != 2 or values.dtype.kind not in "iuf":
        raise ValueError(f"is a TIFF of {values.dtype} {values.shape}; only one channel of numbers is read from TIFF")
    return np.atleast_3d(values)
