"""What samples and mixtures share: one sample by its number, and an epoch of batches that threads decode."""

import operator
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from threading import get_ident
from typing import Any, Self

import numpy as np

from robo_datasets.core.fields import Fields
from robo_datasets.errors import ConversionError
from robo_datasets.jobs.workers import usable_cores
from robo_datasets.loader.memory import Layout, Recycler, bytes_of
from robo_datasets.loader.order import Order, Run, Runs, Window
from robo_datasets.loader.steps import Room

Batch = dict[str, Any]
_SAMPLES_A_TASK = 16
_WINDOWS_AT_ONCE = 2  # one is used while the next is decoded
_HELD_BY_CALLER = 2  # batches


class Batched(ABC):
    """Samples that are addressed by *places*: numbers that follow each other where the steps of an episode do.

    Attributes:
        horizon: How many actions a sample has; None for one, without that axis.
        history: How many observations a sample has; None for one, without that axis.
    """

    horizon: int | None
    history: int | None
    _cameras: Fields
    _memory: Recycler | None = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _place_of(self, number: int) -> int: ...

    @abstractmethod
    def _runs(self, longest: int, generator: np.random.Generator) -> Runs:
        """All of an epoch's places, in runs that are cheap to decode together."""

    @abstractmethod
    def _numbers(self, places: np.ndarray) -> Batch:
        """The batch of these places, but for its pictures."""

    @abstractmethod
    def _frames(self, place: int, count: int, room: Room) -> Iterator[tuple[str, int, np.ndarray]]:
        """The pictures that a run needs, each with its key and its distance from `place`, as `room` takes them."""

    def __getitem__(self, number: int) -> dict[str, Any]:
        if isinstance(number, slice):
            raise TypeError("samples take one number; slice the dataset, as in data[:40].samples()")
        number, length = operator.index(number), len(self)
        if not -length <= number < length:
            raise IndexError(f"there are {length:,} samples, and so none at {number:,}")
        place = self._place_of(number % length)
        sample = {key: values[0] for key, values in self._numbers(np.array([place])).items()}
        if self.history:
            pictures = {key: np.empty(*one) for key, one in self._layout().items()}
            self._fill(place, [pictures])
            return sample | pictures
        found = {
            key: np.require(pixels, requirements=["C", "W"]) for key, _, pixels in self._frames(place, 1, _no_room)
        }
        for key, one in self._cameras.items():
            sample[key] = found[key] if key in found else np.zeros(one.shape, one.dtype)
        return sample

    def batches(
        self,
        size: int,
        *,
        seed: int = 0,
        rank: int = 0,
        world: int = 1,
        start: int = 0,
        drop_last: bool = False,
        workers: int | None = None,
        buffer_mb: int = 512,
    ) -> "Epoch":
        """One shuffled epoch, as dictionaries of arrays with a first axis of `size`. Texts are lists.

        Args:
            seed: Give each epoch its own, and all ranks the same.
            rank: This process, of `world` that share the epoch. Each gets equally many batches.
            start: The number of the first batch, to resume an epoch that had the same other arguments.
            drop_last: Leaves out the samples that do not fill a last batch on every rank.
            workers: Threads that decode; by default one for each core. The batches do not depend on it.
            buffer_mb: For the batches that are being filled. More of them spread neighbouring frames further apart.
        """
        for name, value, least in (
            ("size", size, 1),
            ("seed", seed, 0),
            ("world", world, 1),
            ("rank", rank, 0),
            ("start", start, 0),
            ("workers", 1 if workers is None else workers, 1),
            ("buffer_mb", buffer_mb, 1),
        ):
            require_count(name, value, least)
        layout = self._layout(min(size, len(self)))
        fitting = (buffer_mb << 20) // _WINDOWS_AT_ONCE // max(1, bytes_of(layout))
        order = Order(self._runs, len(self), size, fitting, seed=seed, rank=rank, world=world, drop_last=drop_last)
        if start > len(order):
            raise ConversionError(f"start is {start:,}, and an epoch has {len(order):,} batches; begin the next at 0")
        in_use = _WINDOWS_AT_ONCE * order.largest_window + _HELD_BY_CALLER
        if not self._memory or (self._memory.layout, self._memory.most) != (layout, in_use):
            self._memory = Recycler(layout, in_use)
        return Epoch(self._decoded(order.windows(start), self._memory, workers or usable_cores()), len(order) - start)

    def _layout(self, *leading: int) -> Layout:
        axes = (*leading, self.history) if self.history else leading
        return {key: ((*axes, *one.shape), one.dtype) for key, one in self._cameras.items()}

    def _fill(self, place: int, samples: list[Mapping[str, np.ndarray] | None]) -> None:
        """Writes the pictures of a run into its samples, other than those that are None. Each is decoded once."""
        targets: dict[tuple[str, int], list[np.ndarray]] = {}  # by the camera, and the distance from `place`
        for distance, sample in enumerate(samples):
            for key, pictures in sample.items() if sample else ():
                for age, picture in enumerate(pictures[::-1] if self.history else [pictures]):
                    targets.setdefault((key, distance - age), []).append(picture)
        for key, distance, pixels in self._frames(place, len(samples), lambda *at: targets.get(at, [None])[0]):
            for picture in targets.pop((key, distance), ()):
                if picture is not pixels:
                    picture[...] = pixels
        for picture in chain.from_iterable(targets.values()):  # of cameras that the episode lacks
            picture[...] = 0

    def _fill_runs(self, runs: Iterable[Run], pictures: Mapping[int, Mapping[str, np.ndarray]]) -> None:
        for place, slots in runs:
            samples: list[Mapping[str, np.ndarray] | None] = [
                {key: array[row] for key, array in pictures[batch].items()} if batch in pictures else None
                for batch, row in slots
            ]
            if any(samples):
                self._fill(place, samples)

    def _decoded(self, windows: Iterator[Window], memory: Recycler, workers: int) -> Generator[Batch, None, None]:
        """Decoders and copies let go of Python's lock, so threads keep the cores busy and no picture is sent."""
        threads, caller = ThreadPoolExecutor(workers, thread_name_prefix="robo_datasets"), get_ident()

        def begun(window: Window) -> tuple[list[Future[None]], deque[tuple[Future[Batch], Batch]]]:
            pictures = {batch: memory.batch(len(places)) for batch, places in window.places.items()}
            runs = window.runs if self._cameras else []
            size = max(1, _SAMPLES_A_TASK * len(runs) // max(1, sum(len(run.slots) for run in runs)))
            numbers = [threads.submit(self._numbers, places) for places in window.places.values()]
            filling = [
                threads.submit(self._fill_runs, runs[at : at + size], pictures) for at in range(0, len(runs), size)
            ]
            return filling, deque(zip(numbers, pictures.values(), strict=True))

        try:
            under_way = deque(map(begun, islice(windows, _WINDOWS_AT_ONCE)))
            while under_way:
                filling, batches = under_way.popleft()
                for task in filling:
                    task.result()
                while batches:
                    yield _joined(*batches.popleft())
                under_way.extend(map(begun, islice(windows, 1)))
        finally:
            # The garbage collector may end it in one of its own threads, which cannot wait for itself.
            threads.shutdown(wait=get_ident() == caller, cancel_futures=True)


def _no_room(_key: str, _distance: int) -> None:
    return None


def _joined(numbers: Future[Batch], pictures: Batch) -> Batch:
    return numbers.result() | pictures


class Epoch:
    """An iterator of batches, whose `len` says how many it gives in all."""

    def __init__(self, batches: Generator[Batch, None, None], length: int) -> None:
        self._batches, self._length, self._is_over = batches, length, False

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Self:
        if self._is_over:  # or a loop over epochs would train on nothing from the second on
            raise ConversionError("this epoch is over; call batches(size, seed=epoch) once for each epoch")
        return self

    def __next__(self) -> Batch:
        try:
            return next(self._batches)
        except BaseException:
            self._is_over = True
            raise

    def close(self) -> None:
        """Ends its threads. So does letting go of it."""
        self._batches.close()


def require_count(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ConversionError(f"{name} must be a whole number of at least {least}, not {value!r:.60}")
