"""`Failure` has a module of its own, so that the command's help need not import numpy."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Failure:
    """An episode that could not be converted: its file, relative to the input, and the cause."""

    source: str
    reason: str
    is_unlike_most: bool = field(default=False, repr=False, compare=False)  # sound, but unlike the others
