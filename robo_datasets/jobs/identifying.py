"""Reads recordings that are not converted in this run, only to learn their content."""

from collections.abc import Sequence
from dataclasses import replace

from robo_datasets.core.selection import EXCLUDED
from robo_datasets.jobs.convert import Converter, EpisodeTask, slow_mark
from robo_datasets.jobs.exclusions import Exclusions
from robo_datasets.jobs.ledger import Conversion
from robo_datasets.jobs.receipt import Recording, signature
from robo_datasets.jobs.rewording import with_wordings

_MOST_EXCLUDED_BYTES = 2 << 30  # that one run reads


def _apart_from(converter: Converter) -> Converter:
    """One whose readings have no part in what becomes of the episodes."""
    return replace(converter, keys=set(), left_out=[], counters={}, recordings={})


def with_contents(
    present: Sequence[Conversion], task: EpisodeTask, converter: Converter, *, sets_tasks: bool
) -> list[Conversion]:
    """Completes the receipts from before state format 4. `task` notes each episode's wording."""
    old, amended = {one.entry.id: one for one in present if not one.recording.content}, {}
    entries = [one.entry for one in old.values()]
    for found in _apart_from(converter).run("Identifying", replace(task, identifies=True), entries):
        one, now = old[found.entry.id], found.receipt.recording
        assert now
        recording = replace(one.recording, path=now.path, content=now.content, old_hash=now.old_hash)
        receipt = with_wordings(one.receipt, found.receipt.episodes, sets_tasks=sets_tasks)
        amended[one.key] = replace(receipt, recording=recording, is_migrated=True)
    converter.state.amend_receipts(amended)
    return [replace(one, receipt=amended.get(one.key, one.receipt)) for one in present]


def excluded_recordings(exclusions: Exclusions, task: EpisodeTask, converter: Converter) -> list[Recording]:
    """Those of the input. New ones are read, where that is cheap and safe, so that they are known under any name."""
    known, found = exclusions.known(), {}
    unread, budget = [], _MOST_EXCLUDED_BYTES
    for entry in (entry for entry, reason in converter.left_out if reason == EXCLUDED):
        recording = converter.recordings.get(entry.id) or Recording(entry, "", entry.path)
        if not exclusions.names(entry, recording.path):
            continue
        earlier = known.get(signature(entry))
        found[entry.id] = earlier if earlier and not recording.content else recording
        is_tried = found[entry.id].content or exclusions.is_remembered(entry) or entry.absent
        may_hang = not entry.size or converter.state.folder.size(slow_mark(entry)) is not None
        if not (is_tried or may_hang) and (budget := budget - entry.size) >= 0:
            unread.append(entry)
    reader = _apart_from(converter)
    reader.run("Identifying", replace(task, identifies=True), unread)
    return list((found | reader.recordings).values())
