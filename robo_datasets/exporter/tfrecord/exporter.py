"""One TFRecord file an episode and one record a step, as RDT's readers take them."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from robo_datasets.core.episode import Episode, require_finite, short_name
from robo_datasets.core.fields import Field, zero_filled
from robo_datasets.core.source import Entry
from robo_datasets.errors import BadEpisode
from robo_datasets.exporter.base import Exporter, range_suffix, safe_path
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.jpeg import Bytes
from robo_datasets.io.storage.paths import stays_inside
from robo_datasets.jobs.pieces import Output
from robo_datasets.jobs.staging import Stage, Written
from robo_datasets.jobs.target import Converted, Outcome
from robo_datasets.rlds import wire
from robo_datasets.rlds.records import write_record
from robo_datasets.transforms.language import warn_if_unlabelled
from robo_datasets.transforms.profiles.choose import frame_rate

Series = Iterable[wire.Chunks]  # one feature, at each step

_RDT_CAMERAS = ("observation/cam_high", "observation/cam_left_wrist", "observation/cam_right_wrist")
_RDT_SIZE = (480, 640, 3)


def _tensors(key: str, rows: Iterable[np.ndarray], dtype: str, shape: tuple[int, ...]) -> Series:
    head = wire.tensor_head(key, dtype, shape, np.empty(shape, dtype).nbytes)
    return ([head, np.ascontiguousarray(row).data.cast("B")] for row in rows)


def _column(key: str, column: np.ndarray) -> Series:
    return _tensors(key, column, column.dtype.name, column.shape[1:])


def _files(key: str, pictures: Iterable[Bytes]) -> Series:
    return ([wire.tensor_head(key, "string", (), len(picture)), picture] for picture in pictures)


def _text(key: str, texts: Any) -> wire.Chunks:
    return wire.bytes_feature(key, [text.encode(errors="surrogateescape") for text in np.array(texts, object).ravel()])


def _last_step(key: str, length: int) -> Series:
    return [*[wire.number_feature(key, np.array(0))] * (length - 1), wire.number_feature(key, np.array(1))]


def _agilex(episode: Episode) -> Iterator[Series]:
    joints = episode.columns["observation/qpos"].shape[1:]
    episode = zero_filled(
        episode, {"base_action": Field("float32", (2,)), "observation/qvel": Field("float32", joints)}
    )
    for key in ("action", "base_action", "observation/qpos", "observation/qvel"):
        yield _column(short_name(key), episode.float32(key))
    for key, camera in episode.cameras.items():
        if not camera.is_colour or "depth" in key:
            episode.warnings.add(f"{short_name(key)} left out")
            continue
        if short_name(key) in ("instruction", "terminate_episode", "action", "base_action"):
            raise BadEpisode(f"a camera is called {short_name(key)}, as a feature is; rename it")
        if camera.encoding != "jpeg":
            episode.warnings.add(f"{short_name(key)} compressed to JPEG")
        yield _files(short_name(key), camera.jpegs(swapped=True))
    if not all(key in episode.cameras and episode.cameras[key].frame_shape == _RDT_SIZE for key in _RDT_CAMERAS):
        episode.warnings.add("RDT's reader needs cam_high, cam_left_wrist and cam_right_wrist at 480x640")
    if {joints, episode.columns["action"].shape[1:]} != {(14,)}:
        episode.warnings.add("RDT's reader needs 14 joints")
    instruction = [*episode.metadata["recorded_instruction"], episode.columns["language_instruction"][0]][0]
    yield repeat(_text("instruction", instruction), len(episode))
    yield _last_step("terminate_episode", len(episode))


def _bridge(episode: Episode) -> Iterator[Series]:
    required = {"observation/qpos": Field("float32", (6,)), "observation/eef_transform": Field("float32", (4, 4))}
    episode = zero_filled(episode, required)
    # Observations, but not actions, have a leading axis of 1 in the files that RDT trained on.
    for key, camera in episode.cameras.items():
        yield _tensors(f"observations/{short_name(key)}", camera.pixels(), "uint8", (1, *camera.frame_shape))
    for key in ("observation/state", *required):
        yield _column(f"observations/{short_name(key)}", episode.columns[key][:, None])
    yield _column("actions", episode.columns["action"])
    yield repeat(_text("language", episode.columns["language_instruction"][0]), len(episode))
    yield _last_step("truncates", len(episode))


def _pictures(key: str, camera: Camera) -> Series:
    return (
        _files(key, camera.files())
        if camera.fits_png
        else _tensors(key, camera.pixels(), camera.dtype, camera.frame_shape)
    )


def _own_fields(episode: Episode) -> Iterator[Series]:
    require_finite(episode.columns)
    for key, column in sorted(episode.columns.items()):
        yield [_text(key, row) for row in column] if column.dtype == object else _column(key, column)
    for key, camera in episode.cameras.items():
        yield _pictures(key, camera)
    for name, value in sorted(episode.metadata.items()):
        key = f"episode_metadata/{name}"
        is_text = np.asarray(value).dtype.kind not in "biuf" or (isinstance(value, list) and not value)
        (feature,) = [_text(key, value)] if is_text else _column(key, np.asarray(value)[None])
        yield repeat(feature, len(episode))


def record_path(kind: str, episode: Episode) -> str | None:
    """None where the file is named by the episode's number."""
    if kind == "agilex":
        return safe_path(str(PurePosixPath(episode.id).with_suffix(".tfrecord")))
    if kind == "bridge":
        return safe_path(
            str(PurePosixPath(episode.id).with_name(f"out_{episode.metadata['trajectory_index']}.tfrecord"))
        )
    return None


def placed_path(entry: Entry, named: str | None, suffix: str) -> str:
    """`named` is what `record_path` gave."""
    return entry.shelf + named if named else f"{entry.split}/episode_{entry.number}{suffix}.tfrecord"


class TFRecordExporter(Exporter):
    command = "export tfrecord"
    keeps_attachments = True

    @property
    def fps(self) -> float | None:
        rate, assumed = frame_rate(self.source)
        return None if assumed else rate

    def idle_options(self) -> Iterator[str]:
        yield from super().idle_options()
        if self.source.options.fps:
            yield "--fps does nothing here: these records hold no frame rate"

    def write(self, episode: Episode, stage: Stage) -> Written:
        warn_if_unlabelled(episode)
        series = {"agilex": _agilex, "bridge": _bridge}.get(self.source.kind, _own_fields)(episode)
        with stage.piece() as piece, piece.open("wb", buffering=1 << 20) as file:
            for features in zip(*series, strict=True):
                write_record(file, wire.example([chunk for feature in features for chunk in feature]))
        return stage.written(
            len(episode), path=record_path(self.source.kind, episode), part=range_suffix(episode.metadata)
        )

    def arrange(self, episodes: Converted) -> list[Output]:
        return [
            Output(placed_path(entry, written.facts["path"], written.facts.get("part", "")), written.pieces)
            for entry, written in episodes
        ]

    def numbers(self, episodes: Converted) -> list[int]:
        return [entry.number for entry, written in episodes if not written.facts["path"]]

    def describe(self, outcome: Outcome, folder: Path) -> None:
        options = self.source.options
        is_narrowed = options.limit or options.include or options.exclude or options.start_episode
        used = {PurePosixPath(output.path).parent for output in outcome.outputs}
        for path, text in outcome.attachments.items():
            if stays_inside(path) and (not is_narrowed or PurePosixPath(path).parent in used):
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(text.encode())
