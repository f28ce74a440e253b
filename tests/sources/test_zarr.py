import json
import pickle
import re
import shutil
import zipfile
from collections import Counter

import numpy as np
import pytest
from imagecodecs.numcodecs import Jpeg2k, Jpegxl, register_codecs

import robo_datasets as rd
from robo_datasets.sources.series.zarr import files, source
from tests.support.folders import write_video
from tests.support.foreign_lerobot import said
from tests.support.hdf5_layouts import frames, ramp, robomimic, write_demos
from tests.support.helpers import QUICK, is_red, load, psnr
from tests.support.replay_buffers import pusht, write


def joined(data, key):
    return np.concatenate([np.asarray(episode[key]) for episode in data])


@pytest.mark.cases(1)
@pytest.mark.parametrize(("name", "version"), [("a.zarr", 2), ("a.zarr.zip", 2), ("plain", 2), ("a.zip", 3), ("b", 3)])
def test_episodes_are_the_ranges_of_the_arrays(name, version, tmp_path):
    stored = pusht(15)
    path = write(tmp_path / name, stored, [3, 9, 3], version=version)
    for given in (path, tmp_path):
        data = rd.open_dataset(given)
        assert [(one.id, len(one)) for one in data] == [(f"{name}/episode_{n}", k) for n, k in enumerate([3, 9, 3])]
        for key, found in (("state", "observation/state"), ("action", "action"), ("img", "observation/img")):
            np.testing.assert_array_equal(joined(data, found), stored[key])
    report = rd.inspect(path, run=QUICK)
    assert (report.format, report.fps) == ("zarr, pusht", 10)


def test_a_buffer_in_a_folder_of_a_zip_and_beside_another_archive(tmp_path):
    write(tmp_path / "pusht/replay.zarr", pusht(6), [6])
    shutil.make_archive(tmp_path / "in/pusht", "zip", tmp_path, "pusht")
    with zipfile.ZipFile(tmp_path / "in/notes.zip", "w") as other:
        other.writestr("notes.txt", "")
    assert [one.id for one in rd.open_dataset(tmp_path / "in")] == ["pusht.zip/episode_0"]


def test_each_chunk_is_decoded_once(monkeypatch, tmp_path):
    data, reads = rd.open_dataset(write(tmp_path / "a.zarr", pusht(30), [5] * 6, rows=8)), Counter()
    read = files.LooseFiles.read
    monkeypatch.setattr(files.LooseFiles, "read", lambda self, name: reads.update([name]) or read(self, name))
    for episode in data:
        np.asarray(episode["observation/img"])
    chunks = {name: count for name, count in reads.items() if re.fullmatch(r"data/\w+/[0-9.]+", name)}
    assert len(chunks) == 3 * 4 and set(chunks.values()) == {1}


def test_a_buffer_that_was_written_again_is_read_again(tmp_path):
    for seed in (1, 2):
        data = rd.open_dataset(write(tmp_path / "a.zarr", pusht(4, seed), [4]))
        assert joined(data, "observation/state")[0, 0] == seed


@pytest.mark.cases(1)
@pytest.mark.parametrize("codec", [Jpegxl(level=99, numthreads=1), Jpeg2k(level=50)])
def test_umi(codec, tmp_path):
    register_codecs([codec.codec_id], verbose=False)
    stored = {"camera0_rgb": frames(9), "robot0_demo_start_pose": ramp(9, 6)}
    stored |= {
        "robot0_eef_pos": ramp(9, 3),
        "robot0_eef_rot_axis_angle": ramp(9, 3, 3),
        "robot0_gripper_width": ramp(9, 1, 6),
    }
    path = write(tmp_path / "dataset.zarr.zip", stored, [4, 5], codecs={"camera0_rgb": codec})
    summary = rd.build(path, data_dir=tmp_path / "tfds", options=rd.BuildOptions(name="umi"), run=QUICK)
    second = max(load(summary.folder), key=lambda episode: len(episode["steps/action"]))
    np.testing.assert_array_equal(second["steps/observation/state"], ramp(9, 7)[4:8])
    np.testing.assert_array_equal(second["steps/action"], ramp(9, 7)[5:9])
    assert psnr(second["steps/observation/camera0_rgb"], frames(9)[4:8]) > 35 and summary.fps == 59.94


def write_levels(path, levels):
    write_video(path, [np.full((32, 32, 3), level, np.uint8) for level in levels], fps=30, crf=10)


