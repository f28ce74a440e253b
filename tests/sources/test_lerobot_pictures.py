"""Depth, grey, alpha and unusual picture files in a LeRobot input."""

import json

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import robo_datasets as rd
from tests.support.foreign_lerobot import SIZE, VERSIONS, Foreign, convert, picture_file, said, steps_shown
from tests.support.helpers import QUICK, is_red, load, psnr

pytestmark = pytest.mark.grid("version")

KEY = "observation.images.other"
every_version = pytest.mark.parametrize("version", VERSIONS)


def built_frames(source, tmp_path):
    built = rd.build(source, data_dir=tmp_path, options=rd.BuildOptions(name="mine"), run=QUICK)
    assert not built.failed and rd.verify(built.folder, against=source, quiet=True).problems == []
    return np.concatenate([episode["steps/observation/other"] for episode in load(built.folder)])


def exported_frames(dataset):
    return np.concatenate([dataset.frames(KEY, number) for number in range(3)])


@pytest.mark.cases(1)
@every_version
@pytest.mark.parametrize(
    ("kind", "dtype", "step", "marks"),
    [
        ("PNG", "uint16", 1, {}),
        ("PNG", "uint16", 1, {"video_info": {"video.is_depth_map": True}}),
        ("TIFF", "uint16", 1, {"info": {"is_depth_map": True, "depth_unit": "mm"}}),
        ("TIFF", "float32", 0.25, {"info": {"is_depth_map": True, "depth_unit": "m"}}),
    ],
)
def test_depth_keeps_its_values_and_unit(kind, dtype, step, marks, version, tmp_path, out):
    depths = np.array([np.full(SIZE, 1000 + step * i, dtype) for i in range(18)])
    source = Foreign().add_pictures(KEY, (*SIZE, 1), lambda i: picture_file(depths[i], kind), **marks)
    dataset, _ = convert(source.write(tmp_path / "source"), out, version)
    np.testing.assert_array_equal(exported_frames(dataset), depths, strict=True)
    assert dataset.features[KEY]["info"] == {"is_depth_map": True} | marks.get("info", {})
    np.testing.assert_allclose(dataset.stats[KEY]["min"], 1000)
    np.testing.assert_array_equal(built_frames(tmp_path / "source", tmp_path)[..., 0], depths, strict=True)


def test_a_depth_video_gives_the_depths_that_its_codes_stand_for(tmp_path, out):
    source = Foreign()
    scale = {"video.depth_min": 1.0, "video.depth_max": 5.095, "video.shift": 0.0, "video.use_log": False}
    source.features[KEY] = {"dtype": "video", "shape": [*SIZE, 1], "info": {"is_depth_map": True} | scale}
    source.videos[KEY] = [[np.full(SIZE, 100 * i, np.uint16) for i in ids] for ids in source.steps]
    dataset, _ = convert(source.write(tmp_path / "source"), out)
    assert exported_frames(dataset)[:, 0, 0].tolist() == [1000 + 100 * i for i in range(18)]
    assert dataset.features[KEY]["info"] == {"is_depth_map": True, "depth_unit": "mm"}
    camera = next(iter(rd.open_dataset(tmp_path / "source")))["observation/other"]  # whose frames lie out of order
    assert [camera[step][0, 0, 0] for step in range(6)] == list(range(1000, 1600, 100))
    assert np.asarray(camera[[5, 2, 2, 0, 4]])[:, 0, 0, 0].tolist() == [1500, 1200, 1200, 1000, 1400]


LOSSLESS = {"x265-params": "lossless=1:keyint=2:log-level=0"}
OLD_MARK = {"video_info": {"video.is_depth_map": True}}


def with_depth_video(frame, form=None, marks=OLD_MARK, version="v2.1"):
    source = Foreign(version)
    source.features[KEY] = {"dtype": "video", "shape": [*SIZE, 3]} | marks
    source.videos[KEY], source.video_forms[KEY] = [list(map(frame, ids)) for ids in source.steps], form
    return source


