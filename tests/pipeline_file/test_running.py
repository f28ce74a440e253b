"""`run FILE` does what the flags do."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import robo_datasets as rd
from robo_datasets.report.review import target as review_target
from tests.contract.test_other_package import install_by_hand, runner
from tests.jobs.test_cluster import Dask
from tests.support.edits import run_command
from tests.support.helpers import APPEND, OVERWRITE, QUICK, LeRobot, command, counts, files, record, reviewed, seeds_in
from tests.support.marks import DROP, marks_on
from tests.support.pipelines import record_in, run_pipeline, to, write_pipeline
from tests.support.takes import TINY

COMMANDS = {
    "tfds": "build {} --name my_robot --data-dir {}",
    "review": "review {} {}",
    **{name: f"export {name} {{}} {{}}" for name in ("lerobot", "video", "tfrecord")},
}


@pytest.mark.cases(1)
@pytest.mark.parametrize("days", [["monday"], ["monday", "tuesday"]], ids=["one input", "two"])
def test_flags_and_a_file_give_the_same_bytes_and_each_updates_the_others_result(days, lab, capsys):
    def by_flags(format_, out):
        words = COMMANDS[format_].format(" ".join(str(lab / day) for day in days), out).split()
        return run_command(capsys, *words, "--resample", 12.5, "--fps", 25, "--drop-episodes", 1)[1]

    def by_file(folder):
        outputs = [to(name, f"{folder}/{name}") for name in COMMANDS]
        return run_pipeline(lab, days, *outputs, resample=12.5, fps=25, drop_episodes=1)

    assert all(by_flags(name, lab / "flags" / name)["written"] for name in COMMANDS)
    assert all(summary.written for summary in by_file("file"))
    for name in COMMANDS.keys() - {"review"}:  # whose page shows the command
        assert files(lab / "file" / name, with_record=True) == files(lab / "flags" / name, with_record=True)
    assert [summary.written for summary in by_file("flags")] == [0] * 5
    assert [by_flags(name, lab / "file" / name)["written"] for name in COMMANDS] == [0] * 5


def test_with_one_input_it_makes_no_difference_where_a_key_stands(lab):
    run_pipeline(lab, ["monday"], to("lerobot"), resize="8x8", exclude=["episode_0.hdf5", "episode_1.hdf5"])
    own = {"path": "monday", "resize": "8x8", "exclude": "episode_0.hdf5"}
    (summary,) = run_pipeline(lab, [own], to("lerobot", exclude="episode_1.hdf5"))
    assert counts(summary) == (0, 1, 2, 0) and seeds_in("lerobot", lab / "lerobot") == [2]


def test_each_input_and_each_output_has_its_own_options(lab):
    inputs = [{"path": "monday", "task": "Stir", "drop_episodes": 0}, {"path": "tuesday", "task": "Pour", "fit": "pad"}]
    run_pipeline(lab, inputs, to("lerobot"), to("lerobot", "small", resize="4x8", drop_episodes=4), resize="8x8")
    whole, small = LeRobot(lab / "lerobot"), LeRobot(lab / "small")
    assert [row["tasks"] for row in whole.episodes] == [["Stir"]] * 2 + [["Pour"]] * 2
    assert (seeds_in("lerobot", lab / "lerobot"), seeds_in("lerobot", lab / "small")) == ([1, 2, 3, 4], [1, 2, 3])
    assert [one.features["observation.images.cam_high"]["shape"] for one in (whole, small)] == [[8, 8, 3], [4, 8, 3]]


def test_paths_begin_in_the_files_folder(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TFDS_DATA_DIR", "data")
    (lab / "bad.txt").write_text("monday/episode_0.hdf5\n")
    (lab / "tasks.json").write_text(json.dumps({"paths": {"monday/episode_1.hdf5": "Stir"}}))
    (lab / "profile.json").write_text(json.dumps({"state": "observation/qpos[:3]", "action": "action[:3]"}))
    for decoy in ("bad.txt", "tasks.json", "profile.json"):
        Path(decoy).write_text("*")
    outputs = to("lerobot", "~/out", profile="profile.json"), {"format": "tfds"}
    run_pipeline(lab, ["monday"], *outputs, exclude="bad.txt", tasks="tasks.json")
    found = LeRobot(tmp_path / "home/out")
    assert seeds_in("lerobot", found.root) == [1, 2] and found.episodes[0]["tasks"] == ["Stir"]
    assert found.features["action"]["shape"] == [3]
    assert (Path.cwd(), os.environ["TFDS_DATA_DIR"]) == (tmp_path / "elsewhere", "data")
    for given in ("agilex_rdt", {"path": "agilex_rdt", "data_dir": "../elsewhere/data"}):
        assert run_pipeline(lab, [given], to("video"))[0].splits == {"train": 2}


def test_the_weekly_routine(lab):
    week = lab / "recordings"
    shutil.move(lab / "monday", week / "monday")
    (lab / "marks.json").write_text("{}")
    file = write_pipeline(lab, ["recordings"], to("review"), to("lerobot"), marks="marks.json")

    def run():
        review, export = rd.run_pipeline(file, run=APPEND)
        return review.splits["train"], export.written, seeds_in("lerobot", lab / "lerobot")

    assert run() == (3, 3, [0, 1, 2])
    marks_on(week, lab / "marks.json", {"monday/episode_1.hdf5": DROP | {"note": "SECRET"}})
    assert run()[1:] == (0, [0, 2]) and "SECRET" not in json.dumps(record_in(lab / "lerobot"))
    shutil.rmtree(week / "monday")
    (export,) = rd.run_pipeline(file, run=APPEND)  # a week without recordings
    assert counts(export)[:2] == (0, 2)
    shutil.move(lab / "tuesday", week / "tuesday")
    assert run() == (2, 2, [0, 2, 3, 4])
    assert run() == (2, 0, [0, 2, 3, 4])


def test_a_review_follows_the_file_to_another_input_and_knows_its_command(lab, monkeypatch):
    seen, plan = [], review_target.plan
    monkeypatch.setattr(
        review_target, "plan", lambda dataset, commands: seen.append(commands) or plan(dataset, commands)
    )
    (lab / "marks.json").write_text("{}")
    for day in ("monday", "tuesday"):
        run_pipeline(lab, [day], to("review"), to("video"), run=APPEND, marks="marks.json")
    assert len(reviewed(lab / "review")["rows"]) == 2 and seeds_in("video", lab / "video") == [0, 1, 2, 3, 4]
    assert (seen[-1].run(), seen[-1].marks_file) == (f"robo-datasets run {lab}/lab.yaml --append", f"{lab}/marks.json")


def test_a_file_that_gains_an_input_is_refused_or_made_anew_as_the_flags_are(lab):
    run_pipeline(lab, ["monday"], to("video"))
    for run, way_out in ((QUICK, "replace it with --overwrite"), (APPEND, "append one at a time")):
        with pytest.raises(rd.ConversionError, match=way_out):
            run_pipeline(lab, ["monday", "tuesday"], to("video"), run=run)
    run_pipeline(lab, ["monday", "tuesday"], to("video"), run=OVERWRITE)
    assert seeds_in("video", lab / "video") == [0, 1, 2, 3, 4]


def test_one_input_with_options_of_its_own_is_appended_to_a_merge(lab):
    run_pipeline(lab, ["monday", "tuesday"], to("lerobot"), resize="8x8")
    record(lab / "friday", 5, size=TINY)
    friday = {"path": "friday", "default_task": "Stir", "resize": "8x8"}
    assert run_pipeline(lab, [friday], to("lerobot"), run=APPEND)[0].written == 1
    assert seeds_in("lerobot", lab / "lerobot") == [0, 1, 2, 3, 4, 5]


@pytest.mark.cases(5)
@pytest.mark.parametrize(
    ("inputs", "second", "message"),
    [
        (["monday"], to("video", "./first/"), "give each a folder of its own"),
        (["monday"], to("video", "first/videos"), "give each a folder of its own"),
        (["monday"], to("video", "first_val"), "give each a folder of its own"),
        (["monday"], to("video", "link"), "which is an input"),
        (["monday"], to("video", "."), "which holds the input"),
        (["monday"], to("video", "tuesday"), "holds other files"),
        (["monday"], to("video", split="test", val_fraction=0), "has no split 'test'"),
        (["monday"], to("video", marks="marks.json"), "marks.json"),
        (["monday"], to("video", exclude="bad.txt"), "there is no such list file"),
        (["monday"], to("video", profile="profile.json"), "--profile profile.json is not"),
        (["monday"], to("video", "s3://me:hunter2@bucket/out"), "holds credentials"),
        (["monday"], to("tfds", name="mnist"), "TFDS has a dataset called mnist"),
        (["monday", "sunday"], to("video"), "inputs[1]: sunday is neither a folder nor a dataset"),
        (["monday"], to("lerobot", drop_fields="qvell"), "qvell"),
        (["monday"], to("lerobot", views="primary=top", **{"for": "openpi"}), "top"),
        (["monday"], to("video", exclude="*"), "no episode of"),
        (["sunday"], to("video"), "inputs[0]: sunday is neither a folder nor a dataset"),
        (["monday"], to("video", drop_episodes=7), "outputs[1].drop_episodes: --drop-episodes"),
        (["monday"], to("video", cut="0=:500"), "--cut 0=:500: monday/"),
        (["monday", "link"], to("video"), "is given twice"),
        (
            [{"path": "monday", "resize": "4x4"}],
            to("video", resize="8x8"),
            "inputs[0].resize has another value",
        ),
        ([{"path": "monday", "val_fraction": 0.5}, "tuesday"], to("video"), "give it under edits"),
    ],
)
def test_nothing_is_written_if_any_output_is_refused(inputs, second, message, lab, capsys):
    (lab / "link").symlink_to("monday")
    file = write_pipeline(lab, inputs, to("lerobot", "first"), second, val_fraction=0.5)
    before = sorted(lab.rglob("*"))
    status, printed = run_command(capsys, "run", file)
    assert status == 2 and message in printed["error"] and printed["error"].startswith(f"{file}, line ")
    assert "hunter2" not in printed["error"] and sorted(lab.rglob("*")) == before


def test_nor_if_a_later_output_was_made_with_other_options(lab):
    run_pipeline(lab, ["monday"], to("video"))
    with pytest.raises(rd.ConversionError, match=r"outputs\[1\]: .* was made with other options: --resize"):
        run_pipeline(lab, ["monday"], to("tfrecord"), to("video"), resize="8x8")
    assert not (lab / "tfrecord").exists()


def test_statuses_and_summaries_are_those_of_the_commands(lab, capsys):
    (lab / "monday/torn.hdf5").write_text("junk")
    status, printed = run_command(capsys, "run", write_pipeline(lab, ["monday"], to("video"), to("tfrecord")))
    shown = [(one["format"], one["path"], one["written"], len(one["failed"])) for one in printed["outputs"]]
    assert (status, shown) == (1, [(name, str(lab / name), 3, 1) for name in ("video", "tfrecord")])
    file = write_pipeline(lab, ["tuesday"], to("video", "none", limit=1, val_fraction=0.5), to("video", "all"))
    status, printed = run_command(capsys, "run", file)
    assert status == 2 and "outputs[0].val_fraction: --val-fraction" in printed["error"]
    assert ["error" in one for one in printed["outputs"]] == [True, False] and seeds_in("video", lab / "all") == [3, 4]


def test_only_some_outputs(lab):
    file = write_pipeline(lab, ["tuesday"], to("video"), to("tfrecord", "a"), to("tfrecord", "b/"))
    assert [one.folder.name for one in rd.run_pipeline(file, only=["video", "./b"], run=QUICK)] == ["video", "b"]
    with pytest.raises(rd.ConversionError, match=r"--only c is not an output of .*; it has video, tfrecord, a, b"):
        rd.run_pipeline(file, only="c", run=QUICK)


def test_shares_of_an_array_and_restoring(lab):
    file = write_pipeline(lab, ["monday"], to("video"), to("tfrecord"), exclude="episode_1.hdf5")
    for index in range(2):
        rd.run_pipeline(file, run=replace(QUICK, num_jobs=2, job_index=index))
    assert [counts(one) for one in rd.run_pipeline(file, run=QUICK)] == [(0, 2, 1, 0)] * 2
    Path("back.txt").write_text("episode_1.hdf5")
    run_pipeline(lab, ["monday"], to("video"), run=replace(APPEND, restore=["back.txt"]))
    assert sorted(seeds_in("video", lab / "video")) == [0, 1, 2]


@pytest.mark.extended
def test_on_a_cluster_whose_workers_are_in_another_folder(lab, tmp_path):
    (lab / "profile.json").write_text(json.dumps({"state": "observation/qpos[:3]", "action": "action[:3]"}))
    (lab / "bad.txt").write_text("monday/episode_0.hdf5")
    inputs = [{"path": "monday", "task": "Stir"}, "tuesday"]
    edits = {"profile": "profile.json", "exclude": "bad.txt"}
    run_pipeline(lab, inputs, to("lerobot", "local"), **edits)
    with Dask(tmp_path) as cluster:
        cluster.fill(1)
        run_pipeline(lab, inputs, to("lerobot"), run=rd.RunOptions(scheduler=cluster.address, quiet=True), **edits)
    assert files(lab / "lerobot", with_record=True) == files(lab / "local", with_record=True)


def test_another_packages_format_in_worker_processes(lab, tmp_path):
    install_by_hand(tmp_path / "site")
    write_pipeline(lab, ["tuesday"], to("csv"))
    run = runner(f"{tmp_path / 'site'}{os.pathsep}{Path(rd.__file__).parents[1]}")
    assert run("run", "../lab/lab.yaml", "--workers", 2)["outputs"][0]["written"] == 2
    assert record_in(lab / "csv")["pipeline"]["outputs"] == [{"format": "csv", "path": "out"}]


def test_a_command_without_a_file_loads_neither_library(lab):
    timed = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    result = command("export", "tfrecord", lab / "tuesday", lab / "out", "--workers", 1, env=timed)
    assert record_in(lab / "out") and "pydantic" not in result.stderr and "yaml" not in result.stderr
