"""The codecs that are run, each held to the size that the array declares for a chunk.

zarr inflates a chunk whole before it looks at its size. So it is given a description in which `Bounded` stands for
each codec that could make more of a chunk than that.
"""

import asyncio
import math
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import imagecodecs
import numcodecs
import numpy as np
from numcodecs.compat import ensure_contiguous_ndarray
from zarr.abc.codec import BytesBytesCodec
from zarr.core.array_spec import ArraySpec
from zarr.core.buffer import Buffer
from zarr.registry import register_codec

from robo_datasets.errors import BadEpisode
from robo_datasets.io import inflate
from robo_datasets.io.limits import MAX_COLUMN_BYTES, MAX_TEXT_BYTES

Settings = Mapping[str, Any]

_COMPRESSORS = {"blosc", "zstd", "lz4", "gzip", "zlib", "bz2", "lzma"}
_PICTURES = {"imagecodecs_jpegxl", "imagecodecs_jpeg2k", "imagecodecs_jpeg", "imagecodecs_png", "imagecodecs_webp"}
_CHECKSUMS = {"crc32", "crc32c", "adler32", "fletcher32"}
_FILTERS = {"shuffle", "delta", "bitround", "quantize", "packbits", "fixedscaleoffset", "astype"}
_TEXTS, _FILES, _SHARDS = "vlen-utf8", "vlen-bytes", "sharding_indexed"
# Any other may run code from the file, as `pickle` does.
_ADMITTED = _COMPRESSORS | _PICTURES | _CHECKSUMS | _FILTERS | {_TEXTS, _FILES, _SHARDS, "bytes", "transpose"}

_BOUNDED, _COUNT_OF_TEXTS = "robo_datasets.bounded", "count of texts"
_TYPE_SETTINGS = ("dtype", "astype", "encode_dtype", "decode_dtype")
_BYTES_A_TEXT = 1024  # a chunk of texts declares no size, and may have this much a step beyond the limit of one text
_BYTES_A_FILE = 2**21  # likewise, for a chunk of picture files
_BYTES_AN_INDEX_ENTRY = 16  # in a shard
_JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def admit(description: Settings) -> None:
    """Raises BadEpisode, with the words that follow the array's name, for a codec that is not run."""
    stages = list(_every_stage(description))
    names = {_name(stage) for stage in stages}
    if unknown := sorted(names - _ADMITTED):
        raise BadEpisode(f"needs the codec {unknown[0]!r:.40}, which is not run. Save it again with Blosc")
    if any(dtype.kind not in "biuf" for stage in stages for dtype in _types_in(stage)):
        raise BadEpisode("has a filter to or from another type than numbers, which is not run. Save it without")
    if of_pictures := names & _PICTURES:
        from imagecodecs.numcodecs import register_codecs

        register_codecs(of_pictures, verbose=False)


def bounded(description: Settings, chunk: Sequence[int], itemsize: int) -> tuple[dict[str, Any], int]:
    """The description with its codecs bounded, and the most bytes that a stored chunk can have."""
    if description["zarr_format"] == 3:
        stages, size = _bounded_stages(description["codecs"], chunk, itemsize)
        return {**description, "codecs": stages}, size

    cells, filters = math.prod(chunk), list[Settings]()
    size = cells * itemsize
    for stage in filter(None, [*(description.get("filters") or ()), description.get("compressor")]):
        if _name(stage) in (_TEXTS, _FILES):
            filters += [stage, {"id": _BOUNDED, "codec": {"id": _COUNT_OF_TEXTS}, "limit": cells}]
        else:
            filters.append({"id": _BOUNDED, "codec": stage, "limit": size})
        size = _largest_encoded(stage, size, cells)
    return {**description, "filters": filters or None, "compressor": None}, size


