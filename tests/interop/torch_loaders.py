"""Runs beside PyTorch: pickles what its DataLoader gives, with each tensor as an array.

python torch_loaders.py fork|spawn FILE RECORDINGS VIDEOS RLDS
"""

import os
import pickle
import sys
import threading
from pathlib import Path

import numpy as np

import robo_datasets as rd

TOP = "observation/cam_high"


def datasets_of(recordings, videos, rlds):
    """The test calls this too, and reads them without workers."""
    raw, filmed, records = map(rd.open_dataset, (recordings, videos, rlds))
    mapped = raw.map(lambda episode: episode.replace({"action": -episode["action"], TOP: ~np.asarray(episode[TOP])}))
    parts = [one.map(rd.Profile()).map(rd.Resize(32, 32)) for one in (raw, filmed, records)]
    return {
        "mapped samples": mapped.samples(horizon=4, normalize="quantile"),
        "mixture": rd.mix([one.samples(horizon=4, history=2, normalize="std") for one in parts]),
        "episodes": filmed,
        "mapped episodes": mapped,
    }


def main(context, file, *inputs):
    import torch  # here, since the test imports this file without it
    from torch.utils.data import DataLoader

    torch.manual_seed(0)
    workers, found = min(2, len(os.sched_getaffinity(0))), {}  # PyTorch warns of more workers than cores
    for name, dataset in datasets_of(*inputs).items():
        dataset[0]  # so that a forked worker inherits open files and decoders
        is_episodes = isinstance(dataset, rd.Dataset)
        how = {"batch_size": 2, "collate_fn": list} if is_episodes else {"batch_size": 8}
        batches = DataLoader(dataset, shuffle=True, num_workers=workers, multiprocessing_context=context, **how)
        if is_episodes:
            found[name] = [contents_of(episode) for batch in batches for episode in batch]
        else:
            found[name] = [
                {key: one if isinstance(one, list) else one.numpy() for key, one in batch.items()} for batch in batches
            ]
        for thread in threading.enumerate():  # PyTorch's own end a moment later, and the next fork would warn of them
            if thread.name == "QueueFeederThread":
                thread.join()
    Path(file).write_bytes(pickle.dumps(found))


def contents_of(episode):
    return {key: np.asarray(episode[key]) for key in episode.keys()} | {"id": episode.id}  # noqa: SIM118


if __name__ == "__main__":
    main(*sys.argv[1:])
