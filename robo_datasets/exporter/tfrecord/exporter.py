"""One TFRecord file an episode and one record a step."""

from collections.abc import Iterator, Mapping
from itertools import repeat
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode, part_suffix, require_finite
from robo_datasets.core.fields import TEXT, metadata_field
from robo_datasets.core.info import Info
from robo_datasets.core.selection import is_held_out
from robo_datasets.core.source import Entry
from robo_datasets.exporter import scripts
from robo_datasets.exporter.base import ExportTarget, numbered_name
from robo_datasets.exporter.features import Series, any_series, camera_series, number_series, text_feature
from robo_datasets.io.storage.paths import stays_inside
from robo_datasets.jobs.target import Converted, Outcome, Output, Plan, Stage, Written
from robo_datasets.rlds import wire
from robo_datasets.rlds.records import write_record
from robo_datasets.rlds.schema import METADATA
from robo_datasets.transforms.language import warn_if_unlabelled
from robo_datasets.transforms.profiles.choose import known_rate


def plan(dataset: Dataset) -> Plan:
    dataset.info.require_known_layout()
    return Plan(dataset, TFRecordTarget)


def _own_fields(episode: Episode) -> Iterator[Series]:
    require_finite(episode.columns)
    for key, column in sorted(episode.columns.items()):
        yield any_series(key, column)
    for key, camera in episode.cameras.items():
        yield camera_series(key, camera)
    for name, value in sorted(episode.metadata.items()):
        key = METADATA + name
        if metadata_field(value).dtype == TEXT:
            feature = text_feature(key, value)
        else:
            (feature,) = number_series(key, np.asarray(value)[None])
        yield repeat(feature, len(episode))


def named_path(records: scripts.ScriptRecords, episode: Episode, info: Info) -> str:
    """The path that a script would give it, below its side of `--val-fraction`."""
    if not (fraction := info.options.val_fraction):
        return records.path(episode)
    return f"{'val' if is_held_out(episode.source, fraction) else 'train'}/{records.path(episode)}"


def file_path(entry: Entry, named: str | None, part: str) -> str:
    return entry.shelf + named if named else f"{entry.split}/{numbered_name(entry, part)}.tfrecord"


class TFRecordTarget(ExportTarget):
    command = "export tfrecord"
    keeps_attachments = True

    @property
    def fps(self) -> float | None:
        return known_rate(self.info)

    def idle_options(self) -> Iterator[str]:
        if self.info.options.fps and not self.info.is_resampled:
            yield "--fps does nothing here: these records hold no frame rate"

    def write(self, episode: Episode, stage: Stage) -> Written:
        warn_if_unlabelled(episode)
        records = scripts.RECORDS.get(self.info.kind)
        series = records.series(episode, self.info) if records else _own_fields(episode)
        with stage.piece() as piece, piece.open("wb", buffering=1 << 20) as file:
            for features in zip(*series, strict=True):
                write_record(file, wire.example([chunk for feature in features for chunk in feature]))
        facts: dict[str, Any] = {"path": records and named_path(records, episode, self.info)}
        if task := records and records.new_task(episode):
            facts["task"] = task
        if self.info.options.val_fraction:
            facts["is_divided"] = True
        return stage.written(len(episode), **facts, part=part_suffix(episode.metadata))

    def arrange(self, episodes: Converted) -> list[Output]:
        return [
            Output(file_path(entry, written.facts["path"], written.facts.get("part", "")), written.pieces)
            for entry, written in episodes
        ]

    def numbers(self, episodes: Converted) -> list[int]:
        return [entry.number for entry, written in episodes if not written.facts["path"]]

    def warnings(self, episodes: Converted, attachments: Mapping[str, str]) -> Iterator[str]:
        for path, (_, tasks) in _sidecars(episodes, attachments).items():
            if len(tasks) > 1:
                yield f"{path} keeps its texts, which RDT's reader takes: the tasks that were set beside it differ"
            elif tasks != {None}:
                yield f"{path} has only the task that was set, in place of all its texts"

    def write_metadata(self, outcome: Outcome, folder: Path) -> None:
        options = self.info.options
        is_narrowed = options.limit or options.include or options.exclude or options.start_episode
        texts = {} if is_narrowed or options.val_fraction else dict(outcome.attachments)
        for path, (text, (task, *others)) in _sidecars(outcome.episodes, outcome.attachments).items():
            texts[path] = text if task is None or others else scripts.sidecar_for(task)
        for path, text in texts.items():
            if stays_inside(path):
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(text.encode())


def _sidecars(episodes: Converted, attachments: Mapping[str, str]) -> dict[str, tuple[str, set[str | None]]]:
    """By its path in OUT, the text of each that lies beside episodes, and the tasks that edits have given those."""
    by_folder: dict[PurePosixPath, list[PurePosixPath]] = {}
    for path in map(PurePosixPath, attachments):
        by_folder.setdefault(path.parent, []).append(path)
    found: dict[str, tuple[str, set[str | None]]] = {}
    for entry, written in episodes:
        if not (named := written.facts["path"]):
            continue
        in_input = named.partition("/")[2] if written.facts.get("is_divided") else named
        for path in by_folder.get(PurePosixPath(entry.shelf + in_input).parent, ()):
            beside = str(PurePosixPath(entry.shelf + named).with_name(path.name))
            found.setdefault(beside, (attachments[str(path)], set()))[1].add(written.facts.get("task"))
    return found
