"""lerobot's columns of messages, which an episode holds as JSON."""

import json

import numpy as np
import pyarrow as pa

from robo_datasets.errors import BadEpisode
from robo_datasets.transforms.messages import PERSISTENT


def as_arrow(key: str, column: np.ndarray) -> pa.Array:
    text, time = pa.string(), [("timestamp", pa.float32())] if key == PERSISTENT else []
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
