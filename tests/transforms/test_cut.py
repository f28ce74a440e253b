"""A profile's `episodes` on rows, and what every part of a recording has. Each state is the number of its row."""

import json
import re

import numpy as np
import pytest

import robo_datasets as rd
from robo_datasets.report.text import inspection_lines
from robo_datasets.sources.lerobot.source import LeRobotSource
from tests.support import replay_buffers
from tests.support.edits import counting, dataset
from tests.support.hdf5_layouts import frames, write
from tests.support.helpers import APPEND, JOBS, QUICK, index, load, reviewed, run

pytestmark = pytest.mark.grid("job")

PROFILE = {"state": "s.state", "action": "s.action", "fps": 10}
ENDS, BUTTON, BY_TASK = {"ends": "s.terminals s.timeouts"}, {"while": "s.button"}, {"by": "task"}
TWO_TASKS = ["pick"] * 4 + ["place"] * 6


def at(*steps):
    return np.isin(np.arange(10), steps)


def take(path, first=0, attributes=None, **further):
    rows = np.float32(first + np.arange(10))[:, None]
    usual = {"state": rows, "action": rows + 0.5, "image": frames(10, seed=first)}
    return write(path, usual | further, attributes)


def flagged(path, first=0, **further):
    return take(path, first, **{"terminals": at(3), "timeouts": at(9)} | further)


def opened(path, cutting, profile=(), **inputs):
    profile = PROFILE | {"episodes": cutting} | dict(profile)
    return rd.open_dataset(path, inputs=rd.InputOptions(profile=profile, **inputs))


def rows(episodes, key="observation/state"):
    return [one[key][:, 0].astype(int).tolist() for one in episodes]


def identities(out):
    return [entry.identity for entry in rd.open_dataset(out).source.entries()]


def test_an_episode_ends_at_each_flag_and_the_steps_after_the_last_are_one_too(tmp_path):
    episodes = list(opened(take(tmp_path / "a.h5", terminals=at(2, 3), timeouts=at(6)), ENDS))
    assert rows(episodes) == [[0, 1, 2], [3], [4, 5, 6], [7, 8, 9]]
    assert [one.id for one in episodes] == ["a.h5:0-3", "a.h5:3-4", "a.h5:4-7", "a.h5:7-10"]
    assert episodes[2].metadata["source_steps"].tolist() == [4, 7]
    assert np.array_equal(np.asarray(episodes[2]["observation/image"]), frames(10)[4:7])


def test_each_run_of_a_button_is_an_episode_and_the_steps_between_are_counted(tmp_path):
    data = opened(take(tmp_path / "a.h5", button=-2.5 * at(0, 1, 4, 5, 6, 9)), BUTTON)
    assert rows(data) == [[0, 1], [4, 5, 6], [9]]
    summary = rd.export_lerobot(data, tmp_path / "out", run=QUICK)
    assert summary.counters["--profile"] == {"episodes cut out": 3, "steps between episodes left out": 4}
    assert not [warning for warning in summary.warnings if "button" in warning]


@pytest.mark.parametrize(("key", "profile"), [("task", {}), ("stage", {"language": "s.stage"})])
def test_by_task_with_blank_steps_between(key, profile, tmp_path):
    tasks = ["", "pick", "pick", "place", "place", " ", "place", "pick", "pick", ""]
    episodes = list(opened(take(tmp_path / "a.h5", **{key: tasks}), BY_TASK, profile))
    assert rows(episodes) == [[1, 2], [3, 4], [6], [7, 8]]
    assert [one.captions for one in episodes] == [["pick"], ["place"], ["place"], ["pick"]]


def test_by_a_number_that_changes_with_each_episode(tmp_path):
    path = take(tmp_path / "a.h5", episode=np.repeat([7, 0, 7], [3, 5, 2]))
    assert rows(opened(path, {"by": "s.episode"})) == [[0, 1, 2], [3, 4, 5, 6, 7], [8, 9]]