def _bounded_stages(stages: Sequence[Settings], chunk: Sequence[int], itemsize: int) -> tuple[list[Settings], int]:
    """As `bounded`, for version 3, whose codecs are listed in the order of writing and may be nested in shards."""

    def stand_in(codec: Settings, limit: int) -> Settings:
        return {"name": _BOUNDED, "configuration": {"codec": codec, "limit": limit}}

    cells, found = math.prod(chunk), list[Settings]()
    size = cells * itemsize
    for stage in stages:
        name, settings = _name(stage), stage.get("configuration", {})
        if name == _SHARDS:
            inner_chunk = settings["chunk_shape"]
            inner, inner_size = _bounded_stages(settings["codecs"], inner_chunk, size // cells)
            if any(_name(one) not in {"bytes", *_CHECKSUMS} for one in settings.get("index_codecs", ())):
                raise ValueError("the index of its shards is compressed")
            found.append({**stage, "configuration": {**settings, "codecs": inner}})
            size = (cells // math.prod(inner_chunk) + 1) * (inner_size + _BYTES_AN_INDEX_ENTRY)
        elif name in _COMPRESSORS:
            found.append(stand_in({**settings, "id": name}, size))
        elif name in (_TEXTS, _FILES):
            found += [stage, stand_in({"id": _COUNT_OF_TEXTS}, cells)]
        elif name in _PICTURES:
            raise ValueError(f"{name} is read in zarr's version 2 only")
        else:
            found.append(stage)
        size = _largest_encoded(stage, size, cells)
    return found, size


def _every_stage(description: Settings) -> Iterator[Settings]:
    stated = [description.get("compressor"), *(description.get("filters") or ()), *description.get("codecs", ())]
    for stage in filter(None, [*stated, *description.get("index_codecs", ())]):
        yield stage
        if _name(stage) == _SHARDS:
            yield from _every_stage(stage["configuration"])


def _name(stage: Settings) -> str:
    """A codec's name, which version 2 has under `id` and version 3 under `name`. Both together name no codec."""
    return " and ".join(str(stage[key]).removeprefix("numcodecs.") for key in ("id", "name") if key in stage)


def _types_in(stage: Settings) -> list[np.dtype[Any]]:
    settings = {**stage, **stage.get("configuration", {})}
    return [np.dtype(settings[key]) for key in _TYPE_SETTINGS if settings.get(key)]


def _largest_encoded(stage: Settings, size: int, cells: int) -> int:
    """The most that a codec makes of a chunk of this size when it writes."""
    name = _name(stage)
    if name in (_TEXTS, _FILES):
        size = MAX_TEXT_BYTES + cells * (_BYTES_A_TEXT if name == _TEXTS else _BYTES_A_FILE)
    elif name in _PICTURES:
        size = inflate.largest_compressed(4 * size)  # noise at the best quality is larger than its pixels
    elif name in _COMPRESSORS | _CHECKSUMS | {"packbits"}:
        size = inflate.largest_compressed(size)
    widened = [cells * dtype.itemsize for dtype in _types_in(stage)]
    return min(max([size, *widened]), MAX_COLUMN_BYTES)


class Bounded:
    """A codec of numcodecs that stands for another, and raises ValueError where that would give over `limit` bytes."""

    codec_id = _BOUNDED

    def __init__(self, codec: Settings, limit: int) -> None:
        self._settings, self._limit = codec, limit
        self._codec: Any = None if codec["id"] == _COUNT_OF_TEXTS else numcodecs.get_codec(dict(codec))

    @classmethod
    def from_config(cls, config: Settings) -> Self:
        return cls(config["codec"], config["limit"])

    def get_config(self) -> dict[str, Any]:
        return {"id": _BOUNDED, "codec": self._settings, "limit": self._limit}

    def encode(self, buf: Any) -> Any:
        raise NotImplementedError("buffers are only read")

    def decode(self, buf: Any, out: None = None) -> Any:
        name, limit, codec = self._settings["id"], self._limit, self._codec
        data = ensure_contiguous_ndarray(buf).view(np.uint8).data
        if name == _COUNT_OF_TEXTS:  # for which the codec of texts makes room before it reads any
            if (count := struct.unpack_from("<I", data)[0]) != limit:
                raise ValueError(f"it holds {count:,} texts, where {limit:,} are declared")
            return buf
        if name == "zlib":
            return inflate.from_zlib(data, limit)
        if name == "gzip":
            return inflate.from_gzip(data, limit)
        if name == "bz2":
            return inflate.from_bz2(data, limit)
        if name == "lzma":
            return inflate.from_lzma(data, limit, codec.format, codec.filters)

        inflate.require_within(_stated_size(name, codec, data), limit)
        if name == "zstd":  # whose frames need not state their size
            return imagecodecs.zstd_decode(data, out=np.empty(limit, np.uint8).data)
        if name in _PICTURES:
            return codec.decode(data, out=np.empty(limit, np.uint8).data)
        decoded = codec.decode(buf)
        inflate.require_within(memoryview(decoded).nbytes, limit)
        return decoded


def _stated_size(name: str, codec: Any, data: memoryview) -> int:
    """The bytes that a header promises, for the decoders that take that much memory whatever room they are given."""
    if name == "blosc":
        return int(struct.unpack_from("<I", data, 4)[0])
    if name == "lz4":
        return int(struct.unpack_from("<I", data)[0])
    if name == "imagecodecs_jpeg":
        return _samples_of_jpeg((codec.header or b"") + bytes(data))
    if name == "imagecodecs_jpeg2k":
        return max(_samples_of_jpeg2k(bytes(data)), default=0)
    return 0


def _samples_of_jpeg(data: bytes) -> int:
    marker_pattern, place = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])"), 0
    while marker := marker_pattern.search(data, place):
        if marker[1][0] in _JPEG_FRAME_MARKERS:
            return math.prod(struct.unpack_from(">3xHHB", data, marker.end()))
        place = marker.end() + struct.unpack_from(">H", data, marker.end())[0]
    return 0


def _samples_of_jpeg2k(data: bytes) -> Iterator[int]:
    """The samples of each code stream. Pixels may hold its markers by chance, but not a header of the right length."""
    for header in re.finditer(rb"\xff\x4f\xff\x51(?=(.{38}))", data, re.DOTALL):
        length, right, bottom, left, top, channels = struct.unpack(">H2xIIII16xH", header[1])
        if length == 38 + 3 * channels:
            yield (right - left) * (bottom - top) * channels


@dataclass(frozen=True)
class _BoundedInVersion3(BytesBytesCodec):
    bounded: Bounded
    is_fixed_size = False

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return cls(Bounded.from_config(data["configuration"]))

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> Buffer:
        decoded = await asyncio.to_thread(self.bounded.decode, chunk_data.as_numpy_array())
        return chunk_spec.prototype.buffer.from_bytes(decoded)

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> int:
        raise NotImplementedError("it has no fixed size")


numcodecs.register_codec(Bounded)
register_codec(_BOUNDED, _BoundedInVersion3)
