"""How well the state's motion fits one part of the action, under one reading of both."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robo_datasets.core.space import ABSOLUTE, ANGLES, DELTA, ROTATION, VELOCITY, Part, rotation
from robo_datasets.report.checks.claims.steps import Steps
from robo_datasets.transforms.spaces.converting import Vector, converted, rotations_of

_USUAL = 0.98  # the share of steps that count in full. The rest may be resets, stale states or gaps that an edit left
_SUMMED = 3  # steps whose changes are added, which evens out a sensor's noise and a controller's inertia
# In rad a step. Larger commands are shrunk to a small turn first, since a wrong scale would bend them or wrap them.
_LARGE_TURN, _SMALL_TURN = 0.3, 0.03
EXACT = 0.02  # unexplained at most, by a simulator or by actions that are made of the state
PERFECT = 1e-4  # unexplained at most. Chance gives no such fit, so every step then counts as a sample
_ROUNDING = 1e-6  # of a value's size: a float32 that varies by less does not move


class Reading(NamedTuple):
    """What one part of the action may be, and the parts of the state that it is set against."""

    action: Part
    state: tuple[Part, ...]  # its partner; after a position, the hand's rotation too, if that is known


class Fit(NamedTuple):
    """How well the state follows the action, at the delay that fits best."""

    unexplained: float = 1.0  # the share of the state's variance, whatever the gain
    gain: float = 1.0  # the state's motion, or its value, over the action's
    samples: float = 0.0  # independent ones: a smooth motion has far fewer than it has steps
    delay: int = 0

    @property
    def explained(self) -> float:
        return 1 - self.unexplained


def fit(reading: Reading, steps: Steps, fps: float | None, least_turn: float = 0.0) -> Fit:
    """`steps` has only the reading's parts. A hand that turns by less than `least_turn` counts as turning by that."""
    state, action = Vector(reading.state, steps.state.values), Vector((reading.action,), steps.action.values)
    try:
        if reading.action.mode != ABSOLUTE:
            return _fit_changes(_commands(action, state, fps), _motion(state), steps)
        if reading.action.kind == ROTATION:
            return _fit_orientations(action, state, steps, least_turn)
    except ValueError:  # under this reading, the values are no rotations
        return Fit()
    return _fit_targets(_in_si(action), _in_si(state), steps)


def _in_si(vector: Vector) -> np.ndarray:
    part, values = vector.part(0)
    return np.asarray(values * part.scale)


def _commands(action: Vector, state: Vector, fps: float | None) -> np.ndarray:
    """The change that each step asks for, in the world's frame and in metres or radians."""
    (part,) = action.space
    if part.mode == VELOCITY:
        assert part.scale and fps
        part = replace(part, mode=DELTA, scale=part.scale / fps)
    if part.kind != ROTATION:
        return converted(Vector((part,), action.values), (replace(part, mode=DELTA, scale=1),), state)
    size = np.quantile(np.linalg.norm(action.values, axis=1), 0.9) * part.scale if part.form in ANGLES else 0
    excess = float(size) / _SMALL_TURN if size > _LARGE_TURN else 1.0
    shrunk = Vector((part,), action.values / excess)
    return np.asarray(converted(shrunk, (rotation("rotvec", mode=DELTA),), state) * excess)


def _motion(state: Vector) -> np.ndarray:
    """The state's change from each step to the next, in the world's frame and in metres or radians."""
    if state.space[0].kind == ROTATION:
        hand = rotations_of(*state.part(0))
        changes, size = (hand[1:] * hand[:-1].inv()).as_rotvec(), 1.0
    else:
        values = _in_si(state)
        changes, size = np.diff(values, axis=0), np.abs(values).max()
    return np.asarray(np.where(np.abs(changes) > _ROUNDING * size, changes, 0))


def _fit_changes(commands: np.ndarray, motion: np.ndarray, steps: Steps) -> Fit:
    """A delay of -1 is that of actions that hold the change since the step before."""
    best = Fit()
    commanded, moved = _sums(commands), _sums(motion)
    for delay in (-1, *steps.delays):
        starts = steps.followed_by(abs(delay) + _SUMMED) + (delay < 0)
        if len(starts) > _SUMMED:
            best = min(best, _line(commanded[starts], moved[starts + delay], steps.runs[starts])._replace(delay=delay))
    return best


def _sums(changes: np.ndarray) -> np.ndarray:
    return np.asarray(sum(changes[first : len(changes) + first + 1 - _SUMMED] for first in range(_SUMMED)))