def test_by_recording_cuts_nothing(tmp_path):
    (episode,) = opened(flagged(tmp_path / "a.h5"), {"by": "recording"})
    assert (episode.id, len(episode), "source_steps" in episode.metadata) == ("a.h5", 10, False)


def test_zarr(tmp_path):
    values = np.arange(10.0)[:, None]
    path = replay_buffers.write(tmp_path / "a.zarr", {"state": values, "action": values, "button": ~at(2, 8)}, [6, 4])
    assert rows(opened(path, BUTTON)) == [[0, 1], [3, 4, 5], [6, 7], [9]]


@pytest.mark.parametrize(
    ("cutting", "series", "told"),
    [
        (BUTTON, {"button": at()}, "no episode in it: s.button is 0 at every step"),
        (BUTTON, {"button": np.where(at(4), np.nan, 1)}, "s.button holds NaN in row 4"),
        (BUTTON, {"button": TWO_TASKS}, "s.button gives text, where numbers are needed"),
        ({"while": "s.button[3]"}, {"button": at(1)}, "s.button has 1 dimension,"),
        (BY_TASK, {}, "has no task"),
    ],
)
def test_what_cannot_be_cut_is_no_empty_success(cutting, series, told, tmp_path):
    with pytest.raises(rd.ConversionError, match=re.escape(told)):
        rd.export_lerobot(opened(take(tmp_path / "a.h5", **series), cutting), tmp_path / "out", run=QUICK)


def test_the_cut_comes_before_the_filters_the_trim_and_looking_ahead(tmp_path):
    state = np.float32([0, 0, 0, 1, 5, 5, 6, 7, 8, 9])[:, None]
    path = flagged(tmp_path / "a.h5", state=state, task=[""] * 4 + ["place"] * 6)
    assert rows(opened(path, ENDS, trim="start")) == [[0, 1], [5, 6, 7, 8, 9]]
    assert rows(opened(path, ENDS, {"action": "next(s.state)"}), "action") == [[0, 0, 1], [5, 6, 7, 8, 9]]
    (episode,) = opened(path, ENDS, require_language=True)
    assert (episode.id, "a part left out: no language" in episode.warnings) == ("a.h5:4-10", True)


@pytest.mark.cases(1)
@pytest.mark.parametrize(
    ("further", "rewards"),
    [
        ({}, [[0, 0, 1], [0, 0, 0], [0, 0, 0, 0]]),
        ({"attributes": {"/": {"success": True}}}, [[0, 0, 1], [0, 0, 0], [0, 0, 0, 0]]),
        ({"rewards": np.arange(10.0)}, [[0, 1, 2], [3, 4, 5], [6, 7, 8, 9]]),
    ],
)
def test_a_part_that_runs_out_of_time_is_not_terminal(further, rewards, tmp_path):
    data = opened(take(tmp_path / "a.h5", terminals=at(2), timeouts=at(5), **further), ENDS)
    built = load(run("build", data, tmp_path / "data").folder)
    built.sort(key=lambda one: one["episode_metadata/source_steps"][0])
    assert [np.flatnonzero(one["steps/is_terminal"]).tolist() for one in built] == [[2], [], []]
    assert [np.flatnonzero(one["steps/is_last"]).tolist() for one in built] == [[2], [2], [3]]
    assert [np.flatnonzero(one["steps/is_first"]).tolist() for one in built] == [[0]] * 3
    assert [one["steps/reward"].tolist() for one in built] == rewards


def test_each_run_of_a_button_is_a_whole_demonstration(tmp_path):
    episodes = opened(take(tmp_path / "a.h5", button=at(1, 2, 5, 6), rewards=np.arange(10.0)), BUTTON)
    assert [(one["is_terminal"].tolist(), one["reward"].tolist()) for one in episodes] == [
        ([False, True], [1, 2]),
        ([False, True], [5, 6]),
    ]


