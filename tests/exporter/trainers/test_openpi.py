"""`--for openpi`: its config, and statistics over chunks of actions."""

import json
import shlex
import sys
from unittest import mock

import av
import numpy as np
import pytest
from PIL import Image

import robo_datasets as rd
from robo_datasets.exporter.trainers import chunk_statistics
from tests.support.edits import counting, dataset
from tests.support.helpers import APPEND, DUMMY, QUICK, LeRobot, counts, record
from tests.support.trainers import config_of, constants, convert, problems, robot, run_config

ALOHA_MASK = 2 * [*6 * [True], False]
MODULES = [
    f"openpi.{name}"
    for name in (
        "models.pi0_config",
        "policies.aloha_policy",
        "training.config",
        "training.weight_loaders",
        "transforms",
    )
]


@pytest.fixture(scope="module")
def agilex(tmp_path_factory):
    return convert("openpi", DUMMY / "agilex", tmp_path_factory.mktemp("openpi") / "out")


def norm_stats(summary):
    return json.loads((summary.folder / "trainer/norm_stats.json").read_text())["norm_stats"]


def assert_as_naive(summary, horizon, mask):
    data, rows = LeRobot(summary.folder), []
    for episode in range(len(data.episodes)):
        states, actions = data.column("observation.state", episode), data.column("action", episode)
        for frame, state in enumerate(states):
            for step in range(frame, frame + horizon):
                rows.append(actions[min(step, len(actions) - 1)] - np.where(mask, state[: len(mask)], 0))
    assert norm_stats(summary).keys() == {"state", "actions"}
    for key, values in (("state", data.column("observation.state")), ("actions", np.array(rows))):
        q01, q99 = np.quantile(values, [0.01, 0.99], axis=0, method="inverted_cdf")
        expected = {"mean": values.mean(axis=0), "std": values.std(axis=0), "q01": q01, "q99": q99}
        assert norm_stats(summary)[key].keys() == expected.keys()
        for name, found in norm_stats(summary)[key].items():
            assert np.all(np.abs(found - expected[name]) <= np.ptp(values, axis=0) / 50_000 + 1e-6), (key, name)


def test_statistics_by_hand(out):
    """The states are 0, 1, 2 and the actions 0, 10, 20, so the chunks of two are (0, 10), (10, 20) and (20, 20)."""
    summary = convert("openpi", dataset(counting(3), actions="absolute"), out, action_horizon=2, grippers="1")
    joint, gripper = [0, 10, 9, 19, 18, 18], [0, 10, 10, 20, 20, 20]
    assert norm_stats(summary) == {
        "state": {"mean": [1, 1], "std": pytest.approx(2 * [(2 / 3) ** 0.5]), "q01": [0, 0], "q99": [2, 2]},
        "actions": {
            "mean": pytest.approx([74 / 6, 80 / 6]),
            "std": pytest.approx([np.std(joint), np.std(gripper)]),
            "q01": [0, 0],
            "q99": pytest.approx([19, 20]),
        },
    }


def test_statistics_of_two_arms(agilex):
    assert_as_naive(agilex, 50, ALOHA_MASK)
    assert LeRobot(agilex.folder).info["codebase_version"] == "v2.1"
    assert (agilex.warnings, problems(agilex, DUMMY / "agilex")) == ({}, [])


def test_deltas_stay_as_they_are(out, monkeypatch):
    monkeypatch.setattr(chunk_statistics, "_VALUES_AT_ONCE", 50)  # so that an episode takes several blocks
    summary = convert("openpi", DUMMY / "droid", out, action_horizon=3)
    assert constants(summary)["IS_DELTA"] == 7 * [False]
    assert_as_naive(summary, 3, 7 * [False])


@pytest.mark.parametrize("edit", [{"trim": "both"}, {"resample": 15}])
def test_statistics_are_of_the_edited_steps(edit, out):
    moving = np.float32([[0, 5]] * 4 + [[1, 5], [2, 5], [4, 5]] + [[7, 5]] * 4)
    episode = counting(len(moving), observation__state=moving, action=moving + 1)
    summary = convert("openpi", dataset(episode, actions="absolute", **edit), out, action_horizon=3, grippers="-1")
    assert summary.steps < len(moving)
    assert_as_naive(summary, 3, [True, False])


