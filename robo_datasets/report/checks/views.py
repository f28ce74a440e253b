"""An episode as it is checked and shown: edited, but with the steps that trims cut still in place."""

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
from robo_datasets.core.info import Info
from robo_datasets.core.profile import ACTION, STATE
from robo_datasets.core.recipe import evaluate, fields_in, leaves_of, resolve
from robo_datasets.core.space import Space, width_of
from robo_datasets.core.transform import Transform, apply_all
from robo_datasets.errors import BadEpisode, Filtered
from robo_datasets.report.checks.gaps import Gap, filled, gaps_in, with_gaps
from robo_datasets.report.checks.suspicion import FAILS, Span, Suspicion
from robo_datasets.report.checks.untrimmed import numbered, recorded_steps, uncounted, untrimmed
from robo_datasets.transforms.meaning import action_of, state_of

_WIDEST = 128
_OTHER_FILLING = 1e-4  # float32 still tells it from none, and a quaternion stays one


class Curves(NamedTuple):
    name: str
    axes: list[str]
    values: np.ndarray  # steps by axes. They may hold NaN
    space: Fact[Space] = Fact()
    role: str = ""  # `state` or `action`


def space_of(curves: Curves | None) -> Space:
    """The space of the curves. It is empty if it is unknown, or if its width is not theirs."""
    space = curves.space.value if curves else None
    return space if curves and space and width_of(space) == curves.values.shape[1] else ()


@dataclass(frozen=True)
class View:
    """An episode, or one part of a recording. Its own steps, from 0, are the *shown* ones.

    Attributes:
        episode: What is shown. Between the trim's cuts it has exactly the steps of a conversion.
        info: The `Info` of the whole dataset.
        kept: The shown steps that a conversion keeps; none if it leaves the episode out.
        captions: As a conversion has them.
        failure: The finding, if a NaN or an infinite value makes a conversion of its recording fail. `measure` puts
            it first among the faults. `kept` is then what a conversion would keep but for that.
        is_edited: False if `episode` is the recording as it is, since the steps gave nothing to show.
    """

    episode: Episode
    info: Info
    kept: list[Span]
    captions: list[str]
    failure: Suspicion | None = None
    is_edited: bool = True

    @cached_property
    def recorded_steps(self) -> np.ndarray | None:
        """For each shown step, its number in the recording as its source gave it, which `--cut` and marks go by.

        The numbers never fall. They begin above 0 in a part or under a profile that drops steps, skip some under
        `--resample` and `--drop-noops`, and repeat where the rate is raised. So the shown steps `a` to `b` are the
        range `recorded_steps[a]:recorded_steps[b] + 1`. None if a function has made the steps anew, or reordered them.
        """
        return recorded_steps(self.episode)

    def in_recording(self, shown: Span) -> Span:
        """Converts shown steps to the recording's, in which findings count."""
        steps = self.recorded_steps
        return shown if steps is None else (int(steps[shown[0]]), int(steps[shown[1]]))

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
            return self._curves("state", state_of(self.info, fields_of(self.episode))) if self._has(STATE) else None
        return None

    @cached_property
    def action(self) -> Curves | None:
        with suppress(ValueError):
            return self._curves("action", action_of(self.info, fields_of(self.episode))) if self._has(ACTION) else None
        return None

    def _has(self, name: str) -> bool:
        """A profile fills in zeros for what a dataset does not record, and those are no motion to check."""
        recipes = [one.columns[name] for one in self.info.history.profiles if name in one.columns]
        return not recipes or any(map(fields_in, recipes))

    def _curves(self, called: str, role: Role) -> Curves | None:
        recipe, axes = role.recipe, role.axes
        values = evaluate(recipe, self.episode.columns, len(self.episode)).astype(np.float64)
        fields = {resolve(leaf.name, self.episode.columns) for leaf in leaves_of(recipe) if not leaf.constant_width}
        name = short_name(*fields) if len(fields) == 1 else called
        if len(axes) != values.shape[1]:
            axes = [f"{name}[{place}]" for place in range(values.shape[1])]
        return Curves(name, axes, values, role.space, called) if fields and len(axes) <= _WIDEST else None


class Viewing(NamedTuple):
    kept: list[Episode]  # what a conversion makes of the recording; nothing if the views have a `failure`
    filtered: str | None
    views: list[View]  # one, unless a cut or a user's function has divided it


