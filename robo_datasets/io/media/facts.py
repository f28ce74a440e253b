"""The length, rate and size of a video: as its header states them, and as its packets show them."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.video_index import VideoIndex, tick_of
from robo_datasets.io.media.video_opening import container_format, open_video
from robo_datasets.io.storage.paths import AnyPath, version_of


@dataclass(frozen=True)
class VideoHeader:
    frames: int  # 0 if it does not tell
    rate: float
    start: float
    size: tuple[int, int]
    codec: str
    pixel_format: str
    has_sound: bool
    is_reordered: bool  # its frames may be stored in another order than they are shown

    @staticmethod
    def of(path: AnyPath) -> "VideoHeader":
        return _header(path, version_of(path))

    def is_steady_at(self, fps: float) -> bool:
        """Whether frame k is shown at k / fps, as far as a header tells."""
        return self.frames > 0 and abs(self.start * fps) < 0.1 and abs(self.frames * (self.rate / fps - 1)) < 0.1


@lru_cache(maxsize=16)  # one file may serve many episodes
def _header(path: AnyPath, _version: object) -> VideoHeader:
    with open_video(path) as (container, stream):
        if not (context := stream.codec_context):
            VideoIndex.read(path)  # which tells a header that is cut short
            raise BadEpisode(f"the video {path} is of a codec that FFmpeg cannot decode")
        return VideoHeader(
            frames=stream.frames,
            rate=float(stream.average_rate or 0),
            start=float((stream.start_time or 0) * (stream.time_base or 0)),
            size=(context.height, context.width),
            codec=context.codec.canonical_name,
            pixel_format=context.pix_fmt or "",
            has_sound=bool(container.streams.audio),
            is_reordered=context.has_b_frames,
        )


def frame_times(path: AnyPath) -> np.ndarray:
    """When each frame is shown, in seconds and in rising order."""
    return _frame_times(path, version_of(path))


@lru_cache(maxsize=16)
def _frame_times(path: AnyPath, _version: object) -> np.ndarray:
    with open_video(path, only_packets=True) as (container, stream):
        assert stream.time_base
        has_times = container_format(path) != "avi"
        ticks = [
            tick_of(one, has_times=has_times) for one in container.demux(stream) if one.size and not one.is_discard
        ]
        return np.sort(np.multiply([tick for tick in ticks if tick is not None], float(stream.time_base)))


@dataclass(frozen=True)
class VideoFacts:
    frames: int
    fps: float
    size: tuple[int, int]

    @classmethod
    def of(cls, path: AnyPath) -> "VideoFacts":
        """Raises BadEpisode unless its frames come at a constant rate from time 0."""
        with open_video(path) as (container, stream):
            assert stream.time_base
            packets = [packet for packet in container.demux(stream) if packet.pts is not None]
            times = np.sort([float((packet.pts or 0) * stream.time_base) for packet in packets])
            if not packets or len(packets) < stream.frames or any(packet.is_corrupt for packet in packets):
                raise BadEpisode(f"is cut short: it has {len(packets)} of its {stream.frames} frames")
            fps = (len(times) - 1) / times[-1] if times[-1] > 0 else float(stream.average_rate or 1)
            if np.abs(times - np.arange(len(times)) / fps).max() > 1e-4:
                raise BadEpisode(f"its frames do not come at a constant rate from 0 s: the first are at {times[:4]}")
            return cls(len(times), round(float(fps), 4), (stream.codec_context.height, stream.codec_context.width))
