"""A real Dask cluster on loopback, and job arrays."""

import errno
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import film, write_npy
from robo_datasets.jobs.workers import Workers
from tests.support.helpers import BIN, DUMMY, QUICK, ROOT, LeRobot, command, files
from tests.support.recordings import COMMANDS, changed

pytestmark = pytest.mark.grid("job")

# Ends its worker, once, as the first episode is about to be committed.
DIES_ONCE = """
import contextlib, os, signal, sys
def hook(event, arguments):
    if event == "os.rename" and "receipts" in str(arguments[1]):
        with contextlib.suppress(FileNotFoundError):
            os.remove({trigger!r})
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(hook)
"""


class Dask:
    def __init__(self, folder):
        self.folder, self.workers, self.trigger = folder, [], folder / "trigger"
        (folder / "dies_once.py").write_text(DIES_ONCE.format(trigger=str(self.trigger)))
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.address = f"tcp://127.0.0.1:{port}"
        self.scheduler = self._start("scheduler", "--port", str(port))

    def _start(self, *arguments, **environment):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with (self.folder / "log").open("a") as log:
            return subprocess.Popen(
                [BIN / "dask", *arguments, *local], cwd=self.folder, env=os.environ | environment, stderr=log
            )

    def fill(self, count, *, restarts=False, **environment):
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        while len(self.workers) < count:
            flags = ["--nthreads", "1", "--nanny" if restarts else "--no-nanny", "--preload", "dies_once.py"]
            self.workers.append(self._start("worker", self.address, *flags, **environment))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with Dask(tmp_path_factory.mktemp("dask")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """The bytes of each job when it runs on one machine."""
    folder = tmp_path_factory.mktemp("local")
    rd.build("agilex", DUMMY / "agilex", data_dir=folder / "build", run=QUICK)
    for job in ("tfrecord", "video", "lerobot"):
        getattr(rd, f"export_{job}")(COMMANDS[job][2], folder / job, run=QUICK)
    return {job: files(folder / job) for job in COMMANDS}


@pytest.mark.parametrize("job", COMMANDS)
def test_a_cluster_gives_the_bytes_of_a_local_run_though_a_worker_dies(job, dask, local, out):
    dask.fill(2)
    dask.trigger.touch()
    result = command(*COMMANDS[job], out, "--scheduler", dask.address, timeout=200)
    assert result.returncode == 0, result.stderr
    assert files(out) == local[job] and not dask.trigger.exists()
    assert [worker.poll() for worker in dask.workers].count(-9) == 1


@pytest.mark.extended
def test_an_episode_that_crashes_its_worker_fails_alone(tmp_path, out):
    def load(number):
        if number == 1:
            time.sleep(0.3)  # until its neighbour is queued on the same worker
            os._exit(1)
        steps = np.ones((3 + number, 2), "f4")
        return rd.Episode.from_arrays({"observation/state": steps, "action": steps}, task="Pour")

    with Dask(tmp_path) as cluster:
        cluster.fill(1, restarts=True)
        run = rd.RunOptions(scheduler=cluster.address, quiet=True)
        summary = rd.export_lerobot(rd.from_episodes(range(4), load, fps=30), out, run=run)
    assert [row["length"] for row in LeRobot(out).episodes] == [3, 5, 6]
    assert [failure.reason[:16] for failure in summary.failed] == ["ended the worker"]


@pytest.mark.extended
def test_it_waits_for_workers_and_refuses_another_version(tmp_path, out):
    other = shutil.copytree(ROOT / "robo_datasets", tmp_path / "other/robo_datasets")
    (other / "version.py").write_text((other / "version.py").read_text().replace(rd.__version__, "0.0.1"))
    with Dask(tmp_path) as cluster:
        arguments = [BIN / "robo-datasets", *COMMANDS["video"], out, "--scheduler", cluster.address]
        with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
            assert any("Waiting for workers to join" in line for line in process.stderr)
            cluster.fill(1, PYTHONPATH=str(other.parent))
            message = process.stderr.read()
    assert process.returncode == 2 and "has robo_datasets 0.0.1" in message and "Traceback" not in message
    assert not out.exists()


def test_the_missing_extra_is_named(out, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(rd.ConversionError, match=r"pip install '\.\[dask\]'"):
        rd.export_video(DUMMY / "droid", out, run=rd.RunOptions(scheduler="tcp://127.0.0.1:1"))


@pytest.mark.extended
def test_any_executor_will_do(local, out):
    with ProcessPoolExecutor(2, get_context("spawn")) as executor:
        rd.export_lerobot(DUMMY / "droid", out, run=rd.RunOptions(executor=executor, workers=2, quiet=True))
    assert files(out) == local["lerobot"]


def test_tasks_in_flight_are_bounded():
    class Counting(ThreadPoolExecutor):
        submitted = 0

        def submit(self, *arguments):
            self.submitted += 1
            return super().submit(*arguments)

    with Counting(1) as executor:
        results = enumerate(Workers(3, executor).map(time.sleep, [0] * 50))
        assert max(executor.submitted - done for done, _ in results) == 6


@pytest.mark.parametrize("job", COMMANDS)
def test_three_shares_at_once_then_a_finish_that_encodes_nothing(job, local, out):
    arguments = [BIN / "robo-datasets", *COMMANDS[job], out, "--workers", "1", "--quiet", "--json"]
    started = [
        subprocess.Popen([*arguments, "--num-jobs", "3", "--job-index", str(i)], stdout=subprocess.PIPE)
        for i in range(3)
    ]
    shares = [json.loads(process.communicate()[0]) for process in started]
    assert [process.returncode for process in started] == [0, 0, 0]
    assert not [name for name in files(out) if ".config" not in name]
    whole = json.loads(subprocess.check_output(arguments))
    assert (whole["written"], whole["reused"]) == (0, sum(share["written"] for share in shares))
    assert sum(whole["filtered"].values()) == sum(sum(share["filtered"].values()) for share in shares)
    assert files(out) == local[job]


def test_shares_agree_on_fields_and_may_be_retried_or_missing(raw, out):
    write_npy(raw / "bridge/z/train/out.npy", [changed(7, images1=film(0, 1, 6, (32, 32)))])

    def export(folder, **share):
        summary = rd.export_lerobot(
            raw / "bridge", folder, run=rd.RunOptions(executor=QUICK.executor, quiet=True, **share)
        )
        return summary.written, summary.reused

    assert [export(out, num_jobs=9, job_index=index) for index in (8, 0, 0)] == [(0, 0), (3, 0), (0, 3)]
    assert export(out) == (2, 3) and export(out.with_name("alone")) == (5, 0)
    assert files(out) == files(out.with_name("alone"))


@pytest.mark.extended
def test_a_merge_with_edits(dask, tmp_path, out):
    dask.fill(2)
    rd.export_lerobot(DUMMY / "agilex", tmp_path / "old", run=QUICK)
    merged = rd.merge(DUMMY / "agilex", tmp_path / "old").map(rd.Resample(10)).map(rd.Rename({"cam_high": "top"}))
    assert rd.export_lerobot(merged, out, run=rd.RunOptions(scheduler=dask.address, quiet=True)).written == 6
    rd.export_lerobot(merged, tmp_path / "local", run=QUICK)
    assert files(out) == files(tmp_path / "local")


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524])
def test_a_file_system_without_locks(number, local, out, monkeypatch, capsys):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr("fcntl.flock", flock)
    rd.export_video(DUMMY / "droid", out, run=replace(QUICK, quiet=False))
    assert files(out) == local["video"] and "has no locks" in capsys.readouterr().err


