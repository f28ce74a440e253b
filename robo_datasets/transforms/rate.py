"""A change of the rate, by taking some steps as they are. No value and no picture is interpolated."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.core.facts import RELATIVE, Fact, Origin
from robo_datasets.core.info import Info
from robo_datasets.core.space import DELTA, HAND_DELTA, Space, without_motion
from robo_datasets.core.transform import Bound, Diagnostics, Edit, Spec, not_bound, once_bound
from robo_datasets.errors import ConversionError
from robo_datasets.io.limits import MAX_FPS, MIN_FPS
from robo_datasets.options import InputOptions
from robo_datasets.transforms.meaning import unknown_actions
from robo_datasets.transforms.steps import keep_steps

_FLAG = "--resample"
_MOST_REPEATS = 10
_COMMANDED_SPEED = re.compile(r"^base_action$|action.*vel")


def _exact(rate: float) -> Fraction:
    """The rate as the fraction that was meant: in floats, 0.3 / 0.1 is less than 3."""
    return Fraction(rate).limit_denominator(100_000)


def _may_have_actions(info: Info) -> bool:
    return not info.fields or bool(info.facts.action) or any("action" in key for key in info.fields)


def at_another_rate(spaces: Mapping[str, Fact[Space]]) -> dict[str, Fact[Space]]:
    """The spaces after resampling, where recorded deltas no longer lead from one step to the next."""
    return {
        key: replace(fact, value=without_motion(fact.value))
        if fact.value and any(part.moves and part.mode in (DELTA, HAND_DELTA) for part in fact.value)
        else fact
        for key, fact in spaces.items()
    }


@dataclass(frozen=True)
class Resample(Edit):
    """Step k becomes the step floor(k * fps / hz), for as long as there is one. Relative actions are refused."""

    hz: float
    _fps: float | None = once_bound()
    _keeps_all_fields: bool = once_bound(False)

    def __post_init__(self) -> None:
        is_number = isinstance(self.hz, int | float | np.number) and not isinstance(self.hz, bool)
        if not (is_number and MIN_FPS <= self.hz < MAX_FPS):
            raise ConversionError(f"{_FLAG} must be a number of at least 0.01 and below 10000, not {self.hz!r}")
        object.__setattr__(self, "hz", float(self.hz))

    @classmethod
    def from_options(cls, options: InputOptions) -> Self:
        assert options.resample is not None
        return cls(options.resample)

    def bind(self, info: Info) -> Bound:
        fps, actions = self.hz if info.facts.is_placeholder else info.fps, info.facts.actions
        if not fps:
            raise ConversionError(f"{_FLAG} needs the frame rate of {info.place}, which is unknown; give it with --fps")
        after = info.with_facts(fps=Fact(self.hz, Origin.GIVEN))
        after = after.with_history(recorded_fps=info.history.recorded_fps or info.facts.fps)
        if _exact(fps) == _exact(self.hz):
            return replace(self, _fps=self.hz), after
        if self.hz > _MOST_REPEATS * fps:
            raise ConversionError(
                f"{_FLAG} {self.hz:g} would repeat each step of {info.place}, which is at {fps:g} fps, more than "
                f"{_MOST_REPEATS} times. If that rate is wrong, give the right one with --fps"
            )
        if actions.value == RELATIVE:
            raise ConversionError(
                f"{_FLAG} would make the actions of {info.place} wrong: they are relative (deltas or velocities), so "
                "each is valid only at the recorded frame rate. Use --drop-noops to shorten such episodes, or a "
                "--profile FILE that computes the action from the state, such as sub(next(o.state), o.state). If "
                "they are targets after all, pass --actions absolute"
            )
        if not actions and _may_have_actions(info):
            raise unknown_actions(_FLAG, info)
        after = after.with_facts(spaces=at_another_rate(info.facts.spaces)).with_history(are_steps_edited=True)
        return replace(self, _fps=fps, _keeps_all_fields=not info.facts.action), after

    def spec(self) -> Spec:
        return Spec.of_edit(resample=self.hz)

    def diagnostics(self) -> Diagnostics:
        if self._fps and self._fps < self.hz:
            return Diagnostics(warnings=[f"{_FLAG} {self.hz:g} repeats steps: the source is at only {self._fps:g} fps"])
        return Diagnostics()

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        if not self._fps:
            raise not_bound(self)
        stride = _exact(self._fps) / _exact(self.hz)
        steps = np.array([math.floor(k * stride) for k in range(math.ceil(len(episode) / stride))])
        episode.counters[_FLAG, "steps dropped" if stride >= 1 else "steps repeated"] += abs(len(episode) - len(steps))
        for key, column in episode.columns.items() if self._keeps_all_fields else ():
            if _COMMANDED_SPEED.search(key) and column.dtype != object and column.any():
                episode.warnings.add(f"{_FLAG}: {key} holds commanded velocities, which are untrue at another rate")
        yield replace(keep_steps(episode, steps, _FLAG), fps=self.hz)
