"""Readers of our outputs that share no code with the package, and ways to run it."""

import io
import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import robo_datasets as rd
from dummy_data.generate import agilex_episode, write_hdf5

ROOT = Path(__file__).resolve().parents[2]
DUMMY = ROOT / "dummy_data"
BIN = Path(sys.executable).parent
# Threads spare most tests the start of worker processes.
QUICK = rd.RunOptions(executor=ThreadPoolExecutor(1), workers=1, quiet=True)
OVERWRITE = rd.RunOptions(executor=QUICK.executor, workers=1, quiet=True, overwrite=True)
APPEND, PRUNE = replace(QUICK, append=True), replace(QUICK, prune=True)
EXPORTS = {"tfrecord": rd.export_tfrecord, "video": rd.export_video, "lerobot": rd.export_lerobot}
JOBS = ["build", *EXPORTS]


def run(job, source, out, run=QUICK, **inputs):
    """Builds take raw AgileX, or a `Dataset`."""
    if job == "build" and isinstance(source, rd.Dataset):
        named = rd.BuildOptions(name="my_robot")
        return rd.build(source, data_dir=out, inputs=rd.InputOptions(**inputs), options=named, run=run)
    if job == "build":
        return rd.build("agilex", source, data_dir=out, inputs=rd.InputOptions(**inputs), run=run)
    return EXPORTS[job](source, out, inputs=rd.InputOptions(**inputs), run=run)


def record(folder, *seeds, name="episode_{}.hdf5", size=(48, 64), **changes):
    """Small AgileX recordings. Each has 3 + seed steps after the trim, by which any output tells them apart."""
    for seed in seeds:
        write_hdf5(folder / name.format(seed), agilex_episode(seed, 6 + seed, size) | changes)
    return folder


def seeds_in(job, out):
    """The seeds of the `record` episodes that an output holds: in its order, or sorted where it has none."""
    if job == "lerobot":
        lengths = [row["length"] for row in LeRobot(out).episodes]
    elif job == "video":
        rows = [row for row in json.loads((out / "index.json").read_text()) if "cam_high" in row["path"]]
        lengths = [len(video_frames(out / path)) for path in dict.fromkeys(row["path"] for row in rows)]
    elif job == "tfrecord":
        lengths = sorted(len(records(path)) for path in out.rglob("*.tfrecord"))
    else:
        shards = out.glob("*/default/1.0.0/*.tfrecord-*")
        lengths = sorted(len(episode["steps/is_first"]) for shard in shards for episode in records(shard))
    return [length - 3 for length in lengths]


def in_order(job, seeds):
    return list(seeds) if job in ("lerobot", "video") else sorted(seeds)


def state_size(out):
    """The bytes of converted data that an output keeps beside its own files."""
    return sum(path.stat().st_size for name in ("aside", "staged") for path in out.rglob(f".robo_datasets/{name}/*"))


def command(*arguments, **keywords):
    return subprocess.run([BIN / "robo-datasets", *map(str, arguments)], capture_output=True, text=True, **keywords)


def is_state(path):
    """Whether a path is in our state folder, or is the `.gitignore` that keeps that from being uploaded."""
    return not {".robo_datasets", ".gitignore"}.isdisjoint(Path(path).parts)


def files(folder, *, with_record=False):
    """The content of every file but our own state, and the record of the making, which differs for the same data."""
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file() and not is_state(path))
    found = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
    return found if with_record else without_record(found)


def without_record(found):
    """Leaves out `robo_datasets.json`, except for the facts that a LeRobot export keeps in that file."""
    kept = {name: content for name, content in found.items() if Path(name).name != "robo_datasets.json"}
    for name in found.keys() - kept.keys():
        if facts := re.search(rb'"format": \d+,\s*"facts".*', found[name], re.DOTALL):
            kept[name] = b"{" + facts[0]
    return kept


def counts(summary):
    return summary.written, summary.reused, summary.filtered.total(), len(summary.failed)


def psnr(first, second):
    error = np.mean((np.asarray(first, float) - np.asarray(second, float)) ** 2)
    return 10 * np.log10(255**2 / max(error, 1e-10))


def picture(data):
    return np.asarray(Image.open(io.BytesIO(data)))


def is_red(frames):
    """Whether the marker is red, as it is in true colour."""
    red, green, blue = np.asarray(frames)[..., 2:10, 2:10, :].reshape(-1, 3).mean(axis=0)
    return red > 220 and green < 35 and blue < 35


def assert_same_film(found, expected, decibels=29):
    """Each frame is close to its own, and closer to it than to any other."""
    assert np.shape(found) == np.shape(expected)
    for step, frame in enumerate(found):
        scores = [psnr(frame, other) for other in expected]
        assert scores[step] == max(scores) > decibels


