"""The results that a release has stored of every kind of job still open, verify, update and take new episodes."""

import contextlib
import json
import shutil
from dataclasses import replace

import pytest

import robo_datasets as rd
from dummy_data.generate import film
from robo_datasets.options import flag
from tests.support.faults import killed_at
from tests.support.helpers import (
    APPEND,
    JOBS,
    OVERWRITE,
    QUICK,
    LeRobot,
    counts,
    files,
    index,
    load,
    record,
    records,
    reviewed,
)
from tests.support.marks import DROP, marks_on, ranges
from tests.support.released_jobs import CASES, GUESSED, MISREAD, TINY, extract, take, takes
from tests.support.takes import val_folder

pytestmark = pytest.mark.grid("job")

VERSION = 3
# A function's results were stored without their digests, and a merge's stamps change when it loses an input.
CONVERTED_AGAIN = {"map", "map_gone", "filter", "items", "merge_gone"}
CONVERTED_AGAIN |= {"values", "merge_values"}  # whose `Resize` stood elsewhere among the steps than its flag
CONVERTED_AGAIN |= {"review", "review_gone"}  # whose files did not say which steps of the recording they show
REPLACEABLE = {"trim", "resample", "val", "val_appended", "openpi", "gr00t", "octo", "task", "appended", "set_aside"}
every_job = pytest.mark.parametrize("job", JOBS)
EVERY_JOB = [(name, job) for name, case in CASES.items() for job in case.jobs]
GUESSED_JOBS = [(name, job) for name, (case, _) in GUESSED.items() for job in case.jobs]


def lengths(job, out):
    """Of the episodes on each side, by readers that are not ours."""
    if job == "review":
        pairs = [("train", row["length"]) for row in reviewed(out)["rows"]]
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


def tasks_by_length(job, folder):
    if job == "video":
        return {row["num_frames"]: row["cap"][0] for row in index(folder)}
    if job == "tfrecord":
        episodes = map(records, folder.rglob("*.tfrecord"))
        return {len(steps): steps[0]["language_instruction"][0].decode() for steps in episodes}
    return {len(episode): episode.task for episode in rd.open_dataset(folder)}


def problems(case, job, folder, **inputs):
    out = folder / ("build/my_robot/default/1.0.0" if job == "build" else job)
    if job == "review":
        return []
    with contextlib.chdir(folder):
        given = rd.InputOptions(**case.inputs | inputs)
        return rd.verify(out, against=case.source(folder), inputs=given, read_all=True, quiet=True).problems


def as_it_was_run(name):
    """The flags of the last run that made a stored result."""
    run = APPEND if name in ("appended", "val_appended", "map_gone", "tasks_gone", "merge_gone") else QUICK
    return {"run": run} | ({"exclude": ["take_1.hdf5"]} if name == "excluded" else {})


@pytest.mark.cases(4)
@pytest.mark.parametrize(("name", "job"), EVERY_JOB)
def test_it_opens_and_updates_to_the_same_episodes_on_the_same_sides(name, job, tmp_path):
    case, out = extract(VERSION, name, tmp_path), tmp_path / job
    before = lengths(job, out)
    if job in ("build", "lerobot"):
        stored = rd.open_dataset(out / "my_robot" if job == "build" else out)
        assert sorted(map(len, stored)) == sorted(length for _, length in before)
    summary = case.run(job, tmp_path, **as_it_was_run(name))
    assert (summary.removed, summary.failed, lengths(job, out)) == ([], [], before)
    assert name in CONVERTED_AGAIN or (summary.written, summary.replaced) == (0, [])
    assert counts(case.run(job, tmp_path, **as_it_was_run(name)))[:2] == (0, len(before))
    assert lengths(job, out) == before and problems(case, job, tmp_path) == []


@pytest.mark.cases(1)
@pytest.mark.parametrize(("name", "job"), [pair for pair in EVERY_JOB if pair[0] in REPLACEABLE])
def test_it_keeps_every_episode_when_all_recordings_are_gone_and_a_new_one_is_appended(name, job, tmp_path):
    case, out = extract(VERSION, name, tmp_path), tmp_path / job
    before, is_agilex = lengths(job, out), (tmp_path / "raw/episode_1.hdf5").exists()
    shutil.rmtree(tmp_path / "raw")
    record(tmp_path / "raw", 12, size=TINY) if is_agilex else takes(tmp_path / "raw", 12)
    summary = case.run(job, tmp_path, APPEND)
    now = lengths(job, out)
    assert (summary.written, summary.removed, summary.replaced) == (1, [], [])
    assert [pair for pair in now if pair[1] != max(length for _, length in now)] == sorted(
        [*before, *[("train", 3)] * (name == "set_aside")]
    )
    assert problems(case, job, tmp_path) == []


