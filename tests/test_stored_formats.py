"""What an earlier release stored still opens, and is updated without converting again.

`stored/format_N.tar.gz` holds a raw folder, and a build and the three exports of it, as format N wrote them.
Such a file is never made again. For a new format: python -m tests.test_stored_formats N
"""

import os
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

import robo_datasets as rd
from dummy_data.generate import agilex_episode, write_hdf5
from robo_datasets.jobs.manifest import STATE_FORMAT
from tests.helpers import QUICK, LeRobot, counts, is_red, load
from tests.test_jobs import JOBS, run

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("version", range(1, STATE_FORMAT + 1))
def test_stored_results_open_and_take_a_new_recording(version, tmp_path, out):
    with tarfile.open(STORED / f"format_{version}.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert [len(episode["steps/action"]) for episode in load(tmp_path / "build/agilex_rdt/default/1.0.0")] == [3, 4]
    assert rd.export_tfrecord("agilex_rdt", out, data_dir=tmp_path / "build", run=QUICK).steps == 7
    write_hdf5(tmp_path / "raw/a_new_one.hdf5", agilex_episode(5, 6, (16, 16)))
    for job in JOBS:
        assert counts(run(job, tmp_path / "raw", tmp_path / job)) == (1, 2, 0, 0)
    dataset = LeRobot(tmp_path / "lerobot")
    assert [row["length"] for row in dataset.episodes] == [3, 3, 4]
    assert is_red(dataset.frames("observation.images.cam_high", 2))


def store(version):
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tempfile.TemporaryDirectory() as scratch, tarfile.open(STORED / f"format_{version}.tar.gz", "x:gz") as archive:
        folder = Path(scratch)
        for seed in (0, 1):
            os.utime(write_hdf5(folder / f"raw/episode_{seed}.hdf5", agilex_episode(seed, 6 + seed, (16, 16))), (1, 1))
        for job in JOBS:
            run(job, folder / "raw", folder / job)
        for state in (*folder.rglob("job.json"), *folder.rglob("manifest.json")):
            state.write_text(state.read_text().replace(scratch, "/moved"))
        for name in ("raw", *JOBS):
            archive.add(folder / name, name, filter=anonymous)


if __name__ == "__main__":
    store(sys.argv[1])
