"""Which classes of options each kind of output has, and what their fields are called in a pipeline file."""

from collections.abc import Mapping
from typing import Any

from robo_datasets.errors import ConversionError
from robo_datasets.options import (
    NO_TRAINER,
    BuildOptions,
    Hdf5Options,
    HubOptions,
    LeRobotOptions,
    TFRecordOptions,
    VideoOptions,
    changed_fields,
    flag,
)

TFDS, REVIEW = "tfds", "review"  # the formats that are no exports
# By format, and by the argument that takes them. Another package's format has none.
OPTION_CLASSES: Mapping[str, Mapping[str, type]] = {
    "lerobot": {"options": LeRobotOptions, "video": VideoOptions, "hub": HubOptions},
    "tfrecord": {"options": TFRecordOptions},
    "hdf5": {"options": Hdf5Options},
    "video": {"video": VideoOptions},
    TFDS: {"options": BuildOptions},
    REVIEW: {},
}
VERSION_KEY, PIPELINE_FORMAT = "robo_datasets_pipeline", 1  # a file without that key has the first format


def key_of(field: str) -> str:
    return flag(field).removeprefix("--").replace("-", "_")


def as_keys(*options: Any) -> dict[str, Any]:
    """The options that differ from their defaults, by their keys in a pipeline file."""
    return {key_of(name): value for one in options for name, value in changed_fields(one).items()}


def with_version_asked_for(format_version: str | None, trainer: str | None) -> dict[str, Any]:
    """`format_version` and `trainer` for `LeRobotOptions`, which cannot itself tell a chosen v3.0 from the default."""
    if format_version == "v3.0":
        if trainer not in (None, NO_TRAINER):
            raise ConversionError(f"--for {trainer} needs v2.1; drop --format-version")
        trainer = NO_TRAINER  # or OUT's own would make it v2.1
    return {"format_version": format_version or "v3.0", "trainer": trainer}
