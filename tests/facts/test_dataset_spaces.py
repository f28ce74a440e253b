"""What LeRobot's datasets and those of Open X-Embodiment state of their spaces."""

import csv
from pathlib import Path

import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import write_rlds
from robo_datasets.core.recipe import meanings, parse_recipe
from robo_datasets.core.space import gripper, is_relative, joints, parse_space, space_to_json, width_of
from robo_datasets.transforms.profiles.shipped import open_x_table
from robo_datasets.transforms.spaces.open_x import SPACES
from tests.support.foreign_lerobot import Foreign
from tests.support.helpers import QUICK, LeRobot
from tests.support.stated_spaces import ROTVEC, both, spaces

FIELDS = Path(__file__).parents[1] / "transforms/open_x_fields.csv"
ROWS = {row["name"]: row for row in csv.DictReader(FIELDS.read_text().splitlines())}
MOTORS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
SO_ARM = (joints(5, scale=None), gripper())


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ([f"{motor}.pos" for motor in MOTORS], SO_ARM),
        ([f"{side}_{motor}.pos" for side in ("left", "right") for motor in MOTORS], both(*SO_ARM)),
        (["ee.x", "ee.y", "ee.z", "ee.wx", "ee.wy", "ee.wz", "ee.gripper_pos"], (*ROTVEC, gripper())),
        ([f"j{place}" for place in range(6)], None),
    ],
)
def test_lerobot_goes_by_its_recorders_names_and_not_by_the_robot(names, expected, tmp_path):
    source = Foreign()
    source.info = {"robot_type": "so101_follower"}
    source.add("action", {"dtype": "float32", "shape": [len(names)], "names": names}, lambda i: [i / 2] * len(names))
    assert spaces(source.write(tmp_path / "source")) == (None, expected)


@pytest.mark.parametrize("name", SPACES)
def test_a_row_has_the_widths_of_its_spaces(name):
    for space in SPACES[name].values():
        assert parse_space(space_to_json(space)) == space
    for field, width in (one.rstrip("?").split(":") for one in ROWS[name]["fields"].split()):
        for key in SPACES[name].keys() & set(meanings(parse_recipe(field)[0].name)):
            assert width_of(SPACES[name][key]) == (int(width) if width.isdigit() else 1)
            if key.startswith("action") and "relative_actions" in (row := open_x_table()[name]):
                assert is_relative(SPACES[name][key]) in (None, row["relative_actions"])


def test_a_rotation_vector_is_not_named_as_euler_angles(tmp_path, out):
    steps = {"observation": {"state": np.ones((5, 8), np.float32)}, "action": np.ones((5, 7), np.float32)}
    episode = {"steps": steps | {"language_instruction": ["task"] * 5}}
    source = write_rlds(tmp_path / "1.0.0", "libero_10_no_noops", {"train": [[episode]]})
    rd.export_lerobot(source, out, run=QUICK)
    for key in ("observation.state", "action"):
        assert LeRobot(out).features[key]["names"][3:6] == ["rx", "ry", "rz"]
    assert not rd.verify(out, against=source).problems
