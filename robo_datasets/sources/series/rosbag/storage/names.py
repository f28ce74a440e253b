"""How rosbag2 names its files. This module needs none of the `ros` extra."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

METADATA = "metadata.yaml"
METADATA_KEY = "rosbag2_bagfile_information"
PART_SUFFIXES = (".db3", ".mcap", ".db3.zstd", ".mcap.zstd")

_TIME = r"\d{4}_\d\d_\d\d-\d\d_\d\d_\d\d"
_SUFFIX = r"\.(?P<format>db3|mcap)(\.zstd)?"
_NAMINGS = (
    re.compile(rf"(?P<number>\d+)_(?P<stem>.+)_(?P<time>{_TIME}){_SUFFIX}"),  # since Lyrical
    re.compile(rf"(?P<stem>.+)_(?P<number>0|[1-9]\d*)(?P<time>){_SUFFIX}"),
)


class Numbered(NamedTuple):
    """A file whose name may be that of a recording's part."""

    time: str  # when it was begun, if its name tells
    number: int
    stem: str
    format: str
    name: str

    @property
    def is_dated(self) -> bool:
        """Whether it has a time in rosbag2's own spelling, which no person gives to a series of takes."""
        return bool(self.time or re.fullmatch(f"rosbag2_{_TIME}", self.stem))


def numbered(name: str) -> Numbered | None:
    for naming in _NAMINGS:
        if found := naming.fullmatch(name):
            return Numbered(found["time"], int(found["number"]), found["stem"], found["format"], name)
    return None


def unpacked_name(name: str) -> str:
    return name.removesuffix(".zstd")


def parts_among(names: Iterable[str]) -> list[str]:
    """A part that is there both plain and compressed counts once. Its recorder may have died while compressing it."""
    parts = dict.fromkeys(name for name in names if name.lower().endswith(PART_SUFFIXES))
    return [name for name in parts if name == unpacked_name(name) or unpacked_name(name) not in parts]


def series_among(names: Iterable[str]) -> list[list[Numbered]]:
    """The files of one folder that have the same name but for their rising numbers."""
    by_stem: defaultdict[tuple[str, str], list[list[Numbered]]] = defaultdict(list)
    for one in sorted(filter(None, map(numbered, names))):
        series = by_stem[one.stem, one.format]
        if series and series[-1][-1].number < one.number:
            series[-1].append(one)
        else:
            series.append([one])
    return [series for several in by_stem.values() for series in several]


def is_named_after(folder: str, name: str) -> bool:
    """Whether a file has the name that rosbag2 or rosbags gives to a part in this folder."""
    one = numbered(name)
    if one and one.time:
        return one.stem == re.sub(f"_{_TIME}$", "", folder)
    return bool(one and one.stem == folder) or unpacked_name(name).rpartition(".")[0] == folder
