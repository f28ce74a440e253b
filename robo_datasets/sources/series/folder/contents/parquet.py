"""Parquet files: a table of their flat columns, and an array for each list and each value of a struct."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from robo_datasets.errors import BadEpisode
from robo_datasets.io.arrow import to_array
from robo_datasets.io.lerobot import open_parquet
from robo_datasets.io.limits import MAX_KEYS, check_column_size
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.sources.series.folder.contents.leaves import Fault, from_texts, is_empty, picture_file
from robo_datasets.sources.series.folder.contents.stacking import Form, streamed
from robo_datasets.sources.series.folder.contents.stored import Array, Contents
from robo_datasets.sources.series.folder.contents.table import contents_of_table
from robo_datasets.sources.series.folder.contents.trees import add_steps

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_PICTURES_AT_ONCE = 8


@contextmanager
def _opened(path: AnyPath) -> Iterator[Any]:
    try:
        with open_parquet(path) as parquet:
            yield parquet
    except (ValueError, OverflowError) as error:
        raise BadEpisode(str(error)) from None


@dataclass(frozen=True)
class _Leaf:
    """A column, or a value within a column of structs."""

    names: tuple[str, ...]
    kind: pa.DataType

    @property
    def is_picture_struct(self) -> bool:
        return len(self.names) > 1 and self.names[-1] == "bytes"

    @property
    def key(self) -> str:
        return "/".join(self.names[:-1] if self.is_picture_struct else self.names)

    @property
    def column(self) -> str:
        return ".".join(self.names)

    def within(self, table: Any) -> Any:
        values = table.column(self.names[0])
        for name in self.names[1:]:
            values = values.flatten()[values.type.get_field_index(name)]
        return values

    def cells(self, parquet: Any, at_once: int = _PICTURES_AT_ONCE) -> Iterator[Any]:
        for batch in parquet.iter_batches(at_once, columns=[self.column], use_threads=False):
            values = self.within(batch)
            try:
                yield from to_array(pa.chunked_array([values]))
            except ValueError:
                yield from values.to_pylist()


def _leaves(fields: Any, above: tuple[str, ...] = ()) -> Iterator[_Leaf]:
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from _leaves(field.type, (*above, field.name))
        else:
            yield _Leaf((*above, field.name), field.type)


def _is_binary(kind: pa.DataType) -> bool:
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _pictures(path: AnyPath, parquet: Any, leaf: _Leaf) -> Array | None:
    """The column, unread, if its first cell is a picture."""
    first = next(leaf.cells(parquet, 1), None)
    if is_empty(first) or not (isinstance(first, np.ndarray) or picture_file(first)):
        return None
    form = Form.of(first)

    def rows(steps: range) -> Iterator[Any]:
        with _opened(path) as again:
            for step, cell in zip(range(steps.stop), leaf.cells(again), strict=False):
                if step in steps:
                    yield form.checked(cell, f"at step {step}")

    return streamed(form, parquet.metadata.num_rows, rows) if form.is_streamed else None


def _require_fits(parquet: Any, leaves: list[_Leaf]) -> None:
    """A few bytes of parquet can stand for billions of equal values."""
    columns = {leaf.column for leaf in leaves}
    metadata, size = parquet.metadata, 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            if chunk.path_in_schema.partition(".list.")[0] in columns:
                size += max(chunk.total_uncompressed_size, 8 * chunk.num_values)
    check_column_size("has columns that", max(size, 8 * len(leaves) * metadata.num_rows))


def _flat_numbers(values: Any) -> np.ndarray | None:
    kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        counts = _flat_numbers(values.cast(pa.int64()))
        return None if counts is None else counts / _PER_SECOND[kind.unit]
    if pa.types.is_null(kind):
        return np.full(len(values), np.nan)
    if not any(
        test(kind) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    ):
        return None
    if pa.types.is_decimal(kind) or (values.null_count and not pa.types.is_floating(kind)):
        values = values.cast(pa.float64(), safe=False)
    return np.full(len(values), np.nan) if values.null_count == len(values) else to_array(values)


def _add_nested(contents: Contents, key: str, values: Any) -> None:
    with suppress(ValueError):
        numbers = _flat_numbers(values)
        numbers = to_array(values) if numbers is None else numbers
        if numbers.size and values.null_count < len(values):
            contents.arrays[key] = Array.of(numbers)
        return
    add_steps(contents, key, values.to_pylist())


def contents_of_parquet(path: AnyPath) -> Contents:
    others, names = Contents(), []
    columns: list[np.ndarray | Fault] = []
    with _opened(path) as parquet:
        leaves = list(_leaves(parquet.schema_arrow))
        if not parquet.metadata.num_rows:
            raise BadEpisode("has no rows")
        if len(leaves) > MAX_KEYS:
            raise BadEpisode(f"has {len(leaves)} columns; the limit is {MAX_KEYS}")
        if len({leaf.column for leaf in leaves}) < len(leaves):
            raise BadEpisode("has two columns of the same name. Rename one")
        for leaf in leaves:
            if (pa.types.is_nested(leaf.kind) or _is_binary(leaf.kind)) and (found := _pictures(path, parquet, leaf)):
                others.arrays[leaf.key] = found
        leaves = [leaf for leaf in leaves if not {leaf.key, leaf.key.removesuffix("/path")} & others.arrays.keys()]
        _require_fits(parquet, leaves)
        table = parquet.read([leaf.column for leaf in leaves], use_threads=False)
        for leaf in leaves:
            values = leaf.within(table)
            if len(leaf.names) == 1 and (flat := _flat_column(values)) is not None:
                names.append(leaf.key)
                columns.append(flat)
            else:
                _add_nested(others, "/".join(leaf.names), values)
    flat_part = contents_of_table(names, columns)
    return Contents(flat_part.arrays | others.arrays, unreadable=flat_part.unreadable | others.unreadable)


def _flat_column(values: Any) -> np.ndarray | None:
    kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return from_texts([text or "" for text in values.to_pylist()])
    return _flat_numbers(values)
