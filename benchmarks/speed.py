"""Each job beside its baseline and its floor."""

import shutil
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.measure import Cost, Run, in_turns, measure, module, ours
from benchmarks.pictures import codec_seconds, droid_quality
from robo_datasets import VideoOptions
from robo_datasets.io.media.settings import VideoSettings
from robo_datasets.io.media.small import size_within, small_frames
from robo_datasets.io.media.video import write_video
from robo_datasets.jobs.state_files import STATE_FOLDER
from robo_datasets.report.review.mosaic import TILE

HEADER = ("Job", "Baseline", "Its CPU s (wall)", "Our CPU s (wall)", "Less CPU", "Floor, CPU s", "Our peak MB")
JOBS = ("tfrecord", "build", "video", "lerobot_droid", "lerobot_agilex", "merge", "review")
Row = tuple[str, ...]
_READING, _MERGE = Path(__file__).with_name("reading.py"), Path(__file__).with_name("baseline_merge.py")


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
            source = self._inputs[kind]
            copy = partial(measure, ["cp", "-rL", source, self._ours], self._ours)
            theirs, mine, floor = self._best(self._script(kind), self._job("export", "tfrecord", source), copy)
            yield _row(f"{name} to TFRecord", "RDT's script", theirs, mine, floor.cpu, "copy")

    def _build(self) -> Iterator[Row]:
        agilex = self._inputs["agilex"]
        plain = partial(measure, module("baseline_tfds", agilex, self._theirs), self._theirs)
        theirs, mine = self._best(plain, self._job("build", "agilex", agilex, "--data-dir"))
        floor = codec_seconds(agilex, lambda camera: list(camera.jpegs()))
        yield _row("`build agilex`", "plain TFDS builder", theirs, mine, floor)
        folders = [next(out.rglob("dataset_info.json")).parent for out in (self._ours, self._theirs)]
        self._reading("`tfds.load` of AgileX, decoded, in steps a second", sys.executable, "tfds", folders)

    def _video(self) -> Iterator[Row]:
        droid = self._inputs["droid"]
        theirs, mine = self._best(self._script("droid"), self._job("export", "video", droid))
        floor = self._codec(droid, VideoSettings.for_viewing(VideoOptions(), 15), captioned_only=True)
        yield _row("DROID to MP4", "DROID script", theirs, mine, floor)
        self._quality("DROID to MP4", self._ours, compare=bool(theirs))

    def _lerobot_droid(self) -> Iterator[Row]:
        droid, av1_out = self._inputs["droid"], self._work / "av1"
        streaming, av1, usual, mine = self._best(
            self._writer(droid, "--streaming"),
            self._job("export", "lerobot", "--codec", "av1", droid, out=av1_out),
            self._writer(droid),
            self._job("export", "lerobot", droid),
        )
        floor = self._codec(droid, VideoSettings.for_training(VideoOptions(), 15))
        yield _row("DROID to LeRobot", "lerobot", usual, mine, floor)
        yield _row("DROID to LeRobot", "lerobot, streaming", streaming, mine, floor)
        floor = self._codec(droid, VideoSettings.for_training(VideoOptions(codec="av1"), 15))
        yield _row("The same, `--codec av1`", "lerobot, streaming", streaming, av1, floor)
        self._quality("DROID to LeRobot", self._ours, compare=bool(usual))
        self._quality("The same, `--codec av1`", av1_out, compare=False)
        self._random_frames("DROID")

    def _lerobot_agilex(self) -> Iterator[Row]:
        agilex = self._inputs["agilex"]
        theirs, mine = in_turns([self._writer(agilex, "--streaming"), self._job("export", "lerobot", agilex)], 1)
        floor = self._codec(agilex, VideoSettings.for_training(VideoOptions(), 25))
        yield _row("AgileX to LeRobot (one run)", "lerobot, streaming", theirs, mine, floor)
        self._random_frames("AgileX")

    def _merge(self) -> Iterator[Row]:
        for kind, name in (("droid", "DROID"), ("agilex", "AgileX")):
            halves = [self._work / f"{kind}_halves" / half for half in ("a", "b")]
            self._job("export", "lerobot", self._inputs[kind], out=halves[0])()
            shutil.copytree(halves[0], halves[1])
            bare = [self._work / f"{kind}_bare" / half.name for half in halves]
            for half, place in zip(halves, bare, strict=True):
                shutil.copytree(half, place, ignore=shutil.ignore_patterns(STATE_FOLDER))
            copy = partial(measure, ["cp", "-r", halves[0].parent, self._work / "copies"], self._work / "copies")
            merges = [self._job("export", "lerobot", *inputs) for inputs in (halves, bare)]
            theirs, mine, decoding, floor = self._best(self._editor(halves), *merges, copy)
            for job, cost in (
                (f"Merge of two v3.0 datasets of {name}", mine),
                (f"The same, of inputs without `{STATE_FOLDER}/`", decoding),  # whose cameras' statistics are made anew
            ):
                yield _row(job, "`lerobot-edit-dataset`", theirs, cost, floor.cpu, "copy")

    def _review(self) -> Iterator[Row]:
        agilex = self._inputs["agilex"]
        export, mine = self._best(self._job("export", "lerobot", agilex), self._job("review", agilex))
        floor = codec_seconds(agilex, lambda camera: deque(small_frames(camera, *size_within(camera, *TILE)), 0))
        yield _row("`review` of AgileX", "our `export lerobot`", export, mine, floor, "decoding")

    def _editor(self, inputs: list[Path]) -> Run | None:
        def without_imports() -> Cost:
            cost = measure([self._lerobot, _MERGE, self._theirs, *inputs], self._theirs)
            cpu, wall = map(float, cost.printed.splitlines()[-1].split())
            return replace(cost, cpu=cpu, wall=wall)

        return without_imports if self._lerobot else None

    def _best(self, *runs: Run | None) -> list[Cost | None]:
        return in_turns(runs, self._repeats)

    def _job(self, *arguments: object, out: Path | None = None) -> Run:
        return partial(measure, ours(*arguments, out or self._ours), out or self._ours)

    def _script(self, kind: str) -> Run | None:
        command = module("reference", kind, self._scripts, self._inputs[kind], self._theirs)
        return partial(measure, command, self._theirs) if self._scripts else None

    def _writer(self, source: Path, *flags: str) -> Run | None:
        def without_overhead() -> Cost:
            cost = measure(module("baseline_lerobot", source, self._theirs, self._lerobot, *flags), self._theirs)
            lines = [line.split() for line in cost.printed.splitlines() if line.startswith("overhead ")]
            return replace(cost, cpu=cost.cpu - sum(float(seconds) for _, seconds in lines))

        return without_overhead if self._lerobot else None

    def _codec(self, source: Path, encoding: VideoSettings, *, captioned_only: bool = False) -> float:
        path = self._work / "floor.mp4"
        return codec_seconds(source, lambda camera: write_video(camera, path, encoding), captioned_only=captioned_only)

    def _quality(self, job: str, out: Path, *, compare: bool) -> None:
        source = self._inputs["droid"]
        note = "{}: {:.2f} KB an image at {:.2f} dB".format(job, *droid_quality(source, out, fast_dct=False))
        if compare:
            (size, given), (_, exact) = (droid_quality(source, self._theirs, fast_dct=fast) for fast in (True, False))
            note += f"; the baseline's {size:.2f} KB at {given:.2f} dB ({exact:.2f} dB against an exact decoding)"
        self.notes.append(note)

    def _random_frames(self, source: str) -> None:
        for backend in ("torchcodec", "pyav") if self._lerobot else ():
            title = f"A random frame of {source} through `LeRobotDataset` with {backend}, in ms"
            self._reading(title, self._lerobot, backend, [self._ours, self._theirs])

    def _reading(self, title: str, python: object, reader: str, folders: list[Path]) -> None:
        figures = measure([python, _READING, reader, *folders]).printed.split()
        found = "{} from ours, {} from the baseline's".format(*figures) if figures else "its FFmpeg is not installed"
        self.notes.append(f"{title}: {found}")


def _row(job: str, baseline: str, theirs: Cost | None, mine: Cost, floor: float, of: str = "codec") -> Row:
    def shown(cost: Cost | None) -> str:
        return f"{cost.cpu:.1f} ({cost.wall:.1f})" if cost else "not run"

    ratio = f"**{theirs.cpu / mine.cpu:.1f}x**" if theirs else ""
    return job, baseline, shown(theirs), shown(mine), ratio, f"{floor:.1f} ({of})", f"{mine.megabytes:.0f}"
