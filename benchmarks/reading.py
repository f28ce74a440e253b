"""What training pays to read a dataset. Prints one figure for each dataset, or nothing if the reader cannot load.

LEROBOT_PYTHON benchmarks/reading.py {torchcodec,pyav} DATASET...    # milliseconds for a random frame
python benchmarks/reading.py tfds FOLDER...                          # steps a second, decoded
"""

import random
import sys
import time


def lerobot(backend: str, roots: list[str]) -> list[float]:
    from lerobot.datasets.lerobot_dataset import LeRobotDataset
    from lerobot.utils.import_utils import get_safe_default_video_backend

    if backend not in ("pyav", get_safe_default_video_backend()):
        return []
    datasets = [LeRobotDataset("local/bench", root=root, video_backend=backend) for root in roots]
    rows, seconds = random.Random(0).choices(range(len(datasets[0])), k=300), [0.0] * len(roots)
    for dataset in datasets:
        dataset[0]  # pays for imports, and for opening the videos
    for row in rows:
        for index, dataset in enumerate(datasets):  # in turn, so that noise falls on all alike
            start = time.perf_counter()
            dataset[row]
            seconds[index] += time.perf_counter() - start
    return [round(1000 * total / len(rows), 1) for total in seconds]


def tfds_rates(folders: list[str]) -> list[float]:
    import tensorflow_datasets as tfds

    def rate(folder: str) -> int:
        steps = tfds.builder_from_directory(folder).as_dataset("train").flat_map(lambda episode: episode["steps"])
        start = time.perf_counter()
        return round(sum(len(batch["action"]) for batch in steps.batch(16)) / (time.perf_counter() - start))

    return list(map(max, *([rate(folder) for folder in folders] for _ in range(2))))


if __name__ == "__main__":
    reader, *paths = sys.argv[1:]
    print(*(tfds_rates(paths) if reader == "tfds" else lerobot(reader, paths)))
