"""Arrow arrays built from their buffers. `pyarrow.array` would import pandas, which costs more than a small job."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.jpeg import Bytes


def _offsets(lengths: Sequence[int] | np.ndarray) -> pa.Buffer:
    ends = np.cumsum(lengths, dtype=np.int64)
    if len(ends) and ends[-1] >= 2**31:
        raise BadEpisode("one column would take more than 2 GiB; use videos, or --resize")
    return pa.py_buffer(np.concatenate([[0], ends]).astype(np.int32))


def _blobs(kind: pa.DataType, values: Sequence[Bytes]) -> pa.Array:
    buffers = [None, _offsets([len(value) for value in values]), pa.py_buffer(b"".join(values))]
    return pa.Array.from_buffers(kind, len(values), buffers)


def texts(values: Sequence[str]) -> pa.Array:
    return _blobs(pa.string(), [value.encode(errors="backslashreplace") for value in values])


def lists(items: pa.Array, lengths: Sequence[int] | np.ndarray) -> pa.Array:
    return pa.Array.from_buffers(pa.list_(items.type), len(lengths), [None, _offsets(lengths)], children=[items])


def nested(values: np.ndarray) -> pa.Array:
    """Numbers, as lists of lists below the first axis."""
    flat = np.ascontiguousarray(values).ravel()
    data = np.packbits(flat, bitorder="little") if flat.dtype == bool else flat
    array = pa.Array.from_buffers(pa.from_numpy_dtype(flat.dtype), len(flat), [None, pa.py_buffer(data)])
    for size in reversed(values.shape[1:]):
        array = lists(array, np.full(len(array) // size, size))
    return array


def column(values: np.ndarray) -> pa.Array:
    """As lerobot wants it: one value a step is a scalar, and a vector has a fixed size."""
    if values.dtype == object:
        return texts(values.tolist())
    if values.shape[1:] in ((), (1,)):
        return nested(values.ravel())
    return (
        pa.FixedSizeListArray.from_arrays(nested(values.ravel()), values.shape[1])
        if values.ndim == 2
        else nested(values)
    )


def pictures(files: Sequence[Bytes]) -> pa.Array:
    return pa.StructArray.from_arrays(
        [_blobs(pa.binary(), files), pa.nulls(len(files), pa.string())], ["bytes", "path"]
    )


def to_numpy(chunks: pa.ChunkedArray) -> np.ndarray:
    """All numbers of a column, flat. Raises ValueError for anything but numbers in lists of one length."""
    return to_array(chunks).ravel()


def to_array(chunks: pa.ChunkedArray) -> np.ndarray:
    """All numbers of a column in their shape, rows first. Empty cells among floats are NaN."""
    array, shape = chunks.combine_chunks(), [len(chunks)]
    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    array = array.dictionary_decode() if isinstance(array, pa.DictionaryArray) else array
    if 0 < array.null_count < len(array):
        present = to_array(pa.chunked_array([array.drop_null()]))
        if present.dtype.kind != "f":
            raise ValueError("it holds empty values")
        values = np.full((len(array), *present.shape[1:]), np.nan, present.dtype)
        values[_flat_values(array.is_valid())] = present
        return values
    while isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray) and not array.null_count:
        items = _items(array)
        shape.append(len(items) // max(1, len(array)))
        array = items
    if array.null_count and pa.types.is_floating(array.type):
        array = array.fill_null(float("nan"))
    return _flat_values(array).reshape(shape)


def _items(array: pa.Array) -> pa.Array:
    """As `flatten`, which would import all of `pyarrow.compute`."""
    if isinstance(array, pa.FixedSizeListArray):
        return array.values.slice(array.offset * array.type.list_size, len(array) * array.type.list_size)
    offsets = _flat_values(array.offsets)
    if np.diff(offsets, 2).any():
        raise ValueError("its lists differ in length")
    return array.values.slice(offsets[0], offsets[-1] - offsets[0])


def _flat_values(array: pa.Array) -> np.ndarray:
    is_bool = pa.types.is_boolean(array.type)
    if array.null_count or not (is_bool or pa.types.is_integer(array.type) or pa.types.is_floating(array.type)):
        raise ValueError(f"it holds {'empty values' if array.null_count else array.type}")
    data = np.frombuffer(
        array.buffers()[1], np.uint8 if is_bool else str(array.type).replace("halffloat", "f2").replace("float", "f4")
    )
    values = np.unpackbits(data, bitorder="little").astype(bool) if is_bool else data
    return values[array.offset : array.offset + len(array)]
