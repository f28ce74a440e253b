"""Series and text from an HDF5 file, in each way that recorders store them."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

import h5py
import numpy as np

from robo_datasets.errors import BadEpisode
from robo_datasets.io.hdf5_remote import open_remote
from robo_datasets.io.inflate import largest_compressed
from robo_datasets.io.limits import MAX_LINKED_GROUPS, MAX_NESTING, MAX_TEXT_BYTES, check_column_size
from robo_datasets.io.media.spans import File
from robo_datasets.io.storage.paths import AnyPath

_HEAD_BYTES = 1024
_BYTES_AN_ADDRESS = 16  # which a chunk holds in place of a row of variable length
_checked_datasets: WeakSet[h5py.Dataset] = WeakSet()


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
        return open_remote(path)
    # HDF5 shares one handle within a process, and refuses to open a file again in another way.
    for handle in h5py.h5f.get_obj_ids(types=h5py.h5f.OBJ_FILE):
        with suppress(OSError, ValueError):
            if path.samefile(os.fsdecode(handle.name)):
                return h5py.File(handle.reopen())
    return h5py.File(path, "r", locking=False)  # read-only and network file systems often refuse locks


class OpenFile:
    """An open file whose cameras outlive it: once it is closed, each read opens it again."""

    def __init__(self, path: AnyPath) -> None:
        self.path, self.version = path, File.exactly(path)
        self.file, self.is_open = open_file(path), True

    def close(self) -> None:
        self.is_open = False
        self.file.close()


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


def shape_of(dataset: h5py.Dataset) -> tuple[int, ...]:
    """Empty for a dataset that holds nothing, too. h5py keeps a shape, and asks HDF5 for `ndim` at every use."""
    return tuple(dataset.shape or ())


def described(dataset: h5py.Dataset) -> str:
    return f"{dataset.dtype} of shape {dataset.shape}"


def series_length(key: str, dataset: h5py.Dataset) -> int:
    """Does not read the series. Refuses what is no series, or would not fit in memory."""
    dtype, shape = dataset.dtype, shape_of(dataset)
    if dtype.kind not in "fiu" or len(shape) != 2 or not shape[1]:
        raise BadEpisode(f"{key} is {described(dataset)}; expected numbers of shape (steps, dimensions)")
    check_column_size(key, math.prod(shape) * _float_type(dtype).itemsize)
    return shape[0]


def _float_type(stored: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.float32 if stored.kind == "f" and stored.itemsize <= 4 else np.float64)


def read_series(key: str, dataset: h5py.Dataset) -> np.ndarray:
    series_length(key, dataset)
    values = np.zeros(dataset.shape, dataset.dtype)
    read_rows(key, dataset, 0, values)
    return values.astype(_float_type(values.dtype), copy=False)


def read_array(key: str, dataset: h5py.Dataset) -> np.ndarray:
    """Numbers of any shape, in their own type."""
    check_column_size(key, dataset.nbytes)
    values: np.ndarray = read_part(key, dataset, ())
    return values.astype(dataset.dtype.name, copy=False)


def read_strings(key: str, dataset: h5py.Dataset) -> list[str]:
    check_column_size(key, dataset.nbytes)
    return [read_string(key, stored) for stored in read_part(key, dataset, ()).ravel().tolist()]


def first_bytes(key: str, dataset: h5py.Dataset) -> bytes:
    """The first bytes of the first row, which tell whether it is an image file."""
    check_column_size(f"a row of {key}", dataset.nbytes // len(dataset))
    return bytes(read_part(key, dataset, (0, slice(_HEAD_BYTES)) if dataset.ndim == 2 else 0))[:_HEAD_BYTES]


def first_bytes_of_file(key: str, dataset: h5py.Dataset) -> bytes:
    """The first bytes of a dataset that `holds_one_file`."""
    check_column_size(key, dataset.dtype.itemsize)
    place = slice(_HEAD_BYTES) if dataset.dtype == np.uint8 else (0,) * dataset.ndim
    return bytes(read_part(key, dataset, place))[:_HEAD_BYTES]


def read_string(key: str, stored: Any) -> str:
    """A dataset or attribute of fixed or variable length, alone or in an array, or as an array of bytes."""
    if isinstance(stored, h5py.Dataset):
        if (stored.size or 0) * stored.dtype.itemsize > MAX_TEXT_BYTES:
            raise BadEpisode(f"{key} is {described(stored)}; the limit for a text is {MAX_TEXT_BYTES} bytes")
        stored = read_part(key, stored, ())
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


def check_chunks(key: str, dataset: h5py.Dataset) -> None:
    """HDF5 inflates a chunk to whatever size it has. One that is stored far larger than it is declared is not read."""
    if not dataset.chunks or dataset in _checked_datasets:
        return
    declared = math.prod(dataset.chunks) * (_BYTES_AN_ADDRESS if dataset.dtype.hasobject else dataset.dtype.itemsize)
    check_column_size(f"a chunk of {key}", declared)
    largest = largest_compressed(2 * declared)
    if stored := dataset.id.chunk_iter(lambda chunk: chunk.size if chunk.size > largest else None):
        raise BadEpisode(f"{key} has a chunk of {stored:,} bytes that is declared as {declared:,}; the file is damaged")
    _checked_datasets.add(dataset)


def trust_chunks(dataset: h5py.Dataset) -> None:
    """Skips `check_chunks` for a dataset that has passed it at an earlier opening of its file."""
    _checked_datasets.add(dataset)


def read_part(key: str, dataset: h5py.Dataset, rows: Any) -> Any:
    return _checked(key, dataset, lambda: dataset[rows])


def read_rows(key: str, dataset: h5py.Dataset, start: int, into: np.ndarray) -> None:
    """Fills an array with the rows from `start` on. `read_direct` takes several times as long for a few rows."""

    def read() -> None:
        in_memory = in_file = h5py.h5s.ALL
        if into.shape != dataset.shape:
            in_memory, in_file = h5py.h5s.create_simple(into.shape), dataset.id.get_space()
            in_file.select_hyperslab((start, *[0] * (into.ndim - 1)), into.shape)
        dataset.id.read(in_memory, in_file, into)

    _checked(key, dataset, read)


def _checked(key: str, dataset: h5py.Dataset, read: Callable[[], Any]) -> Any:
    try:
        check_chunks(key, dataset)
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


def holds_one_file(dataset: h5py.Dataset) -> bool:
    """Whether its type suits the bytes of one file: as an array of them, or as a single opaque value or row."""
    dtype = dataset.dtype
    if dtype == np.uint8:
        return len(shape_of(dataset)) == 1 and len(dataset) > 0
    is_opaque = dtype.kind == "V" and not dtype.names
    return (is_opaque or h5py.check_vlen_dtype(dtype) == np.uint8) and bool(dataset.size == 1)
