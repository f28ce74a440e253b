"""Reruns, changed inputs, options and ownership of the output folder, for every kind of job."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import robo_datasets as rd
from dummy_data.generate import SIDECAR, agilex_episode, write_hdf5
from robo_datasets.core.source import Entry
from robo_datasets.jobs import workers
from robo_datasets.jobs.receipt_store import ReceiptStore
from tests.support.helpers import DUMMY, JOBS, OVERWRITE, QUICK, counts, files, run

pytestmark = pytest.mark.grid("job")

every_job = pytest.mark.parametrize("job", JOBS)


def everything(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@every_job
def test_a_finished_job_reuses_everything_and_keeps_no_second_copy(job, raw, out):
    before = everything(raw)
    first = run(job, raw / "agilex", out)
    stamps = {name: (out / name).stat().st_mtime_ns for name in files(out)}
    second = run(job, raw / "agilex", out)
    assert (counts(first), counts(second)) == ((3, 0, 1, 0), (0, 3, 1, 0))
    assert first.steps == second.steps == 36 and first.warnings == second.warnings
    assert stamps == {name: (out / name).stat().st_mtime_ns for name in files(out)}
    assert not list((first.folder / ".robo_datasets/staged").iterdir())
    assert everything(raw) == before


@every_job
def test_a_finished_job_reads_no_receipt_and_reports_as_if_it_had(job, out, monkeypatch, capsys):
    talkative = rd.RunOptions(executor=QUICK.executor)

    def report():
        summary = run(job, DUMMY / "agilex", out, talkative, limit=2)
        lines = capsys.readouterr().err.splitlines()
        return summary, [line for line in lines if line.strip() and not line.startswith(("Reading", "Converting"))]

    (report()[0].folder / ".robo_datasets/recap.json").unlink()
    the_long_way = report()
    monkeypatch.delattr(ReceiptStore, "get")
    assert report() == the_long_way and the_long_way[0].reused == 2


def test_a_failure_is_tried_again_although_no_stamp_has_changed(raw, out):
    path = raw / "agilex/roll_ball/episode_2.hdf5"
    good = path.read_bytes()
    for content, expected in ((bytes(len(good)), (2, 0, 1, 1)), (good, (1, 2, 1, 0))):
        path.write_bytes(content)
        os.utime(path, (1, 1))
        assert counts(run("tfrecord", raw / "agilex", out)) == expected


@every_job
def test_new_changed_and_removed_recordings_cost_only_themselves(job, raw, out, tmp_path):
    source = raw / "agilex"
    run(job, source, out)
    changes = [
        (lambda: write_hdf5(source / "a/episode_0.hdf5", agilex_episode(7)), (1, 3)),
        (lambda: write_hdf5(source / "roll_ball/episode_2.hdf5", agilex_episode(8, steps=9)), (1, 3)),
        (lambda: (source / "roll_ball" / SIDECAR).write_text('{"instruction": "new"}'), (2, 2)),
        (lambda: shutil.rmtree(source / "push_ball"), (0, 3)),
    ]
    for number, (change, expected) in enumerate(changes):
        change()
        assert counts(run(job, source, out))[:2] == expected
        run(job, source, tmp_path / f"fresh_{number}")
        assert files(out) == files(tmp_path / f"fresh_{number}")
    assert not (out / "push_ball").exists()


def test_a_rebuild_does_not_make_its_export_encode_again(raw, out, tmp_path):
    rd.build("agilex", raw / "agilex", data_dir=tmp_path, run=QUICK)
    rd.export_lerobot("agilex_rdt", out, data_dir=tmp_path, run=QUICK)
    write_hdf5(raw / "agilex/a.hdf5", agilex_episode(7))
    rd.build("agilex", raw / "agilex", data_dir=tmp_path, run=QUICK)
    assert counts(rd.export_lerobot("agilex_rdt", out, data_dir=tmp_path, run=QUICK)) == (1, 3, 0, 0)


@every_job
def test_any_deleted_or_torn_file_is_made_again(job, out):
    run(job, DUMMY / "agilex", out)
    whole = files(out)
    for number, name in enumerate(whole):
        (out / name).unlink() if number % 2 else os.truncate(out / name, 5)
        run(job, DUMMY / "agilex", out)
        assert files(out) == whole


def test_progress_ends_at_the_limit_when_episodes_were_filtered_on_the_way(out, capsys):
    talkative = rd.RunOptions(executor=QUICK.executor)
    summary = run("video", DUMMY / "droid", out, talkative, limit=2)
    assert summary.filtered.total() > summary.filtered["beyond --limit"]
    assert " 2/2 " in [line for line in capsys.readouterr().err.splitlines() if line.startswith("Converting")][-1]


@every_job
def test_other_options_are_refused_until_overwrite(job, out, tmp_path):
    folder = run(job, DUMMY / "agilex", out).folder
    (folder / "notes.txt").write_text("mine")
    before = everything(out)
    with pytest.raises(rd.ConversionError, match=r"--no-trim was the default and is now True.*--overwrite"):
        run(job, DUMMY / "agilex", out, no_trim=True, limit=1)
    assert everything(out) == before
    for _ in range(2):
        assert run(job, DUMMY / "agilex", out, OVERWRITE, no_trim=True, limit=1).written == 1
    (folder / "notes.txt").unlink()
    run(job, DUMMY / "agilex", tmp_path / "fresh", no_trim=True, limit=1)
    assert files(out) == files(tmp_path / "fresh")


@every_job
def test_overwrite_keeps_the_old_result_if_there_is_no_new_one(job, out, tmp_path):
    run(job, DUMMY / "agilex", out)
    before = files(out)
    (tmp_path / "bad").mkdir()
    (tmp_path / "bad/a.hdf5").write_text("junk")
    with pytest.raises(rd.ConversionError, match=r"no episode of .* is left \(1 failed\)"):
        run(job, tmp_path / "bad", out, OVERWRITE)
    assert files(out) == before and run(job, DUMMY / "agilex", out).reused == 3


def test_another_input_or_command_is_refused_but_a_moved_input_is_not(raw, out, tmp_path):
    run("tfrecord", raw / "agilex", out)
    with pytest.raises(rd.ConversionError, match=r"was made from .*agilex, not from .*bridge"):
        run("tfrecord", raw / "bridge", out)
    with pytest.raises(rd.ConversionError, match="by `export tfrecord`, not by `export video`"):
        run("video", raw / "agilex", out)
    assert run("tfrecord", (raw / "agilex").rename(tmp_path / "moved"), out).reused == 3


def test_files_that_we_did_not_write_are_never_touched(out):
    theirs = out / "roll_ball/episode_2.tfrecord"
    theirs.parent.mkdir(parents=True)
    theirs.write_text("theirs")
    with pytest.raises(rd.ConversionError, match="holds other files, such as roll_ball"):
        run("tfrecord", DUMMY / "agilex", out)
    assert everything(out) == {theirs: b"theirs"}
    with pytest.raises(rd.ConversionError, match=r"episode_2\.tfrecord is in the way"):
        run("tfrecord", DUMMY / "agilex", out, OVERWRITE)
    assert files(out) == {"roll_ball/episode_2.tfrecord": b"theirs"}
    theirs.unlink()
    assert run("tfrecord", DUMMY / "agilex", out).reused == 3


@every_job
def test_nothing_is_left_behind_when_nothing_is_kept(job, tmp_path):
    with pytest.raises(rd.ConversionError, match=r"is left \(no motion\)"):
        run(job, DUMMY / "agilex", tmp_path / "a/b", motion_threshold=99)
    assert not (tmp_path / "a").exists()


def test_a_mended_recording_is_tried_again(raw, out):
    path = raw / "agilex/roll_ball/episode_2.hdf5"
    good = path.read_bytes()
    path.write_bytes(good[:999])
    assert counts(run("lerobot", raw / "agilex", out)) == (2, 0, 1, 1)
    path.write_bytes(good)
    assert counts(run("lerobot", raw / "agilex", out)) == (1, 2, 1, 0)


@every_job
def test_two_runs_at_once_give_the_bytes_of_one(job, out, tmp_path):
    run(job, DUMMY / "agilex", tmp_path / "alone")
    with ThreadPoolExecutor(2) as first, ThreadPoolExecutor(3) as second, ThreadPoolExecutor(2) as starter:
        options = [rd.RunOptions(executor=executor, quiet=True) for executor in (first, second)]
        summaries = list(starter.map(lambda one: run(job, DUMMY / "agilex", out, one), options))
    assert [summary.steps for summary in summaries] == [36, 36]
    assert files(out) == files(tmp_path / "alone")


def test_include_and_exclude_take_globs_folders_and_lists(out, tmp_path):
    (tmp_path / "list.txt").write_bytes("# suspects\r\nroll_ball/episode_10.hdf5\r\n\r\n".encode("utf-16"))
    summary = run(
        "tfrecord", DUMMY / "agilex", out, include=["roll_ball/", "*_1.hdf5"], exclude=str(tmp_path / "list.txt")
    )
    assert summary.filtered == {"excluded": 2, "no motion": 1}
    assert list(files(out)) == ["roll_ball/episode_2.tfrecord", f"roll_ball/{SIDECAR}"]


def test_state_and_datasets_of_a_newer_release_are_refused(out, tmp_path):
    folder = run("build", DUMMY / "agilex", out).folder
    for path, key in (
        (folder / ".robo_datasets/manifest.json", "format"),
        (folder / "metadata.json", "robo_datasets_format"),
    ):
        path.write_text(json.dumps(json.loads(path.read_text()) | {key: 99}))
    with pytest.raises(rd.ConversionError, match="written by a newer robo_datasets"):
        run("build", DUMMY / "agilex", out)
    with pytest.raises(rd.ConversionError, match="built by a newer robo_datasets"):
        run("video", folder, tmp_path / "video")


@pytest.mark.parametrize(
    ("own", "limit_file", "gigabytes", "expected"),
    [
        ("0::/job/step", "job/memory.max", 4, 1),
        ("3:memory:/", "memory/memory.limit_in_bytes", 8, 3),
        ("0::/", "other", 1, 16),
    ],
)
def test_default_workers_fit_the_container(own, limit_file, gigabytes, expected, tmp_path, monkeypatch):
    (tmp_path / "own").write_text(f"5:cpu:/\n{own}\n")
    (tmp_path / limit_file).parent.mkdir(exist_ok=True)
    (tmp_path / limit_file).write_text(f"{gigabytes << 30}\n")
    monkeypatch.setattr(workers, "_CGROUPS", tmp_path)
    monkeypatch.setattr(workers, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr("loky.cpu_count", lambda: 16)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1 << 40))
    one_gigabyte_file = [
        Entry(id=str(item), file="out.npy", number=item, stamp=(), size=1 << 28, is_read_with_file=True)
        for item in range(4)
    ]
    assert workers.default_workers(one_gigabyte_file) == expected
