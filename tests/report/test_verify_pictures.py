"""Videos of JPEGs are compared in YUV. That hides no fault, and shares none with the export."""

from fractions import Fraction

import av
import numpy as np
import pytest
import simplejpeg
from av.video.reformatter import ColorRange
from PIL import Image

from robo_datasets.core.problems import Problems
from robo_datasets.io.media import jpeg, yuv
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.clip import Clip
from robo_datasets.io.media.settings import VideoSettings
from robo_datasets.io.media.video import write_video
from robo_datasets.report.verify.pictures import compare_pictures

STEPS, FPS, SIZE = 8, 10, (96, 128)
BT601, BT709 = (0.299, 0.114), (0.2126, 0.0722)


def footage(seed, size=SIZE):
    """A pan across soft colours."""
    colours = np.random.default_rng(seed).integers(30, 226, (6, 10, 3), np.uint8)
    scene = np.asarray(Image.fromarray(colours).resize((size[1] + 3 * STEPS, size[0]), Image.Resampling.BICUBIC))
    return np.array([scene[:, 3 * step : 3 * step + size[1]] for step in range(STEPS)])


def as_jpegs(frames, subsampling="420"):
    files = [simplejpeg.encode_jpeg(np.ascontiguousarray(frame), 93, colorsubsampling=subsampling) for frame in frames]
    return Camera.of("top", "jpeg", frames.shape[1:], files)


def exported(camera, path, crf=22, codec="h264"):
    write_video(camera, path, VideoSettings(codec, crf, 4, FPS, joinable=True))
    return Camera("top", "raw", camera.frame_shape, range(STEPS), Clip(path, 0, FPS))


def faults(stored, source):
    problems = Problems()
    compare_pictures("one", stored, source, problems, every_frame=True)
    return "\n".join(map(str, problems))


