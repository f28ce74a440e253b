"""A store that is no replay buffer: it has a group for each episode, or is one episode."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from posixpath import basename, join
from typing import Any

from robo_datasets.errors import BadEpisode
from robo_datasets.io.limits import MAX_NESTING, MAX_TEXT_BYTES
from robo_datasets.io.storage.paths import AnyPath, natural_key
from robo_datasets.sources.series.names import are_numbered
from robo_datasets.sources.series.zarr.array import Array, open_arrays
from robo_datasets.sources.series.zarr.files import ATTRIBUTES, ENDS, Files, files_of, read_within

_EPISODE = r"(ep|episode|demo|traj|trajectory|take|trial|rollout)"
_ALL_EPISODES = ("episodes", "demos", "trajectories", "rollouts")
_NO_EPISODES = ("meta", "metadata")
# One episode's parts may be numbered too, or hold the same arrays.
_PART = re.compile(
    r"((left|right|arm|robot|hand|gripper|leader|follower|master|puppet|cam|camera|image|rgb|depth|sensor|wrist|front|"
    r"top|side|head|obs|observation|state|action|next)s?[\d_.-]*)+",
    re.IGNORECASE,
)
_BOUNDS = re.compile(r"(ep|episode|traj)s?_?(ends?|starts?|lengths?|lens?|offsets?|boundaries)")
_SPLITS = {"val": "val", "valid": "val", "validation": "val", "test": "test"}

Tree = Mapping[str, "Tree"]  # by name, in which an array has nothing below it


@dataclass(frozen=True)
class Group:
    """One episode."""

    folder: str  # empty for the whole store
    keys: tuple[str, ...]  # of its arrays, below that folder
    listing: str  # see `Contents`

    @property
    def split(self) -> str:
        return _SPLITS.get(self.folder.partition("/")[0], "train")


def groups_among(arrays: Collection[str], listing: str) -> list[Group]:
    """Raises BadEpisode for arrays that seem to join several episodes, which must not become one."""
    tree: dict[str, Any] = {}
    for path in sorted(arrays, key=natural_key):
        if path.count("/") > MAX_NESTING:
            raise BadEpisode(f"{path:.60} is nested more than {MAX_NESTING} groups deep")
        node = tree
        for name in path.split("/"):
            node = node.setdefault(name, {})
    way_out = "Your own function can read it, through robo_datasets.from_episodes"
    if bounds := next((path for path in sorted(arrays) if _BOUNDS.fullmatch(basename(path))), None):
        raise BadEpisode(f"joins its episodes by {bounds}, where a replay buffer has {ENDS}. {way_out}")
    episodes = _episodes_in(tree, "")
    if not episodes and tree.keys() - set(_NO_EPISODES) == {"data"}:
        raise BadEpisode(f"has all its arrays under data, as a replay buffer does, but no {ENDS}. Copy it again")
    return [Group(folder, tuple(_paths(node)), listing) for folder, node in (episodes or {"": tree}).items()]


def _paths(tree: Tree) -> list[str]:
    return [f"{name}/{path}" if path else name for name, node in tree.items() for path in _paths(node) or [""]]


def _episodes_in(tree: Tree, folder: str) -> dict[str, Tree]:
    """The episodes' trees by their folders. Empty if the tree is one episode, or a part of one."""
    groups = {name: node for name, node in tree.items() if node and name not in _NO_EPISODES}
    whole = {join(folder, name): node for name, node in groups.items()}
    if basename(folder) in _ALL_EPISODES:
        return whole
    if named := [name for name in groups if re.fullmatch(rf"{_EPISODE}[_-]?\d.*", name, re.IGNORECASE)]:
        return {join(folder, name): node for name, node in groups.items() if name in named or node == groups[named[0]]}
    if listed := next((name for name in groups if name in _ALL_EPISODES), None):
        return _episodes_in(groups[listed], join(folder, listed))
    if not all(tree.values()) or any(map(_PART.fullmatch, groups)):
        return {}
    inner = [_episodes_in(node, path) for path, node in whole.items()]
    if any(inner):
        return {path: node for found in inner for path, node in found.items()}
    is_alike = len(groups) > 1 and all(node == next(iter(groups.values())) for node in groups.values())
    return whole if are_numbered(groups) or is_alike else {}


@lru_cache(maxsize=1)  # so that a zip's index is read once
def _files(path: AnyPath, _listing: str) -> Files:
    return files_of(path)


def arrays_of_group(path: AnyPath, group: Group) -> tuple[dict[str, Array], dict[str, str]]:
    return open_arrays(_files(path, group.listing), group.folder, group.keys)


def attributes_of(path: AnyPath, group: Group) -> dict[str, Any]:
    """The attributes of the group and of those above it; the innermost wins. Values in an object get their paths."""
    files, names = _files(path, group.listing), group.folder.split("/") if group.folder else []
    found: dict[str, Any] = {}
    for folder in ("/".join(names[:depth]) for depth in range(len(names) + 1)):
        for name, value in _attributes(files, folder).items():
            found |= {f"{name}/{key}": one for key, one in value.items()} if isinstance(value, dict) else {name: value}
    return found


def _attributes(files: Files, folder: str) -> dict[str, Any]:
    older, newer = (read_within(files, join(folder, name), MAX_TEXT_BYTES) for name in (ATTRIBUTES, "zarr.json"))
    try:
        return dict(json.loads(older) if older else json.loads(newer or "{}").get("attributes", {}))
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise BadEpisode(f"the attributes of {folder or 'the store'} are damaged. Copy it again") from None
