"""What an earlier release stored still opens, and is updated without converting again.

`stored/format_N.tar.gz` holds a raw AgileX folder, and a build and the three exports of it, as state format N wrote
them. `stored/format_N_SOURCE.tar.gz` holds the same for the other sources. Such a file is never made again.
For a new format: python -m tests.contract.test_stored_formats N
"""

import contextlib
import io
import json
import os
import re
import shutil
import sys
import tarfile
import tempfile
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import robo_datasets as rd
from dummy_data.generate import (
    agilex_episode,
    bridge_trajectory,
    droid_episode,
    write_hdf5,
    write_npy,
    write_rlds,
)
from robo_datasets.io.lerobot import FACTS_FILE
from robo_datasets.jobs.manifest import STATE_FORMAT
from robo_datasets.jobs.state_files import BUNDLE, RECEIPTS
from tests.support.helpers import (
    APPEND,
    EXPORTS,
    JOBS,
    OVERWRITE,
    QUICK,
    LeRobot,
    counts,
    files,
    is_red,
    load,
    record,
    run,
    seeds_in,
    write_archive,
)

pytestmark = pytest.mark.grid

STORED = Path(__file__).parent / "stored"
VERSIONS = range(1, STATE_FORMAT + 1)
TINY = (16, 16)


def write_agilex(folder):
    for seed in (0, 1):
        write_hdf5(folder / f"raw/episode_{seed}.hdf5", agilex_episode(seed, 6 + seed, TINY))


def write_bridge(folder):
    write_npy(folder / "raw/a/train/out.npy", [bridge_trajectory(0, 3, TINY), bridge_trajectory(1, 4, TINY)])
    write_npy(folder / "raw/a/val/out.npy", [bridge_trajectory(2, 5, TINY)])
    write_npy(folder / "raw/b/train/out.npy", [bridge_trajectory(3, 6, TINY)])


def write_droid(folder):
    episodes = [droid_episode(seed, 8, TINY, captions=("", "", "") if seed == 1 else None) for seed in range(4)]
    write_rlds(folder / "raw", "r2d2_faceblur", {"train": [episodes[:2], episodes[2:]]})
    takes = [f"r2d2-data-full/LAB/success/2023-07-07/take_{seed}" for seed in range(4)]
    ranges = [[[0, 3], [4, 8]], [[1, 6]], [[0, 6]], [[0, 7]]]
    side_files = {
        "droid_language_annotations.json": {"b": {"language_instruction1": "Found a caption"}},
        "episode_id_to_path.json": {"b": "LAB/success/2023-07-07/take_1"},
        "ranges.json": {
            f"{take}/recordings/MP4--{take}/trajectory.h5": kept for take, kept in zip(takes, ranges, strict=True)
        },
    }
    (folder / "side").mkdir()
    for name, content in side_files.items():
        (folder / "side" / name).write_text(json.dumps(content))


def write_lerobot(folder):
    write_agilex(folder / "recorded")
    rd.export_lerobot(folder / "recorded/raw", folder / "raw", run=QUICK)
    shutil.rmtree(folder / "recorded")
    shutil.rmtree(folder / "raw/.robo_datasets")


WRITERS = {"agilex": write_agilex, "bridge": write_bridge, "droid": write_droid, "lerobot": write_lerobot}
# The paths of side files are part of a job. As URLs they stay relative, and so are the same on every machine.
INPUTS = {
    "bridge": rd.InputOptions(split="all"),
    "droid": rd.InputOptions(annotations="file://side", keep_ranges="file://side/ranges.json", exclude="*/take_3"),
}
LENGTHS = {"agilex": [3, 4], "bridge": [3, 4, 5, 6], "droid": [3, 4, 5, 6], "lerobot": [3, 4]}


def archive_of(version, source):
    return STORED / f"format_{version}{'' if source == 'agilex' else f'_{source}'}.tar.gz"


def extract(version, source, folder):
    with tarfile.open(archive_of(version, source)) as archive:
        archive.extractall(folder, filter="data")


def extract_in_place(version, source, folder):
    """As if it had been made in this folder."""
    extract(version, source, folder)
    for state in (*folder.rglob("job.json"), *folder.rglob("manifest.json")):
        state.write_text(state.read_text().replace("/moved", str(folder)))


def timed_packets(video):
    with av.open(io.BytesIO(video)) as container:
        return [(packet.pts, packet.time_base, bytes(packet)) for packet in container.demux()]


