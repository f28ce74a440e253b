"""`--val-fraction` in exports: each episode is on the side that a build gives it."""

import json
import shutil

import pytest

import robo_datasets as rd
from tests.support.foreign_lerobot import said
from tests.support.helpers import APPEND, DUMMY, EXPORTS, LeRobot, counts, index, load, record, run

SEEDS = range(8)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = record(tmp_path_factory.mktemp("in"), *SEEDS, name="task/episode_{}.hdf5")
    (folder / "task/expanded_instruction.json").write_text(json.dumps({"instruction": "Roll"}))
    return folder


@pytest.fixture(scope="module")
def held_out(source, tmp_path_factory):
    built = run("build", source, tmp_path_factory.mktemp("built"), val_fraction=0.4).folder
    seeds = sorted(len(episode["steps/action"]) - 3 for episode in load(built, "val"))
    assert 1 < len(seeds) < 7
    return seeds


def sides(job, out):
    if job == "lerobot":
        found, numbers = LeRobot(out), {}
        for split, span in found.info["splits"].items():
            numbers[split] = [row["length"] - 3 for row in found.episodes[slice(*map(int, span.split(":")))]]
        return numbers
    if job == "video":
        pairs = [(row["split"], row["num_frames"] - 3) for row in index(out) if "cam_high" in row["path"]]
    else:
        pairs = [(path.parts[-3], int(path.stem[-1])) for path in out.glob("*/task/*.tfrecord")]
        assert all(any((out / split / "task").glob("*.json")) for split, _ in pairs)
    return {split: sorted({seed for side, seed in pairs if side == split}) for split, _ in pairs}


@pytest.mark.parametrize("job", EXPORTS)
def test_both_sides_are_written_and_verify(job, source, held_out, out):
    summary = run(job, source, out, val_fraction=0.4)
    assert sides(job, out) == {"train": [seed for seed in SEEDS if seed not in held_out], "val": held_out}
    assert summary.splits == {"train": 8 - len(held_out), "val": len(held_out)}
    assert ("lerobot trains on all" in said(summary)) == (job == "lerobot")
    report = rd.verify(out, against=source, quiet=True)
    assert (report.problems, report.compared) == ([], 8)
    assert counts(run(job, source, out, val_fraction=0.4)) == (0, 8, 0, 0)


@pytest.mark.parametrize("job", EXPORTS)
def test_split_takes_one_side(job, source, held_out, out):
    summary = run(job, source, out, val_fraction=0.4, split="val")
    assert sides(job, out) == {"val": held_out} and summary.filtered == {"split train left out": 8 - len(held_out)}
    assert not rd.verify(out, against=source, quiet=True).problems


def test_an_update_keeps_the_ranges_and_append_the_numbers(source, held_out, tmp_path, out):
    growing = shutil.copytree(source, tmp_path / "in")
    late = growing / f"task/episode_{min(set(SEEDS) - set(held_out))}.hdf5"
    late.rename(tmp_path / "late")
    for folder in (out, tmp_path / "appended"):
        run("lerobot", growing, folder, val_fraction=0.4)
    before = LeRobot(out).episodes
    (tmp_path / "late").rename(late)
    assert counts(run("lerobot", growing, out, val_fraction=0.4)) == (1, 7, 0, 0)
    assert sides("lerobot", out)["val"] == held_out
    summary = run("lerobot", growing, tmp_path / "appended", APPEND, val_fraction=0.4)
    after = LeRobot(tmp_path / "appended").episodes
    assert [row["source_path"] for row in after[:7]] == [row["source_path"] for row in before]
    assert "a split must be one range" in said(summary)
    assert not rd.verify(tmp_path / "appended", against=growing, quiet=True).problems


@pytest.mark.parametrize("job", EXPORTS)
def test_a_source_with_splits_is_refused_and_an_empty_side_is_told(job, source, out):
    with pytest.raises(rd.ConversionError, match="needs a source with only `train`"):
        run(job, DUMMY / "bridge", out, val_fraction=0.4)
    assert "puts none of the 8 episodes in `val`" in said(run(job, source, out, val_fraction=1e-6))
