"""A second reading of a LeRobot input, for `verify`.

An output agrees with a misread input, so what the reader gives is set against the files once more, in the slow and
plain way of lerobot itself. Nothing here may use the reader's code.
"""

import math
from collections.abc import Mapping

import av
import numpy as np
import pyarrow as pa

from robo_datasets.core.captions import TASK
from robo_datasets.core.episode import Episode
from robo_datasets.core.problems import Problems
from robo_datasets.io.lerobot import LeRobotFolder, Row, open_parquet
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.reformat import Reformatter
from robo_datasets.io.media.video_opening import open_video

_TOLERANCE = 1e-4  # lerobot's, in seconds


class CrossCheck:
    def __init__(self, folder: LeRobotFolder, paths: Mapping[str, str], numbers: set[str], problems: Problems) -> None:
        """`numbers` are those of the episodes that it will get."""
        self._folder, self._paths, self._problems = folder, paths, problems
        self._tasks = folder.tasks(complain=lambda _: None)
        rows = ((str(row.get("episode_index")), row) for row in folder.episodes(complain=lambda _: None))
        self._rows = {number: row for number, row in rows if number in numbers}
        self._file = ""

    def episode(self, file: str, number: int, episode: Episode) -> None:
        name, table = f"the source's episode_{number}", self._table_of(file)
        if self._folder.is_packed:
            table = table.filter(self._numbers == number)
        if not self._problems.expect(name, "", len(episode), len(table), "as read, its number of rows"):
            return
        for key in (key for key in table.column_names if self._paths.get(key) in episode.columns):
            self._compare_column(name, key, episode.columns[self._paths[key]], table[key])
        numbers = np.ravel(table["task_index"].to_pylist() if "task_index" in table.column_names else [])
        for step, task in enumerate(map(self._tasks.get, numbers)):
            if task is not None and not self._problems.expect(name, "task", episode[TASK][step], task, "as read, it"):
                break
        if "timestamp" in table.column_names and not table["timestamp"].null_count and str(number) in self._rows:
            times = np.array(table["timestamp"].to_pylist(), float).ravel()
            for key in self._folder.video_keys:
                if (camera := episode.cameras.get(self._paths.get(key, ""))) and camera.is_colour:
                    self._compare_frames(name, key, camera, times, self._rows[str(number)])

    def _table_of(self, file: str) -> pa.Table:
        if file != self._file:
            with open_parquet(self._folder.path / file) as parquet:
                keys = [one.name for one in parquet.schema_arrow if not pa.types.is_struct(one.type)]
                self._file, self._table = file, parquet.read(keys, use_threads=False)
            if self._folder.is_packed:
                self._numbers = np.array(self._table["episode_index"].to_pylist()).ravel()
        return self._table

    def _compare_column(self, name: str, key: str, read: np.ndarray, cells: pa.ChunkedArray) -> None:
        if read.dtype == object or cells.null_count:
            return
        stored = np.array(cells.to_pylist(), float).ravel()
        if stored.size != read.size or not np.allclose(read.ravel(), stored, rtol=1e-7, atol=1e-37, equal_nan=True):
            self._problems.add(name, key, f"is read as {read.dtype} {read.shape[1:]}, which is not what it holds")

    def _compare_frames(self, name: str, key: str, camera: Camera, times: np.ndarray, row: Row) -> None:
        """If the video has a frame at the rows' timestamps, those are their pictures."""
        start, end = row.get(f"videos/{key}/from_timestamp") or 0, row.get(f"videos/{key}/to_timestamp") or math.inf
        on_grid = np.abs(times - np.round(times * self._folder.fps) / self._folder.fps).max() < _TOLERANCE
        if not on_grid or not (np.diff(times) > 0).all() or start + times[-1] > end - _TOLERANCE:
            return
        steps = [len(times) // 2, len(times) - 1]
        shown = list(camera[steps].pixels())
        with open_video(self._folder.path / self._folder.video_file(row, key)) as (container, stream):
            frames = [_frame_at(container, stream, start + times[step]) for step in steps]
        if len(found := [frame for frame in frames if frame is not None]) < len(steps):
            return
        for step, pixels, frame in zip(steps, shown, found, strict=True):
            if not np.array_equal(pixels, frame):
                self._problems.add(name, key, f"as read, row {step} lacks the frame at its {times[step]:.3f} s")


def _frame_at(container: av.container.InputContainer, stream: av.VideoStream, time: float) -> np.ndarray | None:
    container.seek(int((time + _TOLERANCE) * av.time_base))
    for frame in container.decode(stream):
        if frame.time is not None and frame.time > time - _TOLERANCE:
            return Reformatter().pixels(frame) if frame.time < time + _TOLERANCE else None
    return None
