"""From a request for one build, export or review to a job that is ready to run. Every interface comes here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from robo_datasets import catalog
from robo_datasets.as_flags import beyond_flags, flags_of, inputs_of, is_made_in_python
from robo_datasets.core.dataset import Dataset
from robo_datasets.core.info import Info
from robo_datasets.errors import ConversionError, explaining_os_errors
from robo_datasets.io.storage.paths import AnyPath, StrPath, as_path
from robo_datasets.jobs.job import run_job
from robo_datasets.jobs.making import GivenInput, Making, RecordedTarget
from robo_datasets.jobs.state import State
from robo_datasets.jobs.summary import Console, Summary
from robo_datasets.jobs.target import Plan, Target
from robo_datasets.opening import Input, open_as_kind, open_for, open_input, open_input_or_export
from robo_datasets.options import FOR_TRAINER, NO_TRAINER, HubOptions, InputOptions, RunOptions, VideoOptions
from robo_datasets.output_options import REVIEW, TFDS, as_keys
from robo_datasets.recognition import tfds_data_dir

BUILD_VERSION = "1.0.0"  # of every builder


@dataclass(frozen=True, kw_only=True)
class Request:
    """What a command asks for, apart from how it runs.

    Attributes:
        format: `tfds`, `review`, or an exporter's name.
        out: The folder to write. For a build, the data directory. None for the default of either.
        data_dir: Where `source` is, if that is a built dataset's name.
        kind: For a build: the word of `build WORD RAW`, which says what the folder holds.
        options: Of the class that `OPTION_CLASSES` has for the format, if it has one.
        commands: For a review: further fields of its `Commands`.
    """

    format: str
    source: Input
    out: StrPath | None
    data_dir: StrPath | None = None
    kind: str | None = None
    inputs: InputOptions = InputOptions()
    options: Any = None
    video: VideoOptions = VideoOptions()
    hub: HubOptions = HubOptions()
    commands: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Job:
    """Nothing is written until it runs.

    Attributes:
        request: The request, with its folder and the trainer that it takes over from an earlier result.
        dataset: The input, as it was opened.
        folder: The folder of the result.
    """

    request: Request
    dataset: Dataset
    plan: Plan
    folder: AnyPath
    options: RunOptions
    carry_out: Callable[[Plan, AnyPath, RunOptions], Summary] = run_job

    def run(self) -> Summary:
        plan = replace(self.plan, make_target=partial(_recorded, self.plan.make_target, self._making()))
        return self.carry_out(plan, self.folder, self.options)

    def _making(self) -> Making:
        request, dataset = self.request, self.dataset
        inputs = [GivenInput(name, _places_of(one), flags_of(one)) for name, one in inputs_of(dataset).items()] or [
            GivenInput.at(dataset.source.info().place)
        ]
        output = {"format": request.format} | as_keys(*filter(None, [request.options]), request.video)
        if output.get("for") == NO_TRAINER:
            del output["for"]
        # Under another name, a recorder's folders are its named dataset only if the build says so.
        if "name" in output and (kind := catalog.row_of(dataset.source).command):
            output["kind"] = kind
        if is_made_in_python(dataset):
            inputs = [replace(inputs[0], name="episodes_from_python")]
        return Making(inputs, flags_of(dataset), output, beyond_flags(dataset))


def _places_of(dataset: Dataset) -> list[str]:
    inner = [place for one in inputs_of(dataset).values() for place in _places_of(one)]
    return inner or [dataset.source.info().place]


def _recorded(make: Callable[[Info, InputOptions], Target], making: Making, info: Info, inputs: InputOptions) -> Target:
    target = make(info, inputs)
    if isinstance(target, RecordedTarget):
        target.making = making
    return target


def prepare(request: Request, run: RunOptions) -> Job:
    own = {TFDS: _build, REVIEW: _review, "lerobot": _lerobot, "tfrecord": _tfrecord, "hdf5": _hdf5}
    if prepare_own := own.get(request.format):
        return prepare_own(request, run)
    planner, dataset = catalog.planner(request.format), _open(request, run)
    plan = planner(dataset, request.video) if request.format == "video" else planner(dataset)
    return Job(request, dataset, plan, folder_of(request), run)


def folder_of(request: Request) -> AnyPath:
    """The folder of the result. It is not valid for a build without a name, whose folder depends on its input."""
    if request.format == TFDS:
        return tfds_data_dir(request.out) / f"{request.options.name}/{request.options.config}/{BUILD_VERSION}"
    if request.out is not None:
        return as_path(request.out)
    if request.hub.repo_id is None:
        raise ConversionError("give OUT, or --repo-id to write where lerobot looks for that name")
    from robo_datasets.exporter.lerobot.hub import lerobot_home

    return lerobot_home() / request.hub.repo_id


def _open(request: Request, run: RunOptions) -> Dataset:
    return open_for(str(folder_of(request)), request.source, request.data_dir, request.inputs, run)


def earlier_settings(command: str, out: AnyPath, run: RunOptions) -> Mapping[str, Any]:
    """The settings of the result that this command would update. They are empty if there is none."""
    with explaining_os_errors():
        settings = {} if run.overwrite else State(out).published_settings()
    return settings if settings.get("command", "").startswith(command) else {}


def _with_outs_trainer(request: Request, earlier: Mapping[str, Any]) -> tuple[Request, Any]:
    """An update that names no trainer is for OUT's own, whose files would otherwise be lost or untrue.

    Also gives its options as a plan takes them.
    """
    options = request.options
    if not options.trainer:
        options = replace(options, **{name: earlier[name] for name in FOR_TRAINER if name in earlier})
    as_planned = replace(options, trainer=None) if options.trainer == NO_TRAINER else options
    return replace(request, options=options), as_planned


def _build(request: Request, run: RunOptions) -> Job:
    source, kind, name = request.source, request.kind, request.options.name
    row = catalog.BUILD_COMMANDS[kind] if kind else None
    if row and not isinstance(source, Dataset):
        builder, name = catalog.builder_for(row, name)
        dataset = builder.open_dataset(as_path(source), request.inputs)
    else:
        if name is None:  # then it can only be one of the named datasets
            dataset = open_as_kind(source, request.data_dir, request.inputs, *catalog.SOURCES)
        else:
            dataset = _open(request, run)
        if row and catalog.row_of(dataset.source) != row:
            raise ConversionError(f"{dataset.source.info().place} is not {kind}; give only the dataset")
        builder, name = catalog.builder_for(catalog.row_of(dataset.source), name)
    data_dir = tfds_data_dir(request.out)
    folder = data_dir / (name or builder.name) / request.options.config / str(builder.VERSION)
    earlier = earlier_settings("build", folder, run)
    request = replace(request, out=str(data_dir), options=replace(request.options, name=name))
    request, options = _with_outs_trainer(request, earlier)
    plan = catalog.for_trainer(builder.plan(dataset, options), replace(options, name=name or builder.name), earlier)
    return Job(request, dataset, plan, folder, run, builder.build)


def _tfrecord(request: Request, run: RunOptions) -> Job:
    folder = folder_of(request)
    earlier = earlier_settings("export tfrecord", folder, run)
    request, options = _with_outs_trainer(request, earlier)
    dataset = _open(request, run)
    plan = catalog.for_trainer(catalog.planner("tfrecord")(dataset, options), options, earlier)
    return Job(request, dataset, plan, folder, run, _write_records)


def _write_records(plan: Plan, folder: AnyPath, run: RunOptions) -> Summary:
    from robo_datasets.exporter.scripts import FINETUNED_KIND, UNFIT_FOR_RDT

    summary = run_job(plan, folder, run)
    suits_rdt = plan.dataset.info.kind == FINETUNED_KIND and summary.warnings.keys().isdisjoint(UNFIT_FOR_RDT)
    if suits_rdt and not (plan.make_trainer or run.num_jobs):
        Console(run.quiet).note("To train RDT on these records, run this again with --for rdt, which converts nothing")
    return summary


def _hdf5(request: Request, run: RunOptions) -> Job:
    folder = folder_of(request)
    earlier = earlier_settings("export hdf5", folder, run)
    request, options = _with_outs_layout(request, earlier)
    dataset = _open(request, run)
    for place in (place for place in _places_of(dataset) if str(folder.resolve()).startswith(f"{place}/")):
        raise ConversionError(
            f"{folder} is inside the input {place}, where the files of an interrupted export would pass for "
            "recordings; write to a folder beside it"
        )
    # ALOHA records episodes of one length, which ACT needs, and which the default trim would take from them.
    is_for_act = "act" in (options.trainer, earlier.get("trainer"))
    if is_for_act and "no_trim" in dataset.source.format.takes and not dataset.options.motion_threshold:
        dataset = open_input(dataset, None, InputOptions(no_trim=True))
    plan = catalog.for_trainer(catalog.planner("hdf5")(dataset, options), options, earlier)
    return Job(request, dataset, plan, folder, run)


def _with_outs_layout(request: Request, earlier: Mapping[str, Any]) -> tuple[Request, Any]:
    """As `_with_outs_trainer`, for HDF5. An update that names neither keeps both."""
    options, stored = request.options, earlier.get("layout")
    if options.layout not in (None, stored):  # which the job refuses, and OUT's trainer could not read
        return _with_outs_trainer(request, {})
    is_told_by_trainer = (options.trainer or earlier.get("trainer")) not in (None, NO_TRAINER)
    if not is_told_by_trainer and stored != options.chosen_layout:
        request = replace(request, options=replace(options, layout=stored))
    return _with_outs_trainer(request, earlier)


def _lerobot(request: Request, run: RunOptions) -> Job:
    from robo_datasets.exporter.lerobot.hub import Upload

    folder, hub = folder_of(request), request.hub
    request = replace(request, out=str(folder))
    if request.inputs.profile == "auto":  # which this format has anyway
        request = replace(request, inputs=replace(request.inputs, profile=None))
    earlier = earlier_settings("export lerobot", folder, run)
    request, options = _with_outs_trainer(request, earlier)
    if options.trainer:
        options = replace(options, format_version="v2.1")
        request = replace(request, options=options)
    dataset = _open(request, run)
    plan = catalog.for_trainer(catalog.planner("lerobot")(dataset, options, request.video), options, earlier)
    if not hub.push_to_hub:
        idle = [f"--{name} does nothing without --push-to-hub" for name in ("public", "license") if getattr(hub, name)]
        plan = replace(plan, warnings=[*plan.warnings, *idle])
    if not hub.push_to_hub or run.num_jobs:  # a share of an array leaves the upload to the run that finishes
        return Job(request, dataset, plan, folder, run)
    upload = Upload(hub, folder, Console(run.quiet))  # checks the credentials before hours of work

    def write_and_upload(plan: Plan, folder: AnyPath, run: RunOptions) -> Summary:
        summary = run_job(plan, folder, run)
        upload.send(is_open_x=any(one.is_open_x for one in plan.finished().info.history.profiles[-1:]))
        return summary

    return Job(request, dataset, replace(plan, foresee=partial(upload.foresee, options)), folder, run, write_and_upload)


def _review(request: Request, run: RunOptions) -> Job:
    from robo_datasets.report.commands import Commands
    from robo_datasets.report.review.target import is_outdated, plan

    if run.append:
        raise ConversionError("a review follows its input, so it takes no --append; give it several inputs instead")
    dataset = open_input_or_export(request.source, request.data_dir, request.inputs)
    commands = replace(Commands.of(dataset, request.data_dir), **request.commands or {})
    if is_outdated(earlier_settings(REVIEW, folder_of(request), run)):
        run = replace(run, overwrite=True)
    return Job(request, dataset, plan(dataset, commands), folder_of(request), run, _write_review)


def _write_review(plan: Plan, folder: AnyPath, run: RunOptions) -> Summary:
    from robo_datasets.report.review.page import INDEX_FILE

    summary = run_job(plan, folder, run)
    if not run.num_jobs:
        Console(run.quiet).note(f"Open {folder / INDEX_FILE} in a browser")
    return summary
