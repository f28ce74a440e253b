"""Makes steps of a recording's streams: by row, or by their times."""

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import TEXT
from robo_datasets.core.timing import Timing
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.camera import Camera
from robo_datasets.sources.series.cut_grid import deciding_keys, grid_for, only_decides
from robo_datasets.sources.series.folder.clocks import Clock
from robo_datasets.sources.series.folder.offers import Offers
from robo_datasets.sources.series.grid import SECOND, Track
from robo_datasets.sources.series.recording import Request, episode_of
from robo_datasets.sources.series.signals import Sent

Values = Mapping[str, np.ndarray | Camera]


def _amount(offers: Offers, path: str) -> str:
    series = offers.by_path[path].series
    return f"{path} has {series.length:,} {'frames' if series.field.is_camera else 'rows'}"


def require_rows_in_step(offers: Offers, paths: Sequence[str], times: Mapping[str, str]) -> None:
    """`times` are those that the recording seems to have, as a profile would give them."""
    way_out = (
        f'To join them by time, add "time": {json.dumps(times)} to the profile'
        if times
        else 'Copy it again, or give each stream\'s timestamps under "time" in the profile'
    )
    lengths = {offers.by_path[path].series.length: path for path in reversed(paths)}
    if len(lengths) > 1:
        amounts = " and ".join(_amount(offers, path) for path in sorted(lengths.values(), key=paths.index))
        raise BadEpisode(f"{amounts}, and nothing says which belong together. {way_out}")
    streams = {offers.by_path[path].stream for path in paths}
    for stream in sorted(streams & offers.numbered.keys()) if len(streams) > 1 else ():
        if (before := _before_a_gap(offers, stream)) is not None:
            raise BadEpisode(
                f"the files of {stream} skip or repeat a number after {before:g}, so that the later ones may not "
                f"belong to their rows. {way_out}"
            )


def _before_a_gap(offers: Offers, stream: str) -> float | None:
    """The last file number before a gap. None for times, or if a column has that gap too: a whole step was dropped."""
    numbers = offers.numbered[stream]
    strides = np.diff(numbers)
    stride, count = Counter(strides.tolist()).most_common(1)[0]
    odd = np.flatnonzero((strides == 0) | (strides >= 2 * stride))
    if not len(odd) or 2 * count < len(strides) or (numbers % 1).any() or numbers[0] > 10**9:
        return None
    for path, offer in offers.by_path.items():
        series = offer.series
        is_column = series.field.shape == () and series.field.dtype != TEXT and series.length == len(numbers)
        if is_column and offer.stream != stream and np.array_equal(offers.numbers(path), numbers):
            return None
    return float(numbers[odd[0]])


def by_time(
    offers: Offers, values: Values, clocks: Mapping[str, Clock], request: Request, warnings: set[str]
) -> Episode:
    assert request.fps
    tracks, times = dict[str, Track](), dict[Track, np.ndarray]()
    for (stream, clock), paths in _by_clock(offers, values, clocks).items():
        track = Track(
            stream=stream,
            is_camera=any(isinstance(values[path], Camera) for path in paths),
            is_held=is_held(offers, paths, request.timing) or only_decides(paths, request),
        )
        tracks |= dict.fromkeys(paths, track)
        times[track] = clock.times
        _require_seconds(track, clock, request.timing)
    _require_one_clock(times)
    sent = {
        path: Sent(tracks[path], np.asarray(values[path]), _axes(offers, path, request))
        for path in deciding_keys(request)
    }
    grid = grid_for(times, request, sent)
    steps = {path: one[grid.places(tracks[path]).tolist()] for path, one in values.items()}
    warnings |= grid.warnings
    return replace(episode_of(steps, warnings), counters=grid.counters.copy(), bookkeeping=grid.bookkeeping)


def _axes(offers: Offers, path: str, request: Request) -> Sequence[str]:
    return request.axes.get(path, offers.by_path[path].series.axes)


def is_held(offers: Offers, paths: Collection[str], timing: Timing) -> bool:
    """A stream of nothing but texts is written when they change."""
    own = [offers.by_path[path] for path in paths]
    is_named = any(map(timing.holds, [*paths, *(one.stream for one in own)]))
    return is_named or all(one.series.field.dtype == TEXT for one in own)


def _by_clock(
    offers: Offers, paths: Collection[str], clocks: Mapping[str, Clock]
) -> dict[tuple[str, Clock], list[str]]:
    groups: dict[tuple[str, Clock], list[str]] = {}
    for path in paths:
        offer = offers.by_path[path]
        if path not in clocks:
            own = f'; to go by the rate that it declares, from 0 s, "s.{path}.time"' if f"{path}/time" in offers else ""
            raise BadEpisode(
                f'{_amount(offers, path)} and no timestamps. Under "time" in the profile, give '
                f"{json.dumps(offer.stream)} a column with as many{own.replace('/', '.')}"
            )
        if len(clocks[path].stamps) != offer.series.length:
            raise BadEpisode(
                f"{_amount(offers, path)}, and its time {clocks[path].term} has {len(clocks[path].stamps):,} values. "
                "Copy it again, or name another time"
            )
        groups.setdefault((offer.stream, clocks[path]), []).append(path)
    return groups


def _require_seconds(track: Track, clock: Clock, timing: Timing) -> None:
    """Milliseconds from 0 would pass for seconds, and so would the numbers of steps."""
    if (
        track.is_steady
        and len(clock.times) > 1
        and (usual := np.median(np.diff(clock.times)) / SECOND) > timing.longest_gap
    ):
        raise BadEpisode(
            f"the rows of {track} are {usual:g} s apart by {clock.term}. If that is not in seconds, end its name in "
            f'_ms, _us or _ns; if it is written only on change, add "hold": [{json.dumps(track.stream)}] to the '
            'profile; and otherwise raise "max_gap"'
        )


def _require_one_clock(times: Mapping[Track, np.ndarray]) -> None:
    steady = [track for track in times if track.is_steady] or list(times)
    early, late = min(steady, key=lambda one: times[one][-1]), max(times, key=lambda one: times[one][0])
    if times[late][0] > times[early][-1] and early.is_steady:
        raise BadEpisode(
            f"{late} begins {(times[late][0] - times[early][-1]) / SECOND:,.3f} s after {early} has ended, so their "
            'timestamps are not from one clock. Name others under "time" in the profile, or take that out to '
            "join by row"
        )
