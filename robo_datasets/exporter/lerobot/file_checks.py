"""The mistakes in a LeRobot dataset that lerobot refuses, or loads without complaint. Read with pyarrow and av."""

import json
import math
from collections import defaultdict
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from robo_datasets.core.problems import Problems
from robo_datasets.core.statistics import has_statistics
from robo_datasets.io.lerobot import BOOKKEEPING, INFO_FILE, LeRobotFolder, Row, open_parquet, whole_number
from robo_datasets.io.media.facts import VideoFacts
from robo_datasets.io.storage.paths import walk


def name_of_row(row: Row) -> str:
    return f"episode_{row['episode_index']}"


def shape_of(feature: dict[str, Any]) -> list[int]:
    shape = feature.get("shape")
    return [whole_number(size) or 0 for size in shape] if isinstance(shape, list) else []


class FileChecks:
    """Afterwards, `by_episode` has the numeric columns, if the data is in step with `meta/`."""

    def __init__(self, folder: LeRobotFolder, problems: Problems) -> None:
        self._folder, self._problems = folder, problems
        self._info, self._features = folder.info, folder.features
        self.episodes: list[Row] = []
        self.columns: dict[str, np.ndarray] = {}
        self.is_ours = False  # as we wrote it, and not as lerobot's tools have made it of ours

    def run(self) -> None:
        with self._problems.reading(self._folder.episodes_place):
            self._episode_rows()
        checks = (self._cameras, self._data, self._tasks, self._videos) if self.episodes else ()
        for check in checks:
            with self._problems.reading("", check.__name__.strip("_")):
                check()

    def _episode_rows(self) -> None:
        problems, place = self._problems, self._folder.episodes_place
        episodes = self._folder.episodes(lambda message: problems.add("", "", message), with_statistics=True)
        for position, row in enumerate(episodes):
            for key in ("episode_index", "length"):
                if not isinstance(row.get(key), int) or whole_number(row[key]) is None:
                    problems.add(place, key, f"entry {position + 1} has {row.get(key)!r:.60}; expected a whole number")
                    return
        self.episodes, self.is_ours = episodes, self._is_as_we_wrote_it(episodes)
        lengths = [row["length"] for row in episodes]
        problems.expect(INFO_FILE, "total_episodes", self._info.get("total_episodes"), len(episodes))
        problems.expect(INFO_FILE, "total_frames", self._info.get("total_frames"), sum(lengths))
        for position, (row, end) in enumerate(zip(episodes, accumulate(lengths), strict=True)):
            if not problems.expect(
                "meta/episodes", "episode_index", row["episode_index"], position, f"row {position}'s"
            ):
                return  # lerobot finds rows by position, so every later one is wrong too
            if self._folder.is_packed:
                span = (row.get("dataset_from_index"), row.get("dataset_to_index"))
                problems.expect(
                    name_of_row(row), "dataset_from_index, dataset_to_index", span, (end - row["length"], end)
                )

    def _is_as_we_wrote_it(self, episodes: list[Row]) -> bool:
        if not episodes or not all(row.get("source_metadata") for row in episodes):
            return False
        if not self._folder.is_packed:
            return True
        with open_parquet(self._folder.path / self._folder.tasks_file) as parquet:  # which lerobot writes with pandas
            return b"pandas_version" not in (parquet.schema_arrow.metadata or {}).get(b"pandas", b"")

    def _cameras(self) -> None:
        for key, feature in self._features.items():
            shape, names = shape_of(feature), feature.get("names")
            if feature.get("dtype") not in ("video", "image"):
                continue
            if len(shape) != 3:
                self._problems.add(INFO_FILE, key, f"its shape is {feature.get('shape')}; policies need three axes")
            elif shape[2] <= 4 and (last := names[-1] if names and isinstance(names, list) else None) not in (
                "channel",
                "channels",
            ):
                self._problems.add(INFO_FILE, key, f"its last axis is named {last!r}; policies need 'channels'")

    def _data(self) -> None:
        """As lerobot reads them: every file that the glob finds, in name order."""
        problems, expected = self._problems, set()
        for row in self.episodes:
            with problems.reading(name_of_row(row)):
                expected.add(self._folder.data_file(row))
        found = {f"data/{name}" for name in walk(self._folder.path / "data") if name.endswith(".parquet")}
        for file in sorted(found - expected):
            problems.add(file, "", "belongs to no episode, but lerobot reads it as data")
        parts = defaultdict(list)
        for file in sorted(expected):
            try:
                with open_parquet(self._folder.path / file) as parquet:
                    self._schema(file, parquet.schema_arrow)
                    table = parquet.read([one.name for one in parquet.schema_arrow if self._is_numeric(one)])
            except ValueError as error:
                problems.add(file, "", str(error))
                return
            for key in table.column_names:
                if (values := self._numbers(file, key, table[key])) is not None:
                    parts[key].append(values)
        self._check_numbering({key: np.concatenate(one) for key, one in parts.items() if len(one) == len(expected)})

    def _is_numeric(self, column: pa.Field) -> bool:
        shape = shape_of(self._features.get(column.name, {})) or [1 if column.name in BOOKKEEPING else 0]
        return _is_number(_leaf(column.type)) and has_statistics(shape)

    def _numbers(self, file: str, key: str, cells: pa.ChunkedArray) -> np.ndarray | None:
        shape = shape_of(self._features.get(key, {})) or [1]
        try:
            values = np.array(cells.to_pylist(), np.float64)
        except (TypeError, ValueError):
            self._problems.add(file, key, f"has empty cells, or lists of several lengths; {INFO_FILE} has {shape}")
            return None
        if not self._problems.expect(file, key, math.prod(values.shape[1:]), math.prod(shape), "its width"):
            return None
        return values.reshape(len(values), *shape)

    def _check_numbering(self, columns: dict[str, np.ndarray]) -> None:
        problems, lengths = self._problems, [row["length"] for row in self.episodes]
        if not columns or not problems.expect(
            "data", "", len(next(iter(columns.values()))), sum(lengths), "the number of rows"
        ):
            return
        self.columns = columns
        frames = np.concatenate([np.arange(length) for length in lengths])
        episodes = np.repeat(np.arange(len(lengths)), lengths)
        wanted = {"index": np.arange(len(frames)), "episode_index": episodes, "frame_index": frames}
        for key, values in (wanted | {"timestamp": frames / self._folder.fps}).items():
            if key not in columns:
                if key != "frame_index":
                    problems.add("data", key, "is missing, and lerobot needs it")
                continue
            found = columns[key].ravel()
            for row in np.flatnonzero(~np.isclose(found, values, 2e-7 * (key == "timestamp"), 1e-4))[:1]:
                problems.add(
                    f"episode_{episodes[row]}", key, f"row {row} has {found[row]:.9g}; expected {values[row]:.9g}"
                )

    def _schema(self, file: str, schema: pa.Schema) -> None:
        problems = self._problems
        stored = {key: one for key, one in self._features.items() if one.get("dtype") != "video"}
        problems.expect(file, "", sorted(set(schema.names) ^ set(stored)), [], "what only it or info.json lists")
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

    def _tasks(self) -> None:
        problems, file = self._problems, self._folder.tasks_file
        tasks = self._folder.tasks(lambda message: problems.add("", "", message))
        if file.endswith(".parquet"):
            with open_parquet(self._folder.path / file) as parquet:
                index = json.loads((parquet.schema_arrow.metadata or {}).get(b"pandas", "{}")).get("index_columns")
            if index not in (["task"], ["__index_level_0__"]):
                problems.add(file, "task", "is not the pandas index, so lerobot gives each task's number as its text")
            problems.expect(file, "task_index", list(tasks), list(range(len(tasks))))
        problems.expect(INFO_FILE, "total_tasks", self._info.get("total_tasks"), len(tasks))
        texts = set(tasks.values())
        for row, numbers in zip(self.episodes, self.by_episode("task_index"), strict=False):
            used = {tasks.get(number) for number in np.unique(numbers).tolist()}
            listed = set(map(str, row["tasks"])) if isinstance(row.get("tasks"), list) else set()
            if not used <= listed <= texts:  # it may list further ones, such as GR00T's "valid"
                problems.expect(name_of_row(row), "tasks", used, listed)
        for key in (
            key for key in self.columns if key.startswith("annotation.") and "int" in self._features[key]["dtype"]
        ):
            if self.columns[key][0].size == 1 and (unknown := set(np.unique(self.columns[key])) - {-1, *tasks}):
                problems.add("data", key, f"has {min(unknown):g}, which is no task in {file}")

    def by_episode(self, key: str) -> list[np.ndarray]:
        ends = np.cumsum([row["length"] for row in self.episodes])
        return np.split(self.columns[key], ends[:-1]) if key in self.columns else []

    def _videos(self) -> None:
        problems, fps = self._problems, self._folder.fps
        for key in self._folder.video_keys:
            ends: dict[str, int] = {}
            for row in self.episodes:
                with problems.reading(name_of_row(row), key):
                    self._place_in_video(row, key, ends)
            shape = shape_of(self._features[key])
            size = tuple(shape[1:] if shape[2:] > [4] else shape[:2])
            for file, frames in ends.items():
                with problems.reading(file, key):
                    facts = VideoFacts.of(self._folder.path / file)
                    problems.expect(file, key, round(facts.fps, 2), round(fps, 2), "its rate")
                    if self.is_ours or facts.frames < frames:  # lerobot's tools leave unused frames behind
                        problems.expect(file, key, facts.frames, frames, "its number of frames")
                    problems.expect(file, key, facts.size, size, "its size")

    def _place_in_video(self, row: Row, key: str, ends: dict[str, int]) -> None:
        """`ends` has the end of the last episode in each file so far."""
        problems, name, file = self._problems, name_of_row(row), self._folder.video_file(row, key)
        first, end = 0, row["length"]
        if self._folder.is_packed:
            times = [row.get(f"videos/{key}/{side}_timestamp") for side in ("from", "to")]
            if not all(isinstance(time, int | float) and math.isfinite(time) for time in times):
                problems.add(name, key, f"its from_timestamp and to_timestamp are {times}; expected seconds")
                return
            first, end = (round((time or 0) * self._folder.fps) for time in times)
        if first < ends.get(file, 0) or (self.is_ours and first != ends.get(file, 0)):
            problems.expect(name, key, first, ends.get(file, 0), f"its first frame in {file}")
        ends[file] = first + row["length"]
        problems.expect(name, key, end, ends[file], "its end frame")


def _leaf(kind: pa.DataType) -> pa.DataType:
    kind = getattr(kind, "storage_type", kind)
    return _leaf(kind.value_type) if hasattr(kind, "value_type") else kind


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind))


def _type_name(kind: pa.DataType) -> str:
    """As `meta/info.json` would call it."""
    names = {"halffloat": "float16", "float": "float32", "double": "float64", "large_string": "string"}
    return "image" if pa.types.is_struct(kind) else names.get(str(_leaf(kind)), str(_leaf(kind)))
