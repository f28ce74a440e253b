"""Edited and merged datasets, as lerobot gives them to a policy."""

import json

import numpy as np
import pytest

import robo_datasets as rd
from tests.support.foreign_lerobot import STATE, TOP, VERSIONS, Foreign, convert, steps_shown
from tests.support.helpers import record, run_lerobot

pytestmark = pytest.mark.interop


@pytest.mark.parametrize("version", VERSIONS)
def test_each_edit_and_a_merge_of_two_formats(version, lerobot_pythons, tmp_path):
    foreign = Foreign().add("force", {"dtype": "float32", "shape": [1]}, np.float32)
    theirs = foreign.add("action", None, lambda i: [np.float32(i % 2), np.float32(0)]).write(tmp_path / "theirs")
    (tmp_path / "profile.json").write_text(json.dumps({"action": "sub(next(o.state[y]), o.state[x])"}))
    (tmp_path / "tasks.json").write_text(json.dumps({"texts": {"pear": "apple"}}))
    # The steps of the first episode that each leaves.
    edits = {
        "trim": ({"trim": "both", "motion_threshold": 1.5}, [1, 2, 3, 4]),
        "noops": ({"drop_noops": True, "actions": "relative"}, [1, 3, 5]),
        "resample": ({"resample": 4, "actions": "absolute"}, [0, 2, 5]),
        "profile": ({"profile": str(tmp_path / "profile.json")}, [0, 1, 2, 3, 4]),
        "names": ({"rename": "force=load", "tasks": str(tmp_path / "tasks.json")}, [0, 1, 2, 3, 4, 5]),
        "crop": ({"resize": "32x32", "fit": "crop", "drop_fields": "force"}, [0, 1, 2, 3, 4, 5]),
        "quota": ({"task": "fruit", "max_per_task": 1}, [0, 1, 2, 3, 4, 5]),
    }
    for name, (inputs, _) in edits.items():
        convert(theirs, tmp_path / name, version, inputs=inputs)
    two_joints = rd.Profile({"state": "o.qpos[0:2]", "action": "a[0:2]", "cameras": {"top": "cam_high"}})
    ours = rd.open_dataset(record(tmp_path / "ours", 4)).map(two_joints)
    convert(rd.merge(ours, theirs), tmp_path / "merged", version, inputs={"resample": 10, "drop_fields": "force"})

    run_lerobot(lerobot_pythons[version], "lerobot_reader.py", *(tmp_path / name for name in (*edits, "merged")))
    read = {name: np.load(tmp_path / f"{name}.npz") for name in (*edits, "merged")}
    for name, (_, steps) in edits.items():
        first = read[name]["episode_index"] == 0
        assert read[name][STATE][first, 0].tolist() == steps_shown(255 * read[name][TOP][first]) == steps, name
    assert read["resample"]["timestamp"][:4].tolist() == [0, 0.25, 0.5, 0]
    assert set(read["profile"]["action"].ravel()) == {1}
    assert read["names"]["task"][::6].tolist() == ["apple", "plum", "fig"] and read["names"]["load"][7] == 7
    assert read["crop"][TOP].shape == (18, 3, 32, 32) and "force" not in read["crop"]
    assert read["quota"]["task"].tolist() == ["fruit"] * 6
    merged = read["merged"]
    assert merged["task"][[0, 3, 9]].tolist() == ["Roll ball 4 to the right.", "pear", "plum"]
    assert merged[STATE][3:, 0].tolist() == steps_shown(255 * merged[TOP][3:]) == list(range(18))
