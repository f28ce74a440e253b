"""The parquet files of frames: a piece for each episode, and data files with a row group for each."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from robo_datasets.core.fields import Fields
from robo_datasets.exporter.lerobot.numbering import Numbering, Runs, column_of
from robo_datasets.io import arrow
from robo_datasets.io.lerobot import BOOKKEEPING
from robo_datasets.jobs.target import Span


@contextmanager
def parquet_writer(path: Path, schema: pa.Schema, *, compression: str = "snappy") -> Iterator[pq.ParquetWriter]:
    """Through a Python file, so that a full disk raises the OSError that the job knows."""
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


def _row_groups(spans: Sequence[Span], keys: Sequence[str] | None = None) -> Iterator[pa.Table]:
    for path, group in groupby(spans, key=lambda span: span.path):
        with path.open("rb") as file:
            parquet = pq.ParquetFile(file)
            yield from (parquet.read_row_group(span.start, keys, use_threads=False) for span in group)


def write_data_file(
    spans: Sequence[Span],
    numberings: Sequence[Numbering],
    fps: float,
    path: Path,
    task_columns: Sequence[Mapping[str, Runs]] = (),
) -> None:
    with ExitStack() as stack:
        writer = None
        for position, (piece, numbering) in enumerate(zip(_row_groups(spans), numberings, strict=True)):
            arrays = {key: piece[key] for key in piece.column_names if key not in BOOKKEEPING}
            for key, runs in task_columns[position].items() if task_columns else ():
                arrays[key] = arrow.column(column_of(runs).astype(str(piece[key].type)))
            # Readers of v2.1 take types from the file, and know pictures only by this note.
            images = {key: {"_type": "Image"} for key, array in arrays.items() if pa.types.is_struct(array.type)}
            note = {"huggingface": json.dumps({"info": {"features": images}})} if images else None
            arrays |= {key: arrow.column(values) for key, values in numbering.columns(fps).items()}
            table = pa.Table.from_arrays(list(arrays.values()), list(arrays), metadata=note)
            writer = writer or stack.enter_context(parquet_writer(path, table.schema))
            writer.write_table(table, row_group_size=len(table))


def read_columns(spans: Sequence[Span], fields: Fields) -> Iterator[dict[str, np.ndarray]]:
    """Numeric columns of each episode, as they are stored."""
    for table in _row_groups(spans, list(fields)):
        yield {key: arrow.to_numpy(table[key]).reshape(-1, *field.shape) for key, field in fields.items()}
