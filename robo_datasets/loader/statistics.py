"""What samples are normalised by, as a value that can be saved, given to other samples, and used on a robot."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from robo_datasets.errors import ConversionError, explaining_os_errors
from robo_datasets.io.storage.paths import StrPath, as_path
from robo_datasets.io.text import read_object
from robo_datasets.loader.relative import Relative
from robo_datasets.loader.store import write_whole

STATISTICS_FORMAT = 1
STD = "std"
METHODS = ("quantile", STD)
# `low` and `high` are the quantiles, and `spread` is the standard deviation, unless those would be useless.
NAMES = ("mean", "std", "min", "max", "q01", "q99", "low", "high", "spread", "count")


@dataclass(frozen=True, eq=False, repr=False)
class Statistics(Mapping[str, Mapping[str, np.ndarray]]):
    """Of each field that is normalised, by its key: `statistics["action"]["mean"]` has the shape of one step.

    Attributes:
        method: `quantile` takes `low` to -1 and `high` to 1. `std` subtracts `mean`, and divides by `spread`.
            None changes nothing.
        relative: How the action is set against the state, if it is.
    """

    fields: Mapping[str, Mapping[str, np.ndarray]]
    method: str | None = None
    relative: Relative | None = None

    def __getitem__(self, key: str) -> Mapping[str, np.ndarray]:
        if key not in self.fields:
            raise KeyError(f"{key} has no statistics; those that do are {', '.join(self.fields)}")
        return self.fields[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.fields)

    def __len__(self) -> int:
        return len(self.fields)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Statistics) and json.dumps(self.to_json()) == json.dumps(other.to_json())

    def __repr__(self) -> str:
        how = f"normalize={self.method!r}{', relative' if self.relative else ''}"
        return f"Statistics({', '.join(self.fields)}; {how})"

    def normalize(self, key: str, values: Any) -> np.ndarray:
        """As a sample has them, in float32. The last axes of `values` are those of one step."""
        centre, scale = self._scaling(key, values := np.asarray(values))
        return np.asarray((values - centre) / scale, np.float32) if self.method else values

    def unnormalize(self, key: str, values: Any) -> np.ndarray:
        """The inverse, in float64."""
        centre, scale = self._scaling(key, values := np.asarray(values, np.float64))
        return np.asarray(values * scale + centre) if self.method else values

    def to_actions(self, predicted: Any, state: Any = None) -> np.ndarray:
        """A policy's action or chunk as the dataset's own actions. A relative one needs the state, not normalised."""
        if not self.relative:
            return self.unnormalize("actions" if "actions" in self.fields else "action", predicted)
        if state is None:
            raise ConversionError(f"these actions are relative, so give the current {self.relative.state_key} too")
        self._scaling(self.relative.state_key, state := np.asarray(state))
        return self.relative.to_actions(self.unnormalize(self.relative.action_key, predicted), state)

    def _scaling(self, key: str, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shape = self[key]["mean"].shape
        if values.shape[values.ndim - len(shape) :] != shape:
            raise ConversionError(
                f"{key} has the shape {shape} at each step, and these values have {values.shape}. "
                "If they are of a mixture, cut its padding off first"
            )
        return self._scalings[key]

    @cached_property
    def _scalings(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        if self.method == STD:
            return {key: (one["mean"], one["spread"]) for key, one in self.fields.items()}
        return {key: ((one["high"] + one["low"]) / 2, (one["high"] - one["low"]) / 2) for key, one in self.items()}

    def by(self, method: str | None) -> Self:
        return replace(self, method=method)

    def to_json(self) -> dict[str, Any]:
        return {
            "format": STATISTICS_FORMAT,
            "normalize": self.method,
            "relative": self.relative and self.relative.to_json(),
            "fields": {key: {name: one[name].tolist() for name in NAMES} for key, one in self.fields.items()},
        }

    @explaining_os_errors()
    def save(self, file: StrPath) -> None:
        """As JSON. Keep it beside the checkpoint that was trained with it."""
        path, content = as_path(file), json.dumps(self.to_json(), indent=1).encode()
        if not isinstance(path, Path):
            path.write_bytes(content)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, content)

    @classmethod
    def load(cls, file: StrPath) -> Self:
        try:
            stored = read_object(as_path(file))
        except ValueError as error:
            raise ConversionError(f"{file} {error}; expected what `samples.statistics.save` writes") from None
        if type(version := stored.get("format")) is int and version > STATISTICS_FORMAT:
            raise ConversionError(f"{file} was written by a newer robo_datasets; upgrade to read it")
        try:
            return cls._from_json(stored)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ConversionError(f"{file} is not what `samples.statistics.save` writes: {cause}") from None

    @classmethod
    def _from_json(cls, stored: Mapping[str, Any]) -> Self:
        if stored["format"] != STATISTICS_FORMAT or stored["normalize"] not in (*METHODS, None):
            raise ValueError(f"its format is {stored['format']!r:.60}, and normalize {stored['normalize']!r:.60}")
        fields = {key: _checked(key, one) for key, one in stored["fields"].items()}
        return cls(fields, stored["normalize"], stored["relative"] and Relative.from_json(stored["relative"]))


def _checked(key: str, stored: Mapping[str, Any]) -> dict[str, np.ndarray]:
    found = {name: np.array(stored[name], np.int64 if name == "count" else np.float64) for name in NAMES}
    if len({one.shape for one in found.values()}) > 1 or not all(np.isfinite(one).all() for one in found.values()):
        raise ValueError(f"the statistics of {key} differ in length, or are not finite")
    if not ((found["high"] > found["low"]) & (found["spread"] > 0)).all():
        raise ValueError(f"{key} needs each high above its low, and each spread above 0")
    return found
