"""Finding input files, and keeping names from inside files within their folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from robo_datasets.errors import ConversionError

_LITTER = {"__MACOSX", "lost+found", "Thumbs.db"}


def is_litter(name: str) -> bool:
    return name.startswith(".") or name in _LITTER


def natural_key(path: str) -> list[tuple[list[int | str], str]]:
    """Sorts `episode_2` before `episode_10`, one folder level at a time."""
    return [
        ([int(run) if index % 2 else run for index, run in enumerate(re.split(r"([0-9]+)", part))], part)
        for part in path.split("/")
    ]


def walk(root: Path) -> Iterator[str]:
    """Relative paths of the files below `root`, in natural order. Follows links, but never in a circle."""

    def visit(folder: str, prefix: str, above: frozenset[str]) -> Iterator[str]:
        real = os.path.realpath(folder)
        if real in above:
            return
        try:
            with os.scandir(folder) as listing:
                items = sorted(listing, key=lambda item: natural_key(item.name))
        except OSError as error:
            raise ConversionError(f"cannot list {folder}: {error.strerror}") from None
        for item in items:
            if is_litter(item.name):
                continue
            if item.is_dir():
                yield from visit(item.path, f"{prefix}{item.name}/", above | {real})
            else:
                yield prefix + item.name

    return visit(os.fspath(root), "", frozenset())


def stamp(path: Path) -> tuple[int, int]:
    """Size and time of change; zeros for a file that cannot be reached, which then fails when it is opened."""
    try:
        status = path.stat()
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns


def stays_inside(relative: str) -> bool:
    """Whether a name can be joined to a folder without leaving it or reaching hidden state."""
    path = PurePosixPath(relative)
    hidden = any(part.startswith(".") for part in path.parts)
    return bool(path.parts) and not (path.is_absolute() or hidden or "\0" in relative)
