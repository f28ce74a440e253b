"""Statistics that a trainer leaves in a result last exactly as long as the data that they describe."""

import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
import tensorflow_datasets as tfds

import robo_datasets as rd
from robo_datasets.exporter.lerobot import carried
from robo_datasets.exporter.lerobot.exporter import LeRobotTarget
from robo_datasets.sources.lerobot import extras
from tests.contract.test_stored_formats import extract_in_place
from tests.support.bucket_server import Bucket
from tests.support.faults import killed_at
from tests.support.foreign_lerobot import Foreign
from tests.support.helpers import APPEND, OVERWRITE, QUICK, command, counts, files, record, run
from tests.support.takes import TINY, val_folder
from tests.support.trainers import convert

pytestmark = pytest.mark.grid("job")

OF_OPENVLA, RELATIVE, WHOLE = f"dataset_statistics_{64 * 'a'}.json", "meta/relative_stats.json", "meta/stats.json"
CACHES = {"build": [OF_OPENVLA], "lerobot": [RELATIVE, "norm_stats.json"]}
MARKERS = {"build": "dataset_info.json", "lerobot": "meta/info.json"}
both_jobs = pytest.mark.parametrize("job", CACHES)


@pytest.fixture
def raw(tmp_path):
    return record(tmp_path / "raw", 0, 1, 2, size=TINY)


def cache(job, folder):
    for name in CACHES[job]:
        (folder / name).write_text("{}")
    return folder


def cached(job, folder):
    return [name for name in CACHES[job] if (folder / name).exists()]


CHANGES = {
    "update": lambda raw: record(raw, 3, size=TINY) and {},
    "append": lambda raw: record(raw, 3, size=TINY) and {"run": APPEND},
    "overwrite": lambda raw: {"run": OVERWRITE, "limit": 2},
    "exclusion": lambda raw: {"run": APPEND, "exclude": "episode_1.hdf5"},
    "correction": lambda raw: {"task": "Stir"},
}


@pytest.mark.cases(1)
@both_jobs
@pytest.mark.parametrize("change", CHANGES)
def test_they_outlast_a_rerun_and_go_with_any_change(change, job, raw, out):
    folder = cache(job, run(job, raw, out).folder)
    (folder / "notes.json").write_text("{}")
    for options in (QUICK, APPEND):
        assert cached(job, run(job, raw, out, options).folder) == CACHES[job]
    run(job, raw, out, **CHANGES[change](raw))
    assert cached(job, folder) == [] and (folder / "notes.json").exists()


@pytest.mark.usefixtures("in_threads")
def test_they_go_in_a_build_by_tfds_own_interface(raw, out):
    from robo_datasets.builders import AgilexRdt

    folder = cache("build", run("build", raw, out).folder)
    record(raw, 3, size=TINY)
    AgilexRdt(data_dir=out).download_and_prepare(download_config=tfds.download.DownloadConfig(manual_dir=raw))
    assert cached("build", folder) == []


@pytest.mark.extended
@both_jobs
def test_they_go_in_a_bucket(job, raw, tmp_path, monkeypatch):
    with Bucket() as bucket:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", bucket.url)

        def left_after_a_run():
            options = ["agilex", raw, "--data-dir"] if job == "build" else ["lerobot", raw]
            assert command("build" if job == "build" else "export", *options, "gs://lab/out").returncode == 0
            return [name for name in CACHES[job] if name in bucket.files(prefix)]

        prefix = "out/agilex_rdt/default/1.0.0" if job == "build" else "out"
        left_after_a_run()
        (tmp_path / "caches/meta").mkdir(parents=True)
        bucket.upload(cache(job, tmp_path / "caches"), prefix)
        assert left_after_a_run() == CACHES[job]
        record(raw, 3, size=TINY)
        assert left_after_a_run() == []


