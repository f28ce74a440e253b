"""The jobs around an export, each as a share of the job that it is held against."""

import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from benchmarks.measure import Cost, Run, in_turns, measure, ours
from benchmarks.pictures import lerobot_quality, random_picture_milliseconds
from benchmarks.workload import tiny_episodes
from robo_datasets import InputOptions

HEADER = ("Job", "Against", "Its CPU s", "Our CPU s (wall)", "Share", "Our peak MB")
JOBS = ("resize", "verify", "copy", "append", "hdf5", "forge")
Row = tuple[str, ...]
_TINY_EPISODES = 3000


class Comparison:
    def __init__(self, inputs: dict[str, Path], work: Path, repeats: int, forge: Path | None) -> None:
        self._inputs, self._work, self._repeats, self._forge_command = inputs, work, repeats, forge
        self._out, self._other = work / "ours", work / "theirs"
        self.notes: list[str] = []

    def rows(self, jobs: Sequence[str]) -> Iterator[Row]:
        for job in jobs:
            yield from getattr(self, f"_{job}")()

    def _resize(self) -> Iterator[Row]:
        agilex = self._inputs["agilex"]
        for title, words in (
            ("AgileX to LeRobot, `--resize 224x224`", ("export", "lerobot", agilex)),
            ("`build agilex --resize 224x224`", ("build", "agilex", agilex, "--data-dir")),
        ):
            whole = partial(measure, ours(*words, self._other), self._other)
            small = partial(measure, ours(*words, self._out, "--resize", "224x224"), self._out)
            yield self._compared(title, "the same at full size", whole, small)

    def _verify(self) -> Iterator[Row]:
        for kind, name in (("droid", "DROID"), ("agilex", "AgileX")):
            source = self._inputs[kind]
            verify = partial(measure, ours("verify", self._other, "--against", source, "--all"))
            title = f"`verify --against --all`, {name} as LeRobot"
            yield self._compared(title, "that export", self._export(source), verify)

    def _copy(self) -> Iterator[Row]:
        copy = partial(
            measure, ours("export", "lerobot", self._other, self._out, "--format-version", "v2.1"), self._out
        )
        export = self._export(self._inputs["agilex"])
        yield self._compared("LeRobot v3.0 to v2.1, copying packets", "the AgileX export that made it", export, copy)

    def _append(self) -> Iterator[Row]:
        source = self._work / "growing"

        def first_run() -> Cost:
            shutil.rmtree(source, ignore_errors=True)
            return self._export(tiny_episodes(source, range(_TINY_EPISODES)))()

        def append() -> Cost:
            tiny_episodes(source, range(_TINY_EPISODES, _TINY_EPISODES + 1))
            return measure(ours("export", "lerobot", source, self._other, "--append"))

        title = f"`--append` of one episode to {_TINY_EPISODES:,} tiny ones"
        yield self._compared(title, "the first run", first_run, append)

    def _hdf5(self) -> Iterator[Row]:
        agilex = self._inputs["agilex"]
        copy = partial(measure, ["cp", "-r", agilex, self._other], self._other)
        jpegs = partial(measure, ours("export", "hdf5", agilex, self._out, "--layout", "aloha_jpeg"), self._out)
        yield self._compared("AgileX to HDF5, copying its JPEGs", "`cp -r`", copy, jpegs)
        words = ("export", "hdf5", self._inputs["droid"], self._out, "--for", "robomimic")
        export = self._export(self._inputs["droid"])
        yield self._compared(
            "DROID to HDF5 for robomimic", "the same to LeRobot", export, partial(measure, ours(*words), self._out)
        )

    def _forge(self) -> Iterator[Row]:
        if not self._forge_command:
            return
        droid, flags = self._inputs["droid"], ("--source-format", "rlds", "--format", "lerobot-v3", "--fps", 15)
        theirs = partial(measure, [self._forge_command, "convert", droid, self._other, *flags], self._other)
        mine = partial(measure, ours("export", "lerobot", droid, self._out), self._out)
        yield self._compared("DROID to LeRobot", "`forge-robotics` 0.2.0, one worker", theirs, mine)
        for whose, out in (("Our", self._out), ("forge's", self._other)):
            size, psnr = lerobot_quality(droid, InputOptions(), out)
            reading = f"a random one is read in {random_picture_milliseconds(out):.1f} ms"
            self.notes.append(f"{whose} images of DROID: {size:.2f} KB at {psnr:.1f} dB; {reading}")

    def _export(self, source: Path) -> Run:
        return partial(measure, ours("export", "lerobot", source, self._other), self._other)

    def _compared(self, job: str, against: str, baseline: Run, run: Run) -> Row:
        theirs, mine = in_turns([baseline, run], self._repeats)
        costs = f"{theirs.cpu:.1f}", f"{mine.cpu:.1f} ({mine.wall:.1f})", f"**{mine.cpu / theirs.cpu:.3f}**"
        return job, against, *costs, f"{mine.megabytes:.0f}"
