"""The one record type that every reader makes and every writer takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Self

import numpy as np

from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.camera import Camera

OBSERVATION = "observation/"


def short_name(key: str) -> str:
    """`cam_high` for `observation/cam_high`."""
    return key.removeprefix(OBSERVATION)


def repeated_text(text: str, length: int) -> np.ndarray:
    column = np.empty(length, object)
    column[:] = text
    return column


def require_equal_lengths(lengths: Mapping[str, int]) -> None:
    (first, expected), *others = lengths.items()
    for key, length in others:
        if length != expected:
            raise BadEpisode(f"{key} has {length} steps; expected {expected}, as in {first}")
    if not expected:
        raise BadEpisode(f"{first} has no steps")


def require_finite(columns: Mapping[str, np.ndarray]) -> None:
    for key, column in columns.items():
        if column.dtype.kind == "f" and not np.isfinite(column).all():
            place = tuple(np.argwhere(~np.isfinite(column))[0])
            kind = "NaN" if np.isnan(column[place]) else "an infinite value"
            raise BadEpisode(f"{key} holds {kind} at step {place[0]}; expected finite numbers")


@dataclass(frozen=True)
class Episode:
    """Columns and cameras are keyed by their RLDS paths below `steps`, and have time first."""

    id: str  # unique in its source, and stable when other episodes come and go
    source: str  # the recording's path
    columns: Mapping[str, np.ndarray]  # text is an object array of str
    cameras: Mapping[str, Camera]
    metadata: Mapping[str, Any]
    # Shared with every episode derived from this one, and counted in the summary.
    warnings: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        lengths = {key: len(column) for key, column in self.columns.items()}
        require_equal_lengths(lengths | {camera.name: len(camera) for camera in self.cameras.values()})

    def __len__(self) -> int:
        return next(chain(map(len, self.columns.values()), map(len, self.cameras.values())))

    def __getitem__(self, steps: slice) -> Self:
        columns = {key: column[steps] for key, column in self.columns.items()}
        return replace(self, columns=columns, cameras={key: camera[steps] for key, camera in self.cameras.items()})

    def with_metadata(self, **values: Any) -> Self:
        return replace(self, metadata={**self.metadata, **values})

    def float32(self, key: str) -> np.ndarray:
        """A column as float32, with a warning if that changes it."""
        column = self.columns[key]
        with np.errstate(over="ignore"):
            narrow = column.astype(np.float32, copy=False)
        if narrow is not column and not np.array_equal(narrow, column):
            require_finite({f"{key} as float32": narrow})
            self.warnings.add(f"{column.dtype} values rounded to float32")
        return narrow
