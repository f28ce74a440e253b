"""Whatever stops a job, the same command ends with the bytes of an unbroken run."""

import contextlib
import errno
import os
import random
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import robo_datasets as rd
from dummy_data.generate import agilex_episode, write_hdf5
from tests.support.faults import run_with_fault
from tests.support.helpers import (
    APPEND,
    DUMMY,
    JOBS,
    OVERWRITE,
    QUICK,
    command,
    files,
    in_order,
    record,
    run,
    seeds_in,
    state_size,
)
from tests.support.recordings import COMMANDS

pytestmark = pytest.mark.grid("job")

FAULTS = ["kill all", "kill parent", "ctrl-c", "full disk", "kill worker"]
MARKERS = ("dataset_info.json", "index.json", "meta/info.json")


def assert_nothing_looks_finished(found, *wholes):
    """Files are whole, and a marker is there only with the whole of its dataset."""
    found = {name: content for name, content in found.items() if ".config" not in name}
    assert all(any(whole.get(name) == content for whole in wholes) for name, content in found.items())
    if any(name.endswith(MARKERS) for name in found):
        assert any(
            found == {name: content for name, content in whole.items() if ".config" not in name} for whole in wholes
        )


def break_and_resume(job, faults, seed, tmp_path):
    status, _, changes = run_with_fault(COMMANDS[job], tmp_path / "whole", tmp_path / "scratch")
    whole, out = files(tmp_path / "whole"), tmp_path / "out"
    assert status == 0
    for fault, moment in zip(faults, random.Random(seed).sample(range(1, changes + 1), len(faults)), strict=True):
        status, stderr, _ = run_with_fault(COMMANDS[job], out, tmp_path / "scratch", fault, moment)
        context = f"{fault} at change {moment} of {changes}: {stderr}"
        assert status == {"ctrl-c": 130, "full disk": 2, "kill worker": 0}.get(fault, -9), context
        assert fault.startswith("kill") or "Traceback" not in stderr, context
        assert_nothing_looks_finished(files(out), whole)
        assert command(*COMMANDS[job], out, "--workers", 1).returncode == 0, context
        assert files(out) == whole, context
        shutil.rmtree(out)


