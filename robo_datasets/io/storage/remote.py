"""A path in an object store, with the part of `pathlib.Path` that this package uses."""

import errno
import io
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.stores import store_of

_READ_AHEAD = 1 << 20
_VERSIONS = ("generation", "ETag", "etag", "blob_id", "mtime", "created")


class Status(NamedTuple):
    st_size: int
    st_mtime_ns: str  # not a time, but whatever the store changes with the content


@contextmanager
def _explained(url: str) -> Iterator[None]:
    """Each client has its own exceptions. Callers get an OSError with the path and the cause."""
    try:
        yield
    except ConversionError:
        raise
    except FileNotFoundError:
        raise FileNotFoundError(errno.ENOENT, "No such object or bucket", url) from None
    except Exception as error:
        raise OSError(errno.EIO, store_of(url).cause_of(error), url) from error


def _status(info: Mapping[str, Any]) -> Status:
    return Status(int(info["size"]), str(next((info[key] for key in _VERSIONS if info.get(key)), "")))


@dataclass(frozen=True)
class RemotePath:
    url: str
    # Every object below an input's folder, by URL, so that planning asks the store once. It stays out of tasks.
    listing: Mapping[str, Status] | None = field(default=None, compare=False, repr=False)
    visit: str = field(default="", compare=False, repr=False)  # see `Store.new_visit`

    @classmethod
    def of(cls, url: str) -> Self:
        return cls(url, visit=store_of(url).new_visit(url))

    def __reduce__(self) -> tuple[Any, ...]:
        return RemotePath, (self.url, None, self.visit)

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: object) -> Self:
        return self if str(name) in ("", ".") else replace(self, url=f"{self.url}/{name}")

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def stem(self) -> str:
        return self.name.rpartition(".")[0] or self.name

    @property
    def parent(self) -> "RemotePath":
        return RemotePath(self.url.rpartition("/")[0] if self.url.count("/") > 2 else self.url, visit=self.visit)

    @property
    def _store(self) -> Any:
        return store_of(self.url).client(self.visit)

    @property
    def _address(self) -> str:
        """Its URL, with the revision that is read where that is not the store's default."""
        return store_of(self.url).address(self.url, self.visit)

    def _read(self, request: Callable[..., Any], **options: Any) -> Any:
        address = self._address
        return store_of(self.url).ask(lambda: request(address, **options))

    def resolve(self) -> Self:
        return self

    def files(self) -> dict[str, Status]:
        """Every object below this folder, by relative path."""
        prefix = self.url + "/"
        if self.listing is not None:
            return {url.removeprefix(prefix): one for url, one in self.listing.items() if url.startswith(prefix)}
        found: dict[str, Any] = {}
        with suppress(FileNotFoundError), _explained(self.url):
            found, prefix = self._read(self._store.find, detail=True), self._store._strip_protocol(self._address) + "/"
        return {
            name.removeprefix(prefix): _status(info)
            for name, info in found.items()
            if name.startswith(prefix) and info["type"] == "file" and not name.endswith("/")
        }

    def listed(self) -> Self:
        """This folder as it is now."""
        return replace(self, listing={f"{self.url}/{name}": status for name, status in self.files().items()})

    def _info(self) -> Mapping[str, Any] | None:
        with suppress(FileNotFoundError), _explained(self.url):
            info: Mapping[str, Any] = self._read(self._store.info)
            return info
        return None

    def stat(self) -> Status:
        if self.listing is not None:
            status = self.listing.get(self.url)
        else:
            status = _status(info) if (info := self._info()) else None
        if status is None:
            raise FileNotFoundError(errno.ENOENT, "No such object or bucket", self.url)
        return status

    def exists(self) -> bool:
        """Whether there is an object of this very name."""
        with suppress(FileNotFoundError):
            return self.stat() is not None
        return False

    def is_dir(self) -> bool:
        return bool(self.files()) if self.listing is not None else (self._info() or {}).get("type") == "directory"

    def open(self, mode: str = "rb", *, read_ahead: int = _READ_AHEAD) -> IO[bytes]:
        assert mode == "rb"
        return io.BufferedReader(_Object(self), read_ahead)

    def read_bytes(self, start: int | None = None, stop: int | None = None) -> bytes:
        with _explained(self.url):
            return bytes(self._read(self._store.cat_file, start=start, end=stop, **store_of(self.url).read_options))

    def read_text(self) -> str:
        return self.read_bytes().decode()

    def write_bytes(self, data: bytes) -> None:
        store_of(self.url).require_writable(self.url)
        with _explained(self.url):
            self._store.pipe_file(self.url, data)

    def upload(self, file: Path) -> None:
        """An object appears whole, or not at all."""
        store_of(self.url).require_writable(self.url)
        with _explained(self.url):
            self._store.put_file(os.fspath(file), self.url)

    def copy_to(self, target: "RemotePath") -> None:
        with _explained(target.url):
            self._store.cp_file(self.url, target.url)

    def unlink(self) -> None:
        with suppress(FileNotFoundError), _explained(self.url):
            self._store.rm_file(self.url)


class _Object(io.RawIOBase):
    """Reads by ranges, so that nothing is copied whole first."""

    def __init__(self, path: RemotePath) -> None:
        self.name = path.url
        self._path, self._size, self._position = path, path.stat().st_size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        return self._position

    def readinto(self, buffer: Any, /) -> int:
        stop = min(self._position + len(buffer), self._size)
        data = self._path.read_bytes(self._position, stop) if stop > self._position else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
