"""What the inputs of a merge have beside their episodes: task tables are joined, and files kept if all agree."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.errors import BadEpisode
from robo_datasets.extras import Extras, extras_of
from robo_datasets.merging.differences import Inputs

_TASK_INDEX = "task_index"


class JoinedTasks:
    """The first table keeps its numbers, and the new texts of the others follow it."""

    def __init__(self, inputs: Inputs) -> None:
        self.table: dict[int, str] = {}
        self.numbers: dict[str, dict[int, int]] = {}  # each task's new number, by input and old number
        self._columns = {key for info in inputs.values() for key, one in info.labels.items() if one.indexes_tasks}
        for name, info in inputs.items():
            own = dict(extras_of(info).tasks())
            self.numbers[name] = self._added(own) if self.table else {number: number for number in own}
            self.table = self.table or own

    def _added(self, own: dict[int, str]) -> dict[int, int]:
        by_text, free = {text: number for number, text in reversed(self.table.items())}, max(self.table) + 1
        for text in own.values():
            if text not in by_text:
                by_text[text], self.table[free], free = free, text, free + 1
        return {number: by_text[text] for number, text in own.items()}

    def __call__(self) -> dict[int, str]:
        return self.table

    def renumbered(self, name: str, episode: Episode) -> Episode:
        numbers, columns, bookkeeping = self.numbers[name], dict(episode.columns), dict(episode.bookkeeping)
        if _TASK_INDEX in bookkeeping:
            bookkeeping[_TASK_INDEX] = np.array([numbers.get(one, -1) for one in bookkeeping[_TASK_INDEX].tolist()])
        for key in self._columns & columns.keys():
            old = columns[key].ravel().tolist()
            if (set(old) - numbers.keys()) & self.table.keys():
                raise BadEpisode(
                    f"{key} holds task indices that its input has no task for, and that would name another input's "
                    "tasks. Add them to its list of tasks, or leave the field out with --drop-fields"
                )
            columns[key] = np.array([numbers.get(one, one) for one in old]).reshape(columns[key].shape)
        return replace(episode, columns=columns, bookkeeping=bookkeeping)


def joined_extras(inputs: Inputs, tasks: JoinedTasks) -> Extras:
    first, *others = (extras_of(info) for info in inputs.values())
    files, description = dict(first.files()), dict(first.description)
    for other in others:
        theirs = other.files() if files else {}
        files = {path: content for path, content in files.items() if theirs.get(path) == content}
        description = {key: value for key, value in description.items() if other.description.get(key) == value}
    # Of the inputs' shapes, one that differs from the result's is kept, so that an export can see a change of size.
    final = {
        label.input_name: (info.fields or {})[key].shape
        for info in inputs.values()
        for key, label in info.labels.items()
    }
    shapes = [item for extras in (first, *others) for item in extras.shapes.items()]
    codecs = Counter(extras.video_codec for extras in (first, *others) if extras.video_codec)
    return Extras(
        video_codec=max(codecs, key=codecs.__getitem__, default=None),
        copies_what_fits=True,
        keeps_splits=all(extras.keeps_splits for extras in (first, *others)),
        tasks=tasks,
        is_task_table_indexed=any(extras.is_task_table_indexed for extras in (first, *others)),
        files=partial(dict, files),
        file_names=tuple(files),
        description=description,
        episodes=sum(extras.episodes for extras in (first, *others)),
        shapes=dict(sorted(shapes, key=lambda item: item[1] != final.get(item[0]))),
    )


def left_out(inputs: Inputs, joined: Extras) -> Iterator[str]:
    for name, info in inputs.items():
        own = [*extras_of(info).file_names, *extras_of(info).description]
        if lost := [one for one in own if one not in (*joined.file_names, *joined.description)]:
            yield f"{name}: {', '.join(lost)} left out: not every input has the same"
