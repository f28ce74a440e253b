"""Transforms that go by an episode's instructions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from robo_datasets.core.captions import TASK, non_blank, repeated_text
from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import TEXT, Field
from robo_datasets.core.info import Info
from robo_datasets.core.transform import Bound, Edit, Spec, Transform, Unchanged
from robo_datasets.core.wording import NO_TASK, with_task_history
from robo_datasets.errors import Filtered
from robo_datasets.options import InputOptions, require


@dataclass(frozen=True)
class RequireLanguage(Transform):
    """Leaves out episodes that have no instruction, and get none from their marks."""

    def bind(self, info: Info) -> Bound:
        return self, info.with_history(requires_language=True)

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        if not (episode.captions or (episode.by_hand and episode.by_hand.task_of(episode.id))):
            raise Filtered("no language")
        yield episode


def language_filter(options: InputOptions) -> Transform:
    return RequireLanguage() if options.require_language else Unchanged()


@dataclass(frozen=True)
class DefaultTask(Edit):
    """Fills the steps whose instruction is blank, unless the episode has its task elsewhere."""

    text: str

    @classmethod
    def from_options(cls, options: InputOptions) -> Self:
        require(options, "default_task", isinstance(options.default_task, str), "text")
        return cls(str(options.default_task))

    def spec(self) -> Spec:
        return Spec.of_edit(default_task=self.text)

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        tasks = list(episode.columns.get(TASK, repeated_text("", len(episode))))
        if all(task.strip() for task in tasks) or (episode.captions and not non_blank(tasks)):
            yield with_task_history(episode, episode)
            return
        episode.warnings.add("task filled with --default-task")
        filled = np.array([task if task.strip() else self.text for task in tasks], object)
        yield with_task_history(replace(episode, columns={**episode.columns, TASK: filled}), episode)

    def bind(self, info: Info) -> Bound:
        info = info.with_history(task_edits=(*info.history.task_edits, self))
        return self, replace(info, fields=info.fields and {TASK: Field(TEXT), **info.fields})


def warn_if_unlabelled(episode: Episode) -> None:
    if not episode.captions:
        episode.warnings.add(f"{NO_TASK}: --default-task gives one, and --require-language leaves such episodes out")
