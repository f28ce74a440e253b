"""Loads `out.npy`, a pickled list of trajectories, without running what its pickle asks for."""

from typing import IO, Any

import numpy as np

from robo_datasets.errors import BadEpisode
from robo_datasets.io.npy import HEADER_BYTES, parse_header
from robo_datasets.io.unpickle import load_pickle


def count_trajectories(file: IO[bytes]) -> int:
    """Reads the header alone, and leaves the file at the pickle."""
    shape, _, dtype, start = parse_header(file.read(HEADER_BYTES))
    if len(shape) != 1 or (shape[0] and dtype.kind != "O"):
        raise BadEpisode(f"holds {dtype} of shape {shape}; expected a list of trajectories")
    file.seek(start)
    return int(shape[0])


def load_trajectories(file: IO[bytes]) -> list[Any]:
    count = count_trajectories(file)
    trajectories = load_pickle(file)
    if not isinstance(trajectories, np.ndarray) or trajectories.shape != (count,):
        raise BadEpisode(f"does not hold the {count} trajectories that its header announces")
    return list(trajectories)
