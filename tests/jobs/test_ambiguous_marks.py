"""Marks that only a file's time ties to their recordings, in a copy that has new times."""

import json
import os
import shutil

import pytest

import robo_datasets as rd
from tests.support import bags
from tests.support.hdf5_layouts import ramp, write
from tests.support.helpers import APPEND, QUICK, LeRobot, counts, files, record, run
from tests.support.marks import DROP, KEEP, marks_on, ranges, subjects, write_marks
from tests.support.pipelines import run_pipeline, to
from tests.support.raw_recorders import write_bridge, write_droid

pytestmark = pytest.mark.grid("job")

SLOWER = {"state": "s.state.position", "action": "s.action.data", "fps": 5}
REFUSAL = r"take_0 may be the recording that was marked as .*take_0"


def plain_copy(folder, target):
    """As `cp -r` makes it a minute later."""
    for path in shutil.copytree(folder, target).rglob("*"):
        os.utime(path, (path.stat().st_mtime + 60,) * 2)
    return target


def write_bags(folder, *seeds, steps=8):
    for place, seed in enumerate(seeds):
        bags.write(folder / f"take_{place}", bags.steady(steps, seed))
    return folder


def names(source, **inputs):
    return [one.id for one in rd.open_dataset(source, inputs=rd.InputOptions(**inputs))]


def build(kind, raw, out, how=QUICK, **inputs):
    return rd.build(kind, raw, data_dir=out, inputs=rd.InputOptions(**inputs), run=how)


@pytest.fixture
def raw(tmp_path):
    return write_bags(tmp_path / "raw", 0, 1)


@pytest.fixture
def marks(raw, tmp_path):
    return marks_on(raw, tmp_path / "marks.json", {"take_0": DROP})


@pytest.fixture
def copy(raw, tmp_path):
    return plain_copy(raw, tmp_path / "copy")


@pytest.mark.parametrize("job", ["build", "lerobot", "video", "tfrecord"])
def test_a_bag_at_another_rate_is_refused_before_anything_is_converted(job, copy, marks, out):
    data = rd.open_dataset(copy, inputs=rd.InputOptions(marks=marks, profile=SLOWER))
    with pytest.raises(rd.ConversionError, match=f"copy/{REFUSAL}.*cp -p.*review.*take the mark out"):
        run(job, data, out)
    assert not files(out)


@pytest.mark.cases(1)
@pytest.mark.parametrize("decided", [DROP, {"task": "Stir"}, {"ranges": ranges((1, 3))}])
def test_so_is_a_loop_for_any_mark_with_an_effect(decided, raw, copy, tmp_path):
    with pytest.raises(rd.ConversionError, match=REFUSAL):
        names(copy, marks=marks_on(raw, tmp_path / "marks.json", {"take_0": decided}), profile=SLOWER)
    assert len(names(copy, marks=marks_on(raw, tmp_path / "marks.json", {"take_0": KEEP}), profile=SLOWER)) == 2


def test_and_a_pipeline_file(copy, marks, tmp_path):
    (tmp_path / "slower.json").write_text(json.dumps(SLOWER))
    with pytest.raises(rd.ConversionError, match=REFUSAL):
        run_pipeline(tmp_path, ["copy"], to("lerobot"), marks="marks.json", profile="slower.json")
    assert not files(tmp_path / "lerobot")


@pytest.mark.parametrize(("kind", "write_take"), [("bridge", write_bridge), ("droid_video", write_droid)])
def test_and_a_recorders_folders_in_its_own_builder(kind, write_take, tmp_path, out):
    for number in range(2):
        write_take(tmp_path / "raw", number)
    first, _ = subjects(tmp_path / "raw").values()
    marks = write_marks(tmp_path / "marks.json", first | DROP)
    with pytest.raises(rd.ConversionError, match=f"may be the recording that was marked as {first['name']}"):
        build(kind, plain_copy(tmp_path / "raw", tmp_path / "copy"), out, marks=marks)
    assert not files(out)


