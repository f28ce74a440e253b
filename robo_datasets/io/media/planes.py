"""Pictures that only FFmpeg unpacks: planes of YUV, and files with 16 bits a colour."""

import av
import numpy as np
from av.video.plane import VideoPlane

from robo_datasets.io.media.jpeg import Bytes
from robo_datasets.io.media.reformat import Reformatter


def rows_of(plane: VideoPlane) -> np.ndarray:
    """A view of its bytes, with the padding at the end of each row."""
    return np.frombuffer(memoryview(plane), np.uint8).reshape(plane.height, plane.line_size)


def rgb_of_yuv(pixel_format: str, height: int, width: int, *planes: np.ndarray) -> np.ndarray:
    """Each plane is rows of bytes, in BT.601's limited range."""
    frame = av.VideoFrame(width, height, pixel_format)
    for plane, rows in zip(frame.planes, planes, strict=True):
        rows_of(plane)[:, : rows.shape[1]] = rows
    return Reformatter().pixels(frame)


def decode_deep_colour(data: Bytes, file_format: str) -> np.ndarray:
    """RGB or RGBA of a 16-bit "png" or "tiff" file, of which Pillow keeps only the top 8 bits. Raises ValueError.

    Have Pillow check the file first. FFmpeg conceals damage, or if it is told not to, refuses harmless TIFF tags.
    """
    decoder = av.CodecContext.create(file_format, "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.thread_count = 1
    try:
        (frame,) = decoder.decode(av.Packet(bytes(data)))
    except (av.FFmpegError, ValueError):
        raise ValueError(f"is a damaged {file_format.upper()} file") from None
    if not frame.format.name.startswith(("rgb48", "rgba64")):
        raise ValueError(f"is a {file_format.upper()} file without the 16-bit colour that was expected")
    channels, stored = len(frame.format.components), ">u2" if frame.format.is_big_endian else "<u2"
    levels = rows_of(frame.planes[0]).view(stored)[:, : frame.width * channels]
    return levels.astype(np.uint16).reshape(frame.height, frame.width, channels)
