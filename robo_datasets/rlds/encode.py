"""From an episode to a TFDS example, and from that to the record that TFDS would write."""

import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from robo_datasets.core.captions import TASK, is_language, language_columns, non_blank, repeated_text
from robo_datasets.core.conventions import as_demonstration
from robo_datasets.core.episode import SOURCE_INPUT, SOURCE_METADATA, Episode, require_finite
from robo_datasets.core.fields import ANY, TEXT, Field, conform, metadata_field
from robo_datasets.core.transform import Transform, apply_all
from robo_datasets.errors import BadEpisode
from robo_datasets.rlds import wire
from robo_datasets.rlds.pictures import picture_files
from robo_datasets.rlds.schema import AS_JSON, METADATA, STEPS, Schema
from robo_datasets.transforms.language import warn_if_unlabelled

Example = dict[str, Any]
Examples = Iterator[tuple[str, Example]]
Encode = Callable[[Iterable[Episode]], Examples]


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


def encode_episodes(
    episodes: Iterable[Episode], schema: Schema, edits: Sequence[Transform] = (), picture_format: str | None = None
) -> Examples:
    """What `_generate_examples` yields: steps as columns, and pictures as true-colour files."""
    for episode in apply_all(edits, episodes):
        yield episode.id, _to_example(as_demonstration(with_task(episode)), schema, picture_format)


def with_task(episode: Episode) -> Episode:
    """Puts the task, the captions and the path where every build has them, whatever the source calls them."""
    warn_if_unlabelled(episode)
    listed = episode.metadata.get("captions")
    captions = non_blank([*(listed if isinstance(listed, list) else ()), *episode.captions])
    if TASK not in episode.columns:
        tasks = next(iter(language_columns(episode.columns)), repeated_text(episode.task, len(episode)))
        episode = replace(episode, columns={**episode.columns, TASK: tasks})
    return episode.with_metadata(captions=captions, file_path=episode.source)


def _to_example(episode: Episode, schema: Schema, picture_format: str | None) -> Example:
    arrays = {
        key: np.asarray(one)
        for key, one in episode.cameras.items()
        if key in schema.steps and not schema.steps[key].is_camera
    }
    require_finite({key: column for key, column in episode.columns.items() if key in schema.steps})
    cameras = {key: camera for key, camera in episode.cameras.items() if key not in arrays}
    episode = conform(replace(episode, columns={**episode.columns, **arrays}, cameras=cameras), schema.steps)
    steps: dict[str, Any] = dict(episode.columns)
    encodings = {key: schema.steps[key].encoding for key in episode.cameras}
    steps |= picture_files(episode, encodings, picture_format)
    metadata = {path: _metadata_value(episode, path, field) for path, field in schema.episode.items()}
    return nest({STEPS + key: value for key, value in steps.items()} | metadata)


def _as_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=lambda array: array.tolist())


def _metadata_value(episode: Episode, path: str, field: Field) -> Any:
    name = path.removeprefix(METADATA)
    if name == SOURCE_METADATA and SOURCE_INPUT in episode.metadata and name not in episode.metadata:
        return _as_json(dict(episode.metadata))
    if name not in episode.metadata and (listed := name.removesuffix(AS_JSON)) in episode.metadata:
        return _as_json(episode.metadata[listed])
    if name not in episode.metadata:
        if name != "source_part":  # which a whole recording has none of
            episode.warnings.add(f"the metadata {name} filled with {'empty text' if field.dtype == TEXT else 'zeros'}")
        shape = tuple(max(size, 0) for size in field.shape)
        return np.full(shape, "", object).tolist() if field.dtype == TEXT else np.zeros(shape, field.dtype)
    value = episode.metadata[name]
    found, shape = metadata_field(value), np.shape(value)
    has_shape = len(shape) == len(field.shape) and all(m in (n, ANY) for n, m in zip(shape, field.shape, strict=True))
    is_text, wants_text = found.dtype == TEXT, field.dtype == TEXT
    loses_fraction = found.dtype.startswith("float") and not field.dtype.startswith("float")
    if not has_shape or (np.size(value) and is_text != wants_text) or loses_fraction:
        raise BadEpisode(f"the metadata {name} is {found}; expected {field}, as most episodes have")
    return value


def text_features(wording: Episode, schema: Schema, stored: Mapping[str, wire.Feature]) -> dict[str, wire.Chunks]:
    """The features of a record that hold tasks, made again from `wording`. `stored` has the record's old features."""
    wording, features = with_task(wording), {}
    for key in filter(is_language, wording.columns.keys() & schema.steps.keys()):
        features[STEPS + key] = _feature(STEPS + key, wording.columns[key], schema.steps[key])
    texts = {name: value for name, value in wording.metadata.items() if is_language(name)}
    for path, field in schema.episode.items():
        if path.removeprefix(METADATA).removesuffix(AS_JSON) in texts:
            features[path] = _feature(path, [_metadata_value(wording, path, field)], field)
        elif path == METADATA + SOURCE_METADATA:
            old = json.loads(bytes(stored[path].strings()[0]))
            others = {name: value for name, value in old.items() if not is_language(name)}
            features[path] = _feature(path, [_as_json(others | texts)], field)
    return features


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
        return wire.text_feature(path, rows)
    values = np.asarray(rows, field.dtype)
    if not field.encoding:
        return wire.number_feature(path, values)
    blobs = [row.tobytes() for row in values]
    return wire.bytes_feature(path, map(zlib.compress, blobs) if field.encoding == "zlib" else blobs)
