"""Migrates state formats up to 3, which knew a recording by a part of it, and stored no exclusions or sides.

A recording that is still there is read once more, and gets its `Content`. For one that is gone, this is all there is.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from robo_datasets.core.effects import is_extreme
from robo_datasets.core.episode import FURTHER_SERIES, Episode
from robo_datasets.core.selection import Names, Patterns, hash_of, names_of
from robo_datasets.core.sides import TRAIN, VAL, Side
from robo_datasets.core.source import Entry
from robo_datasets.core.transform import MATCHES
from robo_datasets.core.wording import PATH_ENTRY, TASK_FLAGS, TEXT_ENTRY
from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.paths import as_path
from robo_datasets.jobs.keys import digest
from robo_datasets.jobs.manifest import MERGED, Manifest
from robo_datasets.jobs.receipt import Receipt, Recording, signature


def old_hash(episode: Episode) -> str:
    """A hash of the numbers and the first frame, which recordings may share. A LeRobot input's had no frame."""
    content = hashlib.blake2b(digest_size=16)
    for key, column in sorted(episode.columns.items()):
        if column.dtype != object and key not in episode.metadata.get(FURTHER_SERIES, ()):  # which were not read
            content.update(column.tobytes())
    if episode.cameras and "length" not in episode.bookkeeping:
        first = episode.cameras[min(episode.cameras)][:1]
        with suppress(BadEpisode):
            content.update(next(first.map(lambda frame: frame.tobytes() if isinstance(frame, np.ndarray) else frame)))
    return content.hexdigest()


def can_be_compared(receipt: Receipt) -> bool:
    """Whether the receipt's conversion has yet to be compared with today's reading of its recording."""
    recording = receipt.recording
    return bool(receipt.has_pieces and recording and recording.old_hash and not recording.content)


def is_read_alike(old: Receipt, now: Receipt) -> bool:
    """Compares what the old receipt has. That a bag gave other frames shows only in how stale its steps are."""
    assert old.recording and now.recording
    extremes = [name for name in old.counters.keys() & now.counters.keys() if is_extreme(name[1])]
    is_timed_alike = all(old.counters[name] == now.counters[name] for name in extremes)
    return old.recording.old_hash == now.recording.old_hash and is_timed_alike


def file_stamp(entry: Entry) -> str:
    """The part of its stamp that stays when its file is moved, without a sidecar's or a merge's."""
    return digest(entry.item, entry.stamp[: 2 if entry.id == entry.file else max(2, len(entry.stamp) - 1)])


def signature_without_tasks(entry: Entry, published: Manifest | None) -> str:
    """The last part of a merge's stamps stood for its task edits too."""
    return signature(replace(entry, stamp=entry.stamp[:-1]) if published and published.kind == MERGED else entry)


def side_names(recording: Recording) -> tuple[str, ...]:
    """The names by which a recording is found in `sides`, the surest first."""
    if recording.content and not recording.old_hash:
        return ()
    by_hash = (f"{recording.old_hash} {recording.path}", recording.old_hash) if recording.old_hash else ()
    return (*by_hash, f"path {recording.path}")


def sides(published: Manifest, receipts: Iterable[Receipt]) -> list[Side]:
    """The validation split, which a hash of each path decided. Episodes that `--split` left out have receipts too."""
    found, fraction = {}, published.settings.get("val_fraction", 0)
    for receipt in receipts if fraction else ():
        recording, had_side = receipt.recording, receipt.has_pieces or (receipt.filtered or "").startswith("split ")
        if recording and recording.path is not None and had_side and (receipt.is_migrated or not recording.content):
            split = VAL if hash_of("split", recording.path) < fraction * 2**64 else TRAIN
            names = side_names(recording)[: 2 if recording.old_hash else None]
            found[signature(recording.entry)] = Side(split, (signature(recording.entry), *names))
    return list(found.values())


def excluded_by(published: Manifest, recordings: Iterable[Recording]) -> Iterator[Recording]:
    """The recordings that the last run's `--exclude` names."""
    patterns = Patterns(published.settings.get("exclude", ()), as_path(published.origin.folder), Names(()))
    return (one for one in recordings if patterns and patterns.match(*names_of(one.entry.id, one.path)))


def had_task_edits(counters: Mapping[tuple[str, str], int]) -> bool:
    return any(subject in TASK_FLAGS for subject, _ in counters)


def recorded_wording(stored: Episode, counters: Mapping[tuple[str, str], int]) -> Episode:
    """Where a single text of `--tasks` has replaced an episode's only task, the receipt names the recorded one."""
    matches = [outcome for subject, outcome in counters if subject == MATCHES]
    texts: Sequence[str] = [one.removeprefix(TEXT_ENTRY) for one in matches if one.startswith(TEXT_ENTRY)]
    if len(texts) == len(stored.captions) == 1 and not any(one.startswith(PATH_ENTRY) for one in matches):
        return stored.replace(task=texts[0])
    return stored
