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
    """By which a trainer's config knows a field."""
    return LAYOUTS[options.chosen_layout].paths_of(info)[key].rpartition("/")[2]


def stored_cameras(info: Info, options: Hdf5Options) -> dict[str, Resolution]:
    """Those in colour, by their stored names."""
    keys, fields = colour_cameras(info).values(), info.fields or {}
    return {stored_name(key, info, options): Resolution(*fields[key].shape[:2]) for key in keys}


def episodes_to_come(dataset: Dataset, entries: Sequence[Entry]) -> Iterator[Episode]:
    """As they will be written, with their images unread. A broken one is named when it is converted."""
    readings = dataset.read(entries, lambda episode: list(dataset.transformed(episode)))
    for parts in islice(filter(None, (reading.value for reading in readings)), dataset.options.limit):
        yield from parts
