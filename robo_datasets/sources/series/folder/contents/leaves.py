"""The values at the ends of a nested file, as NumPy arrays."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import chain
from typing import Any

import numpy as np

from robo_datasets.errors import BadEpisode
from robo_datasets.io.limits import MAX_NESTING, check_column_size
from robo_datasets.io.media.jpeg import is_jpeg
from robo_datasets.io.media.png import is_png
from robo_datasets.sources.series.folder.contents.stored import Array

ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d([.,]\d+)?)? ?(Z|[+-]\d\d(:?\d\d)?)?")
OBJECT = np.dtype(object)

_SMALLEST_PICTURE_FILE = 60
_LARGE_GRID, _LARGE_VECTOR = 1024, 16384
_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_QUOTED_NUMBER = re.compile(r"-?[0-9]++(\.[0-9]++)?([eE][-+]?[0-9]++)?")
_QUOTED_STAMP = re.compile(r"1[0-9]{15}([0-9]{3})?")  # microseconds or nanoseconds, which JavaScript would round
_RAGGED = "holds lists of different lengths"


@dataclass(frozen=True)
class Fault:
    """Stands in for a value that cannot be read, so that the rest of its file still can."""

    cause: str


def is_large(shape: tuple[int, ...]) -> bool:
    """Whether one step's value is a picture or the like, of which an episode's may not fit in memory."""
    return math.prod(shape) >= (_LARGE_GRID if len(shape) > 1 else _LARGE_VECTOR)


def is_empty(leaf: Any) -> bool:
    if isinstance(leaf, np.ndarray | Array):
        return 0 in leaf.shape
    return leaf is None or (isinstance(leaf, list | tuple | bytes) and not leaf)


def picture_file(leaf: Any) -> bytes | None:
    """The JPEG or PNG file that a value is: bytes, the array of `cv2.imencode`, or a string of Python 2."""
    if isinstance(leaf, np.ndarray) and leaf.dtype == np.uint8 and leaf.shape[1:] in ((), (1,)):
        leaf = leaf.tobytes()
    elif isinstance(leaf, str) and leaf.startswith(("\xff\xd8\xff", "\x89PNG")):
        leaf = leaf.encode("latin1", "replace")
    if not isinstance(leaf, bytes) or len(leaf) < _SMALLEST_PICTURE_FILE:
        return None
    return bytes(leaf) if is_png(leaf) or (is_jpeg(leaf) and leaf[2] == 0xFF) else None


def seconds(time: datetime | timedelta | str) -> float:
    """Seconds since 1970. A time without a zone counts as UTC, so that every machine reads the same."""
    if isinstance(time, timedelta):
        return time.total_seconds()
    if isinstance(time, str):
        time = datetime.fromisoformat(time)
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()


def plain_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type that `plain` gives."""
    if dtype.kind in "SUO":
        return OBJECT
    if dtype.kind in "Mm":
        return np.dtype(np.float64)
    if dtype.kind not in "biuf":
        raise BadEpisode(f"holds values of type {dtype}; expected numbers or text")
    return dtype.newbyteorder("=")


def plain(values: np.ndarray) -> np.ndarray:
    """Numbers in this machine's byte order, times as seconds, and texts as objects."""
    if values.dtype.kind in "SUO":
        return as_array(values.tolist() if values.size else [])
    if values.dtype.kind in "Mm":
        zero = np.datetime64(0, "s") if values.dtype.kind == "M" else np.timedelta64(0, "s")
        try:
            return np.asarray((values - zero) / np.timedelta64(1, "s"))
        except (TypeError, OverflowError):
            raise BadEpisode(f"holds times of type {values.dtype}, which cannot be given in seconds") from None
    return values.astype(plain_dtype(values.dtype), copy=False)


