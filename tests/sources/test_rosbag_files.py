"""Pictures, containers, and bags that are broken or hostile."""

import re
import struct

import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import film
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media import png
from tests.support import bags
from tests.support.bags import compressed, raw
from tests.support.helpers import QUICK, psnr

PIXELS = film(0, 0, 1, (32, 48))[0]
DEPTH = np.arange(32 * 48, dtype=np.uint16).reshape(32, 48, 1)
DEPTH_HEADER = struct.pack("<iff", 0, 1200.0, -2.0)


def yuyv(pixels):
    luma, blue, red = np.moveaxis(pixels @ np.array([[66, -38, 112], [129, -74, -94], [25, 112, -18]]) / 256, -1, 0)
    chroma = np.stack([one.reshape(32, 24, 2).mean(-1) for one in (blue, red)], -1).reshape(32, 48)
    return np.stack([luma + 16, chroma + 128], -1).round().astype(np.uint8)


def frame_of(tmp_path, message):
    bag = bags.write(tmp_path / "take", [message, message._replace(received=100, stamp=100)])
    ((camera,),) = (episode.cameras.values() for episode in rd.open_dataset(bag))
    return camera[1]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (raw(0, PIXELS, "rgb8"), PIXELS),
        (raw(0, PIXELS[..., ::-1], "bgr8", padding=5), PIXELS),
        (raw(0, PIXELS[..., [2, 1, 0, 0]], "bgra8"), PIXELS[..., [0, 1, 2, 0]]),
        (raw(0, PIXELS[..., :1], "mono8"), PIXELS[..., :1]),
        (raw(0, DEPTH, "16UC1", padding=2), DEPTH),
        (raw(0, DEPTH.astype(">u2"), "16UC1"), DEPTH),
        (raw(0, np.float32(DEPTH / 8), "32FC1"), DEPTH / 8),
        (compressed(0, png.encode(PIXELS), format="rgb8; png compressed bgr8"), PIXELS),
        (compressed(0, png.encode(PIXELS[..., ::-1]), format="rgb8; png compressed rgb8"), PIXELS),
        (compressed(0, DEPTH_HEADER + png.encode(DEPTH), format="16UC1; compressedDepth png"), DEPTH),
        (
            compressed(0, DEPTH_HEADER + png.encode(DEPTH), format="32FC1; compressedDepth"),
            np.float32(np.where(DEPTH, 1200 / (DEPTH + 2.0), 0)),
        ),
    ],
)
def test_a_picture_is_exact(message, expected, tmp_path):
    np.testing.assert_array_equal(frame_of(tmp_path, message), expected)


@pytest.mark.parametrize(("encoding", "order"), [("yuv422_yuy2", [0, 1]), ("yuv422", [1, 0])])
def test_a_webcams_yuv_is_in_true_colour(encoding, order, tmp_path):
    assert psnr(frame_of(tmp_path, raw(0, yuyv(PIXELS)[..., order], encoding)), PIXELS) > 28


def test_depth_reaches_lerobot(tmp_path, out):
    holed = np.where(DEPTH % 7, np.float32(DEPTH / 1000), np.float32("nan"))
    messages = bags.steady(3) + [raw(at, DEPTH, "16UC1", "/near/depth/image_raw") for at in (0, 100, 200)]
    messages += [raw(at, holed, "32FC1", "/far/depth/image_raw") for at in (0, 100, 200)]
    bag = bags.write(tmp_path / "take", messages)
    rd.export_lerobot(bag, out, run=QUICK)
    assert not rd.verify(out, against=bag, read_all=True, quiet=True).problems
    (episode,) = rd.open_dataset(out)
    np.testing.assert_array_equal(next(one for key, one in episode.cameras.items() if "near" in key)[2], DEPTH)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (raw(0, PIXELS[..., :1], "bayer_rggb8", "/odd"), "has the encoding 'bayer_rggb8'"),
        (compressed(0, b"\0\0\0\1gB", "/odd", "h264"), "holds 'h264'; expected JPEG or PNG"),
        (compressed(0, DEPTH_HEADER + bytes(40), "/odd", "16UC1; compressedDepth rvl"), "expected JPEG or PNG"),
    ],
)
def test_a_camera_that_cannot_be_read_is_named(message, cause, tmp_path, out):
    bag = bags.write(tmp_path / "take", [*bags.steady(), message])
    assert any("odd" in one and cause in one for one in rd.export_lerobot(bag, out, run=QUICK).warnings)
    profile = {"state": "s.state.position", "action": "s.action.data", "cameras": {"top": "odd"}}
    with pytest.raises(rd.ConversionError, match=re.escape(cause)):
        rd.open_dataset(bag, inputs=rd.InputOptions(profile=profile))


def test_a_camera_that_changes_its_order_of_colours_fails(tmp_path):
    (episode,) = rd.open_dataset(bags.write(tmp_path / "take", [raw(0, PIXELS, "rgb8"), raw(100, PIXELS, "bgr8")]))
    with pytest.raises(BadEpisode, match="frame 1 is 'bgr8', where the first is 'rgb8'"):
        np.asarray(*episode.cameras.values())
