"""A replay buffer's arrays, and where its episodes lie in them."""

from dataclasses import dataclass
from functools import lru_cache
from posixpath import basename, dirname

import numpy as np

from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.paths import AnyPath, natural_key
from robo_datasets.sources.series.zarr.array import Array, is_group
from robo_datasets.sources.series.zarr.files import DESCRIPTIONS, ENDS, files_of

_DATA = "data/"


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


def places_in(path: AnyPath, listing: str) -> list[Place]:
    files = files_of(path)
    folders = {dirname(name) for name in files.names() if basename(name) in DESCRIPTIONS}
    if ENDS not in folders:
        raise BadEpisode(
            f"has no {ENDS}/.zarray, so it is no replay buffer, or was copied without its hidden files. "
            "Your own function can read any other zarr, through robo_datasets.from_episodes"
        )
    try:
        stored = Array(files, ENDS)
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
    keys = (one.removeprefix(_DATA) for one in folders if one.startswith(_DATA) and not is_group(files, one))
    contents = Contents(tuple(sorted(keys, key=natural_key)), int(ends[-1]), listing)
    bounds = zip([0, *ends.tolist()], ends.tolist(), strict=False)
    return [Place(contents, number, start, stop) for number, (start, stop) in enumerate(bounds)]


@lru_cache(maxsize=1)  # so that its index is read once, and the chunk that two episodes share is decoded once
def arrays_of(path: AnyPath, contents: Contents) -> tuple[dict[str, Array], dict[str, str]]:
    """Those that can be read, and why the others cannot."""
    files, arrays, unreadable = files_of(path), {}, {}
    for key in contents.keys:
        try:
            arrays[key] = Array(files, _DATA + key)
        except BadEpisode as error:
            unreadable[key] = str(error)
    lengths = {one.shape[0] for one in arrays.values()}
    if len(lengths) > 1 or min(lengths, default=0) < contents.steps:  # all may go on, after a recorder's crash
        for key in [key for key, one in arrays.items() if one.shape[0] != contents.steps]:
            unreadable[key] = f"has {arrays.pop(key).shape[0]:,} rows, where the episodes have {contents.steps:,} steps"
    return arrays, unreadable
