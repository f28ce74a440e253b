"""`inspect`: what an input holds, what a conversion would do to it, and what looks wrong."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from robo_datasets.core.dataset import Dataset, left_out_warnings
from robo_datasets.core.effects import is_extreme, sums_of, unmatched
from robo_datasets.core.episode import short_name
from robo_datasets.core.fields import Field, common_fields, disagreement
from robo_datasets.core.info import Info
from robo_datasets.core.problems import Problem
from robo_datasets.core.quota import BEYOND_QUOTA, Quota
from robo_datasets.core.selection import Rounds
from robo_datasets.core.source import Entry, Source
from robo_datasets.errors import ConversionError
from robo_datasets.jobs.convert import batches
from robo_datasets.jobs.summary import Console
from robo_datasets.jobs.target import Plan
from robo_datasets.jobs.workers import Crash, Workers, default_workers
from robo_datasets.options import InputOptions, RunOptions, changed_fields, flag
from robo_datasets.report.estimates import estimate_exports
from robo_datasets.report.findings import Examine, Finding
from robo_datasets.transforms.flags import with_rules
from robo_datasets.transforms.profiles.choose import known_rate

_SAMPLE_EPISODES, _SAMPLE_BYTES, _LEAST_FILES = 64, 2 << 30, 3
_PREVIEWS = 6


@dataclass
class Inspection:
    """What `inspect` found. With `sampled`, steps are estimates, and the lists cover only the episodes read.

    Attributes:
        format: The kind of input.
        episodes: All of the source's.
        episodes_read: Those that were read.
        sampled: Whether some were not read, although no option leaves them out.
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
        next_command: What to run next.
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

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return asdict(self)


