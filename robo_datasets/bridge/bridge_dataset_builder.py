"""The `bridge_numpy` dataset."""

from collections.abc import Iterable
from typing import ClassVar

import tensorflow_datasets as tfds

from robo_datasets.bridge.raw_source import RawBridgeSource
from robo_datasets.bridge.rules import BridgeRules
from robo_datasets.bridge.source import BridgeSource
from robo_datasets.core.conventions import EPISODE_FIELDS, STEP_FIELDS
from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import Field
from robo_datasets.core.source import Source
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.options import InputOptions
from robo_datasets.rlds.builder import RldsBuilder
from robo_datasets.rlds.encode import Encode, Examples
from robo_datasets.rlds.schema import Schema
from robo_datasets.sources.series.folder.source import FolderSource


class BridgeNumpy(RldsBuilder):
    """BridgeData demonstrations, with lossless pictures."""

    VERSION = tfds.core.Version("1.0.0")
    RELEASE_NOTES: ClassVar[dict[str, str]] = {"1.0.0": "Initial release."}
    MANUAL_DOWNLOAD_INSTRUCTIONS = (
        "Pass --manual_dir with the folder that holds {train,val}/out.npy, or raw trajectories, at any depth."
    )
    HOMEPAGE = "https://rail-berkeley.github.io/bridgedata/"
    PICTURE_FORMAT = "png"
    SCHEMA = Schema(
        steps=STEP_FIELDS
        | {
            "observation/images0": Field("uint8", (256, 256, 3), True, "png", "The main camera, in RGB."),
            "observation/state": Field("float32", (7,), doc="Position, Euler angles and gripper (1 is open)."),
            "observation/qpos": Field("float32", (6,), doc="Joint positions."),
            "observation/eef_transform": Field("float32", (4, 4), doc="The end effector's pose as a matrix."),
            "action": Field("float32", (7,), doc="Changes of position and angles, then the gripper (1 is open)."),
        },
        episode=EPISODE_FIELDS
        | {"episode_metadata/trajectory_index": Field("int64", doc="The trajectory's place in its out.npy.")},
    )

    @classmethod
    def open_source(cls, raw: AnyPath, options: InputOptions) -> Source:
        converted = BridgeSource(raw, options)
        return converted if converted.files() else RawBridgeSource.of(FolderSource(raw, options)) or converted

    def _generate_examples(self, episodes: Iterable[Episode], rules: BridgeRules, encode: Encode) -> Examples:
        episodes = rules.require_finite.over(episodes)
        episodes = rules.require_success.over(episodes)
        episodes = rules.require_language.over(episodes)
        yield from encode(episodes)
