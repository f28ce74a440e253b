"""A training sample for each step: a history of observations, and a chunk of actions."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from robo_datasets.core.fields import TEXT, Fields
from robo_datasets.errors import ConversionError
from robo_datasets.jobs.summary import counted
from robo_datasets.loader.batches import Batch, Batched
from robo_datasets.loader.measuring import no_rotation
from robo_datasets.loader.order import Runs, runs_of
from robo_datasets.loader.packs import STEP_TASK
from robo_datasets.loader.relative import Relative
from robo_datasets.loader.roles import (
    ACTION_IS_PAD,
    EPISODE,
    MASK,
    OBSERVATION_IS_PAD,
    STEP,
    TASK,
    is_observation,
    key_in_sample,
)
from robo_datasets.loader.statistics import Statistics
from robo_datasets.loader.steps import ACTIONS, OTHERS, Room, Steps


class Samples(Batched):
    """What `Dataset.samples` gives. It has a length and an index, so PyTorch's `DataLoader` takes it as it is."""

    def __init__(
        self,
        steps: Steps,
        horizon: int | None,
        history: int | None,
        relative: Relative | None,
        statistics: Statistics | Callable[[], Statistics],
    ) -> None:
        """Statistics that nothing is normalised by are worked out only if they are asked for."""
        self.horizon, self.history = horizon, history
        self._steps, self._relative, self._length = steps, relative, len(steps)
        self._statistics: Statistics | Callable[[], Statistics] | None = statistics
        self._cameras = {key_in_sample(key): one for key, one in steps.fields.items() if one.is_camera}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | ({} if isinstance(self._statistics, Statistics) else {"_statistics": None})

    @property
    def statistics(self) -> Statistics:
        """Those that it was given, or else those of its dataset's training episodes."""
        if self._statistics is None:
            raise ConversionError("these samples were sent to another process; ask for their statistics before that")
        if not isinstance(self._statistics, Statistics):
            self._statistics = self._statistics()
        return self._statistics

    @cached_property
    def fields(self) -> Fields:
        """The `shape` and `dtype` of one step, and `is_camera`, by each field's key in a sample."""
        numbers, fields = self._numbers(np.zeros(1, int)), {}
        for key, one in ((key_in_sample(key), one) for key, one in self._steps.fields.items()):
            is_numbers = isinstance(numbers.get(key), np.ndarray)
            fields[key] = replace(one, dtype=numbers[key].dtype.name) if is_numbers else one
        return fields

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        how = f"horizon={self.horizon}, history={self.history}"
        lines = [f"{counted(len(self), 'sample')} of {counted(len(self._steps.numbers), 'episode')} ({how})"]
        return "\n".join([*lines, *(f"  {key}: {one}" for key, one in self.fields.items())])

    def _place_of(self, number: int) -> int:
        return number

    def _runs(self, longest: int, generator: np.random.Generator) -> Runs:
        return runs_of(self._steps.group_starts(), longest)

    def _numbers(self, places: np.ndarray) -> Batch:
        episodes, steps = self._steps.find(places)
        ahead = steps[:, None] + np.arange(self.horizon or 1)
        behind = steps[:, None] + np.arange(1 - (self.history or 1), 1)
        last = self._steps.lengths[episodes, None] - 1
        actions = self._steps.rows(ACTIONS, episodes, np.minimum(ahead, last))
        others = self._steps.rows(OTHERS, episodes, np.maximum(behind, 0))
        now = others[:, -1]

        series = {key: actions[key] if self.horizon else actions[key][:, 0] for key in actions.dtype.names or ()}
        texts = {TASK: now[STEP_TASK]}
        for key in others.dtype.names or ():
            if key != STEP_TASK and self._steps.fields[key].dtype == TEXT:
                texts[key_in_sample(key)] = now[key]
            elif key != STEP_TASK:
                series[key] = others[key] if self.history and is_observation(key) else now[key]
        if relative := self._relative:
            series[relative.action_key] = self._relative_chunks(
                series[relative.action_key], now[relative.state_key], episodes
            )

        batch: Batch = {key_in_sample(key): self._finished(key, values, episodes) for key, values in series.items()}
        batch |= self._masks(episodes) | self._texts(texts, episodes)
        batch |= {EPISODE: self._steps.numbers[episodes], STEP: steps}
        batch |= {ACTION_IS_PAD: ahead > last} if self.horizon else {}
        return batch | ({OBSERVATION_IS_PAD: behind < 0} if self.history else {})

    def _relative_chunks(self, chunks: np.ndarray, states: np.ndarray, episodes: np.ndarray) -> np.ndarray:
        assert self._relative
        try:
            return self._relative.from_actions(chunks, states).astype(np.result_type(chunks.dtype, np.float32))
        except ValueError as error:
            if len(episodes) == 1:
                raise no_rotation(self._steps, episodes[0], error) from None
        rows = (slice(row, row + 1) for row in range(len(episodes)))  # one by one, to find which it is
        return np.concatenate([self._relative_chunks(chunks[row], states[row], episodes[row]) for row in rows])

    def _finished(self, key: str, values: np.ndarray, episodes: np.ndarray) -> np.ndarray:
        statistics = self._statistics
        if not (isinstance(statistics, Statistics) and statistics.method and key in statistics.fields):
            return values.copy()
        normalised = statistics.normalize(key, values)
        if key in self._steps.having:
            normalised[~self._steps.having[key][episodes]] = 0
        return normalised

    def _masks(self, episodes: np.ndarray) -> Batch:
        """For the fields that some episodes lack: one flag for a camera, and one for each value of a series."""
        masks = {}
        for key, having in self._steps.having.items():
            if (field := self._steps.fields[key]).dtype != TEXT:
                mask = np.zeros((len(episodes), *(() if field.is_camera else field.shape)), bool)
                mask[having[episodes]] = True
                masks[key_in_sample(key) + MASK] = mask
        return masks

    def _texts(self, codes: dict[str, np.ndarray], episodes: np.ndarray) -> dict[str, list[Any]]:
        texts = list(map(self._steps.texts, episodes.tolist()))
        return {key: list(map(_decoded, texts, each.tolist())) for key, each in codes.items()}

    def _frames(self, place: int, count: int, room: Room) -> Iterator[tuple[str, int, np.ndarray]]:
        episode, step = map(int, self._steps.find(place))
        oldest = step + 1 - (self.history or 1)
        steps = range(max(oldest, 0), step + count)
        for key, own, pixels in self._steps.frames(episode, steps, lambda key, at: room(key_in_sample(key), at - step)):
            for shown in range(oldest if own == 0 else own, own + 1):  # the first stands in for those before it
                yield key_in_sample(key), shown - step, pixels


def _decoded(texts: np.ndarray, code: int | list[Any]) -> Any:
    return texts[code] if isinstance(code, int) else [_decoded(texts, one) for one in code]
