"""Recordings that are folders of files, as home-made rigs and known recorders write them."""

import io
import json
import pickle
from datetime import datetime, timedelta

import av
import h5py
import numpy as np
from PIL import Image

from dummy_data.generate import film
from tests.support.video_files import REPEATABLE

EPOCH = 1_700_000_000
JOINTS = ("shoulder", "elbow", "grip")


def ramp(steps, width, base=0):
    """Step k begins with base + k / 10."""
    return base + np.arange(steps)[:, None] / 10 + np.arange(width) / 1000


def picture(number, size=(48, 64)):
    """Grey 20 + 6 * number, with a red corner."""
    frame = np.full((*size, 3), 20 + 6 * (number % 36), np.uint8)
    frame[:16, :16] = (255, 0, 0)
    return frame


def numbers_of(camera):
    """Which `picture` each frame is."""
    frames = np.asarray(camera).astype(float)
    assert (frames[:, 4, 4, 0] > 200).all() and (frames[:, 4, 4, 2] < 60).all()
    return np.rint((frames[:, 32:, 32:].mean(axis=(1, 2, 3)) - 20) / 6).astype(int).tolist()


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def write_json(path, value):
    return write(path, json.dumps(value))


def write_table(path, header, rows, separator=","):
    lines = [header, *rows] if header else rows
    return write(path, "".join(separator.join(map(str, line)) + "\n" for line in lines))


def write_array(path, **arrays):
    file = io.BytesIO()
    np.savez(file, **arrays) if path.suffix == ".npz" else np.save(file, *arrays.values())
    return write(path, file.getvalue())


def write_hdf5(path, data, **attributes):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(data)
        file.attrs.update(attributes)
    return path


def write_picture(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, quality=95)
    return path


def write_pictures(folder, names):
    for number, name in enumerate(names):
        write_picture(folder / name, picture(number))


def write_video(path, frames, fps=10, crf=12):
    """`frames` may be a count of `picture`s."""
    frames = list(map(picture, range(frames))) if isinstance(frames, int) else frames
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(f"file:{path}", "w") as container:
        height, width, _ = frames[0].shape
        options = REPEATABLE | {"crf": str(crf)}
        stream = container.add_stream("libx264", fps, options, width=width, height=height, pix_fmt="yuv420p")
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return path


def write_log(path, steps, base=0, fps=10):
    """A table of times since 1970, the joints, and their targets."""
    header = ["t", *JOINTS, *(f"target_{name}" for name in JOINTS)]
    rows = np.hstack([EPOCH + np.arange(steps)[:, None] / fps, ramp(steps, 3, base), ramp(steps, 3, base + 5)])
    return write_table(path, header, rows.tolist())


LOG_PROFILE = {
    "state": "s.log[shoulder,elbow,grip]",
    "action": "s.log[target_shoulder,target_elbow,target_grip]",
}


def sample(folder):
    """For the contract of every source."""
    for number in range(3):
        home, steps = folder / "takes" / f"episode_{number}", 6 + number
        frames = film(number, 0, steps, (48, 64))
        write_array(home / "robot.npz", state=ramp(steps, 32, number), action=ramp(steps, 32, number + 5))
        write_json(home / "meta.json", {"task": "Stack the cups", "fps": 10})
        for step, frame in enumerate(frames):
            write_picture(home / f"top/{step}.png", frame)
    return folder / "takes"


def write_unitree(home, steps=6, goal="Stack the cups", lost=(), arms=None):
    """`arms` gives the joints of both arms at a step, for a base value."""
    records = []
    for step in (step for step in range(steps) if step not in lost):
        colors = {f"color_{k}": f"colors/{step:06}_color_{k}.jpg" for k in range(2)}
        depths = {"depth_0": f"depths/{step:06}_depth_0.jpg"}
        for name in (*colors.values(), *depths.values()):
            write_picture(home / name, picture(step))

        def limbs(base, step=step):
            joints = (arms or (lambda step, base: ramp(steps, 14, base)[step]))(step, base).tolist()
            values = {"left_arm": joints[:7], "right_arm": joints[-7:], "left_ee": [base], "right_ee": [base + 1]}
            return {name: {"qpos": one, "qvel": [], "torque": []} for name, one in values.items()} | {
                "body": {"qpos": []}
            }

        records.append(
            {"idx": step, "colors": colors, "depths": depths, "states": limbs(0), "actions": limbs(5), "tactiles": None}
        )
    info = {
        "author": "unitree",
        "image": {"width": 640, "height": 480, "fps": 30.0},
        "joint_names": {"left_arm": ["a", "b"]},
    }
    return write_json(home / "data.json", {"info": info, "text": {"goal": goal, "desc": "More"}, "data": records})


def write_gello(home, seconds, *, is_faithful=False, width=7):
    """A step at each of these times. The first is a whole second, whose name has no fraction."""
    for step, second in enumerate(seconds):
        joints = ramp(len(seconds), width)[step]
        content = {
            "joint_positions": joints,
            "joint_velocities": joints * 2 if is_faithful else joints,
            "ee_pos_quat": np.ones(7) * is_faithful,
            "gripper_position": np.array(joints[-1]),
            "control": joints + 5,
            "wrist_rgb": picture(step),
            "wrist_depth": np.full((48, 64, 1), 900, np.uint16),
        }
        moment = datetime(2025, 3, 4, 12, 0, 0) + timedelta(seconds=second)
        write(home / f"{moment.isoformat()}.pkl", pickle.dumps(content))


def write_agibot(top, episodes=(648642, 648649), steps=10, changes=None):
    listed = []
    for episode in episodes:
        data = {"timestamp": EPOCH * 10**9 + np.arange(steps) * 33_333_333}
        for group, base in (("state", 0), ("action", 5)):
            widths = {"joint": 14, "effector": 2, "head": 2, "waist": 2}
            data |= {f"{group}/{part}/position": ramp(steps, width, base) for part, width in widths.items()}
        data |= {"state/effector/position": np.full((steps, 2), 35.0), "action/robot/velocity": np.zeros((steps, 2))}
        write_hdf5(top / f"proprio_stats/327/{episode}/proprio_stats.h5", data | (changes or {}))
        for camera in ("head", "hand_left"):
            write_video(top / f"observations/327/{episode}/videos/{camera}_color.mp4", steps, 30)
        for step in range(steps):
            depth = np.full((48, 64), 900 + step, np.uint16)
            write_picture(top / f"observations/327/{episode}/depth/head_depth_{step:06}.png", depth)
        subtasks = [
            {"start_frame": 2, "end_frame": 6, "action_text": "Take the pear.", "skill": "Pick"},
            {"start_frame": 6, "end_frame": 10, "action_text": "Put it in the bag.", "skill": "Place"},
        ]
        listed.append({"episode_id": episode, "task_name": "Shop", "label_info": {"action_config": subtasks}})
    write_json(top / "task_info/task_327.json", listed)
    return top
