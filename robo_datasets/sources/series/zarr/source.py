"""Finds zarr stores, each a folder or a zip, and lists their episodes."""

import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from posixpath import basename

from robo_datasets.core.source import Entry
from robo_datasets.errors import BadEpisode, missing_extra
from robo_datasets.io.storage.paths import AnyPath, stamp, walk
from robo_datasets.jobs.keys import digest
from robo_datasets.options import InputOptions
from robo_datasets.sources.series.media import BESIDE_VIDEOS
from robo_datasets.sources.series.named_cameras import NamedCameras
from robo_datasets.sources.series.recording import Recording
from robo_datasets.sources.series.source import Item, SeriesSource
from robo_datasets.sources.series.zarr.caches import training_caches
from robo_datasets.sources.series.zarr.files import (
    ATTRIBUTES,
    DESCRIPTIONS,
    ENDS,
    GROUP_DESCRIPTIONS,
    LooseFiles,
    ZippedFiles,
)
from robo_datasets.sources.series.zarr.layouts import NAMES

_IN_A_STORE = re.compile(rf"(.*?\.zarr)/.*|(?:(.*)/)?{ENDS}/.*")
# In a store of any other name: a description in version 3, and in version 2, which hides those, a first chunk.
_OF_AN_ARRAY = re.compile(r"(?:(.*)/)?zarr\.json|(.+?)/0(?:[./]0)*")


class ZarrSource(SeriesSource):
    name = "zarr"
    suffixes = (".zip",)
    layouts = NAMES
    format = replace(SeriesSource.format, expected="zarr, as a folder or a zip", takes=("jpeg_order",))

    def __init__(self, root: AnyPath, options: InputOptions) -> None:
        if not find_spec("zarr"):
            raise missing_extra(f"reading the zarr at {root}", "zarr")
        super().__init__(root, options)

    @classmethod
    def may_hold(cls, file: str) -> bool:
        return super().may_hold(file) or any(form.fullmatch(file) for form in (_IN_A_STORE, _OF_AN_ARRAY))

    @classmethod
    def recognises(cls, path: AnyPath) -> bool:
        """A broken zip is one of ours only by its name."""
        if not path.name.lower().endswith(cls.suffixes):
            return bool(_IN_A_STORE.fullmatch(str(path))) or _is_described(path.parent, DESCRIPTIONS)
        with suppress(*() if path.name.lower().endswith(".zarr.zip") else (BadEpisode,)):
            return bool(ZippedFiles(path).stores)
        return False

    @classmethod
    def is_recording(cls, folder: AnyPath) -> bool:
        """A group that holds replay buffers is only their folder."""
        if folder.name.endswith(".zarr") or _is_described(folder / ENDS, DESCRIPTIONS):
            return True
        return _is_described(folder, GROUP_DESCRIPTIONS) and not any(f"/{ENDS}/" in file for file in walk(folder))

    def recordings_among(self, files: Sequence[str]) -> list[str]:
        found: dict[str, None] = {}
        caches, buffers = training_caches(files), tuple(_buffers_among(files))
        store_around = cache(self._store_around)
        for file in files:
            if inside := _IN_A_STORE.fullmatch(file):
                found[inside[1] or inside[2]] = None
            elif inside := _OF_AN_ARRAY.fullmatch(file):
                store = store_around(inside[1] or inside[2] or "")
                if store and not any(f"{buffer}/".startswith(f"{store}/") for buffer in buffers):
                    found[store] = None
            elif self.may_hold(file) and file not in caches and not self._is_another_archive(file):
                found[file] = None
        return list(found)

    def _store_around(self, array: str) -> str | None:
        """The outermost group around an array."""
        names = array.split("/")
        folders = ("/".join(names[:depth]) for depth in range(1, len(names) + 1))
        return next((one for one in folders if _is_described(self.root / one, GROUP_DESCRIPTIONS)), None)

    def _is_another_archive(self, file: str) -> bool:
        with suppress(BadEpisode, OSError):
            return not file.lower().endswith(".zarr.zip") and not ZippedFiles(self.root / file).stores
        return False

    def items(self, file: str) -> list[Item]:
        from robo_datasets.sources.series.zarr.buffer import Place, places_in

        return [
            Item(f"episode_{place.number}", payload=place)
            if isinstance(place, Place)
            else Item(place.folder, place.split, place)
            for place in places_in(self.root / file, uuid.uuid4().hex)
        ]

    def stamp(self, file: str) -> tuple[int, int | str]:
        """The stamp also covers the videos beside a buffer, or the hidden files with another store's attributes."""
        path, (size, time) = self.root / file, super().stamp(file)
        if f"/{file}".endswith(f"/{BESIDE_VIDEOS}"):
            video_size, video_time = super().stamp(file.removesuffix(BESIDE_VIDEOS) + "videos")
            return size + video_size, f"{time} {video_time}"
        if not (path.is_dir() and (path / ".zgroup").exists()) or _is_described(path / ENDS, DESCRIPTIONS):
            return size, time
        hidden = sorted(name for name in LooseFiles(path).names() if basename(name) == ATTRIBUTES)
        return size, digest(time, [(name, stamp(path / name)) for name in hidden])

    def paths_of(self, entry: Entry) -> list[AnyPath]:
        path = self.root / entry.file
        return [path, path.parent / "videos"] if path.name == BESIDE_VIDEOS else [path]

    @contextmanager
    def recordings(self, file: str) -> Iterator[Callable[[Item], Recording]]:
        from robo_datasets.sources.series.zarr.recording import ZarrRecording

        yield lambda item: ZarrRecording(self.root / file, item.payload, NamedCameras.of(self.named_profile))


def _is_described(folder: AnyPath, names: Sequence[str]) -> bool:
    return any((folder / name).exists() for name in names)


def _buffers_among(files: Sequence[str]) -> set[str]:
    return {file.partition(f"/{ENDS}/")[0] for file in files if f"/{ENDS}/" in file}
