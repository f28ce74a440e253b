"""What a worker makes of one episode: a parquet piece, and a video for each colour camera."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from robo_datasets.core.episode import Episode
from robo_datasets.exporter.lerobot import language
from robo_datasets.exporter.lerobot.cameras import picture_files
from robo_datasets.exporter.lerobot.data import write_piece
from robo_datasets.exporter.lerobot.features import Features
from robo_datasets.exporter.lerobot.pixels import EVERY_FRAME, Histogram, glimpsed_samples, pixel_stride
from robo_datasets.io import arrow
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.clip import Clip
from robo_datasets.io.media.settings import VideoSettings
from robo_datasets.io.media.video import Copy, Sampler, cheap_steps_near, copy_video, write_video
from robo_datasets.io.media.video_file import WholeVideo
from robo_datasets.jobs.published_pieces import facts_of_piece
from robo_datasets.jobs.target import Borrowed, Stage
from robo_datasets.options import LeRobotOptions


@dataclass(frozen=True)
class PieceWriter:
    features: Features
    options: LeRobotOptions
    video: VideoSettings
    copies_packets: bool
    copies_video_files: bool  # whether video files that users give as cameras are copied, from any source

    def write(self, episode: Episode, stage: Stage) -> dict[str, Any]:
        """Videos first, in the order of the cameras, and the parquet piece last. Gives the facts of the cameras."""
        arrays = {key: self._column(episode, key) for key in self.features.columns}
        histograms, streams = {}, {}
        for key, camera in episode.cameras.items():
            is_depth = self.features.labels[key].is_depth
            histogram = Histogram(self.features.cameras[key], is_depth=is_depth)
            if self.options.images or not camera.is_colour:
                histograms[key] = _sampled(camera, histogram)
                arrays[key] = arrow.pictures(picture_files(camera, is_depth=is_depth))
                continue
            histograms[key], copy = self._write_video(camera, stage, histogram)
            if copy:
                streams[key] = copy.settings, copy.delay
        with stage.piece() as path:
            write_piece(path, arrays, len(episode))
        return {"histograms": histograms, "streams": streams}

    def _write_video(self, camera: Camera, stage: Stage, histogram: Histogram) -> tuple[str, Copy | None]:
        """Gives the dump of the histogram, and the copy unless the camera was encoded."""
        may_copy = self.copies_packets or (self.copies_video_files and isinstance(camera.load, WholeVideo))
        place = self._place_to_borrow(camera) if may_copy else None
        if place and (copied := self._copy(camera, None, histogram)):
            stage.borrow(place, copied[1].size)
            return copied
        with stage.piece() as path:
            if may_copy and not place and (copied := self._copy(camera, path, histogram)):
                return copied
            sampler = Sampler(EVERY_FRAME, pixel_stride(camera.frame_shape), histogram.add_frame)
            write_video(camera, path, self.video, sampler)
            return histogram.dump(), None

    def _place_to_borrow(self, camera: Camera) -> Borrowed | None:
        """Where the video lies in its input, if it can stay there until it is packed.

        It cannot in v2.1, which publishes its pieces as they are, or in a bucket, from which it would be fetched twice.
        """
        clip = camera.load
        if self.options.format_version == "v2.1" or not (isinstance(clip, Clip) and isinstance(clip.path, Path)):
            return None
        is_at_our_rate = clip.fps == float(self.video.rate)  # at which the packer counts its frames
        return Borrowed.of(clip.path, clip.first + camera.steps[0]) if is_at_our_rate else None

    def _copy(self, camera: Camera, path: Path | None, histogram: Histogram) -> tuple[str, Copy] | None:
        """Copies the camera's packets. Gives the dump of the histogram and the copy, or None if it cannot be copied."""
        if known := _histogram_in_input(camera):
            copy = copy_video(camera, path, self.video, (), 0)
            return copy and (known, copy)
        groups, stride = glimpsed_samples(len(camera)), pixel_stride(camera.frame_shape)
        middles = [group[len(group) // 2] for group in groups]
        if not (copy := copy_video(camera, path, self.video, middles, EVERY_FRAME * len(groups[0]) // 2)):
            return None
        decoded = camera[cheap_steps_near(camera, [step for step in middles if step not in copy.keyframes])].pixels()
        for group, step in zip(groups, middles, strict=True):
            pixels = copy.keyframes[step] if step in copy.keyframes else next(decoded)
            histogram.add_frame(pixels[::stride, ::stride], len(group))
        return histogram.dump(), copy

    def _column(self, episode: Episode, key: str) -> pa.Array:
        if not self.features.labels[key].is_language:
            return arrow.column(episode.columns[key])
        messages = episode.columns[key]
        if self.options.format_version == "v2.1":
            episode.warnings.add(f"{key} stored as JSON text: v2.1 has no columns of messages")
            return arrow.column(messages)
        return language.as_arrow(key, messages)


def _histogram_in_input(camera: Camera) -> str | None:
    """The histogram's dump in the input's receipts, if the camera is a whole, unchanged episode of our own export.

    The statistics under `meta/` are never taken. Only decoding could show that they hold, and quantiles do not add up.
    """
    clip = camera.load
    if not isinstance(clip, Clip):
        return None
    root = clip.path.parent.parent.parent.parent  # both versions have `videos/`, a camera and a chunk in between
    name = str(clip.path).removeprefix(f"{root}/")
    facts = facts_of_piece(root, name, clip.first + camera.steps[0], len(camera)) or {}
    return next((dump for key, dump in facts.get("histograms", {}).items() if key in name.split("/")[1:3]), None)


def _sampled(camera: Camera, histogram: Histogram) -> str:
    """Gives the dump of the histogram."""
    stride = pixel_stride(camera.frame_shape)
    for pixels in camera[::EVERY_FRAME].pixels():
        histogram.add_frame(pixels[::stride, ::stride])
    return histogram.dump()