def test_a_real_robots_videos_are_read_by_time(tmp_path, out):
    times = 1.7e9 + np.concatenate([np.arange(4), 50 + np.arange(5), 99 + np.arange(13)]) / 10
    stored = {"timestamp": times, "action": ramp(22, 6), "robot_eef_pose": ramp(22, 6, 1)}
    write(tmp_path / "in/replay_buffer.zarr", stored, [4, 5, 13])
    for episode, count in enumerate([12, 14, 6]):
        write_levels(tmp_path / f"in/videos/{episode}/1.mp4", 10 * np.arange(count) + 5 * episode)
    summary = rd.export_lerobot(tmp_path / "in", out, run=QUICK)
    assert summary.fps == 10 and [one.source for one in summary.failed] == ["replay_buffer.zarr"]
    assert "has 6 frames, which end 11 steps before the episode does" in summary.failed[0].reason
    levels = joined(rd.open_dataset(out), "observation/camera_1").mean((1, 2, 3))
    np.testing.assert_allclose(levels, [0, 30, 60, 90, 5, 35, 65, 95, 125], atol=3)
    write_levels(tmp_path / "in/videos/2/1.mp4", range(39))
    summary = rd.export_lerobot(tmp_path / "in", out, run=QUICK)
    assert not summary.failed and "ends early" not in said(summary)


def real_robot(folder, steps):
    stored = {"timestamp": 1.7e9 + np.arange(steps) / 10, "action": ramp(steps, 6), "robot_eef_pose": ramp(steps, 6, 1)}
    return write(folder / "replay_buffer.zarr", stored, [steps])


@pytest.mark.parametrize("padded", [1, 10])
def test_a_short_video_repeats_its_last_frame_for_up_to_ten_steps(padded, tmp_path):
    real_robot(tmp_path, 3 + padded)
    write_levels(tmp_path / "videos/0/0.mp4", 20 * np.arange(8))
    (episode,) = rd.open_dataset(tmp_path)
    levels = np.asarray(episode["observation/camera_0"]).mean((1, 2, 3))
    np.testing.assert_allclose(levels, [0, 60, 120] + [140] * padded, atol=3)
    assert "camera_0: the video ends early, so the last steps repeat its last frame" in episode.warnings


@pytest.mark.parametrize("name", ["0a1b2c3d4e5f60718293a4b5c6d7e8f9.zarr.zip", "640x480.zarr.zip"])
def test_a_training_cache_beside_its_recording_is_named_and_passed_over(name, tmp_path, out):
    recording = real_robot(tmp_path / "in/day", 6)
    cache = write(recording.with_name(name), {"action": ramp(6, 2), "robot_eef_pose": ramp(6, 2)}, [2, 2, 2])
    summary = rd.export_lerobot(tmp_path / "in", out, run=QUICK)
    assert (summary.written, summary.failed, summary.fps) == (1, [], 10) and f"{name} is not part" in said(summary)
    np.testing.assert_array_equal(joined(rd.open_dataset(out), "action"), ramp(6, 6))
    assert len(list(rd.open_dataset(cache))) == 3
    shutil.rmtree(recording)
    assert len(list(rd.open_dataset(tmp_path / "in"))) == 3


def test_the_training_cache_of_an_hdf5_file_does_not_make_its_folder_ambiguous(tmp_path, out):
    write_demos(tmp_path / "in/image.hdf5", [robomimic()])
    write(tmp_path / "in/image.hdf5.zarr.zip", pusht(6), [3, 3])
    summary = rd.export_lerobot(tmp_path / "in", out, run=QUICK)
    assert summary.written == 1 and "image.hdf5.zarr.zip is not part" in said(summary)


def test_another_buffer_beside_a_real_robots_is_no_cache(tmp_path):
    real_robot(tmp_path, 6)
    shutil.make_archive(tmp_path / "monday.zarr", "zip", real_robot(tmp_path / ".elsewhere", 4))
    assert [len(one) for one in rd.open_dataset(tmp_path)] == [4, 6]