def as_array(leaf: Any, depth: int = 0) -> np.ndarray:
    """Numbers or texts, in lists of equal lengths. `np.array` would turn numbers beside a text into texts."""
    if isinstance(leaf, Fault):
        raise BadEpisode(leaf.cause)
    if isinstance(leaf, Array):
        return leaf.read()
    if isinstance(leaf, np.ndarray) and (leaf.dtype != object or not leaf.ndim):
        return plain(leaf)
    shape = _shape_of_lists(leaf, depth)
    items = [leaf]
    for size in shape:
        if not all(issubclass(kind, list | tuple | np.ndarray) for kind in set(map(type, items))):
            raise BadEpisode("holds single values beside lists")
        try:
            if set(map(len, items)) != {size}:
                raise BadEpisode(_RAGGED)
        except TypeError:  # an array without axes has no length
            raise BadEpisode(_RAGGED) from None
        items = list(chain.from_iterable(items))
    values = _flat(items, depth + len(shape))
    return values.reshape(*shape, *values.shape[1:]) if shape else values[0, ...]


def _shape_of_lists(leaf: Any, depth: int) -> list[int]:
    """The shape that the first item at each level has."""
    shape: list[int] = []
    while isinstance(leaf, list | tuple) or (isinstance(leaf, np.ndarray) and leaf.dtype == object and leaf.ndim):
        shape.append(len(leaf))
        if depth + len(shape) >= MAX_NESTING:
            raise BadEpisode(f"is nested more than {MAX_NESTING} levels deep")
        leaf = leaf[0] if len(leaf) else None
    return shape


def _flat(items: list[Any], depth: int) -> np.ndarray:
    kinds = set(map(type, items))
    if all(issubclass(kind, _NUMBERS) for kind in kinds):
        return _numbers(items, kinds)
    if all(issubclass(kind, str | bytes) for kind in kinds):
        return from_texts([_text(item) for item in items])
    if kinds <= {datetime, timedelta}:
        return np.array([seconds(item) for item in items])
    if kinds == {date}:
        return np.array([str(item) for item in items], object)
    if np.ndarray in kinds and not any(isinstance(item, np.ndarray) and item.dtype == object for item in items):
        first = as_array(items[0], depth)
        check_column_size("it", first.nbytes * len(items))
        arrays = []
        for item in items:
            arrays.append(array := as_array(item, depth + 1))
            if array.shape != first.shape or (array.dtype == object) != (first.dtype == object):
                raise BadEpisode(_RAGGED)
        return np.stack(arrays)
    names = sorted({"null" if kind is type(None) else kind.__name__ for kind in kinds})
    raise BadEpisode(f"holds {' and '.join(names)} values; expected only numbers or only texts")


def _numbers(items: list[Any], kinds: set[type]) -> np.ndarray:
    if kinds == {int}:
        return whole_numbers(items)
    values = np.array(items)
    if values.dtype == object:
        raise BadEpisode("holds a whole number of more than 64 bits")
    return values


def whole_numbers(numbers: list[int]) -> np.ndarray:
    """Keeps every digit. NumPy alone makes floats of a mix of small numbers and those from 2**63."""
    try:
        return np.array(numbers, np.int64)
    except OverflowError:
        if min(numbers) < 0 or max(numbers) >= 2**64:
            raise BadEpisode("holds a whole number of more than 64 bits") from None
        return np.array(numbers, np.uint64)


def _text(item: str | bytes) -> str:
    try:
        return item.decode() if isinstance(item, bytes) else str(item)
    except UnicodeDecodeError:
        raise BadEpisode("holds bytes that are neither text nor a JPEG or PNG file") from None


def from_texts(texts: list[str]) -> np.ndarray:
    """ISO times become seconds, and fractions or time stamps in quotes numbers. Other digits may be names."""
    if texts and all(map(_QUOTED_STAMP.fullmatch, texts)):
        return whole_numbers(list(map(int, texts)))
    if len(texts) > 1 and all(map(_QUOTED_NUMBER.fullmatch, texts)) and any("." in text for text in texts):
        return np.array(list(map(float, texts)))
    if texts and all(map(ISO_TIME.fullmatch, texts)):
        try:
            return np.array([seconds(text) for text in texts])
        except ValueError as error:
            raise BadEpisode(f"holds a time that does not exist ({error})") from None
    return np.array(texts, object)
