"""Videos inside HDF5, rows of raw pixels, and cameras that only a profile can tell."""

import h5py
import numpy as np
import pytest

import robo_datasets as rd
from robo_datasets.io import hdf5_frames
from tests.support.helpers import QUICK, LeRobot
from tests.support.video_files import colour_error, numbers_of, picture, write_numbered

PROFILE = {"state": "s.q", "action": "s.u", "fps": 10}
FRAMES = np.stack([picture(step) for step in range(6)])
TOP = "observations/rgb_images/top"


def write(folder, datasets, attributes=None):
    """A list becomes rows of variable length."""
    with h5py.File(path := folder / "take.h5", "w") as file:
        file["q"], file["u"] = np.float32(np.random.default_rng(0).random((2, 6, 3)))
        for key, values in datasets.items():
            if isinstance(values, list):
                rows = file.create_dataset(key, (len(values),), h5py.vlen_dtype(values[0].dtype))
                for step, row in enumerate(values):
                    rows[step] = row
            else:
                file[key] = values
        for key, values in (attributes or {}).items():
            file[key].attrs.update(values)
    return path


def camera_of(path, jpeg_order=None, **keys):
    (episode,) = rd.open_dataset(path, inputs=rd.InputOptions(profile=PROFILE | keys, jpeg_order=jpeg_order))
    (camera,) = episode.cameras.values()
    return camera


def export(path, out, chosen=(), **keys):
    return rd.export_lerobot(path, out, inputs=rd.InputOptions(profile=PROFILE | keys, cameras=chosen), run=QUICK)


def video(folder, name="a.mp4", count=6):
    data = write_numbered(folder / name, count).read_bytes()
    (folder / name).unlink()
    return np.frombuffer(data, np.uint8)


@pytest.mark.parametrize("stored", [np.asarray, lambda data: np.void(data.tobytes()), lambda data: [data]])
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_video_in_a_dataset_is_a_camera_that_outlives_the_file(stored, name, tmp_path, monkeypatch):
    monkeypatch.setattr(hdf5_frames, "_BLOCK_BYTES", 500)
    camera = camera_of(write(tmp_path, {"env/cam0_video/frames": stored(video(tmp_path, name))}))
    assert numbers_of(camera) == list(range(6)) and colour_error(camera[3]) <= 6


def test_a_video_that_is_stated_to_be_bgr_is_exported_in_true_colour(tmp_path, out):
    path = write(tmp_path, {"top": video(tmp_path)}, {"top": {"image_format": "BGR"}})
    export(path, out)
    assert colour_error(LeRobot(out).frames("observation.images.top", 0)[3][..., ::-1]) <= 8


def test_a_video_that_is_cut_short_is_refused_unless_it_is_left_out(tmp_path, out):
    path = write(tmp_path, {"top": video(tmp_path)[:-200], "side": FRAMES})
    with pytest.raises(rd.ConversionError, match="top holds a video that is cut short"):
        export(path, out)
    assert export(path, out, chosen=("side",)).written == 1


both_forms = pytest.mark.parametrize("rows", [FRAMES.reshape(6, -1), list(FRAMES.reshape(6, -1))], ids=["2d", "vlen"])


@both_forms
@pytest.mark.parametrize("keys", [{}, {"cameras": {"front": "top"}}])
def test_rows_of_unknown_size_are_refused_with_the_likely_one(rows, keys, tmp_path, out):
    inputs = rd.InputOptions(profile=PROFILE | keys)
    with pytest.raises(rd.ConversionError, match=r'not JPEG.*"raw_image_size": "48x64"'):
        rd.export_lerobot(write(tmp_path, {TOP: rows}), out, inputs=inputs, run=QUICK)


@both_forms
@pytest.mark.parametrize("size", ["48x64", [48, 64], {"top": "48x64"}, {TOP: [48, 64]}])
def test_rows_take_the_profiles_size(rows, size, tmp_path):
    assert np.array_equal(camera_of(write(tmp_path, {TOP: rows}), "rgb", raw_image_size=size), FRAMES)


@pytest.mark.parametrize("attributes", [{TOP: {"shape": (48, 64, 3)}}, {"/": {"height": 48, "width": 64}}])
def test_rows_take_a_stated_size_and_need_their_order_of_colours(attributes, tmp_path, out):
    path = write(tmp_path, {TOP: list(FRAMES[..., ::-1].reshape(6, -1))}, attributes)
    with pytest.raises(rd.ConversionError, match="--jpeg-order"):
        export(path, out)
    assert np.array_equal(camera_of(path, "bgr"), FRAMES)
    assert np.array_equal(camera_of(path, bgr_cameras=["top"]), FRAMES)


@pytest.mark.parametrize("dtype", [np.uint16, np.uint8])
def test_rows_of_depth(dtype, tmp_path):
    depths = np.random.default_rng(0).integers(0, 5000, (6, 48, 64, 1), np.uint16)
    path = write(tmp_path, {"depth_images/top": list(depths.reshape(6, -1).view(dtype))})
    assert np.array_equal(camera_of(path, raw_image_size="48x64"), depths)


def test_a_size_or_a_row_that_does_not_fit(tmp_path, out):
    rows = list(FRAMES.reshape(6, -1))
    path = write(tmp_path, {TOP: [*rows[:5], rows[5][:-3]]})
    with pytest.raises(rd.ConversionError, match="nor 40x64 pixels"):
        export(path, out, raw_image_size="40x64")
    with pytest.raises(rd.ConversionError, match="expected a height and a width"):
        export(path, out, raw_image_size="VGA")
    with pytest.raises(rd.ConversionError, match="frame 5 has 9,213 values; expected 9,216"):
        export(path, out, raw_image_size="48x64", bgr_cameras=[])


def test_what_a_profile_names_is_depth_whatever_it_is_called(tmp_path, out):
    path = write(tmp_path, {"data/d_left": np.full((6, 48, 64), 900, np.uint16), "data/rgb_left": FRAMES})
    export(path, out)
    assert [key for key in LeRobot(out).features if "left" in key] == ["observation.images.rgb_left"]
    inputs = rd.InputOptions(profile=PROFILE | {"cameras": {"left": "data/d_left"}})
    rd.export_lerobot(path, named := tmp_path / "named", inputs=inputs, run=QUICK)
    assert (LeRobot(named).frames("observation.depth.left", 0) == 900).all()


def test_a_series_with_a_cameras_short_name_stays_a_series(tmp_path):
    path = write(tmp_path, {"images/wrist": FRAMES, "obs/wrist": np.ones((6, 1024), np.float32)})
    assert np.array_equal(camera_of(path, state="s.obs.wrist", cameras=["wrist"]), FRAMES)
