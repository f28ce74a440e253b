"""`meta/info.json`."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from robo_datasets.core.fields import TEXT, Field
from robo_datasets.core.labels import BOOKKEEPING, Label
from robo_datasets.exporter.lerobot.features import Features
from robo_datasets.exporter.lerobot.layout import FileLayout
from robo_datasets.io.lerobot import CHUNK_SIZE, DATA_PATH, VIDEO_PATH
from robo_datasets.io.media.settings import VideoSettings
from robo_datasets.io.text import plain_number
from robo_datasets.options import LeRobotOptions


def _camera(field: Field, label: Label, video: VideoSettings, options: LeRobotOptions) -> dict[str, Any]:
    # Unless the last name is `channels`, policies take the shape as channel-first.
    feature: dict[str, Any] = {"dtype": "image", "shape": field.shape, "names": ["height", "width", "channels"]}
    if label.is_depth:
        unit = {"depth_unit": field.unit} if field.unit else {}
        return feature | {"info": {"is_depth_map": True} | unit}
    if options.images or field.shape[2] != 3:
        return feature
    details = {
        "video.height": field.shape[0],
        "video.width": field.shape[1],
        "video.codec": video.codec,
        "video.pix_fmt": video.pixel_format(field.shape),
        "video.fps": plain_number(video.fps),
        "video.channels": 3,
        "has_audio": False,
        "is_depth_map" if options.format_version == "v3.0" else "video.is_depth_map": False,
    }
    return feature | {"dtype": "video", "info": details}


def declared_features(features: Features, video: VideoSettings, options: LeRobotOptions) -> dict[str, Any]:
    declared = {name: _camera(one, features.labels[name], video, options) for name, one in features.cameras.items()}
    for name, field in features.columns.items():
        is_language = features.labels[name].is_language and options.format_version != "v2.1"
        dtype = "language" if is_language else "string" if field.dtype == TEXT else field.dtype
        declared[name] = {"dtype": dtype, "shape": field.shape or [1], "names": features.labels[name].axes}
    for name, feature in declared.items():
        for key, value in features.labels[name].further.items():
            feature[key] = value | feature.get(key, {}) if key == "info" else value
    for name in BOOKKEEPING:
        declared[name] = {"dtype": "float32" if name == "timestamp" else "int64", "shape": [1], "names": None}
    return declared


def dataset_info(
    features: Features,
    layout: FileLayout,
    video: VideoSettings,
    options: LeRobotOptions,
    robot_type: str,
    frames: int,
    splits: dict[str, str],
) -> dict[str, Any]:
    declared = declared_features(features, video, options)
    videos = sum(feature["dtype"] == "video" for feature in declared.values())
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
        "total_tasks": len(layout.tasks.texts),
        "chunks_size": CHUNK_SIZE,
        **own,
        "fps": plain_number(video.fps),
        "splits": splits,
        "data_path": DATA_PATH[version],
        "video_path": VIDEO_PATH[version] if videos else None,
        "features": declared,
    }


def split_ranges(splits: Sequence[str]) -> dict[str, str] | None:
    """Each split's range of episodes, from each episode's split. None if a split's episodes are not consecutive."""
    ranges, start = {}, 0
    for name, run in groupby(splits):
        if name in ranges:
            return None
        stop = start + len(list(run))
        ranges[name], start = f"{start}:{stop}", stop
    return ranges
