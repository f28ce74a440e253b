"""Tools to break a real run of the command."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from tests.support.helpers import BIN, ROOT

# Loaded by every process of a run. Its Nth change to the output folder, counted over all of them, is its last.
SITE = """
import errno, os, signal, sys

def next_number():
    # Opened each time: forked workers would share one offset, and could both miss a number.
    with open(os.environ["COUNTER"], "ab", buffering=0) as counter:
        counter.write(b".")
        return counter.tell()

def hook(event, arguments):
    path = str(arguments[0]) if arguments else ""
    if event == "open" and path.endswith(os.environ["CRASH_ON"]) and os.getpid() != os.getpgid(0):
        os.kill(os.getpid(), signal.SIGSEGV)
    is_change = event in ("os.rename", "os.remove", "os.mkdir") or (event == "open" and "w" in str(arguments[1]))
    if not (is_change and path.startswith(os.environ["WATCHED"])):
        return
    moment, fault, count = int(os.environ["MOMENT"]), os.environ["FAULT"], next_number()
    if fault == "full disk" and count >= moment and event != "os.remove":
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    if count == moment and fault == "kill all":
        os.killpg(0, signal.SIGKILL)
    if count == moment and fault == "kill parent":
        os.kill(os.getpgid(0), signal.SIGKILL)
    if count == moment and fault == "ctrl-c":
        os.killpg(0, signal.SIGINT)
    if count == moment and fault == "kill worker" and os.getpid() != os.getpgid(0):
        os.kill(os.getpid(), signal.SIGKILL)

open(os.environ["COUNTER"], "ab").close()
sys.addaudithook(hook)
"""


def run_with_fault(arguments, out, scratch, fault="none", moment=0, crash_on="?"):
    """Status, standard error, and the number of changes made. Fails if a worker outlives the command."""
    scratch.mkdir(exist_ok=True)
    (scratch / "sitecustomize.py").write_text(SITE)
    counter, log = scratch / "counter", scratch / "log"
    counter.unlink(missing_ok=True)
    settings = {
        "PYTHONPATH": os.pathsep.join([str(scratch), str(ROOT)]),  # this checkout, whichever one is installed
        "COUNTER": counter,
        "WATCHED": out,
        "FAULT": fault,
        "MOMENT": moment,
        "CRASH_ON": crash_on,
    }
    with log.open("w") as stderr:
        process = subprocess.Popen(
            [BIN / "robo-datasets", *map(str, arguments), out, "--workers", "2"],
            env=os.environ | {name: str(value) for name, value in settings.items()},
            stderr=stderr,
            start_new_session=True,  # so that its signals reach only its own processes
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    status, deadline = process.wait(120), time.monotonic() + 30
    while survivors := [one for one in psutil.process_iter() if _is_alive_in_group(one, process.pid)]:
        assert time.monotonic() < deadline, f"{survivors} outlived their parent"
        time.sleep(0.05)
    return status, log.read_text(), counter.stat().st_size


def _is_alive_in_group(process, group):
    try:
        return os.getpgid(process.pid) == group and process.status() != psutil.STATUS_ZOMBIE
    except (ProcessLookupError, psutil.NoSuchProcess):
        return False


class Killed(BaseException):
    pass


@contextlib.contextmanager
def killed_at(rename):
    budget, replace = iter(range(10**6 if rename is None else rename)), Path.replace

    def limited(path, target):
        if next(budget, None) is None:
            raise Killed
        return replace(path, target)

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Killed):
        patch.setattr(Path, "replace", limited)
        yield
