"""Offers the columns of a table: its numbers as one array, and each column by its name."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from robo_datasets.sources.series.folder.contents.leaves import Fault
from robo_datasets.sources.series.folder.contents.stored import Array, Contents

_PANDAS_INDEX = re.compile(r"|Unnamed: 0(\.\d+)?|__index_level_0__")


class BadNumbers(Fault):
    """A column of single numbers that cannot be read. The table fails with it, so that no value changes its place."""


def _is_index(name: str, values: np.ndarray | Fault) -> bool:
    """pandas writes its row numbers as a column without a name. Large numbers there are times."""
    if not _PANDAS_INDEX.fullmatch(name) or isinstance(values, Fault):
        return False
    return values.dtype.kind == "i" and values.ndim == 1 and bool(((values >= 0) & (values < 10**8)).all())


def _distinct(names: Sequence[str], contents: Contents) -> list[str]:
    """Numbers the columns that share a name. The bare name is refused, since it could mean either."""
    counts, taken, distinct = Counter(names), set(names), []
    numbers: Counter[str] = Counter()
    for name in names:
        new = name
        while counts[name] > 1 and new in taken:
            numbers[name] += 1
            new = f"{name}_{numbers[name]}"
        if new != name:
            contents.unreadable.setdefault(
                name, f"is the name of {counts[name]} columns. The first is offered as {new}"
            )
        taken.add(new)
        distinct.append(new)
    return distinct


def contents_of_table(header: Sequence[str] | None, columns: Sequence[np.ndarray | Fault]) -> Contents:
    contents = Contents()
    if header is None and len(columns) == 1 and isinstance(only := columns[0], np.ndarray) and not _is_numbers(only):
        return Contents({"": Array.of(only)})
    given = header or [""] * len(columns)
    places = [
        place
        for place, name in enumerate(given)
        if not (header and (name or not place) and len(columns) > 1 and _is_index(name, columns[place]))
    ]
    numbers = {}
    for place, name in zip(places, _distinct([given[at] or f"column_{at}" for at in places], contents), strict=True):
        values = columns[place]
        if isinstance(values, Fault):
            contents.unreadable[name] = values.cause
            if isinstance(values, BadNumbers):
                contents.unreadable.setdefault("", f"has a column, {name}, that {values.cause}")
        elif not _is_numbers(values):
            contents.arrays[name] = Array.of(values)
        else:
            numbers[name] = values
            if header:
                contents.arrays[name] = Array.of(values, is_part=True)
    if numbers and "" not in contents.unreadable:
        table = np.stack(list(numbers.values()), axis=1, dtype=np.float64)
        return Contents(
            {"": Array.of(table, axes=tuple(numbers) if header else ()), **contents.arrays},
            unreadable=contents.unreadable,
        )
    return contents


def _is_numbers(values: np.ndarray) -> bool:
    return values.ndim == 1 and values.dtype != object
