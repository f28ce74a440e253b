"""Small pictures and curves of an episode, for `inspect`'s page."""

import base64
import io
from dataclasses import dataclass

import numpy as np

from robo_datasets.core.episode import short_name
from robo_datasets.io.media.small import size_within, small_frames
from robo_datasets.report.checks.cameras import spread_steps
from robo_datasets.report.checks.views import View

_FRAMES, _WIDTH, _POINTS, _CURVES = 6, 240, 160, 16


def thumbnail(pixels: np.ndarray) -> bytes:
    from PIL import Image

    Image.fromarray(np.ascontiguousarray(pixels)).save(file := io.BytesIO(), "JPEG", quality=82)
    return file.getvalue()


def _inline(pixels: np.ndarray) -> str:
    return base64.b64encode(thumbnail(pixels)).decode()


@dataclass(frozen=True)
class Plot:
    low: float
    high: float
    curves: list[str]  # SVG points in a box of 100 by 100

    @classmethod
    def of(cls, column: np.ndarray) -> "Plot":
        extremes = [*column.argmin(axis=0)[:_CURVES], *column.argmax(axis=0)[:_CURVES]]  # so that a spike shows
        near = np.add.outer(extremes, [-1, 0, 1]).clip(0, len(column) - 1)
        steps = np.union1d(spread_steps((0, len(column) - 1), _POINTS), near)
        values = column[steps, :_CURVES]
        low, high = float(values.min()), float(values.max())
        xs, heights = 100 * steps / max(1, len(column) - 1), 96 - 92 * (values - low) / (high - low or 1)
        return cls(low, high, [" ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True)) for ys in heights.T])


@dataclass(frozen=True)
class Preview:
    strips: dict[str, list[tuple[int, str]]]  # step and JPEG in base64, by camera
    orders: dict[str, str]  # one frame, by value of --jpeg-order
    plots: dict[str, Plot]
    last_step: int
    kept: tuple[int, int]  # the first step and the last that the trims leave

    @classmethod
    def of(cls, view: View, *, both_orders: bool) -> "Preview":
        strips, last_step = {}, len(view.episode) - 1
        steps = spread_steps((0, last_step), _FRAMES)
        orders: dict[str, str] = {}
        for key, camera in view.episode.cameras.items():
            frames = list(small_frames(camera[steps], *size_within(camera, _WIDTH, _WIDTH)))
            strips[short_name(key)] = list(zip(steps, map(_inline, frames), strict=True))
            if both_orders and camera.encoding == "jpeg" and camera.is_colour and not orders:
                as_bgr = frames[len(frames) // 2][..., :: 1 if camera.swapped else -1]
                orders = {"bgr": _inline(as_bgr), "rgb": _inline(as_bgr[..., ::-1])}
        plots = {one.name: Plot.of(one.values) for one in (view.state, view.action) if one}
        return cls(strips, orders, plots, last_step, view.span)
