"""Series, text and pictures from an HDF5 file, in each way that recorders store them."""

import gc
import io
import math
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any
from weakref import WeakSet

import h5py
import numpy as np

from robo_datasets.errors import BadEpisode
from robo_datasets.io.inflate import largest_compressed
from robo_datasets.io.limits import MAX_LINKED_GROUPS, MAX_NESTING, MAX_TEXT_BYTES, check_column_size
from robo_datasets.io.media import jpeg, png, tiff
from robo_datasets.io.media.camera import Camera, sniff
from robo_datasets.io.media.loaders import Load, Located, Mapped, span_of
from robo_datasets.io.media.spans import File, Spans, arrays_at, changed, digest_of
from robo_datasets.io.storage.paths import AnyPath, stamp

_BLOCK_BYTES = 1 << 20  # few reads, and each still in the processor's cache when it is used
_HEAD_BYTES = 1024
_ROWS_AT_ONCE = 16
_BYTES_AN_ADDRESS = 16  # which a chunk holds in place of a row of variable length
_checked_datasets: WeakSet[h5py.Dataset] = WeakSet()


FrameReader = Callable[[str, h5py.Dataset, range], Iterator[Any]]


def open_file(path: AnyPath) -> h5py.File:
    path.stat()  # a missing file is then named as such
    try:
        return _opened(path)
    except OSError as error:
        if error.filename:  # the bucket's refusal, not the file's fault
            raise
        cause = str(error).partition("(")[2].rpartition(")")[0] or str(error)
        if "already open for write" in cause:
            way_out = "Let it finish; after a crash, run `h5clear -s` on the file"
            raise BadEpisode(f"is open for writing in another program. {way_out}") from None
        raise BadEpisode(f"is not a readable HDF5 file ({cause}). Copy it again, or --exclude it") from None


def _opened(path: AnyPath) -> h5py.File:
    if not isinstance(path, Path):
        return h5py.File(_RemoteFile(path.open()), "r", locking=False)
    # HDF5 shares one handle within a process, and refuses to open a file again in another way.
    for handle in h5py.h5f.get_obj_ids(types=h5py.h5f.OBJ_FILE):
        with suppress(OSError, ValueError):
            if path.samefile(os.fsdecode(handle.name)):
                return h5py.File(handle.reopen())
    return h5py.File(path, "r", locking=False)  # read-only and network file systems often refuse locks


