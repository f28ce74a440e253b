"""Each command as one function. They raise `ConversionError` where the command exits with status 2.

Wherever one takes an input, that is a built dataset's name, a folder, or a `Dataset`.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from robo_datasets import catalog, recognition
from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode
from robo_datasets.core.info import MERGED
from robo_datasets.core.problems import Problem
from robo_datasets.core.selection import escape
from robo_datasets.core.source import Source
from robo_datasets.errors import ConversionError, explaining_os_errors
from robo_datasets.io.storage.paired import val_folder_of
from robo_datasets.io.storage.paths import AnyPath, StrPath, as_path
from robo_datasets.jobs.job import run_job
from robo_datasets.jobs.state import State
from robo_datasets.jobs.state_files import JOB
from robo_datasets.jobs.summary import Console, Summary
from robo_datasets.jobs.target import Plan
from robo_datasets.options import (
    FOR_TRAINER,
    NO_TRAINER,
    PATTERNS,
    SIDE_FILES,
    BuildOptions,
    HubOptions,
    InputOptions,
    LeRobotOptions,
    RunOptions,
    VideoOptions,
    changed_fields,
    flag,
    options_from,
)
from robo_datasets.transforms.flags import dataset_of, reopened

if TYPE_CHECKING:
    from robo_datasets.report.commands import Commands
    from robo_datasets.report.inspection import Inspection
    from robo_datasets.report.verification import Verification

Input = StrPath | Dataset
T = TypeVar("T", BuildOptions, LeRobotOptions)

_SIGNS_OF_AN_OUTPUT = (JOB, "meta/info.json", "meta/stats.json", "index.json", "features.json")


def open_dataset(source: Input, *, data_dir: StrPath | None = None, inputs: InputOptions = InputOptions()) -> Dataset:
    """Any input, trimmed and filtered as `export_lerobot` would, and with all its splits."""
    dataset = _open(source, data_dir, inputs)
    dataset.info  # noqa: B018 - refuses options that its fields do not suit
    return dataset


def from_episodes(
    items: Iterable[Any],
    load: Callable[[Any], Episode] | None = None,
    *,
    fps: float | None = None,
    robot_type: str | None = None,
    inputs: InputOptions = InputOptions(),
) -> Dataset:
    """A dataset of what `load` makes of each item, such as a path. Workers call it, on every run.

    Without `load`, the items are the episodes. They are then taken one by one, and wait in the temporary folder.
    """
    from robo_datasets.sources.python import LoadedItems, Stream

    if isinstance(items, str | os.PathLike | Episode) or not isinstance(items, Iterable):
        raise ConversionError(
            f"from_episodes needs a list or another iterable of items, not one {type(items).__name__}"
        )
    InputOptions(fps=fps)  # refuses a wrong one
    if load is None:
        return dataset_of(Stream(items, inputs, fps, robot_type))
    return dataset_of(LoadedItems(items, load, inputs, fps, robot_type))


def merge(*sources: Input, data_dir: StrPath | None = None, inputs: InputOptions = InputOptions()) -> Dataset:
    """Several inputs as one, in this order, each under the names that its own profile gives.

    Inputs that differ in rate, cameras, sizes or widths are refused when it is used, so that edits can settle that.
    """
    from robo_datasets.merging.source import MergedSource

    if not sources:
        raise ConversionError("merge needs at least one input")
    parts = [one if isinstance(one, Dataset) else _open(one, data_dir, InputOptions()) for one in sources]
    places = [part.source.info().place for part, one in zip(parts, sources, strict=True) if part is not one]
    if twice := [place for place in places if places.count(place) > 1]:
        raise ConversionError(f"{twice[0]} is given twice, and each of its episodes would be; give it once")
    merged = MergedSource(parts, inputs)
    merged.arguments = (
        [os.fspath(one) for one in sources if not isinstance(one, Dataset)] if len(places) == len(parts) else []
    )
    return dataset_of(merged)


@explaining_os_errors()
def _open(source: Input, data_dir: StrPath | None, inputs: InputOptions, if_empty: str | None = None) -> Dataset:
    if isinstance(source, Dataset):
        return reopened(source, inputs)
    return dataset_of(recognition.open_source(_as_name(source), data_dir, inputs, if_empty))


def _as_name(source: object) -> StrPath:
    if not isinstance(source, str | os.PathLike):
        raise ConversionError(
            f"an input is a name, a path or a Dataset, not a {type(source).__name__}; from_episodes makes a Dataset"
        )
    return source


def _open_for(out: StrPath, source: Input, data_dir: StrPath | None, inputs: InputOptions, run: RunOptions) -> Dataset:
    """The input of an `append` may be an empty folder, in a week without new recordings, or one more for a merge."""
    with explaining_os_errors():
        earlier = State(as_path(out)).kind_of_source() if run.append else None
    is_merge = isinstance(source, Dataset) and source.source.name == MERGED
    if earlier == MERGED and not is_merge:
        return merge(source, data_dir=data_dir, inputs=inputs)
    if earlier not in (None, MERGED) and is_merge:
        raise ConversionError(f"{out} was made from one input: append one at a time, or merge all with --overwrite")
    return _open(source, data_dir, inputs, if_empty=earlier)


def _with_outs_trainer(options: T, out: AnyPath, run: RunOptions) -> T:
    """An update that names no trainer is for OUT's own, whose files would otherwise be lost or untrue."""
    if options.trainer or run.overwrite:
        return replace(options, trainer=None) if options.trainer == NO_TRAINER else options
    with explaining_os_errors():
        settings = State(out).published_settings()
    is_same_command = settings.get("command", "").startswith("build") == isinstance(options, BuildOptions)
    return replace(options, **{name: settings[name] for name in FOR_TRAINER if name in settings and is_same_command})


