"""Checks the content of a user's JSON or YAML file against a pydantic model or a dataclass."""

import difflib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from robo_datasets.errors import ConversionError

T = TypeVar("T")
Place = tuple[str | int, ...]  # the keys and indexes that lead to a value

_UNKNOWN_KEY = ("extra_forbidden", "unexpected_keyword_argument", "invalid_key")
_NO_MAPPING = ("model_type", "dataclass_type", "dict_type", "model_attributes_type")
_NO_LIST = ("list_type", "tuple_type", "sequence_str")


def validated(
    kind: type[T], data: object, file: str, *, at: Place = (), line_of: Callable[[Place], int | None] | None = None
) -> T:
    """`data` as a `kind`, with no unknown key. Raises ConversionError with the file, the place and the cause.

    Types are as lenient as pydantic's, which take "5" and `true` for an `int`: use `StrictInt` where that is wrong.
    A `ValueError` of a validator or of `__post_init__` is reported at its place too.
    `at` is the place of `data` in the file, and `line_of` gives the line of a place.
    """
    from pydantic import TypeAdapter, ValidationError

    adapter = TypeAdapter(kind)
    try:
        return adapter.validate_python(data, extra="forbid")
    except ValidationError as error:
        # A mistyped key also leaves the right one missing, which says less.
        fault = min(error.errors(), key=lambda one: one["type"] not in _UNKNOWN_KEY)
    place = _place_in(data, fault["loc"])
    if fault["type"] in _UNKNOWN_KEY:
        cause = unknown_key(str(fault["loc"][-1]), _keys_at(adapter.json_schema(), place[:-1]))
    elif fault["type"] == "missing":
        place, cause = (*_place_in(data, fault["loc"][:-1]), fault["loc"][-1]), "is missing"
    else:
        cause = _cause(fault)
    place = (*at, *place)
    raise ConversionError(f"{located(file, place, line_of(place) if line_of else None)} {cause}")


def located(file: str, place: Place, line: int | None = None) -> str:
    """Such as `marks.json: episodes[3].ranges[0].end`, to begin a sentence with."""
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step:.80}" for step in place).removeprefix(".")
    return file + (f", line {line}" if line else "") + (f": {path}" if path else "")


def unknown_key(key: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(key[:80].lower().replace("-", "_").strip("_"), known, n=1)
    return "is an unknown key. " + (f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(known)}")


def _cause(fault: Mapping[str, Any]) -> str:
    given = fault["input"]
    shown = "a mapping" if isinstance(given, dict) else "a list" if isinstance(given, list) else f"{given!r:.80}"
    shown = "empty" if given is None else shown
    if fault["type"] in _NO_MAPPING:
        return f"should be a mapping of keys to values, not {shown}"
    if fault["type"] in _NO_LIST:
        return f"should be a list, not {shown}"
    if fault["type"] in ("value_error", "assertion_error"):
        return f"is wrong: {fault['ctx']['error']}"
    expected, found, _ = fault["msg"].partition("Input should ")[::-1]
    if not found:
        return f"is wrong: {fault['msg']}"
    return f"should {expected.partition(', unable to')[0].partition(', got ')[0]}, not {shown}"


def _place_in(data: Any, location: Sequence[str | int]) -> Place:
    """Pydantic's location also names the members of unions, which the file does not have."""
    place = []
    for step in location:
        is_index = isinstance(data, list) and isinstance(step, int) and step < len(data)
        if is_index or (isinstance(data, dict) and step in data):
            place.append(step)
            data = data[step]
    return tuple(place)


def _keys_at(schema: Mapping[str, Any], place: Place) -> list[str]:
    """The keys that a JSON schema allows there."""

    def alternatives(node: Any) -> Iterator[Mapping[str, Any]]:
        if isinstance(node, dict):
            yield node
            if "$ref" in node:
                yield from alternatives(schema["$defs"][node["$ref"].rpartition("/")[2]])
            for member in (*node.get("anyOf", ()), *node.get("oneOf", ())):
                yield from alternatives(member)

    nodes = list(alternatives(schema))
    for step in place:
        below = (node.get("items") if isinstance(step, int) else node.get("properties", {}).get(step) for node in nodes)
        nodes = [one for node in below for one in alternatives(node)]
    return list(dict.fromkeys(key for node in nodes for key in node.get("properties", ())))
