"""The series that say where an episode ends, by which a recording shows that it holds several."""

import json
from contextlib import suppress

import numpy as np

from robo_datasets.errors import BadEpisode
from robo_datasets.sources.series.grid import MOMENT
from robo_datasets.sources.series.names import term
from robo_datasets.sources.series.recording import Readings, Recording, is_one_number

_NAMES = (
    "terminal", "terminals", "terminated", "terminations", "is_terminal", "timeout", "timeouts",
    "truncated", "truncations", "done", "dones", "is_done", "is_last", "episode_end", "end_of_episode",
)  # fmt: skip
# These number the episodes, in a table that holds them all.
_NUMBERS = ("episode", "episode_index", "episode_idx", "episode_id")


def _single_numbers(recording: Recording, names: tuple[str, ...]) -> dict[str, Readings]:
    found = {}
    for key, one in recording.series.items():
        path = key.replace(".", "/").lower().removesuffix("/data")  # the one field of a message such as Bool
        if path.rpartition("/")[2] in names and is_one_number(one.field):
            with suppress(BadEpisode, ValueError):
                values, times = recording.read_alone(key)
                found[key] = Readings(np.nan_to_num(values.ravel()), times)
    return found


def _is_flag(series: Readings) -> bool:
    """Whether a series with a flag's name is one. A message's `timeout` may well be seconds."""
    return series.times is None or bool(np.isin(series.values, (0, 1)).all())


def _ends_before_the_last(flag: Readings) -> np.ndarray:
    """The places at which a flag goes off, or is sent anew after a pause, as a topic that is only ever true is."""
    is_up = flag.values != 0
    is_anew = False if flag.times is None else np.diff(flag.times) > MOMENT
    return np.flatnonzero(is_up[:-1] & (~is_up[1:] | is_anew))


def _place(series: Readings, number: int) -> str:
    return f"{'step' if series.times is None else 'message'} {number} of {len(series.values)}"


def end_in_the_middle(recording: Recording) -> tuple[str, dict[str, str]] | None:
    """What shows that it holds several episodes, and the `episodes` of a profile that cuts it there.

    A flag that stays on to the end, as after a success, is of the last episode. A known layout's flags cut nothing.
    """
    if recording.layout() or recording.hint:  # a hint is of a known recorder, whose file lacks something
        return None
    flags = {key: one for key, one in _single_numbers(recording, _NAMES).items() if _is_flag(one)}
    for key, flag in flags.items():
        if (ends := _ends_before_the_last(flag)).size:
            return f"{key} ends an episode at {_place(flag, ends[0])}", {"ends": " ".join(map(term, flags))}
    for key, numbers in _single_numbers(recording, _NUMBERS).items():
        if (changes := np.flatnonzero(np.diff(numbers.values))).size:
            return f"{key} changes after {_place(numbers, changes[0])}", {"by": term(key)}
    return None


def require_one_episode(recording: Recording) -> None:
    if ends := end_in_the_middle(recording):
        raise BadEpisode(refusal_of_ends(*ends))


def refusal_of_ends(cause: str, episodes: dict[str, str]) -> str:
    return (
        f'{cause}, so it seems to hold several. To split it there, add "episodes": {json.dumps(episodes)} to the '
        'profile; to keep it whole, "episodes": {"by": "recording"}'
    )
