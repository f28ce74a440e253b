"""Long cameras of padded JPEGs, which are read from the file directly where they lie in one run."""

from contextlib import closing

import h5py
import numpy as np
import pytest

from dummy_data.generate import film, jpeg
from robo_datasets.io import hdf5, hdf5_frames

JPEGS = [jpeg(frame) for frame in film(0, 0, 9, (48, 64))]
WIDTH = 400_000  # so that a block holds two rows


@pytest.mark.parametrize("steps", [slice(None), slice(1, 8), slice(1, None, 3)])
@pytest.mark.parametrize(
    ("of_file", "of_dataset"),
    [({}, {}), ({"userblock_size": 512}, {}), ({}, {"chunks": (2, WIDTH)}), ({}, {"compression": "lzf"})],
)
def test_each_row_gives_its_own_jpeg_before_and_after_the_file_is_closed(of_file, of_dataset, steps, tmp_path):
    rows = np.array([np.frombuffer(one.ljust(WIDTH, b"\0"), np.uint8) for one in JPEGS])
    with h5py.File(tmp_path / "rows.hdf5", "w", **of_file) as file:
        file.create_dataset("top", data=rows, **of_dataset)
    with closing(hdf5.OpenFile(tmp_path / "rows.hdf5")) as opened:
        frames = hdf5_frames.read_camera(opened, "top", opened.file["top"], is_depth=False)[steps].stored()
        first = next(frames)
    assert [bytes(one) for one in (first, *frames)] == JPEGS[steps]
