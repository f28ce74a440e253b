"""robomimic's own files, against what h5py reads of them."""

import h5py
import numpy as np
import pytest

import robo_datasets as rd
from tests.support.helpers import QUICK, LeRobot, load, psnr, real_data

pytestmark = pytest.mark.interop
EVERY_SPLIT = rd.InputOptions(split="all")
STATE = ("robot0_eef_pos", "robot0_eef_quat", "robot0_gripper_qpos")


@pytest.mark.parametrize(
    ("name", "splits"),
    [("lift_image", {"train": 1}), ("lift_low_dim", {"train": 1, "val": 1}), ("can_low_dim", {"train": 2})],
)
def test_values_equal_h5pys(name, splits, out, tmp_path):
    path = real_data() / f"robomimic/data/{name}.hdf5"
    built = rd.build(path, data_dir=tmp_path, options=rd.BuildOptions(name="mine"), run=QUICK)
    rd.export_lerobot(path, out, inputs=EVERY_SPLIT, run=QUICK)
    episodes = {
        one["episode_metadata/file_path"].decode(): one for split in splits for one in load(built.folder, split)
    }
    stored = LeRobot(out)
    assert built.splits == splits and len(stored.episodes) == len(episodes)
    with h5py.File(path) as file:
        for number, row in enumerate(stored.episodes):
            demo, episode = file["data"][row["source_path"].partition("/")[2]], episodes[row["source_path"]]
            state = np.float32(np.hstack([demo["obs"][key] for key in STATE]))
            for key, values in (("observation.state", state), ("action", np.float32(demo["actions"]))):
                np.testing.assert_array_equal(stored.column(key, number), values)
                np.testing.assert_array_equal(episode["steps/" + key.replace(".", "/")], values)
            np.testing.assert_array_equal(episode["steps/reward"], demo["rewards"])
            for camera in (key for key in demo["obs"] if key.endswith("_image")):
                np.testing.assert_array_equal(episode[f"steps/observation/{camera}"], demo["obs"][camera])
                assert psnr(stored.frames(f"observation.images.{camera}", number), demo["obs"][camera]) > 28
    for folder in (built.folder, out):
        assert rd.verify(folder, against=path, read_all=True, quiet=True).problems == []
