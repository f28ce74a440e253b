"""Reads a file of numbers and texts by its suffix. A fault raises BadEpisode with the words that follow its name."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.lfs import POINTER, is_lfs_pointer
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.sources.series.folder.contents.documents import json_values, pickled_values
from robo_datasets.sources.series.folder.contents.extent import table_is_one_step, tree_is_one_step
from robo_datasets.sources.series.folder.contents.leaves import Fault
from robo_datasets.sources.series.folder.contents.numpy_files import npy_tree, npz_tree
from robo_datasets.sources.series.folder.contents.steps import Step, StepFiles
from robo_datasets.sources.series.folder.contents.stored import Contents
from robo_datasets.sources.series.folder.contents.text_tables import contents_of_text
from robo_datasets.sources.series.folder.contents.trees import contents_of_tree, leaves_of_step

_TABLES = (".csv", ".tsv", ".txt", ".dat", ".parquet")
_JSON_LINES = (".jsonl", ".ndjson")
_PICKLES = (".pkl", ".pickle")
SUFFIXES = (*_TABLES, ".json", *_JSON_LINES, ".npy", ".npz", *_PICKLES)


def contents_of(path: AnyPath) -> Contents:
    """What a file of a whole episode holds."""
    with _explaining_faults(path):
        if _suffix(path) in _TABLES:
            return _table(path)
        return contents_of_tree(_tree(path, is_list=_suffix(path) in _JSON_LINES))


def contents_of_steps(paths: Sequence[AnyPath]) -> Contents:
    """What files of one step each hold together. Only the first is read now, and each fault names its file."""
    return StepFiles(paths, _step).contents()


def is_one_step(path: AnyPath) -> bool:
    """Whether a file holds one step, and not a whole episode."""
    with _explaining_faults(path):
        return table_is_one_step(_table(path)) if _suffix(path) in _TABLES else tree_is_one_step(_tree(path))


def tree_of(path: AnyPath) -> Any:
    """The nested value of a JSON file or a pickle. JSON Lines, and several values in one file, give a list."""
    with _explaining_faults(path):
        return _tree(path, is_list=_suffix(path) in _JSON_LINES, keeps_pictures=True)


def _suffix(path: AnyPath) -> str:
    return "." + path.name.rpartition(".")[2].lower()


@contextmanager
def _explaining_faults(path: AnyPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadEpisode(f"cannot be read ({error.strerror or error})") from None
    except BadEpisode:
        if is_lfs_pointer(path):
            raise BadEpisode(POINTER) from None
        raise


def _table(path: AnyPath) -> Contents:
    if _suffix(path) == ".parquet":
        from robo_datasets.sources.series.folder.contents.parquet import contents_of_parquet

        return contents_of_parquet(path)
    return contents_of_text(path, may_be_prose=_suffix(path) in (".txt", ".dat"))


def _tree(path: AnyPath, *, is_list: bool = False, keeps_pictures: bool = False) -> Any:
    suffix = _suffix(path)
    if suffix in (".npy", ".npz"):
        return npy_tree(path) if suffix == ".npy" else npz_tree(path)
    values = pickled_values(path, keeps_pictures=keeps_pictures) if suffix in _PICKLES else json_values(path)
    if not values:
        raise BadEpisode("is empty")
    is_one_record = is_list and isinstance(values[0], dict)
    return values if is_one_record or len(values) > 1 else values[0]


def _step(path: AnyPath) -> Step:
    with _explaining_faults(path):
        if _suffix(path) not in _TABLES:
            return Step(leaves_of_step(_tree(path, keeps_pictures=True)))
        table = _table(path)
        leaves: dict[str, Any] = {key: Fault(cause) for key, cause in table.unreadable.items()} | table.values
        for key, array in table.arrays.items():
            leaves[key] = array.read()[0] if array.shape[0] == 1 else array.read()
        parts = frozenset(key for key, array in table.arrays.items() if array.is_part)
        return Step(leaves, table.arrays[""].axes if "" in table.arrays else (), parts)
