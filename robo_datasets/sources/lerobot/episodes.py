"""From an episode's rows and videos to an `Episode`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from robo_datasets.core.captions import LISTED_TASKS, TASK, repeated_text
from robo_datasets.core.episode import OWN_FIELDS, Episode
from robo_datasets.core.labels import BOOKKEEPING
from robo_datasets.core.source import Entry
from robo_datasets.errors import BadEpisode
from robo_datasets.io.lerobot import LeRobotFolder, is_regular
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.tensors import channels_last
from robo_datasets.sources.lerobot import pictures
from robo_datasets.sources.lerobot.features import Form
from robo_datasets.sources.lerobot.listing import Listed
from robo_datasets.sources.lerobot.rows import Rows, bookkeeping, cells, column, language_column
from robo_datasets.sources.lerobot.videos import VideoReader


@dataclass(frozen=True)
class EpisodeReader:
    folder: LeRobotFolder
    forms: Mapping[str, Form]  # of the features to read
    paths: Mapping[str, str]
    tasks: Mapping[int, str]
    known: set[str]  # the columns that are read, or are known to be left out
    has_further_fields: bool

    def read(self, entry: Entry, rows: Rows) -> Episode:
        listed: Listed = entry.payload
        if listed.fault:
            raise BadEpisode(listed.fault)
        warnings: set[str] = set()
        table = rows.of_episode(listed.number, warnings)
        if listed.length != len(table):
            warnings.add(f"{self.folder.episodes_place} states another length than the data's, which counts")
        for key in set(table.column_names) - {*self.known, *BOOKKEEPING, "__index_level_0__"}:
            warnings.add(f"{key} left out: most episodes lack it")
        has_timestamps = bookkeeping(table, "timestamp") is not None
        videos = VideoReader(self.folder, self._timestamps(table, warnings), warnings, has_timestamps)
        columns, cameras = {}, {}
        for key, form in self.forms.items():
            if form.field.is_camera:
                cameras[self.paths[key]] = self._camera(key, form, table, listed, videos)
            elif form.storage == "language":
                columns[self.paths[key]] = language_column(table, key)
            else:
                columns[self.paths[key]] = column(table, key, form.field, warnings)
        numbers = bookkeeping(table, "task_index")
        columns[TASK] = self._tasks(numbers, listed, len(table), warnings)
        as_stored = {"timestamp": videos.timestamps, "length": np.full(len(table), len(table))}
        as_stored |= {} if numbers is None else {"task_index": numbers}
        metadata = self._metadata(listed, set(columns[TASK]), warnings)
        episode = Episode(entry.id, metadata["file_path"], columns, cameras, metadata, warnings, bookkeeping=as_stored)
        return episode.with_metadata(captions=episode.captions)

    def _timestamps(self, table: pa.Table, warnings: set[str]) -> np.ndarray:
        if (timestamps := bookkeeping(table, "timestamp")) is None:
            warnings.add("the column timestamp is missing or has no numbers, so pictures belong to rows in order")
            return np.arange(len(table)) / self.folder.fps
        if not is_regular(timestamps, self.folder.fps):
            warnings.add("timestamps that are not frame / fps left out")
        return timestamps

    def _camera(self, key: str, form: Form, table: pa.Table, listed: Listed, videos: VideoReader) -> Camera:
        height, width, channels = form.field.shape
        shape = (height, width, channels)
        try:
            if form.is_video:
                if isinstance(stretch := listed.videos[key], str):
                    raise BadEpisode(stretch)
                return videos.camera(key, form, stretch)
            if form.storage == "files":
                return pictures.camera(self.folder.path, key, form.field, cells(table, key), videos.warnings)
            camera = Camera.of(key, "raw", shape, list(column(table, key, form.field, videos.warnings)))
        except BadEpisode as error:
            return Camera.unreadable(key, shape, form.field.dtype, len(table), str(error))
        return camera.converted(channels_last, shape) if form.storage == "channel-first tensor" else camera

    def _tasks(self, numbers: np.ndarray | None, listed: Listed, length: int, warnings: set[str]) -> np.ndarray:
        if numbers is None:
            cause = "the column task_index is missing or has no numbers"
        elif unknown := set(numbers.tolist()) - self.tasks.keys():
            cause = f"task_index {min(unknown)} is not in {self.folder.tasks_file}"
        else:
            return np.array([self.tasks[number] for number in numbers.tolist()], object)
        if len(listed.tasks) != 1 or (numbers is not None and np.ptp(numbers)):
            raise BadEpisode(f"{cause}, and {self.folder.episodes_place} does not name one task for it. Fix either")
        warnings.add(f"{cause}, so the task is taken from {self.folder.episodes_place}")
        return repeated_text(listed.tasks[0], length)

    def _metadata(self, listed: Listed, used: set[str], warnings: set[str]) -> dict[str, Any]:
        metadata: dict[str, Any] = {"captions": []} | listed.origin
        if listed.tasks and not used.issubset(listed.tasks):
            warnings.add(f"{self.folder.episodes_place} lists other tasks than the rows' task_index, which counts")
        elif further := [task for task in listed.tasks if task not in used]:
            metadata[LISTED_TASKS] = further
        if self.has_further_fields:
            metadata[OWN_FIELDS] = json.dumps(listed.further_fields, default=str)
        return metadata
