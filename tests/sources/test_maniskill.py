"""ManiSkill's trajectories, as its RecordEpisode wrapper writes them."""

import json

import h5py
import numpy as np
import pytest

import robo_datasets as rd
from tests.support.helpers import QUICK, LeRobot
from tests.support.video_files import numbers_of, picture

PANDA = np.float32(np.random.default_rng(0).random((7, 31)))
ACTIONS = np.float32(np.random.default_rng(1).random((6, 8)))
QPOS = PANDA[:, 13:22]
CAMERA = "obs/sensor_data/base_camera"
SEEN = {
    "obs/agent/qpos": QPOS,
    "obs/agent/qvel": PANDA[:, 22:],
    f"{CAMERA}/rgb": np.stack([picture(step) for step in range(7)]),
    f"{CAMERA}/depth": np.full((7, 48, 64, 1), 900, np.int16),
    f"{CAMERA}/segmentation": np.ones((7, 48, 64, 1), np.int16),
}
SCENE = {
    "env_states/actors/goal_site": np.ones((7, 13), np.float32),
    "env_states/articulations/cabinet": np.ones((7, 15), np.float32),
    "env_states/articulations/panda": PANDA,
}


def write(folder, series, task="PickCube-v1", mode="pd_joint_delta_pos", **settings):
    """The first episode succeeds. The second does for a step, and then fails."""
    with h5py.File(path := folder / "trajectory.h5", "w") as file:
        for number in range(2):
            success = np.arange(6) == (2 if number else 5)
            flags = {"success": success, "terminated": success, "truncated": np.zeros(6, bool)}
            own = {} if any(key.startswith("actions") for key in series) else {"actions": ACTIONS + number}
            for key, values in (flags | own | series).items():
                file[f"traj_{number}/{key}"] = values
    if task:
        episodes = [{"episode_id": number, "control_mode": mode} for number in range(2)]
        description = {"env_info": {"env_id": task, "env_kwargs": settings}, "episodes": episodes}
        path.with_suffix(".json").write_text(json.dumps(description))
    return path


def facts_of(path):
    return {name: (one["value"], one["origin"]) for name, one in rd.inspect(path).facts.items()}


def test_it_needs_no_profile(tmp_path, out):
    (raw := tmp_path / "raw").mkdir()
    write(raw, SEEN | SCENE)
    assert not rd.export_lerobot(raw, out, run=QUICK).failed
    stored = LeRobot(out)
    assert (stored.info["fps"], stored.info["robot_type"], stored.tasks) == (20, "panda", ["PickCube-v1"])
    assert np.array_equal(stored.column("observation.state", 1), QPOS[:6])
    assert np.array_equal(stored.column("action", 1), ACTIONS + 1)
    assert stored.features["action"]["names"][-1] == "gripper"
    assert numbers_of(stored.frames("observation.images.base_camera", 1)) == list(range(6))
    assert stored.features["observation.depth.base_camera_depth"]["info"]["depth_unit"] == "mm"
    assert [one.metadata["success"] for one in rd.open_dataset(raw)] == [True, False]


@pytest.mark.parametrize(
    ("series", "state"),
    [({"obs": PANDA[:, :20]} | SCENE, PANDA[:6, :20]), ({"obs": PANDA[:, :20]}, PANDA[:6, :20]), (SCENE, QPOS[:6])],
)
def test_the_state_is_the_one_observation_or_the_robots_joints(series, state, tmp_path):
    first, _ = rd.open_dataset(write(tmp_path, series), inputs=rd.InputOptions(profile="maniskill"))
    assert np.array_equal(first["observation/state"], state) and np.array_equal(first["action"], ACTIONS)


def test_two_robots(tmp_path):
    series = {f"obs/agent/panda-{side}/qpos": QPOS + side for side in range(2)}
    series |= {f"actions/panda-{side}": ACTIONS + side for side in range(2)}
    first, _ = rd.open_dataset(write(tmp_path, series), inputs=rd.InputOptions(profile="auto"))
    assert np.array_equal(first["observation/state"], np.hstack([QPOS, QPOS + 1])[:6])
    assert np.array_equal(first["action"], np.hstack([ACTIONS, ACTIONS + 1]))


@pytest.mark.usefixtures("in_threads")
@pytest.mark.parametrize(
    ("described", "fps", "actions"),
    [
        ({}, (20, "recorder"), ("relative", "stated")),
        ({"mode": "pd_joint_pos", "sim_config": {"control_freq": 50}}, (50, "stated"), ("absolute", "stated")),
        ({"task": "PutCarrotOnPlateInScene-v1", "mode": "pd_joint_pos_vel"}, (5, "recorder"), (None, None)),
        ({"task": None}, (20, "recorder"), (None, None)),
    ],
)
def test_its_facts(described, fps, actions, tmp_path):
    facts = facts_of(write(tmp_path, SCENE, **described))
    assert (facts["fps"], facts["actions"], facts["robot"][0]) == (fps, actions, "panda")


def test_without_observations_it_is_refused_with_the_way_out(tmp_path, out):
    with pytest.raises(rd.ConversionError, match=r"no observations.*replay_trajectory"):
        rd.export_lerobot(write(tmp_path, {"env_states": np.ones((7, 70), np.float32)}), out, run=QUICK)


@pytest.mark.usefixtures("in_threads")
def test_a_changed_or_broken_description_is_noticed(tmp_path, out):
    path = write(tmp_path, SCENE)
    rd.export_lerobot(path, out, run=QUICK)
    description = path.with_suffix(".json")
    description.write_text(description.read_text().replace("PickCube", "PushCubes"))
    rd.export_lerobot(path, out, run=QUICK)
    assert LeRobot(out).tasks == ["PushCubes-v1"]
    description.write_text(description.read_text()[:-20])
    assert all("trajectory.json" in str(cause) for cause in rd.inspect(path).failed.values())
    assert len(rd.inspect(path).failed) > 0
