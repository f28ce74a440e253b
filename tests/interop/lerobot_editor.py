"""Runs in lerobot's environment: changes a dataset with lerobot's own tools, or keeps it open during a command.

python lerobot_editor.py tasks|resume DATASET
python lerobot_editor.py rearrange DATASET    # writes DATASET.merged, DATASET.split/{a,b} and DATASET.fewer
python lerobot_editor.py open DATASET COMMAND...    # exits with 1 if any frame is another one afterwards
"""

import subprocess
import sys

import numpy as np
from lerobot.datasets.dataset_tools import delete_episodes, merge_datasets, modify_tasks, split_dataset
from lerobot.datasets.lerobot_dataset import LeRobotDataset

if __name__ == "__main__":
    action, root, *command = sys.argv[1:]
    if action == "resume":
        dataset = LeRobotDataset.resume("local/test", root=root)
        own = {key: one for key, one in dataset.features.items() if key == "action" or key.startswith("observation")}
        for _ in range(3):
            frame = {key: np.zeros(one["shape"], one["dtype"].replace("video", "uint8")) for key, one in own.items()}
            dataset.add_frame(frame | {"task": "Added"})
        dataset.save_episode()
        dataset.finalize()
    elif action == "rearrange":
        dataset = LeRobotDataset("local/test", root=root)
        merge_datasets([dataset, dataset], "local/merged", f"{root}.merged")
        split_dataset(dataset, {"a": [0, 2], "b": [1]}, f"{root}.split")
        delete_episodes(dataset, [0], f"{root}.fewer")
    elif action == "tasks":
        modify_tasks(LeRobotDataset("local/test", root=root), episode_tasks={0: "Corrected"})
    else:
        dataset = LeRobotDataset("local/test", root=root, video_backend="pyav")
        before = [dataset[index]["observation.images.cam_high"] for index in range(len(dataset))]
        subprocess.run(command, check=True)
        after = [dataset[index]["observation.images.cam_high"] for index in range(len(dataset))]
        sys.exit(not all(map(np.array_equal, before, after)))
