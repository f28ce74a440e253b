"""Recordings that show that they hold several episodes, and the profile that `inspect` guesses."""

import json

import numpy as np
import pytest

import robo_datasets as rd
from robo_datasets.core.survey import VOTERS, spread
from tests.support import folders
from tests.support.folders import picture, ramp
from tests.support.helpers import QUICK

PROFILE = {"state": "s.state", "action": "s.action", "fps": 10}


def write(folder, **further):
    series = {"state": ramp(10, 3), "action": ramp(10, 3, 5), "rgb": np.stack(list(map(picture, range(10))))}
    return folders.write_hdf5(folder / "raw/take.h5", series | further, fps=10).parent


def export(raw, profile=None, name="lerobot"):
    inputs = rd.InputOptions(profile=profile and folders.write_json(raw.parent / "profile.json", profile))
    return rd.export(name, raw, raw.parent / name, inputs=inputs, run=QUICK)


def guess(raw):
    report = rd.inspect(raw, save_profile=raw.parent / "guess.json", run=QUICK)
    return report, json.loads((raw.parent / "guess.json").read_text())


@pytest.mark.parametrize(("profile", "name"), [(PROFILE, "lerobot"), (None, "lerobot"), (None, "video")])
def test_an_end_flag_in_the_middle_is_refused_until_a_profile_explains_it(profile, name, tmp_path):
    raw = write(tmp_path, terminals=np.arange(10) == 3, timeouts=np.arange(10) == 9)
    with pytest.raises(rd.ConversionError, match=r'step 3 of 10.*"episodes": {"ends": "s.terminals s.timeouts"}'):
        export(raw, profile, name)
    report, guessed = guess(raw)
    assert "ends an episode at step 3" in str(report) and export(raw, guessed, name).written == 2


def test_a_profile_may_keep_the_recording_whole(tmp_path):
    raw = write(tmp_path, done=np.arange(10) == 3)
    assert export(raw, PROFILE | {"episodes": {"by": "recording"}}).written == 1


@pytest.mark.parametrize("name", ["lerobot", "video", "tfrecord"])
def test_neither_a_loop_nor_a_function_gets_it_uncut(name, tmp_path):
    data = rd.open_dataset(write(tmp_path, done=np.arange(10) == 3))
    with pytest.raises(rd.ConversionError, match="done ends an episode at step 3"):
        list(data)
    with pytest.raises(rd.ConversionError, match="done ends an episode at step 3"):
        rd.export(name, data.map(lambda one: one), tmp_path / "out", run=QUICK)


def test_a_users_function_may_cut_one_that_the_profile_keeps_whole(tmp_path):
    profile = PROFILE | {"columns": {"done": "s.done"}, "episodes": {"by": "recording"}}
    data = rd.open_dataset(write(tmp_path, done=np.arange(10) == 3), inputs=rd.InputOptions(profile=profile))
    cut = data.map(lambda one: [one[: one["done"].argmax() + 1], one[one["done"].argmax() + 1 :]])
    assert list(map(len, cut)) == [4, 6]


def test_a_flag_that_stays_on_to_the_end_is_of_one_episode(tmp_path):
    assert export(write(tmp_path, dones=np.arange(10) >= 7)).written == 1


def test_one_recording_among_many_fails_on_its_own(tmp_path):
    raw = write(tmp_path, done=np.arange(10) == 3)
    for number in range(3):
        write(tmp_path / str(number), done=np.arange(10) == 9, state=ramp(10, 3, number)).rename(raw / f"more_{number}")
    summary = export(raw)
    assert summary.written == 3 and "done ends an episode at step 3" in summary.failed[0].reason


def test_one_that_the_sample_misses_fails_with_no_profile_too(tmp_path):
    names = [f"take_{number:02}.h5" for number in range(4 * VOTERS)]
    unseen = list(spread(names))[-1]
    for name in names:
        folders.write_hdf5(tmp_path / name, {"x": ramp(10, 3), "done": np.arange(10) == (3 if name == unseen else 9)})
    data = rd.open_dataset(tmp_path)
    with pytest.warns(UserWarning, match=f"{unseen} failed: done ends an episode at step 3"):
        assert len(list(data)) == len(names) - 1


def test_a_table_that_numbers_its_episodes_is_cut_by_those(tmp_path):
    rows = [[step // 4, step, step + 5] for step in range(12)]
    raw = folders.write_table(tmp_path / "raw/all.csv", ["episode", "q", "action"], rows).parent
    with pytest.raises(rd.ConversionError, match="all/episode changes after step 3"):
        export(raw, {"state": "s.all[q]", "action": "s.all[action]", "fps": 10})
    assert export(raw, guess(raw)[1] | {"fps": 10}).written == 3


@pytest.mark.parametrize(
    ("names", "state", "action"),
    [
        ("obs actions scene/goal_site scene/cube", "obs", "actions"),
        ("observations actions infos/qpos", "observations", "actions"),
        ("env/state env/qpos policy/actions", "env.state", "policy.actions"),
        (
            "arm/joint_pos arm/gripper cmd/joint_pos cmd/gripper",
            "arm.joint_pos arm.gripper",
            "cmd.joint_pos cmd.gripper",
        ),
        ("arm/joint_pos scene/goal_site", "arm.joint_pos", ""),
    ],
)
def test_the_guess_prefers_exact_names_and_keeps_grippers(names, state, action, tmp_path):
    series = {name: ramp(6, 1 if "gripper" in name else 7) for name in [*names.split(), "rewards_to_go"]}
    _, guessed = guess(folders.write_hdf5(tmp_path / "raw/take.h5", series).parent)
    terms = [" ".join(one.removeprefix("s.") for one in guessed[role] or ()) for role in ("state", "action")]
    assert terms == [state, action]


def test_only_a_last_observation_of_every_kind_is_dropped(tmp_path):
    raw = write(tmp_path, action=ramp(9, 3, 5))
    (episode,) = rd.open_dataset(raw)
    assert folders.numbers_of(episode["observation/rgb"]) == [*range(9)]
    np.testing.assert_allclose(episode["observation/state"], ramp(9, 3), atol=1e-6)
    with pytest.raises(rd.ConversionError, match="has 10 steps; expected 9"):
        export(write(tmp_path, action=ramp(9, 3, 5), state=ramp(9, 3)), PROFILE)
