"""The steps of `--cut` and `--marks`. Every dataset has them, and each episode brings its own `HandEdit`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from robo_datasets.core.cutting import MADE_UP, made_up_endings
from robo_datasets.core.episode import SOURCE_INPUT, Episode
from robo_datasets.core.hand_edit import DROPPED_BY_HAND
from robo_datasets.core.parts import Whole
from robo_datasets.core.transform import Spec, Transform, Unchanged
from robo_datasets.errors import Filtered
from robo_datasets.options import MARKED_TASKS_SETTING
from robo_datasets.transforms.tasks import SetTasks

_SUBJECT = "cuts by hand"  # of its counters


@dataclass(frozen=True, repr=False)
class CutByHand(Transform):
    """Comes right after a profile's cut, and leaves alone each part of that which lies in one range.

    It changes no fields and has no spec, so that a first cut converts no other episode again.
    """

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        edit = episode.by_hand
        if not edit or edit.kept is None:
            yield episode
            return
        own = edit.steps_of(episode.id)
        kept = list(filter(None, map(own.shared_with, edit.kept)))
        if left_out := len(episode) - sum(end - start for start, end in kept):
            episode.counters[_SUBJECT, "steps left out"] += left_out
        if kept == [own]:
            yield episode
            return
        episode.counters[_SUBJECT, "episodes cut out"] += len(kept)
        whole, endings = Whole(episode), made_up_endings(episode.bookkeeping)
        for start, end in kept:
            yield _ending_with(whole.range(start - own.start, end - own.start), endings)

    def over(self, episodes: Iterable[Episode]) -> Iterator[Episode]:
        """A part that was dropped by hand needs no warning."""
        is_any_kept = False
        for part in chain.from_iterable(map(self, episodes)):
            is_any_kept = True
            yield part
        if not is_any_kept:
            raise Filtered(DROPPED_BY_HAND)

    def __repr__(self) -> str:
        return ""


def _ending_with(part: Episode, endings: Mapping[str, np.generic]) -> Episode:
    """Each range is a demonstration, as its recording was taken to be. Recorded endings stay where they are."""
    is_last = np.arange(len(part)) == len(part) - 1
    columns = {key: is_last * last for key, last in endings.items()}
    notes = {MADE_UP + key: column for key, column in columns.items()}
    return replace(part, columns={**part.columns, **columns}, bookkeeping={**part.bookkeeping, **notes})


@dataclass(frozen=True, repr=False)
class MarkedTasks(SetTasks):
    """Gives each episode the task that its marks have for it."""

    @property
    def _flag(self) -> str:
        return "--marks"

    def spec(self) -> Spec:
        return Spec(settings={MARKED_TASKS_SETTING: True})

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        """In a merge, a wording keeps the name that it has in its input, by which other edits of tasks know it."""
        own_id = episode.id.removeprefix(f"{episode.metadata.get(SOURCE_INPUT)}/")
        for edited in super().__call__(replace(episode, id=own_id)):
            yield replace(edited, id=episode.id)

    def _task_for(self, episode: Episode) -> str | None:
        return episode.by_hand.task_of(episode.id) if episode.by_hand else None

    def __repr__(self) -> str:
        return "the tasks of the marks"


@dataclass(frozen=True, repr=False)
class NoMarkedTasks(Unchanged):
    """Marks the place of `MarkedTasks`, which a job also inserts if only its output has had tasks from marks."""
