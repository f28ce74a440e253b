"""Recordings for the HDF5 export, and its files as h5py alone reads them."""

import json
from dataclasses import fields

import h5py
import numpy as np

import robo_datasets as rd
from dummy_data.generate import AGILEX_CAMERAS, SIDECAR, agilex_episode, film, write_hdf5
from tests.support import spaces
from tests.support.helpers import QUICK

SMALL = (16, 24)


def export(source, out, run=QUICK, **flags):
    """`flags` are fields of `Hdf5Options` and of `InputOptions`."""
    own = {one.name: flags.pop(one.name) for one in fields(rd.Hdf5Options) if one.name in flags}
    return rd.export_hdf5(source, out, inputs=rd.InputOptions(**flags), options=rd.Hdf5Options(**own), run=run)


def content(path, group="/"):
    """Every dataset by its path, and every attribute of the group by `@` and its name."""
    found = {}
    with h5py.File(path) as file:
        file[group].visititems(lambda name, one: found.update({name: one[()]} if isinstance(one, h5py.Dataset) else {}))
        return found | {f"@{name}": value for name, value in file[group].attrs.items()}


def demos(out):
    with h5py.File(out / "dataset.hdf5") as file:
        count = len(file["data"])
    return [content(out / "dataset.hdf5", f"data/demo_{number}") for number in range(count)]


def masks(out):
    found = content(out / "dataset.hdf5", "mask")
    return {name: [demo.decode() for demo in listed] for name, listed in found.items()}


def episodes(out):
    """In ALOHA's layout, whose numbers must have no gap."""
    paths = {path.name: path for path in out.rglob("*.hdf5")}
    return [content(paths[f"episode_{number}.hdf5"]) for number in range(len(paths))]


def instructions_beside(out, number):
    (path,) = out.rglob(f"episode_{number}.hdf5")
    return json.loads(path.with_name(SIDECAR).read_text())


def write_aloha(folder, *lengths, cameras=AGILEX_CAMERAS, first=0):
    """As ALOHA's recorder writes them: uncompressed, with a still opening, and grippers from 0 to 1."""
    written = []
    for seed, steps in enumerate(lengths, first):
        made = agilex_episode(seed, steps, SMALL)
        stored = {key: made[key] for key in ("action", "observations/qpos", "observations/qvel")}
        for key in ("action", "observations/qpos"):
            stored[key][4:, [6, 13]] = np.linspace([0, 1], [1, 0], steps - 4)
        stored |= {
            f"observations/images/{one}": np.array(film(seed, at, steps, SMALL)) for at, one in enumerate(cameras)
        }
        with h5py.File(write_hdf5(folder / f"episode_{seed}.hdf5", stored), "r+") as file:
            file.attrs["sim"] = False
        written.append(stored)
    return written


def two_arms(sides=("left", "right"), ends=(1, 0), **joints):
    return [
        part for side in sides for part in (spaces.joints(6, side=side, **joints), spaces.gripper(*ends, side=side))
    ]


def moving(steps=6, width=14):
    return np.linspace(0, 0.5, steps)[:, None] * np.ones(width)


def robot(*pairs, state_space=None, action_space=None, cameras=("top", "left_wrist", "right_wrist"), **flags):
    """A dataset with an episode for each pair of a state and an action."""
    made = [spaces.episode(state, action, cameras=cameras) for state, action in pairs]
    return spaces.recorded(made, state_space, action_space, **flags)
