"""A run of frames inside a video file: decoded in order, or copied as packets."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import dropwhile, islice
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.lfs import POINTER, is_lfs_pointer
from robo_datasets.io.storage.paths import AnyPath

_CONTAINERS = {"mkv": "matroska", "webm": "matroska", "avi": "avi"}
_SAME_TIME = 1e-5  # seconds


class NotWhole(OSError):
    """A clip's packets cannot be decoded without others."""


@dataclass(frozen=True)
class Clip:
    path: AnyPath
    first: int  # frame of the file
    fps: float
    pixel_format: str = "rgb24"  # in which frames are given

    @property
    def container_format(self) -> str:
        """By its name, whatever it holds: other formats can name further files and URLs."""
        return _CONTAINERS.get(self.path.name.rpartition(".")[2].lower(), "mp4")

    @contextmanager
    def opened(self) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        try:
            with self.path.open("rb") as file, av.open(file, "r", self.container_format) as container:
                if not container.streams.video:
                    raise BadEpisode(f"{self.path.name} has no video stream")
                yield container, container.streams.video[0]
        except FileNotFoundError:
            raise BadEpisode(f"the video {self.path} is missing") from None
        except av.FFmpegError as error:
            if isinstance(error, OSError) and error.errno and error.errno > 0:
                raise  # of a file that is being written meanwhile
            if is_lfs_pointer(self.path):
                raise BadEpisode(f"the video {self.path} {POINTER}") from None
            raise BadEpisode(f"the video {self.path} is cut short or damaged ({error.strerror})") from None

    def frame_number(self, pts: int | None, stream: av.VideoStream) -> float:
        assert stream.time_base
        return float((pts or 0) * stream.time_base) * self.fps

    def _seek(self, container: InputContainer, stream: av.VideoStream, frame: int) -> None:
        assert stream.time_base
        if frame:
            container.seek(round((frame + 0.25) / self.fps / stream.time_base), stream=stream)

    def __call__(self, steps: range) -> Iterator[np.ndarray]:
        """Frames, each of which must lie at its time."""
        if not steps:
            return
        start, reformatter = self.first + steps[0], VideoReformatter()
        with self.opened() as (container, stream):
            stream.codec_context.thread_count = 1
            self._seek(container, stream, start)
            frames = dropwhile(lambda one: self.frame_number(one.pts, stream) < start - 0.25, container.decode(stream))
            for step in range(steps[0], steps[-1] + 1):
                frame = next(frames, None)
                if frame is None or abs(self.frame_number(frame.pts, stream) - self.first - step) > 0.25:
                    seconds = (self.first + step) / self.fps
                    raise BadEpisode(
                        f"the video {self.path} has no frame {step}, at {seconds:.3f} s and {self.fps} fps"
                    )
                if step in steps:
                    yield _pixels(reformatter, frame, self.pixel_format)

    def packets(self, container: InputContainer, stream: av.VideoStream, count: int) -> Iterator[tuple[Any, int]]:
        """The packets of the first `count` frames, each with its frame. Raises NotWhole if they need others."""
        self._seek(container, stream, self.first)
        numbered = (
            (packet, round(self.frame_number(packet.pts, stream)) - self.first)
            for packet in container.demux(stream)
            if packet.pts is not None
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


@dataclass(frozen=True, eq=False)
class ChosenFrames:
    """Frames of a video in any order and at any distance, which can only be decoded."""

    path: AnyPath
    times: np.ndarray  # of each step's frame
    pixel_format: str = "rgb24"

    def __call__(self, steps: range) -> Iterator[np.ndarray]:
        reformatter, shown = VideoReformatter(), None
        with Clip(self.path, 0, 1).opened() as (container, stream):
            assert stream.time_base
            stream.codec_context.thread_count = 1
            for time in self.times[list(steps)].tolist():
                if shown is None or shown.time > time + _SAME_TIME:
                    container.seek(round(time / stream.time_base), stream=stream)
                    frames = container.decode(stream)
                    shown = next(frames, None)
                while shown is not None and shown.time < time - _SAME_TIME:
                    shown = next(frames, None)
                if shown is None or shown.time > time + _SAME_TIME:
                    raise BadEpisode(f"the video {self.path} has no frame at {time:.3f} s")
                yield _pixels(reformatter, shown, self.pixel_format)


def _pixels(reformatter: VideoReformatter, frame: av.VideoFrame, pixel_format: str) -> np.ndarray:
    pixels = reformatter.reformat(frame, format=pixel_format, threads=1).to_ndarray()
    return pixels.reshape(frame.height, frame.width, -1)
