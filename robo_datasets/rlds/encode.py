"""From an episode to a TFDS example, and from that to the record that TFDS would write."""

import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from robo_datasets.core.episode import Episode, require_finite, short_name
from robo_datasets.core.fields import TEXT, Field, conform
from robo_datasets.io.media import jpeg
from robo_datasets.io.media.camera import Camera
from robo_datasets.rlds import wire
from robo_datasets.rlds.schema import METADATA, STEPS, Schema
from robo_datasets.transforms.language import warn_if_unlabelled

Example = dict[str, Any]


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for path, value in flat.items():
        *groups, name = path.split("/")
        branch = tree
        for group in groups:
            branch = branch.setdefault(group, {})
        branch[name] = value
    return tree


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{name}/")
        else:
            yield prefix + name, value


def to_example(episode: Episode, schema: Schema) -> Example:
    """What `_generate_examples` yields: steps as columns, and pictures as true-colour files."""
    warn_if_unlabelled(episode)
    episode = conform(episode, schema.steps)
    require_finite(episode.columns)
    steps: dict[str, Any] = dict(episode.columns)
    for key, camera in episode.cameras.items():
        steps[key] = _picture_files(key, camera, schema.steps[key].encoding, episode.warnings)
    metadata = {path: episode.metadata[path.removeprefix(METADATA)] for path in schema.episode}
    return nest({STEPS + key: value for key, value in steps.items()} | metadata)


def _picture_files(key: str, camera: Camera, encoding: str, warnings: set[str]) -> list[bytes]:
    """TFDS's decoder goes by each file's own header, so a PNG may stand in for a JPEG."""
    if encoding != "jpeg" or (camera.encoding == "jpeg" and not camera.swapped):
        return list(map(bytes, camera.files()))
    encoder = jpeg.Encoder(swapped=False)
    files = list(camera.encoded_by(encoder))
    if not encoder.is_faithful:
        warnings.add(f"{short_name(key)} stored as PNG: it is too noisy for JPEG at 40 dB")
        return list(map(bytes, camera.pngs()))
    if camera.encoding != "jpeg":
        warnings.add(f"{short_name(key)} compressed to JPEG")
    return files


def serialise(example: Example, schema: Schema) -> tuple[wire.Chunks, wire.Chunks]:
    """The features without pictures and those with, so that the numbers can be read back on their own."""
    light: wire.Chunks = []
    pictures: wire.Chunks = []
    for path, value in sorted(flatten(example)):
        if path in schema.episode:
            light += _feature(path, [value], schema.episode[path])
        elif (field := schema.steps[path.removeprefix(STEPS)]).is_camera:
            pictures += wire.bytes_feature(path, value)
        else:
            light += _feature(path, value, field)
    return light, pictures


def _feature(path: str, rows: Any, field: Field) -> wire.Chunks:
    if field.dtype == TEXT:
        texts = np.array(rows, object).ravel()
        return wire.bytes_feature(path, [text.encode(errors="surrogateescape") for text in texts])
    values = np.asarray(rows, field.dtype)
    if not field.encoding:
        return wire.number_feature(path, values)
    blobs = [row.tobytes() for row in values]
    return wire.bytes_feature(path, map(zlib.compress, blobs) if field.encoding == "zlib" else blobs)
