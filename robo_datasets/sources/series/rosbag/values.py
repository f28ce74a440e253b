"""The time, the numbers and the texts in a decoded message."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

_NO_VALUES = ("header", "layout", "timestamp", "__msgtype__", "structure_needs_at_least_one_member")
_VECTORS = (("x", "y", "z"), ("x", "y", "z", "w"))
_MOST_ITEMS = 64  # a longer list of messages is a path or a cloud, and no robot's parts


class Value(NamedTuple):
    path: str
    content: Any  # a text, a number, or a row of numbers
    axes: tuple[str, ...] = ()
    is_part: bool = False  # of a vector that is a value too


def stamp_of(message: Any) -> int:
    """In nanoseconds, and 0 if it has none."""
    first = (getattr(message, "transforms", None) or [message])[0]
    stamp = getattr(getattr(first, "header", None), "stamp", None) or getattr(first, "timestamp", None)
    parts = getattr(stamp, "__dict__", {})
    for seconds, rest in (("sec", "nanosec"), ("sec", "nsec"), ("seconds", "nanos")):
        if seconds in parts and rest in parts:
            return int(parts[seconds]) * 10**9 + int(parts[rest])
    return 0


def values_in(message: Any, path: str, joints: Sequence[str] = ()) -> Iterator[Value]:
    """An empty list gives nothing. One that is as long as the message's list of names is by those names."""
    fields = {name: one for name, one in vars(message).items() if not _says_nothing(name, one)}
    own_names = fields.get("name") or fields.get("joint_names") or fields.get("names")
    joints = own_names if isinstance(own_names, list) else joints
    for name, content in fields.items():
        place = f"{path}/{name}"
        if isinstance(content, str | int | float):
            yield Value(place, content)
        elif isinstance(content, list | np.ndarray):
            yield from _values_in_list(content, place, joints)
        elif hasattr(content, "__dict__"):
            inner = list(values_in(content, place, joints))
            axes = tuple(one.path.removeprefix(f"{place}/") for one in inner)
            if is_vector := axes in _VECTORS:
                yield Value(place, [one.content for one in inner], axes)
            yield from (one._replace(is_part=True) if is_vector else one for one in inner)


def _says_nothing(name: str, content: Any) -> bool:
    """The types that rosbags brings along have their constants as fields."""
    return name in _NO_VALUES or (name.isupper() and isinstance(content, int | str))


def _values_in_list(items: Any, path: str, joints: Sequence[str]) -> Iterator[Value]:
    if not len(items) or isinstance(items[0], str):
        return
    names = tuple(map(str, joints)) if len(joints) == len(items) else ()
    if not hasattr(items[0], "__dict__"):
        yield Value(path, items, names)
    elif joints and path.endswith("/points"):  # a trajectory commands its first point
        yield from values_in(items[0], path, joints)
    elif len(items) <= _MOST_ITEMS:
        for place, item in enumerate(items):
            own = getattr(item, "child_frame_id", None) or getattr(item, "name", None)
            name = own.strip("/") if isinstance(own, str) else names[place] if names else place
            yield from values_in(item, f"{path}/{name}")
