"""What a profile says of recordings whose streams each have their own times."""

from dataclasses import dataclass

from robo_datasets.core.recipe import Term, meanings

HEADER, RECEIPT = "header", "receipt"
_USUAL_MAX_GAP = 0.5  # seconds


@dataclass(frozen=True)
class Timing:
    """Its attributes are the profile's keys.

    Attributes:
        max_gap: The seconds for which a value of a steady stream may stand.
        clock: Whether messages are timed by their headers or by their receive time, if the user has chosen.
        hold: The streams that are sent only on change.
        trim_to_overlap: Whether an episode is only the time in which all of its streams run.
        time: The streams of a folder, each with the term that gives its times.
    """

    max_gap: float | None = None
    clock: str | None = None
    hold: tuple[str, ...] = ()
    trim_to_overlap: bool = False
    time: tuple[tuple[str, Term], ...] = ()

    @property
    def longest_gap(self) -> float:
        return self.max_gap or _USUAL_MAX_GAP

    def holds(self, path: str) -> bool:
        return any(lies_in(path, name) for name in self.hold)


def lies_in(path: str, name: str) -> bool:
    """Whether a series is the one that a profile names so, or lies below it."""
    return any(f"{path}/".startswith(f"{one.strip('/')}/") for one in meanings(name))
