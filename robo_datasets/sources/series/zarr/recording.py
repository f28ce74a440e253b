"""One episode of a zarr store."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.core.facts import RGB, Origin, rate
from robo_datasets.core.fields import TEXT, Field
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media import jpeg, png
from robo_datasets.io.media.camera import Camera, sniff
from robo_datasets.io.media.clip import ChosenFrames
from robo_datasets.io.media.facts import VideoHeader, frame_times
from robo_datasets.io.storage.paths import AnyPath, walk
from robo_datasets.sources.series.arrays import camera_of_array, field_of_array
from robo_datasets.sources.series.media import BESIDE_VIDEOS
from robo_datasets.sources.series.named_cameras import NamedCameras
from robo_datasets.sources.series.rates import stated_rate
from robo_datasets.sources.series.recording import Layout, Recording, Request, Series, cause_in, episode_of
from robo_datasets.sources.series.zarr.buffer import Place, arrays_of, places_in
from robo_datasets.sources.series.zarr.frames import Frames
from robo_datasets.sources.series.zarr.groups import Group, arrays_of_group, attributes_of
from robo_datasets.sources.series.zarr.layouts import recognise

_SAME_TIME = 1e-4  # seconds
_MOST_PADDED_STEPS = 10  # for which Diffusion Policy's own reader repeats a video's last frame


class ZarrRecording(Recording):
    def __init__(self, path: AnyPath, place: Place | Group | None, named: NamedCameras) -> None:
        place = place or places_in(path, "")[0]  # it raises, if that is why the store has no episodes
        self._doubt: str | None = None
        self._videos: dict[str, AnyPath] = {}
        values = attributes_of(path, place) if isinstance(place, Group) else {}
        unreadable = self._take_group(path, place, values) if isinstance(place, Group) else self._take_rows(path, place)
        self.series: dict[str, Series] = {}
        self.unreadable: dict[str, str] = dict(unreadable)
        cameras = named.among(self._arrays)
        for key in self._arrays:
            try:
                self.series[key] = self._describe(key, is_named=key in cameras)
            except BadEpisode as error:
                self.unreadable[key] = cause_in(str(error), key)
        if isinstance(place, Place) and path.name == BESIDE_VIDEOS:
            self._videos = self._videos_in(path.parent / "videos" / str(place.number), place.stop - place.start)
        texts = {key: one for key, one in values.items() if isinstance(one, str) and key not in self.series}
        self.texts = {key: text for key, text in texts.items() if text.strip()}
        self.success = bool(stated) if isinstance(stated := values.get("success"), bool | int) else None
        self._layout = recognise(self.series)
        of_recorder = rate(self._layout and self._layout.spec.get("fps"), Origin.RECORDER)
        self.fps = stated_rate(values, self.series, lambda key: self._column(key, set())) or of_recorder

    def _take_rows(self, path: AnyPath, place: Place) -> dict[str, str]:
        """Notes a replay buffer's arrays, and the episode's rows in each. Gives the faults of the others."""
        if place.start == place.stop:
            raise BadEpisode("has no steps")
        self._arrays, unreadable = arrays_of(path, place.contents)
        self._rows = dict.fromkeys(self._arrays, range(place.start, place.stop))
        if place.stop == place.contents.steps and any(one.shape[0] > place.stop for one in self._arrays.values()):
            self._doubt = "rows after the last episode's end left out"
        return unreadable

    def _take_group(self, path: AnyPath, group: Group, values: Mapping[str, Any]) -> dict[str, str]:
        """As `_take_rows`. A writer that pads all arrays to whole chunks states the true length in `total_frames`."""
        self._arrays, unreadable = arrays_of_group(path, group)
        lengths = {key: array.shape[0] for key, array in self._arrays.items()}
        stated = values.get("total_frames")
        if type(stated) is int and 0 < stated < max(lengths.values(), default=0):
            lengths = {key: min(length, stated) for key, length in lengths.items()}
            self._doubt = "rows after total_frames left out"
        self._rows = {key: range(length) for key, length in lengths.items()}
        return unreadable

    def _describe(self, key: str, *, is_named: bool) -> Series:
        array, length = self._arrays[key], len(self._rows[key])
        if not length:
            raise BadEpisode("is empty")
        if array.dtype.kind in "biuf":
            return Series(field_of_array(key, array.dtype, array.shape[1:], is_named=is_named), length)
        if array.dtype.kind in "UST" and len(array.shape) == 1:
            return Series(Field(TEXT), length)
        if array.dtype == object and len(array.shape) == 1:
            first = array.row(self._rows[key].start, set())
            if jpeg.is_jpeg(bytes(first)) or png.is_png(bytes(first)):
                encoding, shape, dtype = sniff(key, bytes(first))
                return Series(
                    Field(dtype, shape, True, encoding), length, unstated_order=RGB if encoding == "jpeg" else None
                )
        raise BadEpisode(f"is {array.dtype} of shape {array.shape}; expected numbers, text, or JPEG or PNG files")

    def _videos_in(self, folder: AnyPath, length: int) -> dict[str, AnyPath]:
        names = [name for name in walk(folder) if name.endswith(".mp4")] if folder.is_dir() else []
        videos = {f"camera_{name.removesuffix('.mp4')}": folder / name for name in names}
        videos = {key: video for key, video in videos.items() if key not in self.series}
        for key, video in videos.items():
            try:
                self.series[key] = Series(Field("uint8", (*VideoHeader.of(video).size, 3), True), length)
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
        warnings = set(filter(None, [self._doubt]))
        return episode_of({key: self._values(key, warnings) for key in request.keys}, warnings)

    def _values(self, key: str, warnings: set[str]) -> np.ndarray | Camera:
        if key in self._videos:
            return self._filmed(key, warnings)
        return self._camera(key, warnings) if self.series[key].field.is_camera else self._column(key, warnings)

    def _column(self, key: str, warnings: set[str]) -> np.ndarray:
        rows = self._arrays[key].rows(self._rows[key].start, self._rows[key].stop, warnings)
        if self.series[key].field.dtype != TEXT:
            return rows
        return np.array([one.decode() if isinstance(one, bytes) else one for one in rows.tolist()], object)

    def _camera(self, key: str, warnings: set[str]) -> Camera:
        array, rows = self._arrays[key], self._rows[key]
        load = Frames(array, rows, warnings)
        if array.dtype != object:
            return camera_of_array(key, array.dtype, (len(rows), *array.shape[1:]), load, warnings)
        encoding, shape, dtype = sniff(key, bytes(next(load(range(1)))))
        return Camera(key, encoding, shape, range(len(rows)), load, dtype)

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
            key, "raw", (height, width, channels), range(len(shown)), ChosenFrames(video, shown), loads_any_steps=True
        )
