"""What lies inside a message with a single picture, going by its label and by the file that it holds."""

import re
import struct
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from robo_datasets.core.facts import BGR, RGB
from robo_datasets.io.limits import check_frame_size
from robo_datasets.io.media import jpeg, png, rvl
from robo_datasets.sources.series.rosbag.encodings import (
    Encoding,
    check_is_picture,
    data_of,
    encoding_named,
    pixels_of,
)

# image_transport writes "ORIGINAL; CODEC compressed CONVERTED", with the last word only if it converted the picture.
_FORMAT = re.compile(r"(?:(\w+)\s*;)?.*?(?:compressed\s+(\w+))?", re.DOTALL)
_DEPTH_HEADER = struct.Struct("<iff")  # a constant, and the scale and the offset of inverse depth
_RVL_HEADER = struct.Struct("<II")  # width and height
_RECORD_OTHER = "Record the raw topic, or for depth the compressedDepth one"


class Content(NamedTuple):
    read: Callable[[Any], Any]  # gives a message's JPEG or PNG file, or else its values as an array
    mosaic: str = ""
    is_swapped: bool = False
    unstated_order: str | None = None


def content_of(label: str, message: Any) -> Content:
    """Raises ValueError or BadEpisode, with the words that follow a topic's name."""
    if hasattr(message, "step"):
        return _uncompressed(label)
    if not len(data := data_of(message)):
        raise ValueError(f"holds {label!r:.60} with no bytes, which its publisher could not compress. {_RECORD_OTHER}")
    words = _FORMAT.fullmatch(label[:200])
    assert words
    original, converted = (encoding_named(word or "") for word in words.groups())
    if "compresseddepth" in label and not (jpeg.is_jpeg(data) or png.is_png(data)):
        is_inverse = label.startswith("32fc1")
        return Content(partial(_compressed_depth, is_rvl=label.endswith("rvl"), is_inverse=is_inverse))
    return _picture_file(label, data, original, converted)


def lost_bits(label: str) -> ValueError:
    return ValueError(f"holds {label!r:.60}, whose compression has cut its values to fewer bits. {_RECORD_OTHER}")


def _uncompressed(label: str) -> Content:
    if not (encoding := encoding_named(label)):
        raise ValueError(f"has the encoding {label!r:.40}, which sensor_msgs does not list. Publish it as one it does")
    check_is_picture(label, encoding)
    read = partial(pixels_of, label, encoding)
    if encoding.channels > 1 and not encoding.order:
        return Content(read, is_swapped=True, unstated_order=BGR)  # OpenCV's own, which a publisher may not have kept
    return Content(read, encoding.mosaic, encoding.order == "bgr")


def _picture_file(label: str, data: memoryview, original: Encoding | None, converted: Encoding | None) -> Content:
    if original:
        check_is_picture(label, original)
    inside = converted or original
    file_format, channels, bits = _header(label, data)
    if file_format == "tiff" and channels > 1 and inside:
        bits = inside.bits  # Pillow reports 8 for all colour
    # OpenCV clips values to what the file can hold. Depth that was scaled down first is lost as well.
    kept = original if original and original.is_depth else inside
    if kept and (bits < kept.bits or kept.dtype == "int8"):
        raise lost_bits(label)
    mosaic = inside.mosaic if inside and channels == 1 else ""
    if channels > 2 and bits == 16:
        read: Callable[[Any], Any] = partial(_deep_colour, file_format, channels)
    elif mosaic or file_format not in ("jpeg", "png"):
        read = partial(_decoded, channels)
    else:
        read = data_of
    if channels < 3 or not inside or inside.channels < 3:
        return Content(read, mosaic)
    # OpenCV takes all that it is given for BGR. Only its TIFFs are given RGB without a last word that says so.
    is_rgb = inside.order == "rgb"
    if is_rgb and (converted or file_format == "tiff"):
        return Content(read, is_swapped=True)
    # ROS reads "rgb8; jpeg compressed" as swapped, but home-made publishers put true colour under that label.
    return Content(read, unstated_order=RGB if is_rgb or not inside.order else None)


def _header(label: str, data: memoryview) -> tuple[str, int, int]:
    """The file's format, its channels, and the bits of each."""
    from robo_datasets.io.media import pillow

    if png.is_png(data):
        (_, _, channels), dtype = png.header(data)
        return "png", channels, 8 * np.dtype(dtype).itemsize
    if jpeg.is_jpeg(data):
        return "jpeg", 1 if "bayer" in label and pillow.header(data).shape[2] == 1 else 3, 8
    try:
        header = pillow.header(data)
    except ValueError as error:
        raise ValueError(f"holds {label!r:.60}, which {error}. image_transport's `republish` converts it") from None
    return header.format, header.shape[2], 8 * np.dtype(header.dtype).itemsize


def _decoded(channels: int, message: Any) -> np.ndarray:
    from robo_datasets.io.media import pillow

    data = data_of(message)
    check_frame_size("it", *pillow.header(data).shape[:2])
    return jpeg.decode(data, grey=channels == 1) if jpeg.is_jpeg(data) else pillow.decode(data, channels)


def _deep_colour(file_format: str, channels: int, message: Any) -> np.ndarray:
    from robo_datasets.io.media.planes import decode_deep_colour

    _decoded(channels, message)  # which fails if it is damaged
    return decode_deep_colour(data_of(message), file_format)


def _compressed_depth(message: Any, *, is_rvl: bool, is_inverse: bool) -> Any:
    """16-bit depth is stored as it is, and floats as 16-bit levels of their inverse, with 0 for none."""
    data = data_of(message)
    codes = data[_DEPTH_HEADER.size :]
    if len(codes) < _RVL_HEADER.size:
        raise ValueError(f"is compressed depth that is cut short (it has {len(data)} bytes)")
    if is_rvl:
        width, height = _RVL_HEADER.unpack_from(codes)
        check_frame_size("it", height, width)
        levels = rvl.decode(codes[_RVL_HEADER.size :], height, width)
    elif is_inverse:
        check_frame_size("it", *png.header(codes)[0][:2])
        levels = png.decode(codes, 1)
    else:
        png.header(codes)
        return codes
    if not is_inverse:
        return levels
    _, scale, offset = _DEPTH_HEADER.unpack_from(data)
    return np.divide(scale, levels - np.float32(offset), np.zeros(levels.shape, np.float32), where=levels > 0)
