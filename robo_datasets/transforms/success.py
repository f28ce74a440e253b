"""The filter for successful episodes."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from robo_datasets.core.episode import OBSERVATION, OWN_FIELDS, Episode
from robo_datasets.core.transform import Transform, Unchanged
from robo_datasets.errors import BadEpisode, Filtered
from robo_datasets.options import InputOptions

_NAMES = ("success", "aspects/success", "episode_success", "is_success", "is_episode_successful")
_REACHED = "next/success"  # which is true only at the steps that reach the goal
_WORDS = {"true": True, "success": True, "1": True, "false": False, "failure": False, "0": False}


def in_folder(episode: Episode, name: str) -> bool:
    return name in episode.source.split("/")[:-1]


def _stated_success(episode: Episode) -> bool | None:
    of_whole = json.loads(episode.metadata.get(OWN_FIELDS, "{}")) | dict(episode.metadata)
    for name in _NAMES:
        if of_whole.get(name) is not None:
            return _is_true(name, of_whole[name])
    for key in (path for name in _NAMES for path in (name, OBSERVATION + name) if path in episode.columns):
        return _is_true(key, episode.columns[key][-1])
    if _REACHED in episode.columns:
        return bool(np.any(episode.columns[_REACHED]))
    return None


def _is_true(name: str, value: Any) -> bool:
    values = np.asarray(value)
    if values.dtype.kind in "biuf":
        return bool(np.all(values > 0.5))
    if (word := str(value).strip().lower()) not in _WORDS:
        raise BadEpisode(f"{name} is {value!r:.60}; expected true or false")
    return _WORDS[word]


@dataclass(frozen=True)
class RequireSuccess(Transform):
    """Goes by a field that states it, or else by a `success` or `failure` folder in the path."""

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        succeeded = _stated_success(episode)
        if succeeded is None and (in_folder(episode, "success") or in_folder(episode, "failure")):
            succeeded = in_folder(episode, "success")
        if succeeded is None:
            raise BadEpisode("has no `success` field and lies in no success or failure folder; drop --require-success")
        if not succeeded:
            raise Filtered("not a success")
        yield episode


def success_filter(options: InputOptions) -> Transform:
    return RequireSuccess() if options.require_success else Unchanged()
