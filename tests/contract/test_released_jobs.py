"""The results that a release has stored of every kind of job still open, verify, update and take new episodes."""

import contextlib
import shutil
from dataclasses import replace

import pytest

import robo_datasets as rd
from tests.support.helpers import APPEND, QUICK, LeRobot, files, index, load, record, records, reviewed
from tests.support.released_jobs import CASES, TINY, extract, takes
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
