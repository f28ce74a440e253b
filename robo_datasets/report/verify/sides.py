"""The side of `--val-fraction` that each episode of the input should have in an output."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode
from robo_datasets.core.identity import ContentDigest, take_of
from robo_datasets.core.sides import Candidate, Side, Sides
from robo_datasets.core.source import Entry
from robo_datasets.jobs import format_3
from robo_datasets.jobs.ledger import Ledger, candidate_of
from robo_datasets.jobs.receipt import Recording, signature
from robo_datasets.report.verify.readers import Readers


def with_sides(
    dataset: Dataset, entries: list[Entry], ledger: Ledger, stored: Sequence[Entry], readers: Readers
) -> list[Entry]:
    """The sides come from the output's state, or else from its `stored` episodes and a draw as in a first run."""
    seeds = (Side(one.split, (take_of(one.identity or "") or f"path {one.path}",)) for one in stored)
    sides = Sides(dataset.options.val_fraction, ledger.sides if ledger.published else seeds)
    held = {one.entry.id: one.entry.split for one in ledger.held}
    found = {one.id: sides.of(Candidate("", (signature(one),))) or held.get(one.id) for one in entries}
    # An output that has both sides knows all of its episodes, so any other is missing from it, whatever its side.
    if dataset.selection.takes_one_side or not ledger.published:
        unknown = [entry for entry in entries if not found[entry.id]]
        read = zip(unknown, readers.values("Identifying", dataset, unknown, partial(_candidate, dataset)), strict=True)
        candidates = [(entry.id, candidate) for entry, candidate in read if candidate]
        candidates = candidates if dataset.selection.takes_one_side else candidates[: dataset.options.limit]
        drawn = sides.assign([candidate for _, candidate in candidates])
        found |= dict(zip((name for name, _ in candidates), drawn, strict=True))
    return [replace(entry, split=found[entry.id] or entry.split) for entry in entries]


def _candidate(dataset: Dataset, entry: Entry, episode: Episode, _along: Any) -> Candidate:
    digest = ContentDigest(episode)
    next(dataset.transformed(digest.episode))  # which raises for one that is filtered
    return candidate_of(Recording(entry, "", episode.source, digest.result(entry.identity), format_3.old_hash(episode)))
