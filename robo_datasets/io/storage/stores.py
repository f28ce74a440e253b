"""The client of each kind of object store, and what sets one kind apart from the others.

The clients are fsspec's, which page through listings and retry passing errors a bounded number of times.
`etils.epath` would load TensorFlow to reach `gs://`.
"""

import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, TypeVar

from robo_datasets.errors import ConversionError, missing_extra
from robo_datasets.io.storage import hub

T = TypeVar("T")

_SECONDS_TO_CONNECT, _SECONDS_OF_SILENCE = 30, 60


@dataclass(frozen=True)
class Store:
    scheme: str
    extra: ClassVar[str | None] = None  # the extra of this package that installs its client
    read_options: ClassVar[Mapping[str, Any]] = {}

    def client(self, visit: str) -> Any:
        return _client(self, visit)

    def new_visit(self, url: str) -> str:
        """The paths at and below this URL share a client and a revision, in every process."""
        return ""

    def address(self, url: str, visit: str) -> str:
        """What the client is asked for."""
        return url

    def ask(self, request: Callable[[], T]) -> T:
        """Makes a request that only reads."""
        return request()

    def client_options(self) -> dict[str, Any]:
        return {"use_listings_cache": False}  # other processes write here too

    def cause_of(self, error: Exception) -> str:
        return " ".join(str(error).split()) or type(error).__name__

    def require_writable(self, url: str) -> None:
        """Refuses a place that must not be an output."""


class _Google(Store):
    extra = "gcs"

    def client_options(self) -> dict[str, Any]:
        import aiohttp

        logging.getLogger("gcsfs").addHandler(logging.NullHandler())  # or it prints the errors that we report
        # Older releases have no limit of their own. A total one would cut off a large file.
        timeout = aiohttp.ClientTimeout(total=None, sock_connect=_SECONDS_TO_CONNECT, sock_read=_SECONDS_OF_SILENCE)
        options = super().client_options() | {"requests_timeout": timeout}
        if os.environ.get("STORAGE_EMULATOR_HOST"):  # which has no gRPC, and is no reason to ask Google for anything
            os.environ.update(GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false", GCSFS_NO_TELEMETRY="true")
            options["token"] = "anon"
        return options


class _S3(Store):
    extra = "s3"

    def cause_of(self, error: Exception) -> str:
        if type(error).__name__ == "NoCredentialsError":
            return "found no AWS credentials. Set them up, or set FSSPEC_S3_ANON=1 for a public bucket"
        return super().cause_of(error)


class _Hub(Store):
    extra = "hub"
    read_options: ClassVar = {"cache_type": "none"}  # or it fetches 5 MB beyond each range

    def new_visit(self, url: str) -> str:
        """Its client keeps every listing for ever, so an input that is opened again needs a new one."""
        return f"{os.urandom(8).hex()} {url}"

    def address(self, url: str, visit: str) -> str:
        return hub.at_revision(url, _revision(self, visit))

    def ask(self, request: Callable[[], T]) -> T:
        return hub.retried(request, logging.getLogger(__name__).warning)

    def client_options(self) -> dict[str, Any]:
        return {"skip_instance_cache": True}

    def require_writable(self, url: str) -> None:
        raise ConversionError(
            f"{url.partition('/.robo_datasets/')[0]} is on the Hub, where each file would be a commit. "
            "Write to a folder; `export lerobot` uploads that with --repo-id and --push-to-hub"
        )


_KINDS: dict[str, type[Store]] = {"gs": _Google, "gcs": _Google, "s3": _S3, "s3a": _S3, "hf": _Hub}


def store_of(url: str) -> Store:
    scheme = url.partition("://")[0]
    return _KINDS.get(scheme, Store)(scheme)


@lru_cache(maxsize=64)
def _revision(store: _Hub, visit: str) -> str | None:
    client = store.client(visit)
    return store.ask(lambda: hub.version_tag(visit.partition(" ")[2], client))


@lru_cache(maxsize=64)
def _client(store: Store, _visit: str) -> Any:
    import fsspec

    try:
        return fsspec.filesystem(store.scheme, **store.client_options())
    except (ImportError, ValueError) as error:
        if store.extra and isinstance(error, ImportError):
            raise missing_extra(f"{store.scheme}://", store.extra) from None
        raise ConversionError(f"cannot reach {store.scheme}:// ({error})") from None
