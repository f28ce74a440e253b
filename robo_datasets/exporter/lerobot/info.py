"""`meta/info.json`."""

import math
from typing import Any

from robo_datasets.core.fields import TEXT, Field
from robo_datasets.exporter.base import plain_number
from robo_datasets.exporter.lerobot.layout import CHUNK_SIZE, DATA_PATH, VIDEO_PATH, FileLayout
from robo_datasets.io.media.settings import VideoSettings
from robo_datasets.options import LeRobotOptions
from robo_datasets.transforms.profiles.mapping import FeatureMap
from robo_datasets.transforms.profiles.profile import BOOKKEEPING


def _camera(
    key: str, field: Field, mapping: FeatureMap, encoding: VideoSettings, options: LeRobotOptions
) -> dict[str, Any]:
    # Unless the last name is `channels`, policies take the shape as channel-first.
    feature: dict[str, Any] = {"dtype": "image", "shape": field.shape, "names": ["height", "width", "channels"]}
    if field.shape[2] == 1:
        unit = mapping.profile.depth_unit if field.dtype == "uint16" else None
        unit = (mapping.original(key).get("info") or {}).get("depth_unit") if mapping.original(key) else unit
        return feature | {"info": {"is_depth_map": True} | ({"depth_unit": unit} if unit else {})}
    if options.images:
        return feature
    details = {
        "video.height": field.shape[0],
        "video.width": field.shape[1],
        "video.codec": encoding.codec,
        "video.pix_fmt": encoding.pixel_format(field.shape),
        "video.fps": plain_number(encoding.fps),
        "video.channels": 3,
        "has_audio": False,
        "is_depth_map" if options.format_version == "v3.0" else "video.is_depth_map": False,
    }
    return feature | {"dtype": "video", "info": details}


def dataset_features(mapping: FeatureMap, encoding: VideoSettings, options: LeRobotOptions) -> dict[str, Any]:
    features = {key: _camera(key, field, mapping, encoding, options) for key, field in mapping.cameras.items()}
    for key, field in mapping.columns.items():
        dtype = "string" if field.dtype == TEXT else field.dtype
        features[key] = {"dtype": dtype, "shape": field.shape or [1], "names": mapping.axes(key)}
    for key in BOOKKEEPING:
        features[key] = {"dtype": "float32" if key == "timestamp" else "int64", "shape": [1], "names": None}
    return features


def dataset_info(
    mapping: FeatureMap,
    layout: FileLayout,
    encoding: VideoSettings,
    options: LeRobotOptions,
    robot_type: str,
    frames: int,
) -> dict[str, Any]:
    features = dataset_features(mapping, encoding, options)
    videos = sum(feature["dtype"] == "video" for feature in features.values())
    version, episodes = options.format_version, len(layout.numberings)
    if version == "v2.1":
        own = {"total_videos": videos * episodes, "total_chunks": math.ceil(episodes / CHUNK_SIZE)}
    else:
        sizes = {"data_files_size_in_mb": options.data_file_mb, "video_files_size_in_mb": options.video_file_mb}
        own = {key: math.ceil(size) for key, size in sizes.items()}
    return {
        "codebase_version": version,
        "robot_type": robot_type,
        "total_episodes": episodes,
        "total_frames": frames,
        "total_tasks": len(layout.tasks),
        "chunks_size": CHUNK_SIZE,
        **own,
        "fps": plain_number(encoding.fps),
        "splits": {"train": f"0:{episodes}"},
        "data_path": DATA_PATH[version],
        "video_path": VIDEO_PATH[version] if videos else None,
        "features": features,
    }