def build(
    source: Input,
    raw: Input | None = None,
    *,
    data_dir: StrPath | None = None,
    inputs: InputOptions = InputOptions(),
    options: BuildOptions = BuildOptions(),
    run: RunOptions = RunOptions(),
) -> Summary:
    """Builds any input into a TFDS dataset called `options.name`, or brings that dataset up to date.

    With `raw`, `source` says what that folder holds: agilex, bridge or droid_video.
    """
    row = catalog.BUILD_COMMANDS.get(source) if isinstance(source, str) else None
    if raw is not None and row is None:
        raise ConversionError(
            f"cannot build {source!r}; choose from {', '.join(catalog.BUILD_COMMANDS)}, or give only one input"
        )
    places = (as_path("."), recognition.tfds_data_dir(data_dir))
    if row and raw is None and not any((place / str(source)).exists() for place in places):
        raise ConversionError(f"give the folder of the recordings too: build {source} RAW")
    if row and raw is not None and not isinstance(raw, Dataset):
        builder, name = catalog.builder_for(row, options.name)
        dataset = builder.open_dataset(as_path(raw), inputs)
    else:
        out = recognition.tfds_data_dir(data_dir) / str(options.name) / options.config / "1.0.0"
        dataset = _open_for(str(out), source if raw is None else raw, data_dir, inputs, run)
        if raw is not None and catalog.row_of(dataset.source) != row:
            raise ConversionError(f"{dataset.source.info().place} is not {source}; give only the dataset")
        builder, name = catalog.builder_for(catalog.row_of(dataset.source), options.name)
    folder = recognition.tfds_data_dir(data_dir) / (name or builder.name) / options.config / str(builder.VERSION)
    options = _with_outs_trainer(options, folder, run)
    plan = builder.plan(dataset, replace(options, name=name))
    summary: Summary = builder.build(
        catalog.for_trainer(plan, replace(options, name=name or builder.name)), folder, run
    )
    return summary


def export(
    name: str,
    source: Input,
    out: StrPath,
    *,
    data_dir: StrPath | None = None,
    inputs: InputOptions = InputOptions(),
    run: RunOptions = RunOptions(),
) -> Summary:
    """Exports to the format of this name, with its default options. It may be one that another package adds."""
    plan = catalog.planner(name)
    return run_job(plan(_open_for(out, source, data_dir, inputs, run)), as_path(out), run)


def export_tfrecord(
    source: Input,
    out: StrPath,
    *,
    data_dir: StrPath | None = None,
    inputs: InputOptions = InputOptions(),
    run: RunOptions = RunOptions(),
) -> Summary:
    """Writes one TFRecord file an episode, and one record a step."""
    return export("tfrecord", source, out, data_dir=data_dir, inputs=inputs, run=run)


def export_video(
    source: Input,
    out: StrPath,
    *,
    data_dir: StrPath | None = None,
    inputs: InputOptions = InputOptions(),
    video: VideoOptions = VideoOptions(),
    run: RunOptions = RunOptions(),
) -> Summary:
    """Writes one MP4 for each camera of each episode, and `index.json` with their captions."""
    dataset = _open_for(out, source, data_dir, inputs, run)
    return run_job(catalog.planner("video")(dataset, video), as_path(out), run)


