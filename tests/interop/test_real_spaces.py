"""The grippers of real robomimic and Bridge recordings, which open at opposite ends."""

import h5py
import numpy as np
import pytest

import robo_datasets as rd
from tests.support.helpers import load
from tests.support.spaces import export, vectors, way_back
from tests.support.trainers import convert, problems

pytestmark = pytest.mark.interop
LIKE_BRIDGE = {
    "state": "s.obs.robot0_eef_pos euler(s.obs.robot0_eef_quat) zeros(1) s.obs.robot0_gripper_qpos[0]",
    "action": "s.actions",
    "cameras": {"image_0": "agentview_image"},
    "fps": 5,
}


@pytest.fixture(scope="module")
def lift(real):
    """The file, and its commands, in which 1 closes the gripper."""
    path = real / "robomimic/data/lift_image.hdf5"
    with h5py.File(path) as file:
        (demo,) = file["data"].values()
        return path, demo["actions"][:]


def test_robomimic_opens_at_1_for_openvla(lift, out):
    path, commands = lift
    summary = convert("openvla", path, out, inputs={"task": "Lift the cube"})
    action = load(summary.folder)[0]["steps/action"]
    assert action[:, 6].tolist() == (commands[:, 6] < 0).tolist()
    assert way_back(summary.folder)[1](action) == pytest.approx(commands, abs=1e-6)
    assert problems(summary, path) == []


def test_robomimic_joins_bridge_only_in_one_space(real, lift, out, tmp_path):
    path, commands = lift
    simulated = export(
        rd.open_dataset(path).map(rd.Profile(LIKE_BRIDGE)), tmp_path / "lift", resize="64x64", task="Lift"
    )
    inputs, unused = (real / "bridge_rlds/bridge_dataset/1.0.0", simulated.folder), "image_1,image_2,image_3"
    with pytest.raises(rd.ConversionError, match=r"(?s)--to-si.*--to-rotation euler.*--to-gripper 1_open"):
        export(rd.merge(*inputs), out, drop_fields=unused)
    edits = {"to_si": True, "to_rotation": "euler", "to_gripper": "1_open"}
    export(rd.merge(*inputs), out, drop_fields=unused, **edits)
    action = vectors(out, 25)[1]
    assert action[:, :3] == pytest.approx(0.05 * commands[:, :3], abs=1e-7)
    assert action[:, 6].tolist() == (commands[:, 6] < 0).tolist() and np.ptp(vectors(out)[1][:, 6]) == 1
    assert way_back(out)[1](action, robot="lift") == pytest.approx(commands, abs=1e-5)
