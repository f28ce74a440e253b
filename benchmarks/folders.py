"""Folders of files to LeRobot, beside the codecs alone."""

import json
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import av
import numpy as np

import robo_datasets as rd
from benchmarks.measure import measure, ours
from benchmarks.pictures import codec_seconds
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.settings import VideoSettings
from robo_datasets.io.media.video import write_video
from tests.support import folders

HEADER = ("Input", "Images", "Our CPU s", "Decoding and encoding alone, CPU s", "Ratio", "Largest process, MB")

_FPS, _LONG_EPISODE = 30, 30_000
_PROFILE = {"state": "s.log[1:15]", "action": "s.log[15:]", "fps": _FPS}
_COLUMNS = ["t", *(f"{kind}_{place}" for kind in ("joint", "target") for place in range(14))]


def rows(inputs: dict[str, Path], work: Path, repeats: int) -> Iterator[tuple[str, ...]]:
    (profile := work / "profile.json").write_text(json.dumps(_PROFILE))
    for title, write in (
        ("JPEGs", partial(_write_episodes, _as_jpegs)),
        ("H.264 files", partial(_write_episodes, _as_video)),
        ("One long episode of JPEGs", _write_long_episode),
    ):
        pictures = write(inputs["agilex"], folder := work / "folder")
        yield title, f"{pictures:,}", *_figures(folder, profile, work, repeats, are_videos="H.264" in title)
        shutil.rmtree(folder)


def _figures(folder: Path, profile: Path, work: Path, repeats: int, *, are_videos: bool) -> tuple[str, ...]:
    """The two take turns, so that a slow spell of the machine falls on both."""
    export = ours("export", "lerobot", folder, work / "ours", "--profile", profile)
    settings, inputs = VideoSettings.for_training(rd.VideoOptions(), _FPS), rd.InputOptions(profile=profile)
    encode = partial(write_video, path=work / "floor.mp4", settings=settings)
    floor = partial(codec_seconds, folder, encode, inputs=inputs, with_loading=are_videos)
    costs, floors = zip(*((measure(export, work / "ours"), floor()) for _ in range(repeats)), strict=True)
    cpu, megabytes = min(cost.cpu for cost in costs), max(cost.megabytes for cost in costs)
    return f"{cpu:.1f}", f"{min(floors):.1f}", f"**{cpu / min(floors):.2f}**", f"{megabytes:.0f}"


def _write_log(path: Path, state: np.ndarray, action: np.ndarray) -> None:
    times = folders.EPOCH + np.arange(len(state)) / _FPS
    folders.write_table(path, _COLUMNS, np.column_stack([times, state, action]).tolist())


def _write_episodes(write: Callable[[Camera, Path], None], agilex: Path, folder: Path) -> int:
    pictures = 0
    for number, episode in enumerate(rd.open_dataset(agilex)):
        _write_log(folder / f"episode_{number}/log.csv", episode["observation/qpos"], episode["action"])
        for key, camera in episode.cameras.items():
            write(camera, folder / f"episode_{number}" / key.rpartition("/")[2])
            pictures += len(camera)
    return pictures


def _as_jpegs(camera: Camera, folder: Path) -> None:
    for step, data in enumerate(camera.jpegs()):
        folders.write(folder / f"{step:06}.jpg", bytes(data))


def _as_video(camera: Camera, path: Path) -> None:
    """With libx264's defaults, as FFmpeg's command writes it."""
    height, width, _ = camera.frame_shape
    with av.open(f"{path}.mp4", "w") as container:
        stream = container.add_stream("libx264", _FPS, width=width, height=height, pix_fmt="yuv420p")
        for pixels in camera:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())


def _write_long_episode(agilex: Path, folder: Path) -> int:
    """One camera of one episode, again and again."""
    episode = next(iter(rd.open_dataset(agilex)))
    episode = episode[np.arange(_LONG_EPISODE) % len(episode)]
    _write_log(folder / "episode_0/log.csv", episode["observation/qpos"], episode["action"])
    _as_jpegs(next(iter(episode.cameras.values())), folder / "episode_0/top")
    return _LONG_EPISODE
