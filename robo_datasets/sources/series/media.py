"""Which files of an input are videos or pictures, and which belong to a dataset that lies in it."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from posixpath import dirname

from robo_datasets.errors import ConversionError
from robo_datasets.io.media.suffixes import PICTURES, VIDEOS
from robo_datasets.io.storage.markers import datasets_among
from robo_datasets.io.storage.paths import AnyPath, walk
from robo_datasets.jobs.state_files import STATE_FOLDER

BESIDE_VIDEOS = "replay_buffer.zarr"  # a real robot's, whose pictures are videos/EPISODE/CAMERA.mp4
_MOST_NEIGHBOURS = 1000  # that are looked at beside a single file


def outside_datasets(root: AnyPath, files: Sequence[str]) -> list[str]:
    """The files that lie in no LeRobot or RLDS dataset, and in no output of ours."""
    below = (*(f"{path}/".removeprefix(f"{root}/") for path in datasets_among(root, files)), *_outputs(root, files))
    return [file for file in files if not file.startswith(below)]


def _outputs(root: AnyPath, files: Sequence[str]) -> set[str]:
    """What the paths in each folder that has a job's state begin with."""
    if not isinstance(root, Path):
        return {name.partition(f"{STATE_FOLDER}/")[0] for name in root.files() if f"/{STATE_FOLDER}/" in f"/{name}"}
    folders = {folder[: slash.end()] for folder in set(map(dirname, files)) for slash in re.finditer("/", f"{folder}/")}
    return {f"{one.rstrip('/')}/" if one else "" for one in {"", *folders} if (root / one / STATE_FOLDER).is_dir()}


def footage_among(files: Sequence[str]) -> list[str]:
    """Each video, and each folder of several pictures."""
    pictures = Counter(dirname(file) for file in files if file.lower().endswith(PICTURES))
    videos = [file for file in files if file.lower().endswith(VIDEOS)]
    return videos + [f"{count:,} images in {folder or '.'}" for folder, count in pictures.items() if count > 1]


def unread_footage(folder: AnyPath, files: Sequence[str]) -> list[str]:
    """The videos and pictures that only the reader of folders would take."""
    of_buffers = tuple({file.partition(BESIDE_VIDEOS)[0] + "videos/" for file in files if BESIDE_VIDEOS in file})
    return footage_among([file for file in outside_datasets(folder, files) if not file.startswith(of_buffers)])


def footage_beside(file: AnyPath) -> list[str]:
    """The videos and pictures with the file's name, or all in its folder if it is the only recording there."""
    if not isinstance(file, Path):
        return []
    with suppress(ConversionError):  # its folder need not be readable
        files = list(islice(walk(file.parent), _MOST_NEIGHBOURS))
        is_alone = len(files) < _MOST_NEIGHBOURS and sum(name.endswith(file.suffix) for name in files) == 1
        return unread_footage(file.parent, [name for name in files if is_alone or name.startswith(f"{file.stem}.")])
    return []
