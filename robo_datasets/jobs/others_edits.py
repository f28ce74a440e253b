"""Tells a file that somebody has edited, which is never undone, from one that is cut short, which is made again."""

import fnmatch
import hashlib
import json
import os
import posixpath
import zlib
from collections.abc import Collection, Iterator
from typing import IO

from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.paired import IN_VAL
from robo_datasets.io.storage.paths import AnyPath, for_each, open_binary
from robo_datasets.jobs.keys import digest
from robo_datasets.jobs.manifest import OVERWRITE_ADVICE, Files, Seal
from robo_datasets.jobs.state import State
from robo_datasets.jobs.state_files import staged
from robo_datasets.jobs.target import Target

_SEALED_WHOLE, _SEALED_ENDS = 1 << 20, 1 << 16
_LONGEST_JSON_WORD = 32
_HDF5_HEADER_BYTES = 52


def content_key(name: str, file: IO[bytes]) -> str:
    """The key of a file that a target writes itself, such as an index."""
    return digest(name, hashlib.file_digest(file, "blake2b").hexdigest())  # type: ignore[call-overload]


def checksum(path: AnyPath, size: int) -> int:
    """Covers a small data file, or both ends of a large one: reading all of it would cost as much as writing it."""
    with open_binary(path, read_ahead=_SEALED_ENDS) as file:
        if size <= _SEALED_WHOLE:
            return zlib.crc32(file.read(size))
        head = file.read(_SEALED_ENDS)
        file.seek(size - _SEALED_ENDS)
        return zlib.crc32(head + file.read(_SEALED_ENDS))


def is_as_written(state: State, path: str) -> bool:
    assert state.published
    key, size = state.published.files[path]
    if state.folder.size(path) != size:
        return False
    if (seal := state.published.seals.get(path)) is None:
        with state.folder.path(path).open("rb") as file:
            return content_key(path, file) == key
    return seal.version == state.folder.version(path) or seal.checksum in (
        None,
        checksum(state.folder.path(path), size),
    )


def seal_of(state: State, name: str, size: int) -> Seal:
    return Seal(checksum(state.folder.path(name), size) if state.folder.size(name) == size else None)


def _is_torn(path: AnyPath, size: int) -> bool:
    """Whether it breaks off in the middle of what its format needs."""
    with path.open("rb") as file:
        if path.name.endswith((".json", ".jsonl")):
            text = file.read().decode(errors="replace")
            return _breaks_off(text.rstrip("\n").rpartition("\n")[2] if path.name.endswith("l") else text)
        if path.name.endswith(".parquet") or ".parquet-" in path.name:
            file.seek(max(0, size - 4))
            return size < 12 or file.read() != b"PAR1"
        if path.name.endswith(".mp4"):
            boxes = dict(_mp4_boxes(file, size))
            return b"moov" not in boxes or max(boxes.values()) != size
        if path.name.endswith(".hdf5"):
            return size < _stated_hdf5_size(file.read(_HDF5_HEADER_BYTES))
        end = 0  # of a TFRecord's records
        while ".tfrecord" in path.name and end < size:
            file.seek(end)
            end += int.from_bytes(file.read(8), "little") + 16
        return end != size


def _stated_hdf5_size(header: bytes) -> int:
    """The superblock has the address of the file's end, at a place that depends on its version."""
    if len(header) < _HDF5_HEADER_BYTES:
        return _HDF5_HEADER_BYTES
    place = {0: 40, 1: 44}.get(header[8], 28)
    return int.from_bytes(header[place : place + 8], "little")


def _breaks_off(text: str) -> bool:
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        rest = text[error.pos :]
        return error.msg.startswith("Unterminated") or (len(rest) < _LONGEST_JSON_WORD and set(rest).isdisjoint("]}"))
    return False


def _mp4_boxes(file: IO[bytes], size: int) -> Iterator[tuple[bytes, int]]:
    """The type and the end of each top-level box."""
    end = 0
    while end < size:
        file.seek(end, os.SEEK_SET)
        header = file.read(16)
        length = int.from_bytes(header[:4])
        end += max(8, int.from_bytes(header[8:]) if length == 1 else length)
        yield header[4:8], end


