"""Reads an RLDS dataset back with TFDS's own parser, and checks it against its description."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np

from robo_datasets.core.conventions import as_demonstration
from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode
from robo_datasets.core.info import Info
from robo_datasets.core.problems import Problems
from robo_datasets.core.source import Entry
from robo_datasets.errors import BadEpisode, require_tensorflow
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.storage.paths import AnyPath, on_disk
from robo_datasets.io.text import read_description
from robo_datasets.jobs.checker import Checker, FileCheck
from robo_datasets.jobs.target import Plan
from robo_datasets.options import PATTERNS, SIDE_FILES, BuildOptions, LeRobotOptions
from robo_datasets.rlds.built import METADATA_FILE, build_metadata
from robo_datasets.rlds.decode import Decoded, decode_record
from robo_datasets.rlds.encode import flatten, with_task
from robo_datasets.rlds.folder import FEATURES_FILE, RldsFolder
from robo_datasets.rlds.schema import METADATA, STEPS, Schema
from robo_datasets.rlds.source import RldsSource
from robo_datasets.transforms.profiles.shipped import stored_own_profile

_SPLIT = "its split"


class TfdsDecoder:
    """Stands in for our own `decode_record`. Tensors and pictures in unusual encodings still go through that."""

    def __init__(self, source: RldsSource) -> None:
        self._features = json.dumps(read_description(source.root / FEATURES_FILE))

    def __call__(self, record: memoryview, schema: Schema, warnings: set[str]) -> Decoded:
        columns, cameras, metadata = decode_record(record, schema, warnings)
        parsed = dict(flatten(_parser(self._features)(bytes(record))))
        for key, field in schema.steps.items():
            if not (field.encoding or field.is_camera or STEPS + key in schema.optional):
                columns[key] = _plain(parsed[STEPS + key].numpy())
            elif field.is_camera and (camera := cameras[key]).encoding != "raw":
                cameras[key] = Camera.of(
                    camera.name, camera.encoding, camera.frame_shape, parsed[STEPS + key].numpy(), camera.dtype
                )
        for path in (path for path, field in schema.episode.items() if not field.encoding):
            value = _plain(parsed[path].numpy())
            metadata[path.removeprefix(METADATA)] = value.tolist() if value.dtype == object else value[()]
        return columns, cameras, metadata


@lru_cache(maxsize=1)
def _parser(features: str) -> Callable[[bytes], Any]:
    from robo_datasets.rlds.tfds_compat import record_parser

    return record_parser(json.loads(features))


def _plain(value: Any) -> np.ndarray:
    array = np.array(value, object) if isinstance(value, bytes) else np.asarray(value)
    if array.dtype != object:
        return array
    return np.array([text.decode(errors="surrogateescape") for text in array.ravel()], object).reshape(array.shape)


def tensorflow_records(path: AnyPath) -> Iterator[bytes]:
    import tensorflow as tf

    try:
        with on_disk(path) as file:  # TensorFlow has a client of its own for one store, and none for others
            yield from tf.data.TFRecordDataset(str(file)).as_numpy_iterator()
    except tf.errors.OpError as error:
        cause = error.message.rpartition("}} ")[2].partition("[Op:")[0].strip()
        raise BadEpisode(f"TensorFlow cannot read it: {cause}") from None


def _count_records(path: AnyPath, file: str, listed: int, problems: Problems) -> None:
    problems.expect(file, "", sum(1 for _ in tensorflow_records(path)), listed, "its number of records")


def _check_published_options(options: Mapping[str, Any], problems: Problems) -> None:
    patterns = [name for name in PATTERNS if options.get(name)]
    for name in (*patterns, *(name for name in SIDE_FILES if "/" in (options.get(name) or ""))):
        what = "names episodes that were left out" if name in patterns else "has a local path"
        problems.add(METADATA_FILE, name, f"{what}, which an upload would publish; run the build again")


class RldsChecker(Checker):
    stored: RldsSource

    def __init__(self, stored: RldsSource) -> None:
        require_tensorflow("Verifying an RLDS dataset")
        super().__init__(stored)

    def check_files(self, problems: Problems) -> list[FileCheck]:
        """Checksums and counts, by TensorFlow's reader. From here on, episodes go through TFDS's parser."""
        self.stored.decode = TfdsDecoder(self.stored)
        _check_published_options((build_metadata(self.stored.root) or {}).get("options", {}), problems)
        return [
            FileCheck(file, "", partial(_count_records, self.stored.root / file, file, length))
            for shards in RldsFolder.read(self.stored.root).splits.values()
            for file, length in shards.items()
        ]

    def statistics(self) -> Mapping[str, Mapping[str, Any]]:
        return dict((build_metadata(self.stored.root) or {}).get("statistics", {}))

    def plan(self, dataset: Dataset, settings: Mapping[str, Any], options: LeRobotOptions) -> Plan:
        from robo_datasets.rlds.builder import AnyDataset

        build = BuildOptions(trainer=settings.get("trainer"))
        return AnyDataset.plan(dataset, build, auto=stored_own_profile(settings))

    def name_of(self, entry: Entry, facts: Mapping[str, Any]) -> str:
        return f"{entry.shelf}{facts['id']}"

    def expected(self, info: Info, entry: Entry, episode: Episode) -> tuple[str, Episode]:
        side = {_SPLIT: entry.split} if self.is_divided else {}
        return entry.shelf + episode.id, as_demonstration(with_task(episode)).with_metadata(**side)

    def comparable(self, entry: Entry, noted: Any, episode: Episode, expected: Episode) -> Episode:
        return episode.with_metadata(**{_SPLIT: entry.split})
