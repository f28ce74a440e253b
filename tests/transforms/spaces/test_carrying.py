"""The way back of a dataset that was made of a converted one."""

import numpy as np
import pytest

import robo_datasets as rd
from tests.support import arms
from tests.support.foreign_lerobot import said
from tests.support.helpers import DUMMY, QUICK
from tests.support.spaces import (
    ACTION,
    ACTION_SPACE,
    ALL_FOUR,
    STATE,
    STATE_SPACE,
    episode,
    export,
    gripper,
    hand,
    joints,
    stored,
    vectors,
    way_back,
)

ALL = slice(None)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    take = episode(*arms.written(arms.run(0, 24), STATE_SPACE, ACTION_SPACE))
    return stored(tmp_path_factory.mktemp("carrying") / "source", [take], STATE_SPACE, ACTION_SPACE)


@pytest.fixture(scope="module")
def result(source):
    """Both vectors have a position, six values of a rotation, and a gripper."""
    return export(source, source.with_name("result"), **ALL_FOUR).folder


def assert_leads_back(out, own_state, command):
    (state, action), (to_dataset, to_robot) = vectors(out), way_back(out)
    assert to_dataset(own_state) == pytest.approx(state, abs=1e-3)
    assert to_robot(action, own_state) == pytest.approx(command, abs=1e-3)


def assert_refuses(summary, cause):
    (state, action), (to_dataset, to_robot) = vectors(summary.folder), way_back(summary.folder)
    assert "robot.py will refuse" in said(summary)
    with pytest.raises(ValueError, match=f"{cause}.*no way leads back.*conversions last"):
        to_robot(action, state)
    with pytest.raises(ValueError, match=cause):
        to_dataset(state)


@pytest.mark.parametrize(
    ("state", "action", "of_state", "of_command", "flags"),
    [
        ("o.state", "a[0:3]", ALL, slice(3), {}),
        ("o.state[0:9]", "a[9] a[0:9]", slice(7), [6, 0, 1, 2, 3, 4, 5], {}),
        ("o.state[9,9]", "inv(a[9]) a[9]", [7, 7], [6, 6], {}),
        ("mul(o.state[0:3], 100) o.state[3:]", "mul(a[0:3], 10) a[3:9] add(mul(a[9], 2), -1)", ALL, ALL, {}),
        ("o.state[0:9]", "a[0:9] binarize(a[9])", slice(7), ALL, {"to_actions": "hand_delta", "to_rotation": "euler"}),
    ],
)
def test_a_profile_of_converted_values_leads_back_to_the_robot(
    source, result, out, state, action, of_state, of_command, flags
):
    summary = export(result, out, profile={"state": state, "action": action}, **flags)
    own_state, command = vectors(source)
    if "binarize" in action:
        command[:, 6] = 1 - 2 * vectors(out)[1][:, -1]
    assert_leads_back(out, own_state[:, of_state], command[:, of_command])
    assert "refuse" not in said(summary)


def test_some_of_the_converted_joints_lead_back(tmp_path):
    space = [joints(3, scale=np.pi / 180), gripper(100)]
    values = np.array([[90, 45, 30, 100], [0, 10, 20, 50]])
    there = export(stored(tmp_path / "source", [episode(values, values)], space, space), tmp_path / "si", to_si=True)
    export(there.folder, tmp_path / "out", profile={"state": "o.state[2,0]", "action": "a[1:]"})
    assert vectors(tmp_path / "out")[0][0] == pytest.approx([np.pi / 6, np.pi / 2])
    assert_leads_back(tmp_path / "out", values[:, [2, 0]], values[:, 1:])


def test_the_constants_of_two_profiles_are_undone_though_no_space_is_known(tmp_path):
    values = np.array([[1.0, 2], [3, 4]])
    source = stored(tmp_path / "source", [episode(values, values)])
    first = export(source, tmp_path / "first", profile={"state": "o.state", "action": "add(mul(a, 2), 1)"})
    export(first.folder, tmp_path / "out", profile={"state": "mul(o.state, 3)", "action": "inv(a[1]) a[0]"})
    assert vectors(tmp_path / "out")[1].tolist() == [[-4, 3], [-8, 7]]
    assert_leads_back(first.folder, values, values)
    assert_leads_back(tmp_path / "out", values, values[:, ::-1])


def test_a_profile_that_takes_nothing_converted_needs_no_way_back(source, tmp_path):
    there = export(source, tmp_path / "there", to_gripper="0_open")
    export(there.folder, tmp_path / "out", profile={"state": "o.state[0:7]", "action": "diff(o.state[0:3])"})
    assert not (tmp_path / "out/trainer").exists()


@pytest.mark.parametrize(
    ("state", "action"),
    [
        ("o.state", "diff(o.state[0:3]) a[9]"),
        ("o.state", "a[0:2]"),
        ("o.state", "add(a[0:3], 1) a[3:]"),
        ("o.state[3:]", "a"),  # the deltas were set against the position
        ("o.state a[0:3]", "a[9]"),
    ],
)
def test_what_cannot_be_undone_is_refused_on_the_robot(result, out, state, action):
    assert_refuses(export(result, out, profile={"state": state, "action": action}), "a profile has made")


def test_a_lost_way_stays_lost_through_further_outputs(result, tmp_path):
    lost = export(result, tmp_path / "lost", profile={"state": "o.state[3:]", "action": "a"})
    summary = export(lost.folder, tmp_path / "out", to_gripper="0_open")
    assert_refuses(summary, "a profile has made")
    assert "converts back" not in said(summary)


def test_converted_values_that_are_said_to_be_something_else_are_refused_on_the_robot(result, out):
    assert_refuses(export(result, out, profile={"action_space": hand("6d_rows", (0, 1))}), "another space")


def test_an_inverted_gripper_leads_back_though_the_kind_of_actions_is_corrected(out):
    export(DUMMY / "droid", out, actions="absolute")
    assert way_back(out)[1]([1, 2, 3, 4, 5, 6, 0.25]).tolist() == [1, 2, 3, 4, 5, 6, 0.75]


@pytest.mark.parametrize("key", [STATE, ACTION])
def test_a_function_that_changes_converted_values_is_refused_on_the_robot(result, out, key):
    def doubled(one):
        return one.replace({key: 2 * one[key]})

    data = rd.open_dataset(result).map(doubled)
    summary = rd.export_lerobot(data, out, inputs=rd.InputOptions(actions="absolute"), run=QUICK)
    assert_refuses(summary, "doubled")


def test_a_function_that_only_chooses_steps_keeps_the_way_back(source, result, out):
    data = rd.open_dataset(result).map(lambda one: one[2:])
    rd.export_lerobot(data, out, inputs=rd.InputOptions(actions="absolute"), run=QUICK)
    assert_leads_back(out, *(vector[2:] for vector in vectors(source)))
