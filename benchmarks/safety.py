"""What it costs to sync every file to disk. The same jobs can be run at another commit, to see what a change costs."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measure import checked_out, in_turns, measure, ours
from benchmarks.workload import tiny_episodes

# The workers are forked, and so do not sync anything either.
_WITHOUT_FSYNC = "import os, runpy; os.fsync = lambda _: None; runpy.run_module('robo_datasets', run_name='__main__')"


def header(commit: str | None) -> tuple[str, ...]:
    return "Job", *([f"Commit {commit}"] if commit else []), "Without syncing", "With syncing"


def rows(inputs: dict[str, Path], work: Path, repeats: int, commit: str | None) -> Iterator[tuple[str, ...]]:
    """CPU and wall seconds, and the CPU time over that of the first column."""
    out, earlier = work / "ours", commit and checked_out(commit, work)
    for title, job, source in (
        ("AgileX to TFRecord", "tfrecord", inputs["agilex"]),
        ("Bridge to TFRecord", "tfrecord", inputs["bridge"]),
        ("DROID to LeRobot", "lerobot", inputs["droid"]),
        ("1,000 tiny AgileX episodes to LeRobot", "lerobot", tiny_episodes(work / "tiny_ones", range(1000))),
    ):
        command = ours("export", job, source, out)
        commands = [["env", "-C", earlier, *command]] if earlier else []
        commands += [[sys.executable, "-c", _WITHOUT_FSYNC, *command[3:]], command]
        costs = in_turns([partial(measure, one, out) for one in commands], repeats)
        yield title, *(f"{one.cpu:.2f} ({one.wall:.1f}), **{one.cpu / costs[0].cpu:.2f}x**" for one in costs)
