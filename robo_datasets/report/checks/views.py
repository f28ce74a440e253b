"""An episode as it is checked and shown: edited, but with the steps that trims cut still in place."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from robo_datasets.core.episode import Episode, short_name
from robo_datasets.core.facts import Fact, Role
from robo_datasets.core.fields import fields_of
from robo_datasets.core.functions import Filter, Map
from robo_datasets.core.info import Info
from robo_datasets.core.recipe import evaluate, leaves_of, resolve
from robo_datasets.core.space import Space, width_of
from robo_datasets.core.transform import Transform, apply_all
from robo_datasets.errors import BadEpisode, Filtered
from robo_datasets.report.checks.suspicion import Span
from robo_datasets.transforms.meaning import action_of, state_of
from robo_datasets.transforms.motion import Trim
from robo_datasets.transforms.rules import Rules

_RECORDED_STEP = "recorded_step"
_WIDEST = 128


class Curves(NamedTuple):
    name: str
    axes: list[str]
    values: np.ndarray  # steps by axes
    space: Fact[Space] = Fact()


def space_of(curves: Curves | None) -> Space:
    """Empty if it is unknown, or is not that of an episode with so many values."""
    space = curves.space.value if curves else None
    return space if curves and space and width_of(space) == curves.values.shape[1] else ()


@dataclass(frozen=True)
class View:
    episode: Episode
    info: Info
    kept: list[Span]  # by a conversion; none if it leaves the episode out
    captions: list[str]

    @property
    def span(self) -> Span:
        """The steps that are checked."""
        return (self.kept[0][0], self.kept[-1][1]) if self.kept else (0, len(self.episode) - 1)

    @property
    def length(self) -> int:
        return sum(last + 1 - first for first, last in self.kept) or len(self.episode)

    @cached_property
    def state(self) -> Curves | None:
        with suppress(ValueError):
            return self._curves("state", state_of(self.info, fields_of(self.episode)))
        return None

    @cached_property
    def action(self) -> Curves | None:
        with suppress(ValueError):
            return self._curves("action", action_of(self.info, fields_of(self.episode)))
        return None

    def _curves(self, called: str, role: Role) -> Curves | None:
        recipe, axes = role.recipe, role.axes
        values = evaluate(recipe, self.episode.columns, len(self.episode)).astype(np.float64)
        fields = {resolve(leaf.name, self.episode.columns) for leaf in leaves_of(recipe) if not leaf.constant_width}
        name = short_name(*fields) if len(fields) == 1 else called
        if len(axes) != values.shape[1]:
            axes = [f"{name}[{place}]" for place in range(values.shape[1])]
        return Curves(name, axes, values, role.space) if fields and len(axes) <= _WIDEST else None


class Viewing(NamedTuple):
    kept: list[Episode]  # what a conversion makes of the recording
    filtered: str | None
    views: list[View]  # one, unless a profile, a user's function or a merge has divided it


def viewing_of(recorded: Episode, info: Info, steps: Sequence[Transform]) -> Viewing:
    numbered = replace(recorded, bookkeeping={**recorded.bookkeeping, _RECORDED_STEP: np.arange(len(recorded))})
    try:
        kept, filtered = list(apply_all(steps, [numbered])), None
    except Filtered as reason:
        kept, filtered = [], str(reason)
    is_whole = len(kept) == 1 and len(kept[0]) == len(recorded)
    shown = {} if is_whole else {one.id: one for one in _untrimmed(numbered, steps)}
    if not kept:
        return Viewing(kept, filtered, [View(one, info, [], one.captions) for one in shown.values() or [recorded]])
    views = []
    # The id of a range begins with that of the episode that it lies in.
    for name, own in groupby(kept, lambda one: one.id if one.id in shown else one.id.rpartition(":")[0]):
        views += _views_of(list(own), shown.get(name), info)
    return Viewing(kept, filtered, views)


def _views_of(kept: list[Episode], shown: Episode | None, info: Info) -> list[View]:
    if shown and (spans := _spans(shown, kept)):
        return [View(shown, info, spans, kept[0].captions)]
    return [View(one, info, [(0, len(one) - 1)], one.captions) for one in kept]


def _untrimmed(episode: Episode, steps: Sequence[Transform]) -> list[Episode]:
    """A user's function is given only what it would be in a conversion."""
    if any(isinstance(step, Map) for step in steps):
        return []
    others = [step for step in steps if not isinstance(step, Rules | Trim | Filter)]
    with suppress(Filtered, BadEpisode):
        return list(apply_all(others, [replace(episode, warnings=set(), counters=Counter())]))
    return []


def _spans(shown: Episode, kept: list[Episode]) -> list[Span]:
    if not all(_RECORDED_STEP in one.bookkeeping for one in (shown, *kept)):
        return []
    steps, spans = shown.bookkeeping[_RECORDED_STEP], []
    for own in (one.bookkeeping[_RECORDED_STEP] for one in kept):
        if len(inside := np.flatnonzero((steps >= own.min()) & (steps <= own.max()))):
            spans.append((int(inside[0]), int(inside[-1])))
    return sorted(spans)
