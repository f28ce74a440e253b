"""How an index holds episodes: their numbers as rows that can be read alone, and where their pictures lie.

A *pack* is what one task has indexed. `NAME.pack` has the episodes, `NAME.N.frames` the pictures that had no place in
any file, and `NAME.list`, which is written last, what became of each recording.
"""

import os
import pickle
import re
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robo_datasets.core.captions import language_columns, non_blank, repeated_text
from robo_datasets.core.episode import Episode, require_finite
from robo_datasets.core.fields import Fields, fields_of
from robo_datasets.core.identity import Content
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.loaders import Unreadable, groups_of
from robo_datasets.io.media.spans import File, digest_of
from robo_datasets.io.storage.folder import force_to_disk
from robo_datasets.loader.roles import is_action, is_trained_on
from robo_datasets.loader.store import write_whole

STEP_TASK = "/task"  # among the rows; no field has such a key
_CODE = np.dtype(np.int32)  # stands for a text


class Rows(NamedTuple):
    """A record for each step."""

    offset: int
    dtype: np.dtype[Any]


class Blob(NamedTuple):
    offset: int
    size: int


class Front(NamedTuple):
    """What a sample needs of its episode beside the rows."""

    file: str
    cameras: Mapping[str, Camera]
    texts: np.ndarray  # by code. The first is empty


@dataclass(frozen=True, slots=True)
class Stored:
    """One episode in a pack.

    Attributes:
        actions: Apart from the `others`, since a sample takes many more rows of them.
        rest: All else that makes it an `Episode` again.
        group_starts: A bit for each step, which is set where decoding can begin afresh.
        filled: The fields that were not recorded, and that a build or a profile has filled with zeros.
        fault: Why no samples can be made of it.
    """

    fields: Fields
    actions: Rows
    others: Rows
    front: Blob
    rest: Blob
    group_starts: bytes
    filled: tuple[str, ...]
    fault: str | None


@dataclass(frozen=True, slots=True)
class Indexed:
    """An episode after all steps. It is `stored` only if samples were asked for."""

    id: str
    source: str
    task: str
    steps: int
    fps: float | None
    metadata: Mapping[str, Any]  # its single texts and numbers
    stored: Stored | None


@dataclass(frozen=True, slots=True)
class Piece:
    """What became of one recording. Failures are not kept, since their cause may pass."""

    version: str
    edit: str  # what is done to it by hand
    path: str | None
    content: Content | None
    filtered: str | None
    counters: Mapping[tuple[str, str], int]
    episodes: tuple[Indexed, ...]
    pack: File | None = None  # set once the pack is complete


class PackWriter:
    def __init__(self, folder: Path) -> None:
        self._path = folder / f"{uuid.uuid4().hex}.pack"
        self._file = self._path.open("wb")
        self._copies: list[Path] = []
        self._known: dict[Any, Any] = {}

    def close(self) -> None:
        self._file.close()

    @property
    def copied_bytes(self) -> int:
        return sum(path.stat().st_size for path in self._copies)

    def add(self, episode: Episode, file: str) -> Stored:
        cameras = {key: self._readable(camera) for key, camera in episode.cameras.items()}
        columns, texts = _coded({**episode.columns, STEP_TASK: _tasks_of_steps(episode)})
        actions = {key: one for key, one in columns.items() if is_action(key) and episode[key].dtype != object}
        others = {key: one for key, one in columns.items() if key not in actions}
        are_texts = {key: column.dtype == object for key, column in episode.columns.items()}
        fields, fault = fields_of(episode), _fault_in(episode.columns, cameras.values())
        return Stored(
            self._known.setdefault(tuple(fields.items()), fields),
            self._add_rows(actions, len(episode)),
            self._add_rows(others, len(episode)),
            self._add_blob(Front(file, cameras, texts)),
            self._add_blob(vars(episode) | {"columns": are_texts, "cameras": {}}),
            _group_starts(cameras.values(), len(episode)),
            () if fault else tuple(_filled(episode)),
            fault,
        )

    def finish(self, pieces: list[Piece]) -> list[Piece]:
        self.close()
        files = [File.of(path) for path in (self._path, *self._copies)]
        for file in files:
            force_to_disk(Path(file.path))
        pieces = [replace(piece, pack=files[0]) for piece in pieces]
        write_checked(self._path.with_suffix(".list"), (files, pieces))
        return pieces

    def _readable(self, camera: Camera) -> Camera:
        """Locates a camera, and checks the ends of its image files. Its first and its last frame are also decoded."""
        try:
            found = camera.located() or self._copied(camera)
            found.check(decode=False)
            found[:: max(1, len(found) - 1)].check(decode=True)
        except BadEpisode as error:
            return replace(camera, load=Unreadable(str(error)))
        return found

    def _copied(self, camera: Camera) -> Camera:
        self._copies.append(self._path.with_suffix(f".{len(self._copies)}.frames"))
        return camera.copied_to(self._copies[-1])

    def _add_rows(self, columns: Mapping[str, np.ndarray], length: int) -> Rows:
        dtype = np.dtype([(key, column.dtype, column.shape[1:]) for key, column in sorted(columns.items())])
        rows, offset = np.empty(length, dtype), self._file.tell()
        for key, column in columns.items():
            rows[key] = column
        self._file.write(rows.tobytes())
        return Rows(offset, self._known.setdefault(dtype, dtype))

    def _add_blob(self, value: object) -> Blob:
        import cloudpickle

        return Blob(self._file.tell(), self._file.write(cloudpickle.dumps(value)))


