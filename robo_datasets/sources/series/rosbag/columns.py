"""Gathers one field's values from message after message, and gives them step by step."""

from array import array
from collections.abc import Sequence

import numpy as np

from robo_datasets.core.fields import TEXT, Field
from robo_datasets.errors import BadEpisode
from robo_datasets.io.limits import check_column_size
from robo_datasets.sources.series.rosbag.grid import Grid, Track
from robo_datasets.sources.series.rosbag.values import Value


class _Rows:
    """The messages that name the same joints in the same order."""

    def __init__(self) -> None:
        self.moments, self.numbers, self.data = array("q"), array("q"), bytearray()


class Numbers:
    """Named values are held each on its own, since several publishers may share a topic."""

    def __init__(self, topic: str, path: str, field: Field, axes: Sequence[str]) -> None:
        self._topic, self._path, self._shape, self._axes = topic, path, field.shape, axes
        self._dtype = np.dtype(np.float64 if field.dtype == "float32" else field.dtype)
        self._rows: dict[tuple[str, ...], _Rows] = {}
        self._parts: list[tuple[Track, np.ndarray]] = []
        self._count = 0

    def add(self, moment: int, value: Value) -> None:
        content, names = np.asarray(value.content, self._dtype), value.axes if self._axes else ()
        if self._axes and not names:
            raise BadEpisode(f"{self._path} has {content.size} values in a message that does not name as many")
        if not names and content.shape != self._shape:
            raise BadEpisode(f"{self._path} has the shape {content.shape} in one message, and {self._shape} in others")
        rows = self._rows.get(names) or self._rows.setdefault(names, _Rows())
        rows.moments.append(moment)
        rows.numbers.append(self._count)
        rows.data += content.tobytes()
        self._count += 1
        check_column_size(self._path, len(rows.data))

    def unknown_names(self) -> list[str]:
        return sorted({name for names in self._rows for name in names} - set(self._axes))

    def tracks(self) -> list[Track]:
        """Once every message is added."""
        if len(self._rows) == 1 and set(names := next(iter(self._rows))) >= set(self._axes):
            rows = self._rows[names]
            table = self._table(rows)[:, [self._place(names, axis) for axis in self._axes] or slice(None)]
            self._parts = [(Track(self._topic, np.asarray(rows.moments)), table)]
        else:
            self._parts = list(map(self._joint, self._axes))
        return [track for track, _ in self._parts]

    def _table(self, rows: _Rows) -> np.ndarray:
        return np.frombuffer(rows.data, self._dtype).reshape(len(rows.moments), -1)

    def _place(self, names: tuple[str, ...], axis: str) -> int:
        if names.count(axis) > 1:
            raise BadEpisode(f"{self._path} has two values called {axis!r:.60} in one message")
        return names.index(axis)

    def _joint(self, axis: str) -> tuple[Track, np.ndarray]:
        found = {names: rows for names, rows in self._rows.items() if axis in names}
        if not found:
            others = ", ".join(dict.fromkeys(name for names in self._rows for name in names))
            raise BadEpisode(f"{self._path} has no {axis}, unlike most bags; it has {others}")
        order = np.argsort(np.concatenate([rows.numbers for rows in found.values()]))
        moments = np.concatenate([rows.moments for rows in found.values()])
        values = np.concatenate([self._table(rows)[:, self._place(names, axis)] for names, rows in found.items()])
        return Track(self._topic, moments[order], axis), values[order, None]

    def on(self, grid: Grid) -> np.ndarray:
        check_column_size(self._path, len(grid) * int(np.prod(self._shape)) * self._dtype.itemsize)
        return np.hstack([table[grid.held(track)] for track, table in self._parts]).reshape(len(grid), *self._shape)


class Texts:
    """One that never changes holds for the whole episode, whenever it was sent."""

    def __init__(self, topic: str) -> None:
        self._topic, self._moments, self._texts = topic, array("q"), list[str]()

    def add(self, moment: int, value: Value) -> None:
        self._moments.append(moment)
        self._texts.append(str(value.content))

    def unknown_names(self) -> list[str]:
        return []

    @property
    def track(self) -> Track:
        return Track(self._topic, np.asarray(self._moments), is_lasting=True)

    def tracks(self) -> list[Track]:
        return [self.track] if len(set(self._texts)) > 1 else []

    def on(self, grid: Grid) -> np.ndarray:
        places = grid.held(self.track) if self.tracks() else np.zeros(len(grid), int)
        return np.take(np.array(self._texts, object), places)


def column_for(topic: str, path: str, field: Field, axes: Sequence[str]) -> Numbers | Texts:
    return Texts(topic) if field.dtype == TEXT else Numbers(topic, path, field, axes)
