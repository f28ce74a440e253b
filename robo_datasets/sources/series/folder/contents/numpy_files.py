"""npy and npz files, of which only the headers are read until values are asked for."""

import math
import os
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from robo_datasets.errors import BadEpisode
from robo_datasets.io.limits import MAX_INFLATION, MAX_KEYS, MAX_TEXT_BYTES, check_column_size
from robo_datasets.io.media.loaders import Load, span_of
from robo_datasets.io.media.spans import File, Spans, arrays_at, digest_of
from robo_datasets.io.npy import HEADER_BYTES, Header, parse_header
from robo_datasets.io.storage.paths import AnyPath, open_binary
from robo_datasets.io.unpickle import load_pickle
from robo_datasets.sources.series.folder.contents.leaves import (
    OBJECT,
    Fault,
    is_large,
    picture_file,
    plain,
    plain_dtype,
)
from robo_datasets.sources.series.folder.contents.stacking import Form, streamed
from robo_datasets.sources.series.folder.contents.stored import Array
from robo_datasets.sources.series.folder.contents.trees import bounded

Opener = Callable[[], AbstractContextManager[IO[bytes]]]
Place = tuple[Path, int]  # on a disk, where the bytes of an npy file lie as they are

_READ_AHEAD = 1 << 20
_ZIP_HEADER_BYTES = 30
_BEST_DEFLATE = 1032  # no stream of deflate makes its data smaller than by this factor
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError, OverflowError)
_COPY_AGAIN = "Copy it again, or --exclude it"


