"""Several inputs as one."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import robo_datasets as rd
from robo_datasets.merging.inputs import names_of
from tests.support.edits import counting, dataset, run_command
from tests.support.foreign_lerobot import STATE, TOP, VERSIONS, Foreign, convert, said, steps_shown
from tests.support.helpers import (
    APPEND,
    DUMMY,
    EXPORTS,
    JOBS,
    QUICK,
    LeRobot,
    counts,
    files,
    in_order,
    index,
    is_red,
    load,
    packets,
    record,
    seeds_in,
)

HIGH = "observation.images.cam_high"
NOTE = "annotation.human.note"
every_job = pytest.mark.parametrize("job", JOBS)


def run(job, source, out, run=QUICK, **inputs):
    if job == "build":
        options = rd.BuildOptions(name="both")
        return rd.build(source, data_dir=out, inputs=rd.InputOptions(**inputs), options=options, run=run)
    return EXPORTS[job](source, out, inputs=rd.InputOptions(**inputs), run=run)


def verified(summary, against):
    report = rd.verify(summary.folder, against=against, read_all=True, quiet=True)
    assert report.problems == []
    return report.compared


def refusal(*inputs, out, **options):
    with pytest.raises(rd.ConversionError) as raised:
        run("lerobot", rd.merge(*inputs), out, **options)
    assert not out.exists()
    return str(raised.value)


@pytest.fixture
def mixed(tmp_path):
    """Raw AgileX with the seeds 4 and 5, and LeRobot v2.1 with 1 and 2. The recordings have the same names."""
    for seed in (1, 2):
        record(tmp_path / "last month", seed, name=f"episode_{seed + 3}.hdf5")
    convert(tmp_path / "last month", tmp_path / "old", "v2.1")
    return record(tmp_path / "new", 4, 5), tmp_path / "old"


def inputs_of(found):
    return [json.loads(row["source_metadata"])["source_input"] for row in found.episodes]


@pytest.mark.cases(1)
@pytest.mark.parametrize("version", VERSIONS)
def test_raw_agilex_and_lerobot_in_the_order_given(version, mixed, out):
    found, summary = convert(rd.merge(*mixed), out, version)
    assert seeds_in("lerobot", out) == [4, 5, 1, 2] and inputs_of(found) == ["new", "new", "old", "old"]
    assert [row["source_path"] for row in found.episodes] == ["episode_4.hdf5", "episode_5.hdf5"] * 2
    assert [found.tasks[found.column("task_index", n)[0]][10] for n in range(4)] == ["4", "5", "1", "2"]
    assert found.features[STATE]["names"][6] == "left_gripper" and not summary.warnings
    np.testing.assert_allclose(found.stats["action"]["mean"], found.column("action").mean(axis=0), rtol=1e-6)
    assert all(is_red(found.frames(HIGH, number)) for number in range(4))
    assert packets(out, HIGH)[15:] == packets(mixed[1], HIGH)


def test_a_build_has_the_common_names_and_all_metadata(mixed, out):
    summary = run("build", rd.merge(*mixed), out)
    episodes = {len(one["steps/action"]) - 3: one for one in load(summary.folder)}
    assert {seed: one["episode_metadata/source_input"] for seed, one in episodes.items()} == {
        4: b"new", 5: b"new", 1: b"old", 2: b"old",
    }  # fmt: skip
    assert json.loads(episodes[4]["episode_metadata/source_metadata"])["steps_trimmed"] == 3
    assert episodes[1]["steps/observation/state"].shape == (4, 14) and is_red(episodes[4]["steps/observation/cam_high"])
    assert verified(summary, rd.merge(*mixed)) == 4
    rd.export_video(summary.folder, out / "video", run=QUICK)
    assert {row["source_input"] for row in index(out / "video")} == {"new", "old"}


def test_a_number_that_would_name_another_inputs_task_fails_its_episode(tmp_path, out):
    feature = {"dtype": "int64", "shape": [1]}
    first = Foreign("v3.0", ("pear", "plum", "good"), (1, 0)).add(NOTE, feature, lambda _: 2).write(tmp_path / "a")
    second = Foreign("v2.1", ("bad", "fig"), (0, 1)).add(NOTE, feature, lambda i: 2 * (i >= 6)).write(tmp_path / "b")
    summary = run("lerobot", rd.merge(first, second), out)
    assert summary.written == 3 and ["another input's tasks" in one.reason for one in summary.failed] == [True]
    assert run("lerobot", rd.merge(first, second), tmp_path / "without", drop_fields=NOTE).written == 4


def test_task_tables_are_joined_and_columns_that_index_them_mended(tmp_path, out):
    feature = {"dtype": "int64", "shape": [1]}
    first = Foreign("v3.0", ("pear", "plum", "good"), (1, 0)).add(NOTE, feature, lambda _: 2).write(tmp_path / "a")
    second = Foreign("v2.1", ("bad", "fig", "pear"), (1, 2)).add(NOTE, feature, lambda _: 0).write(tmp_path / "b")
    found, _ = convert(rd.merge(first, second), out)
    assert found.tasks == ["pear", "plum", "good", "bad", "fig"]
    assert found.column("task_index")[::6].tolist() == [1, 0, 4, 0] and found.column(NOTE)[::6].tolist() == [2, 2, 3, 3]
    assert found.column("index").tolist() == list(range(24)) and found.stats[NOTE]["max"] == [3]
    assert packets(out, TOP) == packets(first, TOP) + packets(second, TOP)
    built = run("build", rd.merge(first, second), tmp_path / "built").folder
    table = json.loads((built / "metadata.json").read_text())["task_table"]
    notes = {one["episode_metadata/source_input"]: one["steps/annotation/human/note"][0] for one in load(built)}
    assert {name: table[str(number)] for name, number in notes.items()} == {b"a": "good", b"b": "bad"}


def test_a_file_is_carried_only_if_all_inputs_have_the_same(tmp_path, out):
    inputs = []
    for name in "ab":
        foreign = Foreign()
        foreign.files = {"meta/modality.json": '{"state": {"all": {}}}', "meta/who.txt": name}
        inputs.append(foreign.write(tmp_path / name))
    _, summary = convert(rd.merge(*inputs), out)
    assert (out / "meta/modality.json").exists() and not (out / "meta/who.txt").exists()
    assert "b: meta/who.txt left out: not every input has the same" in said(summary)


def test_all_differences_are_told_at_once_and_their_flags_settle_them(tmp_path, out):
    wide = {"dtype": "float32", "shape": [14], "names": None}
    foreign = (
        Foreign().add(STATE, wide, lambda i: [np.float32(i)] * 14).add("action", wide, lambda i: [np.float32(i)] * 14)
    )
    theirs = foreign.add("force", {"dtype": "float32", "shape": [1]}, np.float32).write(tmp_path / "theirs")
    ours = record(tmp_path / "ours", 2, size=(32, 32))
    message = refusal(ours, theirs, out=out, rename="cam_high=top")
    for part in (
        "25 fps in ours, 10 fps in theirs: pass --resample 10",
        "(cam_left_wrist, cam_right_wrist only in ours): pass --drop-fields cam_left_wrist,cam_right_wrist",
        "(force only in theirs): pass --drop-fields force",
        "top is 32x32x3 uint8 in ours, 48x64x3 uint8 in theirs: pass --resize 32x32",
    ):
        assert part in message
    flags = {"rename": "cam_high=top", "resample": 10, "resize": "32x32", "drop_fields": "force"}
    found, summary = convert(rd.merge(ours, theirs), out, inputs=flags | {"cameras": "cam_high,top"})
    assert [row["length"] for row in found.episodes] == [2, 6, 6, 6] and found.info["fps"] == 10
    assert steps_shown(found.frames(TOP, 2)) == list(range(6, 12))
    assert list(summary.warnings) == ["the robot is agilex in ours, arm in theirs"]


def test_widths_units_of_time_and_the_order_of_axes_are_differences_too(tmp_path, out):
    usual, turned = Foreign().write(tmp_path / "usual"), Foreign()
    turned.features["action"] = turned.features["action"] | {"names": ["y", "x"]}
    turned = turned.add("action", None, lambda i: [np.float32(-i), np.float32(i)]).write(tmp_path / "turned")
    assert "action are in another order, [x, y] in usual, [y, x] in turned" in refusal(usual, turned, out=out)
    assert "action is 2 wide in usual, 14 wide in agilex" in refusal(usual, DUMMY / "agilex", out=out)
    assert "unknown" in refusal(usual, dataset(counting(3), fps=None), out=out)
    found, _ = convert(rd.merge(usual, turned).map(rd.Profile({"action": "a[x,y]"})), out)
    assert found.column("action", 3)[1].tolist() == [1, -1]


def test_other_names_of_axes_are_a_warning_and_narrower_numbers_are_widened(tmp_path, out):
    double = {"dtype": "float64", "shape": [2], "names": ["a", "b"]}
    second = Foreign().add("action", double, lambda i: [i + 0.1] * 2).write(tmp_path / "b")
    found, summary = convert(rd.merge(Foreign().write(tmp_path / "a"), second), out)
    assert found.features["action"]["dtype"] == "float64" and found.column("action", 3)[0].tolist() == [0.1, 0.1]
    assert "the dimensions of action have other names in b than in a" in said(summary)


def test_a_name_that_no_input_has_a_flag_that_none_takes_and_an_input_given_twice(mixed, out):
    assert "In new, --rename names nope" in refusal(*mixed, out=out, rename="nope=a")
    assert "In old, --cameras names nope" in refusal(*mixed, out=out, cameras="cam_high,nope")
    assert "--drop-idle applies to DROID" in refusal(*mixed, out=out, drop_idle=True)
    assert "is given twice" in refusal(*mixed, mixed[0] / ".", out=out)
    with pytest.raises(rd.ConversionError, match="is the input"):
        run("lerobot", rd.merge(*mixed), mixed[1])
    assert run("lerobot", rd.merge(*mixed), out, no_trim=True).steps == 10 + 11 + 4 + 5


def test_each_input_keeps_its_own_selection_and_functions(mixed, out):
    def export(factor):
        first = rd.open_dataset(mixed[0], inputs=rd.InputOptions(limit=1)).map(lambda e: [e[:3], e[3:]])
        second = rd.open_dataset(mixed[1], inputs=rd.InputOptions(exclude="episode_0"))
        merged = rd.merge(first, second.map(lambda e: e.replace({"action": factor * np.ones((len(e), 14), "f4")})))
        summary = run("lerobot", merged, out)
        assert verified(summary, merged) == 3 and LeRobot(out).column("action", 2).mean() == factor
        return counts(summary)

    assert [export(1), export(1), export(2)] == [(3, 0, 2, 0), (0, 3, 2, 0), (1, 2, 2, 0)]
    assert [row["length"] for row in LeRobot(out).episodes] == [3, 4, 5]


def test_functions_see_the_common_names_and_merges_nest(mixed, out):
    mine = [counting(3, size=(48, 64))]
    narrow = rd.Profile({"state": "s.observation/state[0:2]", "action": "a[0:2]", "cameras": {"top": "cam_high"}})
    inner = rd.merge(*mixed).filter(lambda e: e["observation/state"].shape == (len(e), 14) and len(e) != 4).map(narrow)
    merged = rd.merge(rd.from_episodes(mine, fps=25), inner).map(rd.DropFields("step"))
    assert [len(one) for one in merged] == [3, 7, 8, 5]
    assert verified(run("lerobot", merged, out), merged) == 4


def test_selections_go_by_a_path_in_any_input_or_in_one(mixed, tmp_path):
    def seeds(**inputs):
        return [len(one) - 3 for one in rd.merge(*mixed, inputs=rd.InputOptions(**inputs))]

    assert seeds(exclude="episode_4.hdf5") == [5, 2] and seeds(exclude="new/episode_4.hdf5") == [5, 1, 2]
    assert seeds(exclude=str(mixed[0] / "episode_4.hdf5")) == [5, 1, 2] and seeds(include="old") == [1, 2]
    assert seeds(limit=3) == [4, 5, 1] and seeds(task="one", max_per_task=1) == [4]
    retold = rd.merge(*mixed).map(rd.SetTasks(paths={"old/episode_5.hdf5": "Last"}))
    assert [one.task == "Last" for one in retold] == [False, False, False, True]


def test_an_odd_or_broken_recording_costs_only_itself(mixed, out):
    record(mixed[0], 6)
    record(mixed[0], 0, size=(32, 32))
    (mixed[0] / "episode_1.hdf5").write_bytes(b"torn")
    summary = run("lerobot", rd.merge(*mixed), out)
    assert [one.source for one in summary.failed] == ["new/episode_0.hdf5", "new/episode_1.hdf5"]
    assert "pass --resize" in said(summary) and seeds_in("lerobot", out) == [4, 5, 6, 1, 2]


@pytest.mark.extended
def test_droid_is_filtered_as_for_one_input(tmp_path):
    merged = rd.merge(DUMMY / "droid", shutil.copytree(DUMMY / "droid", tmp_path / "more"))
    for job, written in {"build": 6, "video": 6, "lerobot": 10, "tfrecord": 10}.items():
        assert verified(run(job, merged, tmp_path / job), merged) == written
    assert run("video", merged, tmp_path / "all", keep_failures=True).written == 8


@pytest.mark.cases(1)
@pytest.mark.parametrize("job", ["build", "video", "lerobot"])
def test_it_resumes_follows_its_inputs_and_is_appended_to(job, mixed, tmp_path, out):
    assert counts(run(job, rd.merge(*mixed), out)) == (4, 0, 0, 0)
    assert counts(run(job, rd.merge(*mixed), out)) == (0, 4, 0, 0)
    record(mixed[0], 6)
    assert counts(run(job, rd.merge(*mixed), out)) == (1, 4, 0, 0)
    run(job, rd.merge(*mixed), tmp_path / "fresh")
    assert files(out) == files(tmp_path / "fresh")

    third = record(tmp_path / "third", 7)
    assert counts(run(job, rd.merge(*mixed, third), out, APPEND)) == (1, 5, 0, 0)
    shutil.rmtree(mixed[0])
    summary = run(job, record(tmp_path / "fourth", 8), out, APPEND)
    assert counts(summary) == (1, 6, 0, 0) and seeds_in(job, out) == in_order(job, [4, 5, 6, 1, 2, 7, 8])
    assert verified(summary, rd.merge(mixed[1], third, tmp_path / "fourth")) == 4


def test_a_result_of_one_input_says_how_others_join_it(mixed, out):
    run("lerobot", mixed[0], out)
    with pytest.raises(rd.ConversionError, match="append one at a time, or merge them into a new folder"):
        run("lerobot", rd.merge(*mixed), out, APPEND)


@pytest.mark.cases(1)
@every_job
def test_worker_processes_and_shares_give_the_same_bytes(job, mixed, tmp_path, out):
    merged = rd.merge(*mixed).map(rd.Resample(12.5))
    run(job, merged, tmp_path / "alone")
    run(job, merged, out, replace(QUICK, num_jobs=2, job_index=1))
    assert counts(run(job, merged, out, rd.RunOptions(workers=1, quiet=True))) == (2, 2, 0, 0)
    assert files(out) == files(tmp_path / "alone")


@pytest.mark.usefixtures("in_threads")
def test_the_command(mixed, capsys, out):
    new, old = mixed
    assert run_command(capsys, "export", "lerobot", old, new, out)[1]["written"] == 4
    assert run_command(capsys, "verify", out, "--against", old, new)[1]["compared"] == 4
    assert run_command(capsys, "verify", "--against", old, "--against", new, out)[0] == 0
    status, report = run_command(capsys, "verify", out, "--against", old)
    assert status == 1 and "the source has no such episode" in str(report["problems"])
    assert "needs --name" in run_command(capsys, "build", old, new)[1]["error"]
    assert run_command(capsys, "build", "agilex", new, old.with_name("last month"), "--name", "both")[1]["written"] == 4
    report = run_command(capsys, "inspect", old, new, "--workers", 1, "--trim", "end")[1]
    assert report["next_command"] == f"robo-datasets export lerobot {old} {new} OUT --trim end"


@pytest.mark.parametrize(
    ("places", "names"),
    [
        (["/data/a", "gs://bucket/b"], ["a", "b"]),
        (["/data/may/raw", "/data/june/raw", "/data/c"], ["may/raw", "june/raw", "c"]),
        (["/tfds/mine/default/1.0.0", "/oxe/droid/1.0.0"], ["mine", "droid"]),
        (["/data/a", "/data/a"], ["a", "a (2)"]),
    ],
)
def test_inputs_are_named_by_the_ends_of_their_paths(places, names):
    assert names_of(places) == names
