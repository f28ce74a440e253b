"""Lets SQLite read a database with its log, on a disk or in a bucket, while no file is changed or made.

Only SQLite itself knows what a `-wal` or `-journal` file adds or takes back. It would write while it works that out,
and make a `-shm` file even if it is told only to read. So it gets a file system whose writes stay in memory.
"""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

import apsw

from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.sources.series.rosbag.storage.sqlite_logs import logs_of

_NAME = "/bag"  # what SQLite knows the database as


def connect(path: AnyPath, stack: ExitStack) -> apsw.Connection:
    logs = logs_of(path.parent, path.name)
    if isinstance(path, Path) and not logs:
        flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
        return stack.enter_context(closing(apsw.Connection(f"{path.absolute().as_uri()}?immutable=1", flags)))
    files = {_NAME + suffix: stack.enter_context(one.open("rb")) for suffix, one in {"": path, **logs}.items()}
    system = _FileSystem(files)
    stack.callback(system.unregister)
    database = stack.enter_context(closing(apsw.Connection(_NAME, apsw.SQLITE_OPEN_READWRITE, system.name)))
    database.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
    database.execute("PRAGMA locking_mode=EXCLUSIVE").fetchall()  # the log's index then needs no shared memory
    return database


class _File:
    """SQLite writes and reads whole pages, so what it has written is found again by its offset alone."""

    def __init__(self, file: IO[bytes] | None) -> None:
        self._file, self._size = file, file.seek(0, 2) if file else 0
        self._written: dict[int, bytes] = {}

    def xRead(self, amount: int, offset: int) -> bytes:
        if offset in self._written:
            return self._written[offset][:amount]
        if not self._file or offset >= self._size:
            return b""
        self._file.seek(offset)
        return self._file.read(amount)

    def xWrite(self, data: memoryview, offset: int) -> None:
        self._written[offset] = bytes(data)
        self._size = max(self._size, offset + len(data))

    def xTruncate(self, size: int) -> None:
        self._size = size

    def xFileSize(self) -> int:
        return self._size

    def _decline(self, *_: Any) -> int:
        """There is nothing to lock, flush or close, and nothing special about the device."""
        return 0

    xLock = xUnlock = xCheckReservedLock = xSync = xClose = xSectorSize = xDeviceCharacteristics = _decline

    def xFileControl(self, *_: Any) -> bool:
        return False


class _FileSystem(apsw.VFS):
    def __init__(self, files: dict[str, IO[bytes]]) -> None:
        self.name, self._files = uuid4().hex, files
        super().__init__(self.name, base="")

    def xOpen(self, name: str | apsw.URIFilename | None, flags: list[int]) -> Any:
        if name is None:  # a temporary file, for sorting
            return apsw.VFSFile("", name, flags)
        flags[1] = flags[0]
        return _File(self._files.get(name if isinstance(name, str) else name.filename()))

    def xFullPathname(self, name: str) -> str:
        return name

    def xAccess(self, pathname: str, flags: int) -> bool:
        return pathname in self._files

    def xDelete(self, filename: str, syncdir: bool) -> None:
        self._files.pop(filename, None)
