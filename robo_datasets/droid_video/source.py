"""Reads DROID, under whatever name it is stored."""

from dataclasses import replace

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.core.facts import ABSOLUTE, Fact, Origin
from robo_datasets.core.info import Info
from robo_datasets.core.parts import SOURCE_STEPS
from robo_datasets.core.source import Entry
from robo_datasets.droid_video.rules import rules_for
from robo_datasets.rlds.records import Shard
from robo_datasets.rlds.schema import Schema
from robo_datasets.rlds.source import RldsSource
from robo_datasets.transforms.spaces.open_x import DROID

CAMERAS = ("observation/exterior_image_1_left", "observation/exterior_image_2_left", "observation/wrist_image_left")


def is_droid(schema: Schema) -> bool:
    return "episode_metadata/file_path" in schema.episode and {*CAMERAS, "language_instruction"} <= schema.steps.keys()


class DroidSource(RldsSource):
    name = "droid"
    fps = 15
    robot_type = "franka"
    format = replace(
        RldsSource.format,
        takes=("annotations", "keep_ranges", "drop_idle", "keep_failures", "keep_unlabelled"),
        rules=rules_for,
        rules_may_repeat=True,
        actions=Fact(ABSOLUTE, Origin.STATED),  # `action` is a pose. The profile takes velocities from `action_dict`
        spaces=DROID,
    )

    def info(self) -> Info:
        return replace(super().info(), format="droid rlds")

    def _episode(self, entry: Entry, shard: Shard) -> Episode:
        episode = super()._episode(entry, shard)
        folder = episode.metadata.get("recording_folderpath", "")
        # A range's `source_steps` count in the recording that it was cut from, so it keeps that one's number too.
        index = (
            episode.metadata.get("source_index", entry.number) if SOURCE_STEPS in self.schema.episode else entry.number
        )
        return episode.with_metadata(
            captions=episode.captions, source_index=np.int64(index), recording_folderpath=folder
        )
