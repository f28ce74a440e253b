"""The check of the declared spaces, on recordings that others made."""

import json

import pytest

import robo_datasets as rd
from tests.report.test_claims import DEGREE, amended, gripper, position, rotation
from tests.support.helpers import QUICK, real_data

pytestmark = pytest.mark.interop
ROBOMIMIC = {
    "action_space": [position("delta", scale=0.05), rotation("rotvec", "delta", scale=0.5), gripper(-1, 1)],
}
BRIDGE = {
    "state": "o.state",
    "action": "s.action",
    "state_space": [position(), rotation("euler"), gripper(1, 0)],
    "action_space": [position("delta"), rotation("euler", "delta"), gripper(1, 0)],
}


@pytest.mark.parametrize(
    ("name", "true"),
    [
        ("robomimic/data/lift_low_dim.hdf5", ROBOMIMIC),
        ("robomimic/data/can_low_dim.hdf5", ROBOMIMIC),  # of a policy that has learnt little
        ("bridge_rlds/bridge_dataset/1.0.0", BRIDGE),
    ],
)
def test_only_a_wrong_declaration_is_told(name, true, tmp_path):
    path, profile = real_data() / name, tmp_path / "profile.json"

    def faults(place, **values):
        profile.write_text(json.dumps(true | {"action_space": amended(true["action_space"], place, **values)}))
        report = rd.inspect(path, inputs=rd.InputOptions(profile=str(profile)), run=QUICK)
        return [one.message.split(":")[0] for one in report.problems if one.message.startswith("wrong")]

    _, turn, ends = true["action_space"]
    assert faults(0) == []
    assert faults(0, mode="hand_delta") == ["wrong frame"]
    assert faults(1, scale=turn.get("scale", 1) * DEGREE) == ["wrong scale"]
    assert faults(2, open=ends["closed"], closed=ends["open"]) == ["wrong gripper direction"]
