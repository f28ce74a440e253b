"""A run of frames inside a video file: decoded in order, or copied as packets."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

import av
import numpy as np
import xxhash
from av.container import InputContainer

from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.loaders import Load, span_of
from robo_datasets.io.media.packets import ThroughContainer, packets_of
from robo_datasets.io.media.reformat import Reformatter
from robo_datasets.io.media.spans import File
from robo_datasets.io.media.video_index import Orientation, VideoIndex
from robo_datasets.io.media.video_opening import Packet, open_video
from robo_datasets.io.storage.paths import AnyPath

_SAME_TIME, _WORTH_A_SEEK = 1e-5, 0.5  # seconds
_ON_TIME = 0.2  # frames, well within the room that `Clip.stored_packets` gives
_MOST_HELD = 32 << 20  # bytes of packets. Those of a longer run are read a second time


class NotWhole(OSError):
    """A clip's packets cannot be decoded without others."""


@dataclass(frozen=True)
class Clip:
    path: AnyPath
    first: int  # frame of the file
    fps: float
    pixel_format: str = "rgb24"  # in which frames are given
    size: tuple[int, int] | None = None  # the size at which frames are given, if not their own
    # For each run of the file's frames that was copied: the digests of its `stored_packets`, to spare a second reading.
    copied: dict[range, list[str]] = field(default_factory=dict, compare=False, repr=False)

    def __call__(self, steps: Sequence[int]) -> Iterator[np.ndarray]:
        return _pixels_of(self.frames(steps), self)

    def frames(self, steps: Sequence[int]) -> Iterator[av.VideoFrame]:
        """The frames as the decoder gives them. Each must lie at its time."""
        with open_video(self.path) as (container, stream):
            cursor = _Cursor(container, stream, 0.25 / self.fps, self.path)
            for step in steps:
                if (frame := cursor.frame_at(time := (self.first + step) / self.fps)) is None:
                    raise BadEpisode(f"the video {self.path} has no frame {step}, at {time:.3f} s and {self.fps} fps")
                yield frame

    def stored_packets(self, steps: Sequence[int]) -> Iterator[bytes]:
        return _packets_for(self.path, (self.first + np.array(steps)) / self.fps, 0.25 / self.fps)

    def known_digests(self, steps: Sequence[int]) -> list[str] | None:
        """The digests of `stored_packets`, if a copy has noted them."""
        if not isinstance(steps, range) or steps.step != 1:
            return None
        return self.copied.get(range(self.first + steps.start, self.first + steps.stop))

    def located(self, steps: Sequence[int]) -> Load | None:
        span = span_of(steps)
        return _located(self, span, (self.first + np.array(span)) / self.fps, 0.25 / self.fps)

    def packets(self, container: InputContainer, stream: av.VideoStream, count: int) -> Iterator[tuple[Any, int]]:
        """The packets of the first `count` frames, each with its frame. Raises NotWhole if they need others."""
        assert stream.time_base
        if self.first:
            container.seek(round((self.first + 0.25) / self.fps / stream.time_base), stream=stream)
        frames_a_tick = float(stream.time_base) * self.fps
        numbered = (
            (packet, round(pts * frames_a_tick) - self.first)
            for packet in container.demux(stream)
            if (pts := packet.pts) is not None
        )
        missing = set(range(count))
        for packet, frame in islice(dropwhile(lambda item: item[1] < 0, numbered), count):
            starts_badly = len(missing) == count and not (frame == 0 and packet.is_keyframe)
            if starts_badly or frame not in missing:
                break
            missing.remove(frame)
            yield packet, frame
        if missing:
            raise NotWhole(f"{self.path} has lost frames; delete it")

    def noted_packets(self, container: InputContainer, stream: av.VideoStream, count: int) -> Iterator[tuple[Any, int]]:
        """As `packets`, and notes their digests for `known_digests`."""
        assert stream.time_base
        frames_a_tick, is_on_time = float(stream.time_base) * self.fps, True
        digests = [xxhash.xxh3_128_hexdigest(np.arange(count).tobytes())]  # each step shows its own frame
        for packet, frame in self.packets(container, stream, count):
            is_on_time = is_on_time and abs(packet.pts * frames_a_tick - self.first - frame) < _ON_TIME
            digests.append(xxhash.xxh3_128_hexdigest(packet))
            yield packet, frame
        if is_on_time:
            self.copied[range(self.first, self.first + count)] = digests


@dataclass(frozen=True, eq=False)
class ChosenFrames:
    """Frames of a video in any order and at any distance, which can only be decoded."""

    path: AnyPath
    times: np.ndarray  # of each step's frame
    pixel_format: str = "rgb24"
    size: tuple[int, int] | None = None

    def __call__(self, steps: Sequence[int]) -> Iterator[np.ndarray]:
        return _pixels_of(self._frames(steps), self)

    def _frames(self, steps: Sequence[int]) -> Iterator[av.VideoFrame]:
        with open_video(self.path) as (container, stream):
            cursor = _Cursor(container, stream, _SAME_TIME, self.path)
            for time in self.times[list(steps)].tolist():
                if (frame := cursor.frame_at(time)) is None:
                    raise BadEpisode(f"the video {self.path} has no frame at {time:.3f} s")
                yield frame

    def stored_packets(self, steps: Sequence[int]) -> Iterator[bytes]:
        return _packets_for(self.path, self.times[list(steps)], _SAME_TIME)

    def located(self, steps: Sequence[int]) -> Load | None:
        span = span_of(steps)
        return _located(self, span, self.times[span.start : span.stop], _SAME_TIME)


