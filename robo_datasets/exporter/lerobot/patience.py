"""Asks the Hub again where it is busy or broken. Its client does so only for some requests, and not for commits."""

import re
import time
from collections.abc import Callable
from itertools import count
from typing import TypeVar

from robo_datasets.jobs.summary import Console

T = TypeVar("T")

_TRIES, _LONGEST_WAIT = 8, 3600  # a limit on commits lasts an hour


def _unwrapped(error: BaseException) -> BaseException:
    """The client reports a file's failed transfer as a RuntimeError."""
    return error.__cause__ if isinstance(error, RuntimeError) and error.__cause__ else error


def status_of(error: Exception) -> int | None:
    return getattr(getattr(_unwrapped(error), "response", None), "status_code", None)


def _is_passing(error: Exception) -> bool:
    if status := status_of(error):
        return status in (408, 429) or status >= 500
    kinds = type(_unwrapped(error)).__mro__
    return any(kind.__name__ == "TransportError" for kind in kinds)  # of whichever HTTP library it has


def _wait_asked_for(error: Exception) -> int | None:
    headers = getattr(getattr(_unwrapped(error), "response", None), "headers", {})
    found = re.fullmatch(r"(\d+)", headers.get("Retry-After", "")) or re.search(
        r"\br=0;\s*t=(\d+)", headers.get("RateLimit", "")
    )
    return int(found[1]) if found else None


def patiently(request: Callable[[], T], console: Console) -> T:
    for tried in count(1):
        try:
            return request()
        except Exception as error:
            if tried == _TRIES or not _is_passing(error):
                raise
            asked = _wait_asked_for(error)
            seconds = min(2 ** (tried - 1) if asked is None else asked, _LONGEST_WAIT)
            if status_of(error) == 429 and asked is None and tried > 3:
                seconds = _LONGEST_WAIT // (_TRIES - 4)  # so that the tries outlast the limit
            console.note(f"The Hub answered {status_of(error) or 'nothing'}; trying again in {seconds} s")
            time.sleep(seconds)
    raise AssertionError
