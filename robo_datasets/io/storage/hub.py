"""What reading from the Hugging Face Hub and uploading to it share, and which revision an input is."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any, TypeVar

T = TypeVar("T")

_TRIES, _LONGEST_WAIT = 8, 3600  # a limit on commits lasts an hour
_DATASET = re.compile(r"hf://datasets/([^/@]+/[^/@]+)(?=/|$)")  # a URL that names no revision
_VERSION_TAGS = ("v3.0", "v2.1", "v2.0")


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


def retried(request: Callable[[], T], tell: Callable[[str], None]) -> T:
    """Asks again where the Hub is busy or broken, which its client does only for some requests.

    `tell` gets a line for the user before each wait.
    """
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
            tell(f"The Hub answered {status_of(error) or 'nothing'}; trying again in {seconds} s")
            time.sleep(seconds)
    raise AssertionError


def at_revision(url: str, revision: str | None) -> str:
    """A revision that the URL names stays."""
    return _DATASET.sub(rf"\g<0>@{revision}", url, count=1) if revision else url


def version_tag(url: str, files: Any) -> str | None:
    """The tag or branch at which lerobot reads the dataset at this URL, through the file system `files`.

    Each lerobot takes its own format's version, so the newest comes first. None stands for the main branch, which
    lerobot takes where there is no such tag. To other data such a tag means something else.
    """
    from huggingface_hub import HfApi

    if not (dataset := _DATASET.match(url)):
        return None
    files.resolve_path(url)  # which raises FileNotFoundError for a repository that is not there
    refs = HfApi().list_repo_refs(dataset[1], repo_type="dataset")
    names = {ref.name for ref in (*refs.branches, *refs.tags)}
    for tag in (tag for tag in _VERSION_TAGS if tag in names):
        with suppress(FileNotFoundError):
            files.info(at_revision(f"{url}/meta/info.json", tag))  # `exists` would hide the Hub's errors
            return tag
    return None
