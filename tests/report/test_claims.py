"""The check of the declared spaces, on the arrays of a simulated arm."""

import math
from functools import cache

import numpy as np
import pytest

from robo_datasets.core.space import parse_space
from robo_datasets.report.checks.claims.steps import Stretch
from robo_datasets.report.checks.claims.verdict import judge_claims
from robo_datasets.transforms.spaces.converting import Vector
from tests.support import arms

pytestmark = pytest.mark.filterwarnings("error")
DEGREE = math.pi / 180
EXACT, REAL = {}, {"gain": 0.2, "delay": 1, "noise": 0.4}
FOLLOWING = {"gain": 0.5, "delay": 1, "noise": 0.2}
run = cache(arms.run)


def position(mode="absolute", **more):
    return {"kind": "position", "mode": mode, **more}


def rotation(form, mode="absolute", **more):
    return {"kind": "rotation", "form": form, "mode": mode, **more}


def joints(mode="absolute", **more):
    return {"kind": "joints", "size": 3, "mode": mode, **more}


def gripper(opened, closed, **more):
    return {"kind": "gripper", "open": opened, "closed": closed, **more}


POSE = [position(), rotation("xyzw")]
DELTAS = [position("delta"), rotation("rotvec", "delta")]
HAND_DELTAS = [position("hand_delta"), rotation("rotvec", "hand_delta")]
FINGERS = [gripper(0.04, 0), gripper(-0.04, 0)]


def episodes(state, action, count=5, **how):
    return [arms.written(run(seed, **how), state, action) for seed in range(count)]


def told(recorded, state, action, fps=arms.FPS):
    spaces = [parse_space(one) if one else () for one in (state, action)]
    stretches = [Stretch(("state", "action"), *map(Vector, spaces, map(np.float64, one))) for one in recorded]
    return [f"{one.field}: {one.message}" for one in judge_claims(stretches, fps)]


def amended(space, place, **values):
    return [part | values if index == place else part for index, part in enumerate(space)]


@pytest.mark.grid
@pytest.mark.parametrize("how", [EXACT, REAL, FOLLOWING, {"gain": 0.2}, REAL | {"turn": 0.01, "start": (0, 0, 0)}])
@pytest.mark.parametrize("mode", ["absolute", "delta", "hand_delta", "velocity"])
@pytest.mark.parametrize(("of_state", "of_action"), [("xyzw", "rotvec"), ("euler", "euler"), ("6d_rows", "wxyz")])
def test_a_true_claim_raises_no_alarm(how, mode, of_state, of_action):
    turning = "delta" if (mode, of_action) == ("velocity", "wxyz") else mode
    state = [position(scale=0.001), rotation(of_state), joints(scale=DEGREE), *FINGERS]
    action = [position(mode, scale=0.05), rotation(of_action, turning), joints(mode.removeprefix("hand_"))]
    action += [gripper(-1, 1)]
    assert told(episodes(state, action, **how), state, action) == []


@pytest.mark.cases(4)
@pytest.mark.parametrize("how", [EXACT, FOLLOWING])
@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize("true", ["absolute", "delta", "hand_delta"])
def test_a_wrong_frame_is_told_with_the_right_one(how, place, true):
    action = [position(true), rotation("rotvec", true)]
    for declared in {"absolute", "delta", "hand_delta"} - {true}:
        (found,) = told(episodes(POSE, action, **how), POSE, amended(action, place, mode=declared))
        assert found.startswith("action: wrong frame: as declared")
        assert f'% with "mode": "{true}" in component {place + 1} of action_space' in found


def test_differences_of_euler_angles_are_told_from_rotations():
    state, action = [rotation("euler")], [rotation("euler", "delta", subtracted=True)]
    assert told(episodes(state, action), state, action) == []
    (found,) = told(episodes(state, action), state, [rotation("euler", "delta")])
    assert '100% with "subtracted": true in component 1 of action_space' in found


