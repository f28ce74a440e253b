"""Judges what is declared of positions, rotations and joints, by whether another reading fits far better."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from robo_datasets.core.space import ABSOLUTE, HAND_DELTA, JOINTS, ROTATION, Part
from robo_datasets.report.checks.claims import scales
from robo_datasets.report.checks.claims.fitting import PERFECT, Fit, Reading, fit
from robo_datasets.report.checks.claims.readings import Change, Claim, changes, claim_of, mistakes, other_readings
from robo_datasets.report.checks.claims.steps import LEAST_STEPS, Steps
from robo_datasets.report.checks.suspicion import Suspicion

_GOOD = 0.4  # unexplained at most. The true readings of real demonstrations leave up to 0.22
_FAR_BETTER = 1.6  # the least ratio of what two readings leave unexplained
_NEGLIGIBLE = 0.01  # is added to both: Euler angles and a rotation vector differ by less in a small turn
_PLAINLY_WRONG = 0.6  # unexplained at least, before targets are taken for deltas or deltas for targets
_LEAST_EVIDENCE = 10.0  # samples times the logarithm of that ratio, which unrelated smooth motions do not reach
_LEAST_EXPLAINED = 0.1  # by deltas so rough that the arm mostly fails to follow them, as a random policy's are
_MANY_TIMES = 5  # what such deltas must explain in one frame, over what they explain in the other
_LEAST_TURN = 0.2  # rad. A hand may miss its target by about half of this, however little it turns
_MOST_NAMED = 2  # of the readings that fit alike
_FORM_FAULTS = {"xyzw": "quaternion order", "wxyz": "quaternion order"}


class _Trial(NamedTuple):
    reading: Reading
    fit: Fit
    changes: list[Change]

    @property
    def is_target(self) -> bool:
        return self.reading.action.mode == ABSOLUTE


def judge_arm(steps: Steps, fps: float | None) -> Iterator[Suspicion]:
    claims = [claim_of(steps, index, fps) for index in range(len(steps.action.space))]
    tried = [(claim, _trials(claim, fps)) for claim in claims if claim and len(claim.steps) >= LEAST_STEPS]
    refuted = {change for _, trials in tried for change in _refuted(trials)}
    told: set[Change] = set()
    for claim, (declared, *others) in tried:
        better = _better(declared, [one for one in others if refuted.isdisjoint(one.changes)])
        if not (better and told.issuperset(better[0].changes)):  # a fault of the state may show in several parts
            told.update(better[0].changes if better else ())
            yield from _suspicions(claim, declared, better, fps)


def _trials(claim: Claim, fps: float | None) -> list[_Trial]:
    """The declared reading comes first."""
    least_turn = _LEAST_TURN if claim.reading.action.mode == ABSOLUTE else 0
    readings = [claim.reading, *other_readings(claim, fps)]
    return [_Trial(one, fit(one, claim.steps, fps, least_turn), changes(claim, one)) for one in readings]


def _ratio(better: Fit, worse: Fit) -> float:
    return (worse.unexplained + _NEGLIGIBLE) / (better.unexplained + _NEGLIGIBLE)


def _evidence(better: Fit, worse: Fit) -> float:
    return better.samples * math.log(_ratio(better, worse))


def _is_far_better(better: Fit, worse: Fit) -> bool:
    is_good = better.unexplained < _GOOD and _ratio(better, worse) > _FAR_BETTER
    return is_good and _evidence(better, worse) > _LEAST_EVIDENCE


def _stands_out(better: Fit, worse: Fit) -> bool:
    """A poor fit needs twice the evidence."""
    is_more = better.explained > max(_LEAST_EXPLAINED, _MANY_TIMES * worse.explained)
    return is_more and _evidence(better, worse) > 2 * _LEAST_EVIDENCE


def _beats(better: _Trial, worse: _Trial) -> bool:
    is_plain = worse.fit.unexplained > _PLAINLY_WRONG or better.fit.unexplained < PERFECT
    if better.is_target != worse.is_target and not is_plain:
        return False
    are_changes = not (better.is_target or worse.is_target)
    return _is_far_better(better.fit, worse.fit) or (are_changes and _stands_out(better.fit, worse.fit))


def _refuted(trials: list[_Trial]) -> Iterator[Change]:
    """The changes of the state under which this part fits far worse, so that no other part can ask for them."""
    best = min(trials, key=lambda one: one.fit)
    part = best.reading.action
    # Two orientations that are misread alike still agree, and only a position in the hand's frame depends on the hand.
    if part.mode == HAND_DELTA or (part.kind == ROTATION and part.mode != ABSOLUTE):
        for change in {change for one in trials for change in one.changes if not change.of_action}:
            if _is_far_better(best.fit, min(one.fit for one in trials if change in one.changes)):
                yield change


def _better(declared: _Trial, others: list[_Trial]) -> list[_Trial]:
    """Finds the readings that fit far better than the declared one. Of the best, it prefers the fewest mistakes."""
    better = sorted((one for one in others if _beats(one, declared)), key=lambda one: one.fit)
    alike = [one for one in better if _ratio(better[0].fit, one.fit) <= _FAR_BETTER]
    fewest = min((mistakes(declared.reading, one.reading) for one in alike), default=0)
    simplest = [one for one in alike if mistakes(declared.reading, one.reading) == fewest]
    return sorted(simplest, key=lambda one: (round(one.fit.unexplained, 4), not one.changes[0].of_action))[:_MOST_NAMED]


def _suspicions(claim: Claim, declared: _Trial, better: list[_Trial], fps: float | None) -> Iterator[Suspicion]:
    """The scale is judged under the reading that fits best."""
    best = better[0] if better else declared
    if better:
        instead = ", or ".join(f"{_share(one.fit)} with {' and '.join(map(str, one.changes))}" for one in better)
        detail = (
            f"as declared, {_name(claim.part)} explains {_share(declared.fit)} of the state's motion, but {instead}"
        )
        yield _suspicion(claim, _fault(best.changes), best.changes, f"{detail}. {_meaning(claim, best)}")
    is_followed = _is_far_better(best.fit, Fit()) or (not best.is_target and _stands_out(best.fit, Fit()))
    if is_followed and not scales.is_plausible(best.fit, best.reading, fps):
        yield _wrong_scale(
            claim._replace(reading=best.reading), best.fit, fps, "even then" if better else "as declared"
        )


def _wrong_scale(claim: Claim, found: Fit, fps: float | None, opening: str) -> Suspicion:
    part, name = claim.reading.action, _name(claim.part)
    reading, gain = scales.rescaled(claim.reading, found, claim.steps)
    (change,) = changes(claim, reading)
    what = f"is {found.gain:.3g} times {name}"
    if part.mode != ABSOLUTE:
        what = f"moves {found.gain:.3g} times as far as {name} says"
    detail = f"{opening}, the state {what}, but {gain:.2g} times with {change}"
    if mode := scales.mode_that_fits(part, found, fps):
        detail += f', and about as far with "mode": "{mode}"'
    elif change.of_action and not scales.is_certain(found, reading.action):
        detail += ". A controller that follows only a part of each command has a few times that scale"
    return _suspicion(claim, "scale", [change], detail)


def _suspicion(claim: Claim, fault: str, needed: list[Change], detail: str) -> Suspicion:
    return Suspicion.of(f"wrong {fault}", claim.steps.names[needed[0].of_action], detail)


def _name(part: Part) -> str:
    side = f"{part.side} " if part.side else ""
    return f"the action for the {side}joints" if part.kind == JOINTS else f"the action's {side}{part.kind}"


def _share(fit: Fit) -> str:
    return f"{fit.explained:.0%}"


def _fault(needed: list[Change]) -> str:
    faults = []
    for key, value in (entry for change in needed for entry in change.values):
        if key == "form":
            faults.append(_FORM_FAULTS.get(value, f"{ROTATION} format"))
        else:
            faults.append("scale" if key == "scale" else "frame")
    return " and ".join(dict.fromkeys(faults))


def _meaning(claim: Claim, best: _Trial) -> str:
    parts = zip((claim.reading.action, *claim.reading.state), (best.reading.action, *best.reading.state), strict=True)
    changed = [f"the {'state' if at else 'action'}'s {new}" for at, (old, new) in enumerate(parts) if old != new]
    is_target = best.reading.action.mode == ABSOLUTE != claim.reading.action.mode
    return f"That is {', and '.join(changed)}" + ", as a target" * is_target