@pytest.mark.extended
@both_jobs
def test_no_kill_leaves_them_beside_new_data(job, raw, out, tmp_path):
    def data_in(place):
        return {name: content for name, content in files(place).items() if "episodes.json" in name or "/data/" in name}

    inner = cache(job, run(job, raw, out / "a").folder).relative_to(out)
    record(raw, 3, size=TINY)
    before, seen = data_in(out), set()
    for kill in range(200):
        copy = shutil.copytree(out, tmp_path / f"killed_{kill}")
        has_ended = False
        with killed_at(kill):
            has_ended = bool(run(job, raw, copy / "a"))
        is_old = data_in(copy) == before
        assert is_old or cached(job, copy / inner) == []
        seen.add((is_old, (copy / inner / MARKERS[job]).exists()))
        if has_ended:
            break
    assert seen == {(True, True), (True, False), (False, False), (False, True)}


@both_jobs
def test_those_that_outlived_an_earlier_releases_update_go(job, tmp_path):
    extract_in_place(3, "agilex", tmp_path)
    folder = cache(job, tmp_path / job / ("agilex_rdt/default/1.0.0" if job == "build" else ""))
    for name in CACHES[job]:
        os.utime(folder / name, (0, 0))
    assert counts(run(job, tmp_path / "raw", tmp_path / job)) == (0, 2, 0, 0) and cached(job, folder) == []


def test_a_builds_description_differs_whenever_its_records_do(raw, out, tmp_path):
    """Trainers hash `str(builder.info)` for the name of a file that they may also keep in the home folder."""

    def key(**changes):
        shutil.rmtree(out, ignore_errors=True)
        folder = run("build", record(raw, 0, size=TINY, **changes), out).folder
        return str(tfds.builder_from_directory(folder).info)

    assert key() == key() != key(action=np.full((6, 14), 3, np.float32))


def test_a_released_build_keeps_its_description_until_its_records_change(tmp_path):
    def description(**inputs):
        folder = run("build", tmp_path / "raw", tmp_path / "build", **inputs).folder
        return json.loads((folder / "dataset_info.json").read_text())["description"]

    extract_in_place(3, "agilex", tmp_path)
    assert "Digest" not in description() and "Digest of the records: " in description(task="Stir")


def test_gr00ts_go_from_both_sides_with_another_horizon(raw, out):
    inputs = {"val_fraction": 0.3}
    convert("gr00t", raw, out, inputs=inputs, action_horizon=2)
    sides = [cache("lerobot", folder) for folder in (out, val_folder(out))]
    assert convert("gr00t", raw, out, inputs=inputs, action_horizon=3).written == 0
    assert [cached("lerobot", folder) for folder in sides] == [[], []]


@pytest.fixture
def trained_on(tmp_path):
    folder = cache("lerobot", Foreign("v2.1").write(tmp_path / "trained_on"))
    (folder / "meta/notes.json").write_text("{}")
    return folder


@pytest.mark.parametrize("is_merged", [False, True])
def test_an_inputs_are_not_carried_over(is_merged, trained_on, out, tmp_path):
    other = shutil.copytree(trained_on, tmp_path / "other")
    summary = rd.export_lerobot(rd.merge(trained_on, other) if is_merged else trained_on, out, run=QUICK)
    assert cached("lerobot", out) == [] and (out / "meta/notes.json").exists()
    assert not [warning for warning in summary.warnings if "stats" in warning]


