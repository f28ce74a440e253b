"""lerobot's columns of messages, which an episode holds as JSON."""

import json

import numpy as np
import pyarrow as pa

from robo_datasets.core.episode import Episode
from robo_datasets.errors import BadEpisode
from robo_datasets.io.lerobot import is_regular

_PERSISTENT = "language_persistent"  # its messages say from which time on they hold


def retimed(episode: Episode, key: str, fps: float) -> np.ndarray:
    """The column, with its times moved as those of the steps were."""
    column, old = episode.columns[key], episode.bookkeeping.get("timestamp")
    if key != _PERSISTENT or (old is not None and is_regular(old, fps)):
        return column
    if old is None or (np.diff(old) <= 0).any():
        episode.warnings.add(f"the messages of {key} left out: an edit has made their times untrue")
        return np.full(len(column), "[]", object)
    new = np.arange(len(episode)) / fps

    def moved(time: float) -> float:
        """One from before the first step or after the last keeps its distance from that."""
        inside = np.clip(time, old[0], old[-1])
        return float(np.float32(np.interp(inside, old, new) + time - inside))

    def mended(text: str) -> str:
        return json.dumps([message | {"timestamp": moved(message["timestamp"])} for message in json.loads(text)])

    by_text = {text: mended(text) for text in set(column)}
    return np.array([by_text[text] for text in column], object)


def as_arrow(key: str, column: np.ndarray) -> pa.Array:
    text, time = pa.string(), [("timestamp", pa.float32())] if key == _PERSISTENT else []
    parts = [
        ("role", text),
        ("content", text),
        ("style", text),
        *time,
        ("camera", text),
        ("tool_calls", pa.list_(text)),
    ]
    try:
        steps = list(map(json.loads, column))
        if unknown := {name for step in steps for message in step for name in message} - dict(parts).keys():
            raise ValueError(f"a message has {min(unknown)}")
        return pa.array(steps, pa.list_(pa.struct(parts)))
    except (ValueError, TypeError) as error:
        raise BadEpisode(f"{key} is not a list of lerobot's messages at every step ({error})") from None
