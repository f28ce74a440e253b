"""Diffusion Policy's Push-T buffer, against what zarr reads of it."""

import numpy as np
import pytest
import zarr

import robo_datasets as rd
from tests.support.helpers import QUICK, LeRobot, psnr, real_data

pytestmark = pytest.mark.interop


def test_values_equal_zarrs(out):
    path = real_data() / "zarr_pusht/pusht.zarr.zip"
    assert rd.export_lerobot(path, out, run=QUICK).written == 151
    stored, root = LeRobot(out), zarr.open_group(zarr.storage.ZipStore(path), mode="r")
    ends, state, action = (root[key][:] for key in ("meta/episode_ends", "data/state", "data/action"))
    for number, (episode, start, stop) in enumerate(zip(rd.open_dataset(path), [0, *ends], ends, strict=False)):
        np.testing.assert_array_equal(stored.column("observation.state", number), state[start:stop])
        np.testing.assert_array_equal(stored.column("action", number), action[start:stop])
        if number % 50 == 0:
            np.testing.assert_array_equal(episode["observation/img"], pictures := root["data/img"][start:stop])
            assert psnr(stored.frames("observation.images.img", number), pictures) > 28
