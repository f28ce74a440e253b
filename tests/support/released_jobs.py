"""Jobs of every kind, whose results a release has stored in `tests/contract/stored/jobs_N_NAME.tar.gz`.

Such a file is made once, by the release that first wrote state format N: python -m tests.support.released_jobs N
"""

import contextlib
import json
import os
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import h5py
import numpy as np

import robo_datasets as rd
from dummy_data.generate import agilex_episode, film
from tests.support import bags, hdf5_layouts, replay_buffers
from tests.support.helpers import APPEND, EXPORTS, JOBS, QUICK, record, write_archive

STORED = Path(__file__).parents[1] / "contract/stored"
TINY = (16, 16)


def take(path, seed, task="Pour", **further):
    """A plain HDF5 recording of 3 + seed steps, by which any output tells it from others."""
    steps = 3 + seed
    state = hdf5_layouts.ramp(steps, 7, 100 * seed).astype("f4")
    content = {"state": state, "action": state + 1, "images/top": film(seed, 0, steps, TINY)} | further
    hdf5_layouts.write(path, content, {"/": {"fps": 20, "task": task}})


def takes(folder, *seeds):
    for seed in seeds:
        take(folder / f"take_{seed}.hdf5", seed)


def doubled(episode):
    return episode.replace({"action": episode["action"] * 2})


def has_steps(episode):
    return len(episode) > 1


def load_number(seed):
    state = hdf5_layouts.ramp(3 + seed, 7, 100 * seed).astype("f4")
    arrays = {"observation/state": state, "action": state + 1, "observation/top": film(seed, 0, 3 + seed, TINY)}
    return rd.Episode.from_arrays(arrays, task="Pour")


def write_demos(folder):
    hdf5_layouts.write_demos(folder / "raw/demos.hdf5", [hdf5_layouts.robomimic(3 + seed, seed) for seed in range(3)])


def write_zarr(folder):
    replay_buffers.write(folder / "raw/buffer.zarr", replay_buffers.pusht(12), [3, 4, 5])


def write_bags(folder):
    for seed, kind in enumerate(("bag", "lone_db3", "lone_mcap")):
        bags.write(folder / f"raw/take_{seed}", bags.steady(3 + seed, seed), kind)


def write_takes(folder):
    takes(folder / "raw", 0, 1, 2)


def write_agilex(folder):
    record(folder / "raw", 0, 1, 2, size=TINY)


def write_eight(folder):
    record(folder / "raw", *range(8), size=TINY)


def write_two_inputs(folder):
    takes(folder / "raw", 0, 1)
    takes(folder / "recorded", 2)
    rd.export_lerobot(folder / "recorded", folder / "other", run=QUICK)
    shutil.rmtree(folder / "recorded")
    shutil.rmtree(folder / "other/.robo_datasets")


def write_tasks(folder):
    write_takes(folder)
    corrections = {"paths": {"take_0.hdf5": "Stir"}, "texts": {"Pour": "Pour the tee"}}
    (folder / "tasks.json").write_text(json.dumps(corrections))


def lose_one_and_append(case, folder):
    (folder / "raw/take_0.hdf5").unlink()
    takes(folder / "raw", 3)
    case.run_all(folder, APPEND)


def lose_one(case, folder):
    (folder / "raw/take_0.hdf5").unlink()
    case.run_all(folder)


def exclude_one(case, folder):
    case.run_all(folder, exclude=["take_1.hdf5"])


def lose_an_input(case, folder):
    shutil.rmtree(folder / "other")


def append_two(case, folder):
    (folder / "raw/episode_0.hdf5").unlink()
    record(folder / "raw", 8, 9, size=TINY)
    case.run_all(folder, APPEND)


@dataclass(frozen=True)
class Case:
    """`then` is what happened after the first run of each job."""

    write: Callable
    jobs: tuple = tuple(JOBS)
    inputs: dict = field(default_factory=dict)
    source: Callable = lambda folder: folder / "raw"
    trainer: str | None = None
    then: Callable | None = None

    def run(self, job, folder, run=QUICK, **inputs):
        """Side files are given as URLs, which stay relative, and so are the same on every machine."""
        out, given = folder / job, {"inputs": rd.InputOptions(**self.inputs | inputs), "run": run}
        with contextlib.chdir(folder):
            source = self.source(folder)
            if job == "build":
                options = rd.BuildOptions(name="my_robot", trainer=self.trainer)
                return rd.build(source, data_dir=out, options=options, **given)
            if self.trainer:
                return rd.export_lerobot(source, out, options=rd.LeRobotOptions(trainer=self.trainer), **given)
            return (EXPORTS | {"review": rd.review})[job](source, out, **given)

    def run_all(self, folder, run=QUICK, **inputs):
        for path in folder.glob("raw/*"):
            os.utime(path, (1, 1))
        for job in self.jobs:
            self.run(job, folder, run, **inputs)


