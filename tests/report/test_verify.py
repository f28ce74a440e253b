"""Sound outputs raise no alarm, and each planted fault is caught."""

import json
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import robo_datasets as rd
from dummy_data.generate import SIDECAR, agilex_episode, jpeg, write_hdf5, write_rlds
from robo_datasets.cli import main
from robo_datasets.core import statistics
from robo_datasets.core.problems import Problems
from robo_datasets.exporter.lerobot import data_checks
from robo_datasets.io.media import clip
from robo_datasets.io.media.camera import Camera
from robo_datasets.report.verify.pictures import compare_pictures
from tests.support.damage import edit
from tests.support.folders import write_video
from tests.support.helpers import DUMMY, EXPORTS, QUICK, picture, video_frames

SOURCES = {"build": "agilex", "tfrecord": "agilex", "video": "droid", "lerobot": "droid", "v2.1": "bridge"}
RECORDS, SHARD = "roll_ball/episode_2.tfrecord", "agilex_rdt-train.tfrecord-00000-of-00001"
LEFT, RIGHT = (f"droid_videos/episode_3_{side}_camera.mp4" for side in ("left", "right"))
DATA, EPISODES = "data/chunk-000/file-000.parquet", "meta/episodes/chunk-000/file-000.parquet"
WRIST = "videos/observation.images.wrist_image_left/chunk-000/file-000.mp4"


class Apart(ThreadPoolExecutor):
    """Passes tasks and results as another process would, without the time that its start takes."""

    def submit(self, function, task):
        function, task = pickle.loads(pickle.dumps((function, task)))
        return super().submit(lambda: pickle.loads(pickle.dumps(function(task))))


def make(form, source, out, inputs=None, **options):
    inputs = rd.InputOptions(**inputs or {})
    if form == "build":
        kind = {"droid": "droid_video"}.get(source.name, source.name)
        return rd.build(kind, source, data_dir=out, inputs=inputs, run=QUICK).folder
    if form in ("lerobot", "v2.1"):
        options = rd.LeRobotOptions(format_version="v2.1" if form == "v2.1" else "v3.0", **options)
        return rd.export_lerobot(source, out, inputs=inputs, options=options, run=QUICK).folder
    return EXPORTS[form](source, out, inputs=inputs, run=QUICK).folder


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return {form: make(form, DUMMY / source, tmp_path_factory.mktemp("sound")) for form, source in SOURCES.items()}


@pytest.mark.grid
@pytest.mark.parametrize("form", SOURCES)
@pytest.mark.parametrize("source", ["agilex", "bridge", "droid"])
def test_sound_outputs_raise_no_alarm(form, source, out):
    report = rd.verify(make(form, DUMMY / source, out), against=DUMMY / source, read_all=True, quiet=True)
    assert (report.problems, report.notes) == ([], []) and report.compared == report.episodes >= 3


@pytest.mark.cases(1)
@pytest.mark.parametrize("form", SOURCES)
def test_options_come_from_the_state_or_else_from_flags_and_broken_sources_are_accounted_for(form, raw, out):
    (raw / "agilex/a.hdf5").write_text("junk")
    frames = agilex_episode(0)["observations/images/cam_high"].copy()
    frames[9] = b"junk"
    write_hdf5(raw / "agilex/b.hdf5", agilex_episode(0) | {"observations/images/cam_high": frames})
    write_hdf5(raw / "agilex/c.hdf5", agilex_episode(5) | {"base_action": None})
    inputs = {"no_trim": True, "fps": 30, "resize": "40x50", "exclude": "*_10.hdf5"}
    folder = make(form, raw / "agilex", out, inputs, keep_raw=True)
    report = rd.verify(folder, against=raw / "agilex", quiet=True)
    assert report.problems == [] and sorted(note.episode for note in report.notes) == ["a.hdf5", "b.hdf5"]
    shutil.rmtree(folder / ".robo_datasets")
    unpublished = rd.InputOptions(exclude=inputs["exclude"])
    assert bool(rd.verify(folder, against=raw / "agilex", inputs=unpublished, quiet=True).problems) == (form != "build")
    given = {"inputs": rd.InputOptions(**inputs), "options": rd.LeRobotOptions(keep_raw=True)}
    assert rd.verify(folder, against=raw / "agilex", quiet=True, **given).problems == []


