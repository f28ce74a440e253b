"""The fields that all episodes of a dataset share, and how an episode is made to fit them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from robo_datasets.core.captions import repeated_text
from robo_datasets.core.episode import Episode, short_name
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

    def holds_depth(self, key: str) -> bool:
        """An 8-bit camera with one channel is grey, unless its name says otherwise."""
        return self.is_camera and self.shape[2] == 1 and (self.dtype != "uint8" or "depth" in key.lower())

    def __str__(self) -> str:
        return f"{'x'.join(map(str, self.shape)) or 'scalar'} {self.dtype}"


Fields = Mapping[str, Field]


def are_complete(declared: Fields | None) -> bool:
    """Whether nothing is left to find out by reading episodes."""
    return declared is not None and not any(ANY in one.shape for one in declared.values())


def fields_to_json(fields: Fields) -> dict[str, Any]:
    """Without their documentation. Keys of stored work are made of this, so its order must not change."""
    return {key: (one.dtype, one.shape, one.is_camera, one.encoding) for key, one in fields.items()}


def fields_from_json(stored: Mapping[str, Any]) -> dict[str, Field]:
    return {key: Field(dtype, tuple(shape), *rest) for key, (dtype, shape, *rest) in stored.items()}


def metadata_field(value: Any) -> Field:
    """Lists may differ in length from episode to episode, and no float is rounded."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf" or (isinstance(value, list) and not value):
        return Field(TEXT, (ANY,) if array.ndim else ())
    return Field(array.dtype.name, array.shape, encoding="bytes" if array.dtype == np.float64 else "")


def fields_of(episode: Episode) -> dict[str, Field]:
    """Floats count as float32, so that recorders of either width fit one dataset."""
    found = {key: Field(camera.dtype, camera.frame_shape, is_camera=True) for key, camera in episode.cameras.items()}
    for key, column in episode.columns.items():
        dtype = {"O": TEXT, "f": "float32"}.get(column.dtype.kind, column.dtype.name)
        found[key] = Field(dtype, column.shape[1:])
    return dict(sorted(found.items()))


def common_fields(found: Sequence[Fields], is_optional: Callable[[str], bool]) -> dict[str, Field]:
    """What most episodes have, plus the optional fields that any of those has."""

    def required(fields: Fields) -> tuple[tuple[str, Field], ...]:
        return tuple(item for item in fields.items() if not is_optional(item[0]))

    # Episodes that have the same fields usually share one object, which is then looked at once.
    distinct, episodes = {id(fields): fields for fields in found}, Counter(map(id, found))
    kinds: Counter[object] = Counter()
    for identity, fields in distinct.items():
        kinds[required(fields)] += episodes[identity]
    usual = kinds.most_common(1)[0][0]
    votes: Counter[tuple[str, Field]] = Counter()
    for identity, fields in distinct.items():
        if required(fields) == usual:
            votes.update(dict.fromkeys(fields.items(), episodes[identity]))
    common: dict[str, Field] = {}
    for (key, kind), _ in votes.most_common():
        common.setdefault(key, kind)
    return dict(sorted(common.items()))


def disagreement(found: Fields, common: Fields, is_optional: Callable[[str], bool]) -> str | None:
    """Why an episode does not fit the others, and the way out."""
    problems, remedies = [], {}
    for key in sorted(found.keys() | common.keys()):
        own, usual = found.get(key), common.get(key)
        if own == usual or (own is None and is_optional(key)):
            continue
        if own and usual:
            problems.append(f"{short_name(key)} is {own} where most episodes have {usual}")
        else:
            problems.append(f"{'has' if own else 'lacks'} {short_name(key)}, unlike most episodes")
        if (own or common[key]).is_camera:
            remedies["--resize HxW" if own and usual else "--cameras with the cameras that all have"] = True
    if not problems:
        return None
    ways = [f"pass {remedy}" for remedy in remedies] + ["convert such files on their own with --include"]
    return f"{'; '.join(problems)}. To keep it, {', or '.join(ways)}"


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
    columns = {
        key: episode.float32(key) if kind.dtype == "float32" else episode.columns[key]
        for key, kind in fields.items()
        if not kind.is_camera
    }
    cameras = {key: episode.cameras[key] for key, kind in fields.items() if kind.is_camera}
    return replace(episode, columns=columns, cameras=cameras)
