"""A LeRobot dataset's data files against `meta/`, read as lerobot reads them, and an episode at a time."""

import json
import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa

from robo_datasets.core.labels import BOOKKEEPING
from robo_datasets.core.problems import Problems
from robo_datasets.core.statistics import has_statistics
from robo_datasets.exporter.lerobot.file_checks import FileChecks, name_of_row, shape_of
from robo_datasets.io.arrow import to_array
from robo_datasets.io.lerobot import INFO_FILE, LeRobotFolder, Row, open_parquet
from robo_datasets.io.storage.paths import walk

_ROWS_AT_ONCE = 4096

Columns = dict[str, np.ndarray]


class DataChecks:
    """Afterwards, `whole_keys` has the numeric columns that could be read from start to end."""

    def __init__(self, folder: LeRobotFolder, files: FileChecks, problems: Problems) -> None:
        self._folder, self._files, self._problems, self._features = folder, files, problems, folder.features
        self.whole_keys: list[str] = []
        self._reported: set[str] = set()  # the columns whose first wrong value is known

    def episodes(self) -> Iterator[tuple[Row, Columns]]:
        """Yields each episode's row and checked numeric columns; nothing if the data does not line up with `meta/`."""
        if not (names := self._readable_files()):
            return
        batches, start = self._batches(names), 0
        parts: list[Columns] = []
        held = 0  # the rows in `parts`
        for position, row in enumerate(self._files.episodes):
            length = row["length"]
            while held < length or not parts:
                if (batch := next(batches, None)) is None:
                    self.whole_keys = []
                    return
                parts, held = [*parts, batch[1]], held + batch[0]
            joined = {key: _joined([part[key] for part in parts]) for key in self.whole_keys}
            parts, held = [{key: values[length:] for key, values in joined.items()}], held - length
            columns = {key: values[:length] for key, values in joined.items()}
            self._check_numbering(position, start, length, columns)
            self._check_tasks(row, columns)
            yield row, columns
            start += length

    def _readable_files(self) -> list[str]:
        """Every file that lerobot's glob finds, in name order, if they have as many rows as the episodes."""
        problems, expected = self._problems, set()
        for row in self._files.episodes:
            with problems.reading(name_of_row(row)):
                expected.add(self._folder.data_file(row))
        found = {f"data/{name}" for name in walk(self._folder.path / "data") if name.endswith(".parquet")}
        for file in sorted(found - expected):
            problems.add(file, "", "belongs to no episode, but lerobot reads it as data")
        rows, keys = 0, None
        for file in sorted(expected):
            try:
                with open_parquet(self._folder.path / file) as parquet:
                    self._schema(file, parquet.schema_arrow)
                    own = [one.name for one in parquet.schema_arrow if self._is_numeric(one)]
                    rows += parquet.metadata.num_rows
                    keys = own if keys is None else [key for key in keys if key in own]
            except ValueError as error:
                problems.add(file, "", str(error))
                return []
        steps = sum(row["length"] for row in self._files.episodes)
        if not keys or not problems.expect("data", "", rows, steps, "the number of rows"):
            return []
        for key in (key for key in ("index", "episode_index", "timestamp") if key not in keys):
            problems.add("data", key, "is missing, and lerobot needs it")
        self.whole_keys = keys
        return sorted(expected)

    def _is_numeric(self, column: pa.Field) -> bool:
        shape = shape_of(self._features.get(column.name, {})) or [1 if column.name in BOOKKEEPING else 0]
        return _is_number(_leaf(column.type)) and has_statistics(shape)

    def _batches(self, files: list[str]) -> Iterator[tuple[int, Columns]]:
        """Yields each batch's number of rows and its columns, and stops at a damaged file."""
        for file in files:
            try:
                with open_parquet(self._folder.path / file) as parquet:
                    for batch in parquet.iter_batches(_ROWS_AT_ONCE, columns=self.whole_keys, use_threads=False):
                        read = {key: self._numbers(file, key, batch[key]) for key in self.whole_keys}
                        columns = {key: values for key, values in read.items() if values is not None}
                        self.whole_keys = list(columns)
                        yield len(batch), columns
            except ValueError as error:
                self._problems.add(file, "", str(error))
                return

    def _numbers(self, file: str, key: str, cells: pa.Array) -> np.ndarray | None:
        shape = shape_of(self._features.get(key, {})) or [1]
        try:
            values = to_array(pa.chunked_array([cells]))
        except ValueError:
            values = None
        if values is None or (cells.null_count and values.ndim > 1):
            self._problems.add(file, key, f"has empty cells, or lists of several lengths; {INFO_FILE} has {shape}")
            return None
        if not self._problems.expect(
            file, key, math.prod(values.shape[1:]), math.prod(shape), "its number of dimensions"
        ):
            return None
        return values.reshape(len(values), *shape).astype(np.float64)

    def _check_numbering(self, position: int, start: int, length: int, columns: Columns) -> None:
        frames = np.arange(length)
        wanted = {"index": start + frames, "episode_index": np.full(length, position), "frame_index": frames}
        for key, values in (wanted | {"timestamp": frames / self._folder.fps}).items():
            if key in columns and key not in self._reported:
                found = columns[key].ravel()
                for step in np.flatnonzero(~np.isclose(found, values, 2e-7 * (key == "timestamp"), 1e-4))[:1]:
                    message = f"row {start + step} has {found[step]:.9g}; expected {values[step]:.9g}"
                    self._problems.add(f"episode_{position}", key, message)
                    self._reported.add(key)

    def _check_tasks(self, row: Row, columns: Columns) -> None:
        if (tasks := self._files.tasks) is None:
            return
        if "task_index" in columns:
            used = {tasks.get(number) for number in np.unique(columns["task_index"]).tolist()}
            listed = set(map(str, row["tasks"])) if isinstance(row.get("tasks"), list) else set()
            if not used <= listed <= self._texts:  # it may list further ones, such as GR00T's "valid"
                self._problems.expect(name_of_row(row), "tasks", used, listed)
        for key, values in columns.items():
            indexes_tasks = key.startswith("annotation.") and "int" in self._features[key]["dtype"]
            if indexes_tasks and values.size == len(values) and key not in self._reported:
                for number in [one for one in np.unique(values).tolist() if one != -1 and one not in tasks][:1]:
                    self._problems.add("data", key, f"has {number:g}, which is not a task in {self._folder.tasks_file}")
                    self._reported.add(key)

    @cached_property
    def _texts(self) -> set[str]:
        return set((self._files.tasks or {}).values())

    def _schema(self, file: str, schema: pa.Schema) -> None:
        problems = self._problems
        stored = {key: one for key, one in self._features.items() if one.get("dtype") != "video"}
        problems.expect(
            file, "", sorted(set(schema.names) ^ set(stored)), [], "the list of columns that only it or info.json has"
        )
        note = (schema.metadata or {}).get(b"huggingface", b"{}")
        described = json.loads(note).get("info", {}).get("features", {})
        for key in sorted(set(schema.names) & set(stored)):
            kind, declared = schema.field(key).type, stored[key].get("dtype")
            if declared == "language":
                if not self._folder.is_packed:
                    problems.add(file, key, "holds messages, which readers of v2.1 cannot load")
                continue
            problems.expect(file, key, _type_name(kind), declared, "its stored type")
            if pa.types.is_binary(kind):
                problems.add(file, key, "holds bytes, of which lerobot cannot make a tensor")
            if self._folder.is_packed and shape_of(stored[key]) == [1] and pa.types.is_nested(kind):
                problems.add(file, key, "is a list of one; lerobot needs a scalar")
            if not self._folder.is_packed and declared == "image" and described.get(key, {}).get("_type") != "Image":
                problems.add(file, key, "is not described as an Image, so readers of v2.1 do not decode it")
        if not self._folder.is_packed and b'"_type": "List"' in note:
            problems.add(file, "", "describes a column as a `List`, on which the readers of v2.1 crash")


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _leaf(kind: pa.DataType) -> pa.DataType:
    kind = getattr(kind, "storage_type", kind)
    return _leaf(kind.value_type) if hasattr(kind, "value_type") else kind


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind))


def _type_name(kind: pa.DataType) -> str:
    """The name that `meta/info.json` has for an Arrow type."""
    names = {"halffloat": "float16", "float": "float32", "double": "float64", "large_string": "string"}
    return "image" if pa.types.is_struct(kind) else names.get(str(_leaf(kind)), str(_leaf(kind)))
