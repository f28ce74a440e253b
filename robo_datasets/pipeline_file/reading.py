"""A pipeline file, checked whole, as its inputs and its outputs with their options. No input is opened here."""

import dataclasses
import difflib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from robo_datasets import catalog
from robo_datasets.core.numbering import ByNumber
from robo_datasets.errors import ConversionError
from robo_datasets.io.validation import Place, unknown_key, validated
from robo_datasets.jobs.making import MADE_BY, PIPELINE, REMARKS
from robo_datasets.options import InputOptions, RunOptions, changed_fields, options_from
from robo_datasets.output_options import (
    OPTION_CLASSES,
    PIPELINE_FORMAT,
    TFDS,
    VERSION_KEY,
    with_version_asked_for,
)
from robo_datasets.pipeline_file.schema import edits_model, input_model, keys_of, output_model
from robo_datasets.pipeline_file.yaml_text import Document, read_yaml

_PARTS = ("inputs", "edits", "outputs")
_RUNNING = (*(field.name for field in dataclasses.fields(RunOptions) if field.name != "executor"), "json", "only")
# An output's values for these keys are added to those under `edits`. For any other key, they replace them.
ADDING_UP = ("exclude", "drop_episodes", "cut", "drop_fields", "rename")


@dataclass(frozen=True)
class FileInput:
    """One input. `options` has the options that differ from their defaults, by field name."""

    place: Place
    path: str
    data_dir: str | None
    options: Mapping[str, Any]


@dataclass(frozen=True)
class FileOutput:
    """One output.

    Attributes:
        out: Its `path`, or a build's `data_dir`.
        edits: The common ones and its own, by field, as far as they are not the defaults.
        arguments: Its format's options, by the names that `OPTION_CLASSES` has for them.
    """

    place: Place
    format: str
    out: str | None
    kind: str | None
    edits: Mapping[str, Any]
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class PipelineFile:
    """A checked pipeline file. Its paths are as they were typed."""

    document: Document
    inputs: Sequence[FileInput]
    outputs: Sequence[FileOutput]


def read_pipeline(path: Path, name: str) -> PipelineFile:
    """`name` stands for the file in messages."""
    document = read_yaml(path, name)
    _unwrap_record(document)
    content = document.content
    if not isinstance(content, dict):
        raise document.error((), "is not a pipeline file: expected the keys inputs and outputs, each with a list")
    _require_known_version(document)
    _require_known_keys(document, (), content, (VERSION_KEY, *_PARTS))
    edits = _checked(document, ("edits",), content.get("edits") or {}, edits_model())
    with naming(document, ("edits",)):
        options_of(edits)
    given = _items(document, "inputs")
    inputs = [_input(document, place, one, is_merged=len(given) > 1) for place, one in given]
    outputs = [_output(document, place, one, edits) for place, one in _items(document, "outputs")]
    return PipelineFile(document, inputs, outputs)


@contextmanager
def naming(document: Document, place: Place) -> Iterator[None]:
    """Begins a refusal with its place in the file: that of the key, if the refusal begins with a flag that is there."""
    try:
        yield
    except ConversionError as error:
        first, *others = error.args or [""]
        keys = [word.replace("-", "_") for word in re.findall(r"^(?:give either )?--([a-z-]+)", first)]
        places = ((*above, key) for key in keys for above in (place, ("edits",)))
        own = next((one for one in places if one in document.lines), place)
        error.args = (f"{document.where(own)}: {first}", *others)
        raise


def options_of(given: Mapping[str, Any]) -> InputOptions:
    options = options_from(InputOptions, _without_empty(given))
    ByNumber.of(options)  # refuses a wrong value
    return options


def _without_empty(given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if value is not None}


def _unwrap_record(document: Document) -> None:
    """An output's record of how it was made holds a pipeline."""
    record = document.content
    if not (isinstance(record, dict) and MADE_BY in record and PIPELINE in record):
        return
    if remarks := record.get(REMARKS):
        said = ". ".join(map(str, remarks)) if isinstance(remarks, list) else remarks
        raise document.error(
            (), f"would not repeat its dataset. {said}. To run it all the same, take `{REMARKS}` out of your copy"
        )
    document.content = record[PIPELINE]
    document.lines = {place[1:]: line for place, line in document.lines.items() if place[0] == PIPELINE}


def _require_known_version(document: Document) -> None:
    version = document.content.get(VERSION_KEY, "1")
    if not (isinstance(version, str) and re.fullmatch(r"[1-9][0-9]{0,5}", version)):
        raise document.error((VERSION_KEY,), f"should be the version of the file's format, such as {PIPELINE_FORMAT}")
    if int(version) > PIPELINE_FORMAT:
        raise document.error((), f"is of format {version}, which needs a newer robo_datasets; upgrade to run it")