def _pixels_of(frames: Iterator[av.VideoFrame], form: Clip | ChosenFrames) -> Iterator[np.ndarray]:
    reformatter = Reformatter()
    for frame in frames:
        yield np.atleast_3d(reformatter.pixels(frame, form.pixel_format, form.size))


def _located(load: Clip | ChosenFrames, steps: range, times: np.ndarray, room: float) -> Load | None:
    if not isinstance(load.path, Path):
        return None
    index = VideoIndex.of_file(load.path)
    frames = np.minimum(np.searchsorted(index.times, times - room), len(index) - 1)
    for place in np.flatnonzero(np.abs(index.times[frames] - times) > room):
        raise BadEpisode(f"the video {load.path} has no frame {steps[place]}, at {times[place]:.3f} s")
    packets = packets_of(load.path, index, steps.start, frames, load.pixel_format, Orientation())
    return packets or ThroughContainer(File.exactly(load.path), load, steps.start, index.starts[frames])


def _packets_for(path: AnyPath, times: np.ndarray, room: float) -> Iterator[bytes]:
    """Which frame each step shows, and the packets from the keyframe before the first frame up to the last frame.

    They are the same wherever in a file an episode lies, and nothing is decoded. `room` is in seconds.
    """
    start, end = times.min(), times.max()
    shown: list[float] = []
    held: list[bytes] = []
    passed = size = 0
    for time, packet in _packets_between(path, start + room, end + room):
        if packet.is_keyframe and time <= start + room:
            passed, size, shown, held = passed + len(shown), 0, [], []
        shown.append(time)
        if (size := size + packet.size) <= _MOST_HELD:
            held.append(bytes(packet))
    # Packets lie in the order of decoding, so a frame may need one that is shown after it.
    count = max((place + 1 for place, time in enumerate(shown) if time <= end + room), default=0)
    yield np.searchsorted(sorted(shown), times - room).tobytes()
    yield from held[:count]
    if count > len(held):
        rest = islice(_packets_between(path, start + room, end + room), passed + len(held), passed + count)
        yield from (bytes(packet) for _, packet in rest)


def _packets_between(path: AnyPath, start: float, end: float) -> Iterator[tuple[float, Packet]]:
    """Packets with their times, from a keyframe no later than `start` up to the first keyframe after `end`."""
    with open_video(path, only_packets=True) as (container, stream):
        assert stream.time_base
        tick = float(stream.time_base)
        if start > _WORTH_A_SEEK:
            container.seek(round(start / tick), stream=stream)
        for packet in container.demux(stream):
            if packet.pts is None:
                continue
            if packet.is_keyframe and packet.pts * tick > end:
                return
            yield packet.pts * tick, packet


class _Cursor:
    """Decodes on from where it is, and seeks where that spares it frames. `room` is in seconds."""

    def __init__(self, container: InputContainer, stream: av.VideoStream, room: float, path: AnyPath) -> None:
        stream.codec_context.thread_count = 1
        self._container, self._stream, self._room, self._path = container, stream, room, path
        self._frames = container.decode(stream)
        self._frame: av.VideoFrame | None = None
        self._time = self._last_keyframe = -math.inf
        self._keyframe_distance = math.inf  # until two have been met
        self._is_painted_over = False  # a decoder marks a damaged frame, and not those that are made from it

    def frame_at(self, time: float) -> av.VideoFrame | None:
        if self._time == -math.inf:
            must_seek = time > self._room
        else:
            must_seek = not -self._room <= time - self._time <= self._reach()
        if must_seek:
            self._seek(time + self._room)
        while self._time < time - self._room:
            self._advance()
        if self._frame is None or self._time > time + self._room:
            return None
        if self._is_painted_over:
            raise BadEpisode(f"the video {self._path} is damaged: its frame at {time:.3f} s cannot be decoded")
        return self._frame

    def _reach(self) -> float:
        """How far decoding on is cheaper than a seek, which at worst goes back to the last keyframe."""
        if self._keyframe_distance < math.inf:
            return 2 * self._keyframe_distance
        return self._time - self._last_keyframe + _WORTH_A_SEEK

    def _seek(self, time: float) -> None:
        """Where frames are stored out of order, the keyframe that is found may be shown too late."""
        assert self._stream.time_base
        for start in (time, time - 1, 0):
            self._container.seek(round(max(0, start) / self._stream.time_base), stream=self._stream)
            self._frames, self._last_keyframe = self._container.decode(self._stream), -math.inf
            self._is_painted_over = False
            self._advance()
            if self._time <= time:
                return

    def _advance(self) -> None:
        self._frame = frame = next(self._frames, None)
        self._time = math.inf if frame is None else frame.time or 0
        if frame:
            self._is_painted_over = frame.is_corrupt or (self._is_painted_over and not frame.key_frame)
        if frame and frame.key_frame:
            if self._last_keyframe > -math.inf:
                self._keyframe_distance = self._time - self._last_keyframe
            self._last_keyframe = self._time
