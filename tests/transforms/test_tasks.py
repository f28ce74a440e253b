"""`--task`, `--tasks`, `--default-task` and `--max-per-task`."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import robo_datasets as rd
from tests.support.edits import counting, dataset, edited
from tests.support.foreign_lerobot import TOP, VERSIONS, Foreign, convert, said
from tests.support.helpers import (
    APPEND,
    DUMMY,
    JOBS,
    QUICK,
    LeRobot,
    counts,
    files,
    in_order,
    index,
    load,
    packets,
    record,
    records,
    run,
    seeds_in,
)

pytestmark = pytest.mark.grid("job")

AGILEX, SIDECAR = DUMMY / "agilex", "expanded_instruction_gpt-4-turbo.json"
every_job = pytest.mark.parametrize("job", JOBS)


def tasks_file(folder, **content):
    (folder / "tasks.json").write_text(json.dumps(content))
    return str(folder / "tasks.json")


def tasks_in(job, summary):
    if job == "lerobot":
        return [row["tasks"][0] for row in LeRobot(summary.folder).episodes]
    if job == "video":
        rows = [row for row in index(summary.folder) if "cam_high" in row["path"]]
        return list({row["path"]: row["cap"][0] for row in reversed(rows)}.values())
    if job == "tfrecord":
        return [records(path)[0]["instruction"][0].decode() for path in summary.folder.rglob("*.tfrecord")]
    return [episode["steps/language_instruction"][0].decode() for episode in load(summary.folder)]


@every_job
def test_paths_come_before_texts_and_what_matches_nothing_is_told(job, tmp_path, out):
    paths = {"push_ball": "Push it", "nowhere/*": "x"}
    texts = {"Roll ball 2 to the right.": "Never", "Roll ball 1 to the right.": "Roll it <b>", "Juggle": "y"}
    summary = run(job, AGILEX, out, tasks=tasks_file(tmp_path, paths=paths, texts=texts))
    assert sorted(tasks_in(job, summary)) == ["Push it", "Roll ball 0 to the right.", "Roll it <b>"]
    assert summary.counters == {"--tasks": {"episodes changed": 2}}
    assert [one for one in summary.warnings if "--tasks" in one] == [
        "--tasks: the path nowhere/* matches no episode",
        "--tasks: no episode has the text 'Juggle'",
    ]
    assert not rd.verify(summary.folder, against=AGILEX, quiet=True).problems


@pytest.mark.parametrize("order", [1, -1])
def test_the_most_exact_path_counts(order):
    paths = {"*": "all", "roll_ball": "folder", "./roll_ball\\episode_2.hdf5": "one"}
    data = rd.open_dataset(AGILEX).map(rd.SetTasks(paths=dict(list(paths.items())[::order])))
    assert [episode.task for episode in data] == ["all", "one", "folder"]


def test_texts_that_look_equal_match_and_are_replaced_at_once():
    episode = counting(3, task=None, language_instruction=["caf\u00e9 ", "b", "c"])
    texts = {"cafe\u0301": "b", "b": "a"}
    assert edited(episode, rd.SetTasks(texts=texts))["language_instruction"].tolist() == ["b", "a", "c"]


def test_a_correction_keeps_other_wordings_and_a_new_task_does_not(tmp_path, out):
    first = next(
        iter(rd.open_dataset(DUMMY / "droid").map(rd.SetTasks(texts={"Roll ball 0": "Roll it", "Roll ball 4": "x"})))
    )
    assert first.captions == ["Roll it", "Move ball 0"]
    summary = run("video", DUMMY / "droid", out, task="Roll it")
    assert {tuple(row["cap"]) for row in index(out)} == {("Roll it",)}
    assert summary.counters["--task"] == {"episodes whose other wordings are dropped": 3, "episodes changed": 3}


@pytest.mark.parametrize("edit", [rd.SetTasks("ab"), rd.SetTasks(texts={"hi": "ab"})], ids=["task", "texts"])
def test_character_codes_follow_and_an_embedding_is_left_out(edit):
    codes = np.array([[104, 105, 0]] * 2)
    episode = edited(counting(2, None, observation__instruction=codes, language_embedding=codes / 2), edit)
    assert episode["observation/instruction"].tolist() == [[97, 98, 0]] * 2 and episode.task == "ab"
    assert "language_embedding" not in episode.columns


@pytest.mark.cases(1)
@pytest.mark.parametrize("version", VERSIONS)
def test_a_lerobot_input_keeps_its_packets_and_its_numbers(version, tmp_path, out):
    feature = {"dtype": "int64", "shape": [1]}
    source = Foreign(version).add("annotation.human.task", feature, lambda i: i // 6).write(tmp_path / "in")
    found, _ = convert(source, out, version, inputs={"tasks": tasks_file(tmp_path, texts={"plum": "prune"})})
    assert found.tasks == ["pear", "prune", "fig"] and packets(out, TOP) == packets(source, TOP)
    found, _ = convert(source, tmp_path / "one", version, inputs={"task": "fruit"})
    assert found.tasks == ["fruit"] and not found.column("task_index").any()
    assert not found.column("annotation.human.task").any()


def test_rdt_takes_the_new_task_from_the_sidecar_too(tmp_path, out):
    paths = {"push_ball": "Push it", "roll_ball/episode_2.hdf5": "Only one"}
    summary = run("tfrecord", AGILEX, out, tasks=tasks_file(tmp_path, paths=paths))
    assert json.loads((out / "push_ball" / SIDECAR).read_text()) == {
        "instruction": "Push it",
        "simplified_instruction": ["Push it"],
        "expanded_instruction": ["Push it"],
    }
    assert "Only one" not in (out / "roll_ball" / SIDECAR).read_text()
    assert f"roll_ball/{SIDECAR} keeps its instructions" in said(summary)


def test_an_edited_file_takes_effect_and_a_moved_one_can_be_named_to_verify(tmp_path, out):
    file = tasks_file(tmp_path, paths={"*": "first"})
    run("lerobot", AGILEX, out, tasks=file)
    assert counts(run("lerobot", AGILEX, out, tasks=file)) == (0, 3, 1, 0)
    summary = run("lerobot", AGILEX, out, tasks=tasks_file(tmp_path, paths={"*": "other"}))
    assert tasks_in("lerobot", summary) == ["other"] * 3 and not (summary.removed or summary.set_aside)
    moved = rd.InputOptions(tasks=str(shutil.move(file, tmp_path / "moved.json")))
    assert not rd.verify(out, against=AGILEX, inputs=moved, quiet=True).problems


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(encoding, tmp_path):
    (tmp_path / "t.json").write_text('{\r\n"paths": {"*": "Gie\u00df"}, "texts": null}\r\n', encoding)
    assert edited(counting(1), rd.SetTasks(file=tmp_path / "t.json")).task == "Gie\u00df"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot be read"),
        ("", "is not valid JSON"),
        ('["a"]', "holds a list"),
        ('{"path": {}}', "did you mean 'paths'"),
        ('{"Roll": "Push"}', "has the key 'Roll'; expected"),
        ('{"paths": ["a"]}', "under 'paths'"),
        ('{"paths": {"a": 3}}', "has 3 as the task of 'a'"),
        ('{"paths": {"a": " "}}', "not blank"),
        ('{"paths": {"a": "x", "a": "y"}}', "gives 'a' twice"),
        ('{"paths": {"": "x"}}', "an empty path"),
        ('{"texts": {"": "x"}}', "--default-task fills blanks"),
        ('{"texts": {"a": "\\ud800"}}', "expected text"),
    ],
)
def test_a_wrong_file_is_named_with_its_fault(content, cause, tmp_path, out):
    if content is not None:
        (tmp_path / "t.json").write_text(content)
    with pytest.raises(rd.ConversionError, match=f"t.json .*{cause}"):
        run("lerobot", AGILEX, out, tasks=str(tmp_path / "t.json"))
    assert not out.exists()


def test_a_blank_task_and_both_flags_are_refused(tmp_path, out):
    with pytest.raises(rd.ConversionError, match="--task has '' as the task"):
        run("video", AGILEX, out, task="")
    with pytest.raises(rd.ConversionError, match="either --task"):
        run("video", AGILEX, out, task="a", tasks=tasks_file(tmp_path))


@every_job
def test_the_default_task_fills_only_blanks(job, tmp_path, out):
    source = record(record(tmp_path / "in", 1, instruction=""), 2, instruction="Own")
    assert sorted(tasks_in(job, run(job, source, out, default_task="Filled"))) == ["Filled", "Own"]


def takes(folder):
    """Seeds 0 to 3 have the task a, and 4 and 5 b. The first never moves."""
    record(record(folder, 1, 2, 3, instruction="a"), 4, 5, instruction="b")
    return record(folder, 0, instruction="a", **{"observations/qpos": np.zeros((6, 14), "f4")})


@every_job
def test_the_first_episodes_of_each_task_that_are_kept(job, tmp_path, out):
    summary = run(job, takes(tmp_path / "in"), out, max_per_task=2)
    assert seeds_in(job, out) == [1, 2, 4, 5] and summary.filtered == {"no motion": 1, "beyond --max-per-task": 1}
    assert not rd.verify(summary.folder, against=tmp_path / "in", quiet=True).problems


def test_the_quota_goes_by_the_edited_task_in_every_loop(tmp_path, out):
    source, inputs = takes(tmp_path / "in"), rd.InputOptions(max_per_task=2, task="one")
    assert [len(one) - 3 for one in rd.open_dataset(source, inputs=inputs)] == [1, 2]
    assert rd.inspect(source, inputs=inputs, run=QUICK).tasks == {"one": 2}
    rd.export_lerobot(source, out, inputs=inputs, run=QUICK)
    assert seeds_in("lerobot", out) == [1, 2]
    data = dataset(counting(2, "a"), counting(3, "a"), counting(4, "b"), counting(5, "c"), max_per_task=1, limit=2)
    assert list(map(len, data)) == [2, 4]


def test_shares_of_an_array_choose_the_same(tmp_path, out):
    source = takes(tmp_path / "in")
    for share in (1, 0):
        run("lerobot", source, out, replace(QUICK, num_jobs=2, job_index=share), max_per_task=1)
    assert counts(run("lerobot", source, out, max_per_task=1)) == (0, 2, 4, 0)
    run("lerobot", source, tmp_path / "alone", max_per_task=1)
    assert files(out) == files(tmp_path / "alone")


@every_job
def test_episodes_that_append_keeps_count_first(job, tmp_path, out):
    run(job, record(tmp_path / "old", 7, instruction="a"), out, max_per_task=2)
    shutil.rmtree(tmp_path / "old")
    summary = run(job, takes(tmp_path / "in"), out, APPEND, max_per_task=2)
    assert seeds_in(job, out) == in_order(job, [7, 1, 4, 5])
    assert not rd.verify(summary.folder, against=tmp_path / "in", quiet=True).problems
