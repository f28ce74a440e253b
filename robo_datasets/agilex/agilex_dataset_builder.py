"""The `agilex_rdt` dataset."""

from collections.abc import Iterable
from typing import ClassVar

import tensorflow_datasets as tfds

from robo_datasets.agilex.rules import AgilexRules
from robo_datasets.agilex.source import AgilexSource
from robo_datasets.core.conventions import EPISODE_FIELDS, STEP_FIELDS
from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import ANY, TEXT, Field
from robo_datasets.core.source import Source
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.options import InputOptions
from robo_datasets.rlds.builder import RldsBuilder
from robo_datasets.rlds.encode import Encode, Examples
from robo_datasets.rlds.schema import Schema


def _camera(doc: str) -> Field:
    return Field("uint8", (480, 640, 3), is_camera=True, encoding="jpeg", doc=f"{doc}, in true RGB.")


def _joints(doc: str) -> Field:
    return Field("float32", (14,), doc=f"{doc}: the left arm's joints and gripper, then the right's.")


def _texts(doc: str) -> Field:
    return Field(TEXT, (ANY,), doc=doc)


class AgilexRdt(RldsBuilder):
    """AgileX and ALOHA demonstrations, from the first motion on."""

    VERSION = tfds.core.Version("1.0.0")
    RELEASE_NOTES: ClassVar[dict[str, str]] = {"1.0.0": "Initial release."}
    MANUAL_DOWNLOAD_INSTRUCTIONS = "Pass --manual_dir with the folder that holds the *.hdf5 recordings, at any depth."
    HOMEPAGE = "https://rdt-robotics.github.io/rdt-robotics/"
    PICTURE_FORMAT = "jpeg"
    SCHEMA = Schema(
        steps=STEP_FIELDS
        | {
            "observation/cam_high": _camera("The overhead camera"),
            "observation/cam_left_wrist": _camera("The left wrist's camera"),
            "observation/cam_right_wrist": _camera("The right wrist's camera"),
            "observation/qpos": _joints("Measured positions"),
            "observation/qvel": _joints("Measured velocities"),
            "observation/effort": _joints("Measured efforts"),
            "action": _joints("Commanded positions"),
            "base_action": Field("float32", (2,), doc="Commanded linear and angular speed of the base."),
        },
        episode=EPISODE_FIELDS
        | {
            "episode_metadata/steps_trimmed": Field("int64", doc="Still steps removed from the start."),
            "episode_metadata/recorded_instruction": _texts("The file's own `instruction`, if it has one."),
            "episode_metadata/instruction": _texts("The sidecar's instruction."),
            "episode_metadata/simplified_instruction": _texts("The sidecar's short forms."),
            "episode_metadata/expanded_instruction": _texts("The sidecar's long forms."),
        },
    )

    @classmethod
    def open_source(cls, raw: AnyPath, options: InputOptions) -> Source:
        return AgilexSource(raw, options)

    def _generate_examples(self, episodes: Iterable[Episode], rules: AgilexRules, encode: Encode) -> Examples:
        episodes = rules.require_finite.over(episodes)
        episodes = rules.trim_to_first_motion.over(episodes)
        episodes = rules.require_success.over(episodes)
        episodes = rules.require_language.over(episodes)
        yield from encode(episodes)