def export_lerobot(
    source: Input,
    out: StrPath | None = None,
    *,
    data_dir: StrPath | None = None,
    inputs: InputOptions = InputOptions(),
    options: LeRobotOptions = LeRobotOptions(),
    video: VideoOptions = VideoOptions(),
    hub: HubOptions = HubOptions(),
    run: RunOptions = RunOptions(),
) -> Summary:
    """Writes a LeRobot dataset, and uploads it if `hub` says so."""
    from robo_datasets.exporter.lerobot.hub import Upload, lerobot_home

    if out is None:
        if hub.repo_id is None:
            raise ConversionError("give OUT, or --repo-id to write where lerobot looks for that name")
        out = lerobot_home() / hub.repo_id
    if inputs.profile == "auto":  # which this format has anyway
        inputs = replace(inputs, profile=None)
    options = _with_outs_trainer(options, as_path(out), run)
    if options.trainer:
        options = replace(options, format_version="v2.1")
    plan = catalog.planner("lerobot")(_open_for(out, source, data_dir, inputs, run), options, video)
    plan = catalog.for_trainer(plan, options)
    if not hub.push_to_hub:
        idle = [f"--{name} does nothing without --push-to-hub" for name in ("public", "license") if getattr(hub, name)]
        plan = replace(plan, warnings=[*plan.warnings, *idle])
    # Checks the credentials before hours of work. A share of an array leaves the upload to the run that finishes.
    upload = Upload(hub, as_path(out)) if hub.push_to_hub and not run.num_jobs else None
    if upload:
        plan = replace(plan, foresee=partial(upload.foresee, options))
    summary = run_job(plan, as_path(out), run)
    if upload:
        upload.send(Console(run.quiet), is_open_x=plan.finished().info.is_open_x)
    return summary


def inspect(
    source: Input,
    *,
    data_dir: StrPath | None = None,
    inputs: InputOptions = InputOptions(),
    read_all: bool = False,
    html: StrPath | None = None,
    save_suspects: StrPath | None = None,
    save_profile: StrPath | None = None,
    run: RunOptions = RunOptions(),
) -> "Inspection":
    """Looks at any input or export. `html`, `save_suspects` and `save_profile` name files to write."""
    from robo_datasets.report.inspection import inspect_dataset
    from robo_datasets.report.next_command import Advice

    dataset, commands = _open_to_look_at(source, data_dir, inputs)
    row = catalog.EXPORTERS.get(dataset.source.name)
    exports = {} if row and row.reader else {format_: catalog.planner(format_) for format_ in catalog.EXPORTERS}
    with explaining_os_errors():
        builder = partial(catalog.load, catalog.row_of(dataset.source).builder)
        report, findings = inspect_dataset(
            dataset, exports, builder, run, every_episode=read_all, previews=html is not None
        )
        for file in filter(None, (save_suspects, save_profile, html)):
            Path(file).parent.mkdir(parents=True, exist_ok=True)
        if save_suspects:
            lines = "".join(f"{escape(suspect)}\n" for suspect in report.suspects)
            Path(save_suspects).write_text(lines, "utf-8")
        if save_profile:
            from robo_datasets.report import starting_profile

            starting_profile.save_profile(dataset, report, Path(save_profile))
        plan_with = partial(_plan_with, dataset) if exports else None
        word = catalog.row_of(dataset.source).command if row is None else None
        advice = Advice(dataset, report, findings, word, plan_with, save_suspects, save_profile)
        report.next_command = advice.next_command(commands)
        if html:
            from robo_datasets.report.page import render_page

            title = " + ".join(commands.names) or dataset.info.place
            Path(html).write_bytes(render_page(title, report, findings, dataset.options.jpeg_order))
    return report


def _plan_with(dataset: Dataset, inputs: InputOptions) -> Plan:
    return catalog.planner("lerobot")(reopened(dataset, inputs, further_wins=True))


def _open_to_look_at(source: Input, data_dir: StrPath | None, inputs: InputOptions) -> tuple[Dataset, "Commands"]:
    from robo_datasets.report.commands import Commands

    if isinstance(source, Dataset):
        dataset, names = _open(source, data_dir, inputs), [] if source.users_edits else source.source.arguments
    else:
        dataset = dataset_of(recognition.open_source_or_export(_as_name(source), data_dir, inputs))
        names = [os.fspath(source)]
    return dataset, Commands.of(dataset, names, data_dir)


