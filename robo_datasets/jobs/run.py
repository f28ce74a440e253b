"""A job from start to end: plan, survey, convert, finish."""

import json
from collections.abc import Callable, Iterator
from dataclasses import astuple
from pathlib import Path

from robo_datasets.episode import Episode
from robo_datasets.errors import ConversionError
from robo_datasets.jobs.capacity import default_workers
from robo_datasets.jobs.console import Console
from robo_datasets.jobs.convert import Converter, Kept
from robo_datasets.jobs.finish import finish
from robo_datasets.jobs.lock import locked
from robo_datasets.jobs.manifest import STATE_FORMAT, Manifest, Origin
from robo_datasets.jobs.pieces import digest
from robo_datasets.jobs.plan import choose_entries
from robo_datasets.jobs.staging import Stage, Written
from robo_datasets.jobs.store import Store
from robo_datasets.jobs.summary import NothingToWrite, Summary
from robo_datasets.jobs.survey import Survey, agree, needs_survey
from robo_datasets.jobs.target import Target
from robo_datasets.jobs.tasks import EpisodeTask
from robo_datasets.jobs.workers import Workers
from robo_datasets.options import RunOptions, changed_fields
from robo_datasets.source import Entry


def run_job(target: Target, out: Path, options: RunOptions) -> Summary:
    source, console, summary = target.source, Console(options.quiet), Summary(out)
    source.check_options()
    if out.resolve() == source.root:
        raise ConversionError(f"{out} is the input; write to another folder")
    entries = source.entries() if source.root.is_dir() else []
    if not entries:
        raise ConversionError(f"{source.root} holds no episodes; expected {source.expected}")
    target.check(entries)
    origin = Origin.of(source.root, [digest(entry.id, entry.stamp) for entry in entries])
    entries = choose_entries(source, entries, target.default_split, summary)
    settings = json.loads(json.dumps({"command": target.command} | changed_fields(source.options) | target.settings()))
    try:
        store = Store(out.resolve())
        manifest = store.claim(settings, origin, target.marker, overwrite=options.overwrite)
        with Workers(options.workers or default_workers(source, entries), options.executor) as workers:
            _Job(target, manifest, Converter(store, workers, console, summary)).run(entries)
    except OSError as error:
        raise ConversionError(
            f"cannot write to {out}: {error.strerror or error}. Finished work is kept; the same command resumes"
        ) from error
    console.report(summary, finished=True)
    return summary


class _Job:
    def __init__(self, target: Target, manifest: Manifest, converter: Converter) -> None:
        self._target, self._source = target, target.source
        self._manifest = manifest
        self._converter = converter

    def run(self, entries: list[Entry]) -> None:
        store, summary, console = self._converter.store, self._converter.summary, self._converter.console
        store.begin(self._manifest)
        try:
            with locked(store.lock_file, console, exclusive=False):
                store.refresh()
                kept = self._convert(entries)
            self._converter.close()
            if not kept:
                console.report(summary, finished=False)
                reasons = [*summary.filtered, *([f"{len(summary.failed)} failed"] if summary.failed else [])]
                raise NothingToWrite(f"no episode of {self._source.root} is left ({'; '.join(reasons)})", summary)
        except ConversionError:
            store.abandon()
            raise
        for one in kept:
            summary.reused += len(one.receipt.episodes) if one.is_reused else 0
            summary.written += 0 if one.is_reused else len(one.receipt.episodes)
            summary.steps += sum(written.steps for written in one.receipt.episodes)
            summary.warnings.update(one.receipt.warnings)
        episodes = [(one.entry, written) for one in kept for written in one.receipt.episodes]
        with locked(store.lock_file, console, exclusive=True):
            finish(self._manifest, self._target, episodes, self._converter)

    def _convert(self, entries: list[Entry]) -> list[Kept]:
        fields = {}
        if self._target.needs_common_fields and entries:
            common = self._source.declared_fields()
            if common is None or needs_survey(common):
                surveyed = self._each("Reading", Survey(self._source), entries, "survey")
                if not surveyed:
                    return []
                common, entries = agree(self._source, surveyed, self._converter)
            fields = {key: astuple(field)[:-1] for key, field in common.items()}
            for note in self._target.adopt(common):
                self._converter.console.note(note)
        return self._each("Converting", self._target.convert, entries, fields)

    def _each(
        self, title: str, convert: Callable[[Episode, Stage], Iterator[Written]], entries: list[Entry], salt: object
    ) -> list[Kept]:
        fingerprint = digest(STATE_FORMAT, self._manifest.settings, self._manifest.generation, salt)
        task = EpisodeTask(self._source, convert, self._converter.store.staging, fingerprint)
        groups: dict[str, list[Entry]] = {}
        for entry in entries:
            groups.setdefault(entry.split if self._target.limits_each_split else "", []).append(entry)
        limit = self._source.options.limit
        kept = [one for group in groups.values() for one in self._converter.run(title, task, group, limit)]
        return sorted(kept, key=lambda one: one.entry.number)
