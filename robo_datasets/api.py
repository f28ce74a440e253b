"""Each command as one function. They raise `ConversionError` where the command exits with status 2.

Wherever one takes an input, that is a built dataset's name, a folder, or a `Dataset`. `save_pipeline` names a file
to write, with which `run_pipeline` repeats the call.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from robo_datasets import catalog
from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode
from robo_datasets.errors import ConversionError, explaining_os_errors
from robo_datasets.io.storage.paths import StrPath, as_path
from robo_datasets.jobs.summary import Summary
from robo_datasets.opening import Input, merge_inputs, open_input, open_input_or_export
from robo_datasets.options import (
    BuildOptions,
    Hdf5Options,
    HubOptions,
    InputOptions,
    LeRobotOptions,
    RunOptions,
    TFRecordOptions,
    VideoOptions,
)
from robo_datasets.output_options import OPTION_CLASSES, REVIEW, TFDS
from robo_datasets.outputs import Request, prepare
from robo_datasets.pipeline import dataset_of
from robo_datasets.recognition import tfds_data_dir

if TYPE_CHECKING:
    from robo_datasets.loader.mixture import Mixture
    from robo_datasets.loader.samples import Samples
    from robo_datasets.report.inspection import Inspection
    from robo_datasets.report.verification import Verification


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


def mix(parts: "Sequence[Samples]", weights: Sequence[float] | None = None) -> "Mixture":
    """Samples of several datasets as one, each normalised as it is. `weights` are their shares; by default, sizes.

    Narrower series and absent fields are padded with zeros, and `KEY_mask` says which values are real.
    """
    from robo_datasets.loader.mixture import Mixture

    return Mixture(parts, weights)


def _carry_out(request: Request, run: RunOptions, save_pipeline: StrPath | None) -> Summary:
    job = prepare(request, run)
    if save_pipeline is None:
        return job.run()
    from robo_datasets.pipeline_file.saving import run_and_save

    return run_and_save(job, save_pipeline)


def build(
    source: Input,
    raw: Input | None = None,
    *,
    data_dir: StrPath | None = None,
    inputs: InputOptions = InputOptions(),
    options: BuildOptions = BuildOptions(),
    run: RunOptions = RunOptions(),
    save_pipeline: StrPath | None = None,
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
    kind, given = (None, source) if raw is None else (str(source), raw)
    request = Request(
        format=TFDS, source=given, kind=kind, out=data_dir, data_dir=data_dir, inputs=inputs, options=options
    )
    return _carry_out(request, run, save_pipeline)


def export(
    name: str,
    source: Input,
    out: StrPath,
    *,
    data_dir: StrPath | None = None,
    inputs: InputOptions = InputOptions(),
    run: RunOptions = RunOptions(),
    save_pipeline: StrPath | None = None,
) -> Summary:
    """Exports to the format of this name, with its default options. It may be one that another package adds."""
    catalog.planner(name)  # refuses any other name
    defaults = {argument: kind() for argument, kind in OPTION_CLASSES.get(name, {}).items()}
    request = Request(format=name, source=source, out=out, data_dir=data_dir, inputs=inputs, **defaults)
    return _carry_out(request, run, save_pipeline)


def export_tfrecord(
    source: Input,
    out: StrPath,
    *,
    data_dir: StrPath | None = None,
    inputs: InputOptions = InputOptions(),
    options: TFRecordOptions = TFRecordOptions(),
    run: RunOptions = RunOptions(),
    save_pipeline: StrPath | None = None,
) -> Summary:
    """Writes one TFRecord file an episode, and one record a step."""
    request = Request(format="tfrecord", source=source, out=out, data_dir=data_dir, inputs=inputs, options=options)
    return _carry_out(request, run, save_pipeline)


def export_hdf5(
    source: Input,
    out: StrPath,
    *,
    data_dir: StrPath | None = None,
    inputs: InputOptions = InputOptions(),
    options: Hdf5Options = Hdf5Options(),
    run: RunOptions = RunOptions(),
    save_pipeline: StrPath | None = None,
) -> Summary:
    """Writes HDF5 in ALOHA's layout, with a file for each episode, or in robomimic's, with one file for all."""
    request = Request(format="hdf5", source=source, out=out, data_dir=data_dir, inputs=inputs, options=options)
    return _carry_out(request, run, save_pipeline)


def export_video(
    source: Input,
    out: StrPath,
    *,
    data_dir: StrPath | None = None,
    inputs: InputOptions = InputOptions(),
    video: VideoOptions = VideoOptions(),
    run: RunOptions = RunOptions(),
    save_pipeline: StrPath | None = None,
) -> Summary:
    """Writes one MP4 for each camera of each episode, and `index.json` with their captions."""
    request = Request(format="video", source=source, out=out, data_dir=data_dir, inputs=inputs, video=video)
    return _carry_out(request, run, save_pipeline)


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
    save_pipeline: StrPath | None = None,
) -> Summary:
    """Writes a LeRobot dataset, and uploads it if `hub` says so."""
    request = Request(
        format="lerobot",
        source=source,
        out=out,
        data_dir=data_dir,
        inputs=inputs,
        options=options,
        video=video,
        hub=hub,
    )
    return _carry_out(request, run, save_pipeline)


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
    save_pipeline: StrPath | None = None,
) -> Summary:
    """Writes a folder whose `index.html` lists and plays every episode, suspects first, to mark those to drop."""
    request = Request(format=REVIEW, source=source, out=out, data_dir=data_dir, inputs=inputs)
    return _carry_out(request, run, save_pipeline)


def run_pipeline(
    file: StrPath, *, data_dir: StrPath | None = None, only: Sequence[str] = (), run: RunOptions = RunOptions()
) -> list[Summary]:
    """Makes the outputs of a pipeline file, or brings them up to date, and gives a summary of each in their order.

    `only` chooses some by format or path. The file's folder is this process's working directory until it returns.
    """
    from robo_datasets.pipeline_file.running import run_file

    results = run_file(file, data_dir, [only] if isinstance(only, str) else only, run)
    return [one.outcome for one in results if isinstance(one.outcome, Summary)]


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