def test_the_documented_worker_command_starts_a_process_of_one_thread_for_each_core():
    flags = re.search(r"^dask worker \S+ (.*)$", (ROOT / "docs/guides/scale.md").read_text(), re.MULTILINE)[1].split()
    program = """
from distributed.cli import dask_worker
dask_worker.CPU_COUNT = 64
dask_worker.Nanny = lambda *_, nthreads, **__: print(nthreads)  # and, being no worker, ends the command
dask_worker.main()
"""
    started = subprocess.run([sys.executable, "-c", program, "tcp://127.0.0.1:1", *flags], capture_output=True)
    assert started.stdout.split() == [b"1"] * 64


@pytest.mark.cases(1)
@pytest.mark.parametrize("form", ["lerobot", "video"])
def test_verify_on_a_cluster_finds_the_same(form, dask, raw, out):
    dask.fill(2)
    rd.export(form, raw / "bridge", out, run=QUICK)
    on_cluster = rd.RunOptions(scheduler=dask.address, quiet=True)
    sound = rd.verify(out, against=raw / "bridge", read_all=True, run=on_cluster)
    assert not sound.problems and sound.compared == sound.episodes > 2
    video = min(out.rglob("*.mp4"))
    video.write_bytes(video.read_bytes()[:900])
    result = command("verify", out, "--against", raw / "bridge", "--all", "--json", "--scheduler", dask.address)
    alone = rd.verify(out, against=raw / "bridge", read_all=True, quiet=True)
    assert (result.returncode, json.loads(result.stdout)) == (1, alone.as_dict())
