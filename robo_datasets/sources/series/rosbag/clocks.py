"""Chooses between the two times that a message has: its stamp, and its time of receipt. Both are in nanoseconds.

A stamp tells when a value was true, so it is the better one. But it is the sender's word, and is checked first.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robo_datasets.core.timing import HEADER, RECEIPT
from robo_datasets.errors import BadEpisode
from robo_datasets.sources.series.grid import MOMENT, SECOND, Track

_USUAL_LATENCY = SECOND // 5  # up to which a message is taken to have been on its way
_LONGEST_LATENCY = 2 * SECOND  # beyond which its stamp can only be of another clock
_EARLIEST = -SECOND // 20  # nothing arrives before it is sent, but clocks that agree still differ a little
_FURTHEST_START = 10 * SECOND  # by which a trajectory's stamp may put off its start


@dataclass(frozen=True, eq=False, kw_only=True)
class Messages(Track):
    """A track's messages, in the order of their receipt. A stamp is 0 if there is none.

    Attributes:
        are_plans: Whether a stamp says when a trajectory is to start.
    """

    stamps: np.ndarray
    received: np.ndarray
    are_plans: bool = False

    @property
    def delays(self) -> np.ndarray:
        return np.asarray(self.received - self.stamps)


def times_of(tracks: Sequence[Messages], clock: str | None) -> dict[Track, np.ndarray]:
    """Each track's times, all on one clock. `clock` is the profile's, and settles what the messages leave in doubt."""
    judged = [one for one in tracks if one.is_steady] or [one for one in tracks if not one.is_timeless] or tracks
    sound = [] if clock == RECEIPT else [one for one in judged if _has_sound_stamps(one, clock)]
    prompt = min(sound, key=lambda one: np.median(one.delays), default=None)
    if prompt is None or not (clock == HEADER or _can_be_joined(sound, prompt)):
        return {one: one.received for one in tracks}
    stamped = {*sound, *(one for one in tracks if one not in judged and _stamps_fit(one, prompt))}
    if clock != HEADER:
        for other in (one for one in tracks if one not in stamped and not one.is_timeless):
            _require_known_latency(prompt, _lag(prompt.delays), other)
            _require_even_arrivals(prompt, f"{other} has no header timestamps", heaps_only=True)
    return {one: one.stamps if one in stamped else _arrivals(one, prompt) for one in tracks}


def _has_sound_stamps(track: Messages, clock: str | None) -> bool:
    """Raises BadEpisode if it has faulty ones, and the times of receipt cannot take their place."""
    if not track.stamps.any():
        return False
    fault = _fault_of_stamps(track) if len(track.stamps) > 1 else None
    if fault and clock != HEADER:
        _require_even_arrivals(track, f"the header timestamps of {track} {fault}")
    return not fault


def _require_even_arrivals(track: Messages, fault: str, *, heaps_only: bool = False) -> None:
    if _came_in_a_heap(track) or (_came_after_a_stall(track) and not heaps_only):
        raise BadEpisode(
            f"{fault}, and the times at which {track} arrived are not those of its sending. To use the receive times"
            ' all the same, add "clock": "receipt" to the profile'
        )


def _fault_of_stamps(track: Messages) -> str | None:
    stamps = np.sort(track.stamps)
    intervals, waits = np.diff(stamps), np.diff(track.received)
    if ((np.diff(track.stamps) == 0) & (waits > waits.mean() / 2)).any():
        return "stand still"
    # A message that was dropped from a queue lets the next arrive sooner, but no sooner than any before the queue.
    delays = track.received - stamps
    is_too_soon = delays[1:] < np.minimum.accumulate(delays)[:-1] - _USUAL_LATENCY
    is_long, is_far_ahead = intervals > 2.5 * np.median(intervals), intervals - waits > MOMENT
    if (is_long & (is_too_soon | is_far_ahead)).any() or (is_far_ahead.any() and not _came_in_a_heap(track)):
        return "jump"
    return None if _are_only_overtaken(track.stamps) else "go backwards"


def _are_only_overtaken(stamps: np.ndarray) -> bool:
    """A message that arrived out of turn fills a hole among the others' stamps. A wrong stamp crowds in between two."""
    is_behind = stamps < np.maximum.accumulate(stamps)
    is_out_of_turn = is_behind | np.roll(is_behind, -1)
    order = np.argsort(stamps, kind="stable")
    intervals = np.diff(stamps[order])
    room = np.append(intervals[0], intervals) + np.append(intervals, intervals[-1])
    return bool((room[is_out_of_turn[order]] > 1.5 * np.median(intervals)).all())


