"""Runs tasks on an executor, a few at a time, and outlives the death of a worker."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager, nullcontext
from typing import Any, Self, TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Each worker has one core, so libraries must not start a thread for every other.
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
# Or glibc hands each freed picture back to the kernel, and pays a page fault for every 4 KB of the next.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(16 << 20), "MALLOC_TRIM_THRESHOLD_": str(256 << 20)}


class Crash:
    """Stands for the result of a task that killed its worker, also when it ran alone."""


def _start_worker(parent: int) -> None:
    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the parent ends its workers
    threading.Thread(target=follow_parent, daemon=True).start()


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Workers that start meanwhile inherit this, and so print no traceback if it comes during their imports."""
    is_main = threading.current_thread() is threading.main_thread()
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN) if is_main and signal.getsignal(signal.SIGINT) else None
    try:
        yield
    finally:
        if handler is not None:
            signal.signal(signal.SIGINT, handler)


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
        with nullcontext() if self._given or self._own else _deaf_to_ctrl_c():
            return self._executor().submit(function, task)

    def _result(self, future: Future[Any]) -> Any:
        return future.result()

    def _executor(self) -> Executor:
        if self._given:
            return self._given
        if not self._own:
            # Unlike multiprocessing's, loky's workers neither import `__main__` again nor copy a loaded TensorFlow.
            from loky import ProcessPoolExecutor

            self._own = ProcessPoolExecutor(
                self.count, initializer=_start_worker, initargs=(os.getpid(),), env=_ONE_THREAD | _KEEP_FREED_MEMORY
            )
        return self._own

    def _stop(self, *, kill: bool) -> None:
        if self._own:
            self._own.shutdown(wait=True, kill_workers=kill)  # type: ignore[call-arg]
            self._own = None

    def map(self, function: Callable[[T], R], tasks: Iterable[T]) -> Iterator[tuple[T, R | Crash]]:
        """Each task with its result, as they finish."""
        waiting = deque(tasks)
        while waiting:
            suspects: list[T] = []
            yield from self._until_crash(function, waiting, suspects)
            for task in suspects:
                again: list[T] = []
                yield from self._until_crash(function, deque([task]), again)
                if again:
                    yield task, Crash()

    def _until_crash(self, function: Callable[[T], R], waiting: deque[T], suspects: list[T]) -> Iterator[tuple[T, R]]:
        running: dict[Future[R], T] = {}
        try:
            while waiting or running:
                while waiting and len(running) < 2 * self.count:
                    future = self._submit(function, waiting[0])
                    running[future] = waiting.popleft()
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    result = self._result(future)
                    yield running.pop(future), result
        except BrokenExecutor:
            if self._given:
                raise
            self._stop(kill=True)
            suspects += running.values()
        finally:
            if self._given:  # it is not ours to kill, and its tasks must not write after we have left
                wait([future for future in running if not future.cancel()])
