"""Which groups of an HDF5 file are its episodes, and their splits."""

import re
from typing import NamedTuple

import h5py

from robo_datasets.io import hdf5
from robo_datasets.io.limits import check_column_size
from robo_datasets.io.storage.paths import natural_key
from robo_datasets.sources.series.names import are_numbered
from robo_datasets.sources.series.source import Item

_NO_EPISODES = ("mask", "meta", "metadata")


class Place(NamedTuple):
    group: str
    doubt: str | None = None


def episodes_in(file: h5py.File) -> list[Item]:
    """Each `data/demo_N`; else each group, if all are alike or numbered; else the file."""
    groups = _groups(file)
    if "data" in groups and (demos := [name for name in _groups(file["data"]) if re.fullmatch(r"demo_\d+", name)]):
        return _in_splits(file, {name: f"data/{name}" for name in demos})
    groups = [name for name in groups if name not in _NO_EPISODES]
    if not groups or "action" in groups or _has_own_series(file):  # `state` and `action` may hold the same paths
        return [Item()]
    if are_numbered(groups) or _are_alike(file, groups):
        return _in_splits(file, {name: name for name in groups})
    return [Item()]


def _groups(group: h5py.Group) -> list[str]:
    """The names of the subgroups. A link to another file counts, so that it fails by name, but is not followed."""

    def is_group(name: str) -> bool:
        if isinstance(group.get(name, getlink=True), h5py.HardLink):
            return group.get(name, getclass=True) is h5py.Group
        return name[-1].isdigit()

    return sorted(filter(is_group, group), key=natural_key)


def _has_own_series(file: h5py.File) -> bool:
    items = (file[name] for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink))
    return any(isinstance(item, h5py.Dataset) and item.shape and len(item) > 1 for item in items)


def _are_alike(file: h5py.File, names: list[str]) -> bool:
    first, *others = names
    paths = hdf5.list_datasets(hdf5.own_group(file, first)).keys()
    return all(hdf5.list_datasets(hdf5.own_group(file, name)).keys() == paths for name in others)


def _mask(file: h5py.File, name: str) -> set[str] | None:
    if "mask" not in _groups(file) or not isinstance(
        listed := hdf5.list_datasets(file["mask"]).get(name), h5py.Dataset
    ):
        return None
    check_column_size(f"mask/{name}", listed.nbytes)
    return set(listed.asstr()[()].ravel()) if listed.size else set()


def _in_splits(file: h5py.File, groups: dict[str, str]) -> list[Item]:
    """An episode that both masks name is in `val`, and one that neither names is in `other`."""
    train, valid = _mask(file, "train"), _mask(file, "valid") or set()
    items = []
    for name, group in groups.items():
        split = "val" if name in valid else "train" if train is None or name in train else "other"
        is_in_both = name in valid and name in (train or ())
        doubt = "in both mask/train and mask/valid, and taken as `val`" if is_in_both else None
        items.append(Item(name, split, Place(group, doubt)))
    return items
