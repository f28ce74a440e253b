"""Datasets that lie inside a folder of recordings, and that its reader passes over."""

from collections.abc import Iterable

from robo_datasets.io.storage.paths import AnyPath

_MARKERS = {"/meta/info.json": "LeRobot", "/dataset_info.json": "RLDS"}


def datasets_among(root: AnyPath, files: Iterable[str]) -> dict[AnyPath, str]:
    """The format of each, by its folder."""
    return {
        root / f"/{file}".removesuffix(marker).removeprefix("/"): name
        for file in files
        for marker, name in _MARKERS.items()
        if f"/{file}".endswith(marker)
    }
