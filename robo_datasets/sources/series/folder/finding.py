"""The recordings among an input's files: those of a known recorder, or else those that its names and layout show."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from itertools import islice
from posixpath import dirname
from typing import NamedTuple

from robo_datasets.core.survey import VOTERS, spread
from robo_datasets.errors import BadEpisode, ConversionError
from robo_datasets.io.storage.paths import AnyPath, natural_key, stamp
from robo_datasets.sources.series.folder.contents import reading
from robo_datasets.sources.series.folder.layouts.recorders import RECORDERS
from robo_datasets.sources.series.folder.offers import Offers
from robo_datasets.sources.series.folder.streams import Kind, Stream, streams_among
from robo_datasets.sources.series.folder.takes import Take, takes_among
from robo_datasets.sources.series.folder.words import may_state_the_task
from robo_datasets.sources.series.media import outside_datasets
from robo_datasets.sources.series.rates import RATE_NAMES
from robo_datasets.sources.series.recording import TASK_NAMES


class Found(NamedTuple):
    takes: list[Take]
    strays: list[Stream]  # the cameras and the series that belong to none


def find_takes(root: AnyPath, files: Sequence[str]) -> Found:
    streams = streams_among(root, outside_datasets(root, files))
    takes = takes_of_recorders(root, streams)
    general = [] if takes else takes_among(root, streams)
    taken = {stream.file for take in (*takes, *general) for _, stream in take.streams}
    taken.update(file for take in takes for file in take.unread)
    others = [stream for stream in streams if stream.file not in taken]
    takes += _with_what_is_stated_above(root, general, [one for one in others if one.kind is Kind.NOTES])
    strays = [one for one in others if one.is_camera or (one.has_series and general)]
    return Found(sorted(takes, key=lambda take: natural_key(take.name)), strays)


def takes_of_recorders(root: AnyPath, streams: Sequence[Stream]) -> list[Take]:
    return [replace(take, layout=name) for name, recorder in RECORDERS.items() for take in recorder.find(root, streams)]


def with_named_pictures(root: AnyPath, found: Found) -> Found:
    """Adds to each take's `side_files` the further pictures that its columns name, so that an update sees them change.

    That means reading every table, so it is done only if a sample of the takes names any picture.
    """
    general = [take for take in found.takes if not take.layout]
    if not any(_named_pictures(root, take) for take in islice(spread(general), VOTERS)):
        return found
    takes = []
    for take in found.takes:
        further = _named_pictures(root, take).difference(take.files)
        takes.append(replace(take, side_files=tuple(sorted(further))))
    return Found(takes, found.strays)


def _named_pictures(root: AnyPath, take: Take) -> set[str]:
    """The picture files that the take's columns name. No video or HDF5 file is opened, since those name none."""
    streams = tuple((path, one) for path, one in take.streams if not (one.kind is Kind.VIDEO or one.is_hdf5))
    try:
        with ExitStack() as files:
            return Offers(root, replace(take, streams=streams), files).named_pictures
    except (ConversionError, ImportError):
        raise
    except Exception:  # the episode fails, with the cause, when it is converted
        return set()


def _with_what_is_stated_above(root: AnyPath, takes: Sequence[Take], notes: Sequence[Stream]) -> Iterator[Take]:
    """A `task.txt` or a `meta.json` holds for all recordings below its folder. The nearest counts."""

    @cache
    def stated_in(folder: str) -> _Stated:
        values, faults = stated_in(dirname(folder)) if folder else _Stated({})
        for own in (_stated(root, one) for one in notes if one.folder == folder):
            values, faults = values | own.values, faults + own.faults
        return _Stated(values, faults)

    for take in takes:
        values, faults = stated_in(dirname(take.name))
        yield replace(take, stated=tuple(values.items()), broken_notes=faults)


class _Stated(NamedTuple):
    values: dict[str, str | float]
    faults: tuple[str, ...] = ()


def _stated(root: AnyPath, notes: Stream) -> _Stated:
    """The task and the rate in a file of notes. The rest, such as a count of episodes, may change with each take."""
    if notes.is_hdf5 or not stamp(root / notes.file)[0]:
        return _Stated({})
    try:
        named = {key or notes.label: value for key, value in reading.contents_of(root / notes.file).values.items()}
    except BadEpisode as error:
        return _Stated({}, (f"{notes.file} {error}",) if may_state_the_task(notes.names[0]) else ())
    return _Stated({key: value for key, value in named.items() if key in (*TASK_NAMES, *RATE_NAMES)})
