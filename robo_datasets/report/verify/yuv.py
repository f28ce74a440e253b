"""Pictures in the YUV 4:2:0 that videos and JPEGs hold, which has half as many values as RGB and needs no conversion.

It shares no code with `io/media/yuv.py`, whose results it checks.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import av
import numpy as np
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange

from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.clip import Clip
from robo_datasets.io.media.jpeg import Bytes
from robo_datasets.io.media.loaders import Load
from robo_datasets.io.media.reformat import kept_reformatter
from robo_datasets.report.verify.distances import (
    MOST_ERROR,
    Picture,
    around_zero,
    decoded_ahead,
    differences,
    sample_stride,
    spread_stride,
)

_BT601 = (2, 5, 6)  # FFmpeg's numbers for an untagged stream, and for the two names of JPEG's matrix
# A picture is six parts of one size: four of luma, then U and V. With chroma weighted so and all levels times the gain,
# which also undo the limited range, a mean square over all parts is the sum of those of the three planes.
_CHROMA_WEIGHT, _GAIN = 2 * 219 / 224, 255 / 219 * math.sqrt(6 / 4)
_TINT = np.array([-1.772, 1.402], np.float32) * np.float32(255 / 224 / _CHROMA_WEIGHT)  # red less blue, from U and V
# The mean square of an error in RGB is at most 1.6 times that sum. The rest is room for rounding and interpolation.
_MOST_ERROR = MOST_ERROR / 2


class NeedsRgb(Exception):
    """A frame is in another form, or is too far from its source for YUV to vouch for it."""


@dataclass(frozen=True)
class Decoded:
    """Loads RGB of the video frames that `frames` loads."""

    frames: Load

    def __call__(self, steps: Sequence[int]) -> Iterator[np.ndarray]:
        for frame in self.frames(steps):
            form = frame.height, frame.width, frame.format.name, frame.color_range, frame.colorspace
            yield kept_reformatter(*form).pixels(frame)


def video_frames(camera: Camera) -> Load | None:
    """What loads its frames as they leave the decoder, if it is a colour video that nothing has changed."""
    load = camera.load
    is_video = isinstance(load, Decoded) or (isinstance(load, Clip) and not load.size)
    return load.frames if is_video and camera.is_colour and not camera.swapped else None  # type: ignore[attr-defined]


def may_be_yuv(camera: Camera) -> bool:
    return bool(video_frames(camera)) or (camera.encoding == "jpeg" and camera.is_colour and not camera.swapped)


def pictures(camera: Camera) -> Iterator[Picture]:
    """The frames of a camera that `may_be_yuv`. Raises NeedsRgb for one that cannot be compared in YUV."""
    if load := video_frames(camera):
        frames = replace(camera, load=load).stored()
    else:
        decoder = av.CodecContext.create("mjpeg", "r")
        decoder.thread_count, decoder.options = 1, {"err_detect": "+explode+bitstream+buffer"}
        frames = camera.map(partial(_decoded_jpeg, decoder))
    size = camera.frame_shape[:2]
    stride = spread_stride(*size)
    parts = decoded_ahead((_parts_of(frame, size, stride) for frame in frames), camera)
    return map(partial(_YuvPicture, size, sample_stride(size[0] // stride, size[1] // stride)), parts)


def _decoded_jpeg(decoder: av.VideoCodecContext, data: Bytes) -> av.VideoFrame:
    try:
        (frame,) = decoder.decode(av.Packet(bytes(data)))
    except (av.FFmpegError, ValueError):
        raise NeedsRgb from None
    return frame


def _parts_of(frame: av.VideoFrame, size: tuple[int, int], stride: int) -> np.ndarray:
    """The six parts of every `stride`-th row, in the limited range. Each part has rows as long as the picture's."""
    form, (height, width) = frame.format.name, size
    is_usual = form in ("yuv420p", "yuvj420p") and frame.colorspace in _BT601 and (frame.height, frame.width) == size
    if not is_usual or width % 2 or len(range(0, height, stride)) % 4:
        raise NeedsRgb
    planes = [_rows_of(plane, stride) for plane in frame.planes]
    parts = np.concatenate(planes, axis=None).reshape(6, -1, width)
    if form == "yuvj420p" or frame.color_range == ColorRange.JPEG:
        # Six sevenths and seven eighths give the limited range to within a level, without leaving eight bits.
        luma, chroma = parts[:4], parts[4:]
        luma -= luma // 7
        chroma -= chroma // 8
        parts += 16
    return parts


def _rows_of(plane: VideoPlane, stride: int) -> np.ndarray:
    shape = math.ceil(plane.height / stride), plane.width
    return np.ndarray(shape, np.uint8, memoryview(plane), strides=(stride * plane.line_size, 1))


class _YuvPicture(Picture):
    def __init__(self, size: tuple[int, int], stride: int, parts: np.ndarray) -> None:
        self._parts = parts
        sample = around_zero(parts[:, ::stride]).reshape(6, -1)
        chroma = sample[4:]
        chroma *= _CHROMA_WEIGHT
        super().__init__(size, sample, _TINT.dot(chroma), _GAIN)

    def excess(self, source: Self) -> None:
        errors = differences(self._parts, source._parts)
        luma, chroma = errors[:4].ravel(), errors[4:].ravel()
        squares = float(luma.dot(luma)) + _CHROMA_WEIGHT**2 * float(chroma.dot(chroma))
        if _GAIN**2 * squares / errors.size > _MOST_ERROR:
            raise NeedsRgb
