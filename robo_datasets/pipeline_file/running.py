"""`run FILE`: checks every output, and then makes each."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from robo_datasets.errors import ConversionError, explaining_os_errors
from robo_datasets.io.lists import expand_lists
from robo_datasets.io.storage.paired import val_folder_of
from robo_datasets.io.storage.paths import AnyPath, StrPath, as_path, walk
from robo_datasets.jobs.claiming import MadeOtherwise
from robo_datasets.jobs.preflight import check_job
from robo_datasets.jobs.summary import Console, Summary
from robo_datasets.options import RunOptions
from robo_datasets.output_options import REVIEW, TFDS
from robo_datasets.outputs import Job, earlier_settings, prepare
from robo_datasets.pipeline_file.compiling import request_for
from robo_datasets.pipeline_file.outcome import OutputResult, SomeOutputsFailed
from robo_datasets.pipeline_file.reading import FileOutput, PipelineFile, naming, read_pipeline

_FOLDER_SETTINGS = ("TFDS_DATA_DIR", "HF_LEROBOT_HOME", "HF_HOME")


def run_file(given: StrPath, data_dir: StrPath | None, only: Sequence[str], run: RunOptions) -> list[OutputResult]:
    """The file's folder is the working directory meanwhile, so that paths and patterns mean what flags would."""
    if not isinstance(path := as_path(given), Path):
        raise ConversionError(f"{path} is not on a disk; copy it to one. Its inputs and outputs may be in buckets")
    file = read_pipeline(path, os.fspath(given))
    outputs = _chosen(file, only)
    with explaining_os_errors():
        path = path.parent.resolve() / path.name
    data_dir = data_dir and _whole(data_dir)
    run = replace(run, restore=[_whole(one) if expand_lists([one]) != (one,) else one for one in run.restore])
    with _working_in(path.parent):
        jobs = _checked_jobs(file, outputs, str(path), data_dir, run)
        return _run_all(file, jobs, Console(run.quiet))


def _whole(given: StrPath) -> str:
    path = as_path(given)
    return str(path.absolute() if isinstance(path, Path) else path)


@contextlib.contextmanager
def _working_in(folder: Path) -> Iterator[None]:
    """Changes the working directory. Relative folders in the environment's variables keep their meaning."""
    settings = {name: os.environ[name] for name in _FOLDER_SETTINGS if os.environ.get(name)}
    os.environ.update({name: _whole(value) for name, value in settings.items()})
    try:
        with contextlib.chdir(folder):
            yield
    finally:
        os.environ.update(settings)


def _names_of(output: FileOutput) -> list[str]:
    """The names by which `--only` chooses this output."""
    own = output.arguments["options"].name if output.format == TFDS else output.out
    return [output.format, *([os.path.normpath(own)] if own else [])]


def _chosen(file: PipelineFile, only: Sequence[str]) -> list[FileOutput]:
    known = list(dict.fromkeys(name for output in file.outputs for name in _names_of(output)))
    wanted = set(map(os.path.normpath, only))
    if unknown := wanted - set(known):
        raise ConversionError(
            f"--only {min(unknown)} is not an output of {file.document.file}; it has {', '.join(known)}"
        )
    return [output for output in file.outputs if not only or not wanted.isdisjoint(_names_of(output))]


def _checked_jobs(
    file: PipelineFile, outputs: Sequence[FileOutput], path: str, data_dir: StrPath | None, run: RunOptions
) -> list[tuple[FileOutput, Job]]:
    jobs = []
    for output in outputs:
        if output.format == REVIEW and run.append and all(_is_empty(one.path) for one in file.inputs):
            Console(run.quiet).note(f"There are no new recordings, so the review in {output.out} stays as it is")
            continue
        with naming(file.document, output.place):
            output = replace(output, out=output.out and _whole(output.out))
        request = request_for(file, output, data_dir, run)
        with naming(file.document, output.place):
            if output.format == REVIEW:
                commands = {"pipeline_file": path, "running_flags": _deciding_flags(data_dir, run)}
                # What it set aside would grow with every week whose recordings are deleted.
                following = replace(run, append=False, restore=(), prune=run.prune or run.append)
                job = prepare(replace(request, commands=commands), following)
            else:
                job = prepare(request, run)
        jobs.append((output, job))
    _require_apart(file, jobs)
    return [(output, _checked(file, output, job)) for output, job in jobs]


def _is_empty(given: str) -> bool:
    path = as_path(given)
    return path.is_dir() and next(walk(path), None) is None


def _deciding_flags(data_dir: StrPath | None, run: RunOptions) -> list[str]:
    return ["--append"] * run.append + (["--data-dir", os.fspath(data_dir)] if data_dir else [])


def _checked(file: PipelineFile, output: FileOutput, job: Job) -> Job:
    """The job, after its checks. A review with other settings is overwritten, since it holds no marks to lose."""
    with naming(file.document, output.place):
        try:
            check_job(job.plan, job.folder, job.options)
        except MadeOtherwise:
            if not (output.format == REVIEW and earlier_settings(REVIEW, job.folder, job.options)):
                raise
            return replace(job, options=replace(job.options, overwrite=True))
    return job


def _require_apart(file: PipelineFile, jobs: Sequence[tuple[FileOutput, Job]]) -> None:
    """No output is an input or holds one, and none lies at or in another."""
    taken: list[tuple[str, FileOutput]] = []
    for output, job in jobs:
        folders: list[AnyPath] = [job.folder.resolve()]
        if job.dataset.options.val_fraction and job.plan.target(job.plan.finished()).keeps_val_apart:
            folders.append(val_folder_of(folders[0]))
        for folder in map(str, folders):
            for place in job.dataset.source.describe().places:
                if _is_within(place, folder):
                    relation = "is an input" if place == folder else f"holds the input {place}"
                    raise file.document.error(
                        output.place, f"goes to {folder}, which {relation}; choose another folder"
                    )
            for other, owner in taken:
                if _is_within(folder, other) or _is_within(other, folder):
                    line = file.document.line_of(owner.place)
                    raise file.document.error(
                        output.place,
                        f"goes to {folder}, and the output in line {line} to {other}; give each a folder of its own",
                    )
        taken += [(str(folder), output) for folder in folders]


def _is_within(path: str, folder: str) -> bool:
    return PurePosixPath(path).is_relative_to(folder)


def _run_all(file: PipelineFile, jobs: Sequence[tuple[FileOutput, Job]], console: Console) -> list[OutputResult]:
    """An output that is refused only now keeps none of the others from being made."""
    results = []
    for number, (output, job) in enumerate(jobs, 1):
        if len(jobs) > 1:
            console.note(f"Output {number} of {len(jobs)}: {output.format}, in {job.folder}")
        outcome: Summary | ConversionError
        try:
            with naming(file.document, output.place):
                outcome = job.run()
        except ConversionError as error:
            outcome = error
        if job.options.quiet and len(jobs) > 1 and isinstance(outcome, Summary) and (outcome.removed or outcome.failed):
            console.warn(f"That was in output {number} of {len(jobs)}: {output.format}, in {job.folder}")
        results.append(OutputResult(output.format, job.folder, outcome))
    if any(isinstance(one.outcome, ConversionError) for one in results):
        raise SomeOutputsFailed(results)
    return results
