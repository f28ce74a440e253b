"""`inspect`: what an input holds, what a conversion would do to it, and what looks wrong."""

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from robo_datasets.core.episode import short_name
from robo_datasets.core.fields import common_fields, disagreement
from robo_datasets.core.problems import Problem
from robo_datasets.core.source import Entry, Source
from robo_datasets.jobs.capacity import default_workers
from robo_datasets.jobs.console import Console
from robo_datasets.jobs.job import list_entries
from robo_datasets.jobs.plan import batches, choose_entries
from robo_datasets.jobs.workers import Crash, Workers
from robo_datasets.options import RunOptions, changed_fields, flag
from robo_datasets.report.estimates import estimate_exports
from robo_datasets.report.findings import Examine, Finding
from robo_datasets.report.stored import format_of
from robo_datasets.transforms.profiles.choose import frame_rate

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
        fps: The frame rate, if it is known.
        seconds: The duration of `steps`, if the rate is known.
        cameras: The shape of each.
        features: The shape and type of each other field.
        tasks: The number of episodes, by first caption.
        filtered: The reason, by episode.
        failed: The cause, by episode.
        problems: Every failure and suspicion.
        suspects: The episodes that have one, as `--exclude` takes them.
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


def inspect_source(
    source: Source, run: RunOptions, *, every_episode: bool, previews: bool
) -> tuple[Inspection, list[Finding]]:
    entries = list_entries(source)
    reasons = {
        entry.id: reason for entry, reason in zip(entries, choose_entries(source, entries, None), strict=True) if reason
    }
    waiting, limit = [entry for entry in entries if entry.id not in reasons], source.options.limit
    count, console = run.workers or default_workers(source, entries), Console(run.quiet)
    wanted: list[Entry] = []
    findings: list[Finding] = []
    kept = 0.0  # of `wanted`; an estimate if they were sampled
    with Workers(count, run.executor) as workers:
        # As in a conversion, others take the place of episodes that are filtered or fail.
        while waiting and (missing := len(waiting) if limit is None else round(limit - kept)) > 0:
            block, waiting = waiting[:missing], waiting[missing:]
            chosen = block if every_episode else _sample(source, block)
            shown = _evenly(chosen, _PREVIEWS - sum(one.preview is not None for one in findings)) if previews else []
            found = _examine(
                Examine(source, frozenset(one.id for one in shown), every_episode), chosen, workers, console
            )
            kept += len(block) * sum(one.kept_steps > 0 for one in found) / len(found)
            wanted, findings = wanted + block, findings + found
    findings.sort(key=lambda finding: (finding.entry.number, finding.entry.id))
    scale = len(wanted) / max(1, len(findings))
    report = Inspection(format_of(source), len(entries), len(findings), len(findings) < len(wanted), filtered=reasons)
    _describe(report, source, findings, scale)
    _find_problems(report, source, findings)
    report.problems += [Problem("", "", warning) for warning in _unheeded(source, entries, findings)]
    if source.kind not in ("tfrecord", "video"):
        _estimate(report, source, findings, scale, count)
    return report, findings


def _examine(task: Examine, entries: list[Entry], workers: Workers, console: Console) -> list[Finding]:
    def name_the_files(batch: list[Entry], seconds: float) -> None:
        files = dict.fromkeys(str(task.source.root / entry.file) for entry in batch)
        console.still_waiting(" or ".join(files), seconds)

    findings = []
    with console.progress("Reading", len(entries), "episodes") as advance:
        for batch, found in workers.map(task, list(batches(task.source, entries, workers.count)), name_the_files):
            crashed = "ended the worker that read it, or is beside an episode that did"
            findings += [Finding(entry, failed=crashed) for entry in batch] if isinstance(found, Crash) else found
            advance(len(batch))
    return findings


def _unheeded(source: Source, entries: list[Entry], findings: list[Finding]) -> Iterator[str]:
    """What a conversion would warn of."""
    paths = {entry.id: entry.path for entry in entries} | {one.entry.id: one.path for one in findings if one.path}
    yield from source.idle_patterns([*paths, *filter(None, paths.values())], are_all=all(paths.values()))
    yield from source.idle_options(as_builder=True)
    yield from source.idle_neighbours(None)


