"""Transforms that go by an episode's instructions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from robo_datasets.core.captions import TASK, non_blank, repeated_text
from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import TEXT, Field
from robo_datasets.core.info import Info
from robo_datasets.core.transform import Transform, Unchanged
from robo_datasets.errors import Filtered
from robo_datasets.options import InputOptions


@dataclass(frozen=True)
class RequireLanguage(Transform):
    """Leaves out episodes that have no instruction."""

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        if not episode.captions:
            raise Filtered("no language")
        yield episode


def language_filter(options: InputOptions) -> Transform:
    return RequireLanguage() if options.require_language else Unchanged()


@dataclass(frozen=True)
class DefaultTask(Transform):
    """Fills the steps whose instruction is blank, unless the episode has its task elsewhere."""

    text: str

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        tasks = list(episode.columns.get(TASK, repeated_text("", len(episode))))
        if all(task.strip() for task in tasks) or (episode.captions and not non_blank(tasks)):
            yield episode
            return
        episode.warnings.add("task filled with --default-task")
        filled = np.array([task if task.strip() else self.text for task in tasks], object)
        yield replace(episode, columns={**episode.columns, TASK: filled})

    def info_after(self, info: Info) -> Info:
        return replace(info, fields={TASK: Field(TEXT), **info.fields}) if info.fields else info


def warn_if_unlabelled(episode: Episode, *, has_default: bool = False) -> None:
    """`has_default` says that the command takes `--default-task`."""
    if not episode.captions:
        way_out = "--default-task gives one, and " if has_default else ""
        episode.warnings.add(f"no task: {way_out}--require-language leaves such episodes out")
