"""The pictures in `Image` and `CompressedImage` messages, and in Foxglove's likes of them."""

import base64
import math
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from robo_datasets.core.facts import BGR
from robo_datasets.errors import BadEpisode
from robo_datasets.io.limits import check_frame_size
from robo_datasets.io.media import jpeg, png
from robo_datasets.io.media.camera import FrameFormat, Shape, sniff

PICTURE_TYPES = ("Image", "CompressedImage", "RawImage", "CompressedVideo", "FFMPEGPacket")

_RAW = {  # the type and the number of a pixel's values
    "rgb8": ("u1", 3), "bgr8": ("u1", 3), "8uc3": ("u1", 3), "rgba8": ("u1", 4), "bgra8": ("u1", 4),
    "mono8": ("u1", 1), "8uc1": ("u1", 1), "mono16": ("u2", 1), "16uc1": ("u2", 1), "32fc1": ("f4", 1),
    "yuyv": ("u1", 2), "yuv422_yuy2": ("u1", 2), "uyvy": ("u1", 2), "yuv422": ("u1", 2),
}  # fmt: skip
_DEPTH_HEADER = struct.Struct("<iff")


@dataclass(frozen=True)
class Form:
    """How a topic's pictures are stored, which must be the same in all of its messages."""

    label: str  # as the messages state it
    encoding: FrameFormat
    shape: Shape
    dtype: str
    is_swapped: bool = False

    @property
    def unit(self) -> str | None:
        """Of depth, by ROS's REP 118."""
        return {"uint16": "mm", "float32": "m"}.get(self.dtype)

    @property
    def unstated_order(self) -> str | None:
        return BGR if self.label == "8uc3" else None  # OpenCV's own, which a publisher may or may not have kept

    def frame_of(self, message: Any) -> Any:
        """As a `Camera` loads it. Raises ValueError."""
        if (label := _label(message)) != self.label:
            raise ValueError(f"is {label!r:.60}, where the first is {self.label!r:.60}")
        return _stored(message)


def form_of(message: Any) -> Form:
    """Raises BadEpisode or ValueError, with the words that follow a topic's name."""
    label, frame = _label(message), _stored(message)
    if isinstance(frame, np.ndarray):
        height, width, channels = frame.shape
        is_swapped = label in ("bgr8", "bgra8", "8uc3")
        return Form(label, "raw", (height, width, channels), frame.dtype.name, is_swapped)
    # The last word is what OpenCV was given, and OpenCV takes all for BGR.
    return Form(label, *sniff("its first picture", frame), label.endswith(("compressed rgb8", "compressed rgba8")))


def _label(message: Any) -> str:
    return str(getattr(message, "encoding", None) or getattr(message, "format", "")).lower().strip()


def _stored(message: Any) -> Any:
    data = memoryview(base64.b64decode(message.data) if isinstance(message.data, str) else message.data).cast("B")
    if hasattr(message, "step"):
        return _pixels(message, data)
    label = _label(message)
    if jpeg.is_jpeg(data) or png.is_png(data):
        return data
    if "compresseddepth" not in label or not png.is_png(codes := data[_DEPTH_HEADER.size :]):
        raise ValueError(f"holds {label!r:.60}; expected JPEG or PNG. image_transport's `republish` converts it")
    if not label.startswith("32fc1"):
        return codes
    _, scale, offset = _DEPTH_HEADER.unpack_from(data)
    levels = png.decode(codes, 1)
    return np.divide(scale, levels - np.float32(offset), np.zeros(levels.shape, np.float32), where=levels > 0)


def _pixels(message: Any, data: memoryview) -> np.ndarray:
    label, height, width, step = _label(message), message.height, message.width, message.step
    if label not in _RAW:
        raise BadEpisode(f"has the encoding {label!r:.40}; expected {', '.join(_RAW)}. image_proc converts others")
    check_frame_size("it", height, width)
    kind, channels = _RAW[label]
    stored = np.dtype((">" if getattr(message, "is_bigendian", 0) else "<") + kind)
    row = width * channels * stored.itemsize
    step = row if len(data) == height * row else step  # home-made publishers often leave it unset
    if step < row or len(data) != height * step:
        raise ValueError(f"has {len(data)} bytes for {height} rows of {max(step, row)}")
    rows = np.ascontiguousarray(np.frombuffer(data, np.uint8).reshape(height, step)[:, :row])
    pixels = rows.view(stored).astype(kind, copy=False).reshape(height, width, channels)
    if (
        kind == "u2"
        and (metres := getattr(message, "depth_units", 0)) > 0
        and not math.isclose(metres, 0.001, rel_tol=1e-4)
    ):
        return np.asarray(pixels * np.float32(metres))
    return pixels if channels != 2 else _from_yuyv(pixels if label in ("yuyv", "yuv422_yuy2") else pixels[..., ::-1])


def _from_yuyv(pixels: np.ndarray) -> np.ndarray:
    import av

    from robo_datasets.io.media.reformat import Reformatter

    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "yuyv422")
    return Reformatter().pixels(frame)
