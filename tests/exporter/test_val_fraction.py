"""`--val-fraction`: the number that is held out, sides that never change, and folders that trainers cannot mix."""

import json
import shutil

import numpy as np
import pytest

import robo_datasets as rd
from tests.support.helpers import APPEND, DUMMY, EXPORTS, JOBS, OVERWRITE, LeRobot, counts, files, run
from tests.support.takes import Take, sides_in, val_folder

pytestmark = pytest.mark.grid("job")

SIDECAR = "expanded_instruction_gpt-4-turbo.json"


def write(folder, motions):
    for motion in motions:
        Take(motion).write(folder / f"task/episode_{motion}.hdf5")
    (folder / "task" / SIDECAR).write_text(json.dumps({"instruction": "Pour"}))
    return folder


def sides(job, out):
    """By motion."""
    return {take.motion: side for take, side in sides_in(job, out)}


def problems(summary, source):
    return rd.verify(summary.folder, against=source, quiet=True).problems


@pytest.fixture
def source(tmp_path):
    return write(tmp_path / "in", range(8))


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """The sides that a first build gives `source`."""
    folder = tmp_path_factory.mktemp("drawn")
    run("build", write(folder / "in", range(8)), folder / "out", val_fraction=0.4)
    return sides("build", folder / "out")


@pytest.mark.parametrize("job", JOBS)
def test_every_job_holds_out_the_same_three_of_eight(job, source, drawn, out):
    summary = run(job, source, out, val_fraction=0.4)
    assert summary.splits == {"train": 5, "val": 3} and sides(job, out) == drawn and problems(summary, source) == []
    assert summary.val_folder == (val_folder(out) if job in ("lerobot", "tfrecord") else None)
    assert counts(run(job, source, out, val_fraction=0.4)) == (0, 8, 0, 0)


@pytest.mark.cases(1)
@pytest.mark.parametrize(("episodes", "fraction", "held_out"), [(18, 0.2, 4), (18, 1e-6, 1), (2, 0.1, 1), (10, 0.5, 5)])
def test_the_count_is_the_rounded_share_and_at_least_one(episodes, fraction, held_out, tmp_path):
    takes = (rd.Episode.from_arrays({"action": np.ones((2 + one, 2), "f4")}, task="Pour") for one in range(episodes))
    source, found = run("lerobot", rd.from_episodes(takes, fps=30), tmp_path / "in").folder, {}
    for side in ("train", "val"):
        run("lerobot", source, tmp_path / side, val_fraction=fraction, split=side)
        found[side] = [row["length"] for row in LeRobot(tmp_path / side).episodes]
    assert len(found["val"]) == held_out and sorted(found["train"] + found["val"]) == list(range(2, 2 + episodes))


def test_a_lerobot_dataset_has_only_one_side_in_its_rows_and_its_statistics(source, drawn, out):
    run("lerobot", source, out, val_fraction=0.4)
    for side, folder in (("train", out), ("val", val_folder(out))):
        dataset = LeRobot(folder)
        assert [row["length"] - 3 for row in dataset.episodes] == sorted(one for one in drawn if drawn[one] == side)
        assert dataset.stats["action"]["count"] == [len(dataset.rows)] == [dataset.info["total_frames"]]


def test_rdt_finds_no_held_out_record_below_its_folder_and_a_sidecar_on_each_side(source, drawn, out):
    run("tfrecord", source, out, val_fraction=0.4)
    for side, folder in (("train", out), ("val", val_folder(out))):
        names = [f"episode_{motion}.tfrecord" for motion in drawn if drawn[motion] == side]
        assert sorted(files(folder)) == sorted(f"{side}/task/{name}" for name in (*names, SIDECAR))


def test_split_all_gives_one_dataset_and_leaving_it_out_takes_that_apart_again(source, drawn, out):
    run("lerobot", source, out, val_fraction=0.4, split="all")
    assert LeRobot(out).info["splits"] == {"train": "0:5", "val": "5:8"} and not val_folder(out).exists()
    assert counts(run("lerobot", source, out, val_fraction=0.4)) == (0, 8, 0, 0) and sides("lerobot", out) == drawn
    assert counts(run("lerobot", source, out, val_fraction=0.4, split="all")) == (0, 8, 0, 0)
    assert not val_folder(out).exists()


