"""Tells the parts of one recording from separate takes with numbered names, where no metadata.yaml does."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import pairwise
from typing import NamedTuple

from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.paths import AnyPath, stamp
from robo_datasets.sources.series.rosbag.containers import Container
from robo_datasets.sources.series.rosbag.storage.metadata import parse_metadata
from robo_datasets.sources.series.rosbag.storage.names import Numbered, is_named_after, unpacked_name
from robo_datasets.sources.series.rosbag.storage.opening import naming_faults, open_part

_FILES_LOOKED_AT = 4  # so that a folder of many takes is listed quickly
_LONGEST_SEAM = 500_000_000  # nanoseconds; a split loses no messages, and a new take needs longer to begin


class _Look(NamedTuple):
    number: int
    container: Container  # closed, so only for its times and counts
    own_metadata: str
    has_qos: bool


def is_one_recording(folder: AnyPath, series: Sequence[Numbered]) -> bool:
    """Names alone show it if only rosbag2 gives such names. Otherwise the files have to."""
    first = series[0]
    is_named = is_named_after(folder.name, first.name)
    is_compressed = first.name != unpacked_name(first.name)
    if first.is_dated or (is_named and is_compressed):
        return True
    looks = [look for one in series[:_FILES_LOOKED_AT] if (look := _look_at(folder, one))]
    later = next((look for look in looks if look.number > first.number), None)
    if later and later.own_metadata and parse_metadata(later.own_metadata).lists(first.name):
        return True
    pairs = list(pairwise(looks))
    neighbours = [(before, after) for before, after in pairs if after.number == before.number + 1]
    seams = [_follows_on(before, after) for before, after in neighbours or pairs]
    if is_named:
        return 2 * sum(seams) >= len(seams)
    # Episodes that a script cut from one session follow on too, so the files have to be the recorder's own.
    return bool(neighbours) and all(seams) and all(look.has_qos for look in looks)


def _look_at(folder: AnyPath, file: Numbered) -> _Look | None:
    """None for a file that is broken or has no messages."""
    if not stamp(folder / file.name)[0]:  # it may be a pipe, which only a worker may wait for
        return None
    try:
        with ExitStack() as stack, naming_faults():
            part = open_part(folder / file.name, stack)
            look = _Look(file.number, part.container, part.own_metadata(), part.has_qos)
    except BadEpisode:
        return None
    return look if look.container.counts else None


def _follows_on(before: _Look, after: _Look) -> bool:
    """Whether `after` begins where `before` ends, or where the files that are missing between them would."""
    one, other = before.container, after.container
    longest = max(one.end - one.start, other.end - other.start)
    period = (one.end - one.start) // max(1, max(one.counts.values()) - 1)  # of its quickest topic
    missing = after.number - before.number - 1
    return not goes_back(one, other) and other.start - one.end <= max(_LONGEST_SEAM, 2 * period) + 2 * missing * longest


def goes_back(before: Container, after: Container) -> bool:
    """Parts may overlap by the moment for which their messages waited to be written."""
    return before.end - after.start > min(_LONGEST_SEAM, (before.end - before.start) // 2)
