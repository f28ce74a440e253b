"""One episode of a replay buffer."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.core.facts import Origin, rate
from robo_datasets.core.fields import TEXT, Field
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.clip import ChosenFrames
from robo_datasets.io.media.facts import VideoHeader, frame_times
from robo_datasets.io.storage.paths import AnyPath, walk
from robo_datasets.sources.series.arrays import camera_of_array, field_of_array
from robo_datasets.sources.series.rates import stated_rate
from robo_datasets.sources.series.recording import Layout, Recording, Request, Series
from robo_datasets.sources.series.zarr.array import Array
from robo_datasets.sources.series.zarr.buffer import Place, arrays_of, places_in
from robo_datasets.sources.series.zarr.layouts import BESIDE_VIDEOS, recognise

_SAME_TIME = 1e-4  # seconds
_MOST_PADDED_STEPS = 10  # for which Diffusion Policy's own reader repeats a video's last frame


class ZarrRecording(Recording):
    def __init__(self, path: AnyPath, place: Place | None) -> None:
        self._place = place = place or places_in(path, "")[0]  # it raises, if that is why the buffer has no episodes
        self._length = place.stop - place.start
        if not self._length:
            raise BadEpisode("has no steps")
        self._arrays, unreadable = arrays_of(path, place.contents)
        self.series: dict[str, Series] = {}
        self.unreadable: dict[str, str] = dict(unreadable)
        for key, array in self._arrays.items():
            if array.dtype.kind in "biuf":
                self.series[key] = Series(field_of_array(key, array.dtype, array.shape[1:]), self._length)
            elif array.dtype.kind in "UST" and len(array.shape) == 1:
                self.series[key] = Series(Field(TEXT), self._length)
            else:
                self.unreadable[key] = f"is {array.dtype} of shape {array.shape}; expected numbers, or one text a step"
        self._videos = self._videos_in(path.parent / "videos" / str(place.number)) if path.name == BESIDE_VIDEOS else {}
        self._layout = recognise(self.series)
        of_recorder = rate(self._layout and self._layout.spec.get("fps"), Origin.RECORDER)
        self.fps = stated_rate({}, self.series, lambda key: self._column(key, set())) or of_recorder

    def _videos_in(self, folder: AnyPath) -> dict[str, AnyPath]:
        names = [name for name in walk(folder) if name.endswith(".mp4")] if folder.is_dir() else []
        videos = {f"camera_{name.removesuffix('.mp4')}": folder / name for name in names}
        videos = {key: video for key, video in videos.items() if key not in self.series}
        for key, video in videos.items():
            try:
                self.series[key] = Series(Field("uint8", (*VideoHeader.of(video).size, 3), True), self._length)
            except BadEpisode as error:
                self.unreadable[key] = f"cannot be read: {error}"
        return videos

    def _timestamps(self) -> np.ndarray | None:
        if "timestamp" not in self.series or self.series["timestamp"].field != Field("float32"):
            return None
        times = self._column("timestamp", set())
        return np.asarray(times - times[0])

    def layout(self) -> Layout | None:
        return self._layout

    def read(self, request: Request) -> Episode:
        columns, cameras, warnings = {}, {}, set[str]()
        for key in request.keys:
            if key in self._videos:
                cameras[key] = self._filmed(key, warnings)
            elif self.series[key].field.is_camera:
                array = self._arrays[key]
                load = partial(self._frames, array, warnings)
                cameras[key] = camera_of_array(key, array.dtype, (self._length, *array.shape[1:]), load, warnings)
            else:
                columns[key] = self._column(key, warnings)
        steps = self._place.contents.steps
        if self._place.stop == steps and any(array.shape[0] > steps for array in self._arrays.values()):
            warnings.add("rows after the last episode's end left out")
        return Episode("", "", columns, cameras, {}, warnings)

    def _column(self, key: str, warnings: set[str]) -> np.ndarray:
        rows = self._arrays[key].rows(self._place.start, self._place.stop, warnings)
        if self.series[key].field.dtype != TEXT:
            return rows
        return np.array([one.decode() if isinstance(one, bytes) else one for one in rows.tolist()], object)

    def _frames(self, array: Array, warnings: set[str], steps: range) -> Iterator[np.ndarray]:
        return (array.row(self._place.start + step, warnings) for step in steps)

    def _filmed(self, key: str, warnings: set[str]) -> Camera:
        """A video begins with its episode, and has its own rate. Each step takes the frame that is then shown."""
        video, wanted = self._videos[key], self._timestamps()
        if wanted is None:
            raise BadEpisode(f"has no data/timestamp to choose the frames of {video} by")
        times = frame_times(video)
        length = times[-1] - times[0] if len(times) else -np.inf
        padded = np.count_nonzero(wanted > length + _SAME_TIME)
        if padded > _MOST_PADDED_STEPS or not len(times):
            raise BadEpisode(
                f"the video {video} has {len(times)} frames, which end {padded} steps before the episode does; "
                f"up to {_MOST_PADDED_STEPS} may repeat the last frame. Copy it again, or leave it out with --cameras"
            )
        if padded:
            warnings.add(f"{key}: the video ends early, so the last steps repeat its last frame")
        shown = times[np.searchsorted(times - times[0], wanted + _SAME_TIME) - 1]
        height, width, channels = self.series[key].field.shape
        return Camera(
            key, "raw", (height, width, channels), range(self._length), ChosenFrames(video, shown), loads_any_steps=True
        )
