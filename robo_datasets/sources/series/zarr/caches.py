"""The zips that Diffusion Policy makes of a recording, to train on. They have smaller pictures and fewer values."""

import re
from collections.abc import Sequence
from posixpath import basename, dirname, join

from robo_datasets.sources.series.media import BESIDE_VIDEOS

_SUFFIX = ".zarr.zip"
_OF_A_REAL_ROBOT = re.compile(r"[0-9a-f]{32}|\d+x\d+")  # the MD5 of a task's shapes, or the pictures' size


def training_caches(files: Sequence[str]) -> set[str]:
    """The training caches among these files, where their recording is there too."""
    caches = set()
    for file in (file for file in files if file.endswith(_SUFFIX)):
        stem, buffer = file.removesuffix(_SUFFIX), join(dirname(file), BESIDE_VIDEOS)
        is_of_hdf5 = stem.endswith((".hdf5", ".h5")) and stem in files
        is_named_as_cache = _OF_A_REAL_ROBOT.fullmatch(basename(stem))
        if is_of_hdf5 or (is_named_as_cache and any(one.startswith(f"{buffer}/") for one in files)):
            caches.add(file)
    return caches
