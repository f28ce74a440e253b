"""`inspect`, in the terminal and as data. `tests/interop/test_page.py` opens its page in a browser."""

import html
import json
import re
import shlex

import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import agilex_episode, write_hdf5
from robo_datasets.cli import main
from robo_datasets.report import examination
from tests.support import arms
from tests.support.helpers import DUMMY, EXPORTS, QUICK, files, record
from tests.support.recordings import HOSTILE, write_troubled


def test_each_kind_of_trouble_is_pointed_out_and_can_be_excluded(tmp_path, out):
    report = rd.inspect(write_troubled(tmp_path / "raw"), save_suspects=tmp_path / "suspects.txt", run=QUICK)
    assert list(map(str, report.problems)) == [
        "nan.hdf5: action holds NaN at step 5; expected finite numbers",
        "black.hdf5: cam_high: black: its frames show nothing",
        "copy.hdf5: duplicate of a_sound.hdf5 (#0)",
        "frozen.hdf5: cam_left_wrist: frozen: its image never changes",
        "mute.hdf5: language_instruction: no caption",
        "still.hdf5: qpos: still: the arm never moves",
        "base_action: constant: dimensions [0, 1] never change, so their standard deviation is 0",
    ]
    assert (report.episodes, report.steps, report.kept_steps, report.seconds) == (7, 98, 55, 3.9)
    assert report.filtered == {"still.hdf5": "no motion"} and list(report.failed) == ["nan.hdf5"]
    assert main([*shlex.split(report.next_command)[1:], "--data-dir", str(out), "--workers", "1"]) == 0
    assert rd.inspect("agilex_rdt", data_dir=out, run=QUICK).episodes == 1


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        ("agilex", ("agilex", 4, 51, 36, ["cam_high", "cam_left_wrist", "cam_right_wrist"])),
        ("bridge", ("bridge", 5, 30, 30, ["images0"])),
        ("droid", ("droid rlds", 5, 45, 33, ["exterior_image_1_left", "exterior_image_2_left", "wrist_image_left"])),
    ],
)
def test_raw_folders_and_their_estimates(folder, expected, out):
    report = rd.inspect(DUMMY / folder, run=QUICK)
    assert (report.format, report.episodes, report.steps, report.kept_steps, list(report.cameras)) == expected
    for name, suffixes in (("tfrecord", ".tfrecord"), ("video", ".mp4"), ("lerobot", ("mp4", "parquet"))):
        EXPORTS[name](DUMMY / folder, out / name, run=QUICK)
        size = sum(
            len(data) for path, data in files(out / name).items() if path.endswith(suffixes) and "meta/" not in path
        )
        assert 0.6 < report.estimates[name]["bytes"] / size < 1.6


@pytest.mark.parametrize(
    ("export", "kind"), [("tfrecord", "tfrecord export"), ("video", "video export"), ("lerobot", "lerobot v3.0")]
)
def test_our_exports(export, kind, out):
    EXPORTS[export](DUMMY / "agilex", out, run=QUICK)
    report = rd.inspect(out, run=QUICK)
    assert (report.format, report.episodes, report.steps, report.problems) == (kind, 3, 36, [])
    assert report.cameras["cam_high"] == [48, 64, 3] and report.tasks["Roll ball 0 to the right."] == 1


