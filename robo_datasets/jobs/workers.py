"""Runs tasks on an executor, a few at a time, and outlives the death of a worker."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import nullcontext
from itertools import islice
from typing import Any, Generic, Self, TypeVar

from robo_datasets.jobs.processes import deaf_to_ctrl_c, local_pool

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
