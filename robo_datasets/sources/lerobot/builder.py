"""An RLDS dataset from a LeRobot one. Its name is the user's, so it is not registered with TFDS."""

from collections.abc import Iterable
from dataclasses import replace

import tensorflow_datasets as tfds

from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import Field, Fields
from robo_datasets.core.source import Source
from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.options import InputOptions
from robo_datasets.rlds.builder import Examples, RldsBuilder
from robo_datasets.rlds.conventions import EPISODE_FIELDS, STEP_FIELDS, as_demonstration
from robo_datasets.rlds.encode import to_example
from robo_datasets.rlds.schema import Schema
from robo_datasets.sources.lerobot.source import LeRobotSource
from robo_datasets.transforms.language import filter_by_language_and_success


class FromLeRobot(RldsBuilder, skip_registration=True):  # type: ignore[call-arg]
    VERSION = tfds.core.Version("1.0.0")
    HOMEPAGE = "https://github.com/huggingface/lerobot"
    STORED_MODULE = "robo_datasets.lerobot.builder"
    PICTURE_FORMAT = "png"
    SCHEMA = Schema(
        steps=STEP_FIELDS,
        episode=EPISODE_FIELDS | {"episode_metadata/episode_index": Field("int64", doc="Its number in the source.")},
    )

    @staticmethod
    def require_free_name(name: str) -> None:
        """`tfds.load` would prefer the code of a dataset that it knows to the files of ours."""
        if name in (*tfds.list_builders(with_community_datasets=False), "agilex_rdt", "bridge_numpy", "droid_video"):
            raise ConversionError(f"TFDS has a dataset called {name} already; choose another --name")

    @classmethod
    def open_source(cls, raw: AnyPath, options: InputOptions) -> Source:
        return LeRobotSource(raw, options)

    @classmethod
    def schema_for(cls, source: Source, found: Fields) -> Schema:
        """The source says which cameras are videos, whose frames have been through a lossy codec already."""
        schema = super().schema_for(source, found)
        videos = {
            key: replace(schema.steps[key], encoding="jpeg") for key, one in found.items() if one.encoding == "jpeg"
        }
        return replace(schema, steps={**schema.steps, **videos})

    def _generate_examples(self, episodes: Iterable[Episode], options: InputOptions, schema: Schema) -> Examples:
        for episode in episodes:
            filter_by_language_and_success(episode, options)
            yield episode.id, to_example(as_demonstration(episode), schema)
