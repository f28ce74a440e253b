"""Pictures from an HDF5 file, in each way that recorders store them, and the loaders that read them later."""

import io
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

from robo_datasets.errors import BadEpisode
from robo_datasets.io import hdf5
from robo_datasets.io.limits import check_column_size
from robo_datasets.io.media import jpeg, png, tiff
from robo_datasets.io.media.camera import Camera, sniff
from robo_datasets.io.media.loaders import Load, Located, Mapped, span_of
from robo_datasets.io.media.spans import File, Held, Spans, arrays_at, changed, digest_of
from robo_datasets.io.storage.paths import AnyPath, stamp

_BLOCK_BYTES = 1 << 20  # few reads, and each still in the processor's cache when it is used
_ROWS_AT_ONCE = 16

FrameReader = Callable[[str, h5py.Dataset, range], Iterator[Any]]


def read_camera(opened: hdf5.OpenFile, key: str, dataset: h5py.Dataset, *, is_depth: bool) -> Camera:
    """Tells raw frames, padded rows, fixed-width strings and variable-length rows apart by shape and dtype."""
    shape, dtype = hdf5.shape_of(dataset), dataset.dtype
    if shape and not shape[0]:
        raise BadEpisode(f"{key} has no steps")
    is_raw_colour = len(shape) == 4 and shape[3] in (3, 4) and dtype == np.uint8
    is_level = (dtype.kind == "u" and dtype.itemsize <= 2) or (is_depth and dtype.kind in "fiu")
    is_raw_grey = len(shape) in (3, 4) and shape[3:] in ((), (1,)) and is_level
    if is_raw_colour or is_raw_grey:
        frame_shape = (shape[1], shape[2], shape[3] if is_raw_colour else 1)
        load = loader(opened, raw_frames, key, dataset)
        return Camera(key, "raw", frame_shape, range(shape[0]), load, dtype.name)
    if (len(shape) == 2 and dtype == np.uint8) or (len(shape) == 1 and dtype.kind in "SV" and dtype.itemsize):
        check_column_size(f"a frame of {key}", dtype.itemsize * math.prod(shape[1:]))
        load = loader(opened, _padded_frames, key, dataset)
    elif len(shape) == 1 and h5py.check_vlen_dtype(dtype) in (np.uint8, bytes):
        load = loader(opened, _variable_frames, key, dataset)
    else:
        expected = (
            "(steps, height, width, 3) uint8, (steps, height, width) greyscale or depth, or one encoded image per step"
        )
        raise BadEpisode(f"{key} is {hdf5.described(dataset)}; expected {expected}. --cameras can leave it out")
    (first,) = load(range(1))
    if tiff.is_tiff(first):
        return _camera_of_tiffs(key, first, shape[0], load)
    encoding, (height, width, channels), pixel_type = sniff(key, first)
    channels = 1 if is_depth and encoding == "jpeg" else channels
    return Camera(key, encoding, (height, width, channels), range(shape[0]), load, pixel_type)


def _camera_of_tiffs(key: str, first: memoryview, length: int, files: Load) -> Camera:
    """No output takes TIFF as it is, so its frames count as raw ones."""
    try:
        frame = tiff.decode(first)
    except ValueError as error:
        raise BadEpisode(f"{key}: frame 0 {error}. --cameras can leave it out") from None
    load = Mapped(key, files, partial(_decoded_tiff, frame.nbytes))
    return Camera(key, "raw", (frame.shape[0], frame.shape[1], 1), range(length), load, frame.dtype.name)


def _decoded_tiff(size: int, file: memoryview) -> np.ndarray:
    return tiff.decode(file, size)


