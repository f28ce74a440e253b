"""A job from start to end: plan, survey, convert, finish."""

import json
from dataclasses import astuple

from robo_datasets.errors import ConversionError, explaining_os_errors
from robo_datasets.jobs.capacity import default_workers
from robo_datasets.jobs.console import Console, counted
from robo_datasets.jobs.convert import Converter, Kept
from robo_datasets.jobs.finish import finish
from robo_datasets.jobs.lock import locked
from robo_datasets.jobs.manifest import STATE_FORMAT, Origin
from robo_datasets.jobs.pieces import digest
from robo_datasets.jobs.plan import choose_entries, share_numbers
from robo_datasets.jobs.recap import Recap
from robo_datasets.jobs.side_files import only_read, require_matches
from robo_datasets.jobs.store import LOCK, Store
from robo_datasets.jobs.summary import Failure, NothingToWrite, Summary
from robo_datasets.jobs.survey import Survey, agree, needs_survey
from robo_datasets.jobs.target import Target
from robo_datasets.jobs.tasks import Convert, EpisodeTask
from robo_datasets.jobs.workers import Workers
from robo_datasets.options import RunOptions, changed_fields
from robo_datasets.source import Entry, Source
from robo_datasets.storage.paths import AnyPath

RESUMES = "Finished work is kept; the same command resumes"


def run_job(target: Target, out: AnyPath, options: RunOptions) -> Summary:
    source, console = target.source, Console(options.quiet)
    if out.resolve() == source.root:
        raise ConversionError(f"{out} is the input; write to another folder")
    if options.num_jobs and source.options.limit:
        raise ConversionError("--limit cannot be shared out with --num-jobs; use --include")
    entries = list_entries(source)
    target.check(entries)
    with explaining_os_errors(RESUMES), start_workers(options, source, entries, console) as workers:
        return _Job(target, entries, Converter(Store(out.resolve()), workers, console), options).run(Summary(out))


@explaining_os_errors()
def list_entries(source: Source) -> list[Entry]:
    source.check_options()
    if not (entries := source.entries()):
        raise ConversionError(f"{source.root} holds no episodes; expected {source.expected}")
    return entries


def start_workers(options: RunOptions, source: Source, entries: list[Entry], console: Console) -> Workers:
    if options.scheduler:
        from robo_datasets.jobs.cluster import Cluster

        return Cluster(options.scheduler, console)
    return Workers(options.workers or default_workers(source, entries), options.executor)