def planes_by(standard, pixels, *, is_limited=True):
    red, blue = standard
    luma = pixels @ [red, 1 - red - blue, blue]
    u, v = (pixels[..., 2] - luma) / (2 - 2 * blue), (pixels[..., 0] - luma) / (2 - 2 * red)
    if is_limited:
        luma, u, v = luma * 219 / 255 + 16, u * 224 / 255, v * 224 / 255
    halves = (one.reshape(SIZE[0] // 2, 2, -1, 2).mean(axis=(1, 3)) + 128 for one in (u, v))
    levels = np.concatenate([luma, *halves], axis=None).round().astype(np.uint8)
    return av.VideoFrame.from_ndarray(levels.reshape(-1, SIZE[1]), "yuv420p")


def tagged(frames, path, matrix, color_range):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", FPS, {"crf": "15", "preset": "ultrafast"})
        stream.codec_context.height, stream.codec_context.width = SIZE
        stream.codec_context.colorspace, stream.codec_context.color_range = matrix, color_range
        for step, frame in enumerate(frames):
            frame.pts, frame.time_base = step, Fraction(1, FPS)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return Camera("top", "raw", (*SIZE, 3), range(STEPS), Clip(path, 0, FPS))


def test_a_sound_video_has_only_its_first_frame_compared_in_rgb(tmp_path, monkeypatch):
    source = as_jpegs(footage(0))
    stored, decoded, decode = exported(source, tmp_path / "a.mp4"), [], jpeg.decode
    monkeypatch.setattr(jpeg, "decode", lambda data, **options: decoded.append(data) or decode(data, **options))
    assert not faults({"top": stored}, {"top": source})
    assert decoded == [next(source.stored())]


@pytest.mark.parametrize(
    ("size", "subsampling", "crf", "codec"),
    [
        (SIZE, "420", 0, "h264"),
        (SIZE, "420", 40, "h264"),
        (SIZE, "420", 55, "av1"),
        (SIZE, "422", 22, "h264"),
        (SIZE, "Gray", 22, "h264"),
        ((97, 131), "420", 22, "h264"),
        ((97, 131), "420", 30, "av1"),
        ((366, 490), "420", 22, "h264"),
    ],
)
def test_sound_videos_pass(size, subsampling, crf, codec, tmp_path):
    source = as_jpegs(footage(0, size), subsampling)
    assert not faults({"top": exported(source, tmp_path / "a.mp4", crf, codec)}, {"top": source})


def test_cameras_of_unlike_sizes_are_no_rivals(tmp_path):
    source = {f"cam_{height}": as_jpegs(footage(0, (height, 320))) for height in (120, 240)}
    assert not faults({key: exported(camera, tmp_path / f"{key}.mp4") for key, camera in source.items()}, source)


def painted(frames, rows, colour):
    frames = frames.copy()
    frames[5, rows] = colour
    return frames


CHANGES = {
    "its frames match the step before": lambda frames: frames[[0, *range(STEPS - 1)]],
    "its frames match the step after": lambda frames: frames[[*range(1, STEPS), -1]],
    "step 5 matches the step before": lambda frames: frames[[0, 1, 2, 3, 4, 4, 6, 7]],
    "step 5 matches its source with red and blue": lambda frames: painted(frames, slice(None), frames[5, ..., ::-1]),
    "its frames match its source with red and blue": lambda frames: frames[..., ::-1],
    "its frames match side": lambda _: footage(1),
    "step 5 matches side": lambda frames: painted(frames, slice(None), footage(1)[5]),
    "step 5 is 21.": lambda frames: painted(frames, slice(40, 42), 0),  # just below the limit
    "step 5 is 1": lambda frames: painted(frames, slice(None), frames[5].mean(axis=2, keepdims=True)),
}


@pytest.mark.parametrize("message", CHANGES)
def test_faults_are_found(message, tmp_path):
    source = {"top": as_jpegs(footage(0)), "side": as_jpegs(footage(1))}
    stored = {"top": as_jpegs(CHANGES[message](footage(0))), "side": source["side"]}
    stored = {key: exported(camera, tmp_path / f"{key}.mp4") for key, camera in stored.items()}
    assert faults(stored, source).startswith(f"one: top: {message}")


@pytest.mark.parametrize(
    ("message", "wrongly"),
    [
        ("full range read as limited", lambda _, frame, __: frame),
        ("limited range read as full", lambda self, frame, limit: limit(self, limit(self, frame))),
        ("BT.709 read as BT.601", lambda _, frame, __: planes_by(BT709, frame.to_ndarray(format="rgb24"))),
    ],
)
def test_a_wrong_conversion_in_the_export_is_found(message, wrongly, tmp_path, monkeypatch):
    def convert(self, frame):
        return av.VideoFrame.from_ndarray(wrongly(self, frame, limit).to_ndarray(), "yuv420p")

    source, limit = as_jpegs(footage(0)), yuv.RangeLimiter.__call__
    monkeypatch.setattr(yuv.RangeLimiter, "__call__", convert)
    assert faults({"top": exported(source, tmp_path / "a.mp4")}, {"top": source}).endswith(message)


@pytest.mark.parametrize(
    ("standard", "is_limited", "matrix", "color_range", "message"),
    [
        (BT709, True, 1, ColorRange.MPEG, ""),
        (BT601, False, 6, ColorRange.JPEG, ""),
        (BT601, True, 1, ColorRange.MPEG, "BT.601 read as BT.709"),
        (BT601, True, 6, ColorRange.JPEG, "limited range read as full"),
    ],
)
def test_a_video_is_judged_as_its_tags_have_it_shown(standard, is_limited, matrix, color_range, message, tmp_path):
    frames = [planes_by(standard, frame, is_limited=is_limited) for frame in footage(0)]
    stored = tagged(frames, tmp_path / "a.mp4", matrix, color_range)
    assert faults({"top": stored}, {"top": as_jpegs(footage(0))}).rpartition(": ")[2] == message
