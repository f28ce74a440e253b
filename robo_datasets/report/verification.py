"""`verify`: an output against its own metadata, and against its source."""

import os
from dataclasses import asdict, dataclass, field
from typing import Any

from robo_datasets.catalog import open_input
from robo_datasets.core.problems import Problem, Problems
from robo_datasets.errors import ConversionError, explaining_os_errors
from robo_datasets.io.storage.paths import StrPath, as_path
from robo_datasets.jobs.console import Console
from robo_datasets.jobs.ledger import Ledger
from robo_datasets.jobs.state import JOB, Store
from robo_datasets.options import InputOptions, LeRobotOptions
from robo_datasets.report.against import Comparison
from robo_datasets.report.expectation import options_from
from robo_datasets.report.own_files import check_episodes, check_manifest, check_structure
from robo_datasets.report.stored import format_of, open_anything
from robo_datasets.rlds.source import RldsSource

_SIGNS_OF_AN_OUTPUT = (JOB, "meta/info.json", "meta/stats.json", "index.json", "features.json")


@dataclass
class Verification:
    """What `verify` found.

    Attributes:
        format: What the output is.
        episodes: How many it holds.
        compared: How many of them were compared with the source.
        problems: Every fault found. A sound output has none.
        notes: Source episodes that are absent because they are broken themselves, and stored episodes that
            were not compared because an update kept them without their recordings.
    """

    format: str
    episodes: int = 0
    compared: int = 0
    problems: list[Problem] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return asdict(self)


@explaining_os_errors()
def verify_output(
    out: StrPath,
    against: StrPath | None,
    data_dir: StrPath | None,
    inputs: InputOptions,
    options: LeRobotOptions,
    console: Console,
    *,
    every_frame: bool,
) -> Verification:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
        stored = open_anything(out, data_dir, InputOptions())
        result = Verification(format_of(stored), len(stored.entries()))
    except (ConversionError, OSError) as error:
        # An output so broken that it does not open is a fault found, not a wrong use of the command.
        if as_path(out).is_dir() and any((as_path(out) / name).exists() for name in _SIGNS_OF_AN_OUTPUT):
            return Verification("unknown", problems=[Problem("", "", str(error))])
        raise
    form = "build" if isinstance(stored, RldsSource) else stored.kind
    if form not in ("build", "tfrecord", "video", "lerobot"):
        raise ConversionError(f"{stored.root} holds raw recordings; `inspect` checks those")
    store, problems = Store(stored.root), Problems()
    store.refresh()
    settings = store.published.settings if store.published else stored.applied_options() or None
    source = None
    if against is not None:  # opened first, so that a mistyped name costs no waiting
        source = open_input(against, data_dir, options_from(InputOptions, settings) if settings else inputs)
    check_manifest(store, problems)
    check_structure(stored, problems)
    # A source says exactly what the flags should be, and a LeRobot profile may drop the steps that have them.
    check_episodes(stored, problems, console, every_frame=every_frame, flags=source is None and form != "lerobot")
    if source:
        comparison = Comparison(stored, form, problems, every_frame=every_frame)
        ledger = Ledger.read(store, store.published.fingerprint()) if store.published else Ledger()
        comparison.run(source, settings, options, ledger, console)
        result.compared, result.notes = comparison.compared, comparison.absent
    result.problems = list(dict.fromkeys(problems))
    return result
