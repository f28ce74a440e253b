"""The tables of tasks and episodes under `meta/`."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from robo_datasets.core.captions import LISTED_TASKS
from robo_datasets.core.episode import OWN_FIELDS
from robo_datasets.exporter.lerobot.data import parquet_writer
from robo_datasets.exporter.lerobot.layout import FileLayout
from robo_datasets.exporter.lerobot.statistics import EPISODES_AT_ONCE, OfEpisodes, row_of
from robo_datasets.io import arrow
from robo_datasets.io.lerobot import SOURCE_IDENTITY
from robo_datasets.jobs.target import Converted, identity_of

Row = dict[str, Any]

# Without it lerobot loads the file, and every task is its own number.
_TASK_IS_THE_INDEX = {
    "index_columns": ["task"],
    "columns": [
        {"name": name, "field_name": name, "pandas_type": pandas_type, "numpy_type": numpy_type, "metadata": None}
        for name, pandas_type, numpy_type in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ],
}


def _episode_rows(episodes: Converted) -> Iterator[Row]:
    for index, (entry, written) in enumerate(episodes):
        origin = json.loads(written.facts["origin"])
        tasks = [*(task for task, _ in written.facts["tasks"]), *written.facts.get(LISTED_TASKS, ())]
        yield {
            "episode_index": index,
            "tasks": list(dict.fromkeys(tasks)),
            "length": written.steps,
            "source_path": origin.pop("path"),
            "source_split": entry.split,
            "source_index": entry.number,
            SOURCE_IDENTITY: identity_of(entry, written),
            "source_metadata": json.dumps(origin),
        }


def _further_fields(episodes: Converted) -> list[Row]:
    return [json.loads(written.facts.get(OWN_FIELDS, "{}")) for _, written in episodes]


def further_columns(episodes: Converted) -> tuple[dict[str, pa.Array], list[str]]:
    """The further fields of the input's rows, and those of them that parquet holds only as JSON text."""
    rows, columns, as_text = _further_fields(episodes), {}, []
    for key in dict.fromkeys(key for row in rows for key in row):
        values = [row.get(key) for row in rows]
        try:
            columns[key] = pa.array(values)
            pq.write_table(pa.table({key: columns[key]}), pa.MockOutputStream())
            if json.dumps(columns[key].to_pylist()).count("null") != json.dumps(values).count("null"):
                raise ValueError("its objects differ in their keys")
        except (pa.ArrowException, ValueError, OverflowError):
            columns[key] = arrow.texts(list(map(json.dumps, values)))
            as_text.append(key)
    return columns, as_text


def write_v21(meta: Path, episodes: Converted, layout: FileLayout, statistics: Iterator[OfEpisodes]) -> None:
    def write_lines(name: str, rows: Iterable[Row]) -> None:
        with (meta / name).open("w", encoding="ascii") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)

    write_lines("tasks.jsonl", ({"task_index": index, "task": task} for index, task in enumerate(layout.tasks.texts)))
    rows = zip(_episode_rows(episodes), _further_fields(episodes), strict=True)
    write_lines("episodes.jsonl", (row | further for row, further in rows))
    each = (row_of(group, place) for group in statistics for place in range(len(group["index"]["count"])))
    write_lines("episodes_stats.jsonl", ({"episode_index": i, "stats": one} for i, one in enumerate(each)))


def write_v30(meta: Path, episodes: Converted, layout: FileLayout, statistics: Iterator[OfEpisodes]) -> None:
    tasks = [arrow.column(np.arange(len(layout.tasks.texts))), arrow.texts(layout.tasks.texts)]
    table = pa.Table.from_arrays(tasks, ["task_index", "task"], metadata={"pandas": json.dumps(_TASK_IS_THE_INDEX)})
    with parquet_writer(meta / "tasks.parquet", table.schema) as writer:
        writer.write_table(table)

    rows = (
        row
        | {"dataset_from_index": numbering.first_frame, "dataset_to_index": numbering.first_frame + row["length"]}
        | {name: values[numbering.episode] for name, values in layout.places.items()}
        | {"meta/episodes/chunk_index": 0, "meta/episodes/file_index": 0}
        for row, numbering in zip(_episode_rows(episodes), layout.numberings, strict=True)
    )
    with ExitStack() as stack:
        writer, (further, _) = None, further_columns(episodes)
        for found in statistics:
            group = list(islice(rows, EPISODES_AT_ONCE))
            arrays = {name: _array(name, [row[name] for row in group]) for name in group[0]}
            arrays |= {f"stats/{key}/{name}": arrow.nested(one[name]) for key, one in found.items() for name in one}
            arrays |= {name: one.slice(group[0]["episode_index"], len(group)) for name, one in further.items()}
            table = pa.Table.from_arrays(list(arrays.values()), list(arrays))
            writer = writer or stack.enter_context(
                parquet_writer(meta / "episodes/chunk-000/file-000.parquet", table.schema)
            )
            writer.write_table(table)


def _array(name: str, values: list[Any]) -> pa.Array:
    if name == "tasks":
        return arrow.lists(arrow.texts([task for tasks in values for task in tasks]), [len(tasks) for tasks in values])
    return arrow.texts(values) if isinstance(values[0], str) else arrow.nested(np.array(values))
