"""Inputs and jobs that the tests of several folders use."""

import numpy as np

from dummy_data.generate import agilex_episode, bridge_trajectory, film, jpeg, write_hdf5
from tests.support.helpers import DUMMY

HOSTILE = '<img src=x onerror="document.title=1">\x1b[2J & {{ 7*7 }}'


PROFILE = {
    "state": "o.joints[1:2] inv(o.grip)",
    "state_names": ["elbow", "open"],
    "action": ["a.move"],
    "columns": {"next.done": "a.stop"},
    "language": "s.words",
    "cameras": {"wrist": "hand"},
    "bgr_cameras": "hand",
    "fps": 7.5,
    "robot_type": "my arm",
}


COMMANDS = {
    "build": ["build", "agilex", DUMMY / "agilex", "--data-dir"],
    "tfrecord": ["export", "tfrecord", DUMMY / "bridge"],
    "video": ["export", "video", DUMMY / "droid"],
    "lerobot": ["export", "lerobot", DUMMY / "droid"],
}


def write_troubled(folder):
    """One sound episode, and one with each kind of trouble."""
    steps, size = 14, (48, 64)

    def episode(seed):
        return agilex_episode(seed, steps, size) | {"base_action": np.zeros((steps, 2), np.float32)}

    frame, with_nan = jpeg(film(0, 0, 1, size)[0][..., ::-1]), episode(6)["action"]
    with_nan[5, 0] = np.nan
    contents = {
        "a_sound": episode(0),
        "black": episode(1) | {"observations/images/cam_high": np.zeros((steps, *size, 3), np.uint8)},
        "copy": episode(0),
        "frozen": episode(3) | {"observations/images/cam_left_wrist": np.array([frame] * steps)},
        "mute": episode(4) | {"instruction": ""},
        "nan": episode(6) | {"action": with_nan},
        "still": episode(5) | {"observations/qpos": np.ones((steps, 14), np.float32)},
    }
    for name, content in contents.items():
        write_hdf5(folder / f"{name}.hdf5", content)
    return folder


def changed(seed, drop=(), **series):
    trajectory = bridge_trajectory(seed)
    for step, observation in enumerate(trajectory["observations"]):
        observation.update({key: values[step] for key, values in series.items()})
        for key in drop:
            del observation[key]
    return trajectory
