"""Fills in a job's summary, and tells the user what an update did to the episodes that were there."""

from collections import Counter
from collections.abc import Sequence

from robo_datasets.jobs.console import Console, counted, size_text
from robo_datasets.jobs.finish import episodes_of
from robo_datasets.jobs.ledger import Conversion, Ledger
from robo_datasets.jobs.summary import Failure, Summary
from robo_datasets.jobs.target import Target
from robo_datasets.jobs.update import GONE, REPLACED, Update

_SHOWN_DEPARTURES = 100


def count_episodes(summary: Summary, update: Update, target: Target) -> None:
    for one in update.held:
        if one.is_new:
            summary.written += len(one.receipt.episodes)
        elif one.key not in update.last_good:  # which is counted as failed
            summary.reused += len(one.receipt.episodes)
        summary.warnings.update(one.receipt.warnings)
    episodes = episodes_of(update.held)
    summary.steps = sum(written.steps for _, written in episodes)
    summary.splits = dict(sorted(Counter(target.split_of(entry, written) for entry, written in episodes).items()))
    summary.fps = target.fps
    summary.set_aside = len(episodes_of(update.aside))
    for _, reason in sorted(update.left_out, key=lambda item: item[0].number):
        if isinstance(reason, Failure):
            summary.failed.append(reason)
        else:
            summary.filtered[reason] += 1


def describe_changes(summary: Summary, update: Update, before: Ledger, target: Target, console: Console) -> None:
    """The part of the summary that is about this run alone."""
    departures = list(dict.fromkeys(update.departures))
    summary.removed = [name for name, reason in departures if reason != REPLACED]
    summary.replaced = [name for name, reason in departures if reason == REPLACED]
    summary.warnings.update(update.warnings)
    if last_good := sum(one.key in update.last_good for one in update.held):
        summary.warnings["cannot be read now, so its last good conversion stays"] = last_good
    for name, reason in departures[:_SHOWN_DEPARTURES]:
        console.warn(f"Removed {name}: {reason}")
    if departures[_SHOWN_DEPARTURES:]:
        console.warn(f"Removed {len(departures) - _SHOWN_DEPARTURES:,} more, which --json lists")
    if departures and update.aside:
        ways = []
        if any(reason in (GONE, REPLACED) for _, reason in departures):
            ways.append("The same command with --append brings back those whose recordings are gone")
        ways.append("An episode that is in the input again, and not left out, returns without being converted")
        size = size_text(sum(one.size for one in update.aside))
        console.warn(f"They are set aside ({size}), not deleted. {'. '.join(ways)}.")
    if moves := _renumbered(update, before, target):
        summary.renumbered = len(moves)
        name, old, new = moves[0]
        console.warn(
            f"Renumbered {counted(len(moves), 'episode')}, such as {name}, from {old} to {new}. "
            "A program that has the dataset open must open it again. --append never renumbers."
        )


def _renumbered(update: Update, before: Ledger, target: Target) -> list[tuple[str, int, int]]:
    """Name, old number and new number."""

    def numbers(conversions: Sequence[Conversion]) -> dict[str, int]:
        keys = [one.key for one in conversions for _ in one.receipt.episodes]
        return dict(zip(keys, target.numbers(episodes_of(conversions)), strict=False))

    old, new = numbers(before.held), numbers(update.held)
    moves = []
    for one in before.held:
        key = update.successors.get(one.key, one).key
        if one.key in old and new.get(key, old[one.key]) != old[one.key]:
            moves.append((one.name, old[one.key], new[key]))
    return moves
