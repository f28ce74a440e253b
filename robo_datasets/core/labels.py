"""The standard names of fields, such as `observation.images.top`, which profiles speak in and trainers go by."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from robo_datasets.core.captions import TASK

IMAGES, DEPTH = "observation.images.", "observation.depth."
BOOKKEEPING = ("timestamp", "frame_index", "episode_index", "index", "task_index")  # outputs make these themselves
LANGUAGE_COLUMNS = ("language_persistent", "language_events")


@dataclass(frozen=True)
class Label:
    """A field's standard name, and what its values are."""

    name: str
    axes: Any = None  # their names, in any of the forms that datasets use
    is_depth: bool = False
    is_language: bool = False  # each step's text is a JSON list of messages
    indexes_tasks: bool = False  # its values are numbers in the task table
    further: Mapping[str, Any] = field(default_factory=dict)  # keys of its description that we only pass on
    former_name: str | None = None  # in the input, if an edit has renamed it

    @property
    def input_name(self) -> str:
        return self.former_name or self.name

    @property
    def axis_names(self) -> list[str]:
        """The names of its dimensions as a flat list, which is empty if it has none."""
        return _flat_names(self.axes) if self.axes else []


def _flat_names(axes: Any) -> list[str]:
    if isinstance(axes, dict) and all(isinstance(place, int) for place in axes.values()):
        return sorted(axes, key=axes.__getitem__)
    if isinstance(axes, dict | list | tuple):
        return [name for part in (axes.values() if isinstance(axes, dict) else axes) for name in _flat_names(part)]
    return [str(axes)]


def paths_collide(first: str, second: str) -> bool:
    """Whether two fields cannot have these paths, since they are equal or one lies below the other."""
    return first == second or first.startswith(f"{second}/") or second.startswith(f"{first}/")


def paths_of(names: list[str]) -> dict[str, str]:
    """The field that each dotted name becomes. Dots nest, except where the name before them is a field itself."""
    paths: dict[str, str] = {}

    def is_free(path: str) -> bool:
        return not any(paths_collide(path, taken) for taken in (TASK, *paths.values()))

    for name in sorted(names, key=lambda name: (name.startswith(IMAGES), len(name), name)):
        paths[name] = next(filter(is_free, _possible_paths(name)))
    return {name: paths[name] for name in names}


def _possible_paths(name: str) -> Iterator[str]:
    short = name.replace(IMAGES, "observation.", 1).replace(DEPTH, "observation.", 1)
    yield from (short.replace(".", "/"), short.replace("observation.", "observation/", 1), name, f"raw/{name}")
    yield from (f"raw_{number}/{name}" for number in count(2))
