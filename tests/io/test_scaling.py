"""Resized pictures stay within 38 dB of Pillow's bicubic scaling of a whole decoding."""

from dataclasses import replace

import numpy as np
import pytest
import simplejpeg
from PIL import Image

from dummy_data.generate import jpeg as reference_jpeg
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media import jpeg, png
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.scaling import resized
from robo_datasets.io.media.yuv import to_yuv
from tests.support.helpers import psnr


def footage(height, width, seed=0):
    """Reddish, with detail at several scales."""
    rng = np.random.default_rng(seed)

    def blobs(across):
        coarse = rng.normal(0, 1, (height // across + 2, width // across + 2)).astype(np.float32)
        return np.asarray(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))

    colour = np.dstack([level + 20 * blobs(60) for level in (170, 110, 60)])
    return (colour + (12 * blobs(20) + 6 * blobs(6))[..., None]).clip(0, 255).astype(np.uint8)


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def checker(height, width):
    rows, columns = np.mgrid[:height, :width] // 3
    return ((rows + columns) % 2 * 255).astype(np.uint8)[..., None] * np.array([1, 1, 0], np.uint8)


def camera_of(frames, route):
    store = {"jpeg": reference_jpeg, "png": png.encode, "raw": np.ascontiguousarray}[route.split()[-1]]
    stored = [store(np.ascontiguousarray(frame[..., ::-1]) if "swapped" in route else frame) for frame in frames]
    return replace(Camera.of("cam", route.split()[-1], frames[0].shape, stored), swapped="swapped" in route)


def by_pillow(pixels, height, width):
    return np.asarray(Image.fromarray(np.ascontiguousarray(pixels)).resize((width, height), Image.Resampling.BICUBIC))


@pytest.mark.cases(17)
@pytest.mark.parametrize("route", ["jpeg", "swapped jpeg", "png", "raw", "swapped raw"])
@pytest.mark.parametrize("content", [footage, noise, checker])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ((480, 640), (224, 224)),
        ((480, 640), (56, 64)),
        ((181, 321), (85, 97)),
        ((96, 128), (120, 160)),
        ((64, 64), (9, 7)),
    ],
)
def test_any_content_is_scaled_as_pillow_would(route, content, before, after):
    camera = camera_of([content(*before)] * 2, route)
    for frame in resized(camera, *after):
        assert frame.shape == (*after, 3)
        assert psnr(frame, by_pillow(camera[0], *after)) >= 38


@pytest.mark.parametrize("width", [640, 646])  # the second's middle begins between two pixels of a halved picture
def test_a_crop_takes_the_middle_and_padding_is_black(width):
    camera = camera_of([footage(480, width)] * 2, "swapped jpeg")
    left = (width - 480) // 2
    for frame in resized(camera, 224, 224, "crop"):
        assert psnr(frame, by_pillow(camera[0][:, left : left + 480], 224, 224)) >= 38
    height = round(480 * 224 / width)
    top = (224 - height) // 2
    for frame in resized(camera, 224, 224, "pad"):
        assert psnr(frame[top : top + height], by_pillow(camera[0], height, 224)) >= 38
        assert not frame[:top].any() and not frame[top + height :].any()


def test_footage_is_decoded_whole_only_to_be_measured(monkeypatch):
    camera, decode, whole = camera_of([footage(480, 640)] * 5, "jpeg"), jpeg.decode, []
    monkeypatch.setattr(jpeg, "decode", lambda data, **options: whole.append(data) or decode(data, **options))
    assert len(list(resized(camera, 224, 224))) == 5
    assert len(whole) == 1


def test_a_camera_that_turns_to_noise_is_still_scaled_well():
    camera = camera_of([footage(480, 640)] * 2 + [noise(480, 640)] * 2 + [footage(480, 640, 1)], "jpeg")
    for frame, whole in zip(resized(camera, 224, 224), camera, strict=True):
        assert psnr(frame, by_pillow(whole, 224, 224)) >= 38


@pytest.mark.parametrize("route", ["jpeg", "swapped jpeg", "raw"])
@pytest.mark.parametrize("swapped_later", [False, True])
def test_a_video_gets_the_same_pictures_of_the_chosen_steps(route, swapped_later):
    camera = camera_of([footage(480, 640, seed) for seed in range(4)], route)
    small = replace(resized(camera, 224, 224), swapped=swapped_later)[[3, 1]]
    frames = to_yuv(small, "yuv420p")
    for frame, step in zip(frames, (3, 1), strict=True):
        exact = by_pillow(camera[step], 224, 224)[..., :: -1 if swapped_later else 1]
        (expected,) = to_yuv(camera_of([exact], "raw"), "yuv420p")
        ours, theirs = (np.split(one.to_ndarray().astype(float), [224, 280]) for one in (frame, expected))
        for plane, reference in zip(ours, theirs, strict=True):
            assert psnr(plane, reference) >= 38
            assert plane.mean() == pytest.approx(reference.mean(), abs=0.15)
        assert psnr(frames.last_pixels(), exact) >= 38


def test_a_damaged_frame_is_named_though_it_is_decoded_small():
    whole = reference_jpeg(footage(480, 640))
    damaged = whole[: len(whole) - 2000] + whole[-2:]
    small = resized(Camera.of("cam", "jpeg", (480, 640, 3), [whole, damaged]), 224, 224)
    for frames in (small, to_yuv(small, "yuv420p")):
        with pytest.raises(BadEpisode, match="cam: frame 1 is a damaged JPEG"):
            list(frames)


@pytest.mark.parametrize("swapped", [False, True])
def test_detail_that_no_quality_keeps_is_still_a_jpeg_of_40_db(swapped):
    grain = np.random.default_rng(0).normal(0, 8, (224, 224, 1))
    pixels = (footage(224, 224) + grain).clip(0, 255).astype(np.uint8)
    encoder = jpeg.Encoder(swapped=swapped)
    loaded = simplejpeg.decode_jpeg(encoder(pixels), "BGR" if swapped else "RGB", fastdct=True)
    assert encoder.is_faithful and psnr(loaded, pixels) >= 41
