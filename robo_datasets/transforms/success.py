"""The filter for successful episodes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.core.transform import Transform, Unchanged
from robo_datasets.errors import BadEpisode, Filtered
from robo_datasets.options import InputOptions


def in_folder(episode: Episode, name: str) -> bool:
    return name in episode.source.split("/")[:-1]


@dataclass(frozen=True)
class RequireSuccess(Transform):
    """Goes by a `success` field, or else by a `success` or `failure` folder in the path."""

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        if "success" in episode.metadata:
            succeeded = bool(np.all(episode.metadata["success"]))
        elif "success" in episode.columns:
            succeeded = bool(np.all(episode.columns["success"][-1]))
        elif in_folder(episode, "success") or in_folder(episode, "failure"):
            succeeded = in_folder(episode, "success")
        else:
            raise BadEpisode("has no `success` field and lies in no success or failure folder; drop --require-success")
        if not succeeded:
            raise Filtered("not a success")
        yield episode


def success_filter(options: InputOptions) -> Transform:
    return RequireSuccess() if options.require_success else Unchanged()
