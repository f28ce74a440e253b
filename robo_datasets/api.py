"""Each command as one function. They raise `ConversionError` where the command exits with status 2."""

import importlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from robo_datasets.catalog import open_input, tfds_data_dir
from robo_datasets.core.selection import escape
from robo_datasets.core.source import Source
from robo_datasets.errors import ConversionError, explaining_os_errors
from robo_datasets.io.storage.paths import StrPath, as_path
from robo_datasets.jobs.console import Console
from robo_datasets.jobs.job import run_job
from robo_datasets.jobs.state import Store
from robo_datasets.jobs.summary import Summary
from robo_datasets.options import BuildOptions, HubOptions, InputOptions, LeRobotOptions, RunOptions, VideoOptions

if TYPE_CHECKING:
    from robo_datasets.report.inspection import Inspection
    from robo_datasets.report.verification import Verification

_BUILDERS = {
    "agilex": ("builders", "AgilexRdt"),
    "bridge": ("builders", "BridgeNumpy"),
    "droid_video": ("builders", "DroidVideo"),
    "lerobot": ("sources.lerobot.builder", "FromLeRobot"),
}


def _open_for(out: StrPath, source: StrPath, data_dir: StrPath | None, inputs: InputOptions, run: RunOptions) -> Source:
    """In a week without new recordings, the input of an `append` may be an empty folder."""
    with explaining_os_errors():
        kind = Store(as_path(out)).kind_of_source() if run.append else None
    return open_input(source, data_dir, inputs, if_empty=kind)


def build(
    source: Literal["agilex", "bridge", "droid_video", "lerobot"],
    raw: StrPath,
    *,
    data_dir: StrPath | None = None,
    inputs: InputOptions = InputOptions(),
    options: BuildOptions = BuildOptions(),
    run: RunOptions = RunOptions(),
) -> Summary:
    """Builds the recordings in `raw` into a TFDS dataset, or brings that dataset up to date."""
    if source not in _BUILDERS:
        raise ConversionError(f"cannot build {source!r}; choose from {', '.join(_BUILDERS)}")
    from robo_datasets.rlds.sharding import Sharding

    if (source == "lerobot") != (options.name is not None):
        raise ConversionError("`build lerobot` needs --name, and the other sources have names of their own")
    module, name = _BUILDERS[source]
    builder = getattr(importlib.import_module(f"robo_datasets.{module}"), name)
    if options.name:
        builder.require_free_name(options.name)
    folder = tfds_data_dir(data_dir) / (options.name or builder.name) / options.config / str(builder.VERSION)
    summary: Summary = builder.build(builder.target(as_path(raw), inputs, options, Sharding()), folder, run)
    return summary


def export_tfrecord(
    source: StrPath,
    out: StrPath,
    *,
    data_dir: StrPath | None = None,
    inputs: InputOptions = InputOptions(),
    run: RunOptions = RunOptions(),
) -> Summary:
    """Writes one TFRecord file an episode. `source` is a built dataset's name, or an RLDS, LeRobot or raw folder."""
    from robo_datasets.exporter.tfrecord.exporter import TFRecordExporter

    return run_job(TFRecordExporter(_open_for(out, source, data_dir, inputs, run)), as_path(out), run)


def export_video(
    source: StrPath,
    out: StrPath,
    *,
    data_dir: StrPath | None = None,
    inputs: InputOptions = InputOptions(),
    video: VideoOptions = VideoOptions(),
    run: RunOptions = RunOptions(),
) -> Summary:
    """Writes one MP4 for each camera of each episode, and `index.json` with their captions."""
    from robo_datasets.exporter.video.exporter import VideoExporter

    return run_job(VideoExporter(_open_for(out, source, data_dir, inputs, run), video), as_path(out), run)


def export_lerobot(
    source: StrPath,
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
    from robo_datasets.exporter.lerobot.exporter import LeRobotExporter
    from robo_datasets.exporter.lerobot.hub import Upload, lerobot_home

    if out is None:
        if hub.repo_id is None:
            raise ConversionError("give OUT, or --repo-id to write where lerobot looks for that name")
        out = lerobot_home() / hub.repo_id
    exporter = LeRobotExporter(_open_for(out, source, data_dir, inputs, run), options, video)
    # Checks the credentials before hours of work. A share of an array leaves the upload to the run that finishes.
    upload = Upload(hub, as_path(out)) if hub.push_to_hub and not run.num_jobs else None
    summary = run_job(exporter, as_path(out), run)
    for name in ("public", "license"):
        if getattr(hub, name) and not hub.push_to_hub:
            summary.warnings[warning := f"--{name} does nothing without --push-to-hub"] = 0
            Console(run.quiet).note(f"  warning: {warning}")
    if upload:
        upload.send(Console(run.quiet), is_open_x=exporter.profile.is_open_x)
    return summary


def inspect(
    source: StrPath,
    *,
    data_dir: StrPath | None = None,
    inputs: InputOptions = InputOptions(),
    read_all: bool = False,
    html: StrPath | None = None,
    save_suspects: StrPath | None = None,
    run: RunOptions = RunOptions(),
) -> "Inspection":
    """Looks at any input or export. `html` and `save_suspects` name files to write."""
    from robo_datasets.report.inspection import inspect_source, next_command
    from robo_datasets.report.stored import open_anything

    opened = open_anything(source, data_dir, inputs)
    report, findings = inspect_source(opened, run, every_episode=read_all, previews=html is not None)
    paths = (os.fspath(path) if path else None for path in (data_dir, save_suspects))
    report.next_command = next_command(opened, os.fspath(source), *paths)
    with explaining_os_errors():
        for file in filter(None, (save_suspects, html)):
            Path(file).parent.mkdir(parents=True, exist_ok=True)
        if save_suspects:
            Path(save_suspects).write_text(
                "".join(f"{escape(name)}\n" for name in report.suspects), "utf-8", "backslashreplace"
            )
        if html:
            from robo_datasets.report.page import render_page

            Path(html).write_bytes(render_page(os.fspath(source), report, findings, inputs.jpeg_order))
    return report


def verify(
    out: StrPath,
    *,
    against: StrPath | None = None,
    data_dir: StrPath | None = None,
    inputs: InputOptions = InputOptions(),
    options: LeRobotOptions = LeRobotOptions(),
    read_all: bool = False,
    quiet: bool = False,
) -> "Verification":
    """Checks a built dataset or an export. `inputs` and `options` serve where it has lost its own record of them."""
    from robo_datasets.report.verification import verify_output

    return verify_output(out, against, data_dir, inputs, options, Console(quiet), every_frame=read_all)
