"""Inputs whose known spaces differ are not merged as they are."""

import re

import numpy as np
import pytest

import robo_datasets as rd
from tests.support import arms
from tests.support.helpers import QUICK
from tests.support.spaces import episode, facts_of, gripper, hand, joints, position, rotation, stored, vectors, way_back
from tests.support.trainers import convert

USUAL = hand("euler"), hand("euler", mode="delta")
SCALED = [position(mode="delta", scale=0.05), rotation("euler", mode="delta", scale=0.5), gripper()]
CHOICES = {"to_si": True, "to_actions": "delta", "to_rotation": "euler", "to_gripper": "1_open"}


def inputs(folder, state_space, action_space):
    """One motion, as two robots would record it."""
    return [
        stored(folder / name, [episode(*arms.written(arms.run(0, 24), *spaces), task=name)], *spaces)
        for name, spaces in (("one", USUAL), ("other", (state_space, action_space)))
    ]


def merged(folders, out, **flags):
    return rd.export_lerobot(rd.merge(*folders, inputs=rd.InputOptions(**flags)), out, run=QUICK)


@pytest.mark.cases(2)
@pytest.mark.parametrize(
    ("state_space", "action_space", "edits"),
    [
        (USUAL[0], hand("euler", (-1, 1), mode="delta"), {"to_gripper"}),
        (USUAL[0], SCALED, {"to_si"}),
        (USUAL[0], hand("euler", mode="hand_delta"), {"to_actions"}),
        (USUAL[0], hand("euler"), {"to_actions"}),
        (USUAL[0], hand("rotvec", mode="delta"), {"to_rotation"}),
        (hand("wxyz", (0.04, 0)), hand("6d_rows", (0, 1)), {"to_actions", "to_rotation", "to_gripper"}),
    ],
)
def test_the_edits_that_a_refusal_names_make_them_one(state_space, action_space, edits, out, tmp_path):
    folders = inputs(tmp_path, state_space, action_space)
    with pytest.raises(rd.ConversionError, match="cannot be merged") as refusal:
        merged(folders, out)
    assert {name.replace("-", "_") for name in re.findall(r"--(to-\w+)", str(refusal.value))} == edits
    assert not out.exists()

    merged(folders, out, **{name: CHOICES[name] for name in edits})
    assert np.hstack(vectors(out, 1)) == pytest.approx(np.hstack(vectors(out, 0)), abs=1e-5)
    assert facts_of(out)["action_space"]["value"] == USUAL[1]
    to_robot = way_back(out)[1]
    for number, folder in enumerate(folders):
        own_state, command = vectors(folder)
        assert to_robot(vectors(out, number)[1], own_state, robot=folder.name) == pytest.approx(command, abs=1e-4)
    with pytest.raises(ValueError, match=r"pass robot= with one of \['one', 'other'\]"):
        to_robot(command, own_state)


def test_joints_are_not_merged_with_a_pose(out, tmp_path):
    folders = inputs(tmp_path, USUAL[0], [joints(3, mode="delta"), joints(3, mode="delta"), gripper()])
    with pytest.raises(rd.ConversionError, match=r"The layout differs.*--profile"):
        merged(folders, out)


def test_a_space_that_one_input_lacks_is_unknown_of_all(out, tmp_path):
    known = inputs(tmp_path, *USUAL)[0]
    merged([known, stored(tmp_path / "bare", [episode(*arms.written(arms.run(1, 24), *USUAL))])], out)
    assert facts_of(out)["action_space"]["value"] is None


def test_a_trainer_gets_its_own_direction_after_a_merge(out, tmp_path):
    folders = inputs(tmp_path, USUAL[0], hand("euler", (-1, 1), mode="delta"))
    convert("openpi", rd.merge(*folders, inputs=rd.InputOptions(to_gripper="1_open")), out)
    assert vectors(out, 1)[1][:, 6].tolist() == (1 - arms.run(0, 24).target_opening).tolist()
    own_state, command = vectors(folders[1])
    assert way_back(out)[1](vectors(out, 1)[1], own_state, "other") == pytest.approx(command)
