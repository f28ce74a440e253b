"""How every loader is timed, inside its own process. lerobot's Python runs this too, so it needs only numpy."""

import contextlib
import json
import os
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

HORIZON, BATCH = 16, 64
DRAWS, _WARM_UP = 400, 30
NEAR = 3  # steps
_SHUFFLES = 5

Figures = dict[str, float]


def _cpu_seconds() -> float:
    """Of all threads, and of the child processes that have ended or still run."""
    ticks = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):  # it has just ended
            fields = path.read_text().rpartition(")")[2].split()
            if int(fields[1]) == os.getpid():
                ticks += sum(map(int, fields[11:15]))
    ended = os.times()
    return time.process_time() + ended.children_user + ended.children_system + ticks / os.sysconf("SC_CLK_TCK")


def _resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


class Stopwatch:
    def __init__(self) -> None:
        self._cpu, self._wall = _cpu_seconds(), time.monotonic()

    def milliseconds(self, samples: int = 1) -> Figures:
        wall, cpu = time.monotonic() - self._wall, _cpu_seconds() - self._cpu
        return {"cpu": 1000 * cpu / samples, "wall": 1000 * wall / samples}


def at_random(read: Callable[[int], object], length: int) -> Figures:
    """Every reader of one dataset gets the same indexes. The first few pay for lazy imports and for opening files."""
    indexes = random.Random(0).choices(range(length), k=_WARM_UP + DRAWS)
    for index in indexes[:_WARM_UP]:
        read(index)
    stopwatch = Stopwatch()
    for index in indexes[_WARM_UP:]:
        read(index)
    return stopwatch.milliseconds(DRAWS) | {"samples": length}


def over_epoch(begin: Callable[[], Iterable[tuple[Sequence[int], Sequence[int]]]], length: int) -> Figures:
    """`begin` gives each batch's episodes and steps. The memory is read while the loader still runs."""
    stopwatch, batches, resident = Stopwatch(), [], []
    for episodes, steps in begin():
        batches.append(np.stack([episodes, steps], axis=1))
        resident.append(_resident_megabytes())
    figures = stopwatch.milliseconds(length)
    places = np.concatenate(batches)
    if not len(places) == len(np.unique(places, axis=0)) == length:
        raise SystemExit(f"an epoch of {len(places):,} samples did not have each of the {length:,} steps once")
    generator = np.random.default_rng(0)
    shuffles = [mixing(generator.permutation(places)) for _ in range(_SHUFFLES)]
    figures |= {f"shuffled_{name}": float(np.mean([one[name] for one in shuffles])) for name in shuffles[0]}
    return figures | mixing(places) | {"fifth": resident[len(resident) // 5], "end": resident[-1], "samples": length}


def mixing(places: np.ndarray) -> Figures:
    """Of rows of an episode and a step, as they came. Only full batches count."""
    batches = places[: len(places) // BATCH * BATCH].reshape(-1, BATCH, 2)

    def with_neighbour() -> Iterator[float]:
        for batch, following in pairwise(batches):
            apart = np.abs(batch[:, None] - following)
            yield ((apart[..., 0] == 0) & (apart[..., 1] <= NEAR)).any(axis=1).mean()

    distinct = [len(np.unique(batch[:, 0])) for batch in batches]
    return {"distinct": float(np.mean(distinct)), "neighbours": float(np.mean(list(with_neighbour())))}


def report(**parts: Figures) -> None:
    """As the last line, which `loading` reads."""
    print("\n" + json.dumps(parts))
