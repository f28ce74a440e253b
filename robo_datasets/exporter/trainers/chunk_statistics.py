"""openpi's normalisation statistics, which are over chunks of actions, in memory that does not grow with the data."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from robo_datasets.core.statistics import covers_too_little

_BINS = 1 << 16  # openpi's own script has 5,000
_VALUES_AT_ONCE = 1 << 21
_QUANTILES = {"q01": 0.01, "q99": 0.99}


def chunk_rows(state: np.ndarray, action: np.ndarray, horizon: int, is_delta: np.ndarray) -> Iterator[np.ndarray]:
    """Each frame's next `horizon` actions, less its state where `is_delta`. Past the end, the last one repeats."""
    length, width = action.shape
    origin = np.zeros_like(action)
    origin[:, is_delta] = state[:, np.flatnonzero(is_delta)]
    frames_at_once = max(1, _VALUES_AT_ONCE // (horizon * width))
    for start in range(0, length, frames_at_once):
        frames = np.arange(start, min(start + frames_at_once, length))
        chunks = action[np.minimum(frames[:, None] + np.arange(horizon), length - 1)]
        yield (chunks - origin[frames, None]).reshape(-1, width)


def statistics_of(rows: Callable[[], Iterable[np.ndarray]], is_gripper: np.ndarray) -> dict[str, list[float]]:
    """`rows` is called twice. A quantile is the lowest value with that share at or below it, as in openpi.

    openpi scales the two quantiles to -1 and 1, and clips nothing. So a value that seldom moves, and whose quantiles
    therefore cover little of its travel, gets its least and its greatest value in their place.
    """
    count, total, low, high = 0, 0.0, np.inf, -np.inf
    for block in rows():
        count, total = count + len(block), total + block.sum(axis=0, dtype=np.float64)
        low, high = np.minimum(low, block.min(axis=0)), np.maximum(high, block.max(axis=0))
    mean, lowest = np.asarray(total) / count, np.asarray(low, np.float64)
    step = (high - lowest) / (_BINS - 1)
    squares, counts = np.zeros(len(mean)), np.zeros((len(mean), _BINS), np.int64)
    for block in rows():
        squares += np.square(block - mean).sum(axis=0)
        bins = np.rint((block - lowest) / np.where(step > 0, step, 1)).astype(np.int64)
        np.add.at(counts.ravel(), (bins + _BINS * np.arange(len(mean))).ravel(), 1)
    at_or_below = counts.cumsum(axis=1)
    found = {"mean": mean, "std": np.sqrt(squares / count)}
    found |= {name: lowest + step * (at_or_below >= share * count).argmax(axis=1) for name, share in _QUANTILES.items()}
    is_narrow = covers_too_little(found["q99"] - found["q01"], high - lowest, is_gripper)
    found |= {"q01": np.where(is_narrow, lowest, found["q01"]), "q99": np.where(is_narrow, high, found["q99"])}
    return {name: values.tolist() for name, values in found.items()}
