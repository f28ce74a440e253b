"""From what users give, such as lists and tensors, to columns, cameras and metadata.

Every function raises BadEpisode with the key, what was found and what was expected.
"""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from robo_datasets.core.captions import TASK
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.camera import Camera, sniff
from robo_datasets.io.media.suffixes import VIDEOS
from robo_datasets.io.storage.paths import as_path

FLAGS = ("is_first", "is_last", "is_terminal")
_SMALLEST_PICTURE = 8
_CAMERA = "a uint8 array of shape (steps, height, width, 3), a list of JPEG or PNG files' bytes, or a video's path"


def require_paths(keys: Collection[Any]) -> None:
    """Keys nest at `/`, so none may also be the folder of another."""
    for key in keys:
        if not isinstance(key, str) or not all(key.split("/")):
            raise BadEpisode(f"{key!r} is not a key; expected text such as 'action' or 'observation/state'")
    for key in keys:
        if inner := next((other for other in keys if other.startswith(f"{key}/")), None):
            raise BadEpisode(f"{key} is a field, so {inner} cannot be a part of it; rename one")


def as_series(key: str, value: Any) -> np.ndarray | Camera:
    if isinstance(value, Camera):
        return replace(value, name=key)
    if isinstance(value, os.PathLike) or (isinstance(value, str) and value.lower().endswith(VIDEOS)):
        return _video(key, os.fspath(value))
    is_list = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)
    if is_list and len(value) and isinstance(value[0], bytes | bytearray | memoryview):
        return _picture_files(key, value)
    array = _as_array(key, value)
    if array.ndim == 0:
        raise BadEpisode(f"{key} is a single {type(value).__name__}; expected one value per step, time first")
    if 0 in array.shape[1:]:
        raise BadEpisode(f"{key} is {_described(array)}; expected at least one value per step")
    if array.ndim > 2 and array.dtype != object and (camera := _frames(key, array)):
        return camera
    return _conventional(key, array)


def as_metadata(given: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The metadata as texts, numbers and lists of either. A nested dictionary's keys become paths."""
    if not isinstance(given, Mapping):
        raise BadEpisode(f"metadata is a {type(given).__name__}; expected a dictionary")
    found: dict[str, Any] = {}
    for name, value in given.items():
        if isinstance(value, Mapping):
            found |= as_metadata(value, f"{prefix}{name}/")
        elif isinstance(value, list) and not value:
            found[f"{prefix}{name}"] = []
        elif value is not None:
            array = _as_array(f"the metadata {prefix}{name}", value)
            found[f"{prefix}{name}"] = array.tolist() if array.dtype == object else array[()]
    require_paths(found)
    return found


def as_names(given: Mapping[str, Any], columns: Mapping[str, np.ndarray]) -> dict[str, tuple[str, ...]]:
    """One name for each value of a step, by the key of a series."""
    if not isinstance(given, Mapping):
        raise BadEpisode(f"names is a {type(given).__name__}; expected a dictionary, such as {{'action': ['x', 'y']}}")
    vectors = {key: one for key, one in columns.items() if one.dtype != object and one.ndim <= 2}
    found = {}
    for key, value in given.items():
        if key not in vectors:
            raise BadEpisode(f"names has {key!r}; expected a field of numbers or vectors: {', '.join(vectors)}")
        names = list(value) if isinstance(value, Iterable) and not isinstance(value, str | set) else [None]
        if not all(isinstance(name, str) and name for name in names):
            raise BadEpisode(f"the names of {key} are {value!r:.60}; expected a list of texts")
        if len(names) != (width := vectors[key][0].size):
            raise BadEpisode(f"{key} has {width} dimensions, and {len(names)} names; expected one for each")
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise BadEpisode(f"{key} has several dimensions called {repeated[0]!r}; expected a different name for each")
        found[key] = tuple(map(str, names))
    return found


def _video(key: str, path: str) -> Camera:
    from robo_datasets.io.media.video_file import camera_of_video

    if not path.lower().endswith(VIDEOS):
        raise BadEpisode(f"{key} is the path {path}; expected that of a video: {', '.join(VIDEOS)}")
    return camera_of_video(key, as_path(path).resolve())


def _described(array: np.ndarray) -> str:
    return f"{'text' if array.dtype == object else array.dtype} of shape {array.shape}"


def _as_array(key: str, value: Any) -> np.ndarray:
    """The value as an array of numbers, or as an object array of texts."""
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        shapes = sorted({np.shape(row) for row in value}) if isinstance(value, list | tuple) else []
        found = (
            f"has steps of the shapes {', '.join(map(str, shapes[:4]))}" if shapes[1:] else f"is not an array ({error})"
        )
        raise BadEpisode(f"{key} {found}; expected one shape at every step") from None
    if array.dtype.kind in "biuf":
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype.kind in "UO":
        items = np.asarray(value, object)
        if not (others := [item for item in items.flat if not isinstance(item, str)]):
            return np.array([str(item) for item in items.flat], object).reshape(items.shape)
        raise BadEpisode(f"{key} holds a {type(others[0]).__name__}; expected only numbers, or only text")
    raise BadEpisode(f"{key} is {_described(array)}; expected numbers or text")


def _picture_files(key: str, files: Any) -> Camera:
    for step, file in enumerate(files):
        if not isinstance(file, bytes | bytearray | memoryview):
            raise BadEpisode(f"{key} has a {type(file).__name__} at step {step}; expected {_CAMERA}")
    files = list(map(bytes, files))
    encoding, shape, dtype = sniff(key, files[0])
    return Camera.of(key, encoding, shape, files, dtype)


def _frames(key: str, array: np.ndarray) -> Camera | None:
    """The array as a camera, or None if it holds no images. Refuses images in another layout or type."""
    height, width, *channels = array.shape[1:]
    is_large = min(height, width) >= _SMALLEST_PICTURE
    if array.dtype == np.uint8 and channels == [3]:
        return Camera.of(key, "raw", (height, width, 3), array)  # type: ignore[arg-type]
    if is_large and "depth" in key and channels in ([], [1]):
        depths = array.reshape(len(array), height, width, 1)
        return Camera.of(key, "raw", (height, width, 1), depths, array.dtype.name)  # type: ignore[arg-type]
    is_channel_first = len(channels) == 1 and height == 3 and min(width, channels[0]) >= _SMALLEST_PICTURE
    if is_channel_first or (is_large and channels in ([3], [4])):
        raise BadEpisode(f"{key} is {_described(array)}; expected {_CAMERA}")
    return None


def _conventional(key: str, array: np.ndarray) -> np.ndarray:
    """The keys that readers rely on must have their usual types."""
    is_text = array.dtype == object
    if key == TASK and not (is_text and array.ndim == 1):
        raise BadEpisode(f"{key} is {_described(array)}; expected one text per step")
    if key in FLAGS:
        if is_text or array.ndim != 1 or not np.isin(array, (0, 1)).all():
            raise BadEpisode(f"{key} is {_described(array)}; expected true or false at each step")
        return array.astype(bool)
    if is_text and key in ("action", "observation/state", "reward", "discount"):
        raise BadEpisode(f"{key} is {_described(array)}; expected numbers")
    return array
