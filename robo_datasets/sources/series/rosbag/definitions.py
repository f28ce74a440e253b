"""Decodes messages by the definitions that a bag carries, into objects whose `vars` are their fields."""

import json
import re
import struct
from collections.abc import Callable, Mapping
from functools import cache, lru_cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.msg import normalize_msgtype

from robo_datasets.errors import BadEpisode
from robo_datasets.io.limits import MAX_DEFINITION_BYTES

_NAME = "[A-Za-z][A-Za-z0-9_]*"
_IDL_HEADING = "={80}\nIDL: .*\n"
_CONSTANT = re.compile(rf"\w+(<=\d+)?\s+{_NAME}\s*=")
_LARGE_BYTES = 2**14  # from this size on, to view a message is quicker than to copy it

FIELD = re.compile(rf"([\w/]+(?:<=\d+)?(?:\[(?:<=)?\d*\])?)\s+({_NAME})(?:\s.*)?", re.ASCII)  # and its default
OWN_LANGUAGE = "own ros2msg"  # of a definition from the user's .msg files

Decode = Callable[[bytes], Any]


class Definition(NamedTuple):
    type: str
    encoding: str  # of the messages
    language: str
    text: bytes  # empty in the bags of older ROS 2, and for a type that the recorder could not look up

    @property
    def short_type(self) -> str:
        return re.split("[/.]", self.type)[-1]


@lru_cache(maxsize=256)  # every bag of a robot has the same
def decoder(definition: Definition) -> Decode:
    """Raises BadEpisode with the words that follow a topic's name."""
    if len(definition.text) > MAX_DEFINITION_BYTES:
        raise BadEpisode(f"has a definition of {len(definition.text)} bytes; the limit is {MAX_DEFINITION_BYTES}")
    try:
        if definition.encoding in ("ros1", "cdr"):
            return _ros_decoder(definition)
        if definition.encoding == "protobuf":
            return _protobuf_decoder(definition)
    except BadEpisode:
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise BadEpisode(f"has a definition that cannot be used ({cause:.80})") from None
    if definition.encoding == "json":
        return partial(json.loads, object_hook=lambda fields: SimpleNamespace(**fields))
    raise BadEpisode(f"is encoded as {definition.encoding!r:.40}; expected ros1, cdr, protobuf or json")


def field_lines(text: str) -> list[str]:
    """Each line of a .msg text, without what no message stores: comments, constants and default values."""
    lines = []
    for written in re.split("\r\n|[\r\n]", text):
        line = " ".join(written.partition("#")[0].split())
        if _CONSTANT.match(line):
            line = ""
        elif field := FIELD.fullmatch(line):
            line = f"{field[1]} {field[2]}"
        lines.append(line)
    return lines


@cache
def standard_types() -> Mapping[str, Any]:
    """ROS 2's standard types as Humble has them, the last release whose bags carry no definitions."""
    return get_typestore(Stores.ROS2_HUMBLE).fielddefs


def _stated_types(name: str, definition: Definition) -> dict[str, Any]:
    text = definition.text.decode(errors="replace")  # comments may be in any encoding
    if text and definition.language.endswith("idl"):
        parts = [get_types_from_idl(part) for part in re.split(_IDL_HEADING, text) if part.strip()]
        return {name: one for part in parts for name, one in part.items()}
    if text or definition.encoding == "ros1":
        return get_types_from_msg("".join(f"{line}\n" for line in field_lines(text) if line), name)
    return {}


def _used_types(root: str, definition: Definition, built_in: Mapping[str, Any]) -> dict[str, Any]:
    """A type and all within it. Standard types of ROS 2 stand in for those that the definition leaves out."""
    stated, used, waiting = _stated_types(root, definition), {}, [root]
    while waiting:
        name = waiting.pop()
        if name in used or (name in built_in and name not in stated):
            continue
        if name in stated:
            used[name] = stated[name]
        elif definition.encoding == "cdr" and name in standard_types():
            used[name] = standard_types()[name]
        else:
            raise BadEpisode(_why_undefined(root, name, definition))
        for _, (kind, details) in used[name][1]:
            kind, details = details[0] if kind in (Nodetype.ARRAY, Nodetype.SEQUENCE) else (kind, details)
            if kind == Nodetype.NAME:
                waiting.append(details)
    return used


