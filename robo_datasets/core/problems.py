"""A fault or a suspicion, as `inspect` and `verify` report it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Problem:
    """Something that is wrong, or looks it.

    Attributes:
        episode: The episode or file, or empty for the whole dataset.
        field: The column, camera or key, or empty.
        message: What is wrong, with the value found and the value expected.
    """

    episode: str
    field: str
    message: str

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.episode, self.field, self.message)))


class Problems(list[Problem]):
    def add(self, episode: object, field: str, message: str) -> None:
        self.append(Problem(str(episode), field, message))

    def expect(self, episode: object, field: str, found: Any, expected: Any, what: str = "") -> bool:
        if found != expected:
            self.add(episode, field, f"{what}{what and ' '}is {found!r:.200}; expected {expected!r:.200}")
        return bool(found == expected)

    @contextmanager
    def reading(self, episode: object, field: str = "") -> Iterator[None]:
        """A file that a reader chokes on is a finding, and no reason to stop."""
        try:
            yield
        except Exception as error:
            self.add(episode, field, cause_of(error))


def cause_of(error: Exception) -> str:
    text = " ".join(str(getattr(error, "message", None) or error).split())
    is_ours = type(error).__module__.startswith("robo_datasets") or type(error) is ValueError
    if type(error) is KeyError:
        return f"lacks {text}"
    return text if is_ours else f"cannot be read ({type(error).__name__}: {text})"


def check_statistics(
    name: str,
    field: str,
    stored: Mapping[str, Any],
    dimensions: Iterable[np.ndarray],
    problems: Problems,
    *,
    is_exact: bool,
    rows_a_step: int = 1,
) -> None:
    """Compares stored statistics with the data, which `dimensions` has in parts, as `Spool` gives them.

    lerobot sums in float32 and only estimates quantiles, so others' statistics get room, and ours only float32's.
    """
    quantiles = [key for key in stored if key[0] == "q" and key[1:].isdigit()] if is_exact else []
    parts = [_measured(values, quantiles) for values in dimensions]
    found = {statistic: np.concatenate([part[statistic] for part in parts]) for statistic in parts[0]}
    is_finite, count = found.pop("is_finite"), int(found.pop("count")[0]) // rows_a_step
    room = (2e-7 if is_exact else 2e-3) * np.maximum(-found["min"], found["max"]) + 1e-12
    for statistic, value in found.items():
        given = np.array(stored.get(statistic, ()), np.float64).ravel()
        if given.shape != value.shape:
            problems.add(name, field, f"its stored {statistic} has {given.size} values; expected {value.size}")
        elif len(wrong := np.flatnonzero(is_finite & ~(np.abs(given - value) <= room))):
            at = wrong[0]
            problems.add(
                name, field, f"its stored {statistic}[{at}] is {given[at]:.9g}; the data gives {value[at]:.9g}"
            )
            return
    if "count" in stored:
        problems.expect(name, field, np.ravel(stored["count"]).tolist(), [count], "its stored count")


def _measured(values: np.ndarray, quantiles: Sequence[str]) -> dict[str, np.ndarray]:
    """The statistics of each row, by numpy's own functions. It overwrites `values`."""
    is_finite = np.asarray(np.isfinite(values).all(axis=1))
    values[~is_finite] = 0
    found = {statistic: getattr(values, statistic)(axis=1) for statistic in ("min", "max", "mean", "std")}
    if shares := [int(key[1:]) / 100 for key in quantiles]:
        found |= dict(zip(quantiles, np.quantile(values, shares, axis=1, overwrite_input=True), strict=True))
    return found | {"is_finite": is_finite, "count": np.array([values.shape[1]])}