def _describe(report: Inspection, source: Source, findings: list[Finding], scale: float) -> None:
    report.steps = round(scale * sum(finding.steps for finding in findings))
    report.kept_steps = round(scale * sum(finding.kept_steps for finding in findings))
    fps, assumed = frame_rate(source)
    report.fps, report.seconds = (None, None) if assumed else (fps, round(report.steps / fps, 1))
    report.tasks = dict(Counter(finding.captions[0] for finding in findings if finding.captions).most_common())
    report.filtered |= {finding.entry.id: finding.filtered for finding in findings if finding.filtered}
    report.failed = {finding.entry.id: finding.failed for finding in findings if finding.failed}


def _find_problems(report: Inspection, source: Source, findings: list[Finding]) -> None:
    readable = [finding for finding in findings if finding.steps and not finding.failed]
    common = common_fields([finding.fields for finding in readable], source.is_optional) if readable else {}
    report.cameras = {short_name(key): list(one.shape) for key, one in common.items() if one.is_camera}
    report.features = {key: str(one) for key, one in common.items() if not one.is_camera}
    problems = [Problem(name, "", cause) for name, cause in report.failed.items()]
    first_with: dict[str, str] = {}
    for finding in readable:
        name = finding.entry.id
        problems += finding.problems
        if odd := disagreement(finding.fields, common, source.is_optional):
            problems.append(Problem(name, "", odd))
        if first_with.setdefault(finding.content, name) != name:
            problems.append(Problem(name, "", f"duplicate of {first_with[finding.content]}"))
    report.suspects = list(dict.fromkeys(problem.episode for problem in problems))
    for key in report.features:
        bounds = [one.bounds[key] for one in readable if key in one.bounds and one.fields[key] == common[key]]
        if (
            bounds
            and sum(one.steps for one in readable) > 1
            and (axes := np.flatnonzero(np.ptp(np.vstack(bounds), axis=0) == 0).tolist())
        ):
            problems.append(Problem("", key, f"constant: values {axes} never change, so their spread is 0"))
    report.problems = problems


def _estimate(report: Inspection, source: Source, findings: list[Finding], scale: float, workers: int) -> None:
    kept = [finding.entry for finding in findings if finding.kept_steps]
    # Only the builder and the video export filter DROID unasked.
    steps = {
        one.entry.id: one.kept_steps or one.steps * (source.kind == "droid" and not one.failed) for one in findings
    }
    splits = {finding.entry.split for finding in findings}
    trained = [one.entry.id for one in findings if one.entry.split == "train" or len(splits) == 1]
    totals = {"tfrecord": sum(steps.values()), "lerobot": sum(steps[name] for name in trained)}
    written = {name: round(scale * total) for name, total in totals.items()} | {"video": report.kept_steps}
    for _, read in source.read_each(kept[len(kept) // 2 :][:1]):
        report.estimates = estimate_exports(source, next(source.curate(read())), written, workers)


def next_command(source: Source, name: str, data_dir: str | None, suspects_file: str | None) -> str:
    flags = ["--data-dir", data_dir] if data_dir else []
    for option, value in changed_fields(source.given_options).items():
        flags += (
            [flag(option)]
            if value is True
            else [
                word for item in (value if isinstance(value, tuple) else [value]) for word in (flag(option), str(item))
            ]
        )
    flags += ["--exclude", suspects_file] if suspects_file else []
    name, kind = f"./{name}" if name.startswith("-") else name, format_of(source)
    if kind.endswith("export") or (source.kind == "lerobot" and not kind.startswith("built")):
        return shlex.join(["robo-datasets", "verify", name])
    builder = {"agilex": "agilex", "bridge": "bridge", "droid rlds": "droid_video"}.get(kind)
    return shlex.join(
        ["robo-datasets", *(["build", builder, name] if builder else ["export", "lerobot", name, "OUT"]), *flags]
    )
