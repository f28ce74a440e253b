"""The encodings of `sensor_msgs/Image`, and the pixels of a message that holds them uncompressed."""

import base64
import math
import re
from typing import Any, NamedTuple

import numpy as np

from robo_datasets.io.limits import check_frame_size


class Encoding(NamedTuple):
    dtype: str
    channels: int
    order: str = ""  # of its colours: "rgb", "bgr" or "yuv", and empty if it states none
    mosaic: str = ""  # the top left 2x2 pixels of a Bayer sensor. OpenCV names a pattern by other pixels

    @property
    def bits(self) -> int:
        return 8 * np.dtype(self.dtype).itemsize

    @property
    def is_depth(self) -> bool:
        return self.channels == 1 and not self.mosaic and self.dtype != "uint8"


_PACKED_YUV = {"yuyv": "yuyv422", "yuv422_yuy2": "yuyv422", "uyvy": "uyvy422", "yuv422": "uyvy422"}
_PLANAR_YUV = {"nv12": 2, "nv21": 2, "nv24": 1}  # the side of the square of pixels that share a colour
_OPENCV_TYPES = {
    "8u": "uint8", "8s": "int8", "16u": "uint16", "16s": "int16", "32s": "int32", "32f": "float32", "64f": "float64",
}  # fmt: skip


def encoding_named(name: str) -> Encoding | None:
    """`name` is in lower case. YUV has the three channels that it is unpacked to."""
    if name in _PACKED_YUV or name in _PLANAR_YUV:
        return Encoding("uint8", 3, "yuv")
    if match := re.fullmatch("(rgb|bgr)(a?)(8|16)", name):
        return Encoding(f"uint{match[3]}", 4 if match[2] else 3, match[1])
    if match := re.fullmatch("(?:mono|bayer_(rggb|bggr|gbrg|grbg))(8|16)", name):
        return Encoding(f"uint{match[2]}", 1, mosaic=match[1] or "")
    if match := re.fullmatch(f"({'|'.join(_OPENCV_TYPES)})c([0-9]{{0,3}})", name):
        return Encoding(_OPENCV_TYPES[match[1]], int(match[2] or 1))
    return None


def check_is_picture(label: str, encoding: Encoding) -> None:
    if encoding.channels != 1 and not (encoding.channels in (3, 4) and encoding.dtype in ("uint8", "uint16")):
        raise ValueError(
            f"holds {label!r:.60}: {encoding.channels} values of {encoding.dtype} per pixel, which are neither colours "
            "nor depth. Publish it under an encoding that says what they are, such as rgb8 or 32FC1"
        )


def data_of(message: Any) -> memoryview:
    return memoryview(base64.b64decode(message.data) if isinstance(message.data, str) else message.data).cast("B")


def pixels_of(label: str, encoding: Encoding, message: Any) -> np.ndarray:
    """Height x width x channels. Raises ValueError or BadEpisode."""
    height, width = message.height, message.width
    check_frame_size("it", max(height, 0), width)
    if label in _PACKED_YUV or label in _PLANAR_YUV:
        return _from_yuv(label, message)
    stored = np.dtype(encoding.dtype).newbyteorder(">" if getattr(message, "is_bigendian", 0) else "<")
    (rows,) = _planes(message, (height, width * encoding.channels * stored.itemsize))
    pixels = np.ascontiguousarray(rows).view(stored).astype(encoding.dtype, copy=False).reshape(height, width, -1)
    metres = getattr(message, "depth_units", 0) if encoding.is_depth and encoding.dtype == "uint16" else 0
    if metres > 0 and not math.isclose(metres, 0.001, rel_tol=1e-4):
        return np.asarray(pixels * np.float32(metres))
    return pixels


def _from_yuv(label: str, message: Any) -> np.ndarray:
    from robo_datasets.io.media.planes import rgb_of_yuv

    height, width = message.height, message.width
    if label in _PACKED_YUV:
        return rgb_of_yuv(_PACKED_YUV[label], height, width, *_planes(message, (height, 4 * math.ceil(width / 2))))
    side = _PLANAR_YUV[label]
    chroma = math.ceil(height / side), 2 * math.ceil(width / side)
    return rgb_of_yuv(label, height, width, *_planes(message, (height, width), chroma))


def _planes(message: Any, *sizes: tuple[int, int]) -> list[np.ndarray]:
    """The rows of each plane, without their padding. A size is a number of rows, and the bytes of one."""
    data, (height, first_row) = np.frombuffer(data_of(message), np.uint8), sizes[0]
    # Home-made publishers often leave `step` unset, so it counts only where there are bytes to spare.
    is_padded = len(data) != sum(rows * row for rows, row in sizes)
    step = max(message.step, first_row)
    steps = [max(row, step * round(row / first_row)) if is_padded else row for _, row in sizes]
    if len(data) != (expected := sum(rows * one for (rows, _), one in zip(sizes, steps, strict=True))):
        raise ValueError(f"has {len(data)} bytes for {height} rows of {step}; expected {expected}")
    planes = []
    for (rows, row), one in zip(sizes, steps, strict=True):
        planes.append(data[: rows * one].reshape(rows, one)[:, :row])
        data = data[rows * one :]
    return planes