def test_a_dataset_that_never_marks_its_last_step_raises_no_alarm(tmp_path, out):
    steps = {"is_first": np.array([True, False]), "is_last": np.array([False, False])}
    source = write_rlds(tmp_path / "x", "unmarked", {"train": [[{"steps": steps}]]})
    assert rd.verify(source, quiet=True).problems == rd.verify(make("tfrecord", source, out), quiet=True).problems == []


def edit_records(name, change):
    def plant(root):
        examples = [tf.train.Example.FromString(one.numpy()) for one in tf.data.TFRecordDataset(str(root / name))]
        change([example.features.feature for example in examples], examples)
        with tf.io.TFRecordWriter(str(root / name)) as writer:
            for example in examples:
                writer.write(example.SerializeToString())

    return plant


def edit_video(name, change=lambda frames: frames, fps=15):
    def plant(root):
        write_video(root / name, change(video_frames(root / name)), fps, crf=10)

    return plant


def edit_bytes(name, change):
    return lambda root: (root / name).write_bytes(change((root / name).read_bytes()))


def exchange_files(root):
    left = (root / LEFT).read_bytes()
    (root / RIGHT).replace(root / LEFT)
    (root / RIGHT).write_bytes(left)


def drop_video_episode(root):
    edit("index.json", lambda rows: [rows.remove(row) for row in rows[:] if "episode_3_" in row["path"]])(root)
    for path in root.glob("*/episode_3_*"):
        path.unlink()


def set_value(values, index, value):
    values[index] = value


def true_colour_records(steps, _):
    for values in (step["cam_high"].bytes_list.value for step in steps):
        values[0] = tf.io.serialize_tensor(
            jpeg(picture(tf.io.parse_tensor(values[0], tf.string).numpy())[..., ::-1])
        ).numpy()


def rotated_pictures(episodes, _):
    values = episodes[0]["steps/observation/cam_high"].bytes_list.value
    values[:] = [*values[1:], values[-1]]


def exchanged_tasks(rows):
    rows[0]["task"], rows[1]["task"] = rows[1]["task"], rows[0]["task"]