def _tasks_of_steps(episode: Episode) -> np.ndarray:
    columns = [column for column in language_columns(episode.columns)[:1] if non_blank(column.tolist())]
    return columns[0] if columns else repeated_text(episode.task, len(episode))


def _coded(columns: Mapping[str, np.ndarray]) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The columns with a code in place of each text, and the texts by code."""
    codes, coded = {"": 0}, dict(columns)
    for key, column in columns.items():
        if column.dtype == object:
            flat = [codes.setdefault(text, len(codes)) for text in column.ravel().tolist()]
            coded[key] = np.array(flat, _CODE).reshape(column.shape)
    return coded, np.array(list(codes), object)


def _group_starts(cameras: Collection[Camera], length: int) -> bytes:
    """A bit for each step at which decoding can begin afresh, in the camera that has the fewest such steps."""
    groups = (groups_of(camera.load, camera.steps) for camera in cameras)
    starts = min((np.diff(one, prepend=-1) != 0 for one in groups), key=np.sum, default=np.ones(length, bool))
    return np.packbits(starts).tobytes()


def _filled(episode: Episode) -> Iterator[str]:
    """The fields that were filled with zeros, unless a function has written into them since."""
    named = episode.metadata.get("filled")
    for key in named if isinstance(named, list) else ():
        if key in episode and not np.any(episode[key][0] if key in episode.cameras else episode[key]):
            yield key


def _fault_in(columns: Mapping[str, np.ndarray], cameras: Collection[Camera]) -> str | None:
    try:
        require_finite({key: column for key, column in columns.items() if is_trained_on(key)})
    except BadEpisode as error:
        return str(error)
    return next((camera.load.cause for camera in cameras if isinstance(camera.load, Unreadable)), None)


def read_rows(descriptor: int, rows: Rows, start: int, stop: int) -> np.ndarray:
    size = rows.dtype.itemsize
    data = os.pread(descriptor, (stop - start) * size, rows.offset + start * size)
    return np.ndarray(stop - start, rows.dtype, data)


def read_blob(descriptor: int, blob: Blob) -> Any:
    return pickle.loads(os.pread(descriptor, blob.size, blob.offset))


def episodes_of(piece: Piece) -> Iterator[Episode]:
    """A piece's episodes as they were added, but with located cameras."""
    assert piece.pack
    for one in piece.episodes:
        assert one.stored
        with piece.pack.opened() as descriptor:
            front, rest = (read_blob(descriptor, blob) for blob in (one.stored.front, one.stored.rest))
            tables = [read_rows(descriptor, rows, 0, one.steps) for rows in (one.stored.actions, one.stored.others)]
        series = {key: table[key] for table in tables for key in table.dtype.names or ()}
        columns = {
            key: front.texts[series[key]] if is_text else series[key].copy() for key, is_text in rest["columns"].items()
        }
        yield Episode(**rest | {"columns": columns, "cameras": front.cameras})


def write_checked(path: Path, value: object) -> None:
    content = pickle.dumps(value)
    write_whole(path, digest_of(content).to_bytes(8) + content)


def read_checked(path: Path) -> Any:
    """None for a file that is missing or damaged."""
    with suppress(FileNotFoundError):
        data = path.read_bytes()
        if len(data) > 8 and int.from_bytes(data[:8]) == digest_of(data[8:]):
            return pickle.loads(data[8:])
    return None


def pieces_in(listing: Path) -> list[Piece]:
    """Empty if any file of the pack has changed."""
    files, pieces = read_checked(listing) or ([], [])
    return pieces if all(File.of(Path(file.path)) == file for file in files) else []


def remove_outdated(folder: Path, versions: Collection[str]) -> None:
    """Deletes the packs that are unfinished or hold none of these versions, and then all that was made of any pack."""
    lists = [path for path in folder.glob("*.list") if any(piece.version in versions for piece in pieces_in(path))]
    kept = {path.stem for path in lists}
    others = [
        path for path in folder.iterdir() if (name := re.match(r"([0-9a-f]{32})\.", path.name)) and name[1] not in kept
    ]
    if any(path.suffix == ".pack" for path in others):
        for path in others:
            path.unlink()
