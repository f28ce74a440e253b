"""What the trainers that read an HDF5 export have in common."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode
from robo_datasets.core.info import Info
from robo_datasets.core.source import Entry
from robo_datasets.exporter.hdf5.layouts import LAYOUTS
from robo_datasets.exporter.trainers.views import colour_cameras
from robo_datasets.options import Hdf5Options

_CROPPED_SHARE = 0.9  # of an image's height and width, as in the configs of robomimic and Diffusion Policy


class Resolution(NamedTuple):
    height: int
    width: int

    def cropped(self) -> "Resolution":
        return Resolution(*(max(1, int(side * _CROPPED_SHARE)) for side in self))

    def __str__(self) -> str:
        return f"{self.height}x{self.width}"


def stored_name(key: str, info: Info, options: Hdf5Options) -> str:
    """The name by which a trainer's config refers to a field."""
    return LAYOUTS[options.chosen_layout].paths_of(info)[key].rpartition("/")[2]


def stored_cameras(info: Info, options: Hdf5Options) -> dict[str, Resolution]:
    """The resolution of each colour camera, by its stored name."""
    keys, fields = colour_cameras(info).values(), info.fields or {}
    return {stored_name(key, info, options): Resolution(*fields[key].shape[:2]) for key in keys}


def episodes_to_come(dataset: Dataset, entries: Sequence[Entry]) -> Iterator[Episode]:
    """The episodes as they will be written, with images unread. A broken one is only reported when it is converted."""
    readings = dataset.read(entries, lambda episode: list(dataset.transformed(episode)))
    for parts in islice(filter(None, (reading.value for reading in readings)), dataset.options.limit):
        yield from parts
