"""The lock on an output folder, which the system releases when its process dies."""

import errno
import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from robo_datasets.jobs.console import Console
from robo_datasets.storage.paths import AnyPath


@contextmanager
def locked(path: AnyPath, console: Console, *, exclusive: bool) -> Iterator[None]:
    """Converting shares the lock; finishing needs it alone. A bucket has none."""
    if not isinstance(path, Path):
        yield
        return
    mode = fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH
    with path.open("a+b") as file:
        try:
            fcntl.flock(file, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            console.note("Waiting for another run on the same output folder")
            fcntl.flock(file, mode)
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                raise
            if exclusive:
                console.note("This file system has no locks: let only one run finish this output at a time")
        try:
            yield
        finally:
            with suppress(OSError):  # closing is not enough: workers that were forked meanwhile have the file open too
                fcntl.flock(file, fcntl.LOCK_UN)
