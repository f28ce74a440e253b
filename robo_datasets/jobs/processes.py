"""Worker processes on this machine."""

import ctypes
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path

# Each worker has one core, so libraries must not start a thread for every other.
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_PR_SET_PDEATHSIG = 1
_THREADS = Path("/proc/self/task")


def local_pool(count: int) -> Executor:
    """Forked workers need not import everything again, which is a third of a small job.

    But a fork inherits the locks of other threads, such as TensorFlow's or a bucket client's, and would wait for them
    for ever. Workers then start afresh, in loky's way, which does not import `__main__` again.
    """
    from multiprocessing import get_context

    from loky import ProcessPoolExecutor

    context = get_context("fork") if _is_only_thread() else None
    pool: Executor = ProcessPoolExecutor(
        count, context=context, initializer=_start_worker, initargs=(os.getpid(),), env=_ONE_THREAD
    )
    return pool


def _is_only_thread() -> bool:
    """False where the system does not tell."""
    return _THREADS.is_dir() and len(list(_THREADS.iterdir())) == 1


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the parent ends its workers
    _end_with(parent)
    os.environ.update(_ONE_THREAD)
    gc.freeze()  # or a collection would copy every page that is shared with the parent
    _keep_freed_memory()
    _never_retire()


def _end_with(parent: int) -> None:
    """On Linux the kernel does it, since a read that hangs inside a library can keep every thread from running."""

    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    if prctl := getattr(ctypes.CDLL(None), "prctl", None):
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)
    if not prctl:
        threading.Thread(target=follow_parent, daemon=True).start()


def _never_retire() -> None:
    """loky would replace a worker that has grown by forking from one of the pool's threads, which is not safe."""
    from loky import process_executor

    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize


def _keep_freed_memory() -> None:
    """Or glibc hands each freed picture back to the kernel, and pays a page fault for every 4 KB of the next."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 16 << 20)
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)


@contextmanager
def deaf_to_ctrl_c() -> Iterator[None]:
    """Workers that start meanwhile inherit this, and so print no traceback if it comes during their imports."""
    is_main = threading.current_thread() is threading.main_thread()
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN) if is_main and signal.getsignal(signal.SIGINT) else None
    try:
        yield
    finally:
        if handler is not None:
            signal.signal(signal.SIGINT, handler)
