"""The mistakes in a LeRobot dataset that lerobot refuses, or loads without complaint. Read with pyarrow and av."""

import json
import math
from itertools import accumulate
from typing import Any, NamedTuple

from robo_datasets.core.problems import Problems
from robo_datasets.io.lerobot import INFO_FILE, LeRobotFolder, Row, open_parquet, whole_number
from robo_datasets.io.media.facts import VideoFacts
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.jobs.checker import FileCheck


def name_of_row(row: Row) -> str:
    return f"episode_{row['episode_index']}"


def shape_of(feature: dict[str, Any]) -> list[int]:
    shape = feature.get("shape")
    return [whole_number(size) or 0 for size in shape] if isinstance(shape, list) else []


class _Video(NamedTuple):
    """A video file as `meta/` describes it."""

    path: AnyPath
    file: str
    key: str
    fps: float
    frames: int
    size: tuple[int, ...]
    is_ours: bool

    def check(self, problems: Problems) -> None:
        facts, file, key = VideoFacts.of(self.path), self.file, self.key
        problems.expect(file, key, round(facts.fps, 2), round(self.fps, 2), "its frame rate")
        if self.is_ours or facts.frames < self.frames:  # lerobot's tools leave unused frames behind
            problems.expect(file, key, facts.frames, self.frames, "its number of frames")
        problems.expect(file, key, facts.size, self.size, "its resolution")


class FileChecks:
    """Checks the files under `meta/`. After `run`, its attributes have what could be read of them."""

    def __init__(self, folder: LeRobotFolder, problems: Problems) -> None:
        self._folder, self._problems = folder, problems
        self._info, self._features = folder.info, folder.features
        self.episodes: list[Row] = []
        self.tasks: dict[int, str] | None = None
        self.of_videos: list[FileCheck] = []
        self.is_ours = False  # whether we wrote the dataset, and lerobot's tools have not rewritten it

    def run(self) -> None:
        with self._problems.reading(self._folder.episodes_place):
            self._episode_rows()
        checks = (self._cameras, self._tasks, self._videos) if self.episodes else ()
        for check in checks:
            with self._problems.reading("", check.__name__.strip("_")):
                check()

    def _episode_rows(self) -> None:
        problems, place = self._problems, self._folder.episodes_place
        episodes = list(self._folder.episodes(lambda message: problems.add("", "", message)))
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
        self.tasks = tasks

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
                video = _Video(self._folder.path / file, file, key, fps, frames, size, self.is_ours)
                self.of_videos.append(FileCheck(file, key, video.check))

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
