"""A replay buffer's arrays, and where its episodes lie in them."""

from dataclasses import dataclass
from functools import lru_cache
from posixpath import basename, dirname, split

import numpy as np

from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.paths import AnyPath, natural_key
from robo_datasets.sources.series.zarr.array import Array, is_group, open_arrays
from robo_datasets.sources.series.zarr.files import DESCRIPTIONS, ENDS, Files, files_of
from robo_datasets.sources.series.zarr.groups import Group, groups_among

_DATA = "data"


@dataclass(frozen=True)
class Contents:
    keys: tuple[str, ...]
    steps: int  # of all episodes
    listing: str  # differs each time that the buffer is listed, so that no worker reads it as it was


@dataclass(frozen=True)
class Place:
    contents: Contents
    number: int
    start: int
    stop: int


def places_in(path: AnyPath, listing: str) -> list[Place] | list[Group]:
    """Where each episode lies, in a replay buffer or any other store."""
    files = files_of(path)
    folders = {dirname(name) for name in files.names() if basename(name) in DESCRIPTIONS}
    arrays = [folder for folder in folders if folder and not is_group(files, folder)]
    if not arrays:
        raise BadEpisode("has no arrays in a group, or was copied without its hidden files, such as .zarray")
    if any((path.parent / ENDS / name).exists() for name in DESCRIPTIONS) and path.name == _DATA:
        raise BadEpisode(f"is a part of a replay buffer; pass {path.parent}")
    return _places_in_buffer(files, arrays, listing) if ENDS in arrays else groups_among(arrays, listing)


def _places_in_buffer(files: Files, arrays: list[str], listing: str) -> list[Place]:
    try:
        stored = Array(files, *split(ENDS))
    except BadEpisode as error:
        raise BadEpisode(f"{ENDS} {error}") from None
    if not stored.shape[0]:
        raise BadEpisode("holds no episodes")
    try:
        ends = stored.rows(0, stored.shape[0], set())
    except BadEpisode as error:
        raise BadEpisode(f"{ENDS} is damaged: {error}") from None
    if ends.ndim != 1 or ends.dtype.kind not in "iu" or (np.diff(ends.astype(np.int64), prepend=0) < 0).any():
        raise BadEpisode(f"{ENDS} is damaged: expected whole numbers that rise")
    keys = (one.removeprefix(f"{_DATA}/") for one in arrays if one.startswith(f"{_DATA}/"))
    contents = Contents(tuple(sorted(keys, key=natural_key)), int(ends[-1]), listing)
    bounds = zip([0, *ends.tolist()], ends.tolist(), strict=False)
    return [Place(contents, number, start, stop) for number, (start, stop) in enumerate(bounds)]


@lru_cache(maxsize=1)  # so that its index is read once, and the chunk that two episodes share is decoded once
def arrays_of(path: AnyPath, contents: Contents) -> tuple[dict[str, Array], dict[str, str]]:
    """The buffer's arrays that can be read, and why the others cannot."""
    arrays, unreadable = open_arrays(files_of(path), _DATA, contents.keys)
    lengths = {one.shape[0] for one in arrays.values()}
    if len(lengths) > 1 or min(lengths, default=0) < contents.steps:  # all may go on, after a recorder's crash
        for key in [key for key, one in arrays.items() if one.shape[0] != contents.steps]:
            unreadable[key] = f"has {arrays.pop(key).shape[0]:,} rows, where the episodes have {contents.steps:,} steps"
    return arrays, unreadable
