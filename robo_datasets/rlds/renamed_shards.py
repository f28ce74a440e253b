"""Finds a split's shards where their names are not those that `dataset_info.json` implies."""

import re
from contextlib import suppress

from robo_datasets.errors import BadEpisode, ConversionError
from robo_datasets.io.storage.paths import AnyPath, open_binary, walk
from robo_datasets.rlds.records import FOOTER_BYTES, read_length


def shards_as_found(folder: AnyPath, split: str, listed: dict[str, int]) -> tuple[dict[str, int], list[str]]:
    """The number of records in each shard, and how that differs from the listing.

    A split that has any of its listed shards is taken as listed, and as partly downloaded.
    """
    if not listed or any((folder / name).exists() for name in listed):
        return listed, []
    series: dict[tuple[str, ...], list[str]] = {}
    for name in walk(folder):
        if found := re.fullmatch(rf"([^/]+)-{re.escape(split)}\.tfrecord-\d+(?:-of-(\d+))?", name):
            series.setdefault(found.groups(""), []).append(name)
    if not series:
        return listed, []
    expected = f"dataset_info.json lists {len(listed)} {split} shards, such as {next(iter(listed))}"
    if len(series) > 1:
        examples = " and ".join(names[0] for names in series.values())
        raise ConversionError(f"{folder}: {expected}, but there are {examples}. Move all but one set of shards away")
    (names,) = series.values()
    shards = {name: _count_records(folder / name) for name in names}
    note = f"{expected}, but the files are {len(names)}, such as {names[0]}; those are read"
    if sum(shards.values()) != sum(listed.values()):
        note += f", with {sum(shards.values()):,} episodes where {sum(listed.values()):,} are listed"
    return shards, [note]


def _count_records(path: AnyPath) -> int:
    """A broken record is counted too, so that reading it later reports the cause."""
    count = 0
    with open_binary(path, read_ahead=1 << 14) as file, suppress(BadEpisode):
        while (length := read_length(file)) is not None:
            file.seek(file.tell() + length + FOOTER_BYTES)
            count += 1
        return count
    return count + 1
