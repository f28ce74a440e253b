"""Each conversion against values that were worked out on paper."""

import numpy as np
import pytest

import robo_datasets as rd
from tests.support.helpers import QUICK
from tests.support.spaces import (
    ACTION,
    HALF_ROOT,
    QUARTER,
    converted,
    episode,
    gripper,
    hand,
    joints,
    position,
    recorded,
    rotation,
)

QUARTER_TURN_ABOUT_Z = {
    "euler": [0, 0, QUARTER],
    "rotvec": [0, 0, QUARTER],
    "xyzw": [0, 0, HALF_ROOT, HALF_ROOT],
    "wxyz": [HALF_ROOT, 0, 0, HALF_ROOT],
    "6d_rows": [0, -1, 0, 1, 0, 0],
    "6d_columns": [0, 1, 0, -1, 0, 0],
}
# A quarter turn about x and then one about the fixed z: x goes to y, y to z, and z to x.
THIRD_OF_A_TURN = {
    "euler": [QUARTER, 0, QUARTER],
    "rotvec": 3 * [2 * np.pi / 3 / np.sqrt(3)],
    "xyzw": 4 * [0.5],
    "wxyz": 4 * [0.5],
    "6d_rows": [0, 0, 1, 1, 0, 0],
    "6d_columns": [0, 1, 0, 0, 0, 1],
}
# The hand is turned a quarter about z, so its own x is the world's y. It is to move along that, and turn about it.
AT = [1, 2, 3, 0, 0, QUARTER, 1]
COMMANDS = {
    "absolute": [1, 2.5, 3, 0.25, 0, QUARTER, 0],
    "delta": [0, 0.5, 0, 0, 0.25, 0, 0],
    "hand_delta": [0.5, 0, 0, 0.25, 0, 0, 0],
}


def near(values):
    return pytest.approx(np.array(values, float, ndmin=2), abs=1e-5)


@pytest.mark.parametrize("known", [QUARTER_TURN_ABOUT_Z, THIRD_OF_A_TURN])
@pytest.mark.parametrize("old", QUARTER_TURN_ABOUT_Z)
@pytest.mark.parametrize("new", QUARTER_TURN_ABOUT_Z)
def test_forms(known, old, new):
    state, action = converted(known[old], known[old], [rotation(old)], [rotation(old)], to_rotation=new)
    assert state == near(known[new]) and action == near(known[new])


@pytest.mark.parametrize("old", COMMANDS)
@pytest.mark.parametrize("new", COMMANDS)
def test_modes(old, new):
    state, action = converted(AT, COMMANDS[old], hand("euler"), hand("euler", mode=old), to_actions=new)
    assert state == near(AT) and action == near(COMMANDS[new])


def test_a_delta_across_pi_is_small():
    _, action = converted([0, 0, 3.1], [0, 0, -3.1], [rotation("euler")], [rotation("euler")], to_actions="delta")
    assert action == near([0, 0, 2 * np.pi - 6.2])


def test_a_quaternion_and_its_negative_are_no_turn_apart():
    spaces = [rotation("xyzw")], [rotation("xyzw")]
    assert converted(4 * [0.5], 4 * [-0.5], *spaces, to_actions="delta")[1] == near([0, 0, 0, 1])


def test_a_difference_of_angles_becomes_the_rotation_to_the_same_pose():
    subtracted = [rotation("euler", mode="delta", subtracted=True)]
    _, action = converted(AT[3:6], [0.25, 0, 0], [rotation("euler")], subtracted, to_actions="delta")
    assert action == near([0, 0.25, 0])


def test_units():
    space = [joints(2, scale=np.pi / 180), position(scale=0.001), rotation("euler", scale=np.pi / 180), gripper(100)]
    values = [90, -180, 1000, 0, 25, 0, 45, 0, 70]
    state, action = converted(values, values, space, space, to_si=True)
    assert state.tolist() == action.tolist()
    assert state == near([QUARTER, -np.pi, 1, 0, 0.025, 0, QUARTER / 2, 0, 70])


