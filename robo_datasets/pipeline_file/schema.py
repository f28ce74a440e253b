"""The keys of a pipeline file and their types, derived from the classes of options."""

import dataclasses
import re
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, create_model

from robo_datasets.options import InputOptions
from robo_datasets.output_options import OPTION_CLASSES, TFDS, key_of


def _as_path(given: str) -> str:
    if not given.strip() or "\0" in given:
        raise ValueError("a path is not blank, and has no NUL")
    return given


Path = Annotated[str, AfterValidator(_as_path)]


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


def _cuts_rejoined(given: Any) -> Any:
    """YAML splits `[2=:60,70:90]` at its comma."""
    cuts: list[Any] = []
    for item in given if isinstance(given, list) else [given]:
        if cuts and isinstance(cuts[-1], str) and isinstance(item, str) and "=" not in item:
            cuts[-1] += f",{item}"
        else:
            cuts.append(item)
    return None if given is None else cuts


def _with_v(given: Any) -> Any:
    """2.1 for v2.1, and 3 for v3.0."""
    found = re.fullmatch(r"[vV]?(\d)(\.\d)?", given) if isinstance(given, str) else None
    return f"v{found[1]}{found[2] or '.0'}" if found else given


_AS_TYPED = {"cut": _cuts_rejoined, "format_version": _with_v}


def _fields_of(*classes: type) -> dict[str, Any]:
    """The fields of these classes of options, for pydantic. A missing or empty key stands for its default."""
    fields = {}
    for field in (field for one in classes for field in dataclasses.fields(one)):
        is_list = field.type == Sequence[str]
        kind: Any = list[str] if is_list else field.type
        read = _AS_TYPED.get(field.name, _as_list if is_list else None)
        kind = Annotated[kind | None, BeforeValidator(read)] if read else kind | None
        fields[field.name] = kind, Field(None, alias=key_of(field.name))
    return fields


def _model(**fields: Any) -> type[BaseModel]:
    return create_model("Keys", __config__=ConfigDict(protected_namespaces=()), **fields)


@cache
def edits_model() -> type[BaseModel]:
    return _model(**_fields_of(InputOptions))


@cache
def input_model() -> type[BaseModel]:
    return _model(path=(Path, ...), data_dir=(Path | None, None), **_fields_of(InputOptions))


@cache
def output_model(format_: str) -> type[BaseModel]:
    """The keys of an output. A LeRobot dataset needs no path, since its `repo_id` can give one."""
    place: dict[str, Any] = {"path": (Path | None, None) if format_ == "lerobot" else (Path, ...)}
    if format_ == TFDS:
        place = {"data_dir": (Path | None, None), "kind": (str | None, None)}
    return _model(format=(str, ...), **place, **_fields_of(*OPTION_CLASSES.get(format_, {}).values(), InputOptions))


def keys_of(model: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]
