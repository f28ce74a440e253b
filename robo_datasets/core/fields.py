"""The fields that all episodes of a dataset share, and how an episode is made to fit them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from robo_datasets.core.captions import repeated_text
from robo_datasets.core.episode import Episode, short_name
from robo_datasets.core.precision import is_wide
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.camera import Camera

TEXT = "text"
ANY = -1  # a dimension that varies


@dataclass(frozen=True)
class Field:
    dtype: str  # a numpy name, or TEXT
    shape: tuple[int, ...] = ()  # of one step
    is_camera: bool = False
    encoding: str = ""  # in an RLDS record: "" for plain lists, "bytes", "zlib", "jpeg" or "png"
    doc: str = field(default="", compare=False)
    axes: tuple[str, ...] = field(default=(), compare=False)  # the names that its source gives its values
    unit: str | None = field(default=None, compare=False)  # of depth, if its format or its messages state one
    is_array: bool = field(default=False, compare=False)  # a camera whose pixels are stored as a column of numbers
    is_wide: bool = field(default=False, compare=False)  # float32 would lose its changes; see `core.precision`
    # From `Episode.names`. Unlike `axes` they may differ between episodes, so they are compared and stored.
    given_axes: tuple[str, ...] = ()

    def widened(self) -> "Field":
        """The field marked as wide. Floats become float64, which TFDS keeps only as bytes."""
        if self.dtype.startswith("float"):
            return replace(self, dtype="float64", encoding="bytes", is_wide=True)
        return replace(self, is_wide=True)

    def narrowed(self) -> "Field":
        """The reverse of `widened`, for comparing: episodes that differ only in that still fit one dataset."""
        is_widened = self.is_wide and self.dtype == "float64"
        return replace(self, dtype="float32", encoding="", is_wide=False) if is_widened else self

    def holds_depth(self, key: str) -> bool:
        """An 8-bit camera with one channel is grey, unless its name says otherwise."""
        return self.is_camera and self.shape[2] == 1 and (self.dtype != "uint8" or "depth" in key.lower())

    def __str__(self) -> str:
        names = f" ({', '.join(self.given_axes)})" if self.given_axes else ""
        return f"{'x'.join(map(str, self.shape)) or 'scalar'} {self.dtype}{names}"


Fields = Mapping[str, Field]


def are_complete(declared: Fields | None) -> bool:
    """Whether nothing is left to find out by reading episodes."""
    return declared is not None and not any(ANY in one.shape for one in declared.values())


def fields_to_json(fields: Fields) -> dict[str, Any]:
    """The fields without their documentation. Stored keys are made of this, so its order must not change."""
    stored = {}
    for key, one in fields.items():
        names = [{"names": one.given_axes}] if one.given_axes else []
        stored[key] = (one.dtype, one.shape, one.is_camera, one.encoding, *["wide"] * one.is_wide, *names)
    return stored


def fields_from_json(stored: Mapping[str, Any]) -> dict[str, Field]:
    """The reverse of `fields_to_json`. It ignores the documentation that state format 1 stored as a fifth value."""
    fields = {}
    for key, (dtype, shape, is_camera, encoding, *rest) in stored.items():
        names = tuple(rest.pop()["names"]) if rest and isinstance(rest[-1], dict) else ()
        fields[key] = Field(dtype, tuple(shape), is_camera, encoding, is_wide=rest == ["wide"], given_axes=names)
    return fields


def metadata_field(value: Any) -> Field:
    """Lists may differ in length from episode to episode, and no float is rounded."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf" or (isinstance(value, list) and not value):
        return Field(TEXT, (ANY,) if array.ndim else ())
    return Field(array.dtype.name, array.shape, encoding="bytes" if array.dtype == np.float64 else "")


def fields_of(episode: Episode) -> dict[str, Field]:
    """Floats count as float32 unless they are wide, so that recorders of either width fit one dataset."""
    found = {key: Field(camera.dtype, camera.frame_shape, is_camera=True) for key, camera in episode.cameras.items()}
    for key, column in episode.columns.items():
        dtype = {"O": TEXT, "f": "float32"}.get(column.dtype.kind, column.dtype.name)
        usual = Field(dtype, column.shape[1:], given_axes=episode.names.get(key, ()))
        found[key] = usual.widened() if is_wide(column) else usual
    return dict(sorted(found.items()))


def zero_filled(episode: Episode, fields: Fields) -> Episode:
    """Adds the fields that the episode lacks, with a warning each, and lists them in the metadata as `filled`."""
    columns, cameras, filled = dict(episode.columns), dict(episode.cameras), []
    for key, kind in fields.items():
        if key in columns or key in cameras:
            continue
        if kind.is_camera:
            height, width, channels = kind.shape
            cameras[key], filler = Camera.black(key, (height, width, channels), kind.dtype, len(episode)), "black"
        elif kind.dtype == TEXT:
            columns[key], filler = repeated_text("", len(episode)), "empty text"
        else:
            columns[key], filler = np.zeros((len(episode), *kind.shape), kind.dtype), "zeros"
        episode.warnings.add(f"{short_name(key)} filled with {filler}")
        filled.append(key)
    return replace(episode, columns=columns, cameras=cameras).with_metadata(filled=sorted(filled))


def conform(episode: Episode, fields: Fields) -> Episode:
    """The episode with exactly these fields, in their types."""
    episode = zero_filled(episode, fields)
    for key, kind in fields.items():
        shape = episode.cameras[key].frame_shape if kind.is_camera else episode[key].shape[1:]
        if len(shape) != len(kind.shape) or any(n not in (m, ANY) for m, n in zip(shape, kind.shape, strict=True)):
            raise BadEpisode(f"{key} has shape {shape}; expected {kind.shape}")
    columns = {key: episode.columns[key] for key, kind in fields.items() if not kind.is_camera}
    columns |= {key: episode.float32(key) for key in columns if fields[key].dtype == "float32"}
    columns |= {key: np.asarray(columns[key], np.float64) for key in columns if fields[key].dtype == "float64"}
    cameras = {key: episode.cameras[key] for key, kind in fields.items() if kind.is_camera}
    return replace(episode, columns=columns, cameras=cameras)