@pytest.mark.parametrize("job", JOBS)
def test_real_runs_resume(job, tmp_path):
    break_and_resume(job, [FAULTS[0], FAULTS[1 + JOBS.index(job)]], 0, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("job", JOBS)
def test_real_runs_resume_at_many_moments(job, tmp_path):
    break_and_resume(job, ["kill all"] * 11 + ["kill parent"] * 4 + FAULTS[2:] * 3, 1, tmp_path)


def append_and_break(job, faults, seed, tmp_path):
    """The old recordings are gone, some are set aside, and a new one has an old one's name."""
    source, before, out = record(tmp_path / "raw", 0, 1, 2), tmp_path / "before", tmp_path / "out"
    arguments = ["export", job, source, "--append"]
    if job == "build":
        arguments = ["build", "agilex", source, "--append", "--data-dir"]
    run(job, source, before)
    (source / "episode_1.hdf5").unlink()
    run(job, source, before)
    shutil.rmtree(source)
    record(record(source, 4), 3, name="episode_0.hdf5")
    status, _, changes = run_with_fault(arguments, shutil.copytree(before, tmp_path / "whole"), tmp_path / "scratch")
    whole = files(tmp_path / "whole")
    assert status == 0 and seeds_in(job, tmp_path / "whole") == in_order(job, [0, 2, 1, 3, 4])
    for fault, moment in zip(faults, random.Random(seed).sample(range(1, changes + 1), len(faults)), strict=True):
        _, stderr, _ = run_with_fault(arguments, shutil.copytree(before, out), tmp_path / "scratch", fault, moment)
        context = f"{fault} at change {moment} of {changes}: {stderr}"
        assert_nothing_looks_finished(files(out), files(before), whole)
        run(job, source, out, APPEND)
        assert files(out) == whole and not state_size(out), context
        shutil.rmtree(out)


@pytest.mark.extended
@pytest.mark.parametrize("job", JOBS)
def test_real_appends_resume(job, tmp_path):
    append_and_break(job, [FAULTS[0], FAULTS[0], FAULTS[1 + JOBS.index(job)]], 0, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("job", JOBS)
def test_real_appends_resume_at_many_moments(job, tmp_path):
    append_and_break(job, ["kill all"] * 11 + ["kill parent"] * 4 + FAULTS[2:] * 3, 1, tmp_path)


def test_a_worker_that_hangs_is_named_and_ends_with_its_parent(tmp_path, out):
    source = record(tmp_path / "raw", 0, 2)
    os.mkfifo(source / "episode_1.hdf5")  # h5py waits for it without letting another thread run
    program = "from robo_datasets import cli; import robo_datasets.jobs.workers as w; w._PATIENCE_SECONDS = 1"
    program += "; cli.main()"
    arguments = [sys.executable, "-c", program, "export", "tfrecord", source, out, "--workers", "2"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        assert any(f"Still waiting for {source}/episode_1.hdf5" in line for line in process.stderr)
        workers = psutil.Process(process.pid).children()
        locks = [file for worker in workers for file in worker.open_files() if file.path.endswith("/lock")]
        process.kill()
    _, alive = psutil.wait_procs(workers, timeout=5)
    assert workers and not locks and not [one for one in alive if one.status() != psutil.STATUS_ZOMBIE]
    assert run("tfrecord", source, out, exclude="episode_1.hdf5").splits == {"train": 2}


def test_a_file_that_crashes_its_worker_costs_only_itself(out, tmp_path):
    status, stderr, _ = run_with_fault(COMMANDS["tfrecord"], out, tmp_path / "scratch", crash_on="00/val/out.npy")
    assert status == 1 and len(files(out)) == 4
    assert "failed: lab/kitchen/put_ball/00/val/out.npy: trajectory 0: ended the worker" in stderr


@pytest.mark.parametrize("job", JOBS)
def test_a_write_that_really_fails_stops_the_job_and_blames_no_episode(job, out):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}  # Python would keep the cut-short files
    result = command(*COMMANDS[job], out, "--workers", 1, preexec_fn=limit_file_size, env=environment)
    assert result.returncode == 2 and "File too large" in result.stderr and "the same command resumes" in result.stderr
    assert "Traceback" not in result.stderr and not files(out)


class Stopped(BaseException):
    pass


@pytest.mark.extended
@settings(max_examples=25)
@given(st.sampled_from(JOBS), st.booleans(), st.lists(st.integers(0, 40), min_size=1, max_size=3))
def test_an_update_may_stop_at_any_rename_any_number_of_times(tmp_path_factory, job, overwrite, stops):
    folder = tmp_path_factory.mktemp("update")
    source, out = shutil.copytree(DUMMY / "agilex", folder / "raw"), folder / "out"
    run(job, source, out)
    old = files(out)
    write_hdf5(source / "a.hdf5", agilex_episode(9, steps=6))
    (source / "roll_ball/episode_2.hdf5").unlink()
    options = {"run": OVERWRITE, "no_trim": True} if overwrite else {}
    run(job, source, folder / "fresh", **options)
    new, replace = files(folder / "fresh"), Path.replace
    for stop in stops:
        budget = iter(range(stop))

        def limited(path, target, budget=budget):
            if next(budget, None) is None:
                raise Stopped
            return replace(path, target)

        with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Stopped):
            patch.setattr(Path, "replace", limited)
            run(job, source, out, **options)
        assert_nothing_looks_finished(files(out), old, new)
    summary = run(job, source, out, **options)
    assert files(out) == new and (overwrite or summary.written <= 1)


def test_finished_episodes_survive_a_full_disk(out, monkeypatch):
    replace, receipts = Path.replace, []

    def fill_up(path, target):
        receipts.extend([target] * (target.parent.name == "receipts"))
        if len(receipts) > 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(rd.ConversionError, match="No space left on device"):
        patch.setattr(Path, "replace", fill_up)
        rd.export_video(DUMMY / "bridge", out, run=QUICK)
    summary = rd.export_video(DUMMY / "bridge", out, run=QUICK)
    assert (summary.reused, summary.written) == (2, 3)
