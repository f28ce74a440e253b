"""`--drop-episodes` and `--cut`, and what a cut makes of an episode."""

import json
import re

import h5py
import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import droid_episode
from tests.droid_video.test_rules import ranges_key
from tests.support.edits import counting, dataset, run_command
from tests.support.foreign_lerobot import STATE, Foreign
from tests.support.hdf5_layouts import OWN_PROFILE, own_layout, write
from tests.support.helpers import DUMMY, JOBS, QUICK, LeRobot, counts, load, run
from tests.support.reels import Reel, reels_in, write_reel, write_reels
from tests.transforms.test_cut import ENDS, flagged, opened, rows

pytestmark = pytest.mark.grid("job")


def steps(data):
    return [(one.id, one["step"].tolist()) for one in data]


def counted(**inputs):
    return dataset(counting(4), counting(5), counting(6), **inputs)


@pytest.mark.parametrize("job", JOBS)
def test_every_output_drops_and_cuts_and_then_verifies(job, tmp_path, out):
    raw = write_reels(tmp_path / "raw", *range(6))
    summary = run(job, raw, out, drop_episodes="1,3-4", cut=["2=:6,6:", "5=3:"])
    assert reels_in(job, out) == [Reel(0), Reel(2, 0, 6), Reel(2, 6), Reel(5, 3)]
    assert summary.filtered == {"dropped by hand": 3} and not summary.failed
    assert summary.counters == {"cuts by hand": {"episodes cut out": 3, "steps left out": 3}}
    report = rd.verify(summary.folder, against=raw, run=QUICK)
    assert (report.problems, report.compared) == ([], 4)


def test_the_command_takes_the_flags_as_the_manual_writes_them(tmp_path, out, capsys):
    raw = write_reels(tmp_path / "raw", *range(4))
    flags = ["--drop-episodes", "1,3", "--cut", "2=:6,6:", "--cut", "0=-4:"]
    assert run_command(capsys, "export", "lerobot", raw, out, *flags)[0] == 0
    assert reels_in("lerobot", out) == [Reel(0, 6), Reel(2, 0, 6), Reel(2, 6)]


@pytest.mark.parametrize("typed", ["0,2", " 0, 2 ,", "0 2", ["0", "2-2"], [0, np.int64(2)], (2, "0 - 0"), "00,02"])
def test_numbers_may_be_typed_in_any_usual_way(typed):
    assert [len(one) for one in counted(drop_episodes=typed)] == [5]


@pytest.mark.parametrize("typed", ["2=:2,4:", "2 = 4 : , 0:2", ["2=4:6", "2=:2"], "2=:-4,-2:"])
def test_so_may_ranges(typed):
    assert steps(counted(cut=typed))[2:] == [("2:0-2", [0, 1]), ("2:4-6", [4, 5])]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"drop_episodes": "3"}, "--drop-episodes 3 names no episode: the numbers run from 0 to 2"),
        ({"drop_episodes": "1-999999999999"}, "--drop-episodes 999999999999 names no episode"),
        ({"drop_episodes": "2-1"}, "takes numbers and rising ranges, such as 1,3,10-12, not '2-1'"),
        ({"drop_episodes": "-1"}, "takes numbers and rising ranges"),
        ({"drop_episodes": "episode_1.hdf5"}, "--exclude takes names"),
        ({"cut": "3=:2"}, "--cut 3=:2 names no episode"),
        ({"cut": "2=1-4"}, "such as 2=20: or 2=:60,60:, not '2=1-4'"),
        ({"cut": "2="}, "such as 2=20:"),
        ({"cut": "1=:2,2=:3"}, "Repeat it for other episodes"),
        ({"cut": "2=:7"}, "--cut 2=:7: .*2 has 6 steps"),
        ({"cut": "2=6:"}, "has 6 steps"),
        ({"cut": "2=3:3"}, "has 6 steps"),
        ({"cut": "2=:0"}, "has 6 steps"),
        ({"cut": "2=-7:"}, "has 6 steps"),
        ({"cut": "2=:4,3:"}, "the ranges overlap"),
    ],
)
def test_a_wrong_value_is_refused_and_leaves_no_folder(inputs, message, out):
    with pytest.raises(rd.ConversionError, match=message):
        rd.export_lerobot(counted(**inputs), out, run=QUICK)
    assert not out.exists()


