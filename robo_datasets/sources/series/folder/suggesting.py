"""The keys that a profile needs in order to join a recording's streams, going by the times that they seem to have."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from robo_datasets.core.timing import Timing
from robo_datasets.errors import BadEpisode
from robo_datasets.sources.series.folder.clocks import Clock
from robo_datasets.sources.series.folder.offers import TIME, Offers
from robo_datasets.sources.series.grid import SECOND
from robo_datasets.sources.series.names import term


def suggested_timing(offers: Offers, clocks: Mapping[str, Clock], unlike: Collection[str]) -> dict[str, Any]:
    """Empty where the rows belong together as they are. `unlike` are the series of another length."""
    listed = {path: clock for path, clock in clocks.items() if not offers.by_path[path].series.is_part}
    try:
        times = [clock.times for clock in dict.fromkeys(listed.values())]
    except BadEpisode:
        return {}
    has_other_lengths = any(offers.by_path[path].stream not in offers.notes for path in unlike)
    if not times or not (has_other_lengths or _are_out_of_step(times)):
        return {}
    by_stream: dict[str, dict[str, Clock]] = defaultdict(dict)
    for path, clock in listed.items():
        by_stream[offers.by_path[path].stream][path] = clock
    named: dict[str, Clock] = {}
    for stream, own in by_stream.items():
        first, *others = own.values()
        named |= own if set(others) - {first} else {stream: first}
    entries = {name: clock.term for name, clock in named.items()}
    if all(abs(one[0]) < SECOND for one in times):  # then a video's own times may be of the same clock
        videos = (path for path in offers.cameras() if path not in listed and path not in offers.numbered)
        entries |= {path: term(f"{path}/{TIME}") for path in videos if f"{path}/{TIME}" in offers}
    held = [name for name, clock in named.items() if name not in offers.cameras() and _is_sparse(clock.times)]
    return {"time": entries} | ({"hold": held} if held and len(held) < len(named) else {})


def _are_out_of_step(times: list[np.ndarray]) -> bool:
    """Whether rows of one number are more than half a step apart, on what seems to be one clock."""
    first, *others = times
    half_a_step = np.median(np.diff(first)) / 2 if len(first) > 1 else np.inf
    overlapping = [one for one in others if len(one) == len(first) and one[0] < first[-1] and first[0] < one[-1]]
    return any(np.abs(one - first).max() > half_a_step for one in overlapping)


def _is_sparse(times: np.ndarray) -> bool:
    return len(times) < 2 or bool(np.median(np.diff(times)) > Timing().longest_gap * SECOND)
