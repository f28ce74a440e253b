"""A job from start to end: plan, survey, convert, finish."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from robo_datasets.core.source import Entry, Source
from robo_datasets.errors import ConversionError, explaining_os_errors
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.jobs import format_1, space
from robo_datasets.jobs.account import count_episodes, describe_changes
from robo_datasets.jobs.capacity import default_workers
from robo_datasets.jobs.console import Console, counted, size_text
from robo_datasets.jobs.convert import Converter, Kept
from robo_datasets.jobs.finish import are_alike, episodes_of, finish
from robo_datasets.jobs.ledger import Conditions, Conversion, Layout, Ledger, fields_to_json, signature
from robo_datasets.jobs.lock import locked
from robo_datasets.jobs.manifest import Manifest, Origin, without_patterns
from robo_datasets.jobs.others_edits import require_unedited
from robo_datasets.jobs.plan import choose_entries, share_numbers
from robo_datasets.jobs.probes import count_cameras, only_read, require_a_camera, require_matches
from robo_datasets.jobs.recap import Recap
from robo_datasets.jobs.staging import Recording
from robo_datasets.jobs.state import LOCK, Store
from robo_datasets.jobs.summary import NothingToWrite, Summary
from robo_datasets.jobs.survey import NoteFields, Survey, needs_survey, vote, with_found_shapes
from robo_datasets.jobs.target import Target
from robo_datasets.jobs.tasks import Convert, EpisodeTask
from robo_datasets.jobs.update import Reading, Update, Updater, attachments_of
from robo_datasets.jobs.workers import Workers
from robo_datasets.options import RunOptions, changed_fields

RESUMES = "Finished work is kept; the same command resumes"


def run_job(target: Target, out: AnyPath, options: RunOptions) -> Summary:
    source, console, store = target.source, Console(options.quiet), Store(out.resolve())
    if store.out == source.root:
        raise ConversionError(f"{out} is the input; write to another folder")
    if options.num_jobs and source.options.limit:
        raise ConversionError("--limit cannot be shared out with --num-jobs; use --include")
    with explaining_os_errors():
        may_be_empty = options.append and store.kind_of_source() is not None
    entries = list_entries(source, may_be_empty=may_be_empty)
    target.check(entries)
    with explaining_os_errors(RESUMES), start_workers(options, source, entries, console) as workers:
        return _Job(target, entries, Converter(store, workers, console), options).run(Summary(out))


@explaining_os_errors()
def list_entries(source: Source, *, may_be_empty: bool = False) -> list[Entry]:
    source.check_options()
    if not (entries := source.entries()) and not may_be_empty:
        raise ConversionError(f"{source.root} holds no episodes; expected {source.expected}")
    source.understand_patterns(entries)
    return entries


def start_workers(options: RunOptions, source: Source, entries: list[Entry], console: Console) -> Workers:
    if options.scheduler:
        from robo_datasets.jobs.cluster import Cluster

        return Cluster(options.scheduler, console)
    return Workers(options.workers or default_workers(source, entries), options.executor)


def _as_json(value: Any) -> Any:
    return json.loads(json.dumps(value))


class _Job:
    """Claims its output folder when it is made."""

    def __init__(self, target: Target, entries: list[Entry], converter: Converter, options: RunOptions) -> None:
        self._target, self._converter, self._options = target, converter, options
        self._source, self._store, self._console = target.source, converter.store, converter.console
        self._listing = entries
        reasons = list(zip(entries, choose_entries(self._source, entries, target.default_split), strict=True))
        self._entries = [entry for entry, reason in reasons if not reason]
        converter.left_out += [(entry, reason) for entry, reason in reasons if reason]
        self._shares = share_numbers(self._source, entries, options.num_jobs) if options.num_jobs else {}
        self._manifest = self._claim()
        converter.has_other_patterns = self._manifest.has_other_patterns
        self._attachments = self._source.attachments() if target.keeps_attachments else {}
        # Before anything is written, also for a share: asking for the source's fields refuses a wrong --cameras.
        self._declared = self._source.declared_fields()
        asked = self._manifest.settings, self._manifest.origin.folder, options.append, options.prune
        self._recap = Recap.of(self._store, target, entries, self._fingerprint(["recap", asked, self._attachments]))
        self._survey = Survey(self._task(NoteFields(self._source), "survey"), converter)
        self._notes: list[str] = []

    def _claim(self) -> Manifest:
        source, options = self._source, self._options
        settings = _as_json(
            {"command": self._target.command} | changed_fields(source.options) | self._target.settings()
        )
        origin = Origin(str(source.root), list(map(signature, self._listing)))
        new = Manifest(settings, origin, 1, without_patterns(settings), source.kind)
        job = self._store.claim(new, self._target.marker, overwrite=options.overwrite, append=options.append)
        old = self._store.published
        if options.append and old and not old.origin.is_continued_by(origin):
            # Or a run on the other folder that forgets --append would take that for the whole input.
            return replace(job, origin=replace(origin, folder=old.origin.folder))
        return job

    def run(self, summary: Summary) -> Summary:
        store, console, options = self._store, self._console, self._options
        self._migrate()
        if store.published and not options.overwrite:
            with locked(store.out / LOCK, console, exclusive=False):
                store.reload_manifest()
                require_unedited(store, self._target)
        store.begin(self._manifest)
        if options.num_jobs:
            self._convert_share(summary)
            console.note(f"Share {options.job_index} of {options.num_jobs} is done; a run without --num-jobs finishes")
        else:
            if (notes := self._recap.restore(summary)) is None:
                self._convert_and_finish(summary)
            for note in notes or ():
                console.note(note)
            episodes = counted(sum(summary.splits.values()), "episode")
            console.note(f"{episodes} ({counted(summary.steps, 'step')}) in {summary.folder}")
        summary.warnings.update(dict.fromkeys(self._idle(), 0))
        console.report(summary)
        return summary

    @property
    def _is_update(self) -> bool:
        published = self._store.published
        return published is not None and published.generation == self._manifest.generation

    def _migrate(self) -> None:
        store = self._store
        if self._is_update and store.published and store.published.places is None:
            with locked(store.out / LOCK, self._console, exclusive=True):
                store.refresh()
                if store.published.places is None:
                    format_1.migrate(store, self._target, self._listing, self._traits())

    def _convert_share(self, summary: Summary) -> None:
        with locked(self._store.out / LOCK, self._console, exclusive=False):
            reading = self._convert()
        own = [(entry, reason) for entry, reason in reading.left_out if not self._turns_to_wait(entry)]
        self._count(summary, reading, Update(held=list(reading.present), left_out=own))

    def _convert_and_finish(self, summary: Summary) -> None:
        store, lock = self._store, self._store.out / LOCK
        try:
            with locked(lock, self._console, exclusive=False):
                reading = self._convert()
        except ConversionError:
            store.abandon()
            raise
        with locked(lock, self._console, exclusive=True):
            try:
                self._finish(reading, summary)
            except (ConversionError, OSError):
                store.drop_copies()
                store.abandon()
                raise

    def _finish(self, reading: Reading, summary: Summary) -> None:
        store, target, options, job = self._store, self._target, self._options, self._manifest
        store.refresh()
        old = store.published
        if old and old.generation >= job.generation and (conflict := old.conflict(job, append=options.append)):
            raise ConversionError(f"meanwhile, {store.out} was made {conflict}")
        doubtful = [] if options.overwrite else require_unedited(store, target)
        ledger = Ledger.read(store, job.fingerprint())
        updater = Updater(reading, ledger, store, partial(are_alike, store, target))
        update = updater.update(append=options.append, prune=options.prune or options.overwrite)
        self._count(summary, reading, update)
        summary.warnings.update(dict.fromkeys(self._unmatched(reading, ledger), 0))
        if not update.held:
            self._console.report(summary)
            reasons = [*summary.filtered, *([f"{len(summary.failed)} failed"] if summary.failed else [])]
            raise NothingToWrite(f"no episode of {self._source.root} is left ({'; '.join(reasons)})", summary)
        if old:
            update.departures += self._overwritten(old, update) if not self._is_update else []
            update.departures += [(name, reason) for name, reason in old.unreported]
        present = {one.key: one for one in reading.present}
        attachments = self._attachments | attachments_of(update.held, present)
        if not options.append:
            attachments |= self._attachments
        summary.warnings.update(dict.fromkeys(target.warnings(episodes_of(update.held)), 0))
        finish(job, target, update, attachments, summary, self._converter, doubtful)
        self._recap.save(summary, self._notes, update)
        describe_changes(summary, update, ledger, target, self._console)

    def _overwritten(self, old: Manifest, update: Update) -> list[tuple[str, str]]:
        """The episodes of the result that `--overwrite` replaces, as far as the new one lacks them."""
        if old.places is None:
            before = format_1.paths_held(self._store, self._listing)
        else:
            before = [one.name for one in Ledger.read(self._store, old.fingerprint()).held]
        now = {one.name for one in update.held}
        return [(name, "the new result lacks it") for name in before if name not in now]

    def _count(self, summary: Summary, reading: Reading, update: Update) -> None:
        count_episodes(summary, update, self._target)
        for one in reading.present:
            summary.warnings.update(self._survey.further.get(one.entry.id, ()))
        for entry in self._entries:
            for option, is_match in self._converter.matches.get(entry.id, {}).items():
                tally = summary.side_files.setdefault(option, {"matched": 0, "unmatched": 0})
                tally["matched" if is_match else "unmatched"] += not self._turns_to_wait(entry)

    def _idle(self) -> Iterator[str]:
        """What was asked for, or lies in the input, and has no part in the result."""
        yield from self._target.idle_options()
        if self._options.scheduler and self._options.workers:
            yield "--workers does nothing beside --scheduler"
        yield from self._source.idle_neighbours(self._store.out)

    def _unmatched(self, reading: Reading, ledger: Ledger) -> list[str]:
        """Entries of `--include` and `--exclude`."""
        paths = {name: recording.path for name, recording in reading.recordings.items()}
        paths |= {entry.id: entry.path for entry in self._listing if entry.path is not None}
        earlier = [name for one in (*ledger.held, *ledger.aside) for name in (one.name, one.entry.id)]
        names = [*(entry.id for entry in self._listing), *filter(None, paths.values()), *earlier]
        return self._source.idle_patterns(names, are_all=all(entry.id in paths for entry in self._entries))

    def _turns_to_wait(self, entry: Entry) -> int:
        """0 for an episode of this run's own share."""
        return (self._shares.get(entry.id, 0) - (self._options.job_index or 0)) % (self._options.num_jobs or 1)

    def _convert(self) -> Reading:
        store, converter, target = self._store, self._converter, self._target
        store.refresh()
        ledger = Ledger.read(store, self._manifest.fingerprint())
        require_matches(self._task(only_read, "matches"), self._entries, converter)
        require_a_camera(self._task(count_cameras, "cameras"), self._entries, converter)
        conditions = Conditions(self._manifest.fingerprint(), self._choose_layout(ledger), self._attachments)
        surveyed, salt = conditions.layout.surveyed, {}
        if target.needs_common_fields and (surveyed or not needs_survey(self._declared)):
            fields = with_found_shapes(self._declared, surveyed)
            self._notes = target.adopt(fields)
            salt = fields_to_json(fields) | target.salt()
            for note in self._notes:
                self._console.note(note)
        task = replace(self._task(target.convert, salt), conditions=conditions.key)
        self._require_room(task, ledger, conditions.layout)
        conditions.save(store)
        admit = partial(self._survey.admit, surveyed) if self._is_surveyed else list
        kept = []
        for entries, limit in self._groups(task, ledger):
            kept += converter.run("Converting", task, entries, limit, admit)
        kept.sort(key=lambda one: one.entry.number)
        present = self._conversions(kept, conditions, ledger)
        return Reading(self._source, conditions, present, converter.left_out, converter.recordings)

    @property
    def _is_surveyed(self) -> bool:
        return self._target.needs_common_fields and needs_survey(self._declared)

    def _traits(self) -> dict[str, Any]:
        traits = {"the kind of source": self._source.kind}
        if self._target.needs_common_fields:
            traits |= self._source.traits() | {key: str(one) for key, one in (self._declared or {}).items()}
        return dict(_as_json(traits))

    def _choose_layout(self, ledger: Ledger) -> Layout:
        """That of the input, unless episodes must stay that cannot be converted again."""
        traits, old, append = self._traits(), ledger.layout, self._options.append
        if append and old and old.traits != traits:
            keys = sorted(key for key in traits.keys() | old.traits.keys() if traits.get(key) != old.traits.get(key))
            changes = [f"{key} is {traits.get(key, 'absent')}, not {old.traits.get(key, 'absent')}" for key in keys]
            cause = "its fields differ" if old == format_1.UNKNOWN_LAYOUT else "; ".join(changes)
            raise ConversionError(
                f"{self._source.root} cannot be appended to {self._store.out}: {cause}. Use another folder"
            )
        if not self._is_surveyed:
            return Layout(traits)
        # Every share needs all of the survey. Each starts with its own part, and finds the others' done.
        limit, in_turn = self._source.options.limit, sorted(self._entries, key=self._turns_to_wait)
        found = self._survey.read(self._by_split(in_turn), limit)
        if append and old:
            return self._layout_of_gone(ledger) or old
        is_needed = not found or not self._survey.failed.isdisjoint(one.entry.file for one in ledger.held)
        if old and old.traits == traits and is_needed:
            return old
        return Layout(traits, vote(found, limit, self._source.is_optional) if found else {})

    def _layout_of_gone(self, ledger: Ledger) -> Layout | None:
        """That of the episodes that `--append` brings back, if all in OUT can be converted to it."""
        entries = {signature(entry): entry for entry in self._entries}
        listed = set(map(signature, self._listing))
        gone = [one.conditions.layout for one in ledger.aside if signature(one.entry) not in listed]
        if not gone:
            return None
        key = Counter(layout.key for layout in gone).most_common(1)[0][0]
        layout = next(layout for layout in gone if layout.key == key)
        held = [entries.get(signature(one.entry)) for one in ledger.held]
        return layout if all(entry and self._survey.fits(entry, layout.surveyed) for entry in held) else None

    def _by_split(self, entries: list[Entry]) -> list[list[Entry]]:
        """The groups of which each has a `--limit` of its own."""
        groups: dict[str, list[Entry]] = {}
        for entry in entries:
            groups.setdefault(entry.split if self._target.limits_each_split else "", []).append(entry)
        return list(groups.values())

    def _groups(self, task: EpisodeTask, ledger: Ledger) -> list[tuple[list[Entry], int | None]]:
        """This run's episodes, with a limit for each group. Those that `--append` keeps count towards it first."""
        own, limit = [entry for entry in self._entries if not self._turns_to_wait(entry)], self._source.options.limit
        if not (self._options.append and limit):
            return [(group, limit) for group in self._by_split(own)]
        held = {one.key for one in ledger.held}
        old, new = [entry for entry in own if task.key(entry) in held], [e for e in own if task.key(e) not in held]
        return [(old, None), (new, max(0, limit - len(held)))]

    def _require_room(self, task: EpisodeTask, ledger: Ledger, layout: Layout) -> None:
        store, old = self._store, self._store.published
        if not old or self._options.num_jobs:
            return
        size, free = space.published_bytes(store), space.free_bytes(store)
        if self._is_update and ledger.layout == layout and ledger.held:
            if free < 2 * (size + sum(entry.size for entry in self._entries)):
                keys = {task.key(entry): entry for entry in self._entries}
                space.require_room(store, space.foresee(store, self._target, ledger, keys, append=self._options.append))
        elif not old.conflict(self._manifest, append=False):
            space.require_room(store, size - sum(one.size for one in ledger.aside if not self._is_update))
        elif free < size:
            self._console.warn(
                f"The disk has {size_text(free)} free, which may be too little: "
                f"the old result, of {size_text(size)}, stays until the new one is whole"
            )

    def _conversions(self, kept: list[Kept], conditions: Conditions, ledger: Ledger) -> list[Conversion]:
        """Completes the receipts that do not yet know their recording, or today's layout."""
        known = {one.key: one for one in (*ledger.held, *ledger.aside)}
        conversions, amended = [], {}
        for one in kept:
            receipt, old = one.receipt, known.get(one.key)
            if one.is_reused and not (old and old.entry.stamp and old.conditions.layout == conditions.layout):
                path = one.entry.path or (receipt.recording and receipt.recording.path) or None
                content = receipt.recording.content if receipt.recording else None
                receipt = amended[one.key] = replace(
                    receipt, recording=Recording(one.entry, conditions.key, path, content)
                )
            conversions.append(Conversion(one.key, one.entry, receipt, conditions, is_new=not one.is_reused))
        self._store.amend_receipts(amended)
        return conversions

    def _fingerprint(self, salt: object) -> str:
        return self._manifest.fingerprint(salt, *self._source.side_files().items())

    def _task(self, convert: Convert, salt: object) -> EpisodeTask:
        shares_receipts = isinstance(convert, NoteFields) and bool(self._shares)
        return EpisodeTask(self._source, convert, self._store.folder, self._fingerprint(salt), "", shares_receipts)
