"""The time, the frame, the numbers and the texts in a decoded message."""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

_NO_VALUES = ("header", "layout", "timestamp", "__msgtype__", "structure_needs_at_least_one_member")
_VECTORS = (("x", "y", "z"), ("x", "y", "z", "w"))
_MOST_ITEMS = 64  # a longer list of nameless messages is a path or a cloud, and no robot's parts


class Plan(NamedTuple):
    """A trajectory's points. One with none stops the trajectory that is under way."""

    times: np.ndarray  # in nanoseconds from its start
    rows: np.ndarray


class Value(NamedTuple):
    path: str  # below its message, with a slash before each name
    content: Any  # a text, a number, or a row of numbers; None for a list that is too long
    axes: tuple[str, ...] = ()
    is_part: bool = False  # of a vector that is a value too
    plan: Plan | None = None  # if its content is only the first of several points


class Piece(NamedTuple):
    """A message, or one of the transforms in it.

    Attributes:
        frame: That which it tells of, if it names one.
        parent: The frame in which it gives that one, if it names both.
        is_listed: Whether it is one of its message's `transforms`.
    """

    message: Any
    frame: str
    parent: str = ""
    is_listed: bool = False


def _nanoseconds(time: Any) -> int:
    parts = getattr(time, "__dict__", {})
    for seconds, rest in (("sec", "nanosec"), ("sec", "nsec"), ("seconds", "nanos")):
        if seconds in parts and rest in parts:
            return int(parts[seconds]) * 10**9 + int(parts[rest])
    return 0


def stamp_of(message: Any) -> int:
    """The message's stamp in nanoseconds, or 0 if it has none."""
    return _nanoseconds(getattr(getattr(message, "header", None), "stamp", None) or getattr(message, "timestamp", None))


def pieces_of(message: Any) -> Iterator[Piece]:
    transforms = getattr(message, "transforms", None)
    if isinstance(transforms, list) and transforms and hasattr(transforms[0], "child_frame_id"):
        yield from (_piece(one)._replace(is_listed=True) for one in transforms)
        message = SimpleNamespace(**{name: one for name, one in vars(message).items() if name != "transforms"})
    yield _piece(message)


def _piece(message: Any) -> Piece:
    own = _frame(getattr(message, "header", message), "frame_id") or _frame(message, "parent_frame_id")
    if child := _frame(message, "child_frame_id"):
        return Piece(message, child, own)
    # Joints stay apart by their names, and some publishers count their messages in `frame_id`.
    is_no_frame = own and (_names_in(vars(message)) or own.replace(".", "").isdigit())
    return Piece(message, "" if is_no_frame else own)


def _frame(message: Any, field: str) -> str:
    """tf2 takes a name with a first slash for the same frame."""
    name = getattr(message, field, "")
    return name.strip("/") if isinstance(name, str) else ""


def _names_in(fields: dict[str, Any]) -> list[str]:
    names = fields.get("name") or fields.get("joint_names") or fields.get("names")
    return names if isinstance(names, list) else []


def values_in(message: Any, path: str = "", joints: Sequence[str] = ()) -> Iterator[Value]:
    """An empty list gives nothing. One that is as long as the message's list of names is by those names."""
    fields = {name: one for name, one in vars(message).items() if not _says_nothing(name, one)}
    joints = _names_in(fields) or joints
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
    elif joints and path.endswith("/points"):
        yield from _values_in_trajectory(items, path, joints)
    elif len(items) <= _MOST_ITEMS or names or _own_name(items[0]):
        for place, item in enumerate(items):
            yield from values_in(item, f"{path}/{_own_name(item) or (names[place] if names else place)}")
    else:
        yield Value(path, None)


def _own_name(item: Any) -> str:
    return _frame(item, "child_frame_id") or _frame(item, "name")


def _values_in_trajectory(points: Sequence[Any], path: str, joints: Sequence[str]) -> Iterator[Value]:
    """The values of a trajectory's first point, each with its plan if more points follow."""
    first, *others = ({value.path: value for value in values_in(point, path, joints)} for point in points)
    times = np.array([_nanoseconds(getattr(point, "time_from_start", None)) for point in points])
    for place, value in first.items():
        rows = [value.content, *(point[place].content for point in others if place in point)]
        is_whole = len(rows) == len(points) and len(set(map(np.shape, rows))) == 1
        if (
            others
            and is_whole
            and hasattr(points[0], "time_from_start")
            and np.asarray(value.content).dtype.kind == "f"
        ):
            yield value._replace(plan=Plan(times, np.array(rows, np.float64).reshape(len(rows), -1)))
        else:
            yield value


def stops_trajectory(message: Any) -> bool:
    return hasattr(message, "joint_names") and not len(getattr(message, "points", [None]))
