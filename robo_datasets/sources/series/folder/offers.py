"""All that the files of one recording offer, by the paths under which a profile takes it."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from posixpath import basename, dirname, join, splitext
from typing import Any, NamedTuple, Self

import numpy as np

from robo_datasets.core.facts import RGB
from robo_datasets.core.fields import TEXT, Field
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.storage.paths import AnyPath, stamp
from robo_datasets.sources.series.arrays import camera_of_array, field_of_array
from robo_datasets.sources.series.folder import pictures
from robo_datasets.sources.series.folder.contents import reading
from robo_datasets.sources.series.folder.contents.stored import Array, Contents
from robo_datasets.sources.series.folder.streams import Kind, Stream, require_content
from robo_datasets.sources.series.folder.takes import Take
from robo_datasets.sources.series.folder.words import may_state_the_task
from robo_datasets.sources.series.named_cameras import NONE_NAMED, NamedCameras
from robo_datasets.sources.series.names import is_time
from robo_datasets.sources.series.rates import RATE_NAMES
from robo_datasets.sources.series.recording import Series, cause_in

TIME = "time"  # below a stream: the numbers in its files' names, or when a video shows each frame

_SMALLEST_PICTURE = 16
# For a file that has only its recording's name.
_UNNAMED = {
    Kind.VIDEO: "video",
    Kind.PICTURES: "camera",
    Kind.STEPS: "steps",
    Kind.SERIES: "table",
    Kind.NOTES: "notes",
}


@dataclass(frozen=True)
class Offer:
    """A series, and how it is read.

    Attributes:
        stream: The path of the stream whose rows it has.
        load: Takes the episode's warnings.
        is_implicit: Whether no file holds it as a series: it is a stream's `TIME`.
    """

    series: Series
    stream: str
    load: Callable[[set[str]], np.ndarray | Camera]
    is_implicit: bool = False

    @classmethod
    def of(cls, values: np.ndarray | Camera, stream: str, **traits: Any) -> Self:
        if isinstance(values, Camera):
            field = Field(values.dtype, values.frame_shape, True, values.encoding.replace("raw", ""))
        else:
            field = Field(TEXT) if values.dtype == object else field_of_array("", values.dtype, values.shape[1:])
        return cls(Series(field, len(values), **traits), stream, lambda _: values)

    def at(self, rows: slice | list[int]) -> "Offer":
        length = len(range(self.series.length)[rows] if isinstance(rows, slice) else rows)
        return replace(
            self, series=replace(self.series, length=length), load=lambda warnings: self.load(warnings)[rows]
        )


class _Place(NamedTuple):
    """Where a stream lies among a recording's series."""

    stream: Stream
    path: str
    is_unnamed: bool  # its file has only the recording's name, so its keys stand alone

    def of(self, key: str) -> str:
        return self.path if not key else key if self.is_unnamed else join(self.path, key)


