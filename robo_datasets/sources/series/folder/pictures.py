"""Cameras whose frames are picture files: on their own, inside another file, or named by a column."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from posixpath import basename, dirname, join, normpath
from typing import Any

from robo_datasets.errors import BadEpisode
from robo_datasets.io.limits import check_column_size
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.loaders import Load, Located, Mapped
from robo_datasets.io.media.spans import changed, digest_of
from robo_datasets.io.media.suffixes import PICTURES
from robo_datasets.io.storage.lfs import POINTER, POINTER_START
from robo_datasets.io.storage.paths import AnyPath, for_each, stamp, stays_inside


def camera_of_files(name: str, root: AnyPath, files: Sequence[str]) -> Camera:
    return camera_of_pictures(name, len(files), _Files(root, files))


@dataclass(frozen=True, eq=False)
class _Files:
    root: AnyPath
    names: Sequence[str]

    def __call__(self, steps: Sequence[int]) -> Iterator[bytes]:
        return for_each(self.root, partial(_content, self.root), (self.names[step] for step in steps))

    def located(self, steps: Sequence[int]) -> "_KnownFiles | None":
        if not isinstance(self.root, Path):
            return None
        known = zip(steps, map(digest_of, self(steps)), strict=True)
        return _KnownFiles(self.root, {step: (self.names[step], digest) for step, digest in known})


@dataclass(frozen=True, eq=False)
class _KnownFiles(Located):
    root: Path
    files: Mapping[int, tuple[str, int]]  # each step's name and digest

    def __call__(self, steps: Sequence[int]) -> Iterator[bytes]:
        for name, digest in map(self.files.__getitem__, steps):
            if digest_of(data := _content(self.root, name)) != digest:
                raise changed(self.root / name)
            yield data


def _content(root: AnyPath, file: str) -> bytes:
    path = root / file
    if not (size := stamp(path)[0]):
        raise BadEpisode(f"{file} is {'empty' if path.exists() else 'missing'}. Copy it again")
    check_column_size(file, size)
    if (data := path.read_bytes()).startswith(POINTER_START):
        raise BadEpisode(f"{file} {POINTER}")
    return data


def camera_of_pictures(name: str, length: int, load: Load) -> Camera:
    """JPEG and PNG stay as they are. Any other kind counts as raw frames, since no output takes it."""
    from robo_datasets.io.media import pillow

    try:
        first = pillow.header(next(iter(load(range(1)))))
    except ValueError as error:
        raise BadEpisode(f"{name}: frame 0 {error}") from None
    if first.is_plain and first.format == "jpeg":
        return Camera(name, "jpeg", first.shape, range(length), load)
    if first.is_plain and first.format == "png" and first.dtype in ("uint8", "uint16"):
        return Camera(name, "png", first.shape, range(length), load, first.dtype)
    decoded = Mapped(name, load, partial(pillow.decode, channels=first.shape[2]))
    return Camera(name, "raw", first.shape, range(length), decoded, first.dtype)


def names_pictures(cell: Any) -> bool:
    return isinstance(cell, str) and cell.strip().lower().endswith(PICTURES)


def files_named(column: str, names: Sequence[str], root: AnyPath, folder: str, own: Sequence[str]) -> list[str]:
    """The files below `root` that the cells of a column in `folder` name. `own` are its recording's picture folders."""
    found: dict[str, str] = {}
    files = []
    for step, cell in enumerate(names):
        name = cell.strip().replace("\\", "/")
        if not (names_pictures(name) and stays_inside(basename(name))):
            raise BadEpisode(f"has {cell!r:.60} at step {step}; expected the name of an image file")
        if dirname(name) not in found:
            found[dirname(name)] = _folder_of(column, name, root, folder, own)
        files.append(join(found[dirname(name)], basename(name)))
    return files


def _folder_of(column: str, name: str, root: AnyPath, folder: str, own: Sequence[str]) -> str:
    """A path is from the table's folder or one above. One that the recorder wrote whole goes by its last folder."""
    is_whole = re.match(r"/|[A-Za-z]:/", name) is not None
    parts = folder.split("/") if folder else []
    for depth in () if is_whole else range(len(parts), -1, -1):
        file = normpath("/".join([*parts[:depth], name]))
        if stays_inside(file) and (root / file).exists():
            return dirname(file)
    if ".." in name.split("/"):
        own = []
    named = basename(dirname(name))
    fitting = [one for one in own if named in ("", basename(one)) and (root / join(one, basename(name))).exists()]
    if len(fitting) > 1:
        likely = [one for one in fitting if basename(one).lower() in column.lower()]
        if len(likely) != 1:
            raise BadEpisode(f"names {name}, which is in both {fitting[0]} and {fitting[1]}. Take those as the cameras")
        return likely[0]
    if not fitting:
        raise BadEpisode(f"names {name!r:.80}, which is not in the input; no file outside it is read. Copy it there")
    return fitting[0]
