"""What a LeRobot dataset has beside its episodes: the task table, and files and keys of its own."""

import re
from contextlib import suppress
from functools import lru_cache, partial

from robo_datasets.core.fields import Fields
from robo_datasets.extras import Extras
from robo_datasets.io.lerobot import CACHED_STATISTICS, FACTS_FILE, MODALITY_FILE, LeRobotFolder
from robo_datasets.io.limits import MAX_SIDE_FILE_BYTES
from robo_datasets.io.storage.lfs import POINTER, is_lfs_pointer
from robo_datasets.io.storage.paths import AnyPath, stamp
from robo_datasets.io.text import read_object
from robo_datasets.sources.lerobot.listing import Listing, some

_MADE_ANEW = (
    r"meta/((info|stats|robo_datasets)\.json|"
    r"(episodes|episodes_stats|tasks)\.jsonl|tasks\.parquet|episodes/.*\.parquet)"
)
_INFO_KEYS = (
    "codebase_version", "robot_type", "fps", "splits", "features", "data_path", "video_path", "chunks_size",
    "total_episodes", "total_frames", "total_tasks", "total_videos", "total_chunks",
    "data_files_size_in_mb", "video_files_size_in_mb",
)  # fmt: skip


@lru_cache(maxsize=4)
def _task_table(root: AnyPath, _stamp: object) -> dict[int, str]:
    return LeRobotFolder.read(root).tasks(complain=lambda _: None)


def _read_files(root: AnyPath, names: list[str]) -> dict[str, bytes]:
    return {name: (root / name).read_bytes() for name in names}


def read_extras(
    folder: LeRobotFolder, listing: Listing, fields: Fields, indexing_tasks: set[str], left_out: dict[str, str]
) -> Extras:
    """Adds to `left_out` the files that no output takes."""
    names, size = [], 0
    files = [name for name in listing.files if name not in CACHED_STATISTICS]
    for name in (name for name in files if name.startswith("meta/") and not re.fullmatch(_MADE_ANEW, name)):
        own_size, _ = stamp(folder.path / name)
        if is_lfs_pointer(folder.path / name):
            left_out[name] = f"it {POINTER}"
        elif not (folder.path / name).exists():
            left_out[name] = "it is a link to nothing"
        elif size + own_size > MAX_SIDE_FILE_BYTES:
            left_out[name] = f"the further files under meta/ may take {MAX_SIDE_FILE_BYTES} bytes; copy it yourself"
        else:
            names.append(name)
            size += own_size
    tops = dict.fromkeys(name.partition("/")[0] for name in files)
    ours = ["trainer"] if FACTS_FILE in files else []  # which any output writes anew
    if others := [name for name in tops if name not in ("meta", "data", "videos", "README.md", *ours)]:
        left_out[some(others)] = "only data/, videos/ and meta/ are read"
    return Extras(
        tasks=partial(_task_table, folder.path, stamp(folder.path / folder.tasks_file)),
        is_task_table_indexed=bool(indexing_tasks),
        files=partial(_read_files, folder.path, names),
        file_names=tuple(names),
        description={key: value for key, value in folder.info.items() if key not in _INFO_KEYS},
        keeps_splits=True,
        episodes=len(listing.episodes),
        shapes={key: field.shape for key, field in fields.items()},
    )


def task_columns(folder: LeRobotFolder, fields: Fields) -> set[str]:
    """The columns that index the task table: by GR00T's convention, by `modality.json`, or by their names."""
    named, keys = set(), [key for key, one in fields.items() if "int" in one.dtype and one.shape in ((), (1,))]
    with suppress(ValueError, KeyError, AttributeError, TypeError):
        named = {one.get("original_key") for one in read_object(folder.path / MODALITY_FILE)["annotation"].values()}
    return {key for key in keys if key in named or re.search(r"^annotation\.|[._]task_index$|quality_index$", key)}
