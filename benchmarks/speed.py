"""Each job beside its baseline and its floor."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.measure import Cost, best, measure, module, ours
from benchmarks.pictures import codec_seconds, droid_quality
from robo_datasets import VideoOptions
from robo_datasets.media.encoding import Encoding
from robo_datasets.media.video import write_video

HEADER = ("Job", "Baseline", "Its CPU s (wall)", "Our CPU s (wall)", "Less CPU", "Floor, CPU s", "Our peak MB")
JOBS = ("tfrecord", "build", "video", "lerobot_droid", "lerobot_agilex")
Row = tuple[str, ...]
_READING = Path(__file__).with_name("reading.py")


class Comparison:
    def __init__(
        self, inputs: dict[str, Path], work: Path, repeats: int, scripts: Path | None, lerobot: Path | None
    ) -> None:
        self._inputs, self._work, self._repeats = inputs, work, repeats
        self._scripts, self._lerobot = scripts, lerobot
        self._ours, self._theirs = work / "ours", work / "theirs"
        self.notes: list[str] = []

    def rows(self, jobs: Sequence[str]) -> Iterator[Row]:
        for job in jobs:
            yield from getattr(self, f"_{job}")()

    def _tfrecord(self) -> Iterator[Row]:
        for kind, name in (("agilex", "AgileX"), ("bridge", "Bridge")):
            copying = best(["cp", "-rL", self._inputs[kind], self._ours], self._ours, self._repeats).cpu
            mine = self._run("export", "tfrecord", self._inputs[kind])
            yield _row(f"{name} to TFRecord", "RDT's script", self._script(kind), mine, copying, "copy")

    def _build(self) -> Iterator[Row]:
        agilex = self._inputs["agilex"]
        plain = best(module("baseline_tfds", agilex, self._theirs), self._theirs, self._repeats)
        mine, floor = (
            self._run("build", "agilex", agilex, "--data-dir"),
            codec_seconds(agilex, lambda one: list(one.jpegs())),
        )
        yield _row("`build agilex`", "plain TFDS builder", plain, mine, floor)
        folders = [next(out.rglob("dataset_info.json")).parent for out in (self._ours, self._theirs)]
        rates = map(float, measure([sys.executable, _READING, "tfds", *folders]).printed.split())
        self.notes.append(
            "`tfds.load` of AgileX, decoded: {:.0f} steps/s from ours, {:.0f} from the baseline's".format(*rates)
        )

    def _video(self) -> Iterator[Row]:
        droid = self._inputs["droid"]
        floor = self._codec(droid, Encoding.for_viewing(VideoOptions(), 15), captioned_only=True)
        yield _row("DROID to MP4", "DROID script", self._script("droid"), self._run("export", "video", droid), floor)
        self._quality("DROID to MP4", compare=bool(self._scripts))

    def _lerobot_droid(self) -> Iterator[Row]:
        droid = self._inputs["droid"]
        mine, floor = (
            self._run("export", "lerobot", droid),
            self._codec(droid, Encoding.for_training(VideoOptions(), 15)),
        )
        yield _row("DROID to LeRobot", "lerobot", self._writer(droid, self._repeats), mine, floor)
        self._quality("DROID to LeRobot", compare=bool(self._lerobot))
        if self._lerobot:
            times = map(float, measure([self._lerobot, _READING, "lerobot", self._ours, self._theirs]).printed.split())
            self.notes.append(
                "Random frame by `LeRobotDataset`: {:.1f} ms from ours, {:.1f} from the baseline's".format(*times)
            )
        streaming = self._writer(droid, self._repeats, "--streaming")
        yield _row("DROID to LeRobot", "lerobot, streaming", streaming, mine, floor)
        mine = self._run("export", "lerobot", "--codec", "av1", droid)
        floor = self._codec(droid, Encoding.for_training(VideoOptions(codec="av1"), 15))
        yield _row("The same, `--codec av1`", "lerobot, streaming", streaming, mine, floor)
        self._quality("The same, `--codec av1`", compare=False)

    def _lerobot_agilex(self) -> Iterator[Row]:
        agilex = self._inputs["agilex"]
        mine, floor = (
            self._run("export", "lerobot", agilex),
            self._codec(agilex, Encoding.for_training(VideoOptions(), 25)),
        )
        yield _row(
            "AgileX to LeRobot", "lerobot, streaming (one run)", self._writer(agilex, 1, "--streaming"), mine, floor
        )

    def _run(self, *arguments: object) -> Cost:
        return best(ours(*arguments, self._ours), self._ours, self._repeats)

    def _script(self, kind: str) -> Cost | None:
        command = module("reference", kind, self._scripts, self._inputs[kind], self._theirs)
        return best(command, self._theirs, self._repeats) if self._scripts else None

    def _writer(self, source: Path, repeats: int, *flags: str) -> Cost | None:
        def without_overhead(cost: Cost) -> Cost:
            lines = [line.split() for line in cost.printed.splitlines() if line.startswith("overhead ")]
            return replace(cost, cpu=cost.cpu - sum(float(seconds) for _, seconds in lines))

        command = module("baseline_lerobot", source, self._theirs, self._lerobot, *flags)
        costs = [without_overhead(measure(command, self._theirs)) for _ in range(repeats if self._lerobot else 0)]
        return min(costs, key=lambda cost: cost.cpu, default=None)

    def _codec(self, source: Path, encoding: Encoding, *, captioned_only: bool = False) -> float:
        path = self._work / "floor.mp4"
        return codec_seconds(source, lambda camera: write_video(camera, path, encoding), captioned_only=captioned_only)

    def _quality(self, job: str, *, compare: bool) -> None:
        source = self._inputs["droid"]
        note = "{}: {:.2f} KB a picture at {:.2f} dB".format(job, *droid_quality(source, self._ours, fast_dct=False))
        if compare:
            (size, given), (_, exact) = (droid_quality(source, self._theirs, fast_dct=fast) for fast in (True, False))
            note += f"; the baseline's {size:.2f} KB at {given:.2f} dB ({exact:.2f} dB against an exact decoding)"
        self.notes.append(note)


def _row(job: str, baseline: str, theirs: Cost | None, mine: Cost, floor: float, of: str = "codec") -> tuple[str, ...]:
    def shown(cost: Cost | None) -> str:
        return f"{cost.cpu:.1f} ({cost.wall:.1f})" if cost else "not run"

    ratio = f"**{theirs.cpu / mine.cpu:.1f}x**" if theirs else ""
    return job, baseline, shown(theirs), shown(mine), ratio, f"{floor:.1f} ({of})", f"{mine.megabytes:.0f}"
