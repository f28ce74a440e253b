"""The form of the pictures in `Image` and `CompressedImage` messages, in video packets, and in Foxglove's likes."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from robo_datasets.io.limits import check_frame_size
from robo_datasets.io.media import jpeg, png
from robo_datasets.io.media.camera import FrameFormat, Shape, sniff
from robo_datasets.sources.series.rosbag.content import Content, content_of, lost_bits
from robo_datasets.sources.series.rosbag.encodings import data_of, encoding_named

PICTURE_TYPES = ("Image", "CompressedImage", "RawImage", "CompressedVideo", "FFMPEGPacket")

# A label names the codec, or an encoder such as libx264, hevc_nvenc or libsvtav1.
_CODECS = {"h264": r"[hx]\.?264|\bavc1?\b", "h265": r"[hx]\.?265|hevc", "vp9": "vp9", "av1": "av1"}


@dataclass(frozen=True)
class Form:
    """How a topic's pictures are stored, which must be the same in all of its messages."""

    label: str  # as the messages state it
    encoding: FrameFormat
    shape: Shape
    dtype: str
    content: Content
    codec: str = ""  # of video
    is_luma: bool = False  # the video's brightness plane holds a sensor's own values, and its colour planes nothing
    is_deep: bool = False  # its colours come in 16-bit words

    @property
    def unit(self) -> str | None:
        """The unit of depth, by ROS's REP 118."""
        return {"uint16": "mm", "float32": "m"}.get(self.dtype)

    @property
    def unstated_order(self) -> str | None:
        return self.content.unstated_order

    def stored_in(self, message: Any) -> Any:
        """A file, a video packet or an array. Raises ValueError or BadEpisode."""
        if (label := _label(message)) != self.label:
            raise ValueError(f"is {label!r:.60}, where the first is {self.label!r:.60}")
        return self.content.read(message)


def form_of(message: Any) -> Form | None:
    """The form of a message's picture. None for a video packet that does not tell it, though a later one may.

    Raises BadEpisode or ValueError, with the words that follow a topic's name.
    """
    label, data = _label(message), data_of(message)
    codec = next((codec for codec, names in _CODECS.items() if re.search(names, label)), None)
    if codec and not (jpeg.is_jpeg(data) or png.is_png(data)):
        return _video_form(label, codec, bytes(data))
    content = content_of(label, message)
    stored = content.read(message)
    if not isinstance(stored, np.ndarray):
        return Form(label, *sniff("its first image", stored), content)
    height, width, channels = (*stored.shape[:2], 3) if content.mosaic else stored.shape
    is_deep = channels > 1 and stored.dtype == np.uint16
    dtype = "uint8" if is_deep else stored.dtype.name
    return Form(label, "raw", (height, width, channels), dtype, content, is_deep=is_deep)


def _label(message: Any) -> str:
    return str(getattr(message, "encoding", None) or getattr(message, "format", "")).lower().strip()


def _video_form(label: str, codec: str, packet: bytes) -> Form | None:
    from robo_datasets.io.media.streams.index import STREAMS

    # ffmpeg_image_transport writes "CODEC;PIXEL FORMAT;WHAT THE ENCODER WAS GIVEN;ORIGINAL".
    words = [word.strip() for word in label.split(";")]
    if any(encoding.is_depth for encoding in filter(None, map(encoding_named, words))):
        raise lost_bits(label)
    given = encoding_named(words[2]) if len(words) == 4 and words[1] in ("nv12", "yuv420p", "gray") else None
    if given and given.mosaic and given.bits > 8:
        raise lost_bits(label)
    if not (size := STREAMS[codec]().size_in(packet)):
        return None
    check_frame_size("it", *size)
    is_luma, mosaic = (given.channels == 1, given.mosaic) if given else (False, "")
    shape = (*size, 1 if is_luma and not mosaic else 3)
    return Form(label, "raw", shape, "uint8", Content(data_of, mosaic), codec, is_luma)
