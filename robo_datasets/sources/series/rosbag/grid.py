"""Steps at a fixed rate, each of which holds the latest message at or before it. Times are in nanoseconds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robo_datasets.core.effects import AT_LEAST, AT_MOST
from robo_datasets.errors import BadEpisode
from robo_datasets.io.limits import MAX_GRID_STEPS

DEFAULT_MAX_GAP = 0.5  # seconds
_ROUNDING = 1000  # of a stamp that was once seconds in a float
_OTHER_CLOCK = 'If their stamps are from different clocks, add "clock": "receipt" to the profile'


@dataclass(frozen=True, eq=False)
class Track:
    """The moments of a topic's messages, or of those among them that have one joint, in the bag's order."""

    topic: str
    moments: np.ndarray
    detail: str = ""
    is_lasting: bool = False  # a text holds until the next, however long that takes

    def __str__(self) -> str:
        return f"{self.detail} of {self.topic}" if self.detail else self.topic


class Grid:
    """From the first moment at which every track has a message to the earliest last message."""

    def __init__(self, tracks: Sequence[Track], fps: float, max_gap: float) -> None:
        self._max_gap = max_gap
        self.warnings: set[str] = set()
        self.counters: Counter[tuple[str, str]] = Counter()
        streams = [one for one in tracks if not one.is_lasting] or tracks
        last_to_start = max(tracks, key=lambda one: one.moments.min())
        first_to_end = min(streams, key=lambda one: one.moments.max())
        start, end = int(last_to_start.moments.min()), int(first_to_end.moments.max())
        if start > end + _ROUNDING:
            raise BadEpisode(
                f"{last_to_start} begins {(start - end) / 1e9:,.3f} s after {first_to_end} has ended, so no step has "
                f"both. Leave one out. {_OTHER_CLOCK}"
            )
        steps = int((end + _ROUNDING - start) * fps / 1e9) + 1
        if steps > MAX_GRID_STEPS:
            raise BadEpisode(f"its stamps span {steps:,} steps; the limit is {MAX_GRID_STEPS:,}. {_OTHER_CLOCK}")
        self._ticks = start + np.rint(np.arange(steps) * 1e9 / fps).astype(np.int64)
        if start - min(one.moments.min() for one in streams) > max_gap * 1e9:
            self.warnings.add(f"the time before {last_to_start} begins, more than {max_gap:g} s, left out")
        if max(one.moments.max() for one in streams) - end > max_gap * 1e9:
            self.warnings.add(f"the time after {first_to_end} ends, more than {max_gap:g} s, left out")

    def __len__(self) -> int:
        return len(self._ticks)

    def held(self, track: Track) -> np.ndarray:
        """The place of each step's message. Of several with one stamp, it is the last to arrive."""
        order = np.argsort(track.moments, kind="stable")
        places = order[np.searchsorted(track.moments[order], self._ticks + _ROUNDING, "right") - 1]
        if not track.is_lasting:
            self._account_for(track, self._ticks - track.moments[places])
        return places

    def _account_for(self, track: Track, ages: np.ndarray) -> None:
        stalest = int(ages.argmax())
        if ages[stalest] > self._max_gap * 1e9 + _ROUNDING:
            raise BadEpisode(
                f"{track} has a gap: at step {stalest}, its latest message is {ages[stalest] / 1e9:,.3f} s old, and "
                f'the limit is {self._max_gap:g} s. To hold messages for longer, raise "max_gap" in the profile'
            )
        staleness, rate = (track.topic, f"ms stale {AT_MOST}"), (track.topic, f"Hz {AT_LEAST}")
        if span := np.ptp(track.moments):
            hertz = round((len(track.moments) - 1) * 1e9 / span)
            self.counters[rate] = min(self.counters.get(rate, hertz), hertz)
        self.counters[staleness] = max(self.counters[staleness], round(ages[stalest] / 1e6))


def clock_doubt(delays: dict[str, float], max_gap: float) -> str | None:
    """`delays` has each topic's usual time from a message's stamp to its receipt."""
    least, most = min(delays, key=delays.__getitem__), max(delays, key=delays.__getitem__)
    if delays[most] - delays[least] <= max_gap * 1e9:
        return None
    return f"messages of {most} arrive over {max_gap:g} s later than those of {least} with one stamp. {_OTHER_CLOCK}"
