"""Stale and hand-written LeRobot metadata: the data wins, and a warning names the disagreement."""

import json

import numpy as np
import pyarrow as pa
import pytest

import robo_datasets as rd
from tests.support.foreign_lerobot import FPS, SIZE, STATE, TOP, VERSIONS, Foreign, convert, said, steps_shown
from tests.support.helpers import QUICK, counts, load

pytestmark = pytest.mark.grid

every_version = pytest.mark.parametrize("version", VERSIONS)
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"


def assert_holds(dataset, steps=range(18)):
    assert dataset.column(STATE)[:, 0].tolist() == list(steps)
    assert [i for n in range(len(dataset.episodes)) for i in steps_shown(dataset.frames(TOP, n))] == list(steps)
    assert [dataset.tasks[i] for i in dataset.column("task_index")] == [("pear", "plum", "fig")[i // 6] for i in steps]


def count_from_one(source):
    for table in source.tables:
        table["frame_index"] = table["frame_index"] + 1


def as_lists_of_one(source):
    for table in source.tables:
        table.update({key: [[one] for one in np.array(table[key]).tolist()] for key in ("task_index", "timestamp")})


# How the dataset is changed, and what a warning must say.
STALE = {
    "nothing": (lambda one: None, None),
    "no frame_index": (lambda one: one.drop("frame_index"), None),
    "no index": (lambda one: one.drop("index"), None),
    "bookkeeping in lists": (as_lists_of_one, None),
    "no timestamp": (lambda one: one.drop("timestamp"), "the column timestamp is missing"),
    "no task_index": (lambda one: one.drop("task_index"), "so the task is taken from meta/episodes"),
    "frame_index from 1": (count_from_one, "frame_index does not count from 0"),
    "wrong height": (lambda one: one.features[TOP].update(shape=[44, 64, 3]), f"declares {TOP} as video of shape [44"),
    "channels first": (lambda one: one.features[TOP].update(shape=[3, *SIZE]), None),
    "video declared as image": (lambda one: one.features[TOP].update(dtype="image"), f"declares {TOP} as image"),
    "wrong width": (lambda one: one.features[STATE].update(shape=[7]), "the data's 2 float32 is used"),
    "wrong type": (lambda one: one.features[STATE].update(dtype="int64"), f"declares {STATE} as int64"),
    "unknown type": (lambda one: one.features[STATE].update(dtype="object"), f"declares {STATE} as object"),
    "null shape": (lambda one: one.features[STATE].update(shape=None), f"declares {STATE} as float32 of shape None"),
    "null feature": (lambda one: one.features.update({STATE: None}), STATE),
    "null details": (lambda one: one.features[TOP].update(info=None, names=None), None),
    "null settings": (lambda one: one.info.update(dict.fromkeys(["robot_type", "splits", "chunks_size"])), None),
    "undeclared column": (lambda one: one.features.pop(STATE), f"does not declare {STATE}"),
    "column without data": (
        lambda one: one.features.update(force={"dtype": "float32", "shape": [3]}),
        "force left out: meta/info.json declares it, and the data files lack it",
    ),
    "camera without files": (
        lambda one: one.features.update({"observation.images.side": one.features[TOP]}),
        "observation.images.side left out: meta/info.json declares it, and it has no video files",
    ),
    "ragged column": (lambda one: one.add("boxes", None, lambda i: [1.0] * (i % 3)), "boxes left out"),
    "too many episodes": (
        lambda one: one.info.update(total_episodes=9),
        "total_episodes is 9, and the episodes make 3",
    ),
    "too few frames": (lambda one: one.info.update(total_frames=5), "total_frames is 5, and the episodes make 18"),
    "too few tasks": (lambda one: one.info.update(total_tasks=1), "total_tasks is 1"),
    "wrong length": (lambda one: one.rows[1].update(length=4), "states another length than the data's"),
    "null length": (lambda one: one.rows[1].update(length=None), "states another length than the data's"),
    "null tasks": (lambda one: one.rows[1].update(tasks=None), None),
    "other task listed": (lambda one: one.rows[1].update(tasks=["fig"]), "lists other tasks than the rows'"),
    "split too long": (lambda one: one.info.update(splits={"train": "0:50"}), "the split train is '0:50'"),
    "split too short": (lambda one: one.info.update(splits={"train": "0:1"}), "no split has episode 1, 2"),
}


@pytest.mark.cases(2)
@every_version
@pytest.mark.parametrize("case", STALE)
def test_the_data_wins(case, version, tmp_path, out):
    change, warning = STALE[case]
    change(source := Foreign(version))
    dataset, summary = convert(source.write(tmp_path / "source"), out)
    assert_holds(dataset)
    assert warning in said(summary) if warning else not summary.warnings


@pytest.mark.parametrize("stated", [3, None])
def test_rows_are_found_whatever_file_is_stated(stated, tmp_path, out):
    source = Foreign("v3.0")
    source.rows[1]["data/file_index"] = stated
    dataset, summary = convert(source.write(tmp_path / "source"), out)
    assert_holds(dataset)
    assert "data/file_index is wrong for episode 1" in said(summary)


def test_an_episode_that_is_not_listed_is_read(tmp_path, out):
    source = Foreign("v2.1")
    source.rows[2] = None
    dataset, summary = convert(source.write(tmp_path / "source"), out)
    assert_holds(dataset)
    assert "meta/episodes.jsonl lacks episode 2" in said(summary)


# The version, how episode 1 is spoiled, and what its failure must say.
SPOILED = {
    "null start": ("v3.0", lambda one: one.rows[1].update({f"videos/{TOP}/from_timestamp": None}), "from_timestamp"),
    "missing video": ("v3.0", lambda one: one.rows[1].update({f"videos/{TOP}/file_index": 4}), "file-004.mp4"),
    "missing column": ("v2.1", lambda one: one.tables[1].pop("action"), "the column action is missing"),
    "other width": ("v2.1", lambda one: one.tables[1].update(action=[[1.0]] * 6), "the column action is not 2 float32"),
    "short video": ("v2.1", lambda one: one.videos[TOP][1].pop(), "has no frame 5"),
    "unknown task": ("v2.1", lambda one: one.tables[1].update(task_index=[1, 1, 1, 9, 9, 9]), "task_index 9 is not in"),
    "rows out of order": (
        "v2.1",
        lambda one: one.tables[1].update({key: one.tables[1][key][::-1] for key in ("timestamp", "frame_index")}),
        "its rows are out of order",
    ),
}


@pytest.mark.cases(2)
@pytest.mark.parametrize("case", SPOILED)
def test_a_bad_episode_costs_only_itself(case, tmp_path, out):
    version, spoil, cause = SPOILED[case]
    spoil(source := Foreign(version))
    dataset, summary = convert(source.write(tmp_path / "source"), out)
    assert_holds(dataset, [*range(6), *range(12, 18)])
    assert counts(summary) == (2, 0, 0, 1) and cause in summary.failed[0].reason


@every_version
def test_a_broken_camera_that_is_not_asked_for_costs_nothing(version, tmp_path, out):
    source = Foreign(version).add_pictures("observation.images.side", (*SIZE, 3), lambda _: b"junk")
    assert_holds(convert(source.write(tmp_path / "source"), out, inputs={"cameras": "top"})[0])


@every_version
def test_values_that_the_declared_type_cannot_hold_are_kept(version, tmp_path, out):
    source = Foreign(version).add("progress", {"dtype": "int64", "shape": [1]}, lambda i: i / 7)
    source.add("stamp", {"dtype": "float32", "shape": [1]}, lambda i: 1.7e9 + i / 1000)
    source.add("force", {"dtype": "float32", "shape": [1]}, lambda i: i if i % 6 else None, pa.float32())
    dataset, summary = convert(source.write(tmp_path / "source"), out)
    assert dataset.column("progress").tolist() == [i / 7 for i in range(18)]
    assert dataset.column("stamp").tolist() == [1.7e9 + i / 1000 for i in range(18)]
    assert np.isnan(dataset.column("force")[::6]).all() and "empty cells of force read as NaN" in said(summary)


@pytest.mark.parametrize(
    ("version", "name"),
    [
        ("v3.0", "meta/tasks.parquet"),
        ("v3.0", "meta/episodes/chunk-000/file-000.parquet"),
        ("v3.0", "data/chunk-000/file-000.parquet"),
        ("v3.0", f"videos/{TOP}/chunk-000/file-000.mp4"),
        ("v2.1", "meta/info.json"),
        ("v2.1", "meta/episodes.jsonl"),
        ("v2.1", "data/chunk-000/episode_000001.parquet"),
    ],
)
def test_a_git_lfs_pointer_is_named(version, name, tmp_path, out):
    source = Foreign(version)
    source.files[name] = POINTER
    try:
        (failure,) = rd.export_lerobot(source.write(tmp_path / "source"), out, run=QUICK).failed
        message = str(failure)
    except rd.ConversionError as error:
        message = str(error)
    assert name in message and "Git LFS pointer" in message and "git lfs pull" in message


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda one: one.features[STATE].update(shape=[10**12]), rf"info.json: {STATE} has the shape .* the limit is"),
        (lambda one: one.features[TOP].update(shape=[10**6, 10**6, 3]), rf"info.json: {TOP} has the shape"),
        (lambda one: one.info.update(total_tasks=10**9), "info.json: total_tasks is 1000000000; the limit is"),
        (lambda one: one.tasks.update({10**9: "far"}), "has the task_index 1000000000 among 4 tasks"),
        (lambda one: one.info.update(fps=1e300), r"info.json: fps is 1e\+300; expected a number from"),
        (lambda one: one.info.update(fps=None), "info.json: fps is None"),
        (lambda one: one.info.update(features=[]), r"info.json: features is \[\]"),
    ],
)
@every_version
def test_what_is_past_a_limit_or_says_nothing_is_refused(change, message, version, tmp_path, out):
    change(source := Foreign(version))
    with pytest.raises(rd.ConversionError, match=message):
        rd.export_lerobot(source.write(tmp_path / "source"), out, run=QUICK)
    assert not out.exists()


