"""How work is handed out, and how the processes that do it start."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import robo_datasets as rd
from robo_datasets.core.source import Entry
from robo_datasets.jobs.convert import batches
from tests.support.helpers import DUMMY, EXPORTS, QUICK, command, files

INHERITS = """
import os, sys, threading, time
from robo_datasets.jobs.summary import Console
from robo_datasets.jobs.workers import Workers

if sys.argv[1] == "True":
    threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
sys.mark = True
with Workers(1, None) as workers, Console(quiet=False).progress("Asking", 1, "tasks"):
    print(*(answer for _, answer in workers.map(eval, ["hasattr(__import__('sys'), 'mark')"])))
"""


@pytest.mark.cases(1)
@pytest.mark.skipif(not Path("/proc/self/task").is_dir(), reason="needs Linux")
@pytest.mark.parametrize("has_thread", [False, True])
def test_workers_are_forked_unless_there_is_another_thread(has_thread):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    printed = subprocess.check_output([sys.executable, "-c", INHERITS, str(has_thread)], env=environment, text=True)
    assert printed.split() == [str(not has_thread)]


GROWS = """
from robo_datasets.jobs.workers import Workers

grow = "import os, sys, time; sys.held = getattr(sys, 'held', b'') + b'x' * 2**22; time.sleep(0.6); print(os.getpid())"
with Workers(1, None) as workers:
    list(workers.map(exec, [grow] * 4))
"""


def test_a_worker_that_grows_is_not_replaced_by_a_fork_of_the_running_pool():
    environment = os.environ | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e6"}
    printed = subprocess.check_output([sys.executable, "-c", GROWS], env=environment, text=True, timeout=60).split()
    assert printed == [printed[0]] * 4


def test_forked_and_fresh_workers_write_the_same_bytes(tmp_path):
    assert command("export", "lerobot", DUMMY / "agilex", tmp_path / "forked", "--workers", 2).returncode == 0
    QUICK.executor.submit(int).result()  # this process now has a second thread
    EXPORTS["lerobot"](DUMMY / "agilex", tmp_path / "fresh", run=rd.RunOptions(workers=2, quiet=True))
    assert files(tmp_path / "forked") == files(tmp_path / "fresh")


@given(st.integers(1, 2000), st.integers(1, 8))
def test_batches_keep_the_order_and_shrink_so_that_workers_end_together(count, workers):
    entries = [Entry(id=str(number), file=str(number), number=number, stamp=(), size=100) for number in range(count)]
    found = list(batches(entries, workers))
    sizes = list(map(len, found))
    assert [entry for batch in found for entry in batch] == entries
    assert sizes == sorted(sizes, reverse=True) and set(sizes[-workers:]) == {1}
