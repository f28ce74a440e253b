"""An episode that has a file for each step."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.paths import AnyPath, for_each
from robo_datasets.sources.series.folder.contents.leaves import Fault, is_empty
from robo_datasets.sources.series.folder.contents.stacking import Column, Form, streamed
from robo_datasets.sources.series.folder.contents.stored import Array, Contents

_EXACT_IN_FLOATS = 2**53


@dataclass(frozen=True)
class Step:
    """The values of one file by their keys. `axes` and `parts` are those of a table."""

    leaves: dict[str, Any]
    axes: tuple[str, ...] = ()
    parts: frozenset[str] = field(default_factory=frozenset)


def _declared(leaf: Any) -> Form:
    """A recorder's 0 is often followed by 0.5. Only whole numbers that floats cannot hold are declared as such."""
    form = Form.of(leaf)
    if form.dtype == np.int64 and not form.is_streamed and np.abs(form.checked(leaf, "")).max() < _EXACT_IN_FLOATS:
        return replace(form, dtype=np.dtype(np.float64))
    return form


class StepFiles:
    """The first file says which keys there are. The others are read when values are first asked for."""

    def __init__(self, paths: Sequence[AnyPath], read_step: Callable[[AnyPath], Step]) -> None:
        self._paths, self._read_step = paths, read_step
        first = self._step(paths[0])
        self._axes, self._parts = first.axes, first.parts
        self._forms: dict[str, Form] = {}
        self._unreadable: dict[str, str] = {}
        for key, leaf in first.leaves.items():
            try:
                if not is_empty(leaf):
                    self._forms[key] = _declared(leaf)
            except BadEpisode as error:
                self._unreadable[key] = f"cannot be read in {paths[0].name}: it {error}"

    def contents(self) -> Contents:
        return Contents({key: self._array(key, form) for key, form in self._forms.items()}, {}, self._unreadable)

    def _array(self, key: str, form: Form) -> Array:
        if form.is_streamed:
            return streamed(form, len(self._paths), partial(self._pictures, key))
        return Array(
            form.dtype,
            (len(self._paths), *form.shape),
            partial(self._column, key),
            lambda steps: (self._column(key)[step] for step in steps),
            axes=() if key else self._axes,
            is_part=key in self._parts,
        )

    def _step(self, path: AnyPath) -> Step:
        try:
            return self._read_step(path)
        except BadEpisode as error:
            raise BadEpisode(f"has a file, {path.name}, that {error}") from None

    def _pictures(self, key: str, steps: range) -> Iterator[Any]:
        for path in map(self._paths.__getitem__, steps):
            yield self._forms[key].checked(self._step(path).leaves.get(key), f"in {path.name}")

    def _column(self, key: str) -> np.ndarray:
        if isinstance(found := self._columns[key], Fault):
            raise BadEpisode(found.cause)
        return found

    def _small_values(self, path: AnyPath) -> dict[str, Any]:
        step = self._step(path)
        leaves = {key: step.leaves.get(key) for key, form in self._forms.items() if not form.is_streamed}
        if step.axes != self._axes:
            leaves[""] = Fault(f"has the columns {', '.join(step.axes)}, and not {', '.join(self._axes)}")
        return leaves

    @cached_property
    def _columns(self) -> dict[str, np.ndarray | Fault]:
        """All numbers and texts, from one pass through the files."""
        paths = self._paths
        columns = {key: Column(form, len(paths)) for key, form in self._forms.items() if not form.is_streamed}
        faults: dict[str, Fault] = {}
        try:
            for step, leaves in enumerate(for_each(paths[0], self._small_values, paths)):
                place = f"in {paths[step].name}"
                for key in columns.keys() - faults.keys():
                    try:
                        columns[key].put(step, leaves[key], place)
                    except BadEpisode as error:
                        faults[key] = Fault(str(error))
        except BadEpisode as error:
            faults = dict.fromkeys(columns, Fault(str(error)))
        return {key: faults.get(key, column.values) for key, column in columns.items()}
