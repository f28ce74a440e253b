"""A LeRobot dataset's stored statistics against its numbers, and against what its readers demand."""

import json
import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from robo_datasets.core.labels import BOOKKEEPING
from robo_datasets.core.problems import Problems, check_statistics
from robo_datasets.core.statistics import Spool, by_dimension
from robo_datasets.exporter.lerobot.data_checks import Columns, DataChecks
from robo_datasets.exporter.lerobot.file_checks import FileChecks, name_of_row, shape_of
from robo_datasets.io.lerobot import STATISTICS_FILE, LeRobotFolder, Row, is_recomputed_by_gr00t, is_taken_for_colour
from robo_datasets.io.text import read_description

WHOLE, _OF_EPISODES = STATISTICS_FILE, "meta/episodes_stats.jsonl"

Stored = Mapping[str, Mapping[str, Any]]  # by feature and statistic


class StatisticsChecks:
    """Checks the statistics of numbers. After `run`, its attributes have those that only the images can confirm.

    Attributes:
        whole: Those of the dataset.
        of_cameras: Those of each episode's cameras, by its number. As JSON, which takes a fraction of the memory.
    """

    def __init__(self, folder: LeRobotFolder, files: FileChecks, problems: Problems) -> None:
        self._folder, self._files, self._problems = folder, files, problems
        self._cameras = [key for key, one in folder.features.items() if one.get("dtype") in ("video", "image")]
        self._spools: dict[str, Spool] = defaultdict(Spool)
        self.whole: Stored = {}
        self.of_cameras: dict[int, str] = {}

    def run(self, data: DataChecks) -> None:
        folder, problems = self._folder, self._problems
        place = _OF_EPISODES if folder.version == "v2.1" else "meta/episodes"
        check_whole = None
        if folder.version != "v2.1" or self._files.is_ours:  # or lerobot neither reads nor renews the file
            with problems.reading(WHOLE):
                self.whole = read_description(folder.path / WHOLE)
                is_gr00ts = folder.version == "v2.1" and is_recomputed_by_gr00t((folder.path / WHOLE).read_bytes())
                check_whole = self._check_gr00ts if is_gr00ts else self._check_whole
        stored, passed = self._of_episodes(place), dict[int, Stored]()
        with problems.reading("", "data"):
            for row, columns in data.episodes():
                while row["episode_index"] not in passed and (found := next(stored, None)):
                    passed[found[0]] = found[1]
                with problems.reading(place):
                    self._check_episode(row, columns, passed.pop(row["episode_index"], {}))
        deque(stored, maxlen=0)
        if check_whole:
            with problems.reading(WHOLE):
                check_whole(data.whole_keys)

    def _of_episodes(self, place: str) -> Iterator[tuple[int, Stored]]:
        """Yields each episode's number and stored statistics, as far as they can be read."""
        rows = self._lines() if self._folder.version == "v2.1" else self._rows() if self._folder.is_packed else ()
        with self._problems.reading(place):
            for number, stored in rows:
                self.of_cameras[number] = json.dumps({key: stored[key] for key in self._cameras if key in stored})
                yield number, stored

    def _rows(self) -> Iterator[tuple[int, Stored]]:
        rows = self._folder.episodes(with_statistics=True) if self._files.episodes else ()
        return ((row["episode_index"], _statistics_in(row)) for row in rows)

    def _lines(self) -> Iterator[tuple[int, Stored]]:
        count = 0
        with (self._folder.path / _OF_EPISODES).open("rb") as file:
            for row in map(json.loads, filter(bytes.strip, file)):
                for key, stored in row["stats"].items():
                    if is_taken_for_colour(key) and (shape := np.shape(stored["min"])) != (3, 1, 1):
                        refusal = "lerobot 0.3.3 refuses any but (3, 1, 1) for a key that contains `image`"
                        self._problems.add(_OF_EPISODES, key, f"its statistics have the shape {shape}; {refusal}")
                count += 1
                yield row["episode_index"], row["stats"]
        self._problems.expect(_OF_EPISODES, "", count, len(self._files.episodes), "its number of lines")

    def _check_episode(self, row: Row, columns: Columns, stored: Stored) -> None:
        for key, values in columns.items():
            if key in self.whole and len(values):
                self._spools[key].add(_as_counted(values, self.whole[key]))
        for key, values in columns.items():
            if self._is_stated(name_of_row(row), key, stored):
                dimensions = [by_dimension(_as_counted(values, stored[key]))]
                self._check(name_of_row(row), key, stored[key], dimensions)

    def _check_whole(self, keys: list[str]) -> None:
        for key in keys:
            if self._is_stated(WHOLE, key, self.whole):
                self._check(WHOLE, key, self.whole[key], self._spools[key].dimensions())
        needed = [*self._cameras, *(key for key in keys if key.startswith(("observation.", "action")))]
        for key in (key for key in needed if key not in self.whole):
            self._problems.add(WHOLE, key, "has no statistics, which policies need")

    def _check_gr00ts(self, keys: list[str]) -> None:
        """GR00T keeps only the columns of floats. No reader of v2.1 takes any others from this file."""
        for key in keys:
            if key in self.whole:
                _check_in_float32(key, self.whole[key], self._spools[key].dimensions(), self._problems)
            elif "float" in self._folder.features.get(key, {}).get("dtype", ""):
                self._problems.add(WHOLE, key, "has no statistics")

    def _is_stated(self, name: str, key: str, stored: Stored) -> bool:
        """lerobot's tools renumber rows, and leave the statistics of those numbers as they were."""
        is_ours = self._files.is_ours
        if key not in stored and is_ours and stored and not is_taken_for_colour(key):
            self._problems.add(name, key, "has no statistics")
        return key in stored and (is_ours or key not in BOOKKEEPING)

    def _check(self, name: str, key: str, stored: Mapping[str, Any], dimensions: Iterable[np.ndarray]) -> None:
        shape = shape_of(self._folder.features.get(key, {})) or [1]
        rows = math.prod(shape[:-1]) if _are_rows_pooled(shape, stored) else 1
        check_statistics(name, key, stored, dimensions, self._problems, is_exact=self._files.is_ours, rows_a_step=rows)


