"""Which frame of a video belongs to each row."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from robo_datasets.errors import BadEpisode, UnlikeMost
from robo_datasets.io.lerobot import INFO_FILE, LeRobotFolder, details_of, is_regular
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.clip import ChosenFrames, Clip
from robo_datasets.io.media.facts import VideoHeader, frame_times
from robo_datasets.sources.lerobot.features import Form, shows_grey
from robo_datasets.sources.lerobot.listing import Stretch

_EXACT = 1e-3  # seconds. Above the rounding of float32 and of a container, and below a clock's jitter
_HIGHEST_DEPTH_CODE = 4095


@dataclass(frozen=True)
class VideoReader:
    """Makes the cameras of one episode's videos."""

    folder: LeRobotFolder
    timestamps: np.ndarray
    warnings: set[str]
    has_timestamps: bool = True  # or else they are only made of the rows' places

    def camera(self, key: str, form: Form, stretch: Stretch) -> Camera:
        height, width, channels = form.field.shape
        path, shape = self.folder.path / stretch.file, (height, width, channels)
        header = VideoHeader.of(path)
        if header.size != (height, width):
            found = "x".join(map(str, header.size))
            raise UnlikeMost(f"the video {path} is {found}, where most episodes have {height}x{width}")
        pixel_format = form.pixel_format
        times = self._times(key, stretch, header)
        first = round(times[0] * self.folder.fps)
        is_one_run = np.allclose(times, (first + np.arange(len(times))) / self.folder.fps, rtol=0, atol=_EXACT)
        load = (
            Clip(path, first, self.folder.fps, pixel_format) if is_one_run else ChosenFrames(path, times, pixel_format)
        )
        if form.storage == "grey video":
            in_colour = Camera(key, "raw", (height, width, 3), range(len(times)), load, loads_any_steps=True)
            return in_colour.converted(partial(_one_channel, key), shape)
        dtype = "uint16" if form.storage == "depth video" else form.field.dtype
        camera = Camera(key, "raw", shape, range(len(times)), load, dtype, loads_any_steps=True)
        if form.storage != "depth video":
            return camera
        depths = _depths_of_codes(key, self.folder.features[key], in_metres=form.field.dtype == "float32")
        return camera.converted(depths.take, shape, form.field.dtype)

    def _times(self, key: str, stretch: Stretch, header: VideoHeader) -> np.ndarray:
        """The time of each row's frame in the video file."""
        fps, rows = self.folder.fps, len(self.timestamps)
        if header.is_steady_at(fps) and is_regular(self.timestamps, fps) and self.has_timestamps:
            first = round(stretch.start * fps)
            own_frames = round(min(stretch.next_start * fps, header.frames)) - first
            if own_frames < rows and stretch.next_start < math.inf:
                raise BadEpisode(f"has {rows} rows, and the next episode's frames of {key} begin after {own_frames}")
            if own_frames > rows and not self.folder.is_packed:
                self.warnings.add(f"frames of {key} after the last row left out")
            return (first + np.arange(rows)) / fps
        times = frame_times(self.folder.path / stretch.file)
        times = times[(times > stretch.start - _EXACT) & (times < stretch.next_start - _EXACT)]
        if not len(times):
            raise BadEpisode(f"the video {self.folder.path / stretch.file} has no frame from {stretch.start:.3f} s on")
        return self._paired(key, stretch, times)

    def _paired(self, key: str, stretch: Stretch, times: np.ndarray) -> np.ndarray:
        wanted, rows = stretch.start + self.timestamps, len(self.timestamps)
        nearest = times[np.searchsorted((times[:-1] + times[1:]) / 2, wanted)]
        distance = np.abs(nearest - wanted).max()
        is_clock_running = self.has_timestamps and (rows == 1 or np.ptp(wanted) > 0)
        if distance <= _EXACT and is_clock_running:
            if len(times) > rows:
                self.warnings.add(f"frames of {key} that no row's timestamp names left out")
            return np.asarray(nearest)
        # A recorder that notes the wall clock still stores one frame a row.
        if rows in (len(times), (times < (stretch.end or math.inf) - _EXACT).sum()):
            return times[:rows]
        period = np.median(np.diff(times)) if len(times) > 1 else 1 / self.folder.fps
        if distance <= period and is_clock_running:
            self.warnings.add(f"rows take the frame of {key} that is nearest to their timestamp")
            return np.asarray(nearest)
        raise self._unpaired(stretch, len(times))

    def _unpaired(self, stretch: Stretch, frames: int) -> BadEpisode:
        return BadEpisode(
            f"the video {self.folder.path / stretch.file} has {frames} frames for {len(self.timestamps)} rows, and "
            "none at some timestamps, so nothing pairs them. Fix the timestamps, or use --exclude"
        )


def _one_channel(key: str, pixels: np.ndarray) -> np.ndarray:
    if not shows_grey(pixels):
        raise BadEpisode(
            f"{key} has colours, though it is marked as depth and most of its videos begin in greyscale. "
            f"If it is a colour camera, take is_depth_map out of {INFO_FILE}"
        )
    return np.ascontiguousarray(pixels[..., 1:2])


def _depths_of_codes(key: str, feature: Mapping[str, Any], *, in_metres: bool) -> np.ndarray:
    """The 12 bits of a depth video divide a range evenly, or its logarithm. In float32, to give lerobot's values."""
    details = {name: value for name, value in details_of(feature).items() if value is not None}
    try:
        low, high, shift = (
            float(details.get(f"video.{name}", usual))
            for name, usual in (("depth_min", 0.01), ("depth_max", 10.0), ("shift", 3.5))
        )
        is_logarithmic = details.get("video.use_log", True)
        start, stop = (math.log(low + shift), math.log(high + shift)) if is_logarithmic else (low, high)
    except (TypeError, ValueError):
        raise BadEpisode(f"{INFO_FILE}: {key} has no usable video.depth_min, video.depth_max and video.shift") from None
    codes = np.arange(_HIGHEST_DEPTH_CODE + 1, dtype=np.float32)
    levels = codes * np.float32((stop - start) / _HIGHEST_DEPTH_CODE) + np.float32(start)
    metres = np.clip(np.exp(levels) - np.float32(shift) if is_logarithmic else levels, low, high).astype(np.float32)
    return metres if in_metres else np.clip(np.rint(metres * 1000), 0, 2**16 - 1).astype(np.uint16)