def released_files(folder):
    """Without what the metadata has gained or lost since, and the version of pyarrow that parquet files name."""
    found = files(folder)
    found.pop(FACTS_FILE, None)
    found.pop("trainer/robot.py", None)
    for name, content in found.items():
        if name.endswith(".parquet"):
            table = pq.read_table(pa.BufferReader(content))
            table = table.select([column for column in table.column_names if column != "source_identity"])
            found[name] = repr((table.schema.to_string(truncate_metadata=False), table.to_pylist()))
        elif name.endswith("/episodes.json"):
            found[name] = repr({**json.loads(content), "identities": None})
        elif name.endswith("1.0.0/metadata.json"):
            stored, private = (
                json.loads(content),
                dict.fromkeys(["include", "exclude", "annotations", "keep_ranges", "jpeg_order", "motion_threshold"]),
            )
            found[name] = json.dumps(stored | {"options": stored["options"] | private, "facts": None}, sort_keys=True)
    if "index.json" in found:
        found["index.json"] = re.sub(rb' *"source_path": .*\n', b"", found["index.json"])
    return found


def convert(source, job, folder, out=None, run=QUICK):
    inputs, out = INPUTS.get(source, rd.InputOptions()), out or folder / job
    with contextlib.chdir(folder):
        if job != "build":
            return EXPORTS[job](folder / "raw", out, inputs=inputs, run=run)
        options = rd.BuildOptions(name="my_robot" if source == "lerobot" else None)
        return rd.build(folder / "raw", data_dir=out, inputs=inputs, options=options, run=run)


@pytest.mark.cases(1)
@pytest.mark.parametrize("version", VERSIONS)
def test_stored_results_open_and_take_a_new_recording(version, tmp_path, out):
    extract(version, "agilex", tmp_path)
    assert [len(episode["steps/action"]) for episode in load(tmp_path / "build/agilex_rdt/default/1.0.0")] == [3, 4]
    assert rd.export_tfrecord("agilex_rdt", out, data_dir=tmp_path / "build", run=QUICK).steps == 7
    write_hdf5(tmp_path / "raw/a_new_one.hdf5", agilex_episode(5, 6, TINY))
    for job in JOBS:
        assert counts(run(job, tmp_path / "raw", tmp_path / job)) == (1, 2, 0, 0)
    dataset = LeRobot(tmp_path / "lerobot")
    assert [row["length"] for row in dataset.episodes] == [3, 3, 4]
    assert is_red(dataset.frames("observation.images.cam_high", 2))


@pytest.mark.cases(2)
@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("source", WRITERS)
@pytest.mark.parametrize("version", VERSIONS)
def test_stored_results_resume_without_converting_and_stay_as_they_are(version, source, job, tmp_path):
    extract(version, source, tmp_path)
    before = released_files(tmp_path / job)
    summary = convert(source, job, tmp_path)
    assert (summary.written, summary.reused, summary.steps) == (0, len(LENGTHS[source]), sum(LENGTHS[source]))
    assert released_files(tmp_path / job) == before
    with contextlib.chdir(tmp_path):
        report = rd.verify(summary.folder, against=tmp_path / "raw", quiet=True)
    assert (report.problems, report.compared) == ([], len(LENGTHS[source]))


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("version", VERSIONS)
def test_stored_receipts_are_bundled_and_no_data_file_is_written_again(version, job, tmp_path):
    def data_files():
        paths = (tmp_path / job / name for name in files(tmp_path / job) if not re.search("^meta/|json", name))
        return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}

    extract(version, "agilex", tmp_path)
    before = data_files()
    folder = convert("agilex", job, tmp_path).folder
    assert data_files() == before != {}
    assert (folder / BUNDLE).is_file() and not any((folder / RECEIPTS).iterdir())
    # By this, a release that knows no bundle refuses the folder.
    assert json.loads((folder / ".robo_datasets/manifest.json").read_text())["format"] == STATE_FORMAT
    assert counts(convert("agilex", job, tmp_path, run=APPEND)) == (0, 2, 0, 0)


@pytest.mark.cases(1)
@pytest.mark.parametrize("source", WRITERS)
@pytest.mark.parametrize("version", VERSIONS)
def test_the_same_flags_give_the_same_data(version, source, tmp_path):
    extract(version, source, tmp_path)
    for job in JOBS:
        convert(source, job, tmp_path, tmp_path / "now" / job)
        assert released_files(tmp_path / "now" / job).keys() == released_files(tmp_path / job).keys()
    built = [load(next(folder.glob("build/*/default/1.0.0"))) for folder in (tmp_path, tmp_path / "now")]
    np.testing.assert_equal(*([sorted(one.items()) for one in episodes] for episodes in built))
    before, now = LeRobot(tmp_path / "lerobot"), LeRobot(tmp_path / "now/lerobot")
    assert (now.info, now.tasks, now.rows) == (before.info, before.tasks, before.rows)
    assert released_files(tmp_path / "now/video")["index.json"] == released_files(tmp_path / "video")["index.json"]
    convert(source, "video", tmp_path)
    assert files(tmp_path / "now/video")["index.json"] == files(tmp_path / "video")["index.json"]
    assert files(tmp_path / "now/tfrecord") == files(tmp_path / "tfrecord")