def test_a_range_of_all_steps_is_no_cut():
    assert [one.id for one in counted(cut="1=:")] == ["0", "1", "2"]


def test_a_stream_of_episodes_is_cut_too():
    inputs = rd.InputOptions(drop_episodes=[0], cut="1=2:")
    data = rd.from_episodes(iter([counting(3), counting(4)]), fps=10, inputs=inputs)
    assert [one["step"].tolist() for one in data] == [[2, 3]]


def test_steps_count_before_the_trim_and_each_range_is_then_trimmed(tmp_path, out):
    raw = write_reel(tmp_path / "raw/take.hdf5", 1, still=3).parent
    run("video", raw, out, cut="0=1:6,7:")
    assert reels_in("video", out) == [Reel(1, 3, 6), Reel(1, 7)]


def test_and_before_the_rate_is_changed():
    assert steps(counted(cut="2=1:", resample=15, actions="absolute"))[2] == ("2:1-6", [1, 3, 5])


def test_an_episode_that_is_dropped_need_not_be_readable(tmp_path, out):
    raw = write_reels(tmp_path / "raw", 0, 1, 2)
    (raw / "take_1.hdf5").write_bytes((raw / "take_1.hdf5").read_bytes()[:900])
    assert counts(run("video", raw, out, drop_episodes=1)) == (2, 0, 1, 0)
    assert counts(run("video", raw, out, cut="1=2:")) == (0, 2, 0, 1)


def test_a_nan_can_be_cut_away(tmp_path, out):
    path = write_reel(tmp_path / "raw/take.hdf5", 1)
    with h5py.File(path, "r+") as file:
        file["observations/qpos"][1, 0] = np.nan
    with pytest.raises(rd.ConversionError, match="observations/qpos holds NaN at step 1"):
        run("video", path.parent, out)
    run("video", path.parent, out, cut="0=2:")
    assert reels_in("video", out) == [Reel(1, 2)]


def test_a_recorded_ending_stays_where_it_was():
    ended = counting(6, is_terminal=np.arange(6) == 5, reward=np.float32(np.arange(6) == 5))
    first, second = dataset(ended, cut="0=:3,3:")
    assert (first["is_terminal"].any(), first["reward"].any()) == (False, False)
    assert second["is_terminal"].tolist() == second["reward"].tolist() == [0, 0, 1]


def test_each_range_of_a_demonstration_ends_as_that_did(tmp_path, out):
    write(tmp_path / "raw/a.h5", own_layout())
    (whole,) = load(run("build", rd.open_dataset(tmp_path / "raw", inputs=own()), out / "whole").folder)
    parts = load(run("build", rd.open_dataset(tmp_path / "raw", inputs=own(cut="0=:3,3:")), out / "cut").folder)
    for key in ("steps/is_terminal", "steps/reward", "steps/is_last"):
        assert [part[key].tolist() for part in parts] == [whole[key][3:].tolist()] * 2 == [[0, 0, 1]] * 2


def own(**inputs):
    return rd.InputOptions(profile=OWN_PROFILE, **inputs)


def test_the_parts_of_a_profile_are_cut_further_and_the_others_keep_their_names(tmp_path):
    data = opened(flagged(tmp_path / "a.h5"), ENDS, cut="0=:6,8:")
    assert [one.id for one in data] == ["a.h5:0-4", "a.h5:4-10:0-2", "a.h5:4-10:4-6"]
    assert rows(data) == [[0, 1, 2, 3], [4, 5], [8, 9]]
    assert [one.metadata["source_steps"].tolist() for one in data] == [[0, 4], [4, 6], [8, 10]]


def test_the_published_ranges_of_droid_still_count_in_the_recording(tmp_path):
    (tmp_path / "ranges.json").write_text(json.dumps({ranges_key(3): [[2, 6], [8, 12]]}))
    inputs = rd.InputOptions(keep_ranges=str(tmp_path / "ranges.json"), cut="3=4:10")
    actions = [one["action"].tolist() for one in rd.open_dataset(DUMMY / "droid", inputs=inputs)]
    recorded = np.float32(droid_episode(3, 12)["steps"]["action"])
    assert actions == [recorded[4:6].tolist(), recorded[8:10].tolist()]


