"""The `droid_video` dataset."""

from collections.abc import Iterable
from typing import ClassVar

import tensorflow_datasets as tfds

from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import TEXT, Field, Fields
from robo_datasets.core.source import Source
from robo_datasets.droid_video.rules import merge_annotations, require_captioned_success, split_into_ranges
from robo_datasets.droid_video.source import CAMERAS, DroidSource, is_droid
from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.options import InputOptions
from robo_datasets.rlds.builder import Examples, RldsBuilder
from robo_datasets.rlds.conventions import EPISODE_FIELDS, STEP_FIELDS, as_demonstration
from robo_datasets.rlds.encode import to_example
from robo_datasets.rlds.folder import INFO_FILE, RldsFolder, find_rlds_folder
from robo_datasets.rlds.schema import Schema
from robo_datasets.transforms.language import filter_by_language_and_success

_PARTS = {
    "cartesian": (6, "of the end effector: x, y, z and Euler angles"),
    "joint": (7, "of the joints"),
    "gripper": (1, "of the gripper (0 is open)"),
}
_OTHER_CAPTIONS = {
    f"language_instruction_{number}": Field(TEXT, doc="Another wording of the task; may be empty.") for number in (2, 3)
}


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
        f"Pass --manual_dir with DROID's RLDS folder (the one with {INFO_FILE}) or its parent."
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
        if path is None:
            raise ConversionError(f"{raw} holds no {INFO_FILE}; pass DROID's RLDS folder or its parent")
        folder = RldsFolder.read(path)
        if not is_droid(folder.schema):
            raise ConversionError(
                f"{path} is not DROID: expected file_path, language_instruction, {', '.join(CAMERAS)}"
            )
        return DroidSource(folder, options)

    @classmethod
    def schema_for(cls, source: Source, found: Fields) -> Schema:
        """Keeps whatever else a home-made DROID set records, too."""
        assert isinstance(source, DroidSource)
        schema = super().schema_for(source, _OTHER_CAPTIONS | dict(found))
        steps = {"episode_metadata/source_steps": Field("int64", (2,), doc="Its steps in the source, without the end.")}
        is_cut = source.options.keep_ranges or source.options.drop_idle
        return Schema(schema.steps, {**source.schema.episode, **schema.episode, **(steps if is_cut else {})})

    def _generate_examples(self, episodes: Iterable[Episode], options: InputOptions, schema: Schema) -> Examples:
        for recorded in episodes:
            episode = merge_annotations(recorded, options)
            require_captioned_success(episode, options)
            filter_by_language_and_success(episode, options)
            for part in split_into_ranges(episode, options):
                yield part.id, to_example(as_demonstration(part), schema)
