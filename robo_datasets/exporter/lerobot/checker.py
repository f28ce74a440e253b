"""What `verify` knows of a LeRobot dataset: its own checks, and what it should hold of its input."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from robo_datasets.core.captions import non_blank
from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import OWN_FIELDS, SOURCE_INPUT, Episode, part_suffix
from robo_datasets.core.info import Info
from robo_datasets.core.problems import Problems
from robo_datasets.core.profile import is_state_or_action
from robo_datasets.core.source import Entry
from robo_datasets.exporter.base import numbered_name
from robo_datasets.exporter.lerobot import exporter
from robo_datasets.exporter.lerobot.camera_checks import (
    Look,
    check_camera_as_a_whole,
    compare_with_episodes,
    look_at_camera,
    looked_at,
    sampled_steps,
)
from robo_datasets.exporter.lerobot.carried import CarriedFiles, episode_fields, whole_modality
from robo_datasets.exporter.lerobot.data_checks import DataChecks
from robo_datasets.exporter.lerobot.features import Features
from robo_datasets.exporter.lerobot.file_checks import FileChecks
from robo_datasets.exporter.lerobot.info import split_ranges
from robo_datasets.exporter.lerobot.statistics_checks import StatisticsChecks
from robo_datasets.exporter.lerobot.tasks import TASK_INDEX, references
from robo_datasets.extras import Extras, extras_of
from robo_datasets.io.lerobot import INFO_FILE, MODALITY_FILE, LeRobotFolder, Row, open_parquet, whole_number
from robo_datasets.jobs.checker import Checker, FileCheck
from robo_datasets.jobs.target import Plan
from robo_datasets.options import LeRobotOptions, options_from
from robo_datasets.transforms.profiles.shipped import stored_own_profile

_OF_ALL_EPISODES = ("_rows", "_numbers", "_whole", "_of_cameras")


class _Noted(NamedTuple):
    origin: dict[str, Any]
    cameras: str  # the cameras' stored statistics, as JSON
    tells_split: bool  # whether `meta/info.json` has its split, which needs each split to be one range


class LeRobotChecker(Checker):
    checks_flags = False  # a profile may drop the steps that have them
    others_may_edit = True
    _keeps_task_numbers = False
    _options = LeRobotOptions()

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name not in _OF_ALL_EPISODES}

    @cached_property
    def _folder(self) -> LeRobotFolder:
        return LeRobotFolder.read(self.stored.root)

    @cached_property
    def _features(self) -> Features:
        return Features.of(self.stored.info())

    @property
    def _tasks(self) -> Mapping[int, str]:
        return self._extras.tasks()

    @cached_property
    def _extras(self) -> Extras:
        return extras_of(self.stored.info())

    @cached_property
    def _rows(self) -> dict[int | None, Row]:
        """The rows under `meta/` of the episodes that we wrote, by episode number."""
        rows = self._folder.episodes(complain=lambda _: None)
        ours = (row for row in rows if row.get("source_metadata") and isinstance(row.get("source_index"), int))
        return {whole_number(row.get("episode_index")): row for row in ours}

    def check_files(self, problems: Problems) -> list[FileCheck]:
        files = FileChecks(self._folder, problems)
        files.run()
        self._is_ours, self._numbers = files.is_ours, [row["episode_index"] for row in files.episodes]
        statistics = StatisticsChecks(self._folder, files, problems)
        statistics.run(DataChecks(self._folder, files, problems))
        self._whole, self._of_cameras = statistics.whole, statistics.of_cameras
        return files.of_videos

    def noted(self, entry: Entry) -> _Noted:
        row = self._rows.get(entry.number, {})
        origin: Row = {key: row[key] for key in ("source_path", "source_split") if key in row}
        return _Noted(origin, self._of_cameras.get(entry.number, "{}"), self._are_splits_ranges)

    def must_be_finite(self, key: str) -> bool:
        return any(path == key and is_state_or_action(name) for name, path in self._features.paths.items())

    def check_episode(self, entry: Entry, noted: _Noted, episode: Episode, problems: Problems) -> dict[str, Look]:
        stored, looks = json.loads(noted.cameras), {}
        for key, camera in self._features.renamed(episode).cameras.items():
            if not self._features.cameras[key].is_array:
                label = self._features.labels[key]
                looks[key] = look_at_camera(camera, stored.get(key), is_depth=label.is_depth, is_ours=self._is_ours)
                if fault := looks[key].fault:
                    problems.add(entry.id, key, fault)
        return looks

    def looks_at(self, steps: int) -> Sequence[int]:
        return looked_at(sampled_steps(steps, is_ours=self._is_ours))

    def check_whole(self, seen: Sequence[dict[str, Look]], problems: Problems) -> None:
        if not seen or len(seen) != len(self._numbers):
            return
        of_episodes = [self._of_cameras.get(number, "{}") for number in self._numbers]
        for key in (key for key in seen[0] if key in self._whole):
            check_camera_as_a_whole(key, self._whole[key], [one[key] for one in seen], problems, is_ours=self._is_ours)
            if self._is_ours:
                compare_with_episodes(key, self._whole[key], of_episodes, problems)

    def plan(self, dataset: Dataset, settings: Mapping[str, Any], options: LeRobotOptions) -> Plan:
        self._options = options_from(LeRobotOptions, settings) if settings else options
        return exporter.plan(dataset, self._options, auto=stored_own_profile(settings))

    def check_attachments(
        self, info: Info, attachments: Mapping[str, str], shelves: set[str], problems: Problems
    ) -> None:
        """Also checks the task table, unless it is joined from those of several inputs."""
        numbers = [number for row in self._rows.values() if (number := row["source_index"]) not in self.cut_numbers]
        is_whole = not self._rows or extras_of(info).are_all_among(numbers)
        if self._rows and (info.history.are_tasks_edited or not is_whole):
            self._check_unused_tasks(info, problems)
        if shelves != {""}:
            return
        for path, content in CarriedFiles.of(attachments, info, numbers).files.items():
            is_for_gr00t = self._options.trainer == "gr00t" and path == MODALITY_FILE
            is_made_anew = is_for_gr00t and (self._options.grippers or not whole_modality(content, info))
            if not (self._folder.path / path).exists():
                problems.add(path, "", "is in the source, but missing here")
            elif (self._folder.path / path).read_bytes() != content and not is_made_anew:
                problems.add(path, "", "differs from the source's")
        for key, value in extras_of(info).description.items() if attachments else ():
            problems.expect(INFO_FILE, key, self._folder.info.get(key), value)
        tasks = extras_of(info).tasks()
        self._keeps_task_numbers = (
            bool(tasks)
            and is_whole
            and not (info.history.are_steps_edited or info.history.are_tasks_edited)
            and all(map(str.strip, tasks.values()))
        )
        for number, text in tasks.items() if self._keeps_task_numbers else ():
            problems.expect(self._folder.tasks_file, "", self._tasks.get(number), text, f"task {number}")

    def _check_unused_tasks(self, info: Info, problems: Problems) -> None:
        """Reports the input's tasks that no episode uses, which were corrected or belong to excluded episodes."""
        listed = {task for row in self._folder.episodes(complain=lambda _: None) for task in row.get("tasks") or ()}
        of_input = set(non_blank(list(extras_of(info).tasks().values())))
        unused = {number: text for number, text in self._tasks.items() if text in of_input and text not in listed}
        columns = self._features.task_columns
        for file in {entry.file for entry in self.stored.entries()} if unused and columns else ():
            with problems.reading(file), open_parquet(self._folder.path / file) as parquet:
                for column in parquet.read(columns, use_threads=False).columns:
                    unused = {number: unused[number] for number in unused.keys() - set(np.ravel(column.to_pylist()))}
        for number in sorted(unused):
            message = f"has the task {unused[number]!r:.80}, which no episode has any more; run the export again"
            problems.add(self._folder.tasks_file, "", message)

    def expected(self, info: Info, entry: Entry, episode: Episode) -> tuple[str, Episode]:
        features = Features.of(info)
        named = features.renamed(episode)
        columns = dict(named.columns)
        steps = references(named, features.task_columns, extras_of(info).tasks())
        for key in features.task_columns:
            columns[key] = np.array(
                [one.text if one.text is not None else str(one.number) for one in steps[key]], object
            )
        if self._keeps_task_numbers and all(one.number is not None for one in steps[TASK_INDEX]):
            columns[TASK_INDEX] = np.array([one.number for one in steps[TASK_INDEX]])
        for key in (key for key in features.columns if features.labels[key].is_language):
            columns[key] = _plain_messages(named.columns[key])
        metadata = {key: value for key, value in episode.metadata.items() if key in ("source_steps", SOURCE_INPUT)}
        metadata |= {"source_path": episode.source, "source_split": entry.split}
        metadata["its split"] = exporter.stated_split(entry, info, is_divided=self.is_divided)
        if extras_of(info).episodes:
            metadata |= {
                f"its {key}": value for key, value in json.loads(episode_fields(episode, info) or "{}").items()
            }
        return numbered_name(entry, part_suffix(episode.metadata)), replace(named, columns=columns, metadata=metadata)

    def comparable(self, entry: Entry, noted: _Noted, episode: Episode, expected: Episode) -> Episode:
        named = self._features.renamed(episode)
        columns = dict(named.columns)
        for key, column in named.columns.items():
            if key != "task" and self._features.labels[key].is_language:
                columns[key] = _plain_messages(column)
            elif column.dtype.kind in "iu" and key in expected.columns and expected[key].dtype == object:
                columns[key] = np.array([self._tasks.get(one, str(one)) for one in column.ravel().tolist()], object)
        if TASK_INDEX in expected.columns and TASK_INDEX in episode.bookkeeping:
            columns[TASK_INDEX] = episode.bookkeeping[TASK_INDEX]
        further = json.loads(episode.metadata.get(OWN_FIELDS, "{}"))
        metadata = dict(episode.metadata)
        for name in (name for name in expected.metadata if name.startswith("its ")):
            value = further.get(name.removeprefix("its "))
            metadata[name] = expected.metadata[name] if value == json.dumps(expected.metadata[name]) else value
        metadata["its split"] = entry.split if noted.tells_split else expected.metadata["its split"]
        return replace(named, columns=columns, metadata=metadata | noted.origin)

    @cached_property
    def _are_splits_ranges(self) -> bool:
        return split_ranges([row.get("source_split", "") for row in self._rows.values()]) is not None

    def name_of(self, entry: Entry, facts: Mapping[str, Any]) -> str:
        return numbered_name(entry, part_suffix(json.loads(facts["origin"])))

    def stored_names(self, entries: Sequence[Entry], problems: Problems) -> list[str | None]:
        if not self._rows:
            return [f"#{position}" for position in range(len(entries))]
        rows = [self._rows.get(entry.number) for entry in entries]
        for split in dict.fromkeys(row.get("source_split") for row in rows if row):
            numbers = [row["source_index"] for row in rows if row and row.get("source_split") == split]
            problems.expect("meta/episodes", "source_index", numbers, sorted(numbers), "the order of episodes")
        return [f"episode_{row['source_index']}{part_suffix(_origin(row))}" if row else None for row in rows]

    def first_numbers(self) -> dict[str, int]:
        rows = self._rows.values()
        return {
            row.get("source_path", ""): row["source_index"] - _origin(row).get("trajectory_index", 0) for row in rows
        }


def _origin(row: Row) -> dict[str, Any]:
    return dict(json.loads(row["source_metadata"]))


def _plain_messages(column: np.ndarray) -> np.ndarray:
    """The messages as JSON that is equal for equal messages, whatever the order of their keys and their nulls."""

    def plain(message: dict[str, Any]) -> dict[str, Any]:
        parts = {name: value for name, value in message.items() if value is not None}
        return parts | ({"timestamp": float(np.float32(parts["timestamp"]))} if "timestamp" in parts else {})

    return np.array([json.dumps(list(map(plain, json.loads(text))), sort_keys=True) for text in column], object)
