"""What the HDF5 layouts go by, and what they say of an episode."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from robo_datasets.core.facts import Fact, Origin, rate
from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.sources.series.recording import Layout, Series

POSITION, TURN, QUATERNION = ["x", "y", "z"], ["rx", "ry", "rz"], ["qx", "qy", "qz", "qw"]
POSE_ACTION = [*POSITION, *TURN, "gripper"]


@dataclass(frozen=True)
class Stored:
    """One episode."""

    path: AnyPath
    group: str  # of the episode, in its file
    series: Mapping[str, Series]
    values: Mapping[str, Any]  # single texts and numbers, and the attributes of the file, of `data` and of the episode
    heads: Mapping[str, bytes]  # the start of each camera's first picture file
    numbers: Callable[[str], np.ndarray]
    texts: Callable[[str], list[str]]  # of a dataset or an attribute that holds any number of them

    def has(self, *keys: str) -> bool:
        return all(key in self.series for key in keys)

    def width(self, key: str) -> int:
        return int(np.prod(self.series[key].field.shape))

    def cameras(self) -> list[str]:
        return [key for key, one in self.series.items() if one.field.is_camera and not key.startswith("next_")]

    def setting(self, attribute: str, *keys: str) -> Any:
        """A value inside an attribute of JSON; None if there is none."""
        try:
            found = json.loads(self.values.get(attribute) or "null")
        except (ValueError, TypeError):
            raise BadEpisode(f"its attribute {attribute} is not JSON; fix or delete it") from None
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        return found


@dataclass(frozen=True)
class Known:
    """What its layout says of an episode."""

    layout: Layout | None = None
    task: str | None = None
    success: bool | None = None
    hint: str = ""
    states_rate: bool = True  # or else the layout's is only its recorder's usual one

    @property
    def fps(self) -> Fact[float]:
        return rate(self.layout and self.layout.spec.get("fps"), Origin.STATED if self.states_rate else Origin.RECORDER)


def text_or_none(value: Any) -> str | None:
    return value if isinstance(value, str) else None