def merged(folder):
    return rd.merge(*(folder / name for name in ("raw", "other") if (folder / name).exists()))


def mapped(data, *values):
    for value in values:
        data = data.map(value)
    return data


def with_values(folder):
    data = rd.open_dataset(folder / "raw", inputs=rd.InputOptions(actions="absolute"))
    return mapped(data, rd.Resize(32, 32), rd.Trim("both"), rd.Resample(10), rd.SetTasks("Stir"))


def with_profile_values(folder):
    profile = rd.Profile({"state": "o.qpos[0:7]", "action": "a[0:7]"})
    return mapped(rd.open_dataset(folder / "raw"), profile, rd.Rename({"cam_high": "top"}))


CASES = {
    "hdf5": Case(write_demos, inputs={"fps": 20}),
    "zarr": Case(write_zarr),
    "bag": Case(write_bags),
    "merge": Case(write_two_inputs, source=merged),
    "merge_gone": Case(write_two_inputs, source=merged, then=lose_an_input),
    "trim": Case(write_agilex, inputs={"trim": "both"}),
    "resample": Case(write_takes, inputs={"resample": 10, "actions": "absolute"}),
    "val": Case(write_eight, inputs={"val_fraction": 0.4}),
    "val_appended": Case(write_eight, inputs={"val_fraction": 0.4}, then=append_two),
    "val_side": Case(write_eight, inputs={"val_fraction": 0.4, "split": "val"}),
    "openpi": Case(write_agilex, ("lerobot",), trainer="openpi"),
    "gr00t": Case(write_agilex, ("lerobot",), trainer="gr00t"),
    "octo": Case(write_agilex, ("build",), trainer="octo"),
    "map": Case(write_takes, source=lambda folder: rd.open_dataset(folder / "raw").map(doubled)),
    "map_gone": Case(
        write_takes, source=lambda folder: rd.open_dataset(folder / "raw").map(doubled), then=lose_one_and_append
    ),
    "values": Case(write_takes, source=with_values),
    "profile_values": Case(write_agilex, source=with_profile_values),
    "merge_values": Case(write_two_inputs, source=lambda folder: merged(folder).map(rd.Resize(32, 32))),
    "filter": Case(write_takes, source=lambda folder: rd.open_dataset(folder / "raw").filter(has_steps)),
    "items": Case(lambda folder: None, source=lambda folder: rd.from_episodes(range(3), load_number, fps=20)),
    "tasks": Case(write_tasks, inputs={"tasks": "file://tasks.json"}),
    "tasks_gone": Case(write_tasks, inputs={"tasks": "file://tasks.json"}, then=lose_one_and_append),
    "task": Case(write_takes, inputs={"task": "Stir"}),
    "appended": Case(write_takes, then=lose_one_and_append),
    "set_aside": Case(write_takes, then=lose_one),
    "excluded": Case(write_takes, then=exclude_one),
    "review": Case(write_takes, ("review",)),
    "review_gone": Case(write_takes, ("review",), then=lose_one),
}


def write_two_folders(folder):
    takes(folder / "raw", 0, 1)
    takes(folder / "other", 2)


def exclude_and_append(case, folder):
    case.run_all(folder, exclude=["take_1.hdf5"])
    shutil.rmtree(folder / "raw")
    case.run_all(folder, APPEND, exclude=["take_1.hdf5"])


def write_nested(folder):
    takes(folder / "raw", 0)
    takes(folder / "raw/inner", 1)


def write_two_tasks(folder):
    take(folder / "recorded/take_0.hdf5", 0)
    take(folder / "recorded/take_1.hdf5", 1, "A secret")
    rd.export_lerobot(folder / "recorded", folder / "raw", run=QUICK)
    shutil.rmtree(folder / "recorded")
    shutil.rmtree(folder / "raw/.robo_datasets")


def correct_and_append(case, folder):
    (folder / "tasks.json").write_text(json.dumps({"texts": {"Pour": "Pour the tea"}}))
    (folder / "raw/take_1.hdf5").unlink()
    case.run_all(folder, APPEND)


