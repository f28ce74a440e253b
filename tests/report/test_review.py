"""`review` as a job. `tests/interop/test_review_page.py` uses its page in a browser."""

import base64
import json
import shlex

import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import agilex_episode, write_hdf5
from robo_datasets.cli import main
from tests.support.demonstrations import HIGH, LEFT, QPOS, RIGHT, demonstration, write
from tests.support.helpers import (
    APPEND,
    DUMMY,
    PRUNE,
    QUICK,
    LeRobot,
    counts,
    files,
    picture,
    psnr,
    record,
    reviewed,
    video_frames,
)
from tests.support.recordings import HOSTILE, write_troubled


def details_of(out, row):
    return json.loads((out / f"{row['stem']}.js").read_text().removeprefix("details = ").removesuffix(";\n"))


def test_an_episode_is_shown_whole_in_true_colour_with_its_trim(tmp_path, out):
    write(tmp_path / "raw/take.hdf5", content := demonstration(0))
    assert main(["review", str(tmp_path / "raw"), str(out), "--workers", "1"]) == 0
    (row,) = reviewed(out)["rows"]
    steps, ((first, last),) = len(content[QPOS]), row["kept"]
    assert (row["path"], row["captions"], row["steps"], last) == ("take.hdf5", ["Stack the cups."], steps, steps - 1)
    assert row["length"] == steps - first == rd.inspect(tmp_path / "raw", run=QUICK).kept_steps < steps

    side_by_side = np.concatenate([content[key] for key in (HIGH, LEFT, RIGHT)], axis=2)
    frames = video_frames(out / f"{row['stem']}.mp4")
    assert frames.shape == side_by_side.shape and psnr(frames, side_by_side) > 27
    assert psnr(frames[1:], side_by_side[1:]) > psnr(frames[1:], side_by_side[:-1]) + 1
    assert psnr(picture((out / f"{row['stem']}.jpg").read_bytes()), np.hstack(content[HIGH][[first, last]])) > 27

    details = details_of(out, row)
    assert [tile[0] for tile in details["tiles"]] == ["cam_high", "cam_left_wrist", "cam_right_wrist"]
    plotted = np.frombuffer(base64.b64decode(details["state"]["values"]), "<f4").reshape(14, -1)
    np.testing.assert_array_equal(plotted.T, content[QPOS])
    assert len(set(details["state"]["axes"])) == 14 and "gripper" in details["state"]["axes"][6]


def test_broken_and_still_episodes_have_rows_too(tmp_path, out):
    raw = write_troubled(tmp_path / "raw")
    (raw / "cut.hdf5").write_bytes((raw / "a_sound.hdf5").read_bytes()[:3000])
    summary = rd.review(raw, out, run=QUICK)
    assert [one.source for one in summary.failed] == ["cut.hdf5", "nan.hdf5"]
    rows = {row["path"]: row for row in reviewed(out)["rows"]}
    assert {path: [one["kind"] for one in row["findings"]] for path, row in rows.items()} == {
        "a_sound.hdf5": [],
        "black.hdf5": ["black"],
        "copy.hdf5": ["duplicate"],
        "cut.hdf5": ["fails"],
        "frozen.hdf5": ["frozen"],
        "mute.hdf5": ["no caption"],
        "nan.hdf5": ["fails"],
        "still.hdf5": ["still"],
    }
    assert [path for path, row in rows.items() if not row["stem"]] == ["cut.hdf5", "nan.hdf5"]
    assert rows["still.hdf5"]["kept"] == []


def test_a_second_run_reads_only_what_is_new_and_judges_all_again(tmp_path, out):
    raw = record(tmp_path / "raw", 1, 2)
    assert counts(rd.review(raw, out, run=QUICK)) == (2, 0, 0, 0)
    record(raw, 1, name="again.hdf5")
    assert counts(rd.review(raw, out, run=QUICK)) == (1, 2, 0, 0)
    assert sorted(len(row["findings"]) for row in reviewed(out)["rows"]) == [0, 0, 1]
    (raw / "again.hdf5").unlink()
    rd.review(raw, out, run=PRUNE)
    rd.review(raw, tmp_path / "fresh", run=QUICK)
    assert files(out) == files(tmp_path / "fresh")
    with pytest.raises(rd.ConversionError, match="takes no --append"):
        rd.review(raw, out, run=APPEND)


@pytest.mark.parametrize("folders", [["bridge"], ["droid"], ["agilex", "agilex"]])
def test_other_inputs_and_the_command_that_is_shown(folders, raw, out, monkeypatch):
    monkeypatch.chdir(raw)
    if len(folders) > 1:
        folders = [folders[0], record(raw / "more", 7).name]
    assert main(["review", *folders, str(out), "--workers", "1"]) == 0
    review = reviewed(out)
    for row in review["rows"]:
        assert len(video_frames(out / f"{row['stem']}.mp4")) == row["steps"]
    monkeypatch.chdir(out.parent)
    assert main([*shlex.split(review["saving"]["command"])[1:], "--workers", "1"]) == 0
    exported = [row["source_path"] for row in LeRobot(out.parent / "OUT").episodes]
    assert len(exported) >= 3 and set(exported) <= {row["path"] for row in review["rows"]}


def test_an_input_without_cameras_keeps_its_plots(out):
    def blind(episode):
        return episode.replace(dict.fromkeys(episode.cameras))

    rd.review(rd.open_dataset(DUMMY / "agilex").map(blind), out, run=QUICK)
    review = reviewed(out)
    details = details_of(out, review["rows"][0])
    assert details["tiles"] == [] and len(details["action"]["axes"]) == 14
    assert review["saving"]["is_python"]


def test_captions_and_paths_stay_text(tmp_path, out):
    folder, caption = tmp_path / "my $(files); <u>", f"</script>{HOSTILE}"
    write_hdf5(folder / "<b>.hdf5", agilex_episode(0) | {"instruction": caption})
    assert main(["review", str(folder), str(out), "--workers", "1"]) == 0
    review, page = reviewed(out), (out / "index.html").read_text()
    assert (review["rows"][0]["path"], review["rows"][0]["captions"]) == ("<b>.hdf5", [caption])
    assert shlex.split(review["saving"]["command"])[3] == str(folder)
    assert not any(markup in page for markup in ("<img src=x", "<b>", "<u>"))
