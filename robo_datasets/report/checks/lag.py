"""The check of how far the state follows behind the action."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from robo_datasets.report.checks.motion import Movement
from robo_datasets.report.checks.suspicion import LEAST_PEERS, Found, fence

_FURTHEST = 30  # steps, either way
_UNKNOWN = -2.0
_SHORTEST = 12


def likeness_by_lag(state: np.ndarray, action: np.ndarray) -> np.ndarray | None:
    """For each delay, the correlation of the action with the later state; in a second row, with its change."""
    width = min(state.shape[1], action.shape[1])
    if len(state) < _SHORTEST:
        return None
    state, action = state[:, :width], action[:, :width]
    return np.array([_correlations(action, state), _correlations(action[:-1], np.diff(state, axis=0))], np.float32)


def _correlations(early: np.ndarray, late: np.ndarray) -> np.ndarray:
    """The correlation at each delay, over the steps that overlap, as the mean of the axes that vary."""
    likeness, reach = np.full(2 * _FURTHEST + 1, _UNKNOWN), min(_FURTHEST, len(early) // 3)
    varies = (np.ptp(early, axis=0) > 0) & (np.ptp(late, axis=0) > 0)
    if not varies.any():
        return likeness
    early, late = (one[:, varies] - one[:, varies].mean(axis=0) for one in (early, late))
    overlap = sliding_window_view(np.pad(np.ones(len(early)), reach), len(early))
    shifted = sliding_window_view(np.pad(late, ((reach, reach), (0, 0))), len(late), axis=0)
    counts = overlap.sum(axis=1, keepdims=True)
    early_sums, late_sums = overlap @ early, overlap[::-1] @ late
    together = np.einsum("ta,kat->ka", early, shifted) - early_sums * late_sums / counts
    apart = (overlap @ early**2 - early_sums**2 / counts) * (overlap[::-1] @ late**2 - late_sums**2 / counts)
    correlations = np.divide(together, np.sqrt(np.abs(apart)), np.zeros_like(together), where=apart > 1e-24)
    likeness[_FURTHEST - reach : _FURTHEST + reach + 1] = correlations.clip(-1, 1).mean(axis=1)
    return likeness


def judge_lags(likenesses: Sequence[np.ndarray], actions: Sequence[Movement], strides: Sequence[float]) -> Found:
    """Whichever row fits the dataset better tells whether its actions are targets or changes."""
    both = np.array(likenesses)
    curves = both[:, np.median(both.max(axis=2), axis=0).argmax()]
    best, lags = curves.max(axis=1), curves.argmax(axis=1)
    if np.median(best) < 0.5 or (is_clear := best > 0.75 * np.median(best)).sum() < LEAST_PEERS:
        return
    usual = int(np.quantile(lags[is_clear], 0.5, method="lower"))
    offsets = lags - usual
    # A smooth motion is nearly as like itself a few steps later, so what counts is the share that is left unlike.
    fits_better = (curves[:, usual] != _UNKNOWN) & (1 - curves[:, usual] > 1.5 * (1 - best) + 1e-4)
    is_far = np.abs(offsets) > max(2, float(fence(np.abs(offsets[is_clear]), 2)) - 2)
    for place in np.flatnonzero(is_clear & fits_better & is_far).tolist():
        how = "earlier" if offsets[place] > 0 else "later"
        amount = f"{'' if strides[place] == 1 else 'about '}{abs(offsets[place]) * strides[place]:.0f}"
        detail = f"its actions come {amount} steps {how}, against the state, than in most episodes"
        yield place, actions[place].finding("out of step", detail)
