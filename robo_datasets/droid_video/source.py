"""Reads DROID, under whatever name it is stored."""

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.core.source import Entry
from robo_datasets.rlds.records import Shard
from robo_datasets.rlds.schema import Schema
from robo_datasets.rlds.source import RldsSource
from robo_datasets.transforms.language import captions

CAMERAS = ("observation/exterior_image_1_left", "observation/exterior_image_2_left", "observation/wrist_image_left")


def is_droid(schema: Schema) -> bool:
    return "episode_metadata/file_path" in schema.episode and {*CAMERAS, "language_instruction"} <= schema.steps.keys()


class DroidSource(RldsSource):
    kind = "droid"
    robot_type = "franka"
    usual_fps = 15

    def _episode(self, entry: Entry, shard: Shard) -> Episode:
        episode = super()._episode(entry, shard)
        folder = episode.metadata.get("recording_folderpath", "")
        # A range's `source_steps` count in the recording that it was cut from, so it keeps that one's number too.
        index = episode.metadata.get("source_index", entry.number) if self.is_cut else entry.number
        return episode.with_metadata(
            captions=captions(episode), source_index=np.int64(index), recording_folderpath=folder
        )