class _RemoteFile(io.RawIOBase):
    """Holds off the garbage collector while it reads.

    h5py keeps its lock meanwhile, and the bytes come from the store's own thread. If the collector woke there and
    found an h5py object, each thread would wait for the other for ever.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any, /) -> int:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            data = self._file.read(len(buffer))
        finally:
            if was_enabled:
                gc.enable()
        buffer[: len(data)] = data
        return len(data)


class OpenFile:
    """An open file whose cameras outlive it: once it is closed, each read opens it again."""

    def __init__(self, path: AnyPath) -> None:
        self.path, self.stamp = path, stamp(path)
        self.file, self.is_open = open_file(path), True

    def close(self) -> None:
        self.is_open = False
        self.file.close()

    def loader(self, read: FrameReader, key: str, dataset: h5py.Dataset) -> "_Rows":
        """For a `Camera`. `key` is what messages call the dataset."""
        return _Rows(self, read, key, dataset, dataset.name)


@contextmanager
def _reopened(path: AnyPath, earlier_stamp: object, name: str) -> Iterator[h5py.Dataset]:
    if stamp(path) != earlier_stamp:
        raise changed(path)
    with open_file(path) as file:
        yield file[name]


@dataclass(frozen=True, eq=False)
class _Rows:
    opened: OpenFile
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
        return nullcontext(self.dataset) if opened.is_open else _reopened(opened.path, opened.stamp, self.name)

    def located(self, steps: Sequence[int]) -> Load | None:
        """Rows that lie in the file as they are need no library to read them."""
        if not isinstance(self.opened.path, Path):
            return None
        file, span = File(str(self.opened.path), self.opened.stamp), span_of(steps)
        with self._dataset() as dataset:
            _check_chunks(self.key, dataset)
            offsets = None if self.read is _blocks else _offsets_of_rows(dataset, span)
            if offsets is None:
                return _RowsByLibrary(file, self.read, self.key, self.name, dataset.chunks[0] if dataset.chunks else 1)
            frames = self.read(self.key, dataset, span)
            if self.read is not _padded_frames:
                return arrays_at(self.key, file, span.start, offsets, dataset.dtype, next(frames).shape)
            rows = ((offset, len(one), digest_of(one)) for offset, one in zip(offsets, frames, strict=True))
            return Spans.of(file, span.start, rows)

    def __reduce__(self) -> tuple[Any, ...]:
        """As that of a video inside the file."""
        return _RowsByLibrary, (File(str(self.opened.path), self.opened.stamp), self.read, self.key, self.name, 1)


def _offsets_of_rows(dataset: h5py.Dataset, steps: range) -> list[int] | None:
    """None unless each row is one run of the file's bytes."""
    if dataset.dtype.hasobject or dataset.id.get_create_plist().get_nfilters() or dataset.file.userblock_size:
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
            with _Turns.lock, _reopened(Path(self.file.path), self.file.stamp, self.name) as dataset:
                _checked_datasets.add(dataset)  # when it was located
                frames = list(self.read(self.key, dataset, steps[start : start + at_once]))
            yield from frames

    def groups(self, steps: Sequence[int]) -> np.ndarray:
        return np.array([step // self.rows_a_chunk for step in steps])


def list_datasets(root: h5py.Group) -> dict[str, h5py.Dataset | str]:
    """Every dataset by its path, or why it cannot be read. Links to other files are never followed."""
    return dict(_datasets_below(root, "", Counter()))


def _datasets_below(
    group: h5py.Group, prefix: str, visits: Counter[h5py.Group]
) -> Iterator[tuple[str, h5py.Dataset | str]]:
    visits[group] += 1
    if prefix.count("/") > MAX_NESTING:
        raise BadEpisode(f"{prefix} is nested more than {MAX_NESTING} groups deep")
    if visits[group] > 1 and visits.total() - len(visits) > MAX_LINKED_GROUPS:
        raise BadEpisode(
            f"links lead to the same groups more than {MAX_LINKED_GROUPS:,} times, "
            f"below {prefix.partition('/')[0]}. Delete those links, or --exclude the file"
        )
    for name in group:
        # The low-level calls take a third of the time of `group[name]`, which a short recording notices.
        key, stored_name = prefix + name, name.encode()
        is_hard = group.id.links.get_info(stored_name).type == h5py.h5l.TYPE_HARD
        link = None if is_hard else group.get(name, getlink=True)
        if isinstance(link, h5py.ExternalLink):
            yield key, f"links to another file, {link.filename}"
        elif isinstance(link, h5py.SoftLink) and not _stays_in_file(group, link.path):
            yield key, f"links to {link.path}, which is missing or is another link"
        elif isinstance(opened := h5py.h5o.open(group.id, stored_name), h5py.h5g.GroupID):
            yield from _datasets_below(h5py.Group(opened), f"{key}/", visits)
        elif isinstance(opened, h5py.h5d.DatasetID):
            dataset = h5py.Dataset(opened, readonly=True)
            yield key, "keeps its data in other files" if dataset.is_virtual or dataset.external else dataset


def _stays_in_file(group: h5py.Group, path: str) -> bool:
    place = group.file if path.startswith("/") else group
    for part in filter(None, path.split("/")):
        if not (isinstance(place, h5py.Group) and isinstance(place.get(part, getlink=True), h5py.HardLink)):
            return False
        place = place[part]
    return True


def own_group(file: h5py.File, path: str) -> h5py.Group:
    if not _stays_in_file(file, path):
        raise BadEpisode(f"{path} is a link, and those are not followed: copy the data into this file")
    return file[path]


def has_link(group: h5py.Group, path: str) -> bool:
    """Also true below a link to another place, which is not followed."""
    name, _, rest = path.partition("/")
    link = group.get(name, getlink=True)
    if rest and isinstance(link, h5py.HardLink):
        return isinstance(inner := group[name], h5py.Group) and has_link(inner, rest)
    return link is not None


def _described(dataset: h5py.Dataset) -> str:
    return f"{dataset.dtype} of shape {dataset.shape}"


def series_length(key: str, dataset: h5py.Dataset) -> int:
    """Without reading it. Refuses what is no series, or would not fit in memory."""
    if dataset.dtype.kind not in "fiu" or dataset.ndim != 2 or not dataset.shape[1]:
        raise BadEpisode(f"{key} is {_described(dataset)}; expected numbers of shape (steps, values)")
    check_column_size(key, dataset.size * _float_type(dataset).itemsize)
    return len(dataset)


def _float_type(dataset: h5py.Dataset) -> np.dtype[Any]:
    return np.dtype(np.float32 if dataset.dtype.kind == "f" and dataset.dtype.itemsize <= 4 else np.float64)


def read_series(key: str, dataset: h5py.Dataset) -> np.ndarray:
    series_length(key, dataset)
    values: np.ndarray = _read(key, dataset, ())
    return values.astype(_float_type(dataset), copy=False)


def read_array(key: str, dataset: h5py.Dataset) -> np.ndarray:
    """Numbers of any shape, in their own type."""
    check_column_size(key, dataset.nbytes)
    values: np.ndarray = _read(key, dataset, ())
    return values.astype(dataset.dtype.name, copy=False)


def read_strings(key: str, dataset: h5py.Dataset) -> list[str]:
    check_column_size(key, dataset.nbytes)
    return [read_string(key, stored) for stored in _read(key, dataset, ()).ravel().tolist()]


def first_bytes(key: str, dataset: h5py.Dataset) -> bytes:
    """Of the first row, which tell whether it is a picture file."""
    check_column_size(f"a row of {key}", dataset.nbytes // len(dataset))
    return bytes(_read(key, dataset, (0, slice(_HEAD_BYTES)) if dataset.ndim == 2 else 0))[:_HEAD_BYTES]


def first_bytes_of_file(key: str, dataset: h5py.Dataset) -> bytes:
    """Of a dataset that `holds_one_file`."""
    check_column_size(key, dataset.dtype.itemsize)
    place = slice(_HEAD_BYTES) if dataset.dtype == np.uint8 else (0,) * dataset.ndim
    return bytes(_read(key, dataset, place))[:_HEAD_BYTES]


def read_string(key: str, stored: Any) -> str:
    """A dataset or attribute of fixed or variable length, alone or in an array, or as an array of bytes."""
    if isinstance(stored, h5py.Dataset):
        if (stored.size or 0) * stored.dtype.itemsize > MAX_TEXT_BYTES:
            raise BadEpisode(f"{key} is {_described(stored)}; the limit for a text is {MAX_TEXT_BYTES} bytes")
        stored = _read(key, stored, ())
    if isinstance(stored, h5py.Empty):
        return ""
    if isinstance(stored, np.void) or (isinstance(stored, np.ndarray) and stored.dtype in (np.uint8, np.int8)):
        stored = stored.tobytes().rstrip(b"\0")
    elif isinstance(stored, np.ndarray) and stored.dtype.kind in "OSU":
        distinct = list(dict.fromkeys(stored.ravel().tolist()))
        if len(distinct) > 1:
            raise BadEpisode(f"{key} holds {len(distinct)} different texts; expected one")
        stored = distinct[0] if distinct else ""
    if isinstance(stored, str):
        stored = stored.encode(errors="surrogateescape")
    if not isinstance(stored, bytes):
        raise BadEpisode(f"{key} is {stored!r:.60}; expected text")
    try:
        return stored.decode()
    except UnicodeDecodeError:
        raise BadEpisode(f"{key} is {stored!r:.60}; expected UTF-8 text") from None


def read_camera(opened: OpenFile, key: str, dataset: h5py.Dataset, *, is_depth: bool) -> Camera:
    """Tells raw frames, padded rows, fixed-width strings and variable-length rows apart by shape and dtype."""
    shape, dtype = tuple(dataset.shape or []), dataset.dtype
    if shape and not shape[0]:
        raise BadEpisode(f"{key} has no steps")
    is_raw_colour = len(shape) == 4 and shape[3] in (3, 4) and dtype == np.uint8
    is_level = dtype.name in ("uint8", "uint16") or (is_depth and dtype.kind in "fiu")
    is_raw_grey = len(shape) in (3, 4) and shape[3:] in ((), (1,)) and is_level
    if is_raw_colour or is_raw_grey:
        frame_shape = (shape[1], shape[2], shape[3] if is_raw_colour else 1)
        load = opened.loader(raw_frames, key, dataset)
        return Camera(key, "raw", frame_shape, range(shape[0]), load, dtype.name)
    if (len(shape) == 2 and dtype == np.uint8) or (len(shape) == 1 and dtype.kind in "SV" and dtype.itemsize):
        check_column_size(f"a frame of {key}", dataset.nbytes // shape[0])
        load = opened.loader(_padded_frames, key, dataset)
    elif len(shape) == 1 and h5py.check_vlen_dtype(dtype) in (np.uint8, bytes):
        load = opened.loader(_variable_frames, key, dataset)
    else:
        expected = (
            "(steps, height, width, 3) uint8, (steps, height, width) grey or depth, or one encoded picture a step"
        )
        raise BadEpisode(f"{key} is {_described(dataset)}; expected {expected}. --cameras can leave it out")
    first = next(load(range(1)))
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


def _check_chunks(key: str, dataset: h5py.Dataset) -> None:
    """HDF5 inflates a chunk to whatever size it has. One that is stored far larger than it is declared is not read."""
    if not dataset.chunks or dataset in _checked_datasets:
        return
    declared = math.prod(dataset.chunks) * (_BYTES_AN_ADDRESS if dataset.dtype.hasobject else dataset.dtype.itemsize)
    check_column_size(f"a chunk of {key}", declared)
    largest = largest_compressed(2 * declared)
    if stored := dataset.id.chunk_iter(lambda chunk: chunk.size if chunk.size > largest else None):
        raise BadEpisode(f"{key} has a chunk of {stored:,} bytes that is declared as {declared:,}; the file is damaged")
    _checked_datasets.add(dataset)


def _read(key: str, dataset: h5py.Dataset, rows: Any, into: np.ndarray | None = None) -> Any:
    def read() -> Any:
        return dataset[rows] if into is None else dataset.read_direct(into, rows)

    try:
        _check_chunks(key, dataset)
        try:
            return read()
        except OSError:
            if not _missing_filters(dataset):
                raise
        import hdf5plugin  # noqa: F401 - adds zstd, Blosc, LZ4 and others, and is slow to load

        return read()
    except (OSError, RuntimeError) as error:
        if missing := _missing_filters(dataset):
            way_out = "Set HDF5_PLUGIN_PATH to its folder, or repack the file with `h5repack -f GZIP=1`"
            raise BadEpisode(f"{key} needs the compression filter {missing[0]}. {way_out}") from None
        raise BadEpisode(f"{key} cannot be read ({error}); the file is damaged") from None


def _missing_filters(dataset: h5py.Dataset) -> list[int]:
    settings = dataset.id.get_create_plist()
    filters = [settings.get_filter(index)[0] for index in range(settings.get_nfilters())]
    return [number for number in filters if not h5py.h5z.filter_avail(number)]


def raw_frames(key: str, dataset: h5py.Dataset, steps: range) -> Iterator[np.ndarray]:
    # Whole chunks at a time, or a compressed chunk would be inflated once for each of its frames.
    block = dataset.chunks[0] if dataset.chunks and steps.step == 1 else 1
    check_column_size(f"a chunk of {key}", block * dataset.nbytes // len(dataset))
    for start in steps[::block]:
        frames = _read(key, dataset, slice(start, min(start + block, steps.stop)))
        yield from frames.astype(dataset.dtype.name, copy=False).reshape(*frames.shape[:3], -1)


def _unpadded(buffer: bytes | bytearray, start: int, stop: int) -> memoryview:
    view = memoryview(buffer)
    if tiff.is_tiff(view[start:stop]):  # which has no end marker, and whose reader ignores the padding
        return view[start:stop]
    codec = png if png.is_png(view[start:stop]) else jpeg
    return view[start : codec.unpadded_end(buffer, start, stop)]


def _padded_frames(key: str, dataset: h5py.Dataset, steps: range) -> Iterator[memoryview]:
    width = dataset.nbytes // len(dataset)
    block = max(1, _BLOCK_BYTES // max(1, width)) if steps.step == 1 else 1
    for start in steps[::block]:
        count = min(block, steps.stop - start)
        buffer = bytearray(count * width)
        rows = np.frombuffer(buffer, dataset.dtype).reshape(count, *dataset.shape[1:])
        _read(key, dataset, slice(start, start + count), rows)
        yield from (_unpadded(buffer, row * width, (row + 1) * width) for row in range(count))


def flat_rows(key: str, dataset: h5py.Dataset, steps: range) -> Iterator[np.ndarray]:
    """Of a dataset with two axes, or with rows of variable length."""
    if dataset.ndim == 2:
        return map(np.ravel, raw_frames(key, dataset, steps))
    rows = (_read(key, dataset, step) for step in steps)
    return (row.astype(row.dtype.name, copy=False) for row in rows)


def _variable_frames(key: str, dataset: h5py.Dataset, steps: range) -> Iterator[memoryview]:
    for step in steps:
        row = bytes(_read(key, dataset, step))
        yield _unpadded(row, 0, len(row))


def holds_one_file(dataset: h5py.Dataset) -> bool:
    """Whether its type suits the bytes of one file: as an array of them, or as a single opaque value or row."""
    if dataset.ndim == 1 and dataset.dtype == np.uint8:
        return len(dataset) > 0
    is_opaque = dataset.dtype.kind == "V" and not dataset.dtype.names
    return dataset.size == 1 and (is_opaque or h5py.check_vlen_dtype(dataset.dtype) == np.uint8)


def embedded_file(opened: OpenFile, key: str, dataset: h5py.Dataset) -> Callable[[], IO[bytes]]:
    """Opens the file of a dataset that `holds_one_file`. An array of bytes is read a block at a time."""
    if dataset.dtype != np.uint8:
        check_column_size(key, dataset.nbytes)
        return partial(io.BytesIO, bytes(_read(key, dataset, (0,) * dataset.ndim)))
    return partial(_file_of_blocks, opened.loader(_blocks, key, dataset), len(dataset))


def _file_of_blocks(load: Callable[[range], Iterator[bytes]], size: int) -> IO[bytes]:
    return io.BufferedReader(_BlockFile(load, size))


def _blocks(key: str, dataset: h5py.Dataset, numbers: range) -> Iterator[bytes]:
    for number in numbers:
        yield _read(key, dataset, slice(number * _BLOCK_BYTES, (number + 1) * _BLOCK_BYTES)).tobytes()


class _BlockFile(io.RawIOBase):
    def __init__(self, load: Callable[[range], Iterator[bytes]], size: int) -> None:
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
