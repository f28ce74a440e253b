"""The records and file names of the conversion scripts that we replace, which their readers rely on.

No source is added to this module: any other gets the general records and file names.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat
from pathlib import PurePosixPath
from typing import Any, ClassVar

import numpy as np

from robo_datasets.core.captions import TASK, repeated_text
from robo_datasets.core.episode import FURTHER_SERIES, OBSERVATION, Episode, part_suffix, require_finite, short_name
from robo_datasets.core.fields import Field, zero_filled
from robo_datasets.core.info import Info
from robo_datasets.errors import BadEpisode, ConversionError
from robo_datasets.exporter.features import (
    Series,
    any_series,
    file_series,
    last_step_series,
    number_series,
    tensor_series,
)
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.storage.paths import stays_inside
from robo_datasets.io.text import printable_name
from robo_datasets.jobs.sidecars import SIDECAR_TEXTS
from robo_datasets.rlds.wire import text_feature

_RDT_CAMERAS = ("observation/cam_high", "observation/cam_left_wrist", "observation/cam_right_wrist")
_RDT_SIZE = (480, 640, 3)
# Warnings, which are faults if the records are for RDT.
UNFIT_FOR_RDT = _OTHER_CAMERAS, _OTHER_JOINTS = (
    "RDT's reader needs cam_high, cam_left_wrist and cam_right_wrist at 480x640",
    "RDT's reader needs 14 joints",
)
_DROID_VIDEOS = {
    "observation/exterior_image_1_left": "left",
    "observation/exterior_image_2_left": "right",
    "observation/wrist_image_left": "arm",
}


def video_folder(kind: str) -> str:
    return "droid_videos" if kind == "droid" else "videos"


def video_name(kind: str, key: str) -> str:
    """A camera's name in the names of its files."""
    if kind == "droid" and key in _DROID_VIDEOS:
        return _DROID_VIDEOS[key]
    return printable_name(short_name(key).replace("/", "_"))


class ScriptRecords(ABC):
    """The records that RDT's readers take for one source. A user's own series follow, under their paths."""

    needed: ClassVar[tuple[str, ...]]
    optional: ClassVar[tuple[str, ...]]  # the records have no place for a source's other series
    keys: ClassVar[dict[str, str]]  # the field of each feature that is not called by its path
    last_step: ClassVar[str]  # the feature that marks the last step
    read_cameras: ClassVar[tuple[str, ...]]  # the cameras that RDT's reader takes
    are_swapped: ClassVar[bool] = False  # whether its JPEGs have red and blue swapped

    def series(self, episode: Episode, info: Info) -> Iterator[Series]:
        for key in self.needed:
            if key not in episode.columns:
                raise BadEpisode(f"has no {key}, which RDT's records need")
        require_finite(self._held_columns(episode, info))
        self._require_unscrambled(episode)
        episode.warnings.update(f"{short_name(key)} left out" for key in episode.metadata.get(FURTHER_SERIES, ()))
        yield from self._usual_series(episode)
        own = {key: column for key, column in sorted(episode.columns.items()) if info.is_users_own(key)}
        for key, column in own.items():
            if key in (*self.keys, self.last_step, *map(short_name, episode.cameras)):
                raise BadEpisode(f"{key} is also the name of a feature of RDT's records; rename it")
            yield any_series(key, column)

    def path(self, episode: Episode) -> str:
        """The path of the episode's file in OUT, which mirrors the path of its recording."""
        recording = PurePosixPath(episode.id.partition(":part_")[0])
        path = str(recording.with_name(f"{self._stem(recording, episode)}{part_suffix(episode.metadata)}.tfrecord"))
        if not stays_inside(path):
            raise BadEpisode(f"would be written to {path!r}, which is outside the output folder or hidden")
        return path

    @property
    def task_feature(self) -> str:
        return next(name for name, key in self.keys.items() if key == TASK)

    def new_task(self, episode: Episode) -> str | None:
        """The task that an edit has set, if RDT's reader would otherwise take the old one from a sidecar."""
        return None

    def as_stored(self, episode: Episode, info: Info) -> Episode:
        """What reading its records back gives."""
        columns = self._held_columns(episode, info)
        columns[TASK] = repeated_text(self.instruction(episode), len(episode))
        columns["is_last"] = np.arange(len(episode)) == len(episode) - 1
        cameras = {OBSERVATION + short_name(key): one for key, one in episode.cameras.items() if self._holds(key, one)}
        return replace(episode, columns=columns, cameras=cameras)

    def read_back(self, name: str, values: list[Any]) -> tuple[str, list[Any]]:
        """A feature's field, and its value at each step."""
        return "is_last" if name == self.last_step else self.keys.get(name, name), values

    def instruction(self, episode: Episode) -> str:
        return str(episode.columns[TASK][0])

    def _require_unscrambled(self, episode: Episode) -> None:
        """RDT's readers reshape each image to 480x640, which scrambles another size that has as many pixels."""
        shapes = {key: camera.frame_shape for key, camera in episode.cameras.items() if key in self.read_cameras}
        if any(math.prod(shapes.get(key, ())) != math.prod(_RDT_SIZE) for key in self.read_cameras):
            return
        for key, shape in shapes.items():
            if shape != _RDT_SIZE:
                raise BadEpisode(
                    f"{short_name(key)} is {shape[0]} high and {shape[1]} wide, which RDT's reader would take for "
                    "480x640 and scramble; pass --resize 480x640, or --profile auto for records that are not RDT's"
                )

    def _held_columns(self, episode: Episode, info: Info) -> dict[str, np.ndarray]:
        usual = (*self.needed, *self.optional)
        return {key: column for key, column in episode.columns.items() if key in usual or info.is_users_own(key)}

    def _holds(self, key: str, camera: Camera) -> bool:
        return True

    @abstractmethod
    def _usual_series(self, episode: Episode) -> Iterator[Series]: ...

    @abstractmethod
    def _stem(self, recording: PurePosixPath, episode: Episode) -> str: ...


