"""Text and JSON files, read as people and their editors save them."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from robo_datasets.errors import ConversionError
from robo_datasets.io.limits import MAX_JSON_BYTES
from robo_datasets.io.storage.lfs import POINTER, POINTER_START
from robo_datasets.io.storage.paths import AnyPath

_SPACE = re.compile(r"\s*")


def read_text(path: AnyPath, limit: int = MAX_JSON_BYTES) -> str:
    """UTF-8, -16 or -32, with or without a byte order mark. Raises ValueError with the cause."""
    try:
        if path.stat().st_size > limit:
            raise ValueError(f"is larger than {limit} bytes")
        data = path.read_bytes()
        if data.startswith(POINTER_START):
            raise ValueError(POINTER)
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise ValueError(f"cannot be read ({error.strerror or error})") from None
    except UnicodeDecodeError as error:
        raise ValueError(f"is not Unicode text (byte {error.start}); save it as UTF-8") from None


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise ValueError(f"gives {key!r} twice, with different values; keep one")
        found[key] = value
    return found


@contextmanager
def _explaining_json_errors() -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        raise ValueError(f"is not valid JSON ({error.msg}: line {error.lineno}, column {error.colno})") from None
    except RecursionError:
        raise ValueError("is nested too deeply") from None


def parse_values(text: str) -> list[Any]:
    """The JSON values that follow one another in a text, as in JSON Lines. Raises ValueError with the cause."""
    decoder, values, position = json.JSONDecoder(object_pairs_hook=_unique_keys), [], 0
    with _explaining_json_errors():
        while (space := _SPACE.match(text, position)) and space.end() < len(text):
            value, position = decoder.raw_decode(text, space.end())
            values.append(value)
    return values


def parse_object(text: str) -> dict[str, Any]:
    """A JSON object. Raises ValueError with the cause."""
    with _explaining_json_errors():
        value = json.loads(text, object_pairs_hook=_unique_keys)
    if not isinstance(value, dict):
        raise ValueError(f"holds a {type(value).__name__}; expected a JSON object")
    return value


def read_object(path: AnyPath) -> dict[str, Any]:
    return parse_object(read_text(path))


def write_json(path: Path, value: Any, *, indent: int | None = 4, sort_keys: bool = False) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="ascii") as file:
        if indent is None:
            file.write(json.dumps(value, sort_keys=sort_keys))  # `dump` never uses the C encoder
        else:
            json.dump(value, file, indent=indent, sort_keys=sort_keys)
        file.write("\n")


def read_description(path: AnyPath) -> dict[str, Any]:
    """A JSON file in which a dataset describes itself."""
    try:
        return read_object(path)
    except ValueError as error:
        raise ConversionError(f"{path} {error}. Copy or build the dataset again") from None


def printable_name(name: str) -> str:
    """Replaces what cannot be printed, for a camera's name that becomes part of a file's name."""
    return "".join(character if character.isprintable() else "_" for character in name)


def plain_number(value: float) -> float:
    """15 for 15.0: readers of our JSON use whole rates as integers."""
    return int(value) if value == int(value) else value


def some_of(names: Sequence[str], shown: int = 3) -> str:
    """The first few names and how many more there are, for a message."""
    return ", ".join(names[:shown]) + (f" and {len(names) - shown:,} more" if len(names) > shown else "")
