"""The folders in which indexes are kept, outside any input. One is removed only while no process uses it."""

import atexit
import fcntl
import os
import shutil
import time
import uuid
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.folder import force_to_disk
from robo_datasets.io.storage.paths import remove_own_folder, users_cache

CACHE_VARIABLE = "ROBO_DATASETS_CACHE"
ELSEWHERE = f"Indexes are kept there; {CACHE_VARIABLE} names another folder"

_IN_USE, _MAKING, _TEMPORARY = "in_use", "making", "temporary-"
_KEPT_SECONDS, _TEMPORARY_SECONDS = 30 * 24 * 3600, 600  # since the last opening


def indexes_folder() -> Path:
    given = os.environ.get(CACHE_VARIABLE)
    return (Path(given).expanduser() if given else users_cache() / "robo_datasets").resolve() / "indexes"


class Store:
    """One index's folder, which is in use while this object lives."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            descriptor = os.open(folder / _IN_USE, os.O_RDWR | os.O_CREAT)
        except FileNotFoundError:
            raise self.gone() from None
        weakref.finalize(self, os.close, descriptor)
        _lock(descriptor, fcntl.LOCK_SH)
        os.utime(descriptor)

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.folder,)

    @classmethod
    def named(cls, name: str, tidy: Callable[[Path], None] = lambda _: None) -> Self:
        """`tidy` may delete files in its folder, and is called only if nobody uses that."""
        indexes_folder().mkdir(mode=0o700, parents=True, exist_ok=True)  # an index holds pickles
        _remove_forgotten(indexes_folder())
        folder = indexes_folder() / name
        folder.mkdir(exist_ok=True)
        with _alone_in(folder) as is_alone:
            if is_alone:
                tidy(folder)
        return cls(folder)

    @classmethod
    def temporary(cls) -> Self:
        """It lasts no longer than this process."""
        store = cls.named(_TEMPORARY + uuid.uuid4().hex)
        atexit.register(remove_own_folder, store.folder, os.getpid())
        return store

    @contextmanager
    def making(self) -> Iterator[None]:
        """The ranks of a training run take turns, so that all but the first find the work done."""
        with (self.folder / _MAKING).open("a+b") as file:
            _lock(file.fileno(), fcntl.LOCK_EX)
            try:
                yield
            finally:
                _lock(file.fileno(), fcntl.LOCK_UN)  # closing would not, while a forked process has it too

    def gone(self) -> ConversionError:
        return ConversionError(
            f"the index in {self.folder} has been deleted or changed since these samples were made. Open the dataset "
            "and call samples() again"
        )


def write_whole(path: Path, content: bytes) -> None:
    """A reader finds all of it or nothing, also after a crash."""
    partial = path.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        force_to_disk(partial)
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None


def _lock(descriptor: int, mode: int) -> bool:
    """False also on a file system without locks. Work may then be done twice, and nothing is removed."""
    try:
        fcntl.flock(descriptor, mode)
    except OSError:
        return False
    return True


@contextmanager
def _alone_in(folder: Path) -> Iterator[bool]:
    with (folder / _IN_USE).open("a+b") as file:
        yield _lock(file.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)


def _remove_forgotten(indexes: Path) -> None:
    for folder in indexes.iterdir():
        seconds = _TEMPORARY_SECONDS if folder.name.startswith(_TEMPORARY) else _KEPT_SECONDS
        with suppress(OSError):  # it is no index, or another process has just removed it
            if time.time() - (folder / _IN_USE).stat().st_mtime > seconds:
                with _alone_in(folder) as is_alone:
                    if is_alone:
                        shutil.rmtree(folder)
