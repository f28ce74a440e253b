"""Each command as one function. They raise `ConversionError` where the command exits with status 2."""

import importlib
from typing import Literal

from robo_datasets.errors import ConversionError
from robo_datasets.inputs import open_input, tfds_data_dir
from robo_datasets.jobs.console import Console
from robo_datasets.jobs.run import run_job
from robo_datasets.jobs.summary import Summary
from robo_datasets.options import BuildOptions, HubOptions, InputOptions, LeRobotOptions, RunOptions, VideoOptions
from robo_datasets.storage.paths import StrPath, as_path

_BUILDERS = {
    "agilex": ("builders", "AgilexRdt"),
    "bridge": ("builders", "BridgeNumpy"),
    "droid_video": ("builders", "DroidVideo"),
    "lerobot": ("lerobot.builder", "FromLeRobot"),
}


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
    from robo_datasets.exporter.tfrecord import TFRecordExporter

    return run_job(TFRecordExporter(open_input(source, data_dir, inputs)), as_path(out), run)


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
    from robo_datasets.exporter.video import VideoExporter

    return run_job(VideoExporter(open_input(source, data_dir, inputs), video), as_path(out), run)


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
    exporter = LeRobotExporter(open_input(source, data_dir, inputs), options, video)
    # Checks the credentials before hours of work. A share of an array leaves the upload to the run that finishes.
    upload = Upload(hub, as_path(out)) if hub.push_to_hub and not run.num_jobs else None
    summary = run_job(exporter, as_path(out), run)
    if upload:
        upload.send(Console(run.quiet), is_open_x=exporter.profile.is_open_x)
    return summary
