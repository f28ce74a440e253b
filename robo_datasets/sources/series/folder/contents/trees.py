"""Finds the series in nested dictionaries and lists, as JSON, pickles and npz files hold them."""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from robo_datasets.errors import BadEpisode
from robo_datasets.io.limits import MAX_CELLS, MAX_KEYS, MAX_NESTING
from robo_datasets.sources.series.folder.contents.leaves import as_array, is_empty, picture_file
from robo_datasets.sources.series.folder.contents.stacking import stacked
from robo_datasets.sources.series.folder.contents.stored import Array, Contents

_NUMBER = re.compile(r"[0-9]{1,20}(\.[0-9]+)?")
_FEW = 8  # so many numbered keys may be the serial numbers of cameras, and so many items of a tuple separate series
_MOST_PARTS = 256
_PLAIN_NUMBERS = {int, float, bool}


def bounded(tree: Any) -> Any:
    """Refuses what only a pickle can hold: a list within itself, or the same lists over and over by the million."""
    counts: dict[int, int] = {}

    def count(node: Any, depth: int) -> int:
        if isinstance(node, dict):
            items: Collection[Any] = node.values()
        elif isinstance(node, np.ndarray):
            items = node.ravel() if node.dtype == object else ()
        else:
            items = node if isinstance(node, list | tuple | set | frozenset) else ()
        if len(items) and id(node) not in counts:
            if depth > MAX_NESTING:
                raise BadEpisode(f"is nested more than {MAX_NESTING} levels deep")
            inner = () if set(map(type, items)) <= _PLAIN_NUMBERS else items
            counts[id(node)] = len(items) + sum(count(item, depth + 1) for item in inner)
        return counts.get(id(node), 0)

    if count(tree, 0) > MAX_CELLS:
        raise BadEpisode(f"holds more than {MAX_CELLS} values in lists. Save them as NumPy arrays")
    return tree


def joined(key: str, name: object) -> str:
    if isinstance(name, bytes):
        name = name.decode(errors="replace")
    elif isinstance(name, tuple | frozenset):
        raise BadEpisode("has a dictionary whose keys are neither texts nor numbers")
    return f"{key}/{name}" if key else str(name)


def _unwrapped(node: Any) -> Any:
    """NumPy keeps dictionaries and lists in arrays of objects. A set has no order of its own."""
    if isinstance(node, np.ndarray) and node.dtype == object and node.size:
        return node.tolist()
    if isinstance(node, set | frozenset) and (kinds := set(map(type, node))) and kinds in ({str}, {int}, {float}):
        return sorted(node)
    return node


def _kind(item: Any) -> object:
    if isinstance(item, np.ndarray | Array) and item.shape:
        return item.shape
    if isinstance(item, list | tuple):
        return (len(item),)
    return str if isinstance(item, str | bytes) else float


def _has_parts(items: list[Any] | tuple[Any, ...]) -> bool:
    """Whether one step's list holds different things, as `(observation, action)` does, and is not one array."""
    kinds = set(map(type, items))
    if kinds <= _PLAIN_NUMBERS:
        return False
    if dict in kinds or Array in kinds or picture_file(items[0]):
        return True
    is_list_of_lists = isinstance(items, list) and kinds == {list}  # unequal ones are ragged
    return len(items) <= _MOST_PARTS and not is_list_of_lists and len(set(map(_kind, items))) > 1


def _walk(tree: Any, is_step: bool) -> dict[str, Any]:
    found: dict[str, Any] = {}
    waiting, visits = [("", tree, 0)], 0
    while waiting:
        key, node, depth = waiting.pop()
        if (visits := visits + 1) > MAX_KEYS:
            raise BadEpisode(f"holds more than {MAX_KEYS} named values")
        if depth > MAX_NESTING:
            raise BadEpisode(f"is nested more than {MAX_NESTING} levels deep")
        node = _unwrapped(node)
        if isinstance(node, list | tuple) and (_has_parts(node) if is_step else _is_tuple_of_series(node)):
            node = dict(enumerate(node))
        elif isinstance(node, dict) and not is_step and _is_keyed_by_step(node):
            names = sorted(node, key=float)
            node = [node[name] for name in names]
            numbers = [int(name) if str(name).isdigit() else float(name) for name in names]
            if any(later - earlier != 1 for earlier, later in pairwise(numbers)):  # times, or steps with gaps
                waiting.append((joined(key, "keys"), numbers, depth))
        if isinstance(node, dict):
            waiting += [(joined(key, name), child, depth + 1) for name, child in reversed(node.items())]
        elif key in found:
            raise _named_twice(key)
        else:
            found[key] = node
    return found


