"""Episodes that a user's own code makes: by a function of each item, or from any iterable."""

import copy
import hashlib
import io
import os
import pickle
import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.core.facts import Fact, Origin
from robo_datasets.core.fingerprint import Fingerprint
from robo_datasets.core.functions import UsersFunction, blaming_the_users_line
from robo_datasets.core.info import Info
from robo_datasets.core.source import Description, Entry, Format, Reader, Source
from robo_datasets.errors import BadEpisode, ConversionError, explaining_os_errors
from robo_datasets.io.media import png
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.storage.paths import remove_own_folder, stamp, walk
from robo_datasets.options import InputOptions

_ELSEWHERE = "the episodes given in Python"
_TEMPORARY = "Episodes wait in the temporary folder; TMPDIR names another"
_VIDEO = "video"  # in place of a stored camera's encoding


class _PythonSource(Source):
    name = "python"
    format = Format(expected="at least one item")

    def __init__(self, place: str, options: InputOptions, fps: float | None, robot_type: str | None) -> None:
        super().__init__(Path.cwd(), options)
        self._place, self.fps, self.robot_type = place, fps, robot_type

    def info(self) -> Info:
        info = super().info().with_facts(fps=Fact(self.fps, Origin.GIVEN), robot=Fact(self.robot_type, Origin.GIVEN))
        return replace(info, place=self._place, is_users=True)

    def with_options(self, options: InputOptions) -> Self:
        """It has the same items, since an iterable may give them only once."""
        source = copy.copy(self)
        vars(source).update(vars(self))
        Source.__init__(source, self.root, options)
        return source