class Offers:
    """A file that cannot be read is a fault only if a profile takes it.

    Attributes:
        root: The input, from which the paths of files are.
        values: The single texts and numbers.
        unreadable: What cannot be offered, each with the words that follow its path.
        broken_cameras: Those of `unreadable` that are cameras.
        broken_notes: The files that may state the task and cannot be read, each with its fault.
        numbered: The numbers in the names of each stream's files, if it has several.
        notes: The streams that only describe the recording.
        declared_rates: Those of its videos.
        named_pictures: The picture files that its columns name.
    """

    def __init__(self, root: AnyPath, take: Take, files: ExitStack, named: NamedCameras = NONE_NAMED) -> None:
        """`files` closes what it opens."""
        self.root, self.take, self._files, self._named = root, take, files, named
        self.by_path: dict[str, Offer] = {}
        self.values: dict[str, Any] = {}
        self.unreadable: dict[str, str] = {}
        self.broken_cameras: list[str] = []
        self.broken_notes = list(take.broken_notes)
        self.declared_rates: list[float | None] = []
        self.named_pictures: set[str] = set()
        cameras, others = (_places(take, of_cameras=one) for one in (True, False))
        self._films = [place for place in cameras if place.stream.kind is Kind.PICTURES]
        self.numbered = {one.path: np.array(one.stream.numbers) for one in (*cameras, *others) if one.stream.numbers}
        self.notes = {one.path for one in others if one.stream.kind is Kind.NOTES}
        for place in cameras:
            try:
                self._add_camera(place)
            except BadEpisode as error:
                self.refuse_camera(place.path, f"cannot be read: {error}")
        for place in others:
            try:
                self._add_file(place)
            except BadEpisode as error:
                self.unreadable[place.path] = f"({place.stream.file}) {error}"
                if may_state_the_task(place.stream.names[0]) and stamp(root / place.stream.file)[0]:
                    self.broken_notes.append(f"{place.stream.file} {error}")
        for stream, numbers in self.numbered.items():
            self.by_path.setdefault(
                join(stream, TIME), replace(Offer.of(numbers, stream, is_part=True), is_implicit=True)
            )
        self.values |= {key: value for key, value in take.stated if key not in self.values}
        self.values |= {key: float(one) for key, one in self.values.items() if _is_quoted_rate(key, one)}

    def __contains__(self, path: str) -> bool:
        return path in self.by_path

    def numbers(self, path: str) -> np.ndarray:
        return np.asarray(self.by_path[path].load(set()))

    def width(self, path: str) -> int:
        return math.prod(self.by_path[path].series.field.shape)

    def cameras(self) -> list[str]:
        return [key for key, one in self.by_path.items() if one.series.field.is_camera and not one.series.is_part]

    def require(self, *paths: str) -> None:
        """Raises BadEpisode, with the cause, if a series that a layout needs is missing."""
        for path in (path for path in paths if path not in self):
            above = [key for key in self.unreadable if f"{path}/".startswith(f"{key}/")]
            raise BadEpisode(f"{above[0]} {self.unreadable[above[0]]}" if above else f"has no {path}. Copy it again")

    def leave_out(self, path: str, cause: str) -> None:
        """Withdraws a series that its recorder is known to fill with false values."""
        if self.by_path.pop(path, None):
            self.unreadable[path] = cause

    def refuse_camera(self, path: str, cause: str) -> None:
        self.unreadable[path] = cause
        self.broken_cameras.append(path)

    def _add_camera(self, place: _Place) -> None:
        stream, path, _ = place
        if stream.kind is Kind.PICTURES:
            self.by_path[path] = Offer.of(pictures.camera_of_files(path, self.root, stream.files), path)
            return
        file = self.root / stream.file
        try:
            require_content(file)
        except BadEpisode as error:
            raise BadEpisode(f"{stream.file} {error}") from None
        from robo_datasets.io.media.facts import frame_times
        from robo_datasets.io.media.video_file import camera_of_video, declared_rate

        self.by_path[path] = video = Offer.of(camera_of_video(path, file), path)
        times = Series(Field("float32"), video.series.length, is_part=True)
        self.by_path[join(path, TIME)] = Offer(times, path, lambda _: frame_times(file) - frame_times(file)[0], True)
        self.declared_rates.append(declared_rate(file))

    def _add_file(self, place: _Place) -> None:
        paths = [require_content(self.root / file) for file in place.stream.files]
        if place.stream.is_hdf5:
            self._add_hdf5(place, paths[0])
            return
        contents = reading.contents_of_steps(paths) if place.stream.kind is Kind.STEPS else reading.contents_of(*paths)
        if place.stream.kind is Kind.SERIES:
            _require_several_steps(contents)
        self.values |= {place.of(key): value for key, value in contents.values.items()}
        self.unreadable |= {place.of(key): cause for key, cause in contents.unreadable.items()}
        for key, array in contents.arrays.items():
            path = join(place.path, key) if array.is_part else place.of(key)
            if not key and path in self:  # `top.mp4` has the path of `top.csv`
                path = join(path, _UNNAMED[Kind.SERIES])
            if _are_wordings(array, contents, place.stream):
                self.values[path] = array.read()[0]
                continue
            try:
                self.by_path[path] = self._offer(path, place, array)
            except BadEpisode as error:
                self.refuse_camera(path, cause_in(str(error), path))

    def _add_hdf5(self, place: _Place, file: AnyPath) -> None:
        from robo_datasets.io import hdf5
        from robo_datasets.sources.series.hdf5_group import Hdf5Group

        opened = self._files.enter_context(closing(hdf5.OpenFile(file)))
        group = Hdf5Group(opened, named=self._named.below("" if place.is_unnamed else place.path))
        self.broken_cameras += map(place.of, group.broken_cameras)
        for key, series in group.series.items():
            self.by_path[place.of(key)] = Offer(series, place.path, partial(group.read, key))
        self.values |= {place.of(key): value for key, value in group.values.items() if key not in group.series}
        self.unreadable |= {place.of(key): cause_in(one, key) for key, one in group.faults.items()}

    def _offer(self, path: str, place: _Place, array: Array) -> Offer:
        length, *shape = array.shape
        if array.holds_files:
            camera = pictures.camera_of_pictures(path, length, array.rows)
            is_colour_jpeg = camera.encoding == "jpeg" and camera.is_colour
            return Offer.of(camera, place.path, unstated_order=RGB if is_colour_jpeg else None)
        if array.dtype == object and pictures.names_pictures(next(iter(array.rows(range(1))))):
            return Offer.of(self._named_camera(path, place.stream.folder, array.read().tolist()), place.path)
        is_named = bool(self._named.among([path]))
        field = (
            Field(TEXT, tuple(shape))
            if array.dtype == object
            else field_of_array(path, array.dtype, shape, is_named=is_named)
        )
        if field.is_camera:
            load = partial(camera_of_array, path, array.dtype, array.shape, array.rows)
            return Offer(Series(field, length), place.path, load)
        series = Series(field, length, array.axes, is_part=array.is_part, is_table=bool(array.axes))
        return Offer(series, place.path, lambda _: array.read())

    def _named_camera(self, path: str, folder: str, names: Sequence[str]) -> Camera:
        """The camera of a column of file names. It replaces the numbered pictures, which keep their path as a part."""
        own = list(dict.fromkeys(film.stream.folder for film in self._films))
        files = pictures.files_named(path, names, self.root, folder, own)
        self.named_pictures.update(files)
        for stream, film, _ in self._films:
            if film in self and stream.folder == dirname(files[0]) and basename(files[0]) in stream.names:
                self.by_path[film] = replace(
                    self.by_path[film], series=replace(self.by_path[film].series, is_part=True)
                )
        return pictures.camera_of_files(path, self.root, files)


