"""The short cuts that pictures take between codecs."""

from dataclasses import replace

import av
import numpy as np
import pytest
import simplejpeg

from dummy_data.generate import jpeg as reference_jpeg
from robo_datasets.io.media import jpeg
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.reformat import Reformatter
from robo_datasets.io.media.settings import VideoSettings
from robo_datasets.io.media.video import write_video
from robo_datasets.io.media.yuv import RangeLimiter, ToYuv
from robo_datasets.options import VideoOptions
from tests.support.helpers import picture, psnr


@pytest.mark.parametrize("width", [32, 34])  # FFmpeg pads the rows of the second
def test_every_level_is_limited_exactly_and_grey_stays_neutral(width):
    limit, luma = RangeLimiter(32, width), 32 * width
    for seed in (0, 1):
        levels = np.random.default_rng(seed).permutation(np.arange(luma * 3 // 2) % 256).astype(np.uint8)
        frame = av.VideoFrame(width, 32, "yuvj420p")
        for plane, values in zip(frame.planes, np.split(levels, [luma, luma * 5 // 4]), strict=True):
            rows = np.frombuffer(plane, np.uint8).reshape(plane.height, -1)
            rows[:, : plane.width] = values.reshape(plane.height, -1)
        expected = np.append(16 + levels[:luma] / 255 * 219, 128 + (levels[luma:] - 128.0) / 255 * 224).round()
        assert limit(frame).to_ndarray().ravel().tolist() == expected.tolist()


@pytest.mark.parametrize(("is_swapped", "to_swapped"), [(True, False), (False, True)])
def test_transcoding_exchanges_red_and_blue(is_swapped, to_swapped):
    ramp = np.linspace(0, 60, 64)[None, :, None] + np.zeros((48, 1, 1))
    stored = reference_jpeg((ramp + np.array([180, 90, 20])).astype(np.uint8))
    made = jpeg.Encoder(swapped=to_swapped).transcode(stored, swapped=is_swapped)
    assert simplejpeg.decode_jpeg_header(made)[3] == "420"
    assert psnr(picture(made)[..., ::-1], picture(stored)) > 40


@pytest.mark.parametrize("route", ["jpeg", "swapped jpeg", "raw"])
def test_every_route_to_yuv_is_free_of_tint(route):
    rows, columns = np.mgrid[:96, :128]
    pixels = np.dstack([60 + columns, 70 + rows, 180 - (rows + columns) // 2]).astype(np.uint8)
    stored = pixels if route == "raw" else reference_jpeg(pixels[..., ::-1] if "swapped" in route else pixels)
    camera = replace(Camera.of("cam", route.split()[-1], pixels.shape, [stored]), swapped="swapped" in route)
    red, green, blue = next(camera.pixels()).mean(axis=(0, 1))
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    expected = [16 + luma * 219 / 255, 128 + (blue - luma) / 1.772 * 224 / 255, 128 + (red - luma) / 1.402 * 224 / 255]
    planes = np.split(ToYuv(camera, "yuv420p")(stored).to_ndarray(), [96, 120])
    assert [plane.mean() for plane in planes] == pytest.approx(expected, abs=0.15)


@pytest.mark.parametrize(
    ("matrix", "color_range", "rgb"),
    [(2, 0, (195, 60, 20)), (5, 2, (186, 68, 32)), (1, 1, (208, 71, 16)), (1, 2, (197, 77, 29))],
    ids=["untagged", "bt601 full", "bt709", "bt709 full"],
)
def test_a_frames_own_matrix_and_range_give_its_colours(matrix, color_range, rgb):
    frame = av.VideoFrame(64, 48, "yuv420p")
    for plane, level in zip(frame.planes, (100, 90, 190), strict=True):
        plane.update(bytes([level]) * plane.buffer_size)
    frame.colorspace, frame.color_range = matrix, color_range
    assert np.abs(Reformatter().pixels(frame).astype(int) - rgb).max() <= 2


@pytest.mark.parametrize("settings", [VideoSettings.for_training, VideoSettings.for_viewing])
def test_h264_is_encoded_without_the_macroblock_tree_whose_bytes_vary(tmp_path, settings):
    camera = Camera.of("cam", "raw", (48, 64, 3), list(np.zeros((8, 48, 64, 3), np.uint8)))
    write_video(camera, tmp_path / "a.mp4", settings(VideoOptions(), 15))
    assert b" mbtree=0 " in (tmp_path / "a.mp4").read_bytes()  # x264 writes its settings into the stream
