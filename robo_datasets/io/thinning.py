"""The few steps that stand for many, in a strip of frames or in a plot."""

import numpy as np


def spread_steps(span: tuple[int, int], count: int) -> list[int]:
    """Up to `count` evenly spaced steps, including the first and the last."""
    return sorted(set(np.linspace(*span, count).round().astype(int).tolist()))


def outline_steps(curve: np.ndarray, count: int) -> np.ndarray:
    """About `count` steps: the lowest and the highest of each stretch, so that spikes show, and one of any gap."""
    if len(curve) <= count:
        return np.arange(len(curve))
    length = -(-2 * len(curve) // count)
    stretches = np.pad(curve, (0, -len(curve) % length), "edge").reshape(-1, length)
    is_known = np.isfinite(stretches)
    lowest = np.where(is_known, stretches, np.inf).argmin(axis=1)
    highest = np.where(is_known, stretches, -np.inf).argmax(axis=1)
    gaps = np.where(is_known.all(axis=1), lowest, is_known.argmin(axis=1))
    steps = np.array([lowest, highest, gaps]) + length * np.arange(len(stretches))
    return np.union1d(steps, [0, len(curve) - 1])
