"""Steps that learn from a sample of the episodes what no file states. Each reads only if a later one needs it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.facts import ABSOLUTE, RELATIVE, Fact, Origin
from robo_datasets.core.fields import fields_of
from robo_datasets.core.info import Info
from robo_datasets.core.precision import is_wide
from robo_datasets.core.recipe import evaluate, meanings
from robo_datasets.core.survey import sampled_episodes
from robo_datasets.core.transform import Bound, Unchanged
from robo_datasets.transforms.meaning import commands_of, state_of
from robo_datasets.transforms.spaces.profiled import with_agreeing_actions

_MOST_STEPS, _WIDEST = 2000, 128
_LEAST_STEPS = 16  # with fewer steps, only an exact match is beyond doubt
_EXACTLY = 1e-3  # of a value's own size
_MOST_DELAY = 3  # the steps by which a state may lag behind its command
_FOLLOWING_ERROR = 0.35  # of a value's own spread. Two unrelated series differ by 1.4 or more
_CORRELATION = 0.8
_ENOUGH_VALUES = 3  # a gripper or two follow the state in relative actions too


def measured_kind(episodes: Sequence[tuple[np.ndarray, np.ndarray]]) -> str | None:
    """Absolute if the actions follow the state, and relative if they follow its changes. Episodes are (state, action).

    A match counts only among values that stand in the same order in both, which chance does not bring about.
    """
    usable = [
        (state[:_MOST_STEPS, :_WIDEST].astype(np.float64), action[:_MOST_STEPS, :_WIDEST].astype(np.float64))
        for state, action in episodes
        if (state.shape[1], action.shape[1]) == (episodes[0][0].shape[1], episodes[0][1].shape[1])
        and len(state) > 2
        and np.isfinite(state).all()
        and np.isfinite(action).all()
    ]
    if not usable:
        return None
    is_enough = sum(len(state) for state, _ in usable) >= _LEAST_STEPS
    spread = np.sqrt(np.mean(np.concatenate([action - action.mean(axis=0) for _, action in usable]) ** 2, axis=0))
    error = (_FOLLOWING_ERROR if is_enough else _EXACTLY) * spread[:, None]
    delays = range(min(_MOST_DELAY + 1, *(len(state) // 3 + 1 for state, _ in usable)))
    follows_state = np.any([_distances(usable, delay) < error for delay in delays], axis=0)
    changes = [(np.diff(state, axis=0), action[:-1]) for state, action in usable]
    size = np.sqrt(np.mean(np.concatenate([action for _, action in changes]) ** 2, axis=0))
    follows_changes = np.any([_correlations(changes, delay) > _CORRELATION for delay in delays[:-1] or [0]], axis=0)
    follows_changes &= is_enough & ~follows_state  # a value that speeds up correlates with its own changes
    follows_changes |= _distances(changes, 0) < _EXACTLY * size[:, None]  # a constant one correlates with nothing
    is_varied = [len(np.unique(values)) > 2 for values in np.concatenate([action for _, action in usable]).T]
    enough = max(1, min(_ENOUGH_VALUES, sum(is_varied)))
    absolute, relative = _best_run(follows_state), _best_run(follows_changes)
    for kind, own, other in ((ABSOLUTE, absolute, relative), (RELATIVE, relative, absolute)):
        # A state may hold velocities too. Its positions are then those that stand where the action's values do.
        if own.values >= enough and (other.values < enough or (own.values >= other.values and own.shift < other.shift)):
            return kind
    return None


class _Run(NamedTuple):
    values: int  # how many dimensions of the action match one of the state
    shift: int  # the distance between the indices of each matching pair


def _best_run(matches: np.ndarray) -> _Run:
    runs = [_Run(int(np.trace(matches, shift)), abs(shift)) for shift in range(1 - len(matches), matches.shape[1])]
    return max(runs, key=lambda run: (run.values, -run.shift))


def _delayed(episodes: Sequence[tuple[np.ndarray, np.ndarray]], delay: int) -> tuple[np.ndarray, np.ndarray]:
    states = np.concatenate([state[delay:] for state, _ in episodes])
    return states, np.concatenate([action[: len(action) - delay] for _, action in episodes])


def _distances(episodes: Sequence[tuple[np.ndarray, np.ndarray]], delay: int) -> np.ndarray:
    """The RMS distance between each dimension of the action (a row) and each of the state (a column)."""
    states, actions = _delayed(episodes, delay)
    return np.array([np.sqrt(np.mean((states - values[:, None]) ** 2, axis=0)) for values in actions.T])


def _correlations(episodes: Sequence[tuple[np.ndarray, np.ndarray]], delay: int) -> np.ndarray:
    states, actions = (values - values.mean(axis=0) for values in _delayed(episodes, delay))
    lengths = np.outer(np.linalg.norm(actions, axis=0), np.linalg.norm(states, axis=0))
    # Without BLAS, whose threads would keep the workers from being forked.
    return np.asarray(np.einsum("ti,tj->ij", actions, states) / np.maximum(lengths, 1e-12))


@dataclass(frozen=True, repr=False, eq=False)
class MeasureActions(Unchanged):
    so_far: Dataset

    @cached_property
    def _kind(self) -> str | None:
        info, pairs = self.so_far.info, []
        for episode in sampled_episodes(self.so_far):
            with suppress(ValueError):  # it has no state or no action
                fields = fields_of(episode)
                recipes = state_of(info, fields).recipe, commands_of(info, fields)
                state, action = (evaluate(recipe, episode.columns, len(episode)) for recipe in recipes)
                pairs.append((state, action))
        return measured_kind(pairs)

    def bind(self, info: Info) -> Bound:
        known = info.facts.actions
        if known.is_settled or info.facts.is_placeholder:
            return Unchanged(), info
        found = Fact(self._kind, Origin.MEASURED) or known or info.history.actions_before_function
        after = info.with_facts(actions=found)
        # Before any profile there is nothing to reconcile yet: `with_spaces` does that when one is applied.
        return Unchanged(), with_agreeing_actions(after) if info.history.profiles else after


@dataclass(frozen=True, repr=False, eq=False)
class FindWideFields(Unchanged):
    """Finds the declared 64-bit and int32 fields whose values float32 cannot hold."""

    so_far: Dataset
    names: Sequence[str]  # as a recipe has them

    @cached_property
    def _wide(self) -> set[str]:
        episodes = sampled_episodes(self.so_far)
        return {key for one in episodes for key, column in one.columns.items() if is_wide(column)}

    def bind(self, info: Info) -> Bound:
        used = {key for name in self.names for key in meanings(name)}
        fields = dict(info.fields or {})
        for key in used & fields.keys():
            if fields[key].dtype.endswith(("64", "int32")) and not fields[key].is_wide and key in self._wide:
                fields[key] = replace(fields[key], is_wide=True)
        return Unchanged(), replace(info, fields=info.fields and fields)
