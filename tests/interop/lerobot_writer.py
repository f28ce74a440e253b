"""Runs in lerobot's environment: records the arrays of an .npz file with lerobot's own writer, as videos and as images.

python lerobot_writer.py FILE.npz    # writes FILE.npz.video and FILE.npz.image
"""

import inspect
import sys

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

if __name__ == "__main__":
    arrays = dict(np.load(sys.argv[1]))
    episodes, tasks = arrays.pop("episode"), arrays.pop("task")
    for kind in ("video", "image"):
        features = {
            key: {"dtype": value.dtype.name, "shape": value.shape[1:], "names": None} for key, value in arrays.items()
        }
        features["observation.images.top"] |= {"dtype": kind, "names": ["height", "width", "channels"]}
        features["action"]["names"] = {"motors": ["a", "b"]}
        dataset = LeRobotDataset.create("local/test", 30, features, root=f"{sys.argv[1]}.{kind}", robot_type="so100")
        for row, episode in enumerate(episodes):
            frame = {key: value[row] for key, value in arrays.items()}
            if "task" in inspect.signature(dataset.add_frame).parameters:
                dataset.add_frame(frame, task=str(tasks[row]))
            else:
                dataset.add_frame(frame | {"task": str(tasks[row])})
            if episode not in episodes[row + 1 :]:
                dataset.save_episode()
        getattr(dataset, "finalize", lambda: None)()
