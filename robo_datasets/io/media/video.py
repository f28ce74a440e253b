"""Encodes a camera as MP4, and joins such videos without encoding again."""

import hashlib
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.video.frame import PictureType
from av.video.reformatter import ColorRange

from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.clip import Clip, NotWhole
from robo_datasets.io.media.facts import VideoHeader
from robo_datasets.io.media.reformat import kept_reformatter
from robo_datasets.io.media.settings import VideoSettings
from robo_datasets.io.media.video_file import WholeVideo
from robo_datasets.io.media.video_index import Orientation
from robo_datasets.io.media.video_opening import VideoPlace, container_format, open_video
from robo_datasets.io.media.yuv import to_yuv

_BT601 = 6  # AVCOL_SPC_SMPTE170M: JPEG's matrix, and what readers assume of an untagged stream
# The bit rate box would record where a packet came from, and so make a repacked file differ.
_MUXER_OPTIONS = {"fflags": "+bitexact", "write_btrt": "0"}
_HEADER_BYTES, _INDEX_BYTES = 1000, 16  # what an MP4 file takes beside its packets: once, and at most for each
_SHARE_DECODED, _PIXELS_DECODED = 0.05, 1e6  # of a copied video: this share of its frames, or these pixels if more


def _create(path: Path) -> OutputContainer:
    return av.open(f"file:{path}", "w", "mp4", options=_MUXER_OPTIONS)  # `file:`, so that no name reads as a URL


class Sampler:
    """Passes every so many pixels of every so many frames to `take`, as RGB, while a video is encoded."""

    def __init__(self, every_frame: int, every_pixel: int, take: Callable[[np.ndarray], None]) -> None:
        self._every_frame, self._every_pixel, self._take = every_frame, every_pixel, take

    def __call__(self, index: int, pixels: Callable[[], np.ndarray]) -> None:
        if index % self._every_frame == 0:
            self._take(pixels()[:: self._every_pixel, :: self._every_pixel])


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
        frames = to_yuv(camera, pixel_format)
        for index, frame in enumerate(frames):
            if sampler:
                sampler(index, frames.last_pixels)
            # A decoded JPEG says that it is a keyframe, and the encoder would obey.
            frame.pts, frame.time_base, frame.pict_type = index, tick, PictureType.NONE
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def join_videos(clips: Sequence[tuple[Clip, int]], path: Path, rate: Fraction, delay: int) -> None:
    """Copies the packets of each clip's frames. The clips must have one stream's settings, and begin on keyframes.

    `delay` is the most frames by which a packet is stored after its frame is shown.
    """
    with _create(path) as container:
        joiner = _Joiner(container, rate, delay)
        for place, in_file in enumerate(_by_opening(clips)):
            with open_video(in_file[0][0].path, only_packets=place > 0) as (source, video):
                for clip, count in in_file:
                    joiner.add(clip.packets(source, video, count), video)


def _by_opening(clips: Sequence[tuple[Clip, int]]) -> list[list[tuple[Clip, int]]]:
    """Groups the clips that one opening of a file serves. One at the very start does not seek, so needs its own."""
    groups: list[list[tuple[Clip, int]]] = []
    for clip, count in clips:
        if not (groups and clip.first and groups[-1][0][0].path == clip.path):
            groups.append([])
        groups[-1].append((clip, count))
    return groups


class _Joiner:
    def __init__(self, container: OutputContainer, rate: Fraction, delay: int) -> None:
        self._container, self._tick, self._delay = container, 1 / rate, delay
        self._stream: av.VideoStream | None = None
        self._written = 0

    def add(self, packets: Iterable[tuple[Any, int]], template: av.VideoStream) -> None:
        if self._stream is None:
            self._stream = self._container.add_stream_from_template(template, opaque=True)
            self._stream.time_base = self._tick
        first = self._written
        for packet, frame in packets:
            packet.stream, packet.time_base = self._stream, self._tick
            packet.pts, packet.dts, packet.duration = first + frame, self._written - self._delay, 1
            self._container.mux_one(packet)
            self._written += 1


class Copy(NamedTuple):
    settings: str  # a digest of the stream's, which must be equal for copies to be joined
    delay: int
    size: int  # in bytes, as a file of its own. If no file was written, a slight overestimate
    keyframes: dict[int, np.ndarray]  # the nearest to each step that was asked for, if one is near


def copy_video(
    camera: Camera, path: Path | None, settings: VideoSettings, steps: Sequence[int], near: int
) -> Copy | None:
    """Copies a camera that is a video's untouched frames, if it can, and decodes keyframes within `near` of `steps`.

    Without a `path` the packets are only read, which shows that `join_videos` can take them from where they are.
    """
    wanted = _Form(settings.codec, settings.pixel_format(camera.frame_shape), camera.frame_shape[:2])
    keyframes = _Keyframes(() if isinstance(camera.load, WholeVideo) else steps, near)  # see `cheap_steps_near`
    try:
        if not (run := _run_of_packets(camera, wanted)):
            return None
        with open_video(run.path, only_packets=True) as (source, video):
            packets = keyframes.among(run.packets(source, video), run.delay)
            if path:
                with _create(path) as container:
                    _Joiner(container, settings.rate, run.delay).add(packets, video)
                size = path.stat().st_size
            else:
                size = _HEADER_BYTES + sum(packet.size + _INDEX_BYTES for packet, _ in packets)
            digest = hashlib.blake2b(video.codec_context.extradata or b"", digest_size=8).hexdigest()
            return Copy(digest, run.delay, size, keyframes.decoded(video.codec_context))
    except NotWhole:
        return None