def raw_frames(key: str, dataset: h5py.Dataset, steps: range) -> Iterator[np.ndarray]:
    # Whole chunks at a time, or a compressed chunk would be inflated once for each of its frames.
    block = dataset.chunks[0] if dataset.chunks and steps.step == 1 else 1
    check_column_size(f"a chunk of {key}", block * dataset.nbytes // len(dataset))
    for start in steps[::block]:
        frames = hdf5.read_part(key, dataset, slice(start, min(start + block, steps.stop)))
        yield from frames.astype(dataset.dtype.name, copy=False).reshape(*frames.shape[:3], -1)


def _unpadded(buffer: bytes | bytearray, start: int, stop: int) -> memoryview:
    view = memoryview(buffer)
    if tiff.is_tiff(view[start:stop]):  # which has no end marker, and whose reader ignores the padding
        return view[start:stop]
    codec = png if png.is_png(view[start:stop]) else jpeg
    return view[start : codec.unpadded_end(buffer, start, stop)]


def _padded_frames(key: str, dataset: h5py.Dataset, steps: range) -> Iterator[memoryview]:
    width = dataset.dtype.itemsize * math.prod(dataset.shape[1:])
    block = max(1, _BLOCK_BYTES // max(1, width)) if steps.step == 1 else 1
    with _row_reader(key, dataset, width, is_long=len(steps) > block) as read:
        for start in steps[::block]:
            count = min(block, steps.stop - start)
            buffer = read(start, count)
            yield from (_unpadded(buffer, row * width, (row + 1) * width) for row in range(count))


@contextmanager
def _row_reader(
    key: str, dataset: h5py.Dataset, width: int, *, is_long: bool
) -> Iterator[Callable[[int, int], bytes | bytearray]]:
    """Gives the bytes of some rows by their start and their count. HDF5 needs a buffer that is first zeroed."""

    def by_library(start: int, count: int) -> bytearray:
        buffer = bytearray(count * width)
        hdf5.read_rows(key, dataset, start, np.frombuffer(buffer, dataset.dtype).reshape(count, *dataset.shape[1:]))
        return buffer

    def directly(descriptor: int, offset: int, start: int, count: int) -> bytes | bytearray:
        found = os.pread(descriptor, count * width, offset + start * width)
        return found if len(found) == count * width else by_library(start, count)  # which tells what is wrong

    is_one_run = is_long and not dataset.chunks and dataset.file.driver == "sec2"
    if not (is_one_run and (offsets := _offsets_of_rows(dataset, range(1)))):
        yield by_library
        return
    with io.FileIO(os.dup(dataset.file.id.get_vfd_handle())) as own:  # HDF5's may be closed meanwhile
        yield partial(directly, own.fileno(), offsets[0])


def flat_rows(key: str, dataset: h5py.Dataset, steps: range) -> Iterator[np.ndarray]:
    """Reads the rows of a dataset that has two axes, or rows of variable length."""
    if dataset.ndim == 2:
        return map(np.ravel, raw_frames(key, dataset, steps))
    rows = (hdf5.read_part(key, dataset, step) for step in steps)
    return (row.astype(row.dtype.name, copy=False) for row in rows)


def _variable_frames(key: str, dataset: h5py.Dataset, steps: range) -> Iterator[memoryview]:
    for step in steps:
        row = bytes(hdf5.read_part(key, dataset, step))
        yield _unpadded(row, 0, len(row))


def embedded_file(opened: hdf5.OpenFile, key: str, dataset: h5py.Dataset) -> Callable[[], IO[bytes]]:
    """Opens the file of a dataset that `holds_one_file`. An array of bytes is read a block at a time."""
    if dataset.dtype == np.uint8:
        return partial(_file_of_blocks, loader(opened, _blocks, key, dataset), len(dataset))
    check_column_size(key, dataset.nbytes)
    load = loader(opened, _single_value, key, dataset)
    # From a bucket it is fetched once.
    return partial(_file_of_value, load if isinstance(opened.path, Path) else Held(list(load(range(1)))))


def _file_of_value(load: Load) -> IO[bytes]:
    return io.BytesIO(*load(range(1)))


def _single_value(key: str, dataset: h5py.Dataset, _numbers: range) -> Iterator[bytes]:
    yield bytes(hdf5.read_part(key, dataset, (0,) * dataset.ndim))


def _file_of_blocks(load: Load, size: int) -> IO[bytes]:
    return io.BufferedReader(_BlockFile(load, size))


def _blocks(key: str, dataset: h5py.Dataset, numbers: range) -> Iterator[bytes]:
    for number in numbers:
        yield hdf5.read_part(key, dataset, slice(number * _BLOCK_BYTES, (number + 1) * _BLOCK_BYTES)).tobytes()


class _BlockFile(io.RawIOBase):
    def __init__(self, load: Load, size: int) -> None:
        self._load, self._size, self._place = load, size, 0
        self._number, self._block = -1, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._place = max(0, offset + (0, self._place, self._size)[whence])
        return self._place

    def readinto(self, buffer: Any, /) -> int:
        number, start = divmod(self._place, _BLOCK_BYTES)
        if number != self._number:
            self._number, (self._block,) = number, self._load(range(number, number + 1))
        data = self._block[start : start + len(buffer)]
        buffer[: len(data)] = data
        self._place += len(data)
        return len(data)


def loader(opened: hdf5.OpenFile, read: FrameReader, key: str, dataset: h5py.Dataset) -> Load:
    """Makes the `load` of a `Camera`. `key` is what messages call the dataset."""
    return _Rows(opened, read, key, dataset, dataset.name)


@contextmanager
def _dataset_in(path: AnyPath, name: str) -> Iterator[h5py.Dataset]:
    with hdf5.open_file(path) as file:
        yield file[name]


@dataclass(frozen=True, eq=False)
class _Rows:
    opened: hdf5.OpenFile
    read: FrameReader
    key: str
    dataset: h5py.Dataset
    name: str

    def __call__(self, steps: range) -> Iterator[Any]:
        """Goes on from where it is if the file is closed meanwhile."""
        done = 0
        if self.opened.is_open:
            for frame in self.read(self.key, self.dataset, steps):
                done += 1
                yield frame
                if not self.opened.is_open:
                    break
        if done < len(steps):
            with self._dataset() as dataset:
                yield from self.read(self.key, dataset, steps[done:])

    def _dataset(self) -> AbstractContextManager[h5py.Dataset]:
        opened = self.opened
        if opened.is_open:
            return nullcontext(self.dataset)
        if stamp(opened.path) != opened.version.stamp:
            raise changed(opened.path)
        return _dataset_in(opened.path, self.name)

    def located(self, steps: Sequence[int]) -> Load | None:
        """Rows that lie in the file as they are need no library to read them."""
        if not isinstance(self.opened.path, Path):
            return None
        file, span = self.opened.version, span_of(steps)
        with self._dataset() as dataset:
            hdf5.check_chunks(self.key, dataset)
            offsets = _offsets_of_rows(dataset, span)
            if offsets is None:
                return _RowsByLibrary(file, self.read, self.key, self.name, dataset.chunks[0] if dataset.chunks else 1)
            frames = self.read(self.key, dataset, span)
            if self.read is not _padded_frames:
                return arrays_at(self.key, file, span.start, offsets, dataset.dtype, next(frames).shape)
            rows = ((offset, len(one), digest_of(one)) for offset, one in zip(offsets, frames, strict=True))
            return Spans.of(File(file.path, file.stamp), span.start, rows)

    def __reduce__(self) -> tuple[Any, ...]:
        """The loader of a video inside the file is pickled without being located first."""
        return _RowsByLibrary, (self.opened.version, self.read, self.key, self.name, 1)


def _offsets_of_rows(dataset: h5py.Dataset, steps: range) -> list[int] | None:
    """None unless each row is one run of the file's bytes."""
    if dataset.dtype.hasobject or dataset.id.get_create_plist().get_nfilters() or dataset.file.userblock_size:
        return None
    if dataset.id.get_type() != h5py.h5t.py_create(dataset.dtype):  # such as 12 bits in 16, which HDF5 converts
        return None
    starts: dict[int, int | None] = {}
    if not dataset.chunks:
        starts[0] = dataset.id.get_offset()
    elif dataset.chunks[1:] == dataset.shape[1:]:
        dataset.id.chunk_iter(lambda chunk: starts.update({chunk.chunk_offset[0]: chunk.byte_offset}))
    rows, size = (dataset.chunks or dataset.shape)[0], dataset.nbytes // len(dataset)
    offsets = [start + step % rows * size for step in steps if (start := starts.get(step - step % rows))]
    return offsets if len(offsets) == len(steps) else None


class _Turns:
    """One thread must not close a file whose handle another has just found. h5py serves one at a time anyway."""

    lock = threading.Lock()

    @classmethod
    def renew(cls) -> None:
        cls.lock = threading.Lock()


os.register_at_fork(after_in_child=_Turns.renew)


@dataclass(frozen=True)
class _RowsByLibrary(Located):
    """Opens the file for each read, since no program could write to it while it is open here."""

    file: File
    read: FrameReader
    key: str
    name: str
    rows_a_chunk: int

    def __call__(self, steps: range) -> Iterator[Any]:
        at_once = max(self.rows_a_chunk, _ROWS_AT_ONCE)
        for start in range(0, len(steps), at_once):
            self.file.require_unchanged()
            with _Turns.lock, _dataset_in(Path(self.file.path), self.name) as dataset:
                hdf5.trust_chunks(dataset)  # when it was located
                frames = list(self.read(self.key, dataset, steps[start : start + at_once]))
            yield from frames

    def groups(self, steps: Sequence[int]) -> np.ndarray:
        return np.array([step // self.rows_a_chunk for step in steps])