def _named_twice(key: str) -> BadEpisode:
    return BadEpisode(f"has two values that are both named {key}. Rename one")


def _is_keyed_by_step(node: dict[Any, Any]) -> bool:
    if not node or not all(isinstance(name, str | int | float | np.number) for name in node):
        return False
    return all(_NUMBER.fullmatch(str(name)) for name in node) and (len(node) > _FEW or min(map(float, node)) <= 1)


def _is_tuple_of_series(node: list[Any] | tuple[Any, ...]) -> bool:
    """Whether a tuple holds separate series, as `pickle.dump((states, actions), file)` writes them."""
    is_short_tuple = isinstance(node, tuple) and len(node) <= _FEW
    return is_short_tuple and any(isinstance(item, list | np.ndarray) for item in node)


def leaves_of_step(record: Any) -> dict[str, Any]:
    """The values of one step, by their paths."""
    return _walk(record, is_step=True)


def branches(tree: Any) -> dict[str, Any]:
    """The lists, arrays and single values of an episode, by their paths. Records are not looked into."""
    return _walk(tree, is_step=False)


def are_records(node: Any) -> bool:
    if not isinstance(node, list | tuple):
        return False
    first = _unwrapped(next((item for item in node if item is not None), None))
    return isinstance(first, dict) or (isinstance(first, list | tuple) and _has_parts(first))


def _columns(key: str, records: list[Any]) -> Iterator[tuple[str, list[Any]]]:
    columns: dict[str, list[Any]] = {}
    for step, record in enumerate(records):
        for name, leaf in leaves_of_step(record).items():
            if name not in columns:
                if len(columns) >= MAX_KEYS or (len(columns) + 1) * len(records) > MAX_CELLS:
                    raise BadEpisode(f"holds more than {MAX_KEYS} fields, or more than {MAX_CELLS} values in all")
                columns[name] = [None] * len(records)
            columns[name][step] = leaf
    return ((joined(key, name) if name else key, leaves) for name, leaves in columns.items())


def add_steps(contents: Contents, key: str, steps: list[Any]) -> None:
    """Offers a list that has an item for each step: as one array, or as one for each value of its records."""
    for name, leaves in _columns(key, steps) if are_records(steps) else [(key, steps)]:
        if name in contents.arrays:
            raise _named_twice(name)
        if not all(is_empty(leaf) or (isinstance(leaf, str) and not leaf) for leaf in leaves):
            try:
                contents.arrays[name] = stacked(leaves)
            except BadEpisode as error:
                contents.unreadable[name] = str(error)


def contents_of_tree(tree: Any) -> Contents:
    contents = Contents()
    for key, node in branches(tree).items():
        if isinstance(node, list | tuple):
            add_steps(contents, key, list(node))
        elif is_empty(node):
            continue
        elif isinstance(node, Array) and node.shape:
            contents.arrays[key] = node
        elif isinstance(node, str):
            contents.values[key] = str(node)
        else:
            try:
                _add_value(contents, key, node)
            except BadEpisode as error:
                contents.unreadable[key] = str(error)
    return contents


def _add_value(contents: Contents, key: str, node: Any) -> None:
    if isinstance(node, np.ndarray) and node.dtype.kind == "S" and node.ndim == 1:
        contents.arrays[key] = stacked(node.tolist())
    elif (values := as_array(node)).ndim:
        contents.arrays[key] = Array.of(values)
    else:
        contents.values[key] = values.item()
