"""Whether actions are absolute or relative is stated, or measured beyond doubt, or asked for."""

import json

import numpy as np
import pytest

import robo_datasets as rd
from robo_datasets.transforms.measuring import measured_kind
from tests.support import hdf5_layouts
from tests.support.helpers import LeRobot, run
from tests.support.plain_files import fact, plain


def walk(seed, steps=80, width=6):
    """A smooth motion."""
    speeds = np.cumsum(np.random.default_rng(seed).normal(size=(steps, width)), axis=0)
    return np.cumsum(speeds, axis=0) / 500


def noise(seed, size, steps=80, width=6):
    return np.random.default_rng(1000 + seed).normal(0, size, (steps, width))


def changes(state):
    return np.diff(state, axis=0, append=state[-1:])


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    ("action_of", "expected"),
    [
        (lambda state, seed: np.roll(state, -2, axis=0)[:-2] + noise(seed, 0.002, 78), "absolute"),  # a leader arm
        (lambda state, seed: state, "absolute"),
        (lambda state, seed: changes(state), "relative"),
        (lambda state, seed: 20 * changes(state) + noise(seed, 0.01), "relative"),  # scaled, as in simulators
        (lambda state, seed: np.c_[changes(state)[:, :5], state[:, 5]], "relative"),  # with an absolute gripper
        (lambda state, seed: noise(seed, 1), None),
        (lambda state, seed: walk(seed + 50), None),  # smooth too, but of something else
    ],
    ids=["leader", "same", "deltas", "scaled", "gripper", "noise", "unrelated"],
)
def test_what_the_numbers_settle(action_of, expected, seed):
    states = [walk(seed + 100 * number) for number in range(3)]
    actions = [action_of(state, seed + 100 * number) for number, state in enumerate(states)]
    assert measured_kind([(state[: len(one)], one) for state, one in zip(states, actions, strict=True)]) == expected


def recording(folder, kind, seed=0):
    state = np.float32(walk(seed))
    action = {"absolute": state, "relative": changes(state), "unknown": np.float32(noise(seed, 1))}[kind]
    return plain(folder / kind / "take.h5", state=state, action=action).parent


@pytest.mark.parametrize("edit", [{"resample": 10}, {"drop_noops": True}])
def test_an_edit_that_depends_on_it_asks_where_it_is_unknown(edit, tmp_path, out):
    source = recording(tmp_path, "unknown")
    assert fact(source, "actions") == (None, None)
    with pytest.raises(rd.ConversionError, match="--actions absolute or --actions relative"):
        run("lerobot", source, out, **edit)
    assert not out.exists()
    assert run("lerobot", source, out, **edit, actions="absolute" if "resample" in edit else "relative").written == 1


@pytest.mark.parametrize("job", ["build", "lerobot"])
@pytest.mark.parametrize("kind", ["relative", "unknown"])
def test_relative_actions_are_not_resampled_once_they_have_passed_through_an_output(kind, job, tmp_path, out):
    given = rd.InputOptions(actions="relative" if kind == "unknown" else None)
    stored = run(job, rd.open_dataset(recording(tmp_path, kind), inputs=given), tmp_path / "first").folder
    assert fact(stored, "actions")[0] == "relative"
    with pytest.raises(rd.ConversionError, match="relative"):
        run("lerobot", stored, out, resample=10)


def test_a_merge_of_relative_with_absolute_actions_is_refused(tmp_path, out):
    inputs = recording(tmp_path, "absolute"), recording(tmp_path, "relative", 1)
    with pytest.raises(rd.ConversionError, match=r"(?s)absolute.*relative|relative.*absolute"):
        run("lerobot", rd.merge(*inputs), out)
    assert not out.exists()


def test_diffusion_policys_absolute_actions_outrank_the_simulators_setting(tmp_path, out):
    position = hdf5_layouts.ramp(10, 3) / 100 + [0, 0, 1.01]
    action = np.c_[position, np.tile([2.2, 2.2, 0.1, -1], (10, 1))]
    demo = hdf5_layouts.robomimic(10, actions=action, obs__robot0_eef_pos=position)
    settings = hdf5_layouts.env_args(control_freq=20, controller_configs={"type": "OSC_POSE", "control_delta": True})
    source = hdf5_layouts.write_demos(tmp_path / "low_dim_abs.hdf5", [demo], {"data": settings})
    assert fact(source, "actions") == ("absolute", "measured")
    run("lerobot", source, out, resample=10)
    np.testing.assert_allclose(LeRobot(out).column("action"), action[::2], atol=1e-6)


def test_deltas_that_a_profile_makes_of_the_state_are_made_after_resampling(tmp_path, out):
    source = hdf5_layouts.write(tmp_path / "take.h5", {"pose": np.float32(np.c_[0:60, 0:60])}, {"/": {"fps": 30}})
    profile = {"state": "s.pose", "action": "sub(next(s.pose), s.pose)", "relative_actions": True}
    (tmp_path / "profile.json").write_text(json.dumps(profile))
    run("lerobot", source, out, profile=str(tmp_path / "profile.json"), resample=5)
    assert LeRobot(out).column("action").tolist() == [[6, 6]] * 9 and fact(out, "actions")[0] == "relative"
