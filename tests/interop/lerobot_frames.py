"""Runs in lerobot's environment: dumps a camera's frames in a shuffled order of reading, as 8-bit pixels.

python lerobot_frames.py DATASET CAMERA BACKEND    # writes DATASET.npy
"""

import sys

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

root, camera, backend = sys.argv[1:]
dataset = LeRobotDataset("local/test", root=root, video_backend=backend)
order = np.random.default_rng(0).permutation(len(dataset)).tolist()
frames = {index: dataset[index][camera].permute(1, 2, 0).numpy() for index in order}
np.save(f"{root}.npy", np.uint8(np.rint(255 * np.array([frames[index] for index in sorted(frames)]))))
