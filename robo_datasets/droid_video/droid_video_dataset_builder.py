"""The `droid_video` dataset."""

from collections.abc import Iterable
from dataclasses import replace
from typing import ClassVar

import tensorflow_datasets as tfds

from robo_datasets.core.conventions import EPISODE_FIELDS, STEP_FIELDS
from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import TEXT, Field
from robo_datasets.core.info import Info
from robo_datasets.core.source import Source
from robo_datasets.droid_video.raw_source import RawDroidSource
from robo_datasets.droid_video.rules import CAPTION_COLUMNS, DroidRules
from robo_datasets.droid_video.source import CAMERAS, DroidSource, is_droid
from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.options import InputOptions
from robo_datasets.rlds.builder import RldsBuilder
from robo_datasets.rlds.built import build_metadata
from robo_datasets.rlds.encode import Encode, Examples
from robo_datasets.rlds.folder import INFO_FILE, find_rlds_folder
from robo_datasets.rlds.schema import Schema
from robo_datasets.sources.series.folder.source import FolderSource

_PARTS = {
    "cartesian": (6, "of the end effector: x, y, z and Euler angles"),
    "joint": (7, "of the joints"),
    "gripper": (1, "of the gripper (0 is open)"),
}
_OTHER_CAPTIONS = dict.fromkeys(CAPTION_COLUMNS[1:], Field(TEXT, doc="Another wording of the task; may be empty."))


def _vectors(group: str, quantity: str, verb: str) -> dict[str, Field]:
    return {
        f"{group}/{part}_{quantity}": Field("float64", (width,), doc=f"{verb} {quantity} {what}.")
        for part, (width, what) in _PARTS.items()
    }


class DroidVideo(RldsBuilder):
    """DROID's successful, captioned episodes."""

    VERSION = tfds.core.Version("1.0.0")
    RELEASE_NOTES: ClassVar[dict[str, str]] = {"1.0.0": "Initial release."}
    MANUAL_DOWNLOAD_INSTRUCTIONS = (
        f"Pass --manual_dir with DROID's RLDS folder (the one with {INFO_FILE}) or its parent, or with raw episodes."
    )
    HOMEPAGE = "https://droid-dataset.github.io/"
    PICTURE_FORMAT = "jpeg"
    SCHEMA = Schema(
        steps=STEP_FIELDS
        | _OTHER_CAPTIONS
        | dict.fromkeys(CAMERAS, Field("uint8", (180, 320, 3), True, "jpeg", "Left view of a stereo camera, in RGB."))
        | _vectors("observation", "position", "Measured")
        | _vectors("action_dict", "position", "Commanded")
        | _vectors("action_dict", "velocity", "Commanded")
        | {"action": Field("float64", (7,), doc="Commanded Cartesian position and gripper.")},
        episode=EPISODE_FIELDS
        | {
            "episode_metadata/recording_folderpath": Field(TEXT, doc="The folder of the original videos."),
            "episode_metadata/source_index": Field("int64", doc="Its place in TFDS's read order of the source."),
        },
    )

    @classmethod
    def open_source(cls, raw: AnyPath, options: InputOptions) -> Source:
        path = find_rlds_folder(raw)
        is_below = path not in (None, raw)  # what we built below a raw folder is not its input
        may_be_raw = path is None or (is_below and build_metadata(path))
        if may_be_raw and (recorded := RawDroidSource.of(FolderSource(raw, options))):
            return recorded
        if path is None:
            raise ConversionError(
                f"{raw} holds no {INFO_FILE}; pass DROID's RLDS folder or its parent, or a folder of raw episodes, "
                "each with its trajectory.h5"
            )
        source = DroidSource(path, options)
        if not is_droid(source.schema):
            raise ConversionError(
                f"{path} is not DROID: expected file_path, language_instruction, {', '.join(CAMERAS)}"
            )
        return source

    @classmethod
    def schema_for(cls, info: Info, picture_format: str | None = None) -> Schema:
        """The schema always has all three instructions, and whatever else a home-made DROID set records."""
        return super().schema_for(replace(info, fields=_OTHER_CAPTIONS | dict(info.fields or {})), picture_format)

    def _generate_examples(self, episodes: Iterable[Episode], rules: DroidRules, encode: Encode) -> Examples:
        episodes = rules.count_matches.over(episodes)
        episodes = rules.merge_annotations.over(episodes)
        episodes = rules.require_success.over(episodes)
        episodes = rules.require_language.over(episodes)
        episodes = rules.split_into_ranges.over(episodes)
        yield from encode(episodes)
