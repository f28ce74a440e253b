"""HDF5 files of no known recorder, and what `inspect` knows of an input."""

import numpy as np

import robo_datasets as rd
from tests.support import hdf5_layouts
from tests.support.helpers import QUICK


def plain(path, seed=1, fps=20, **series):
    """Twelve steps whose state is [seed, step], unless `series` say otherwise."""
    state = np.float32([[seed, step] for step in range(12)])
    attributes = {"task": "Pour"} | ({} if fps is None else {"fps": fps})
    return hdf5_layouts.write(path, {"state": state, "action": state + 1} | series, {"/": attributes})


def fact(source, name, **inputs):
    """Its value and its origin."""
    found = rd.inspect(source, inputs=rd.InputOptions(**inputs), run=QUICK).facts[name]
    return found["value"], found["origin"]
