"""`--marks`, and edits by hand over the updates of one output."""

import json
import os
import random
import shutil
from dataclasses import replace

import numpy as np
import pytest

import robo_datasets as rd
from tests.jobs.test_task_corrections import with_embeddings
from tests.support import bags
from tests.support.folders import picture, write_video
from tests.support.hdf5_layouts import OWN_PROFILE, own_layout, ramp, write
from tests.support.helpers import APPEND, JOBS, OVERWRITE, QUICK, LeRobot, counts, files, load, run
from tests.support.marks import DROP, KEEP, marks_on, ranges, subjects, write_marks
from tests.support.raw_recorders import write_bridge, write_droid
from tests.support.reels import STEPS, Reel, reels_in, write_reel, write_reels
from tests.transforms.test_cut import ENDS, PROFILE, flagged, opened, rows

pytestmark = pytest.mark.grid("job")

SPLIT = {"ranges": ranges((0, 6, "Pick"), (6, 10, "Place"))}
PARTS = [Reel(2, 0, 6, "Pick"), Reel(2, 6, 10, "Place")]


@pytest.fixture
def raw(tmp_path):
    return write_reels(tmp_path / "raw", 0, 1, 2)


@pytest.fixture
def mark(raw, tmp_path):
    """Writes the marks file anew, of the takes as they were at first, by their numbers."""
    known = subjects(raw)
    return lambda decided: write_marks(
        tmp_path / "marks.json", *(known[f"take_{take}.hdf5"] | own for take, own in decided.items())
    )


def tasks(source, **inputs):
    return [(one.id, one.task) for one in rd.open_dataset(source, inputs=rd.InputOptions(**inputs))]


def names(source, **inputs):
    return [name for name, _ in tasks(source, **inputs)]


def is_sound(summary, source):
    return rd.verify(summary.folder, against=source, run=QUICK).problems == []


@pytest.mark.parametrize("job", JOBS)
def test_a_change_of_the_marks_encodes_only_what_is_cut_anew(job, raw, mark, out):
    run(job, raw, out)
    summary = run(job, raw, out, marks=mark({0: {"task": "Stir", "note": "fine"} | KEEP, 1: DROP, 2: SPLIT}))
    assert reels_in(job, out) == [Reel(0, task="Stir"), *PARTS] and counts(summary) == (2, 1, 1, 0)
    assert (summary.removed, summary.replaced, summary.retasked) == (["take_1.hdf5"], ["take_2.hdf5"], 1)
    assert is_sound(summary, raw)
    summary = run(job, raw, out, marks=mark({2: {"task": "Lift", "ranges": ranges((0, 6), (6, 10, "Place"))}}))
    assert reels_in(job, out) == [Reel(0), Reel(1), Reel(2, 0, 6, "Lift"), PARTS[1]] and summary.written == 0
    summary = run(job, raw, out, marks=mark({}))
    assert reels_in(job, out) == [Reel(0), Reel(1), Reel(2)] and summary.written == 0 and is_sound(summary, raw)


@pytest.mark.parametrize("job", JOBS)
def test_an_updated_output_has_the_bytes_of_a_new_one(job, raw, mark, tmp_path):
    run(job, raw, tmp_path / "updated", marks=mark({0: DROP, 1: {"ranges": ranges((2, 9))}, 2: {"task": "Shake"}}))
    marks = mark({0: {"task": "Stir"}, 1: DROP, 2: SPLIT})
    assert run(job, raw, tmp_path / "updated", marks=marks).written == 3
    run(job, raw, tmp_path / "new", marks=marks)
    assert files(tmp_path / "updated", with_record=True) == files(tmp_path / "new", with_record=True)


def test_marks_follow_their_recordings_through_renames_and_merges(raw, mark, tmp_path, out):
    marks = mark({1: DROP, 2: SPLIT})
    other = write_reels(tmp_path / "other", take_1=5)
    (raw / "take_1.hdf5").rename(other / "moved.hdf5")
    (raw / "take_2.hdf5").rename(raw / "a_first.hdf5")
    summary = run("lerobot", rd.merge(other, raw), out, marks=marks)
    assert reels_in("lerobot", out) == [Reel(0), *PARTS, Reel(5)] and is_sound(summary, rd.merge(other, raw))


