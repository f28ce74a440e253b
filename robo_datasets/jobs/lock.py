"""The lock by which runs share an OUT."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.jobs.state_files import LOCK
from robo_datasets.jobs.summary import Console

_ENOTSUPP = 524  # the kernel's own, which Cray's DVS lets out
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, _ENOTSUPP)
_open_locks: set[int] = set()


def _let_go_in_child() -> None:
    """A forked worker shares its parent's lock, and one that cannot be ended would hold it for ever."""
    for descriptor in _open_locks:
        with Path(os.devnull).open("rb") as nothing:
            os.dup2(nothing.fileno(), descriptor, inheritable=False)
    _open_locks.clear()


os.register_at_fork(after_in_child=_let_go_in_child)


@contextmanager
def locked(out: AnyPath, console: Console, *, exclusive: bool) -> Iterator[None]:
    """Converting shares the lock; finishing needs it alone. A bucket has none."""
    if not isinstance(out, Path):
        yield
        return
    mode = fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH
    with (out / LOCK).open("a+b") as file:
        try:
            fcntl.flock(file, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            console.note("Waiting for another run on the same output folder")
            fcntl.flock(file, mode)
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            if exclusive:
                console.note("This file system has no locks: let only one run finish this output at a time")
        _open_locks.add(file.fileno())
        try:
            yield
        finally:
            _open_locks.discard(file.fileno())
