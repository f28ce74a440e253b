"""The cost of a command's whole process tree. Linux only.

Measured from a small process of its own, because a child inherits its parent's peak memory.
"""

import compileall
import contextlib
import ctypes
import json
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Cost:
    cpu: float
    wall: float
    megabytes: float  # the peak of the largest process
    printed: str


Run = Callable[[], Cost]


def measure(command: list[object], fresh: Path | None = None) -> Cost:
    """`fresh` is the output folder, which is removed first."""
    if fresh:
        shutil.rmtree(fresh, ignore_errors=True)
    os.sync()  # so that no run pays for writing out the one before
    result = subprocess.run([sys.executable, __file__, *map(str, command)], capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(f"{command} failed:\n{result.stderr[-3000:]}")
    printed, _, last = result.stdout.rstrip().rpartition("\n")
    return Cost(*json.loads(last), printed)


def in_turns(runs: Sequence[Run | None], repeats: int, by: str = "cpu") -> list[Cost | None]:
    """The best of each. They take turns, so that a slow spell of the machine falls on all alike."""
    rounds = [[run and run() for run in runs] for _ in range(repeats)]
    return [costs[0] and min(costs, key=attrgetter(by)) for costs in zip(*rounds, strict=True)]


def ours(*arguments: object, workers: int = 2) -> list[object]:
    return [sys.executable, "-m", "robo_datasets", *arguments, "--workers", workers, "--quiet", "--json"]


def checked_out(commit: str, work: Path) -> Path:
    """A folder in which `ours` runs the package as it was at that commit."""
    (folder := work / commit).mkdir()
    subprocess.run(["git", "archive", "--output", folder / "code.tar", commit, "robo_datasets"], check=True)
    shutil.unpack_archive(folder / "code.tar", folder)
    compileall.compile_dir(folder, quiet=1)  # or its first run would pay for that
    return folder


def module(name: str, *arguments: object) -> list[object]:
    return [sys.executable, "-m", f"benchmarks.{name}", *arguments]


if __name__ == "__main__":
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)  # helpers that nobody waits for count too
    start = time.monotonic()
    status = subprocess.run(sys.argv[1:]).returncode
    wall = time.monotonic() - start
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print("\n" + json.dumps([usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss * 1024 / 1e6]))
    sys.exit(status)
