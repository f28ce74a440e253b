"""INPUT: times the decoders alone on a sample's pictures, from bytes in memory, at random and in order."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import av
import numpy as np
import simplejpeg

from benchmarks.pictures import episodes
from benchmarks.sampling import Stopwatch, at_random, report
from robo_datasets.io.media.reformat import Reformatter
from robo_datasets.io.media.video_index import Setup


class Video:
    """One camera of a LeRobot export, with one open decoder. Our exports do not reorder frames."""

    def __init__(self, folder: Path) -> None:
        self._packets: list[av.Packet] = []
        for path in sorted(folder.glob("*/*.mp4")):
            with av.open(str(path)) as container:
                setup = Setup.of(container.streams.video[0].codec_context)
                self._packets += [packet for packet in container.demux(video=0) if packet.size]
        self._decoder, self._reformatter, self._next = setup.decoder(), Reformatter(), 0

    def __len__(self) -> int:
        return len(self._packets)

    def __getitem__(self, index: int) -> np.ndarray:
        start = index
        while start != self._next and not self._packets[start].is_keyframe:
            start -= 1
        for packet in self._packets[start : index + 1]:
            (frame,) = self._decoder.decode(packet)
        self._next = index + 1
        return self._reformatter.pixels(frame)


def _read(cameras: Sequence[Video], index: int) -> None:
    for camera in cameras:
        camera[index]


def _decode(files: list[list[bytes]], index: int) -> None:
    for file in files[index]:
        simplejpeg.decode_jpeg(file)


def main(source: Path) -> None:
    read: Callable[[int], None]
    if videos := [Video(folder) for folder in sorted(source.glob("videos/*"))]:
        read, length = partial(_read, videos), len(videos[0])
    else:
        files = [
            list(step)
            for _, episode in episodes(source)
            for step in zip(*(camera.map(bytes) for camera in episode.cameras.values()), strict=True)
        ]
        read, length = partial(_decode, files), len(files)
    random = at_random(read, length)
    if not videos:  # a JPEG costs the same in any order
        report(random_floor=random, ordered_floor=random)
        return
    stopwatch = Stopwatch()
    for video in videos:
        for index in range(length):
            video[index]
    report(random_floor=random, ordered_floor=stopwatch.milliseconds(length) | {"samples": length})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
