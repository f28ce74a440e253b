"""The `robo-datasets` command: arguments in, library calls out."""

import atexit
import gc
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from cyclopts import App, CycloptsError, Parameter

import robo_datasets
from robo_datasets.cli_flags import (
    BuildFlags,
    Hdf5Flags,
    HubFlags,
    InputFlags,
    LeRobotFlags,
    LostInputFlags,
    LostLeRobotFlags,
    OutputRunFlags,
    RunFlags,
    TFRecordFlags,
    VideoFlags,
    group,
    help_of,
    plain,
)
from robo_datasets.errors import ConversionError, SeveralCauses, without_credentials
from robo_datasets.jobs.summary import NothingToWrite, Summary, printable, say
from robo_datasets.options import RunOptions
from robo_datasets.pipeline_file import outcome

# Before numpy is imported. Nothing here multiplies large matrices, and idle threads spin and keep us from forking.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

Command = TypeVar("Command", bound=Callable[..., int])


def _shown_default(value: object) -> str | None:
    """That a flag is off, empty or zero by default goes without saying."""
    return str(value) if value else None


app = App(
    name="robo-datasets",
    help="Check, edit and convert robot recordings to TFDS, LeRobot, HDF5, TFRecord or MP4 files.",
    version=robo_datasets.__version__,
    default_parameter=Parameter(negative=(), show_default=_shown_default),
    help_format="plaintext",
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
export = App(
    name="export",
    help="Convert any input to one of these formats.",
    help_prologue="Example:\n  robo-datasets export lerobot recordings/ out/",
)
app.command(export)


def _command(name: str, arguments: str, *examples: str) -> Callable[[Command], Command]:
    """Registers a command, whose help opens with the examples. Each of those is what follows its name."""
    lines = "".join(f"\n  robo-datasets {name} {example}" for example in examples)
    return (export if name.startswith("export ") else app).command(
        name=name.removeprefix("export "),
        help_prologue=f"Example{'s' * (len(examples) > 1)}:{lines}",
        usage=f"Usage: robo-datasets {name} {arguments} [FLAGS]",
    )


def _status(summary: Summary, run: RunFlags) -> int:
    if run.json:
        print(json.dumps(summary.as_dict()))
    return 1 if summary.failed else 0


@dataclass(frozen=True, kw_only=True)
class Reporting:
    """How a report is given.

    Attributes:
        quiet: Show no progress bars.
        json: Print the report as one JSON object.
    """

    data_dir: Annotated[str | None, help_of("data_dir")] = None
    workers: Annotated[int | None, help_of("workers")] = None
    quiet: bool = False
    json: bool = False

    def show(self, report: dict[str, Any], lines: Iterable[str]) -> None:
        text, encoding = json.dumps(report) if self.json else "\n".join(map(printable, lines)), sys.stdout.encoding
        print(text.encode(encoding, "backslashreplace").decode(encoding))


# The parser offers the nearest flag for a mistyped one, and `--dry-run` is nearest to one that deletes episodes.
_DESTRUCTIVE_ADVICE = re.compile(r""" Did you mean "?--(prune|overwrite)"?\?""")
_HIDDEN = Parameter(show=False)
Output = Annotated[Reporting, Parameter(name="*", group=group("Running"))]
File = Annotated[str | None, Parameter(metavar="FILE", group=group("Report"))]
Inputs = Annotated[str, Parameter(name="INPUT...")]
Paths = Annotated[
    str,
    Parameter(
        name="INPUT... OUT",
        help="Recordings or datasets, by path, URL or a build's name, and then the folder to write. "
        "Several inputs are merged.",
    ),
]


def _one(sources: Sequence[str], data_dir: str | None) -> Any:
    if not sources:
        raise ConversionError("give INPUT: a built dataset's name, or an RLDS, LeRobot or raw folder")
    return sources[0] if len(sources) == 1 else robo_datasets.merge(*sources, data_dir=data_dir)


def _input_and_out(paths: Sequence[str], run: RunFlags) -> tuple[Any, str]:
    if len(paths) < 2:
        raise ConversionError("give INPUT and OUT: a built dataset's name or any folder, and the folder to write")
    return _one(paths[:-1], run.data_dir), paths[-1]


@_command("build", "[KIND] INPUT...", "agilex recordings/", "my_lerobot_dataset/ --name my_robot")
def build(
    *sources: Inputs,
    inputs: InputFlags = InputFlags(),
    options: BuildFlags = BuildFlags(),
    run: OutputRunFlags = OutputRunFlags(),
) -> int:
    """Build a TFDS dataset, which tfds.load opens, from any input.

    Args:
        sources: Recordings or datasets, of which several are merged. KIND can be agilex, bridge or droid_video.
    """
    from robo_datasets.catalog import BUILD_COMMANDS

    is_word = len(sources) > 1 and not Path(sources[0]).exists()
    if is_word and len(sources) > 2 and sources[0] in BUILD_COMMANDS:
        sources, is_word = sources[1:], False  # each is recognised by its content
    # A merge needs a name, so without one the first word was meant for a kind.
    names_kind = len(sources) == 2 and (sources[0] in BUILD_COMMANDS or (is_word and options.name is None))
    given = sources if names_kind else [_one(sources, run.data_dir)]
    summary = robo_datasets.build(*given, inputs=plain(inputs), options=plain(options), **run.arguments)
    return _status(summary, run)


@_command("export tfrecord", "INPUT... OUT", "recordings/ out/")
def tfrecord(
    *paths: Paths,
    source: Annotated[str | None, Parameter(name="--input_path", show=False)] = None,
    out: Annotated[str | None, Parameter(name="--output_path", show=False)] = None,
    inputs: InputFlags = InputFlags(),
    options: TFRecordFlags = TFRecordFlags(),
    run: OutputRunFlags = OutputRunFlags(),
    depth: Annotated[int | None, _HIDDEN] = None,
) -> int:
    """Write a TFRecord file for each episode, with a record for each step.

    Args:
        source: The scripts' flag for INPUT.
        out: Theirs for OUT.
        depth: The Bridge script's flag. Files are found at any depth, so it is not needed.
    """
    given = _input_and_out([path for path in (source, *paths, out) if path is not None], run)
    summary = robo_datasets.export_tfrecord(*given, inputs=plain(inputs), options=plain(options), **run.arguments)
    return _status(summary, run)


@_command(
    "export hdf5", "INPUT... OUT", "recordings/ out/ --for act", "recordings/ out/ --for robomimic --resize 84x84"
)
def hdf5(
    *paths: Paths,
    inputs: InputFlags = InputFlags(),
    options: Hdf5Flags = Hdf5Flags(),
    run: OutputRunFlags = OutputRunFlags(),
) -> int:
    """Write HDF5 files, as ACT, RDT, robomimic and Diffusion Policy read them."""
    given = _input_and_out(paths, run)
    summary = robo_datasets.export_hdf5(*given, inputs=plain(inputs), options=plain(options), **run.arguments)
    return _status(summary, run)


@_command("export video", "INPUT... OUT", "recordings/ out/")
def video(
    *paths: Paths,
    inputs: InputFlags = InputFlags(),
    video: VideoFlags = VideoFlags(),
    run: OutputRunFlags = OutputRunFlags(),
) -> int:
    """Write an MP4 file for each camera of each episode, and an index of tasks."""
    summary = robo_datasets.export_video(
        *_input_and_out(paths, run), inputs=plain(inputs), video=plain(video), **run.arguments
    )
    return _status(summary, run)


@dataclass(frozen=True, kw_only=True)
class ScriptFlags:
    """Flags of lerobot's conversion script that ask for what happens anyway."""

    use_videos: bool = False
    image_writer_process: int | None = None
    image_writer_threads: int | None = None


@_command(
    "export lerobot",
    "INPUT... OUT",
    'recordings/ out/ --task "Fold the towel"',
    "monday/ tuesday/ out/ --for openpi",
)
def lerobot(
    *paths: Paths,
    raw_dir: Annotated[str | None, _HIDDEN] = None,
    inputs: InputFlags = InputFlags(),
    options: LeRobotFlags = LeRobotFlags(),
    video: VideoFlags = VideoFlags(),
    hub: HubFlags = HubFlags(),
    run: OutputRunFlags = OutputRunFlags(),
    script: Annotated[ScriptFlags, Parameter(name="*", show=False)] = ScriptFlags(),
) -> int:
    """Write a LeRobot dataset, and upload it to the Hub if asked."""
    if raw_dir is not None:
        if len(paths) > 1:
            raise ConversionError("give either INPUT or --raw-dir")
        paths = (raw_dir, *paths)
    source, out = _input_and_out(paths, run) if len(paths) > 1 else (_one(paths, run.data_dir), None)
    chosen = plain(options)
    if script.use_videos and chosen.images:
        raise ConversionError("give either --use-videos or --images")
    summary = robo_datasets.export_lerobot(
        source, out, inputs=plain(inputs), options=chosen, video=plain(video), hub=plain(hub), **run.arguments
    )
    return _status(summary, run)


@_command("inspect", "INPUT...", "recordings/ --html report.html")
def inspect(
    *sources: Inputs,
    html: File = None,
    save_suspects: File = None,
    save_profile: File = None,
    read_all: Annotated[bool, Parameter(name="--all", group=group("Report"))] = False,
    inputs: InputFlags = InputFlags(),
    output: Output = Reporting(),
) -> int:
    """Show what an input holds, what converting it would do, and what looks wrong.

    Args:
        sources: Recordings, datasets or exports, by path, URL or a build's name. Several are shown as their merge.
        html: Also write a page with frames and plots.
        save_suspects: Write a list of the episodes that have a problem, which --exclude takes.
        save_profile: Write a profile for you to check and then pass to --profile. For an unknown layout it is a guess.
        read_all: Read every episode and every frame, not a sample.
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
        run=RunOptions(workers=output.workers, quiet=output.quiet),
    )
    output.show(report.as_dict(), inspection_lines(report))
    return 0


@_command("review", "INPUT... OUT", "recordings/ review/    # then open review/index.html")
def review(*paths: Paths, inputs: InputFlags = InputFlags(), run: OutputRunFlags = OutputRunFlags()) -> int:
    """Write a web page on which to watch, drop, cut and relabel episodes."""
    given = _input_and_out(paths, run)
    return _status(robo_datasets.review(*given, inputs=plain(inputs), **run.arguments), run)


@_command("run", "FILE", "pipeline.yaml", "pipeline.yaml --append --only lerobot")
def run_pipeline(
    file: str,
    /,
    *,
    only: Annotated[Sequence[str], Parameter(metavar="FORMAT_OR_PATH", group=group("Running"))] = (),
    run: RunFlags = RunFlags(),
) -> int:
    """Make all the outputs of a pipeline file, or bring them up to date.

    Args:
        file: A YAML file of inputs, edits and outputs. Its keys are the flags, and its paths are relative to it.
        only: Make only the outputs of this format, or the one at this path. Can be repeated.
    """
    from robo_datasets.pipeline_file.running import run_file

    results = run_file(file, run.data_dir, only, run.options)
    if run.json:
        print(json.dumps(outcome.as_dict(results)))
    return 1 if any(one.has_failures for one in results) else 0


@_command("verify", "OUT", "out/ --against recordings/")
def verify(
    out: str,
    /,
    *further: Annotated[str, _HIDDEN],
    against: Annotated[list[str] | None, Parameter(metavar="INPUT...", group=group("Report"))] = None,
    read_all: Annotated[bool, Parameter(name="--all", group=group("Report"))] = False,
    inputs: LostInputFlags = LostInputFlags(),
    options: LostLeRobotFlags = LostLeRobotFlags(),
    scheduler: Annotated[str | None, help_of("scheduler")] = None,
    output: Output = Reporting(),
) -> int:
    """Check that a build or an export is complete, and that it matches its input.

    Args:
        out: A build, an export, or any LeRobot or RLDS dataset.
        further: The inputs after the first, in `--against A B`.
        against: Also compare OUT with the input that it was made from, or with its inputs in their order.
        read_all: Decode and compare every frame, not a sample.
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
        run=RunOptions(workers=output.workers, scheduler=scheduler, quiet=output.quiet),
    )
    output.show(report.as_dict(), verification_lines(report))
    return 1 if report.problems else 0


def _add_other_packages_exporters() -> None:
    from robo_datasets import catalog

    def add(name: str) -> None:
        def command(*paths: Paths, inputs: InputFlags = InputFlags(), run: OutputRunFlags = OutputRunFlags()) -> int:
            given = _input_and_out(paths, run)
            summary = robo_datasets.export(name, *given, inputs=plain(inputs), **run.arguments)
            return _status(summary, run)

        command.__doc__ = f"Write the {name} format, which a plugin adds."
        _command(f"export {name}", "INPUT... OUT", "recordings/ out/")(command)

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
