"""The `robo-datasets` command: arguments in, library calls out."""

import atexit
import gc
import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, CycloptsError, Parameter

import robo_datasets
from robo_datasets.cli_flags import (
    BuildFlags,
    Hdf5Flags,
    InputFlags,
    LeRobotFlags,
    LostInputFlags,
    LostLeRobotFlags,
    TFRecordFlags,
    group,
    plain,
)
from robo_datasets.errors import ConversionError, SeveralCauses, without_credentials
from robo_datasets.jobs.summary import NothingToWrite, Summary, printable, say
from robo_datasets.options import (
    HubOptions,
    RunOptions,
    VideoOptions,
    options_from,
)
from robo_datasets.pipeline_file import outcome

# Before numpy is imported. Nothing here multiplies large matrices, and idle threads spin and keep us from forking.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

app = App(
    name="robo-datasets",
    help="Check, edit and convert robot recordings, to TFDS datasets, TFRecord, LeRobot, HDF5 and captioned video.",
    version=robo_datasets.__version__,
    default_parameter=Parameter(negative=()),
    help_format="plaintext",
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
export = App(name="export", help="Render a built dataset or an RLDS, LeRobot or raw folder in another format.")
app.command(export)


@dataclass(frozen=True, kw_only=True)
class Running:
    """How the command runs.

    Attributes:
        data_dir: Where built datasets are. The default is TFDS_DATA_DIR, or ~/tensorflow_datasets.
        workers: Number of worker processes. The default fits the cores and the memory that we may use.
        overwrite: Convert everything again, also with other options. The old result stays until the new is whole.
        append: Keep OUT's episodes and their numbers, bring back those whose recordings are gone, and add new ones.
        restore: With --append: bring back the excluded episodes that match this glob, or one in this file.
        prune: Delete the episodes that are set aside.
        quiet: Print only failures, errors and the episodes that leave OUT.
        scheduler: Run the work on the Dask cluster at this address.
        num_jobs: Do only one of this many shares of the work. A run without it then finishes the result.
        job_index: Which share, counted from 0.
        json: Print the summary to standard output, as one JSON object.
    """

    data_dir: str | None = None
    workers: Annotated[int | None, Parameter(name=["--workers", "--num_workers"])] = None
    overwrite: bool = False
    append: bool = False
    restore: Sequence[str] = ()
    prune: bool = False
    quiet: bool = False
    scheduler: str | None = None
    num_jobs: int | None = None
    job_index: int | None = None
    json: bool = False

    @property
    def options(self) -> RunOptions:
        return options_from(RunOptions, vars(self))


@dataclass(frozen=True, kw_only=True)
class RunningOne(Running):
    """How a command that makes one output runs."""

    save_pipeline: Annotated[
        str | None, Parameter(help="Also write this pipeline file, with which `run` repeats the command.")
    ] = None

    @property
    def arguments(self) -> dict[str, Any]:
        """Those that every function for an output takes."""
        return {"data_dir": self.data_dir, "run": self.options, "save_pipeline": self.save_pipeline}

    def status(self, summary: Summary) -> int:
        if self.json:
            print(json.dumps(summary.as_dict()))
        return 1 if summary.failed else 0


@dataclass(frozen=True, kw_only=True)
class Reporting:
    """How a report is given.

    Attributes:
        data_dir: Where built datasets are. The default is TFDS_DATA_DIR, or ~/tensorflow_datasets.
        quiet: Show no progress.
        json: Print the report as one JSON object.
    """

    data_dir: str | None = None
    quiet: bool = False
    json: bool = False

    def show(self, report: dict[str, Any], lines: Iterable[str]) -> None:
        text, encoding = json.dumps(report) if self.json else "\n".join(map(printable, lines)), sys.stdout.encoding
        print(text.encode(encoding, "backslashreplace").decode(encoding))


# The parser offers the nearest flag for a mistyped one, and `--dry-run` is nearest to one that deletes episodes.
_DESTRUCTIVE_ADVICE = re.compile(r""" Did you mean "?--(prune|overwrite)"?\?""")
_HIDDEN = Parameter(show=False)
Output = Annotated[Reporting, Parameter(name="*", group=group("Running"))]
Video = Annotated[VideoOptions, Parameter(name="*", group=group("Video"))]
Run = Annotated[RunningOne, Parameter(name="*", group=group("Running"))]
Paths = Annotated[str, Parameter(name="INPUT... OUT")]


def _one(sources: Sequence[str], data_dir: str | None) -> Any:
    if not sources:
        raise ConversionError("give INPUT: a built dataset's name, or an RLDS, LeRobot or raw folder")
    return sources[0] if len(sources) == 1 else robo_datasets.merge(*sources, data_dir=data_dir)


def _input_and_out(paths: Sequence[str], run: Running) -> tuple[Any, str]:
    if len(paths) < 2:
        raise ConversionError("give INPUT and OUT: a built dataset's name or any folder, and the folder to write")
    return _one(paths[:-1], run.data_dir), paths[-1]


@app.command
def build(
    *sources: Annotated[str, Parameter(name="INPUT...")],
    inputs: InputFlags = InputFlags(),
    options: BuildFlags = BuildFlags(),
    run: Run = RunningOne(),
) -> int:
    """Build recordings, or any other input, into a dataset that tfds.load opens.

    Args:
        sources: Built datasets' names, or any folders. Before one: agilex, bridge or droid_video.
    """
    from robo_datasets.catalog import BUILD_COMMANDS

    is_word = len(sources) > 1 and not Path(sources[0]).exists()
    if is_word and len(sources) > 2 and sources[0] in BUILD_COMMANDS:
        sources, is_word = sources[1:], False  # each is recognised by its content
    # A merge needs a name, so without one the first word was meant for a kind.
    names_kind = len(sources) == 2 and (sources[0] in BUILD_COMMANDS or (is_word and options.name is None))
    given = sources if names_kind else [_one(sources, run.data_dir)]
    summary = robo_datasets.build(*given, inputs=plain(inputs), options=plain(options), **run.arguments)
    return run.status(summary)


@export.command
def tfrecord(
    *paths: Paths,
    source: Annotated[str | None, Parameter(name="--input_path", show=False)] = None,
    out: Annotated[str | None, Parameter(name="--output_path", show=False)] = None,
    inputs: InputFlags = InputFlags(),
    options: TFRecordFlags = TFRecordFlags(),
    run: Run = RunningOne(),
    depth: Annotated[int | None, _HIDDEN] = None,
) -> int:
    """Write one TFRecord file an episode and one record a step, as RDT reads them.

    Args:
        paths: Built datasets' names, or RLDS, LeRobot or raw folders; then the folder to write.
        source: The scripts' flag for INPUT.
        out: Theirs for OUT.
        depth: The Bridge script's flag. Files are found at any depth, so it is not needed.
    """
    given = _input_and_out([path for path in (source, *paths, out) if path is not None], run)
    summary = robo_datasets.export_tfrecord(*given, inputs=plain(inputs), options=plain(options), **run.arguments)
    return run.status(summary)


@export.command(name="hdf5")
def hdf5(
    *paths: Paths, inputs: InputFlags = InputFlags(), options: Hdf5Flags = Hdf5Flags(), run: Run = RunningOne()
) -> int:
    """Write HDF5 files, as ACT, RDT, robomimic and Diffusion Policy read them.

    Args:
        paths: Built datasets' names, or RLDS, LeRobot or raw folders; then the folder to write.
    """
    given = _input_and_out(paths, run)
    summary = robo_datasets.export_hdf5(*given, inputs=plain(inputs), options=plain(options), **run.arguments)
    return run.status(summary)


@export.command
def video(
    *paths: Paths, inputs: InputFlags = InputFlags(), video: Video = VideoOptions(), run: Run = RunningOne()
) -> int:
    """Write one MP4 for each camera of each episode, and an index.json of captions.

    Args:
        paths: Built datasets' names, or RLDS, LeRobot or raw folders; then the folder to write.
    """
    summary = robo_datasets.export_video(
        *_input_and_out(paths, run), inputs=plain(inputs), video=video, **run.arguments
    )
    return run.status(summary)


@dataclass(frozen=True, kw_only=True)
class ScriptFlags:
    """Flags of lerobot's conversion script that ask for what happens anyway."""

    use_videos: bool = False
    image_writer_process: int | None = None
    image_writer_threads: int | None = None


@export.command
def lerobot(
    *paths: Paths,
    raw_dir: Annotated[str | None, _HIDDEN] = None,
    inputs: InputFlags = InputFlags(),
    options: LeRobotFlags = LeRobotFlags(),
    video: Video = VideoOptions(),
    hub: Annotated[HubOptions, Parameter(name="*", group=group("Hub"))] = HubOptions(),
    run: Run = RunningOne(),
    script: Annotated[ScriptFlags, Parameter(name="*", show=False)] = ScriptFlags(),
) -> int:
    """Write a LeRobot dataset, and upload it if asked.

    Args:
        paths: Built datasets' names, or RLDS, LeRobot or raw folders; then the folder to write, or --repo-id.
    """
    if raw_dir is not None:
        if len(paths) > 1:
            raise ConversionError("give either INPUT or --raw-dir")
        paths = (raw_dir, *paths)
    source, out = _input_and_out(paths, run) if len(paths) > 1 else (_one(paths, run.data_dir), None)
    chosen = plain(options)
    if script.use_videos and chosen.images:
        raise ConversionError("give either --use-videos or --images")
    summary = robo_datasets.export_lerobot(
        source, out, inputs=plain(inputs), options=chosen, video=video, hub=hub, **run.arguments
    )
    return run.status(summary)


@app.command
def inspect(
    *sources: Annotated[str, Parameter(name="INPUT...")],
    html: str | None = None,
    save_suspects: str | None = None,
    save_profile: str | None = None,
    read_all: Annotated[bool, Parameter(name="--all")] = False,
    inputs: InputFlags = InputFlags(),
    workers: int | None = None,
    output: Output = Reporting(),
) -> int:
    """Show what an input holds, what converting it would do, and what looks wrong.

    Args:
        sources: Any input, or one of our exports. Several inputs are shown as their merge.
        html: Write a page with pictures and plots to this file.
        save_suspects: Write the episodes that have a problem to this file, for --exclude.
        save_profile: Write a profile to this file, to check and then give to --profile. An unknown layout's is a guess.
        read_all: Read every episode and every frame, not a sample.
        workers: Number of worker processes.
    """
    from robo_datasets.report.text import inspection_lines

    report = robo_datasets.inspect(
        _one(sources, output.data_dir),
        data_dir=output.data_dir,
        inputs=plain(inputs),
        read_all=read_all,
        html=html,
        save_suspects=save_suspects,
        save_profile=save_profile,
        run=RunOptions(workers=workers, quiet=output.quiet),
    )
    output.show(report.as_dict(), inspection_lines(report))
    return 0


@app.command
def review(*paths: Paths, inputs: InputFlags = InputFlags(), run: Run = RunningOne()) -> int:
    """Write a page that plays every episode, suspects first, to mark those to drop.

    Args:
        paths: Any input, or several; then the folder to write. Open its index.html in a browser.
    """
    given = _input_and_out(paths, run)
    return run.status(robo_datasets.review(*given, inputs=plain(inputs), **run.arguments))


@app.command(name="run")
def run_pipeline(
    file: str,
    /,
    *,
    only: Sequence[str] = (),
    run: Annotated[Running, Parameter(name="*", group=group("Running"))] = Running(),
) -> int:
    """Make all the outputs of a pipeline file, or bring them up to date.

    Args:
        file: YAML with inputs, edits and outputs. Its keys are the flags, and its paths begin in its own folder.
        only: Make only the outputs of this format, or the one at this path. May be repeated.
    """
    from robo_datasets.pipeline_file.running import run_file

    results = run_file(file, run.data_dir, only, run.options)
    if run.json:
        print(json.dumps(outcome.as_dict(results)))
    return 1 if any(one.has_failures for one in results) else 0


@app.command
def verify(
    out: str,
    /,
    *further: Annotated[str, _HIDDEN],
    against: list[str] | None = None,
    read_all: Annotated[bool, Parameter(name="--all")] = False,
    inputs: LostInputFlags = LostInputFlags(),
    options: LostLeRobotFlags = LostLeRobotFlags(),
    workers: int | None = None,
    scheduler: str | None = None,
    output: Output = Reporting(),
) -> int:
    """Check a built dataset or an export, from its own files and against its source.

    Args:
        out: A built dataset, one of our exports, or anyone's LeRobot or RLDS dataset.
        further: The inputs after the first, in `--against A B`.
        against: The input that it was made from, or the inputs in their order.
        read_all: Decode and compare every picture, not a sample.
        workers: Number of worker processes.
        scheduler: Run the work on the Dask cluster at this address.
    """
    from robo_datasets.report.text import verification_lines

    if further and not against:
        raise ConversionError(f"verify takes one OUT; give {further[0]} after --against if it is an input")
    report = robo_datasets.verify(
        out,
        against=_one([*against, *further], output.data_dir) if against else None,
        data_dir=output.data_dir,
        inputs=plain(inputs),
        options=plain(options),
        read_all=read_all,
        run=RunOptions(workers=workers, scheduler=scheduler, quiet=output.quiet),
    )
    output.show(report.as_dict(), verification_lines(report))
    return 1 if report.problems else 0


def _add_other_packages_exporters() -> None:
    from robo_datasets import catalog

    def add(name: str) -> None:
        def command(*paths: Paths, inputs: InputFlags = InputFlags(), run: Run = RunningOne()) -> int:
            given = _input_and_out(paths, run)
            summary = robo_datasets.export(name, *given, inputs=plain(inputs), **run.arguments)
            return run.status(summary)

        export.command(command, name=name, help=f"Write the {name} format, which another package adds.")

    for name in catalog.exporter_names():
        if name not in export:
            add(name)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    os.environ.setdefault("JE_ARROW_MALLOC_CONF", "background_thread:false")  # pyarrow's would keep us from forking
    atexit.register(gc.freeze)  # spares the last collection, of memory that is about to go anyway
    try:
        if arguments[:1] == ["export"] and not any(name in export for name in arguments[1:2] if name.isalnum()):
            _add_other_packages_exporters()
        if arguments == ["export"]:
            app.help_print(arguments, console=app.error_console)
            return 2
        return app(arguments, exit_on_error=False, print_error=False) or 0
    except (ConversionError, CycloptsError) as error:
        first, *others = error.args if isinstance(error, SeveralCauses) else [error]
        for line in (f"error: {_DESTRUCTIVE_ADVICE.sub('', str(first))}", *others):
            say(line)
        if "--json" in arguments:
            counts = error.summary.as_dict() if isinstance(error, NothingToWrite) else {}
            counts |= outcome.as_dict(error.results) if isinstance(error, outcome.SomeOutputsFailed) else {}
            print(json.dumps(counts | {"error": without_credentials(_DESTRUCTIVE_ADVICE.sub("", str(error)))}))
        return 2
    except KeyboardInterrupt:
        say("Interrupted. Finished work is kept; the same command resumes.")
        return 130
