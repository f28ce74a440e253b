"""The files of one replay buffer, in a folder or in a zip."""

import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from posixpath import basename, dirname

from robo_datasets.errors import BadEpisode
from robo_datasets.io.limits import MAX_NESTING, check_column_size
from robo_datasets.io.storage.paths import AnyPath, open_binary

ENDS = "meta/episode_ends"
DESCRIPTIONS = (".zarray", "zarr.json")  # of an array, in versions 2 and 3
_READ_AHEAD = 1 << 18


class LooseFiles:
    def __init__(self, path: AnyPath) -> None:
        self._path = path

    def read(self, name: str) -> bytes | None:
        try:
            return (self._path / name).read_bytes()
        except FileNotFoundError:
            return None

    def names(self) -> Iterator[str]:
        """At least those of the descriptions."""
        if not isinstance(self._path, Path):
            yield from self._path.files()
            return
        for folder, inner, files in os.walk(self._path, followlinks=True):
            relative = Path(folder).relative_to(self._path)
            yield from (str(relative / name) for name in DESCRIPTIONS if name in files)
            if ".zarray" in files or len(relative.parts) > MAX_NESTING:
                inner.clear()


class ZippedFiles:
    """The buffer may lie in a folder of the zip."""

    def __init__(self, path: AnyPath) -> None:
        try:
            self._zip = zipfile.ZipFile(path if isinstance(path, Path) else open_binary(path, _READ_AHEAD))
        except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
            raise BadEpisode(f"is not a readable zip ({error}). Copy it again, or --exclude it") from None
        described = (dirname(name) for name in self._zip.namelist() if basename(name) in DESCRIPTIONS)
        self.buffers = sorted({name.removesuffix(ENDS) for name in described if f"/{name}".endswith(f"/{ENDS}")})
        self._prefix = self.buffers[0] if self.buffers else ""

    def read(self, name: str) -> bytes | None:
        try:
            member = self._zip.getinfo(self._prefix + name)
        except KeyError:
            return None
        check_column_size(name, member.file_size)
        try:
            return self._zip.read(member)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise BadEpisode(f"{name} cannot be unzipped ({error}). Copy the zip again") from None

    def names(self) -> Iterator[str]:
        return (name.removeprefix(self._prefix) for name in self._zip.namelist() if name.startswith(self._prefix))


Files = LooseFiles | ZippedFiles


def files_of(path: AnyPath) -> Files:
    if path.is_dir():
        return LooseFiles(path)
    files = ZippedFiles(path)
    if len(files.buffers) > 1:
        raise BadEpisode(f"holds {len(files.buffers)} replay buffers, such as {files.buffers[0]}; unzip it")
    return files