def test_and_a_file_whose_last_observation_only_a_profile_leaves_out(tmp_path):
    raw = write(tmp_path / "raw/take_0.h5", {"arm/q": ramp(7, 3), "arm/v": ramp(7, 3, 3), "cmd": ramp(6, 3, 9)}).parent
    marks = marks_on(raw, tmp_path / "marks.json", {"take_0.h5": DROP})
    with pytest.raises(rd.ConversionError, match=r"take_0.h5 may be the recording"):
        names(plain_copy(raw, tmp_path / "copy"), marks=marks, profile={"state": "s.arm.q", "action": "s.cmd"})


@pytest.mark.parametrize("where", ["elsewhere/raw", "above/monday"])
def test_the_input_may_have_any_name_and_begin_higher_up(where, raw, marks, tmp_path):
    copy = plain_copy(raw, tmp_path / where)
    for source in (copy, copy.parent):
        with pytest.raises(rd.ConversionError, match=REFUSAL):
            names(source, marks=marks, profile=SLOWER)


@pytest.mark.extended
def test_a_merge_is_refused_wherever_the_marks_were_made(tmp_path, out):
    inputs = [write_bags(tmp_path / "monday/raw", 0, 1), write_bags(tmp_path / "tuesday/raw", 2, 3)]
    copies = [plain_copy(one, tmp_path / name / "bags") for one, name in zip(inputs, "ab", strict=True)]
    alone = marks_on(inputs[0], tmp_path / "alone.json", {"take_0": DROP})
    merged = marks_on(rd.merge(*inputs), tmp_path / "merged.json", {"monday/raw/take_0": DROP})
    own = rd.open_dataset(copies[0], inputs=rd.InputOptions(marks=alone))
    for source, marks in [(rd.merge(*copies), alone), (rd.merge(*copies), merged), (copies[0], merged)]:
        with pytest.raises(rd.ConversionError, match=REFUSAL):
            run("lerobot", source, out, marks=marks, profile=SLOWER, actions="absolute")
    with pytest.raises(rd.ConversionError, match=REFUSAL):
        run("lerobot", rd.merge(own, copies[1]), out, profile=SLOWER, actions="absolute")


def test_inspect_and_review_only_report(copy, marks, out):
    inputs = rd.InputOptions(marks=marks, profile=SLOWER)
    (problem,) = [one for one in rd.inspect(copy, inputs=inputs, run=QUICK).problems if "--marks" in one.message]
    assert "copy/take_0 may be the recording that was marked as raw/take_0" in problem.message
    assert rd.review(copy, out, inputs=inputs, run=QUICK).written == 2


def test_each_way_out_works(raw, copy, marks, tmp_path):
    old, new = subjects(raw)["take_0"], subjects(copy, profile=SLOWER)["take_0"]

    def with_records(*records):
        return names(copy, marks=write_marks(tmp_path / "other.json", *records), profile=SLOWER)

    assert names(shutil.copytree(raw, tmp_path / "with_times"), marks=marks, profile=SLOWER) == ["take_1"]
    assert with_records(old | DROP, new | DROP) == ["take_1"]
    assert with_records(old | DROP, new | KEEP) == with_records(old) == ["take_0", "take_1"]


@pytest.mark.parametrize("leaving_out", [{"exclude": "copy/take_0"}, {"drop_episodes": 0}])
def test_a_recording_that_is_left_out_anyway_puts_no_other_in_doubt(leaving_out, raw, tmp_path):
    copy = plain_copy(raw, tmp_path / "all/copy")
    marks = marks_on(copy.parent, tmp_path / "marks.json", {"copy/take_0": DROP})
    write_bags(tmp_path / "all/more/copy", 5)
    moved = plain_copy(copy.parent, tmp_path / "moved/all")
    assert names(moved, marks=marks, profile=SLOWER, **leaving_out) == ["copy/take_1", "more/copy/take_0"]


def test_a_mark_that_has_found_its_recording_puts_no_other_in_doubt(raw, marks, tmp_path):
    merged = rd.merge(raw, write_bags(tmp_path / "other", 5))
    assert names(merged, marks=marks, profile=SLOWER) == ["raw/take_1", "other/take_0"]


