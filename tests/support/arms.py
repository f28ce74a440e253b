"""A simulated arm, whose state and commands can be written down in any space."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

FPS = 20
_PLACES = {"x": 0, "y": 1, "z": 2, "w": 3}


class Run(NamedTuple):
    """Each has a value for each step."""

    place: np.ndarray
    hand: Rotation
    opening: np.ndarray  # 0 closed, 1 open
    target_place: np.ndarray
    target_hand: Rotation
    target_opening: np.ndarray


def wander(random, steps, width, pace=0.15):
    """Smooth, and of about the size 1."""
    rates, phases = random.uniform(0.3 * pace, pace, (3, width)), random.uniform(0, 7, (3, width))
    return np.sin(np.arange(steps)[:, None, None] * rates + phases).sum(axis=1) / 2


def run(seed, steps=80, gain=1.0, delay=0, noise=0.0, turn=0.4, start=(2.0, 0.4, -1.0)):
    """The arm follows `gain` of each delta, `delay` steps late, and misses by `noise` of a usual step."""
    random = np.random.default_rng(seed)
    shifts, turns = (size * wander(random, steps + delay, 3) for size in (0.01, turn / 10))
    moved, turned = (one[:steps] + noise * one.std() * random.normal(size=(steps, 3)) for one in (shifts, turns))
    place = np.array([0.4, 0.1, 0.3]) + random.uniform(-0.1, 0.1, 3) + np.cumsum(moved, axis=0) - moved
    hands = [Rotation.from_rotvec(start + turn * random.uniform(-1, 1, 3))]
    for one in Rotation.from_rotvec(turned[:-1]):
        hands.append(one * hands[-1])
    hand, closing = Rotation.concatenate(hands), random.integers(steps // 4, steps // 2 + 1)
    wanted = 1.0 - ((np.arange(steps) >= closing) & (np.arange(steps) < closing + steps // 3))
    opening = np.convolve(np.r_[np.ones(6), wanted], np.ones(4) / 4, "valid")[:steps]  # 3 to 6 steps late
    target_hand = Rotation.from_rotvec(turns[delay:] / gain) * hand
    return Run(place, hand, opening, place + shifts[delay:] / gain, target_hand, wanted)


def _in_form(rotations, form):
    if form in ("euler", "rotvec"):
        return rotations.as_euler("xyz") if form == "euler" else rotations.as_rotvec()
    if form in ("xyzw", "wxyz"):
        return rotations.as_quat()[:, [_PLACES[letter] for letter in form]]
    matrices = rotations.as_matrix()
    return (matrices if form == "6d_rows" else matrices.transpose(0, 2, 1))[:, :2].reshape(-1, 6)


def _values(one, part, place, hand, opening):
    mode, scale = part.get("mode", "absolute"), part.get("scale", 1)
    scale /= FPS if mode == "velocity" else 1
    if part["kind"] == "gripper":
        return (part["closed"] + opening * (part["open"] - part["closed"]))[:, None]
    if part["kind"] != "rotation":  # three joints move as the position does
        change = place if mode == "absolute" else place - one.place
        return (one.hand.inv().apply(change) if mode == "hand_delta" else change) / scale
    if part.get("subtracted"):
        return (_in_form(hand, part["form"]) - _in_form(one.hand, part["form"])) / scale
    if mode != "absolute":
        hand = one.hand.inv() * hand if mode == "hand_delta" else hand * one.hand.inv()
    return _in_form(hand, part["form"]) / scale


def written(one, state_space, action_space):
    """The state and the action, in spaces as a profile gives them."""
    return tuple(
        np.hstack([_values(one, part, *pose) for part in space]).astype(np.float32)
        for space, pose in ((state_space, one[:3]), (action_space, one[3:]))
    )
