"""Our exports, read by the real lerobot library, against the sources as TFDS reads them."""

import json

import numpy as np
import pytest
import tensorflow_datasets as tfds

import robo_datasets as rd
from dummy_data.generate import DROID_CAMERAS, agilex_episode, bridge_trajectory, film, write_hdf5, write_npy
from tests.support.helpers import DUMMY, QUICK, load, packets, picture, psnr, run_lerobot, setting, tfds_episodes

pytestmark = pytest.mark.interop
IMAGES = "observation.images."
every_version = pytest.mark.parametrize("version", ["v3.0", "v2.1"])


def export(source, out, version, video=None, inputs=None, **options):
    options = rd.LeRobotOptions(format_version=version, **options)
    video, inputs = rd.VideoOptions(**video or {}), rd.InputOptions(**inputs or {})
    assert not rd.export_lerobot(source, out, options=options, video=video, inputs=inputs, run=QUICK).failed
    return out


def assert_read_as(root, episodes, decibels):
    """Each of `episodes` holds the expected values by LeRobot key."""
    found = np.load(f"{root}.npz")
    expected = {key: np.concatenate([episode[key] for episode in episodes]) for key in episodes[0]}
    assert found["episode_index"].tolist() == [n for n, episode in enumerate(episodes) for _ in episode["action"]]
    following = np.concatenate([np.concatenate([one["action"][1:], one["action"][-1:]]) for one in episodes])
    expected["action"] = np.stack([expected["action"], following], axis=1)
    for key, values in expected.items():
        if key.startswith(IMAGES):
            frames = found[key].transpose(0, 2, 3, 1) * 255
            assert frames.shape == values.shape and min(map(psnr, frames, values)) > decibels, key
        else:
            np.testing.assert_array_equal(found[key], values, err_msg=key)


def expectation(episode, state, action, cameras, steps=slice(None)):
    values = {IMAGES + name: episode[f"steps/observation/{name}"] for name in cameras}
    values |= {"observation.state": np.float32(state), "action": np.float32(action)}
    values["task"] = np.array([text.decode() for text in episode["steps/language_instruction"]])
    return {key: value[steps] for key, value in values.items()}


def droid_expectation(episode):
    pose, grip = episode["steps/observation/cartesian_position"], episode["steps/observation/gripper_position"]
    action = [episode["steps/action_dict/cartesian_velocity"], 1 - episode["steps/action_dict/gripper_position"]]
    if not episode["steps/language_instruction"][0]:
        episode["steps/language_instruction"] = episode["steps/language_instruction_2"]
    return expectation(episode, np.hstack([pose, 0 * grip, grip]), np.hstack(action), DROID_CAMERAS)


@every_version
def test_the_three_sources_as_videos_and_images_across_file_roll_overs(version, lerobot_pythons, built, out):
    first, third, second = load(built / "agilex_rdt/default/1.0.0")  # sorted as text: episode_10 before episode_2
    cameras = ("cam_high", "cam_left_wrist", "cam_right_wrist")
    expected = {
        "agilex": [
            expectation(e, e["steps/observation/qpos"], e["steps/action"], cameras) for e in (first, second, third)
        ],
        "bridge": [
            expectation(e, e["steps/observation/state"], e["steps/action"], ["images0"])
            for e in load(built / "bridge_numpy/default/1.0.0")
        ],
        "droid": list(
            map(
                droid_expectation, tfds_episodes(tfds.builder_from_directory(DUMMY / "droid/1.0.0").as_dataset("train"))
            )
        ),
    }
    forms = {
        "videos": ({}, 27),
        "rolled": ({"data_file_mb": 0.004, "video_file_mb": 0.007}, 27),
        "images": ({"images": True, "data_file_mb": 0.06}, 36),
    }
    roots = {
        (name, form): export(DUMMY / name, out / f"{name}_{form}", version, **forms[form][0])
        for name in expected
        for form in forms
    }
    assert 1 < len(list(roots["droid", "rolled"].glob("videos/*wrist*/*/*.mp4"))) < 5 or version == "v2.1"
    run_lerobot(lerobot_pythons[version], "lerobot_reader.py", *roots.values())
    for (name, form), root in roots.items():
        assert_read_as(root, expected[name], forms[form][1])


@every_version
def test_odd_sizes_fractional_rates_one_step_av1_depth_and_raw_fields(version, lerobot_pythons, tmp_path, out):
    lengths, size = (3, 1, 4), (65, 87)
    trajectories = [bridge_trajectory(seed, steps, size, ["<b>é</b>"]) for seed, steps in enumerate(lengths)]
    write_npy(tmp_path / "bridge/train/out.npy", trajectories)
    depth = np.random.default_rng(0).integers(0, 2**15 if version == "v2.1" else 2**16, (14, 9, 12), np.uint16)
    write_hdf5(tmp_path / "agilex/a.hdf5", agilex_episode(0) | {"observations/images_depth/cam_high": depth})
    odd = [
        export(tmp_path / "bridge", out / codec, version, {"codec": codec}, {"fps": 3.75}, keep_raw=True)
        for codec in ("h264", "av1")
    ]
    deep = export(tmp_path / "agilex", out / "depth", version)
    whole = export(DUMMY / "droid", out / "whole", version, inputs={"profile": "none"})
    run_lerobot(lerobot_pythons[version], "lerobot_reader.py", *odd, deep, whole)
    expected = [
        {
            "action": np.float32(trajectory["actions"]),
            "raw.observation.eef_transform": np.float32([seen["eef_transform"] for seen in trajectory["observations"]]),
            IMAGES + "images0": film(seed, 0, lengths[seed], size),
            "task": ["<b>é</b>"] * lengths[seed],
        }
        for seed, trajectory in enumerate(trajectories)
    ]
    for root in odd:
        assert_read_as(root, expected, 27)
    np.testing.assert_array_equal(np.load(f"{deep}.npz")["observation.depth.cam_high_depth"][:, 0], depth[3:])
    fields = np.load(f"{whole}.npz")
    assert (fields["is_last"].sum(), fields["language_instruction_3"][0]) == (5, "Move ball 0")


