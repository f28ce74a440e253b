"""How cost grows with workers, episodes and the length of an episode."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from benchmarks.measure import Cost, in_turns, measure, ours
from benchmarks.workload import linked, repeated_droid, tiny_episodes
from dummy_data.generate import agilex_episode, write_hdf5

HEADER = ("Check", "Result")


def _long_episode(source: Path, folder: Path, steps: int) -> Path:
    content = agilex_episode(0, steps, (16, 16))
    with h5py.File(min(source.rglob("*.hdf5"))) as file:
        for name, frames in file["observations/images"].items():
            content[f"observations/images/{name}"] = frames[:][np.arange(steps) % len(frames)]
    return write_hdf5(folder / "episode_0.hdf5", content).parent


def _growth(small: Cost, large: Cost) -> str:
    return f"{large.cpu / small.cpu:.1f}x the CPU, {large.megabytes / small.megabytes:.2f}x the peak memory"


def rows(inputs: dict[str, Path], work: Path, repeats: int) -> Iterator[tuple[str, str]]:
    agilex, droid, out = inputs["agilex"], inputs["droid"], work / "ours"

    def export(kind: str, source: Path, workers: int = 2) -> Cost:
        return measure(ours("export", kind, source, out, workers=workers), out)

    def quickest(*command: object) -> float:
        return min(measure(list(command)).wall for _ in range(repeats))

    shard = repeated_droid(droid, work / "one_shard", 1, one_shard=True)
    for kind in ("video", "lerobot"):
        one, two = in_turns([partial(export, kind, shard, workers) for workers in (1, 2)], repeats, by="wall")
        yield (
            f"Two workers against one, `export {kind}` of DROID in one shard",
            f"{one.wall / two.wall:.2f}x the throughput, with {two.cpu / two.wall:.2f} cores busy",
        )
    tenfold = linked(agilex, work / "tenfold_agilex", list(map(str, range(10))))
    yield "Ten times the episodes, AgileX to TFRecord", _growth(export("tfrecord", agilex), export("tfrecord", tenfold))
    tenfold = repeated_droid(droid, work / "tenfold_droid", 10)
    yield "Ten times the episodes, DROID to LeRobot", _growth(export("lerobot", droid), export("lerobot", tenfold))
    short, long = (_long_episode(agilex, work / f"steps_{steps}", steps) for steps in (300, 3000))
    for kind in ("tfrecord", "lerobot"):
        yield (
            f"One episode of 3,000 steps against 300, `export {kind}`",
            _growth(export(kind, short), export(kind, long)),
        )
    figures = []
    for count in (2000, 20_000):
        source = tiny_episodes(work / f"tiny_{count}", range(count))
        cost = export("lerobot", source)
        figures.append(f"{1000 * cost.cpu / count:.1f} ms each of {count:,} ({cost.megabytes:.0f} MB)")
    yield "Tiny AgileX episodes to LeRobot", "; ".join(figures)
    yield "The finished job of 20,000, run again", f"{quickest(*ours('export', 'lerobot', source, out)):.1f} s"
    for words in (["--help"], ["export", "lerobot", "--help"]):
        yield f"`robo-datasets {' '.join(words)}`", f"{quickest(sys.executable, '-m', 'robo_datasets', *words):.2f} s"