def video_frames(path):
    with av.open(str(path)) as container:
        return np.array([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def flat(tree, prefix=""):
    if not isinstance(tree, dict):
        return {prefix[:-1]: tree}
    return {path: value for key, child in tree.items() for path, value in flat(child, f"{prefix}{key}/").items()}


def tfds_episodes(dataset):
    """Flat dictionaries, with each step feature stacked."""
    import tensorflow_datasets as tfds

    episodes = []
    for episode in tfds.as_numpy(dataset):
        steps = [flat(step, "steps/") for step in episode.pop("steps")]
        episodes.append(flat(episode) | {key: np.array([step[key] for step in steps]) for key in steps[0]})
    return episodes


def load(folder, split="train", **keywords):
    """A built dataset's episodes through TFDS, sorted by their source."""
    import tensorflow_datasets as tfds

    episodes = tfds_episodes(tfds.builder_from_directory(folder).as_dataset(split=split, **keywords))
    return sorted(episodes, key=lambda e: (e["episode_metadata/file_path"], e.get("episode_metadata/trajectory_index")))


def records(path):
    """Each record's features, through TensorFlow's reader and parser."""
    import tensorflow as tf

    # This is the reader inside `TFRecordDataset`, without the graph that takes far longer to build than a file to read.
    examples = map(tf.train.Example.FromString, tf.compat.v1.io.tf_record_iterator(str(path)))
    return [
        {key: list(getattr(one, one.WhichOneof("kind")).value) for key, one in example.features.feature.items()}
        for example in examples
    ]


def tensors(steps, key, dtype):
    import tensorflow as tf

    values = [tf.io.parse_tensor(step[key][0], dtype).numpy() for step in steps]
    return values if dtype == "string" else np.array(values)


class LeRobot:
    """A LeRobot dataset of either version, found through its own metadata."""

    def __init__(self, root):
        self.root = root
        self.info = json.loads((root / "meta/info.json").read_text())
        self.stats = json.loads((root / "meta/stats.json").read_text())
        self.features = self.info["features"]
        if self.info["codebase_version"] == "v3.0":
            self.episodes = pq.read_table(root / "meta/episodes/chunk-000/file-000.parquet").to_pylist()
            self.tasks = list(pq.read_table(root / "meta/tasks.parquet").to_pandas().index)
        else:
            self.episodes = [json.loads(line) for line in (root / "meta/episodes.jsonl").read_text().splitlines()]
            self.tasks = [json.loads(line)["task"] for line in (root / "meta/tasks.jsonl").read_text().splitlines()]
        self.rows = [row for path in sorted(root.glob("data/*/*.parquet")) for row in pq.read_table(path).to_pylist()]

    def column(self, key, episode=None):
        return np.array([row[key] for row in self.rows if episode in (None, row["episode_index"])])

    def frames(self, key, episode):
        if self.features[key]["dtype"] == "image":
            return np.array([picture(cell["bytes"]) for cell in self.column(key, episode)])
        row = self.episodes[episode]
        place = {name: row.get(f"videos/{key}/{name}") for name in ("chunk_index", "file_index")}
        path = self.info["video_path"].format(video_key=key, episode_chunk=0, episode_index=episode, **place)
        start = round(row.get(f"videos/{key}/from_timestamp", 0) * self.info["fps"])
        return video_frames(self.root / path)[start : start + row["length"]]


def index(out):
    return json.loads((out / "index.json").read_text())


def numbers(out):
    return sorted({int(row["path"].split("_")[2]) for row in index(out)})


def packets(root, key="observation.images.wrist_image_left"):
    found = []
    for path in sorted(path for path in root.rglob("*.mp4") if key in path.parts):
        with av.open(str(path)) as container:
            found += [bytes(packet) for packet in container.demux(video=0) if packet.size]
    return found


def setting(name, what):
    if not os.environ.get(name):
        pytest.skip(f"{name} does not name {what}")
    return Path(os.environ[name]).absolute()


def real_data():
    return setting("REAL_DATA", "the folder of public datasets")


def run_lerobot(python, script, *arguments):
    """Runs a script of `tests/interop` offline, and returns what it prints."""
    with tempfile.TemporaryDirectory() as cache:
        offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "HF_HOME": cache}
        program = [python, ROOT / "tests/interop" / script, *arguments]
        result = subprocess.run(program, env=offline, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def write_archive(folder, path):
    """Packs the folder's content into a new archive that does not name its owner."""

    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(path, "x:gz") as archive:
        for inner in sorted(folder.iterdir()):
            archive.add(inner, inner.name, filter=anonymous)


def reviewed(out):
    """What a review's page is given."""
    return json.loads(re.search('<script id="review"[^>]*>(.*?)</script>', (out / "index.html").read_text())[1])
