"""Makes the parts of an episode, whether a profile, a list of ranges or a user's function has divided it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from robo_datasets.core.captions import captions_of, holds_texts, is_language, language_columns
from robo_datasets.core.episode import Episode, TaskHistory
from robo_datasets.core.fields import Field
from robo_datasets.core.hand_edit import PART_ENDING

SOURCE_STEPS = "episode_metadata/source_steps"
RANGE_METADATA = {SOURCE_STEPS: Field("int64", (2,), doc="Its steps in the source, without the end.")}


def id_of_whole(name: str) -> str:
    """The id of the episode that a part was cut from. Any other id stays as it is."""
    return PART_ENDING.sub("", name)


def own_metadata(episode: Episode) -> dict[str, Any]:
    """The metadata without the `source_steps` of a cut by hand, which must add no field to a dataset."""
    is_cut = episode.by_hand is not None and bool(episode.by_hand.cut)
    return {name: one for name, one in episode.metadata.items() if not (is_cut and name == "source_steps")}


class Whole:
    """An episode that is being divided. It is looked through once, however many parts it has."""

    def __init__(self, episode: Episode) -> None:
        self._episode = episode

    def range(self, start: int, stop: int) -> Episode:
        """The part with these steps. If the whole is a part itself, `source_steps` count in the first recording."""
        whole = self._episode
        first, end = whole.metadata.get("source_steps", (0, len(whole)))
        steps = np.array([start, stop]) + (first if end - first == len(whole) else 0)
        return self._named(whole[start:stop], f"{start}-{stop}", source_steps=steps)

    def numbered(self, part: Episode, number: int) -> Episode:
        """Names one of the several episodes that a user's function has made of the whole."""
        earlier = self._episode.metadata.get("source_part")
        return self._named(part, f"part_{number}", source_part=f"{earlier}_{number}" if earlier else str(number))

    def _named(self, part: Episode, name: str, **origin: Any) -> Episode:
        return replace(self.with_own_captions(part), id=f"{self._episode.id}:{name}").with_metadata(**origin)

    def with_own_captions(self, part: Episode) -> Episode:
        """If the part lacks one of the whole's tasks, its metadata loses the instructions that its steps lack."""
        if len(part) == len(self._episode) or not language_columns(part.columns):
            return part
        own = _texts_of_steps(part)
        if self._tasks_of_steps <= own:
            return part
        metadata, task = dict(part.metadata), next(iter(captions_of(part.columns, {})), "")
        for name, value in _wordings_in(part):
            if isinstance(value, list):
                metadata[name] = [text for text in value if text in own or text not in self._wordings]
            elif value not in own and value in self._wordings:
                metadata[name] = task
        history = part.task_history
        if history and self._histories:
            history = TaskHistory(*map(Whole.with_own_captions, self._histories, history))
        return replace(part, metadata=metadata, task_history=history)

    @cached_property
    def _tasks_of_steps(self) -> set[str]:
        return _texts_of_steps(self._episode).intersection(self._episode.captions)

    @cached_property
    def _wordings(self) -> set[str]:
        lists = ([value] if isinstance(value, str) else value for _, value in _wordings_in(self._episode))
        return {text for one in lists for text in one}

    @cached_property
    def _histories(self) -> list["Whole"]:
        return list(map(Whole, self._episode.task_history or ()))


def _wordings_in(episode: Episode) -> Iterator[tuple[str, str | list[str]]]:
    return ((name, one) for name, one in episode.metadata.items() if is_language(name) and isinstance(one, str | list))


def _texts_of_steps(episode: Episode) -> set[str]:
    """The texts of every column, since a profile may take the task from a column of any name."""
    columns: Iterable[np.ndarray] = (*filter(holds_texts, episode.columns.values()), *language_columns(episode.columns))
    return {text for column in columns for text in column.tolist()}