def _is_quoted_rate(key: str, value: Any) -> bool:
    return basename(key) in RATE_NAMES and isinstance(value, str) and bool(re.fullmatch(r"\s*\d+(\.\d+)?\s*", value))


def _are_wordings(array: Array, contents: Contents, stream: Stream) -> bool:
    """A list of texts in a file of notes is no series, unless times stand beside it. The first text stands for all."""
    if array.dtype != object or array.holds_files or len(array.shape) > 1 or stream.kind is not Kind.NOTES:
        return False
    return not any(is_time(key) and one.shape[0] == array.shape[0] for key, one in contents.arrays.items())


def _require_several_steps(contents: Contents) -> None:
    """The values of one step would pass for steps, and the rows of its picture too."""
    shapes = [one.shape for one in contents.arrays.values() if one.dtype == np.uint8]
    has_a_picture = any(shape[2:] == (3,) and min(shape[:2]) >= _SMALLEST_PICTURE for shape in shapes)
    if has_a_picture and all(len(one.shape) < 4 and not one.holds_files for one in contents.arrays.values()):
        raise BadEpisode(
            "holds a single step, with one image. Put the files of each episode into a folder of their own, "
            "and name them by their steps alone"
        )


def _places(take: Take, *, of_cameras: bool) -> list[_Place]:
    """The place of each camera, or of each other stream. Of two with one path, the second gets its suffix too."""
    places: dict[str, _Place] = {}
    for given, stream in (one for one in take.streams if one[1].is_camera == of_cameras):
        path = given or _UNNAMED[stream.kind]
        while path in places:
            path += splitext(stream.file)[1].replace(".", "_")
        places[path] = _Place(stream, path, not given)
    return list(places.values())
