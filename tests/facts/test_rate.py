"""The frame rate is given, stated, or a known recorder's. Otherwise an output that needs it asks."""

import json

import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import agilex_episode, film, jpeg
from tests.support import hdf5_layouts
from tests.support.edits import counting, dataset, run_command
from tests.support.helpers import QUICK, LeRobot, index, is_red, load, run
from tests.support.plain_files import fact, plain

RAW, JPEGS = film(0, 0, 10, (48, 64)), np.array([jpeg(frame[..., ::-1]) for frame in film(0, 0, 10, (48, 64))])
JOINTS = hdf5_layouts.ramp(10, 14).astype("f4")
ALOHA = {"observations/effort": JOINTS}
ON_WHEELS = ALOHA | {"base_action": JOINTS[:, :2]}
LENGTHS = {"compress_len": np.float32([list(map(len, JPEGS))])}
# The attributes, the further series and the frames that each recorder writes.
RECORDERS = {
    "act": ({"sim": True}, {}, RAW, 50, "aloha_sim"),
    "aloha": ({"sim": False}, ALOHA, RAW, 50, "aloha"),
    "mobile": ({"sim": False, "compress": True}, ON_WHEELS | LENGTHS, JPEGS, 50, "mobile_aloha"),
    "cobot": ({"sim": False, "compress": False}, ON_WHEELS, RAW, 30, "agilex"),
    "rdt": ({}, ON_WHEELS | {"instruction": "Pour"}, JPEGS, 25, "agilex"),
}


def recorded_by(name, folder, attributes=None, **further):
    own, series, frames, *_ = RECORDERS[name]
    content = {"action": JOINTS, "observations/qpos": JOINTS, "observations/qvel": JOINTS}
    content |= series | further | {"observations/images/cam_high": frames}
    return hdf5_layouts.write(folder / "episode_0.hdf5", content, {"/": own | (attributes or {})}).parent


@pytest.mark.cases(2)
@pytest.mark.parametrize("name", RECORDERS)
def test_alohas_family_is_told_by_content(name, tmp_path, out):
    source, (fps, robot) = recorded_by(name, tmp_path / "raw"), RECORDERS[name][3:]
    run("lerobot", source, out)
    result = LeRobot(out)
    assert (result.info["fps"], result.info["robot_type"]) == (fps, robot)
    assert is_red(result.frames("observation.images.cam_high", 0))
    assert fact(source, "fps") == (fps, "recorder")


@pytest.mark.parametrize(
    ("attributes", "further"), [({"fps": 15}, {}), (None, {"timestamps": 1.7e9 + np.arange(10) / 15})]
)
def test_a_files_own_rate_or_times_outrank_its_recorders(attributes, further, tmp_path, out):
    source = recorded_by("cobot", tmp_path / "raw", attributes, **further)
    assert fact(source, "fps") == (15, "stated") and fact(source, "fps", fps=20) == (20, "given")
    run("video", source, out)
    assert {row["fps"] for row in index(out)} == {15}


def test_a_further_series_of_an_agilex_file_reaches_a_build_and_a_profile(tmp_path, out):
    pose = hdf5_layouts.ramp(6, 7, 500).astype("f4")
    hdf5_layouts.write(tmp_path / "raw/episode_0.hdf5", agilex_episode(0, 6) | {"observations/ee_pose": pose})
    (episode,) = load(run("build", tmp_path / "raw", tmp_path / "built").folder)
    assert episode["steps/observation/ee_pose"].tolist() == pose[-3:].tolist()
    (tmp_path / "profile.json").write_text(json.dumps({"state": "o.ee_pose"}))
    run("lerobot", tmp_path / "raw", out, profile=str(tmp_path / "profile.json"))
    assert LeRobot(out).column("observation.state").tolist() == pose[-3:].tolist()


@pytest.mark.parametrize(
    ("name", "times", "expected"),
    [
        ("time", np.arange(12) / 20, 20),
        ("timestamp", 1.7e9 + np.arange(12) / 30 + np.tile([0, 0.002], 6), 30),
        ("stamp", 1_700_000_000_000_000_000 + np.arange(12) * 10**8, 10),
        ("time_ms", np.arange(12) * 40, 25),
        ("time", np.r_[0:6, 60:66] / 10, 10),
        ("t", np.arange(12), None),  # steps, perhaps
        ("time", np.arange(12) * 33, None),  # in what unit?
        ("time", np.zeros(12), None),
    ],
)
def test_time_stamps_state_a_rate_where_their_unit_is_beyond_doubt(name, times, expected, tmp_path):
    assert fact(plain(tmp_path / "a.h5", fps=None, **{name: times}), "fps")[0] == expected


@pytest.mark.cases(3)
@pytest.mark.parametrize("stated", [None, np.inf, np.nan, 1e9, 0, -30])
@pytest.mark.parametrize("output", ["lerobot", "video"])
def test_an_unknown_or_absurd_rate_is_asked_for_before_anything_is_written(output, stated, tmp_path, out, capsys):
    source = plain(tmp_path / "a.h5", fps=stated, **{"images/top": film(0, 0, 12, (16, 16))})
    status, printed = run_command(capsys, "export", output, source, out)
    assert status == 2 and "pass --fps" in printed["error"] and str(source) in printed["error"] and not out.exists()
    assert run_command(capsys, "export", output, source, out, "--fps", 12)[1]["fps"] == 12


@pytest.mark.usefixtures("in_threads")
def test_what_needs_no_rate_asks_for_none_and_passes_on_that_it_is_unknown(tmp_path, out, capsys):
    source = plain(tmp_path / "a.h5", fps=None, **{"images/top": film(0, 0, 12, (16, 16))})
    assert run_command(capsys, "inspect", source)[1]["facts"]["fps"] == {"value": None, "origin": None}
    assert run("tfrecord", source, out).written == rd.review(source, tmp_path / "review", run=QUICK).written == 1
    built = run("build", rd.open_dataset(source), tmp_path / "built").folder
    assert fact(built, "fps") == (None, None)
    with pytest.raises(rd.ConversionError, match="pass --fps"):
        run("lerobot", built, tmp_path / "lerobot")
    with pytest.raises(rd.ConversionError, match="--fps"):
        run("tfrecord", source, tmp_path / "resampled", resample=5)


@pytest.mark.cases(1)
@pytest.mark.parametrize("job", ["build", "lerobot"])
def test_an_output_stores_the_facts_and_its_reader_takes_them_back(job, tmp_path, out):
    folder = run(job, recorded_by("mobile", tmp_path / "raw"), out).folder
    assert [fact(folder, name)[0] for name in ("fps", "actions", "robot")] == [50, "absolute", "mobile_aloha"]
    run("lerobot", folder, tmp_path / "again")
    assert is_red(LeRobot(tmp_path / "again").frames("observation.images.cam_high", 0))


@pytest.mark.parametrize(("fps", "written"), [(30.0, "30"), (16.67, "16.67")])
def test_a_whole_rate_is_written_as_lerobot_needs_it_and_another_stays_true(fps, written, out):
    run("lerobot", dataset(counting(4), fps=fps), out)
    assert repr(LeRobot(out).info["fps"]) == written
