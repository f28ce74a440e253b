"""From converted episodes to a published result: pack, describe, publish."""

import shutil
from collections import Counter
from dataclasses import replace

from robo_datasets.errors import ConversionError
from robo_datasets.jobs.convert import Converter
from robo_datasets.jobs.manifest import Manifest
from robo_datasets.jobs.pieces import Output, digest
from robo_datasets.jobs.store import Store
from robo_datasets.jobs.target import Converted, Outcome, Target
from robo_datasets.jobs.tasks import PackTask
from robo_datasets.jobs.workers import Crash


def finish(job: Manifest, target: Target, episodes: Converted, converter: Converter) -> None:
    """Needs the exclusive lock."""
    store, summary = converter.store, converter.summary
    store.refresh()
    outputs = target.arrange(episodes)
    _require_distinct_paths(outputs, episodes)
    result = digest(
        [(output.path, output.key) for output in outputs],
        [(entry.number, entry.split) for entry, _ in episodes],
        summary.exceptions(),
        target.source.attachments(),
    )
    if not store.is_current(result):
        _pack([output for output in outputs if store.size_of(output) is None], converter)
        files = {output.path: (output.key, store.size_of(output) or 0) for output in outputs}
        spans = {piece: span for output in outputs for piece, span in store.spans_in(output).items()}
        files |= _describe(target, Outcome(episodes, outputs, summary, spans), store)
        store.publish(replace(job, files=files, result=result), target.marker)
    store.tidy(converter.keys)


def _require_distinct_paths(outputs: list[Output], episodes: Converted) -> None:
    path, count = Counter(output.path for output in outputs).most_common(1)[0]
    if count > 1:
        pieces = {output.pieces[0] for output in outputs if output.path == path}
        names = " and ".join(entry.id for entry, written in episodes if pieces & set(written.pieces))
        raise ConversionError(f"{names} would both be written to {path}; rename or --exclude one")


def _pack(outputs: list[Output], converter: Converter) -> None:
    store, by_key = converter.store, {output.key: output for output in outputs}
    tasks = [PackTask(store.staging, one.key, one.packer, list(map(store.span, one.pieces))) for one in outputs]
    with converter.console.progress("Packing", len(tasks), "files") as advance:
        for task, result in converter.workers.map(PackTask.run, tasks):
            if isinstance(result, Crash):
                raise ConversionError(f"a worker died twice while packing {by_key[task.key].path}; run this again")
            store.commit_pack(by_key[task.key])
            advance(1)


def _describe(target: Target, outcome: Outcome, store: Store) -> dict[str, tuple[str, int]]:
    folder = store.staging.staged("documents")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    target.describe(outcome, folder)
    return dict(store.stage_documents(folder))
