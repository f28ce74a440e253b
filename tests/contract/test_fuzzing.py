"""Damaged input is read, or refused with one of our own errors. Nothing else may come of it."""

import io
import json
import pickle
import random
import resource
import shutil
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import robo_datasets as rd
from dummy_data.generate import SIDECAR, bridge_trajectory, film, jpeg, write_npy
from robo_datasets.bridge.source import BridgeSource
from robo_datasets.catalog import planner
from robo_datasets.errors import BadEpisode, Filtered
from robo_datasets.io.media import png
from robo_datasets.io.media.camera import Camera, sniff
from robo_datasets.pipeline import dataset_of
from robo_datasets.rlds.decode import decode_record
from robo_datasets.rlds.folder import RldsFolder
from robo_datasets.rlds.records import read_record
from robo_datasets.sources.series.folder.contents.reading import contents_of, contents_of_steps, is_one_step
from tests.support.fuzzing import damaged_bytes, damaged_json
from tests.support.helpers import DUMMY
from tests.support.recordings import PROFILE

DROID = DUMMY / "droid/1.0.0"


def read_everything(dataset):
    """Not through the dataset's own loop, which would take any exception for a failed episode."""
    for entry in list(dataset.source.entries())[:2]:
        if not entry.absent:
            with dataset.source.open(entry.file) as read:
                for episode in dataset.transformed(read(entry)):
                    for camera in episode.cameras.values():
                        list(camera[:2].pixels())


def record(_folder):
    schema, valid = (
        RldsFolder.read(DROID).schema,
        bytes(read_record(io.BytesIO(min(DROID.glob("*.tfrecord*")).read_bytes()))),
    )
    return lambda rng: decode_record(memoryview(damaged_bytes(valid, rng)), schema)


def pictures(_folder):
    frame = film(0, 0, 1, (24, 32))[0]

    def attempt(rng):
        data = damaged_bytes(
            rng.choice([jpeg(frame), png.encode(frame), png.encode(frame[..., :1].astype(np.uint16))]), rng
        )
        encoding, shape, dtype = sniff("camera", data)
        list(Camera.of("camera", encoding, shape, [data], dtype).pixels())

    return attempt


def pickles(folder):
    trajectory = bridge_trajectory(0, steps=2, size=(4, 4))
    path = write_npy(folder / "train/out.npy", [trajectory])
    valid = path.read_bytes()

    def attempt(rng):
        path.write_bytes(damaged_bytes(valid, rng))
        read_everything(dataset_of(partial(BridgeSource, folder), rd.InputOptions()))

    return attempt


def json_files(folder, source, names):
    shutil.copytree(source, folder / "copy")

    def attempt(rng):
        name = rng.choice(names)
        (folder / "copy" / name).write_text(damaged_json((source / name).read_text(), rng))
        try:
            read_everything(rd.open_dataset(folder / "copy"))
        finally:
            shutil.copy(source / name, folder / "copy" / name)

    return attempt


def descriptions(folder):
    return json_files(folder, DROID, ["features.json", "dataset_info.json"])


def sidecars(folder):
    return json_files(folder, DUMMY / "agilex/roll_ball", [SIDECAR])


def profiles(folder):
    dataset = rd.open_dataset(DROID)
    valid = {
        "state": "o.joint_position[0:2] inv(a[-1:])",
        "action": ["euler(a[0:4])", "zeros(2)"],
        "cameras": {"w": "wrist_image_left"},
    }
    valid = json.dumps(
        PROFILE
        | valid
        | {
            "columns": {"r": "s.reward", "d": "wrap(sub(next(a[0,2]), a[1:3]))"},
            "state_names": "a b c",
            "language": "s.language_instruction",
            "bgr_cameras": [],
        }
    )

    def attempt(rng):
        (folder / "p.json").write_bytes(
            rng.choice([damaged_json(valid, rng).encode(), damaged_bytes(valid.encode(), rng)])
        )
        plan = planner("lerobot")(dataset.map(rd.Profile(folder / "p.json")))
        plan.target(plan.finished())

    return attempt


def damaged_series(folder, valid):
    """`valid` has the bytes of some files by their names."""

    def attempt(rng):
        name = rng.choice(list(valid))
        path, data = folder / name, valid[name]
        is_json = name.endswith(".json") and rng.random() < 0.8
        path.write_bytes(damaged_json(data, rng).encode() if is_json else damaged_bytes(data, rng))
        is_one_step(path)
        for contents in (contents_of(path), contents_of_steps([path, path])):
            for array in contents.arrays.values():
                with suppress(BadEpisode):
                    assert array.read().shape == array.shape
                    assert len(list(array.rows(range(array.shape[0])))) == array.shape[0]

    return attempt


def tables(folder):
    rows = "".join(
        f'{step},0.{step}5,true,2024-01-01T10:00:0{step},"[[1, 2], [3, {step}]]",{step}.jpg\n' for step in range(4)
    )
    valid = {
        "a.csv": f"Run 3\n,x,done,when,q,file\n{rows}".encode(),
        "b.csv": b"sep=;\nt;x\ns;m\n0,5;1\n1,5;2\n",
        "a.txt": b"# t x y\n0.5 1e3 [1 2]\n1.5 -2 [3 4]\n",
    }
    return damaged_series(folder, valid)


def nested_files(folder):
    records = [{"t": step, "arm": {"q": [step, 0.5]}, "hands": [{"open": True}], "task": "pour"} for step in range(3)]
    frames = film(0, 0, 3, (40, 40))
    pictures = [record | {"top": frame, "side": jpeg(frame)} for record, frame in zip(records, frames, strict=True)]
    np.savez_compressed(folder / "a.npz", top=frames, q=np.eye(3), task="pour", steps=records)
    np.save(folder / "a.npy", frames)
    pq.write_table(
        pa.Table.from_pylist([record | {"top": jpeg(frames[0])} for record in records]), folder / "a.parquet"
    )
    valid = {path.name: path.read_bytes() for path in sorted(folder.iterdir())} | {
        "a.json": json.dumps({"fps": 30, "data": records, "by_step": {"0": [1], "1": [2]}}).encode(),
        "a.pkl": b"".join(pickle.dumps(record, 5) for record in pictures),
        "b.pkl": pickle.dumps({"data": records, "q": np.eye(2), "set": {1}, "x": np.float32(1)}, 2),
    }
    return damaged_series(folder, valid)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("attempts", [150, pytest.param(10_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "parser",
    [
        record,
        pictures,
        pickles,
        descriptions,
        pytest.param(sidecars, marks=pytest.mark.extended),
        profiles,
        tables,
        nested_files,
    ],
)
def test_damage_gives_only_our_own_errors(parser, attempts, tmp_path):
    attempt, surprises, accepted = parser(tmp_path), {}, 0
    peak_before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for seed in range(attempts):
        try:
            with suppress(BadEpisode, Filtered, rd.ConversionError):
                attempt(random.Random(seed))
                accepted += 1
        except Exception as error:
            surprises.setdefault(f"{type(error).__name__} {error}"[:50], seed)
    assert not surprises
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak_before < 1 << 20  # KiB
    assert 0 < accepted < attempts
