"""Depth that an HDF5 file stores as a TIFF file a step, in ALOHA's layout and in any other."""

import io

import h5py
import imagecodecs
import numpy as np
import pytest
from PIL import Image

import robo_datasets as rd
from dummy_data.generate import agilex_episode
from tests.support.hdf5_layouts import frames, ramp, write
from tests.support.helpers import QUICK, LeRobot, load

STEPS = 6
LAYOUTS = {  # the content, the depth's path in the file, and its camera's name
    "agilex": (agilex_episode(0, steps=STEPS), "observations/images_depth/cam_high", "cam_high_depth"),
    "general": ({"state": ramp(STEPS, 2), "action": ramp(STEPS, 2), "fps": 10}, "images/depth", "depth"),
}


def depths(dtype):
    values = np.random.default_rng(0).uniform(0, 60_000, (STEPS, 12, 16))
    values[:, 0, :2] = 0xD9FF  # as uint16, these are the bytes with which a JPEG ends
    return values.astype(dtype)


def by_pillow(values):
    Image.fromarray(values).save(file := io.BytesIO(), "TIFF")
    return file.getvalue()


def as_strings(file, key, tiffs):
    file[key] = np.array(tiffs)


def as_padded_rows(file, key, tiffs):
    file[key] = np.array([list(one.ljust(4000, b"\0")) for one in tiffs], np.uint8)


def as_rows_of_any_length(file, key, tiffs):
    rows = file.create_dataset(key, (len(tiffs),), h5py.vlen_dtype(np.uint8))
    for step, one in enumerate(tiffs):
        rows[step] = np.frombuffer(one, np.uint8)


def recording(folder, layout, tiffs, store=as_strings):
    content, key, _ = LAYOUTS[layout]
    with h5py.File(write(folder / "in/episode_0.hdf5", content), "a") as file:
        store(file, key, tiffs)
    return folder / "in"


def untrimmed(layout):
    return rd.InputOptions(no_trim=layout == "agilex")


@pytest.mark.cases(14)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("store", [as_strings, as_padded_rows, as_rows_of_any_length])
@pytest.mark.parametrize(
    ("dtype", "encode"),
    [
        ("uint16", by_pillow),
        ("float32", by_pillow),
        ("uint16", lambda values: imagecodecs.tiff_encode(values, compression="lzw", predictor=True)),  # as OpenCV
        ("float64", imagecodecs.tiff_encode),
        ("int32", lambda values: imagecodecs.tiff_encode(values, bigtiff=True, compression="deflate")),
    ],
)
def test_tiff_keeps_its_values(layout, store, dtype, encode, tmp_path):
    folder = recording(tmp_path, layout, [bytes(encode(one)) for one in depths(dtype)], store)
    (episode,) = rd.open_dataset(folder, inputs=untrimmed(layout))
    camera = episode[f"observation/{LAYOUTS[layout][2]}"]
    np.testing.assert_array_equal(np.asarray(camera)[..., 0], depths(dtype), strict=True)


@pytest.mark.cases(1)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_it_reaches_a_build_and_an_export(layout, dtype, tmp_path, out):
    folder, name = recording(tmp_path, layout, list(map(by_pillow, depths(dtype)))), LAYOUTS[layout][2]
    given = {"inputs": untrimmed(layout), "run": QUICK}
    (built,) = load(rd.build(folder, data_dir=tmp_path / "tfds", options=rd.BuildOptions(name="mine"), **given).folder)
    np.testing.assert_array_equal(built[f"steps/observation/{name}"][..., 0], depths(dtype))
    rd.export_lerobot(folder, out, **given)
    np.testing.assert_array_equal(LeRobot(out).frames(f"observation.depth.{name}", 0), depths(dtype))
    assert rd.verify(out, against=folder, read_all=True, quiet=True).problems == []


@pytest.mark.parametrize(
    ("step", "odd", "words"),
    [
        (3, by_pillow(depths("uint16")[0])[:200], "frame 3 is a damaged TIFF"),
        (3, by_pillow(np.zeros((120, 160), np.uint16)), "frame 3 is a TIFF .* more than 384 bytes"),
        (3, by_pillow(np.zeros((16, 12), np.uint16)), r"frame 3 is uint16 \(16, 12, 1\)"),
        (0, by_pillow(frames(1)[0]), "only one channel"),
    ],
    ids=["cut short", "larger", "turned", "colour"],
)
def test_an_odd_frame_fails_by_its_number(step, odd, words, tmp_path, out):
    tiffs = list(map(by_pillow, depths("uint16")))
    tiffs[step] = odd
    with pytest.raises(rd.ConversionError, match=words):
        rd.export_lerobot(
            recording(tmp_path, "agilex", tiffs, as_rows_of_any_length), out, inputs=untrimmed("agilex"), run=QUICK
        )
