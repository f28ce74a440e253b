"""The cost of a command's whole process tree. Linux only.

Measured from a small process of its own, because a child inherits its parent's peak memory.
"""

import contextlib
import ctypes
import json
import os
import resource
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Cost:
    cpu: float
    wall: float
    megabytes: float  # the peak of the largest process
    printed: str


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


def best(command: list[object], fresh: Path | None, repeats: int) -> Cost:
    return min((measure(command, fresh) for _ in range(repeats)), key=lambda cost: cost.cpu)


def ours(*arguments: object, workers: int = 2) -> list[object]:
    return [sys.executable, "-m", "robo_datasets", *arguments, "--workers", workers, "--quiet", "--json"]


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