def cheap_steps_near(camera: Camera, steps: Sequence[int]) -> list[int]:
    """For a camera that can be copied: these steps, or earlier ones where keyframes are too far apart to reach them.

    A user's video may have one keyframe in 250 frames, and decoding those costs many times what copying does.
    """
    if not (steps and isinstance(camera.load, WholeVideo)):
        return list(steps)
    index, first = camera.load.index, camera.steps[0]
    keyframes = np.maximum(index.frames[index.starts[first + np.array(steps)]] - first, 0)
    distances = steps - keyframes
    cost = sum(distances[keyframes == keyframe].max() for keyframe in np.unique(keyframes))
    budget = max(_SHARE_DECODED * len(camera), _PIXELS_DECODED / math.prod(camera.frame_shape[:2]))
    return list((keyframes + distances * min(1, budget / max(cost, 1))).astype(int).tolist())


class _Form(NamedTuple):
    codec: str
    pixel_format: str
    size: tuple[int, int]


class _Run(NamedTuple):
    """The packets of a camera's frames, each with its step."""

    path: VideoPlace
    packets: Callable[[InputContainer, av.VideoStream], Iterable[tuple[Any, int]]]
    delay: int


def _run_of_packets(camera: Camera, wanted: _Form) -> _Run | None:
    frames = range(camera.steps[0], camera.steps[0] + len(camera))
    if camera.swapped or tuple(camera.steps) != tuple(frames):
        return None
    if isinstance(camera.load, WholeVideo):
        return _run_of_video(camera.load, frames, wanted)
    return _run_of_clip(camera.load, frames, wanted) if isinstance(camera.load, Clip) else None


def _run_of_clip(whole: Clip, frames: range, wanted: _Form) -> _Run | None:
    header, clip = VideoHeader.of(whole.path), replace(whole, first=whole.first + frames.start)
    if container_format(clip.path) != "mp4" or (header.codec, header.pixel_format, header.size) != wanted:
        return None
    delay = _delay_of(clip, len(frames)) if header.is_reordered else 0
    return _Run(clip.path, partial(clip.noted_packets, count=len(frames)), delay)


def _run_of_video(video: WholeVideo, frames: range, wanted: _Form) -> _Run | None:
    """Only what every reader shows as we do: lerobot turns no picture, and with PyAV it heeds no colour tags."""
    index, look = video.index, video.index.look
    is_plain = index.is_order_known and look.has_usual_colours and look.orientation == Orientation()
    if not is_plain or (look.codec, look.pixel_format, look.size) != wanted:
        return None
    start = int(index.places[frames.start])
    stored = slice(start, start + len(frames))
    steps = index.frames[stored] - frames.start
    # Where other packets lie among them, some of these frames may be decoded from those.
    is_whole = np.array_equal(np.sort(steps), np.arange(len(frames)))
    if not (is_whole and index.packets["is_keyframe"][start] and index.packets["can_be_copied"][stored].all()):
        return None

    def packets(container: InputContainer, stream: av.VideoStream) -> Iterable[tuple[Any, int]]:
        return zip(islice(video.packets_from(container, stream, start), len(steps)), steps.tolist(), strict=True)

    return _Run(video.path, packets, int((np.arange(len(steps)) - steps).max()))


def _delay_of(clip: Clip, count: int) -> int:
    with open_video(clip.path, only_packets=True) as (source, video):
        return max(index - frame for index, (_, frame) in enumerate(clip.packets(source, video, count)))


class _Keyframes:
    """Keeps the keyframe nearest to each of some steps while packets pass, since a keyframe can be decoded alone."""

    def __init__(self, steps: Sequence[int], near: int) -> None:
        self._distances = dict.fromkeys(steps, near + 1)
        self._packets: dict[int, Any] = {}

    def among(self, packets: Iterable[tuple[Any, int]], delay: int) -> Iterator[tuple[Any, int]]:
        for index, (packet, frame) in enumerate(packets):
            if index - frame > delay:
                raise NotWhole("its frames are out of order, though its header says that they are not")
            for step, distance in self._distances.items() if packet.is_keyframe else ():
                if abs(frame - step) < distance:
                    self._distances[step], self._packets[step] = abs(frame - step), packet
            yield packet, frame

    def decoded(self, decoder: av.VideoCodecContext) -> dict[int, np.ndarray]:
        decoder.thread_count, decoder.options = 1, {}  # without those of `only_packets`
        reformatter, pictures = kept_reformatter("keyframes", decoder.height, decoder.width), {}
        for step, packet in self._packets.items():
            for frame in (*decoder.decode(packet), *decoder.decode(None)):
                pictures[step] = reformatter.pixels(frame)
            decoder.flush_buffers()
        return pictures
