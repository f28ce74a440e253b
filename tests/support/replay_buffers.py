"""Made-up replay buffers, written by zarr."""

import shutil

import numpy as np
import zarr
from numcodecs import Blosc

from tests.support.hdf5_layouts import frames, ramp


def write(path, data, lengths, rows=4, codecs=None, version=2):
    """A `path` that ends in .zip gives a zip. `codecs` has the compressors of arrays with one row a chunk."""
    folder = path.with_name(path.name.removesuffix(".zip"))
    root = zarr.open_group(folder, mode="w", zarr_format=version)
    usual = Blosc("zstd", 1) if version == 2 else "auto"
    for key, values in data.items():
        codec = (codecs or {}).get(key)
        chunks, config = (1 if codec else rows, *values.shape[1:]), {"write_empty_chunks": True}
        root.create_array(f"data/{key}", data=values, chunks=chunks, compressors=codec or usual, config=config)
    root.create_array("meta/episode_ends", data=np.cumsum(lengths), compressors=None)
    if path != folder:
        shutil.make_archive(folder, "zip", folder)
        shutil.rmtree(folder)
    return path


def pusht(steps, seed=0):
    return {
        "img": frames(steps, seed=seed).astype(np.float32),
        "state": ramp(steps, 5, seed).astype(np.float32),
        "action": ramp(steps, 2, 1000).astype(np.float32),
        "keypoint": ramp(steps, 18).reshape(steps, 9, 2).astype(np.float32),
        "n_contacts": np.ones((steps, 1), np.float32),
    }


def sample(folder):
    write(folder / "buffers/a.zarr", pusht(13), [6, 7])
    write(folder / "buffers/b.zarr.zip", pusht(8, 1), [8])
    return folder / "buffers"