def _why_undefined(root: str, name: str, definition: Definition) -> str:
    what = f"is of the type {root!r:.80}" if name == root else f"has a field of the type {name!r:.80}"
    if definition.language == OWN_LANGUAGE:
        return f'{what}, whose .msg file is not in the folder of "definitions". Add its package there'
    if definition.encoding == "ros1" or not re.fullmatch(r"\w+/msg/\w+", name):  # such as a service's event
        return f"{what}, which the bag does not define"
    return (
        f"{what}, which the bag does not define. "
        f'Name a folder that holds {name:.80}.msg in the profile, as "definitions": "FOLDER"'
    )


def _ros_decoder(definition: Definition) -> Decode:
    name, store = normalize_msgtype(definition.type), get_typestore(Stores.EMPTY)
    store.register(_harmless(_used_types(name, definition, store.fielddefs)))
    described = store.get_msgdef(name)
    if definition.language == OWN_LANGUAGE:
        return partial(_filling_cdr, store, described)
    if definition.encoding == "cdr":
        return lambda data: store.deserialize_cdr(memoryview(data) if len(data) > _LARGE_BYTES else data, name)
    if definition.short_type == "Image":
        return lambda data: _with_depth_units(data, *described.deserialize_ros1(data, 0, described.cls, store))
    return partial(store.deserialize_ros1, typename=name)


def _filling_cdr(store: Any, described: Any, data: bytes) -> Any:
    """A .msg file may be of another version than the bag, so only the zeros that DDS pads with may be left over."""
    if data[:2] not in (b"\0\0", b"\0\1"):
        raise ValueError("it is not plain CDR")
    deserialise = described.deserialize_cdr_le if data[1] else described.deserialize_cdr_be
    message, end = deserialise(data[4:], 0, described.cls, store)
    if (rest := data[4 + end :]) and rest != bytes(-end % 4):
        raise ValueError(f"its .msg file accounts for {end} of {len(data) - 4} bytes; is it the recorded version?")
    return message


def _with_depth_units(data: bytes, image: Any, end: int) -> Any:
    """librealsense adds the metres of one unit of depth, which its definition does not have."""
    if len(data) - end == 4:
        (image.depth_units,) = struct.unpack_from("<f", data, end)
    return image


def _harmless(types: Any) -> Any:
    """rosbags writes these into Python, and runs that. So only plain names pass, and no constant's text or value."""
    for name, (_, fields) in types.items():
        type_names, field_names = [name], []
        for field, (kind, details) in fields:
            field_names.append(field)
            if kind in (Nodetype.ARRAY, Nodetype.SEQUENCE):
                (kind, details), size = details
                if type(size) is not int:
                    raise ValueError(f"{size!r} is not a size")
            type_names.append(details if kind == Nodetype.NAME else details[0])
        odd = [one for one in type_names if not re.fullmatch(f"{_NAME}(/{_NAME})*", one)]
        if odd := odd or [one for one in field_names if not re.fullmatch(_NAME, one)]:
            raise ValueError(f"{odd[0]!r} is not a name")
    return {name: ([], fields) for name, (_, fields) in types.items()}


def _protobuf_decoder(definition: Definition) -> Decode:
    from google.protobuf import descriptor_pb2, message_factory

    files = descriptor_pb2.FileDescriptorSet.FromString(definition.text).file
    message_class = message_factory.GetMessages(files)[definition.type]
    return lambda data: _plain(message_class.FromString(data))


def _plain(message: Any) -> SimpleNamespace:
    fields: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if not field.message_type:
            fields[field.name] = list(value) if field.is_repeated else value
        elif field.message_type.GetOptions().map_entry:
            items = ((key, _plain(one) if hasattr(one, "DESCRIPTOR") else one) for key, one in sorted(value.items()))
            fields[field.name] = SimpleNamespace(**{str(key): one for key, one in items})
        elif field.is_repeated:
            fields[field.name] = list(map(_plain, value))
        elif message.HasField(field.name):
            fields[field.name] = _plain(value)
    return SimpleNamespace(**fields)
