"""A job from start to end: list, survey, convert, publish."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.effects import sums_of, unmatched
from robo_datasets.core.episode import Episode
from robo_datasets.core.failure import Failure
from robo_datasets.core.hand_edit import DROPPED_BY_HAND
from robo_datasets.core.identity import Content, take_of
from robo_datasets.core.selection import EXCLUDED
from robo_datasets.core.sides import TRAIN, VAL, Sides, one_take
from robo_datasets.core.source import Entry
from robo_datasets.errors import ConversionError, explaining_os_errors
from robo_datasets.io.lists import expand_lists
from robo_datasets.io.storage.paired import val_folder_of
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.jobs import claiming, format_1, keys
from robo_datasets.jobs.changes import count_episodes, describe_changes
from robo_datasets.jobs.convert import RESUMES, Convert, Converter, EpisodeTask, share_numbers
from robo_datasets.jobs.curating import Curation
from robo_datasets.jobs.exclusions import Exclusions
from robo_datasets.jobs.identifying import (
    contents_of,
    excluded_recordings,
    require_same_contents,
    with_contents,
    with_misreadings_marked,
    worth_reading,
)
from robo_datasets.jobs.keys import digest, sets_tasks
from robo_datasets.jobs.ledger import Conversion, Ledger, candidate_of, conversions_of, datasets_of, episodes_of
from robo_datasets.jobs.lock import locked
from robo_datasets.jobs.manifest import Manifest
from robo_datasets.jobs.others_edits import require_unedited
from robo_datasets.jobs.publish import are_alike, finish, foresee, free_bytes, published_bytes, require_room
from robo_datasets.jobs.receipt import Conditions, Structure, signature, without_task_fields
from robo_datasets.jobs.rewording import (
    Rewording,
    adopt_receipts,
    convert_noting_wordings,
    note_wordings,
)
from robo_datasets.jobs.starting import Start, start_job
from robo_datasets.jobs.summary import Console, NothingToWrite, Summary, counted, size_text
from robo_datasets.jobs.survey import Needs, Survey, note_task, require_a_camera, require_matches, within_quota
from robo_datasets.jobs.target import Plan, Stage, Trainer, Written
from robo_datasets.jobs.unheeded import job_warnings
from robo_datasets.jobs.update import Intake, Update, Updater
from robo_datasets.jobs.upgrade import migrate_structure, require_same_trim
from robo_datasets.jobs.workers import Workers, default_workers
from robo_datasets.options import RunOptions
from robo_datasets.transforms.spaces.robot_file import lost_ways
from robo_datasets.version import __version__

_RECAP_FORMAT = 6


def run_job(plan: Plan, out: AnyPath, options: RunOptions) -> Summary:
    start, console = start_job(plan, out, options), Console(options.quiet)
    with explaining_os_errors(RESUMES), start_workers(options, start.listing, console) as workers:
        return _Job(start, Converter(start.state, workers, console)).run(Summary(out))


def start_workers(options: RunOptions, entries: list[Entry], console: Console) -> Workers:
    if options.scheduler:
        from robo_datasets.jobs.cluster import Cluster

        return Cluster(options.scheduler, console)
    return Workers(options.workers or default_workers(entries), options.executor)


def _write_nothing(_episode: Episode, _stage: Stage) -> list[Written]:
    return []


def _count_steps(dataset: Dataset, episode: Episode, stage: Stage) -> list[Written]:
    return [stage.written(len(part)) for part in dataset.transformed(episode)]


class _Job:
    """Claims its output folder when it is made, and changes nothing until it runs."""

    def __init__(self, start: Start, converter: Converter) -> None:
        plan, listing, options = start.plan, start.listing, start.options
        self._plan, self._listing, self._converter, self._options = plan, listing, converter, options
        self._dataset, self._state, self._console = plan.dataset, converter.state, converter.console
        self._whole = plan.finished()
        self._target = plan.target(self._whole)  # made again once the common fields are known
        self._entries = []
        for entry in listing:
            if reason := self._dataset.selection.reason_to_skip(entry, plan.default_split):
                converter.left_out.append((entry, reason))
            else:
                self._entries.append(entry)
        self._shares = share_numbers(listing, options.num_jobs) if options.num_jobs else {}
        self._code = start.code
        self._manifest = start.claim(self._target)
        converter.has_other_patterns = self._manifest.has_other_patterns
        converter.needs_paths = self._target.needs_paths
        self._attachments = self._target.attachments(self._dataset.source.describe().attachments)
        self._needs = Needs(
            plan.needs_survey, self._whole.info.history.runs_functions, self._dataset.selection.takes_one_side
        )
        self._further: Mapping[str, list[str]] = {}  # see `Survey.further`
        self._notes_old_hashes = False
        self._notes: list[str] = []
        self._trainer: Trainer | None = None
        self._sides: Sides | None = None  # the validation split, if it was drawn before converting
        self._foreseen: list[str] = []

    def run(self, summary: Summary) -> Summary:
        state, console, options = self._state, self._console, self._options
        self._migrate()
        if state.published and not options.overwrite:
            with locked(state.out, console, exclusive=False):
                state.reload_manifest()
                require_unedited(state, self._target)
        claiming.begin(state, self._manifest)
        if options.num_jobs:
            self._convert_share(summary)
            console.note(f"Job {options.job_index} of {options.num_jobs} is done; a run without --num-jobs finishes")
        else:
            self._convert_all(summary)
            episodes = counted(sum(summary.splits.values()), "episode")
            console.note(f"{episodes} ({counted(summary.steps, 'step')}) in {summary.folder}")
            if state.has_val_files:
                summary.val_folder = val_folder_of(state.out)
                console.note(f"  {summary.splits[VAL]:,} of them for validation, in {summary.val_folder}")
        summary.warnings.update(dict.fromkeys(self._idle(), 0))
        console.report(summary)
        return summary

    def _idle(self) -> Iterator[str]:
        """What was asked for, or lies in the input, and has no part in the result."""
        yield from self._plan.warnings
        yield from self._target.idle_options()
        yield from self._target.extras_left_out()
        yield from job_warnings(self._whole, self._state.out)
        if self._options.scheduler and self._options.workers:
            yield "--workers does nothing with --scheduler"

    @property
    def _is_update(self) -> bool:
        published = self._state.published
        return published is not None and published.generation == self._manifest.generation

    def _migrate(self) -> None:
        state = self._state
        if self._is_update and state.published and state.published.places is None:
            with locked(state.out, self._console, exclusive=True):
                state.refresh()
                if state.published.places is None:
                    format_1.migrate(state, self._plan, self._listing, self._traits())
        if self._is_update and self._code and state.published and state.published.is_before_format_4:
            with locked(state.out, self._console, exclusive=True):
                state.refresh()
                migrate_structure(state, Ledger.read(state, self._manifest), self._plan, self._traits())

    def _convert_share(self, summary: Summary) -> None:
        with locked(self._state.out, self._console, exclusive=False):
            intake = self._convert()
        own = [(entry, reason) for entry, reason in intake.left_out if not self._turns_to_wait(entry)]
        self._count(summary, intake, self._with_sides(Update(held=list(intake.present), left_out=own), Ledger()))

    def _convert_all(self, summary: Summary) -> None:
        state, recap_key = self._state, self._recap_key()
        if not self._needs.results and (recap := state.recap(recap_key)):
            summary.restore(recap)
            for note in recap["notes"]:
                self._console.note(note)
            return
        try:
            with locked(state.out, self._console, exclusive=False):
                intake = self._convert()
        except ConversionError:
            claiming.abandon(state)
            raise
        with locked(state.out, self._console, exclusive=True):
            try:
                self._finish(intake, summary, recap_key)
            except (ConversionError, OSError):
                state.drop_copies()
                claiming.abandon(state)
                raise

    def _recap_key(self) -> str:
        """Stands for everything that decides the result."""
        manifest, options = self._manifest, self._options
        listing = [
            (one.id, one.stamp, one.status_changed, one.number, one.split, one.path, one.absent)
            for one in self._listing
        ]
        asked = manifest.settings, manifest.origin.folder, options.append, options.prune, self._plan.limits_each_split
        described = (
            str(self._state.out) if self._plan.make_trainer else "",
            self._traits(),
            self._whole.info.facts.as_stored(),
            self._attachments,
            expand_lists(options.restore),
            repr(self._dataset.hand_edits),
        )
        return digest(
            _RECAP_FORMAT,
            __version__,
            self._fingerprint("recap", [self._code, *keys.task_edits_of(self._whole)]),
            asked,
            listing,
            described,
        )

    def _convert(self) -> Intake:
        state, converter = self._state, self._converter
        state.refresh()
        ledger = Ledger.read(state, self._manifest)
        self._notes_old_hashes = ledger.needs_old_hashes
        exclusions = Exclusions(ledger, self._dataset, self._listing, self._options)
        self._leave_out({entry.id: EXCLUDED for entry in self._entries if exclusions.skips(entry)})
        curation = self._curate(ledger, exclusions)
        staying = [one for one in ledger.held if not curation.drops(one)] if self._options.append else []
        if not (ledger.sides or ledger.held):
            self._whole.require_two_takes(self._entries)
        require_matches(self._dataset, self._entries, converter, self._task)
        require_a_camera(self._dataset, self._entries, converter, self._task)
        if ledger.published:
            require_same_trim(ledger, self._entries, self._task(partial(_count_steps, self._whole), "steps"), converter)
        self._entries = self._within_quota(staying)
        survey = Survey(self._dataset, self._whole, converter, self._task, self._needs, is_shared=bool(self._shares))
        structure = self._structure(survey, ledger)
        admit = partial(survey.admit, structure.surveyed) if any(self._needs) else list
        if self._needs.identity:
            self._entries = admit(self._entries)
            self._leave_out(self._other_side(ledger))
        conditions = Conditions(self._manifest.fingerprint(), structure, self._attachments)
        task = replace(self._conversion_task(structure), conditions=conditions.key)
        if self._rewords and not (self._needs.results or self._dataset.spec.files):
            adopt_receipts(task, self._entries, ledger, structure, state)
        if not self._needs.results:
            if ledger.published:
                self._mark_misreadings(task, ledger, structure)
            require_same_contents(self._own_entries(), task, self._task(_write_nothing, "contents"), converter)
        elif not self._dataset.options.limit:  # a function's result is part of the key, and `admit` adds it
            self._entries = admit(self._own_entries())
        self._require_room(task, ledger, structure)
        state.save_conditions(conditions)
        kept = []
        for entries, limit in self._groups(staying):
            kept += converter.run("Converting", task, entries, limit, admit)
        kept.sort(key=lambda one: one.entry.number)
        self._further = survey.further
        present = self._identified(conversions_of(kept, conditions, ledger, state), structure)
        look = self._task(_write_nothing, "exclusions")
        excluded = [] if self._shares else excluded_recordings(exclusions, look, converter)
        return Intake(self._dataset, conditions, present, converter.left_out, converter.recordings, excluded, curation)

    def _curate(self, ledger: Ledger, exclusions: Exclusions) -> Curation:
        """Gives each entry its edit by hand. Every share of an array needs the contents of all episodes."""
        look = EpisodeTask(self._dataset, _write_nothing, self._state.folder, self._fingerprint("marks", [self._code]))
        look = replace(look, shares_receipts=bool(self._shares), is_never_reused=bool(self._code) and not self._shares)
        known = [] if self._code else [*ledger.aside, *ledger.held]

        def identify(entries: list[Entry]) -> dict[str, Content]:
            return contents_of(sorted(entries, key=self._turns_to_wait), look, self._converter, known)

        curation = Curation(self._dataset, ledger, self._state.out, exclusions.restore, append=self._options.append)
        dropped = partial(worth_reading, converter=self._converter)
        self._entries = curation.edited(self._listing, self._entries, identify, dropped)
        self._leave_out({one.id: DROPPED_BY_HAND for one in self._entries if one.by_hand and one.by_hand.is_dropped})
        return curation

    def _leave_out(self, reasons: Mapping[str, str]) -> None:
        """`reasons` has, by id, why each of these episodes is left out."""
        self._converter.left_out += [(entry, reasons[entry.id]) for entry in self._entries if entry.id in reasons]
        self._entries = [entry for entry in self._entries if entry.id not in reasons]

    def _other_side(self, ledger: Ledger) -> dict[str, str]:
        """By id, why `--split` leaves an episode out. A run for the other side gets the rest."""
        options = self._dataset.options
        self._sides = sides = Sides(options.val_fraction, ledger.sides)
        candidates = [candidate_of(self._converter.recordings[entry.id]) for entry in self._entries]
        drawn = zip(self._entries, sides.assign(candidates, counts_absent=self._options.append), strict=True)
        return {entry.id: why for entry, side in drawn if (why := self._dataset.selection.reason_to_leave_side(side))}

    def _identified(self, present: list[Conversion], structure: Structure) -> list[Conversion]:
        if all(one.recording.content for one in present):
            return present
        task = self._identifying_task(structure)
        return with_contents(present, task, self._converter, sets_tasks=sets_tasks(self._manifest.settings))

    def _identifying_task(self, structure: Structure) -> EpisodeTask:
        finished = self._plan.finished(structure.surveyed, structure.metadata)
        return self._task(partial(note_wordings, finished.info, finished.bound_steps), "identities")

    def _mark_misreadings(self, task: EpisodeTask, ledger: Ledger, structure: Structure) -> None:
        look = self._identifying_task(structure)
        own = {one.id: one for one in with_misreadings_marked(self._own_entries(), task, look, ledger, self._converter)}
        self._entries = [own.get(entry.id, entry) for entry in self._entries]

    def _within_quota(self, staying: Sequence[Conversion]) -> list[Entry]:
        """Every share of an array needs the tasks of all episodes, as it does their fields."""
        if not self._dataset.options.max_per_task:
            return self._entries
        task = replace(self._task(partial(note_task, self._whole), "tasks"), shares_receipts=bool(self._shares))
        return within_quota(sorted(self._entries, key=self._turns_to_wait), task, self._converter, staying)

    def _traits(self) -> dict[str, Any]:
        traits = keys.traits_of(self._dataset, self._code, with_fields=self._plan.needs_common_fields)
        return without_task_fields(traits) if sets_tasks(self._manifest.settings) else traits

    def _structure(self, survey: Survey, ledger: Ledger) -> Structure:
        traits, old, append = self._traits(), ledger.structure, self._options.append
        if append and old and old.traits != traits:
            names = sorted(key for key in traits.keys() | old.traits.keys() if traits.get(key) != old.traits.get(key))
            changes = [f"{key} is {traits.get(key, 'absent')}, not {old.traits.get(key, 'absent')}" for key in names]
            cause = "its fields differ" if old == format_1.UNKNOWN_STRUCTURE else "; ".join(changes)
            place = self._dataset.info.place
            raise ConversionError(f"{place} cannot be appended to {self._state.out}: {cause}. Use another folder")
        if not self._plan.needs_survey:
            return Structure(traits)
        # Every share needs all of the survey. Each starts with its own part, and finds the others' done.
        in_turn = sorted(self._entries, key=self._turns_to_wait)
        return survey.structure(self._by_split(in_turn), traits, ledger, append=append)

    def _conversion_task(self, structure: Structure) -> EpisodeTask:
        plan = self._plan
        finished = plan.finished(structure.surveyed, structure.metadata)
        self._target = plan.target(finished)
        form: dict[str, object] = {}
        if plan.needs_common_fields and (structure.surveyed or not plan.needs_survey):
            fields = self._dataset.info.settled(structure.surveyed)
            form = keys.form_of_pieces(fields, structure.metadata, finished)
        if form or not plan.needs_common_fields:
            self._notes = list(finished.diagnostics.notes)
        if plan.make_trainer and (form or not plan.needs_common_fields):
            self._trainer = plan.make_trainer(finished.info, self._attachments)
            self._notes, self._foreseen = (
                self._notes + self._trainer.notes,
                [*self._trainer.warnings, *self._trainer.foresee(finished, self._entries)],
            )
        self._foreseen += plan.foresee(finished.info, self._entries[: self._dataset.options.limit])
        self._foreseen += lost_ways(finished.info.facts.ways_back) if self._target.holds_actions else []
        for note in (*self._notes, *(f"Warning: {warning}" for warning in self._foreseen)):
            self._console.note(note)
        convert = partial(convert_noting_wordings, self._target, finished.bound_steps)
        # A function's result stands for its code and for every edit, but not for the frame rate that they give.
        further = [self._target.fps] if self._needs.results else [self._code] if self._code else []
        fingerprint = self._fingerprint(
            form, further if self._rewords else [*further, *keys.task_edits_of(self._whole)]
        )
        task = EpisodeTask(self._dataset, convert, self._state.folder, fingerprint)
        return replace(task, identifies=True, notes_old_hash=self._notes_old_hashes, is_reworded=self._rewords)

    def _task(self, convert: Convert, purpose: str) -> EpisodeTask:
        """A task that only looks at the episodes, and makes no pieces."""
        fingerprint = self._fingerprint(purpose, [*filter(None, [self._code]), *keys.task_edits_of(self._whole)])
        task = EpisodeTask(self._dataset, convert, self._state.folder, fingerprint)
        # The shares of an array take each other's receipts. The run that finishes it looks again.
        is_never_reused = self._needs.results and not self._shares
        return replace(task, notes_old_hash=self._notes_old_hashes, is_never_reused=is_never_reused)

    def _fingerprint(self, form: object, further: Sequence[object]) -> str:
        """The edits add nothing, since the settings have those."""
        return self._manifest.fingerprint(form, *self._dataset.spec.files.items(), *further)

    @property
    def _rewords(self) -> bool:
        """Whether the job sets tasks, and can write them into converted episodes without converting those again."""
        is_exact = self._target.can_reword and not self._whole.info.history.may_override_task_edits
        return is_exact and sets_tasks(self._manifest.settings)

    def _turns_to_wait(self, entry: Entry) -> int:
        """0 for an episode of this run's own share."""
        return (self._shares.get(entry.id, 0) - (self._options.job_index or 0)) % (self._options.num_jobs or 1)

    def _own_entries(self) -> list[Entry]:
        return [entry for entry in self._entries if not self._turns_to_wait(entry)]

    def _by_split(self, entries: list[Entry]) -> list[list[Entry]]:
        """The groups of which each has a `--limit` of its own."""
        groups: dict[str, list[Entry]] = {}
        for entry in entries:
            groups.setdefault(entry.split if self._plan.limits_each_split else "", []).append(entry)
        return list(groups.values())

    def _groups(self, held: Sequence[Conversion]) -> list[tuple[list[Entry], int | None]]:
        """This run's episodes, with a limit for each group. Those that `--append` keeps count towards it first."""
        own, limit = self._own_entries(), self._dataset.options.limit
        if not (self._options.append and limit):
            return [(group, limit) for group in self._by_split(own)]
        staying = [one for one in held if not self._dataset.selection.is_unwanted(one.entry.id, one.name)]
        known = {signature(one.entry) for one in staying}
        old = [entry for entry in own if signature(entry) in known]
        new = [entry for entry in own if signature(entry) not in known]
        return [(old, None), (new, max(0, limit - len(staying)))]

    def _require_room(self, task: EpisodeTask, ledger: Ledger, structure: Structure) -> None:
        state, old = self._state, self._state.published
        if not old or self._options.num_jobs:
            return
        size, free = published_bytes(state), free_bytes(state)
        if self._is_update and ledger.structure == structure:
            if free < 2 * (size + sum(entry.size for entry in self._entries)):
                by_key = {task.key(entry): entry for entry in self._entries}
                require_room(state, foresee(state, self._target, ledger, by_key, append=self._options.append))
        elif not (self._code or old.conflict(self._manifest, append=False)):  # the new result will be as large
            require_room(state, size - sum(one.size for one in ledger.aside if not self._is_update))
        elif free < size:
            self._console.warn(
                f"The disk has {size_text(free)} free, which may be too little: "
                f"the old result, of {size_text(size)}, stays until the new one is complete"
            )

    def _finish(self, intake: Intake, summary: Summary, recap_key: str) -> None:
        state, target, options, job = self._state, self._target, self._options, self._manifest
        state.refresh()
        old = state.published
        if old and old.generation >= job.generation and (conflict := old.conflict(job, append=options.append)):
            raise ConversionError(f"meanwhile, {state.out} was made {conflict}")
        doubtful = [] if options.overwrite else require_unedited(state, target)
        ledger = Ledger.read(state, job)
        exclusions = Exclusions(ledger, self._dataset, self._listing, options)
        updater = Updater(intake, ledger, exclusions, state, partial(are_alike, state, target))
        update = updater.update(append=options.append, prune=options.prune or options.overwrite)
        update = self._with_sides(update, ledger)
        update.held = list(map(intake.curation.with_edit, update.held))
        job = replace(job, by_hand=intake.curation.to_remember(update.held))
        if update.held and sets_tasks(job.settings):
            rewording = Rewording(target, self._converter)
            update.held = rewording.run(update.held, {one.key for one in intake.present})
            summary.retasked = rewording.changed
        self._count(summary, intake, update)
        idle = exclusions.idle_patterns(self._paths(intake), intake.curation.names_dropped_before())
        summary.warnings.update(dict.fromkeys([*idle, *intake.curation.warnings()], 0))
        self._require_episodes(update, summary)
        failed = [entry for entry, reason in update.left_out if isinstance(reason, Failure)]
        summary.suspects = target.suspects(episodes_of(update.held), failed)
        if old:
            update.departures += [] if self._is_update else self._overwritten(old, update)
            update.departures += [(name, reason) for name, reason in old.unreported]
        counters = [*self._converter.counters.values(), *(one.receipt.counters for one in update.held)]
        summary.warnings.update(dict.fromkeys(unmatched(self._whole.diagnostics.entries, counters), 0))
        summary.warnings.update(dict.fromkeys(self._empty_splits(summary), 0))
        summary.warnings.update(dict.fromkeys(target.warnings(episodes_of(update.held), update.attachments), 0))
        summary.warnings.update(dict.fromkeys(self._foreseen, 0))
        if trainer := self._trainer:
            trained_on = datasets_of(update.held, is_val_apart=target.keeps_val_apart)[""]
            splits = {TRAIN: summary.splits[TRAIN]} if target.keeps_val_apart else summary.splits
            summary.warnings.update(dict.fromkeys(trainer.doubts(episodes_of(trained_on), splits), 0))
        finish(job, target, trainer, update, summary, self._converter, doubtful)
        summary.next_command = trainer.next_command(state.out) if trainer else None
        if not (summary.failed or update.warnings):  # failed episodes are tried again by every run
            state.save_recap(recap_key, summary.as_dict() | {"notes": self._notes})
        describe_changes(summary, update, ledger, target, self._console)

    def _require_episodes(self, update: Update, summary: Summary) -> None:
        place = self._dataset.info.place
        if not update.held:
            self._console.report(summary)
            reasons = [*summary.filtered, *([f"{len(summary.failed)} failed"] if summary.failed else [])]
            message = f"no episode of {place} is left ({'; '.join(reasons)})"
            if summary.failed:  # a program may see only this message
                message += f". {summary.failed[0].source}: {summary.failed[0].reason}"
            raise NothingToWrite(message, summary)
        if self._dataset.options.val_fraction and not self._needs.identity and TRAIN not in summary.splits:
            takes = {take_of(one.entry.identity or one.key) for one in update.held}
            if len(takes) == 1 < summary.splits[VAL] and (
                len(update.held) == 1 or update.held[0].entry.identity not in takes
            ):
                raise one_take(place)
            raise ConversionError(
                f"--val-fraction holds out every episode of {place} ({len(update.held):,}), which leaves none to "
                "train on. Add recordings, lower it, or leave it out"
            )

    def _with_sides(self, update: Update, ledger: Ledger) -> Update:
        """Each episode with its identity and its side. `--append` keeps the order, even if splits then take turns."""
        options, held = self._dataset.options, [one.with_identity() for one in update.held]
        if not options.val_fraction:
            return replace(update, held=held)
        sides = self._sides or Sides(options.val_fraction, ledger.sides)
        drawn = sides.assign([candidate_of(one.recording) for one in held], counts_absent=self._options.append)
        held = [one.on_side(side) for one, side in zip(held, drawn, strict=True)]
        if self._target.needs_splits_together and not self._options.append:
            held.sort(key=lambda one: one.entry.split)
        return replace(update, held=held, sides=sides.known)

    def _empty_splits(self, summary: Summary) -> Iterator[str]:
        options = self._dataset.options
        is_divided = options.val_fraction and options.split in (None, "all")
        if is_divided and VAL not in summary.splits:
            yield (
                f"none of the {sum(summary.splits.values()):,} episodes is in the validation split, because each keeps "
                "the split that it was first given. Write to a new OUT to draw the splits again"
            )

    def _overwritten(self, old: Manifest, update: Update) -> list[tuple[str, str]]:
        """The episodes of the result that `--overwrite` replaces, as far as the new one lacks them."""
        if old.places is None:
            before = format_1.paths_held(self._state, self._listing)
        else:
            before = [one.name for one in Ledger.read(self._state, old).held]
        now = {one.name for one in update.held}
        return [(name, "the new result lacks it") for name in before if name not in now]

    def _count(self, summary: Summary, intake: Intake, update: Update) -> None:
        count_episodes(summary, update, self._target)
        for one in intake.present:
            summary.warnings.update(self._further.get(one.entry.id, ()))
        # What side files know is counted before any filter, and what edits did in the episodes that OUT holds.
        own = (self._converter.counters.get(one.id, {}) for one in self._listing if not self._turns_to_wait(one))
        of_all, side_files = sums_of(own), self._dataset.spec.files
        summary.side_files = {name: {"matched": 0, "unmatched": 0} | of_all.get(name, {}) for name in side_files}
        summary.counters = sums_of((one.receipt.counters for one in update.held), without=side_files)

    def _paths(self, intake: Intake) -> dict[str, str | None]:
        """The paths of the input's recordings, by id; None for one that only reading would tell."""
        paths: dict[str, str | None] = {entry.id: entry.path or entry.id for entry in self._listing}
        for entry in self._entries:
            recording = intake.recordings.get(entry.id)
            paths[entry.id] = entry.path or (recording.path if recording else None)
        return paths
