"""What the edits that drop steps share."""

from dataclasses import replace

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.transforms.messages import EVENTS, events_at, holds_messages

# How an episode ended is often told only at its last steps.
_ENDINGS = ("is_terminal", "next/done", "done", "next/success", "success")
_REWARDS = ("reward", "next/reward")


def keep_steps(episode: Episode, steps: np.ndarray, flag: str) -> Episode:
    """The episode with only these steps, which are sorted. The last takes over the end flags and a final reward."""
    first, last = int(steps[0]), int(steps[-1])
    is_one_run = len(steps) == last - first + 1 and bool((np.diff(steps) == 1).all())
    kept = episode[first : last + 1] if is_one_run else episode[steps]  # only a slice's packets can be copied
    columns = dict(kept.columns)
    for key in (key for key in (*_ENDINGS, *_REWARDS) if key in columns and columns[key].dtype != object):
        recorded, column = episode.columns[key], columns[key].copy()
        if recorded[-1].any() and not recorded[:-1].any():
            column[:-1] = 0  # the last step may be repeated
        if recorded[-1].any() and not (column[-1].any() if key in _ENDINGS else column.any()):
            column[-1] = recorded[-1]
            if key in _REWARDS:
                episode.counters[flag, "final rewards moved to the last step kept"] += 1
        columns[key] = column
    if EVENTS in columns and holds_messages(episode[EVENTS]):
        columns[EVENTS] = events_at(episode, steps, flag)
    return replace(kept, columns=columns)
