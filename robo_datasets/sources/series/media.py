"""Which files of an input are videos or pictures, and which belong to a dataset that lies in it."""

from collections import Counter
from collections.abc import Sequence
from posixpath import dirname

from robo_datasets.io.media.suffixes import VIDEOS
from robo_datasets.io.storage.markers import datasets_among
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.jobs.state_files import STATE_FOLDER

PICTURES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")


def outside_datasets(root: AnyPath, files: Sequence[str]) -> list[str]:
    """Without those of the LeRobot and RLDS datasets among them, and of our videos and reviews."""
    marked = {dirname(file) for file in files if f"/{file}".endswith(("/index.json", "/index.html"))}
    folders = [str(path) for path in datasets_among(root, files)]
    folders += [str(root / folder) for folder in marked if (root / folder / STATE_FOLDER).is_dir()]
    below = tuple(f"{folder}/".removeprefix(f"{root}/") for folder in folders)
    return [file for file in files if not file.startswith(below)]


def footage_among(files: Sequence[str]) -> list[str]:
    """Each video, and each folder of several pictures."""
    pictures = Counter(dirname(file) for file in files if file.lower().endswith(PICTURES))
    videos = [file for file in files if file.lower().endswith(VIDEOS)]
    return videos + [f"{count:,} pictures in {folder or '.'}" for folder, count in pictures.items() if count > 1]