def _evenly(items: list[Any], count: int) -> list[Any]:
    return items if len(items) <= count else [items[index * len(items) // count] for index in range(count)]


def _sample(source: Source, entries: list[Entry]) -> list[Entry]:
    """Spread over the whole input, and bounded in the bytes that must be read."""
    units: dict[str, list[Entry]] = {}
    for entry in entries:
        units.setdefault(source.unit(entry), []).append(entry)
    size = max(1, sum(entry.size for entry in entries)) / max(1, len(units))
    chosen = _evenly(list(units.values()), min(_SAMPLE_EPISODES, max(_LEAST_FILES, int(_SAMPLE_BYTES / size))))
    return _evenly([entry for unit in chosen for entry in unit], 4 * _SAMPLE_EPISODES)  # a loaded file's are cheap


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
    rounds = Rounds((entry for entry in entries if entry.id not in reasons), dataset.options.limit)
    findings: list[Finding] = []
    wanted, quota = 0, Quota(dataset.options.max_per_task)
    with Workers(run.workers or default_workers(source, entries), run.executor) as workers:
        for some in filter(None, map(list, rounds)):
            chosen = some if every_episode or dataset.options.max_per_task else _sample(source, some)
            shown = _evenly(chosen, _PREVIEWS - sum(one.preview is not None for one in findings)) if previews else []
            task = Examine(dataset, plain, frozenset(entry.id for entry in shown), every_episode, builder)
            found = _examine(task, chosen, workers, console)
            _apply_quota(found, quota)
            rounds.kept += len(some) * sum(one.kept_steps > 0 for one in found) / len(found)
            wanted, findings = wanted + len(some), findings + found
    findings.sort(key=lambda finding: (finding.entry.number, finding.entry.id))
    scale = wanted / max(1, len(findings))
    report = Inspection(dataset.info.format, len(entries), len(findings), len(findings) < wanted, filtered=reasons)
    report.series = dict(source.offered())
    _sum_up(report, dataset, findings, scale)
    _find_problems(report, dataset.info, findings)
    report.problems += [Problem("", "", warning) for warning in _unheeded(dataset, entries, findings, report.sampled)]
    plans = _plans(exports, plain, report.problems)
    by_id = {entry.id: entry for entry in entries}  # with what their reader needs
    sample = [replace(finding, entry=by_id[finding.entry.id]) for finding in findings]
    report.estimates = estimate_exports(plans, sample, scale, workers.count)
    return report, findings


def _examine(task: Examine, entries: list[Entry], workers: Workers, console: Console) -> list[Finding]:
    def name_the_files(batch: list[Entry], seconds: float) -> None:
        files = dict.fromkeys(str(task.dataset.source.path_of(entry.file)) for entry in batch)
        console.still_waiting(" or ".join(files), seconds)

    findings = []
    with console.progress("Reading", len(entries), "episodes") as advance:
        for batch, found in workers.map(
            task, list(batches(task.dataset.source, entries, workers.count)), name_the_files
        ):
            crashed = "ended the worker that read it, or is beside an episode that did"
            findings += [Finding(entry, failed=crashed) for entry in batch] if isinstance(found, Crash) else found
            advance(len(batch))
    return findings


def _apply_quota(findings: list[Finding], quota: Quota) -> None:
    for finding in sorted(findings, key=lambda finding: finding.entry.number):
        if finding.kept_steps and not quota.admits(next(iter(finding.captions), "")):
            finding.filtered, finding.kept_steps, finding.plain_steps = BEYOND_QUOTA, 0, 0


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


def _sum_up(report: Inspection, dataset: Dataset, findings: list[Finding], scale: float) -> None:
    report.steps = round(scale * sum(finding.steps for finding in findings))
    report.kept_steps = round(scale * sum(finding.kept_steps for finding in findings))
    if fps := known_rate(dataset.info):
        recorded = known_rate(dataset.source.info()) if dataset.info.is_resampled else fps
        report.fps, report.seconds = float(fps), recorded and round(report.steps / recorded, 1)
    effects = sums_of((one.counters for one in findings if one.kept_steps), without=dataset.side_files())
    report.counters = {
        name: {what: n if is_extreme(what) else round(scale * n) for what, n in one.items()}
        for name, one in effects.items()
    }
    tasks = (one.captions[0] for one in findings if one.captions and one.filtered != BEYOND_QUOTA)
    report.tasks = dict(Counter(tasks).most_common())
    report.filtered |= {finding.entry.id: finding.filtered for finding in findings if finding.filtered}
    report.failed = {finding.entry.id: finding.failed for finding in findings if finding.failed}


def _find_problems(report: Inspection, info: Info, findings: list[Finding]) -> None:
    readable = [finding for finding in findings if finding.fields and not finding.failed]
    common = common_fields([finding.fields for finding in readable], info.is_optional) if readable else {}
    report.cameras = {short_name(key): list(one.shape) for key, one in common.items() if one.is_camera}
    report.features = {key: str(one) for key, one in common.items() if not one.is_camera}
    problems = [Problem(name, "", cause) for name, cause in report.failed.items()]
    first_with: dict[str, str] = {}
    for finding in readable:
        name = finding.entry.id
        problems += finding.problems
        if odd := disagreement(finding.fields, common, info.is_optional):
            problems.append(Problem(name, "", odd))
        if first_with.setdefault(finding.content, name) != name:
            problems.append(Problem(name, "", f"duplicate of {first_with[finding.content]}"))
    report.suspects = list(dict.fromkeys(problem.episode for problem in problems))
    if sum(finding.steps for finding in readable) > 1:
        problems += [problem for key in report.features for problem in _constant_values(key, common[key], readable)]
    report.problems = problems


def _constant_values(key: str, usual: Field, findings: list[Finding]) -> Iterator[Problem]:
    bounds = [one.bounds[key] for one in findings if key in one.bounds and one.fields[key] == usual]
    if bounds and (axes := np.flatnonzero(np.ptp(np.vstack(bounds), axis=0) == 0).tolist()):
        yield Problem("", key, f"constant: values {axes} never change, so their spread is 0")


def as_flags(options: InputOptions) -> list[str]:
    words = []
    for name, value in changed_fields(options).items():
        if value is True:
            words.append(flag(name))
            continue
        for item in value if isinstance(value, tuple) else [value]:
            words += [flag(name), str(item)]
    return words
