"""Made-up HDF5 files in the layouts of robomimic and its relatives."""

import json

import h5py
import numpy as np

from dummy_data.generate import film, jpeg, write_hdf5

SIZE = (32, 48)


def ramp(steps, width, start=0):
    """Value v of step t is start + 10 t + v."""
    return start + 10.0 * np.arange(steps)[:, None] + np.arange(width)


def frames(steps, camera=0, seed=0):
    return film(seed, camera, steps, SIZE)


def jpegs(pixels):
    """As fixed-width strings."""
    return np.array([jpeg(np.ascontiguousarray(frame)) for frame in pixels])


def write(path, content, attributes=None):
    """`attributes` is by group. Dictionaries among them are stored as JSON."""
    write_hdf5(path, content)
    with h5py.File(path, "a") as file:
        for group, values in (attributes or {}).items():
            for name, value in values.items():
                file[group].attrs[name] = json.dumps(value) if isinstance(value, dict) else value
    return path


def write_demos(path, demos, attributes=None, **further):
    """`demos` is a list, or a dictionary by number."""
    numbered = demos.items() if isinstance(demos, dict) else enumerate(demos)
    content = {f"data/demo_{number}/{key}": value for number, demo in numbered for key, value in demo.items()}
    return write(path, content | {key.replace("__", "/"): value for key, value in further.items()}, attributes)


def robomimic(steps=6, seed=0, **changes):
    demo = {
        "actions": ramp(steps, 7, seed),
        "obs/robot0_eef_pos": ramp(steps, 3, 100),
        "obs/robot0_eef_quat": ramp(steps, 4, 200),
        "obs/robot0_gripper_qpos": ramp(steps, 2, 300),
        "obs/object": ramp(steps, 10),
        "obs/agentview_image": frames(steps, 0, seed),
        "obs/robot0_eye_in_hand_image": frames(steps, 1, seed),
        "next_obs/agentview_image": frames(steps, 0, seed + 1),
        "states": ramp(steps, 32),
        "rewards": 1.0 * (np.arange(steps) >= steps - 2),
        "dones": 1 * (np.arange(steps) >= steps - 2),
    }
    return demo | {key.replace("__", "/"): value for key, value in changes.items()}


def env_args(**kwargs):
    return {"env_args": {"env_name": "Lift", "type": 1, "env_kwargs": {"control_freq": 20} | kwargs}}


def libero(steps=6, rows=slice(None, None, -1)):
    return {
        "actions": ramp(steps, 7),
        "obs/ee_states": ramp(steps, 6, 100),
        "obs/gripper_states": ramp(steps, 2, 200),
        "obs/joint_states": ramp(steps, 7, 300),
        "obs/agentview_rgb": frames(steps)[:, rows],
        "obs/eye_in_hand_rgb": frames(steps, 1)[:, rows],
        "rewards": np.uint8(np.arange(steps) == steps - 1),
    }


def robotwin(steps=6):
    vector = ramp(steps, 14)
    return {
        "joint_action/left_arm": vector[:, :6],
        "joint_action/left_gripper": vector[:, 6],
        "joint_action/right_arm": vector[:, 7:13],
        "joint_action/right_gripper": vector[:, 13],
        "joint_action/vector": vector,
        "observation/head_camera/rgb": jpegs(frames(steps)[..., ::-1]),
        "observation/head_camera/intrinsic_cv": np.ones((steps, 3, 3)),
        "observation/left_camera/rgb": jpegs(frames(steps, 1)[..., ::-1]),
        "pointcloud": np.zeros((steps, 0)),
    }


def own_layout(steps=6, **changes):
    """No shipped profile knows it."""
    content = {
        "robot/joint_pos": ramp(steps, 3, 100),
        "robot/joint_vel": ramp(steps, 3, 200),
        "robot/joint_target": ramp(steps, 3),
        "images/front": frames(steps),
        "calibration": np.eye(4),
    }
    return content | {key.replace("__", "/"): value for key, value in changes.items()}


OWN_PROFILE = {"state": "s.robot.joint_pos", "action": "s.robot.joint_target", "fps": 10}


def sample(folder):
    write_demos(folder / "hdf5/a.hdf5", [robomimic(6), robomimic(7, 1)], {"data": env_args()})
    write_demos(folder / "hdf5/b.hdf5", [robomimic(8, 2)], {"data": env_args()})
    return folder / "hdf5"
