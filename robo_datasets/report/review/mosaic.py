"""All cameras of an episode side by side in one small video, so that they cannot get out of step."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robo_datasets.core.episode import short_name
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.settings import VideoSettings
from robo_datasets.io.media.small import Shrinker, size_within, small_frames, thumbnail
from robo_datasets.io.media.video import write_video
from robo_datasets.report.checks.cameras import Glimpses
from robo_datasets.report.checks.views import View

TILE, _THUMBNAIL_HEIGHT, _MOST_COLUMNS, _BLANK = (240, 320), 96, 4, 16
_QUANTISER, _GOP = 28, 15


class _QuickSettings(VideoSettings):
    def options(self) -> dict[str, str]:
        """A fixed quantiser spares the encoder its look at each frame beforehand."""
        return {"qp" if name == "crf" else name: value for name, value in super().options().items()}


class Tile(NamedTuple):
    name: str
    top: int
    left: int
    height: int
    width: int

    def of(self, canvas: np.ndarray) -> np.ndarray:
        return canvas[self.top : self.top + self.height, self.left : self.left + self.width]


def _tiles(cameras: Mapping[str, Camera]) -> Iterator[Tile]:
    sizes = {key: size_within(camera, *TILE) for key, camera in cameras.items()}
    rows = -(-len(sizes) // _MOST_COLUMNS)
    top = left = 0
    for place, (key, (height, width)) in enumerate(sizes.items()):
        if place and place % -(-len(sizes) // rows) == 0:
            top, left = top + max(size[0] for size in sizes.values()), 0
        yield Tile(short_name(key), top, left, height, width)
        left += width


class Mosaic:
    """Each frame is decoded once, for the video, the thumbnails and the checks. With no camera it is only a clock."""

    def __init__(self, view: View) -> None:
        self._view, self._cameras = view, view.episode.cameras
        self.tiles = list(_tiles(self._cameras))
        self.glimpses = {key: Glimpses(camera, view.span) for key, camera in self._cameras.items()}
        self.height = max((tile.top + tile.height for tile in self.tiles), default=_BLANK)
        self.width = max((tile.left + tile.width for tile in self.tiles), default=_BLANK)
        self._ends: list[np.ndarray] = []

    def write(self, path: Path, fps: float) -> None:
        camera = Camera("mosaic", "raw", (self.height, self.width, 3), range(len(self._view.episode)), self._frames)
        write_video(camera, path, _QuickSettings("h264", _QUANTISER, _GOP, fps, joinable=True))

    def ends(self) -> bytes:
        """After `write`: the first camera's first and last frame, side by side, as a JPEG."""
        height, width = self._ends[0].shape[:2]
        shrink = Shrinker(min(height, _THUMBNAIL_HEIGHT), max(1, width * min(height, _THUMBNAIL_HEIGHT) // height))
        return thumbnail(np.hstack([shrink(self._ends[0]), shrink(self._ends[-1])]))

    def _frames(self, steps: range) -> Iterator[np.ndarray]:
        canvas = np.zeros((self.height, self.width, 3), np.uint8)
        parts = [
            (tile, small_frames(camera, tile.height, tile.width), glimpses)
            for tile, camera, glimpses in zip(self.tiles, self._cameras.values(), self.glimpses.values(), strict=True)
        ]
        for step in steps:
            for tile, frames, glimpses in parts:
                tile.of(canvas)[:] = pixels = next(frames)
                glimpses.take(step, pixels)
            if step in self._view.span:
                self._ends.append((self.tiles[0].of(canvas) if self.tiles else canvas).copy())
            yield canvas
