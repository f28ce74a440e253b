"""The size and time of each export, from really converting the start of one episode."""

import tempfile
import time
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import fields_of
from robo_datasets.errors import ConversionError
from robo_datasets.jobs.target import Plan, Stage, Transforms
from robo_datasets.report.findings import Finding

_STEPS = 48


def estimate_exports(
    plans: Mapping[str, Plan], findings: list[Finding], scale: float, workers: int
) -> dict[str, dict[str, float]]:
    """`findings` are of a sample, which stands for `scale` times as many episodes."""
    estimates = {}
    kept = [finding.entry for finding in findings if finding.kept_steps]
    for name, plan in plans.items() if kept else ():
        with suppress(ConversionError):  # the export itself will say why it cannot run
            (reading,) = plan.dataset.read([kept[len(kept) // 2]], partial(_cost_of_a_step, plan))
            if reading.value:
                (size, seconds), steps = reading.value, scale * _steps_written(plan, findings)
                estimates[name] = {"bytes": round(size * steps), "seconds": round(1 + seconds * steps / workers, 1)}
    return estimates


def _steps_written(plan: Plan, findings: list[Finding]) -> int:
    dataset = plan.dataset
    is_as_builder = tuple(dataset.rules) == tuple(dataset.source.default_transforms(as_builder=True))
    if plan.default_split and len({finding.entry.split for finding in findings}) > 1:
        findings = [finding for finding in findings if finding.entry.split == plan.default_split]
    return sum(finding.kept_steps if is_as_builder else finding.plain_steps for finding in findings)


def _cost_of_a_step(plan: Plan, recorded: Episode) -> tuple[float, float]:
    """Bytes and seconds."""
    episode = next(plan.dataset.transformed(recorded))
    finished = plan.finished(fields_of(episode))
    target = plan.make_target(finished.info)
    transforms = Transforms((), finished.bound_edits[len(plan.dataset.edits) :])
    with tempfile.TemporaryDirectory() as scratch:
        stage = Stage(lambda key: nullcontext(Path(scratch, key)), "trial")
        list(target.convert(episode[:3], stage, transforms))  # pays for the imports
        start = time.process_time()
        (written,) = target.convert(episode[:_STEPS], stage, transforms)
        seconds = time.process_time() - start
    return sum(piece.size for piece in written.pieces) / written.steps, seconds / written.steps
