"""Whether the gain of a good fit is one that a controller can have, and which scale would make it one."""

import math
from dataclasses import replace

import numpy as np

from robo_datasets.core.space import ABSOLUTE, ANGLES, DELTA, JOINTS, POSITION, ROTATION, VELOCITY, Part
from robo_datasets.jobs.target import STAND_IN_FPS
from robo_datasets.report.checks.claims.fitting import EXACT, Fit, Reading
from robo_datasets.report.checks.claims.readings import DEGREE
from robo_datasets.report.checks.claims.steps import Steps

_LEAST_GAIN = 0.06  # real controllers follow 0.13 to 1 of a delta in a step
_SLOWEST = 1.0  # seconds in which an arm follows a delta. At a high rate, a step's share of it is small
_MOST_GAIN = 4.0  # no arm goes so much further than it is told
_LEAST_EXACT_GAIN = 1 / 9  # a simulated controller follows a fifth, exactly too. A tenth is a factor
_FASTEST_EXACT = 50  # steps a second, beyond which a simulated controller follows less than that
_MOST_EXACT_GAIN = 1.6
_LEAST_USUAL_GAIN = 0.15  # of a delta in the unit that is proposed
_CLOSE = 1.25  # the factor within which a measured scale is a unit's
# Metres or radians. Outside of these, the largest of a state's values is in another unit than is declared.
_LIKELY_SIZES = {POSITION: (0.03, 10.0), JOINTS: (0.15, 15.0), ROTATION: (0.15, 15.0)}
_UNITS = {POSITION: (1, 0.001), JOINTS: (1, DEGREE), ROTATION: (1, DEGREE)}


def _is_exact(fit: Fit, part: Part) -> bool:
    """A delta that is followed only later is the distance to a target, however well it fits."""
    return fit.unexplained < EXACT and (part.mode == ABSOLUTE or fit.delay <= 0)


def is_plausible(fit: Fit, reading: Reading, fps: float | None) -> bool:
    part = reading.action
    if not (_has_scale(part) or _has_scale(reading.state[0])):
        return True
    most, rate = _MOST_EXACT_GAIN if _is_exact(fit, part) else _MOST_GAIN, fps or STAND_IN_FPS
    if part.mode == ABSOLUTE:
        least = 1 / most
    elif part.mode == VELOCITY:
        least = _LEAST_EXACT_GAIN if _is_exact(fit, part) else _LEAST_GAIN
    elif _is_exact(fit, part):
        least = _LEAST_EXACT_GAIN * min(1, _FASTEST_EXACT / rate)
    else:
        least = min(_LEAST_GAIN, 1 / (_SLOWEST * rate))
    # The noise may lie in the commands or in the motion, which leaves the gain uncertain by their correlation.
    correlation = math.sqrt(fit.explained)
    return least * correlation <= fit.gain <= most / correlation


def rescaled(reading: Reading, fit: Fit, steps: Steps) -> tuple[Reading, float]:
    """The reading with a corrected scale, and its gain. The size of the state's values tells which scale is wrong."""
    action, (own, *hand) = reading.action, reading.state
    assert action.scale and own.scale
    if _has_scale(own):
        (least, most), size = _LIKELY_SIZES[own.kind], float(np.abs(steps.state.part(0)[1]).max())
        scale = _unit_near(own.scale / fit.gain, action, to_state=True)
        if not _has_scale(action) or (not least < size * own.scale < most and least < size * scale < most):
            return Reading(action, (replace(own, scale=scale), *hand)), fit.gain * scale / own.scale
    scale = _unit_near(action.scale * fit.gain, action, to_state=False)
    return Reading(replace(action, scale=scale), reading.state), fit.gain * action.scale / scale


def _has_scale(part: Part) -> bool:
    return part.kind != ROTATION or part.form in ANGLES


def _unit_near(measured: float, action: Part, *, to_state: bool) -> float:
    """`measured` is the scale that gives the gain 1. A unit is likelier, if it gives one that controllers have."""
    least = 1 / _CLOSE if action.mode == ABSOLUTE else _LEAST_USUAL_GAIN
    for unit in _UNITS[action.kind]:
        if least < (unit / measured if to_state else measured / unit) < _CLOSE:
            return unit
    return float(f"{measured:.2g}")


def is_certain(fit: Fit, rescaled: Part) -> bool:
    """Whether the scale that is proposed is more than the least that it can be."""
    return rescaled.mode == ABSOLUTE or _is_exact(fit, rescaled) or rescaled.scale in _UNITS[rescaled.kind]


def mode_that_fits(part: Part, fit: Fit, fps: float | None) -> str | None:
    """The other of `velocity` and `delta`, if the gain is off by just the frame rate."""
    if not fps or part.mode not in (DELTA, VELOCITY) or part.subtracted or not _has_scale(part):
        return None
    mode, gain = (VELOCITY, fit.gain * fps) if part.mode == DELTA else (DELTA, fit.gain / fps)
    return mode if 1 / _CLOSE < gain < _CLOSE else None
