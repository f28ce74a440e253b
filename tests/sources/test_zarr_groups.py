"""zarr stores that are no replay buffers: a group for each episode, or one episode."""

import shutil

import numpy as np
import pytest
import zarr

import robo_datasets as rd
from dummy_data.generate import jpeg
from tests.support.helpers import QUICK, LeRobot
from tests.support.video_files import colour_error, numbers_of, picture

pytestmark = pytest.mark.filterwarnings("ignore:The data type")
every_version = pytest.mark.parametrize("version", [2, 3])


def ramp(steps, start):
    return np.float32(start + np.arange(steps)[:, None] / 10 + np.arange(3) / 1000)


def take(number, observations=6):
    frames = np.stack([picture(10 * number + step) for step in range(observations)])
    return {"state": ramp(observations, number), "action": ramp(6, number + 5), "rgb": frames}


def write(path, groups, version=2, attributes=None):
    root = zarr.open_group(path, mode="w", zarr_format=version)
    for name, arrays in groups.items():
        group = root.require_group(name) if name else root
        for key, values in arrays.items():
            if isinstance(values, list):
                group.create_array(key, shape=(len(values),), dtype=zarr.dtype.VariableLengthBytes())[:] = np.array(
                    values, object
                )
            else:
                group.create_array(key, data=values, chunks=(4, *values.shape[1:]))
    for name, values in (attributes or {}).items():
        (root[name] if name else root).attrs.update(values)
    return path


def episodes_of(path, **inputs):
    return list(rd.open_dataset(path, inputs=rd.InputOptions(**inputs)))


def assert_are_takes(episodes, count):
    assert len(episodes) == count
    for number, episode in enumerate(episodes):
        assert np.array_equal(episode["observation/state"], ramp(6, number))
        assert np.array_equal(episode["action"], ramp(6, number + 5))
        assert numbers_of(episode["observation/rgb"]) == list(range(10 * number, 10 * number + 6))


@pytest.mark.cases(4)
@every_version
@pytest.mark.parametrize("form", ["episodes/ep_{}", "episode_{}", "data/demo_{}", "{}", "run_{}_b", "pour/{}"])
def test_each_group_is_an_episode(version, form, tmp_path):
    path = write(tmp_path / "raw.zarr", {form.format(9 + number): take(number) for number in range(2)}, version)
    episodes = episodes_of(path)
    assert_are_takes(episodes, 2)
    assert episodes[1].id == f"raw.zarr/{form.format(10)}"


@every_version
@pytest.mark.parametrize("name", ["take_{}.zarr", "monday/take_{}"])
def test_a_store_may_be_one_episode(version, name, tmp_path):
    paths = [write(tmp_path / name.format(number), {"": take(number)}, version) for number in range(2)]
    assert_are_takes(episodes_of(tmp_path), 2)
    assert_are_takes(episodes_of(paths[0]), 1)


@every_version
@pytest.mark.parametrize("in_folder", [True, False])
def test_a_zip(version, in_folder, tmp_path):
    path = write(tmp_path / "made/raw", {f"ep_{number}": take(number) for number in range(2)}, version)
    shutil.make_archive(tmp_path / "in/raw", "zip", path.parent if in_folder else path)
    assert_are_takes(episodes_of(tmp_path / "in"), 2)


def test_one_episodes_like_parts_are_no_episodes(tmp_path):
    arms = {f"arm_{side}": {"pose": ramp(6, side), "target": ramp(6, 5 + side)} for side in range(2)}
    profile = {"state": "s.arm_0.pose s.arm_1.pose", "action": "s.arm_0.target s.arm_1.target"}
    (episode,) = episodes_of(write(tmp_path / "a.zarr", arms), profile=profile)
    assert np.array_equal(episode["action"], np.hstack([ramp(6, 5), ramp(6, 6)]))


def test_the_last_of_one_more_observations_is_dropped(tmp_path):
    assert_are_takes(episodes_of(write(tmp_path / "a.zarr", {f"ep_{n}": take(n, 7) for n in range(2)})), 2)


def test_other_unequal_lengths_fail_with_both(tmp_path, out):
    path = write(tmp_path / "a.zarr", {"ep_0": take(0), "ep_1": take(1), "ep_2": take(2, 9)})
    inputs = rd.InputOptions(profile={"state": "s.state", "action": "s.action", "fps": 5})
    (failure,) = rd.export_lerobot(path, out, inputs=inputs, run=QUICK).failed
    assert failure.reason == "ep_2: action has 6 steps; expected 9, as in state"


@pytest.mark.cases(1)
@every_version
def test_attributes_give_the_rate_the_task_and_the_outcome_and_an_edit_is_noticed(version, tmp_path, out):
    attributes = {"": {"info": {"fps": 12}, "task": "Pour"}, "ep_1": {"task": "Stir", "success": False}}
    path = write(tmp_path / "a.zarr", {f"ep_{number}": take(number) for number in range(2)}, version, attributes)
    rd.export_lerobot(path, out, run=QUICK)
    assert (LeRobot(out).info["fps"], LeRobot(out).tasks) == (12, ["Pour", "Stir"])
    assert episodes_of(path)[1].metadata["success"] is False
    zarr.open_group(path / "ep_1", mode="a").attrs["task"] = "Shake well"
    rd.export_lerobot(path, out, run=QUICK)
    assert LeRobot(out).tasks == ["Pour", "Shake well"]


@every_version
def test_jpegs_and_padded_arrays(version, tmp_path, out):
    arrays = {key: np.concatenate([one, 0 * one[:2]]) for key, one in take(0).items()}
    arrays["rgb"] = list(map(jpeg, arrays["rgb"]))
    path = write(tmp_path / "a.zarr", {"": arrays}, version, {"": {"total_frames": 6, "fps": 30}})
    with pytest.raises(rd.ConversionError, match="--jpeg-order"):
        rd.export_lerobot(path, out, run=QUICK)
    episodes = episodes_of(path, jpeg_order="rgb")
    assert_are_takes(episodes, 1)
    assert colour_error(episodes[0]["observation/rgb"][0]) < 8


def test_depth_under_any_name(tmp_path):
    path = write(tmp_path / "a.zarr", {"": take(0) | {"d_left": np.full((6, 48, 64), 900, np.uint16)}})
    (episode,) = episodes_of(path, profile={"state": "s.state", "action": "s.action", "cameras": {"left": "d_left"}})
    assert np.array_equal(episode["observation/left"], np.full((6, 48, 64, 1), 900))


def test_groups_of_splits(tmp_path):
    path = write(tmp_path / "a.zarr", {"train/0": take(0), "train/1": take(1), "val/0": take(2)})
    assert [one.id for one in episodes_of(path, split="val")] == ["a.zarr/val/0"]


@pytest.mark.parametrize(
    ("groups", "inner", "cause"),
    [
        ({"data": take(0)}, "", "but no meta/episode_ends"),
        ({"": take(0) | {"episode_ends": np.array([3, 6])}}, "", "joins its episodes by episode_ends"),
        ({"data": take(0), "meta": {"episode_ends": np.array([3, 6])}}, "data", "is a part of a replay buffer"),
    ],
)
def test_joined_episodes_never_become_one(groups, inner, cause, tmp_path, out):
    path = write(tmp_path / "a.zarr", groups) / inner
    with pytest.raises(rd.ConversionError, match=cause):
        rd.export_tfrecord(path, out, run=QUICK)
