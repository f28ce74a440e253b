"""Whether the chunks that an array lacks were left out by its writer, or lost.

zarr-python 3 stores no chunk that holds only the fill value, in either version of the format. zarr-python 2 stores
every chunk unless it is told otherwise. No file says which chunks were left out, so this goes by the traces that
each cause leaves.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import groupby
from typing import Any

import numpy as np

_CLOCK = re.compile(r"time|stamp|episode_ends", re.IGNORECASE)
_POSITIONS = re.compile(r"state|pos|joint|quat|rot|point", re.IGNORECASE)
_COMMANDS = re.compile(r"action|vel|cmd|command|delta|grip", re.IGNORECASE)
_TOLERATED_SHARE = 0.25  # of the gaps, which may fall on the borders of chunks by chance


class Content(Enum):
    """What an array holds, by how likely it is to be all zeros for a while."""

    CLOCK = auto()  # never
    PICTURES = auto()
    POSITIONS = auto()  # measured ones, of several values
    ONE_VALUE = auto()  # a flag, a gripper or a text, which often is
    OTHER = auto()  # such as commands and velocities, which often are

    @classmethod
    def of(cls, key: str, values_a_step: int, *, is_camera: bool) -> "Content":
        if is_camera:
            return cls.PICTURES
        if values_a_step == 1:
            return cls.CLOCK if _CLOCK.search(key) else cls.ONE_VALUE
        return cls.POSITIONS if _POSITIONS.search(key) and not _COMMANDS.search(key) else cls.OTHER


@dataclass(frozen=True)
class Lane:
    """The chunks that hold the same values of successive steps. Most arrays have one lane.

    Attributes:
        is_stored: For each chunk, in the order of time.
        filled_steps: For each step of a stored chunk, whether it holds only the fill value.
        writer_leaves_out: Whether the array was made by a library that does so by default.
        has_empty_folder: Whether a missing chunk's own folder is there, as a copy leaves it and zarr does not.
            None where chunks have no folders of their own.
        has_stored_sibling: Whether another lane of the array has a chunk.
    """

    content: Content
    is_stored: Sequence[bool]
    steps_a_chunk: int
    filled_steps: Callable[[int], np.ndarray[Any, Any]]
    writer_leaves_out: bool
    has_empty_folder: bool | None
    has_stored_sibling: bool

    def explains_its_gaps(self) -> bool:
        """Whether all of its missing chunks were left out. If one may be lost, none is trusted."""
        if self.content is Content.CLOCK:
            return False
        is_expected = self.writer_leaves_out and not self.has_empty_folder
        if not any(self.is_stored):
            return is_expected and (self.content is not Content.PICTURES or self.has_stored_sibling)

        # A run of zeros seldom begins or ends just where a chunk does, so it shows in the steps beside the gap.
        filled_sides = []
        for gap in self._gaps():
            before = [self.filled_steps(gap.start - 1)[::-1]] if gap.start else []
            after = [self.filled_steps(gap.stop)] if gap.stop < len(self.is_stored) else []
            if any(len(side) == self.steps_a_chunk and side.all() for side in before + after):
                return False  # this writer stores such chunks
            filled_sides.append([bool(side[0]) for side in before + after])
        if self.content is not Content.ONE_VALUE and all(map(all, filled_sides)):  # a flag is zero in most steps
            return True
        abrupt = sum(not any(sides) for sides in filled_sides)
        return is_expected and abrupt <= self._most_abrupt_gaps(len(filled_sides))

    def _gaps(self) -> list[range]:
        runs = groupby(range(len(self.is_stored)), self.is_stored.__getitem__)
        missing = (list(places) for is_stored, places in runs if not is_stored)
        return [range(places[0], places[-1] + 1) for places in missing]

    def _most_abrupt_gaps(self, gaps: int) -> float:
        """How many gaps may have no zeros on either side. A copy that was cut short has many, or lacks the end."""
        if self.content in (Content.PICTURES, Content.POSITIONS):
            would_show_a_loss = self.has_empty_folder is not None and self.is_stored[-1]
            # A sensor's blank steps do not fill whole chunks exactly, unless each step is one.
            return 1 if would_show_a_loss and self.steps_a_chunk == 1 else 0
        if self.steps_a_chunk == 1:  # no stored step is ever zero
            return gaps
        return max(1, _TOLERATED_SHARE * gaps)
