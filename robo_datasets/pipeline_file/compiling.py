"""From a pipeline file's inputs and one of its outputs to the request that the same flags would make."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from robo_datasets.errors import ConversionError, explaining_os_errors
from robo_datasets.io.storage.paths import StrPath, as_path
from robo_datasets.jobs.manifest import MERGED
from robo_datasets.jobs.state import State
from robo_datasets.merging.source import OF_THE_WHOLE
from robo_datasets.opening import Input, given_twice, merge_inputs, open_input
from robo_datasets.options import InputOptions, RunOptions
from robo_datasets.output_options import REVIEW, TFDS, key_of
from robo_datasets.outputs import Request, folder_of
from robo_datasets.pipeline_file.reading import FileInput, FileOutput, PipelineFile, naming
from robo_datasets.recognition import recognise

# These options may be given both under an input and for all inputs, and then both values apply.
_OF_BOTH = ("exclude", "drop_episodes", "cut")
# An input is opened before it gets the common edits, and each key here is invalid without the option it names.
_NEEDS = {"motion_threshold": "trim", "fit": "resize"}


def request_for(file: PipelineFile, output: FileOutput, data_dir: StrPath | None, run: RunOptions) -> Request:
    """`data_dir` is the default. Relative paths are taken from the working directory."""
    first = file.inputs[0]
    request = Request(
        format=output.format,
        source=first.path,
        out=(output.out or data_dir) if output.format == TFDS else output.out,
        data_dir=first.data_dir or data_dir,
        kind=output.kind,
        **output.arguments,
    )
    for one in file.inputs:
        _require_agreement(file, one, output)
    if len(file.inputs) > 1:
        merged = _merged(file, [one.options for one in file.inputs], output, data_dir)
        return replace(request, source=merged, kind=None, inputs=InputOptions(**output.edits))
    with naming(file.document, first.place), explaining_os_errors():
        if not as_path(first.path).exists():
            recognise(first.path, request.data_dir)  # refuses any but a built dataset's name
    own = _own_in_a_merge(first, request, run)
    whole = {name: value for name, value in first.options.items() if name not in own}
    both = {name: (*whole[name], *output.edits[name]) for name in _OF_BOTH if name in whole and name in output.edits}
    with naming(file.document, first.place):
        request = replace(request, inputs=InputOptions(**{**whole, **output.edits, **both}))
    return replace(request, source=_merged(file, [own], output, data_dir)) if own else request


def _require_agreement(file: PipelineFile, one: FileInput, output: FileOutput) -> None:
    may_differ = (*_OF_BOTH, *(OF_THE_WHOLE if len(file.inputs) > 1 else ()))
    for name in sorted(one.options.keys() & output.edits.keys()):
        if one.options[name] != output.edits[name] and name not in may_differ:
            own = (*output.place, key_of(name))
            line = file.document.line_of(own if own in file.document.lines else ("edits", key_of(name)))
            raise file.document.error(
                (*one.place, key_of(name)),
                f"has another value in line {line}, which is for all inputs. Give it either there, or under each input",
            )


def _own_in_a_merge(only: FileInput, request: Request, run: RunOptions) -> dict[str, Any]:
    """The options that stay with a file's only input, when that is appended to a merge which was made without them."""
    if not (run.append and only.options) or request.format == REVIEW or request.kind:
        return {}
    with explaining_os_errors():
        state = State(folder_of(request))
        if state.kind_of_source() != MERGED:
            return {}
        of_all = state.published_settings()
    return {name: value for name, value in only.options.items() if name not in of_all and name != "val_fraction"}


def _merged(
    file: PipelineFile, options: list[Mapping[str, Any]], output: FileOutput, data_dir: StrPath | None
) -> Input:
    """The file's inputs as one merge. `options` has each input's own options."""
    given: list[Input] = []
    seen = []
    for one, own in zip(file.inputs, options, strict=True):
        needed = {need: output.edits[need] for name, need in _NEEDS.items() if name in own and need in output.edits}
        with naming(file.document, one.place):
            if "val_fraction" in own:
                raise ConversionError("--val-fraction applies to all inputs together; give it under edits")
            dataset = open_input(one.path, one.data_dir or data_dir, InputOptions(**needed | dict(own)))
            if (known_by := (dataset.source.info().place, own)) in seen:
                raise given_twice(known_by[0])
        seen.append(known_by)
        given.append(dataset)
    return merge_inputs(given, data_dir, InputOptions())
