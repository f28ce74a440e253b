"""An episode as a notebook shows it: HTML with no script and no other file, whose size is bounded for any episode."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import jinja2
import numpy as np

from robo_datasets.core.notebook.chart import BOX, Chart
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.small import base64_thumbnail, size_within, small_frames
from robo_datasets.io.thinning import spread_steps

_FRAMES, _FRAME_SIDE = 6, 160
_MOST_STRIPS, _MOST_CHARTS, _MOST_LISTED = 8, 12, 40
_PLOTTED_FOLDERS = ("action", "actions", "state", "observation")  # in this order


class Strip(NamedTuple):
    """Some of a camera's frames, or why it cannot be read."""

    frames: Sequence[tuple[int, str]] = ()  # the step, and a JPEG in base64
    fault: str = ""

    @classmethod
    def of(cls, camera: Camera) -> "Strip":
        steps = spread_steps((0, len(camera) - 1), _FRAMES)
        try:
            frames = small_frames(camera[steps], *size_within(camera, _FRAME_SIDE, _FRAME_SIDE))
            return cls(list(zip(steps, map(base64_thumbnail, frames), strict=True)))
        except BadEpisode as error:
            return cls(fault=str(error))
        except Exception as error:  # its file may have gone since, and a user's reader may raise anything
            return cls(fault=f"{type(error).__name__}: {error}")


def episode_html(
    columns: Mapping[str, np.ndarray],
    cameras: Mapping[str, Camera],
    *,
    name: str,
    task: str,
    steps: int,
    fps: float | None,
    legends: Mapping[str, Sequence[str]],
) -> str:
    strips = {key: Strip.of(cameras[key]) for key in sorted(cameras)[:_MOST_STRIPS]}
    charts = {key: Chart.of(columns[key], legends.get(key, ())) for key in _plotted_keys(columns)[:_MOST_CHARTS]}
    fields: dict[str, np.ndarray | Camera] = {**columns, **cameras}
    kinds = {key: _kind_of(one) for key, one in fields.items()}
    others = sorted(kinds.keys() - strips.keys() - charts.keys())
    html = _template().render(
        name=name,
        task=task,
        steps=steps,
        fps=fps,
        kinds=kinds,
        strips=strips,
        charts=charts,
        box=BOX,
        frames_in_strip=_FRAMES,
        listed=others[:_MOST_LISTED],
        unlisted=len(others[_MOST_LISTED:]),
    )
    return html.encode(errors="backslashreplace").decode()  # a file's name may hold bytes that are no text


def _plotted_keys(columns: Mapping[str, np.ndarray]) -> list[str]:
    """The action and the observations. An episode whose keys name neither has all its numbers plotted."""
    numeric = sorted(key for key, column in columns.items() if column.dtype.kind in "biuf" and column.size)
    return [key for folder in _PLOTTED_FOLDERS for key in numeric if key.partition("/")[0] == folder] or numeric


def _kind_of(field: np.ndarray | Camera) -> str:
    """The shape and type of one step, such as `14 float32`."""
    shape, dtype = "x".join(map(str, field.shape[1:])), "text" if field.dtype == object else field.dtype
    return f"{shape} {dtype}{' camera' if isinstance(field, Camera) else ''}".strip()


def _shortened(text: str, most: int = 80) -> str:
    """The text without its middle, since names often differ only in their ends."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2) :]}"


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(short=_shortened, number="{:,}".format)
    return environment.get_template("episode.html")
