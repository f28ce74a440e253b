"""The size and time of each export, from really converting the start of one episode."""

import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import fields_of
from robo_datasets.core.source import Entry
from robo_datasets.errors import ConversionError
from robo_datasets.jobs.target import Plan, Stage
from robo_datasets.pipeline import pipeline_of
from robo_datasets.report.findings import Finding

_STEPS = 48


def estimate_exports(
    plans: Mapping[str, Plan], findings: list[Finding], scale: float, workers: int
) -> dict[str, dict[str, float]]:
    """`findings` are of a sample, which stands for `scale` times as many episodes."""
    estimates = {}
    for name, plan in plans.items():
        steps = _steps_written(plan, findings)
        if cost := trial(plan, [one.entry for one, count in zip(findings, steps, strict=True) if count]):
            size, seconds = (scale * sum(steps) * amount for amount in cost)
            estimates[name] = {"bytes": round(size), "seconds": round(1 + seconds / workers, 1)}
    return estimates


def trial(plan: Plan, entries: Sequence[Entry]) -> tuple[float, float] | None:
    """The bytes and seconds that a step of the middle entry costs, or None if that cannot be converted."""
    with suppress(ConversionError):  # the export itself will say why it cannot run
        for reading in plan.dataset.read(entries[len(entries) // 2 :][:1], partial(_cost_of_a_step, plan)):
            return reading.value
    return None


def _steps_written(plan: Plan, findings: list[Finding]) -> list[int]:
    dataset, splits = plan.dataset, {finding.entry.split for finding in findings}
    is_as_builder = pipeline_of(dataset).use.as_builder
    if plan.default_split in splits and not dataset.options.split:
        splits = {plan.default_split}
    return [(one.kept_steps if is_as_builder else one.plain_steps) * (one.entry.split in splits) for one in findings]


def _cost_of_a_step(plan: Plan, recorded: Episode) -> tuple[float, float]:
    """Bytes and seconds."""
    episode = next(plan.dataset.transformed(recorded))
    finished = plan.finished(fields_of(episode))
    target = plan.target(finished)
    later = finished.bound_steps[len(plan.dataset.steps) :]
    with tempfile.TemporaryDirectory() as scratch:
        stage = Stage(lambda key: nullcontext(Path(scratch, key)), "trial")
        list(target.convert(episode[:3], stage, later))  # pays for the imports
        start = time.process_time()
        (written,) = target.convert(episode[:_STEPS], stage, later)
        seconds = time.process_time() - start
    return sum(piece.size for piece in written.pieces) / written.steps, seconds / written.steps