@pytest.mark.extended
@pytest.mark.usefixtures("in_threads")
def test_all_numbers_are_read_and_the_sample_of_pictures_is_stated(tmp_path, capsys):
    for seed in range(100):
        write_hdf5(tmp_path / f"raw/{seed}.hdf5", agilex_episode(seed, 6, (16, 16)))
    assert main(["inspect", str(tmp_path / "raw")]) == 0
    checked = "the arrays of 100 episodes, and up to 32 frames per camera of 64 of them; --all reads everything"
    assert f"Episodes  100\nSteps     600, 24 s at 25 fps\nChecked   {checked}\n" in capsys.readouterr().out
    assert main(["inspect", str(tmp_path / "raw"), "--all", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [report[key] for key in ("sampled", "pictures_read", "steps", "format")] == [False, 100, 600, "agilex"]


def test_a_sampled_build_has_the_exact_steps_of_its_metadata(tmp_path, out, monkeypatch):
    rd.build("agilex", record(tmp_path / "raw", *range(12)), data_dir=out, run=QUICK)
    monkeypatch.setattr(examination, "_SAMPLE_BYTES", 1)
    monkeypatch.setattr(examination, "_SAMPLE_EPISODES", 1)
    report = rd.inspect("agilex_rdt", data_dir=out, run=QUICK)
    assert (report.episodes, report.episodes_read, report.steps) == (12, 1, sum(range(3, 15)))
    assert report.sampled and "steps" not in report.estimated


def test_no_command_is_proposed_where_none_would_work(tmp_path):
    record(tmp_path / "raw", 1, 2, action=np.full((3, 14), np.nan, np.float32))
    report = rd.inspect(tmp_path / "raw", run=QUICK)
    assert (len(report.failed), report.next_command) == (2, "")


def test_captions_and_paths_stay_text(tmp_path, capsys):
    folder = tmp_path / "my $(files); x"
    write_hdf5(folder / "<b>.hdf5", agilex_episode(0) | {"instruction": HOSTILE})
    assert main(["inspect", str(folder), "--html", str(tmp_path / "page.html"), "--workers", "1"]) == 0
    printed, page = capsys.readouterr().out, (tmp_path / "page.html").read_text()
    assert "\x1b" not in printed and "\\x1b[2J" in printed
    assert shlex.split(printed.splitlines()[-1])[1:] == ["robo-datasets", "build", "agilex", str(folder)]
    assert "<img src=x" not in page and "<b>" not in page and "{{ 7*7 }}" in page


STATE = [{"kind": "position"}, {"kind": "rotation", "form": "xyzw"}]
ACTION = [{"kind": "position", "mode": "delta"}, {"kind": "rotation", "form": "rotvec", "mode": "delta"}]


def declared(folder, state, action):
    """The arguments that inspect an arm's recordings, with these spaces for the true ones."""
    for seed in range(3):
        recorded = dict(zip(("state", "action"), arms.written(arms.run(seed), STATE, ACTION), strict=True))
        write_hdf5(folder / f"raw/{seed}.hdf5", recorded)
    profile = {"state": "s.state", "action": "s.action", "fps": arms.FPS, "state_space": state, "action_space": action}
    (folder / "profile.json").write_text(json.dumps(profile))
    return ["inspect", str(folder / "raw"), "--profile", str(folder / "profile.json"), "--workers", "1"]


@pytest.mark.usefixtures("in_threads")
def test_the_space_and_its_fault_are_in_the_text_the_json_and_the_page(tmp_path, capsys):
    arguments = declared(tmp_path, STATE, [ACTION[0] | {"mode": "hand_delta"}, ACTION[1]])
    assert main([*arguments, "--html", str(tmp_path / "page.html")]) == 0
    text = capsys.readouterr().out
    assert main([*arguments, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    page = html.unescape(re.sub("<[^>]+>", "", (tmp_path / "page.html").read_text()))
    words = report["spaces"]["action_space"][0]
    fault = report["problems"][0]["message"]
    assert words == "[0:3] position, as a delta in the end-effector frame, in metres" and '"mode": "delta"' in fault
    assert all(one in shown for one in (words, fault, "20 (given)") for shown in (text, page))


@pytest.mark.usefixtures("in_threads")
@pytest.mark.cases(1)
@pytest.mark.parametrize(("form", "faults"), [("xyzw", 0), ("wxyz", 1)])
def test_a_conversion_neither_hides_a_wrong_declaration_nor_makes_one(tmp_path, capsys, form, faults):
    arguments = declared(tmp_path, [STATE[0], STATE[1] | {"form": form}], ACTION)
    assert main([*arguments, "--to-actions", "absolute", "--to-rotation", "6d_rows"]) == 0
    text = capsys.readouterr().out
    assert text.count("wrong ") == text.count('"form": "xyzw" in component 2 of state_space') == faults
    assert text.count("[3:9] rotation, in the first two rows of its matrix") == 2