# The output, whether the fault needs the source to be seen, how it is planted, and what the report must say.
FAULTS = {
    "flipped bit": (
        "build",
        False,
        edit_bytes(SHARD, lambda data: data[:999] + bytes([data[999] ^ 1]) + data[1000:]),
        "corrupted record",
    ),
    "lost record": (
        "build",
        False,
        edit_records(SHARD, lambda _, examples: examples.pop()),
        "number of records is 2; expected 3",
    ),
    "missing shard": ("build", False, lambda root: (root / SHARD).unlink(), "TensorFlow cannot read it"),
    "changed value": (
        "build",
        True,
        edit_records(SHARD, lambda one, _: set_value(one[0]["steps/action"].float_list.value, 30, 9)),
        "action: step 2, dimension 2 is 9.0; the source has",
    ),
    "stale statistics": (
        "build",
        False,
        edit("metadata.json", lambda one: set_value(one["statistics"]["train"]["action"]["q99"], 3, 7)),
        "stored q99[3] is 7; the data gives",
    ),
    "pictures a step early": (
        "build",
        True,
        edit_records(SHARD, rotated_pictures),
        "cam_high: its frames match the step after",
    ),
    "torn file": ("tfrecord", False, edit_bytes(RECORDS, lambda data: data[:-50]), "truncated record"),
    "torn between records": (
        "tfrecord",
        False,
        edit_records(RECORDS, lambda _, examples: examples.pop()),
        "is_last: the list of steps where it is set is []; expected [9]",
    ),
    "dropped episode": (
        "tfrecord",
        True,
        lambda root: (root / RECORDS).unlink(),
        "episode_2.hdf5: is in the source, but missing here",
    ),
    "extra episode": (
        "tfrecord",
        True,
        lambda root: shutil.copy(root / RECORDS, root / "x.tfrecord"),
        "x.tfrecord: is here, but the source has no",
    ),
    "not swapped for RDT": ("tfrecord", True, edit_records(RECORDS, true_colour_records), "red and blue swapped"),
    "changed text": (
        "tfrecord",
        True,
        edit_records(RECORDS, lambda steps, _: set_value(steps[4]["instruction"].bytes_list.value, 0, b"Stop")),
        "step 4, dimension 0 is 'Stop'; the source has 'Roll ball 0",
    ),
    "changed sidecar": ("tfrecord", True, edit_bytes(f"roll_ball/{SIDECAR}", lambda _: b"{}"), f"{SIDECAR}: is '{{}}'"),
    "missing video": ("video", False, lambda root: (root / LEFT).unlink(), "is missing"),
    "torn video": ("video", False, edit_bytes(LEFT, lambda data: data[:1500]), "cut short or damaged"),
    "unlisted video": (
        "video",
        False,
        lambda root: shutil.copy(root / LEFT, root / "droid_videos/x.mp4"),
        "has no entry for this video",
    ),
    "repeated entry": (
        "video",
        False,
        edit("index.json", lambda rows: rows.append(rows[0])),
        "the list of its entries",
    ),
    "double speed": ("video", False, edit_video(LEFT, fps=30), "fps: the video's is 30.0; expected 15"),
    "lost frame": (
        "video",
        False,
        edit_video(LEFT, lambda frames: frames[1:]),
        "num_frames: the video's is 11; expected 12",
    ),
    "exchanged cameras": ("video", True, exchange_files, "left: its frames match right"),
    "one frame late": (
        "video",
        True,
        edit_video(LEFT, lambda frames: [frames[0], *frames[:-1]]),
        "match the step before",
    ),
    "episode gone whole": ("video", True, drop_video_episode, "is in the source, but missing here"),
    "wrong caption": (
        "video",
        True,
        edit("index.json", lambda rows: [row.update(cap=["x"]) for row in rows[6:9]]),
        "captions: is ['x']; expected ['Nudge the ball']",
    ),
    "edited number": (
        "lerobot",
        False,
        edit(DATA, lambda rows: set_value(rows[12]["action"], 0, 0.01)),
        "action: its stored mean[0]",
    ),
    "shifted actions": (
        "lerobot",
        True,
        edit(
            DATA, lambda rows: [rows[a].update(action=b) for a, b in enumerate([rows[1]["action"], rows[0]["action"]])]
        ),
        "action: step 0, dimension 0 is",
    ),
    "red and blue": ("lerobot", True, edit_video(WRIST, lambda frames: frames[..., ::-1]), "red and blue swapped"),
    "one foreign frame": (
        "lerobot",
        True,
        edit_video(WRIST, lambda frames: [*frames[:3], 0 * frames[3], *frames[4:]]),
        "step 3",
    ),
    "rate a multiple": ("lerobot", False, edit_video(WRIST, fps=30), "its frame rate is 30.0; expected 15"),
    "tasks without index": (
        "lerobot",
        False,
        lambda root: pq.write_table(
            pq.read_table(root / "meta/tasks.parquet").replace_schema_metadata(), root / "meta/tasks.parquet"
        ),
        "is not the pandas index",
    ),
    "exchanged tasks": (
        "lerobot",
        False,
        edit("meta/tasks.parquet", exchanged_tasks),
        "episode_0: tasks: is {'Roll ball 1'}",
    ),
    "episode rows out of order": ("lerobot", False, edit(EPISODES, list.reverse), "row 0's is 4; expected 0"),
    "data rows out of order": ("lerobot", False, edit(DATA, list.reverse), "index: row 0 has 44; expected 0"),
    "index restarts": (
        "lerobot",
        False,
        edit(DATA, lambda rows: [row.update(index=row["frame_index"]) for row in rows]),
        "episode_1: index: row 10 has 0; expected 10",
    ),
    "stray data file": (
        "lerobot",
        False,
        lambda root: shutil.copy(root / DATA, root / "data/chunk-000/a.parquet"),
        "lerobot reads it as data",
    ),
    "channel-first names": (
        "lerobot",
        False,
        edit(
            "meta/info.json",
            lambda one: set_value(one["features"]["observation.images.wrist_image_left"]["names"], 2, "rgb"),
        ),
        "last axis is named 'rgb'",
    ),
    "torn metadata": (
        "lerobot",
        False,
        edit_bytes("meta/info.json", lambda data: data[:99]),
        "info.json is not valid JSON",
    ),
    "missing data file": (
        "v2.1",
        False,
        lambda root: (root / "data/chunk-000/episode_000001.parquet").unlink(),
        "data/chunk-000/episode_000001.parquet: is missing",
    ),
    "wrong timestamps": (
        "v2.1",
        False,
        edit("data/chunk-000/episode_000001.parquet", lambda rows: rows[2].update(timestamp=0.5)),
        "timestamp: row 8 has 0.5; expected 0.4",
    ),
}


