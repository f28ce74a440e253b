"""The checks stay quiet on sound recordings that others made."""

import pytest

import robo_datasets as rd
from tests.support.helpers import QUICK, real_data

pytestmark = pytest.mark.interop


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("zarr_pusht/pusht.zarr.zip", ["too short"] * 2),  # of 151: a third of the usual length
        ("bridge_rlds/bridge_dataset/1.0.0", []),
        ("lerobot_gr00t/data", []),
        ("lerobot_internvla/data", []),
        ("lerobot_cr5/data", ["jump"]),  # its first state is a stale one
        ("lerobot_so101/data", ["too short"] * 2),  # 90 and 162 steps, among episodes of about 380
    ],
)
def test_only_true_oddities_are_told(name, expected):
    path = real_data() / name
    report = rd.inspect(path, read_all=True, inputs=rd.InputOptions(split="train"), run=QUICK)
    assert [one.message.split(":")[0].split(" at ")[0] for one in report.problems if one.episode] == expected
