"""Frames that are runs of bytes in a file, and frames in memory that remember having been such."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import xxhash

from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.loaders import Load, Located, Mapped, span_of
from robo_datasets.io.storage.paths import AnyPath, stamp, version_of

digest_of = xxhash.xxh3_64_intdigest
UNCHECKED = 0  # in place of a digest


def changed(path: object) -> BadEpisode:
    return BadEpisode(f"{path} has changed or gone since its episode was read; read that again")


class File(NamedTuple):
    """A file on a disk, as it was at one time."""

    path: str
    stamp: tuple[int, int | str]
    status: int | None = None  # its ctime, if that must be unchanged too

    @classmethod
    def of(cls, path: Path) -> Self:
        return cls(str(path), stamp(path))

    @classmethod
    def exactly(cls, path: AnyPath) -> Self:
        """For bytes that have no digest. A copy can have a file's size and time, but not the time of its status."""
        size, time, status = version_of(path)
        return cls(str(path), (size, time), status)

    def require_unchanged(self) -> None:
        with self.opened():
            pass

    @contextmanager
    def opened(self) -> Iterator[int]:
        """Its descriptor. To open it for each read is cheap, and safe in any thread and after any fork."""
        try:
            descriptor = os.open(self.path, os.O_RDONLY)
        except FileNotFoundError:
            raise changed(self.path) from None
        try:
            status = os.fstat(descriptor)
            if (status.st_size, status.st_mtime_ns) != self.stamp:
                raise changed(self.path)
            if self.status not in (None, status.st_ctime_ns):
                raise changed(f"{self.path}, or who may read it,")
            yield descriptor
        finally:
            os.close(descriptor)


@dataclass(frozen=True, eq=False)
class Spans(Located):
    """Loads bytes. `table` has an offset, a size and a digest for each step from `first` on."""

    file: File
    first: int
    table: np.ndarray

    @classmethod
    def of(cls, file: File, first: int, rows: Iterable[tuple[int, int, int]]) -> Self:
        return cls(file, first, np.array(list(rows), np.uint64))

    def __call__(self, steps: Sequence[int]) -> Iterator[bytes]:
        with self.file.opened() as descriptor:
            for step in steps:
                yield self.read(descriptor, step)

    def read(self, descriptor: int, step: int) -> bytes:
        offset, size, digest = self.table[step - self.first].tolist()
        data = os.pread(descriptor, size, offset)
        if len(data) != size or (digest != UNCHECKED and digest_of(data) != digest):
            raise BadEpisode(f"{self.file.path} is damaged at byte {offset:,}. Copy it again")
        return data


def as_arrays(name: str, spans: Spans, dtype: np.dtype[Any], shape: Sequence[int]) -> Load:
    return Mapped(name, spans, partial(_array, dtype, tuple(shape)))


def arrays_at(
    name: str, file: File, first: int, offsets: Iterable[int], dtype: np.dtype[Any], shape: Sequence[int]
) -> Load:
    """A loader of uncompressed frames. They are not read for a digest, since they are large."""
    assert file.status is not None
    size = math.prod(shape) * dtype.itemsize
    return as_arrays(name, Spans.of(file, first, ((offset, size, UNCHECKED) for offset in offsets)), dtype, shape)


def _array(dtype: np.dtype[Any], shape: tuple[int, ...], data: bytes) -> np.ndarray:
    return np.frombuffer(data, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


class _Excerpt(np.ndarray):
    file: File
    offset: int


def excerpt_of(file: File, offset: int, data: memoryview) -> memoryview:
    """The same bytes. Any slice of them can tell where in the file it was."""
    excerpt = np.frombuffer(data, np.uint8).view(_Excerpt)
    excerpt.file, excerpt.offset = file, offset
    return excerpt.data


@dataclass(frozen=True, eq=False)
class Held:
    """Loads frames that are in memory."""

    frames: Sequence[Any]

    def __call__(self, steps: Sequence[int]) -> Iterator[Any]:
        return (self.frames[step] for step in steps)

    def located(self, steps: Sequence[int]) -> Spans | None:
        span = span_of(steps)
        whole = getattr(self.frames[span.start], "obj", None)
        if not isinstance(whole, _Excerpt):
            return None
        shift = whole.offset - _address(whole)
        return Spans.of(
            whole.file, span.start, ((shift + _address(one), len(one), digest_of(one)) for one in self(span))
        )


def _address(data: Any) -> int:
    return int(np.frombuffer(data, np.uint8).ctypes.data)


def written_to(path: Path, frames: Iterable[Any]) -> Spans:
    """Gives frames a place, in a new file. A repeated one is there once."""
    rows: list[tuple[int, int, int]] = []
    last = None
    with path.open("wb") as file:
        for frame in frames:
            data = np.ascontiguousarray(frame).tobytes() if isinstance(frame, np.ndarray) else frame
            if (now := (len(data), digest_of(data))) == last:
                rows.append(rows[-1])
                continue
            rows.append((file.tell(), *(last := now)))
            file.write(data)
    return Spans.of(File.of(path), 0, rows)
