"""The task table, and the columns that hold its numbers.

A LeRobot input's tasks keep their numbers. Where one cannot, as when two tables are joined, its columns are mended.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from robo_datasets.core.captions import LISTED_TASKS, TASK
from robo_datasets.core.episode import Episode
from robo_datasets.exporter.lerobot.numbering import Runs
from robo_datasets.jobs.target import Written

TASK_INDEX = "task_index"


class Reference(NamedTuple):
    """What a step says in a column of task numbers."""

    number: int | None  # in the input's table
    text: str | None  # None for a number that the table lacks, which stays as it is
    is_edited: bool = False  # the input's table has another text for that number


def references(episode: Episode, columns: Iterable[str], table: Mapping[int, str]) -> dict[str, list[Reference]]:
    """Each step's reference, by LeRobot's column names. A column that repeats the task follows an edit of the task."""
    known = episode.bookkeeping.get(TASK_INDEX)
    numbers = [None] * len(episode) if known is None else [one if one in table else None for one in known.tolist()]
    tasks = [
        Reference(number, text, number is not None and table[number] != text)
        for number, text in zip(numbers, episode.columns["task"], strict=True)
    ]
    found = {TASK_INDEX: tasks}
    for key in columns:
        values = zip(episode.columns[key].ravel().tolist(), tasks, strict=True)
        found[key] = [task if value == task.number else Reference(value, table.get(value)) for value, task in values]
    return found


def as_facts(found: Mapping[str, list[Reference]]) -> dict[str, list[list[Any]]]:
    return {key: [[*one, len(list(run))] for one, run in groupby(steps)] for key, steps in found.items()}


def task_runs(episode: Episode) -> list[list[Any]]:
    return [[task, len(list(run))] for task, run in groupby(episode.columns[TASK])]


def corrected_references(written: Written, recorded: Sequence[str], tasks: Sequence[str]) -> dict[str, list[Reference]]:
    """An episode's stored references, once its steps have the new `tasks`. `recorded` has each step's original task."""
    steps = {key: [one for one, count in runs for _ in range(count)] for key, runs in _runs(written).items()}
    new = [
        Reference(old.number, text, old.number is not None and text != first)
        for old, first, text in zip(steps[TASK_INDEX], recorded, tasks, strict=True)
    ]
    return {
        key: [now if own == old else own for own, old, now in zip(column, steps[TASK_INDEX], new, strict=True)]
        for key, column in steps.items()
    }


def _runs(episode: Written) -> dict[str, list[tuple[Reference, int]]]:
    if "references" not in episode.facts:
        return {TASK_INDEX: [(Reference(None, text), steps) for text, steps in episode.facts["tasks"]]}
    return {
        key: [(Reference(*one), steps) for *one, steps in runs] for key, runs in episode.facts["references"].items()
    }


class TaskTable:
    """The output's task table. `inherited` is the input's table.

    Without `keeps_unused`, a task that no episode has is left out: it may be that of an excluded episode, or a text
    that was corrected.
    """

    def __init__(self, episodes: Sequence[Written], inherited: Mapping[int, str], *, keeps_unused: bool) -> None:
        used = list(dict.fromkeys(one for each in episodes for runs in _runs(each).values() for one, _ in runs))
        listed = dict.fromkeys(text for each in episodes for text in each.facts.get(LISTED_TASKS, ()))
        wanted = {number: text for number, text in inherited.items() if keeps_unused or text in listed}
        by_number = self._keep_numbers(used, wanted)
        # The number of a task that has gone is not left empty.
        edited = {one.number for one in used if one.number is not None and one.is_edited}
        gone = sorted((edited | inherited.keys()) - by_number.keys())
        size = max(by_number, default=-1) + 1
        kept = sorted(set(range(size)) - set(gone))
        self.texts = [by_number.get(number, "") for number in kept]
        self.unused_numbers = len(kept) - len(by_number)
        self._numbers = {(old, by_number[old]): new for new, old in enumerate(kept) if old in by_number}
        self._by_text = {text: new for (_, text), new in reversed(self._numbers.items())}
        for text in (*(one.text for one in used if one.text is not None), *listed):
            if self._by_text.setdefault(text, len(self.texts)) == len(self.texts):
                self.texts.append(text)

    @staticmethod
    def _keep_numbers(used: list[Reference], inherited: Mapping[int, str]) -> dict[int, str]:
        """Earlier episodes come first, and an edited text takes the old one's number if nothing else has it."""
        by_number: dict[int, str] = {}
        claims = [
            (one.number, one.text, one.is_edited) for one in used if one.number is not None and one.text is not None
        ]
        for number, text, is_edited in claims:
            if not is_edited:
                by_number.setdefault(number, text)
        edited = {number for number, _, is_edited in claims if is_edited}
        by_number = {number: text for number, text in inherited.items() if number not in edited} | by_number
        texts = set(by_number.values())
        for number, text, is_edited in claims:
            if is_edited and number not in by_number and text not in texts:
                by_number[number] = text
                texts.add(text)
        return by_number

    def columns(self, episode: Written) -> Iterator[tuple[str, Runs]]:
        for key, runs in _runs(episode).items():
            yield key, tuple((self._number(one), steps) for one, steps in runs)

    def _number(self, reference: Reference) -> int:
        number, text, _ = reference
        if text is None:
            assert number is not None
            return number
        return self._by_text[text] if number is None else self._numbers.get((number, text), self._by_text[text])
