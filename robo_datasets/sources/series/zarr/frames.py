"""A camera's frames, as rows of a zarr array."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from robo_datasets.io.media.loaders import Located
from robo_datasets.io.media.spans import changed
from robo_datasets.io.storage.paths import version_of
from robo_datasets.sources.series.zarr.array import Array
from robo_datasets.sources.series.zarr.files import Files, files_of


@dataclass(frozen=True, eq=False)
class Frames:
    array: Array
    rows: range  # of its episode
    warnings: set[str]

    def __call__(self, steps: Sequence[int]) -> Iterator[Any]:
        return self.array.rows_at((self.rows[step] for step in steps), self.warnings)

    def located(self, steps: Sequence[int]) -> "_LocatedFrames | None":
        store, group, key = self.array.place
        if not isinstance(store, Path):
            return None
        chunks = {self.array.chunk_number(self.rows[step]) for step in steps}
        for number in sorted(chunks):
            self.array.require_chunks(number, self.warnings)
        versions = {number: self.array.versions(number) for number in chunks}
        return _LocatedFrames(store, group, key, self.array.version, self.rows, versions)


@dataclass(frozen=True, eq=False)
class _LocatedFrames(Located):
    store: Path
    group: str
    key: str
    version: object  # of the array, so that one that was opened before a change does not serve after it
    rows: range
    versions: Mapping[int, object]  # by a chunk's number

    def __call__(self, steps: Sequence[int]) -> Iterator[Any]:
        if not self.store.exists():
            raise changed(self.store)
        for number in set(self.groups(steps).tolist()):
            if self._array.versions(number) != self.versions[number]:
                raise changed(self.store)
        return self._array.rows_at((self.rows[step] for step in steps), set())

    def groups(self, steps: Sequence[int]) -> np.ndarray:
        array = self._array
        return np.array([array.chunk_number(self.rows[step]) for step in steps])

    @property
    def _array(self) -> Array:
        return _opened_array(self.store, self.group, self.key, self.version, os.getpid())


# Each array keeps its last chunk, and each zip its table of contents. A forked process must not share a zip's offset.
@lru_cache(maxsize=16)
def _opened_array(store: Path, group: str, key: str, _version: object, process: int) -> Array:
    return Array(_opened_files(store, version_of(store), process), group, key)


@lru_cache(maxsize=8)
def _opened_files(store: Path, _version: object, _process: int) -> Files:
    return files_of(store)
