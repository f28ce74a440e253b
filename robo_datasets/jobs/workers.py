"""Runs tasks a few at a time, in as many processes as fit the machine, and outlives the death of any."""

import ctypes
import gc
import os
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from robo_datasets.core.source import Entry
from robo_datasets.errors import ConversionError

T = TypeVar("T")
R = TypeVar("R")


_PATIENCE_SECONDS = 15.0
_PATIENCE_FACTOR = 4  # times the longest that a task has taken


class Crash:
    """Stands for the result of a task that killed its worker, also when it ran alone."""


class _Watch(Generic[T]):
    """Tells of tasks that take far longer than the others, and again whenever their time has doubled."""

    def __init__(self, on_wait: Callable[[T, float], None] | None) -> None:
        self._on_wait = on_wait
        self._started: dict[Future[Any], float] = {}
        self._told_at: dict[Future[Any], float] = {}
        self._longest = 0.0

    def look_at(self, running: dict[Future[Any], T]) -> None:
        now = time.monotonic()
        for future, task in running.items():
            seconds = now - self._started.setdefault(future, now)
            patience = max(_PATIENCE_SECONDS, _PATIENCE_FACTOR * self._longest, 2 * self._told_at.get(future, 0))
            if seconds > patience and self._on_wait:
                self._told_at[future] = seconds
                self._on_wait(task, seconds)

    def finished(self, future: Future[Any]) -> None:
        now = time.monotonic()
        self._longest = max(self._longest, now - self._started.pop(future, now))


class Workers:
    """Processes start with the first task, so a finished job starts none."""

    def __init__(self, count: int, executor: Executor | None) -> None:
        self._count = count
        self._given = executor
        self._own: Executor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self._stop(kill=error_type is not None)

    @property
    def count(self) -> int:
        return self._count

    def _submit(self, function: Callable[[T], R], task: T) -> Future[Any]:
        with nullcontext() if self._given or self._own else deaf_to_ctrl_c():
            return self._executor().submit(function, task)

    def _result(self, future: Future[Any]) -> Any:
        return future.result()

    def _executor(self) -> Executor:
        if self._given:
            return self._given
        if not self._own:
            self._own = local_pool(self.count)
        return self._own

    def _stop(self, *, kill: bool) -> None:
        if self._own:
            self._own.shutdown(wait=True, kill_workers=kill)  # type: ignore[call-arg]
            self._own = None

    def map(
        self, function: Callable[[T], R], tasks: Iterable[T], on_wait: Callable[[T, float], None] | None = None
    ) -> Iterator[tuple[T, R | Crash]]:
        """Each task with its result, as they finish. `on_wait` hears of one that takes long, and of its seconds."""
        waiting, watch = iter(tasks), _Watch(on_wait)
        while suspects := (yield from self._until_crash(function, waiting, watch)):
            for task in suspects:
                if (yield from self._until_crash(function, iter([task]), watch)):
                    yield task, Crash()

    def each(
        self,
        function: Callable[[list[T]], list[R]],
        batches: Iterable[list[T]],
        on_wait: Callable[[list[T], float], None] | None = None,
    ) -> Iterator[tuple[T, R | Crash]]:
        """Each item with its result. A batch that ends its worker is tried again item by item."""
        singles = []
        for batch, results in self.map(function, batches, on_wait):
            if not isinstance(results, Crash):
                yield from zip(batch, results, strict=True)
            elif len(batch) == 1:
                yield batch[0], results
            else:
                singles += [[item] for item in batch]
        if singles:
            yield from self.each(function, singles, on_wait)

    def _until_crash(
        self, function: Callable[[T], R], waiting: Iterator[T], watch: "_Watch[T]"
    ) -> Generator[tuple[T, R], None, list[T]]:
        """Returns the tasks that were under way when a worker died."""
        running: dict[Future[R], T] = {}
        unsent = list(islice(waiting, 1))
        try:
            while unsent or running:
                while unsent and len(running) < 2 * self.count:
                    running[self._submit(function, unsent[0])] = unsent[0]
                    unsent = list(islice(waiting, 1))
                watch.look_at(dict(islice(running.items(), self.count)))  # the others wait for a worker
                for future in wait(running, _PATIENCE_SECONDS / 10, FIRST_COMPLETED).done:
                    result = self._result(future)
                    watch.finished(future)
                    yield running.pop(future), result
            return []
        except BrokenExecutor:
            if self._given:
                raise
            self._stop(kill=True)
            return [*running.values(), *unsent]
        finally:
            if self._given:  # it is not ours to kill, and its tasks must not write after we have left
                wait([future for future in running if not future.cancel()])


