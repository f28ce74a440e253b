"""Tells the user what an update has done."""

from collections import Counter
from collections.abc import Iterable, Sequence

from robo_datasets.core.failure import Failure
from robo_datasets.core.hand_edit import DROPPED_BY_HAND
from robo_datasets.core.phrasing import as_shown
from robo_datasets.core.selection import EXCLUDED
from robo_datasets.io.storage.paired import IN_VAL
from robo_datasets.jobs.ledger import Conversion, Ledger, datasets_of, episodes_of
from robo_datasets.jobs.summary import Console, Summary, counted, size_text
from robo_datasets.jobs.target import Target
from robo_datasets.jobs.update import GONE, RECUT, REPLACED, SUPERSEDED, Update

_SHOWN_DEPARTURES = 100
_BY_APPENDING = "The same command with --append brings back the episodes whose recordings are gone."
_WAYS_BACK = {
    GONE: _BY_APPENDING,
    REPLACED: _BY_APPENDING,
    EXCLUDED: "An excluded episode stays out of every --append, until you add --restore NAME.",
    DROPPED_BY_HAND: (
        "An episode that --drop-episodes or --marks has dropped stays out of every --append, until its mark is "
        "changed or you add --restore NAME."
    ),
    SUPERSEDED: "",
    RECUT: "",
}
_IN_ITS_PLACE = (REPLACED, SUPERSEDED, RECUT)  # the reasons that mean another episode has taken its place
_LEFT_OUT = "An episode that is in the input, and no longer left out, returns without being converted."


def count_episodes(summary: Summary, update: Update, target: Target) -> None:
    for one in update.held:
        if one.is_new:
            summary.written += len(one.receipt.episodes)
        elif one.key not in update.last_good:  # a last good conversion is counted as failed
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
    summary.removed = [name for name, reason in departures if reason not in _IN_ITS_PLACE]
    summary.replaced = [name for name, reason in departures if reason in _IN_ITS_PLACE]
    summary.warnings.update(update.warnings)
    if last_good := sum(one.key in update.last_good for one in update.held):
        summary.warnings["cannot be read now, so its last good conversion stays"] = last_good
    for name, reason in departures[:_SHOWN_DEPARTURES]:
        console.warn(f"{'Replaced' if reason == RECUT else 'Removed'} {name}: {as_shown(reason)}")
    if departures[_SHOWN_DEPARTURES:]:
        console.warn(f"Removed {len(departures) - _SHOWN_DEPARTURES:,} more, which --json lists")
    if departures and update.aside:
        size = size_text(sum(one.size for one in update.aside))
        ways = dict.fromkeys(_WAYS_BACK.get(reason, _LEFT_OUT) for _, reason in departures)
        kept = f"Removed episodes are set aside ({size}), not deleted, until --prune."
        console.warn(" ".join(filter(None, (kept, *ways))))
    if summary.retasked:
        console.warn(f"Changed the task of {counted(summary.retasked, 'episode')} that an earlier run converted")
    if moves := _renumbered(update, before, target):
        summary.renumbered = len(moves)
        name, old, new = moves[0]
        console.warn(
            f"Renumbered {counted(len(moves), 'episode')}, such as {name}, from {old} to {new}. "
            "A program that has the dataset open must open it again"
        )


def _renumbered(update: Update, before: Ledger, target: Target) -> list[tuple[str, int, int]]:
    """The name, the old number and the new number of each episode whose number has changed."""

    def numbers(datasets: Iterable[Sequence[Conversion]]) -> dict[str, int]:
        found: dict[str, int] = {}
        for conversions in datasets:
            keys = [one.key for one in conversions for _ in one.receipt.episodes]
            found |= dict(zip(keys, target.numbers(episodes_of(conversions)), strict=False))
        return found

    were_apart = before.published and any(path.startswith(IN_VAL) for path in before.published.files)
    old = numbers(datasets_of(before.held, is_val_apart=bool(were_apart)).values())
    new = numbers(datasets_of(update.held, is_val_apart=target.keeps_val_apart).values())
    moves = []
    for one in before.held:
        key = update.successors.get(one.key, one).key
        if one.key in old and new.get(key, old[one.key]) != old[one.key]:
            moves.append((one.name, old[one.key], new[key]))
    return moves
