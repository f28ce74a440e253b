"""The quality of written videos, and the cost of the codecs alone."""

import json
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import simplejpeg
from av.video.reformatter import VideoReformatter

from robo_datasets import open_dataset
from robo_datasets.core.episode import Episode
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.spot_checks import squared_error
from robo_datasets.options import InputOptions


def episodes(folder: Path, inputs: InputOptions = InputOptions()) -> Iterator[tuple[int, Episode]]:
    dataset, entries = open_dataset(folder, inputs=inputs).listed()
    for reading in dataset.read(entries, lambda episode: list(dataset.transformed(episode))):
        yield from ((reading.entry.number, episode) for episode in reading.value or ())


def _decoded(paths: list[Path]) -> Iterator[np.ndarray]:
    for path in paths:
        with av.open(str(path)) as container:
            reformatter = VideoReformatter()
            yield from (reformatter.reformat(frame, format="rgb24").to_ndarray() for frame in container.decode(video=0))


def droid_quality(source: Path, out: Path, *, fast_dct: bool) -> tuple[float, float]:
    """Kilobytes a picture, and mean PSNR against the source's JPEGs, of a video or LeRobot export.

    With `fast_dct` the JPEGs are decoded as TensorFlow does, so a baseline is held only to what it was given.
    """
    names = {"exterior_image_1_left": "left", "exterior_image_2_left": "right", "wrist_image_left": "arm"}
    is_lerobot = (out / "meta").exists()
    packed = {name: _decoded(sorted(out.glob(f"videos/*.{name}/*/*.mp4"))) for name in names}
    listed = set() if is_lerobot else {row["path"] for row in json.loads((out / "index.json").read_text())}
    errors = []
    for number, episode in episodes(source):
        for name, short in names.items():
            if is_lerobot or (path := f"droid_videos/episode_{number}_{short}_camera.mp4") in listed:
                frames = packed[name] if is_lerobot else _decoded([out / path])
                for data in episode.cameras[f"observation/{name}"].jpegs():
                    pixels = simplejpeg.decode_jpeg(data, fastdct=fast_dct)
                    errors.append(squared_error(pixels, next(frames)))
    return _size_and_psnr(out, errors)


def lerobot_quality(source: Path, inputs: InputOptions, out: Path) -> tuple[float, float]:
    """The same for any LeRobot export. Each video is held against the camera that it begins most like."""
    kept = [episode for _, episode in episodes(source, inputs)]
    errors = []
    for folder in (out / "videos").iterdir():
        paths = sorted(folder.rglob("*.mp4"))
        first = next(_decoded(paths))
        key = min(kept[0].cameras, key=lambda key: squared_error(kept[0][key][0], first))
        errors += map(squared_error, (pixels for episode in kept for pixels in episode[key]), _decoded(paths))
    return _size_and_psnr(out, errors)


def random_picture_milliseconds(out: Path, count: int = 300) -> float:
    """To open a video, seek and decode up to one frame with PyAV. lerobot 0.7.1 cannot open what forge writes."""
    rng, videos = random.Random(0), sorted(out.rglob("*.mp4"))
    start = time.process_time()
    for path in rng.choices(videos, k=count):
        with av.open(str(path)) as container:
            (stream,) = container.streams.video
            wanted = int(rng.randrange(stream.frames) / stream.average_rate / stream.time_base)
            container.seek(wanted, stream=stream)
            next(frame for frame in container.decode(stream) if frame.pts >= wanted).to_ndarray(format="rgb24")
    return 1000 * (time.process_time() - start) / count


def _size_and_psnr(out: Path, errors: list[float]) -> tuple[float, float]:
    size = sum(path.stat().st_size for path in out.rglob("*.mp4"))
    return size / 1000 / len(errors), float(np.mean(10 * np.log10(255**2 / np.array(errors))))


def codec_seconds(
    source: Path,
    work: Callable[[Camera], object],
    *,
    captioned_only: bool = False,
    inputs: InputOptions = InputOptions(),
    with_loading: bool = False,
) -> float:
    """CPU seconds of `work` on every camera, with its frames already in memory unless loading is what decodes them."""
    seconds = 0.0
    for _, episode in episodes(source, inputs):
        for camera in () if captioned_only and not episode.metadata["captions"] else episode.cameras.values():
            loading = time.process_time()
            frames = dict(zip(camera.steps, camera.map(np.asarray if camera.encoding == "raw" else bytes), strict=True))
            start = loading if with_loading else time.process_time()
            work(replace(camera, load=lambda steps, frames=frames: map(frames.get, steps)))
            seconds += time.process_time() - start
    return seconds
