"""What it costs to hash every recording whole, and to force every file to disk."""

import compileall
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import robo_datasets
from benchmarks.measure import Cost, checked_out, in_turns, measure, ours
from benchmarks.workload import tiny_episodes

_WITH_NEITHER = "2af3a74"
HEADER = ("Job", f"Commit {_WITH_NEITHER}", "With identities", "And forced to disk")
# The workers are forked, and so do not force anything to disk either.
_WITHOUT_FSYNC = "import os, runpy; os.fsync = lambda _: None; runpy.run_module('robo_datasets', run_name='__main__')"


def rows(inputs: dict[str, Path], work: Path, repeats: int) -> Iterator[tuple[str, ...]]:
    out, earlier = work / "ours", checked_out(_WITH_NEITHER, work)
    # With PYTHONDONTWRITEBYTECODE set, a tree that lacks its .pyc files would be compiled again in every run.
    for package in (earlier / "robo_datasets", Path(robo_datasets.__file__).parent):
        compileall.compile_dir(package, quiet=1)
    for title, job, source in (
        ("AgileX to TFRecord", "tfrecord", inputs["agilex"]),
        ("Bridge to TFRecord", "tfrecord", inputs["bridge"]),
        ("DROID to LeRobot", "lerobot", inputs["droid"]),
        ("500 tiny AgileX episodes to LeRobot", "lerobot", tiny_episodes(work / "tiny_ones", range(500))),
    ):
        command = ours("export", job, source, out)
        commands = (["env", "-C", earlier, *command], [sys.executable, "-c", _WITHOUT_FSYNC, *command[3:]], command)
        then, *now = in_turns([partial(measure, one, out) for one in commands], repeats)
        yield title, _shown(then), *(f"{_shown(cost)}, **{cost.cpu / then.cpu:.2f}x**" for cost in now)


def _shown(cost: Cost) -> str:
    return f"{cost.cpu:.1f} ({cost.wall:.1f})"
