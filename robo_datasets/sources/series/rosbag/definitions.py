"""Decodes messages by the definitions that a bag carries, into objects whose `vars` are their fields."""

import json
import re
import struct
from collections.abc import Callable
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.msg import normalize_msgtype

from robo_datasets.errors import BadEpisode
from robo_datasets.io.limits import MAX_DEFINITION_BYTES

_NAME = "[A-Za-z][A-Za-z0-9_]*"
_IDL_HEADING = "={80}\nIDL: .*\n"

Decode = Callable[[bytes], Any]


class Definition(NamedTuple):
    type: str
    encoding: str  # of the messages
    language: str
    text: bytes  # empty in the bags of older ROS 2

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


def _ros_decoder(definition: Definition) -> Decode:
    name, text = normalize_msgtype(definition.type), definition.text.decode()
    store = get_typestore(Stores.EMPTY if text or definition.encoding == "ros1" else Stores.ROS2_HUMBLE)
    if text and definition.language.endswith("idl"):
        parts = [get_types_from_idl(part) for part in re.split(_IDL_HEADING, text) if part.strip()]
        store.register(_harmless({name: one for part in parts for name, one in part.items()}))
    elif text or definition.encoding == "ros1":
        store.register(_harmless(get_types_from_msg(text, name)))
    elif name not in store.types:
        raise BadEpisode(
            f"is of the type {name!r:.80}, which the bag does not define. Record as MCAP, or run `ros2 bag convert`"
        )
    described = store.get_msgdef(name)
    if definition.encoding == "cdr":
        return partial(store.deserialize_cdr, typename=name)
    if definition.short_type == "Image":
        return lambda data: _with_depth_units(data, *described.deserialize_ros1(data, 0, described.cls, store))
    return partial(store.deserialize_ros1, typename=name)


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
                    raise ValueError(f"{size!r} is no size")
            type_names.append(details if kind == Nodetype.NAME else details[0])
        odd = [one for one in type_names if not re.fullmatch(f"{_NAME}(/{_NAME})*", one)]
        if odd := odd or [one for one in field_names if not re.fullmatch(_NAME, one)]:
            raise ValueError(f"{odd[0]!r} is no name")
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