def _items(document: Document, key: str) -> list[tuple[Place, Any]]:
    """The inputs or the outputs, each with its place in the file. A single one needs no list around it."""
    if not (given := document.content.get(key)):
        example = "{path: recordings}" if key == "inputs" else "{format: lerobot, path: out}"
        raise document.error((key,), f"is missing or empty; it needs a list of at least one, such as [{example}]")
    return [((key, index), one) for index, one in enumerate(given)] if isinstance(given, list) else [((key,), given)]


def _require_known_keys(document: Document, place: Place, given: Collection[str], known: Collection[str]) -> None:
    """Refuses an unknown key. If it is valid in another place, the message says where."""
    for key in (key for key in given if key not in known):
        formats = [name for name in OPTION_CLASSES if key in keys_of(output_model(name))]
        if key in _RUNNING:
            cause = f"is about one run, so it has no place in the file. Give --{key.replace('_', '-')} to the command"
        elif key in keys_of(edits_model()):
            cause = "belongs under edits, or under one input or output. Check its indentation"
        elif key in _PARTS:
            cause = "belongs at the start of its line, with no indentation"
        elif key == "path" and "kind" in known:
            cause = "is not a key of a build, which has data_dir and name"
        elif key in ("path", "data_dir") and "format" not in known:
            cause = "belongs under one input or output"
        elif formats:
            cause = f"is only for an output of the format {' or '.join(formats)}"
        else:
            cause = unknown_key(key, known)
        raise document.error((*place, key), cause)


def _checked(document: Document, place: Place, given: Any, model: type[BaseModel]) -> dict[str, Any]:
    """The validated values of the keys that are given, by field name."""
    _require_known_keys(document, place, given if isinstance(given, dict) else (), keys_of(model))
    found = validated(model, given, document.file, at=place, line_of=document.line_of)
    return found.model_dump(exclude_unset=True)


def _input(document: Document, place: Place, given: Any, *, is_merged: bool) -> FileInput:
    given = {"path": given} if isinstance(given, str) else given
    keys = _checked(document, place, given, input_model())
    if is_merged:  # to a merge's keys 30 is not 30.0, and Python gives an input either
        keys |= {name: int(one) for name, one in keys.items() if isinstance(one, float) and given[name].isdigit()}
    with naming(document, place):
        return FileInput(place, keys["path"], keys.get("data_dir"), changed_fields(options_of(keys)))


def _output(document: Document, place: Place, given: Any, common: Mapping[str, Any]) -> FileOutput:
    format_ = _format_of(document, place, given)
    keys = _checked(document, place, given, output_model(format_))
    if (kind := keys.get("kind")) and kind not in catalog.BUILD_COMMANDS:
        raise document.error(
            (*place, "kind"), f"should be one of {', '.join(catalog.BUILD_COMMANDS)}, not {kind!r:.80}"
        )
    if format_ == "lerobot" and not (keys.get("path") or keys.get("repo_id")):
        raise document.error((*place, "path"), "is missing. Only with repo_id is there a default")
    added = {name: [*(common.get(name) or ()), *(keys.get(name) or ())] for name in ADDING_UP}
    with naming(document, place):
        edits = changed_fields(options_of({**common, **keys, **added}))
        own = _without_empty(keys)
        if format_ == "lerobot":
            own |= with_version_asked_for(own.get("format_version"), own.get("trainer"))
        classes = OPTION_CLASSES.get(format_, {})
        arguments: dict[str, Any] = {name: options_from(one, own) for name, one in classes.items()}
    return FileOutput(place, format_, keys.get("data_dir" if format_ == TFDS else "path"), kind, edits, arguments)


def _format_of(document: Document, place: Place, given: Any) -> str:
    if not isinstance(given, dict):
        raise document.error(place, "should be a mapping, such as {format: lerobot, path: out}")
    if isinstance(name := given.get("format"), str) and name in OPTION_CLASSES:
        return name
    formats = list(dict.fromkeys([*OPTION_CLASSES, *catalog.exporter_names()]))
    if name in formats:
        return str(name)
    choices = f"one of {', '.join(formats)}"
    if name is None:
        _require_known_keys(document, place, difflib.get_close_matches("format", given, 1, 0.8), ["format"])
        raise document.error((*place, "format"), f"is missing; it is {choices}")
    close = difflib.get_close_matches(TFDS if name in ("build", "rlds") else f"{name!s:.80}".lower(), formats, n=1)
    hint = f". Did you mean {close[0]}?" if close else ""
    raise document.error((*place, "format"), f"should be {choices}, not {name!r:.80}{hint}")
