"""From an RLDS record to columns, cameras and metadata."""

import math
import zlib
from functools import partial
from typing import Any

import numpy as np

from robo_datasets.core.fields import ANY, TEXT, Field
from robo_datasets.errors import BadEpisode
from robo_datasets.io.limits import check_column_size
from robo_datasets.io.media.camera import Camera, sniff
from robo_datasets.io.media.loaders import Mapped
from robo_datasets.io.media.spans import Held
from robo_datasets.io.media.tensors import channels_last
from robo_datasets.rlds.schema import METADATA, STEPS, Schema
from robo_datasets.rlds.wire import Feature, parse_example

Decoded = tuple[dict[str, np.ndarray], dict[str, Camera], dict[str, Any]]  # columns, cameras, metadata


def decode_record(record: memoryview, schema: Schema, warnings: set[str] | None = None) -> Decoded:
    try:
        features = parse_example(record)
    except ValueError as error:
        raise BadEpisode(f"the record is not a TensorFlow Example ({error})") from None
    columns, cameras, metadata, absent = {}, {}, {}, {}
    for path, field in ({STEPS + key: field for key, field in schema.steps.items()} | dict(schema.episode)).items():
        feature = features.get(f"{path}/ragged_flat_values" if field.encoding == "ragged" else path)
        if feature is None and path in schema.optional:
            absent[path] = field
            continue
        try:
            if feature is None:
                raise ValueError("is missing from the record, though features.json lists it")
            if path in schema.episode:
                metadata[path.removeprefix(METADATA)] = _episode_value(feature, field)
            elif field.is_camera:
                camera = _camera(path, feature, field)
                if path in schema.channel_first:
                    camera = camera.converted(channels_last, camera.frame_shape)
                cameras[path.removeprefix(STEPS)] = camera
            else:
                columns[path.removeprefix(STEPS)] = decode_column(feature, field)
        except ValueError as error:
            raise BadEpisode(f"{path} {error}") from None
    length = max([0, *map(len, columns.values()), *map(len, cameras.values())])
    for path, field in absent.items():
        value = _stand_in(field)
        if path in schema.episode:
            metadata[path.removeprefix(METADATA)] = value.tolist() if field.dtype == TEXT else value[()]
        elif field.is_camera:
            cameras[path.removeprefix(STEPS)] = Camera.of(path, "raw", value.shape, [value] * length, field.dtype)
        else:
            columns[path.removeprefix(STEPS)] = np.repeat(value[None], length, axis=0)
        if warnings is not None:
            warnings.add(f"the optional {path} is absent, and has TFDS's stand-in: the lowest value of its type")
    return columns, cameras, metadata


def _stand_in(field: Field) -> np.ndarray:
    """What TFDS gives for an optional value that is absent."""
    shape = tuple(max(size, 0) for size in field.shape)
    if field.dtype == TEXT:
        return np.full(shape, "", object)
    check_column_size("an optional value", _size(field))
    if field.dtype == "bool":
        return np.zeros(shape, bool)
    limits = np.finfo(field.dtype) if field.dtype.startswith("float") else np.iinfo(field.dtype)
    return np.full(shape, limits.min, field.dtype)


def _values(feature: Feature, field: Field) -> np.ndarray:
    """All of a feature's values, flat."""
    if field.dtype == TEXT:
        return np.array(feature.texts(), object)
    if field.encoding in ("bytes", "zlib"):
        blobs = feature.strings()
        check_column_size("a tensor", len(blobs) * _size(field))
        return np.frombuffer(b"".join(_tensor_bytes(blob, field) for blob in blobs), field.dtype)
    with np.errstate(all="ignore"):
        return (feature.floats() if np.dtype(field.dtype).kind == "f" else feature.integers()).astype(field.dtype)


def _size(field: Field) -> int:
    return abs(math.prod(field.shape)) * np.dtype(field.dtype).itemsize


def _tensor_bytes(blob: memoryview, field: Field) -> bytes | memoryview:
    size, is_fixed = _size(field), ANY not in field.shape
    data: bytes | memoryview = blob
    if field.encoding == "zlib":
        inflater = zlib.decompressobj()
        try:
            data = inflater.decompress(blob, size + 1 if is_fixed else 1 << 28)
        except zlib.error as error:
            raise ValueError(f"cannot be decompressed ({error})") from None
        if not inflater.eof:
            raise ValueError(f"is cut short, or decompresses to more than a {field}")
    if is_fixed and len(data) != size:
        raise ValueError(f"holds a tensor of {len(data)} bytes; expected {size}, for {field}")
    return data


def decode_column(feature: Feature, field: Field) -> np.ndarray:
    values = _values(feature, field)
    if len(values) % math.prod(field.shape):
        raise ValueError(f"holds {len(values)} values, which is not a whole number of steps of {field}")
    return values.reshape(-1, *field.shape)


def _episode_value(feature: Feature, field: Field) -> Any:
    values = _values(feature, field)
    try:
        shaped = values.reshape(field.shape)
    except ValueError:
        raise ValueError(f"holds {len(values)} values; expected {field}") from None
    return shaped.tolist() if field.dtype == TEXT else shaped[()]


def _camera(name: str, feature: Feature, field: Field) -> Camera:
    height, width, channels = field.shape
    if not field.encoding:
        return Camera.of(name, "raw", (height, width, channels), list(decode_column(feature, field)), field.dtype)
    blobs = feature.strings()
    if not blobs:
        raise ValueError("has no steps")
    if field.encoding in ("bytes", "zlib"):
        tensors = Mapped(name, Held(blobs), partial(_tensor, field))
        return Camera(name, "raw", (height, width, channels), range(len(blobs)), tensors, field.dtype)
    # TFDS stores picture files unchecked, so their own header counts, not the declared format.
    encoding, found, dtype = sniff(name, blobs[0])
    height, width = found[0] if height == ANY else height, found[1] if width == ANY else width
    if field.dtype != "float32":
        return Camera.of(name, encoding, (height, width, channels), blobs, field.dtype)
    stored = Camera.of(name, encoding, (height, width, 4), blobs, dtype)  # a float's four bytes, as RGBA
    return stored.converted(_as_floats, (height, width, 1), "float32")


def _tensor(field: Field, blob: memoryview) -> np.ndarray:
    return np.frombuffer(_tensor_bytes(blob, field), field.dtype).reshape(field.shape)


def _as_floats(pixels: np.ndarray) -> np.ndarray:
    return pixels.view(np.float32)
