"""An upload's requests, which are made again where the Hub is busy or broken."""

import time
from collections.abc import Callable
from typing import TypeVar

from robo_datasets.io.storage.hub import retried
from robo_datasets.jobs.summary import Console

T = TypeVar("T")


def patiently(request: Callable[[], T], console: Console) -> T:
    def wait(why: str, seconds: int) -> None:
        console.note(why)
        time.sleep(seconds)

    return retried(request, wait)
