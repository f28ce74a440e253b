"""Reads a per-step TFRecord export back, with TensorFlow's own reader and parsers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from robo_datasets.core.episode import OBSERVATION, Episode
from robo_datasets.core.source import Entry, Reader, Source
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.camera import Camera, sniff
from robo_datasets.io.storage.paths import AnyPath, stamp, walk
from robo_datasets.rlds.schema import METADATA

_RENAMED = {"instruction": "language_instruction", "language": "language_instruction", "actions": "action"}
_LAST_STEP = ("terminate_episode", "truncates")


def tensorflow_records(path: AnyPath) -> Iterator[bytes]:
    import tensorflow as tf

    try:
        yield from tf.data.TFRecordDataset(str(path)).as_numpy_iterator()
    except tf.errors.OpError as error:
        cause = error.message.rpartition("}} ")[2].partition("[Op:")[0].strip()
        raise BadEpisode(f"TensorFlow cannot read it: {cause}") from None


def _value(feature: Any) -> Any:
    import tensorflow as tf

    values = list(getattr(feature, feature.WhichOneof("kind")).value)
    if len(values) == 1 and isinstance(values[0], bytes) and values[0][0:3:2] == b"\x08\x12":  # a dtype, then a shape
        tensor = tf.make_ndarray(tf.make_tensor_proto(0).FromString(values[0]))
        return tensor.item() if tensor.dtype == object else tensor
    values = [value.decode(errors="surrogateescape") if isinstance(value, bytes) else value for value in values]
    return values[0] if len(values) == 1 else values


class RecordExport(Source):
    kind = "tfrecord"
    expected = "*.tfrecord files"

    def entries(self) -> list[Entry]:
        files = [file for file in walk(self.root) if file.endswith(".tfrecord")]
        return [Entry(file, file, 0, n, "train", (), stamp(self.root / file)[0], file) for n, file in enumerate(files)]

    @contextmanager
    def open(self, file: str) -> Iterator[Reader]:
        yield self._episode

    def _episode(self, entry: Entry) -> Episode:
        """Under the keys of the source that it was made from."""
        import tensorflow as tf

        records = map(tf.train.Example.FromString, tensorflow_records(self.root / entry.file))
        steps = [{key: _value(one) for key, one in record.features.feature.items()} for record in records]
        if not steps or any(step.keys() != steps[0].keys() for step in steps):
            raise BadEpisode("its records differ in their features" if steps else "has no records")
        is_agilex, is_bridge = (key in steps[0] for key in _LAST_STEP)
        columns, cameras, metadata = {}, {}, {}
        for name in sorted(steps[0]):
            values, key = [step[name] for step in steps], _RENAMED.get(name, name) if is_agilex or is_bridge else name
            if is_bridge and name.startswith("observations/"):
                values, key = [value[0] for value in values], name.replace("observations/", OBSERVATION)
            if is_agilex and key not in ("action", "base_action", "language_instruction", *_LAST_STEP):
                key = OBSERVATION + name
            if name.startswith(METADATA):
                metadata[name.removeprefix(METADATA)] = values[0]
            elif isinstance(values[0], bytes):
                encoding, shape, dtype = sniff(name, values[0])
                cameras[key] = replace(Camera.of(name, encoding, shape, values, dtype), swapped=is_agilex)
            elif np.ndim(values[0]) == 3 and min(values[0].shape[:2]) >= 8:
                cameras[key] = Camera.of(name, "raw", values[0].shape, values, values[0].dtype.name)
            else:
                columns["is_last" if name in _LAST_STEP else key] = np.array(
                    values, object if isinstance(values[0], str | list) else None
                )
        return Episode(entry.id, entry.file, columns, cameras, metadata)
