"""Whatever stops a job, the same command ends with the bytes of an unbroken run."""

import contextlib
import errno
import os
import random
import resource
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import robo_datasets as rd
from dummy_data.generate import agilex_episode, write_hdf5
from tests.faults import run_with_fault
from tests.helpers import DUMMY, JOBS, OVERWRITE, QUICK, command, files, run

COMMANDS = {
    "build": ["build", "agilex", DUMMY / "agilex", "--data-dir"],
    "tfrecord": ["export", "tfrecord", DUMMY / "bridge"],
    "video": ["export", "video", DUMMY / "droid"],
    "lerobot": ["export", "lerobot", DUMMY / "droid"],
}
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