def viewing_of(recorded: Episode, info: Info, steps: Sequence[Transform]) -> Viewing:
    """Raises `BadEpisode` as a conversion does, but not for a NaN or an infinite value: see `View.failure`."""
    recorded = numbered(recorded)
    try:
        viewing = _viewing_of(recorded, info, steps)
    except BadEpisode as refusal:
        if not any(gaps_in(recorded)):
            raise
        views = _views_with_gaps(recorded, info, steps)
        gaps = [gap for view in views for gap in gaps_in(_recorded_part(recorded, view))] or list(gaps_in(recorded))
        # Some may lie in series that nothing uses.
        gap = next((gap for gap in gaps if str(refusal).startswith(f"{gap.key} ")), gaps[0])
        return Viewing([], None, [_failing(view, gap) for view in views])
    # A profile refuses those that matter, and passes on the others.
    if not info.history.profiles and (first := next((gap for one in viewing.kept for gap in gaps_in(one)), None)):
        return Viewing([], None, [_failing(view, first) for view in viewing.views])
    return viewing


def _viewing_of(recorded: Episode, info: Info, steps: Sequence[Transform]) -> Viewing:
    try:
        kept, filtered = list(apply_all(steps, [recorded])), None
    except Filtered as reason:
        kept, filtered = [], str(reason)
    is_whole = len(kept) == 1 and _has_all_steps(kept[0], len(recorded))
    shown = {} if is_whole else _shown_parts(recorded, steps)
    if not kept:
        as_it_is = View(recorded, info, [], recorded.captions, is_edited=False)
        return Viewing(kept, filtered, [View(one, info, [], one.captions) for one in shown.values()] or [as_it_is])
    views = []
    # The id of a range begins with that of the episode that it lies in.
    for name, own in groupby(kept, lambda one: one.id if one.id in shown else one.id.rpartition(":")[0]):
        views += _views_of(list(own), shown.get(name), info)
    return Viewing(kept, filtered, views)


def _has_all_steps(episode: Episode, count: int) -> bool:
    steps = recorded_steps(episode)
    return steps is not None and np.array_equal(steps, np.arange(count))


def _shown_parts(recorded: Episode, steps: Sequence[Transform]) -> dict[str, Episode]:
    """The untrimmed parts by id. A NaN among the trimmed steps fails no conversion, and must not hide those steps."""
    if (parts := untrimmed(recorded, steps)) or not any(gaps_in(recorded)):
        return {one.id: one for one in parts}
    others = {one.id: one for one in untrimmed(filled(recorded, _OTHER_FILLING), steps)}
    return {one.id: with_gaps(one, others.get(one.id)) for one in untrimmed(filled(recorded), steps)}


def _views_of(kept: list[Episode], shown: Episode | None, info: Info) -> list[View]:
    if shown and (spans := _spans(shown, kept)):
        return [View(shown, info, spans, kept[0].captions)]
    return [View(one, info, [(0, len(one) - 1)], one.captions) for one in kept]


def _spans(shown: Episode, kept: list[Episode]) -> list[Span]:
    steps, spans = recorded_steps(shown), []
    for own in map(recorded_steps, kept):
        if steps is None or own is None:
            return []
        if len(inside := np.flatnonzero((steps >= own[0]) & (steps <= own[-1]))):
            spans.append((int(inside[0]), int(inside[-1])))
    return sorted(spans)


def _views_with_gaps(recorded: Episode, info: Info, steps: Sequence[Transform]) -> list[View]:
    views, others = _viewing_of(filled(uncounted(recorded)), info, steps).views, {}
    with suppress(BadEpisode):
        second = _viewing_of(filled(uncounted(recorded), _OTHER_FILLING), info, steps)
        others = {view.episode.id: view.episode for view in second.views}
    return [replace(view, episode=with_gaps(view.episode, others.get(view.episode.id))) for view in views]


def _recorded_part(recorded: Episode, view: View) -> Episode:
    steps = view.recorded_steps
    return recorded if steps is None else recorded[int(steps[0]) : int(steps[-1]) + 1]


def _failing(view: View, gap: Gap) -> View:
    """Every part of a recording fails with it, though the gap lies in only one."""
    first, last = view.in_recording((0, len(view.episode) - 1))
    failure = Suspicion(FAILS, "", str(gap), (gap.step, gap.step) if first <= gap.step <= last else None)
    for curves in filter(None, (view.action, view.state)):
        if len(axes := np.flatnonzero(~np.isfinite(curves.values).all(axis=0))):
            failure = failure.on(curves.role, axes)
    return replace(view, failure=failure)
