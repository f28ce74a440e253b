"""Each command as one function. They raise `ConversionError` where the command exits with status 2.

Wherever one takes an input, that is a built dataset's name, a folder, or a `Dataset`.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from robo_datasets import catalog
from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode
from robo_datasets.errors import ConversionError, explaining_os_errors
from robo_datasets.io.storage.paths import AnyPath, StrPath, as_path
from robo_datasets.jobs.job import run_job
from robo_datasets.jobs.state import State
from robo_datasets.jobs.summary import Console, Summary
from robo_datasets.opening import Input, merge_inputs, open_as_kind, open_for, open_input, open_input_or_export
from robo_datasets.options import (
    FOR_TRAINER,
    NO_TRAINER,
    BuildOptions,
    HubOptions,
    InputOptions,
    LeRobotOptions,
    RunOptions,
    TFRecordOptions,
    VideoOptions,
)
from robo_datasets.pipeline import dataset_of
from robo_datasets.recognition import tfds_data_dir

if TYPE_CHECKING:
    from robo_datasets.report.inspection import Inspection
    from robo_datasets.report.verification import Verification

T = TypeVar("T", BuildOptions, LeRobotOptions, TFRecordOptions)
_COMMANDS = {BuildOptions: "build", LeRobotOptions: "export lerobot", TFRecordOptions: "export tfrecord"}


def open_dataset(source: Input, *, data_dir: StrPath | None = None, inputs: InputOptions = InputOptions()) -> Dataset:
    """Any input, trimmed and filtered as `export_lerobot` would, and with all its splits."""
    dataset = open_input(source, data_dir, inputs)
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
    source = (
        Stream(items, inputs, fps, robot_type) if load is None else LoadedItems(items, load, inputs, fps, robot_type)
    )
    return dataset_of(source.with_options, inputs)


def merge(*sources: Input, data_dir: StrPath | None = None, inputs: InputOptions = InputOptions()) -> Dataset:
    """Several inputs as one, in this order, each under the names that its own profile gives.

    Inputs that differ in rate, cameras, sizes or widths are refused when it is used, so that edits can settle that.
    """
    return merge_inputs(sources, data_dir, inputs)


def _earlier_settings(options: T, out: AnyPath, run: RunOptions) -> Mapping[str, Any]:
    """Those of the result that the command of these options would update."""
    with explaining_os_errors():
        settings = {} if run.overwrite else State(out).published_settings()
    command = next(words for kind, words in _COMMANDS.items() if isinstance(options, kind))
    return settings if settings.get("command", "").startswith(command) else {}


def _with_outs_trainer(options: T, earlier: Mapping[str, Any]) -> T:
    """An update that names no trainer is for OUT's own, whose files would otherwise be lost or untrue."""
    if options.trainer:
        return replace(options, trainer=None) if options.trainer == NO_TRAINER else options
    return replace(options, **{name: earlier[name] for name in FOR_TRAINER if name in earlier})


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
    places = (as_path("."), tfds_data_dir(data_dir))
    if row and raw is None and not any((place / str(source)).exists() for place in places):
        raise ConversionError(f"give the folder of the recordings too: build {source} RAW")
    if row and raw is not None and not isinstance(raw, Dataset):
        builder, name = catalog.builder_for(row, options.name)
        dataset = builder.open_dataset(as_path(raw), inputs)
    else:
        out = tfds_data_dir(data_dir) / str(options.name) / options.config / "1.0.0"
        if options.name is None:  # then it can only be one of the named datasets
            dataset = open_as_kind(source if raw is None else raw, data_dir, inputs, *catalog.SOURCES)
        else:
            dataset = open_for(str(out), source if raw is None else raw, data_dir, inputs, run)
        if raw is not None and catalog.row_of(dataset.source) != row:
            raise ConversionError(f"{dataset.source.info().place} is not {source}; give only the dataset")
        builder, name = catalog.builder_for(catalog.row_of(dataset.source), options.name)
    folder = tfds_data_dir(data_dir) / (name or builder.name) / options.config / str(builder.VERSION)
    earlier = _earlier_settings(options, folder, run)
    options = _with_outs_trainer(options, earlier)
    plan = builder.plan(dataset, replace(options, name=name))
    summary: Summary = builder.build(
        catalog.for_trainer(plan, replace(options, name=name or builder.name), earlier), folder, run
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
    if name == "tfrecord":
        return export_tfrecord(source, out, data_dir=data_dir, inputs=inputs, run=run)
    plan = catalog.planner(name)
    return run_job(plan(open_for(out, source, data_dir, inputs, run)), as_path(out), run)


def export_tfrecord(
    source: Input,
    out: StrPath,
    *,
    data_dir: StrPath | None = None,
    inputs: InputOptions = InputOptions(),
    options: TFRecordOptions = TFRecordOptions(),
    run: RunOptions = RunOptions(),
) -> Summary:
    """Writes one TFRecord file an episode, and one record a step."""
    from robo_datasets.exporter.scripts import FINETUNED_KIND, UNFIT_FOR_RDT

    earlier = _earlier_settings(options, as_path(out), run)
    options = _with_outs_trainer(options, earlier)
    plan = catalog.planner("tfrecord")(open_for(out, source, data_dir, inputs, run), options)
    summary = run_job(catalog.for_trainer(plan, options, earlier), as_path(out), run)
    suits_rdt = plan.dataset.info.kind == FINETUNED_KIND and summary.warnings.keys().isdisjoint(UNFIT_FOR_RDT)
    if suits_rdt and not (options.trainer or run.num_jobs):
        Console(run.quiet).note("To train RDT on these records, run this again with --for rdt, which converts nothing")
    return summary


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
    dataset = open_for(out, source, data_dir, inputs, run)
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
    earlier = _earlier_settings(options, as_path(out), run)
    options = _with_outs_trainer(options, earlier)
    if options.trainer:
        options = replace(options, format_version="v2.1")
    plan = catalog.planner("lerobot")(open_for(out, source, data_dir, inputs, run), options, video)
    plan = catalog.for_trainer(plan, options, earlier)
    if not hub.push_to_hub:
        idle = [f"--{name} does nothing without --push-to-hub" for name in ("public", "license") if getattr(hub, name)]
        plan = replace(plan, warnings=[*plan.warnings, *idle])
    # Checks the credentials before hours of work. A share of an array leaves the upload to the run that finishes.
    upload = Upload(hub, as_path(out), Console(run.quiet)) if hub.push_to_hub and not run.num_jobs else None
    if upload:
        plan = replace(plan, foresee=partial(upload.foresee, options))
    summary = run_job(plan, as_path(out), run)
    if upload:
        upload.send(is_open_x=any(one.is_open_x for one in plan.finished().info.history.profiles[-1:]))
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
    from robo_datasets.report.inspecting import Files, inspect_input

    dataset = open_input_or_export(source, data_dir, inputs)
    return inspect_input(dataset, data_dir, Files(html, save_suspects, save_profile), run, read_all=read_all)


def review(
    source: Input,
    out: StrPath,
    *,
    data_dir: StrPath | None = None,
    inputs: InputOptions = InputOptions(),
    run: RunOptions = RunOptions(),
) -> Summary:
    """Writes a folder whose `index.html` lists and plays every episode, suspects first, to mark those to drop."""
    from robo_datasets.report.commands import Commands
    from robo_datasets.report.review.page import INDEX_FILE
    from robo_datasets.report.review.target import plan

    if run.append:
        raise ConversionError("a review follows its input, so it takes no --append; give it several inputs instead")
    dataset = open_input_or_export(source, data_dir, inputs)
    summary = run_job(plan(dataset, Commands.of(dataset, data_dir)), as_path(out), run)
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
    from robo_datasets.report.verifying import Verifier

    verifier = Verifier(against, data_dir, inputs, options, replace(run, quiet=quiet or run.quiet), read_all)
    return verifier.verify(out.info.place if isinstance(out, Dataset) else out)