@pytest.mark.extended
@every_job
@pytest.mark.parametrize("name", ["val", "val_appended"])
def test_stored_sides_outlast_a_rename_and_a_kill_during_the_first_update(name, job, tmp_path):
    case, out = extract(VERSION, name, tmp_path), tmp_path / job
    before = lengths(job, out)
    for path in [*(tmp_path / "raw").iterdir()][::2]:
        path.rename(path.with_name(f"renamed_{path.name}"))
    for kill in (12, None):
        with killed_at(kill):
            case.run(job, tmp_path, APPEND)
    assert lengths(job, out) == before
    assert val_folder(out).exists() == (job in ("lerobot", "tfrecord"))


@pytest.mark.cases(1)
@every_job
@pytest.mark.parametrize("is_gone", [False, True])
def test_a_stored_exclusion_holds_in_an_append_until_it_is_restored(is_gone, job, tmp_path):
    case, out = extract(VERSION, "excluded", tmp_path), tmp_path / job
    if is_gone:
        (tmp_path / "raw/take_1.hdf5").unlink()
    case.run(job, tmp_path, APPEND)
    assert lengths(job, out) == [("train", 3), ("train", 5)]
    assert case.run(job, tmp_path, replace(APPEND, restore=["take_1.hdf5"])).written == 0
    assert lengths(job, out) == [("train", 3), ("train", 4), ("train", 5)]


@pytest.mark.cases(1)
@every_job
@pytest.mark.parametrize("name", ["appended", "tasks_gone"])
def test_a_correction_reaches_a_stored_episode_whose_recording_is_gone(name, job, tmp_path):
    case = extract(VERSION, name, tmp_path)
    corrections = {"paths": {"take_0.hdf5": "Stir it well"}, "texts": {"Pour": "Pour the tea"}}
    (tmp_path / "tasks.json").write_text(json.dumps(corrections))
    summary = case.run(job, tmp_path, APPEND, tasks="file://tasks.json")
    assert summary.written == 0 and tasks_by_length(job, summary.folder) == {3: "Stir it well"} | dict.fromkeys(
        (4, 5, 6), "Pour the tea"
    )
    assert problems(case, job, tmp_path, tasks="file://tasks.json") == []


@every_job
@pytest.mark.parametrize("are_gone", [False, True])
def test_marks_are_an_update_of_a_stored_result(are_gone, job, tmp_path):
    case = extract(VERSION, "task", tmp_path)
    decided = {"take_0.hdf5": DROP, "take_1.hdf5": {"task": "Shake"}, "take_2.hdf5": {"ranges": ranges((3, 5))}}
    marks = marks_on(tmp_path / "raw", tmp_path / "marks.json", decided)
    for name in ("take_0.hdf5", "take_1.hdf5") if are_gone else ():
        (tmp_path / "raw" / name).unlink()
    summary = case.run(job, tmp_path, APPEND, marks=marks)
    assert summary.written == 1 and tasks_by_length(job, summary.folder) == {2: "Stir", 4: "Shake"}
    assert problems(case, job, tmp_path) == []


@every_job
def test_a_look_alike_does_not_replace_a_stored_episode(job, tmp_path):
    case, out = extract(VERSION, "appended", tmp_path), tmp_path / job
    frames = film(0, 0, 3, TINY)
    frames[-1] = 255
    take(tmp_path / "raw/take_0.hdf5", 0, **{"images/top": frames})
    case.run(job, tmp_path, APPEND)
    assert [length for _, length in lengths(job, out)] == [3, 3, 4, 5, 6]


@pytest.mark.cases(1)
@pytest.mark.parametrize("name", ["openpi", "gr00t", "octo"])
def test_a_stored_trainer_is_kept_by_an_update_that_does_not_name_it(name, tmp_path):
    case = extract(VERSION, name, tmp_path)
    (job,) = case.jobs
    record(tmp_path / "raw", 3, size=TINY)
    summary = replace(case, trainer=None).run(job, tmp_path)
    fresh = extract(VERSION, name, tmp_path / "named")
    record(tmp_path / "named/raw", 3, size=TINY)
    expected = files(fresh.run(job, tmp_path / "named").folder)
    assert summary.written == 1 and files(summary.folder) == expected and any("trainer/" in name for name in expected)


def test_verify_finds_what_the_release_left_in_a_builds_metadata_and_the_update_removes_it(tmp_path):
    case = extract(VERSION, "excluded", tmp_path)
    (problem,) = problems(case, "build", tmp_path)
    assert (problem.field, problem.episode) == ("exclude", "metadata.json")
    assert b"take_1" not in b"".join(files(case.run("build", tmp_path, APPEND).folder).values())