class _Job:
    """Claims its output folder when it is made."""

    def __init__(self, target: Target, entries: list[Entry], converter: Converter, options: RunOptions) -> None:
        self._target, self._converter, self._options = target, converter, options
        self._source = source = target.source
        reasons = list(zip(entries, choose_entries(source, entries, target.default_split), strict=True))
        self._entries = [entry for entry, reason in reasons if not reason]
        converter.left_out += [(entry, reason) for entry, reason in reasons if reason]
        self._shares = share_numbers(source, entries, options.num_jobs) if options.num_jobs else {}
        settings = json.loads(
            json.dumps({"command": target.command} | changed_fields(source.options) | target.settings())
        )
        origin = Origin.of(source.root, [digest(entry.id, entry.stamp) for entry in entries])
        self._manifest = converter.store.claim(settings, origin, target.marker, overwrite=options.overwrite)
        # Before anything is written, also for a share: asking for the source's fields refuses a wrong --cameras.
        self._recap = Recap.of(converter.store, target, entries, self._fingerprint("recap"))
        self._notes: list[str] = []

    def run(self, summary: Summary) -> Summary:
        console, options = self._converter.console, self._options
        self._converter.store.begin(self._manifest)
        if options.num_jobs:
            self._convert_and_count(summary)
            console.note(f"Share {options.job_index} of {options.num_jobs} is done; a run without --num-jobs finishes")
        else:
            if (notes := self._recap.restore(summary)) is None:
                self._finish(self._convert_and_count(summary), summary)
            for note in notes or ():
                console.note(note)
            episodes = counted(summary.written + summary.reused, "episode")
            console.note(f"{episodes} ({counted(summary.steps, 'step')}) in {summary.folder}")
        console.report(summary)
        return summary

    def _convert_and_count(self, summary: Summary) -> list[Kept]:
        store, console, is_share = self._converter.store, self._converter.console, bool(self._options.num_jobs)
        try:
            with locked(store.out / LOCK, console, exclusive=False):
                store.refresh()
                kept = self._convert()
            self._count(kept, summary)
            if not kept and not is_share:
                console.report(summary)
                reasons = [*summary.filtered, *([f"{len(summary.failed)} failed"] if summary.failed else [])]
                raise NothingToWrite(f"no episode of {self._source.root} is left ({'; '.join(reasons)})", summary)
        except ConversionError:
            if not is_share:  # other shares may be at work
                store.abandon()
            raise
        return kept

    def _finish(self, kept: list[Kept], summary: Summary) -> None:
        episodes = [(one.entry, written) for one in kept for written in one.receipt.episodes]
        with locked(self._converter.store.out / LOCK, self._converter.console, exclusive=True):
            finish(self._manifest, self._target, episodes, summary, self._converter)
            self._recap.save(summary, self._notes)

    def _turns_to_wait(self, entry: Entry) -> int:
        """0 for an episode of this run's own share."""
        return (self._shares.get(entry.id, 0) - (self._options.job_index or 0)) % (self._options.num_jobs or 1)

    def _convert(self) -> list[Kept]:
        entries, fields = self._entries, {}
        require_matches(self._task(only_read, "matches"), entries, self._converter)
        if self._target.needs_common_fields and entries:
            common = self._source.declared_fields()
            if common is None or needs_survey(common):
                # Every share needs all of the survey. Each starts with its own part, and finds the others' done.
                in_turn = sorted(entries, key=self._turns_to_wait)
                if not (surveyed := self._each("Reading", Survey(self._source), in_turn, "survey")):
                    return []
                common, entries = agree(self._source, surveyed, self._converter)
                del surveyed  # a receipt for each episode
            fields = {key: astuple(field)[:-1] for key, field in common.items()}
            self._notes = self._target.adopt(common)
            for note in self._notes:
                self._converter.console.note(note)
        own = [entry for entry in entries if not self._turns_to_wait(entry)]
        return self._each("Converting", self._target.convert, own, fields)

    def _fingerprint(self, salt: object) -> str:
        side_files = self._source.side_files().items()
        return digest(STATE_FORMAT, self._manifest.settings, self._manifest.generation, salt, *side_files)

    def _task(self, convert: Convert, salt: object) -> EpisodeTask:
        shares_receipts = isinstance(convert, Survey) and bool(self._shares)
        return EpisodeTask(
            self._source, convert, self._converter.store.folder, self._fingerprint(salt), shares_receipts
        )

    def _each(self, title: str, convert: Convert, entries: list[Entry], salt: object) -> list[Kept]:
        task = self._task(convert, salt)
        groups: dict[str, list[Entry]] = {}
        for entry in entries:
            groups.setdefault(entry.split if self._target.limits_each_split else "", []).append(entry)
        limit = self._source.options.limit
        kept = [one for group in groups.values() for one in self._converter.run(title, task, group, limit)]
        return sorted(kept, key=lambda one: one.entry.number)

    def _count(self, kept: list[Kept], summary: Summary) -> None:
        for one in kept:
            summary.reused += len(one.receipt.episodes) if one.is_reused else 0
            summary.written += 0 if one.is_reused else len(one.receipt.episodes)
            summary.steps += sum(written.steps for written in one.receipt.episodes)
            summary.warnings.update(one.receipt.warnings)
        for entry in self._entries:
            for option, is_match in self._converter.matches.get(entry.id, {}).items():
                tally = summary.side_files.setdefault(option, {"matched": 0, "unmatched": 0})
                tally["matched" if is_match else "unmatched"] += not self._turns_to_wait(entry)
        for entry, reason in sorted(self._converter.left_out, key=lambda item: item[0].number):
            if self._turns_to_wait(entry):
                continue
            if isinstance(reason, Failure):
                summary.failed.append(reason)
            else:
                summary.filtered[reason] += 1
