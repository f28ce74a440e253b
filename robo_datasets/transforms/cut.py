"""A profile's `episodes`: the step that makes several episodes of one recording."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from robo_datasets.core.captions import non_blank, repeated_text
from robo_datasets.core.conventions import STEP_FIELDS
from robo_datasets.core.cutting import (
    Cutting,
    Part,
    Way,
    is_time_limit,
    made_up_endings,
    parts_by_task,
    parts_noted_in,
    parts_up_to,
    runs_of,
    runs_of_equals,
    values_of,
    without_notes,
)
from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import Fields, are_complete, fields_of
from robo_datasets.core.info import Info
from robo_datasets.core.parts import RANGE_METADATA, Whole
from robo_datasets.core.profile import ParsedProfile
from robo_datasets.core.recipe import fields_in
from robo_datasets.core.transform import LEFT_OUT, Bound, Transform, not_bound, once_bound
from robo_datasets.errors import BadEpisode, ConversionError, Filtered
from robo_datasets.transforms.profiles.fitting import sample_of, with_places
from robo_datasets.transforms.profiles.mapping import instructions

_OUTCOME = {key: STEP_FIELDS[key] for key in ("is_terminal", "reward")}
_MISFIT = 'the "episodes" of profile {} does not fit'


def cuts(profile: ParsedProfile | None) -> bool:
    return bool(profile and profile.episodes and profile.episodes.way != Way.RECORDING)


@dataclass(frozen=True, repr=False)
class Cut(Transform):
    """It has no spec of its own, since its profile is stored by its content."""

    profile: ParsedProfile
    _info: Info | None = once_bound()

    @property
    def _cutting(self) -> Cutting:
        assert self.profile.episodes
        return self.profile.episodes

    def bind(self, info: Info) -> Bound:
        if self._cutting.way == Way.ENDS and info.history.recorded_fps:
            raise ConversionError(
                f"Resample may drop the end flags by which profile {self.profile.name} splits recordings; apply it "
                "after the profile"
            )
        bound, fields = replace(self, _info=info), info.fields
        if fields and are_complete(fields):
            try:
                bound._values(sample_of(fields), fields, 2)
            except ValueError as error:
                raise ConversionError(f"{_MISFIT.format(self.profile.name)} {info.place}: {error}") from None
        if fields and self._cutting.way == Way.ENDS and "is_terminal" not in fields:
            fields = _OUTCOME | dict(fields)
        after = info.with_history(are_steps_edited=True, is_cut=True)
        return bound, replace(after, fields=fields, metadata={**info.metadata, **RANGE_METADATA})

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        try:
            parts = self._parts(episode)
        except ValueError as error:
            raise BadEpisode(f"{_MISFIT.format(self.profile.name)}: {error}") from None
        if not parts:
            raise self._nothing_to_keep(episode)
        episode.counters["--profile", "episodes cut out"] += len(parts)
        if between := len(episode) - sum(part.stop - part.start for part in parts):
            episode.counters["--profile", "steps between episodes left out"] += between
        whole, endings = Whole(replace(episode, bookkeeping=without_notes(episode.bookkeeping))), self._endings(episode)
        for start, stop, is_cut_short in parts:
            part = whole.range(start, stop)
            is_end = (np.arange(len(part)) == len(part) - 1) & (not is_cut_short)
            yield replace(part, columns={**part.columns, **{key: is_end * last for key, last in endings.items()}})

    def _parts(self, episode: Episode) -> list[Part]:
        if not self._info:
            raise not_bound(self)
        if (noted := parts_noted_in(episode.bookkeeping)) is not None:
            return noted
        if self._cutting.way == Way.TASK:
            tasks = instructions(self.profile, episode)
            return parts_by_task(
                np.array(tasks, object) if non_blank(tasks) else repeated_text(episode.task, len(tasks))
            )
        values = self._values(episode.columns, self._info.settled(fields_of(episode)), len(episode))
        if self._cutting.way == Way.VALUE:
            return runs_of_equals(*values)
        flags = np.array([one.any(axis=1) for one in values])
        is_any_on = np.logical_or.reduce(flags)
        if self._cutting.way == Way.WHILE:
            return runs_of(is_any_on)
        goals = flags[[not is_time_limit(term) for term in self._cutting.recipe]]
        return parts_up_to(is_any_on, np.logical_or.reduce(goals))

    def _values(self, columns: Mapping[str, np.ndarray], fields: Fields, steps: int) -> list[np.ndarray]:
        """The values of each term of the profile's `episodes`."""
        assert self._info
        return [values_of(term, columns, steps) for term in with_places(self._cutting.recipe, self._info, fields)]

    def _nothing_to_keep(self, episode: Episode) -> BadEpisode | Filtered:
        if lost := sorted(one for one in episode.warnings if one.startswith(LEFT_OUT)):
            return Filtered(lost[0].removeprefix(LEFT_OUT))
        if self._cutting.way == Way.TASK:
            return BadEpisode(
                'has no task, and the profile\'s "episodes" splits by task. Name the field that has it under "language"'
            )
        return Filtered(f"no episode in it: {' or '.join(fields_in(self._cutting.recipe))} is 0 at every step")

    def _endings(self, episode: Episode) -> dict[str, np.generic]:
        """The last value of each column that only marks a demonstration's end. Recorded ones stay as they are."""
        if self._cutting.way != Way.ENDS or "is_terminal" in episode:
            return made_up_endings(episode.bookkeeping)
        # An output would fill these in as if no part had run out of time.
        return {key: np.dtype(one.dtype).type(1) for key, one in _OUTCOME.items() if key not in episode}

    def __repr__(self) -> str:
        return "cut into episodes"
