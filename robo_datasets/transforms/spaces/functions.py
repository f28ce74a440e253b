"""What is still known of the spaces after a user's function: those of the fields that it leaves as they are."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode
from robo_datasets.core.info import Info
from robo_datasets.core.survey import sample
from robo_datasets.core.transform import Bound, Diagnostics, Transform, Unchanged
from robo_datasets.errors import BadEpisode, Filtered
from robo_datasets.transforms.spaces.robot_file import ROBOT_FILE
from robo_datasets.transforms.spaces.vectors import WORDS, key_of


@dataclass(frozen=True, repr=False)
class _NoWayBack(Unchanged):
    function: str

    def diagnostics(self) -> Diagnostics:
        return Diagnostics(
            warnings=[f"{self.function} changes the state or the action, so no {ROBOT_FILE} can convert them back"]
        )


@dataclass(frozen=True, repr=False, eq=False)
class KeepUnchangedSpaces(Unchanged):
    """Follows `function`, which it tries on a sample of `before`."""

    before: Dataset
    function: Transform

    def _tried(self) -> Iterator[tuple[dict[str, set[bytes]], Episode]]:
        """The rows are taken first, since the function may write into its episode's arrays."""
        for episode in (reading.value for reading in sample(self.before) if reading.value is not None):
            rows = {key: _rows(episode, key) for key in self.before.info.facts.spaces}
            with suppress(BadEpisode, Filtered):
                yield from ((rows, result) for result in self.function(episode))

    @cached_property
    def _unchanged(self) -> set[str]:
        """A function may choose among the steps."""
        if not (known := self.before.info.facts.spaces) or not (tried := list(self._tried())):
            return set()
        return {key for key in known if all(set() < _rows(result, key) <= rows[key] for rows, result in tried)}

    def bind(self, info: Info) -> Bound:
        before = self.before.info
        spaces = {key: fact for key, fact in before.facts.spaces.items() if key in self._unchanged}
        if any(key_of(name, before) in before.facts.spaces.keys() - spaces.keys() for name in WORDS):
            return _NoWayBack(repr(self.function)) if before.facts.ways_back else Unchanged(), info.with_facts(
                spaces=spaces
            )
        return Unchanged(), info.with_facts(spaces=spaces, ways_back=before.facts.ways_back)


def _rows(episode: Episode, key: str) -> set[bytes]:
    column = episode.columns.get(key)
    if column is None or column.dtype == object:
        return set()
    return {row.tobytes() for row in column.astype(np.float32)}
