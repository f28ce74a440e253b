"""A change of the rate, by taking some steps as they are. No value and no picture is interpolated."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.core.info import Info
from robo_datasets.core.transform import Edit, Transform, once_bound
from robo_datasets.errors import ConversionError
from robo_datasets.options import InputOptions
from robo_datasets.transforms.profiles.meaning import has_relative_actions, recorded_rate
from robo_datasets.transforms.steps import keep_steps

_FLAG = "--resample"
_MOST_REPEATS = 10
_COMMANDED_SPEED = re.compile(r"^base_action$|action.*vel")


def _exact(rate: float) -> Fraction:
    """As it was meant: in floats, 0.3 / 0.1 is less than 3."""
    return Fraction(rate).limit_denominator(100_000)


@dataclass(frozen=True)
class Resample(Edit):
    """Step k becomes the step floor(k * fps / hz), for as long as there is one. Relative actions are refused."""

    hz: float
    _fps: float | None = once_bound()
    _is_doubtful: bool = once_bound(False)
    _keeps_all_fields: bool = once_bound(False)

    def __post_init__(self) -> None:
        is_number = isinstance(self.hz, int | float | np.number) and not isinstance(self.hz, bool)
        if not (is_number and 0.01 <= self.hz < 10_000):
            raise ConversionError(f"{_FLAG} must be a number of at least 0.01 and below 10000, not {self.hz!r}")
        object.__setattr__(self, "hz", float(self.hz))

    @classmethod
    def from_options(cls, options: InputOptions) -> Self:
        assert options.resample is not None
        return cls(options.resample)

    def bound_to(self, info: Info) -> Transform:
        if not (fps := recorded_rate(info)):
            raise ConversionError(f"{_FLAG} needs the rate of {info.place}, which is unknown; give it with --fps")
        if _exact(fps) == _exact(self.hz):
            return replace(self, _fps=self.hz)
        if self.hz > _MOST_REPEATS * fps:
            raise ConversionError(
                f"{_FLAG} {self.hz:g} would repeat each step of {info.place}, which is at {fps:g} fps, more than "
                f"{_MOST_REPEATS} times. If that rate is wrong, give the right one with --fps"
            )
        if is_relative := has_relative_actions(info):
            raise ConversionError(
                f"{_FLAG} would make the actions of {info.place} untrue: they are relative (deltas or velocities), so "
                "each holds only at the recorded rate. Use --drop-noops to shorten such episodes, or a --profile FILE "
                "that makes the action of the state, such as sub(next(o.state), o.state)"
            )
        keeps_all = not info.coming_profile or info.coming_profile.keeps_every_field
        return replace(self, _fps=fps, _is_doubtful=is_relative is None, _keeps_all_fields=keeps_all)

    def info_after(self, info: Info) -> Info:
        return replace(info, fps=self.hz, is_resampled=True, is_edited=info.is_edited or self._fps != self.hz)

    def warnings(self) -> list[str]:
        warnings = []
        if self._is_doubtful:
            warnings.append(
                f"{_FLAG}: it is unknown whether the actions are relative (deltas or velocities). If they are, they "
                "are untrue at another rate, and --drop-noops is for those; if not, --actions absolute says so"
            )
        if self._fps and self._fps < self.hz:
            warnings.append(f"{_FLAG} {self.hz:g} repeats steps: the source has only {self._fps:g} a second")
        return warnings

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        if not self._fps:
            raise self.not_bound()
        stride = _exact(self._fps) / _exact(self.hz)
        steps = np.array([math.floor(k * stride) for k in range(math.ceil(len(episode) / stride))])
        episode.counters[_FLAG, "steps dropped" if stride >= 1 else "steps repeated"] += abs(len(episode) - len(steps))
        for key, column in episode.columns.items() if self._keeps_all_fields else ():
            if _COMMANDED_SPEED.search(key) and column.dtype != object and column.any():
                episode.warnings.add(f"{_FLAG}: {key} holds commanded velocities, which are untrue at another rate")
        yield keep_steps(episode, steps, _FLAG)
