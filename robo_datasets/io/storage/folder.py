"""A folder that a job writes to, on a disk or in a bucket. Names are relative to it."""

import errno
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from robo_datasets.io.storage.paths import AnyPath, walk
from robo_datasets.io.storage.remote import RemotePath


def force_to_disk(path: Path) -> None:
    """Syncs a file's content, or a folder's names. Some network file systems cannot, and write through anyway."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP, errno.ENOSYS):
            raise
    finally:
        os.close(descriptor)


class Folder(ABC):
    """A file appears whole or not at all, also after a power cut. A move may be cut short, and leave both files."""

    root: AnyPath

    def path(self, name: str) -> AnyPath:
        return self.root / name

    @abstractmethod
    def scratch_parent(self) -> Path:
        """A local folder from which `put` is cheap."""

    @abstractmethod
    def refresh(self) -> None:
        """Makes `size` and `names` see what other processes have written."""

    @abstractmethod
    def size(self, name: str) -> int | None:
        """None if there is no such file."""

    @abstractmethod
    def version(self, name: str) -> int | str:
        """Changes whenever the file is written. In a bucket, as of the last `refresh`."""

    @abstractmethod
    def below(self, folder: str) -> list[str]:
        """The files at any depth in a folder."""

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """What lies directly in a folder."""

    @abstractmethod
    def put(self, file: Path, name: str, *, sync: bool = True) -> None:
        """Takes over a local file. Without `sync`, a power cut may empty it."""

    def move(self, old: str, new: str) -> None:
        self.move_from(self, old, new)

    @abstractmethod
    def move_from(self, source: "Folder", old: str, new: str) -> None:
        """`source` is a folder of the same kind."""

    def sync_names(self, names: Iterable[str]) -> None:  # noqa: B027 - an object is safe once it is written
        """Makes the coming or going of these files, and of the folders above them, outlast a power cut."""

    @abstractmethod
    def remove(self, name: str) -> None: ...

    def make(self, folder: str) -> None:  # noqa: B027 - a bucket has no folders
        """Makes sure that files can be put into a folder."""

    def prune(self, name: str) -> None:  # noqa: B027 - a bucket has no folders
        """Removes the folders above a file that is gone, as far as they are empty."""

    @abstractmethod
    def read(self, name: str) -> bytes | None:
        """None if there is no such file."""

    def write(self, name: str, data: bytes, *, sync: bool = True) -> None:
        with self.creating(name, sync=sync) as file:
            file.write_bytes(data)

    @contextmanager
    def creating(self, name: str, *, sync: bool = True) -> Iterator[Path]:
        """A local file that becomes `name` if nothing goes wrong."""
        file = self.scratch_parent() / f"partial-{os.urandom(8).hex()}"
        try:
            yield file
            self.put(file, name, sync=sync)
        except BaseException:
            file.unlink(missing_ok=True)
            raise


class DiskFolder(Folder):
    root: Path

    def __init__(self, root: Path, scratch: str) -> None:
        self.root, self._scratch = root, root / scratch

    def scratch_parent(self) -> Path:
        return self._scratch

    def refresh(self) -> None:
        """Nothing is cached."""

    def size(self, name: str) -> int | None:
        try:
            return os.stat(f"{self.root}/{name}").st_size  # noqa: PTH116 - several times faster, and called per piece
        except (FileNotFoundError, NotADirectoryError):
            return None

    def read(self, name: str) -> bytes | None:
        try:
            with open(f"{self.root}/{name}", "rb", buffering=0) as file:  # noqa: PTH123 - likewise, per receipt
                return file.readall()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def version(self, name: str) -> int:
        return os.stat(f"{self.root}/{name}").st_mtime_ns  # noqa: PTH116

    def below(self, folder: str) -> list[str]:
        return [f"{folder}/{name}" for name in walk(self.root / folder)] if (self.root / folder).is_dir() else []

    def names(self, folder: str) -> list[str]:
        return sorted(os.listdir(self.root / folder)) if (self.root / folder).is_dir() else []  # noqa: PTH208

    def put(self, file: Path, name: str, *, sync: bool = True) -> None:
        if sync:
            force_to_disk(file)
        file.replace(self.root / name)

    def make(self, folder: str) -> None:
        (self.root / folder).mkdir(exist_ok=True)

    def move_from(self, source: Folder, old: str, new: str) -> None:
        origin, target = Path(str(source.path(old))), self.root / new
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            origin.replace(target)
        except OSError as error:
            if error.errno != errno.EXDEV:  # as between a mount point and the folder beside it
                raise
            copy = target.with_name(f".{target.name}.partial")
            shutil.copyfile(origin, copy)
            self.put(copy, new)
            self.sync_names([new])
            origin.unlink()

    def sync_names(self, names: Iterable[str]) -> None:
        own = {os.path.dirname(name) for name in names}  # noqa: PTH120 - several times faster, and called per file
        for folder in {above for name in own for above in (Path(name), *Path(name).parents)}:
            with suppress(FileNotFoundError):  # it went with its last file
                force_to_disk(self.root / folder)
        with suppress(PermissionError):
            force_to_disk(self.root.parent)

    def remove(self, name: str) -> None:
        path = self.root / name
        if path.parent == self._scratch and path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    def prune(self, name: str) -> None:
        with suppress(OSError):
            for folder in Path(name).parents[:-1]:
                (self.root / folder).rmdir()


class BucketFolder(Folder):
    """Answers from one listing, which it keeps in step with its own changes."""

    root: RemotePath

    def __init__(self, root: RemotePath) -> None:
        self.root = root
        self._sizes: dict[str, int] = {}
        self._versions: dict[str, str] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return BucketFolder, (self.root,)  # workers only write

    def scratch_parent(self) -> Path:
        return Path(tempfile.gettempdir())

    def refresh(self) -> None:
        listing = self.root.files().items()
        self._sizes = {name: status.st_size for name, status in listing}
        self._versions = {name: status.st_mtime_ns for name, status in listing}

    def size(self, name: str) -> int | None:
        return self._sizes.get(name)

    def read(self, name: str) -> bytes | None:
        try:
            return (self.root / name).read_bytes()
        except FileNotFoundError:
            return None

    def version(self, name: str) -> str:
        return self._versions.get(name, "")

    def below(self, folder: str) -> list[str]:
        return sorted(name for name in self._sizes if name.startswith(f"{folder}/"))

    def names(self, folder: str) -> list[str]:
        prefix = f"{folder}/" if folder else ""
        return sorted({name.removeprefix(prefix).partition("/")[0] for name in self._sizes if name.startswith(prefix)})

    def write(self, name: str, data: bytes, *, sync: bool = True) -> None:
        (self.root / name).write_bytes(data)
        self._sizes[name] = len(data)

    def put(self, file: Path, name: str, *, sync: bool = True) -> None:
        (self.root / name).upload(file)
        self._sizes[name] = file.stat().st_size
        file.unlink()

    def move_from(self, source: Folder, old: str, new: str) -> None:
        assert isinstance(source, BucketFolder)
        (source.root / old).copy_to(self.root / new)
        self._sizes[new] = source._sizes[old]
        source.remove(old)

    def remove(self, name: str) -> None:
        if self._sizes.pop(name, None) is not None:
            (self.root / name).unlink()


def open_folder(root: AnyPath, scratch: str) -> Folder:
    """`scratch` is where, on a disk, unfinished files lie."""
    return DiskFolder(root, scratch) if isinstance(root, Path) else BucketFolder(root)
