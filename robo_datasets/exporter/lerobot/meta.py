"""The tables of tasks and episodes under `meta/`."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from robo_datasets.core.statistics import Statistics
from robo_datasets.exporter.lerobot.data import parquet_writer
from robo_datasets.exporter.lerobot.layout import FileLayout
from robo_datasets.io import arrow
from robo_datasets.jobs.target import Converted

Row = dict[str, Any]
EpisodeStatistics = Iterator[dict[str, Statistics]]

_ROWS_PER_GROUP = 500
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
        yield {
            "episode_index": index,
            "tasks": list(dict.fromkeys(task for task, _ in written.facts["tasks"])),
            "length": written.steps,
            "source_path": origin.pop("path"),
            "source_split": entry.split,
            "source_index": entry.number,
            "source_metadata": json.dumps(origin),
        }


def write_v21(meta: Path, episodes: Converted, layout: FileLayout, statistics: EpisodeStatistics) -> None:
    def write_lines(name: str, rows: Iterable[Row]) -> None:
        with (meta / name).open("w", encoding="ascii") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)

    write_lines("tasks.jsonl", ({"task_index": index, "task": task} for index, task in enumerate(layout.tasks)))
    write_lines("episodes.jsonl", _episode_rows(episodes))
    write_lines("episodes_stats.jsonl", ({"episode_index": i, "stats": one} for i, one in enumerate(statistics)))


def write_v30(meta: Path, episodes: Converted, layout: FileLayout, statistics: EpisodeStatistics) -> None:
    tasks = [arrow.column(np.arange(len(layout.tasks))), arrow.texts(layout.tasks)]
    table = pa.Table.from_arrays(tasks, ["task_index", "task"], metadata={"pandas": json.dumps(_TASK_IS_THE_INDEX)})
    with parquet_writer(meta / "tasks.parquet", table.schema) as writer:
        writer.write_table(table)

    rows = (
        row
        | {"dataset_from_index": numbering.first_frame, "dataset_to_index": numbering.first_frame + row["length"]}
        | {name: values[numbering.episode] for name, values in layout.places.items()}
        | {"meta/episodes/chunk_index": 0, "meta/episodes/file_index": 0}
        | {f"stats/{key}/{name}": value for key, one in found.items() for name, value in one.items()}
        for row, numbering, found in zip(_episode_rows(episodes), layout.numberings, statistics, strict=True)
    )
    with ExitStack() as stack:
        writer = None
        while group := list(islice(rows, _ROWS_PER_GROUP)):
            table = pa.Table.from_arrays(
                [_array(name, [row[name] for row in group]) for name in group[0]], list(group[0])
            )
            writer = writer or stack.enter_context(
                parquet_writer(meta / "episodes/chunk-000/file-000.parquet", table.schema)
            )
            writer.write_table(table)


def _array(name: str, values: list[Any]) -> pa.Array:
    if name == "tasks":
        return arrow.lists(arrow.texts([task for tasks in values for task in tasks]), [len(tasks) for tasks in values])
    return arrow.texts(values) if isinstance(values[0], str) else arrow.nested(np.array(values))
