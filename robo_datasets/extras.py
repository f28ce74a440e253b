"""What a LeRobot dataset has beside its episodes. `Info` only carries it from the reader to the output."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from robo_datasets.core.info import Info


@dataclass(frozen=True)
class Extras:
    """What a dataset has beside its episodes. The large parts are read when they are needed."""

    tasks: Callable[[], Mapping[int, str]] = dict  # the table, with those that no step has
    is_task_table_indexed: bool = False  # whether a column besides `task_index` refers to that table
    files: Callable[[], Mapping[str, bytes]] = dict  # by their paths in a LeRobot dataset
    file_names: tuple[str, ...] = ()
    description: Mapping[str, Any] = field(default_factory=dict)  # further keys of `meta/info.json`
    video_codec: str | None = None  # of its cameras, if they are videos whose packets can be copied
    copies_what_fits: bool = False  # its videos may be of any codec, and those of the output's are copied
    keeps_splits: bool = False  # its own readers take all its splits as one, so no export picks one by default
    # The input's episode count and shapes, on which those files may depend.
    episodes: int = 0
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # by dotted name

    def are_all_among(self, numbers: Sequence[int]) -> bool:
        """Whether episodes with these numbers in the input are all of its episodes, and no others."""
        return sorted(set(numbers)) == list(range(self.episodes))


def extras_of(info: Info) -> Extras:
    return info.extras if isinstance(info.extras, Extras) else Extras()
