"""From converted episodes to a published result: pack, describe, publish."""

import filecmp
import tempfile
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.paths import stays_inside
from robo_datasets.jobs.convert import Converter
from robo_datasets.jobs.ledger import Conversion, signature
from robo_datasets.jobs.manifest import Manifest, Place
from robo_datasets.jobs.others_edits import NOT_OURS, content_key, require_cut_short, strays
from robo_datasets.jobs.pieces import Output, digest
from robo_datasets.jobs.publish import is_current, publish, tidy
from robo_datasets.jobs.space import bytes_to_make, require_room
from robo_datasets.jobs.staging import staged
from robo_datasets.jobs.state import Store
from robo_datasets.jobs.summary import Summary
from robo_datasets.jobs.target import Converted, Outcome, Target
from robo_datasets.jobs.tasks import PackTask
from robo_datasets.jobs.update import Update
from robo_datasets.jobs.workers import Crash


def episodes_of(conversions: Sequence[Conversion]) -> Converted:
    return [(one.entry, written) for one in conversions for written in one.receipt.episodes]


def finish(
    job: Manifest,
    target: Target,
    update: Update,
    attachments: dict[str, str],
    summary: Summary,
    converter: Converter,
    doubtful: list[str],
) -> None:
    """Needs the exclusive lock. `doubtful` has the files that may have been edited."""
    store, episodes = converter.store, episodes_of(update.held)
    outputs = target.arrange(episodes)
    _check_paths(outputs, episodes)
    places = tuple(Place(one.key, one.entry.number, one.entry.shelf, one.may_lack_source) for one in update.held)
    origin = replace(job.origin, sample=[signature(one.entry) for one in update.held])
    result = digest(
        [(output.path, output.key) for output in outputs],
        [entry.split for entry, _ in episodes],
        [places, job.settings, origin.folder, summary.exceptions(), attachments],
    )
    kept, extracts = _files_to_set_aside(update.aside, target, store)
    _pack([*outputs, *extracts], converter)
    if update.spent or not is_current(store, result):
        files = {output.path: (output.key, store.size_of(output) or 0) for output in outputs}
        spans = {piece: span for output in outputs for piece, span in store.spans_in(output).items()}
        files |= _describe(target, Outcome(episodes, outputs, summary, spans, attachments), store)
        require_cut_short(store, doubtful, files)
        _displace_strays(store, target, job, converter)
        job = replace(job, origin=origin, files=files, result=result, places=places)
        job = replace(job, spent=tuple(update.spent), unreported=tuple(update.departures))
        publish(store, job, target.marker, [output.path for output in outputs], kept)
    remembered = [*update.held, *update.aside]
    receipts = {name for one in remembered for name in (one.key, one.recording.conditions)}
    tidy(store, (converter.keys - set(update.spent)) | receipts, kept)


def _check_paths(outputs: list[Output], episodes: Converted) -> None:
    for output in outputs:
        if not stays_inside(output.path):
            raise ConversionError(f"a name in the input would put {output.path!r} outside the output folder; rename it")
    path, count = Counter(output.path for output in outputs).most_common(1)[0]
    if count > 1:
        pieces = {output.pieces[0] for output in outputs if output.path == path}
        names = " and ".join(entry.id for entry, written in episodes if pieces & set(written.pieces))
        raise ConversionError(f"{names} would both be written to {path}; rename or --exclude one")


def _files_to_set_aside(aside: Collection[Conversion], target: Target, store: Store) -> tuple[set[str], list[Output]]:
    """Their keys, and those of them that must first be taken out of files that hold other episodes too."""
    wanted = {piece.key for one in aside for piece in one.pieces}
    keys, extracts = set(), []
    for one in aside:
        for output in (output for written in one.receipt.episodes for output in target.alone(written)):
            if not (key := store.file_of_only(output.pieces[0], wanted)):
                extracts.append(replace(output, path=one.name))
            keys.add(key or output.key)
    return keys, extracts


def are_alike(store: Store, target: Target, first: Conversion, second: Conversion) -> bool:
    """Whether two conversions have the same bytes."""
    if [piece.size for piece in first.pieces] != [piece.size for piece in second.pieces]:
        return False
    if not store.is_whole(first.receipt):
        return False
    outputs = ([output for each in one.receipt.episodes for output in target.alone(each)] for one in (first, second))
    with tempfile.TemporaryDirectory(dir=store.folder.scratch_parent()) as scratch:
        copies = Path(scratch, "first"), Path(scratch, "second")
        for pair in zip(*outputs, strict=True):
            for output, copy in zip(pair, copies, strict=True):
                output.packer.pack([store.span(output.pieces[0])], copy)
            filecmp.clear_cache()
            if not filecmp.cmp(*copies, shallow=False):
                return False
    return True


def _pack(outputs: list[Output], converter: Converter) -> None:
    store = converter.store
    missing = {output.key: output for output in outputs if store.size_of(output) is None}
    if not missing:
        return
    if store.published:  # an output of new pieces alone frees as much as it takes
        copies = (output for output in missing.values() if any(map(store.paths_of, output.pieces)))
        require_room(store, bytes_to_make(store, copies))
    tasks = (PackTask(store.folder, one.key, one.packer, list(map(store.span, one.pieces))) for one in missing.values())
    with converter.console.progress("Packing", len(missing), "files") as advance:
        for task, size in converter.workers.map(PackTask.run, list(tasks)):
            if isinstance(size, Crash):
                raise ConversionError(f"a worker died twice while packing {missing[task.key].path}; run this again")
            store.commit_pack(missing[task.key], size)
            advance(1)
    store.folder.refresh()


def _describe(target: Target, outcome: Outcome, store: Store) -> dict[str, tuple[str, int]]:
    """Stages the target's own files, each under a key made of its name and content."""
    files = {}
    with tempfile.TemporaryDirectory(dir=store.folder.scratch_parent()) as scratch:
        target.describe(outcome, Path(scratch))
        for path in sorted(path for path in Path(scratch).rglob("*") if path.is_file()):
            name = path.relative_to(scratch).as_posix()
            with path.open("rb") as file:
                key = content_key(name, file)
            files[name] = key, path.stat().st_size
            store.folder.put(path, staged(key))
    return files


def _displace_strays(store: Store, target: Target, job: Manifest, converter: Converter) -> None:
    """With `--overwrite`: they would spoil the new dataset, but are not ours to delete."""
    if store.published and (paths := strays(store, target)):
        place = f"{NOT_OURS}/{job.generation}"
        for path in paths:
            store.folder.move(path, f"{place}/{path}")
            store.folder.prune(path)
        converter.console.warn(f"Moved {', '.join(paths[:6])}, which another program added, to {store.out / place}")
