"""Runs in lerobot 0.7.1's environment: records depth with lerobot's own writer, in each way that it has.

python lerobot_depth_writer.py FOLDER    # writes FOLDER/{video,image}_{uint16,float32}
"""

import sys
from itertools import product

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for kind, dtype in product(("video", "image"), ("uint16", "float32")):
        depth = {"dtype": kind, "shape": (48, 64, 1), "names": ["height", "width", "channels"]}
        features = {"observation.images.depth": depth | {"info": {"is_depth_map": True}}}
        features["action"] = {"dtype": "float32", "shape": (2,), "names": None}
        dataset = LeRobotDataset.create("local/test", 10, features, root=f"{sys.argv[1]}/{kind}_{dtype}")
        for step in range(8):
            millimetres = rng.integers(300, 5000, (48, 64, 1))
            values = (millimetres if dtype == "uint16" else millimetres / 1000).astype(dtype)
            dataset.add_frame({"observation.images.depth": values, "action": np.float32([step, 0]), "task": "Look"})
            if step % 4 == 3:
                dataset.save_episode()
        dataset.finalize()
