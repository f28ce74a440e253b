"""The fields that all episodes of a dataset share, and how an episode is made to fit them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat

import numpy as np

from robo_datasets.core.episode import Episode, repeated_text, short_name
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

    def __str__(self) -> str:
        return f"{'x'.join(map(str, self.shape)) or 'scalar'} {self.dtype}"


Fields = Mapping[str, Field]


def fields_of(episode: Episode) -> dict[str, Field]:
    """Floats count as float32, so that recorders of either width fit one dataset."""
    found = {key: Field(camera.dtype, camera.frame_shape, is_camera=True) for key, camera in episode.cameras.items()}
    for key, column in episode.columns.items():
        dtype = {"O": TEXT, "f": "float32"}.get(column.dtype.kind, column.dtype.name)
        found[key] = Field(dtype, column.shape[1:])
    return dict(sorted(found.items()))


def common_fields(
    found: Sequence[Fields], is_optional: Callable[[str], bool], counts: Sequence[int] | None = None
) -> dict[str, Field]:
    """What most episodes have, plus the optional fields that any of those has. `counts` says how many have each."""

    def required(fields: Fields) -> tuple[tuple[str, Field], ...]:
        return tuple(item for item in fields.items() if not is_optional(item[0]))

    counted = list(zip(found, counts or repeat(1), strict=False))
    layouts: Counter[object] = Counter()
    for fields, count in counted:
        layouts[required(fields)] += count
    usual = layouts.most_common(1)[0][0]
    votes: Counter[tuple[str, Field]] = Counter()
    for fields, count in counted:
        votes.update(dict.fromkeys(fields.items(), count) if required(fields) == usual else {})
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
        shape = episode.cameras[key].frame_shape if kind.is_camera else episode.columns[key].shape[1:]
        if len(shape) != len(kind.shape) or any(n not in (m, ANY) for m, n in zip(shape, kind.shape, strict=True)):
            raise BadEpisode(f"{key} has shape {shape}; expected {kind.shape}")
    columns = {
        key: episode.float32(key) if kind.dtype == "float32" else episode.columns[key]
        for key, kind in fields.items()
        if not kind.is_camera
    }
    cameras = {key: episode.cameras[key] for key, kind in fields.items() if kind.is_camera}
    return replace(episode, columns=columns, cameras=cameras)
