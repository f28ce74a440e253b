"""Small pictures and curves of an episode, for `inspect`'s page."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from robo_datasets.core.episode import Episode, short_name
from robo_datasets.io.media.small import base64_thumbnail, size_within, small_frames
from robo_datasets.io.thinning import outline_steps, spread_steps
from robo_datasets.report.checks.gaps import filled_values
from robo_datasets.report.checks.suspicion import Span
from robo_datasets.report.checks.views import View

_FRAMES, _WIDTH, _POINTS, _CURVES = 6, 240, 160, 16


@dataclass(frozen=True)
class Plot:
    low: float
    high: float
    curves: list[str]  # SVG points in a box of 100 by 100

    @classmethod
    def of(cls, column: np.ndarray) -> "Plot":
        column = filled_values(column)  # a conversion takes an episode whose gaps are all trimmed away
        values = column[:, :_CURVES]
        low, high = float(values.min()), float(values.max())
        curves = []
        for curve in values.T:
            steps = outline_steps(curve, _POINTS)
            xs, ys = 100 * steps / max(1, len(curve) - 1), 96 - 92 * (curve[steps] - low) / (high - low or 1)
            curves.append(" ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True)))
        return cls(low, high, curves)


@dataclass(frozen=True)
class Preview:
    """The steps that it tells count in the recording. Places along a plot run from 0 to 100."""

    strips: dict[str, list[tuple[int, str]]]  # step and JPEG in base64, by camera
    plots: dict[str, Plot]
    steps: list[int]  # the number in the recording of each shown step
    kept: list[Span]  # the shown steps that a conversion keeps

    @classmethod
    def of(cls, view: View) -> "Preview":
        count = len(view.episode)
        steps = list(range(count)) if view.recorded_steps is None else view.recorded_steps.tolist()
        strips, pictured = {}, spread_steps((0, count - 1), _FRAMES)
        for key, camera in view.episode.cameras.items():
            frames = small_frames(camera[pictured], *size_within(camera, _WIDTH, _WIDTH))
            strips[short_name(key)] = [
                (steps[at], base64_thumbnail(one)) for at, one in zip(pictured, frames, strict=True)
            ]
        plots = {one.name: Plot.of(one.values) for one in (view.state, view.action) if one}
        return cls(strips, plots, steps, view.kept or [view.span])

    def _place(self, shown: int) -> float:
        return round(100 * shown / max(1, len(self.steps) - 1), 1)

    def places_of(self, steps: Span) -> tuple[float, float]:
        return self._place(bisect_left(self.steps, steps[0])), self._place(bisect_right(self.steps, steps[1]) - 1)

    @property
    def trimmed(self) -> list[tuple[float, float]]:
        """The places of each stretch that a conversion cuts."""
        edges = [self._place(step) for step in (0, *(step for span in self.kept for step in span), len(self.steps) - 1)]
        return [(left, right) for left, right in zip(edges[::2], edges[1::2], strict=True) if left < right]

    @property
    def trim_words(self) -> str:
        first, last = self.kept[0][0], self.kept[-1][1]
        ends = [f"before step {self.steps[first]}"] * (first > 0)
        ends += [f"after step {self.steps[last]}"] * (last < len(self.steps) - 1)
        return f"trimmed {' and '.join(ends)}" if ends else ""


def both_orders(recorded: Episode, unordered: Collection[str]) -> dict[str, str]:
    """By value of `--jpeg-order`: the middle frame of the first of these cameras, as a JPEG in base64."""
    if not (camera := next((one for key, one in recorded.cameras.items() if key in unordered), None)):
        return {}
    (frame,) = small_frames(camera[[len(camera) // 2]], *size_within(camera, _WIDTH, _WIDTH))
    as_bgr = frame[..., :: 1 if camera.swapped else -1]
    return {"bgr": base64_thumbnail(as_bgr), "rgb": base64_thumbnail(as_bgr[..., ::-1])}
