"""The entry point of `inspect`. It gets the report from `inspection.py`, proposes a command, and saves the files."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from robo_datasets import catalog
from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode
from robo_datasets.core.selection import escape
from robo_datasets.core.survey import sample
from robo_datasets.errors import BadEpisode, ConversionError, explaining_os_errors
from robo_datasets.io.storage.paths import StrPath
from robo_datasets.jobs.target import Plan
from robo_datasets.options import InputOptions, RunOptions
from robo_datasets.pipeline import for_use, pipeline_of
from robo_datasets.recognition import as_kind
from robo_datasets.report import starting_profile
from robo_datasets.report.commands import Commands
from robo_datasets.report.inputs import inputs_of
from robo_datasets.report.inspection import Inspection, inspect_dataset
from robo_datasets.report.next_command import Advice


class Files(NamedTuple):
    """The files that `inspect` was asked to write."""

    html: StrPath | None
    suspects: StrPath | None
    profile: StrPath | None


@explaining_os_errors()
def inspect_input(
    dataset: Dataset, data_dir: StrPath | None, files: Files, run: RunOptions, *, read_all: bool
) -> Inspection:
    commands, row = Commands.of(dataset, data_dir), catalog.row_of(dataset.source)
    as_export = catalog.exporter_of(dataset.source)
    is_input = not as_export or as_export.is_input
    exports = {name: catalog.planner(name) for name in catalog.EXPORTERS} if is_input else {}
    builder = partial(catalog.load, row.builder)
    report, findings = inspect_dataset(
        dataset, exports, builder, run, every_episode=read_all, previews=files.html is not None
    )
    for file in filter(None, files):
        Path(file).parent.mkdir(parents=True, exist_ok=True)
    if files.suspects:
        Path(files.suspects).write_text("".join(f"{escape(suspect)}\n" for suspect in report.suspects), "utf-8")
    if files.profile:
        starting_profile.save_profile(dataset, report, Path(files.profile))
    plan_with = partial(_plan_with, dataset) if exports else None
    advice = Advice(
        dataset, report, findings, row.command or _raw_build(dataset), plan_with, files.suspects, files.profile
    )
    report.next_command = advice.next_command(commands)
    if files.html:
        from robo_datasets.report.page import render_page

        title = " + ".join(commands.names) or dataset.info.place
        Path(files.html).write_bytes(render_page(title, report, findings, inputs_of(dataset)))
    return report


def _raw_build(dataset: Dataset) -> str | None:
    """The word that builds a recorder's folders as its named dataset, if a sample shows that this keeps any."""
    if not (row := catalog.raw_row_of(dataset.source)):
        return None
    with suppress(ConversionError):
        pipeline = pipeline_of(dataset)
        as_named = replace(pipeline, open_source=as_kind(pipeline.open_source, *catalog.SOURCES), opened={})
        for reading in sample(for_use(as_named.dataset(), as_builder=True)):
            if reading.value is not None and _has_frames(reading.value):
                return row.command
    return None


def _has_frames(episode: Episode) -> bool:
    with suppress(BadEpisode):
        return all(camera[0].size for camera in episode.cameras.values())
    return False


def _plan_with(dataset: Dataset, inputs: InputOptions) -> Plan:
    return catalog.planner("lerobot")(pipeline_of(dataset).with_options(inputs, further_wins=True).dataset())