class _Item:
    """An item of the user's. It is pickled by value, since its class may be a notebook's."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __getstate__(self) -> bytes:
        import cloudpickle

        return bytes(cloudpickle.dumps(self.value))

    def __setstate__(self, pickled: bytes) -> None:
        self.value = pickle.loads(pickled)


def _paths_in(item: object) -> list[Path]:
    """The files and folders on a disk that an item is, or holds."""
    parts = item.values() if isinstance(item, dict) else item if isinstance(item, tuple | list) else [item]
    return [Path(part) for part in parts if isinstance(part, str | os.PathLike) and os.path.exists(part)]  # noqa: PTH110 - takes any text


def _name_of(item: object, number: int, folder: Path) -> str:
    """The item's name. Outputs store it, so an absolute path is made relative to the items' folder."""

    def shown(part: object) -> str:
        if not (os.path.isabs(text := str(part)) and _paths_in(text)):  # noqa: PTH117 - takes any text
            return text
        return os.path.relpath(_real_place(Path(text)), folder)

    parts = item if isinstance(item, tuple) else (item,)
    if parts and all(isinstance(part, str | int | os.PathLike) for part in parts):
        return "#".join(map(shown, parts)) or f"item_{number}"
    return f"item_{number}"


def _real_place(path: Path) -> Path:
    """The path with its folder resolved, so that a link keeps its own name."""
    return path.parent.resolve() / path.name


def _stamp_of(item: object) -> tuple[Any, ...]:
    paths = _paths_in(item)
    if isinstance(item, str | os.PathLike) and paths and paths[0].is_file():
        return stamp(paths[0])
    files = [file for path in paths for file in ([path / name for name in walk(path)] if path.is_dir() else [path])]
    stamps = [(file.name, *stamp(file)) for file in files]
    return sum(size for _, size, _ in stamps), str(Fingerprint(item, stamps))


class LoadedItems(_PythonSource):
    """Each item is an entry, so that the workers load them."""

    def __init__(
        self,
        items: Iterable[Any],
        load: Callable[[Any], Episode],
        options: InputOptions,
        fps: float | None,
        robot_type: str | None,
    ) -> None:
        self._items, self._load = list(items), UsersFunction(load, "from_episodes")
        paths = [path for item in self._items for path in _paths_in(item)]
        place = os.path.commonpath([path.resolve().parent for path in paths]) if paths else _ELSEWHERE
        super().__init__(place, options, fps, robot_type)
        if folders := [_real_place(path).parent for path in paths if path.is_absolute()]:
            self.root = Path(os.path.commonpath(folders))

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_items": []}  # each goes with its entry

    def info(self) -> Info:
        return super().info().with_history(runs_functions=True)

    def describe(self) -> Description:
        return replace(super().describe(), functions=(self._load,))

    def entries(self) -> Iterator[Entry]:
        seen: Counter[str] = Counter()
        for number, item in enumerate(self._items):
            name, stamps = _name_of(item, number, Path(str(self.root))), _stamp_of(item)
            seen[name] += 1
            unique = name if seen[name] == 1 else f"{name}#{seen[name]}"
            yield Entry(
                id=unique, file=unique, number=number, stamp=stamps, size=stamps[0], path=name, payload=_Item(item)
            )

    @contextmanager
    def open(self, file: str) -> Iterator[Reader]:
        yield self._episode

    def _episode(self, entry: Entry) -> Episode:
        with self._load.blaming():
            episode: Episode = self._load.function(entry.payload.value)
        return episode


class Stream(_PythonSource):
    """Takes one episode at a time from an iterable, and keeps each in a temporary file, since it may come only once."""

    format = replace(_PythonSource.format, is_stream=True)

    def __init__(
        self, episodes: Iterable[Episode], options: InputOptions, fps: float | None, robot_type: str | None
    ) -> None:
        super().__init__(_ELSEWHERE, options, fps, robot_type)
        self._folder = Path(tempfile.mkdtemp(prefix="robo_datasets-"))
        self._spool: _Spool | None = _Spool(iter(episodes), self._folder)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_spool": None}

    def entries(self) -> Iterator[Entry]:
        assert self._spool
        number = 0
        while entry := self._spool.entry(number):
            yield entry
            number += 1

    @contextmanager
    def open(self, file: str) -> Iterator[Reader]:
        yield self._episode

    def _episode(self, entry: Entry) -> Episode:
        stored = pickle.loads((self._folder / entry.id).read_bytes())
        if isinstance(stored, str):
            raise BadEpisode(stored)
        columns, frames, metadata, warnings, *names = stored
        cameras = {
            key: replace(self._camera(key, camera), swapped=swapped) for key, (*camera, swapped) in frames.items()
        }
        return Episode("", "", columns, cameras, metadata, set(warnings), names=dict(names))

    def _camera(self, key: str, stored: list[Any]) -> Camera:
        if stored[0] != _VIDEO:
            return Camera.of(key, *stored)
        from robo_datasets.io.media.video_file import camera_of_video

        _, file, steps = stored
        return replace(camera_of_video(key, self._folder / file), steps=steps)


class _Spool:
    def __init__(self, episodes: Iterator[Episode], folder: Path) -> None:
        self._episodes, self._folder = episodes, folder
        self._entries: list[Entry] = []
        self._stopped_by: str | None = None
        weakref.finalize(self, remove_own_folder, folder, os.getpid())

    def entry(self, number: int) -> Entry | None:
        """None after the last."""
        if number == len(self._entries):
            self._take_one(number)
        return self._entries[number] if number < len(self._entries) else None

    def _take_one(self, number: int) -> None:
        # An iterator that was cut short seems to have ended, and the dataset would silently be smaller.
        if self._stopped_by:
            raise ConversionError(
                f"the iterable stopped at episode {number}: {self._stopped_by}. "
                "With from_episodes(items, load), an error costs only its own episode"
            )
        self._stopped_by = "it was interrupted"
        try:
            with blaming_the_users_line({}):
                found = list(islice(self._episodes, 1))
        except BadEpisode as error:
            self._stopped_by = str(error)
            self._take_one(number)
        for episode in found:
            self._keep(episode, number)
        self._stopped_by = None

    def _keep(self, episode: object, number: int) -> None:
        name, file = f"episode_{number}", io.BytesIO()
        pickler = pickle.Pickler(file, protocol=4)
        pickler.fast = True  # without its notes of shared objects, equal episodes have equal bytes
        pickler.dump(_stored(episode, self._folder))
        with explaining_os_errors(_TEMPORARY):
            (self._folder / name).write_bytes(file.getbuffer())
        stamps = (file.tell(), hashlib.blake2b(file.getbuffer(), digest_size=16).hexdigest())
        path = (episode.source if isinstance(episode, Episode) else "") or name
        self._entries.append(Entry(id=name, file=name, number=number, stamp=stamps, size=stamps[0], path=path))


def _stored(episode: object, folder: Path) -> object:
    """The episode's content for the temporary file, or the reason why the episode fails."""
    if not isinstance(episode, Episode):
        return f"is a {type(episode).__name__}; expected an Episode. To load items, use from_episodes(items, load)"
    try:
        frames = {key: _stored_video(one, folder) or _stored_frames(one) for key, one in episode.cameras.items()}
    except BadEpisode as error:
        return str(error)
    return dict(episode.columns), frames, dict(episode.metadata), sorted(episode.warnings), *episode.names.items()


def _stored_frames(camera: Camera) -> tuple[Any, ...]:
    """The camera's frames for the temporary file. Raw frames become PNG where that can hold them."""
    is_raw = camera.encoding == "raw"
    encoding = "png" if is_raw and camera.fits_png else camera.encoding
    copy_of: Callable[[Any], object] = np.array if encoding == "raw" else png.encode if is_raw else bytes
    return encoding, camera.frame_shape, list(camera.map(copy_of)), camera.dtype, camera.swapped


def _stored_video(camera: Camera, folder: Path) -> tuple[Any, ...] | None:
    """A video file is copied into the folder, since the iterable may write its next episode over it."""
    if not camera.is_video:
        return None
    from robo_datasets.io.media.video_file import WholeVideo

    if not (isinstance(camera.load, WholeVideo) and isinstance(path := camera.load.path, Path)):
        return None
    with explaining_os_errors(_TEMPORARY):
        with path.open("rb") as file:
            kept = folder / f"{hashlib.file_digest(file, 'sha256').hexdigest()}{path.suffix}"
        if not kept.exists():
            shutil.copyfile(path, kept)
    return _VIDEO, kept.name, camera.steps, camera.swapped
