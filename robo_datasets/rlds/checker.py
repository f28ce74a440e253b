"""Reads an RLDS dataset back with TFDS's own parser, and checks it against its description."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from robo_datasets.core.problems import Problems
from robo_datasets.exporter.tfrecord.checker import tensorflow_records
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.text import write_json
from robo_datasets.rlds.decode import Decoded, decode_record
from robo_datasets.rlds.encode import flatten
from robo_datasets.rlds.folder import FEATURES_FILE, RldsFolder, read_description
from robo_datasets.rlds.schema import METADATA, STEPS, Schema
from robo_datasets.rlds.source import RldsSource


class TfdsDecoder:
    """Stands in for our own `decode_record`. Tensors and pictures in unusual encodings still go through that."""

    def __init__(self, source: RldsSource) -> None:
        import tensorflow_datasets as tfds

        description = read_description(source.root / FEATURES_FILE)
        with tempfile.TemporaryDirectory() as folder:
            write_json(Path(folder, FEATURES_FILE), description)
            features = tfds.features.FeatureConnector.from_config(folder)
        self._parser = tfds.core.example_parser.ExampleParser(features.get_serialized_info())

    def __call__(self, record: memoryview, schema: Schema) -> Decoded:
        columns, cameras, metadata = decode_record(record, schema)
        parsed = dict(flatten(self._parser.parse_example(bytes(record))))
        for key, field in schema.steps.items():
            if not field.encoding and not field.is_camera:
                columns[key] = _plain(parsed[STEPS + key].numpy())
            elif field.is_camera and (camera := cameras[key]).encoding != "raw":
                cameras[key] = Camera.of(
                    camera.name, camera.encoding, camera.frame_shape, parsed[STEPS + key].numpy(), camera.dtype
                )
        for path in (path for path, field in schema.episode.items() if not field.encoding):
            value = _plain(parsed[path].numpy())
            metadata[path.removeprefix(METADATA)] = value.tolist() if value.dtype == object else value[()]
        return columns, cameras, metadata


def _plain(value: Any) -> np.ndarray:
    array = np.array(value, object) if isinstance(value, bytes) else np.asarray(value)
    if array.dtype != object:
        return array
    return np.array([text.decode(errors="surrogateescape") for text in array.ravel()], object).reshape(array.shape)


def check_shards(source: RldsSource, problems: Problems) -> None:
    """Checksums and counts, by TensorFlow's reader."""
    for shards in RldsFolder.read(source.root).splits.values():
        for file, length in shards.items():
            with problems.reading(file):
                found = sum(1 for _ in tensorflow_records(source.root / file))
                problems.expect(file, "", found, length, "its number of records")
