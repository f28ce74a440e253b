"""The folders that DROID's and Bridge's own recorders write."""

import pickle

import numpy as np

from tests.support.folders import picture, ramp, write, write_hdf5, write_json, write_picture, write_video

DROID_CAMERAS = [f"observation/{name}_left" for name in ("exterior_image_1", "exterior_image_2", "wrist_image")]
MENU_TASK = "Move object into or out of container (ex: drawer, clothes hamper, plate, trashcan, washer)"
SESSION, LAGGING_SESSION = "2023-04-19_09-18-15", "2021-06-01_10-00-00"


def droid_name(number, outcome="success"):
    return f"LAB/{outcome}/2023-07-07/Fri_Jul__7_09:42:{number:02}_2023"


def droid_uuid(number):
    return f"LAB+4b1a56cc+2023-07-07-09h-42m-{number:02}s"


def droid_series(steps, base=0):
    widths = {"cartesian": 6, "joint": 7, "gripper": 1}
    names = [
        f"observation/robot_state/{name}" for name in ("cartesian_position", "joint_positions", "gripper_position")
    ]
    names += [f"action/{part}_{quantity}" for quantity in ("position", "velocity") for part in widths]
    pairs = enumerate(zip(names, [*widths.values()] * 3, strict=True))
    return {name: ramp(steps, width, base + 10 * place).squeeze() for place, (name, width) in pairs}


def write_droid(top, number, outcome="success", *, task="Open the box", steps=8, frames=None, has_metadata=True):
    """Camera k of `DROID_CAMERAS` shows `picture` 10 * k + step. Each episode has its own serials."""
    home = top / droid_name(number, outcome)
    serials = {"ext1": f"220087{number:02}", "ext2": f"244003{number:02}", "wrist": f"230266{number:02}"}
    data = droid_series(steps, number) | {"observation/timestamp/skip_action": np.zeros(steps, bool)}
    for place, (role, serial) in enumerate(serials.items()):
        data[f"observation/camera_type/{serial}"] = np.full(steps, int(role != "wrist"))
        data[f"observation/camera_extrinsics/{serial}_left"] = ramp(steps, 6, place)
        film = [picture(10 * place + step) for step in range((frames or {}).get(role, steps))]
        write_video(home / f"recordings/MP4/{serial}.mp4", film, 60)
        write(home / f"recordings/MP4/{serial}-stereo.mp4", b"never opened")
        write(home / f"recordings/SVO/{serial}.svo", b"never opened")
        write_json(home / f"recordings/MP4/{serial}_timestamps.json", list(range(len(film))))
    write_hdf5(home / "trajectory.h5", data, current_task=task, success=outcome == "success")
    if has_metadata:
        stated = {"uuid": droid_uuid(number), "lab": "LAB", "success": outcome == "success", "current_task": task}
        stated |= {"hdf5_path": f"{droid_name(number, outcome).removeprefix('LAB/')}/trajectory.h5"}
        stated |= {f"{role}_cam_serial": serial for role, serial in serials.items()}
        write_json(home / f"metadata_{droid_uuid(number)}.json", stated | {"wrist_cam_extrinsics": [0.5] * 6})
    return home


def write_bridge(top, number, session=SESSION, *, rows=6, cameras=1, labels="Open the box", as_dictionaries=True):
    """Camera k shows `picture` 10 * k + step."""
    home = top / session / f"raw/traj_group0/traj{number}"
    for camera in range(cameras):
        for step in range(rows):
            write_picture(home / f"images{camera}/im_{step}.jpg", picture(10 * camera + step))
    observations = {
        "full_state": ramp(rows, 7, number),
        "state": ramp(rows, 5, number),
        "qpos": ramp(rows, 6, 20),
        "eef_transform": np.tile(np.eye(4), (rows, 1, 1)),
        "time_stamp": (1_622_500_000 if session == LAGGING_SESSION else 1_681_900_000) + np.arange(rows) / 5,
        "env_done": np.arange(rows) == rows - 1,
    }
    actions = list(ramp(rows - 1, 7, 5))
    if as_dictionaries:
        actions = [
            {"actions": one, "new_robot_transform": np.eye(4), "policy_type": "VRTeleopPolicy"} for one in actions
        ]
    write(home / "obs_dict.pkl", pickle.dumps(observations))
    write(home / "policy_out.pkl", pickle.dumps(actions))
    write(home / "agent_data.pkl", b"csensor_msgs.msg\nCameraInfo\n.")
    if labels is not None:
        write(home / "lang.txt", labels)
    write_json(top / session / "config.json", {"agent": {"T": 50}})
    return home