@dataclass(frozen=True)
class _Stored:
    """The values after a header, in a file or in a member of a zip."""

    header: Header
    open: Opener
    place: Place | None

    def _next(self, file: IO[bytes], shape: tuple[int, ...]) -> np.ndarray:
        size = math.prod(shape) * self.header.dtype.itemsize
        check_column_size("it", size)
        return _values(self.header._replace(shape=shape), file.read(size))

    def read(self) -> np.ndarray:
        with self.open() as file:
            file.seek(self.header.start)
            return self._next(file, self.header.shape)

    def rows(self, steps: range) -> Iterator[np.ndarray]:
        shape = self.header.shape
        # In Fortran's order, each step is spread over the whole file.
        if self.header.is_fortran or (self.header.dtype.kind != "S" and not is_large(shape[1:])):
            values = self.read()
            yield from (values[step, ...] for step in steps)
            return
        with self.open() as file:
            for step in steps:
                file.seek(self.header.start + step * (self.header.size // shape[0]))
                yield self._next(file, shape[1:])

    def array(self) -> Array:
        dtype, shape = self.header.dtype, self.header.shape
        return Array(plain_dtype(dtype), shape, lambda: plain(self.read()), self)

    def __call__(self, steps: range) -> Iterator[np.ndarray]:
        return map(plain, self.rows(steps))

    def located(self, steps: Sequence[int]) -> Load | None:
        header, span = self.header, span_of(steps)
        if not self.place or header.is_fortran or plain_dtype(header.dtype) != header.dtype.newbyteorder("="):
            return None
        path, start = self.place
        offsets = (start + header.start + step * (header.size // header.shape[0]) for step in span)
        return arrays_at(path.name, File.exactly(path), span.start, offsets, header.dtype, header.shape[1:])

    def picture_files(self) -> Array | None:
        """NumPy stores a list of JPEG files as padded strings."""
        if self.header.dtype.kind != "S" or len(self.header.shape) != 1:
            return None
        (first,) = self.rows(range(1))
        if not picture_file(first.item()):
            return None
        form = Form(OBJECT, (), is_file=True)
        return streamed(form, self.header.shape[0], _PictureFiles(self))


@dataclass(frozen=True)
class _PictureFiles:
    """Loads padded strings, without their padding."""

    stored: _Stored

    def __call__(self, steps: range) -> Iterator[bytes]:
        return (row.item() for row in self.stored.rows(steps))

    def located(self, steps: Sequence[int]) -> Spans | None:
        if not self.stored.place:
            return None
        (path, start), header, span = self.stored.place, self.stored.header, span_of(steps)
        rows = (
            (start + header.start + step * header.dtype.itemsize, len(file), digest_of(file))
            for step, file in zip(span, self(span), strict=True)
        )
        return Spans.of(File.of(path), span.start, rows)


def _values(header: Header, data: bytes) -> np.ndarray:
    if len(data) < header.size:
        raise BadEpisode(f"is cut short. {_COPY_AGAIN}")
    values = np.frombuffer(data, header.dtype, math.prod(header.shape))
    return values.reshape(header.shape, order="F" if header.is_fortran else "C")


def _tree(file: IO[bytes], size: int, reopen: Opener, packed_size: int, place: Place | None) -> Any:
    """The value of one npy file. Numbers that did not come along with the header stay unread."""
    head = file.read(HEADER_BYTES)
    header = parse_header(head)
    is_numbers = header.dtype.kind in "biufMm"
    if not is_numbers and size > max(MAX_TEXT_BYTES, MAX_INFLATION * packed_size):
        raise BadEpisode(f"holds objects or texts that decompress to {size} bytes. Save it again without compression")
    if header.dtype == object:
        file.seek(header.start)
        return bounded(load_pickle(file, size))
    if header.dtype.hasobject or len(header.shape) > 16:
        raise BadEpisode(f"holds {header.dtype} of shape {header.shape}; expected plain numbers or text")
    if header.start + header.size > size:
        raise BadEpisode(f"has {size} bytes, too few for {header.dtype} of shape {header.shape}. {_COPY_AGAIN}")
    if not header.size:
        return None
    stored = _Stored(header, reopen, place)
    if len(head) >= header.start + header.size:
        values = _values(header, head[header.start :])
    elif files := stored.picture_files():
        return files
    elif is_numbers:
        return stored.array()
    else:
        values = stored.read()
    if values.dtype.names:
        return {name: values[name] for name in values.dtype.names}
    return values.item() if values.dtype.kind in "SU" and not values.ndim else values


def npy_tree(path: AnyPath) -> Any:
    size, reopen = path.stat().st_size, partial(open_binary, path, _READ_AHEAD)
    with reopen() as file:
        return _tree(file, size, reopen, size, (path, 0) if isinstance(path, Path) else None)


@contextmanager
def _explaining_zip_errors() -> Iterator[None]:
    try:
        yield
    except _ZIP_ERRORS as error:
        raise BadEpisode(f"is cut short or damaged ({error!s:.200}). {_COPY_AGAIN}") from None


@contextmanager
def _open_member(path: AnyPath, member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    with (
        _explaining_zip_errors(),
        open_binary(path, _READ_AHEAD) as file,
        zipfile.ZipFile(file) as archive,
        archive.open(member) as opened,
    ):
        yield opened


def _place_of(path: AnyPath, file: IO[bytes], member: zipfile.ZipInfo) -> Place | None:
    """A member's own header ends with the lengths of its name and of further fields, which then follow."""
    if not isinstance(path, Path) or member.compress_type != zipfile.ZIP_STORED:
        return None
    lengths = struct.unpack("<HH", os.pread(file.fileno(), 4, member.header_offset + _ZIP_HEADER_BYTES - 4))
    return path, member.header_offset + _ZIP_HEADER_BYTES + sum(lengths)


def npz_tree(path: AnyPath) -> dict[str, Any]:
    tree, size = {}, path.stat().st_size
    with _explaining_zip_errors(), open_binary(path, _READ_AHEAD) as file, zipfile.ZipFile(file) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        if len(members) > MAX_KEYS:
            raise BadEpisode(f"holds more than {MAX_KEYS} arrays")
        # Members that overlap, or that claim more than their bytes can hold, are how a small zip asks for much.
        if sum(member.compress_size for member in members) > size or any(
            member.file_size > _BEST_DEFLATE * member.compress_size for member in members
        ):
            raise zipfile.BadZipFile("it declares more than it can hold")
        for member in members:
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise BadEpisode("is compressed in a way that NumPy never uses. Save it again with `np.savez`")
            try:
                with archive.open(member) as opened:
                    reopen, place = partial(_open_member, path, member), _place_of(path, file, member)
                    value = _tree(opened, member.file_size, reopen, member.compress_size, place)
            except BadEpisode as error:
                value = Fault(str(error))
            tree[member.filename.removesuffix(".npy")] = value
    return tree