@pytest.mark.cases(1)
@every_version
@pytest.mark.parametrize("rows", [[0, 1, 4, 5], [2, 3, 4], [0, 1, 2], [5]])
def test_pictures_belong_to_rows_by_timestamp_where_rows_were_removed(rows, version, tmp_path, out):
    source = Foreign(version).keep_rows(rows).write(tmp_path / "source")
    steps = [6 * number + row for number in range(3) for row in rows]
    assert_holds(convert(source, out)[0], steps)
    built = rd.build(source, data_dir=tmp_path, options=rd.BuildOptions(name="mine"), run=QUICK)
    assert [i for one in load(built.folder) for i in steps_shown(one["steps/observation/top"])] == steps


@pytest.mark.cases(2)
@every_version
@pytest.mark.parametrize(
    "clock", [[0, 0.13, 0.27, 0.41, 0.52, 0.66], [0, 0.07, 0.14, 0.21, 0.28, 0.35], [0] * 6, 100 + np.arange(6) / FPS]
)
def test_one_frame_a_row_stays_paired_by_position_whatever_the_clock_says(clock, version, tmp_path, out):
    source = Foreign(version)
    for table in source.tables:
        table["timestamp"] = np.float32(clock)
    assert_holds(convert(source.write(tmp_path / "source"), out)[0])


@pytest.mark.cases(1)
@every_version
def test_splits_become_those_of_a_build(version, tmp_path):
    source = Foreign(version)
    source.info["splits"] = {"train": "0:2", "val": "2:3"}
    options = rd.BuildOptions(name="mine")
    built = rd.build(source.write(tmp_path / "source"), data_dir=tmp_path, options=options, run=QUICK)
    found = {split: [one["steps/action"][0, 0] for one in load(built.folder, split)] for split in ("train", "val")}
    assert found == {"train": [0, 6], "val": [12]}


def test_a_line_that_is_no_entry_is_named_and_passed_over(tmp_path, out):
    source = Foreign("v2.1").write(tmp_path / "source")
    lines = (source / "meta/tasks.jsonl").read_text().splitlines()
    (source / "meta/tasks.jsonl").write_text("\r\n".join([*lines, "null", json.dumps({"task_index": 3, "task": None})]))
    dataset, summary = convert(source, out)
    assert_holds(dataset)
    assert "meta/tasks.jsonl: line 4 is not a JSON object" in said(summary) and "task 3 is None" in said(summary)
