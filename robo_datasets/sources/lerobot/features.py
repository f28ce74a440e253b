"""How each feature is really stored, from `meta/info.json` and a look at a few episodes."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import av
import numpy as np
import pyarrow as pa

from robo_datasets.core.fields import TEXT, Field
from robo_datasets.core.labels import BOOKKEEPING, LANGUAGE_COLUMNS
from robo_datasets.errors import BadEpisode, ConversionError
from robo_datasets.io.arrow import to_array
from robo_datasets.io.lerobot import INFO_FILE, LeRobotFolder, details_of, is_depth, open_parquet, whole_number
from robo_datasets.io.limits import MAX_COLUMN_BYTES, MAX_FRAME_PIXELS
from robo_datasets.io.media.facts import VideoHeader
from robo_datasets.io.media.reformat import Reformatter
from robo_datasets.io.media.tensors import frame_shape_of_tensor, is_channel_first
from robo_datasets.io.media.video_opening import open_video
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.sources.lerobot import pictures, rows
from robo_datasets.sources.lerobot.listing import Listing, Stretch

_FILES_LOOKED_AT, _ROWS_LOOKED_AT = 5, 1000
_WIDE = 4096  # values a step. Of such a column, one row is looked at
_MOST_TINT = 16  # of 255
# A depth video has lerobot's 12-bit codes. A grey video has 8-bit depth in three equal channels, and a packed video
# has depth in the bytes of its colours.
VideoStorage = Literal["video", "depth video", "grey video", "packed video"]


@dataclass(frozen=True)
class Form:
    field: Field
    storage: Literal["column", "language", "files", "tensor", "channel-first tensor", VideoStorage]
    codec: str | None = None  # of a video
    pixel_format: str = "rgb24"  # in which a video's frames are taken

    @property
    def is_video(self) -> bool:
        return self.storage.endswith("video")


class Features:
    """`forms` has the readable features, `left_out` why the others are not, and `stretches` the videos' places."""

    def __init__(self, folder: LeRobotFolder, listing: Listing) -> None:
        self._folder, self._declared = folder, folder.features
        self._shapes = {key: self._declared_shape(key, feature) for key, feature in self._declared.items()}
        self.forms: dict[str, Form] = {}
        self.left_out: dict[str, str] = {}
        self.stretches: dict[str, list[Stretch | str]] = {}
        self.disagreements: list[str] = []
        samples = list(self._samples(_spread(list(dict.fromkeys(one.file for one in listing.episodes)))))
        for key in dict.fromkeys([*self._declared, *(key for sample in samples for key in sample)]):
            if key not in BOOKKEEPING and not key.startswith("__index_level_"):
                self._settle(key, listing, samples)
        for key in listing.cameras_with_files:
            if key not in self._declared and key not in self.forms:
                self.left_out[key] = f"it has videos, and {INFO_FILE} does not declare it"

    def _declared_shape(self, key: str, feature: Mapping[str, Any]) -> tuple[int, ...] | None:
        given = feature.get("shape")
        given = given if isinstance(given, list) else [given]
        sizes = [size for size in given if isinstance(size, int | float) and size > 0]
        is_camera = feature.get("dtype") in ("video", "image")
        limit = 4 * MAX_FRAME_PIXELS if is_camera else MAX_COLUMN_BYTES // 8
        if math.prod(min(size, limit + 1) for size in sizes) > limit:
            raise ConversionError(
                f"{self._folder.path / INFO_FILE}: {key} has the shape {given!r:.80}; "
                f"the limit is {limit} values per step. Fix it"
            )
        shape = tuple(whole_number(size) or 0 for size in given)
        return (shape or (1,)) if all(shape) else None

    def _samples(self, files: list[str]) -> Iterator[dict[str, pa.ChunkedArray]]:
        """The first rows of each file that can be read."""
        for name in files:
            with suppress(ValueError, OSError), open_parquet(self._folder.path / name) as parquet:
                schema, sample = parquet.schema_arrow, dict[str, pa.ChunkedArray]()
                wide = [one.name for one in schema if self._is_wide(one)]
                narrow = [key for key in schema.names if key not in wide]
                for keys, count in ((narrow, _ROWS_LOOKED_AT), (wide, 1)):
                    batches = parquet.iter_batches(count, columns=keys, use_threads=False) if keys else iter(())
                    if (batch := next(batches, None)) is not None:
                        sample |= {key: pa.chunked_array([batch.column(key)]) for key in keys}
                if sample:
                    yield sample

    def _is_wide(self, column: pa.Field) -> bool:
        holds_files = pa.types.is_struct(column.type) or pa.types.is_binary(column.type)
        return holds_files or math.prod(self._shapes.get(column.name) or ()) > _WIDE

    def _settle(self, key: str, listing: Listing, samples: list[dict[str, pa.ChunkedArray]]) -> None:
        feature = self._declared.get(key, {})
        declared = self._declared_form(key, feature)
        is_column = any(key in sample for sample in samples)
        may_be_video = feature.get("dtype") == "video" or (feature.get("dtype") == "image" and not is_column)
        if may_be_video and (stretches := listing.stretches(key)):
            self.stretches[key] = stretches
            files = list(dict.fromkeys(one.file for one in stretches if isinstance(one, Stretch)))
            found: list[Form | str] = list(self._video_forms(key, feature, _spread(files)))
        elif feature.get("dtype") == "video" and not is_column:
            found = [f"{INFO_FILE} declares it, and it has no video files"]
        else:
            absent = f"{INFO_FILE} declares it, and the data files lack it" if feature else "most data files lack it"
            found = [
                self._column_form(key, feature, declared, sample[key]) if key in sample else absent
                for sample in samples
            ]
        votes = Counter(found or [declared or f"{INFO_FILE} does not describe it, and none of its files can be read"])
        form = max(votes, key=lambda one: (votes[one], isinstance(one, Form), _agree(one, declared)))
        if isinstance(form, str):
            self.left_out[key] = form
            return
        self.forms[key] = form
        stated = f"{feature.get('dtype')} of shape {feature.get('shape')}"
        if key not in self._declared:
            self.disagreements.append(f"{INFO_FILE} does not declare {key}, which the data has as {form.field}")
        elif not _agree(form, declared):
            self.disagreements.append(f"{INFO_FILE} declares {key} as {stated:.80}; the data's {form.field} is used")

    def _declared_form(self, key: str, feature: Mapping[str, Any]) -> Form | None:
        dtype, shape = feature.get("dtype"), self._shapes.get(key)
        if dtype == "language" or (dtype == "string" and key in LANGUAGE_COLUMNS):
            return Form(Field(TEXT), "language")
        if dtype == "string":
            return Form(Field(TEXT), "column")
        if shape is None or not isinstance(dtype, str):
            return None
        if dtype in ("video", "image"):
            if not (frame := _frame_shape(shape)):
                return None
            if dtype == "video":
                return _coded_depth(feature, frame[:2]) if is_depth(feature) else _colour(frame[:2], None)
            return Form(
                Field("uint16" if is_depth(feature) and frame[2] == 1 else "uint8", frame, True, "png"), "files"
            )
        is_number = dtype in np.sctypeDict and np.dtype(dtype).kind in "biuf"
        return _numbers_form(key, np.dtype(dtype).name, shape) if is_number else None

    def _video_forms(self, key: str, feature: Mapping[str, Any], files: Sequence[str]) -> Iterator[Form]:
        for file in files:
            with suppress(BadEpisode, OSError):
                header = VideoHeader.of(self._folder.path / file)
                if header.has_sound:
                    self.left_out[f"the sound of {key}"] = "no output holds sound"
                yield _video_form(feature, self._folder.path / file, header)

    def _column_form(
        self, key: str, feature: Mapping[str, Any], declared: Form | None, cells: pa.ChunkedArray
    ) -> Form | str:
        if declared and declared.storage == "language":
            return declared
        if pictures.holds_files(cells.type, feature):
            try:
                stated_field = declared.field if declared else None
                return Form(pictures.field_of(self._folder.path, key, cells, stated_field), "files")
            except BadEpisode as error:
                return str(error).removeprefix(f"{key}: ")
        if cells.null_count == len(cells):
            return "its cells are empty"
        try:
            values = to_array(cells)
        except ValueError as error:
            with suppress(ValueError):
                rows.texts(cells)
                return Form(Field(TEXT), "column")
            return f"{error}, and only numbers of one shape, texts and images can be carried"
        if not values.size:
            return "its cells are empty"
        shape, dtype, stated = values.shape[1:] or (1,), values.dtype.name, self._shapes.get(key)
        if stated and math.prod(stated) == math.prod(shape) and (len(shape) == 1 or math.prod(shape) == 1):
            shape = stated
        if declared and declared.field.dtype != TEXT and _holds(declared.field.dtype, values):
            dtype = declared.field.dtype
        return _numbers_form(key, dtype, shape)


