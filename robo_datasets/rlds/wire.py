"""The protobuf wire format of `Example` and `TensorProto`.

The protobuf library copies every picture several times. Here a message is a list of chunks when
written, and a set of views when read, so pictures are never copied.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from robo_datasets.io.media.jpeg import Bytes

Chunks = list[Bytes]

BYTES, FLOATS, INTEGERS = 1, 2, 3  # field numbers in `Feature`
_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_TENSOR_TYPES = {
    "float32": 1, "float64": 2, "int32": 3, "uint8": 4, "int16": 5, "int8": 6, "string": 7,
    "int64": 9, "bool": 10, "uint16": 17, "float16": 19, "uint32": 22, "uint64": 23,
}  # fmt: skip
_ONE_BYTE = [bytes([value]) for value in range(128)]


def _varint(value: int) -> bytes:
    if value < 128:
        return _ONE_BYTE[value]
    if value < 1 << 21:  # as the sizes of images are, of which each record has several
        low, middle = value & 127 | 128, value >> 7
        return bytes((low, middle) if middle < 128 else (low, middle & 127 | 128, middle >> 7))
    digits = []
    while value > 127:
        digits.append(value & 127 | 128)
        value >>= 7
    return bytes([*digits, value])


def _head(number: int, size: int) -> bytes:
    """What precedes `size` bytes in field `number`, which is below 16."""
    return _ONE_BYTE[number << 3 | _DELIMITED] + _varint(size)


def _feature_head(key: str, kind: int, size: int) -> bytes:
    """What precedes a feature's list of values, which takes `size` bytes."""
    name, head = key.encode(), _head(kind, size)
    head = _head(1, len(name)) + name + _head(2, len(head) + size) + head
    return _head(1, len(head) + size) + head


def _feature(key: str, kind: int, values: Chunks) -> Chunks:
    return [_feature_head(key, kind, sum(map(len, values))), *values]


def bytes_feature(key: str, values: Iterable[Bytes]) -> Chunks:
    return _feature(key, BYTES, [chunk for value in values for chunk in (_head(1, len(value)), value)])


def text_feature(key: str, texts: Any) -> Chunks:
    """`texts` is one string, or an array of them in any shape."""
    return bytes_feature(key, [text.encode(errors="surrogateescape") for text in np.array(texts, object).ravel()])


def number_feature(key: str, values: np.ndarray) -> Chunks:
    if values.dtype.kind == "f":
        kind, packed = FLOATS, values.astype("<f4", copy=False).tobytes()
    else:
        unsigned = values.astype(np.int64).view(np.uint64).ravel()
        is_small = not (unsigned > 127).any()
        kind = INTEGERS
        packed = unsigned.astype(np.uint8).tobytes() if is_small else b"".join(map(_varint, unsigned.tolist()))
    return _feature(key, kind, [_head(1, len(packed)), packed] if packed else [])


@cache
def _type_and_shape(dtype: str, shape: tuple[int, ...]) -> bytes:
    dimensions = b"".join(_head(2, len(body)) + body for body in (b"\x08" + _varint(n) if n else b"" for n in shape))
    return b"\x08" + _varint(_TENSOR_TYPES[dtype]) + _head(2, len(dimensions)) + dimensions


def tensor_head(key: str, dtype: str, shape: tuple[int, ...], size: int) -> bytes:
    """All but the last `size` bytes of a feature that holds what `tf.io.serialize_tensor` gives.

    Those bytes are an array's memory, or the text of a scalar of dtype `string`.
    """
    tensor = _type_and_shape(dtype, shape)
    if size or dtype == "string":
        tensor += _head(8 if dtype == "string" else 4, size)
    value = _head(1, len(tensor) + size) + tensor
    return _feature_head(key, BYTES, len(value) + size) + value


def example(features: Chunks) -> Chunks:
    return [_head(1, sum(map(len, features))), *features]


def _read_varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, at + index + 1
    raise ValueError("a number runs past its end")


def _fields(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Number and bytes of each field of a message."""
    at = 0
    while at < len(data):
        tag, start = _read_varint(data, at)
        if tag & 7 == _DELIMITED:
            size, start = _read_varint(data, start)
            at = start + size
        elif tag & 7 == _VARINT:
            at = _read_varint(data, start)[1]
        elif tag & 7 in (_FIXED32, _FIXED64):
            at = start + (4 if tag & 7 == _FIXED32 else 8)
        else:
            raise ValueError(f"unknown wire type {tag & 7}")
        if at > len(data):
            raise ValueError("a field runs past its end")
        yield tag >> 3, data[start:at]


def _unpack_varints(packed: Bytes) -> np.ndarray:
    digits = np.frombuffer(packed, np.uint8)
    ends = np.flatnonzero(digits < 128)
    if len(ends) == len(digits):
        return digits.astype(np.int64)
    lengths = np.diff(ends, prepend=-1)
    if digits[-1] > 127 or lengths.max() > 10:
        raise ValueError("a number runs past its end")
    values = digits[ends].astype(np.uint64)
    for back in range(1, lengths.max()):
        longer = lengths > back
        values[longer] = values[longer] << np.uint64(7) | digits[ends[longer] - back] & 127
    return values.view(np.int64)


@dataclass(frozen=True)
class Feature:
    """One feature's values, still in wire format."""

    kind: int | None  # None: the feature has no list at all
    data: memoryview

    def as_it_is(self, key: str) -> Chunks:
        """The feature's chunks, to be written unchanged into another record."""
        return _feature(key, self.kind or BYTES, [self.data])

    def strings(self) -> list[memoryview]:
        return self._values(BYTES)

    def texts(self) -> list[str]:
        return [str(value, "utf-8", "surrogateescape") for value in self.strings()]

    def floats(self) -> np.ndarray:
        return np.frombuffer(b"".join(self._values(FLOATS)), "<f4")

    def integers(self) -> np.ndarray:
        return _unpack_varints(b"".join(self._values(INTEGERS)))

    def _values(self, kind: int) -> list[memoryview]:
        if self.kind not in (kind, None):
            names = {BYTES: "bytes", FLOATS: "floats", INTEGERS: "integers"}
            raise ValueError(f"holds {names.get(self.kind or 0, 'unknown values')}; expected {names[kind]}")
        return [value for number, value in _fields(self.data) if number == 1]


def parse_features(data: memoryview) -> dict[str, Feature]:
    """The features in what `example` wraps. Raises ValueError on anything else."""
    features, empty = {}, memoryview(b"")
    for _, entry in _fields(data):
        parts = dict(_fields(entry))
        kind, values = next(_fields(parts.get(2, empty)), (None, empty))
        features[str(parts.get(1, empty), "utf-8")] = Feature(kind, values)
    return features


def parse_example(record: memoryview) -> dict[str, Feature]:
    return {key: value for _, features in _fields(record) for key, value in parse_features(features).items()}