def require_unedited(state: State, target: Target) -> list[str]:
    """Returns the files that are shorter, yet whole: only their new content tells whether they were cut short."""
    if not (published := state.published):
        return []
    edited: list[str] = []
    doubtful: list[str] = []

    def look_at(path: str) -> None:
        (key, size), found = published.files[path], state.folder.size(path)
        is_to_be_replaced = not published.result and state.folder.size(staged(key)) is not None
        if not found or is_to_be_replaced or is_as_written(state, path) or _is_trainers(state, target, path):
            return
        if found >= size:
            edited.append(path)
        elif not _is_torn(state.folder.path(path), found):
            (edited if path.endswith((".parquet", ".mp4", ".hdf5")) else doubtful).append(path)

    list(for_each(state.out, look_at, published.files))
    if edited:
        raise _refusal(state, sorted(edited + doubtful), "changed")
    if added := strays(state, target):
        raise _refusal(state, added, "added")
    return doubtful


def _is_trainers(state: State, target: Target, path: str) -> bool:
    """Whether a trainer has computed the file from the data, so that replacing it loses nobody's work."""
    is_recomputed = target.recomputed_files.get(path.removeprefix(IN_VAL))
    return is_cache(target, path) or bool(is_recomputed and is_recomputed(state.folder.read(path) or b""))


def require_cut_short(state: State, doubtful: list[str], new: Files) -> None:
    """Refuses a doubtful file as edited, unless it is the start of the file that is to replace it."""
    for path in doubtful:
        name = state.find(*new[path]) if path in new else None
        if not name or not _starts_with(state.folder.path(name), state.folder.path(path)):
            raise _refusal(state, [path], "changed")


def _starts_with(whole: AnyPath, start: AnyPath) -> bool:
    with whole.open("rb") as longer, start.open("rb") as shorter:
        return all(longer.read(len(block)) == block for block in iter(lambda: shorter.read(1 << 20), b""))


def strays(state: State, target: Target) -> list[str]:
    """Files that we did not write, and that readers would take for part of the dataset."""
    ours = state.published.files if state.published else {}
    folders = (side + folder for side in _sides(state) for folder in target.data_folders)
    found = (path for folder in folders for path in state.folder.below(folder))
    return [path for path in found if path not in ours and path.endswith(target.data_suffixes)]


def _sides(state: State) -> tuple[str, ...]:
    return ("", IN_VAL) if state.has_val_files else ("",)


def is_cache(target: Target, path: str) -> bool:
    return any(fnmatch.fnmatchcase(path.removeprefix(IN_VAL), glob) for glob in target.cached_statistics)


def caches(state: State, target: Target) -> list[str]:
    """The statistics that trainers have left in the result."""
    places = [(side, posixpath.dirname(glob)) for side in _sides(state) for glob in target.cached_statistics]
    found = {side + posixpath.join(place, name) for side, place in places for name in state.folder.names(side + place)}
    return sorted(path for path in found if is_cache(target, path))


def remove_caches(state: State, paths: Collection[str]) -> None:
    for path in paths:
        state.folder.remove(path)
    if paths:
        state.folder.sync_names(paths)


def caches_older_than_the_data(state: State, target: Target) -> list[str]:
    """Statistics that an earlier release's update left behind. A bucket's versions are no times, so it has none."""
    assert state.published
    newest = max((seal.version for seal in state.published.seals.values() if isinstance(seal.version, int)), default=0)
    versions = {path: state.folder.version(path) for path in caches(state, target)}
    return [path for path, version in versions.items() if isinstance(version, int) and version < newest]


def outdated_embeddings(state: State, target: Target, new: Files) -> list[str]:
    """The embeddings beside a sidecar that is about to change. The trainer would go on learning the old texts."""
    old = state.published.files if state.published and target.embedding_files else {}
    sidecars = (path for path in old.keys() & new.keys() if path.endswith(".json") and old[path] != new[path])
    folders = sorted({path.rpartition("/")[0] for path in sidecars})
    paths = (posixpath.join(folder, name) for folder in folders for name in state.folder.names(folder))
    return [path for path in paths if fnmatch.fnmatch(posixpath.basename(path), target.embedding_files)]


def _refusal(state: State, paths: list[str], verb: str) -> ConversionError:
    others = f" (and {', '.join(paths[1:6])}{', …' if paths[6:] else ''})" if paths[1:] else ""
    return ConversionError(
        f"{state.folder.path(paths[0])}{others} was {verb} by another program, and an update would undo or break that. "
        "To keep it, leave this folder as it is and write to another. "
        f"To give it up, delete what was {verb} and run this again, or pass {OVERWRITE_ADVICE}"
    )
