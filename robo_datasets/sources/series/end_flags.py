"""The series that say where an episode ends, by which a recording shows that it holds several."""

import json
from contextlib import suppress

import numpy as np

from robo_datasets.core.fields import TEXT
from robo_datasets.errors import BadEpisode
from robo_datasets.sources.series.names import term
from robo_datasets.sources.series.recording import Recording, Request

_NAMES = (
    "terminal", "terminals", "terminated", "terminations", "is_terminal", "timeout", "timeouts",
    "truncated", "truncations", "done", "dones", "is_done", "is_last", "episode_end", "end_of_episode",
)  # fmt: skip
# These number the episodes, in a table that holds them all.
_NUMBERS = ("episode", "episode_index", "episode_idx", "episode_id")


def _single_numbers(recording: Recording, names: tuple[str, ...]) -> dict[str, np.ndarray]:
    found = {}
    for key, one in recording.series.items():
        is_named = key.replace(".", "/").rpartition("/")[2].lower() in names
        if is_named and one.field.dtype != TEXT and one.field.shape in ((), (1,)):
            with suppress(BadEpisode):
                found[key] = recording.read(Request([key])).columns[key].ravel()
    return found


def end_in_the_middle(recording: Recording) -> tuple[str, dict[str, str]] | None:
    """What shows that it holds several episodes, and the `episodes` of a profile that cuts it there.

    A flag that stays on to the end, as after a success, is of the last episode. A known layout's flags cut nothing.
    """
    if recording.layout() or recording.hint:  # a hint is of a known recorder, whose file lacks something
        return None
    flags = {key: np.nan_to_num(one) != 0 for key, one in _single_numbers(recording, _NAMES).items()}
    for key, flag in flags.items():
        if (falls := np.flatnonzero(flag[:-1] & ~flag[1:])).size:
            return f"{key} ends an episode at step {falls[0]} of {len(flag)}", {"ends": " ".join(map(term, flags))}
    for key, numbers in _single_numbers(recording, _NUMBERS).items():
        if (changes := np.flatnonzero(np.diff(numbers))).size:
            return f"{key} changes after step {changes[0]} of {len(numbers)}", {"by": term(key)}
    return None


def refusal_of_ends(cause: str, episodes: dict[str, str]) -> str:
    return (
        f'{cause}, so it seems to hold several. To cut it there, add "episodes": {json.dumps(episodes)} to the '
        'profile; to keep it whole, "episodes": {"by": "recording"}'
    )