def _float32_bounds(values: np.ndarray) -> dict[str, np.ndarray]:
    """The least and the greatest value that each statistic of each row can have, if it is computed in float32."""
    rounding, size = float(np.finfo(np.float32).eps), np.abs(values).max(axis=1)
    drift = np.outer((-1, 1), size) * values.shape[1] * rounding / 2  # GR00T adds the steps up one by one
    bounds = {"min": values.min(axis=1), "max": values.max(axis=1)}
    bounds |= {"mean": values.mean(axis=1) + drift, "std": values.std(axis=1) + drift}
    for name, share in (("q01", 0.01), ("q99", 0.99)):
        bounds[name] = np.quantile(values, (share - 2 * rounding, share + 2 * rounding), axis=1)
    return {name: one + np.outer((-1, 1), 8 * rounding * size + 1e-12) for name, one in bounds.items()}


def _check_in_float32(
    key: str, stored: Mapping[str, Any], dimensions: Iterable[np.ndarray], problems: Problems
) -> None:
    parts = [_float32_bounds(np.where(np.isfinite(values), values, np.nan)) for values in dimensions]
    for statistic in parts[0]:
        low, high = np.concatenate([part[statistic] for part in parts], axis=1)
        given = np.array(stored.get(statistic, ()), np.float64).ravel()
        if given.shape != low.shape:
            problems.add(WHOLE, key, f"its stored {statistic} has {given.size} values; expected {low.size}")
        elif len(wrong := np.flatnonzero(np.isfinite(high - low) & ~((low <= given) & (given <= high)))):
            at, value = wrong[0], (low + high)[wrong[0]] / 2
            problems.add(WHOLE, key, f"its stored {statistic}[{at}] is {given[at]:.9g}; the data gives {value:.7g}")
            return


def _are_rows_pooled(shape: Sequence[int], stored: Mapping[str, Any]) -> bool:
    """Whether the statistics count each row of a matrix as a sample, as those of lerobot 0.7.1 do."""
    return len(shape) > 1 and np.size(stored.get("mean", ())) == shape[-1]


def _as_counted(values: np.ndarray, stored: Mapping[str, Any]) -> np.ndarray:
    return values.reshape(-1, values.shape[-1]) if _are_rows_pooled(values.shape[1:], stored) else values


def _statistics_in(row: Row) -> Stored:
    found: dict[str, dict[str, Any]] = defaultdict(dict)
    for column, value in row.items():
        if column.startswith("stats/") and value is not None:
            key, _, statistic = column.removeprefix("stats/").rpartition("/")
            found[key][statistic] = value
    return dict(found)