# The release got these wrong, and its `verify` passed them.
WRONG = {
    "excluded_returned": Case(write_two_folders, ("lerobot",), source=merged, then=exclude_and_append),
    "nested_merge": Case(write_nested, ("lerobot",), source=lambda at: rd.merge(at / "raw", at / "raw/inner")),
    "excluded_task": Case(write_two_tasks, ("lerobot",), {"exclude": ["take_1.hdf5"]}),
    "stale_task": Case(write_tasks, ("lerobot",), {"tasks": "file://tasks.json"}, then=correct_and_append),
    "empty_val": Case(write_takes, ("lerobot",), {"val_fraction": 0.001}),
    "trained_on_val": Case(write_eight, ("lerobot",), {"val_fraction": 0.4}, trainer="openpi"),
}


def write_aloha(folder):
    for seed in (0, 1):
        content = agilex_episode(seed, 6 + seed, TINY) | {"instruction": None, "base_action": None}
        content |= {key: film(seed, 0, 6 + seed, TINY) for key in content if "images" in key}
        hdf5_layouts.write(folder / f"raw/episode_{seed}.hdf5", content, {"/": {"sim": False}})


def write_unknown_recorder(folder):
    record(folder / "raw", 0, 1, size=TINY, instruction=None)


def write_without_rate(folder):
    for seed in (0, 1):
        take(folder / f"raw/take_{seed}.hdf5", seed)
        with h5py.File(folder / f"raw/take_{seed}.hdf5", "a") as file:
            del file.attrs["fps"]


def write_jpegs(folder):
    for seed in (0, 1):
        take(
            folder / f"raw/take_{seed}.hdf5", seed, **{"images/top": hdf5_layouts.jpegs(film(seed, 0, 3 + seed, TINY))}
        )


def write_degrees(folder):
    for seed in (0, 1):
        angle = np.float32([10] * 10 + list(range(12, 52, 4)) + [50] * (10 + seed))
        angle[[1, 4, 7, 22, 25, 28]] += 360 / 4096
        state = np.c_[angle, angle * 0 + seed]
        frames = film(seed, 0, len(angle), TINY)
        take(folder / f"raw/take_{seed}.hdf5", seed, state=state, action=state, **{"images/top": frames})


# The release guessed a value for these. Beside each stand the flags that give it.
GUESSED = {
    "aloha_at_25": (Case(write_aloha, ("build", "lerobot", "video")), {"fps": 25}),
    "unknown_recorder": (Case(write_unknown_recorder, ("lerobot", "video")), {"fps": 25, "jpeg_order": "bgr"}),
    "rate_of_10": (Case(write_without_rate, ("lerobot", "video")), {"fps": 10}),
    "jpegs_as_rgb": (Case(write_jpegs), {"jpeg_order": "rgb"}),
    "trim_of_degrees": (Case(write_degrees, inputs={"trim": "both"}), {"motion_threshold": 0.01}),
}


def write_untidy_bags(folder):
    """Only the first was read rightly. The second has a camera with jitter, and the third a command that ends early."""
    for seed in range(3):
        messages = bags.steady(12, seed)
        if seed == 1:
            pictures = enumerate(messages[2::3])
            messages[2::3] = [one._replace(stamp=one.stamp + number % 2) for number, one in pictures]
        if seed == 2:
            messages = [one for one in messages if one.topic != "/action" or one.received < 400]
        bags.write(folder / f"raw/take_{seed}", messages, "lone_mcap")


MISREAD = {"untidy_bags": Case(write_untidy_bags, ("build", "tfrecord", "lerobot"))}
EVERY_CASE = CASES | WRONG | MISREAD | {name: case for name, (case, _) in GUESSED.items()}


def archive_of(version, name):
    return STORED / f"jobs_{version}_{name}.tar.gz"


def state_files(folder):
    return [path for name in ("job", "manifest", "recap") for path in folder.rglob(f"{name}.json")]


def extract(version, name, folder):
    """As if it had been made in this folder."""
    with tarfile.open(archive_of(version, name)) as archive:
        archive.extractall(folder, filter="data")
    for state in state_files(folder):
        state.write_text(state.read_text().replace("/moved", str(folder)))
    return EVERY_CASE[name]


def store(version, name):
    case = EVERY_CASE[name]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        case.write(folder)
        for path in folder.rglob("*"):
            os.utime(path, (1, 1))
        case.run_all(folder)
        if case.then:
            case.then(case, folder)
        for file in (*state_files(folder), *folder.glob("review/index.html")):
            file.write_text(file.read_text().replace(scratch, "/moved"))
        write_archive(folder, archive_of(version, name))


if __name__ == "__main__":
    for name in EVERY_CASE if sys.argv[1] == "3" else CASES:
        if not archive_of(sys.argv[1], name).exists():
            store(sys.argv[1], name)
