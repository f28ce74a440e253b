"""The files by which a folder is known to be a dataset."""

from collections.abc import Iterable

from robo_datasets.io.storage.paths import AnyPath

_DATASET_MARKERS = {"/meta/info.json": "LeRobot", "/dataset_info.json": "RLDS"}


def datasets_among(root: AnyPath, files: Iterable[str]) -> dict[AnyPath, str]:
    """The format of each dataset below a folder, by its path."""
    found = {}
    for file in files:
        for marker, name in _DATASET_MARKERS.items():
            if f"/{file}".endswith(marker):
                found[root / f"/{file}".removesuffix(marker).removeprefix("/")] = name
    return found