def _holds(dtype: str, values: np.ndarray) -> bool:
    """Whether the declared type is as good as the stored one. Lists of pixels are often stored wider."""
    is_pixels = dtype == "uint8" and values.ndim > 2 and np.array_equal(values.astype(dtype), values)
    return is_pixels or (np.dtype(dtype).kind == values.dtype.kind and np.can_cast(values.dtype, dtype))


def _spread(files: list[str]) -> list[str]:
    count = min(len(files), _FILES_LOOKED_AT)
    return [files[index * (len(files) - 1) // max(1, count - 1)] for index in range(count)]


def _agree(found: Form | str, declared: Form | None) -> bool:
    if not isinstance(found, Form) or declared is None:
        return False
    is_depth_in_files = found.storage == declared.storage == "files" and found.field.dtype != "uint8"
    if is_depth_in_files and declared.field.dtype != "uint8":  # only the files say of what type
        return found.field.shape == declared.field.shape
    return found.field == declared.field


def _frame_shape(shape: tuple[int, ...]) -> tuple[int, int, int] | None:
    if len(shape) not in (2, 3):
        return None
    height, width, channels = (*shape, 1)[:3]
    return (width, channels, height) if channels > 4 else (height, width, channels)


def _colour(size: tuple[int, int], codec: str | None) -> Form:
    return Form(Field("uint8", (*size, 3), True, "jpeg"), "video", codec)


def _coded_depth(feature: Mapping[str, Any], size: tuple[int, int]) -> Form:
    dtype = "float32" if details_of(feature).get("depth_unit") == "m" else "uint16"
    return Form(Field(dtype, (*size, 1), True, "png"), "depth video", pixel_format="gray12le")


def _video_form(feature: Mapping[str, Any], path: AnyPath, header: VideoHeader) -> Form:
    size, is_grey = header.size, header.pixel_format.startswith("gray")
    if not (header.pixel_format and (is_grey or is_depth(feature))):
        return _colour(size, header.codec)
    stored = av.VideoFormat(header.pixel_format)
    bits = stored.components[0].bits
    states_range = details_of(feature).get("video.depth_max") is not None
    if is_depth(feature) and (bits == 12 or (states_range and bits < 12)):
        return _coded_depth(feature, size)
    if bits > 8:
        # FFmpeg makes YUV of 16-bit grey when it writes such a video, and this undoes that.
        own = re.sub("be$", "le", header.pixel_format) if is_grey else "gray16le"
        return Form(Field("float32" if bits == 32 else "uint16", (*size, 1), True, "png"), "video", pixel_format=own)
    if not is_depth(feature):
        return _colour(size, header.codec)
    if is_grey:
        return Form(Field("uint8", (*size, 1), True, "png"), "video", pixel_format="gray")
    with open_video(path) as (container, stream):
        first = next(container.decode(stream), None)
    if first is None or shows_grey(Reformatter().pixels(first)):
        return Form(Field("uint8", (*size, 1), True, "png"), "grey video")
    if stored.is_rgb:
        return Form(Field("uint8", (*size, 3), True, "png"), "packed video")
    return _colour(size, header.codec)  # depth drawn in colours, for people to look at


def shows_grey(pixels: np.ndarray) -> bool:
    """Whether the three channels are equal, as nearly as a lossy codec leaves them."""
    return bool(np.ptp(pixels, axis=2).max() <= _MOST_TINT)


def _numbers_form(key: str, dtype: str, shape: tuple[int, ...]) -> Form:
    if not key.startswith("raw.") and (frame := frame_shape_of_tensor(key, dtype, shape)):
        return Form(Field(dtype, frame, True, "png"), "channel-first tensor" if is_channel_first(shape) else "tensor")
    # LeRobot cannot tell a scalar from a vector of one. States and actions are vectors.
    is_scalar = shape == (1,) and not key.startswith(("observation.", "action"))
    encoding = "bytes" if dtype == "float64" else ""  # or TFDS rounds it
    return Form(Field(dtype, () if is_scalar else shape, encoding=encoding), "column")
