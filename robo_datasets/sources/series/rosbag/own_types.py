"""A user's folder of .msg files, for the types that a bag does not define."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from robo_datasets.errors import BadEpisode, ConversionError, explaining_os_errors
from robo_datasets.io.limits import MAX_DEFINITION_BYTES
from robo_datasets.io.storage.paths import AnyPath, as_input, for_each, stamp, walk
from robo_datasets.sources.series.rosbag.definitions import (
    FIELD,
    OWN_LANGUAGE,
    Definition,
    decoder,
    field_lines,
    standard_types,
)

_SEPARATOR = "=" * 80


class OwnType(NamedTuple):
    package: str
    name: str
    fields: str  # a line each, with no comments, constants or defaults
    is_loose: bool  # whether no package.xml or `PACKAGE/msg` folder tells its package, which is then a guess


@dataclass(frozen=True)
class OwnTypes:
    """Equal for two folders whose files differ only in what no message stores, such as comments."""

    types: tuple[OwnType, ...] = ()

    @cached_property
    def _by_name(self) -> Mapping[str, list[OwnType]]:
        by_name = defaultdict(list)
        for one in self.types:
            by_name[one.name].append(one)
        return dict(by_name)

    def completed(self, definitions: Mapping[str, set[Definition]]) -> Mapping[str, set[Definition]]:
        """A bag's own definition stays if it can be used, since that is what its messages were written by."""
        if not self.types:
            return definitions
        every = set().union(*definitions.values())
        lacking = {
            one for one in every if one.encoding == "cdr" and one.short_type in self._by_name and _lacks_text(one)
        }
        namesakes = Counter(name.rpartition("/")[2] for name in {one.type for one in lacking} - standard_types().keys())
        own = {}
        for one in lacking:
            if text := self._text_of(one.type, may_guess=namesakes[one.short_type] == 1):
                own[one] = one._replace(language=OWN_LANGUAGE, text=text.encode())
        return {topic: {own.get(one, one) for one in some} for topic, some in definitions.items()}

    def _find(self, package: str, name: str, *, may_guess: bool) -> OwnType | None:
        namesakes = self._by_name.get(name, [])
        if exact := next((one for one in namesakes if one.package == package), None):
            return exact
        loose = [one for one in namesakes if one.is_loose]
        return loose[0] if may_guess and len(loose) == 1 and f"{package}/msg/{name}" not in standard_types() else None

    def _text_of(self, root: str, *, may_guess: bool) -> str:
        """The type and those within it, as a bag would carry them. The decoder knows the standard ones."""
        texts: dict[tuple[str, str], str] = {}
        waiting = [(root.partition("/")[0], root.rpartition("/")[2])]
        while waiting:
            package, name = key = waiting.pop()
            if key not in texts and (found := self._find(package, name, may_guess=may_guess or bool(texts))):
                texts[key] = f"{_SEPARATOR}\nMSG: {package}/{name}\n{found.fields}\n" if texts else f"{found.fields}\n"
                for used in re.findall(r"^[\w/]+", found.fields, re.MULTILINE):
                    waiting.append((used.partition("/")[0] if "/" in used else package, used.rpartition("/")[2]))
        return "".join(texts.values())


def _lacks_text(definition: Definition) -> bool:
    if not definition.text:
        return True
    try:
        decoder(definition)
    except BadEpisode:
        return True
    return False


def read_definitions(folder: AnyPath) -> OwnTypes:
    """`folder` is a workspace, a package, its `msg` folder, or any folder of .msg files."""
    with explaining_os_errors():
        folder = as_input(folder.resolve())
        if not folder.is_dir():
            raise ConversionError(f'{folder} is not a folder; "definitions" names one that holds .msg files')
        # An installed package has .msg files for the halves of its services too.
        files = [file for file in walk(folder) if file.endswith(".msg") and not re.search(r"\bsrv/[^/]+$", file)]
        if not files:
            raise ConversionError(f'{folder} holds no .msg files; "definitions" names the folder of your ROS packages')
        types = for_each(folder, lambda file: _read_type(folder, PurePosixPath(file)), files)
        return OwnTypes(_without_copies(folder, zip(files, types, strict=True)))


def _without_copies(folder: AnyPath, types: Iterable[tuple[str, OwnType]]) -> tuple[OwnType, ...]:
    """A workspace has each file in `src` and again in `install`."""
    firsts: dict[tuple[str, str], tuple[str, OwnType]] = {}
    for file, one in types:
        first_file, first = firsts.setdefault((one.package, one.name), (file, one))
        if first.fields != one.fields:
            raise ConversionError(
                f"{folder / first_file} and {folder / file} define {one.package}/msg/{one.name} differently. "
                'As "definitions", name a folder with only the one that the bags were recorded with'
            )
    return tuple(sorted(one for _, one in firsts.values()))


def _read_type(folder: AnyPath, file: PurePosixPath) -> OwnType:
    path = folder / str(file)
    lines = field_lines(_read_text(path))
    for number, line in enumerate(lines, 1):
        if line and not FIELD.fullmatch(line):
            raise ConversionError(f"{path}: line {number} is {line!r:.80}; expected a type and a name, as `float64 x`")
    in_msg = next((parent for parent in file.parents if parent.name == "msg"), None)
    if in_msg:
        home = folder / str(in_msg.parent)
    else:
        home = folder.parent if folder.name == "msg" else folder / str(file.parent)
    manifest = home / "package.xml"
    stated = re.search(r"<name>\s*(\w+)\s*</name>", _read_text(manifest)) if stamp(manifest)[0] else None
    is_loose = not stated and not (in_msg and in_msg.parent.name)
    return OwnType(stated[1] if stated else home.name, file.stem, "\n".join(filter(None, lines)), is_loose)


def _read_text(path: AnyPath) -> str:
    """Only comments have letters beyond ASCII, so it does no harm to misread those."""
    size = path.stat().st_size
    if size > MAX_DEFINITION_BYTES:
        raise ConversionError(f"{path} has {size} bytes; the limit for a definition is {MAX_DEFINITION_BYTES}")
    data = path.read_bytes() if size else b""
    return data.decode(json.detect_encoding(data), "replace")
