"""Runs tasks on a `dask.distributed` cluster whose workers see the same input and output."""

import hashlib
import pickle
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

from robo_datasets.errors import ConversionError, missing_extra, without_credentials
from robo_datasets.jobs.summary import Console
from robo_datasets.jobs.workers import Crash, Workers
from robo_datasets.version import __version__

T = TypeVar("T")
R = TypeVar("R")

_SECONDS_BETWEEN_COUNTS = 2


@cache
def code_version() -> str:
    """The version with a digest of the code, since two checkouts can differ under one version number."""
    package, code = Path(__file__).parents[1], hashlib.blake2b(digest_size=4)
    for path in sorted([*package.rglob("*.py"), *package.rglob("*.json")]):
        code.update(path.read_bytes())
    return f"{__version__} (code {code.hexdigest()}, av {metadata.version('av')})"


def _guard(expected: str) -> Callable[[bytes], Any]:
    """A closure travels by value, so it runs, and can refuse, on a worker with any version of this package or none."""

    def run(task: bytes) -> Any:
        import socket

        try:
            from robo_datasets.jobs.cluster import code_version as version_here

            found = version_here()
        except ImportError as error:
            found = f"no usable version ({error})"
        if found != expected:
            return (
                False,
                f"a worker on {socket.gethostname()} has robo_datasets {found}, and this command has {expected}",
            )
        function, argument = pickle.loads(task)
        return True, function(argument)

    return run


class Cluster(Workers):
    """Tasks and results are paths and receipts: pictures never pass through the scheduler."""

    def __init__(self, address: str, console: Console) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise missing_extra("--scheduler", "dask") from None
        if without_credentials(address) != address:
            raise ConversionError(f"--scheduler {address} holds credentials, which Dask does not take; leave them out")
        try:
            self._client: Any = Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ConversionError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        super().__init__(0, None)
        self._address, self._console = address, console
        self._guard, self._counted_at = _guard(code_version()), 0.0

    def __exit__(self, *_: object) -> None:
        self._client.close()

    @property
    def count(self) -> int:
        """Waits while there are no workers, and follows a cluster that grows."""
        if time.monotonic() - self._counted_at > _SECONDS_BETWEEN_COUNTS:
            if not self._client.nthreads():
                self._console.note(f"Waiting for workers to join {self._address}")
                self._client.wait_for_workers(1)
            self._count, self._counted_at = max(1, sum(self._client.nthreads().values())), time.monotonic()
        return self._count

    def map(
        self, function: Callable[[T], R], tasks: Iterable[T], on_wait: Callable[[T, float], None] | None = None
    ) -> Iterator[tuple[T, R | Crash]]:
        """Dask blames a worker's death on every task that was queued there, so each is tried again on its own."""
        suspects = []
        for task, result in super().map(function, tasks, on_wait):
            if isinstance(result, Crash):
                suspects.append(task)
            else:
                yield task, result
        for task in suspects:
            yield from super().map(function, [task], on_wait)

    def _submit(self, function: Callable[[T], R], task: T) -> Future[Any]:
        """Avoids Dask's executor, which logs a traceback if the job ends while that fetches a result."""
        ended: Future[Any] = Future()
        self._client.submit(self._guard, pickle.dumps((function, task)), pure=False).add_done_callback(ended.set_result)
        return ended

    def _result(self, future: Future[Any]) -> Any:
        from distributed import KilledWorker

        try:
            is_accepted, result = future.result().result()
        except KilledWorker:  # Dask has tried it on several workers already
            return Crash()
        except CancelledError:
            raise ConversionError(f"lost the scheduler at {self._address}; the same command resumes") from None
        if not is_accepted:
            raise ConversionError(f"{result}. Install the same on every machine")
        return result
