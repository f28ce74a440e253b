"""The files of one zarr store, in a folder or in a zip."""

import lzma
import os
import struct
import zipfile
import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from posixpath import basename, dirname

from robo_datasets.errors import BadEpisode
from robo_datasets.io import inflate
from robo_datasets.io.limits import MAX_NESTING, check_column_size
from robo_datasets.io.storage.paths import AnyPath, Version, open_binary, version_of, walk

ENDS = "meta/episode_ends"
DESCRIPTIONS = (".zarray", "zarr.json")  # of an array, in versions 2 and 3
GROUP_DESCRIPTIONS, ATTRIBUTES = (".zgroup", "zarr.json"), ".zattrs"
_READ_AHEAD = 1 << 18
_OF_A_BROKEN_MEMBER = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error, EOFError, RuntimeError, ValueError)


class LooseFiles:
    def __init__(self, path: AnyPath) -> None:
        self.path = path
        self.keeps_empty_folders = isinstance(path, Path)  # a bucket has none

    def read(self, name: str) -> bytes | None:
        try:
            return (self.path / name).read_bytes()
        except FileNotFoundError:
            return None

    def version(self, name: str) -> Version:
        return version_of(self.path / name)

    def names(self) -> Iterator[str]:
        """The names of the store's files: at least those of the descriptions and the attributes."""
        if not isinstance(self.path, Path):
            yield from self.path.files()
            return
        for folder, inner, files in os.walk(self.path, followlinks=True):
            relative = Path(folder).relative_to(self.path)
            yield from (str(relative / name) for name in (*DESCRIPTIONS, ATTRIBUTES) if name in files)
            if ".zarray" in files or len(relative.parts) > MAX_NESTING:
                inner.clear()

    def names_below(self, folder: str) -> set[str]:
        return set(walk(self.path / folder))

    def has_folder(self, name: str) -> bool:
        return (self.path / name).is_dir()


class ZippedFiles:
    """The store may lie in a folder of the zip."""

    keeps_empty_folders = True

    def __init__(self, path: AnyPath) -> None:
        self.path = path
        try:
            self._zip = zipfile.ZipFile(path if isinstance(path, Path) else open_binary(path, _READ_AHEAD))
        except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
            raise BadEpisode(f"is not a readable zip ({error}). Copy it again, or --exclude it") from None
        names = [name for name in self._zip.namelist() if not name.startswith("__MACOSX/")]
        described = (dirname(name) for name in names if basename(name) in DESCRIPTIONS)
        buffers = {name.removesuffix(ENDS) for name in described if f"/{name}".endswith(f"/{ENDS}")}
        groups = {name.removesuffix(basename(name)) for name in names if basename(name) in GROUP_DESCRIPTIONS}
        outermost = (group for group in groups if not any(above in groups for above in _folders_above(group)))
        self.stores = sorted(buffers or outermost)
        self._prefix = self.stores[0] if self.stores else ""

    def version(self, _name: str) -> Version:
        return version_of(self.path)

    def _member(self, name: str) -> zipfile.ZipInfo | None:
        try:
            return self._zip.getinfo(self._prefix + name)
        except KeyError:
            return None

    def inflated_size(self, name: str) -> int:
        """What a member is inflated to; 0 for one that is missing, or is stored as it is."""
        member = self._member(name)
        return member.file_size if member and member.compress_type != zipfile.ZIP_STORED else 0

    def read(self, name: str) -> bytes | None:
        if not (member := self._member(name)):
            return None
        check_column_size(name, member.file_size)
        try:
            return inflate.from_zip(self._zip, member)
        except _OF_A_BROKEN_MEMBER as error:
            raise BadEpisode(f"{name} cannot be unzipped ({error}). Copy the zip again") from None

    def names(self) -> Iterator[str]:
        return (name.removeprefix(self._prefix) for name in self._zip.namelist() if name.startswith(self._prefix))

    def names_below(self, folder: str) -> set[str]:
        below = (name for name in self.names() if name.startswith(f"{folder}/") and not name.endswith("/"))
        return {name.removeprefix(f"{folder}/") for name in below}

    def has_folder(self, name: str) -> bool:
        return name in self._folders

    @cached_property
    def _folders(self) -> set[str]:
        return {name.removesuffix("/") for name in self.names() if name.endswith("/")}


def _folders_above(folder: str) -> Iterator[str]:
    """The folders above this one. Like it, each ends in a slash, except the top one, which is empty."""
    names = folder.split("/")[:-1]
    return ("".join(f"{name}/" for name in names[:depth]) for depth in range(len(names)))


Files = LooseFiles | ZippedFiles


def read_within(files: Files, name: str, largest: int) -> bytes | None:
    """Refuses to unzip a file that claims more than `largest` bytes."""
    if isinstance(files, ZippedFiles) and (size := files.inflated_size(name)) > largest:
        raise BadEpisode(
            f"{name} would be unzipped to {size:,} bytes, and can need only {largest:,}. Copy the zip again"
        )
    return files.read(name)


def files_of(path: AnyPath) -> Files:
    if path.is_dir():
        return LooseFiles(path)
    files = ZippedFiles(path)
    if len(files.stores) > 1:
        raise BadEpisode(
            f"holds {len(files.stores)} replay buffers or other stores, such as {files.stores[0]}; unzip it"
        )
    return files
