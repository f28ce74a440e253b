"""Runs the checks in `verify/` on one opened output, and collects their results. `verifying.py` opens the output."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from multiprocessing import current_process
from typing import Any

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.problems import Problem, Problems
from robo_datasets.core.sides import TRAIN, VAL
from robo_datasets.core.source import Entry
from robo_datasets.exporter.trainers.expected import with_conversions
from robo_datasets.io.storage.paired import VAL_SUFFIX, val_folder_of
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.jobs.checker import Checker
from robo_datasets.jobs.curating import with_marked_tasks_of_output
from robo_datasets.jobs.job import start_workers
from robo_datasets.jobs.others_edits import is_as_written
from robo_datasets.jobs.state import State
from robo_datasets.jobs.summary import Console, counted
from robo_datasets.jobs.target import Plan
from robo_datasets.jobs.workers import WORKERS_VARIABLE, ThisProcess, Workers
from robo_datasets.options import (
    FOR_TRAINER_SETTING,
    PATTERNS,
    SIDE_FILES,
    InputOptions,
    LeRobotOptions,
    RunOptions,
    changed_fields,
    flag,
)
from robo_datasets.report.verify.against import Comparison
from robo_datasets.report.verify.folding import once_for_each_file
from robo_datasets.report.verify.own_files import EpisodeChecks
from robo_datasets.report.verify.readers import Readers
from robo_datasets.report.verify.record import Record

_WORTH_WORKERS = 32 << 20  # bytes. Each worker may have to load TensorFlow


@dataclass
class Verification:
    """What `verify` found.

    Attributes:
        format: What the output is.
        episodes: How many it holds.
        compared: How many of them were compared with the source.
        problems: Every fault found. A sound output has none.
        notes: What is no fault: source episodes that are absent because they are broken themselves, fields and files
            that the output has no place for, and stored episodes that were not compared.
    """

    format: str
    episodes: int = 0
    compared: int = 0
    problems: list[Problem] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return asdict(self)


def verify_output(
    stored: Dataset,
    checker: Checker,
    record: Record,
    open_input: Callable[[Mapping[str, Any]], Dataset] | None,
    inputs: InputOptions,
    options: LeRobotOptions,
    run: RunOptions,
    *,
    every_frame: bool,
) -> Verification:
    """`open_input` opens the input of `--against`, with the settings that the output has stored, if any."""
    entries, console = list(stored.source.entries()), Console(run.quiet)
    result = Verification(stored.info.format, len(entries))
    state, problems, ledger = record.state, Problems(), record.ledger()
    settings = state.published.settings if state.published else stored.source.describe().build_options
    # Opened first, so that a mistyped name costs no waiting.
    plan = checker.plan(open_input(settings), settings, options) if open_input else None
    plan = plan and with_conversions(plan, settings.get(FOR_TRAINER_SETTING) if settings else options.trainer)
    plan = plan and with_marked_tasks_of_output(plan, state)
    result.notes += [
        Problem("", "", note)
        for note in _unused_flags(changed_fields(inputs) | changed_fields(options), settings, plan)
    ]
    if run.scheduler and run.workers:
        result.notes.append(Problem("", "", "--workers does nothing with --scheduler"))
    edits = Problems()
    record.check_files(problems, edits if checker.others_may_edit else None)
    if edits:
        result.notes.append(
            Problem("", "", f"another program has changed {', '.join(one.episode for one in edits[:5])}")
        )
    record.check_episodes(ledger, problems, result.notes)
    problems += [Problem("", "", message) for message in stored.source.describe().disagreements]
    with _workers_for(entries, run, console) as workers:
        readers = Readers(workers, console, crashes := Problems())
        problems += readers.check("Checking files", checker.check_files(problems))
        own = EpisodeChecks(stored, entries, checker, every_frame=every_frame)
        comparison = Comparison(own, ledger, readers, _side_in(stored.source.root, record))
        if plan:
            comparison.run(plan)
        problems += own.finish(readers, flags=checker.checks_flags and not plan)  # the input says what they should be
    result.compared = comparison.compared
    result.notes += dict.fromkeys(comparison.notes)
    result.problems = once_for_each_file([*problems, *crashes, *comparison.problems], stored.source.root)
    return result


def _side_in(folder: AnyPath, record: Record) -> str | None:
    """The side of `--val-fraction` that a folder holds, if the other side is in a folder beside it."""
    if record.state.published:
        return (VAL if record.prefix else TRAIN) if record.state.has_val_files else None
    return VAL if folder.name.endswith(VAL_SUFFIX) else TRAIN if val_folder_of(folder).is_dir() else None


def with_held_out(result: Verification, held_out: Verification, folder: AnyPath, shared: Sequence[str]) -> Verification:
    """Adds the results of `OUT_val` to those of OUT. `shared` names the episodes of OUT that are in both."""
    problems = [replace(one, episode=f"{folder.name}/{one.episode}".rstrip("/")) for one in held_out.problems]
    problems += [Problem(name, "", f"is also among the validation episodes in {folder.name}") for name in shared]
    note = Problem(
        "", "", f"{folder.name} was checked too, with its {counted(held_out.episodes, 'validation episode')}"
    )
    return replace(result, problems=[*result.problems, *problems], notes=[*result.notes, note])


def _workers_for(entries: list[Entry], run: RunOptions, console: Console) -> Workers:
    is_asked_for = run.workers or run.executor or run.scheduler or os.environ.get(WORKERS_VARIABLE)
    is_small = sum(entry.size for entry in entries) < _WORTH_WORKERS
    if not is_asked_for and (is_small or current_process().daemon):  # a daemon process may not start workers
        return ThisProcess()
    return start_workers(run, entries, console)


def _unused_flags(given: Mapping[str, Any], settings: Mapping[str, Any], plan: Plan | None) -> Iterator[str]:
    for name, value in given.items():
        if not plan:
            yield f"{flag(name)} does nothing without --against"
        elif name in PATTERNS and "command" not in settings:
            continue  # a build's own metadata does not have them
        elif settings and name not in (*SIDE_FILES, "profile") and settings.get(name) != json.loads(json.dumps(value)):
            yield f"{flag(name)} is not used: OUT has its own record, by which it was {settings.get(name, 'not given')}"


def verify_by_state(folder: AnyPath) -> Verification:
    """For a format that we cannot read back: only whether its files are as they were written."""
    state, problems = State(folder), Problems()
    state.refresh()
    assert state.published
    Record(state).check_files(problems)
    for path in filter(state.is_intact, state.published.files):
        if not is_as_written(state, path):
            problems.add(path, "", "has changed since it was written")
    note = Problem("", "", "its format has no reader, so only its files' sizes and checksums were checked")
    return Verification(state.published.settings["command"], len(state.published.files), 0, problems, [note])
