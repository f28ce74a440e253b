"""An RLDS dataset from a LeRobot one."""

from robo_datasets.core.conventions import EPISODE_FIELDS, STEP_FIELDS
from robo_datasets.core.fields import Field
from robo_datasets.rlds.builder import AnyDataset
from robo_datasets.rlds.schema import Schema


class FromLeRobot(AnyDataset, skip_registration=True):  # type: ignore[call-arg]
    HOMEPAGE = "https://github.com/huggingface/lerobot"
    STORED_MODULE = "robo_datasets.lerobot.builder"
    SCHEMA = Schema(
        steps=STEP_FIELDS,
        episode=EPISODE_FIELDS | {"episode_metadata/episode_index": Field("int64", doc="Its number in the source.")},
    )
