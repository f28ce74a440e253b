"""Small pictures and curves of an episode, for the page."""

import base64
import io
from dataclasses import dataclass

import numpy as np

from robo_datasets.core.episode import Episode, short_name
from robo_datasets.io.media.camera import Camera

_STATES = ("observation/qpos", "observation/state", "observation/joint_position", "observation/proprio")
_FRAMES, _WIDTH, _POINTS, _CURVES = 6, 240, 160, 16


def spread(camera: Camera, count: int) -> Camera:
    """About `count` evenly spaced frames."""
    return camera[:: max(1, (len(camera) - 1) // (count - 1))][:count]


def main_series(episode: Episode) -> dict[str, str]:
    """The keys of the state and the action, where there are such."""
    found = {"state": _STATES, "action": ("action",)}
    return {
        role: key
        for role, keys in found.items()
        for key in keys[::-1]
        if key in episode.columns and episode.columns[key].dtype.kind == "f"
    }


def _thumbnail(pixels: np.ndarray) -> str:
    from PIL import Image

    if pixels.shape[2] < 3 or pixels.dtype != np.uint8:
        depth = np.nan_to_num(pixels[..., 0].astype(float), posinf=0, neginf=0)
        pixels = (255 * (depth - depth.min()) / max(np.ptp(depth), 1e-9)).astype(np.uint8)
    image, file = Image.fromarray(np.ascontiguousarray(pixels)).convert("RGB"), io.BytesIO()
    image.thumbnail((_WIDTH, _WIDTH))
    image.save(file, "JPEG", quality=82)
    return base64.b64encode(file.getvalue()).decode()


@dataclass(frozen=True)
class Plot:
    low: float
    high: float
    curves: list[str]  # SVG points in a box of 100 by 100

    @classmethod
    def of(cls, column: np.ndarray) -> "Plot":
        steps = np.unique(np.linspace(0, len(column) - 1, _POINTS).astype(int))
        values = column.reshape(len(column), -1)[steps, :_CURVES]
        low, high = float(values.min()), float(values.max())
        xs, heights = 100 * steps / max(1, len(column) - 1), 96 - 92 * (values - low) / (high - low or 1)
        return cls(low, high, [" ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True)) for ys in heights.T])


@dataclass(frozen=True)
class Preview:
    source: str
    strips: dict[str, list[tuple[int, str]]]  # step and JPEG in base64, by camera
    orders: dict[str, str]  # one frame, by value of --jpeg-order
    plots: dict[str, Plot]
    trimmed: int

    @classmethod
    def of(cls, episode: Episode, trimmed: int, *, both_orders: bool) -> "Preview":
        strips = {}
        orders: dict[str, str] = {}
        for key, camera in episode.cameras.items():
            chosen = spread(camera, _FRAMES)
            frames = list(chosen.pixels())
            strips[short_name(key)] = list(zip(chosen.steps, map(_thumbnail, frames), strict=True))
            if both_orders and camera.encoding == "jpeg" and camera.is_colour and not orders:
                as_bgr = frames[len(frames) // 2][..., :: 1 if camera.swapped else -1]
                orders = {"bgr": _thumbnail(as_bgr), "rgb": _thumbnail(as_bgr[..., ::-1])}
        plots = {short_name(key): Plot.of(episode.columns[key]) for key in main_series(episode).values()}
        return cls(episode.source, strips, orders, plots, trimmed)
