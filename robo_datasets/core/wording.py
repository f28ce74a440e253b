"""An episode's *wording*: an episode of only its instructions.

Receipts keep it, so that a task can be corrected without the recording, and without encoding anything.
"""

import json
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from robo_datasets.core.captions import is_embedding, is_language
from robo_datasets.core.episode import SOURCE_INPUT, Episode, TaskHistory
from robo_datasets.core.transform import MATCHES

TASK_FLAGS = ("--task", "--tasks", "--marks")  # the subjects of the counters of task edits
PATH_ENTRY, TEXT_ENTRY = "path ", "text "  # before an entry of `--tasks`, in the counters of `MATCHES`
NO_TASK = "no task"  # begins each warning about an episode that lacks one
NAMESAKE = "namesake"  # in the metadata of a wording whose name has since been given to another episode
_STEP = "step"  # a column that gives a wording its length, whatever else it has


def _is_text(value: object) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and all(isinstance(one, str) for one in value))


def new_wording(name: str, path: str, steps: int, columns: dict[str, np.ndarray], metadata: dict[str, Any]) -> Episode:
    return Episode(name, path, columns | {_STEP: np.zeros(steps, bool)}, {}, metadata)


def wording_of(episode: Episode) -> Episode:
    """The episode's instructions alone. A language embedding keeps only its name, to show that it is still there."""
    columns = {key: column for key, column in episode.columns.items() if is_language(key)}
    columns |= {key: np.zeros(len(episode), bool) for key in episode.columns if is_embedding(key)}
    metadata = {
        name: value
        for name, value in episode.metadata.items()
        if (is_language(name) or name == SOURCE_INPUT) and _is_text(value)
    }
    return new_wording(episode.id, episode.source, len(episode), columns, metadata)


def recorded_wording(episode: Episode) -> Episode:
    """The episode's wording before the flags that edit tasks."""
    return episode.task_history.recorded if episode.task_history else wording_of(episode)


def with_task_history(edited: Episode, before: Episode) -> Episode:
    return replace(edited, task_history=TaskHistory(recorded_wording(before), wording_of(edited)))


def wording_to_json(wording: Episode) -> str:
    """A text that is equal for equal wordings. Each column is stored as its runs of equal steps."""
    columns = {
        key: [column.dtype.name, [[value, len(list(run))] for value, run in groupby(column.tolist())]]
        for key, column in wording.columns.items()
        if key != _STEP
    }
    return json.dumps([wording.id, wording.source, len(wording), columns, dict(wording.metadata)], sort_keys=True)


def wording_from_json(text: str) -> Episode:
    name, path, steps, stored, metadata = json.loads(text)
    columns = {
        key: np.repeat(np.array([value for value, _ in runs], dtype), [count for _, count in runs], axis=0)
        for key, (dtype, runs) in stored.items()
    }
    return new_wording(name, path, steps, columns, metadata)


def counts_task_edits(counter: tuple[str, str]) -> bool:
    subject, outcome = counter
    return subject in TASK_FLAGS or (subject == MATCHES and outcome.startswith((PATH_ENTRY, TEXT_ENTRY)))