@pytest.mark.cases(13)
@pytest.mark.parametrize("how", [EXACT, FOLLOWING])
@pytest.mark.parametrize("mode", ["absolute", "delta", "velocity"])
@pytest.mark.parametrize("wrong", ["state", "action"])
@pytest.mark.parametrize(
    ("part", "unit", "text"),
    [(position(), 0.001, "0.001"), (joints(), DEGREE, "0.0174533"), (rotation("euler"), DEGREE, "0.0174533")],
)
def test_a_unit_that_is_left_out_is_told(how, mode, wrong, part, unit, text):
    spaces = {"state": [part], "action": [part | {"mode": mode}]}
    true = spaces | {wrong: amended(spaces[wrong], 0, scale=unit)}
    (found,) = told(episodes(**true, **how), **spaces)
    assert found.startswith(f"{wrong}: wrong scale") and f'"scale": {text} in component 1 of {wrong}_space' in found


@pytest.mark.parametrize("factor", [10, 20, 0.1, 0.05])
@pytest.mark.parametrize("mode", ["absolute", "delta", "velocity"])
def test_an_exact_fit_tells_a_smaller_factor(factor, mode):
    (found,) = told(episodes(POSE, [position(mode, scale=factor)]), POSE, [position(mode)])
    assert f'1 times with "scale": {factor} in component 1 of action_space' in found


def test_a_controllers_scale_that_is_left_out_is_told_as_the_least_that_it_can_be():
    (found,) = told(episodes(POSE, [position("delta", scale=0.05)], **REAL), POSE, [position("delta")])
    assert '"scale": 0.01 in component 1 of action_space. A controller that follows only a part' in found


def test_a_velocity_is_told_from_a_delta():
    (found,) = told(episodes([joints()], [joints("velocity")]), [joints()], [joints("delta")])
    assert found.endswith('and about as far with "mode": "velocity"')


def test_a_small_gain_is_no_fault_at_a_high_rate_or_behind_a_distant_target():
    assert told(episodes(POSE, DELTAS, gain=0.02, noise=0.4), POSE, DELTAS, fps=200) == []
    places = [run(seed, steps=120).place for seed in range(5)]
    assert told([(one[:-12], one[12:] - one[:-12]) for one in places], POSE[:1], DELTAS[:1], fps=50) == []


def test_a_wrong_frame_and_a_wrong_scale_are_both_told():
    frame, scale = told(episodes(POSE, [position("hand_delta", scale=0.001)]), POSE, [position("delta")])
    assert '"mode": "hand_delta"' in frame and "wrong scale: even then" in scale and '"scale": 0.001' in scale


@pytest.mark.cases(6)
@pytest.mark.parametrize("how", [EXACT, REAL])
@pytest.mark.parametrize("action", [DELTAS, HAND_DELTAS])
@pytest.mark.parametrize(
    ("true", "declared", "fault"),
    [
        ("xyzw", "wxyz", "quaternion order"),
        ("wxyz", "xyzw", "quaternion order"),
        ("6d_rows", "6d_columns", "rotation form"),
        ("euler", "rotvec", "rotation form"),
    ],
)
def test_the_states_form_is_told_once(how, action, true, declared, fault):
    (found,) = told(episodes([position(), rotation(true)], action, **how), [position(), rotation(declared)], action)
    assert found.startswith(f"state: wrong {fault}") and f'"form": "{true}" in component 2 of state_space' in found


@pytest.mark.parametrize("mode", ["absolute", "delta", "hand_delta"])
def test_the_actions_quaternion_order_is_told(mode):
    (found,) = told(episodes(POSE, [rotation("wxyz", mode)], **FOLLOWING), POSE, [rotation("xyzw", mode)])
    assert (
        found.startswith("action: wrong quaternion order") and '"form": "wxyz" in component 1 of action_space' in found
    )


def test_both_are_named_where_either_order_would_make_them_agree():
    (found,) = told(episodes(POSE, POSE), POSE, amended(POSE, 1, form="wxyz"))
    assert (
        '"form": "xyzw" in component 2 of action_space, or 100% with "form": "wxyz" in component 2 of state_space'
        in found
    )