@pytest.mark.cases(19)
@pytest.mark.parametrize("fault", FAULTS)
def test_each_planted_fault_is_caught_without_our_state(fault, sound, out):
    form, needs_source, plant, message = FAULTS[fault]
    plant(shutil.copytree(sound[form], out, ignore=shutil.ignore_patterns(".robo_datasets")))
    against = DUMMY / SOURCES[form] if needs_source else None
    report = rd.verify(out, against=against, read_all=fault == "one foreign frame", quiet=True)
    assert message in "\n".join(map(str, report.problems))


@pytest.mark.cases(2)
@pytest.mark.parametrize("fault", FAULTS)
def test_workers_that_share_nothing_find_the_same(fault, sound, out, monkeypatch):
    """With data in parts that end inside episodes, and numbers that wait on disk."""
    form, _, plant, _ = FAULTS[fault]
    plant(shutil.copytree(sound[form], out))
    alone = rd.verify(out, against=DUMMY / SOURCES[form], read_all=True, quiet=True)
    monkeypatch.setattr(data_checks, "_ROWS_AT_ONCE", 7)
    monkeypatch.setattr(statistics, "_MEMORY_BYTES", 200)
    monkeypatch.setattr(statistics, "_PASS_BYTES", 1000)
    run = rd.RunOptions(executor=Apart(1), workers=3, quiet=True)
    assert alone.problems and rd.verify(out, against=DUMMY / SOURCES[form], read_all=True, run=run) == alone


def test_each_stored_frame_is_decoded_once(sound, monkeypatch):
    decoded, advance = [], clip._Cursor._advance
    monkeypatch.setattr(clip._Cursor, "_advance", lambda self: decoded.append(advance(self)))
    assert not rd.verify(sound["video"], against=DUMMY / "droid", read_all=True, quiet=True).problems
    assert len(decoded) == sum(len(video_frames(path)) for path in sound["video"].rglob("*.mp4"))


def test_a_stripe_between_the_sampled_rows_is_caught():
    source = np.full((3, 180, 320, 3), 250, np.uint8)
    stored, problems = source.copy(), Problems()
    stored[1, 100:102] = 0
    cameras = ({"top": Camera.of("top", "raw", (180, 320, 3), frames)} for frames in (stored, source))
    compare_pictures("one", *cameras, problems, every_frame=True)
    assert list(map(str, problems)) == ["one: top: step 1 is 19.7 dB from the source; expected at least 22.0 dB"]


@pytest.mark.extended
def test_an_episode_that_ends_its_worker_is_named(tmp_path, out):
    def load(number):
        if number == 1 and (tmp_path / "crash").exists():
            os._exit(1)
        return rd.Episode.from_arrays({"observation/state": np.eye(3) * number, "action": np.eye(3)}, task="Wave")

    data = rd.from_episodes([0, 1, 2], load, fps=10)
    rd.export_lerobot(data, out, run=QUICK)
    (tmp_path / "crash").touch()
    report = rd.verify(out, against=data, run=rd.RunOptions(workers=2, quiet=True))
    assert report.compared == 2 and "ended the worker that read it" in report.problems[0].message


def test_options_for_writing_are_refused(sound):
    with pytest.raises(rd.ConversionError, match="verify writes nothing, so it takes no --append"):
        rd.verify(sound["video"], run=rd.RunOptions(append=True))


def test_the_command(sound, out, capsys):
    shutil.copytree(sound["tfrecord"], out)
    assert main(["verify", str(out), "--against", str(DUMMY / "agilex")]) == 0
    assert capsys.readouterr().out == "tfrecord export: 3 episodes checked, 3 compared with the source; 0 problems\n"
    (out / RECORDS).unlink()
    assert main(["verify", str(out), "--json"]) == 1
    (problem,) = json.loads(capsys.readouterr().out)["problems"]
    assert problem["episode"] == RECORDS and problem["message"].startswith("is 'missing'")
    assert main(["verify", str(DUMMY / "agilex")]) == 2
