"""From converted episodes to a published result: pack, describe, publish."""

import hashlib
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from robo_datasets.errors import ConversionError
from robo_datasets.jobs.convert import Converter
from robo_datasets.jobs.manifest import Manifest
from robo_datasets.jobs.pieces import Output, digest
from robo_datasets.jobs.publish import is_current, publish, tidy
from robo_datasets.jobs.staging import staged
from robo_datasets.jobs.store import Store
from robo_datasets.jobs.summary import Summary
from robo_datasets.jobs.target import Converted, Outcome, Target
from robo_datasets.jobs.tasks import PackTask
from robo_datasets.jobs.workers import Crash
from robo_datasets.storage.paths import stays_inside


def finish(job: Manifest, target: Target, episodes: Converted, summary: Summary, converter: Converter) -> None:
    """Needs the exclusive lock."""
    store = converter.store
    store.refresh()
    if (old := store.published) and old.generation >= job.generation and (conflict := old.conflict(job)):
        raise ConversionError(f"meanwhile, {store.out} was made {conflict}. Use another folder")
    outputs = target.arrange(episodes)
    _check_paths(outputs, episodes)
    result = digest(
        [(output.path, output.key) for output in outputs],
        [(entry.number, entry.split) for entry, _ in episodes],
        summary.exceptions(),
        target.source.attachments(),
    )
    if not is_current(store, result):
        _pack([output for output in outputs if store.size_of(output) is None], converter)
        files = {output.path: (output.key, store.size_of(output) or 0) for output in outputs}
        spans = {piece: span for output in outputs for piece, span in store.spans_in(output).items()}
        files |= _describe(target, Outcome(episodes, outputs, summary, spans), store)
        publish(store, replace(job, files=files, result=result), target.marker)
    tidy(store, converter.keys)


def _check_paths(outputs: list[Output], episodes: Converted) -> None:
    for output in outputs:
        if not stays_inside(output.path):
            raise ConversionError(f"a name in the input would put {output.path!r} outside the output folder; rename it")
    path, count = Counter(output.path for output in outputs).most_common(1)[0]
    if count > 1:
        pieces = {output.pieces[0] for output in outputs if output.path == path}
        names = " and ".join(entry.id for entry, written in episodes if pieces & set(written.pieces))
        raise ConversionError(f"{names} would both be written to {path}; rename or --exclude one")


def _pack(outputs: list[Output], converter: Converter) -> None:
    store, by_key = converter.store, {output.key: output for output in outputs}
    tasks = (PackTask(store.folder, one.key, one.packer, list(map(store.span, one.pieces))) for one in outputs)
    with converter.console.progress("Packing", len(outputs), "files") as advance:
        for task, size in converter.workers.map(PackTask.run, tasks):
            if isinstance(size, Crash):
                raise ConversionError(f"a worker died twice while packing {by_key[task.key].path}; run this again")
            store.commit_pack(by_key[task.key], size)
            advance(1)
    if outputs:
        store.folder.refresh()


def _describe(target: Target, outcome: Outcome, store: Store) -> dict[str, tuple[str, int]]:
    """Stages the target's own files, each under a key made of its name and content."""
    files = {}
    with tempfile.TemporaryDirectory(dir=store.folder.scratch_parent()) as scratch:
        target.describe(outcome, Path(scratch))
        for path in sorted(path for path in Path(scratch).rglob("*") if path.is_file()):
            name = path.relative_to(scratch).as_posix()
            with path.open("rb") as file:
                key = digest(name, hashlib.file_digest(file, "blake2b").hexdigest())
            files[name] = key, path.stat().st_size
            store.folder.put(path, staged(key))
    return files