@pytest.mark.parametrize("job", ["lerobot", "tfrecord"])
def test_verify_tells_of_held_out_episodes_that_the_release_left_among_the_others(job, tmp_path):
    extract(VERSION, "val", tmp_path)
    report = rd.verify(tmp_path / job, against=tmp_path / "raw", quiet=True)
    assert report.problems == [] and any("holds the validation episodes too" in one.message for one in report.notes)


@pytest.mark.cases(1)
@pytest.mark.parametrize(
    ("name", "words", "mending"),
    [
        ("excluded_returned", "is here, although it is excluded", {"run": APPEND, "exclude": ["take_1.hdf5"]}),
        ("excluded_task", "has the task 'A secret', which no episode has any more", {}),
        ("stale_task", "is 'Pour the tee'; expected 'Pour the tea'", {"run": APPEND}),
        ("empty_val", "--val-fraction has put no episode into the validation split", {"run": OVERWRITE}),
        ("trained_on_val", "holds the validation episodes too", {}),
    ],
)
def test_verify_catches_what_the_release_got_wrong_and_an_update_mends_it(name, words, mending, tmp_path):
    case = extract(VERSION, name, tmp_path)
    assert [words in one.message for one in problems(case, "lerobot", tmp_path)] == [True]
    case.run("lerobot", tmp_path, **mending)
    assert problems(case, "lerobot", tmp_path) == []


def test_and_a_recording_that_it_merged_twice(tmp_path):
    extract(VERSION, "nested_merge", tmp_path)
    (problem,) = rd.verify(tmp_path / "lerobot", quiet=True).problems
    assert "is here twice, also as raw/inner/take_1.hdf5" in problem.message


@pytest.mark.cases(1)
@pytest.mark.parametrize(("name", "job"), [pair for pair in GUESSED_JOBS if pair != ("aloha_at_25", "build")])
def test_a_guessed_value_is_named_by_the_refusal_and_with_it_nothing_is_converted_again(name, job, tmp_path):
    case, flags, out = extract(VERSION, name, tmp_path), GUESSED[name][1], tmp_path / job
    before, stored = lengths(job, out), files(out)
    with pytest.raises(rd.ConversionError) as refusal:
        case.run(job, tmp_path)
    assert all(f"{flag(name)} {value}" in str(refusal.value) for name, value in flags.items()), refusal.value
    assert files(out) == stored
    for _ in range(2):
        assert counts(case.run(job, tmp_path, **flags)) == (0, 2, 0, 0)
    assert lengths(job, out) == before and problems(case, job, tmp_path, **flags) == []


def test_a_build_holds_no_rate_in_its_records_so_an_update_corrects_the_guess(tmp_path):
    summary = extract(VERSION, "aloha_at_25", tmp_path).run("build", tmp_path)
    assert counts(summary) == (0, 2, 0, 0) and rd.open_dataset(summary.folder).info.fps == 50


@pytest.mark.cases(1)
@every_job
@pytest.mark.parametrize("name", ["values", "merge_values", "filter"])
def test_episodes_made_by_pythons_values_stay_once_in_an_append(name, job, tmp_path):
    case, out = extract(VERSION, name, tmp_path), tmp_path / job
    before = lengths(job, out)
    (tmp_path / "raw/take_0.hdf5").unlink()
    takes(tmp_path / "raw", 12)
    assert case.run(job, tmp_path, APPEND).removed == []
    assert lengths(job, out)[:-1] == before and problems(case, job, tmp_path) == []


@pytest.mark.extended
@pytest.mark.parametrize("run", [QUICK, APPEND], ids=["rerun", "append"])
@pytest.mark.parametrize("job", MISREAD["untidy_bags"].jobs)
def test_only_what_the_release_misread_is_converted_again(job, run, tmp_path):
    case, out = extract(VERSION, "untidy_bags", tmp_path), tmp_path / job
    assert lengths(job, out) == [("train", 4), ("train", 12), ("train", 12)]
    for written in (1, 0):
        summary = case.run(job, tmp_path, run)
        assert summary.written == written and [one.source for one in summary.failed] == ["take_2.mcap"]
        assert '"hold": ["action"]' in summary.failed[0].reason
        assert lengths(job, out) == [("train", 4), ("train", 12), ("train", 12)]  # the third stays as it was
    assert problems(case, job, tmp_path) == []
    (tmp_path / "raw/take_1.mcap").rename(tmp_path / "away")
    case.run(job, tmp_path, run)
    (tmp_path / "away").rename(tmp_path / "raw/take_1.mcap")
    assert case.run(job, tmp_path, run).written == 0 and len(lengths(job, out)) == 3
