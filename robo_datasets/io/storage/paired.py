"""OUT and `OUT_val` as one folder, so that one job and one state serve both."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from robo_datasets.io.storage.folder import Folder, open_folder
from robo_datasets.io.storage.paths import AnyPath

# Before the name of a file of `OUT_val`. It is hidden, so no name from an input can begin with it.
IN_VAL = ".val/"
VAL_SUFFIX = "_val"


def val_folder_of(out: AnyPath) -> AnyPath:
    return out.parent / (out.name + VAL_SUFFIX)


class PairedFolder(Folder):
    """`has_val` must be set before `refresh` if the second folder is used; listing it in a bucket has a cost."""

    def __init__(self, root: AnyPath, scratch: str) -> None:
        self.root, self.has_val = root, False
        self._main, self._val = open_folder(root, scratch), open_folder(val_folder_of(root), scratch)

    def _place(self, name: str) -> tuple[Folder, str]:
        return (self._val, name.removeprefix(IN_VAL)) if name.startswith(IN_VAL) else (self._main, name)

    def path(self, name: str) -> AnyPath:
        folder, name = self._place(name)
        return folder.path(name)

    def scratch_parent(self) -> Path:
        return self._main.scratch_parent()

    def refresh(self) -> None:
        self._main.refresh()
        if self.has_val:
            self._val.refresh()

    def size(self, name: str) -> int | None:
        folder, name = self._place(name)
        return folder.size(name)

    def version(self, name: str) -> int | str:
        folder, name = self._place(name)
        return folder.version(name)

    def read(self, name: str) -> bytes | None:
        folder, name = self._place(name)
        return folder.read(name)

    def below(self, folder: str) -> list[str]:
        side, inner = self._place(folder)
        return [folder.removesuffix(inner) + name for name in side.below(inner)]

    def names(self, folder: str) -> list[str]:
        side, inner = self._place(folder)
        return side.names(inner)

    def make(self, folder: str) -> None:
        self._main.make(folder)

    def put(self, file: Path, name: str, *, sync: bool = True) -> None:
        """Files are made in OUT, and only moved to `OUT_val`."""
        self._main.put(file, name, sync=sync)

    def write(self, name: str, data: bytes, *, sync: bool = True) -> None:
        self._main.write(name, data, sync=sync)

    def move_from(self, source: Folder, old: str, new: str) -> None:
        (origin, old), (target, new) = self._place(old), self._place(new)
        target.move_from(origin, old, new)

    def remove(self, name: str) -> None:
        folder, name = self._place(name)
        folder.remove(name)

    def prune(self, name: str) -> None:
        folder, name = self._place(name)
        folder.prune(name)
        if folder is self._val and isinstance(folder.root, Path):
            with suppress(OSError):
                folder.root.rmdir()

    def sync_names(self, names: Iterable[str]) -> None:
        places = list(map(self._place, names))
        for side in (self._main, self._val):
            if own := [name for folder, name in places if folder is side]:
                side.sync_names(own)
