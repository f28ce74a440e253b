"""Makes the report of `inspect`: what an input holds, what a conversion would do to it, and what looks wrong."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.effects import is_extreme, sums_of, unmatched
from robo_datasets.core.episode import short_name
from robo_datasets.core.facts import Fact, Origin
from robo_datasets.core.fields import Field, Fields
from robo_datasets.core.info import Info
from robo_datasets.core.problems import Problem
from robo_datasets.core.profile import SPACES
from robo_datasets.core.quota import BEYOND_QUOTA
from robo_datasets.core.recipe import fields_in, resolve
from robo_datasets.core.source import Entry
from robo_datasets.core.space import listed, parse_space
from robo_datasets.core.survey import common_fields
from robo_datasets.errors import ConversionError
from robo_datasets.jobs.keys import code_fingerprint
from robo_datasets.jobs.required_facts import missing_facts
from robo_datasets.jobs.summary import Console
from robo_datasets.jobs.target import Plan
from robo_datasets.jobs.unheeded import job_warnings, left_out_warnings
from robo_datasets.jobs.workers import Workers, default_workers
from robo_datasets.options import RunOptions, flag
from robo_datasets.pipeline import for_use
from robo_datasets.report.by_hand import with_hand_edits
from robo_datasets.report.estimates import estimate_exports
from robo_datasets.report.examination import SAMPLE_FRAMES, Examination
from robo_datasets.report.findings import Examine, Finding, has_edits
from robo_datasets.transforms.meaning import action_of, role_spaces, state_of


@dataclass
class Inspection:
    """What `inspect` found. The lists cover only what was read.

    Attributes:
        format: The kind of input.
        episodes: All of the source's. Where recordings are cut, their parts count, as far as they were read.
        episodes_read: Those whose numbers were read.
        sampled: Whether some episodes, or their pictures, were not read, although no option leaves them out.
        steps: Of the episodes that no option leaves out unread, before the trim and the filters.
        kept_steps: What the source's builder would keep of them.
        fps: The frame rate after any edit, if it is known.
        facts: What the data means, after any edit: a `value` and its `origin` by name, both None if it is unknown.
        seconds: The duration of `steps`, if the rate is known.
        cameras: The shape of each.
        features: The shape and type of each other field.
        tasks: The number of episodes, by first caption.
        filtered: The reason, by episode, or by part where other parts of its recording stay.
        failed: The cause, by episode.
        problems: Every failure and suspicion.
        suspects: The episodes that have one, as `--exclude` takes them.
        counters: What each edit would do, and each topic's rate and staleness, as in a job's summary.
        series: In a general format: all that a profile can choose from, each with its shape and its length or rate.
        estimates: `bytes` and `seconds`, by export.
        next_command: What to run next; empty if nothing can be converted.
        pictures_read: The episodes whose pictures were read.
        frames_read: Of each of their cameras, at most; None for all.
        estimated: The names of the amounts above that a sample only estimates.
        recordings: Where any is cut, their number. `episodes_read` and `pictures_read` then count those.
        spaces: The facts `state_space` and `action_space` in plain words, a line for each part, where they are known.
        numbers: The number of every episode, which `--drop-episodes` and `--cut` take. Parts have their recording's.
        action_kind: Whether the fact `action` is `absolute` or `relative`, if that is known. The fact `actions` is
            about the recorded action, which differs where a profile takes another field or computes deltas.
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
    facts: dict[str, dict[str, Any]] = field(default_factory=dict)
    recordings: int | None = None
    spaces: dict[str, list[str]] = field(default_factory=dict)
    numbers: dict[str, int] = field(default_factory=dict)
    action_kind: str | None = None

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints. Each problem also has the `number` of its episode, or None."""
        problems = [asdict(one) | {"number": self.numbers.get(one.episode)} for one in self.problems]
        return asdict(self) | {"problems": problems}


def inspect_dataset(
    plain: Dataset,
    exports: Mapping[str, Callable[[Dataset], Plan]],
    builder: Callable[[], Any],
    run: RunOptions,
    *,
    every_episode: bool,
    previews: bool,
) -> tuple[Inspection, list[Finding]]:
    """`exports` are the exports to estimate, and `builder` gives the class that would build the dataset."""
    plain, entries = plain.unedited_listing()
    # Users' functions run only in the workers, where a crash costs one episode.
    dataset = for_use(plain, as_builder=True, holds_rate=True, needs_actions=not plain.info.history.runs_functions)
    source, console = dataset.source, Console(run.quiet)
    code_fingerprint(dataset)  # so that the workers get users' functions as they are now
    task = Examine(dataset, plain, builder, None if every_episode else SAMPLE_FRAMES)
    with Workers(run.workers or default_workers(entries), run.executor) as workers:
        entries, idle_marks = with_hand_edits(plain, entries, workers, console)
        reasons = {entry.id: reason for entry in entries if (reason := dataset.selection.reason_to_skip(entry))}
        reasons |= dataset.other_side([entry for entry in entries if entry.id not in reasons])
        examination = Examination(task, workers, console)
        examination.run([entry for entry in entries if entry.id not in reasons], previews=previews)
    findings, wanted = examination.findings, examination.wanted
    with_pictures = sum(one.has_pictures or not one.measures for one in findings)
    report = Inspection(dataset.info.format, len(entries), len(findings), with_pictures < wanted, filtered=reasons)
    report.series, report.pictures_read, report.frames_read = dict(source.describe().series), with_pictures, task.frames
    _sum_up(report, dataset, findings, wanted)
    _count_parts(report, dataset, entries, findings)
    report.numbers = _numbers(entries, findings)
    _find_problems(report, dataset.info, examination)
    is_sample = len(findings) < wanted
    report.problems += [
        Problem("", "", warning) for warning in (*idle_marks, *_unheeded(dataset, entries, findings, is_sample))
    ]
    fields = next((dataset.info.settled(one.measures[0].fields) for one in findings if one.measures), {})
    report.facts = _facts_of(dataset.info, fields)
    with suppress(ValueError):  # it has no action
        report.action_kind = action_of(dataset.info, fields).kind.value
    report.spaces = {key: listed(parse_space(one)) for key in SPACES.values() if (one := report.facts[key]["value"])}
    plans = _plans(exports, plain, report.problems)
    report.estimates = estimate_exports(plans, findings, wanted / max(1, len(findings)), workers.count)
    return report, findings


def _facts_of(info: Info, fields: Fields) -> dict[str, dict[str, Any]]:
    facts = info.facts.to_json()
    for name, role_of, given in (("state", state_of, info.facts.state), ("action", action_of, info.facts.action)):
        facts[name] = Fact[str]().to_json()
        with suppress(ValueError):  # it has none
            keys = [resolve(one, fields) for one in fields_in(role_of(info, fields).recipe)]
            facts[name] = Fact(", ".join(dict.fromkeys(keys)) or None, given.origin or Origin.STATED).to_json()
    facts |= role_spaces(info, fields)
    units = {key: one.unit for key, one in fields.items() if one.unit}
    return facts | {f"unit of {short_name(key)}": Fact(unit, Origin.STATED).to_json() for key, unit in units.items()}


def _unheeded(dataset: Dataset, entries: list[Entry], findings: list[Finding], is_sample: bool) -> Iterator[str]:
    """What a conversion would warn of."""
    paths = {entry.id: entry.path for entry in entries} | {one.entry.id: one.path for one in findings if one.path}
    yield from dataset.selection.idle_patterns(paths)
    yield from filter(None, [dataset.info.refusal, dataset.info.unknown_layout])
    description = dataset.source.describe()
    shown = set(left_out_warnings(description.left_out)) if description.series else set()
    yield from (warning for warning in job_warnings(dataset) if warning not in shown)  # `series` shows those
    for warning in unmatched(dataset.diagnostics.entries, (one.counters for one in findings)):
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
            refusals = (Problem("", flag(fact), text) for fact, text in missing_facts(made).items())
            problems += [problem for problem in refusals if problem not in problems]
        except ConversionError as error:
            if str(error) not in (dataset.info.refusal, dataset.info.unknown_layout):
                problems.append(Problem("", f"export {name}", str(error)))
    return plans


def _sum_up(report: Inspection, dataset: Dataset, findings: list[Finding], wanted: int) -> None:
    scale, steps = wanted / max(1, len(findings)), sum(finding.steps for finding in findings)
    if scale > 1:
        report.estimated = ["steps", "seconds", "kept_steps", "counters"]
        if steps and wanted == report.episodes and (stated := dataset.source.describe().steps):
            scale, report.estimated = stated / steps, ["kept_steps", "counters"]
    report.steps = round(scale * steps)
    report.kept_steps = round(scale * sum(finding.kept_steps for finding in findings))
    if fps := dataset.info.fps:
        report.fps, report.seconds = (
            float(fps),
            round(report.steps / (dataset.info.history.recorded_fps.value or fps), 1),
        )
    effects = sums_of((one.counters for one in findings if one.kept_steps), without=dataset.spec.files)
    report.counters = {
        name: {what: n if is_extreme(what) else round(scale * n) for what, n in one.items()}
        for name, one in effects.items()
    }
    # With edits, the tasks show what those would leave.
    counted = (one for one in findings if one.filtered != BEYOND_QUOTA and (one.kept_steps or not has_edits(dataset)))
    tasks = (part.task for one in counted for part in one.measures if part.task)
    report.tasks = dict(Counter(tasks).most_common())
    report.filtered |= {finding.entry.id: finding.filtered for finding in findings if finding.filtered}
    report.failed = {finding.entry.id: finding.failed for finding in findings if finding.failed}


def _count_parts(report: Inspection, dataset: Dataset, entries: list[Entry], findings: list[Finding]) -> None:
    """Of a recording that was not read, only the ranges that are kept by hand are known."""
    parts = {one.id: len(one.by_hand.kept) for one in entries if one.by_hand and one.by_hand.kept}
    if dataset.info.history.is_cut or parts:
        parts |= {one.entry.id: len(one.measures) + len(one.left_out) for one in findings if one.measures}
        report.recordings = report.episodes
        report.episodes += sum(parts.values()) - len(parts)
        report.filtered |= {name: reason for one in findings for name, reason in one.left_out.items()}


def _numbers(entries: list[Entry], findings: list[Finding]) -> dict[str, int]:
    parts = {one.entry.id: [*(one.names if one.ranges else ()), *one.left_out] for one in findings}
    in_order = sorted(entries, key=lambda entry: entry.number)
    return {name: entry.number for entry in in_order for name in (entry.id, *parts.get(entry.id, ()))}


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
    # The text shows only the first problems, and a wrong space spoils every episode.
    report.problems = [Problem("", one.field, one.message) for one in examination.claims] + problems


def _constant_values(key: str, usual: Field, findings: list[Finding]) -> Iterator[Problem]:
    bounds = [one.bounds[key] for one in findings if key in one.bounds and one.measures[0].fields[key] == usual]
    if bounds and (axes := np.flatnonzero(np.ptp(np.vstack(bounds), axis=0) == 0).tolist()):
        yield Problem("", key, f"constant: dimensions {axes} never change, so their standard deviation is 0")
