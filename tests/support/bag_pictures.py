"""Pictures as ROS's publishers encode them, each in the plainest way."""

import io
import struct
import zlib
from fractions import Fraction
from functools import cache
from itertools import groupby

import av
import numpy as np
from PIL import Image

from tests.support.video_files import REPEATABLE

DEFINITIONS = {
    "foxglove_msgs/msg/CompressedVideo": (
        "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format"
    ),
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": (
        "std_msgs/Header header\nint32 width\nint32 height\nstring encoding\nuint64 pts\nuint8 flags\n"
        "bool is_bigendian\nuint8[] data"
    ),
}
START_CODE = b"\0\0\1"


def numbered(number, size=(48, 64)):
    """Grey that tells its number, with a red corner at the top left."""
    pixels = np.full((*size, 3), 20 + 6 * number, np.uint8)
    pixels[:16, :16] = 255, 0, 0
    return pixels


def numbers_in(frames):
    return [round((frame[24:, 24:].mean() - 20) / 6) for frame in frames]


def mosaic(pixels, pattern):
    cells = np.empty((*pixels.shape[:2], 1), pixels.dtype)
    for place, colour in enumerate(pattern):
        row, column = divmod(place, 2)
        cells[row::2, column::2, 0] = pixels[row::2, column::2, "rgb".index(colour)]
    return cells


def yuv(pixels):
    """BT.601 in its limited range, with the channel first."""
    matrix = np.array([[66, -38, 112], [129, -74, -94], [25, 112, -18]]) / 256
    return np.moveaxis(pixels @ matrix + (16, 128, 128), -1, 0).round().astype(np.uint8)


def picture_file(pixels, file_format, **options):
    file = io.BytesIO()
    Image.fromarray(pixels.squeeze()).save(file, file_format, **options)
    return file.getvalue()


def deep_tiff(pixels):
    encoder = av.CodecContext.create("tiff", "w")
    encoder.height, encoder.width, encoder.pix_fmt = *pixels.shape[:2], "rgb48le"
    (packet,) = encoder.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb48le"))
    return bytes(packet)


def huge_png():
    description = b"IHDR" + struct.pack(">IIBBBBB", 9000, 9000, 16, 0, 0, 0, 0)
    head = b"\x89PNG\r\n\x1a\n\0\0\0\r" + description + struct.pack(">I", zlib.crc32(description))
    return head + b"\0\0\0\0IEND\xaeB`\x82"


def rvl(levels):
    """With the width and the height before it."""
    numbers, last = [], 0
    runs = [(is_zero, list(run)) for is_zero, run in groupby(levels.ravel().tolist(), lambda level: level == 0)]
    runs = [(True, [])] * (not runs[0][0]) + runs + [(False, [])] * runs[-1][0]
    for is_zero, run in runs:
        numbers.append(len(run))
        for level in () if is_zero else run:
            numbers.append(2 * (level - last) if level >= last else 2 * (last - level) - 1)
            last = level
    digits = ""
    for number in numbers:
        *lower, top = (int(digit) for digit in reversed(f"{number:o}"))
        digits += "".join(f"{8 + digit:x}" for digit in lower) + str(top)
    words = [int(digits[at : at + 8].ljust(8, "0"), 16) for at in range(0, len(digits), 8)]
    return struct.pack(f"<II{len(words)}I", levels.shape[1], levels.shape[0], *words)


def encoded(codec, frames, settings="", keyframes_every=5, **context):
    """A packet for each frame, with no B-frames unless `settings` asks x264 or x265 for them."""
    usual = f"bframes=0:scenecut=0:keyint={keyframes_every}:min-keyint={keyframes_every}"
    name, options = {
        "h264": ("libx264", REPEATABLE | {"crf": "10", "x264-params": f"{usual}:{settings}"}),
        "h265": ("libx265", {"crf": "10", "x265-params": f"{usual}:log-level=none:repeat-headers=1:{settings}"}),
        "vp9": ("libvpx-vp9", {"crf": "8", "b": "0", "g": str(keyframes_every), "lag-in-frames": "0"}),
        "av1": ("libsvtav1", {"crf": "8", "g": str(keyframes_every), "preset": "10"}),
    }[codec]
    encoder = av.CodecContext.create(name, "w")
    encoder.options, encoder.framerate, encoder.time_base = options, 10, Fraction(1, 10)
    encoder.height, encoder.width, encoder.pix_fmt = frames[0].height, frames[0].width, "yuv420p"
    for key, value in context.items():
        setattr(encoder, key, value)
    packets = []
    for number, frame in enumerate(frames):
        frame.pts = number
        packets += encoder.encode(frame)
    return [bytes(packet) for packet in (*packets, *encoder.encode(None))]


@cache
def video(codec, settings="", keyframes_every=5, size=(48, 64), count=20, pix_fmt="yuv420p"):
    frames = [av.VideoFrame.from_ndarray(numbered(number, size), "rgb24") for number in range(count)]
    return tuple(encoded(codec, frames, settings, keyframes_every, pix_fmt=pix_fmt))


def split_off_headers(codec, packet):
    """A packet's parameter sets and notes, and its slices."""
    units = [START_CODE + unit for unit in packet.split(START_CODE)[1:]]
    slices = [unit for unit in units if (unit[3] & 31 <= 5 if codec == "h264" else unit[3] >> 1 < 32)]
    return b"".join(unit for unit in units if unit not in slices), b"".join(slices)