@pytest.mark.parametrize("appends", [False, True])
def test_nor_is_the_copy_that_an_earlier_release_stored(appends, trained_on, out, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        for owner, name in ((extras, "CACHED_STATISTICS"), (carried, "CACHED_STATISTICS")):
            patch.setattr(owner, name, ())
        patch.setattr(LeRobotTarget, "cached_statistics", ())
        rd.export_lerobot(trained_on, out, run=QUICK)
    (out / ".robo_datasets/recap.json").unlink()  # which holds for one release only
    assert (out / RELATIVE).read_text() == "{}"
    (out / RELATIVE).write_text('{"written again": "by GR00T"}')
    source, options = (
        (Foreign("v2.1", task_of=(1,)).write(tmp_path / "new"), APPEND) if appends else (trained_on, QUICK)
    )
    assert rd.export_lerobot(source, out, run=options).written == appends
    assert list(out.glob("meta/**/relative_stats.json")) == [] and (out / "meta/notes.json").exists()
    assert rd.verify(out, quiet=True).problems == []


def recompute(folder, generation):
    """What N1.7 makes of the file on loading, and what N1.5 then makes of that."""
    features = json.loads((folder / "meta/info.json").read_text())["features"]
    rows = [row for path in sorted(folder.glob("data/*/*.parquet")) for row in pq.read_table(path).to_pylist()]
    found = {}
    for key in (key for key in rows[0] if generation == "N1.5" or "float" in features[key]["dtype"]):
        values = np.array([np.ravel(row[key]) for row in rows], np.float32)
        found[key] = {name: getattr(values, name)(axis=0).tolist() for name in ("mean", "std", "min", "max")}
        found[key] |= dict(zip(("q01", "q99"), np.quantile(values, (0.01, 0.99), axis=0).tolist(), strict=True))
    if generation == "N1.7":
        found["__fingerprints__"] = dict.fromkeys(found, "sha256:0")
    (folder / WHOLE).write_text(json.dumps(found, indent=4))
    return found


@pytest.mark.cases(1)
@pytest.mark.parametrize("generation", ["N1.7", "N1.5"])
def test_a_dataset_whose_statistics_gr00t_has_replaced_verifies_updates_and_is_an_input(generation, raw, out, tmp_path):
    inputs = {"val_fraction": 0.3}
    convert("gr00t", raw, out, inputs=inputs)
    before = files(out)
    for folder in (out, val_folder(out)):
        recompute(cache("lerobot", folder), generation)
    assert rd.verify(out, against=raw, read_all=True, quiet=True).problems == []
    convert("gr00t", out, tmp_path / "copy")
    assert rd.verify(tmp_path / "copy", against=out, quiet=True).problems == []
    assert counts(convert("gr00t", raw, out, inputs=inputs)) == (0, 3, 0, 0)
    assert files(out) == before | dict.fromkeys(CACHES["lerobot"], b"{}")
    recompute(out, generation)
    assert convert("gr00t", record(raw, 3, size=TINY), out, APPEND, inputs=inputs).written == 1
    report = rd.verify(out, against=raw, quiet=True)
    assert report.problems == [] and "q50" in json.loads((out / WHOLE).read_text())["action"]
    assert cached("lerobot", out) == []


@pytest.mark.cases(2)
@pytest.mark.parametrize("statistic", ["mean", "std", "min", "max", "q01", "q99", None])
def test_verify_still_finds_a_wrong_number_among_gr00ts(statistic, raw, out):
    convert("gr00t", raw, out)
    found = recompute(out, "N1.7")
    if statistic:
        found["action"][statistic][2] += 1e-3
    else:
        del found["action"]
    (out / WHOLE).write_text(json.dumps(found))
    (problem,) = rd.verify(out, quiet=True).problems
    assert (problem.episode, problem.field) == (WHOLE, "action")
    assert problem.message.startswith(f"its stored {statistic}[2] is" if statistic else "has no statistics")


def test_verify_allows_for_gr00ts_sums_over_a_million_steps():
    from robo_datasets.core.problems import Problems
    from robo_datasets.exporter.lerobot.statistics_checks import _check_in_float32

    values, problems = np.full((1_000_000, 2), 1.1, np.float32), Problems()
    stored = dict.fromkeys(("min", "max", "q01", "q99"), values[0]) | {"mean": values.mean(0), "std": values.std(0)}
    assert abs(stored["mean"][0] - 1.1) > 0.005
    _check_in_float32("action", stored, [values.T.astype(float)], problems)
    assert problems == []


def test_statistics_that_were_edited_by_hand_still_stop_an_update(raw, out):
    convert("gr00t", raw, out)
    edited = json.loads((out / WHOLE).read_text())
    edited["action"]["q99"][0] = 5
    (out / WHOLE).write_text(json.dumps(edited, indent=8))
    with pytest.raises(rd.ConversionError, match=r"stats\.json was changed by another program"):
        convert("gr00t", raw, out, replace(QUICK, append=True))
