"""What every reader of a file gives."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class Array:
    """A value for each step. Texts are objects, as are picture files, which are bytes.

    Attributes:
        shape: With time first.
        read: Gives all of it.
        rows: Gives some rising steps one at a time, so that pictures need not all be in memory.
        axes: The names of a table's values.
        is_part: Whether it is one of a table's values again, in its own type.
        holds_files: Whether each step is a JPEG or PNG file.
    """

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    read: Callable[[], np.ndarray]
    rows: Callable[[range], Iterable[Any]]
    axes: tuple[str, ...] = ()
    is_part: bool = False
    holds_files: bool = False

    @classmethod
    def of(cls, values: np.ndarray, **traits: Any) -> Self:
        """An array of values that are in memory already."""
        return cls(values.dtype, values.shape, lambda: values, lambda steps: (values[step] for step in steps), **traits)


@dataclass(frozen=True)
class Contents:
    """A file's values by their keys, with `/` between levels. The key of a table or of a bare array is empty.

    Attributes:
        values: The single texts and numbers.
        unreadable: What cannot be offered, each with the words that follow its path.
    """

    arrays: dict[str, Array] = field(default_factory=dict)
    values: dict[str, str | float | bool] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)
