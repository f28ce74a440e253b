"""Runs in lerobot's environment: dumps every step with a history of observations and a chunk of actions.

python lerobot_deltas.py HORIZON HISTORY DATASET...    # writes DATASET.npz, with pictures as uint8 (H, W, 3)
"""

import sys

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset, LeRobotDatasetMetadata

horizon, history = map(int, sys.argv[1:3])
for root in sys.argv[3:]:
    meta = LeRobotDatasetMetadata("local/test", root=root)
    behind = [step / meta.fps for step in range(1 - history, 1)]
    deltas = {key: behind for key in meta.features if key.startswith("observation.")}
    deltas["action"] = [step / meta.fps for step in range(horizon)]
    dataset = LeRobotDataset("local/test", root=root, video_backend="pyav", delta_timestamps=deltas)
    items = [dataset[index] for index in range(len(dataset))]
    found = {key: np.array([np.asarray(item[key]) for item in items]) for key in items[0]}
    found |= {key: np.uint8(np.rint(255 * np.moveaxis(found[key], -3, -1))) for key in meta.camera_keys}
    np.savez(f"{root}.npz", **found)
