"""The fields that RLDS asks of every dataset, and those that all of ours add."""

from dataclasses import replace

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import ANY, TEXT, Field

STEP_FIELDS = {
    "language_instruction": Field(TEXT, doc="The task; empty if the episode has no label."),
    "is_first": Field("bool", doc="True at the first step."),
    "is_last": Field("bool", doc="True at the last step."),
    "is_terminal": Field("bool", doc="True at the last step of a demonstration."),
    "reward": Field("float32", doc="1 at the last step of a demonstration, and otherwise 0."),
    "discount": Field("float32", doc="Always 1."),
}
EPISODE_FIELDS = {
    "episode_metadata/file_path": Field(TEXT, doc="The recording's path."),
    "episode_metadata/captions": Field(TEXT, (ANY,), doc="Every distinct instruction that is not blank."),
    "episode_metadata/filled": Field(TEXT, (ANY,), doc="Step fields that were not recorded, and hold zeros."),
}


def as_demonstration(episode: Episode) -> Episode:
    """Adds the RLDS flags that the recording lacks, by the convention for demonstrations."""
    step = np.arange(len(episode))
    is_last = step == len(episode) - 1
    flags = {
        "is_first": step == 0,
        "is_last": is_last,
        "is_terminal": is_last,
        "reward": is_last.astype(np.float32),
        "discount": np.ones(len(episode), np.float32),
    }
    return replace(episode, columns=flags | dict(episode.columns))
