"""The fields that a TFDS `features.json` declares."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robo_datasets.core.fields import ANY, TEXT, Field, Fields
from robo_datasets.errors import ConversionError
from robo_datasets.io.limits import MAX_NESTING
from robo_datasets.io.media.tensors import frame_shape_of_tensor, is_channel_first

STEPS, METADATA = "steps/", "episode_metadata/"
AS_JSON = "_json"  # ends the name of a list that is stored as text


@dataclass(frozen=True)
class Schema:
    steps: Fields  # by path below `steps`
    episode: Fields  # everything else, by whole path
    unsupported: tuple[str, ...] = ()
    optional: frozenset[str] = frozenset()  # whole paths of the values that a record may lack
    channel_first: frozenset[str] = frozenset()  # whole paths of the tensors that are cameras in that order


def with_scalar_metadata(schema: Schema) -> Schema:
    """Each list becomes JSON text. dlimp repeats metadata for every step, and then cannot flatten a list."""
    for path, one in schema.episode.items():
        if one.shape and path + AS_JSON in schema.episode:
            name = path.removeprefix(METADATA)
            raise ConversionError(
                f"--for stores the list {name} as the metadata {name}{AS_JSON}, which exists already; rename either"
            )
    episode = {
        path + AS_JSON if one.shape else path: Field(TEXT, doc=f"{one.doc} As JSON.".strip()) if one.shape else one
        for path, one in schema.episode.items()
    }
    return replace(schema, episode=episode)


def parse_schema(features: dict[str, Any]) -> Schema:
    """Raises ValueError, KeyError, TypeError or AttributeError if this is not an RLDS feature tree."""
    if isinstance(features.get("content"), dict) and "proto_cls" in features:  # as `FeaturesDict.to_json` gives it
        features = {"featuresDict": features["content"]}
    if "type" in features:  # from before TFDS 4.5
        from robo_datasets.rlds.tfds_compat import modern_features

        features = modern_features(features)
    if "featuresDict" not in features:
        raise ValueError("it has no `featuresDict`")
    top = dict(features["featuresDict"]["features"])
    if "sequence" not in top.get("steps", {}):
        raise ValueError("it has no sequence called `steps`")
    steps = dict(_leaves(top.pop("steps")["sequence"]["feature"], "", in_steps=True))
    episode = dict(_leaves({"featuresDict": {"features": top}}, "", in_steps=False))
    if not any(steps.values()):
        raise ValueError("its steps have no feature that can be read")
    left_out = [key for key, field in (steps | episode).items() if field is None]
    specs = dict(_specs(features, ""))
    return Schema(
        _supported(steps),
        _supported(episode),
        tuple(sorted(left_out)),
        optional=frozenset(path for path, spec in specs.items() if spec.get("optional")),
        channel_first=frozenset(path for path, spec in specs.items() if is_channel_first(_shape(spec))),
    )


def _specs(node: dict[str, Any], path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields the whole path and the specification of each tensor and text."""
    for name, child in node.get("featuresDict", {}).get("features", {}).items():
        yield from _specs(child, f"{path}/{name}" if path else name)
    if "sequence" in node:
        yield from _specs(node["sequence"]["feature"], path)
    yield from ((path, node[kind]) for kind in ("tensor", "text") if kind in node)


def _shape(spec: dict[str, Any]) -> tuple[int, ...]:
    return tuple(max(int(size), ANY) for size in spec.get("shape", {}).get("dimensions", ()))


def _supported(fields: dict[str, Field | None]) -> Fields:
    return {key: field for key, field in sorted(fields.items()) if field}


def _leaves(node: dict[str, Any], path: str, *, in_steps: bool, depth: int = 0) -> Iterator[tuple[str, Field | None]]:
    if depth > MAX_NESTING:
        raise ValueError(f"{path} is nested more than {MAX_NESTING} levels deep")
    if "featuresDict" in node:
        for name, child in node["featuresDict"].get("features", {}).items():
            yield from _leaves(child, f"{path}/{name}" if path else name, in_steps=in_steps, depth=depth + 1)
    elif "sequence" in node:
        length = int(node["sequence"].get("length", 0))
        for key, inner in _leaves(node["sequence"]["feature"], path, in_steps=in_steps, depth=depth + 1):
            if not inner or inner.encoding or inner.is_camera or ANY in inner.shape or (in_steps and length < 1):
                yield key, None
            else:
                yield key, replace(inner, shape=(length, *inner.shape), encoding="ragged" if in_steps else "")
    else:
        field = _leaf(node, path)
        is_readable = field and (in_steps if field.is_camera else _is_dense(field, in_steps))
        yield path, field if is_readable else None


def _is_dense(field: Field, in_steps: bool) -> bool:
    return field.shape.count(ANY) <= (0 if in_steps else 1) and 0 not in field.shape


def _leaf(node: dict[str, Any], path: str) -> Field | None:
    doc = node.get("description", "")
    if "text" in node:
        return Field(TEXT, doc=doc)
    if "classLabel" in node:
        return Field("int64", doc=doc)
    spec = node.get("image", node.get("tensor"))
    if spec is None:
        return None
    shape, dtype = _shape(spec), spec["dtype"]
    if "image" in node:
        encoding = spec.get("encodingFormat") or "png"
        return Field(np.dtype(dtype).name, shape, True, encoding, doc) if len(shape) == 3 and shape[2] > 0 else None
    if dtype in ("string", "object", "str"):
        return Field(TEXT, shape, doc=doc)
    if dtype == "bfloat16" or np.dtype(dtype).kind not in "biuf":
        return None
    encoding = spec.get("encoding", "none").replace("none", "")
    is_large = len(shape) in (2, 3) and min(shape[:2]) >= 8
    is_picture = is_large and dtype == "uint8" and shape[2:] == (3,)
    if not is_picture and (frame := frame_shape_of_tensor(path, dtype, shape)):
        return Field(dtype, frame, True, encoding, doc)
    is_depth = is_large and "depth" in path and shape[2:] in ((), (1,))
    return Field(dtype, (*shape[:2], 1) if is_depth else shape, is_picture or is_depth, encoding, doc)
