"""Cameras whose picture files lie in a data file, read as lerobot shows them."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import pyarrow as pa

from robo_datasets.core.fields import Field
from robo_datasets.errors import BadEpisode, UnlikeMost
from robo_datasets.io.limits import check_frame_size
from robo_datasets.io.media import pillow
from robo_datasets.io.media.camera import Camera, FrameFormat
from robo_datasets.io.media.loaders import Mapped
from robo_datasets.io.media.spans import Held
from robo_datasets.io.storage.paths import AnyPath, stays_inside


def holds_files(kind: pa.DataType, feature: Mapping[str, Any]) -> bool:
    if pa.types.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    return feature.get("dtype") == "image" and not pa.types.is_nested(kind)


def _files(root: AnyPath, key: str, cells: pa.ChunkedArray) -> Iterator[bytes]:
    for step, cell in enumerate(cells.to_pylist()):
        content = cell.get("bytes") or cell.get("path") if isinstance(cell, dict) else cell
        if isinstance(content, str) and stays_inside(content) and (root / content).exists():
            content = (root / content).read_bytes()
        if not isinstance(content, bytes):
            found = f"names the file {content!r:.100}, which the dataset lacks" if content else "is empty"
            raise BadEpisode(f"{key}: frame {step} {found}")
        yield content


def _header(key: str, step: int, file: bytes) -> pillow.Header:
    try:
        header = pillow.header(file)
    except ValueError as error:
        raise BadEpisode(f"{key}: frame {step} {error}") from None
    check_frame_size(key, *header.shape[:2])
    return header


def field_of(root: AnyPath, key: str, cells: pa.ChunkedArray, declared: Field | None) -> Field:
    """A camera that is declared to be in colour gets three channels, even if its files are grey or have alpha."""
    header = _header(key, 0, next(_files(root, key, cells)))
    height, width, channels = header.shape
    if header.dtype == "uint8" and declared and declared.is_camera and declared.shape[2] == 3:
        channels = 3
    return Field(header.dtype, (height, width, channels), True, "png")


def camera(root: AnyPath, key: str, field: Field, cells: pa.ChunkedArray, warnings: set[str]) -> Camera:
    height, width, channels = field.shape
    files = list(_files(root, key, cells))
    headers = {_header(key, step, file) for step, file in enumerate(files)}
    for header in headers:
        if header.shape[2] > 2 and channels <= 2:
            raise UnlikeMost(f"{key} has colour images, where most episodes have greyscale ones")
        if header.shape[2] in (2, 4) and channels in (1, 3):
            warnings.add(f"the alpha channel of {key} left out: meta/info.json declares none")
    formats = {header.format if header.is_plain and header.shape[2] == channels else "" for header in headers}
    if formats in ({"jpeg"}, {"png"}):
        encoding: FrameFormat = "jpeg" if "jpeg" in formats else "png"
        return Camera.of(key, encoding, (height, width, channels), files, field.dtype)
    load = Mapped(key, Held(files), partial(pillow.decode, channels=channels))
    return Camera(key, "raw", (height, width, channels), range(len(files)), load, field.dtype)
