"""`--save-pipeline`: the file that repeats a job, from any working directory."""

import os
import shlex
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from robo_datasets.as_flags import beyond_flags, flags_of, inputs_of
from robo_datasets.core.dataset import Dataset
from robo_datasets.core.selection import Names, Patterns, names_of, patterns_in
from robo_datasets.core.source import Entry
from robo_datasets.errors import ConversionError, explaining_os_errors, without_credentials
from robo_datasets.io.storage.paths import StrPath, as_path, as_text
from robo_datasets.io.text import plain_number, read_text
from robo_datasets.jobs.making import is_profile_file
from robo_datasets.jobs.summary import Console, Summary
from robo_datasets.options import PATTERNS, SIDE_FILES
from robo_datasets.output_options import PIPELINE_FORMAT, TFDS, VERSION_KEY, as_keys
from robo_datasets.outputs import Job
from robo_datasets.pipeline import pipeline_of
from robo_datasets.pipeline_file.yaml_text import MAX_BYTES, as_yaml
from robo_datasets.recognition import tfds_data_dir
from robo_datasets.transforms.tasks import SetTasks

_HEADING = "# Saved by robo-datasets, which replaces it only while it is unedited"


def run_and_save(job: Job, given: StrPath) -> Summary:
    """All that can refuse the file does so before the job runs, and a job that is refused leaves no file."""
    if not isinstance(path := as_path(given), Path):
        raise ConversionError(f"--save-pipeline writes to a disk, and {path} is in a bucket")
    with explaining_os_errors():
        path = path.parent.resolve() / path.name
        text = _text_of(job, path)
        _require_free(path, text)
    summary = job.run()
    with explaining_os_errors(f"{job.folder} is complete, and the same command converts nothing again"):
        _require_free(path, text)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    line = shlex.join(["robo-datasets", "run", os.fspath(given), *["--append"] * job.options.append])
    Console(job.options.quiet).note(f"Saved the pipeline. To repeat this: {line}")
    return summary


def _heading_of(body: str) -> str:
    return f"{_HEADING} ({zlib.crc32(body.encode()):08x})"


def _require_free(path: Path, text: str) -> None:
    if not path.exists():
        above = next(folder for folder in path.parents if folder.exists())
        if not (above.is_dir() and os.access(above, os.W_OK)):
            raise ConversionError(f"--save-pipeline {path}: {above} is not a folder that can be written to")
        return
    try:
        old = read_text(path, MAX_BYTES) if path.is_file() else None
    except ValueError:
        old = None
    heading, _, body = (old or "").partition("\n")
    if old not in ("", text) and heading != _heading_of(body):
        raise ConversionError(
            f"--save-pipeline {path} is there already, and was written or edited by hand; "
            "choose another name, or delete it"
        )


def _text_of(job: Job, path: Path) -> str:
    request, dataset, paths = job.request, job.dataset, _Paths(path.parent)
    if obstacles := beyond_flags(dataset):
        raise _refusal(f"this dataset is made with {' and '.join(obstacles)}")
    inputs = [paths.input(one, None, request.data_dir) | paths.options(one) for one in inputs_of(dataset).values()]
    if not inputs:
        name = None if isinstance(request.source, Dataset) else as_text(request.source)
        inputs = [paths.input(dataset, name, request.data_dir)]
    place = {"data_dir" if request.format == TFDS else "path": paths.of(str(request.out))}
    kind = {"kind": request.kind} if request.kind else {}
    own = as_keys(*filter(None, [request.options]), request.video, request.hub)
    output = {"format": request.format} | place | kind | _with_plain_numbers(own)
    edits = _with_plain_numbers(paths.options(dataset))
    parts = {"inputs": inputs} | ({"edits": edits} if edits else {}) | {"outputs": [output]}
    for text in _texts_in(parts):
        if without_credentials(text) != text:
            raise _refusal(f"{text} holds credentials")
    body = as_yaml({VERSION_KEY: PIPELINE_FORMAT} | parts)
    if job.options.append:
        body = "# It was run with --append, without which the output holds only these inputs' episodes.\n" + body
    if len((text := f"{_heading_of(body)}\n{body}").encode()) > MAX_BYTES:
        raise _refusal("its lists are too long. Keep them in files, with paths that begin inside the input")
    return text