@pytest.mark.parametrize("job", EXPORTS)
def test_split_takes_one_side(job, source, drawn, out):
    summary = run(job, source, out, val_fraction=0.4, split="val")
    assert sorted(sides(job, out)) == sorted(motion for motion in drawn if drawn[motion] == "val")
    assert summary.filtered == {"split train left out": 5} and problems(summary, source) == []


@pytest.mark.cases(1)
@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("options", [APPEND, OVERWRITE], ids=["append", "overwrite"])
def test_no_side_changes_with_a_rename_or_with_more_episodes(options, job, source, drawn, out):
    run(job, source, out, val_fraction=0.4)
    (source / "task").rename(source / "renamed")
    summary = run(job, write(source, range(8, 15)), out, options, val_fraction=0.4)
    assert summary.splits == {"train": 9, "val": 6} and drawn.items() <= sides(job, out).items()
    assert problems(summary, source) == []


@pytest.mark.extended
def test_split_train_of_an_appended_export_takes_only_its_training_episodes(source, tmp_path, out):
    for folder in (source, write(tmp_path / "more", range(8, 15))):
        run("lerobot", folder, out, APPEND, val_fraction=0.4, split="all")
    for side, count in (("train", 9), ("val", 6)):
        summary = run("lerobot", out, tmp_path / side, split=side)
        wanted = [row["length"] for row in LeRobot(out).episodes if row["source_split"] == side]
        assert [row["length"] for row in LeRobot(tmp_path / side).episodes] == wanted and len(wanted) == count
        assert problems(summary, out) == []


def test_a_trainer_gets_no_held_out_episode_of_a_lerobot_input(source, tmp_path, out):
    run("lerobot", source, tmp_path / "both", val_fraction=0.4, split="all")
    summary = rd.export_lerobot(tmp_path / "both", out, options=rd.LeRobotOptions(trainer="openpi"), run=APPEND)
    assert summary.splits == {"train": 5}


def test_a_copy_of_a_recording_is_on_its_side(tmp_path, out):
    source = write(tmp_path / "in", range(4))
    shutil.copytree(source / "task", source / "copies")
    run("video", source, out, val_fraction=0.5)
    found = sides_in("video", out)
    assert len(set(found)) == 4 and [side for _, side in found].count("val") == 4


def test_an_out_inside_the_input_is_no_neighbour_of_itself(source):
    for _ in range(2):
        assert not run("lerobot", source, source / "out", val_fraction=0.4).warnings


def test_a_folder_that_is_in_the_way_of_the_held_out_episodes_is_left_alone(source, out):
    val_folder(out).mkdir()
    (val_folder(out) / "notes.txt").write_text("mine")
    with pytest.raises(rd.ConversionError, match=r"out_val, which holds files that .* has no record of"):
        run("lerobot", source, out, OVERWRITE, val_fraction=0.4)
    assert files(val_folder(out)) == {"notes.txt": b"mine"}


def test_verify_notices_a_missing_val_folder_and_an_episode_on_both_sides(source, tmp_path, out):
    run("lerobot", source, out, val_fraction=0.4)
    shutil.rmtree(val_folder(out))
    assert [one.message for one in rd.verify(out, quiet=True).problems] == ["is missing"]
    shutil.copytree(out, val_folder(out), ignore=shutil.ignore_patterns(".robo_datasets"))
    messages = [one.message for one in rd.verify(out, quiet=True).problems]
    assert messages.count("is also among the validation episodes in out_val") == 5


@pytest.mark.parametrize("job", EXPORTS)
def test_a_source_with_splits_is_refused_and_so_is_one_of_which_nothing_would_be_left(job, tmp_path, out):
    with pytest.raises(rd.ConversionError, match="needs a source with only `train`"):
        run(job, DUMMY / "bridge", out, val_fraction=0.4)
    with pytest.raises(rd.ConversionError, match="leaves none to train on"):
        run(job, write(tmp_path / "in", [0]), out, val_fraction=0.4)