def test_statistics_follow_the_episodes_that_the_result_holds(out, tmp_path):
    before = norm_stats(convert("openpi", record(tmp_path / "first", 0, 1, size=(16, 16)), out))
    more = record(tmp_path / "second", 2, 3, size=(16, 16))
    summary = convert("openpi", more, out, run=APPEND)
    assert summary.splits == {"train": 4} and norm_stats(summary) != before
    assert_as_naive(summary, 50, ALOHA_MASK)
    assert convert("openpi", more, out, run=APPEND, action_horizon=2).written == 0
    assert_as_naive(summary, 2, ALOHA_MASK)


def test_statistics_take_no_picture(out, tmp_path):
    source = record(tmp_path / "raw", 0, 1, size=(16, 16))
    rd.export_lerobot(source, out, options=rd.LeRobotOptions(format_version="v2.1"), run=QUICK)
    with mock.patch.object(av, "open") as videos, mock.patch.object(Image, "open") as pictures:
        summary = convert("openpi", source, out)
    assert (counts(summary), videos.call_count, pictures.call_count) == ((0, 2, 0, 0), 0, 0)
    assert_as_naive(summary, 50, ALOHA_MASK)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_values_that_are_not_finite_stay_out_of_the_statistics(bad, out):
    spoilt = counting(3, action=np.float32([[0, 0], [bad, 1], [2, 2]]))
    found = norm_stats(convert("openpi", dataset(counting(3), spoilt, actions="relative"), out))
    assert np.isfinite([list(one.values()) for one in found.values()]).all()


def test_the_config_takes_prompts_from_tasks_and_finds_its_statistics(agilex):
    found, stand_in = run_config(agilex, *MODULES)
    config, transforms = stand_in.openpi.training.config, stand_in.openpi.transforms
    cameras = {name: f"observation.images.{name}" for name in ("cam_high", "cam_left_wrist", "cam_right_wrist")}
    transforms.RepackTransform.assert_called_once_with(
        {"images": cameras, "state": "observation.state", "actions": "action", "prompt": "prompt"}
    )
    base, assets = config.DataConfig.call_args.kwargs, config.AssetsConfig.call_args.kwargs
    assert (base["prompt_from_task"], base["action_sequence_keys"]) == (True, ("action",))
    assert config.SimpleDataConfig.call_args.kwargs["repo_id"] == str(agilex.folder)
    assert f"{assets['assets_dir']}/{assets['asset_id']}" == str(agilex.folder / "trainer")
    assert [call.kwargs["name"] for call in config.TrainConfig.call_args_list] == ["pi0_custom", "pi05_custom"]
    assert stand_in.openpi.models.pi0_config.Pi0Config.call_args.kwargs["action_horizon"] == 50
    found["data_transforms"](None)
    transforms.DeltaActions.assert_called_once_with(ALOHA_MASK)
    transforms.AbsoluteActions.assert_called_once_with(ALOHA_MASK)
    stand_in.openpi.policies.aloha_policy.AlohaInputs.assert_called_once_with(adapt_to_pi=False)


def test_the_next_command_runs_a_script_with_the_configs_registered(agilex, tmp_path, monkeypatch):
    words = shlex.split(agilex.next_command)
    assert words[:4] == ["uv", "run", "python", str(config_of(agilex))]
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts/train.py").write_text("import sys, openpi; openpi.started(__name__, sys.argv[1:])")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", words[3:])
    _, stand_in = run_config(agilex, *MODULES, run_name="__main__")
    stand_in.openpi.started.assert_called_once_with("__main__", ["pi05_custom", "--exp-name=first"])
    stand_in.openpi.training.config._CONFIGS_DICT.update.assert_called_once()


def test_unknown_actions_are_not_guessed(out):
    data = robot(3).add("action", None, lambda step: np.float32([step % 2, 5, -step]))
    with pytest.raises(rd.ConversionError, match="Pass --actions absolute or --actions relative"):
        convert("openpi", data, out, grippers="2")
    summary = convert("openpi", out.with_name("source"), out, inputs={"actions": "relative"}, grippers="2")
    assert constants(summary)["IS_DELTA"] == 3 * [False]


def test_pictures_in_parquet_serve_too(out):
    summary = convert("openpi", robot(), out, images=True, inputs={"actions": "absolute"})
    assert_as_naive(summary, 50, [True, True, False])
