"""A profile's `episodes`: where one recording holds several."""

from dataclasses import dataclass
from enum import StrEnum

from robo_datasets.core.recipe import Recipe


class Way(StrEnum):
    WHILE = "while"  # each run of steps in which the recipe is not zero
    ENDS = "ends"  # up to each step in which any value of the recipe is not zero
    TASK = "task"  # each run of steps that have one task
    RECORDING = "recording"  # all of it, whatever its end flags say


@dataclass(frozen=True)
class Cutting:
    way: Way
    recipe: Recipe = ()