@pytest.mark.parametrize("job", ["lerobot", "build"])
def test_a_converted_dataset_is_cut_by_a_profile_too(job, tmp_path):
    names = {"state_names": ["step", "pressed"]}
    state = np.float32(np.column_stack([np.arange(10), at(1, 2, 5, 6, 7)]))
    whole = opened(take(tmp_path / "a.h5", state=state, task=TWO_TASKS), None, names)
    first = rd.open_dataset(run(job, whole, tmp_path / "first").folder)
    profile = {"state": "o.state", "action": "a"}
    by_task = first.map(rd.Profile(profile | {"episodes": BY_TASK}))
    assert [(len(one), one.captions) for one in by_task] == [(4, ["pick"]), (6, ["place"])]
    button = "o.state[pressed]" if job == "lerobot" else "o.state[1]"
    cut = first.map(rd.Profile(profile | {"episodes": {"while": button}}))
    assert rows(cut) == [[1, 2], [5, 6, 7]]
    rd.export_lerobot(cut, tmp_path / "out", run=QUICK)
    assert rows(rd.open_dataset(tmp_path / "out")) == [[1, 2], [5, 6, 7]]
    assert rd.verify(tmp_path / "out", against=cut).problems == []


def test_a_profile_cuts_what_a_function_before_it_has_made():
    profile = rd.Profile({"state": "o.state", "action": "a", "episodes": {"ends": "s.done"}})
    data = dataset(counting(6)).map(lambda one: one.replace({"done": one["step"] == 1})).map(profile)
    assert rows(data) == [[0, 1], [2, 3, 4, 5]]


def test_a_filter_before_the_profile_sees_whole_recordings():
    profile = rd.Profile({"state": "o.state", "action": "a", "episodes": {"ends": "s.done"}})
    data = dataset(*(counting(steps, done=np.arange(steps) == 1) for steps in (4, 6)))
    assert rows(data.filter(lambda one: len(one) == 6).map(profile)) == [[0, 1], [2, 3, 4, 5]]


def test_resampling_may_not_lose_the_flags_first():
    profile = rd.Profile({"state": "o.state", "action": "a", "episodes": {"ends": "s.done"}})
    data = dataset(counting(6, done=np.arange(6) == 1), actions="absolute").map(rd.Resample(15))
    assert rows(data.map(profile)) == [[0], [2, 4]]
    with pytest.raises(rd.ConversionError, match="Resample may drop the end flags"):
        list(data.map(lambda one: one).map(profile))


def test_times_are_refused_for_an_input_that_is_no_folder(tmp_path):
    with pytest.raises(rd.ConversionError, match='has "time", which joins the files of a folder'):
        list(opened(take(tmp_path / "a.h5"), None, {"time": {"state": "s.state[0]"}}))


def test_the_parts_of_a_function_have_only_their_own_captions(tmp_path):
    halves = rd.open_dataset(take(tmp_path / "a.h5", task=TWO_TASKS)).map(lambda one: [one[:4], one[4:]])
    rd.export_video(halves, tmp_path / "out", inputs=rd.InputOptions(fps=10), run=QUICK)
    assert [(row["path"], row["cap"]) for row in index(tmp_path / "out")] == [
        ("videos/episode_0_part_0_image_camera.mp4", ["pick"]),
        ("videos/episode_0_part_1_image_camera.mp4", ["place"]),
    ]
    (start,) = rd.open_dataset(tmp_path / "a.h5").map(lambda one: one[:3])
    assert start.captions == ["pick"]


def test_other_wordings_stay_only_where_the_whole_has_one_task():
    wordings = {"captions": ["Pour", "Tip it"], "task": "Pour", "expanded_instruction": ["Pour it all"]}
    single = counting(10).replace(metadata=wordings)
    several = single.replace({"language_instruction": ["Pour"] * 4 + ["Wipe"] * 6}).replace(metadata=wordings)
    _, of_single, _, of_several = dataset(single, several).map(lambda one: [one[:4], one[4:]])
    assert (of_single.captions, of_single.metadata["expanded_instruction"]) == (["Pour", "Tip it"], ["Pour it all"])
    assert (of_several.captions, of_several.metadata["expanded_instruction"]) == (["Wipe"], [])


