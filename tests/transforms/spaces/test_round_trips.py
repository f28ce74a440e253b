"""Any conversion can be undone, by the edits and by `trainer/robot.py`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from robo_datasets.core.space import FORMS, parse_space
from robo_datasets.core.way_back import Change, WayBack
from robo_datasets.transforms.spaces.converting import Vector, converted, rotations_of
from robo_datasets.transforms.spaces.robot_file import robot_file
from tests.support.arms import FPS, Run, written
from tests.support.spaces import gripper, position, rotation

pytestmark = pytest.mark.filterwarnings("ignore:Gimbal lock")
_EDGES = [0, np.pi, -np.pi, np.pi - 1e-6, 1e-6 - np.pi, np.pi / 2, -np.pi / 2, 1e-9]
angles = st.sampled_from(_EDGES) | st.floats(-np.pi, np.pi)
triples = st.tuples(angles, angles, angles)
turns = st.builds(lambda one: Rotation.from_euler("xyz", [one]), triples) | st.builds(
    lambda axis, angle: Rotation.from_rotvec([np.array(axis) / np.linalg.norm(axis) * angle]),
    st.tuples(*3 * [st.integers(-2, 2)]).filter(any),
    angles,
)
places = st.builds(lambda one: np.array([one]), st.tuples(*3 * [st.floats(-2, 2)]))
openings = st.builds(lambda one: np.array([one]), st.floats(0, 1))
steps = st.builds(Run, places, turns, openings, places, turns, openings)
signs = st.sampled_from([1, -1])


@st.composite
def hands(draw, modes=("absolute",)):
    mode, form = draw(st.sampled_from(modes)), draw(st.sampled_from(list(FORMS)))
    unit = {"scale": draw(st.sampled_from([1, np.pi / 180, 0.5]))} if len(FORMS[form]) == 3 else {}
    return [
        position(mode=mode, scale=draw(st.sampled_from([1, 0.001, 0.05]))),
        rotation(form, mode=mode, **unit),
        gripper(*draw(st.sampled_from([(1, 0), (0, 1), (-1, 1), (0.04, 0), (3000, 2048)]))),
    ]


actions = hands(("absolute", "delta", "hand_delta"))


def with_sign(space, values, sign):
    """A quaternion and its negative are one rotation."""
    if len(FORMS[space[1]["form"]]) == 4:
        values[:, 3:7] *= sign
    return values


def assert_same(space, found, expected):
    """As motions, since one rotation has many numbers. The expected values are in float32."""
    position, turn, hold = parse_space(space)
    assert np.abs(found[:, :3] - expected[:, :3]).max() * position.scale < 1e-5
    assert (rotations_of(turn, found[:, 3:-1]) * rotations_of(turn, expected[:, 3:-1]).inv()).magnitude() < 1e-5
    assert abs(found[0, -1] - expected[0, -1]) < 1e-5 * abs(hold.open - hold.closed)


@settings(max_examples=200)
@given(steps, hands(), actions, hands(), actions, signs, signs)
def test_there_and_back(step, state_space, action_space, new_state_space, new_action_space, sign, other_sign):
    state, action = (one.astype(np.float64) for one in written(step, state_space, action_space))
    state, action = with_sign(state_space, state, sign), with_sign(action_space, action, other_sign)
    expected_state, expected_action = written(step, new_state_space, new_action_space)
    spaces = list(map(parse_space, (state_space, action_space, new_state_space, new_action_space)))

    measured = Vector(spaces[0], state)
    new_state, new_action = converted(measured, spaces[2]), converted(Vector(spaces[1], action), spaces[3], measured)
    assert_same(new_state_space, new_state, expected_state)
    assert_same(new_action_space, new_action, expected_action)
    again = converted(Vector(spaces[3], new_action), spaces[1], Vector(spaces[2], new_state))
    assert_same(action_space, again, action)

    robot = {}
    exec(robot_file({"": WayBack(Change(spaces[0], spaces[2]), Change(spaces[1], spaces[3]), FPS)}), robot)
    assert_same(new_state_space, robot["to_dataset"](state), expected_state)
    assert_same(action_space, robot["to_robot"](expected_action, state), action)
    assert robot["to_robot"](expected_action[0], state[0]).shape == action[0].shape


@given(turns, st.sampled_from(["xyzw", "wxyz"]), st.sampled_from(["euler", "rotvec", "6d_rows", "6d_columns"]))
def test_a_quaternion_and_its_negative_give_the_same_values(turn, old, new):
    values = np.roll(turn.as_quat(), int(old == "wxyz"), axis=1)
    space, target = parse_space([rotation(old)]), parse_space([rotation(new)])
    found, of_negative = (converted(Vector(space, one), target) for one in (values, -values))
    is_half_turn = np.isclose(np.abs(found), np.pi) | np.isclose(turn.magnitude(), np.pi)  # where either sign is right
    assert np.allclose(np.where(is_half_turn, np.abs(found) - np.abs(of_negative), found - of_negative), 0, atol=1e-7)
