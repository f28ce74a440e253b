"""Writes the HDF5 files: an episode, the same with another task, and episodes joined into one file."""

import io
import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from robo_datasets.core.captions import TASK
from robo_datasets.core.episode import Episode
from robo_datasets.errors import BadEpisode
from robo_datasets.exporter.hdf5.layouts import JPEG_SIZES, QPOS, QVEL, STEP_TASKS, Layout, demo_group, demo_name
from robo_datasets.io import hdf5
from robo_datasets.io.media.camera import Camera
from robo_datasets.jobs.target import Span

TASK_ATTRIBUTE = "instruction"
_ROWS_AT_ONCE = 32
_ROBOMIMIC_TASK = "ep_meta"  # JSON, with the task under `lang`


class _FileThatNeverFails(io.FileIO):
    """HDF5 crashes the process if a write fails while it closes a file. So the first error waits in `failure`."""

    failure: OSError | None = None

    def write(self, data: Any, /) -> int:
        rest = memoryview(data)
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error.with_traceback(None)  # which would hold on to HDF5's buffer
        return len(data)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return size or 0


@contextmanager
def _new_file(path: Path) -> Iterator[h5py.File]:
    with _FileThatNeverFails(path, "w+") as stored:
        try:
            with h5py.File(stored, "w") as file:
                yield file
        finally:
            if stored.failure:
                raise stored.failure


def _group_in(file: h5py.File, layout: Layout, number: int = 0) -> h5py.Group:
    return file.require_group(demo_group(number)) if layout.is_one_file else file


def write_episode(
    path: Path, episode: Episode, layout: Layout, paths: Mapping[str, str], attributes: Mapping[str, Any]
) -> None:
    """`paths` has each field's path in the file, by key."""
    with _new_file(path) as file:
        group, jpeg_sizes = _group_in(file, layout), []
        group.attrs.update(attributes)
        group.require_group(layout.observations)
        for key, name in sorted(paths.items(), key=lambda item: item[1]):
            if key in episode.columns:
                _write_column(group, name, episode.columns[key])
            elif layout.has_jpegs and episode.cameras[key].is_colour:
                jpeg_sizes.append(_write_jpegs(group, name, episode.cameras[key], path.parent))
            else:
                _write_frames(group, name, episode.cameras[key])
        if jpeg_sizes:
            group[JPEG_SIZES] = np.array(jpeg_sizes, np.int32)
        if QPOS in group and QVEL not in group:  # ACT reads it, and then never uses it
            group[QVEL] = np.zeros(group[QPOS].shape, np.float32)
        _write_tasks(group, episode, layout)


def _write_column(group: h5py.Group, name: str, column: np.ndarray) -> None:
    if column.dtype == object:
        group.create_dataset(name, data=[_storable(text) for text in column], dtype=h5py.string_dtype())
    else:
        group[name] = column


def _write_frames(group: h5py.Group, name: str, camera: Camera) -> None:
    dataset = group.create_dataset(name, camera.shape, camera.dtype)
    for step, pixels in enumerate(camera.pixels()):
        dataset[step] = pixels


def _write_jpegs(group: h5py.Group, name: str, camera: Camera, scratch: Path) -> list[int]:
    """Writes the JPEGs as zero-padded rows, and returns their sizes. They wait on disk until the largest is known."""
    with tempfile.TemporaryFile(dir=scratch) as waiting:
        sizes = [waiting.write(jpeg) for jpeg in camera.jpegs(swapped=True)]
        waiting.seek(0)
        dataset = group.create_dataset(name, (len(sizes), max(sizes)), np.uint8)
        for start in range(0, len(sizes), _ROWS_AT_ONCE):
            own = sizes[start : start + _ROWS_AT_ONCE]
            rows = np.zeros((len(own), dataset.shape[1]), np.uint8)
            for row, size in zip(rows, own, strict=True):
                waiting.readinto(row[:size].data)
            dataset.write_direct(rows, dest_sel=np.s_[start : start + len(own)])
    return sizes


def _storable(text: str) -> str:
    if "\0" in text or text.encode(errors="replace").decode() != text:
        raise BadEpisode(f"the text {text!r:.60} is not UTF-8, or has a NUL character, which HDF5 cannot store")
    return text


def _write_tasks(group: h5py.Group, episode: Episode, layout: Layout) -> None:
    tasks = episode.columns[TASK]
    group.attrs[TASK_ATTRIBUTE] = task = _storable(next((one for one in tasks if one.strip()), tasks[0]))
    if layout.is_one_file:
        group.attrs[_ROBOMIMIC_TASK] = json.dumps({"lang": task})
    if len(set(tasks)) > 1:
        _write_column(group, STEP_TASKS, tasks)


def read_tasks(group: h5py.Group, steps: int) -> np.ndarray:
    if STEP_TASKS in group:
        return np.array(hdf5.read_strings(STEP_TASKS, group[STEP_TASKS]), object)
    return np.array([hdf5.read_string(TASK_ATTRIBUTE, group.attrs.get(TASK_ATTRIBUTE, ""))] * steps, object)


def stored_tasks(span: Span, layout: Layout) -> np.ndarray:
    with hdf5.open_file(span.path) as file:
        return read_tasks(_group_in(file, layout, span.start), span.piece.steps)


def write_reworded(path: Path, span: Span, wording: Episode, layout: Layout) -> None:
    """Copies an episode with other tasks to a new file, since HDF5 would keep the bytes of a replaced text."""
    with hdf5.open_file(span.path) as old_file, _new_file(path) as file:
        old, group = _group_in(old_file, layout, span.start), _group_in(file, layout)
        group.attrs.update(
            {name: one for name, one in old.attrs.items() if name not in (TASK_ATTRIBUTE, _ROBOMIMIC_TASK)}
        )
        for name in (name for name in old if name != STEP_TASKS):
            old.copy(name, group)
        _write_tasks(group, wording, layout)


def join_demos(path: Path, spans: Sequence[Span], masks: Sequence[str], env_args: str) -> None:
    """`masks` has the name of each episode's mask."""
    with _new_file(path) as file:
        file.create_group("data").attrs.update(total=sum(span.piece.steps for span in spans), env_args=env_args)
        for source, numbered in groupby(enumerate(spans), key=lambda item: item[1].path):
            with hdf5.open_file(source) as old:
                for number, span in numbered:
                    old.copy(demo_group(span.start), file, demo_group(number))
        for mask in dict.fromkeys(masks):
            demos = [demo_name(number) for number, own in enumerate(masks) if own == mask]
            file[f"mask/{mask}"] = np.array(demos, "S")