class _AgilexRecords(ScriptRecords):
    needed = ("action", "observation/qpos", TASK)
    optional = ("base_action", "observation/qvel")
    keys: ClassVar = {"instruction": TASK, "qpos": "observation/qpos", "qvel": "observation/qvel"}
    last_step = "terminate_episode"
    read_cameras = _RDT_CAMERAS
    are_swapped = True

    def _usual_series(self, episode: Episode) -> Iterator[Series]:
        joints = episode.columns["observation/qpos"].shape[1:]
        optional = {"base_action": Field("float32", (2,)), "observation/qvel": Field("float32", joints)}
        episode = zero_filled(episode, optional)
        for key in ("action", "base_action", "observation/qpos", "observation/qvel"):
            yield number_series(short_name(key), episode.float32(key))
        for key, camera in episode.cameras.items():
            if not self._holds(key, camera):
                episode.warnings.add(f"{short_name(key)} left out")
                continue
            if short_name(key) in (*self.keys, self.last_step, "action", "base_action"):
                raise BadEpisode(f"a camera is called {short_name(key)}, as a feature is; rename it")
            if camera.encoding != "jpeg":
                episode.warnings.add(f"{short_name(key)} compressed to JPEG")
            yield file_series(short_name(key), camera.jpegs(swapped=True))
        if not all(key in episode.cameras and episode.cameras[key].frame_shape == _RDT_SIZE for key in _RDT_CAMERAS):
            episode.warnings.add(_OTHER_CAMERAS)
        if {joints, episode.columns["action"].shape[1:]} != {(14,)}:
            episode.warnings.add(_OTHER_JOINTS)
        yield repeat(text_feature("instruction", self.instruction(episode)), len(episode))
        yield last_step_series(self.last_step, len(episode))

    def instruction(self, episode: Episode) -> str:
        """A file's own blank text stays, since RDT's reader takes the sidecar's itself."""
        task, recorded = super().instruction(episode), episode.metadata.get("recorded_instruction")
        is_sidecars = any(task in episode.metadata.get(key, ()) for key in SIDECAR_TEXTS)
        return str(recorded[0]) if recorded and not recorded[0].strip() and (is_sidecars or not task) else task

    def new_task(self, episode: Episode) -> str | None:
        if (history := episode.task_history) and episode.task != history.recorded.task:
            return episode.task
        recorded = [text for key in ("recorded_instruction", *SIDECAR_TEXTS) for text in episode.metadata.get(key, ())]
        return episode.task if episode.task and episode.task not in recorded else None

    def _holds(self, key: str, camera: Camera) -> bool:
        return camera.is_colour and "depth" not in key

    def _stem(self, recording: PurePosixPath, episode: Episode) -> str:
        return recording.stem

    def read_back(self, name: str, values: list[Any]) -> tuple[str, list[Any]]:
        return (OBSERVATION + name, values) if isinstance(values[0], bytes) else super().read_back(name, values)


class _BridgeRecords(ScriptRecords):
    needed = ("action", "observation/state", TASK)
    optional = ("observation/qpos", "observation/eef_transform")
    keys: ClassVar = {"language": TASK, "actions": "action"}
    last_step = "truncates"
    read_cameras = ("observation/images0",)

    def _usual_series(self, episode: Episode) -> Iterator[Series]:
        optional = {"observation/qpos": Field("float32", (6,)), "observation/eef_transform": Field("float32", (4, 4))}
        episode = zero_filled(episode, optional)
        # Observations, but not actions, have a leading axis of 1 in the files that RDT trained on.
        for key, camera in episode.cameras.items():
            shape = (1, *camera.frame_shape)
            yield tensor_series(f"observations/{short_name(key)}", camera.pixels(), camera.dtype, shape)
        for key in ("observation/state", *optional):
            yield number_series(f"observations/{short_name(key)}", episode.float32(key)[:, None])
        yield number_series("actions", episode.float32("action"))
        yield repeat(text_feature("language", self.instruction(episode)), len(episode))
        yield last_step_series(self.last_step, len(episode))

    def _stem(self, recording: PurePosixPath, episode: Episode) -> str:
        return f"out_{episode.metadata['trajectory_index']}"

    def read_back(self, name: str, values: list[Any]) -> tuple[str, list[Any]]:
        if name.startswith("observations/"):
            return name.replace("observations/", OBSERVATION), [value[0] for value in values]
        return super().read_back(name, values)


RECORDS: dict[str, ScriptRecords] = {"agilex": _AgilexRecords(), "bridge": _BridgeRecords()}  # by kind
FINETUNED_KIND = "agilex"  # the kind whose records RDT is fine-tuned on


def require_finetuned_kind(info: Info) -> None:
    if info.kind != FINETUNED_KIND:
        raise ConversionError(
            f"--for rdt needs one folder of AgileX or ALOHA recordings, or a build of one, with no --profile. "
            f"The records of {info.place} have other features than RDT's reader takes; leave --for out to write them"
        )
