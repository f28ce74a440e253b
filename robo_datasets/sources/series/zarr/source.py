"""Finds replay buffers, each a folder or a zip, and lists their episodes."""

import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.util import find_spec

from robo_datasets.errors import BadEpisode, missing_extra
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.options import InputOptions
from robo_datasets.sources.series.recording import Recording
from robo_datasets.sources.series.source import Item, SeriesSource
from robo_datasets.sources.series.zarr.caches import training_caches
from robo_datasets.sources.series.zarr.files import DESCRIPTIONS, ENDS, ZippedFiles
from robo_datasets.sources.series.zarr.layouts import BESIDE_VIDEOS, NAMES

_IN_A_BUFFER = re.compile(rf"(.*?\.zarr)/.*|(?:(.*)/)?{ENDS}/.*")


class ZarrSource(SeriesSource):
    name = "zarr"
    suffixes = (".zip",)
    layouts = NAMES
    format = replace(SeriesSource.format, expected=f"zarr with {ENDS}, as a folder or a zip")

    def __init__(self, root: AnyPath, options: InputOptions) -> None:
        if not find_spec("zarr"):
            raise missing_extra(f"reading the replay buffers at {root}", "zarr")
        super().__init__(root, options)

    @classmethod
    def may_hold(cls, file: str) -> bool:
        return super().may_hold(file) or _IN_A_BUFFER.fullmatch(file) is not None

    @classmethod
    def recognises(cls, path: AnyPath) -> bool:
        """A broken zip is one of ours only by its name."""
        if not path.name.lower().endswith(cls.suffixes):
            return True
        with suppress(*() if path.name.lower().endswith(".zarr.zip") else (BadEpisode,)):
            return bool(ZippedFiles(path).buffers)
        return False

    @classmethod
    def is_recording(cls, folder: AnyPath) -> bool:
        return folder.name.endswith(".zarr") or any((folder / ENDS / name).exists() for name in DESCRIPTIONS)

    def recordings_among(self, files: Sequence[str]) -> list[str]:
        found: dict[str, None] = {}
        caches = training_caches(files)
        for file in files:
            if inside := _IN_A_BUFFER.fullmatch(file):
                found[inside[1] or inside[2]] = None
            elif self.may_hold(file) and file not in caches and not self._is_another_archive(file):
                found[file] = None
        return list(found)

    def _is_another_archive(self, file: str) -> bool:
        with suppress(BadEpisode, OSError):
            return not file.lower().endswith(".zarr.zip") and not ZippedFiles(self.root / file).buffers
        return False

    def items(self, file: str) -> list[Item]:
        from robo_datasets.sources.series.zarr.buffer import places_in

        places = places_in(self.root / file, uuid.uuid4().hex)
        return [Item(f"episode_{place.number}", payload=place) for place in places]

    def stamp(self, file: str) -> tuple[int, int | str]:
        size, time = super().stamp(file)
        if not f"/{file}".endswith(f"/{BESIDE_VIDEOS}"):
            return size, time
        video_size, video_time = super().stamp(file.removesuffix(BESIDE_VIDEOS) + "videos")
        return size + video_size, f"{time} {video_time}"

    @contextmanager
    def recordings(self, file: str) -> Iterator[Callable[[Item], Recording]]:
        from robo_datasets.sources.series.zarr.recording import ZarrRecording

        yield lambda item: ZarrRecording(self.root / file, item.payload)
