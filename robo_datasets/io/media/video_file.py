"""A video that any program wrote, as a camera: every frame in order, whatever its times."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.loaders import Load, span_of
from robo_datasets.io.media.packets import ThroughContainer, packets_of
from robo_datasets.io.media.reformat import Reformatter
from robo_datasets.io.media.spans import File
from robo_datasets.io.media.video_index import VideoIndex, make_strict, tick_of
from robo_datasets.io.media.video_opening import EmbeddedVideo, Packet, VideoPlace, container_format, open_video
from robo_datasets.io.storage.paths import AnyPath

_DEEP_GREY = ("gray10", "gray12", "gray16")
_WORTH_A_SEEK = 8  # frames that it spares


def camera_of_video(name: str, path: AnyPath) -> Camera:
    """One frame a step, upright and in RGB. Grey of more than 8 bits, such as depth, keeps its levels in one channel.

    Raises BadEpisode for a file that is cut short or damaged.
    """
    return _camera(name, path, VideoIndex.of_file(path))


def camera_of_embedded_video(name: str, video: EmbeddedVideo) -> Camera:
    return _camera(name, video, VideoIndex.read(video))


def _camera(name: str, video: VideoPlace, index: VideoIndex) -> Camera:
    look = index.look
    height, width = look.size[::-1] if look.orientation.transposed else look.size
    is_deep = look.pixel_format.startswith(_DEEP_GREY)
    load = WholeVideo(video, index, f"{look.pixel_format[:6]}le" if is_deep else "rgb24")
    shape, dtype = (height, width, 1 if is_deep else 3), "uint16" if is_deep else "uint8"
    return Camera(name, "raw", shape, range(len(index)), load, dtype, loads_any_steps=True)


def declared_rate(path: AnyPath) -> float | None:
    """The frames a second at which a player shows it, on average. A recorder may have filmed at another rate."""
    with open_video(path, only_packets=True) as (_, stream):
        rate = stream.average_rate
    if rate and container_format(path) != "avi":  # An AVI header also counts the empty places between frames.
        return float(rate)
    times = VideoIndex.of_file(path).times
    if span := times[-1] - times[0]:
        return round(float((len(times) - 1) / span), 6)
    return float(rate) if rate else None


@dataclass(frozen=True, eq=False)
class WholeVideo:
    """Gives frames by their numbers. Steps that rise, also with repeats and gaps, take one pass."""

    path: VideoPlace
    index: VideoIndex
    pixel_format: str = "rgb24"  # in which frames are given
    size: tuple[int, int] | None = None  # the size at which frames are given, if not their own

    def __call__(self, steps: Sequence[int]) -> Iterator[np.ndarray]:
        orientation, reformatter = self.index.look.orientation, Reformatter()
        size = self.size[::-1] if self.size and orientation.transposed else self.size
        for frame in self._frames(steps):
            yield orientation.upright(np.atleast_3d(reformatter.pixels(frame, self.pixel_format, size)))

    def located(self, steps: Sequence[int]) -> Load | None:
        span, index = span_of(steps), self.index
        if isinstance(self.path, Path):
            packets = packets_of(
                self.path, index, span.start, np.array(span), self.pixel_format, index.look.orientation
            )
            return packets or ThroughContainer(File.exactly(self.path), self, 0, index.starts)
        is_on_disk = isinstance(self.path, EmbeddedVideo) and self.path.is_on_disk
        return ThroughContainer(None, self, 0, index.starts) if is_on_disk else None

    def stored_packets(self, steps: Sequence[int]) -> Iterator[bytes]:
        """As `Clip.stored_packets`. The index's digests stand for the packets, which spares a pass over the file."""
        index, chosen = self.index, np.array(steps)
        start = index.starts[chosen.min()]
        stop = index.places[: chosen.max() + 1].max() + 1 if index.is_order_known else None
        shown = chosen - np.count_nonzero(index.frames[:start] >= 0)
        yield np.append(shown, index.look.orientation).tobytes()
        yield index.packets["digest"][start:stop].tobytes()

    def packets_from(self, container: InputContainer, stream: av.VideoStream, start: int) -> Iterator[Packet]:
        """The packets from the keyframe at the place `start` on. The video must just have been opened."""
        packets = (packet for packet in container.demux(stream) if packet.size)
        if not start:
            return packets
        ticks, has_times = self.index.packets["tick"], container_format(self.path) != "avi"
        # Some files are sought by the times of decoding, and then the keyframe that is found may be a later one.
        for tick in (ticks[start], ticks[start] - 1 / self.index.seconds_a_tick, ticks.min()):
            container.seek(int(max(tick, ticks.min())), stream=stream)
            packets = (packet for packet in container.demux(stream) if packet.size)
            for first in islice(packets, 1):
                for place in np.flatnonzero(ticks[: start + 1] == tick_of(first, has_times=has_times)):
                    return islice(chain([first], packets), int(start - place), None)
        raise BadEpisode(f"the video {self.path} is damaged: its keyframes are not where its index says")

    def _frames(self, steps: Sequence[int]) -> Iterator[av.VideoFrame]:
        for run in self._runs(steps):
            with closing(self._decoded(run[0])) as frames:
                number = -1
                for step in run:
                    while number < step:
                        number, frame = next(frames)
                    yield frame

    def _runs(self, steps: Sequence[int]) -> list[list[int]]:
        """A new run begins where the steps go back, or where a keyframe spares enough decoding."""
        runs: list[list[int]] = []
        starts, places = self.index.starts, self.index.places
        for step in steps:
            if not runs or step < runs[-1][-1] or starts[step] - places[runs[-1][-1]] > _WORTH_A_SEEK:
                runs.append([])
            runs[-1].append(step)
        return runs

    def _decoded(self, first: int) -> Generator[tuple[int, av.VideoFrame], None, None]:
        """Each frame from `first` on, with its number. None may be missing, or the later ones would take its place."""
        index, expected = self.index, first
        with open_video(self.path, only_packets=not index.needs_probing) as (container, stream):
            for number, frame in self._numbered(container, stream, int(index.starts[first])):
                if frame.is_corrupt or number > expected:
                    break
                if number == expected:
                    yield number, frame
                    expected += 1
        raise BadEpisode(f"the video {self.path} is damaged: its frame {expected:,} cannot be decoded")

    def _numbered(
        self, container: InputContainer, stream: av.VideoStream, start: int
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        decoder, counted = stream.codec_context, count()
        make_strict(decoder)

        def numbered(frames: list[av.VideoFrame]) -> Iterator[tuple[int, av.VideoFrame]]:
            for frame in frames:
                yield int(self.index.frames[frame.pts]) if self.index.is_order_known else next(counted), frame

        for place, packet in enumerate(self.packets_from(container, stream, start), start):
            packet.pts = place
            yield from numbered(decoder.decode(packet))
        yield from numbered(decoder.decode(None))
