"""The trims: of the still opening, which a source may have by default, and of either end of any input."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from robo_datasets.core.episode import Episode, require_finite
from robo_datasets.core.fields import are_complete, fields_of
from robo_datasets.core.info import Info
from robo_datasets.core.recipe import evaluate
from robo_datasets.core.transform import Edit, Transform, once_bound
from robo_datasets.errors import BadEpisode, ConversionError, Filtered
from robo_datasets.options import InputOptions
from robo_datasets.transforms.profiles.meaning import state_recipe
from robo_datasets.transforms.steps import keep_steps

_FLAG = "--trim"


def last_still_step(qpos: np.ndarray, threshold: float) -> int:
    """The step just before any joint is more than `threshold` from its first pose."""
    moved = (np.abs(qpos - qpos[0]) > float(threshold)).any(axis=1)
    if not moved.any():
        raise Filtered("no motion")
    return int(moved.argmax()) - 1


@dataclass(frozen=True)
class TrimToFirstMotion(Transform):
    """Cuts the still opening, and leaves out episodes that never move."""

    state: str
    threshold: float

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        start = last_still_step(episode.columns[self.state], self.threshold)
        yield episode[start:].with_metadata(steps_trimmed=start)

    def info_after(self, info: Info) -> Info:
        return replace(info, trimmed_by=self.threshold)


@dataclass(frozen=True)
class Trim(Edit):
    """Cuts the steps in which the state is still at its first value, or already at its last. One of each stays.

    Attributes:
        ends: `start`, `end` or `both`.
        threshold: How far a value must move to count. The default is the dataset's `motion_threshold`.
    """

    ends: Literal["start", "end", "both"] = "both"
    threshold: float | None = None
    _info: Info | None = once_bound()

    def __post_init__(self) -> None:
        if self.ends not in ("start", "end", "both"):
            raise ConversionError(f"{_FLAG} must be start, end or both, not {self.ends!r}")
        InputOptions(motion_threshold=self.threshold or 0)  # refuses a wrong one

    @classmethod
    def from_options(cls, options: InputOptions) -> Self:
        return cls(options.trim or "both")

    def bound_to(self, info: Info) -> Transform:
        if info.fields and are_complete(info.fields):
            try:
                state_recipe(info, info.fields)
            except ValueError as error:
                raise ConversionError(f"{_FLAG} goes by the state, and {info.place} {error}") from None
        threshold = info.options.motion_threshold if self.threshold is None else self.threshold
        return replace(self, threshold=threshold, _info=info)

    def info_after(self, info: Info) -> Info:
        return replace(info, is_edited=True)

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        if not (info := self._info) or self.threshold is None:
            raise self.not_bound()
        try:
            state = evaluate(state_recipe(info, fields_of(episode)), episode.columns, len(episode))
        except ValueError as error:
            raise BadEpisode(f"{_FLAG} goes by the state, and it {error}") from None
        require_finite({"the state": state})
        start, stop = 0, len(episode)
        # A second cut would go by another first pose, and take steps that the first rightly left.
        if self.ends != "end" and (info.trimmed_by != self.threshold or info.is_edited):
            start = last_still_step(state, self.threshold)
            episode.counters[_FLAG, "steps cut at the start"] += start
        if self.ends != "start":
            stop -= last_still_step(state[start:][::-1], self.threshold)
            episode.counters[_FLAG, "steps cut at the end"] += len(episode) - stop
        yield keep_steps(episode, np.arange(start, stop), _FLAG).with_metadata(**_places(episode, start, stop))

    def warnings(self) -> list[str]:
        info = self._info
        if info and self.ends == "start" and info.trimmed_by == self.threshold and not info.is_edited:
            return [f"{_FLAG} start does nothing here: these recordings are trimmed so anyway"]
        return []


def _places(episode: Episode, start: int, stop: int) -> dict[str, object]:
    """The metadata that says where in its recording an episode lies."""
    mended: dict[str, object] = {}
    if "steps_trimmed" in episode.metadata:
        mended["steps_trimmed"] = episode.metadata["steps_trimmed"] + start
    if (span := episode.metadata.get("source_steps")) is not None and span[1] - span[0] == len(episode):
        mended["source_steps"] = np.array([span[0] + start, span[0] + stop])
    return mended
