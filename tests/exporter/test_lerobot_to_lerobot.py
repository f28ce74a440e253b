"""A LeRobot input loses nothing. What an edit makes untrue is mended, or left out with a warning."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pytest

import robo_datasets as rd
from tests.support.foreign_lerobot import STATE, TOP, VERSIONS, Foreign, convert, said
from tests.support.helpers import APPEND, QUICK, LeRobot, counts, load, packets

WHAT, VALID = "annotation.human.task_description", "annotation.human.validity"
NUMBER = {"dtype": "int64", "shape": [1]}
MODALITY = {
    "state": {"arm": {"start": 0, "end": 2}},
    "action": {"arm": {"start": 0, "end": 2}},
    "annotation": {"human.task_description": {}, "human.validity": {}},
}
every_way = pytest.mark.parametrize(("old", "new"), [(old, new) for old in VERSIONS for new in VERSIONS])


def annotated(version="v2.1", tasks=("pear", "valid", "plum", "fig", "unused"), task_of=(0, 2, 3)):
    """As GR00T has it: further columns index the task table."""
    source = Foreign(version, tasks, task_of)
    source.add(WHAT, NUMBER, lambda i: task_of[i // 6]).add(VALID, NUMBER, lambda _: tasks.index("valid"))
    source.files["meta/modality.json"] = json.dumps(MODALITY)
    for row in source.rows:
        row["tasks"].append("valid")
    return source


def texts(dataset, key):
    return [dataset.tasks[dataset.column(key, number)[0]] for number in range(len(dataset.episodes))]


@pytest.mark.cases(2)
@every_way
def test_the_task_table_and_the_columns_that_index_it(old, new, tmp_path, out):
    dataset, summary = convert(annotated(old).write(tmp_path / "source"), out, new)
    assert dataset.tasks == ["pear", "valid", "plum", "fig", "unused"] and not summary.warnings
    assert texts(dataset, "task_index") == texts(dataset, WHAT) == ["pear", "plum", "fig"]
    assert texts(dataset, VALID) == ["valid"] * 3 and dataset.episodes[1]["tasks"] == ["plum", "valid"]
    assert json.loads((out / "meta/modality.json").read_text()) == MODALITY


@pytest.mark.cases(2)
@every_way
def test_tasks_with_equal_text_keep_their_numbers(old, new, tmp_path, out):
    dataset, _ = convert(Foreign(old, ("pick", "pick", "place")).write(tmp_path / "source"), out, new)
    assert dataset.tasks == ["pick", "pick", "place"] and dataset.column("task_index")[::6].tolist() == [0, 1, 2]


def test_the_columns_follow_a_table_that_loses_the_tasks_of_excluded_episodes(tmp_path, out):
    dataset, _ = convert(annotated().write(tmp_path / "source"), out, inputs={"exclude": "episode_0"})
    assert dataset.tasks == ["valid", "plum", "fig"] and texts(dataset, VALID) == ["valid"] * 2
    assert texts(dataset, "task_index") == texts(dataset, WHAT) == ["plum", "fig"]


def test_a_gap_in_the_numbers_is_kept_and_told(tmp_path, out):
    source = Foreign("v2.1", ("pear", "gone", "fig"), (0, 2))
    del source.tasks[1]
    dataset, summary = convert(source.write(tmp_path / "source"), out)
    assert dataset.tasks == ["pear", "", "fig"] and "task table skips 1 of its indices" in said(summary)


def test_a_column_that_repeats_the_task_follows_an_edit_of_it(tmp_path, out):
    data = rd.open_dataset(annotated().write(tmp_path / "source"))
    shouted = data.map(lambda one: one.replace({"language_instruction": [one.task.upper()] * len(one)}))
    dataset, _ = convert(shouted, out)
    assert texts(dataset, "task_index") == texts(dataset, WHAT) == ["PEAR", "PLUM", "FIG"]
    assert texts(dataset, VALID) == ["valid"] * 3


@pytest.mark.cases(1)
@pytest.mark.parametrize("version", VERSIONS)
def test_appending_a_dataset_with_another_table_mends_its_columns(version, tmp_path, out):
    convert(annotated().write(tmp_path / "first"), out, version)
    second = annotated(tasks=("valid", "kiwi", "pear"), task_of=(1, 2))
    second.add("action", None, lambda i: [-i, -i], pa.list_(pa.float32()))
    options = rd.LeRobotOptions(format_version=version)
    assert counts(rd.export_lerobot(second.write(tmp_path / "second"), out, options=options, run=APPEND)) == (
        2,
        3,
        0,
        0,
    )
    dataset = LeRobot(out)
    assert texts(dataset, "task_index") == texts(dataset, WHAT) == ["pear", "plum", "fig", "kiwi", "pear"]
    assert texts(dataset, VALID) == ["valid"] * 5 and dataset.column(WHAT)[:18:6].tolist() == [0, 2, 3]
    assert rd.verify(out, against=tmp_path / "second", quiet=True).problems == []


def test_a_build_keeps_the_table_that_its_columns_index(tmp_path):
    options = rd.BuildOptions(name="mine")
    built = rd.build(annotated().write(tmp_path / "source"), data_dir=tmp_path, options=options, run=QUICK)
    table = json.loads((built.folder / "metadata.json").read_text())["task_table"]
    numbers = [one["steps/annotation/human/task_description"][0] for one in load(built.folder)]
    assert [table[str(number)] for number in numbers] == ["pear", "plum", "fig"]
    assert "meta/modality.json" in said(built)


def with_further_things(version):
    source = Foreign(version).add("subtask_index", NUMBER, lambda i: i % 2)
    source.files |= {"meta/subtasks.parquet": b"PAR1 any bytes", "meta/lab/notes é.txt": "Left arm"}
    source.files |= {"meta/episodes_quality.jsonl": '{"episode_index": 0, "grade": "A"}\n', "photos/desk.jpg": "x"}
    source.files["meta/calibration.json"] = '{"fx": 60}'
    source.info |= {"splits": {"train": "0:2", "test": "2:3"}, "lab": {"room": 4}}
    source.features[STATE]["unit"] = "rad"
    for number, row in enumerate(source.rows):
        row |= {"operator": f"op {number}", "phases": [{"start_frame": 0, "end_frame": 6}]}
    return source


@pytest.mark.cases(2)
@every_way
def test_further_files_fields_and_splits(old, new, tmp_path, out):
    source = with_further_things(old)
    dataset, summary = convert(source.write(tmp_path / "source"), out, new)
    for name in (name for name in source.files if name.startswith("meta/")):
        assert (out / name).read_bytes() == (tmp_path / "source" / name).read_bytes()
    assert (dataset.info["splits"], dataset.info["lab"]) == ({"train": "0:2", "test": "2:3"}, {"room": 4})
    assert dataset.features[STATE]["unit"] == "rad" and dataset.column("subtask_index").tolist() == [0, 1] * 9
    assert [(row["operator"], row["phases"][0]["end_frame"]) for row in dataset.episodes][2] == ("op 2", 6)
    assert list(summary.warnings) == ["photos left out: only data/, videos/ and meta/ are read"]


def test_what_speaks_of_episodes_or_pictures_is_left_out_when_those_change(tmp_path, out):
    source = with_further_things("v3.0").write(tmp_path / "source")
    dataset, summary = convert(source, out, inputs={"exclude": "episode_0", "resize": "24x32"})
    assert dataset.info["splits"] == {"train": "0:1", "test": "1:2"} and (out / "meta/subtasks.parquet").exists()
    for name in ("meta/episodes_quality.jsonl", "meta/calibration.json"):
        assert not (out / name).exists() and f"{name} left out" in said(summary)


def test_a_field_that_speaks_of_steps_is_left_out_when_those_change(tmp_path, out):
    data = rd.open_dataset(with_further_things("v2.1").write(tmp_path / "source"))
    dataset, summary = convert(data.map(lambda episode: episode[2:]), out)
    assert "phases" not in dataset.episodes[0] and dataset.episodes[0]["operator"] == "op 0"
    assert "the episode field phases left out" in said(summary)


def test_modality_loses_the_entry_of_a_feature_that_changed(tmp_path, out):
    data = rd.open_dataset(annotated().write(tmp_path / "source"))
    _, summary = convert(data.map(lambda one: one.replace({"action": one["action"][:, :1]})), out)
    assert json.loads((out / "meta/modality.json").read_text()) == MODALITY | {"action": {}}
    assert "action.arm left out of meta/modality.json" in said(summary)


def test_a_changed_file_follows_and_a_deleted_one_goes(tmp_path, out):
    source = with_further_things("v3.0").write(tmp_path / "source")
    convert(source, out)
    (source / "meta/calibration.json").write_text('{"fx": 61}')
    (source / "meta/subtasks.parquet").unlink()
    assert counts(convert(source, out)[1]) == (0, 3, 0, 0)
    assert (out / "meta/calibration.json").read_text() == '{"fx": 61}' and not (out / "meta/subtasks.parquet").exists()


@pytest.mark.parametrize("export", [rd.export_tfrecord, rd.export_video])
def test_other_exports_name_what_they_have_no_place_for(export, tmp_path, out):
    assert "meta/subtasks.parquet" in said(export(with_further_things("v3.0").write(tmp_path / "in"), out, run=QUICK))


def with_messages():
    message = {"role": "assistant", "content": "reach", "style": "subtask", "camera": None, "tool_calls": None}
    language, text = {"dtype": "language", "shape": [1], "names": None}, pa.string()
    parts = [(name, text) for name in ("role", "content", "style", "camera")] + [("tool_calls", pa.list_(text))]
    timed, plain = pa.list_(pa.struct([*parts, ("timestamp", pa.float32())])), pa.list_(pa.struct(parts))
    source = Foreign().add("language_persistent", language, lambda _: [message | {"timestamp": 0.5}], timed)
    return source.add("language_events", language, lambda i: [message] * (i % 6 == 3), plain)


def test_language_columns_also_by_way_of_the_older_version(tmp_path, out):
    source = with_messages()
    older, summary = convert(source.write(tmp_path / "source"), out / "older", "v2.1")
    assert "language_events stored as JSON text" in said(summary)
    for dataset in (convert(tmp_path / "source", out / "same")[0], convert(older.root, out / "again")[0]):
        for key in ("language_persistent", "language_events"):
            assert dataset.features[key]["dtype"] == "language"
            assert [row[key] for row in dataset.rows[:6]] == source.tables[0][key].to_pylist()


def test_the_times_of_messages_move_with_their_steps(tmp_path, out):
    data = rd.open_dataset(with_messages().write(tmp_path / "source"))
    dataset, _ = convert(data.map(lambda episode: episode[2:]), out)
    np.testing.assert_allclose(dataset.rows[0]["language_persistent"][0]["timestamp"], 0.3, atol=1e-6)
    assert [len(row["language_events"]) for row in dataset.rows[:4]] == [0, 1, 0, 0]


@pytest.mark.parametrize("gop", [4, 500])
def test_three_frames_stand_for_the_samples_of_a_copied_video(gop, tmp_path, out):
    """Of the steps 0, 10, … 80, they are 10, 40 and 70, or keyframes that are near those."""
    frames = np.uint8(np.broadcast_to(40 + 2 * np.arange(90)[:, None, None, None], (90, 32, 32, 3)))
    episode = rd.Episode.from_arrays({"observation/top": frames, "action": np.zeros((90, 1), "f4")}, task="Brighten")
    rd.export_lerobot(rd.from_episodes([episode], fps=10), tmp_path / "in", video=rd.VideoOptions(gop=gop), run=QUICK)
    shutil.rmtree(tmp_path / "in/.robo_datasets")  # which has the histograms of all nine
    found = convert(tmp_path / "in", out)[0].stats[TOP]
    assert packets(out, TOP) == packets(tmp_path / "in", TOP) and found["count"] == [9]
    expected = {4: [56, 120, 176], 500: [40, 120, 180]}[gop]
    np.testing.assert_allclose([255 * found[name][0][0][0] for name in ("min", "q50", "max")], expected, atol=2.5)
