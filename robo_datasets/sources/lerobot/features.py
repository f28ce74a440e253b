"""From LeRobot's features to RLDS fields."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robo_datasets.core.fields import TEXT, Field
from robo_datasets.io.lerobot import is_depth


def field_of(key: str, feature: Mapping[str, Any]) -> Field | None:
    """None for what cannot be read: depth in a video is quantised in a way of lerobot's own."""
    shape, dtype = tuple(map(int, feature["shape"])), feature["dtype"]
    if dtype in ("video", "image"):
        height, width, channels = (*shape[1:], shape[0]) if shape[2] > 4 else shape
        if is_depth(feature) and channels == 1:
            return Field("uint16", (height, width, 1), True, "png") if dtype == "image" else None
        return Field(
            "uint8", (height, width, 3 if dtype == "video" else channels), True, "jpeg" if dtype == "video" else "png"
        )
    if dtype == "string":
        return Field(TEXT) if shape == (1,) else None
    if dtype not in np.sctypeDict or np.dtype(dtype).kind not in "biuf":
        return None
    # LeRobot cannot tell a scalar from a vector of one. States and actions are vectors.
    is_scalar = shape == (1,) and not key.startswith(("observation.", "action"))
    return Field(dtype, () if is_scalar else shape, encoding="bytes" if dtype == "float64" else "")  # or TFDS rounds it