def _came_in_a_heap(track: Messages) -> bool:
    """Whether messages arrived far faster than they were stamped, as in a bag that a script wrote from files."""
    if len(track.received) == 1:
        return False
    wait = np.diff(track.received).mean()
    return bool(wait < SECOND / 50 and np.median(np.diff(track.stamps)) > 4 * wait)


def _came_after_a_stall(track: Messages) -> bool:
    """Whether a pause in the arrivals is none in the stamps."""
    waits, intervals = np.diff(track.received), np.diff(track.stamps)
    return bool(((waits - intervals > MOMENT) & (waits > MOMENT) & (intervals > 0)).any())


def _delays_at(track: Messages, received: np.ndarray) -> np.ndarray:
    """The delay that a message of this track would have had, had it arrived at those times."""
    start, delays = track.received[0], track.delays
    changes = np.interp(received - start, track.received - start, delays - delays[0])
    return np.asarray(delays[0] + np.rint(changes).astype(np.int64))


def _lag(delays: np.ndarray) -> int:
    """The larger of the delays at the two ends. A queue that builds up and clears again is no fault of a clock."""
    quarter = max(1, len(delays) // 4)
    return max((int(np.quantile(part, 0.25)) for part in (delays[:quarter], delays[-quarter:])), key=abs)


def _can_be_joined(tracks: Sequence[Messages], prompt: Messages) -> bool:
    """Whether their stamps are of one clock. If not, their times of receipt are, or it raises BadEpisode."""
    if any(map(_came_in_a_heap, tracks)):
        return True  # there is nothing to set them against
    # Each is set against the promptest at the same time, since a simulator's clock runs at its own speed.
    lags = {one: abs(_lag(one.delays - _delays_at(prompt, one.received))) for one in tracks}
    slowest = max(lags, key=lags.__getitem__)
    is_ahead = _lag(prompt.delays) < _EARLIEST <= _lag(slowest.delays) and lags[slowest] > -_EARLIEST
    if not is_ahead:
        _require_known_latency(slowest, lags[slowest], prompt)
        if lags[slowest] <= _USUAL_LATENCY:
            return True
    fault = (
        f"the header timestamps of {slowest} and {prompt} are {lags[slowest] / SECOND:,.3f} s apart when they arrive"
    )
    if _overlap([one.stamps for one in tracks]) > _overlap([one.received for one in tracks]) + 0.1:
        raise BadEpisode(
            f'{fault}, and yet cover the same time. If the timestamps are right, add "clock": "header" to the profile; '
            'if not, "clock": "receipt"'
        )
    for track in tracks:
        _require_even_arrivals(track, fault)
    return False


def _require_known_latency(track: Messages, lag: int, other: Messages) -> None:
    if _USUAL_LATENCY < lag <= _LONGEST_LATENCY:
        raise BadEpisode(
            f"{track} arrives {lag / SECOND:.2g} s later than its header timestamps, unlike {other}. "
            'If its timestamps are off, add "clock": "receipt" to the profile; if its messages take so long, add '
            '"clock": "header"'
        )


def _overlap(times: Sequence[np.ndarray]) -> float:
    """The share of the recording in which all of them run."""
    firsts, lasts = [int(one.min()) for one in times], [int(one.max()) for one in times]
    return (min(lasts) - max(firsts)) / max(1, max(lasts) - min(firsts))


def _arrivals(track: Messages, prompt: Messages) -> np.ndarray:
    """Its times of receipt, by the clock of the stamps."""
    if _EARLIEST <= _lag(prompt.delays) <= _LONGEST_LATENCY:  # which is the recorder's
        return track.received
    return np.maximum.accumulate(track.received - _delays_at(prompt, track.received))


def _stamps_fit(track: Messages, prompt: Messages) -> bool:
    """Whether a track's stamps fit the clock of `prompt`. It serves tracks too sparse to be judged by their rhythm."""
    lags = track.delays - _delays_at(prompt, track.received)
    least, most = (-_FURTHEST_START, _LONGEST_LATENCY) if track.are_plans else (-_USUAL_LATENCY, _USUAL_LATENCY)
    return bool(
        track.stamps.any() and least <= lags.min() and lags.max() <= most and (np.diff(track.stamps) >= 0).all()
    )
