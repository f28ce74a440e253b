"""Joins the values that one key has at each step."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from robo_datasets.errors import BadEpisode
from robo_datasets.io.limits import check_column_size
from robo_datasets.sources.series.folder.contents.leaves import OBJECT, as_array, is_empty, is_large, picture_file
from robo_datasets.sources.series.folder.contents.stored import Array


@dataclass(frozen=True)
class Form:
    """What one step's value is. The first step sets it for the others."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    is_file: bool = False

    @classmethod
    def of(cls, leaf: Any) -> Self:
        if isinstance(leaf, Array) and (leaf.holds_files or is_large(leaf.shape)) and not _may_be_file(leaf):
            return cls(leaf.dtype, leaf.shape, leaf.holds_files)
        value = _value(leaf)
        return cls(OBJECT, (), is_file=True) if isinstance(value, bytes) else cls(value.dtype, value.shape)

    @property
    def is_streamed(self) -> bool:
        return self.is_file or is_large(self.shape)

    def __str__(self) -> str:
        if self.is_file:
            return "a JPEG or PNG file"
        if not self.shape:
            return "text" if self.dtype == object else "one number"
        return f"{'texts' if self.dtype == object else self.dtype} of shape {self.shape}"

    def checked(self, leaf: Any, place: str) -> Any:
        """The value of a later step. `place` is such as "at step 3"."""
        if is_empty(leaf):
            raise BadEpisode(f"has no value {place}")
        try:
            value = _value(leaf)
        except BadEpisode as error:
            raise BadEpisode(f"cannot be read {place}: it {error}") from None
        if isinstance(value, bytes):
            if self.is_file:
                return value
        elif not self.is_file and value.shape == self.shape and (value.dtype == object) == (self.dtype == object):
            if not self.is_streamed:
                return value
            if np.can_cast(value.dtype, self.dtype):
                return value.astype(self.dtype, copy=False)
        raise BadEpisode(f"holds {Form.of(value)} {place}, where the first step has {self}")


def _may_be_file(leaf: Array) -> bool:
    return leaf.dtype == np.uint8 and leaf.shape[1:] in ((), (1,))


def _value(leaf: Any) -> np.ndarray | bytes:
    leaf = leaf.read() if isinstance(leaf, Array) else leaf
    return picture_file(leaf) or as_array(leaf)


class Column:
    """Gathers small values into one array, whose type widens when floats follow whole numbers."""

    def __init__(self, form: Form, length: int) -> None:
        check_column_size("it", length * int(np.prod(form.shape)) * form.dtype.itemsize)
        self._form, self.values = form, np.zeros((length, *form.shape), form.dtype)

    def put(self, step: int, leaf: Any, place: str) -> None:
        value = self._form.checked(leaf, place)
        if value.dtype != self.values.dtype:
            self.values = self.values.astype(np.result_type(self.values, value), copy=False)
        self.values[step] = value[()]


def streamed(form: Form, length: int, rows: Callable[[range], Iterator[Any]]) -> Array:
    """An array that is read a step at a time, and whole only if it fits."""

    def read() -> np.ndarray:
        values = Column(form, length).values
        for step, value in enumerate(rows(range(length))):
            values[step] = value
        return values

    return Array(form.dtype, (length, *form.shape), read, rows, holds_files=form.is_file)


def stacked(leaves: list[Any]) -> Array:
    """Raises BadEpisode with the first step that has no value, or another kind of value than the rest."""
    if (gap := next((step for step, leaf in enumerate(leaves) if is_empty(leaf)), None)) is not None:
        raise BadEpisode(f"has no value at step {gap}")
    try:
        form = Form.of(leaves[0])
    except BadEpisode as error:
        raise BadEpisode(f"cannot be read at step 0: it {error}") from None
    if form.is_streamed and not isinstance(leaves[0], list | tuple):
        for step, leaf in enumerate(leaves):
            if not isinstance(leaf, Array):
                form.checked(leaf, f"at step {step}")
        return streamed(form, len(leaves), lambda steps: (form.checked(leaves[at], f"at step {at}") for at in steps))
    with suppress(BadEpisode):
        return Array.of(as_array(leaves))
    column = Column(form, len(leaves))  # slower, but it finds the step that is at fault
    for step, leaf in enumerate(leaves):
        column.put(step, leaf, f"at step {step}")
    return Array.of(column.values)
