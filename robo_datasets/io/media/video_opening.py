"""Opens a video, on its own or inside another file, and says what is wrong with one that cannot be opened."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any, TypeAlias

import av
from av.container import InputContainer

from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.lfs import POINTER, is_lfs_pointer
from robo_datasets.io.storage.paths import AnyPath

Packet: TypeAlias = "av.Packet[Any]"  # which older PyAV cannot subscript

_CONTAINERS = {"mkv": "matroska", "webm": "matroska", "avi": "avi"}


@dataclass(frozen=True, eq=False)
class EmbeddedVideo:
    """A video file that is stored inside another file."""

    name: str  # for error messages
    container_format: str
    opener: Callable[[], IO[bytes]]
    is_on_disk: bool = False  # `opener` then reads it from there, and can be pickled

    def open(self, _mode: str) -> IO[bytes]:
        return self.opener()

    def __str__(self) -> str:
        return self.name


VideoPlace = AnyPath | EmbeddedVideo


def container_format(path: VideoPlace) -> str:
    """Goes by the file's name, and is never probed: other formats can name further files and URLs."""
    if isinstance(path, EmbeddedVideo):
        return path.container_format
    return _CONTAINERS.get(path.name.rpartition(".")[2].lower(), "mp4")


@contextmanager
def open_video(path: VideoPlace, *, only_packets: bool = False) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """`only_packets` spares the frames that FFmpeg decodes to learn a stream's pixel format."""
    options = {"codec_whitelist": "none"} if only_packets else {}
    try:
        with path.open("rb") as file:
            if not file.seek(0, io.SEEK_END):
                raise BadEpisode(f"the video {path} is cut short: it is empty")
            file.seek(0)
            with av.open(file, "r", container_format(path), options=options) as container:
                if not container.streams.video:
                    raise BadEpisode(f"{path.name} has no video stream")
                yield container, container.streams.video[0]
    except FileNotFoundError:
        raise BadEpisode(f"the video {path} is missing") from None
    except av.FFmpegError as error:
        if isinstance(error, OSError) and error.errno and error.errno > 0:
            raise  # of a file that is being written meanwhile
        if not isinstance(path, EmbeddedVideo) and is_lfs_pointer(path):
            raise BadEpisode(f"the video {path} {POINTER}") from None
        raise BadEpisode(f"the video {path} is cut short or damaged ({error.strerror})") from None