def test_the_numbers_of_a_lerobot_dataset_are_its_own_and_notes_on_its_episodes_go_with_a_cut(tmp_path, out):
    foreign = Foreign()
    foreign.files["meta/notes.json"] = b'{"episode 2": "the grasp is at frame 3"}'
    source = foreign.write(tmp_path / "in")
    summary = run("lerobot", source, out, cut="2=1:3")
    assert LeRobot(out).column(STATE, 2)[:, 0].tolist() == foreign.steps[2][1:3].tolist()
    assert not (out / "meta/notes.json").exists() and any("notes.json left out" in one for one in summary.warnings)
    assert rd.verify(out, against=source, run=QUICK).problems == []
    run("lerobot", source, out, drop_episodes=1)
    assert [row["tasks"] for row in LeRobot(out).episodes] == [["pear"], ["fig"]] and "plum" not in LeRobot(out).tasks


@pytest.mark.parametrize("job", ["lerobot", "video", "tfrecord"])
def test_the_ranges_in_a_build_stay_apart_in_its_exports(job, tmp_path, out):
    built = run("build", write_reels(tmp_path / "raw", 0, 1, 2), tmp_path / "data", drop_episodes=1, cut="2=:6,6:")
    run(job, built.folder, out)
    assert reels_in(job, out) == [Reel(0), Reel(2, 0, 6), Reel(2, 6)]
    assert rd.verify(out, against=built.folder, run=QUICK).problems == []


def test_a_build_has_the_numbers_of_its_recordings(tmp_path, out):
    built = run("build", write_reels(tmp_path / "raw", *range(4)), tmp_path / "data", drop_episodes=1, cut="2=:6,6:")
    run("video", built.folder, out, drop_episodes="0-2")
    assert reels_in("video", out) == [Reel(3)]
    with pytest.raises(rd.ConversionError, match="1 names no episode: the numbers run from 0 to 3, with gaps"):
        run("video", built.folder, out, drop_episodes=1)
    with pytest.raises(rd.ConversionError, match=re.escape("take_2.hdf5:0-6, take_2.hdf5:6-10 share that number")):
        run("video", built.folder, out, cut="2=1:")


def test_a_merge_has_numbers_of_its_own_and_each_input_keeps_its_own_too(tmp_path, out):
    first, second = write_reels(tmp_path / "first", 0, 1), write_reels(tmp_path / "second", 2, 3, 4)

    def merged(**of_second):
        return rd.merge(first, rd.open_dataset(second, inputs=rd.InputOptions(**of_second)))

    run("lerobot", merged(), out)
    summary = run("lerobot", merged(drop_episodes=0, cut="1=5:"), out, drop_episodes=1, cut="4=:5")
    assert reels_in("lerobot", out) == [Reel(0), Reel(3, 5), Reel(4, 0, 5)] and counts(summary) == (2, 1, 2, 0)
    assert rd.verify(out, against=rd.merge(first, second), run=QUICK).problems == []
    with pytest.raises(rd.ConversionError, match=r"--drop-episodes 3 of second names no episode: .* from 0 to 2"):
        run("lerobot", merged(drop_episodes=3), out)
    with pytest.raises(rd.ConversionError, match="--cut 3=:2 and --cut 1=5: of second both cut second/take_3"):
        run("lerobot", merged(cut="1=5:"), out, cut="3=:2")


def test_functions_get_the_ranges_and_a_cut_adds_no_metadata_to_their_build(tmp_path, out):
    def negated(**inputs):
        return counted(**inputs).map(lambda one: one.replace({"action": -one["action"]}))

    run("build", negated(), out)
    summary = run("build", negated(cut="2=:2,4:"), out)
    assert counts(summary) == (2, 2, 0, 0) and not any("source_steps" in one for one in summary.warnings)
    assert sorted(one["steps/action"][:, 0].tolist() for one in load(summary.folder))[-1] == [0, -10, -20, -30, -40]


def test_the_ranges_of_one_take_stay_on_one_side(tmp_path, out):
    raw = write_reels(tmp_path / "raw", 0, 1)
    summary = run("build", raw, out, val_fraction=0.5, cut=["0=:5,5:", "1=:5,5:"])
    held_out = load(summary.folder, "val")
    assert (
        summary.splits == {"train": 2, "val": 2} and len({one["episode_metadata/file_path"] for one in held_out}) == 1
    )
