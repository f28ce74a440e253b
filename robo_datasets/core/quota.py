"""`--max-per-task`: the first so many episodes of each task, by what the task is after all edits."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from robo_datasets.core.episode import Episode
from robo_datasets.core.transform import Transform

BEYOND_QUOTA = "beyond --max-per-task"
OF_TASK = "of task"  # the subject of a counter whose outcome is the episode's task


class Quota:
    """Counts the recordings of each task. A recording that is cut into parts counts once, for its first part's task."""

    def __init__(self, most: int | None, tasks_held: Iterable[str | None] = ()) -> None:
        self._most, self._taken = most, Counter(tasks_held)

    def admits(self, task: str) -> bool:
        self._taken[task] += 1
        return self._most is None or self._taken[task] <= self._most


@dataclass(frozen=True)
class NoteTask(Transform):
    """Puts the task in the receipt, where `--append` finds it when the recording is gone."""

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        if noted_task(episode.counters) is None:
            episode.counters[OF_TASK, episode.task] = 1
        yield episode


def noted_task(counters: Mapping[tuple[str, str], int]) -> str | None:
    return next((task for subject, task in counters if subject == OF_TASK), None)
