"""Applies a conversion's steps to a recording, but for its trims and filters, and follows the recording's steps."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.core.functions import Filter, Map
from robo_datasets.core.transform import Transform, apply_all
from robo_datasets.errors import BadEpisode, Filtered
from robo_datasets.merging.joining import unfolded
from robo_datasets.transforms.motion import Trim
from robo_datasets.transforms.noops import DropNoOps
from robo_datasets.transforms.rate import Resample
from robo_datasets.transforms.rules import Rules

_RECORDED_STEP = "recorded_step"  # in the bookkeeping


def numbered(recorded: Episode) -> Episode:
    """Numbers the recording's steps, so that `recorded_steps` works on whatever is made of it."""
    return replace(recorded, bookkeeping={**recorded.bookkeeping, _RECORDED_STEP: np.arange(len(recorded))})


def recorded_steps(episode: Episode) -> np.ndarray | None:
    """The number of each step in its recording. None if a function has made the steps anew, or has reordered them."""
    steps = episode.bookkeeping.get(_RECORDED_STEP)
    return None if steps is None or (np.diff(steps) < 0).any() else steps


def uncounted(episode: Episode) -> Episode:
    """A copy for a further pass through the steps, which would otherwise count their effects twice."""
    return replace(episode, warnings=set(), counters=Counter())


def untrimmed(recorded: Episode, steps: Sequence[Transform]) -> list[Episode]:
    """The parts of a `numbered` recording. None at all if a user's function would get what no conversion gives it."""
    steps = [step for step in unfolded(steps, recorded.id) if not isinstance(step, Filter)]
    if any(isinstance(step, Map) for step in steps):
        return []
    parts = [uncounted(recorded)]
    with suppress(Filtered, BadEpisode):
        for place, step in enumerate(steps):
            if isinstance(step, Resample | DropNoOps):
                parts = _thinned(parts, step, _converted(recorded, steps[:place]))
            elif not isinstance(step, Rules | Trim):
                parts = list(step.over(parts))
        return parts
    return []


def _converted(episode: Episode, steps: Sequence[Transform]) -> list[Episode]:
    with suppress(Filtered):
        return list(apply_all(steps, [uncounted(episode)]))
    return []


def _thinned(parts: list[Episode], step: Transform, trimmed: list[Episode]) -> list[Episode]:
    """Applies `Resample` or `DropNoOps`. Their choice depends on the first step, so `trimmed` decides where it can."""
    wholes, thinned = {part.id: part for part in parts}, []
    runs = [(_steps(one)[0], _steps(one)[-1], _steps(made)) for one in trimmed for made in _converted(one, [step])]
    for part in step.over(parts):
        own, taken = _steps(wholes[part.id]), _steps(part)
        for first, last, run in (one for one in runs if own[0] <= one[0] <= own[-1]):
            taken = np.concatenate([taken[taken < first], run, taken[taken > last]])
        thinned.append(part if np.array_equal(taken, _steps(part)) else wholes[part.id][np.searchsorted(own, taken)])
    return thinned


def _steps(episode: Episode) -> np.ndarray:
    return episode.bookkeeping[_RECORDED_STEP]
