"""YAML as texts, lists and mappings. Its key says what a text means, so `no`, `010` and `12:30` stay as typed."""

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from robo_datasets.errors import ConversionError
from robo_datasets.io.limits import MAX_NESTING
from robo_datasets.io.text import read_text
from robo_datasets.io.validation import Place, located

MAX_BYTES = 2**18
_MAX_VALUES = 2**16  # with every alias written out
_OWN_TAGS = "tag:yaml.org,2002:"
_PLAIN_TAGS = {"map", "seq", "str", "null", "bool", "int", "float", "timestamp", "merge", "value", "yaml"}
# To YAML, the colon that ends an open range would begin a mapping.
_OPEN_CUT = re.compile(r"^( *(?:- +)?(?:cut: +)?)(\d+ *=[-\d:, ]*:)(?= *(?: #.*)?$)", re.MULTILINE)
_NUMBER_SIGN = re.compile(r" #\d")  # as in `task: Pick up cup #2`
_QUOTES = "Put a value in quotes if it begins with one of * & ! % @, or has a colon, or a comma within { } or [ ]"


@dataclass
class Document:
    """`lines` has the line of each key and item, by its place."""

    file: str
    content: Any = None
    lines: dict[Place, int] = field(default_factory=dict)

    def line_of(self, place: Place) -> int | None:
        """The line of this place, or else that of the nearest place above it."""
        return next((self.lines[place[:end]] for end in range(len(place), 0, -1) if place[:end] in self.lines), None)

    def where(self, place: Place) -> str:
        return located(self.file, place, self.line_of(place))

    def error(self, place: Place, cause: str) -> ConversionError:
        return ConversionError(f"{self.where(place)} {cause}")


def read_yaml(path: Path, name: str) -> Document:
    """No value is made an object by its tag. `name` stands for the file in messages."""
    try:
        text = io.StringIO(read_text(path, MAX_BYTES), newline=None).read()
    except ValueError as error:
        is_large = "larger" in str(error)
        raise ConversionError(f"{name} {error}" + ". Keep long lists in files of their own" * is_large) from None
    document, text = Document(name), _OPEN_CUT.sub(r'\1"\2"', text)
    try:
        root = YAML(typ="safe", pure=True).compose(text)
    except MarkedYAMLError as error:
        raise _not_yaml(error, text, name) from None
    except (YAMLError, AssertionError) as error:  # the second for a version of YAML that it does not know
        raise ConversionError(f"{name} is not YAML: {str(error).partition(chr(10))[0]}") from None
    except RecursionError:
        raise ConversionError(f"{name} is nested too deeply") from None
    document.content = None if root is None else _Walk(document, text).value(root, ())
    return document


def _not_yaml(error: MarkedYAMLError, text: str, name: str) -> ConversionError:
    mark = error.problem_mark or error.context_mark
    line = "".join(text.split("\n")[mark.line : mark.line + 1])
    way_out = f"Check its indentation. {_QUOTES}"
    if "\t" in line:
        way_out = "Use spaces in place of tabs"
    elif line.startswith("```"):
        way_out = "Take the lines of backticks out"
    elif "\xa0" in text:
        way_out = "The file has no-break spaces, as text from a web page may; use plain ones"
    elif "single document" in (error.context or ""):
        way_out = "Take the second --- out"
    cause = ", ".join(filter(None, (error.context, error.problem)))
    return ConversionError(
        f"{name}, line {mark.line + 1}, column {mark.column + 1} is not YAML ({cause:.200}). {way_out}"
    )


class _Walk:
    """Makes plain values of nodes, and notes their lines."""

    def __init__(self, document: Document, text: str) -> None:
        self._document, self._text, self._values = document, text, 0

    def value(self, node: Node, place: Place, depth: int = 0) -> Any:
        self._values += 1
        if self._values > _MAX_VALUES:
            raise self._document.error((), f"has more than {_MAX_VALUES:,} values, once its aliases are written out")
        if depth > MAX_NESTING:
            raise self._document.error((), "is nested too deeply, or an alias in it contains itself")
        if (tag := str(node.tag).removeprefix(_OWN_TAGS)) not in _PLAIN_TAGS:
            raise self._document.error(place, f"has the tag {tag:.60}, and tags have no meaning here. {_QUOTES}")
        if isinstance(node, MappingNode):
            return self._mapping(node, place, depth + 1)
        if isinstance(node, SequenceNode):
            return self._list(node, place, depth + 1)
        assert isinstance(node, ScalarNode)
        is_task = bool(place) and str(place[-1]).endswith("task")
        if is_task and not node.style and _NUMBER_SIGN.match(self._text, node.end_mark.index):
            raise self._document.error(place, "has a # that would begin a comment. Put the whole task in quotes")
        # JSON writes a character such as an emoji as two escapes.
        return None if tag == "null" else node.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")

    def _list(self, node: SequenceNode, place: Place, depth: int) -> list[Any]:
        items = []
        for index, item in enumerate(node.value):
            self._document.lines[*place, index] = item.start_mark.line + 1
            items.append(self.value(item, (*place, index), depth))
        return items

    def _mapping(self, node: MappingNode, place: Place, depth: int) -> dict[str, Any]:
        found: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise self._document.error(place, f"has a list or a mapping as a key. {_QUOTES}")
            if key.tag == f"{_OWN_TAGS}merge":
                inherited = self._inherited(value, place, depth) | inherited
                continue
            own = (*place, key.value)
            self._document.lines[own] = key.start_mark.line + 1
            if key.value in found:
                cause = f"is given twice, also in line {lines[key.value]}. Keep one, with a list if it takes several"
                raise self._document.error(own, cause)
            if node.flow_style and value.value == "" and not value.style:  # as the 3 in {drop_episodes: 1,3}
                raise self._document.error(own, f"has no value. A space must follow a key's colon. {_QUOTES}")
            lines[key.value] = key.start_mark.line + 1
            found[key.value] = self.value(value, own, depth)
        return inherited | found

    def _inherited(self, node: Node, place: Place, depth: int) -> dict[str, Any]:
        """What `<<: *NAME` stands for."""
        given = self.value(node, place, depth)
        mappings = given if isinstance(given, list) else [given]
        if not all(isinstance(one, dict) for one in mappings):
            raise self._document.error(place, "has << before something that is not a mapping")
        return {key: value for one in reversed(mappings) for key, value in one.items()}


def as_yaml(content: Mapping[str, Any]) -> str:
    """Keys stay in their order, and a short list of texts takes one line."""

    def styled(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: styled(one) for key, one in value.items()}
        if not isinstance(value, list | tuple):
            return value
        items = CommentedSeq(map(styled, value))
        if all(isinstance(one, str) and re.fullmatch(r"\w[\w=./-]*", one) for one in value) and len(repr(value)) < 80:
            items.fa.set_flow_style()
        return items

    writer, text = YAML(), io.StringIO()
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.width = 4096
    writer.dump(styled(content), text)
    return text.getvalue()