def _refusal(cause: str) -> ConversionError:
    return ConversionError(
        f"a pipeline file cannot repeat this: {cause}. Nothing was written; leave --save-pipeline out"
    )


def _with_plain_numbers(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key: plain_number(value) if isinstance(value, float) else value for key, value in keys.items()}


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for one in value.values() if isinstance(value, Mapping) else value:
            yield from _texts_in(one)


class _Paths:
    """Writes paths and patterns, which were given in the working directory, for a file in `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._is_here = folder, folder == Path.cwd()

    def of(self, given: str) -> str:
        """The path relative to the file, so that a project can be moved. An absolute path outside that folder stays."""
        if not isinstance(path := as_path(given), Path):
            return given
        whole = path.resolve() if ".." in path.parts else path.absolute()
        if path.is_absolute() and not whole.is_relative_to(self._folder):
            return given
        relative = os.path.relpath(whole, self._folder)
        return f"./{relative}" if relative.startswith("~") else relative

    def input(self, dataset: Dataset, name: str | None, data_dir: StrPath | None) -> dict[str, Any]:
        """A built dataset keeps its name. Any other stays as it was typed, with its links, if that leads there."""
        pipeline = pipeline_of(dataset)
        name, place = name or next(iter(pipeline.names), None), dataset.source.info().place
        if name and PurePosixPath(place).is_relative_to(str(as_path(name).resolve())):
            return {"path": self.of(name)}
        root = tfds_data_dir(data_dir)
        if name and PurePosixPath(place).is_relative_to(str((root / name.partition(":")[0]).resolve())):
            return {"path": name, "data_dir": self.of(str(root))}
        return {"path": self.of(place)}

    def options(self, dataset: Dataset) -> dict[str, Any]:
        found = flags_of(dataset)
        listing = cache(lambda: list(dataset.source.entries()))
        for name, value in found.items():
            if isinstance(value, Mapping):
                raise _refusal(f"its {name} is given as a dictionary, which it can take only as a JSON file")
            if name in PATTERNS:
                found[name] = [one for typed in value for one in self._patterns(typed, dataset, listing())]
            elif name in SIDE_FILES:
                found[name] = self.of(value)
            elif name == "profile" and is_profile_file(value):
                path = self.of(value)
                found[name] = path if "." in path or "/" in path else f"./{path}"  # or it might be taken for a name
        if tasks := flags_of(dataset).get("tasks"):
            globs = list(SetTasks(file=tasks).paths)
            if globs and self._meanings_here(globs, dataset, listing()):
                raise _refusal(f"the paths in {tasks} begin in the working directory. Begin them inside the input")
        return found

    def _patterns(self, typed: str, dataset: Dataset, listing: Sequence[Entry]) -> Sequence[str]:
        """A list stays a file, unless its lines are paths from the working directory."""
        globs = patterns_in([typed], dataset.source.root, listing)
        if meant := self._meanings_here(globs, dataset, listing):
            return meant
        return [typed if globs == (typed,) else self.of(typed)]

    def _meanings_here(self, globs: Sequence[str], dataset: Dataset, listing: Sequence[Entry]) -> list[str] | None:
        """What the globs mean in the working directory, or None if they mean the same in the file's folder."""
        known = Names(name for entry in listing for name in names_of(entry.id, entry.path))
        meant = Patterns(globs, dataset.source.root, known).understood()
        is_relative = any(
            one != typed and not typed.startswith(("/", "~")) for one, typed in zip(meant, globs, strict=True)
        )
        return meant if is_relative and not self._is_here else None
