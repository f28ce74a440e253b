"""Paths of either kind, finding input files, and keeping names from inside files within their folder."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import IO, TypeVar

from robo_datasets.errors import ConversionError, without_credentials
from robo_datasets.io.storage.remote import RemotePath

T = TypeVar("T")
R = TypeVar("R")
AnyPath = Path | RemotePath
StrPath = str | os.PathLike[str]
Version = tuple[int, int | str, int]

_LITTER = {"__MACOSX", "lost+found", "Thumbs.db"}
_REQUESTS_AT_ONCE = 16
_COPIED_AT_ONCE = 32 << 20


def as_text(given: StrPath | RemotePath) -> str:
    """A summary's folder in a bucket is no `PathLike`, or libraries would take it for one on the disk."""
    return str(given) if isinstance(given, RemotePath) else os.fspath(given)


def as_path(given: StrPath | RemotePath) -> AnyPath:
    """Takes `etils.epath` paths too."""
    text = as_text(given)
    if not re.match(r"[a-z][a-z0-9]+://[^/]", text):
        return Path(text).expanduser()
    if without_credentials(text) != text:
        raise ConversionError(
            f"{text} holds credentials, which would be stored with the result. Give the URL without them: "
            "each store takes them from its own settings, such as AWS_ACCESS_KEY_ID or HF_TOKEN"
        )
    return RemotePath.of(text.rstrip("/"))


def users_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()


def remove_own_folder(folder: Path, process: int) -> None:
    """Deletes a temporary folder that `process` has made. A worker that is forked from it leaves the folder alone."""
    if os.getpid() == process:
        shutil.rmtree(folder, ignore_errors=True)


def as_input(path: AnyPath) -> AnyPath:
    """A folder that is read and never changed, so that one listing of a bucket answers every question."""
    return path.listed() if isinstance(path, RemotePath) else path


def open_binary(path: AnyPath, read_ahead: int) -> IO[bytes]:
    """`read_ahead` is the least that one request to a bucket fetches."""
    return path.open(read_ahead=read_ahead) if isinstance(path, RemotePath) else path.open("rb")


@contextmanager
def on_disk(path: AnyPath) -> Iterator[Path]:
    """For a reader that takes nothing else: an object in a bucket is copied to the temporary folder."""
    if isinstance(path, Path):
        yield path
        return
    with tempfile.NamedTemporaryFile() as copy, path.open() as original:
        shutil.copyfileobj(original, copy, _COPIED_AT_ONCE)
        copy.flush()
        yield Path(copy.name)


def for_each(place: AnyPath, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` for small operations on files at `place`. In a bucket, several wait for their answers at once."""
    if isinstance(place, Path):
        yield from map(function, items)
        return
    waiting = iter(items)
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        while chunk := list(islice(waiting, 16 * _REQUESTS_AT_ONCE)):
            yield from threads.map(function, chunk)


def is_litter(name: str) -> bool:
    return name.startswith(".") or name in _LITTER


def natural_key(path: str) -> list[tuple[list[int | str], str]]:
    """Sorts `episode_2` before `episode_10`, one folder level at a time."""
    return list(map(_name_key, path.split("/")))


@lru_cache(maxsize=4096)  # the same names come in folder after folder
def _name_key(name: str) -> tuple[list[int | str], str]:
    return [int(run) if index % 2 else run for index, run in enumerate(re.split(r"([0-9]+)", name))], name


def walk(root: AnyPath) -> Iterator[str]:
    """Relative paths of the files below `root`, in natural order. Follows links, but never in a circle."""
    if isinstance(root, RemotePath):
        return iter(
            sorted((name for name in root.files() if not any(map(is_litter, name.split("/")))), key=natural_key)
        )

    def visit(folder: str, prefix: str, above: frozenset[str]) -> Iterator[str]:
        real = os.path.realpath(folder)
        if real in above:
            return
        try:
            with os.scandir(folder) as listing:
                items = sorted(listing, key=lambda item: _name_key(item.name))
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


def stamp(path: AnyPath) -> tuple[int, int | str]:
    """Size and time of change; zeros for a file that cannot be reached, which then fails when it is opened."""
    try:
        status = path.stat()
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns


def status_changed(path: AnyPath) -> int:
    """Its `ctime`; 0 for a file that has none or cannot be reached."""
    try:
        return path.stat().st_ctime_ns if isinstance(path, Path) else 0
    except (OSError, ValueError):
        return 0


def version_of(path: AnyPath) -> Version:
    """Its `stamp`, which a copy can preserve, and `status_changed`, which none can."""
    try:
        status = path.stat()
    except OSError:
        return 0, 0, 0
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns if isinstance(status, os.stat_result) else 0


def is_dead_link(path: AnyPath) -> bool:
    return isinstance(path, Path) and path.is_symlink() and not os.path.exists(path)  # noqa: PTH110 - never raises


def stays_inside(relative: str) -> bool:
    """Whether a name can be joined to a folder without leaving it or reaching hidden state."""
    parts = [part for part in relative.split("/") if part not in ("", ".")]  # pathlib is slow for a whole manifest
    hidden = any(part.startswith(".") for part in parts)
    return bool(parts) and not (relative.startswith("/") or hidden or "\0" in relative)
