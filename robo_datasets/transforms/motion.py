"""The trims: of the still opening, which a source may have by default, and of either end of any input."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from robo_datasets.core.episode import Episode, require_finite
from robo_datasets.core.fields import are_complete, fields_of
from robo_datasets.core.info import Info
from robo_datasets.core.recipe import evaluate
from robo_datasets.core.transform import Bound, Diagnostics, Edit, Spec, Transform, not_bound, once_bound
from robo_datasets.errors import BadEpisode, ConversionError, Filtered
from robo_datasets.options import InputOptions
from robo_datasets.transforms.meaning import state_of
from robo_datasets.transforms.steps import keep_steps

_FLAG = "--trim"
USUAL_THRESHOLD = 0.01  # suits radians and metres
_IN_DEGREES = 0.5  # about 0.01 radians; it also suits millimetres and per cent
_JITTER_STEPS = 5  # a value that turns back within so many steps was not moved on purpose
_JITTER_SIZES = 6  # white noise stays within so many times the median of its turns
_MOST_JITTER = 0.05  # of the state's widest range. Anything larger is motion


def suited_thresholds(state: np.ndarray) -> np.ndarray:
    """How far each value must move to count: more than the usual threshold for a large unit, and than its noise."""
    changes, thresholds = np.abs(np.diff(state, axis=0)), np.full(state.shape[1], USUAL_THRESHOLD)
    if not changes.any():
        return thresholds
    ticks = np.where(changes > 0, changes, np.inf).min(axis=0)
    is_large = np.abs(state).max(axis=0) > 2 * np.pi  # which no angle in radians is
    if is_large.any() and (tick := ticks[is_large].min()) < _IN_DEGREES:
        is_large |= np.isclose(ticks, tick, rtol=0.05)  # a joint near zero, with the same encoder
    thresholds[is_large] = np.clip(changes.max() / 2, USUAL_THRESHOLD, _IN_DEGREES)
    most = np.maximum(_MOST_JITTER * np.ptp(state, axis=0).max(), 2 * _IN_DEGREES * is_large)
    noise = _JITTER_SIZES * np.array([_jitter(values) for values in state.T])
    return np.where(noise <= most, np.maximum(thresholds, noise), thresholds)


def _jitter(values: np.ndarray) -> float:
    """The median size of a dimension's quick reversals, which are taken for noise."""
    steps = np.flatnonzero(np.diff(values))
    changes = np.diff(values)[steps]
    is_turn = (changes[1:] * changes[:-1] < 0) & (np.diff(steps) <= _JITTER_STEPS)
    sizes = np.minimum(np.abs(changes[1:]), np.abs(changes[:-1]))[is_turn]
    return float(np.median(sizes)) if len(sizes) > 2 else 0


def last_still_step(qpos: np.ndarray, threshold: float | np.ndarray) -> int:
    """The step just before any joint is more than `threshold` from its first pose."""
    moved = (np.abs(qpos - qpos[0]) > threshold).any(axis=1)
    if not moved.any():
        raise Filtered("no motion")
    return int(moved.argmax()) - 1


@dataclass(frozen=True)
class TrimToFirstMotion(Transform):
    """Cuts the still opening, and leaves out episodes that never move."""

    state: str
    threshold: float

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        start = last_still_step(episode.columns[self.state], float(self.threshold))
        yield episode[start:].with_metadata(steps_trimmed=start)

    def bind(self, info: Info) -> Bound:
        return self, info.with_history(trimmed_by=self.threshold)


@dataclass(frozen=True)
class Trim(Edit):
    """Cuts the steps in which the state is still at its first value, or already at its last. One of each stays.

    Attributes:
        ends: `start`, `end` or `both`.
        threshold: How far a value must move to count. The default is the dataset's `motion_threshold`, or else
            suits the unit and the noise of each value in each episode.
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
        return cls(options.trim or "both", options.motion_threshold)

    def bind(self, info: Info) -> Bound:
        if info.fields and are_complete(info.fields):
            try:
                state_of(info, info.fields)
            except ValueError as error:
                raise ConversionError(f"{_FLAG} needs the state, and {info.place} {error}") from None
        return replace(self, _info=info), info.with_history(are_steps_edited=True)

    def spec(self) -> Spec:
        return Spec.of_edit(trim=self.ends, motion_threshold=self.threshold)

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        if not (info := self._info):
            raise not_bound(self)
        try:
            state = evaluate(state_of(info, fields_of(episode)).recipe, episode.columns, len(episode)) * 1.0
        except ValueError as error:
            raise BadEpisode(f"{_FLAG} needs the state, and it {error}") from None
        require_finite({"the state": state})
        start, stop = 0, len(episode)
        threshold = suited_thresholds(state) if self.threshold is None else self.threshold
        # A second cut would go by another first pose, and take steps that the first rightly left.
        if self.ends != "end" and not _is_trimmed_already(info, threshold):
            start = last_still_step(state, threshold)
            episode.counters[_FLAG, "steps cut at the start"] += start
        if self.ends != "start":
            stop -= last_still_step(state[start:][::-1], threshold)
            episode.counters[_FLAG, "steps cut at the end"] += len(episode) - stop
        yield keep_steps(episode, np.arange(start, stop), _FLAG).with_metadata(**_places(episode, start, stop))

    def diagnostics(self) -> Diagnostics:
        threshold = USUAL_THRESHOLD if self.threshold is None else self.threshold
        if self._info and self.ends == "start" and _is_trimmed_already(self._info, threshold):
            more = "" if self.threshold else ", unless their unit or their noise needs a larger threshold"
            return Diagnostics(
                warnings=[
                    f"{_FLAG} start does nothing here: these recordings are trimmed at the start by default{more}"
                ]
            )
        return Diagnostics()


def _is_trimmed_already(info: Info, threshold: float | np.ndarray) -> bool:
    return not info.history.are_steps_edited and bool(np.all(threshold == info.history.trimmed_by))


def _places(episode: Episode, start: int, stop: int) -> dict[str, object]:
    """The metadata that says where in its recording an episode lies."""
    mended: dict[str, object] = {}
    if "steps_trimmed" in episode.metadata:
        mended["steps_trimmed"] = episode.metadata["steps_trimmed"] + start
    if (span := episode.metadata.get("source_steps")) is not None and span[1] - span[0] == len(episode):
        mended["source_steps"] = np.array([span[0] + start, span[0] + stop])
    return mended
