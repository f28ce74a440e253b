"""JSON files and pickles. Either may hold several values, one after another."""

from functools import partial
from typing import Any

import numpy as np

from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.paths import AnyPath, open_binary
from robo_datasets.io.text import parse_values, read_text
from robo_datasets.io.unpickle import load_pickle
from robo_datasets.sources.series.folder.contents.leaves import is_large, picture_file
from robo_datasets.sources.series.folder.contents.stacking import Form
from robo_datasets.sources.series.folder.contents.stored import Array
from robo_datasets.sources.series.folder.contents.trees import bounded, leaves_of_step

_READ_AHEAD = 1 << 20


def json_values(path: AnyPath) -> list[Any]:
    try:
        text = read_text(path)
    except ValueError as error:
        raise BadEpisode(str(error)) from None
    try:
        return parse_values(text)
    except ValueError as error:
        raise BadEpisode(
            f"{error}. Correct it there. A crash leaves the last step unfinished, or brackets open"
        ) from None


def pickled_values(path: AnyPath, *, keeps_pictures: bool = True) -> list[Any]:
    """Without `keeps_pictures`, the pictures of a file with a pickle for each step are read again when wanted."""
    values: list[Any] = []
    size = path.stat().st_size
    with open_binary(path, _READ_AHEAD) as file:
        while (start := file.tell()) < size:
            value = bounded(load_pickle(file, size))
            is_only_one = not values and file.tell() == size
            values.append(value if keeps_pictures or is_only_one else _without_pictures(value, path, start))
    return values


def _without_pictures(record: Any, path: AnyPath, start: int) -> dict[str, Any]:
    leaves = leaves_of_step(record)
    for key, leaf in leaves.items():
        if picture_file(leaf) or (isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biuf" and is_large(leaf.shape)):
            form, read = Form.of(leaf), partial(_read_again, path, start, key)
            leaves[key] = Array(form.dtype, form.shape, read, lambda _: (), holds_files=form.is_file)
    return leaves


def _read_again(path: AnyPath, start: int, key: str) -> Any:
    with open_binary(path, _READ_AHEAD) as file:
        file.seek(start)
        return leaves_of_step(load_pickle(file)).get(key)
