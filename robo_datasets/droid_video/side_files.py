"""DROID's published language annotations and ranges of steps. Each is read once in a process."""

import re
from functools import lru_cache
from typing import Any

from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.paths import AnyPath, as_path, stamp
from robo_datasets.io.text import read_object

ANNOTATION_FILES = ("droid_language_annotations.json", "episode_id_to_path.json")

Ranges = list[tuple[int, int]]


def episode_key(path: str) -> str:
    """What stays the same in a recording's path: the prefix differs between releases."""
    return re.sub(r"^.*?r2d2-data(-full)?/|/trajectory\.h5$", "", path).strip("/")


def _read(path: AnyPath) -> dict[str, Any]:
    try:
        return read_object(path)
    except ValueError as error:
        raise ConversionError(f"{path} {error}") from None


@lru_cache(maxsize=2)
def _annotations(folder: AnyPath, _stamps: object) -> dict[str, list[str]]:
    from robo_datasets.sources.series.folder.layouts.raw_droid import CAPTION_KEYS

    texts, paths = (_read(folder / name) for name in ANNOTATION_FILES)
    found = {}
    for name in sorted(texts.keys() & paths.keys()):
        given = texts[name]
        is_known = isinstance(given, dict) and (not given or given.keys() & set(CAPTION_KEYS))
        captions: list[Any] = (
            ["" if given.get(key) is None else given[key] for key in CAPTION_KEYS] if is_known else [None]
        )
        if not all(isinstance(text, str) for text in (*captions, paths[name])):
            raise ConversionError(
                f"{folder} has an error under {name!r}; expected a path, and texts under {CAPTION_KEYS}"
            )
        found[episode_key(paths[name])] = captions
    return found


def annotations(folder: str) -> dict[str, list[str]]:
    """Three captions, some maybe blank, by `episode_key`."""
    return _annotations(as_path(folder), annotation_stamps(folder))


def annotation_stamps(folder: str) -> tuple[object, ...]:
    return tuple(stamp(as_path(folder) / name) for name in ANNOTATION_FILES)


@lru_cache(maxsize=2)
def _ranges(path: AnyPath, _stamp: object) -> dict[str, Ranges]:
    def is_range(pair: Any) -> bool:
        is_pair = isinstance(pair, list) and len(pair) == 2 and all(type(step) in (int, float) for step in pair)
        return is_pair and 0 <= pair[0] <= pair[1] < 2**31 and pair[0] % 1 == pair[1] % 1 == 0

    found = {}
    for key, pairs in _read(path).items():
        if not (isinstance(pairs, list) and all(map(is_range, pairs))):
            raise ConversionError(f"{path} has {pairs!r:.60} under {key!r}; expected [[start, end], …]")
        found[key] = sorted({(int(start), int(end)) for start, end in pairs if start < end})
        found[f"{episode_key(key.rpartition('--')[2])}/trajectory.h5"] = found[key]
    return found


def kept_ranges(file: str) -> dict[str, Ranges]:
    """By `<recording_folderpath>--<file_path>`, and by that `file_path` without its release's prefix."""
    return _ranges(as_path(file), stamp(as_path(file)))
