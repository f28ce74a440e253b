"""Runs in lerobot's environment: dumps every frame of each dataset, as lerobot gives it to a policy.

python lerobot_reader.py DATASET...    # writes DATASET.npz
"""

import sys

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

for root in sys.argv[1:]:
    fps = LeRobotDataset("local/test", root=root, video_backend="pyav").fps
    dataset = LeRobotDataset("local/test", root=root, video_backend="pyav", delta_timestamps={"action": [0, 1 / fps]})
    items = [dataset[index] for index in range(len(dataset))]
    np.savez(f"{root}.npz", **{key: np.array([np.asarray(item[key]) for item in items]) for key in items[0]})