@pytest.mark.extended
def test_the_marks_of_one_input_of_a_merge_are_an_update_too(raw, mark, tmp_path, out):
    other = write_reels(tmp_path / "other", 5)

    def merged(decided):
        inputs = rd.InputOptions(marks=mark(decided), tasks={"texts": {"Pour": "Tip"}})
        return rd.merge(rd.open_dataset(raw, inputs=inputs), other)

    run("lerobot", merged({}), out, default_task="Wait")
    summary = run("lerobot", merged({0: {"task": "Stir"}, 1: DROP, 2: SPLIT}), out, default_task="Wait")
    assert reels_in("lerobot", out) == [Reel(0, task="Stir"), *PARTS, Reel(5)] and summary.written == 2
    assert run("lerobot", merged({}), out, default_task="Wait").written == 0
    assert reels_in("lerobot", out) == [*(Reel(take, task="Tip") for take in range(3)), Reel(5)]


def test_a_new_take_under_an_old_name_is_unmarked_even_with_the_old_size_and_time(raw, mark, out):
    marks, before = mark({1: DROP}), (raw / "take_1.hdf5").stat()
    run("video", raw, out, marks=marks)
    os.utime(write_reel(raw / "take_1.hdf5", 7), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (raw / "take_1.hdf5").stat().st_size == before.st_size
    run("video", raw, out, marks=marks)
    assert reels_in("video", out) == [Reel(0), Reel(2), Reel(7)]


@pytest.mark.parametrize("changed", [np.arange(6.0), np.arange(12).reshape(6, 2)], ids=["one float", "integers"])
def test_also_if_it_differs_in_a_single_series(changed, tmp_path):
    profile = OWN_PROFILE | {"state": "s.robot.joint_pos s.force"}
    raw = write(tmp_path / "raw/a.h5", own_layout(force=changed)).parent
    marks = marks_on(raw, tmp_path / "marks.json", {"a.h5": {"task": "Stir"}}, profile=profile)
    assert tasks(raw, marks=marks, profile=profile) == [("a.h5", "Stir")]
    write(raw / "a.h5", own_layout(force=changed + 1))
    assert tasks(raw, marks=marks, profile=profile) == [("a.h5", "")]


def test_a_mark_that_finds_no_episode_is_named_once(raw, mark, out):
    marks = mark({1: DROP, 2: KEEP})
    write_reels(raw, take_1=7, take_2=8)
    assert [one for one in run("video", raw, out, marks=marks).warnings if "1 marked episode (raw/take_1.hdf5)" in one]
    write_reels(raw, 9)
    assert not [one for one in run("video", raw, out, marks=marks).warnings if "--marks" in one]


@pytest.mark.parametrize(
    "inputs", [{"cameras": "cam_high"}, {"jpeg_order": "rgb"}, {"resize": "32x32", "no_trim": True}]
)
def test_marks_hold_in_a_copy_that_is_read_with_other_options(inputs, raw, mark, tmp_path):
    marks = mark({1: DROP, 2: SPLIT})
    copy = shutil.copytree(raw, tmp_path / "colleague", copy_function=shutil.copy)
    write_reels(copy, take_0=7)
    assert names(copy, marks=marks, **inputs) == ["take_0.hdf5", "take_2.hdf5:0-6", "take_2.hdf5:6-10"]


def test_and_under_a_profile_that_the_review_did_not_have(tmp_path, out):
    for name, start in (("a", 0), ("b", 50)):
        write(tmp_path / f"raw/{name}.h5", own_layout(robot__joint_pos=ramp(6, 3, start)))
    marks = marks_on(tmp_path / "raw", tmp_path / "marks.json", {"a.h5": DROP})
    copy = shutil.copytree(tmp_path / "raw", tmp_path / "copy", copy_function=shutil.copy)
    assert names(copy, marks=marks, profile=OWN_PROFILE) == ["b.h5"]


@pytest.mark.cases(1)
@pytest.mark.parametrize(("kind", "write_take"), [("bridge", write_bridge), ("droid_video", write_droid)])
@pytest.mark.parametrize("by", ["marks", "numbers"])
def test_what_is_chosen_in_a_recorders_folders_holds_for_its_own_builder(by, kind, write_take, tmp_path):
    raw = tmp_path / "raw"
    write_video(raw / "A_stray/top.mp4", [picture(0)] * 2, 10)
    for number in range(3):
        write_take(raw, number)
    entries = [one for one in rd.open_dataset(raw).source.entries() if "stray" not in one.id]
    first, second, third = entries
    inputs = {"drop_episodes": first.number, "cut": f"{second.number}=1:4"}
    if by == "marks":
        decided = {first.id: DROP, second.id: {"ranges": ranges((1, 4))}}
        inputs = {"marks": marks_on(raw, tmp_path / "marks.json", decided)}
    whole = rd.build(kind, raw, data_dir=tmp_path / "whole", inputs=rd.InputOptions(resize="16x16"), run=QUICK)
    built = rd.build(kind, raw, data_dir=tmp_path / "data", inputs=rd.InputOptions(resize="16x16", **inputs), run=QUICK)
    part, last = rd.open_dataset(built.folder)
    assert [part.id, last.id] == [f"{second.id}:1-4", third.id]
    assert np.array_equal(part["action"], list(rd.open_dataset(whole.folder))[1]["action"][1:4])
    shown = {one.id: one for one in rd.open_dataset(raw, inputs=rd.InputOptions(**inputs, exclude="A_stray"))}
    greys = [np.asarray(min(one.cameras.items())[1]).mean(axis=(1, 2, 3)) for one in (part, shown[part.id])]
    assert np.allclose(*greys, atol=3)


def test_a_bag_at_another_rate_is_dropped_and_its_ranges_are_refused(tmp_path):
    raw = tmp_path / "raw"
    for seed in range(2):
        bags.write(raw / f"take_{seed}", bags.steady(8, seed))
    first, second = subjects(raw).values()
    slower = {"state": "s.state.position", "action": "s.action.data", "fps": 5}
    assert len(names(raw, marks=write_marks(tmp_path / "m.json", first | DROP), profile=slower)) == 1
    with pytest.raises(rd.ConversionError, match=r"which had 8 when it was reviewed, and .* with 4"):
        names(raw, marks=write_marks(tmp_path / "m.json", second | {"ranges": ranges((1, 3))}), profile=slower)


def test_drops_and_tasks_reach_an_export_of_the_recordings_and_ranges_only_if_its_steps_are_the_same(tmp_path, out):
    raw = write_reels(tmp_path / "raw", 0, 1, 2)
    write_reel(raw / "take_3.hdf5", 3, still=2)
    run("lerobot", raw, out)
    decided = {"take_0.hdf5": DROP, "take_2.hdf5": SPLIT, "take_3.hdf5": {"task": "Stir"}}
    run("video", out, tmp_path / "video", marks=marks_on(raw, tmp_path / "marks.json", decided))
    assert reels_in("video", tmp_path / "video") == [Reel(1), *PARTS, Reel(3, 2, task="Stir")]
    with pytest.raises(rd.ConversionError, match=r"take_3.hdf5, which had 10 when it was reviewed, and .* with 8"):
        names(out, marks=marks_on(raw, tmp_path / "marks.json", {"take_3.hdf5": SPLIT}))


def test_a_take_and_the_ranges_that_an_export_has_of_it_share_their_marks(raw, mark, tmp_path, out):
    run("lerobot", raw, out, cut="2=:6,6:")
    assert [task for _, task in tasks(out, marks=mark({2: SPLIT}))] == ["Pour", "Pour", "Pick", "Place"]
    assert len(names(out, marks=mark({2: DROP}))) == 2
    with pytest.raises(rd.ConversionError, match=r"the marks name steps of raw/take_2.hdf5"):
        names(out, marks=mark({2: {"ranges": ranges((3, 8))}}))
    marks = write_marks(tmp_path / "of_export.json", list(subjects(out).values())[2] | DROP)
    with pytest.raises(rd.ConversionError, match="which had 6 when it was reviewed"):
        names(raw, marks=marks)


class TestCopies:
    @pytest.fixture
    def marks(self, raw, tmp_path):
        write_reels(raw, take_5=1)
        return marks_on(raw, tmp_path / "marks.json", {"take_5.hdf5": DROP, "take_1.hdf5": {}})

    def test_one_of_two_is_dropped_by_its_name(self, raw, marks):
        assert names(raw, marks=marks) == ["take_0.hdf5", "take_1.hdf5", "take_2.hdf5"]

    def test_one_stays_when_both_are_renamed_and_when_it_is_the_last(self, raw, marks):
        for old, new in (("take_1", "x"), ("take_5", "y")):
            (raw / f"{old}.hdf5").rename(raw / f"{new}.hdf5")
        assert names(raw, marks=marks)[2:] == ["x.hdf5"]
        (raw / "x.hdf5").unlink()
        assert names(raw, marks=marks)[2:] == ["y.hdf5"]

    def test_a_third_is_dropped(self, raw, marks):
        write_reels(raw, take_6=1)
        assert len(names(raw, marks=marks)) == 3

    def test_the_kept_one_stays_in_an_output_without_its_recording(self, raw, marks, out):
        run("video", raw, out, marks=marks)
        (raw / "take_1.hdf5").unlink()
        run("video", raw, out, APPEND, marks=marks)
        assert reels_in("video", out) == [Reel(0), Reel(1), Reel(2)]

    @pytest.mark.parametrize("how", [QUICK, APPEND])
    @pytest.mark.parametrize("inputs", [{"drop_episodes": 3}, {"cut": "3=5:"}])
    def test_a_number_for_a_new_copy_leaves_the_converted_one_alone(self, inputs, how, raw, out):
        run("video", raw, out)
        write_reels(raw, take_5=1)
        expected = sorted([Reel(0), Reel(1), Reel(2), *[Reel(1, 5)] * ("cut" in inputs)])
        for flags in (inputs, inputs, {})[: 3 if how is APPEND else 2]:
            run("video", raw, out, how, **flags)
            assert reels_in("video", out) == expected

    def test_an_output_remembers_which_one_a_number_has_dropped(self, raw, marks, out):
        run("video", raw, out, drop_episodes=3)
        assert counts(run("video", raw, out, APPEND)) == (0, 3, 1, 0)


def test_each_part_of_a_profile_has_its_own_marks(tmp_path, out):
    path = flagged(tmp_path / "raw/a.h5", terminals=np.isin(np.arange(10), (1, 3)))
    (subject,) = subjects(path, profile=PROFILE | {"episodes": ENDS}).values()
    decided = [{"part": [0, 2], "task": "Pick"}, {"part": [2, 4]} | DROP]
    decided.append({"part": [4, 10], "task": "Place", "ranges": ranges((4, 6), (7, 10, "Leave"))})
    marks = write_marks(tmp_path / "marks.json", *(subject | one for one in decided))
    data = opened(path, ENDS, marks=marks, task="Any")
    assert rows(data) == [[0, 1], [4, 5], [7, 8, 9]] and [one.task for one in data] == ["Pick", "Place", "Leave"]
    assert not rd.export_lerobot(data, out, run=QUICK).warnings.keys() & {"a part left out: dropped by hand"}
    decided[0]["task"] = "Take"
    write_marks(tmp_path / "marks.json", *(subject | one for one in decided))
    assert rd.export_lerobot(opened(path, ENDS, marks=marks, task="Any"), out, run=QUICK).written == 0
    assert [row["tasks"] for row in LeRobot(out).episodes] == [["Take"], ["Place"], ["Leave"]]


def test_a_flag_goes_before_the_file_and_a_marked_task_before_those_of_flags(raw, mark):
    marks = mark({0: KEEP, 1: {"task": "Stir"}, 2: SPLIT})
    found = tasks(raw, marks=marks, drop_episodes=0, cut=["1=5:", "2=:3"], task="Any")
    assert found == [("take_1.hdf5:5-10", "Stir"), ("take_2.hdf5:0-3", "Any")]


def test_functions_see_the_marked_tasks_and_run_again_when_those_change(raw, mark, out):
    def shouted(decided):
        data = rd.open_dataset(raw, inputs=rd.InputOptions(marks=mark(decided)))
        return data.filter(lambda one: one.task != "Skip").map(lambda one: one.replace(task=one.task.upper()))

    run("lerobot", shouted({0: {"task": "Stir"}, 1: {"task": "Skip"}}), out)
    assert reels_in("lerobot", out) == [Reel(0, task="STIR"), Reel(2, task="POUR")]
    assert run("lerobot", shouted({0: {"task": "Shake"}, 1: {"task": "Skip"}}), out).written == 1
    assert reels_in("lerobot", out) == [Reel(0, task="SHAKE"), Reel(2, task="POUR")]


@pytest.mark.cases(1)
@pytest.mark.parametrize("job", ["build", "lerobot"])
@pytest.mark.parametrize("starts_unmarked", [True, False])
def test_a_marked_task_gets_an_unlabelled_episode_past_the_filter(job, starts_unmarked, tmp_path, out):
    raw = write_reels(tmp_path / "raw", 0)
    write_reel(raw / "take_1.hdf5", 1, task=None)

    def update(decided):
        summary = run(job, raw, out, marks=marks_on(raw, tmp_path / "marks.json", decided), require_language=True)
        assert is_sound(summary, raw)
        return reels_in(job, out), summary.written

    if starts_unmarked:
        assert update({}) == ([Reel(0)], 1)
    found = update({"take_0.hdf5": {"task": "Tip"}, "take_1.hdf5": {"task": "Stir"}})
    assert found == ([Reel(0, task="Tip"), Reel(1, task="Stir")], 1 if starts_unmarked else 2)
    assert update({"take_1.hdf5": {"task": "Shake"}}) == ([Reel(0), Reel(1, task="Shake")], 0)
    assert update({}) == ([Reel(0)], 0)
    assert update({"take_1.hdf5": {"ranges": ranges((0, 4), (4, 10, "Place"))}}) == (
        [Reel(0), Reel(1, 4, 10, "Place")],
        1,
    )


def test_language_embeddings_go_only_once_a_mark_gives_a_task(tmp_path, out):
    raw = with_embeddings(tmp_path / "raw")
    first, second = subjects(raw).values()

    def has_embeddings(*records):
        inputs = rd.InputOptions(marks=write_marks(tmp_path / "marks.json", *records), profile="none")
        data = rd.open_dataset(raw, inputs=inputs)
        return [any("embedding" in key for key in one) for one in load(run("build", data, out).folder)]

    assert has_embeddings(first | DROP) == [True]
    assert has_embeddings(second | {"task": "Stir"}) == has_embeddings() == [False, False]


class TestAppending:
    @pytest.mark.parametrize("job", JOBS)
    def test_marks_reach_episodes_whose_recordings_are_gone(self, job, raw, mark, tmp_path, out):
        run(job, raw, out, marks=mark({2: SPLIT}))
        shutil.rmtree(raw)
        week = write_reels(tmp_path / "week_2", take_0=5)
        decided = {0: DROP, 1: {"task": "Stir"}, 2: {"ranges": ranges((0, 6, "Take"), (6, 10))}}
        summary = run(job, week, out, APPEND, marks=mark(decided))
        assert reels_in(job, out) == [Reel(1, task="Stir"), Reel(2, 0, 6, "Take"), Reel(2, 6), Reel(5)]
        assert summary.written == 1 and is_sound(summary, week)
        assert run(job, week, out, APPEND, marks=mark({0: {}, 1: {}})).written == 0
        assert reels_in(job, out) == [Reel(0), Reel(1), Reel(2, 0, 6, "Take"), Reel(2, 6), Reel(5)]

    def test_also_where_the_export_has_other_cameras_than_the_review(self, raw, mark, out):
        run("video", raw, out, cameras="cam_high")
        (raw / "take_1.hdf5").unlink()
        run("video", raw, out, APPEND, cameras="cam_high", marks=mark({1: DROP}))
        assert reels_in("video", out) == [Reel(0), Reel(2)]

    @pytest.mark.cases(1)
    @pytest.mark.parametrize("by", ["marks", "numbers"])
    def test_edits_hold_without_their_flags_and_under_new_names(self, by, raw, mark, out):
        cut = {"ranges": ranges((4, 10))}
        inputs = {"marks": mark({1: DROP, 2: cut})} if by == "marks" else {"drop_episodes": 1, "cut": "2=4:"}
        run("lerobot", raw, out, **inputs)
        for take in (1, 2):
            (raw / f"take_{take}.hdf5").rename(raw / f"renamed_{take}.hdf5")
        summary = run("lerobot", write_reels(raw, 3), out, APPEND)
        assert reels_in("lerobot", out) == [Reel(0), Reel(2, 4), Reel(3)] and is_sound(summary, raw)
        summary = run("lerobot", raw, out, replace(APPEND, restore=["renamed_1.hdf5"]), cut="1=:")
        assert reels_in("lerobot", out) == [Reel(0), Reel(1), Reel(2), Reel(3)]
        assert not any("--restore" in one for one in summary.warnings)

    def test_a_number_drops_what_its_recording_gave_under_another_name(self, raw, out):
        run("video", raw, out)
        (raw / "take_1.hdf5").rename(raw / "z.hdf5")
        run("video", raw, out, APPEND, drop_episodes=2)
        run("video", raw, out, APPEND)
        assert reels_in("video", out) == [Reel(0), Reel(2)]

    def test_another_cut_needs_the_recording(self, raw, mark, out):
        run("video", raw, out)
        (raw / "take_2.hdf5").unlink()
        before = files(out)
        with pytest.raises(rd.ConversionError, match=r"take_2.hdf5 is to be cut differently .* Put the recording back"):
            run("video", raw, out, APPEND, marks=mark({2: SPLIT}))
        assert files(out) == before

    def test_a_dropped_episode_makes_room_under_a_limit(self, raw, mark, out):
        run("video", raw, out, limit=2)
        run("video", raw, out, APPEND, limit=2, marks=mark({0: DROP}))
        assert reels_in("video", out) == [Reel(1), Reel(2)]


@pytest.mark.parametrize("inputs", [{"drop_episodes": "1"}, {"cut": "1=5:"}])
@pytest.mark.parametrize("how", [QUICK, APPEND])
def test_a_number_that_has_come_to_name_another_recording_is_refused(inputs, how, raw, out):
    run("video", raw, out, **inputs)
    before, expected = files(out), reels_in("video", out)
    write_reels(raw, a_first=7)
    with pytest.raises(rd.ConversionError, match=r"named raw/take_1.hdf5 when .* another recording now, raw/take_0"):
        run("video", raw, out, how, **inputs)
    assert files(out) == before
    assert run("video", raw, out, how, **{name: "2" + one[1:] for name, one in inputs.items()}).written == 1
    assert reels_in("video", out) == [*expected, Reel(7)]


def test_so_is_one_in_a_merge_that_gains_a_first_input_but_another_folder_has_its_own(raw, tmp_path, out):
    other, first = write_reels(tmp_path / "other", 5), write_reels(tmp_path / "first", 6, 7)
    run("video", rd.merge(raw, other), out, drop_episodes=1)
    with pytest.raises(rd.ConversionError, match="names another recording now, first/take_7"):
        run("video", rd.merge(first, raw, other), out, APPEND, drop_episodes=1)
    run("video", first, out, APPEND, drop_episodes=1)
    assert reels_in("video", out) == [Reel(0), Reel(2), Reel(5), Reel(6)]


def test_without_the_flag_drops_and_cuts_end_and_tasks_are_refused(raw, mark, out):
    run("video", raw, out, marks=mark({1: DROP, 2: {"ranges": ranges((4, 10))}}))
    run("video", raw, out)
    assert reels_in("video", out) == [Reel(0), Reel(1), Reel(2)]
    run("video", raw, out, marks=mark({2: SPLIT}))
    with pytest.raises(rd.ConversionError, match="was made with --marks, and without it the recorded tasks"):
        run("video", raw, out)
    run("video", raw, out, OVERWRITE)
    assert reels_in("video", out) == [Reel(0), Reel(1), Reel(2)]


def test_an_episode_that_cannot_be_read_is_dropped_until_its_file_is_replaced(raw, tmp_path, out):
    (raw / "take_1.hdf5").write_bytes((raw / "take_1.hdf5").read_bytes()[:900])
    marks = marks_on(raw, tmp_path / "marks.json", {"take_1.hdf5": DROP})
    os.utime(raw / "take_1.hdf5", (1, 1))
    assert counts(run("video", raw, out, marks=marks)) == (2, 0, 1, 0)
    assert counts(run("video", write_reels(raw, 1), out, marks=marks)) == (1, 2, 0, 0)


def test_the_shares_of_an_array_agree(raw, mark, out):
    marks = mark({1: DROP, 2: SPLIT})
    for share in range(2):
        run("lerobot", raw, out, replace(QUICK, num_jobs=2, job_index=share), marks=marks)
    assert run("lerobot", raw, out, marks=marks).written == 0 and reels_in("lerobot", out) == [Reel(0), *PARTS]


def test_an_update_reads_only_new_recordings_for_their_marks(raw, mark, out, monkeypatch):
    run("video", raw, out, marks=mark({1: DROP}))
    opened_files, source = [], type(rd.open_dataset(raw).source)
    original = source.open
    monkeypatch.setattr(source, "open", lambda self, file: (opened_files.append(file), original(self, file))[1])
    run("video", write_reels(raw, 3), out, marks=mark({0: DROP, 1: DROP}))
    assert set(opened_files) == {"take_3.hdf5"}


@pytest.mark.parametrize("job", ["lerobot", "build"])
def test_an_output_publishes_no_note_and_no_name_of_what_was_dropped(job, raw, mark, out, tmp_path):
    run(job, raw, out, marks=mark({1: DROP | {"note": "Secret"}, 2: {"note": "Secret"} | SPLIT}))
    published = b"".join(files(out, with_record=True).values())
    assert not [word for word in (b"Secret", b"take_1", os.fsencode(tmp_path)) if word in published]
    assert b"Secret" not in b"".join(path.read_bytes() for path in out.rglob("manifest.json"))


@pytest.mark.extended
@pytest.mark.parametrize("seed", range(6))
def test_any_weeks_of_marking_leave_what_the_marks_say(seed, tmp_path, out):
    """The marks file keeps its records, as the page does. A week without --append follows the input."""
    rng, raw, marks = random.Random(seed), tmp_path / "raw", tmp_path / "marks.json"
    on_disk, known, decided, convertible, expected = {}, {}, {}, set(), {}

    def reels(take):
        own = decided.get(take, {})
        spans = own.get("ranges") or ranges((0, STEPS))
        made = [Reel(take, one["start"], one["end"], one.get("task") or own.get("task", "Pour")) for one in spans]
        return [] if own.get("mark") == "drop" else made

    for week in range(6):
        for take in list(on_disk):
            if (chance := rng.random()) < 0.2:
                on_disk.pop(take).unlink()
            elif chance < 0.4:
                on_disk[take] = on_disk[take].rename(raw / f"{rng.randrange(10**6)}.hdf5")
        for take in (2 * week, 2 * week + 1):
            on_disk[take] = write_reel(raw / f"{rng.randrange(10**6)}.hdf5", take)
        now = subjects(raw)
        known |= {take: now[path.name] for take, path in on_disk.items()}
        for take in rng.sample(sorted(known)[:-1], min(3, len(known) - 1)):
            change = {"mark": rng.choice(["drop", "keep", ""]), "task": rng.choice(["Pour", "Stir", "Shake"])}
            if take in on_disk and change["mark"] != "drop":
                middle = rng.randrange(2, 8)
                change["ranges"] = rng.choice(
                    [[], ranges((middle, STEPS)), ranges((0, middle, "Pick"), (middle, STEPS))]
                )
            decided[take] = decided.get(take, {}) | change
        write_marks(marks, *(known[take] | own for take, own in decided.items()))
        appends = week > 0 and rng.random() < 0.7
        summary = run("video", raw, out, APPEND if appends else QUICK, marks=str(marks))
        convertible |= {take for take in on_disk if reels(take)}
        expected = [reel for take in (convertible if appends else on_disk) for reel in reels(take)]
        assert reels_in("video", out) == sorted(expected), json.dumps([week, appends, decided])
        assert is_sound(summary, raw)
