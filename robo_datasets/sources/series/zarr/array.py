"""One zarr array, read a chunk at a time by the zarr library."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import zarr
from zarr.core.buffer import cpu
from zarr.storage import MemoryStore

from robo_datasets.errors import BadEpisode
from robo_datasets.io.limits import check_column_size
from robo_datasets.sources.series.zarr.files import DESCRIPTIONS, Files

# Any other may run code from the file, as `pickle` does.
_CODECS = {
    "blosc", "zstd", "lz4", "gzip", "zlib", "bz2", "lzma", "shuffle", "delta", "bitround", "quantize", "packbits",
    "fixedscaleoffset", "astype", "crc32", "crc32c", "adler32", "fletcher32", "vlen-utf8",
    "bytes", "transpose", "sharding_indexed",
    "imagecodecs_jpegxl", "imagecodecs_jpeg2k", "imagecodecs_jpeg", "imagecodecs_png", "imagecodecs_webp",
}  # fmt: skip


class _MissingChunk(Exception):
    pass


class _Chunks(Mapping[str, Any]):
    """zarr would fill a missing one with zeros, and say nothing."""

    def __init__(self, files: Files, folder: str) -> None:
        self._files, self._folder = files, folder

    def __getitem__(self, name: str) -> Any:
        if (data := self._files.read(f"{self._folder}/{name}")) is not None:
            return cpu.Buffer.from_bytes(data)
        raise KeyError(name) if name in (*DESCRIPTIONS, ".zattrs") else _MissingChunk(name)

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __len__(self) -> int:
        return 0


def is_group(files: Files, folder: str) -> bool:
    """Version 3 describes those in the same file as it does arrays."""
    description = files.read(f"{folder}/zarr.json")
    return description is not None and json.loads(description).get("node_type") == "group"


class Array:
    """Raises BadEpisode, when made, with the words that follow its name."""

    def __init__(self, files: Files, folder: str) -> None:
        self._folder = folder
        self._last: tuple[int, np.ndarray, bool] | None = None
        older, newer = (files.read(f"{folder}/{name}") for name in DESCRIPTIONS)
        try:
            _admit_codecs(json.loads(older or newer or b""))
            store = MemoryStore(_Chunks(files, folder), read_only=True)  # type: ignore[arg-type]
            self._array = zarr.open_array(store, mode="r", zarr_format=2 if older else 3)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise BadEpisode(f"has a description that zarr cannot use ({error!s:.120})") from None
        self.shape, self.dtype = self._array.shape, self._array.dtype
        if not self.shape or not all(self.shape[1:]):
            raise BadEpisode("has no value for each step")
        self._rows = (self._array.shards or self._array.chunks)[0]
        self._row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        whole_chunk = math.prod(self._array.shards or self._array.chunks) * self.dtype.itemsize
        check_column_size("has a chunk that", max(whole_chunk, min(self._rows, self.shape[0]) * self._row_bytes))

    def rows(self, start: int, stop: int, warnings: set[str]) -> np.ndarray:
        check_column_size(self._folder, (stop - start) * self._row_bytes)
        firsts = range(start - start % self._rows, stop, self._rows)
        return np.concatenate([self._chunk(first, warnings)[max(start - first, 0) : stop - first] for first in firsts])

    def row(self, place: int, warnings: set[str]) -> np.ndarray:
        row: np.ndarray = self._chunk(place - place % self._rows, warnings)[place % self._rows]
        return row

    def _chunk(self, first: int, warnings: set[str]) -> np.ndarray:
        """The last one is kept, since the next episode begins in it."""
        last = self._last
        if last is None or last[0] != first:
            self._last = last = first, *self._decoded(first)
        if last[2]:
            warnings.add(f"{self._folder} lacks a chunk, which zarr takes to be all {self._array.fill_value or 0}")
        return last[1]

    def _decoded(self, first: int) -> tuple[np.ndarray, bool]:
        """Also whether the rows are only the array's fill value."""
        stop = min(first + self._rows, self.shape[0])
        try:
            rows = np.asarray(self._array[first:stop])
        except _MissingChunk as name:
            if math.prod(self.shape[1:]) == 1:  # zarr 3 does not store a chunk of zeros, as of a flag or a gripper
                return np.full((stop - first, *self.shape[1:]), self._array.fill_value or 0, self.dtype), True
            raise BadEpisode(
                f"{self._folder}/{name} is missing. Copy the buffer again; or if that chunk is all zeros, "
                "save it with write_empty_chunks"
            ) from None
        except (BadEpisode, OSError, MemoryError):
            raise
        except Exception as error:
            raise BadEpisode(f"{self._folder} is damaged in rows {first} to {stop - 1} ({error!s:.120})") from None
        rows = rows.astype(rows.dtype.name, copy=False) if rows.dtype.kind in "biuf" else rows
        rows.flags.writeable = False
        return rows, False


def _codecs_in(description: Mapping[str, Any]) -> Iterator[str]:
    stated = [description.get("compressor"), *(description.get("filters") or ()), *description.get("codecs", ())]
    for codec in filter(None, [*stated, *description.get("index_codecs", ())]):
        yield from (str(codec[key]).removeprefix("numcodecs.") for key in ("id", "name") if key in codec)
        yield from _codecs_in(codec.get("configuration", {}))


def _admit_codecs(description: Mapping[str, Any]) -> None:
    codecs = set(_codecs_in(description))
    if unknown := sorted(codecs - _CODECS):
        raise BadEpisode(f"needs the codec {unknown[0]!r:.40}, which is not run. Save it again with Blosc")
    if of_pictures := [name for name in codecs if name.startswith("imagecodecs_")]:
        from imagecodecs.numcodecs import register_codecs

        register_codecs(of_pictures, verbose=False)