@pytest.mark.cases(1)
@pytest.mark.parametrize(
    "marks",
    [
        OLD_MARK,
        OLD_MARK | {"info": {"video.is_depth_map": False}},  # as lerobot 0.3.3 fills it in
        OLD_MARK | {"info": {"is_depth_map": False, "video.depth_min": None, "video.use_log": None}},
        {"video_info": {"is_depth_map": True}, "info": None},
        {"info": {"video.is_depth_map": 1}},
    ],
)
def test_every_mark_of_a_depth_video_counts(marks, tmp_path, out):
    source = with_depth_video(lambda i: np.full(SIZE, 4095 * (i % 3) // 2, np.uint16), marks=marks)
    dataset, _ = convert(source.write(tmp_path / "source"), out)
    assert exported_frames(dataset)[:, 0, 0].tolist() == [10, 3383, 10_000] * 6  # by lerobot's default range
    assert dataset.features[KEY]["info"] == {"is_depth_map": True, "depth_unit": "mm"}


@pytest.mark.cases(1)
@every_version
@pytest.mark.parametrize(
    ("form", "dtype", "step", "error"),
    [
        (("libx265", "gray10le", "gray10le", LOSSLESS), "uint16", 55, 0),
        (("png", "gray16le", "gray16be", {}), "uint16", 3001, 0),
        (("libx265", "gray16le", "yuv420p10le", LOSSLESS), "uint16", 901, 75),  # BEHAVIOR-1K's, with 877 levels
        (("libx265", "gray", "gray", LOSSLESS), "uint8", 13, 0),
        (("libx264", "gray", "yuv420p", {"qp": "0"}), "uint8", 13, 2),
    ],
    ids=lambda value: value[2] if isinstance(value, tuple) else "",
)
def test_a_depth_video_of_any_pixel_format_keeps_its_values(form, dtype, step, error, version, tmp_path, out):
    depths = np.array([np.full(SIZE, 7 + step * i, dtype) for i in range(18)])
    source = with_depth_video(depths.__getitem__, form, version=version).write(tmp_path / "source")
    dataset, _ = convert(source, out, version)
    assert dataset.features[KEY]["shape"] == [*SIZE, 1] and dataset.features[KEY]["info"] == {"is_depth_map": True}
    np.testing.assert_allclose(exported_frames(dataset), depths, rtol=0, atol=error)
    np.testing.assert_array_equal(built_frames(source, tmp_path)[..., 0], exported_frames(dataset))


def test_depth_in_the_bytes_of_colours_is_never_encoded_with_loss(tmp_path, out):
    frames = np.random.default_rng(0).integers(0, 256, (18, *SIZE, 3), np.uint8)
    source = with_depth_video(frames.__getitem__, ("libx264rgb", "rgb24", "rgb24", {"qp": "0"})).write(tmp_path / "in")
    np.testing.assert_array_equal(convert(source, out)[0].column(KEY), frames)
    np.testing.assert_array_equal(built_frames(source, tmp_path), frames)


def test_depth_that_is_drawn_in_colours_stays_a_colour_camera(tmp_path, out):
    dataset, summary = convert(with_depth_video(marked).write(tmp_path / "source"), out)
    assert is_red(exported_frames(dataset)) and f"declares {KEY} as video" in said(summary)


def test_colours_in_a_depth_video_that_begins_in_grey_fail_their_episode(tmp_path, out):
    source = with_depth_video(lambda i: marked(i) if i == 9 else np.full((*SIZE, 3), 50, np.uint8))
    summary = rd.export_lerobot(source.write(tmp_path / "source"), out, run=QUICK)
    assert summary.written == 2 and f"{KEY} has colours, though it is marked as depth" in said(summary)


@pytest.mark.cases(1)
@every_version
@pytest.mark.parametrize("shape", [SIZE, (*SIZE, 1)])
def test_a_grey_camera_is_no_depth(shape, version, tmp_path, out):
    source = Foreign().add_pictures(KEY, shape, lambda i: picture_file(np.full(SIZE, 20 + 8 * i, np.uint8)))
    dataset, _ = convert(source.write(tmp_path / "source"), out / "lerobot", version)
    assert steps_shown(exported_frames(dataset)) == list(range(18)) and exported_frames(dataset).dtype == np.uint8
    assert "is_depth_map" not in json.dumps(dataset.features[KEY])
    np.testing.assert_allclose(dataset.stats[KEY]["min"], 20 / 255)
    assert steps_shown(built_frames(tmp_path / "source", tmp_path)) == list(range(18))
    rd.export_video(tmp_path / "source", out / "video", run=QUICK)
    assert len(list(out.glob("video/*/*other*.mp4"))) == 3


def marked(i, channels=3):
    pixels = np.full((*SIZE, channels), 20 + 8 * i, np.uint8)
    pixels[:16, :16, :3] = (255, 0, 0)
    return pixels


def test_alpha_stays_in_pictures_and_is_told_to_be_left_out_of_video(tmp_path, out):
    source = Foreign().add_pictures(KEY, (*SIZE, 4), lambda i: picture_file(marked(i, 4))).write(tmp_path / "source")
    expected = np.array([marked(i, 4) for i in range(18)])
    np.testing.assert_array_equal(exported_frames(convert(source, out / "images", images=True)[0]), expected)
    np.testing.assert_array_equal(built_frames(source, tmp_path), expected)
    dataset, summary = convert(source, out / "video")
    assert psnr(exported_frames(dataset), expected[..., :3]) > 30 and "alpha channel left out" in said(summary)


def turned(i):
    exif = Image.Exif()
    exif[0x0112] = 6  # shown after a quarter turn clockwise
    return picture_file(np.rot90(marked(i)), "JPEG", exif=exif, quality=95)


@pytest.mark.cases(2)
@pytest.mark.parametrize(
    "file",
    [
        lambda i: picture_file(marked(i), "JPEG", "L"),
        lambda i: picture_file(marked(i), "PNG", "P"),
        lambda i: picture_file(marked(i), "JPEG", "CMYK", quality=95),
        lambda i: picture_file(marked(i), "PNG" if i % 2 else "JPEG", quality=95),
        turned,
    ],
    ids=["grey", "palette", "CMYK", "mixed", "turned"],
)
def test_files_that_lerobot_would_load_in_another_shape_are_not_passed_on(file, tmp_path, out):
    source = Foreign().add_pictures(KEY, (*SIZE, 3), file).write(tmp_path / "source")
    dataset, _ = convert(source, out, images=True)
    frames = exported_frames(dataset)
    assert dataset.features[KEY]["shape"] == [*SIZE, 3] and frames.shape == (18, *SIZE, 3)
    assert steps_shown(frames[:, 20:]) == list(range(18))
    assert is_red(frames) or (frames == frames[..., :1]).all()


@pytest.mark.cases(1)
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_a_camera_stored_as_a_tensor(order, tmp_path, out):
    frames = np.array([marked(i)[:20, :24] for i in range(18)])
    feature, kind = {"dtype": "uint8", "shape": [frames[0].shape[axis] for axis in order]}, pa.uint8()
    source = Foreign().add(
        KEY, feature, lambda i: frames[i].transpose(order).tolist(), pa.list_(pa.list_(pa.list_(kind)))
    )
    dataset, _ = convert(source.write(tmp_path / "source"), out, images=True)
    found = dataset.column(KEY) if dataset.features[KEY]["dtype"] == "uint8" else exported_frames(dataset)
    np.testing.assert_array_equal(found, frames)
    np.testing.assert_array_equal(built_frames(tmp_path / "source", tmp_path), frames)


def test_an_update_sees_a_changed_picture_of_which_a_cell_holds_only_the_path(tmp_path, out):
    def write_picture(step, level):
        Image.new("RGB", SIZE[::-1], (level,) * 3).save(tmp_path / f"source/images/{step}.png")

    feature = {"dtype": "image", "shape": [*SIZE, 3], "names": ["height", "width", "channels"]}
    kind = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    source = Foreign().add(KEY, feature, lambda i: {"bytes": None, "path": f"images/{i}.png"}, kind)
    folder = source.write(tmp_path / "source")
    (folder / "images").mkdir()
    for step in range(18):
        write_picture(step, 10)
    convert(folder, out)
    assert convert(folder, out)[1].written == 0
    write_picture(7, 200)
    levels = exported_frames(convert(folder, out)[0]).mean(axis=(1, 2, 3))
    assert np.flatnonzero(levels > 100).tolist() == [7]
