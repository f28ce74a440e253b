"""Encodes a camera as MP4, and joins such videos without encoding again."""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from av.video.frame import PictureType
from av.video.reformatter import ColorRange

from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.clip import Clip, NotWhole, container_format, open_video
from robo_datasets.io.media.settings import VideoSettings
from robo_datasets.io.media.yuv import ToYuv

_BT601 = 6  # AVCOL_SPC_SMPTE170M: JPEG's matrix, and what readers assume of an untagged stream
# The bit rate box would record where a packet came from, and so make a repacked file differ.
_MUXER_OPTIONS = {"fflags": "+bitexact", "write_btrt": "0"}


def _create(path: Path) -> OutputContainer:
    return av.open(f"file:{path}", "w", "mp4", options=_MUXER_OPTIONS)  # `file:`, so that no name reads as a URL


class Sampler:
    """Passes every so many pixels of every so many frames to `take`, as RGB, while a video is encoded."""

    def __init__(self, every_frame: int, every_pixel: int, take: Callable[[np.ndarray], None]) -> None:
        self._every_frame, self._every_pixel, self._take = every_frame, every_pixel, take

    def __call__(self, index: int, to_yuv: ToYuv) -> None:
        if index % self._every_frame == 0:
            self._take(to_yuv.last_pixels()[:: self._every_pixel, :: self._every_pixel])


def write_video(camera: Camera, path: Path, settings: VideoSettings, sampler: Sampler | None = None) -> None:
    """One codec thread, so that the bytes do not depend on the machine's cores."""
    os.environ.setdefault("SVT_LOG", "1")  # errors only
    pixel_format, tick = settings.pixel_format(camera.frame_shape), 1 / settings.rate
    with _create(path) as container:
        encoder = "libsvtav1" if settings.codec == "av1" else "libx264"
        stream = container.add_stream(encoder, settings.rate, settings.options())
        assert isinstance(stream, av.VideoStream)
        context = stream.codec_context
        context.height, context.width, context.pix_fmt = *camera.frame_shape[:2], pixel_format
        context.thread_count, context.color_range, context.colorspace = 1, ColorRange.MPEG, _BT601
        to_yuv = ToYuv(camera, pixel_format)
        for index, frame in enumerate(camera.map(to_yuv)):
            if sampler:
                sampler(index, to_yuv)
            # A decoded JPEG says that it is a keyframe, and the encoder would obey.
            frame.pts, frame.time_base, frame.pict_type = index, tick, PictureType.NONE
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def join_videos(clips: Sequence[tuple[Clip, int]], path: Path, rate: Fraction, delay: int) -> None:
    """Copies the packets of each clip's frames. The clips must have one stream's settings, and begin on keyframes.

    `delay` is the most frames by which a packet is stored after its frame is shown.
    """
    written, stream = 0, None
    with _create(path) as container:
        for clip, count in clips:
            with open_video(clip.path) as (source, video):
                if stream is None:
                    stream = container.add_stream_from_template(video, opaque=True)
                    stream.time_base = 1 / rate
                for index, (packet, frame) in enumerate(clip.packets(source, video, count)):
                    packet.stream, packet.time_base = stream, 1 / rate
                    packet.pts, packet.dts, packet.duration = written + frame, written + index - delay, 1
                    container.mux(packet)
            written += count


def copy_video(camera: Camera, path: Path, settings: VideoSettings) -> tuple[str, int] | None:
    """Copies a camera that is a video's untouched frames, if it can.

    Returns a digest of the stream's settings, which must be equal for copies to be joined, and its delay.
    """
    is_one_run = isinstance(camera.steps, range) and camera.steps.step == 1
    if not isinstance(camera.load, Clip) or camera.swapped or not is_one_run:
        return None
    if container_format(camera.load.path) != "mp4":
        return None
    clip = replace(camera.load, first=camera.load.first + camera.steps[0])
    with open_video(clip.path) as (source, video):
        context = video.codec_context
        found = (context.codec.canonical_name, context.pix_fmt, context.height, context.width)
        if found != (settings.codec, settings.pixel_format(camera.frame_shape), *camera.frame_shape[:2]):
            return None
        header = hashlib.blake2b(context.extradata or b"", digest_size=8).hexdigest()
        try:
            delay = max(index - frame for index, (_, frame) in enumerate(clip.packets(source, video, len(camera))))
        except NotWhole:
            return None
    join_videos([(clip, len(camera))], path, settings.rate, delay)
    return header, delay
