"""The steps that make episodes fit an HDF5 layout."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from robo_datasets.core.captions import TASK, is_embedding, is_language
from robo_datasets.core.episode import Episode, short_name
from robo_datasets.core.facts import ABSOLUTE
from robo_datasets.core.fields import TEXT
from robo_datasets.core.info import Info
from robo_datasets.core.transform import Bound, Diagnostics, Transform, Unchanged, once_bound
from robo_datasets.errors import ConversionError
from robo_datasets.exporter.trainers.body import ACTION, STATE
from robo_datasets.transforms.steps import keep_steps

_SPEEDS = ("observation/qvel", "observation/velocity", "base_action")
_BESIDE_THE_STATE = frozenset({"observation/qvel", "observation/effort", "base_action"})
_LENGTH = "--length"


@dataclass(frozen=True, repr=False)
class KeepAlohaSeries(Unchanged):
    """Comes before a source's own profile, which then passes on the series that ALOHA's layout has a place for."""

    def bind(self, info: Info) -> Bound:
        return self, replace(info, usual_columns=info.usual_columns and info.usual_columns - _BESIDE_THE_STATE)


@dataclass(frozen=True, repr=False)
class StoredFields(Transform):
    """Keeps the labelled fields, with the state and the action in float32, which is what the trainers' models take.

    The task is stored apart. Its other wordings and embeddings are left out, since a correction would outdate them.
    """

    _wordings: tuple[str, ...] = once_bound(())
    _narrowed: tuple[str, ...] = once_bound(())

    def bind(self, info: Info) -> Bound:
        if not info.fields:
            return self, info
        wordings = tuple(key for key in info.labels if is_language(key) or is_embedding(key))
        vectors = {key: info.fields[key] for key in (STATE, ACTION) if key in info.fields}
        narrowed = {
            key: replace(one, dtype="float32") for key, one in vectors.items() if one.dtype != TEXT and not one.is_wide
        }
        labels = {key: label for key, label in info.labels.items() if key not in wordings}
        after = replace(info, fields={**info.fields, **narrowed}, labels=labels)
        return replace(self, _wordings=wordings, _narrowed=tuple(narrowed)), after

    def diagnostics(self) -> Diagnostics:
        names = [short_name(key) for key in self._wordings if key != TASK]
        return Diagnostics(warnings=[f"{name} left out: an HDF5 export holds only the task" for name in names])

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        yield replace(episode, columns={**episode.columns, **{key: episode.float32(key) for key in self._narrowed}})


@dataclass(frozen=True, repr=False)
class OneLength(Transform):
    """`--length`: cuts the end of a longer episode, and holds the last step of a shorter one."""

    steps: int
    _actions: str | None = once_bound()

    def bind(self, info: Info) -> Bound:
        return replace(self, _actions=info.facts.actions.value), info.with_history(are_steps_edited=True)

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        recorded = len(episode)
        if recorded < self.steps and ACTION in episode.columns and self._actions != ABSOLUTE:
            way_out = "--to-actions absolute" if self._actions else "--actions absolute if they are targets"
            raise ConversionError(
                f"{_LENGTH} {self.steps} would repeat the last action of {episode.id}, which has {recorded} steps, and "
                f"only an absolute action holds the robot still. Pass {way_out}, or a {_LENGTH} that pads no episode"
            )
        if recorded != self.steps:
            outcome = "steps cut at the end" if recorded > self.steps else "steps added at the end"
            episode.counters[_LENGTH, outcome] += abs(recorded - self.steps)
        fitted = keep_steps(episode, np.minimum(np.arange(self.steps), recorded - 1), _LENGTH)
        speeds = {key: fitted.columns[key].copy() for key in _SPEEDS if key in fitted.columns}
        for column in speeds.values():
            column[recorded:] = 0
        yield replace(fitted, columns={**fitted.columns, **speeds})
