"""Gathers one field's values from message after message, and gives them step by step."""

from array import array
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from robo_datasets.core.fields import Field
from robo_datasets.errors import BadEpisode, UnlikeMost
from robo_datasets.io.limits import check_column_size
from robo_datasets.sources.series.grid import MOMENT, Grid
from robo_datasets.sources.series.rosbag.clocks import Messages
from robo_datasets.sources.series.rosbag.trajectories import followed
from robo_datasets.sources.series.rosbag.values import Plan, Value
from robo_datasets.sources.series.signals import Sent

TrackOf = Callable[[np.ndarray], Messages]  # some of a feed's messages, by their numbers


class _Rows:
    """The messages that name the same joints in the same order."""

    def __init__(self) -> None:
        self.numbers, self.data = array("q"), bytearray()


class Numbers:
    """Named values are held each on its own, since several publishers may share a topic.

    `needed` are those of `axes` that the profile uses, if not all. The others have no say in the steps.
    """

    def __init__(self, path: str, field: Field, axes: Sequence[str], needed: Collection[str] | None = None) -> None:
        self._path, self._shape, self.axes, self.needed = path, field.shape, axes, needed or axes
        self._is_picked = needed is not None
        self._dtype = np.dtype(np.float64 if field.dtype == "float32" else field.dtype)
        self._rows: dict[tuple[str, ...], _Rows] = {}
        self._plans: dict[int, tuple[tuple[str, ...], Plan]] = {}  # by the number of the message
        self._parts: list[tuple[Messages, np.ndarray, list[str], np.ndarray]] = []

    def add(self, number: int, value: Value) -> None:
        content, names = np.asarray(value.content, self._dtype), value.axes if self.axes else ()
        if self.axes and not names:
            raise BadEpisode(f"{self._path} has {content.size} values in a message that does not name as many")
        if not names and content.shape != self._shape:
            raise BadEpisode(f"{self._path} has the shape {content.shape} in one message, and {self._shape} in others")
        rows = self._rows.get(names) or self._rows.setdefault(names, _Rows())
        rows.numbers.append(number)
        rows.data += content.tobytes()
        if value.plan:
            self._plans[number] = names, value.plan
        check_column_size(self._path, len(rows.data))

    def stop(self, number: int) -> None:
        """Notes a trajectory without points, which stops the one that is under way."""
        if self._plans:
            names, last = self._plans[next(reversed(self._plans))]
            self.add(
                number,
                Value(
                    "",
                    last.rows[0].reshape(-1 if names else self._shape),
                    names,
                    plan=Plan(last.times[:0], last.rows[:0]),
                ),
            )

    def unknown_names(self) -> list[str]:
        if self._is_picked:
            return []
        return sorted({name for names in self._rows for name in names} - set(self.axes))

    def tracks(self, track_of: TrackOf) -> list[Messages]:
        """Call it once every message is added. The joints that always come together share a track."""
        together: dict[tuple[tuple[str, ...], ...], list[str]] = {} if self.axes else {((),): []}
        for axis in self.axes:
            together.setdefault(self._names_with(axis), []).append(axis)
        for kinds, axes in together.items():
            numbers = np.concatenate([self._rows[names].numbers for names in kinds])
            table, order = np.concatenate([self._table(names, axes) for names in kinds]), np.argsort(numbers)
            track = track_of(numbers[order])
            if len(together) > 1:
                track = replace(track, detail=axes[0])
            if axes and set(axes).isdisjoint(self.needed):
                track = replace(track, is_timeless=True)
            if not self._plans.keys().isdisjoint(numbers.tolist()):
                # A controller stays at the last position of a trajectory until it gets another.
                track = replace(track, are_plans=True, is_held=track.is_held or self._path.endswith("/positions"))
            self._parts.append((track, numbers[order], axes, table[order]))
        return [track for track, *_ in self._parts]

    def _names_with(self, axis: str) -> tuple[tuple[str, ...], ...]:
        found = tuple(names for names in self._rows if axis in names)
        if not found:
            others = ", ".join(dict.fromkeys(name for names in self._rows for name in names))
            raise UnlikeMost(f"{self._path} has no {axis}, unlike most bags; it has {others}")
        if any(names.count(axis) > 1 for names in found):
            raise BadEpisode(f"{self._path} has two values called {axis!r:.60} in one message")
        return found

    def _table(self, names: tuple[str, ...], axes: Sequence[str]) -> np.ndarray:
        rows = self._rows[names]
        return _columns(np.frombuffer(rows.data, self._dtype).reshape(len(rows.numbers), -1), names, axes)

    def as_sent(self) -> Sent:
        """The values as they were sent, for a series by which the recording is cut."""
        parts = [part for part in self._parts if not part[0].is_timeless] or self._parts
        if len(parts) > 1:
            raise BadEpisode(
                f'{self._path} has values that are sent apart, so "episodes" in the profile cannot go by it'
            )
        track, _, axes, table = parts[0]
        return Sent(track, table, axes)

    def on(self, grid: Grid) -> np.ndarray:
        check_column_size(self._path, len(grid) * int(np.prod(self._shape)) * self._dtype.itemsize)
        values = np.hstack([self._part_on(grid, *part) for part in self._parts])
        gathered = [axis for _, _, axes, _ in self._parts for axis in axes]
        return _columns(values, gathered, self.axes).reshape(len(grid), *self._shape)

    def _part_on(
        self, grid: Grid, track: Messages, numbers: np.ndarray, axes: list[str], table: np.ndarray
    ) -> np.ndarray:
        if not track.are_plans:
            return np.asarray(table[grid.places(track)])

        def plan_of(place: int) -> Plan:
            if (number := int(numbers[place])) not in self._plans:
                return Plan(np.zeros(1, np.int64), table[place : place + 1])
            names, plan = self._plans[number]
            if (np.diff(plan.times) <= 0).any():
                raise BadEpisode(f"{self._path} has a trajectory whose time_from_start does not rise. Leave it out")
            return plan._replace(rows=_columns(plan.rows, names, axes))

        return followed(list(map(plan_of, range(len(numbers)))), grid.times[track], grid.places(track), grid.ticks)


def _columns(table: np.ndarray, names: Sequence[str], axes: Sequence[str]) -> np.ndarray:
    """The table's columns of these axes, in their order; all columns if they have no names."""
    places = {name: place for place, name in enumerate(names)}
    return table[:, [places[axis] for axis in axes]] if axes else table


class Texts:
    """A field's texts. Each holds until the next, and one that never changes holds for the whole episode."""

    def __init__(self) -> None:
        self._numbers, self._texts = array("q"), list[str]()

    def add(self, number: int, value: Value) -> None:
        self._numbers.append(number)
        self._texts.append(str(value.content))

    def unknown_names(self) -> list[str]:
        return []

    def tracks(self, track_of: TrackOf) -> list[Messages]:
        self._track = replace(track_of(np.asarray(self._numbers)), is_timeless=True)
        return [self._track]

    def as_sent(self) -> Sent:
        return Sent(self._track, np.array(self._texts, object))

    def on(self, grid: Grid) -> np.ndarray:
        texts = np.take(np.array(self._texts, object), grid.places(self._track))
        first = grid.times[self._track].min()
        if len(set(self._texts)) > 1 and first - grid.ticks[grid.parts[0].start if grid.parts else 0] > MOMENT:
            texts[grid.ticks < first] = ""
        return np.asarray(texts)
