"""Turns a camera's stored frames into the limited-range YUV that video encoders take."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import av
import numpy as np
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange

from robo_datasets.io.media import jpeg
from robo_datasets.io.media.bicubic import Scaled, Scaler
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.reformat import kept_reformatter, rgb_frame

# Of each plane: (level * gain + offset) // 255 takes 0..255 to 16..235 or 16..240, rounded, and keeps 128 neutral.
_LUMA, _CHROMA = (219, 16 * 255 + 127), (224, 128 * (255 - 224) + 127)


def to_yuv(camera: Camera, pixel_format: str) -> "ToYuv | ScaledToYuv":
    if isinstance(camera.load, Scaled) and not camera.swapped:
        return ScaledToYuv(camera.load, camera.steps, pixel_format)
    return ToYuv(camera, pixel_format)


class ToYuv:
    """The usual true-colour JPEG is YUV 4:2:0 already, and never becomes RGB on the way.

    A result is good until the next call, which is enough for encoders: they copy their input.
    """

    def __init__(self, camera: Camera, pixel_format: str) -> None:
        self._camera, self._pixel_format = camera, pixel_format
        self._reformatter = kept_reformatter(camera.frame_shape, camera.encoding, pixel_format)
        self._to_rgb = kept_reformatter(camera.frame_shape, "rgb24")
        is_even = camera.frame_shape[0] % 2 == camera.frame_shape[1] % 2 == 0
        self._is_direct = camera.encoding == "jpeg" and not camera.swapped and is_even

    def __iter__(self) -> Iterator[av.VideoFrame]:
        return self._camera.map(self)

    def __call__(self, stored: Any) -> av.VideoFrame:
        if self._is_direct and (frame := self._as_it_is(stored)):
            self._last = self._limiter(frame)
            return self._last
        self._is_direct, self._last = False, self._rgb(stored)
        return self._reformatter.frame(
            self._last, self._pixel_format, dst_color_range=ColorRange.MPEG, interpolation="AREA"
        )

    def last_pixels(self) -> np.ndarray:
        """The last frame as RGB, with all the colour detail that it came with."""
        if self._is_direct:
            return self._to_rgb.pixels(self._last)
        return self._last.to_ndarray()[..., :3]

    def _as_it_is(self, stored: Any) -> av.VideoFrame | None:
        """None for a JPEG in another form, and for one that this decoder doubts: libjpeg then judges it."""
        try:
            (frame,) = self._decoder.decode(av.Packet(bytes(stored)))
        except (av.FFmpegError, ValueError):
            return None
        is_usual = frame.format.name == "yuvj420p" and (frame.height, frame.width) == self._camera.frame_shape[:2]
        return frame if is_usual else None

    def _rgb(self, stored: Any) -> av.VideoFrame:
        if self._camera.encoding == "jpeg":
            return rgb_frame(jpeg.decode_padded(stored, swapped=self._camera.swapped))
        return rgb_frame(self._camera.decode(stored))

    @cached_property
    def _decoder(self) -> av.VideoCodecContext:
        decoder = av.CodecContext.create("mjpeg", "r")
        decoder.thread_count = 1
        decoder.options = {"err_detect": "+explode+bitstream+buffer"}
        return decoder

    @cached_property
    def _limiter(self) -> "RangeLimiter":
        return RangeLimiter(*self._camera.frame_shape[:2])


class ScaledToYuv:
    """As `ToYuv`, for a resized camera: one pass of swscale both scales and converts."""

    def __init__(self, scaled: Scaled, steps: range | tuple[int, ...], pixel_format: str) -> None:
        self._source, self._pixel_format = replace(scaled.camera, steps=steps), pixel_format
        self._scaler = Scaler(scaled)

    def __iter__(self) -> Iterator[av.VideoFrame]:
        for reduced in self._source.map(self._scaler.reduced):
            self._last = reduced
            yield self._scaler.scaled(reduced, self._pixel_format, dst_color_range=ColorRange.MPEG)

    def last_pixels(self) -> np.ndarray:
        return self._scaler.finished(self._last)


class RangeLimiter:
    """Converts full-range YUV to limited range.

    swscale takes 127.5 for neutral chroma where JPEG takes 128, and so would tint everything magenta.
    """

    def __init__(self, height: int, width: int) -> None:
        self._wide = np.empty(height * width * 3 // 2, np.uint16)
        self._luma, self._chroma = np.split(self._wide, [height * width])
        self._planes = (self._luma.reshape(height, width), *self._chroma.reshape(2, height // 2, width // 2))
        # Not `from_numpy_buffer`, which in PyAV 15 garbles a height that is no multiple of 4.
        self._frame = av.VideoFrame(width, height, "yuv420p")
        self._frame.color_range = ColorRange.MPEG

    def __call__(self, full_range: av.VideoFrame) -> av.VideoFrame:
        for plane, wide in zip(full_range.planes, self._planes, strict=True):
            wide[:] = _levels(plane)
        for wide, (gain, offset) in ((self._luma, _LUMA), (self._chroma, _CHROMA)):
            wide *= gain
            wide += offset
        self._wide //= 255
        for plane, wide in zip(self._frame.planes, self._planes, strict=True):
            _levels(plane)[:] = wide
        return self._frame


def _levels(plane: VideoPlane) -> np.ndarray:
    return np.ndarray((plane.height, plane.width), np.uint8, memoryview(plane), strides=(plane.line_size, 1))
