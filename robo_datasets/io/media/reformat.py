"""Changes a frame's pixel format on one thread, with the same colours in every PyAV that we run on."""

import threading
from functools import lru_cache
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

# Before 17, PyAV always takes one thread, and overlooks a frame's own matrix and range. lerobot needs PyAV 15.
_IS_OLD = int(av.__version__.partition(".")[0]) < 17
_ONE_THREAD: dict[str, Any] = {} if _IS_OLD else {"threads": 1}


class Reformatter:
    def __init__(self) -> None:
        self._reformatter = VideoReformatter()

    def frame(self, frame: av.VideoFrame, pixel_format: str, **options: Any) -> av.VideoFrame:
        return self._reformatter.reformat(frame, format=pixel_format, **options, **_ONE_THREAD)

    def pixels(
        self, frame: av.VideoFrame, pixel_format: str = "rgb24", size: tuple[int, int] | None = None
    ) -> np.ndarray:
        """With `size`, a height and a width, each pixel is the mean of those that it covers."""
        options: dict[str, Any] = {"height": size[0], "width": size[1], "interpolation": "AREA"} if size else {}
        if _IS_OLD and pixel_format == "rgb24" and frame.format.name.startswith("yuv"):
            # It heeds the source's matrix and range only where they differ from the result's.
            options |= {"src_color_range": frame.color_range, "dst_colorspace": "ITU601"}
        return self.frame(frame, pixel_format, **options).to_ndarray()


class _Kept(threading.local):
    def __init__(self) -> None:
        self.for_purpose = lru_cache(maxsize=16)(lambda *_purpose: Reformatter())


_kept = _Kept()


def kept_reformatter(*purpose: object) -> Reformatter:
    """This thread's reformatter for one pair of sizes and formats. Setting swscale up costs more than a frame does."""
    return _kept.for_purpose(*purpose)


def rgb_frame(pixels: np.ndarray) -> av.VideoFrame:
    """Wraps RGB, perhaps with an unused fourth byte. Never as `bgr24`, whose short cut in swscale rounds down."""
    return av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(pixels), "rgba" if pixels.shape[2] == 4 else "rgb24")