def test_only_the_hands_frame_tells_two_quaternions_that_are_wrong_alike():
    true = [position(), rotation("wxyz")]
    assert told(episodes(true, true), POSE, POSE) == []
    recorded = episodes(true, amended(true, 0, mode="hand_delta"))
    (found,) = told(recorded, POSE, amended(POSE, 0, mode="hand_delta"))
    assert found.startswith("state: wrong quaternion order")


def test_a_reversed_gripper_is_told():
    assert told(episodes(FINGERS, [gripper(1, -1)]), FINGERS, [gripper(-1, 1)]) == [
        "action: wrong gripper direction: as declared, the state's gripper closes when the action's gripper opens: "
        'their correlation is -0.98, but 0.98 with "open": 1, "closed": -1 in component 1 of action_space, '
        "unless it is the state's gripper that is reversed"
    ]


@pytest.mark.parametrize("delay", [0, 3, 7])
def test_a_gripper_that_keeps_a_rhythm_is_judged_at_its_own_delay(delay):
    wanted = (np.arange(100) // 8 % 2)[:, None]
    recorded = [(np.roll(wanted, delay), wanted)]
    assert told(recorded, [gripper(1, 0)], [gripper(1, 0)]) == []
    assert len(told(recorded, [gripper(1, 0)], [gripper(0, 1)])) == 1


def test_fingers_that_never_reach_a_flickering_command_are_judged_by_their_speed():
    wanted = np.random.default_rng(0).uniform(-1, 1, (3, 100, 1))
    recorded = [(0.5 + 0.02 * (np.cumsum(np.sign(one), axis=0) - np.sign(one)), one) for one in wanted]
    assert told(recorded, [gripper(1, 0)], [gripper(1, -1)]) == []
    assert len(told(recorded, [gripper(1, 0)], [gripper(-1, 1)])) == 1
    unrelated = [(state, other) for (state, _), other in zip(recorded, np.roll(wanted, 1, axis=0), strict=True)]
    assert told(unrelated, [gripper(1, 0)], [gripper(-1, 1)]) == []


def test_deltas_that_the_arm_mostly_fails_to_follow_still_tell_their_frame_and_a_unit():
    recorded, noise = episodes(POSE, DELTAS[:1], count=12), np.random.default_rng(0).normal(size=(2, 12, 80, 3))
    for (state, action), commands, misses in zip(recorded, *0.01 * noise, strict=True):
        state[1:, :3], action[:] = state[0, :3] + np.cumsum(commands + 2 * misses, axis=0)[:-1] / 2, commands
    assert told(recorded, POSE, DELTAS[:1]) == []
    assert ['"mode": "delta"' in one for one in told(recorded, POSE, HAND_DELTAS[:1])] == [True]
    assert ['"scale": 1 ' in one for one in told(recorded, POSE, [position("delta", scale=0.001)])] == [True]


def test_a_reversed_finger_is_told():
    (found,) = told(episodes(FINGERS, [gripper(1, 0)]), [FINGERS[0], gripper(0, -0.04)], [gripper(1, 0)])
    assert found.endswith('"open": -0.04, "closed": 0 in component 2 of state_space')


def test_a_gripper_is_set_against_its_own_side():
    sides = [gripper(1, 0, side="left"), gripper(1, 0, side="right")]
    recorded = [
        (np.c_[one.opening, 1 - one.opening], np.c_[1 - one.target_opening, one.target_opening])
        for one in map(run, range(5))
    ]
    assert told(recorded, sides, sides[::-1]) == []
    (found,) = told(recorded, sides, [gripper(0, 1, side="right"), sides[0]])
    assert "the action's right gripper" in found


@pytest.mark.parametrize(("opened", "closed"), [(100, 0), (0, 100), (1, -1)])
def test_values_far_outside_a_grippers_range_are_told(opened, closed):
    (found,) = told(episodes(FINGERS, [gripper(opened, closed)]), FINGERS, [gripper(1, 0)])
    assert "wrong gripper range" in found and f'"open": {opened}, "closed": {closed} in component 1' in found


def test_a_gripper_that_passes_its_ends_a_little_or_never_moves_is_no_fault():
    assert told(episodes(FINGERS, [gripper(1.4, -0.3)]), FINGERS, [gripper(1, 0)]) == []
    still = [(np.tile(state[:1], (80, 1)), action) for state, action in episodes(FINGERS, [gripper(1, 0)])]
    assert told(still, FINGERS, [gripper(0, 1)]) == []


def test_a_straight_line_tells_only_if_it_fits_exactly():
    shift, hand = np.tile([0.01, 0.005, -0.002], (40, 1)), np.tile([0.6, 0, 0, 0.8], (40, 1))
    recorded = [(np.c_[np.cumsum(shift, axis=0), hand], shift)]
    assert told(recorded, POSE, DELTAS[:1]) == []
    assert "wrong frame" in told(recorded, POSE, HAND_DELTAS[:1])[0]
    assert "wrong scale" in told(recorded, POSE, [position("delta", scale=0.001)])[0]
    assert told([(recorded[0][0], shift + 0.001)], POSE, [position("delta", scale=0.001)]) == []


def test_a_hand_that_never_turns_has_the_worlds_frame():
    assert told(episodes(POSE, DELTAS, turn=0, start=(0, 0, 0)), POSE, HAND_DELTAS) == []


@pytest.mark.parametrize(
    ("state", "action"),
    [
        (POSE, [position("hand_delta", frame="camera")]),
        (amended(POSE, 1, frame="flange"), [position("hand_delta")]),
        (amended(POSE, 1, form=None, size=4), [position("hand_delta")]),
        (amended(POSE, 0, scale=None), [position("hand_delta")]),
        (POSE, [position("hand_delta", scale=None)]),
        (POSE, [{"kind": "unknown", "size": 3}]),
    ],
)
def test_what_is_unknown_or_in_another_frame_is_not_judged(state, action):
    assert told(episodes(POSE, DELTAS[:1]), state, action) == []


@pytest.mark.cases(1)
@pytest.mark.parametrize(("count", "steps"), [(1, 12), (1, 40), (1, 100), (3, 30), (10, 20)])
def test_unrelated_motions_tell_nothing(count, steps):
    for first in range(0, 10 * count, count):
        states = [arms.written(run(first + seed, steps=steps), POSE, DELTAS)[0] for seed in range(count)]
        actions = [arms.written(run(500 + first + seed, steps=steps), POSE, DELTAS)[1] for seed in range(count)]
        assert told(list(zip(states, actions, strict=True)), POSE, DELTAS) == []


ODDITIES = {
    "one step": lambda state, action: (state[:1], action[:1]),
    "three steps": lambda state, action: (state[:3], action[:3]),
    "no motion": lambda state, action: (np.tile(state[:1], (80, 1)), np.tile(action[:1], (80, 1))),
    "zeros": lambda state, action: (0 * state, 0 * action),
    "zero state": lambda state, action: (0 * state, action),
    "zero action": lambda state, action: (state, 0 * action),
    "not finite": lambda state, action: (state * np.nan, action),
}


@pytest.mark.cases(10)
@pytest.mark.parametrize("oddity", ODDITIES)
@pytest.mark.parametrize("action", [POSE, HAND_DELTAS, [rotation("6d_rows", "delta"), gripper(1, 0)]])
def test_odd_data_tells_nothing(oddity, action):
    state = [*POSE, *FINGERS]
    assert told([ODDITIES[oddity](*one) for one in episodes(state, action) * 8], state, action) == []


def test_gaps_and_a_stale_state_hide_no_fault():
    recorded = episodes(POSE, HAND_DELTAS, **REAL)
    for state, _ in recorded:
        state[0, :3], state[40] = 5, 0
    assert told(recorded, POSE, HAND_DELTAS) == []
    assert len(told(recorded, POSE, DELTAS)) == 2
