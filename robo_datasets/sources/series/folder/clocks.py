"""The times of a recording's streams: those that a profile names, and those that it seems to have."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from posixpath import join

import numpy as np

from robo_datasets.core.fields import TEXT
from robo_datasets.core.recipe import Term, meanings, resolve
from robo_datasets.core.timing import lies_in
from robo_datasets.errors import BadEpisode
from robo_datasets.sources.series.folder.offers import TIME, Offers
from robo_datasets.sources.series.grid import SECOND
from robo_datasets.sources.series.names import is_time, term, unit_of_time
from robo_datasets.sources.series.rates import rate_of_times, units_a_second

_SHORTEST_STEP = 0.0015  # seconds, below which the numbers in names count steps after a date


@dataclass(frozen=True, eq=False)
class Clock:
    """When each row of a stream was recorded.

    Attributes:
        term: As a profile names it.
        stamps: As they are stored.
    """

    term: str
    stamps: np.ndarray

    @cached_property
    def times(self) -> np.ndarray:
        """The stamps in nanoseconds. Raises BadEpisode if they cannot be times."""
        stamps = self.stamps
        if not np.isfinite(stamps).all():
            raise BadEpisode(
                f"the time {self.term} is empty in row {np.isfinite(stamps).argmin()}. Fix or delete that row"
            )
        factor = SECOND // (units_a_second(stamps[0], unit_of_time(self.term)) or 1)
        if np.abs(stamps.astype(float)).max() * factor >= 2**63:
            raise BadEpisode(f"the time {self.term} has values up to {np.abs(stamps).max():g}; expected seconds")
        whole = stamps.astype(np.int64)
        times: np.ndarray = whole * factor + np.rint((stamps - whole) * factor).astype(np.int64)
        intervals = np.diff(times)
        if (intervals < 0).any():
            row = int((intervals < 0).argmax()) + 1
            raise BadEpisode(
                f"the time {self.term} goes back by {-intervals[row - 1] / SECOND:g} s in row {row}. Fix that row"
            )
        if 4 * (still := np.count_nonzero(intervals == 0)) > len(intervals) > 4:
            raise BadEpisode(
                f"the time {self.term} stands still in {still:,} rows, as when it is rounded. "
                'Name a finer one, or take "time" out of the profile to join by row'
            )
        return times

    @property
    def rate(self) -> float | None:
        """None unless the unit is beyond doubt."""
        return rate_of_times(self.stamps, unit_of_time(self.term))


def _of_names(offers: Offers, stream: str) -> Clock | None:
    """The clock in a stream's file names. Their numbers are times if they count from 1970, or have fractions."""
    if (numbers := offers.numbered.get(stream)) is None:
        return None
    per_second = units_a_second(numbers[0], None) or int((numbers % 1).any())
    is_clock = per_second and np.median(np.diff(numbers)) / per_second > _SHORTEST_STEP
    return Clock(term(join(stream, TIME)), numbers) if is_clock else None


def given_clocks(offers: Offers, entries: Mapping[str, Term]) -> dict[str, Clock]:
    """The clock of each series that has one, by path. `entries` are a profile's "time", by stream or series."""
    named = {name: _given(offers, name, one) for name, one in entries.items()}
    of_names = {stream: _of_names(offers, stream) for stream in offers.numbered}
    streams = list(dict.fromkeys(offer.stream for offer in offers.by_path.values()))
    of_streams = {name: stream for name in named for stream in streams if stream in meanings(name)}
    clocks = {}
    for path, offer in offers.by_path.items():
        names = [one for one in named if (of_streams[one] == offer.stream if one in of_streams else lies_in(path, one))]
        if clock := named[max(names, key=len)] if names else of_names.get(offer.stream):
            clocks[path] = clock
    for name in (name for name, clock in named.items() if clock not in clocks.values()):
        raise BadEpisode(f'"time" names {name}, which is not there; the streams are {", ".join(streams)}')
    return _shared_by_row(offers, clocks)


def _given(offers: Offers, stream: str, given: Term) -> Clock:
    try:
        path = resolve(next(given.leaves()).name, offers.by_path)
        series = offers.by_path[path].series
        if series.field.is_camera:
            raise ValueError(f"{path} is a camera")
        stamps = given.numbers({path: offers.numbers(path)}, series.length)
    except ValueError as error:
        faults = [f"{key} {cause}" for key, cause in offers.unreadable.items() if _lies_below(given.name, key)]
        raise BadEpisode(f'the "time" of {stream} cannot be taken: {faults[0] if faults else error}') from None
    if stamps.shape[1] != 1:
        raise BadEpisode(
            f'the "time" of {stream} has {stamps.shape[1]} values per row; pick one, as in {term(path)}[0]'
        )
    return Clock(term(path), stamps.ravel())


def _lies_below(name: str, key: str) -> bool:
    return f"{name}.".startswith(f"{term(key)}.")


def _shared_by_row(offers: Offers, clocks: Mapping[str, Clock]) -> dict[str, Clock]:
    """A series with no times has those of the one stream that is as long."""
    distinct = {clock.stamps.tobytes(): clock for clock in clocks.values()}.values()
    found = dict(clocks)
    for path, offer in offers.by_path.items():
        as_long = [clock for clock in distinct if len(clock.stamps) == offer.series.length]
        if path not in clocks and len(as_long) == 1 and offer.stream not in offers.notes:
            found[path] = as_long[0]
    return found


def apparent_clocks(offers: Offers) -> dict[str, Clock]:
    """The clock of each series whose names suggest one, by path."""
    own = dict(_columns_of_times(offers))
    of_names = {stream: _of_names(offers, stream) for stream in offers.numbered}
    clocks = {}
    for path, offer in offers.by_path.items():
        as_long = [key for key in own if offers.by_path[key].series.length == offer.series.length]
        near = [key for key in as_long if offers.by_path[key].stream == offer.stream]
        if not near and offer.series.field.is_camera and not of_names.get(offer.stream):
            name = offer.stream.rpartition("/")[2]
            near = [key for key in as_long if name in key] or as_long
        if near:
            clocks[path] = own[max(near, key=lambda key: _shared_start(key, path))]
        elif clock := of_names.get(offer.stream):
            clocks[path] = clock
    return clocks


def _shared_start(first: str, second: str) -> int:
    """`arm_t` is the time of `arm_pos`, and `arm/t` that of `arm/pos`."""
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))))


def _columns_of_times(offers: Offers) -> Iterator[tuple[str, Clock]]:
    """The columns that are named as times; in a bare table, a rising first one that counts from 1970 or is shared."""
    tables = {}
    for path, offer in offers.by_path.items():
        series = offer.series
        if series.field.dtype in (TEXT, "bool") or series.field.is_camera or offer.stream in offers.notes:
            continue
        with suppress(BadEpisode):
            if is_time(path) and offers.width(path) == 1 and not offer.is_implicit:
                yield path, Clock(term(path), offers.numbers(path).ravel())
            elif path == offer.stream and len(series.field.shape) == 1 and not series.axes:
                tables[path] = offers.numbers(path)
    for path, table in tables.items():
        first, others = table[:, 0], (one for one in tables.values() if not np.array_equal(one, table))
        is_shared = any(np.array_equal(first, other[:, 0]) for other in others)
        if len(first) > 1 and (np.diff(first) > 0).all() and (is_shared or units_a_second(first[0], None)):
            yield path, Clock(f"{term(path)}[0]", first)