def test_a_new_take_that_can_be_compared_is_unmarked(marks, tmp_path):
    assert names(write_bags(tmp_path / "anew", 5), marks=marks) == ["take_0"]
    marks = marks_on(record(tmp_path / "arms", 0), tmp_path / "marks.json", {"episode_0.hdf5": DROP})
    longer = record(tmp_path / "arms", 3, name="episode_0.hdf5")
    assert names(longer, marks=marks) == names(longer, marks=marks, cameras="cam_high") == ["episode_0.hdf5"]


def test_the_same_number_in_another_session_is_another_name(tmp_path, out):
    write_bridge(tmp_path / "raw", 0)
    (first,) = subjects(tmp_path / "raw").values()
    write_bridge(tmp_path / "next", 0, "2023-04-26_09-00-00", rows=7)
    assert build("bridge", tmp_path / "next", out, marks=write_marks(tmp_path / "m.json", first | DROP)).written == 1


class TestUpdates:
    @pytest.mark.cases(1)
    @pytest.mark.parametrize("inputs", [{}, {"profile": SLOWER}], ids=["as reviewed", "at another rate"])
    def test_weeks_of_new_takes_under_the_names_of_deleted_ones_are_appended(self, inputs, raw, marks, out):
        run("lerobot", raw, out, marks=marks, **inputs)
        for week, given in enumerate([marks, marks, None, marks], 1):
            shutil.rmtree(raw)
            run("lerobot", write_bags(raw, 2 + week, steps=8 + 2 * week), out, APPEND, marks=given, **inputs)
        assert len(LeRobot(out).episodes) == 5

    def test_also_in_a_recorders_own_builder(self, tmp_path, out):
        raw = tmp_path / "raw"
        for number in range(2):
            write_bridge(raw, number)
        first, _ = subjects(raw).values()
        marks = write_marks(tmp_path / "marks.json", first | DROP)
        build("bridge", raw, out, marks=marks)
        for rows in (7, 8):
            shutil.rmtree(raw)
            write_bridge(raw, 0, rows=rows)
            assert build("bridge", raw, out, APPEND, marks=marks).written == 1

    def test_also_if_the_mark_came_after_its_recording_had_gone(self, raw, marks, out):
        run("lerobot", raw, out, profile=SLOWER)
        shutil.rmtree(raw)
        run("lerobot", write_bags(raw, 5, steps=12), out, APPEND, marks=marks, profile=SLOWER)
        assert [row["length"] for row in LeRobot(out).episodes] == [4, 6]

    @pytest.mark.cases(1)
    @pytest.mark.parametrize("how", [QUICK, APPEND])
    @pytest.mark.parametrize("was_converted", [False, True])
    def test_a_dropped_recording_does_not_return_with_a_new_time(self, how, was_converted, raw, copy, marks, out):
        for given in [None] * was_converted + [marks]:
            run("lerobot", raw, out, marks=given, profile=SLOWER)
        before = files(out)
        shutil.rmtree(raw)
        copy.rename(raw)
        with pytest.raises(rd.ConversionError, match=REFUSAL):
            run("lerobot", raw, out, how, marks=marks, profile=SLOWER)
        assert files(out) == before

    def test_a_remembered_mark_whose_recording_comes_later_is_refused_too(self, raw, copy, marks, tmp_path, out):
        bags.write(tmp_path / "first/early", bags.steady(8, 5))
        run("lerobot", tmp_path / "first", out, marks=marks, profile=SLOWER)
        for given in (marks, None):
            with pytest.raises(rd.ConversionError, match=REFUSAL):
                run("lerobot", copy, out, APPEND, marks=given, profile=SLOWER)
        taken_out = marks_on(raw, tmp_path / "marks.json", {"take_0": {}})
        assert counts(run("lerobot", copy, out, APPEND, marks=taken_out, profile=SLOWER))[0] == 2
