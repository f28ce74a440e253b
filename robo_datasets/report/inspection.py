"""`inspect`: what an input holds, what a conversion would do to it, and what looks wrong."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from robo_datasets.core.dataset import Dataset, left_out_warnings
from robo_datasets.core.effects import is_extreme, sums_of, unmatched
from robo_datasets.core.episode import short_name
from robo_datasets.core.fields import Field, common_fields
from robo_datasets.core.info import Info
from robo_datasets.core.problems import Problem
from robo_datasets.core.quota import BEYOND_QUOTA
from robo_datasets.core.source import Entry
from robo_datasets.errors import ConversionError
from robo_datasets.jobs.summary import Console
from robo_datasets.jobs.target import Plan
from robo_datasets.jobs.workers import Workers, default_workers
from robo_datasets.options import RunOptions
from robo_datasets.report.estimates import estimate_exports
from robo_datasets.report.examination import SAMPLE_FRAMES, Examination
from robo_datasets.report.findings import Examine, Finding
from robo_datasets.transforms.flags import with_rules
from robo_datasets.transforms.profiles.choose import known_rate


@dataclass
class Inspection:
    """What `inspect` found. The lists cover only what was read.

    Attributes:
        format: The kind of input.
        episodes: All of the source's.
        episodes_read: Those whose numbers were read.
        sampled: Whether some episodes, or their pictures, were not read, although no option leaves them out.
        steps: Of the episodes that no option leaves out unread, before the trim and the filters.
        kept_steps: What the source's builder would keep of them.
        fps: The frame rate after any edit, if it is known.
        seconds: The duration of `steps`, if the rate is known.
        cameras: The shape of each.
        features: The shape and type of each other field.
        tasks: The number of episodes, by first caption.
        filtered: The reason, by episode.
        failed: The cause, by episode.
        problems: Every failure and suspicion.
        suspects: The episodes that have one, as `--exclude` takes them.
        counters: What each edit would do, and each topic's rate and staleness, as in a job's summary.
        series: For HDF5, zarr and bags: all that a profile can choose from, each with its shape and its length or rate.
        estimates: `bytes` and `seconds`, by export.
        next_command: What to run next; empty if nothing can be converted.
        pictures_read: The episodes whose pictures were read.
        frames_read: Of each of their cameras, at most; None for all.
        estimated: The names of the amounts above that a sample only estimates.
    """

    format: str
    episodes: int
    episodes_read: int
    sampled: bool
    steps: int = 0
    kept_steps: int = 0
    fps: float | None = None
    seconds: float | None = None
    cameras: dict[str, list[int]] = field(default_factory=dict)
    features: dict[str, str] = field(default_factory=dict)
    tasks: dict[str, int] = field(default_factory=dict)
    filtered: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    suspects: list[str] = field(default_factory=list)
    estimates: dict[str, dict[str, float]] = field(default_factory=dict)
    next_command: str = ""
    counters: dict[str, dict[str, int]] = field(default_factory=dict)
    series: dict[str, str] = field(default_factory=dict)
    pictures_read: int = 0
    frames_read: int | None = None
    estimated: list[str] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return asdict(self)


def inspect_dataset(
    plain: Dataset,
    exports: Mapping[str, Callable[[Dataset], Plan]],
    builder: Callable[[], Any],
    run: RunOptions,
    *,
    every_episode: bool,
    previews: bool,
) -> tuple[Inspection, list[Finding]]:
    """`exports` are those to estimate, and `builder` gives the class that would build it."""
    plain, entries = plain.listed()
    dataset, source, console = with_rules(plain, as_builder=True), plain.source, Console(run.quiet)
    dataset.code_fingerprint()  # so that the workers get users' functions as they are now
    reasons = {entry.id: reason for entry in entries if (reason := dataset.selection.reason_to_skip(entry))}
    reasons |= dataset.other_side([entry for entry in entries if entry.id not in reasons])
    task = Examine(dataset, plain, builder, None if every_episode else SAMPLE_FRAMES)
    with Workers(run.workers or default_workers(source, entries), run.executor) as workers:
        examination = Examination(task, workers, console)
        examination.run([entry for entry in entries if entry.id not in reasons], previews=previews)
    findings, wanted = examination.findings, examination.wanted
    with_pictures = sum(one.has_pictures or not one.measures for one in findings)
    report = Inspection(dataset.info.format, len(entries), len(findings), with_pictures < wanted, filtered=reasons)
    report.series, report.pictures_read, report.frames_read = dict(source.offered()), with_pictures, task.frames
    _sum_up(report, dataset, findings, wanted)
    _find_problems(report, dataset.info, examination)
    is_sample = len(findings) < wanted
    report.problems += [Problem("", "", warning) for warning in _unheeded(dataset, entries, findings, is_sample)]
    plans = _plans(exports, plain, report.problems)
    report.estimates = estimate_exports(plans, findings, wanted / max(1, len(findings)), workers.count)
    return report, findings


def _unheeded(dataset: Dataset, entries: list[Entry], findings: list[Finding], is_sample: bool) -> Iterator[str]:
    """What a conversion would warn of."""
    paths = {entry.id: entry.path for entry in entries} | {one.entry.id: one.path for one in findings if one.path}
    yield from dataset.selection.idle_patterns(paths)
    yield from filter(None, [dataset.info.unknown_layout])
    listed = set(left_out_warnings(dataset.source.left_out())) if dataset.source.offered() else set()
    yield from (warning for warning in dataset.job_warnings() if warning not in listed)  # `series` shows those
    for warning in unmatched(dataset.entries_of_transforms(), (one.counters for one in findings)):
        yield f"{warning}, as far as the sample shows" if is_sample else warning


def _plans(
    exports: Mapping[str, Callable[[Dataset], Plan]], dataset: Dataset, problems: list[Problem]
) -> dict[str, Plan]:
    plans = {}
    for name, plan in exports.items():
        try:
            made = plan(dataset)
            made.dataset.info  # noqa: B018 - refuses an edit that does not suit this export's own profile
            plans[name] = made
        except ConversionError as error:
            if str(error) != dataset.info.unknown_layout:
                problems.append(Problem("", f"export {name}", str(error)))
    return plans


def _sum_up(report: Inspection, dataset: Dataset, findings: list[Finding], wanted: int) -> None:
    scale, steps = wanted / max(1, len(findings)), sum(finding.steps for finding in findings)
    if scale > 1:
        report.estimated = ["steps", "seconds", "kept_steps", "counters"]
        if steps and wanted == report.episodes and (stated := dataset.source.stated_steps()):
            scale, report.estimated = stated / steps, ["kept_steps", "counters"]
    report.steps = round(scale * steps)
    report.kept_steps = round(scale * sum(finding.kept_steps for finding in findings))
    if fps := known_rate(dataset.info):
        recorded = known_rate(dataset.source.info()) if dataset.info.is_resampled else fps
        report.fps, report.seconds = float(fps), recorded and round(report.steps / recorded, 1)
    effects = sums_of((one.counters for one in findings if one.kept_steps), without=dataset.side_files())
    report.counters = {
        name: {what: n if is_extreme(what) else round(scale * n) for what, n in one.items()}
        for name, one in effects.items()
    }
    # With edits, the tasks show what those would leave.
    counted = (one for one in findings if one.filtered != BEYOND_QUOTA and (one.kept_steps or not dataset.has_edits))
    tasks = (one.captions[0] for one in counted if one.captions)
    report.tasks = dict(Counter(tasks).most_common())
    report.filtered |= {finding.entry.id: finding.filtered for finding in findings if finding.filtered}
    report.failed = {finding.entry.id: finding.failed for finding in findings if finding.failed}


def _find_problems(report: Inspection, info: Info, examination: Examination) -> None:
    readable = [finding for finding in examination.findings if finding.measures]
    common = common_fields([one.measures[0].fields for one in readable], info.is_optional) if readable else {}
    report.cameras = {short_name(key): list(one.shape) for key, one in common.items() if one.is_camera}
    declared = {key: one.dtype for key, one in (info.fields or {}).items() if one.dtype.startswith("float")}
    report.features = {
        key: str(replace(one, dtype=declared.get(key, one.dtype))) for key, one in common.items() if not one.is_camera
    }
    problems = [Problem(name, "", cause) for name, cause in report.failed.items()]
    if len(report.failed) == report.episodes_read > 1 and len(set(report.failed.values())) == 1:
        problems = [Problem("", "", f"every episode fails: {problems[0].message}")]
    problems += [Problem(one.entry.id, each.field, each.message) for one in readable for each in one.suspicions]
    report.suspects = list(dict.fromkeys([*report.failed, *(one.entry.id for one in readable if one.suspicions)]))
    problems += [Problem("", one.field, one.message) for one in examination.shared]
    if sum(finding.steps for finding in readable) > 1:
        problems += [problem for key in report.features for problem in _constant_values(key, common[key], readable)]
    report.problems = problems


def _constant_values(key: str, usual: Field, findings: list[Finding]) -> Iterator[Problem]:
    bounds = [one.bounds[key] for one in findings if key in one.bounds and one.measures[0].fields[key] == usual]
    if bounds and (axes := np.flatnonzero(np.ptp(np.vstack(bounds), axis=0) == 0).tolist()):
        yield Problem("", key, f"constant: values {axes} never change, so their spread is 0")