def test_a_target_takes_the_states_unit_and_a_delta_keeps_its_own():
    scaled = [position(mode="delta", scale=0.05)]
    assert converted([100, 0, 0], [1, -1, 0], [position(scale=0.001)], scaled, to_actions="absolute")[1] == near(
        [150, -50, 0]
    )
    assert converted([0.1, 0, 0], [150, 0, 0], [position()], [position(scale=0.001)], to_actions="delta")[1] == near(
        [50, 0, 0]
    )


def test_a_velocity_lasts_one_step():
    spaces = [joints(2)], [joints(2, mode="velocity")]
    assert converted([1, 1], [2, -4], *spaces, to_actions="absolute", fps=20)[1] == near([1.1, 0.8])


def test_a_velocity_lasts_twice_as_long_after_a_stride_of_two():
    profile = {"state_space": [joints(2)], "action_space": [joints(2, mode="velocity")]}
    take = rd.Episode.from_arrays({"observation/state": np.ones((4, 2)), ACTION: np.tile([2.0, -4.0], (4, 1))})
    data = rd.from_episodes([take], fps=20).map(rd.Profile(profile)).map(lambda one: one[::2])
    (found,) = data.map(rd.ToActions("absolute"))
    assert found[ACTION] == near(2 * [[1.2, 0.6]])


@pytest.mark.parametrize(("ends", "state", "action"), [("1_open", 0.25, 1), ("0_open", 0.75, 0)])
def test_grippers(ends, state, action):
    found = converted([0.01], [-1], [gripper(0.04, 0)], [gripper(-1, 1)], to_gripper=ends)
    assert found == (near([state]), near([action]))


def test_each_arm_is_set_against_its_own_side():
    state = [joints(1, side="right"), joints(1, side="left")]
    action = [joints(1, side="left"), gripper(side="left"), joints(1, side="right")]
    assert converted([10, 20], [21, 0.5, 12], state, action, to_actions="hand_delta")[1] == near([1, 0.5, 2])


def test_all_four_at_once_and_as_values():
    state_space = [position(scale=0.001), rotation("wxyz"), gripper(80)]
    action_space = [position(scale=0.001), rotation("euler", scale=np.pi / 180), gripper(0, 255)]
    state, action = [0, 0, 500, HALF_ROOT, 0, 0, HALF_ROOT, 20], [0, 100, 500, 0, 0, 180, 255]
    flags = {"to_si": True, "to_actions": "hand_delta", "to_rotation": "6d_rows", "to_gripper": "1_open"}
    found = converted(state, action, state_space, action_space, **flags)
    assert found == (near([0, 0, 0.5, 0, -1, 0, 1, 0, 0, 0.25]), near([0.1, 0, 0, 0, -1, 0, 1, 0, 0, 0]))
    data = recorded([episode(state, action)], state_space, action_space)
    for edit in (rd.ToSI(), rd.ToActions("hand_delta"), rd.ToRotation("6d_rows"), rd.ToGripper("1_open")):
        data = data.map(edit)
    assert next(iter(data))[ACTION].tolist() == found[1].tolist()


@pytest.mark.parametrize(
    ("recipe", "expected"),
    [
        ("mul(a, 0.5)", [1, 2, 4]),
        ("div(a[0:2], 4) a[2]", [0.5, 1, 8]),
        ("add(mul(a, 1, -1, 2), -1.5)", [0.5, -5.5, 14.5]),
        ("mul(a,1e-3)", [0.002, 0.004, 0.008]),
    ],
)
def test_recipes_with_constants(recipe, expected):
    (found,) = recorded([episode([0], [2, 4, 8])]).map(rd.Profile({"state": "o.state", "action": recipe}))
    assert found[ACTION] == near(expected)


@pytest.mark.parametrize(
    ("recipe", "words"),
    [
        ("mul(a)", "needs a term, and then one number"),
        ("mul(2, a)", "needs a term, and then one number"),
        ("div(a, 0)", "has a 0"),
        ("add(a, 1, 2)", "has 2 numbers for 3 dimensions"),
        ("sub(a, 1)", r"add\(a, -0.5\)"),
    ],
)
def test_faulty_constants(recipe, words, out):
    with pytest.raises(rd.ConversionError, match=words):
        rd.export_lerobot(recorded([episode([0], [2, 4, 8])]).map(rd.Profile({"action": recipe})), out, run=QUICK)
