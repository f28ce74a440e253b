"""The `robo-datasets` command: arguments in, library calls out."""

import atexit
import gc
import json
import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import App, CycloptsError, Parameter

import robo_datasets
from robo_datasets.errors import ConversionError
from robo_datasets.jobs.summary import NothingToWrite, Summary, printable, say
from robo_datasets.options import BuildOptions, HubOptions, InputOptions, LeRobotOptions, RunOptions, VideoOptions

app = App(
    name="robo-datasets",
    help="Convert robot recordings to TFDS datasets, TFRecord, LeRobot and captioned video.",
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
        prune: Delete the episodes that are set aside.
        quiet: Print only failures, errors and the episodes that leave OUT.
        scheduler: Run the work on the Dask cluster at this address.
        num_jobs: Do only one of this many shares of the work. A run without it then finishes the result.
        job_index: Which share, counted from 0.
        json: Print the summary to standard output, as one JSON object.
    """

    data_dir: Annotated[str | None, Parameter(alias="--data_dir")] = None
    workers: Annotated[int | None, Parameter(name=["--workers", "--num_workers"])] = None
    overwrite: bool = False
    append: bool = False
    prune: bool = False
    quiet: bool = False
    scheduler: str | None = None
    num_jobs: int | None = None
    job_index: int | None = None
    json: bool = False

    @property
    def options(self) -> RunOptions:
        return RunOptions(**{name: value for name, value in vars(self).items() if name not in ("data_dir", "json")})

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


_IF_LOST = "The export's options, if OUT/.robo_datasets is gone"
Output = Annotated[Reporting, Parameter(name="*", group="Running")]
Inputs = Annotated[InputOptions, Parameter(name="*", group="Episodes")]
Video = Annotated[VideoOptions, Parameter(name="*", group="Video")]
Run = Annotated[Running, Parameter(name="*", group="Running")]
_HIDDEN = Parameter(show=False)


@app.command
def build(
    source: Annotated[str, Parameter(name="INPUT")],
    raw: str | None = None,
    /,
    *,
    inputs: Inputs = InputOptions(),
    options: Annotated[BuildOptions, Parameter(name="*", group="Dataset")] = BuildOptions(),
    run: Run = Running(),
) -> int:
    """Build recordings, or any other input, into a dataset that tfds.load opens.

    Args:
        source: A built dataset's name, or any folder. Before RAW: agilex, bridge, droid_video or lerobot.
        raw: The folder that holds recordings of that kind, at any depth.
    """
    summary = robo_datasets.build(source, raw, data_dir=run.data_dir, inputs=inputs, options=options, run=run.options)
    return run.status(summary)


@export.command
def tfrecord(
    source: Annotated[str, Parameter(name=["--input", "--input_path"])],
    out: Annotated[str, Parameter(name=["--out", "--output_path"])],
    *,
    inputs: Inputs = InputOptions(),
    run: Run = Running(),
    depth: Annotated[int | None, _HIDDEN] = None,
) -> int:
    """Write one TFRecord file an episode and one record a step, as RDT reads them.

    Args:
        source: A built dataset's name, or an RLDS, LeRobot or raw folder.
        out: The folder to write.
        depth: The Bridge script's flag. Files are found at any depth, so it is not needed.
    """
    return run.status(robo_datasets.export_tfrecord(source, out, data_dir=run.data_dir, inputs=inputs, run=run.options))


@export.command
def video(
    source: Annotated[str, Parameter(name="INPUT")],
    out: str,
    /,
    *,
    inputs: Inputs = InputOptions(),
    video: Video = VideoOptions(),
    run: Run = Running(),
) -> int:
    """Write one MP4 for each camera of each episode, and an index.json of captions.

    Args:
        source: A built dataset's name, or an RLDS, LeRobot or raw folder.
        out: The folder to write.
    """
    summary = robo_datasets.export_video(
        source, out, data_dir=run.data_dir, inputs=inputs, video=video, run=run.options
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
    source: Annotated[str | None, Parameter(name="INPUT")] = None,
    out: str | None = None,
    /,
    *,
    raw_dir: Annotated[str | None, _HIDDEN] = None,
    inputs: Inputs = InputOptions(),
    options: Annotated[LeRobotOptions, Parameter(name="*", group="Dataset")] = LeRobotOptions(),
    video: Video = VideoOptions(),
    hub: Annotated[HubOptions, Parameter(name="*", group="Hub")] = HubOptions(),
    run: Run = Running(),
    script: Annotated[ScriptFlags, Parameter(name="*", show=False)] = ScriptFlags(),
) -> int:
    """Write a LeRobot dataset, and upload it if asked.

    Args:
        source: A built dataset's name, or an RLDS, LeRobot or raw folder.
        out: The folder to write. Not needed with --repo-id.
    """
    if raw_dir is not None:
        if out is not None:
            raise ConversionError("give either INPUT or --raw-dir")
        source, out = raw_dir, source
    if source is None:
        raise ConversionError("give INPUT: a built dataset's name, or an RLDS, LeRobot or raw folder")
    if script.use_videos and options.images:
        raise ConversionError("give either --use-videos or --images")
    summary = robo_datasets.export_lerobot(
        source, out, data_dir=run.data_dir, inputs=inputs, options=options, video=video, hub=hub, run=run.options
    )
    return run.status(summary)


@app.command
def inspect(
    source: Annotated[str, Parameter(name="INPUT")],
    /,
    *,
    html: str | None = None,
    save_suspects: str | None = None,
    read_all: Annotated[bool, Parameter(name="--all")] = False,
    inputs: Inputs = InputOptions(),
    workers: int | None = None,
    output: Output = Reporting(),
) -> int:
    """Show what an input holds, what converting it would do, and what looks wrong.

    Args:
        source: Any input, or one of our exports.
        html: Write a page with pictures and plots to this file.
        save_suspects: Write the episodes that have a problem to this file, for --exclude.
        read_all: Read every episode and every frame, not a sample.
        workers: Number of worker processes.
    """
    from robo_datasets.report.text import inspection_lines

    report = robo_datasets.inspect(
        source,
        data_dir=output.data_dir,
        inputs=inputs,
        read_all=read_all,
        html=html,
        save_suspects=save_suspects,
        run=RunOptions(workers=workers, quiet=output.quiet),
    )
    output.show(report.as_dict(), inspection_lines(report))
    return 0


@app.command
def verify(
    out: str,
    /,
    *,
    against: str | None = None,
    read_all: Annotated[bool, Parameter(name="--all")] = False,
    inputs: Annotated[InputOptions, Parameter(name="*", group=_IF_LOST)] = InputOptions(),
    options: Annotated[LeRobotOptions, Parameter(name="*", group=_IF_LOST)] = LeRobotOptions(),
    output: Output = Reporting(),
    workers: Annotated[int | None, _HIDDEN] = None,
) -> int:
    """Check a built dataset or an export, from its own files and against its source.

    Args:
        out: A built dataset, one of our exports, or anyone's LeRobot or RLDS dataset.
        against: The input that it was made from.
        read_all: Decode and compare every picture, not a sample.
        workers: Taken as by every command, though this one runs in a single process.
    """
    from robo_datasets.report.text import verification_lines

    report = robo_datasets.verify(
        out,
        against=against,
        data_dir=output.data_dir,
        inputs=inputs,
        options=options,
        read_all=read_all,
        quiet=output.quiet,
    )
    output.show(report.as_dict(), verification_lines(report))
    return 1 if report.problems else 0


def _add_other_packages_exporters() -> None:
    from robo_datasets import catalog

    def add(name: str) -> None:
        def command(
            source: Annotated[str, Parameter(name="INPUT")],
            out: str,
            /,
            *,
            inputs: Inputs = InputOptions(),
            run: Run = Running(),
        ) -> int:
            summary = robo_datasets.export(name, source, out, data_dir=run.data_dir, inputs=inputs, run=run.options)
            return run.status(summary)

        export.command(command, name=name, help=f"Write the {name} format, which another package adds.")

    for name in catalog.exporter_names():
        if name not in export:
            add(name)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # nothing here multiplies matrices, and idle threads spin
    atexit.register(gc.freeze)  # spares the last collection, of memory that is about to go anyway
    try:
        if arguments[:1] == ["export"] and not {"tfrecord", "video", "lerobot"} & set(arguments[1:2]):
            _add_other_packages_exporters()
        if arguments == ["export"]:
            app.help_print(arguments, console=app.error_console)
            return 2
        return app(arguments, exit_on_error=False, print_error=False) or 0
    except (ConversionError, CycloptsError) as error:
        say(f"error: {error}")
        if "--json" in arguments:
            counts = error.summary.as_dict() if isinstance(error, NothingToWrite) else {}
            print(json.dumps(counts | {"error": str(error)}))
        return 2
    except KeyboardInterrupt:
        say("Interrupted. Finished work is kept; the same command resumes.")
        return 130
