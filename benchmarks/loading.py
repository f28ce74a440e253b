"""What a training sample of three cameras and 16 actions costs, beside lerobot's and TFDS's loaders."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.loader_lerobot import SKIPPED, STREAMED
from benchmarks.loader_tfds import BUFFER
from benchmarks.measure import measure, ours
from benchmarks.sampling import BATCH, DRAWS, NEAR, Figures
from benchmarks.workload import repeated_droid

HEADER = ("Input", "Loader", "CPU ms a sample", "Wall ms", "Less CPU", "Than streaming", "Floor, CPU ms", "Peak MB")
EPOCH_HEADER = (
    "Input",
    "Loader",
    f"Episodes in a batch of {BATCH}",
    "Of a global shuffle's",
    f"Within {NEAR} steps of one in the next batch",
    "Under a global shuffle",
    "Resident MB at a fifth",
    "At the end",
)
INDEX_HEADER = ("Input", "Episodes", "Steps", "Making the index, CPU s (wall)", "Peak MB", "Opening it, CPU s (wall)")

Row = tuple[str, ...]
Found = dict[str, Figures]  # by the names under which the `loader_` modules report
_LOADERS = {
    "lerobot": "`LeRobotDataset`",
    "streaming": "`StreamingLeRobotDataset`",
    "tfds_first": "TFDS, first epoch",
    "tfds_second": "TFDS, second epoch",
    "random": "`samples[i]`",
    "first": "`batches`, first epoch",
    "second": "`batches`, second epoch",
}
# For each of ours: the baselines, of which the first that has run counts, and the floor.
_AGAINST = {
    "random": (("lerobot", "tfds_second", "tfds_first"), "random_floor"),
    "first": (("lerobot", "tfds_first"), "ordered_floor"),
    "second": (("lerobot", "tfds_second"), "ordered_floor"),
}


@dataclass(frozen=True)
class _Input:
    title: str
    path: Path
    baseline: str | None
    is_tenfold: bool = False


class Comparison:
    def __init__(self, inputs: dict[str, Path], work: Path, repeats: int, lerobot: Path | None) -> None:
        self._inputs, self._work, self._repeats, self._lerobot = inputs, work / "loading", repeats, lerobot
        self._found: dict[str, Found] = {}
        self.notes = [
            f"Random access is timed on the same {DRAWS} indexes, and an epoch whole, without imports and opening",
            "Less CPU is against `LeRobotDataset`, or the same epoch of TFDS, whose last counts for `samples[i]`",
            "A floor is decoding and colour conversion alone, from memory: at random, and for `batches` in order",
            f"TFDS shuffles {BUFFER:,} steps while their images are JPEGs, and then decodes with the fast DCT",
            "Ten times the episodes are copies of the same, and run once. RLDS's are links to the same shards",
        ]
        if lerobot:
            self.notes += [
                "lerobot's loaders have torchcodec and `return_uint8=True`, and otherwise their defaults",
                f"`StreamingLeRobotDataset` reads locally. Its figures are of {STREAMED} samples after {SKIPPED}",
            ]
        else:
            self.notes.append("lerobot's loaders were not run: --lerobot names its Python")

    def rows(self) -> Iterator[Row]:
        """The other tables show more of these runs, so this one comes first."""
        for one in self._each_input():
            rounds = [self._round(one) for _ in range(1 if one.is_tenfold else self._repeats)]
            best = {name: min((run[name] for run in rounds), key=lambda part: part["cpu"]) for name in rounds[0]}
            self._found[one.title] = best
            yield from (_cost_row(one.title, name, best) for name in _LOADERS if name in best)
        shutil.rmtree(self._work)

    def epoch_rows(self) -> Iterator[Row]:
        for title, found in self._found.items():
            shuffled = found["first"]
            for name in filter(found.__contains__, ("streaming", "tfds_first", "first")):
                own = found[name]
                yield (
                    title,
                    _LOADERS[name],
                    f"{own['distinct']:.1f}",
                    f"{own['distinct'] / shuffled['shuffled_distinct']:.2f}",
                    f"{own['neighbours']:.1%}",
                    f"{shuffled['shuffled_neighbours']:.1%}",
                    *(f"{own[when]:.0f}" if when in own else "" for when in ("fifth", "end")),
                )

    def index_rows(self) -> Iterator[Row]:
        def seconds(figures: Figures) -> str:
            return f"{figures['cpu'] / 1000:.2f} ({figures['wall'] / 1000:.2f})"

        for title, found in self._found.items():
            index = found["index"]
            sizes = (f"{index[name]:,}" for name in ("episodes", "samples"))
            yield title, *sizes, seconds(index), f"{index['peak']:.0f}", seconds(found["opening"])

    def _each_input(self) -> Iterator[_Input]:
        agilex, droid = self._inputs["agilex"], self._inputs["droid"]
        self._work.mkdir()
        exported = self._exported("droid", droid)
        yield _Input("DROID as LeRobot, 180x320", exported, "lerobot")
        yield _Input("AgileX as LeRobot, 224x224", self._exported("small", agilex, "--resize", "224x224"), "lerobot")
        yield _Input("AgileX as LeRobot, 480x640", self._exported("large", agilex), "lerobot")
        yield _Input("DROID's RLDS", droid, "tfds")
        yield _Input("AgileX's HDF5", agilex, None)
        copies = [shutil.copytree(exported, self._work / f"copy_{copy}", copy_function=os.link) for copy in range(10)]
        yield _Input("DROID as LeRobot, ten times", self._exported("merged", *copies), "lerobot", is_tenfold=True)
        yield _Input("DROID's RLDS, ten times", repeated_droid(droid, self._work / "rlds", 10), "tfds", is_tenfold=True)

    def _exported(self, name: str, *arguments: object) -> Path:
        measure(ours("export", "lerobot", *arguments, self._work / name))
        return self._work / name

    def _round(self, one: _Input) -> Found:
        """Each loader once, in a process of its own. The caches begin empty, and are never the user's."""
        with tempfile.TemporaryDirectory(dir=self._work) as caches:
            settings = [f"{name}={caches}/{name}" for name in ("ROBO_DATASETS_CACHE", "HF_HOME", "HF_LEROBOT_HOME")]
            settings += [f"HF_DATASETS_CACHE={caches}/datasets", "HF_DATASETS_OFFLINE=1"]

            def run(module: str, *arguments: object, python: object = sys.executable) -> Found:
                cost = measure(["env", *settings, python, "-m", f"benchmarks.{module}", *arguments])
                parts = json.loads(cost.printed.splitlines()[-1])
                return {name: figures | {"peak": cost.megabytes} for name, figures in parts.items()}

            epochs = "epoch" if one.is_tenfold else "epochs"
            found = run("loader_ours", "index", one.path)
            if one.baseline == "tfds":
                found |= run("loader_tfds", epochs, one.path, found["index"]["samples"])
            if one.baseline == "lerobot" and self._lerobot:
                for job, name in (("streaming", "streaming"), ("random", "lerobot")):
                    found |= run("loader_lerobot", job, one.path, python=self._lerobot)
                    note = f"{_LOADERS[name]} is left out: torchcodec cannot load FFmpeg, or cannot decode the videos"
                    if name not in found and note not in self.notes:
                        self.notes.append(note)
            found |= run("loader_ours", "random", one.path) | run("loader_ours", epochs, one.path)
            if not one.is_tenfold:
                found |= run("loader_floor", one.path)
        lengths = {name: figures["samples"] for name, figures in found.items() if "samples" in figures}
        if len(set(lengths.values())) > 1:
            raise SystemExit(f"the loaders of {one.title} do not have the same samples: {lengths}")
        return found


def _cost_row(title: str, name: str, found: Found) -> Row:
    own, (baselines, floor) = found[name], _AGAINST.get(name, ((), ""))
    theirs = next((found[one] for one in baselines if one in found), None)
    return (
        title,
        _LOADERS[name],
        f"{own['cpu']:.2f}",
        f"{own['wall']:.2f}",
        f"**{theirs['cpu'] / own['cpu']:.2f}x**" if theirs else "",
        f"{found['streaming']['cpu'] / own['cpu']:.2f}x" if baselines and "streaming" in found else "",
        f"{found[floor]['cpu']:.2f}" if floor in found else "",
        f"{own['peak']:.0f}",
    )
