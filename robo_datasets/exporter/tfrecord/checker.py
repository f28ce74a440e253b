"""Reads a per-step TFRecord export back, with TensorFlow's own reader and parsers."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode, part_suffix
from robo_datasets.core.info import Info
from robo_datasets.core.problems import Problems
from robo_datasets.core.source import Entry, Source
from robo_datasets.errors import BadEpisode, require_tensorflow
from robo_datasets.exporter import scripts
from robo_datasets.exporter.tfrecord import exporter
from robo_datasets.exporter.tfrecord.exporter import file_path, named_path
from robo_datasets.io.media.camera import Camera, sniff
from robo_datasets.io.storage.paths import AnyPath, walk
from robo_datasets.io.text import read_text
from robo_datasets.jobs.checker import Checker
from robo_datasets.jobs.sidecars import sidecar_for
from robo_datasets.jobs.target import Plan
from robo_datasets.options import LeRobotOptions, TFRecordOptions, options_from
from robo_datasets.rlds.checker import tensorflow_records
from robo_datasets.rlds.schema import METADATA


def _value(feature: Any) -> Any:
    import tensorflow as tf

    values = list(getattr(feature, feature.WhichOneof("kind")).value)
    if len(values) == 1 and isinstance(values[0], bytes) and values[0][0:3:2] == b"\x08\x12":  # a dtype, then a shape
        tensor = tf.make_ndarray(tf.make_tensor_proto(0).FromString(values[0]))
        return tensor.item() if tensor.dtype == object else tensor
    values = [value.decode(errors="surrogateescape") if isinstance(value, bytes) else value for value in values]
    return values[0] if len(values) == 1 else values


class RecordExport(Source):
    name = "tfrecord"
    suffixes = (".tfrecord",)

    @classmethod
    def holds(cls, folder: AnyPath) -> bool:
        return any(map(cls.may_hold, walk(folder)))

    def info(self) -> Info:
        return replace(super().info(), format="tfrecord export")

    def read(self, path: AnyPath) -> Episode:
        """Reads one file as an episode, with the keys that the episode had before it was exported."""
        require_tensorflow("Reading a TFRecord export")
        import tensorflow as tf

        examples = map(tf.train.Example.FromString, tensorflow_records(path))
        steps = [{key: _value(one) for key, one in example.features.feature.items()} for example in examples]
        if not steps or any(step.keys() != steps[0].keys() for step in steps):
            raise BadEpisode("its records differ in their features" if steps else "has no records")
        records = next((one for one in scripts.RECORDS.values() if one.last_step in steps[0]), None)
        columns, cameras, metadata = {}, {}, {}
        for name in sorted(steps[0]):
            key, values = name, [step[name] for step in steps]
            if records:
                key, values = records.read_back(name, values)
            if name.startswith(METADATA):
                metadata[name.removeprefix(METADATA)] = values[0]
            elif isinstance(values[0], bytes):
                encoding, shape, dtype = sniff(name, values[0])
                camera = Camera.of(name, encoding, shape, values, dtype)
                cameras[key] = replace(camera, swapped=bool(records and records.are_swapped))
            elif np.ndim(values[0]) == 3 and min(values[0].shape[:2]) >= 8:
                cameras[key] = Camera.of(name, "raw", values[0].shape, values, values[0].dtype.name)
            else:
                columns[key] = np.array(values, object if isinstance(values[0], str | list) else None)
        return Episode("", "", columns, cameras, metadata)


class RecordChecker(Checker):
    def plan(self, dataset: Dataset, settings: Mapping[str, Any], options: LeRobotOptions) -> Plan:
        return exporter.plan(dataset, options_from(TFRecordOptions, settings))

    def expected(self, info: Info, entry: Entry, episode: Episode) -> tuple[str, Episode]:
        if records := scripts.RECORDS.get(info.kind):
            return file_path(entry, records.path(episode), "", is_divided=self.is_divided), records.as_stored(
                episode, info
            )
        return file_path(entry, None, part_suffix(episode.metadata), is_divided=self.is_divided), episode

    def name_of(self, entry: Entry, facts: Mapping[str, Any]) -> str:
        return file_path(entry, named_path(facts), facts.get("part", ""), is_divided=self.is_divided)

    def check_attachments(
        self, info: Info, attachments: Mapping[str, str], shelves: set[str], problems: Problems
    ) -> None:
        beside = {file.rpartition("/")[0]: file for file in self.stored.files()}
        sides = ("train/", "val/") if self.is_divided else ("",)
        for path, text in attachments.items():
            places = (shelf + side + path for shelf in sorted(shelves) for side in sides)
            files = {place: beside[folder] for place in places if (folder := place.rpartition("/")[0]) in beside}
            with problems.reading(path):
                if files and not any(
                    self._is_sidecar(place, text, file, info.history.are_tasks_edited) for place, file in files.items()
                ):
                    problems.expect(path, "", read_text(self.stored.root / next(iter(files))), text)

    def _is_sidecar(self, path: str, of_source: str, beside: str, are_tasks_edited: bool) -> bool:
        """Whether the file is the source's sidecar, or one that edits have given a new task or corrected texts."""
        found = read_text(self.stored.root / path)
        if found == of_source or found == sidecar_for(self.stored.read(self.stored.root / beside).task):
            return True
        return are_tasks_edited and json.loads(found).keys() == json.loads(of_source).keys()
