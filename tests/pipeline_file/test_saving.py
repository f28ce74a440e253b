"""A saved pipeline gives the same bytes as its command."""

import contextlib
import json
import random
import shutil
from pathlib import Path

import pytest

import robo_datasets as rd
from tests.support.edits import counting, dataset, run_command
from tests.support.helpers import DUMMY, QUICK, files, seeds_in
from tests.support.marks import marks_on, ranges

EDITS = [
    ["--limit 2", "--start-episode 1", "--max-per-task 2"],
    ["--exclude bad.txt", "--exclude *_2.hdf5", "--exclude monday/episode_0.hdf5", "--include *[1-4].hdf5"],
    ["--drop-episodes 0", "--drop-episodes 00,2-2"],
    ["--cut 1=:4,4:", "--cut 1=1:"],
    ["--marks marks.json"],
    ["--cameras cam_high", "--cameras cam_high,cam_left_wrist"],
    ["--fps 50", "--fps 29.97"],
    ["--resize 8x8", "--resize 10x12 --fit pad"],
    ["--trim both", "--trim end --motion-threshold 1e-3", "--no-trim"],
    ["--resample 20"],
    ["--profile profile.json", "--profile auto", "--profile none", "--drop-fields qvel"],
    ["--task no", "--task 12:30", "--task null", "--task é:#🥣", "--tasks tasks.json", "--default-task 1.10"],
    ["--val-fraction 0.4"],
]
OUTPUTS = {
    "export lerobot {} out/a": [
        ["--format-version v2.1", "--format-version v3.0"],
        ["--crf 22", "--images"],
        ["--keep-raw"],
    ],
    "export video {} out/a": [["--crf 0", "--gop 2"]],
    "export tfrecord {} out/a": [],
    "build {} --name my_robot --data-dir out": [["--picture-format png"], ["--config 1.10"]],
}


def chain(seed):
    chance = random.Random(seed)
    words, own = list(OUTPUTS.items())[seed % len(OUTPUTS)]
    flags = [chance.choice(one) for one in (*EDITS, *own) if chance.random() < 0.35]
    chance.shuffle(flags)
    return " ".join([words.format(chance.choice(["monday", "./monday/", "monday tuesday"])), *flags])


def repeats(words, lab, capsys, file, refusal):
    """Whether the command runs. If so, its file updates nothing from another folder, and makes the same anew."""
    with contextlib.chdir(lab):
        status, printed = run_command(capsys, *words, "--save-pipeline", file)
    if status == 2:
        assert not (lab / file).exists() and refusal in printed["error"]
        shutil.rmtree(lab / "out", ignore_errors=True)  # which keeps what was converted
        return False
    made = files(lab / "out", with_record=True)
    (again,) = rd.run_pipeline(lab / file, run=QUICK)
    assert (again.written, again.removed, again.steps) == (0, [], printed["steps"])
    shutil.rmtree(lab / "out")
    rd.run_pipeline(lab / file, run=QUICK)
    assert files(lab / "out", with_record=True) == made != {}
    return True


@pytest.mark.cases(1)
@pytest.mark.parametrize("seed", [*range(16), *(pytest.param(one, marks=pytest.mark.slow) for one in range(16, 120))])
def test_random_chains_of_flags(seed, lab, capsys):
    (lab / "bad.txt").write_text("# fumbled\nmonday/episode_2.hdf5\n")
    marks_on(lab / "monday", lab / "marks.json", {"episode_2.hdf5": {"ranges": ranges((0, 5, "Lift"), (5, 8))}})
    (lab / "tasks.json").write_text(json.dumps({"paths": {"*_1.hdf5": "Stir"}}))
    (lab / "profile.json").write_text(json.dumps({"state": "observation/qpos[:3]", "action": "action[:3]"}))
    # Some chains leave no episode, or one to split.
    chains = (chain(seed + 1000 * attempt).split() for attempt in range(5))
    file = "saved/lab.yaml" if seed % 3 else "lab.yaml"
    assert any(repeats(words, lab, capsys, file, refusal=" episode") for words in chains)