@pytest.mark.parametrize("job", JOBS)
def test_every_job_writes_resumes_appends_and_verifies_parts(job, tmp_path):
    flagged(tmp_path / "raw/a.h5", task=TWO_TASKS)
    first = run(job, opened(tmp_path / "raw", ENDS), tmp_path / "out")
    assert (first.written, first.steps) == (2, 10)
    flagged(tmp_path / "raw/b.h5", 100, terminals=at(1, 5), task=TWO_TASKS)
    second = run(job, data := opened(tmp_path / "raw", ENDS), tmp_path / "out")
    assert (second.written, second.reused) == (3, 2)
    verified = rd.verify(second.folder, against=data)
    assert (verified.problems, verified.compared >= 5) == ([], True)
    flagged(tmp_path / "more/c.h5", 200, task=TWO_TASKS)
    third = run(job, opened(tmp_path / "more", ENDS), tmp_path / "out", APPEND)
    assert (third.written, third.reused, third.steps) == (2, 5, 30)


@pytest.mark.parametrize("job", ["lerobot", "build"])
def test_each_part_has_an_identity_that_stays(job, tmp_path):
    path = flagged(tmp_path / "raw/a.h5")
    first = identities(out := run(job, opened(tmp_path / "raw", ENDS), tmp_path / "out").folder)
    assert [one.partition(":")[2] for one in first] == ["0-4", "4-10"]
    path.rename(path.with_name("b.h5"))
    run(job, opened(tmp_path / "raw", ENDS), tmp_path / "out")
    assert identities(out) == identities(rd.export_lerobot(out, tmp_path / "again", run=QUICK).folder) == first


def test_excluding_an_exported_part_leaves_the_other_parts_of_its_take(tmp_path):
    rd.export_lerobot(opened(flagged(tmp_path / "a.h5"), ENDS), tmp_path / "parts", run=QUICK)
    run("lerobot", tmp_path / "parts", tmp_path / "out", exclude=["episode_0"])
    rd.export_lerobot(tmp_path / "parts", tmp_path / "copy", run=QUICK)
    (tmp_path / "parts").rename(tmp_path / "gone")
    run("lerobot", tmp_path / "copy", tmp_path / "out", APPEND)
    assert {one[0] for one in rows(rd.open_dataset(tmp_path / "out"))} == {4}


