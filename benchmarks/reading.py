"""What training pays to read a dataset. Prints one figure for each dataset.

LEROBOT_PYTHON benchmarks/reading.py lerobot DATASET...    # milliseconds for a random frame
python benchmarks/reading.py tfds FOLDER...                # steps a second, decoded
"""

import random
import sys
import time


def lerobot(roots: list[str]) -> list[float]:
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    datasets = [LeRobotDataset("local/bench", root=root, video_backend="pyav") for root in roots]
    rows, seconds = random.Random(0).choices(range(len(datasets[0])), k=300), [0.0] * len(roots)
    for row in rows:
        for index, dataset in enumerate(datasets):  # in turn, so that noise falls on all alike
            start = time.perf_counter()
            dataset[row]
            seconds[index] += time.perf_counter() - start
    return [1000 * total / len(rows) for total in seconds]


def tfds_rate(folder: str) -> float:
    import tensorflow_datasets as tfds

    steps = tfds.builder_from_directory(folder).as_dataset("train").flat_map(lambda episode: episode["steps"])
    start = time.perf_counter()
    return sum(len(batch["action"]) for batch in steps.batch(16)) / (time.perf_counter() - start)


if __name__ == "__main__":
    print(*(lerobot(sys.argv[2:]) if sys.argv[1] == "lerobot" else map(tfds_rate, sys.argv[2:])))
