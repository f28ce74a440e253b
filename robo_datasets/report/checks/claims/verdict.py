"""Judges the declared spaces, by the steps of all episodes together."""

from collections.abc import Sequence

from robo_datasets.report.checks.claims.arm import judge_arm
from robo_datasets.report.checks.claims.grippers import judge_grippers
from robo_datasets.report.checks.claims.steps import LEAST_STEPS, Steps, Stretch
from robo_datasets.report.checks.suspicion import Suspicion


def judge_claims(stretches: Sequence[Stretch], fps: float | None) -> list[Suspicion]:
    if not stretches or len(steps := Steps.pooled(stretches)) < LEAST_STEPS:
        return []
    return [*judge_arm(steps, fps), *judge_grippers(steps)]
