"""Runs beside PyTorch: keeps a view of every third batch as a tensor, and dumps them after three epochs.

python torch_tensors.py RECORDINGS FILE.npz
"""

import sys

import numpy as np
import torch

import robo_datasets as rd

samples = rd.open_dataset(sys.argv[1]).samples()
kept, places, addresses = [], [], []
for epoch in range(3):
    for number, batch in enumerate(samples.batches(2, seed=epoch, buffer_mb=1)):
        pictures = torch.from_numpy(batch["observation/cam_high"])
        addresses.append(pictures.data_ptr())
        if number % 3 == 0:
            kept.append(pictures[1])
            places.append((batch["episode"][1], batch["step"][1]))
np.savez(sys.argv[2], pictures=torch.stack(kept).numpy(), places=places, addresses=addresses)
