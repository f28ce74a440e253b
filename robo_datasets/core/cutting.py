"""Where one recording holds several episodes: a profile's `episodes`, and the steps that each part has."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from robo_datasets.core.recipe import Recipe, Term

# In the bookkeeping, before the key of a column that a reader has made up, and that marks only the last step.
MADE_UP = "made_up/"
_PART, _IS_CUT_SHORT = "part", "part_is_cut_short"  # in the bookkeeping too
_BETWEEN = -1
_TIME_LIMIT = re.compile(r"time_?out|timed_out|truncat|time_?limit", re.IGNORECASE)


class Way(StrEnum):
    WHILE = "while"  # each run of steps in which the recipe is not zero
    ENDS = "ends"  # up to each step in which any value of the recipe is not zero
    TASK = "task"  # each run of steps that have one task
    VALUE = "value"  # each run of steps in which the recipe stays the same, as an episode's number does
    RECORDING = "recording"  # all of it, whatever its end flags say


@dataclass(frozen=True)
class Cutting:
    way: Way
    recipe: Recipe = ()


class Part(NamedTuple):
    """The steps from `start` up to `stop`. One that is cut short has run out of time, or lacks its end flag."""

    start: int
    stop: int
    is_cut_short: bool = False


def values_of(term: Term, columns: Mapping[str, np.ndarray], length: int) -> np.ndarray:
    """The term's values, with a row for each step. Raises ValueError if one is NaN."""
    values = term.numbers(columns, length)
    if np.isnan(values).any():
        row = np.isnan(values).any(axis=1).argmax()
        raise ValueError(
            f"{next(term.leaves()).name} holds NaN in row {row}, so it cannot tell which episode that row belongs to"
        )
    return values


def is_time_limit(term: Term) -> bool:
    """Whether its name marks a time limit, as D4RL's `timeouts` and Gymnasium's `truncated` do."""
    return any(_TIME_LIMIT.search(str(name)) for leaf in term.leaves() for name in (leaf.name, *leaf.picks))


def runs_of(mask: np.ndarray) -> list[Part]:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(map(Part, edges[::2], edges[1::2]))


def parts_up_to(ends: np.ndarray, goals: np.ndarray) -> list[Part]:
    """A part up to each end, and one of any steps after the last. The mask `goals` omits the ends by time limit."""
    stops = sorted({*(np.flatnonzero(ends) + 1).tolist(), len(ends)})
    return [Part(start, stop, not goals[stop - 1]) for start, stop in zip([0, *stops], stops, strict=False)]


def parts_by_task(tasks: np.ndarray) -> list[Part]:
    """A part for each run of steps that share a task. Steps whose task is blank are left out."""
    return [part for part in runs_of_equals(tasks) if tasks[part.start].strip()]


def runs_of_equals(*columns: np.ndarray) -> list[Part]:
    """The steps from one change of any value to the next."""
    differing = (one[1:] != one[:-1] for one in (column.reshape(len(column), -1) for column in columns))
    changes = (np.flatnonzero(np.hstack(list(differing)).any(axis=1)) + 1).tolist()
    return list(map(Part, [0, *changes], [*changes, len(columns[0])]))


def as_bookkeeping(parts: Sequence[Part], steps: int) -> dict[str, np.ndarray]:
    """Notes the parts that a reader has found itself, because it knows more than the steps show."""
    numbers, is_cut_short = np.full(steps, _BETWEEN), np.zeros(steps, bool)
    for number, part in enumerate(parts):
        numbers[part.start : part.stop], is_cut_short[part.start : part.stop] = number, part.is_cut_short
    return {_PART: numbers, _IS_CUT_SHORT: is_cut_short}


def parts_noted_in(bookkeeping: Mapping[str, np.ndarray]) -> list[Part] | None:
    """The parts that `as_bookkeeping` noted, or None if the reader did not look for any."""
    if _PART not in bookkeeping:
        return None
    runs = (part for part in runs_of_equals(bookkeeping[_PART]) if bookkeeping[_PART][part.start] != _BETWEEN)
    return [part._replace(is_cut_short=bool(bookkeeping[_IS_CUT_SHORT][part.start])) for part in runs]


def made_up_endings(bookkeeping: Mapping[str, np.ndarray]) -> dict[str, np.generic]:
    """The last value of each column that only marks a demonstration's end."""
    return {key.removeprefix(MADE_UP): one[-1] for key, one in bookkeeping.items() if key.startswith(MADE_UP)}


def without_notes(bookkeeping: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The bookkeeping without the notes on where and how to cut, which the parts no longer need."""
    return {key: one for key, one in bookkeeping.items() if not key.startswith((_PART, MADE_UP))}
