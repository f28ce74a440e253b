"""The parquet files of frames: a piece for each episode, and data files with a row group for each."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from robo_datasets.core.fields import Fields
from robo_datasets.core.labels import BOOKKEEPING
from robo_datasets.exporter.lerobot.numbering import Numbering, Runs, column_of
from robo_datasets.io import arrow
from robo_datasets.jobs.target import Span

_BYTES_AT_ONCE = 2 << 20


@contextmanager
def parquet_writer(path: Path, schema: pa.Schema, *, compression: str = "snappy") -> Iterator[pq.ParquetWriter]:
    """Writes through a Python file, so that a full disk raises the OSError that the job knows."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scalars = [field.name for field in schema if pa.types.is_integer(field.type)]
    with (
        path.open("wb") as file,
        pq.ParquetWriter(
            file, schema, compression=compression, use_dictionary=False, write_statistics=scalars
        ) as writer,
    ):
        yield writer


def write_piece(path: Path, features: Mapping[str, pa.Array], steps: int) -> None:
    arrays = {**features, "frame_index": arrow.column(np.arange(steps))}  # so that there is a column in any case
    table = pa.Table.from_arrays(list(arrays.values()), list(arrays))
    with parquet_writer(path, table.schema, compression="none") as writer:
        writer.write_table(table, row_group_size=steps)


def _tables(spans: Sequence[Span], keys: Sequence[str] | None = None) -> Iterator[tuple[np.ndarray, pa.Table]]:
    """The episodes' rows, of several at once where they are small and share a file. Each comes with their lengths."""
    for path, in_file in groupby(spans, key=lambda span: span.path):
        with path.open("rb") as file:
            parquet = pq.ParquetFile(file)
            for batch in _batches(in_file):
                table = parquet.read_row_groups([span.start for span in batch], keys, use_threads=False)
                yield np.array([span.piece.steps for span in batch]), table


def _batches(spans: Iterable[Span]) -> Iterator[list[Span]]:
    batch: list[Span] = []
    size = 0
    for span in spans:
        if batch and size + span.piece.size > _BYTES_AT_ONCE:
            yield batch
            batch, size = [], 0
        batch.append(span)
        size += span.piece.size
    yield batch


def write_data_file(
    spans: Sequence[Span],
    numberings: Sequence[Numbering],
    fps: float,
    path: Path,
    task_columns: Sequence[Mapping[str, Runs]] = (),
) -> None:
    with ExitStack() as stack:
        writer, done = None, 0
        for lengths, pieces in _tables(spans):
            own = slice(done, done := done + len(lengths))
            table = _numbered(pieces, numberings[own], fps, task_columns[own])
            writer = writer or stack.enter_context(parquet_writer(path, table.schema))
            for length, end in zip(lengths.tolist(), lengths.cumsum().tolist(), strict=True):
                writer.write_table(table.slice(end - length, length), row_group_size=length)


def _numbered(
    pieces: pa.Table, numberings: Sequence[Numbering], fps: float, task_columns: Sequence[Mapping[str, Runs]]
) -> pa.Table:
    arrays = {key: pieces[key] for key in pieces.column_names if key not in BOOKKEEPING}
    for key in task_columns[0] if task_columns else ():
        runs = tuple(run for columns in task_columns for run in columns[key])
        arrays[key] = arrow.column(column_of(runs).astype(str(pieces[key].type)))
    # Readers of v2.1 take types from the file, and know pictures only by this note.
    images = {key: {"_type": "Image"} for key, array in arrays.items() if pa.types.is_struct(array.type)}
    note = {"huggingface": json.dumps({"info": {"features": images}})} if images else None
    parts = [numbering.columns(fps) for numbering in numberings]
    arrays |= {key: arrow.column(np.concatenate([part[key] for part in parts])) for key in parts[0]}
    return pa.Table.from_arrays(list(arrays.values()), list(arrays), metadata=note)


def read_batches(spans: Sequence[Span], fields: Fields) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
    """The lengths of a few episodes at a time, and their numeric columns as they are stored, joined."""
    for lengths, table in _tables(spans, list(fields)):
        yield lengths, {key: arrow.to_numpy(table[key]).reshape(-1, *field.shape) for key, field in fields.items()}


def read_columns(spans: Sequence[Span], fields: Fields) -> Iterator[dict[str, np.ndarray]]:
    """Yields the numeric columns of each episode."""
    for lengths, columns in read_batches(spans, fields):
        for length, end in zip(lengths, lengths.cumsum(), strict=True):
            yield {key: column[end - length : end] for key, column in columns.items()}
