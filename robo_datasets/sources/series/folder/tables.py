"""A table as a profile takes it."""

from collections.abc import Sequence

import numpy as np

from robo_datasets.core.recipe import Term, meanings
from robo_datasets.errors import UnlikeMost


def in_order(path: str, table: np.ndarray, axes: Sequence[str], usual: Sequence[str]) -> np.ndarray:
    """The table with its columns in the order that most episodes have."""
    if tuple(axes) == tuple(usual):
        return table
    if sorted(axes) != sorted(usual) or len(set(axes)) < len(axes):
        raise UnlikeMost(
            f"{path} has the columns {', '.join(axes) or 'without names'}, where most episodes have "
            f"{', '.join(usual)}. Rename them, or convert such files on their own with --include"
        )
    return table[:, [axes.index(name) for name in usual]]


def only_picked(path: str, table: np.ndarray, axes: Sequence[str], terms: Sequence[Term]) -> np.ndarray:
    """The table with zeros in the columns that no term takes.

    An empty cell there is then no fault, and a column of times since 1970 does not make the state float64.
    """
    picked: set[int] = set()
    for term in (term for term in terms if path in meanings(term.name)):
        picks = [axes.index(one) if one in axes else one for one in term.picks]
        try:
            picked.update(Term(term.name, term.part, tuple(picks)).places(table.shape[1]))
        except ValueError:  # the profile's own check says what does not fit
            return table
    if not picked:
        return table
    kept = np.zeros_like(table)
    kept[:, list(picked)] = table[:, list(picked)]
    return kept
