"""The shipped profiles of HDF5, against values worked out by hand."""

import json

import h5py
import numpy as np
import pytest

import robo_datasets as rd
from tests.support.edits import run_command
from tests.support.foreign_lerobot import said
from tests.support.hdf5_layouts import env_args, frames, jpegs, libero, ramp, robomimic, robotwin, write, write_demos
from tests.support.helpers import JOBS, QUICK, LeRobot, assert_same_film, counts, is_red, load, video_frames

NAMED = rd.BuildOptions(name="my_robot")


def convert(job, source, out, **inputs):
    if job == "build":
        return rd.build(source, data_dir=out, inputs=rd.InputOptions(**inputs), options=NAMED, run=QUICK)
    return rd.export(job, source, out, inputs=rd.InputOptions(**inputs), run=QUICK)


def opened(path, **inputs):
    return rd.open_dataset(path, inputs=rd.InputOptions(**inputs))


def test_robomimic_to_lerobot(out, tmp_path):
    attributes = {"data": env_args(control_freq=10, robots=["Panda"])}
    path = write_demos(tmp_path / "lift.hdf5", {10: robomimic(5, 1), 2: robomimic(6)}, attributes)
    summary = rd.export_lerobot(path, out, run=QUICK)
    stored = LeRobot(out)
    assert [row["source_path"] for row in stored.episodes] == ["lift.hdf5/demo_2", "lift.hdf5/demo_10"]
    assert stored.column("observation.state")[1].tolist() == [110, 111, 112, 210, 211, 212, 213, 310, 311]
    assert stored.column("action", 1).tolist() == ramp(5, 7, 1).tolist()
    assert stored.features["action"]["names"] == ["x", "y", "z", "rx", "ry", "rz", "gripper"]
    assert (stored.info["fps"], stored.info["robot_type"]) == (10, "Panda")
    cameras = [key.removeprefix("observation.images.") for key in stored.features if "images" in key]
    assert cameras == ["agentview_image", "robot0_eye_in_hand_image"]
    assert_same_film(stored.frames("observation.images.agentview_image", 0), frames(6))
    assert json.loads(stored.episodes[0]["source_metadata"])["success"] is True
    assert "obs/object, states left out" in said(summary) and "next_obs/agentview_image" in said(summary)


def test_masks_are_splits_and_rewards_tell_success(out, tmp_path):
    demos = [robomimic(4), robomimic(5, rewards=np.full(5, 0.25)), robomimic(6), robomimic(7), robomimic(8)]
    masks = {"mask__train": [b"demo_0", b"demo_1", b"demo_4", b"demo_99"], "mask__valid": [b"demo_2", b"demo_4"]}
    path = write_demos(tmp_path / "lift.hdf5", demos, **masks)
    summary = convert("build", path, out)
    assert summary.splits == {"train": 2, "val": 2, "other": 1} and "in both mask/train and" in said(summary)
    good, bad = load(summary.folder)
    assert (good["episode_metadata/success"], bad["episode_metadata/success"]) == (True, False)
    assert good["steps/reward"].tolist() == [0, 0, 1, 1] and bad["steps/reward"].tolist() == 5 * [0.25]
    assert good["steps/is_terminal"].tolist() == [0, 0, 0, 1] and not bad["steps/is_terminal"].any()
    np.testing.assert_array_equal(good["steps/observation/agentview_image"], frames(4))
    assert [len(one) for one in opened(path, require_success=True, split="train")] == [4]


def test_two_arms_of_robomimic(tmp_path):
    second = {
        f"obs__robot1_{part}": ramp(6, n, 1000) for part, n in (("eef_pos", 3), ("eef_quat", 4), ("gripper_qpos", 2))
    }
    data = opened(write_demos(tmp_path / "a.hdf5", [robomimic(actions=ramp(6, 14), **second)]))
    assert next(iter(data))["observation/state"][0, 8:11].tolist() == [301, 1000, 1001]
    assert data.info.labels["action"].axes[6:8] == ["robot0_gripper", "robot1_x"]


@pytest.mark.parametrize(
    ("controller", "is_relative"),
    [({}, True), ({"control_delta": False}, False), ({"body_parts": {"right": {"input_type": "absolute"}}}, False)],
)
def test_the_controller_says_whether_actions_are_relative(controller, is_relative, tmp_path):
    path = write_demos(tmp_path / "a.hdf5", [robomimic()], {"data": env_args(controller_configs=controller)})
    if is_relative:
        with pytest.raises(rd.ConversionError, match="relative"):
            opened(path, resample=10)
    else:
        assert next(iter(opened(path, resample=10)))["action"][:, 0].tolist() == [0, 20, 40]


