"""An HDF5 export of an earlier release still opens, and is updated without converting again.

`stored/hdf5_N.tar.gz` holds a raw AgileX folder and an export in each layout, as index format N wrote them. Such a file
is never made again. For a new format: python -m tests.contract.test_stored_hdf5
"""

import os
import tarfile
import tempfile
from pathlib import Path
from typing import get_args

import pytest

import robo_datasets as rd
from robo_datasets.exporter.hdf5.index import INDEX_FORMAT
from robo_datasets.options import Hdf5Layout
from tests.contract.test_stored_formats import STORED, TINY, pack
from tests.support.hdf5_exports import export
from tests.support.helpers import counts, is_red, record
from tests.support.trainers import problems

LAYOUTS = get_args(Hdf5Layout)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("version", range(1, INDEX_FORMAT + 1))
def test_it_opens_and_takes_a_new_recording(version, layout, tmp_path):
    with tarfile.open(STORED / f"hdf5_{version}.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    stored = list(rd.open_dataset(tmp_path / layout))
    assert [len(one) for one in stored] == [3, 4] and is_red(stored[0]["observation/cam_high"])
    summary = export(record(tmp_path / "raw", 2, size=TINY), tmp_path / layout)
    assert (counts(summary), problems(summary, tmp_path / "raw")) == ((1, 2, 0, 0), [])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for path in record(Path(scratch, "raw"), 0, 1, size=TINY).iterdir():
            os.utime(path, (1, 1))
        for name in LAYOUTS:
            export(Path(scratch, "raw"), Path(scratch, name), layout=name)
        pack(Path(scratch), STORED / f"hdf5_{INDEX_FORMAT}.tar.gz")
