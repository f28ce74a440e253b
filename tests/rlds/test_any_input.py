"""Builds of any input under a name of the user's, with a profile and a default task."""

import json

import numpy as np
import pytest
import tensorflow_datasets as tfds

import robo_datasets as rd
from dummy_data.generate import agilex_episode, droid_episode, film, jpeg, write_rlds
from robo_datasets.cli import main
from tests.support.helpers import DUMMY, QUICK, LeRobot, load, setting, tfds_episodes


def build(source, folder, profile=None, default_task=None, **options):
    inputs = rd.InputOptions(profile=profile, default_task=default_task)
    return rd.build(
        source, data_dir=folder, inputs=inputs, options=rd.BuildOptions(**{"name": "mine"} | options), run=QUICK
    )


@pytest.mark.usefixtures("in_threads")
@pytest.mark.cases(1)
@pytest.mark.parametrize("words", [["agilex", DUMMY / "agilex"], [DUMMY / "agilex"]])
def test_a_named_builder_takes_another_name(words, built, tmp_path):
    assert (
        main(["build", *map(str, words), "--name", "fold_towels", "--data-dir", str(tmp_path), "--workers", "1"]) == 0
    )
    episodes = tfds_episodes(tfds.load("fold_towels", split="train", data_dir=tmp_path))
    usual = tfds_episodes(tfds.load("agilex_rdt", split="train", data_dir=built))
    np.testing.assert_equal(episodes, usual)
    assert rd.export_tfrecord("fold_towels", tmp_path / "out", data_dir=tmp_path, run=QUICK).written == 3


def test_names(tmp_path):
    assert build(DUMMY / "bridge", tmp_path, name=None).folder == tmp_path / "bridge_numpy/default/1.0.0"
    assert build(DUMMY / "bridge", tmp_path, name="bridge_numpy").reused == 5
    for name in ("agilex_rdt", "mnist"):
        with pytest.raises(rd.ConversionError, match=f"TFDS has a dataset called {name}"):
            build(DUMMY / "bridge", tmp_path, name=name)
    with pytest.raises(rd.ConversionError, match="needs --name"):
        build(tmp_path / "bridge_numpy", tmp_path / "other", name=None)


def test_rlds_to_rlds_keeps_values_types_and_splits(tmp_path):
    def example(seed):
        steps = {
            "observation": {
                "image": list(map(jpeg, film(seed, 0, 4, (24, 32)))),
                "depth": np.float32(np.random.default_rng(seed).random((4, 8, 8, 1))),
                "natural_language_instruction": [f"Push {seed}"] * 4,
            },
            "action": {"move": np.float32(np.full((4, 3), seed)), "stop": np.arange(4, dtype=np.int32)},
            "reward": np.float32([0, 0.5, 0, 0]),
        }
        return {
            "steps": steps,
            "aspects": {"success": np.bool_(seed)},
            "episode_metadata": {"file_path": f"take_{seed}"},
        }

    source = write_rlds(tmp_path / "raw", "theirs", {"train": [[example(0), example(1)]], "test": [[example(2)]]})
    summary = build(source, tmp_path / "data")
    assert (summary.splits, summary.warnings) == ({"test": 1, "train": 2}, {})
    for split in summary.splits:
        for before, after in zip(load(source, split), load(summary.folder, split), strict=True):
            for key, value in before.items():
                np.testing.assert_array_equal(after[key], value, strict=True)
            assert after["steps/language_instruction"][0] == before["steps/observation/natural_language_instruction"][0]
    assert rd.verify(summary.folder, against=source, read_all=True, quiet=True).problems == []


@pytest.mark.interop
def test_a_published_dataset_keeps_its_values_and_its_profile(tmp_path):
    source = setting("BRIDGE_RLDS", "a published bridge_dataset")
    folder = build(source, tmp_path / "data").folder
    before = {
        one["episode_metadata/file_path"] + bytes([one["episode_metadata/episode_id"]]): one for one in load(source)
    }
    for after in load(folder):
        one = before.pop(after["episode_metadata/file_path"] + bytes([after["episode_metadata/episode_id"]]))
        np.testing.assert_equal({key: after[key] for key in one}, one)
    assert not before
    for name, path in (("theirs", source), ("ours", folder)):
        rd.export_lerobot(path, tmp_path / name, inputs=rd.InputOptions(limit=1), run=QUICK)
    assert LeRobot(tmp_path / "ours").rows == LeRobot(tmp_path / "theirs").rows


def test_a_profile_serves_a_build(tmp_path):
    profile = {"state": "o.qpos[0:2]", "action": "diff(o.qpos[0:2])", "cameras": {"top": "cam_high"}, "fps": 50}
    (tmp_path / "profile.json").write_text(json.dumps(profile))
    summary = build(DUMMY / "agilex", tmp_path, profile=str(tmp_path / "profile.json"))
    episode, qpos = load(summary.folder)[0], agilex_episode(2, 16)["observations/qpos"][3:, :2]
    assert [key for key in episode if "observation" in key] == ["steps/observation/state", "steps/observation/top"]
    np.testing.assert_array_equal(episode["steps/observation/state"], qpos[:-1])
    np.testing.assert_array_equal(episode["steps/action"], np.diff(qpos, axis=0))
    assert (episode["steps/is_last"][-1], episode["episode_metadata/steps_trimmed"], summary.fps) == (True, 3, 50)
    (tmp_path / "profile.json").unlink()
    assert rd.verify(summary.folder, against=DUMMY / "agilex", quiet=True).problems == []
    rd.export_lerobot(summary.folder, tmp_path / "out", run=QUICK)
    np.testing.assert_array_equal(LeRobot(tmp_path / "out").column("observation.state", 0), qpos[:-1])


def test_droids_profile_keeps_its_own_reward_and_captions(tmp_path):
    episode, recorded = load(build(DUMMY / "droid", tmp_path, profile="auto").folder)[0], droid_episode(0)["steps"]
    assert episode["steps/observation/state"].shape == (10, 8) and "steps/action_dict/joint_position" not in episode
    assert (episode["steps/language_instruction_3"][0], episode["steps/reward"].tolist()) == (
        b"Move ball 0",
        [*recorded["reward"]],
    )


def test_a_default_task_fills_only_blanks(tmp_path):
    summary = build(DUMMY / "bridge", tmp_path, default_task="Tidy up")
    tasks = [(one["steps/language_instruction"][0], *one["episode_metadata/captions"]) for one in load(summary.folder)]
    assert tasks[1] == (b"Tidy up", b"Tidy up") and tasks[0][0] == b"put ball 0 in the pot"
    assert summary.warnings == {"task filled with --default-task": 1}
    assert rd.verify(summary.folder, against=DUMMY / "bridge", quiet=True).problems == []
    with pytest.raises(rd.ConversionError, match="--default-task was 'Tidy up' and is now the default"):
        build(DUMMY / "bridge", tmp_path)
