"""Pictures in the YUV 4:2:0 that videos and JPEGs hold, which has half as many values as RGB and needs no conversion.

It shares no code with `io/media/yuv.py`, whose results it checks.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import av
import numpy as np
from av.video.reformatter import ColorRange

from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.clip import Clip
from robo_datasets.io.media.jpeg import Bytes
from robo_datasets.io.media.loaders import Load
from robo_datasets.io.media.planes import rows_of
from robo_datasets.io.media.reformat import kept_reformatter
from robo_datasets.report.verify.distances import (
    MOST_ERROR,
    Picture,
    around_zero,
    decoded_ahead,
    mean_square,
    pixel_stride,
    sample_stride,
)

_BT601 = (2, 5, 6)  # FFmpeg's numbers for an untagged stream, and for the two names of JPEG's matrix
_LUMA_GAIN, _CHROMA_GAIN = 255 / 219, 255 / 224  # from the limited range to the full one
# Of six values, four are luma. With these weights, a mean square is the sum of the three planes' own, at full range.
_LUMA_WEIGHT, _CHROMA_WEIGHT = _LUMA_GAIN * math.sqrt(6 / 4), _CHROMA_GAIN * math.sqrt(6)
_TINT = np.array([-1.772, 1.402], np.float32) / np.float32(math.sqrt(6))  # red less blue, from weighted U and V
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
    """Of a camera that `may_be_yuv`. Raises NeedsRgb."""
    if load := video_frames(camera):
        frames = replace(camera, load=load).stored()
    else:
        decoder = av.CodecContext.create("mjpeg", "r")
        decoder.thread_count, decoder.options = 1, {"err_detect": "+explode+bitstream+buffer"}
        frames = camera.map(partial(_decoded_jpeg, decoder))
    return map(_YuvPicture, decoded_ahead(map(partial(_planes_of, *camera.frame_shape[:2]), frames), camera))


def _decoded_jpeg(decoder: av.VideoCodecContext, data: Bytes) -> av.VideoFrame:
    try:
        (frame,) = decoder.decode(av.Packet(bytes(data)))
    except (av.FFmpegError, ValueError):
        raise NeedsRgb from None
    return frame


class _Planes(NamedTuple):
    """Evenly spread rows, in the limited range."""

    luma: np.ndarray
    chroma: np.ndarray  # U and V


def _planes_of(height: int, width: int, frame: av.VideoFrame) -> _Planes:
    form = frame.format.name
    is_usual = form in ("yuv420p", "yuvj420p") and frame.colorspace in _BT601
    if not is_usual or (frame.height, frame.width) != (height, width):
        raise NeedsRgb
    stride = pixel_stride(height, width)
    y, u, v = (rows_of(plane)[::stride, : plane.width] for plane in frame.planes)
    luma, chroma = y.copy(), np.array((u, v))
    if form == "yuvj420p" or frame.color_range == ColorRange.JPEG:
        # Six sevenths and seven eighths give the limited range to within a level, without leaving eight bits.
        luma += 16 - luma // 7
        chroma += 16 - chroma // 8
    return _Planes(luma, chroma)


class _YuvPicture(Picture):
    def __init__(self, planes: _Planes) -> None:
        self._planes, stride = planes, sample_stride(len(planes.luma), planes.luma.shape[1])
        luma, chroma = planes.luma[::stride], planes.chroma[:, ::stride]
        sample = around_zero(np.concatenate((luma, chroma), axis=None))
        sample[: luma.size] *= _LUMA_WEIGHT
        weighted_chroma = sample[luma.size :].reshape(2, -1)
        weighted_chroma *= _CHROMA_WEIGHT
        super().__init__(planes.luma.shape, sample, _TINT.dot(weighted_chroma))

    def excess(self, source: Self) -> None:
        luma, chroma = map(mean_square, self._planes, source._planes)
        if _LUMA_GAIN**2 * luma + 2 * _CHROMA_GAIN**2 * chroma > _MOST_ERROR:
            raise NeedsRgb
