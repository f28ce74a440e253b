"""The length, rate and size of a video, measured from its packets."""

from dataclasses import dataclass

import numpy as np

from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.clip import Clip
from robo_datasets.io.storage.paths import AnyPath


@dataclass(frozen=True)
class VideoFacts:
    frames: int
    fps: float
    size: tuple[int, int]

    @classmethod
    def of(cls, path: AnyPath) -> "VideoFacts":
        """Raises BadEpisode unless its frames come at a constant rate from time 0."""
        with Clip(path, 0, 1).opened() as (container, stream):
            assert stream.time_base
            packets = [packet for packet in container.demux(stream) if packet.pts is not None]
            times = np.sort([float((packet.pts or 0) * stream.time_base) for packet in packets])
            if not packets or len(packets) < stream.frames or any(packet.is_corrupt for packet in packets):
                raise BadEpisode(f"is cut short: it has {len(packets)} of its {stream.frames} frames")
            fps = (len(times) - 1) / times[-1] if times[-1] > 0 else float(stream.average_rate or 1)
            if np.abs(times - np.arange(len(times)) / fps).max() > 1e-4:
                raise BadEpisode(f"its frames do not come at a constant rate from 0 s: the first are at {times[:4]}")
            return cls(len(times), round(float(fps), 4), (stream.codec_context.height, stream.codec_context.width))
