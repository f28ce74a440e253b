"""Nothing in a JPEG says whether red and blue are swapped. Where its recorder does not either, the user is asked."""

import re

import numpy as np
import pytest
from PIL import Image

import robo_datasets as rd
from dummy_data.generate import agilex_episode, film, jpeg
from tests.support import hdf5_layouts
from tests.support.helpers import QUICK, LeRobot, files, is_red, records, run
from tests.support.plain_files import fact, plain

FRAMES = film(0, 0, 12, (48, 64))


def unknown_recording(layout, order, folder):
    stored = np.array([jpeg(frame if order == "rgb" else frame[..., ::-1]) for frame in FRAMES])
    if layout == "plain":
        return plain(folder / "take.h5", **{"images/cam_high": stored}).parent
    series = {key: one for key, one in agilex_episode(0, 12).items() if key != "instruction" and "images" not in key}
    content = series | {"observations/images/cam_high": stored}
    return hdf5_layouts.write(folder / "episode_0.hdf5", content, {"/": {"fps": 20}}).parent


@pytest.fixture(autouse=True)
def own_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


@pytest.mark.cases(3)
@pytest.mark.parametrize("job", ["build", "lerobot", "video"])
@pytest.mark.parametrize("layout", ["plain", "aloha"])
def test_an_output_in_true_colour_asks_before_anything_is_written(layout, job, tmp_path, out):
    source = unknown_recording(layout, "rgb", tmp_path / "raw")
    assert fact(source, "jpeg_order") == (None, None)
    with pytest.raises(rd.ConversionError, match="--jpeg-order bgr if they are, and --jpeg-order rgb if not"):
        run(job, rd.open_dataset(source), out)
    assert not out.exists() or files(out) == {}


@pytest.mark.cases(2)
@pytest.mark.parametrize("order", ["rgb", "bgr"])
@pytest.mark.parametrize("layout", ["plain", "aloha"])
def test_the_refusals_picture_is_red_under_the_flag_that_gives_true_colour(layout, order, tmp_path, out):
    source = unknown_recording(layout, order, tmp_path / "raw")
    with pytest.raises(rd.ConversionError) as refusal:
        run("lerobot", source, out)
    both = np.asarray(Image.open(re.search(r"(\S+\.png) shows a frame in both channel orders", str(refusal.value))[1]))
    markers = {"rgb": both[60:, 20:], "bgr": both[60:, both.shape[1] // 2 + 25 :]}
    assert [name for name, half in markers.items() if is_red(half)] == [order]
    run("lerobot", source, out, jpeg_order=order)
    assert is_red(LeRobot(out).frames("observation.images.cam_high", 0))
    assert rd.verify(out, against=source, read_all=True, quiet=True).problems == []


def test_rdts_records_copy_the_bytes_and_the_review_shows_them_with_no_flag(tmp_path, out):
    source = unknown_recording("aloha", "rgb", tmp_path / "raw")
    run("tfrecord", source, out)
    (path,) = out.rglob("*.tfrecord")
    assert jpeg(FRAMES[-1]) in records(path)[-1]["cam_high"][0]
    assert rd.review(source, tmp_path / "review", run=QUICK).written == 1


def test_python_reads_the_numbers_and_is_asked_at_the_first_pixel(tmp_path):
    (episode,) = rd.open_dataset(unknown_recording("plain", "rgb", tmp_path / "raw"))
    assert len(episode["action"]) == 12
    with pytest.raises(Exception, match=r"jpeg.order"):
        np.asarray(episode["observation/cam_high"])
