"""What the simulators' files, the replay buffers and the recorders' folders state of their spaces."""

import json

import numpy as np
import pytest

import robo_datasets as rd
from robo_datasets.core.space import Part, gripper, joints, position, rotation
from tests.support import replay_buffers
from tests.support.folders import write_agibot, write_gello, write_unitree
from tests.support.hdf5_layouts import ramp, robotwin, write, write_demos
from tests.support.helpers import QUICK, LeRobot
from tests.support.raw_recorders import write_bridge, write_droid
from tests.support.stated_spaces import (
    CLOSES,
    EULER,
    FINGERS,
    OPENS,
    ROTVEC,
    WXYZ,
    both,
    by_field,
    deltas,
    on,
    source_of,
    spaces,
)

PLUS_OPENS = gripper(open=1, closed=-1)
PANDA = (joints(7), FINGERS[0], FINGERS[0])
ROOT = "initial_state/articulation/robot/root_pose"


def isaac(folder, task="Isaac-Stack-Cube-Franka-IK-Rel-v0", width=7, scale=0.5, turn=(1, 0, 0, 0), version=0):
    actions = ramp(6, width)
    demo = {"actions": actions, "obs/eef_pos": ramp(6, 3), "obs/eef_quat": ramp(6, 4), "obs/gripper_pos": ramp(6, 2)}
    demo |= {"processed_actions": np.c_[actions[:, :6] * scale, np.zeros((6, 2))]} if scale else {}
    demo |= {ROOT: [[0.0, 0, 0, *turn]]} if turn else {}
    attributes = {"/": {"format_version": version}, "data": {"env_args": {"env_name": task, "type": 2}}}
    return write_demos(folder / "a.hdf5", [demo], attributes)


def test_isaac_lab(tmp_path):
    assert spaces(isaac(tmp_path)) == ((*WXYZ, *FINGERS), (*deltas("rotvec", 0.5, 0.5), PLUS_OPENS))


@pytest.mark.parametrize(
    ("settings", "arm"),
    [
        ({"scale": None}, deltas("rotvec", None, None)),
        ({"scale": [1, 1, 1, 2, 2, 2]}, deltas("rotvec", None, None)),
        ({"turn": (0, 0, 0, 1)}, deltas("rotvec", 0.5, 0.5, frame="base")),
        ({"turn": (0, 0, 0, 1), "version": 1}, deltas("rotvec", 0.5, 0.5)),
        ({"turn": None}, deltas("rotvec", 0.5, 0.5, frame="base")),
        ({"task": "Franka-IK-Abs", "width": 8}, (position(frame="controller"), rotation("wxyz", frame="controller"))),
        ({"task": "Franka-IK-Abs", "width": 36}, None),
        ({"task": "Isaac-Stack-Cube-Franka-v0"}, None),
    ],
)
def test_an_isaac_lab_file_shows_its_scale_and_its_frame(settings, arm, tmp_path):
    assert spaces(isaac(tmp_path, **settings))[1] == (arm and (*arm, PLUS_OPENS))


def test_isaac_lab_leaves_another_robots_gripper_and_an_unsettled_order_unknown(tmp_path):
    state, action = spaces(isaac(tmp_path, "Isaac-Lift-Own-IK-Rel-v0", version=1))
    assert (state[1:], action[2]) == ((Part("rotation", 4), gripper(), gripper()), gripper())


def test_robotwin(tmp_path):
    path = write(tmp_path / "episode0.hdf5", robotwin() | {"endpose/right_endpose": ramp(6, 7)})
    assert spaces(path) == (both(joints(6), OPENS),) * 2
    as_stored = by_field(path, "none")
    assert as_stored["joint_action/vector"] == both(joints(6), OPENS)
    assert as_stored["endpose/right_endpose"] == on("right", *WXYZ)


@pytest.mark.parametrize(("writer", "expected"), [("RoboTwin", both(joints(7), OPENS)), ("a real robot", None)])
def test_robotwins_newer_layout_has_other_writers_too(writer, expected, tmp_path):
    content = {
        f"{group}/{side}_{part}_joint_states": ramp(6, width)
        for group in ("state", "action")
        for side in ("left", "right")
        for part, width in (("arm", 7), ("ee", 1))
    }
    assert spaces(write(tmp_path / "a.hdf5", content, {"/": {"source_format": writer}})) == (expected, expected)


def maniskill(folder, mode, width, robot="panda"):
    series = {"actions": ramp(6, width), f"env_states/articulations/{robot}": ramp(7, 31)}
    path = write(folder / "trajectory.h5", {f"traj_0/{key}": values for key, values in series.items()})
    description = {"env_info": {"env_id": "PickCube-v1"}, "episodes": [{"episode_id": 0, "control_mode": mode}]}
    path.with_suffix(".json").write_text(json.dumps(description))
    return path