def test_mimicgen_has_no_rewards_and_series_of_other_lengths(out, tmp_path):
    demo = robomimic(rewards=None, dones=None, src_demo_inds=[3, 1], datagen_info__eef_pose=np.ones((6, 4, 4)))
    path = write_demos(tmp_path / "a.hdf5", [demo])
    (episode,) = load(convert("build", path, out).folder)
    assert episode["steps/reward"].tolist() == [0, 0, 0, 0, 0, 1] and "episode_metadata/success" not in episode
    assert "src_demo_inds left out: not as many steps" in said(convert("lerobot", path, out / "all", profile="none"))


@pytest.mark.grid
@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("as_published", [False, True])
def test_libero_is_upright_or_as_published(job, as_published, out, tmp_path):
    attributes = {"macros_image_convention": "opengl", "problem_info": {"language_instruction": '"open it"'}}
    path = write_demos(tmp_path / "a.hdf5", [libero()], {"data": attributes | env_args()})
    summary = convert(job, path, out, as_published=as_published)
    expected = frames(6)[:, :, ::-1] if as_published else frames(6)
    (episode,) = rd.open_dataset(summary.folder) if job in ("build", "lerobot") else [None]
    if episode:
        assert_same_film(np.asarray(episode["observation/agentview_rgb"]), expected)
        assert episode.task == "open it"
        assert episode["observation/state"][0].tolist() == [100, 101, 102, 103, 104, 105, 200, 201]
    elif job == "video":
        assert_same_film(video_frames(next(out.rglob("*agentview*.mp4"))), expected)
    assert "does nothing" not in said(summary)
    assert rd.verify(summary.folder, against=path, read_all=True, quiet=True).problems == []


def test_each_libero_file_says_which_way_up_it_is_and_its_name_is_the_task(out, tmp_path):
    write_demos(tmp_path / "in/KITCHEN_SCENE10_put_it_down_demo.hdf5", [libero()])
    write_demos(
        tmp_path / "in/lift_it_demo.hdf5", [libero(rows=slice(None))], {"data": {"macros_image_convention": "opencv"}}
    )
    episodes = list(opened(tmp_path / "in"))
    assert [one.task for one in episodes] == ["put it down", "lift it"]
    assert all(np.array_equal(one["observation/eye_in_hand_rgb"], frames(6, 1)) for one in episodes)
    convert("lerobot", tmp_path / "in", out)
    assert rd.verify(out, against=tmp_path / "in", quiet=True).problems == []


def test_libero_suits_openvla(out, tmp_path, capsys):
    path = write_demos(tmp_path / "open_it_demo.hdf5", [libero()])
    flags = ["--name", "libero_own", "--data-dir", out, "--for", "openvla", "--as-published", "--drop-noops"]
    status, printed = run_command(capsys, "build", path, *flags)
    assert status == 0 and "--dataset_name libero_own" in printed["next_command"]
    (episode,) = load(out / "libero_own/default/1.0.0")
    np.testing.assert_array_equal(episode["steps/observation/agentview_rgb"], frames(6)[:, :, ::-1])


def test_as_published_says_when_it_does_nothing(out, tmp_path):
    path = write_demos(tmp_path / "a.hdf5", [robomimic()])
    assert "--as-published does nothing here" in said(convert("video", path, out, as_published=True))


def test_robocasa(tmp_path):
    widths = {"base_pos": 3, "base_quat": 4, "base_to_eef_pos": 3, "base_to_eef_quat": 4}
    parts = {f"obs__robot0_{name}": ramp(6, width, 1000 * n) for n, (name, width) in enumerate(widths.items())}
    demos = 2 * [robomimic(actions=ramp(6, 12), **parts)]
    attributes = {f"data/demo_{n}": {"ep_meta": {"lang": task}} for n, task in enumerate(["open", "close"])}
    data = opened(write_demos(tmp_path / "a.hdf5", demos, attributes))
    assert data.info.format == "hdf5, robocasa" and [one.task for one in data] == ["open", "close"]
    expected = [0, 1, 2, 1000, 1001, 1002, 1003, 2000, 2001, 2002, 3000, 3001, 3002, 3003, 300, 301]
    assert next(iter(data))["observation/state"][0].tolist() == expected


