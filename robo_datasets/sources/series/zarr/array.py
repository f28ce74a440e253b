"""One zarr array, read a chunk at a time by the zarr library."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import groupby, product
from posixpath import dirname, join
from typing import Any

import numpy as np
import zarr
from zarr.core.buffer import cpu
from zarr.storage import MemoryStore

from robo_datasets.errors import BadEpisode
from robo_datasets.io.limits import MAX_TEXT_BYTES, check_column_size
from robo_datasets.io.storage.paths import Version
from robo_datasets.jobs.keys import digest
from robo_datasets.sources.series.arrays import field_of_array
from robo_datasets.sources.series.zarr import codecs
from robo_datasets.sources.series.zarr.files import ATTRIBUTES, DESCRIPTIONS, Files, LooseFiles, read_within
from robo_datasets.sources.series.zarr.gaps import Content, Lane

_MOST_CHUNKS = 10_000_000  # of an array that lacks some, all of which are then looked for

Across = tuple[int, ...]  # a chunk's place along every axis but that of time


class _Chunks(Mapping[str, Any]):
    """What zarr sees of an array. zarr fills a missing chunk with zeros and says nothing, so those are noted."""

    def __init__(self, files: Files, folder: str, description: Mapping[str, Any], largest: int) -> None:
        self._files, self._folder, self._largest = files, folder, largest
        self._description = json.dumps(description).encode()
        self.missing: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        if name in DESCRIPTIONS:
            return cpu.Buffer.from_bytes(self._description)
        if name == ATTRIBUTES:
            raise KeyError(name)
        if (data := read_within(self._files, f"{self._folder}/{name}", self._largest)) is None:
            self.missing.add(name)
            raise KeyError(name)
        return cpu.Buffer.from_bytes(data)

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __len__(self) -> int:
        return 0


def is_group(files: Files, folder: str) -> bool:
    """Whether a folder is a group in version 3, which describes groups in the same file as arrays."""
    description = read_within(files, join(folder, "zarr.json"), MAX_TEXT_BYTES)
    return description is not None and json.loads(description).get("node_type") == "group"


def _opened(chunks: _Chunks, version: Any) -> "zarr.Array[Any]":
    return zarr.open_array(MemoryStore(chunks, read_only=True), mode="r", zarr_format=version)  # type: ignore[arg-type]


class Array:
    """Raises BadEpisode, when made, with the words that follow its name."""

    def __init__(self, files: Files, group: str, key: str) -> None:
        folder = join(group, key)
        self._files, self._folder, self._key = files, folder, key
        self.place = files.path, group, key
        self._last: tuple[int, np.ndarray, bool] | None = None
        self._has_lost_chunks: dict[Across, bool] = {}
        older, newer = (read_within(files, f"{folder}/{name}", MAX_TEXT_BYTES) for name in DESCRIPTIONS)
        version = 2 if older else 3
        try:
            description = json.loads(older or newer or b"")
            codecs.admit(description)
            declared = _opened(_Chunks(files, folder, description, 0), version)
            self.shape, self.dtype = declared.shape, declared.dtype
            self._chunk_shape = declared.shards or declared.chunks
            if not self.shape or not all(self.shape[1:]):
                raise BadEpisode("has no value for each step")
            self._chunks = _Chunks(files, folder, *codecs.bounded(description, self._chunk_shape, self.dtype.itemsize))
            self._array = _opened(self._chunks, version)
        except (ValueError, TypeError, KeyError, AttributeError, ZeroDivisionError) as error:
            raise BadEpisode(f"has a description that zarr cannot use ({error!s:.120})") from None
        # zarr-python 2 sorts the keys of a description, and zarr-python 3 begins with the shape.
        self._is_by_zarr_3 = version == 3 or (
            next(iter(description)) == "shape" and "dimension_separator" in description
        )
        self._rows = self._chunk_shape[0]
        self._row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        whole_chunk = math.prod(self._chunk_shape) * self.dtype.itemsize
        check_column_size("has a chunk that", max(whole_chunk, min(self._rows, self.shape[0]) * self._row_bytes))

    def rows(self, start: int, stop: int, warnings: set[str]) -> np.ndarray:
        check_column_size(self._folder, (stop - start) * self._row_bytes)
        firsts = range(start - start % self._rows, stop, self._rows)
        return np.concatenate([self._chunk(first, warnings)[max(start - first, 0) : stop - first] for first in firsts])

    def row(self, place: int, warnings: set[str]) -> np.ndarray:
        row: np.ndarray = self._chunk(place - place % self._rows, warnings)[place % self._rows]
        return row

    def rows_at(self, places: Iterable[int], warnings: set[str]) -> Iterator[np.ndarray]:
        for number, run in groupby(places, self.chunk_number):
            chunk = self._chunk(number * self._rows, warnings)
            yield from (chunk[place % self._rows] for place in run)

    def chunk_number(self, place: int) -> int:
        return place // self._rows

    def versions(self, number: int) -> list[Version]:
        """The versions of the files that hold the chunks at one place in time."""
        return [self._files.version(f"{self._folder}/{name}") for name in self._names(number)]

    def require_chunks(self, number: int, warnings: set[str]) -> None:
        """Raises BadEpisode if one at this place in time is lost. It reads them only if one is not stored."""
        if not self._stored.issuperset(self._names(number)):
            self._chunk(number * self._rows, warnings)

    def _names(self, number: int) -> list[str]:
        return [self._name(number, across) for across in product(*map(range, self._grid[1:]))]

    @cached_property
    def version(self) -> str:
        """Changes with any of its files."""
        names = sorted({*self._stored, *DESCRIPTIONS}) if isinstance(self._files, LooseFiles) else [""]
        return digest([(name, self._files.version(f"{self._folder}/{name}")) for name in names])

    def _chunk(self, first: int, warnings: set[str]) -> np.ndarray:
        """The last chunk that was read is kept, since the next episode begins in it."""
        last = self._last
        if last is None or last[0] != first:
            rows = self._decoded(first)
            self._last = last = first, rows, self._is_partly_filled(first // self._rows)
        if last[2]:
            warnings.add(
                f"{self._folder} lacks a chunk, which is read as all {self._fill_value!r}: zarr leaves such chunks out"
            )
        return last[1]

    def _decoded(self, first: int, *across: slice) -> np.ndarray:
        stop = min(first + self._rows, self.shape[0])
        try:
            rows = np.asarray(self._array[(slice(first, stop), *across)])
        except (BadEpisode, MemoryError):
            raise
        except Exception as error:
            if isinstance(error, OSError) and (error.errno or error.filename):  # of the disk, and not of a decoder
                raise
            raise BadEpisode(
                f"{self._folder} is damaged in rows {first} to {stop - 1} ({error!s:.120}). Copy the buffer again"
            ) from None
        rows = rows.astype(rows.dtype.name, copy=False) if rows.dtype.kind in "biuf" else rows
        rows.flags.writeable = False
        return rows

    @cached_property
    def _fill_value(self) -> Any:
        stated = self._array.fill_value
        return (np.zeros((), self.dtype) if stated is None else np.asarray(stated, self.dtype)).item()

    @cached_property
    def _grid(self) -> list[int]:
        """The number of chunks along each axis."""
        counts = [math.ceil(size / chunk) for size, chunk in zip(self.shape, self._chunk_shape, strict=True)]
        if math.prod(counts) > _MOST_CHUNKS:
            raise BadEpisode(f"{self._folder} lacks chunks, and declares more than {_MOST_CHUNKS:,}. Copy it again")
        return counts

    @cached_property
    def _stored(self) -> set[str]:
        return self._files.names_below(self._folder)

    def _name(self, place: int, across: Across) -> str:
        return str(self._array.metadata.encode_chunk_key((place, *across)))

    def _is_partly_filled(self, place: int) -> bool:
        """Whether zarr has filled in a chunk at this place in time. Raises BadEpisode if that one may be lost."""
        is_filled = False
        for across in product(*map(range, self._grid[1:])) if self._chunks.missing else ():
            if (name := self._name(place, across)) not in self._chunks.missing:
                continue
            if across not in self._has_lost_chunks:
                self._has_lost_chunks[across] = not self._lane(across).explains_its_gaps()
            if self._has_lost_chunks[across] or name in self._stored:  # such as a dead link
                raise BadEpisode(
                    f"{self._folder}/{name} is missing. Copy the buffer again; or if that chunk is all "
                    f"{self._fill_value!r}, save the array again with zarr's write_empty_chunks"
                )
            is_filled = True
        return is_filled

    def _lane(self, across: Across) -> Lane:
        names = [self._name(place, across) for place in range(self._grid[0])]
        key = self._key
        is_camera = self.dtype.kind in "biuf" and field_of_array(key, self.dtype, self.shape[1:]).is_camera
        has_own_folders = len(self.shape) > 1 and "/" in names[0] and math.prod(self._grid[1:]) == 1
        has_empty_folder = None
        if has_own_folders and self._files.keeps_empty_folders:
            folders = (dirname(f"{self._folder}/{name}") for name in names if name not in self._stored)
            has_empty_folder = any(map(self._files.has_folder, folders))
        return Lane(
            content=Content.of(key, math.prod(self.shape[1:]), is_camera=is_camera),
            is_stored=[name in self._stored for name in names],
            steps_a_chunk=self._rows,
            filled_steps=partial(self._filled_steps, across),
            writer_leaves_out=self._is_by_zarr_3,
            has_empty_folder=has_empty_folder,
            has_stored_sibling=bool(self._stored - {*names, *DESCRIPTIONS, ATTRIBUTES}),
        )

    def _filled_steps(self, across: Across, place: int) -> np.ndarray:
        spans = (slice(at * size, (at + 1) * size) for at, size in zip(across, self._chunk_shape[1:], strict=True))
        rows = self._decoded(place * self._rows, *spans)
        is_filled = rows == self._fill_value
        if rows.dtype.kind == "f":  # zarr goes by the bits, so that NaN equals itself and -0.0 is no zero
            is_filled = is_filled & (np.signbit(rows) == np.signbit(self._fill_value))
            is_filled |= np.isnan(rows) & np.isnan(self._fill_value)
        return np.asarray(is_filled.reshape(len(rows), -1).all(axis=1))


def open_arrays(files: Files, group: str, keys: Iterable[str]) -> tuple[dict[str, Array], dict[str, str]]:
    """The arrays that can be read, and why the others cannot."""
    arrays, unreadable = {}, {}
    for key in keys:
        try:
            arrays[key] = Array(files, group, key)
        except BadEpisode as error:
            unreadable[key] = str(error)
    return arrays, unreadable