@pytest.mark.extended
def test_the_parts_of_a_take_stay_on_one_side_also_when_exported_and_merged(tmp_path):
    for number in range(4):
        flagged(tmp_path / f"raw_{number // 2}/{number}.h5", 100 * number, terminals=at(1, 3, 5))
    raw = [opened(tmp_path / f"raw_{half}", ENDS) for half in (0, 1)]
    exported = [run("lerobot", one, tmp_path / f"parts_{half}").folder for half, one in enumerate(raw)]
    for name, source in {"a": raw[0], "b": exported[0], "c": rd.merge(*raw), "d": rd.merge(*exported)}.items():
        summary = run("lerobot", source, tmp_path / name, val_fraction=0.3)
        train, val = (
            {one[0] // 100 for one in rows(rd.open_dataset(out))} for out in (summary.folder, summary.val_folder)
        )
        assert (summary.splits["val"], len(val), train & val) == (4, 1, set())
        assert rd.verify(summary.folder, against=source).problems == []


@pytest.mark.parametrize("split", [None, "train", "val"])
def test_the_parts_of_one_take_cannot_be_divided(split, tmp_path):
    cut = opened(flagged(tmp_path / "a.h5"), ENDS)
    for source in (cut, run("lerobot", cut, tmp_path / "parts").folder):
        with pytest.raises(rd.ConversionError, match="all of its episodes are parts of one recording"):
            run("lerobot", source, tmp_path / "out", val_fraction=0.5, split=split)


def test_nor_can_those_of_a_function(tmp_path):
    with pytest.raises(rd.ConversionError, match="all of its episodes are parts of one recording"):
        run("lerobot", dataset(counting(6)).map(lambda one: [one[:3], one[3:]]), tmp_path / "out", val_fraction=0.5)


def test_inspect_counts_and_checks_the_parts(tmp_path):
    wave = np.sin(np.arange(40) / 8)[:, None] + 50 * np.arange(8)[:, None, None]  # each begins far from the last
    wave[5, 20:] += 30
    tasks = np.repeat(["pick"] * 5 + ["place"] * 3, 40).tolist()
    series = {"state": wave.reshape(-1, 1), "action": wave.reshape(-1, 1), "done": np.arange(320) % 40 == 39}
    path = write(tmp_path / "a.h5", series | {"task": tasks})
    (profile := tmp_path / "profile.json").write_text(json.dumps(PROFILE | {"episodes": {"ends": "s.done"}}))
    report = rd.inspect(path, inputs=rd.InputOptions(profile=profile), run=QUICK, html=tmp_path / "page.html")
    assert (report.episodes, report.recordings, report.steps) == (8, 1, 320)
    assert report.tasks == {"pick": 5, "place": 3}
    jumps = [one.message for one in report.problems if "jump" in one.message]
    assert jumps and all("at step 220:" in one and one.endswith("(in the part 200-240)") for one in jumps)
    assert "a.h5:200-240" in (tmp_path / "page.html").read_text()
    assert "8, cut from 1 recording" in "\n".join(inspection_lines(report))


def test_a_review_has_a_row_for_each_part_whose_task_can_be_corrected_alone(tmp_path):
    state = np.float32([0, 0, 0, 1, 5, 5, 6, 7, 8, 9])[:, None]
    path = flagged(tmp_path / "a.h5", state=state, task=TWO_TASKS)
    rd.review(opened(path, ENDS, trim="start"), tmp_path / "review", run=QUICK)
    found = reviewed(tmp_path / "review")["rows"]
    assert [(row["name"], row["captions"], row["kept"]) for row in found] == [
        ("a.h5:0-4", ["pick"], [[2, 3]]),
        ("a.h5:4-10", ["place"], [[1, 5]]),
    ]
    (tasks := tmp_path / "tasks.json").write_text(json.dumps({"paths": {found[1]["name"]: "drop"}}))
    assert [one.task for one in opened(path, ENDS, tasks=str(tasks))] == ["pick", "drop"]


@pytest.mark.parametrize("job", ["lerobot", "build"])
def test_correcting_one_parts_task_converts_nothing(job, tmp_path):
    path = flagged(tmp_path / "a.h5", task=TWO_TASKS)
    run(job, opened(path, ENDS), tmp_path / "out")
    (tasks := tmp_path / "tasks.json").write_text(json.dumps({"paths": {"a.h5:4-10": "drop"}}))
    summary = run(job, opened(path, ENDS, tasks=str(tasks)), tmp_path / "out")
    assert (summary.written, summary.retasked) == (0, 1)
    assert [one.captions for one in rd.open_dataset(summary.folder)] == [["pick"], ["drop"]]
    assert [one.partition(":")[2] for one in identities(summary.folder)] == ["0-4", "4-10"]


def test_verify_opens_a_file_once_for_all_parts_of_a_take(tmp_path, monkeypatch):
    data = opened(take(tmp_path / "a.h5", terminals=~at(), timeouts=at()), ENDS)
    rd.export_lerobot(data, tmp_path / "out", run=QUICK)
    files, original = [], LeRobotSource.open
    monkeypatch.setattr(LeRobotSource, "open", lambda self, file: files.append(file) or original(self, file))
    assert rd.verify(tmp_path / "out", against=data).compared == 10
    assert len(files) < 5
