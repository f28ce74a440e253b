"""Videos as other programs write them, in which each frame shows its own number."""

from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import ColorRange

COLOUR = (200, 60, 30)
BITS = 8
# With AVX-512, x264's macroblock tree reads uninitialised memory, and equal frames now and then get other bytes.
REPEATABLE = {"x264opts": "cpu-independent=1"}


def repeatable(codec, options):
    """Other encoders have no such option, and PyAV warns of it."""
    return REPEATABLE | options if codec.startswith("libx264") else options


def picture(number, size=(48, 64)):
    """Its top third has the number in stripes, and the rest is `COLOUR` with a green corner at the bottom left."""
    height, width = size
    pixels = np.full((height, width, 3), COLOUR, np.uint8)
    pixels[: height // 3] = (255 * (number >> np.arange(width) * BITS // width & 1))[:, None]
    pixels[-height // 4 :, : width // 4] = (20, 180, 40)
    return pixels


def number_of(pixels):
    height, width = pixels.shape[:2]
    stripes = pixels[height // 6, (2 * np.arange(BITS) + 1) * width // (2 * BITS), 1] > 127
    return int(stripes @ (1 << np.arange(BITS)))


def numbers_of(frames):
    return [number_of(pixels) for pixels in frames]


def colour_error(pixels):
    height, width = pixels.shape[:2]
    return np.abs(pixels[2 * height // 3, 2 * width // 3].astype(int) - COLOUR).max()


def write_numbered(
    path,
    count=30,
    codec="libx264",
    *,
    rate=30,
    milliseconds=None,
    size=(48, 64),
    pixel_format="yuv420p",
    bt709=False,
    full_range=False,
    sound=False,
    options=None,
    muxer=None,
    first=0,
):
    with av.open(str(path), "w", options=muxer or {}) as container:
        audio = container.add_stream("aac", 8000, layout="mono") if sound else None
        stream = container.add_stream(codec, rate, repeatable(codec, options or {}))
        context = stream.codec_context
        context.height, context.width, context.pix_fmt, context.thread_count = *size, pixel_format, 1
        context.time_base = Fraction(1, 1000) if milliseconds is not None else 1 / Fraction(rate)
        colours = {"dst_color_range": ColorRange.JPEG if full_range else ColorRange.MPEG}
        if bt709:
            context.colorspace, colours["dst_colorspace"] = 1, "ITU709"
        context.color_range = colours["dst_color_range"]
        for number in range(count):
            frame = av.VideoFrame.from_ndarray(picture(first + number, size), "rgb24")
            frame = frame.reformat(format=pixel_format, **colours)
            frame.pts, frame.time_base = number if milliseconds is None else milliseconds[number], context.time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 16000), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*audio.encode(silence), *audio.encode()])
    return path


def set_display_matrix(path, a, b, c, d):
    """In an MP4 file's track header, where a phone notes how it was held."""
    data = bytearray(path.read_bytes())
    place = data.rindex(b"tkhd") + 44
    data[place : place + 20] = (np.array([a, b, 0, c, d]) * 65536).astype(">i4").tobytes()
    path.write_bytes(data)