def test_another_layout_needs_a_profile(tmp_path, out):
    stored = {"obs/joints": ramp(6, 3), "target": ramp(6, 3, 1), "rgb": frames(6), "task": np.array(["Pour"] * 6)}
    path = write(tmp_path / "a.zarr", stored, [6])
    with pytest.raises(rd.ConversionError, match=r"obs/joints \(3 float32\).*--save-profile"):
        rd.export_lerobot(path, out, run=QUICK)
    (episode,) = rd.open_dataset(path, inputs=rd.InputOptions(profile={"state": "s.obs.joints", "action": "s.target"}))
    assert (
        episode.task == "Pour"
        and episode["action"][0].tolist() == [1, 2, 3]
        and is_red(np.asarray(episode["observation/rgb"]))
    )


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda chunk: chunk.unlink(), "data/img/2.0.0.0 is missing"),
        (lambda chunk: chunk.write_bytes(b"x" * 99), "is damaged"),
    ],
)
def test_a_lost_chunk_costs_its_episodes_and_is_never_black(damage, cause, tmp_path, out):
    damage(write(tmp_path / "a.zarr", pusht(16), [8, 4, 4]) / "data/img/2.0.0.0")
    summary = rd.export_lerobot(tmp_path / "a.zarr", out, run=QUICK)
    (failure,) = summary.failed
    assert summary.written == 2 and cause in failure.reason and "episode_1" in failure.reason


def test_a_flag_without_its_chunk_is_the_fill_value_with_a_warning(tmp_path):
    (write(tmp_path / "a.zarr", pusht(8), [8]) / "data/n_contacts/1.0").unlink()
    (episode,) = rd.open_dataset(tmp_path, inputs=rd.InputOptions(profile={"state": "s.n_contacts", "action": "a"}))
    assert episode["observation/state"].ravel().tolist() == [1] * 4 + [0] * 4
    assert any("n_contacts lacks a chunk" in one for one in episode.warnings)


def test_rows_that_no_episode_has(tmp_path):
    (episode,) = rd.open_dataset(write(tmp_path / "crashed.zarr", pusht(9), [6]))
    assert len(episode) == 6 and "rows after the last episode's end left out" in episode.warnings
    faster = rd.open_dataset(write(tmp_path / "faster.zarr", pusht(6) | {"img": frames(18)}, [6]))
    assert faster.source.describe().left_out["img"] == "it has 18 rows, where the episodes have 6 steps"


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: write(path, pusht(6), [6, -2]), "expected whole numbers that rise"),
        (lambda path: [file.unlink() for file in list(path.rglob(".z*"))], "copied without its hidden files"),
        (lambda path: (path / "meta/episode_ends/0").unlink(), "meta/episode_ends is damaged"),
    ],
)
def test_a_broken_buffer_costs_only_itself(damage, cause, tmp_path, out):
    write(tmp_path / "in/good.zarr", pusht(6), [6])
    damage(write(tmp_path / "in/bad.zarr", pusht(6, 1), [6]))
    summary = rd.export_tfrecord(tmp_path / "in", out, run=QUICK)
    assert summary.written == 1 and [one.source for one in summary.failed] == ["bad.zarr"]
    assert cause in summary.failed[0].reason


def describe(array, **changes):
    (array / ".zarray").write_text(json.dumps(json.loads((array / ".zarray").read_text()) | changes))


class Opens:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


@pytest.mark.parametrize(
    "changes", [{"compressor": {"id": "pickle"}}, {"compressor": None, "filters": [{"id": "pickle"}]}]
)
def test_a_codec_runs_nothing(changes, tmp_path):
    describe(array := write(tmp_path / "a.zarr", pusht(4), [4]) / "data/action", **changes)
    (array / "0.0").write_bytes(pickle.dumps(Opens(tmp_path / "ran")))
    with pytest.raises(rd.ConversionError, match="action needs the codec 'pickle'"):
        rd.open_dataset(tmp_path, inputs=rd.InputOptions(profile={"state": "s.state", "action": "a"}))
    assert not (tmp_path / "ran").exists()


def test_a_huge_chunk_is_refused_unread(tmp_path):
    describe(write(tmp_path / "a.zarr", pusht(4), [4]) / "data/img", chunks=[10**6, 32, 48, 3])
    assert "the limit is" in rd.open_dataset(tmp_path).source.describe().left_out["img"]


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    write(tmp_path / "a.zarr", pusht(4), [4])
    monkeypatch.setattr(source, "find_spec", lambda _: None)
    with pytest.raises(rd.ConversionError, match=re.escape("pip install '.[zarr]'")):
        rd.open_dataset(tmp_path)