@pytest.mark.cases(2)
@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("source", ["agilex", "bridge"])
@pytest.mark.parametrize("version", VERSIONS)
def test_stored_episodes_outlive_recordings_that_went_before_the_upgrade(version, source, job, tmp_path):
    extract_in_place(version, source, tmp_path)
    shutil.rmtree(tmp_path / "raw")
    if source == "agilex":
        record(tmp_path / "raw", 6, name="z.hdf5", size=TINY)
    else:
        write_npy(tmp_path / "raw/z/train/out.npy", [bridge_trajectory(6, 9, TINY)])
    gone = LENGTHS[source]
    summary = convert(source, job, tmp_path)
    assert (summary.steps, len(summary.removed), summary.set_aside) == (9, len(gone), len(gone))
    if job != "video":  # whose state of format 1 knows only numbers
        assert summary.removed[0] == {"agilex": "episode_0.hdf5", "bridge": "a/train/out.npy#0"}[source]
    summary = convert(source, job, tmp_path, run=APPEND)
    assert (summary.written, summary.reused, summary.steps) == (0, 1 + len(gone), 9 + sum(gone))
    assert rd.verify(summary.folder, against=tmp_path / "raw", read_all=True, quiet=True).problems == []


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("source", ["bridge", "droid", "lerobot"])  # AgileX's videos are of an earlier encoder setting
@pytest.mark.parametrize("version", VERSIONS)
def test_stored_episodes_are_not_appended_again_when_their_recordings_were_touched(version, source, job, tmp_path):
    extract(version, source, tmp_path)
    before = released_files(tmp_path / job)
    for path in (tmp_path / "raw").rglob("*"):
        os.utime(path, (2, 2))
    summary = convert(source, job, tmp_path, run=APPEND)
    assert (summary.steps, summary.set_aside) == (sum(LENGTHS[source]), 0)
    after = released_files(tmp_path / job)
    changed = {name for name, _ in after.items() ^ before.items()}
    if job == "video":  # these files are written again, and their headers depend on FFmpeg's version
        videos = [name for name in changed if name.endswith(".mp4")]
        changed -= {name for name in videos if timed_packets(after[name]) == timed_packets(before[name])}
    # Format 1 took the statistics of pictures after their colours were subsampled.
    assert changed <= ({"meta/stats.json", "meta/episodes/chunk-000/file-000.parquet"} if version == 1 else set())


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("version", VERSIONS)
def test_a_stored_episode_stays_when_its_recording_is_torn(version, job, tmp_path):
    extract_in_place(version, "agilex", tmp_path)
    os.truncate(tmp_path / "raw/episode_0.hdf5", 99)
    summary = convert("agilex", job, tmp_path)
    assert (counts(summary), summary.removed, seeds_in(job, tmp_path / job)) == ((0, 1, 0, 1), [], [0, 1])


@pytest.mark.cases(2)
@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("version", VERSIONS)
def test_another_exclude_converts_only_what_a_stored_result_never_had(version, job, tmp_path, monkeypatch):
    extract(version, "droid", tmp_path)
    for exclude, expected in (("*/take_2", (1, 3, ["take_2"])), ((), (0, 5, []))):
        monkeypatch.setitem(INPUTS, "droid", replace(INPUTS["droid"], exclude=exclude))
        summary = convert("droid", job, tmp_path)
        assert (summary.written, summary.reused, [name.split("/")[-2] for name in summary.removed]) == expected


@pytest.mark.cases(2)
@pytest.mark.parametrize("job", JOBS)
def test_episodes_whose_frames_format_1_may_have_misplaced_say_so_until_they_are_made_again(job, tmp_path):
    extract(1, "lerobot", tmp_path)
    irregular = {"warnings": ["timestamps that are not frame / fps left out"]}
    for path in (tmp_path / job).rglob("receipts/[0-9a-f]*"):
        path.write_text(json.dumps(json.loads(path.read_text()) | irregular))
    for options, doubted in ((QUICK, [2]), (QUICK, [2]), (OVERWRITE, [])):
        warnings = convert("lerobot", job, tmp_path, run=options).warnings
        assert [count for text, count in warnings.items() if "by position" in text] == doubted


def pack(folder, path):
    """Archives the folder, with no trace of this machine."""
    for state in (*folder.rglob("job.json"), *folder.rglob("manifest.json")):
        state.write_text(state.read_text().replace(str(folder), "/moved"))
    write_archive(folder, path)


def store(version, source):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        WRITERS[source](folder)
        for path in folder.rglob("*"):
            os.utime(path, (1, 1))
        for job in JOBS:
            convert(source, job, folder)
        pack(folder, archive_of(version, source))


if __name__ == "__main__":
    for name in WRITERS:
        if not archive_of(sys.argv[1], name).exists():
            store(sys.argv[1], name)
