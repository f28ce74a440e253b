"""What is still known of the spaces after a user's function: those of the fields that it leaves as they are."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode
from robo_datasets.core.info import Info
from robo_datasets.core.survey import sampled_episodes
from robo_datasets.core.transform import Bound, Transform, Unchanged
from robo_datasets.errors import BadEpisode, Filtered
from robo_datasets.transforms.spaces.vectors import WORDS, key_of


@dataclass(frozen=True, repr=False, eq=False)
class KeepUnchangedSpaces(Unchanged):
    """Follows `function`, which it tries on a sample of `before`."""

    before: Dataset
    function: Transform

    @cached_property
    def _vectors(self) -> set[str]:
        """The fields on which a way back rests."""
        info = self.before.info
        return {key for name in WORDS if (key := key_of(name, info))} if info.facts.ways_back else set()

    @cached_property
    def _watched(self) -> set[str]:
        return {*self.before.info.facts.spaces, *self._vectors}

    def _tried(self) -> Iterator[tuple[dict[str, set[bytes]], Episode]]:
        """The rows are taken first, since the function may write into its episode's arrays."""
        for episode in sampled_episodes(self.before):
            rows = {key: _rows(episode, key) for key in self._watched}
            with suppress(BadEpisode, Filtered):
                yield from ((rows, result) for result in self.function(episode))

    @cached_property
    def _unchanged(self) -> set[str]:
        """The watched fields that the function leaves as they are, though it may drop or reorder steps."""
        if not (known := self._watched) or not (tried := list(self._tried())):
            return set()
        return {key for key in known if all(set() < _rows(result, key) <= rows[key] for rows, result in tried)}

    def bind(self, info: Info) -> Bound:
        before = self.before.info
        spaces = {key: fact for key, fact in before.facts.spaces.items() if key in self._unchanged}
        ways_back = (before if self._vectors <= self._unchanged else info).facts.ways_back
        return Unchanged(), info.with_facts(spaces=spaces, ways_back=ways_back)


def _rows(episode: Episode, key: str) -> set[bytes]:
    column = episode.columns.get(key)
    if column is None or column.dtype == object:
        return set()
    return {row.tobytes() for row in column.astype(np.float32)}