@pytest.mark.parametrize(
    ("root", "first"), [({}, "qw"), ({"format_version": 0}, "qw"), ({"format_version": 1}, "quaternion_0")]
)
def test_isaac_lab(root, first, tmp_path):
    demo = {
        "actions": ramp(6, 7),
        "obs/eef_pos": ramp(6, 3),
        "obs/eef_quat": ramp(6, 4),
        "obs/gripper_pos": ramp(6, 2),
        "obs/table_cam": np.float32(frames(6) / 255),
        "initial_state/articulation/robot/joint_position": ramp(1, 9),
    }
    settings = {"env_name": "Isaac-Stack-IK-Rel-v0", "type": 2, "sim_args": {"dt": 0.01, "decimation": 4}}
    attributes = {
        "/": root,
        "data": {"env_args": settings},
        "data/demo_0": {"success": False},
        "data/demo_1": {"success": True},
    }
    data = opened(write_demos(tmp_path / "a.hdf5", [demo, demo], attributes), require_success=True)
    (episode,) = data
    assert (episode.source, data.fps, data.info.facts.actions.value) == ("a.hdf5/demo_1", 25, "relative")
    assert data.info.labels["observation/state"].axes[3] == first
    np.testing.assert_array_equal(episode["observation/table_cam"], frames(6))
    assert "obs/table_cam: floats from 0 to 1 rounded to 8 bits" in episode.warnings


@pytest.mark.parametrize(
    ("observed", "names"),
    [
        ([0, 0, 0.6, 0.8], ["qx", "qy", "qz", "qw"]),
        ([-0.8, 0, 0, -0.6], ["qw", "qx", "qy", "qz"]),  # as Isaac Lab's converter leaves it
        ([0, 1, 0, 0], [f"quaternion_{place}" for place in range(4)]),
    ],
)
def test_a_newer_isaac_lab_file_shows_its_order_by_an_objects_pose(observed, names, tmp_path):
    demo = {
        "actions": ramp(6, 7),
        "obs/eef_pos": ramp(6, 3),
        "obs/eef_quat": np.tile([1.0, 0, 0, 0], (6, 1)),
        "obs/gripper_pos": ramp(6, 2),
        "obs/cube_orientations": np.tile(np.float32(observed), (6, 1)),
        "initial_state/articulation/robot/root_pose": [[0.0, 0, 0, 0, 0, 0, 1]],
        "initial_state/rigid_object/cube/root_pose": [[0.4, 0.1, 0, 0, 0, 0.6, 0.8]],
    }
    attributes = {"/": {"format_version": 1}, "data": {"env_args": {"type": 2}}}
    data = opened(write_demos(tmp_path / "a.hdf5", [demo], attributes))
    assert data.info.labels["observation/state"].axes[3:7] == names
    assert next(iter(data))["observation/state"][0, 3:7].tolist() == [1, 0, 0, 0]


@pytest.mark.cases(1)
@pytest.mark.parametrize("has_base", [True, False])
def test_robocasas_success_is_in_dones(has_base, out, tmp_path):
    widths = {"base_pos": 3, "base_quat": 4, "base_to_eef_pos": 3, "base_to_eef_quat": 4} if has_base else {}
    parts = {f"obs__robot0_{name}": ramp(6, width) for name, width in widths.items()}
    dones = ([0, 0, 0, 1, 1, 1], [0, 0, 0, 0, 0, 1], [0] * 6)
    demos = [robomimic(seed=n, rewards=np.zeros(6), dones=one, **parts) for n, one in enumerate(dones)]
    attributes = {f"data/demo_{n}": {"ep_meta": {"lang": "open", "layout_id": 0}} for n in range(3)}
    path = write_demos(tmp_path / "a.hdf5", demos, attributes)
    assert [one.source for one in opened(path, require_success=True)] == ["a.hdf5/demo_0", "a.hdf5/demo_1"]
    built = sorted(load(convert("build", path, out).folder), key=lambda one: one["steps/action"][0, 0])
    assert [one["steps/is_terminal"].tolist() for one in built] == [[0] * 5 + [1], [0] * 5 + [1], [0] * 6]


def test_robomimics_last_done_is_no_success(tmp_path):
    (episode,) = opened(write_demos(tmp_path / "a.hdf5", [robomimic(rewards=np.zeros(6), dones=[0] * 5 + [1])]))
    assert episode.metadata["success"] is False


def test_robotwin(out, tmp_path):
    write(tmp_path / "task/data/episode0.hdf5", robotwin())
    instructions = tmp_path / "task/instructions/episode0.json"
    instructions.parent.mkdir()
    for task in ("Beat the block", "Hit it"):
        instructions.write_text(json.dumps({"seen": [task, "other"], "unseen": ["never"]}))
        assert counts(convert("lerobot", tmp_path / "task", out)) == (1, 0, 0, 0)
        assert LeRobot(out).tasks == [task]
    stored = LeRobot(out)
    assert stored.column("observation.state").tolist() == ramp(5, 14).tolist()
    assert stored.column("action").tolist() == ramp(5, 14, 10).tolist()
    assert stored.features["action"]["names"][5:8] == ["left_joint_5", "left_gripper", "right_joint_0"]
    assert is_red(stored.frames("observation.images.head_camera", 0))
    (halved,) = opened(tmp_path / "task", fps=20, resample=10)
    assert halved["action"][:, 0].tolist() == [20, 40]  # the next step that is kept