@every_version
def test_a_real_open_x_dataset(version, lerobot_pythons, out):
    source = setting("BRIDGE_RLDS", "a Bridge dataset in RLDS form")
    expected = []
    cameras = [f"image_{index}" for index in range(4)]
    decoders = {"steps": {"observation": dict.fromkeys(cameras, tfds.decode.SkipDecoding())}}
    for episode in tfds_episodes(tfds.builder_from_directory(source).as_dataset("train", decoders=decoders)):
        for key in (f"steps/observation/{name}" for name in cameras):
            episode[key] = np.array(list(map(picture, episode[key])))  # with Pillow, as lerobot does
        state, gripper = episode["steps/observation/state"], episode["steps/action"][:, 6].copy()
        ahead = gripper[-1]
        for step in reversed(range(len(gripper))):
            gripper[step] = ahead = 1 if gripper[step] > 0.95 else 0 if gripper[step] < 0.05 else ahead
        action = np.column_stack([np.roll(state, -1, axis=0)[:, :6] - state[:, :6], gripper])
        expected.append(expectation(episode, np.insert(state, 6, 0, axis=1), action, cameras, slice(1, -1)))
    videos = export(source, out / "videos", version, data_file_mb=0.02, video_file_mb=0.02)
    images = export(source, out / "images", version, images=True, data_file_mb=0.5)
    run_lerobot(lerobot_pythons[version], "lerobot_reader.py", videos, images)
    assert_read_as(videos, expected, 25)
    assert_read_as(images, expected, 99)


def test_a_policy_trains_on_the_export(lerobot_pythons, out):
    printed = run_lerobot(lerobot_pythons["v3.0"], "lerobot_trainer.py", export(DUMMY / "agilex", out, "v3.0"))
    result = json.loads(printed.splitlines()[-1])
    assert result["inputs"][IMAGES + "cam_high"] == [3, 48, 64] and result["inputs"]["observation.state"] == [14]
    assert len(result["losses"]) == 12 and result["losses"][-1] < result["losses"][0]


@every_version
def test_what_lerobot_wrote_verifies_builds_and_converts_to_the_other_version(version, lerobot_pythons, tmp_path):
    rng, lengths, top = np.random.default_rng(0), (7, 4, 9), IMAGES + "top"
    episodes = [
        {
            top: film(number, 0, length, (64, 96)),
            "observation.state": rng.random((length, 3), np.float32),
            "observation.pose": rng.random((length, 2, 2), np.float32),
            "action": rng.random((length, 2), np.float32),
            "next.reward": rng.random((length, 1), np.float32),
            "task": np.array([f"täsk {number % 2}"] * length),
            "episode": np.full(length, number),
        }
        for number, length in enumerate(lengths)
    ]
    for one in episodes if version == "v2.1" else ():
        del one["next.reward"]  # lerobot 0.3.3 cannot write one value a step with today's NumPy
    np.savez(tmp_path / "x.npz", **{key: np.concatenate([one[key] for one in episodes]) for key in episodes[0]})
    run_lerobot(lerobot_pythons[version], "lerobot_writer.py", tmp_path / "x.npz")
    other, converted = "v2.1" if version == "v3.0" else "v3.0", []
    for kind, decibels in (("video", 27), ("image", 99)):
        source = tmp_path / f"x.npz.{kind}"
        assert rd.verify(source, quiet=True).problems == []
        built = rd.build(source, data_dir=tmp_path, options=rd.BuildOptions(name=f"as_{kind}"), run=QUICK)
        for found, expected in zip(load(built.folder), episodes, strict=True):
            assert psnr(found["steps/observation/top"], expected[top]) > decibels
            assert [text.decode() for text in found["steps/language_instruction"]] == list(expected["task"])
            for key in ("observation.state", "observation.pose", "action"):
                np.testing.assert_array_equal(found[f"steps/{key.replace('.', '/')}"], expected[key], strict=True)
        converted.append(export(source, tmp_path / kind, other, images=kind == "image"))
        assert packets(converted[-1], top) == packets(source, top)
        assert rd.verify(converted[-1], against=source, quiet=True).problems == []
    run_lerobot(lerobot_pythons[other], "lerobot_reader.py", *converted)
    for one in episodes:
        del one["episode"]
        one.update({key: one[key][:, 0] for key in one.keys() & {"next.reward"}})
    assert_read_as(converted[0], episodes, 27)
    assert_read_as(converted[1], episodes, 99)
