"""An HDF5 file in a bucket, read by ranges.

h5py holds its lock while it waits for the bytes, which other threads bring. The garbage collector runs in any thread,
and needs that lock to free an h5py object. If it ran in one of those threads, each would wait for the other for ever.
"""

import gc
import io
import os
import threading
from collections.abc import Callable
from typing import IO, Any

import h5py
from h5py._objects import phil as h5py_lock

from robo_datasets.io.storage.remote import RemotePath


def open_remote(path: RemotePath) -> h5py.File:
    if _GUARD not in gc.callbacks:
        gc.callbacks.append(_GUARD)
    return h5py.File(_RemoteFile(path.open()), "r", locking=False)


class _CollectionGuard:
    """Lets a collection outside the main thread free something only if it gets h5py's lock without waiting.

    Switching the collector off for a read is not enough, since a collection may be under way when the read begins.
    """

    def __init__(self) -> None:
        self._undo: Callable[[], None] | None = None  # Python runs one collection at a time

    def __call__(self, phase: str, _info: dict[str, int]) -> None:
        if phase == "stop":
            if self._undo:
                self._undo()
        elif threading.get_ident() == threading.main_thread().ident:  # which brings no bytes, and so may wait
            self._undo = None
        elif h5py_lock.acquire(blocking=False):
            self._undo = h5py_lock.release
        else:
            gc.freeze()  # a collection cannot be called off, but it can be left nothing to look at
            self._undo = gc.unfreeze


_GUARD = _CollectionGuard()


class _RemoteFile(io.RawIOBase):
    """Holds off the collector while it reads, since what a frozen collection spares must wait for a full one."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any, /) -> int:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            data = self._file.read(len(buffer))
        finally:
            if was_enabled:
                gc.enable()
        buffer[: len(data)] = data
        return len(data)
