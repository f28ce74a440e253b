"""The results that a release has stored of every kind of job still open, verify, update and take new episodes."""

import contextlib

import pytest

import robo_datasets as rd
from tests.support.helpers import APPEND, QUICK, LeRobot, index, load, records, reviewed
from tests.support.released_jobs import CASES, extract
from tests.support.takes import val_folder

VERSION = 3
EVERY_JOB = [(name, job) for name, case in CASES.items() for job in case.jobs]


def lengths(job, out):
    """Of the episodes on each side, by readers that are not ours."""
    if job == "review":
        pairs = [("train", row["steps"]) for row in reviewed(out)["episodes"]]
    elif job == "lerobot":
        rows = [row for folder in (out, val_folder(out)) if folder.exists() for row in LeRobot(folder).episodes]
        pairs = [(row["source_split"], row["length"]) for row in rows]
    elif job == "video":
        by_episode = {row["path"].split("_")[1]: row for row in index(out)}
        pairs = [(row.get("split", "train"), row["num_frames"]) for row in by_episode.values()]
    elif job == "tfrecord":
        paths = [*out.rglob("*.tfrecord"), *val_folder(out).rglob("*.tfrecord")]
        pairs = [("val" if path.parent.name == "val" else "train", len(records(path))) for path in paths]
    else:
        folder = out / "my_robot/default/1.0.0"
        splits = {path.name.split("-")[1].split(".")[0] for path in folder.glob("*.tfrecord-*")}
        pairs = [(split, len(one["steps/is_first"])) for split in splits for one in load(folder, split)]
    return sorted(pairs)


def problems(case, job, folder, **inputs):
    out = folder / ("build/my_robot/default/1.0.0" if job == "build" else job)
    if job == "review":
        return []
    with contextlib.chdir(folder):
        given = rd.InputOptions(**case.inputs | inputs)
        return rd.verify(out, against=case.source(folder), inputs=given, read_all=True, quiet=True).problems


def as_it_was_run(name):
    """The flags of the last run that made a stored result."""
    run = APPEND if name in ("appended", "val_appended", "map_gone", "tasks_gone", "merge_gone") else QUICK
    return {"run": run} | ({"exclude": ["take_1.hdf5"]} if name == "excluded" else {})


@pytest.mark.parametrize(("name", "job"), EVERY_JOB)
def test_it_opens_and_updates_without_converting_anything(name, job, tmp_path):
    case, out = extract(VERSION, name, tmp_path), tmp_path / job
    before = lengths(job, out)
    if job in ("build", "lerobot"):
        stored = rd.open_dataset(out / "my_robot" if job == "build" else out)
        assert sorted(map(len, stored)) == sorted(length for _, length in before)
    for _ in range(2):
        summary = case.run(job, tmp_path, **as_it_was_run(name))
        assert (summary.written, summary.reused, summary.removed, summary.replaced) == (0, len(before), [], [])
        assert lengths(job, out) == before
    assert problems(case, job, tmp_path) == []
