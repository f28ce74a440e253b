"""The order of an epoch, which depends on nothing but the data and the arguments of `batches`.

Runs of neighbouring steps are shuffled over the whole dataset, and each rank takes its stretch of them. That is cut
into *windows* of a few batches. Within one, the steps of a run are dealt to different batches, so a batch draws on as
many runs as it has samples.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from robo_datasets.errors import ConversionError

_USUAL_RUN, _LONGEST_RUN = 4, 8  # the first is the distance of keyframes in our own exports
_MOST_BATCHES = 32  # in a window


class Runs(NamedTuple):
    places: np.ndarray  # of each one's first step
    lengths: np.ndarray


class Run(NamedTuple):
    place: int
    slots: list[tuple[int, int]]  # each step's batch, and its row in that


class Window(NamedTuple):
    places: dict[int, np.ndarray]  # of each batch that is wanted, by its number
    runs: list[Run]


def runs_of(group_starts: np.ndarray, longest: int) -> Runs:
    """A run begins with each group, and again after `longest` steps of one."""
    places = np.arange(len(group_starts), dtype=np.min_scalar_type(-len(group_starts) - 1))
    in_group = places - np.maximum.accumulate(np.where(group_starts, places, 0))
    firsts = places[in_group % longest == 0]
    return Runs(firsts, np.diff(firsts, append=len(places)).astype(np.uint8))


class Order:
    """The order of one rank's batches. `fitting` says how many batches a window may have in memory."""

    def __init__(
        self,
        runs: Callable[[int, np.random.Generator], Runs],
        samples: int,
        size: int,
        fitting: int,
        *,
        seed: int,
        rank: int,
        world: int,
        drop_last: bool,
    ) -> None:
        if rank >= world:
            raise ConversionError(f"rank is {rank}, and ranks count from 0 to {world - 1} in a world of {world}")
        self._seed = (seed, rank)
        first, self._sizes = _share(samples, size, rank, world, drop_last=drop_last)
        self._bounds = first + np.append(0, np.cumsum(self._sizes))  # of each batch, among the shuffled steps
        room = min(max(fitting, _USUAL_RUN), _MOST_BATCHES, len(self))
        generator = np.random.default_rng(seed)
        found = runs(min(room, _LONGEST_RUN), generator)
        shuffled = generator.permutation(len(found.places))
        self._places, self._lengths = found.places[shuffled], found.lengths[shuffled]
        self._ends = np.cumsum(self._lengths, dtype=np.int64)
        self._windows = _window_bounds(len(self), room, int(self._lengths.max()))

    def __len__(self) -> int:
        return len(self._sizes)

    @property
    def largest_window(self) -> int:
        return int(np.diff(self._windows).max())

    def windows(self, start: int) -> Iterator[Window]:
        """The windows from the batch `start` on."""
        for number, batches in enumerate(starmap(range, pairwise(self._windows))):
            if batches.stop > start:
                window = self._dealt(batches, np.random.default_rng([*self._seed, number]))
                yield window._replace(places={one: places for one, places in window.places.items() if one >= start})

    def _dealt(self, batches: range, generator: np.random.Generator) -> Window:
        """Deals a window's steps in rounds, each of which gives every batch one more sample."""
        places: dict[int, list[int]] = {batch: [] for batch in batches}
        runs, waiting = [], list[int]()
        for steps in self._between(int(self._bounds[batches.start]), int(self._bounds[batches.stop])):
            slots: list[tuple[int, int]] = []
            for place in steps:
                if not waiting:
                    waiting = [batch for batch in batches if len(places[batch]) < self._sizes[batch]]
                    generator.shuffle(waiting)
                    waiting.sort(key=dict(slots).__contains__, reverse=True)  # this run's batches get theirs last
                batch = waiting.pop()
                slots.append((batch, len(places[batch])))
                places[batch].append(place)
            runs.append(Run(steps.start, slots))
        return Window({batch: np.array(own) for batch, own in places.items()}, runs)

    def _between(self, start: int, stop: int) -> Iterator[range]:
        """The places of a stretch of the shuffled steps, run by run."""
        chosen = slice(self._ends.searchsorted(start, "right"), self._ends.searchsorted(stop) + 1)
        columns = (one[chosen].tolist() for one in (self._places, self._lengths, self._ends))
        for place, length, end in zip(*columns, strict=True):
            yield range(place + max(0, start - (end - length)), place + length - max(0, end - stop))


def _window_bounds(batches: int, room: int, longest_run: int) -> list[int]:
    """A window needs a batch for each step of a run. The first has no more, so that training begins soon."""
    if longest_run == 1:
        return list(range(batches + 1))
    rest = batches - longest_run
    count = min(-(-rest // room), rest // longest_run)
    return [0, *(longest_run + rest * number // count for number in range(count)), batches]


def _share(samples: int, size: int, rank: int, world: int, *, drop_last: bool) -> tuple[int, np.ndarray]:
    """Where a rank's stretch begins, and the sizes of its batches. A rank with a batch less would stall the others."""
    if drop_last:
        if not (count := samples // (size * world)):
            raise ConversionError(
                f"{samples:,} samples do not fill {world:,} x {size:,}, and drop_last leaves no batch"
            )
        return rank * count * size, np.full(count, size)
    first, end = (samples * one // world for one in (rank, rank + 1))
    count = -(-samples // (size * world))
    if samples // world < count:
        raise ConversionError(
            f"{samples:,} samples cannot give {world:,} ranks equally many batches of {size:,}; pass drop_last=True"
        )
    sizes = np.full(count, size)
    sizes[-1] = end - first - size * (count - 1)
    if not sizes[-1]:
        sizes[-2:] = size - size // 2, size // 2
    return first, sizes