def newer_robotwin():
    return {
        f"{group}/{side}_{part}_joint_states": ramp(4, width, start + offset + 7 * (side == "right"))
        for group, start in (("state", 0), ("action", 10))
        for side in ("left", "right")
        for part, width, offset in (("arm", 6, 0), ("ee", 1, 6))
    }


@pytest.mark.parametrize(
    ("writer", "frequency", "fps"), [("RoboTwin", 15, 16.67), ("RoboTwin", 5, 50), ("a real robot", 25, 25)]
)
@pytest.mark.parametrize("content", [newer_robotwin(), {"state": ramp(4, 7), "action": ramp(4, 7)}])
def test_robotwins_frequency_is_a_stride(content, writer, frequency, fps, tmp_path):
    content = content | {"additional_info/frequency": np.int32(frequency)}
    assert opened(write(tmp_path / "a.hdf5", content, {"/": {"source_format": writer}})).fps == fps


def strings(*texts):
    return np.array(texts, h5py.string_dtype())


@pytest.mark.parametrize(
    ("datasets", "attributes"),
    [
        ({"instructions": strings("Stack them"), "instruction": "Stack them"}, {}),
        ({"instructions": strings("Stack them", "Pile them up")}, {}),
        ({"instructions": strings("Stack them", "b", "c", "one for each step")}, {}),
        ({"instructions": np.array([b"", b"Stack them"])}, {}),
        ({"instructions": "Stack them"}, {}),
        ({"instructions": json.dumps({"unseen": ["never"], "seen": ["Stack them"]})}, {}),
        ({"instructions": json.dumps([""]), "instruction": "Stack them"}, {}),
        ({}, {"instructions": strings("Stack them", "Pile them up")}),
    ],
)
def test_robotwins_instructions_in_every_form(datasets, attributes, tmp_path):
    (episode,) = opened(write(tmp_path / "a.hdf5", newer_robotwin() | datasets, {"/": attributes}))
    assert episode["language_instruction"].tolist() == 4 * ["Stack them"]


def test_newer_robotwin_marks_its_true_colour_jpegs(tmp_path):
    comment = b"\xff\xfe\x00\x0aXPL-RGB1"
    content = newer_robotwin() | {
        "vision/cam_head/colors": np.array([one[:2] + comment + one[2:] for one in jpegs(frames(4))]),
        "vision/cam_left_wrist/colors": jpegs(frames(4)[..., ::-1]),
        "instructions": json.dumps(["Stack them"]),
        "additional_info/frequency": 15,
    }
    data = opened(write(tmp_path / "episode_0.hdf5", content))
    (episode,) = data
    assert (episode.task, data.fps, episode["action"].tolist()) == ("Stack them", 15, ramp(4, 14, 10).tolist())
    assert is_red(episode["observation/cam_head"]) and is_red(episode["observation/cam_left_wrist"])


def test_a_raw_robosuite_file_says_that_it_has_no_observations(out, tmp_path):
    path = write_demos(tmp_path / "demo.hdf5", [{"actions": ramp(6, 7), "states": ramp(6, 32)}])
    with pytest.raises(rd.ConversionError, match=r"demo\.hdf5.*no observations.*dataset_states_to_obs"):
        convert("lerobot", path, out)
    assert not out.exists()


def test_a_file_of_another_rate_or_layout_fails_by_name(out, tmp_path):
    write_demos(tmp_path / "in/a.hdf5", 6 * [robomimic()], {"data": env_args()})
    write_demos(tmp_path / "in/b.hdf5", [robomimic()], {"data": env_args(control_freq=10)})
    write_demos(tmp_path / "in/c.hdf5", [libero()])
    summary = convert("lerobot", tmp_path / "in", out)
    reasons = {failure.source: failure.reason for failure in summary.failed}
    assert summary.written == 6 and "its fps is 10 where most episodes have 20" in reasons["b.hdf5"]
    assert "there is no field obs.robot0_eef_pos" in reasons["c.hdf5"]
    assert rd.verify(out, against=tmp_path / "in", quiet=True).problems == []


def test_a_shipped_profile_can_be_named(tmp_path):
    path = write_demos(tmp_path / "a.hdf5", [libero()])
    assert len(list(opened(path, profile="libero"))) == 1
    with pytest.raises(rd.ConversionError, match="is of the layout libero"):
        opened(path, profile="robomimic")
    with pytest.raises(rd.ConversionError, match="nor one of auto, none, robomimic, libero"):
        opened(path, profile="bridge_dataset")
