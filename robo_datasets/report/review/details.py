"""What the page loads when an episode is chosen: its series, the steps that they have, and its cameras' tiles."""

import base64
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from robo_datasets.core.episode import Episode, short_name
from robo_datasets.report.checks.views import Curves, View
from robo_datasets.report.review.mosaic import Tile

_WIDEST = 64  # a series with more values, such as an embedding or a point cloud, is no curve


def details_script(view: View, recording: Episode, tiles: Sequence[Tile]) -> str:
    steps = view.recorded_steps
    details = {
        "state": _plotted(view.state),
        "action": _plotted(view.action),
        "others": list(map(_plotted, _other_series(view, recording))),
        "recorded": None if steps is None else steps.tolist(),
        "tiles": tiles,
    }
    return f"details = {json.dumps(details)};\n"


def _other_series(view: View, recording: Episode) -> Iterator[Curves]:
    """The further series: the recorded ones, since a profile leaves most out, and those that a function has made."""
    steps = view.recorded_steps
    episode = view.episode if steps is None or steps[-1] >= len(recording) else recording[steps]
    shown = [curves for curves in (view.state, view.action) if curves]
    shown_values = [_as_plotted(curves.values) for curves in shown]
    made = {key: column for key, column in view.episode.columns.items() if view.info.is_users}
    for key, column in {**episode.columns, **made}.items():
        if column.dtype.kind not in "biuf" or not 0 < column[0].size <= _WIDEST:
            continue
        values = column.reshape(len(column), -1)
        if _as_plotted(values) not in shown_values:
            name = short_name(key)
            is_namesake = any(name == curves.name for curves in shown)
            yield Curves(
                f"{name} as recorded" if is_namesake else name, _axes_of(key, values.shape[1], episode), values
            )


def _axes_of(key: str, width: int, episode: Episode) -> list[str]:
    name = key.rpartition("/")[2]
    if width == 1:
        return [name]
    return [f"{name}[{axis}]" for axis in episode.names.get(key) or range(width)]


def _as_plotted(values: np.ndarray) -> bytes:
    """The values axis by axis, as little-endian 32-bit floats."""
    with np.errstate(over="ignore"):
        return values.T.astype("<f4").tobytes()


def _plotted(curves: Curves | None) -> dict[str, Any] | None:
    if curves is None:
        return None
    return {"name": curves.name, "axes": curves.axes, "values": base64.b64encode(_as_plotted(curves.values)).decode()}