def test_what_a_command_takes_from_elsewhere_is_saved(lab, capsys, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", "data")
    monkeypatch.setenv("HF_LEROBOT_HOME", str(lab / "hub"))
    run_command(capsys, "build", "agilex", lab / "monday", "--save-pipeline", lab / "build.yaml")
    run_command(capsys, "export", "lerobot", "agilex_rdt", "--repo-id", "lab/arms", "--for", "openpi")
    run_command(capsys, "export", "lerobot", "agilex_rdt", "--repo-id", "lab/arms", "--save-pipeline", lab / "pi.yaml")
    folders = [Path("data").absolute(), lab / "hub"]
    made = [files(folder, with_record=True) for folder in folders]
    for folder, setting in zip(folders, ("TFDS_DATA_DIR", "HF_LEROBOT_HOME"), strict=True):
        shutil.rmtree(folder)
        monkeypatch.setenv(setting, str(lab / "another"))
    for name in ("build.yaml", "pi.yaml"):
        rd.run_pipeline(lab / name, run=QUICK)
    assert [files(folder, with_record=True) for folder in folders] == made
    assert "kind: agilex" in (lab / "build.yaml").read_text() and "for: openpi" in (lab / "pi.yaml").read_text()


def test_a_saved_file_is_plain_and_moves_with_its_project(lab, tmp_path, capsys):
    (lab / "bad.txt").write_text("episode_0.hdf5")
    with contextlib.chdir(lab):
        flags = "--exclude bad.txt --fps 25 --cameras cam_high --append --save-pipeline files/lab.yaml"
        run_command(capsys, "export", "video", "monday", "out", *flags.split())
    heading, appended, *lines = (lab / "files/lab.yaml").read_text().splitlines()
    assert heading.startswith("# Saved by robo-datasets") and "--append" in appended
    assert lines == [
        "robo_datasets_pipeline: 1",
        *("inputs:", "  - path: ../monday"),
        *("edits:", "  exclude:", "    - ../bad.txt", "  cameras: [cam_high]", "  fps: 25"),
        *("outputs:", "  - format: video", "    path: ../out"),
    ]
    moved = lab.rename(tmp_path / "moved")
    assert rd.run_pipeline(moved / "files/lab.yaml", run=QUICK)[0].reused == 2
    assert seeds_in("video", moved / "out") == [1, 2]


def test_a_review_is_saved_too(lab, capsys):
    run_command(capsys, "review", lab / "tuesday", lab / "out", "--save-pipeline", "review.yaml")
    assert rd.run_pipeline("review.yaml", run=QUICK)[0].reused == 2


def test_a_dataset_of_inputs_with_their_own_options_and_values_is_saved(lab):
    monday = rd.open_dataset(lab / "monday", inputs=rd.InputOptions(fps=25, limit=2)).map(rd.Trim("end"))
    data = rd.merge(monday, lab / "tuesday").map(rd.Resample(12.5)).map(rd.SetTasks("Stir"))
    rd.export_lerobot(data, lab / "out", inputs=rd.InputOptions(resize="8x8"), run=QUICK, save_pipeline="lab.yaml")
    made = files(lab / "out", with_record=True)
    assert rd.run_pipeline("lab.yaml", run=QUICK)[0].written == 0
    shutil.rmtree(lab / "out")
    rd.run_pipeline("lab.yaml", run=QUICK)
    assert files(lab / "out", with_record=True) == made


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda data: data.filter(len), "a Python function"),
        (lambda data: rd.merge(data.map(lambda episode: episode), DUMMY / "agilex/push_ball"), "a Python function"),
        (lambda data: dataset(counting(4)), "episodes that Python code has made"),
        (lambda data: data.map(rd.Resample(10)).map(rd.Trim()), "another order"),
        (lambda data: data.map(rd.SetTasks(texts={"a": "b"})), "given as a dictionary"),
        (lambda data: data.map(rd.SetTasks("See https://me:hunter2@host")), "holds credentials"),
    ],
)
def test_what_no_file_can_hold_is_refused_before_any_work(make, cause, tmp_path, out):
    data = make(rd.open_dataset(DUMMY / "agilex/roll_ball"))
    with pytest.raises(rd.ConversionError, match=cause) as raised:
        rd.export_tfrecord(data, out, run=QUICK, save_pipeline=tmp_path / "lab.yaml")
    assert list(tmp_path.iterdir()) == [] and "hunter2" not in str(raised.value)


def test_tasks_whose_paths_would_match_nothing_from_the_files_folder_are_refused(lab, capsys, monkeypatch):
    monkeypatch.chdir(lab)
    Path("tasks.json").write_text(json.dumps({"paths": {"monday/episode_1.hdf5": "Stir"}}))
    words = ["export", "tfrecord", "monday", "out", "--tasks", "tasks.json"]
    files_repeat = [repeats(words, lab, capsys, file, "Begin them inside the input") for file in ("a/b.yaml", "b.yaml")]
    assert files_repeat == [False, True]


def test_only_a_saved_file_that_nobody_has_edited_is_replaced(lab, capsys):
    def save(out):
        return run_command(capsys, "export", "tfrecord", lab / "tuesday", lab / out, "--save-pipeline", file)

    file = lab / "lab.yaml"
    assert (save("first")[0], save("second")[0]) == (0, 0) and "path: second" in file.read_text()
    for text in (file.read_text() + "  - {format: video, path: mine}\n", "inputs: [mine]\n"):
        file.write_text(text)
        status, printed = save("third")
        assert status == 2 and "written or edited by hand" in printed["error"]
        assert file.read_text() == text and not (lab / "third").exists()
