"""The files by which a folder is known to be a dataset."""

from collections.abc import Iterable, Sequence

from robo_datasets.io.storage.paths import AnyPath

HDF5_INDEX_FILE = "robo_datasets_hdf5.json"
OUR_HDF5_ATTRIBUTE = "robo_datasets"  # in each file of such an export, which may be copied without that index
_DATASET_MARKERS = {"/meta/info.json": "LeRobot", "/dataset_info.json": "RLDS", f"/{HDF5_INDEX_FILE}": "HDF5"}


def datasets_among(root: AnyPath, files: Iterable[str]) -> dict[AnyPath, str]:
    """The format of each dataset below a folder, by its path."""
    found = {}
    for file in files:
        for marker, name in _DATASET_MARKERS.items():
            if f"/{file}".endswith(marker):
                found[root / f"/{file}".removesuffix(marker).removeprefix("/")] = name
    return found


def outside_hdf5_exports(files: Sequence[str]) -> list[str]:
    """The episodes of an export below a folder look like recordings, and most likely repeat those beside them."""
    exports = tuple(file.removesuffix(HDF5_INDEX_FILE) for file in files if file.endswith(f"/{HDF5_INDEX_FILE}"))
    return [file for file in files if not file.startswith(exports) or file.endswith(HDF5_INDEX_FILE)]