def _line(cause: np.ndarray, effect: np.ndarray, runs: np.ndarray) -> Fit:
    """Subtracts the means, so that a steady drift of both is not taken for a fit, unless the drifts agree exactly."""
    is_usual = _is_usual(_squares(cause)) & _is_usual(_squares(effect))
    cause, effect, runs = cause[is_usual], effect[is_usual], runs[is_usual]
    if (steady := _proportion(cause, effect)).unexplained < PERFECT:
        return steady._replace(samples=len(runs))
    cause, effect = _centred(cause), _centred(effect)
    if (varying := _proportion(cause, effect)).explained < 0.5 and steady.unexplained < EXACT:
        return steady  # with no samples it proves nothing, but no other reading is far better
    return varying._replace(samples=min(_samples(cause, runs), _samples(effect, runs))) if varying.explained else Fit()


def _proportion(cause: np.ndarray, effect: np.ndarray) -> Fit:
    together, of_cause, of_effect = _dot(cause, effect), _dot(cause, cause), _dot(effect, effect)
    if together <= 0:
        return Fit()
    # The ratio of the sizes, unlike a regression's slope, does not shrink with the noise in the commands.
    return Fit(max(0.0, 1 - together / of_cause * together / of_effect), (of_effect / of_cause) ** 0.5)


def _fit_targets(targets: np.ndarray, values: np.ndarray, steps: Steps) -> Fit:
    """Fits a gain but no offset, since a target is where the state should be."""
    best = Fit()
    is_usual = _is_usual(_squares(targets)) & _is_usual(_squares(values))
    for delay in steps.delays:
        starts = steps.followed_by(delay)
        starts = starts[is_usual[starts] & is_usual[starts + delay]]
        wanted, reached = targets[starts], values[starts + delay]
        if (together := _dot(wanted, reached)) <= 0:
            continue
        gain, motion = together / _dot(wanted, wanted), _centred(reached)
        if motion.any():
            unexplained = float(_squares(reached - gain * wanted).sum() / _squares(motion).sum())
            samples = len(starts) if unexplained < PERFECT else _samples(motion, steps.runs[starts])
            best = min(best, Fit(unexplained, gain, samples, delay))
    return best


def _fit_orientations(action: Vector, state: Vector, steps: Steps, least_turn: float) -> Fit:
    """The product of two quaternions' values is the cosine of half the angle between them."""
    targets, hand = rotations_of(*action.part(0)).as_quat(), rotations_of(*state.part(0))
    reached, motion = hand.as_quat(), _centred((hand * hand.mean().inv()).as_rotvec())
    if (spread := float(_squares(motion).mean())) < _ROUNDING:
        return Fit()
    best, samples = Fit(), max(3.0, _samples(motion, steps.runs))  # even one orientation agrees in three angles
    for delay in steps.delays:
        starts = steps.followed_by(delay)
        cosines = np.abs(np.einsum("ta,ta->t", targets[starts], reached[starts + delay]))
        misses = (2 * np.arccos(cosines.clip(0, 1))) ** 2
        best = min(best, Fit(float(misses[_is_usual(misses)].mean()) / max(spread, least_turn**2), 1.0, samples, delay))
    return best


def _dot(first: np.ndarray, second: np.ndarray) -> float:
    """Avoids BLAS, whose threads take longer to start than this product takes."""
    return float(np.einsum("ta,ta->", first, second))


def _squares(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("ta,ta->t", vectors, vectors))


def _is_usual(sizes: np.ndarray) -> np.ndarray:
    place = int(_USUAL * len(sizes))
    return np.asarray(sizes <= np.partition(sizes, place)[place])


def _centred(vectors: np.ndarray) -> np.ndarray:
    centred = vectors - vectors.mean(axis=0)
    return centred if np.abs(centred).max() > _ROUNDING * np.abs(vectors).max() else np.zeros_like(vectors)


def _samples(centred: np.ndarray, runs: np.ndarray) -> float:
    """About how often the values turn round or start afresh, times the number of directions in which they vary."""
    changes = np.diff(centred, axis=0)
    covariance = np.einsum("ta,tb->ab", centred, centred) / (total := _squares(centred).sum())
    shares = np.sqrt(_squares(changes) * len(centred) / total)
    turns = np.where(np.diff(runs) == 0, shares / 2, shares).clip(max=1).sum()
    return float(turns / (covariance**2).sum())
