"""Public files of ManiSkill, RoboNet and D4RL, against what h5py and PyAV read of them."""

import io
import json

import av
import h5py
import numpy as np
import pytest

import robo_datasets as rd
from tests.support.helpers import QUICK, LeRobot, command, psnr, real_data

pytestmark = pytest.mark.interop


def test_maniskill_needs_no_profile(out):
    folder = real_data() / "maniskill/data"
    assert not rd.export_lerobot(folder, out, run=QUICK).failed
    stored = LeRobot(out)
    assert (stored.info["fps"], stored.info["robot_type"], stored.tasks) == (20, "panda", ["PickCube-v1"])
    with h5py.File(folder / "trajectory.h5") as file:
        assert len(stored.episodes) == len(file)
        for number, episode in enumerate(file.values()):
            np.testing.assert_array_equal(stored.column("observation.state", number), episode["obs"][:-1])
            np.testing.assert_array_equal(stored.column("action", number), episode["actions"])
    assert rd.verify(out, against=folder, read_all=True, quiet=True).problems == []


def test_robonet_with_the_profile_that_inspect_writes(out, tmp_path):
    folder, profile = real_data() / "robonet/data", tmp_path / "profile.json"
    command("inspect", folder, "--save-profile", profile)
    assert not rd.export_lerobot(folder, out, inputs=rd.InputOptions(profile=str(profile), fps=5), run=QUICK).failed
    stored, cameras = LeRobot(out), json.loads(profile.read_text())["cameras"]
    assert len(cameras) == 5
    with h5py.File(next(folder.glob("*.hdf5"))) as file:
        np.testing.assert_array_equal(stored.column("observation.state"), np.float32(file["env/state"][:-1]))
        np.testing.assert_array_equal(stored.column("action"), np.float32(file["policy/actions"]))
        for name, key in cameras.items():
            with av.open(io.BytesIO(file[key][()].tobytes())) as video:
                frames = np.array([frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)])
            assert psnr(stored.frames(f"observation.images.{name}", 0), frames[:-1]) > 32
    assert rd.verify(out, against=folder, read_all=True, quiet=True).problems == []


def test_d4rl_is_cut_by_the_profile_that_inspect_writes(out, tmp_path):
    folder, profile = real_data() / "d4rl/data", tmp_path / "profile.json"
    command("inspect", folder, "--save-profile", profile)
    summary = rd.export_lerobot(folder, out, inputs=rd.InputOptions(profile=str(profile), fps=100), run=QUICK)
    assert summary.written == 2
    with h5py.File(folder / "door-human-v1.hdf5") as file:
        for number, steps in enumerate((slice(300), slice(300, 600))):
            np.testing.assert_array_equal(LeRobot(out).column("observation.state", number), file["observations"][steps])
            np.testing.assert_array_equal(LeRobot(out).column("action", number), file["actions"][steps])
    assert rd.verify(out, against=folder, read_all=True, quiet=True).problems == []
