"""The DROID and AgileX workloads, re-packed into the general formats."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

import robo_datasets as rd
from tests.support import bags, hdf5_layouts, replay_buffers

BAG_FPS = 25
BAG_PROFILE = {"state": "s.joint_states.position", "action": "s.joint_command.position", "fps": BAG_FPS}


def _shrunk(source: Path, height: int, width: int) -> Iterable[rd.Episode]:
    return rd.open_dataset(source).map(rd.Resize(height, width))


def write_robomimic(droid: Path, folder: Path) -> Path:
    """One file, with two raw cameras of LIBERO's size."""
    demos = []
    for episode in _shrunk(droid, 128, 128):
        pose = episode["observation/cartesian_position"]
        demos.append({
            "actions": episode["action"],
            "obs/robot0_eef_pos": pose[:, :3],
            "obs/robot0_eef_quat": pose[:, 2:],
            "obs/robot0_gripper_qpos": np.tile(episode["observation/gripper_position"], 2),
            "obs/agentview_image": np.asarray(episode["observation/exterior_image_1_left"]),
            "obs/robot0_eye_in_hand_image": np.asarray(episode["observation/wrist_image_left"]),
        })  # fmt: skip
    return hdf5_layouts.write_demos(folder / "robomimic.hdf5", demos, {"data": hdf5_layouts.env_args()})


def write_zarr(droid: Path, folder: Path) -> Path:
    """One camera of UMI's size, in Blosc chunks of about 2 MB, as Diffusion Policy chooses them."""
    episodes = list(_shrunk(droid, 224, 224))
    keys = {"action": "action", "state": "observation/joint_position", "img": "observation/wrist_image_left"}
    data = {name: np.concatenate([np.asarray(one[key]) for one in episodes]) for name, key in keys.items()}
    return replay_buffers.write(folder / "buffer.zarr", data, list(map(len, episodes)), rows=13)


def write_bag(agilex: Path, folder: Path, *, raw: bool) -> Path:
    """One MCAP bag, since forge takes one at a time: 11 episodes on end, with three cameras, and joints at 100 Hz."""
    names, messages, period, at = [f"joint_{place}" for place in range(14)], [], 1000 / BAG_FPS, 0.0
    for episode in list(_shrunk(agilex, 240, 320) if raw else rd.open_dataset(agilex))[::4]:
        films = {f"/{key}/image_raw": one.pixels() if raw else one.jpegs() for key, one in episode.cameras.items()}
        for state, action in zip(episode["observation/qpos"], episode["action"], strict=True):
            for topic, film in films.items():
                picture = next(film)
                messages.append(
                    bags.raw(at, picture, "rgb8", topic) if raw else bags.compressed(at, picture, f"{topic}/compressed")
                )
            for moment in at + np.arange(4) * period / 4:
                messages += [bags.joints(moment, names, state), bags.joints(moment, names, action, "/joint_command")]
            at += period
    return bags.write(folder / "bag", messages, "mcap")