def review(
    source: Input,
    out: StrPath,
    *,
    data_dir: StrPath | None = None,
    inputs: InputOptions = InputOptions(),
    run: RunOptions = RunOptions(),
) -> Summary:
    """Writes a folder whose `index.html` lists and plays every episode, suspects first, to mark those to drop."""
    from robo_datasets.report.review.page import INDEX_FILE
    from robo_datasets.report.review.target import plan

    if run.append:
        raise ConversionError("a review follows its input, so it takes no --append; give it several inputs instead")
    summary = run_job(plan(*_open_to_look_at(source, data_dir, inputs)), as_path(out), run)
    if not run.num_jobs:
        Console(run.quiet).note(f"Open {as_path(out) / INDEX_FILE} in a browser")
    return summary


@explaining_os_errors()
def verify(
    out: Input,
    *,
    against: Input | None = None,
    data_dir: StrPath | None = None,
    inputs: InputOptions = InputOptions(),
    options: LeRobotOptions = LeRobotOptions(),
    read_all: bool = False,
    quiet: bool = False,
    run: RunOptions = RunOptions(),
) -> "Verification":
    """Checks a built dataset or an export. `inputs` and `options` serve where it has lost its own record of them."""
    from robo_datasets.report.verification import Verification, with_held_out

    if idle := [name for name in ("overwrite", "append", "prune", "num_jobs") if getattr(run, name)]:
        raise ConversionError(f"verify writes nothing, so it takes no {flag(idle[0])}")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    check = partial(_verify_one, against, data_dir, inputs, options, replace(run, quiet=quiet or run.quiet), read_all)
    result, stored = check(out.info.place if isinstance(out, Dataset) else out)
    if not (stored and State(stored.root).has_val_folder()):
        return result
    if not (folder := val_folder_of(stored.root)).is_dir():
        return with_held_out(result, Verification("", problems=[Problem("", "", "is missing")]), folder, [])
    held_out, in_val = check(str(folder))
    identities = {entry.identity for entry in in_val.entries()} - {None, ""} if in_val else set()
    return with_held_out(result, held_out, folder, [one.id for one in stored.entries() if one.identity in identities])


def _verify_one(
    against: Input | None,
    data_dir: StrPath | None,
    inputs: InputOptions,
    options: LeRobotOptions,
    run: RunOptions,
    read_all: bool,
    name: StrPath,
) -> tuple["Verification", Source | None]:
    """Also gives the reader of the output, if that opens."""
    from robo_datasets.report.verification import verify_output
    from robo_datasets.report.verify.record import Record

    try:
        stored = dataset_of(recognition.open_source_or_export(name, data_dir, InputOptions()))
        list(stored.source.entries())
    except (ConversionError, OSError) as error:
        if not (as_path(name).is_dir() and any((as_path(name) / sign).exists() for sign in _SIGNS_OF_AN_OUTPUT)):
            raise
        return _verify_unreadable(as_path(name), error, against), None
    if not (checker := catalog.checker_for(stored.source)):
        raise ConversionError(f"{stored.info.place} holds raw recordings; `inspect` checks those")
    record = Record.of(stored.source.root)

    def open_input(settings: Mapping[str, Any]) -> Dataset:
        assert against is not None
        given = changed_fields(inputs)
        moved = {name: given[name] for name in SIDE_FILES if name in given and settings.get(name)}
        unstored = {} if record.state.published else {name: given[name] for name in PATTERNS if name in given}
        as_made = options_from(InputOptions, {**settings, **moved, **unstored}) if settings else inputs
        if isinstance(against, Dataset):
            return reopened(against, as_made, further_wins=True)
        if record.state.kind_of_source() == MERGED:
            return merge(against, data_dir=data_dir, inputs=as_made)
        return _open(against, data_dir, as_made)

    opener = None if against is None else open_input
    return verify_output(stored, checker, record, opener, inputs, options, run, every_frame=read_all), stored.source


def _verify_unreadable(folder: AnyPath, error: Exception, against: Input | None) -> "Verification":
    """An output so broken that it does not open is a fault found, not a wrong use of the command."""
    from robo_datasets.report.verification import Verification, verify_by_state

    state = State(folder)
    state.reload_manifest()
    if not (state.published and "exporter_version" in state.published.settings):
        return Verification("unknown", problems=[Problem("", "", str(error))])
    if against is not None:
        raise ConversionError(f"{folder} is of another package's format, which we cannot read back; drop --against")
    return verify_by_state(folder)
