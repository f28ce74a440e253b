"""The general formats to LeRobot, beside forge and our floor."""

import json
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import general_workload
from benchmarks.measure import in_turns, measure, ours
from benchmarks.pictures import codec_seconds, lerobot_quality
from robo_datasets import InputOptions, VideoOptions
from robo_datasets.io.media.settings import VideoSettings
from robo_datasets.io.media.video import write_video

HEADER = ("Input", "forge's CPU s", "Our CPU s", "Share of forge's", "Floor, CPU s", "Our images", "forge's")


def rows(inputs: dict[str, Path], work: Path, repeats: int, forge: Path | None) -> Iterator[tuple[str, ...]]:
    droid, agilex, folder = inputs["droid"], inputs["agilex"], work / "general"
    (profile := work / "profile.json").write_text(json.dumps(general_workload.BAG_PROFILE))
    of_bag = InputOptions(profile=profile, fps=general_workload.BAG_FPS)
    jobs = (
        ("robomimic HDF5", "hdf5", partial(general_workload.write_robomimic, droid), InputOptions(fps=20)),
        ("zarr", "zarr", partial(general_workload.write_zarr, droid), InputOptions(fps=15)),
        ("A bag of raw images", "rosbag", partial(general_workload.write_bag, agilex, raw=True), of_bag),
        ("A bag of JPEGs", "rosbag", partial(general_workload.write_bag, agilex, raw=False), of_bag),
    )
    for title, kind, write, options in jobs:
        yield title, *_figures(write(folder), kind, options, work, repeats, forge)
        shutil.rmtree(folder)


def _figures(
    source: Path, kind: str, options: InputOptions, work: Path, repeats: int, forge: Path | None
) -> tuple[str, ...]:
    our_out, their_out, rate = work / "ours", work / "theirs", ("--fps", options.fps)
    profile = ("--profile", options.profile) if options.profile else ()
    # With more than one worker, forge has lost episodes.
    converts = [forge, "convert", source, their_out, "--source-format", kind, "--format", "lerobot-v3", *rate]
    exports = ours("export", "lerobot", source, our_out, *rate, *profile)
    theirs, mine = in_turns(
        [forge and partial(measure, converts, their_out), partial(measure, exports, our_out)], repeats
    )
    encode = partial(
        write_video, path=work / "floor.mp4", settings=VideoSettings.for_training(VideoOptions(), options.fps)
    )
    floor = min(codec_seconds(source, encode, inputs=options, with_loading=kind == "zarr") for _ in range(repeats))

    def pictures(out: Path) -> str:
        return "{:.2f} KB at {:.1f} dB".format(*lerobot_quality(source, options, out))

    own = f"{mine.cpu:.1f}", f"{floor:.1f} ({mine.cpu / floor:.2f}x)", pictures(our_out)
    if not (theirs and any(their_out.rglob("*.mp4"))):
        return "it writes no videos" if theirs else "not run", own[0], "", *own[1:], ""
    return f"{theirs.cpu:.1f}", own[0], f"**{mine.cpu / theirs.cpu:.2f}**", *own[1:], pictures(their_out)
