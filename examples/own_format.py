"""Converts a lab's own pickles, made up here, to LeRobot and to TFDS: python examples/own_format.py FOLDER"""

import pickle
import sys
from pathlib import Path

import numpy as np

import robo_datasets as rd

folder = Path(sys.argv[1])
paths = [folder / f"take_{number}.pkl" for number in range(4)]
folder.mkdir(parents=True, exist_ok=True)
for number, path in enumerate(paths):
    steps = [{"q": np.full(7, t / 8), "rgb": np.full((48, 64, 3), 8 * t, np.uint8)} for t in range(9 + 5 * number)]
    path.write_bytes(pickle.dumps({"steps": steps, "goal": "Pour the water"}))


def load(path):
    take = pickle.loads(path.read_bytes())
    q, frames = np.float32([step["q"] for step in take["steps"]]), [step["rgb"] for step in take["steps"]]
    arrays = {"observation/state": q[:-1], "observation/top": frames[:-1], "action": q[1:]}
    return rd.Episode.from_arrays(arrays, task=take["goal"])


data = rd.from_episodes(paths, load, fps=30).filter(lambda episode: len(episode) > 10)
rd.export_lerobot(data, folder / "lerobot")
rd.build(data, data_dir=folder / "tfds", options=rd.BuildOptions(name="my_robot"))
