"""Runs in lerobot's environment: dumps every row of each dataset, and some of its frames as a policy gets them.

python lerobot_sampler.py DATASET...    # writes DATASET.json and DATASET.npz
"""

import json
import sys
from pathlib import Path

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

for root in sys.argv[1:]:
    dataset = LeRobotDataset("local/test", root=root, video_backend="pyav")
    steps = np.unique(np.linspace(0, len(dataset) - 1, 18).astype(int)).tolist()
    items, table = [dataset[step] for step in steps], dataset.hf_dataset.with_format(None)
    found = table.remove_columns(dataset.meta.image_keys)[:] | {"steps": steps, "task": [one["task"] for one in items]}
    Path(f"{root}.json").write_text(json.dumps(found))
    np.savez(f"{root}.npz", **{key: np.array([one[key] for one in items]) for key in dataset.meta.camera_keys})
