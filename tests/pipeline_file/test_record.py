"""Every output says how it was made."""

import json
import shutil

import pytest

import robo_datasets as rd
from robo_datasets import builders
from robo_datasets.jobs import job, making
from tests.contract.test_stored_formats import extract_in_place
from tests.support.edits import counting, dataset
from tests.support.helpers import APPEND, QUICK, files, record, run
from tests.support.pipelines import record_in, run_pipeline, to
from tests.support.takes import TINY

FORMATS = ["lerobot", "video", "tfrecord", "tfds"]
PROFILE = {"state": "observation/qpos[:3]", "action": "action[:3]"}


@pytest.mark.cases(1)
@pytest.mark.parametrize("format_", FORMATS)
def test_a_colleague_repeats_a_dataset_from_its_record(format_, lab, tmp_path):
    (lab / "profile.json").write_text(json.dumps(PROFILE))
    inputs = [{"path": str(lab / "monday"), "fps": 25, "drop_episodes": [0]}, {"path": "tuesday", "task": "Stir"}]
    (summary,) = run_pipeline(lab, inputs, to(format_), trim="end", profile=str(lab / "profile.json"))
    found = record_in(lab / format_)
    assert found["made_by"] == f"robo_datasets {rd.__version__}" and found["profiles"] == {"profile.json": PROFILE}
    assert found["pipeline"] == {
        "robo_datasets_pipeline": 1,
        "inputs": [{"path": "monday", "fps": 25, "drop_episodes": ["0"]}, {"path": "tuesday", "task": "Stir"}],
        "edits": {"trim": "end", "profile": "profile.json"},
        "outputs": [to(format_, "out")],
    }
    assert rd.verify(summary.folder, quiet=True).problems == []
    theirs = shutil.copytree(lab, tmp_path / "theirs")
    shutil.copy(next((theirs / format_).rglob("robo_datasets.json")), theirs / "repeat.json")
    rd.run_pipeline(theirs / "repeat.json", run=QUICK)
    assert files(theirs / "out", with_record=True) == files(lab / format_, with_record=True)


def test_it_names_files_and_no_more_and_does_not_run_without_them(lab, tmp_path):
    record(lab / "private", 5, size=TINY)
    (lab / "fixes.json").write_text(json.dumps({"texts": {"Feed Mr Smith": "Feed the patient"}}))
    inputs = [{"path": "monday", "include": "episode_1.hdf5"}, {"path": "private", "default_task": "SECRET"}]
    run_pipeline(lab, inputs, to("video"), exclude="private/*", tasks=str(lab / "fixes.json"))
    found = record_in(lab / "video")
    assert found["pipeline"]["inputs"] == [{"path": "monday", "include": "monday_include.txt"}, {"path": "input_2"}]
    assert found["pipeline"]["edits"] == {"exclude": "exclude.txt", "tasks": "fixes.json"}
    assert not any(word in json.dumps(found) for word in ("private", "SECRET", "Smith", "episode_1", tmp_path.name))
    run_pipeline(lab, ["monday"], to("tfrecord"), exclude="episode_1.hdf5")
    with pytest.raises(rd.ConversionError, match=r"exclude\.txt: there is no such list file"):
        rd.run_pipeline(shutil.copy(lab / "tfrecord/robo_datasets.json", lab), run=QUICK)


def test_it_stays_true_through_updates_and_appends(lab):
    def made(*days, run=APPEND, **edits):
        run_pipeline(lab, list(days), to("lerobot"), run=run, **edits)
        return record_in(lab / "lerobot")

    monday = {"path": "monday", "task": "Stir"}
    record(lab / "friday", 5, size=TINY)
    assert "remarks" not in made(monday, "tuesday")
    assert made(monday, "tuesday", drop_episodes=3)["pipeline"]["edits"] == {"drop_episodes": ["3"]}
    shutil.rmtree(lab / "monday")
    found = made("friday")
    (earlier,) = found["earlier_runs"]
    assert (found["pipeline"]["inputs"], found["pipeline"]["edits"]) == ([{"path": "friday"}], {})
    assert (earlier["inputs"], earlier["edits"]) == ([monday, {"path": "tuesday"}], {"drop_episodes": ["3"]})
    with pytest.raises(rd.ConversionError, match="It also holds episodes of other inputs"):
        rd.run_pipeline(shutil.copy(lab / "lerobot/meta/robo_datasets.json", lab), run=QUICK)
    assert "monday" not in json.dumps(made("friday", exclude="monday/*"))


def test_it_tells_of_episodes_whose_recordings_are_gone(lab, out):
    run("video", lab / "monday", out)
    (lab / "monday/episode_0.hdf5").unlink()
    run("video", lab / "monday", out, APPEND)
    assert record_in(out)["remarks"] == ["It keeps 1 episode that its inputs no longer give"]
    run("video", lab / "monday", out)
    assert "remarks" not in record_in(out)


def test_it_tells_of_what_an_earlier_release_converted(tmp_path):
    extract_in_place(4, "agilex", tmp_path)
    run("video", record(tmp_path / "friday", 5, size=TINY), tmp_path / "video", APPEND)
    (earlier,) = record_in(tmp_path / "video")["earlier_runs"]
    assert earlier["made_by"].startswith("an earlier release") and len(earlier["inputs"]) == 1


def test_the_held_out_dataset_has_the_same_record_and_an_export_of_an_export_only_its_own(lab):
    run_pipeline(lab, ["monday", "tuesday"], to("lerobot"), val_fraction=0.2)
    assert record_in(lab / "lerobot_val") == record_in(lab / "lerobot")
    for summary in run_pipeline(lab, ["lerobot"], to("lerobot", "again"), to("video"), to("tfds")):
        assert record_in(summary.folder)["pipeline"]["inputs"] == [{"path": "lerobot"}]
        assert not any("robo_datasets.json" in warning for warning in summary.warnings)


def test_python_code_is_remarked_on(out):
    rd.export_tfrecord(dataset(counting(4)).filter(len), out, run=QUICK)
    found = record_in(out)
    assert found["pipeline"]["inputs"] == [{"path": "episodes_from_python"}]
    assert ["Python code" in found["remarks"][0], "Python function" in found["remarks"][1]] == [True, True]


def test_tfds_own_route_writes_the_same_record(lab, monkeypatch):
    import tensorflow_datasets as tfds

    monkeypatch.setenv("ROBO_DATASETS_WORKERS", "1")
    config = tfds.download.DownloadConfig(manual_dir=lab / "monday", max_examples_per_split=2)
    builders.AgilexRdt(data_dir=lab / "theirs").download_and_prepare(download_config=config)
    run("build", lab / "monday", lab / "ours", limit=2)
    assert record_in(lab / "theirs") == record_in(lab / "ours")


def test_a_rerun_changes_it_under_no_version_and_a_new_record_leaves_trainers_statistics(lab, out, monkeypatch):
    run("lerobot", lab / "tuesday", out)
    before = files(out, with_record=True)
    for module in (job, making):
        monkeypatch.setattr(module, "__version__", "99.0")
    run("lerobot", lab / "tuesday", out)
    assert files(out, with_record=True) == before
    (out / "meta/relative_stats.json").write_text("{}")
    run("lerobot", lab / "tuesday", out, include="*")
    assert record_in(out)["made_by"] == "robo_datasets 99.0" and (out / "meta/relative_stats.json").exists()
