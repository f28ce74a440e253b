"""Tells a file that holds one step from one that holds an episode, by the shapes in it."""

import re
from collections import Counter
from typing import Any

from robo_datasets.sources.series.folder.contents.stored import Array, Contents
from robo_datasets.sources.series.folder.contents.trees import are_records, branches, contents_of_tree

_MATRICES = ((3, 3), (3, 4), (4, 4))
_MOST_JOINTS = 64
_TIMES = re.compile(r"(.*/)?(t|times?|time_?stamps?)", re.IGNORECASE)


def _is_picture(key: str, array: Array) -> bool:
    shape, is_pixels = array.shape, array.dtype.kind == "u"
    if len(shape) == 2:
        return min(shape) >= (16 if is_pixels or "depth" in key.lower() else 120)
    if len(shape) != 3:
        return False
    least = 5 if is_pixels else 32
    return (shape[2] <= 6 and min(shape[:2]) >= least) or (shape[0] in (1, 3) and min(shape[1:]) >= 32)


def _vectors_are_series(arrays: dict[str, Array]) -> bool:
    """Vectors alone are one step's, unless they are too long for joints or one of them holds times."""
    lengths = Counter(array.shape[0] for array in arrays.values())
    length, count = lengths.most_common(1)[0]
    has_times = any(_TIMES.fullmatch(key) and array.shape == (length,) for key, array in arrays.items())
    return count > 1 and 2 * count > len(arrays) and (length > _MOST_JOINTS or (has_times and length > 2))


def tree_is_one_step(tree: Any) -> bool:
    records = [key for key, node in branches(tree).items() if are_records(node)]
    if "" in records:
        return False
    arrays = contents_of_tree(tree).arrays
    in_records = {key for key in arrays if key.startswith(tuple(f"{name}/" for name in records))}
    arrays = {key: one for key, one in arrays.items() if one.dtype != object or one.holds_files or key in in_records}
    pictures = {key for key, array in arrays.items() if _is_picture(key, array)}
    stacks = {array.shape[0] for key, array in arrays.items() if len(array.shape) > 2 and key not in pictures}
    matrices = {key for key, array in arrays.items() if array.shape in _MATRICES and array.shape[0] not in stacks}
    single = (pictures | matrices) - in_records
    timed = {
        key: array.shape[0]
        for key, array in arrays.items()
        if key not in single and array.shape[0] > 1 and (len(array.shape) > 1 or array.holds_files or key in in_records)
    }
    if not timed:
        return bool(single) or not arrays or not _vectors_are_series(arrays)
    length = Counter(timed.values()).most_common(1)[0][0]
    slack = 1 if length > 4 else 0  # there may be one more observation than actions
    sharing = {key for key, array in arrays.items() if key not in single and abs(array.shape[0] - length) <= slack}
    actions = {key for key in arrays if "action" in key.lower()}
    if actions and not actions & sharing:
        return True
    if actions & timed.keys() and not single:
        return False
    return 2 * len(sharing) <= len(arrays)


def table_is_one_step(contents: Contents) -> bool:
    """Whether a text file is one step: one row, a matrix without a header, or a line of prose."""
    return all(
        array.shape[0] == 1 or (array.shape in _MATRICES and not key and not array.axes)
        for key, array in contents.arrays.items()
    )
