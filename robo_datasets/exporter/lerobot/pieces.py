"""What a worker makes of one episode: a parquet piece, and a video for each colour camera."""

import json
from itertools import groupby
from typing import Any

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.exporter.lerobot.data import write_piece
from robo_datasets.exporter.lerobot.pixels import EVERY_FRAME, Histogram, pixel_stride
from robo_datasets.io.media import png
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.jpeg import Bytes
from robo_datasets.io.media.settings import VideoSettings
from robo_datasets.io.media.video import Sampler, copy_video, write_video
from robo_datasets.jobs.target import Stage, Written


def write_pieces(
    episode: Episode, video: VideoSettings | None, stage: Stage, origin: dict[str, Any], *, copies_packets: bool
) -> Written:
    """Videos first, in the order of the cameras, and the parquet piece last. The episode has LeRobot's names."""
    columns = dict(episode.columns)
    tasks = columns.pop("task").tolist()
    histograms = {key: Histogram(camera.frame_shape[2]) for key, camera in episode.cameras.items()}
    pictures, streams = {}, {}
    for key, camera in episode.cameras.items():
        if video and camera.is_colour:
            with stage.piece() as path:
                if copies_packets and (stream := copy_video(camera, path, video)):
                    streams[key] = stream
                    _sample(camera, histograms[key])
                else:
                    write_video(
                        camera,
                        path,
                        video,
                        Sampler(EVERY_FRAME, pixel_stride(camera.frame_shape), histograms[key].add_frame),
                    )
        else:
            pictures[key] = _picture_files(camera, histograms[key])
    with stage.piece() as path:
        write_piece(path, columns, pictures, len(episode))
    return stage.written(
        len(episode),
        tasks=[[task, len(list(run))] for task, run in groupby(tasks)],
        histograms={key: histogram.dump() for key, histogram in histograms.items()},
        streams=streams,
        origin=json.dumps(origin, sort_keys=True, default=lambda value: value.tolist()),
    )


def _sample(camera: Camera, histogram: Histogram) -> None:
    stride = pixel_stride(camera.frame_shape)
    for pixels in camera[::EVERY_FRAME].pixels():
        histogram.add_frame(pixels[::stride, ::stride])


def _picture_files(camera: Camera, histogram: Histogram) -> list[Bytes]:
    _sample(camera, histogram)
    if camera.is_colour or camera.dtype == "uint16":
        return list(camera.files())
    return [png.encode(pixels.astype(np.uint16)) for pixels in camera.pixels()]  # readers scale 8 bits to 0..1
