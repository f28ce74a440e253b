"""Reads recordings that are not converted in this run, only to learn their content."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from robo_datasets.core.identity import Content
from robo_datasets.core.selection import EXCLUDED
from robo_datasets.core.source import Entry, Source
from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.paths import status_changed
from robo_datasets.jobs import format_3
from robo_datasets.jobs.convert import Converter, EpisodeTask, slow_mark
from robo_datasets.jobs.exclusions import Exclusions
from robo_datasets.jobs.ledger import Conversion, Ledger
from robo_datasets.jobs.receipt import Receipt, Recording, signature
from robo_datasets.jobs.rewording import with_wordings

_MOST_LEFT_OUT_BYTES = 2 << 30  # that one run reads
_READ_ANEW = "read anew"  # stands in an entry's key as a function's result does


def with_contents(
    present: Sequence[Conversion], task: EpisodeTask, converter: Converter, *, sets_tasks: bool
) -> list[Conversion]:
    """Completes the receipts from before state format 4. `task` notes each episode's wording."""
    old, amended = {one.entry.id: one for one in present if not one.recording.content}, {}
    entries = [one.entry for one in old.values()]
    for found in converter.for_reading().run("Identifying", replace(task, identifies=True), entries):
        one, now = old[found.entry.id], found.receipt.recording
        assert now
        recording = replace(one.recording, path=now.path, content=now.content, old_hash=now.old_hash)
        receipt = with_wordings(one.receipt, found.receipt.episodes, sets_tasks=sets_tasks)
        amended[one.key] = replace(receipt, recording=recording, is_migrated=True)
    converter.state.receipts.amend(amended)
    return [replace(one, receipt=amended.get(one.key, one.receipt)) for one in present]


def with_misreadings_marked(
    entries: Sequence[Entry], task: EpisodeTask, look: EpisodeTask, ledger: Ledger, converter: Converter
) -> list[Entry]:
    """Gives a new key to each recording that a release before state format 4 read otherwise than it is read now.

    `task` converts. `look` is that of `with_contents`, so that no recording is read twice.
    """
    marked = {signature(one.entry) for one in (*ledger.held, *ledger.aside) if one.entry.result == _READ_ANEW}
    receipts = converter.state.receipts.get(list(map(task.key, entries))) if ledger.needs_old_hashes else []
    old = {
        entry.id: receipt
        for entry, receipt in zip(entries, receipts, strict=False)
        if receipt and format_3.can_be_compared(receipt) and signature(entry) not in marked
    }
    doubtful = [entry for entry in entries if entry.id in old]
    found = converter.for_reading().run("Identifying", replace(look, identifies=True), doubtful) if old else []
    alike = {one.entry.id for one in found if format_3.is_read_alike(old[one.entry.id], one.receipt)}
    marked |= {signature(entry) for entry in doubtful if entry.id not in alike}
    return [replace(one, result=_READ_ANEW) if marked and signature(one) in marked else one for one in entries]


def with_status_changes(source: Source, entries: Sequence[Entry]) -> list[Entry]:
    changed = {file: status_changed(source.path_of(file)) for file in {entry.file for entry in entries}}
    return [replace(entry, status_changed=changed[entry.file]) for entry in entries]


def require_same_contents(entries: Sequence[Entry], task: EpisodeTask, look: EpisodeTask, converter: Converter) -> None:
    """An archive can give another recording the name, the size and the time of one that `task` has converted.

    So a file that was copied or written since is read again. Both would have one key, so they cannot be kept apart.
    """
    doubtful: dict[str, tuple[Entry, Receipt, Recording]] = {}
    for entry, receipt in zip(entries, converter.state.receipts.get(list(map(task.key, entries))), strict=True):
        old = receipt.recording if receipt else None
        if receipt and old and old.content and old.entry.status_changed != entry.status_changed:
            doubtful[entry.id] = entry, receipt, old
    reader, amended = converter.for_reading(), {}
    unread = [entry for entry, _, _ in doubtful.values()]
    reader.run("Identifying", replace(look, identifies=True, is_never_reused=True), unread)
    for name, now in reader.recordings.items():
        entry, receipt, old = doubtful[name]
        # The identity is only the input's word, and one that is made again may now give each part its own.
        if now.content and old.content and replace(now.content, identity=old.content.identity) != old.content:
            raise ConversionError(
                f"{task.dataset.source.path_of(entry.file)} is not the recording that was converted under its name, "
                "though it has the same size and modification time. Give it a new one with `touch`, and run this again"
            )
        confirmed = replace(old, entry=replace(old.entry, status_changed=entry.status_changed))
        amended[task.key(entry)] = replace(receipt, recording=confirmed)
    converter.state.receipts.amend(amended)


def contents_of(
    entries: Sequence[Entry], task: EpisodeTask, converter: Converter, known: Sequence[Conversion]
) -> dict[str, Content]:
    """The content of each readable recording, by id. The `known` ones are not read, and other receipts are kept."""
    recordings = {(signature(one.entry), one.entry.status_changed): one.recording for one in known}
    found = {}
    for entry in entries:
        recording = recordings.get((signature(entry), entry.status_changed))
        if recording and recording.content and recording.content.steps:
            found[entry.id] = recording.content
    # An archive can give another recording the same size and time.
    unread = [replace(entry, result=str(entry.status_changed)) for entry in entries if entry.id not in found]
    reader = replace(converter.for_reading(), keys=converter.keys)
    reader.run("Identifying", replace(task, identifies=True), unread)
    return found | {name: one.content for name, one in reader.recordings.items() if one.content}


def worth_reading(entries: Iterable[Entry], converter: Converter) -> Iterator[Entry]:
    """As many left-out recordings as it is cheap and safe to read, so that they are known under any name."""
    budget = _MOST_LEFT_OUT_BYTES
    for entry in entries:
        may_hang = not entry.size or converter.state.folder.size(slow_mark(entry)) is not None
        if not (may_hang or entry.absent) and (budget := budget - entry.size) >= 0:
            yield entry


def excluded_recordings(exclusions: Exclusions, task: EpisodeTask, converter: Converter) -> list[Recording]:
    """The input's excluded recordings. New ones are read, where that is worth it."""
    known, found, unread = exclusions.known(), {}, []
    for entry in (entry for entry, reason in converter.left_out if reason == EXCLUDED):
        recording = converter.recordings.get(entry.id) or Recording(entry, "", entry.path)
        if not exclusions.names(entry, recording.path):
            continue
        earlier = known.get(signature(entry))
        found[entry.id] = earlier if earlier and not recording.content else recording
        if not (found[entry.id].content or exclusions.is_remembered(entry)):
            unread.append(entry)
    reader = converter.for_reading()
    reader.run("Identifying", replace(task, identifies=True), list(worth_reading(unread, converter)))
    return list((found | reader.recordings).values())
