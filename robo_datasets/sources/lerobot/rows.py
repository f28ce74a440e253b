"""An episode's rows in a LeRobot data file."""

import json
from contextlib import ExitStack
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from robo_datasets.core.fields import TEXT, Field
from robo_datasets.core.precision import is_harmed_by_float32
from robo_datasets.errors import BadEpisode, UnlikeMost
from robo_datasets.io.arrow import to_array
from robo_datasets.io.lerobot import open_parquet
from robo_datasets.io.limits import check_column_size
from robo_datasets.io.storage.paths import AnyPath


def episode_numbers(parquet: pq.ParquetFile) -> np.ndarray | None:
    """The `episode_index` of each row, or None if the file has none."""
    if "episode_index" not in parquet.schema_arrow.names:
        return None
    check_column_size("episode_index", 8 * parquet.metadata.num_rows)
    return bookkeeping(parquet.read(["episode_index"], use_threads=False), "episode_index")


def bookkeeping(table: pa.Table, key: str) -> np.ndarray | None:
    """A column such as `timestamp` or `task_index`. None unless it has one finite number in each row."""
    try:
        values = to_array(table[key]).reshape(len(table))
    except (KeyError, ValueError):
        return None
    if not np.isfinite(values).all():
        return None
    return values.astype(np.float64 if key == "timestamp" else np.int64)


def cells(table: pa.Table, key: str) -> pa.ChunkedArray:
    if key not in table.column_names:
        raise UnlikeMost(f"the column {key} is missing, which most episodes have")
    return table[key]


def texts(array: pa.ChunkedArray) -> list[str | None]:
    """Raises ValueError unless each row has one text, or none."""
    values = [cell[0] if isinstance(cell, list) and len(cell) == 1 else cell for cell in array.to_pylist()]
    if not all(isinstance(value, str | None) for value in values):
        raise ValueError(f"it holds {array.type}")
    return values


def language_column(table: pa.Table, key: str) -> np.ndarray:
    """Each step's list of messages, as JSON, which is how our v2.1 exports hold them."""
    messages = cells(table, key).to_pylist()
    return np.array([one if isinstance(one, str) else json.dumps(one or [], default=str) for one in messages], object)


def column(table: pa.Table, key: str, field: Field, warnings: set[str]) -> np.ndarray:
    try:
        if field.dtype == TEXT:
            values = texts(cells(table, key))
            if None in values:
                warnings.add(f"empty cells of {key} read as empty text")
            return np.array([value or "" for value in values], object)
        stored = to_array(cells(table, key)).reshape(len(table), *field.shape)
    except ValueError as error:
        raise BadEpisode(f"the column {key} is not {field} at every step, as in most episodes ({error})") from None
    if table[key].null_count:
        warnings.add(f"empty cells of {key} read as NaN")
    with np.errstate(all="ignore"):
        typed = stored.astype(field.dtype, copy=False)
    if typed is not stored and not np.array_equal(typed, stored, equal_nan=True):
        if typed.dtype.kind != "f" or is_harmed_by_float32(stored):
            raise UnlikeMost(f"the column {key} holds {stored.dtype} values that are no {field.dtype}, unlike most")
        warnings.add(f"{stored.dtype} values of {key} rounded to {field.dtype}, which most episodes have")
    return typed


class Rows:
    """Reads only the row groups that an episode lies in, and keeps the last for the next episode."""

    def __init__(self, path: AnyPath, *, holds_one_episode: bool) -> None:
        self._path, self._holds_one_episode = path, holds_one_episode
        self._opened = ExitStack()
        self._groups: range | None = None

    def close(self) -> None:
        self._opened.close()

    @cached_property
    def _file(self) -> pq.ParquetFile:
        return self._opened.enter_context(open_parquet(self._path))

    @cached_property
    def _episodes(self) -> np.ndarray | None:
        return episode_numbers(self._file)

    @cached_property
    def _starts(self) -> np.ndarray:
        metadata = self._file.metadata
        return np.cumsum([0, *(metadata.row_group(index).num_rows for index in range(metadata.num_row_groups))])

    def of_episode(self, number: int, warnings: set[str]) -> pa.Table:
        try:
            rows = self._rows_of(number, warnings)
            if not len(rows):
                raise BadEpisode("has no rows")
            first, last = np.searchsorted(self._starts, rows[[0, -1]], side="right") - 1
            if self._groups != (groups := range(first, last + 1)):
                self._table, self._groups = self._file.read_row_groups(list(groups), use_threads=False), groups
        except (ValueError, OSError) as error:
            if getattr(error, "errno", None):
                raise
            cause = error if type(error) is ValueError else f"is a damaged parquet file ({error})"
            raise BadEpisode(f"the file {cause}") from None
        rows = rows - self._starts[first]
        is_one_run = rows[-1] - rows[0] == len(rows) - 1
        table = self._table.slice(rows[0], len(rows)) if is_one_run else self._table.take(rows)
        _check_order(table, warnings)
        return table

    def _rows_of(self, number: int, warnings: set[str]) -> np.ndarray:
        if self._episodes is not None and (not self._holds_one_episode or (self._episodes == number).all()):
            return np.flatnonzero(self._episodes == number)
        if not self._holds_one_episode:
            raise BadEpisode("the column episode_index is missing, or does not hold numbers")
        if self._episodes is not None and len(found := np.unique(self._episodes)) > 1:
            raise BadEpisode(f"the file has rows of the episodes {found[:5].tolist()}; expected those of one")
        warnings.add("the column episode_index is missing or differs from the file's number, which counts")
        return np.arange(self._starts[-1])


def _check_order(table: pa.Table, warnings: set[str]) -> None:
    frames, times = bookkeeping(table, "frame_index"), bookkeeping(table, "timestamp")
    if frames is None or np.array_equal(frames, np.arange(len(frames))):
        return
    if (np.diff(frames) < 0).any() and (times is None or (np.diff(times) < 0).any()):
        raise BadEpisode("frame_index and timestamp go backwards: its rows are out of order. Sort them")
    warnings.add("frame_index does not count from 0, and is numbered anew")
