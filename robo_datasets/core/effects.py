"""What the transforms did, from the counters that they keep on episodes."""

from collections.abc import Iterable, Iterator, Mapping

from robo_datasets.core.quota import OF_TASK
from robo_datasets.core.transform import MATCHES

Counters = Mapping[tuple[str, str], int]
AT_LEAST, AT_MOST = "at least", "at most"  # an outcome that ends so is a minimum or a maximum, not a sum


def is_extreme(outcome: str) -> bool:
    return outcome.endswith((AT_LEAST, AT_MOST))


def sums_of(counters: Iterable[Counters], without: Iterable[str] = ()) -> dict[str, dict[str, int]]:
    """The totals of the episodes' counters, by subject and outcome. `without` names subjects to leave out."""
    sums: dict[str, dict[str, int]] = {}
    hidden = {MATCHES, OF_TASK, *without}
    for of_episode in counters:
        for (subject, outcome), count in of_episode.items():
            if subject not in hidden:
                outcomes = sums.setdefault(subject, {})
                join = min if outcome.endswith(AT_LEAST) else max if outcome.endswith(AT_MOST) else sum
                outcomes[outcome] = join((outcomes[outcome], count)) if outcome in outcomes else count
    return sums


def unmatched(entries: Mapping[str, str], counters: Iterable[Counters]) -> Iterator[str]:
    """The warning of each of `Diagnostics.entries` that matched no episode."""
    matched = {entry for of_episode in counters for subject, entry in of_episode if subject == MATCHES}
    return (warning for entry, warning in entries.items() if entry not in matched)
