"""The mistakes in a LeRobot dataset that lerobot loads without complaint. Read with pyarrow and av."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode, part_suffix
from robo_datasets.core.fields import TEXT
from robo_datasets.core.info import Info
from robo_datasets.core.problems import Problems, check_statistics
from robo_datasets.core.source import Entry
from robo_datasets.core.statistics import has_statistics
from robo_datasets.exporter.base import numbered_name
from robo_datasets.exporter.lerobot import exporter
from robo_datasets.exporter.lerobot.features import Features
from robo_datasets.io.lerobot import BOOKKEEPING, INFO_FILE, LeRobotFolder, Row, is_depth
from robo_datasets.io.media.facts import VideoFacts
from robo_datasets.io.storage.paths import walk
from robo_datasets.io.text import read_description
from robo_datasets.jobs.target import Checker, Plan
from robo_datasets.options import LeRobotOptions, options_from
from robo_datasets.transforms.profiles.choose import choose_profile


class LeRobotChecker(Checker):
    checks_flags = False  # a profile may drop the steps that have them

    @cached_property
    def _folder(self) -> LeRobotFolder:
        return LeRobotFolder.read(self.stored.root)

    @cached_property
    def _features(self) -> Features:
        return Features.of(self.stored.info())

    def check_files(self, problems: Problems) -> None:
        _FileChecks(self._folder, self._features, problems).run()

    def plan(self, dataset: Dataset, settings: Mapping[str, Any], options: LeRobotOptions) -> Plan:
        if not settings:
            return exporter.plan(dataset, options)
        profile = choose_profile(dataset.info, settings["profile"])
        return exporter.plan(dataset, options_from(LeRobotOptions, settings), profile=profile)

    def expected(self, info: Info, entry: Entry, episode: Episode) -> tuple[str, Episode]:
        metadata = {key: value for key, value in episode.metadata.items() if key == "source_steps"}
        named = replace(Features.of(info).renamed(episode), metadata=metadata)
        return numbered_name(entry, part_suffix(episode.metadata)), named

    def name_of(self, entry: Entry, facts: Mapping[str, Any]) -> str:
        return numbered_name(entry, part_suffix(json.loads(facts["origin"])))

    def stored_names(self, entries: Sequence[Entry], problems: Problems) -> list[str]:
        rows = sorted(self._folder.episodes(), key=lambda row: row["episode_index"])
        if not all("source_metadata" in row for row in rows):
            return [f"#{position}" for position in range(len(entries))]
        numbers = [row["source_index"] for row in rows]
        problems.expect("meta/episodes", "source_index", numbers, sorted(numbers), "the order of episodes")
        return [f"episode_{row['source_index']}{part_suffix(json.loads(row['source_metadata']))}" for row in rows]

    def comparable(self, episode: Episode) -> Episode:
        return self._features.renamed(episode)


class _FileChecks:
    def __init__(self, folder: LeRobotFolder, readable: Features, problems: Problems) -> None:
        self._folder, self._readable, self._problems = folder, readable, problems
        self._info, self._features = folder.info, folder.info["features"]
        self._episodes = folder.episodes()
        self._is_ours = bool(self._episodes) and "source_metadata" in self._episodes[0]
        self._columns: dict[str, np.ndarray] = {}

    def run(self) -> None:
        for check in (self._episode_rows, self._cameras, self._data, self._tasks, self._videos, self._statistics):
            with self._problems.reading("", check.__name__.strip("_").replace("_", " ")):
                check()

    def _episode_rows(self) -> None:
        expect, episodes = self._problems.expect, self._episodes
        expect(INFO_FILE, "total_episodes", self._info["total_episodes"], len(episodes))
        expect(INFO_FILE, "total_frames", self._info["total_frames"], sum(row["length"] for row in episodes))
        for position, (row, end) in enumerate(
            zip(episodes, accumulate(row["length"] for row in episodes), strict=True)
        ):
            if not expect("meta/episodes", "episode_index", row["episode_index"], position, f"row {position}'s"):
                return  # lerobot finds rows by position, so every later one is wrong too
            if self._folder.is_packed:
                span = (row["dataset_from_index"], row["dataset_to_index"])
                expect(_name(row), "dataset_from_index, dataset_to_index", span, (end - row["length"], end))

    def _cameras(self) -> None:
        for key, feature in self._features.items():
            if feature["dtype"] in ("video", "image") and feature["shape"][2] <= 4:
                last = (feature["names"] or [None])[-1]
                if last not in ("channel", "channels"):
                    self._problems.add(INFO_FILE, key, f"its last axis is named {last!r}; policies need 'channels'")

    def _data(self) -> None:
        """As lerobot reads them: every file that the glob finds, in name order."""
        problems, expected = self._problems, list(dict.fromkeys(map(self._folder.data_file, self._episodes)))
        found = sorted(f"data/{name}" for name in walk(self._folder.path / "data") if name.endswith(".parquet"))
        for file in sorted(set(found) - set(expected)) if self._folder.is_packed else ():
            problems.add(file, "", "belongs to no episode, but lerobot reads it as data")
        numeric = [
            key for key, one in self._readable.columns.items() if one.dtype != TEXT and has_statistics(one.shape)
        ]
        numeric += [key for key in BOOKKEEPING if key in self._features]
        parts = defaultdict(list)
        for file in sorted(expected):
            with (self._folder.path / file).open("rb") as opened:
                parquet = pq.ParquetFile(opened)
                self._schema(file, parquet.schema_arrow)
                table = parquet.read(numeric)
            for key in numeric:
                parts[key].append(np.array(table[key].to_pylist(), self._features[key]["dtype"]))
        self._columns = {key: np.concatenate(values) for key, values in parts.items()}
        lengths = [row["length"] for row in self._episodes]
        frames = np.concatenate([np.arange(length) for length in lengths])
        wanted = {"index": np.arange(len(frames)), "episode_index": np.repeat(np.arange(len(lengths)), lengths)}
        for key, values in (wanted | {"frame_index": frames, "timestamp": frames / self._info["fps"]}).items():
            if not problems.expect("data", "", len(self._columns[key]), len(values), "the number of rows"):
                return
            for row in np.flatnonzero(
                ~np.isclose(self._columns[key].ravel(), values, 1e-7 * (key == "timestamp"), 1e-4)
            )[:1]:
                episode = f"episode_{wanted['episode_index'][row]}"
                problems.add(episode, key, f"row {row} has {self._columns[key][row]}; expected {values[row]}")

    def _schema(self, file: str, schema: pa.Schema) -> None:
        stored = sorted(key for key, feature in self._features.items() if feature["dtype"] != "video")
        self._problems.expect(file, "", sorted(set(schema.names) ^ set(stored)), [], "what only it or info.json lists")
        for key in set(schema.names) & set(stored):
            if (
                self._folder.is_packed
                and self._features[key]["shape"] == [1]
                and pa.types.is_nested(schema.field(key).type)
            ):
                self._problems.add(file, key, "is a list of one; lerobot needs a scalar")

    def _tasks(self) -> None:
        problems, tasks, file = self._problems, self._folder.tasks(), self._folder.tasks_file
        if self._folder.is_packed:
            with (self._folder.path / file).open("rb") as opened:
                index = json.loads((pq.read_schema(opened).metadata or {}).get(b"pandas", "{}")).get("index_columns")
            if index not in (["task"], ["__index_level_0__"]):
                problems.add(file, "task", "is not the pandas index, so lerobot gives each task's number as its text")
        problems.expect(file, "task_index", list(tasks), list(range(self._info["total_tasks"])))
        for row, used in zip(self._episodes, self._by_episode("task_index"), strict=False):
            problems.expect(
                _name(row), "tasks", {tasks.get(int(number)) for number in np.unique(used)}, set(row["tasks"])
            )

    def _by_episode(self, key: str) -> list[np.ndarray]:
        ends = np.cumsum([row["length"] for row in self._episodes])
        return np.split(self._columns[key], ends[:-1]) if key in self._columns else []

    def _videos(self) -> None:
        problems, fps = self._problems, self._info["fps"]
        for key in self._folder.video_keys:
            ends: dict[str, int] = {}
            for row in self._episodes:
                file, first = self._folder.video(row, key)
                if first < ends.get(file, 0) or (self._is_ours and first != ends.get(file, 0)):
                    problems.expect(_name(row), key, first, ends.get(file, 0), f"its first frame in {file}")
                ends[file] = first + row["length"]
                if self._folder.is_packed:
                    problems.expect(
                        _name(row), key, round(row[f"videos/{key}/to_timestamp"] * fps), ends[file], "its end frame"
                    )
            for file, frames in ends.items():
                with problems.reading(file, key):
                    facts, field = VideoFacts.of(self._folder.path / file), self._readable.cameras.get(key)
                    problems.expect(file, key, round(facts.fps, 2), round(fps, 2), "its rate")
                    problems.expect(file, key, facts.frames, frames, "its number of frames")
                    problems.expect(file, key, facts.size, field.shape[:2] if field else facts.size, "its size")

    def _is_comparable(self, key: str) -> bool:
        """lerobot pools the rows of a matrix, in a way that differs between its releases."""
        return self._is_ours or len(self._features[key]["shape"]) == 1

    def _statistics(self) -> None:
        problems, stats_file = self._problems, self._folder.path / "meta/stats.json"
        if self._info["codebase_version"] != "v2.1" or self._is_ours:
            whole = read_description(stats_file)
            for key, values in self._columns.items():
                if key in whole and self._is_comparable(key):
                    check_statistics("meta/stats.json", key, whole[key], values, problems, is_exact=self._is_ours)
                elif key not in whole and key.startswith(("observation.", "action")):
                    problems.add("meta/stats.json", key, "has no statistics, which policies need")
            for key in (
                key for key, one in self._features.items() if one["dtype"] in ("video", "image") and not is_depth(one)
            ):
                mean = np.array(whole.get(key, {}).get("mean", ()))
                if mean.shape[1:] != (1, 1) or not ((mean >= 0) & (mean <= 1)).all():
                    problems.add(
                        "meta/stats.json", key, f"its mean is {mean.tolist()}; expected shape [3, 1, 1], in 0..1"
                    )
        if self._info["codebase_version"] == "v2.1":
            rows = list(self._folder.rows("meta/episodes_stats.jsonl"))
            problems.expect("meta/episodes_stats.jsonl", "", len(rows), len(self._episodes), "its number of lines")
            for key in self._columns:
                for row, values in zip(rows, self._by_episode(key), strict=False):
                    if key in row["stats"] and self._is_comparable(key):
                        check_statistics(_name(row), key, row["stats"][key], values, problems, is_exact=self._is_ours)


def _name(row: Row) -> str:
    return f"episode_{row['episode_index']}"
