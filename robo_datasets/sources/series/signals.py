"""Which steps a button, an end flag or a task marks as an episode, where those have their own times."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from robo_datasets.core.cutting import (
    Cutting,
    Part,
    Way,
    is_time_limit,
    parts_by_task,
    parts_up_to,
    runs_of,
    runs_of_equals,
    values_of,
)
from robo_datasets.core.fields import Field
from robo_datasets.core.info import Info
from robo_datasets.core.recipe import Term, fields_in, resolve
from robo_datasets.errors import BadEpisode
from robo_datasets.sources.series.grid import MOMENT, Track
from robo_datasets.transforms.profiles.fitting import with_places


class Sent(NamedTuple):
    """A series as it was recorded: a row of `values` for each of its track's times, in their stored order."""

    track: Track
    values: np.ndarray
    axes: Sequence[str] = ()  # the names of a row's values


class _Changes(NamedTuple):
    """A term at each time at which one of its series is sent, and the first step that sees that."""

    times: np.ndarray
    steps: np.ndarray
    values: np.ndarray


class Signals:
    """`seen` has the rank of each step's value in its track, which is -1 before the first.

    Attributes:
        ends: Whether each step has an end flag, once `parts` has looked for those.
    """

    def __init__(
        self,
        sent: Mapping[str, Sent],
        times: Mapping[Track, np.ndarray],
        seen: Mapping[Track, np.ndarray],
        ticks: np.ndarray,
    ) -> None:
        self._seen, self._ticks, self.ends = seen, ticks, np.zeros(len(ticks), bool)
        self._times = {track: np.sort(times[track]) for track in seen}
        self._sent = {
            path: one._replace(values=one.values[np.argsort(times[one.track], kind="stable")])
            for path, one in sent.items()
        }

    def parts(self, cutting: Cutting) -> list[Part]:
        if cutting.way == Way.TASK:
            return parts_by_task(self._tasks())
        fields = {
            path: Field(one.values.dtype.name, one.values.shape[1:], axes=tuple(one.axes))
            for path, one in self._sent.items()
        }
        try:
            changes = list(map(self._changes, with_places(cutting.recipe, Info("", "", ""), fields)))
        except ValueError as error:
            raise BadEpisode(f'the profile\'s "episodes" does not fit: {error}') from None
        if cutting.way == Way.WHILE:
            return runs_of(np.count_nonzero(np.hstack(list(map(self._at_steps, changes))), axis=1) > 0)
        if cutting.way == Way.VALUE:
            known = max(int(one.steps[0]) for one in changes)
            runs = runs_of_equals(*map(self._at_steps, changes))
            return [one._replace(start=max(one.start, known)) for one in runs if one.stop > known]
        return list(self._ended(changes, list(map(is_time_limit, cutting.recipe))))

    def _tasks(self) -> np.ndarray:
        """The only task holds whenever it was sent. The first of several may be a moment late."""
        ((track, texts, _),) = self._sent.values()
        tasks = texts.ravel()[np.maximum(self._seen[track], 0)]
        if len(set(texts.ravel())) > 1 and self._times[track][0] - self._ticks[0] > MOMENT:
            tasks[self._seen[track] < 0] = ""
        return np.asarray(tasks)

    def _changes(self, term: Term) -> _Changes:
        sent = {path: self._sent[path] for path in (resolve(name, self._sent) for name in fields_in((term,)))}
        if not sent:
            raise ValueError(f"{term.name}({term.constant_width}) is not a recorded field")
        own = {one.track: self._times[one.track] for one in sent.values()}
        if len(own) == 1:  # several of its values may have one time
            (times,) = own.values()
            ranks = dict.fromkeys(own, np.arange(len(times)))
        else:
            times = np.unique(np.concatenate(list(own.values())))
            times = times[times >= max(one[0] for one in own.values())]
            ranks = {track: np.searchsorted(one, times, "right") - 1 for track, one in own.items()}
        steps = np.max([np.searchsorted(self._seen[track], one) for track, one in ranks.items()], axis=0)
        columns = {path: one.values[ranks[one.track]] for path, one in sent.items()}
        return _Changes(times, steps, values_of(term, columns, len(times)))

    def _at_steps(self, changes: _Changes) -> np.ndarray:
        """The term's value at each step, which is 0 until it is first sent."""
        places = np.searchsorted(changes.steps, np.arange(len(self._ticks)), "right")
        return np.asarray(np.pad(changes.values, ((1, 0), (0, 0)))[places])

    def _ended(self, terms: Sequence[_Changes], are_time_limits: Sequence[bool]) -> Iterator[Part]:
        goals, is_repeat = np.zeros((2, len(self._ticks)), bool)
        for changes, is_limit in zip(terms, are_time_limits, strict=True):
            for first, last in self._flags(changes):
                self.ends[first], is_repeat[first + 1 : last + 1] = True, True
                goals[first] |= not is_limit
        for part in parts_up_to(self.ends, goals):
            if len(own := np.flatnonzero(~is_repeat[part.start : part.stop])):
                yield part._replace(start=part.start + int(own[0]))

    def _flags(self, changes: _Changes) -> Iterator[tuple[int, int]]:
        """The first and the last step of each flag. A flag that stays up from message to message counts once."""
        times, steps, is_up = changes.times, changes.steps, np.count_nonzero(changes.values, axis=1) > 0
        goes_on = is_up[1:] & is_up[:-1] & (np.diff(times) <= MOMENT)
        firsts = np.flatnonzero(is_up & ~np.append(False, goes_on))
        lasts = np.flatnonzero(is_up & ~np.append(goes_on, False))
        # A step that has already seen the flag come down shows the time after the episode.
        steps = np.minimum(steps - (np.diff(steps, append=-1) == 0) * ~np.append(goes_on, False), len(self._ticks) - 1)
        for first, last in zip(np.minimum(steps[firsts], steps[lasts]).tolist(), steps[lasts].tolist(), strict=True):
            if first >= 0:
                yield first, last