STEP = position(mode="delta", scale=0.1, frame="base")


@pytest.mark.parametrize(
    ("mode", "width", "arm"),
    [
        ("pd_joint_pos", 8, (joints(7),)),
        ("pd_joint_delta_pos", 8, (joints(7, mode="delta", scale=0.1),)),
        ("pd_joint_target_delta_pos", 8, (Part("unknown", 7),)),
        ("pd_ee_delta_pos", 4, (STEP,)),
        ("pd_ee_delta_pose", 7, (STEP, Part("rotation", 3, "delta", scale=None, frame="base"))),
    ],
)
def test_maniskill(mode, width, arm, tmp_path):
    assert spaces(maniskill(tmp_path, mode, width)) == (PANDA, (*arm, PLUS_OPENS))


def test_maniskills_other_robots_are_unknown(tmp_path):
    assert spaces(maniskill(tmp_path, "pd_joint_pos", 8, "xarm7")) == (None, None)


def test_maniskills_rotation_is_not_named_as_a_rotation_vector(tmp_path, out):
    path = maniskill(tmp_path, "pd_ee_delta_pose", 7)
    rd.export_lerobot(path, out, run=QUICK)
    assert LeRobot(out).features["action"]["names"][3:6] == ["rotation_0", "rotation_1", "rotation_2"]
    assert "rx" in source_of(path).info().profile.spec["action_names"]  # as released jobs have stored it
    assert not rd.verify(out, against=path).problems


def buffer(folder, **widths):
    data = {key: ramp(6, width).astype(np.float32) for key, width in widths.items()}
    return replay_buffers.write(folder / "a.zarr", data, [6])


UMI = {"robot0_eef_pos": 3, "robot0_eef_rot_axis_angle": 3, "robot0_gripper_width": 1}
HAND = (*ROTVEC, gripper())


@pytest.mark.parametrize(
    ("widths", "expected"),
    [
        (UMI, (HAND, HAND)),
        (UMI | {"action": 7, "robot0_joint_pos": 6}, (HAND, HAND)),
        (UMI | {"action": 7}, (HAND, None)),
        ({"robot_eef_pose": 6, "action": 6, "robot_eef_pose_vel": 6, "robot_joint": 6}, (ROTVEC, ROTVEC)),
        ({"robot_eef_pose": 6, "action": 6, "robot_eef_pose_vel": 6, "robot_joint": 7}, (None, None)),
    ],
)
def test_replay_buffers(widths, expected, tmp_path):
    assert spaces(buffer(tmp_path, **widths)) == expected


def test_unitree(tmp_path):
    write_unitree(tmp_path / "episode_0001")
    assert spaces(tmp_path) == ((*both(joints(7)), *both(gripper())),) * 2


def test_a_unitree_arm_without_a_hand_may_end_in_a_gripper(tmp_path):
    file = write_unitree(tmp_path / "episode_0001")
    file.write_text(file.read_text().replace("_ee", "_unused"))
    arms = [(joints(6, side=side), Part("unknown", 1)) for side in ("left", "right")]
    assert spaces(tmp_path)[1] == (*arms[0], *arms[1])


@pytest.mark.parametrize(
    ("width", "state", "action"),
    [
        (8, (joints(7), gripper()), (joints(7), CLOSES)),
        (16, both(joints(7), gripper()), both(joints(7), CLOSES)),
        (7, (joints(6), Part("unknown", 1)), (joints(6), Part("unknown", 1))),
        (6, None, None),
    ],
)
def test_gello(width, state, action, tmp_path):
    write_gello(tmp_path / "0304_120000", np.arange(6) / 10, width=width)
    assert spaces(tmp_path) == (state, action)


def test_agibot(tmp_path):
    arms = both(joints(7))
    expected = (*arms, *both(gripper()), Part("other", 4)), (*arms, *both(CLOSES), Part("other", 6))
    assert spaces(write_agibot(tmp_path)) == expected


def test_agibots_dexterous_hands_are_no_grippers(tmp_path):
    hands = {f"{group}/effector/position": ramp(10, 12) for group in ("state", "action")}
    assert spaces(write_agibot(tmp_path, changes=hands))[1][2:4] == both(Part("other", 6))


def test_raw_droid(tmp_path):
    write_droid(tmp_path, 0)
    assert spaces(tmp_path) == ((joints(7), CLOSES),) * 2
    own = {
        "state": "s.trajectory.observation.robot_state.cartesian_position",
        "action": "s.trajectory.action.cartesian_velocity",
    }
    assert spaces(tmp_path, own) == (EULER, deltas("euler", 0.075, 0.15))


def test_raw_bridge(tmp_path):
    write_bridge(tmp_path, 0)
    assert spaces(tmp_path) == ((*EULER, OPENS), (*deltas("euler"), OPENS))
