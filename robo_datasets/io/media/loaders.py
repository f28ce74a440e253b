"""What gives a camera its stored frames, and how that becomes a loader of single frames.

A *located* loader knows where each frame lies in its file. It reads one without the others, holds no open file, and
can be pickled. A loader that can give one has the method `located`; frames that exist only in memory have no place.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from robo_datasets.errors import BadEpisode

Load = Callable[[Any], Iterable[Any]]


def located(load: Load, steps: Sequence[int]) -> Load | None:
    """A located loader of at least these steps, under the same numbers. Raises BadEpisode for a broken file."""
    locate: Callable[[Sequence[int]], Load | None] | None = getattr(load, "located", None)
    return locate(steps) if locate else None


def groups_of(load: Load, steps: Sequence[int]) -> np.ndarray:
    """A number for each step of a located loader. Steps that share one are cheaper to decode together."""
    return np.asarray(load.groups(steps) if hasattr(load, "groups") else steps)


def span_of(steps: Sequence[int]) -> range:
    return range(min(steps), max(steps) + 1)


class Located:
    """The base of the located loaders."""

    def located(self, _steps: Sequence[int]) -> Self:
        return self


@dataclass(frozen=True)
class Unreadable(Located):
    cause: str

    def __call__(self, _steps: Sequence[int]) -> Iterator[Any]:
        raise BadEpisode(self.cause)


@dataclass(frozen=True, eq=False)
class Mapped:
    """What `convert` makes of another loader's frames. A ValueError becomes one that names the frame."""

    name: str
    load: Load
    convert: Callable[[Any], Any]

    def __call__(self, steps: Sequence[int]) -> Iterator[Any]:
        for step, frame in zip(steps, self.load(steps), strict=True):
            try:
                converted = self.convert(frame)
            except ValueError as error:
                raise BadEpisode(f"{self.name}: frame {step} {error}") from None
            yield converted

    def located(self, steps: Sequence[int]) -> Self | None:
        load = located(self.load, steps)
        return replace(self, load=load) if load else None

    def groups(self, steps: Sequence[int]) -> np.ndarray:
        return groups_of(self.load, steps)