class ThisProcess(Workers):
    """For work that is too little to start others for."""

    def __init__(self) -> None:
        super().__init__(1, None)

    def map(
        self, function: Callable[[T], R], tasks: Iterable[T], on_wait: Callable[[T, float], None] | None = None
    ) -> Iterator[tuple[T, R | Crash]]:
        return ((task, function(task)) for task in tasks)


# Each worker has one core, so libraries must not start a thread for every other.
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
# loky would replace a worker that has grown by forking from one of the pool's threads, which is not safe.
_NEVER_RETIRE = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_PR_SET_PDEATHSIG = 1
_THREADS = Path("/proc/self/task")


@cache
def _loky() -> tuple[Any, bool]:
    """The library, and whether it has read our setting, as it does when it is first imported."""
    is_first, before = "loky" not in sys.modules, dict(os.environ)
    os.environ.update(_NEVER_RETIRE)
    try:
        import loky
    finally:
        for name in _NEVER_RETIRE:
            os.environ.pop(name)
        os.environ.update({name: before[name] for name in _NEVER_RETIRE if name in before})
    return loky, is_first


def local_pool(count: int) -> Executor:
    """Forked workers need not import everything again, which is a third of a small job.

    But a fork inherits the locks of other threads, such as TensorFlow's or a bucket client's, and would wait for them
    for ever. Workers then start afresh, in loky's way, which does not import `__main__` again.
    """
    from multiprocessing import get_context

    loky, never_retires = _loky()
    context = get_context("fork") if never_retires and _is_only_thread() else None
    pool: Executor = loky.ProcessPoolExecutor(
        count, context=context, initializer=_start_worker, initargs=(os.getpid(),), env=_ONE_THREAD | _NEVER_RETIRE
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


def _end_with(parent: int) -> None:
    """Ends this worker with its parent. On Linux the kernel does it, since a read that hangs can block all threads."""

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


def _keep_freed_memory() -> None:
    """Stops glibc from handing each freed image back to the kernel, which costs a page fault per 4 KB of the next."""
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


WORKERS_VARIABLE = "ROBO_DATASETS_WORKERS"
_IDLE_WORKER_BYTES = 250 << 20
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _container_limits() -> Iterator[int]:
    """The memory limits of our control group and those above it, which is where containers and Slurm put theirs."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        group, name = Path(path.lstrip("/")), "memory.limit_in_bytes" if controllers else "memory.max"
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # absent, or "max"
                yield int((_CGROUPS / controllers / folder / name).read_text())


def usable_memory() -> int:
    import psutil

    return int(min([psutil.virtual_memory().available, *_container_limits()]))


def _given_workers() -> int | None:
    given = os.environ.get(WORKERS_VARIABLE)
    if given and (not given.isdecimal() or int(given) < 1):
        raise ConversionError(f"{WORKERS_VARIABLE} must be a whole number of at least 1, not {given!r}")
    return int(given) if given else None


def usable_cores() -> int:
    return _given_workers() or int(_loky()[0].cpu_count())


def default_workers(entries: list[Entry]) -> int:
    if given := _given_workers():
        return given
    held: Counter[str] = Counter()
    for entry in entries:
        held[entry.unit] += entry.size
    # What a worker reads whole, and as much again for what it makes of it.
    each = _IDLE_WORKER_BYTES + 2 * max(held.values(), default=0)
    return max(1, min(usable_cores(), (usable_memory() - _IDLE_WORKER_BYTES) // each))
