"""What is done by hand to one recording: which of its steps stay, and which tasks they get."""

import re
from dataclasses import dataclass
from typing import NamedTuple

DROPPED_BY_HAND = "dropped by hand"  # the reason for which it is left out
PART_ENDING = re.compile(r"(?::[0-9]+-[0-9]+|:part_[0-9]+)+$")  # follows the whole's id in a part's id


class Steps(NamedTuple):
    start: int
    end: int  # excluded

    def __str__(self) -> str:
        return f"{self.start}-{self.end}"

    def holds(self, other: "Steps") -> bool:
        return self.start <= other.start and other.end <= self.end

    def shared_with(self, other: "Steps") -> "Steps | None":
        shared = Steps(max(self.start, other.start), min(self.end, other.end))
        return shared if shared.start < shared.end else None


def ranges_in(name: str) -> list[Steps]:
    """The ranges of steps at the end of a part's id or identity. Each is counted within the one before it."""
    ending = PART_ENDING.search(name)
    return [Steps(int(start), int(end)) for start, end in re.findall(r"(\d+)-(\d+)", ending[0] if ending else "")]


def within_first(ranges: list[Steps]) -> Steps:
    """Where the last of some nested ranges lies."""
    before = sum(one.start for one in ranges[:-1])
    return Steps(before + ranges[-1].start, before + ranges[-1].end)


@dataclass(frozen=True, kw_only=True)
class HandEdit:
    """One recording's drop, cuts and tasks. Steps are counted in the recording, as its source gives it.

    Attributes:
        steps: The recording's length.
        kept: The ranges that stay, each as an episode. None if it stays whole.
        tasks: The new tasks, each with the steps that it is for.
        own_ranges: The number of ranges that its id already ends with, if it is a part that an earlier run has cut.
    """

    steps: int
    kept: tuple[Steps, ...] | None = None
    tasks: tuple[tuple[Steps, str], ...] = ()
    own_ranges: int = 0

    @property
    def is_dropped(self) -> bool:
        return self.kept == ()

    @property
    def cut(self) -> str:
        """The kept ranges as text, which is empty if the recording stays whole."""
        return ",".join(map(str, self.kept or ()))

    def steps_of(self, name: str) -> Steps:
        """The steps of the recording that the episode with this id covers."""
        return within_first([Steps(0, self.steps), *ranges_in(name)[self.own_ranges :]])

    def task_of(self, name: str) -> str | None:
        """The task for the episode with this id: that of the shortest range that contains it."""
        own = self.steps_of(name)
        fitting = [(steps.end - steps.start, task) for steps, task in self.tasks if steps.holds(own)]
        return min(fitting, key=lambda one: one[0])[1] if fitting else None
