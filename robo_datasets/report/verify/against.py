"""An output against its input: every episode accounted for, and each compared with what it should be."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import Field, Fields, fields_of
from robo_datasets.core.identity import Content, ContentDigest
from robo_datasets.core.info import Info
from robo_datasets.core.problems import Problem, Problems
from robo_datasets.core.quota import Quota, noted_task
from robo_datasets.core.selection import Rounds
from robo_datasets.core.source import Description, Entry
from robo_datasets.core.survey import VOTERS_BEYOND_LIMIT, vote
from robo_datasets.core.wording import wording_from_json, wording_of
from robo_datasets.errors import ConversionError
from robo_datasets.jobs import format_3
from robo_datasets.jobs.checker import FileCheck
from robo_datasets.jobs.curating import Curation
from robo_datasets.jobs.exclusions import Exclusions
from robo_datasets.jobs.ledger import Conversion, Ledger
from robo_datasets.jobs.receipt import signature
from robo_datasets.jobs.rewording import RECORDED, TaskEdits
from robo_datasets.jobs.summary import Console
from robo_datasets.jobs.target import Plan, Written
from robo_datasets.jobs.unheeded import left_out_warnings
from robo_datasets.options import RunOptions
from robo_datasets.report.verify.comparing import CompareTask, Expected, Partners
from robo_datasets.report.verify.own_files import EpisodeChecks
from robo_datasets.report.verify.readers import Readers
from robo_datasets.report.verify.sides import with_sides

_CROSS_CHECKED_AT_ONCE = 2000


class Comparison:
    """`ledger` has what the output's state says of its episodes, and is empty without one.

    `side` is the side of `--val-fraction` that the output holds, if the other side is in a folder beside it.
    """

    def __init__(self, own: EpisodeChecks, ledger: Ledger, readers: Readers, side: str | None) -> None:
        self._side = side
        self._own, self._checker, self._stored = own, own.checker, own.dataset
        self._ledger, self._readers = ledger, readers
        self._follows_input = not any(one.may_lack_source for one in ledger.held)
        self._held = {one.entry.number: one for one in ledger.held}
        self._waiting: dict[str, Entry] = {}  # the stored episodes that no source episode has claimed, by name
        self._positions = count()
        self._matched: set[str] = set()  # the ids of the source episodes that have claimed one
        self.compared = 0
        self.problems = Problems()
        self.notes: list[Problem] = []

    def run(self, plan: Plan) -> None:
        dataset, listing = plan.dataset.unedited_listing()
        plan, self._checker.is_divided = replace(plan, dataset=dataset), bool(dataset.options.val_fraction)
        exclusions = Exclusions(self._ledger, dataset, listing, RunOptions(append=True))
        entries = [one for one in listing if not dataset.selection.reason_to_skip(one, plan.default_split)]
        entries = [one for one in entries if not (exclusions.skips(one) or exclusions.resembled(one))]
        curation = Curation(dataset, self._ledger, self._stored.source.root, exclusions.restore, append=True)
        entries = curation.edited(listing, entries, partial(self._contents, dataset))
        self._ledger = replace(self._ledger, held=list(map(curation.with_edit, self._ledger.held)))
        entries = self._placed(
            [one for one in entries if not dataset.selection.reason_to_skip(one, plan.default_split)]
        )
        self._checker.cut_numbers = {
            one.number for one in (*entries, *(one.entry for one in self._ledger.held)) if one.cut
        }
        entries = self._within_quota(plan.finished(), entries)
        common = self._common_fields(dataset, entries) if plan.needs_survey else {}
        if plan.needs_survey and not common:
            raise ConversionError(
                f"no episode of {dataset.info.place} can be read, so there is nothing to compare with"
            )
        if dataset.options.val_fraction:
            entries = with_sides(dataset, entries, self._ledger, self._own.entries, self._readers)
            entries = [entry for entry in entries if not dataset.selection.reason_to_leave_side(entry.split)]
        finished = plan.finished(common)
        self._compare_description(plan, finished)
        task = CompareTask(dataset, finished, common, self._checker, self._stored, self._own.every_frame)
        self._waiting, rounds = self._by_name(self._own.entries), Rounds(entries, dataset.options.limit)
        is_apart = self._side and plan.target(finished).keeps_val_apart
        for some in map(list, rounds):
            own = [entry for entry in some if entry.split == self._side] if is_apart else some
            held = sum(entry.number in self._held or not self._held for entry in some) if is_apart else 0
            rounds.kept += max(self._compare(task, own), held)
        self._account_for_rest(finished.info)
        self._cross_check(dataset.source.describe(), [entry for entry in listing if entry.id in self._matched])

    def _contents(self, dataset: Dataset, entries: list[Entry]) -> dict[str, Content]:
        held = {signature(one.entry): one.recording.content for one in self._ledger.held}
        found = {entry.id: held.get(signature(entry)) for entry in entries}
        unread = [entry for entry in entries if not found[entry.id]]
        found |= zip(
            (one.id for one in unread), self._readers.values("Identifying", dataset, unread, _content_of), strict=True
        )
        return {name: content for name, content in found.items() if content}

    def _compare_description(self, plan: Plan, finished: Dataset) -> None:
        source, target = plan.dataset.source.describe(), plan.target(finished)
        if self._stored.fps and finished.fps:
            self.problems.expect("", "fps", self._stored.fps, target.fps)
        shelves = {"", *(one.entry.shelf for one in self._ledger.held)}
        self._checker.check_attachments(finished.info, target.attachments(source.attachments), shelves, self.problems)
        left_out = [*left_out_warnings(source.left_out), *target.extras_left_out()]
        self.notes += [Problem("", "", message) for message in left_out]

    def _compare(self, task: CompareTask, entries: list[Entry]) -> int:
        """Returns how many of them count towards `--limit`.

        Only reading an episode tells its names in the result. Where the state does not foretell them, it is read twice.
        """
        foretold = {entry.id: self._foretold(entry) for entry in entries}
        found = self._read("Comparing" if self._held else "Pairing", task, entries, foretold)
        partners = {entry.id: [self._claim(one.name) for one in found[entry.id]] for entry in entries}
        unsettled: dict[str, Partners] = {}
        for entry in entries:
            claims = {one.name: partner for one, partner in zip(found[entry.id], partners[entry.id], strict=True)}
            if any(partner is None or name not in foretold[entry.id] for name, partner in claims.items()):
                unsettled[entry.id] = {name: self._own.as_sent(one) if one else None for name, one in claims.items()}
        found |= self._read("Comparing", task, [entry for entry in entries if entry.id in unsettled], unsettled)
        return sum(self._account_for(entry, found[entry.id], partners[entry.id]) for entry in entries)

    def _read(
        self, title: str, task: CompareTask, entries: list[Entry], partners: dict[str, Partners]
    ) -> dict[str, list[Expected]]:
        found, causes = {}, {}
        with self._readers.console.progress(title, len(entries), "episodes") as advance:
            for reading in self._readers.read(task.dataset, entries, task, lambda entry: partners[entry.id]):
                found[reading.entry.id], causes[reading.entry.id] = reading.value or [], reading.cause
                for part in reading.value or ():
                    if part.checked:
                        self._own.add(part.checked)
                        part.checked = None  # which holds its numbers
                advance(1)
        self.notes += [Problem(entry.id, "", cause) for entry in entries if (cause := causes[entry.id])]
        return found

    def _foretold(self, entry: Entry) -> Partners:
        names = self._names_of(self._held[entry.number]) if entry.number in self._held else ()
        return {name: self._own.as_sent(self._waiting[name]) for name in names if name in self._waiting}

    def _names_of(self, held: Conversion) -> Iterator[str]:
        return (self._checker.name_of(held.entry, one.facts) for one in held.receipt.episodes)

    def _claim(self, name: str) -> Entry | None:
        place = f"#{next(self._positions)}"
        return self._waiting.pop(name, None) or self._waiting.pop(place, None)

    def _account_for(self, entry: Entry, parts: list[Expected], partners: list[Entry | None]) -> bool:
        """Returns whether the episode could be converted. It may be missing from the output only if it could not."""
        for part, partner in zip(parts, partners, strict=False):
            self.problems += part.problems
            self.compared += part.is_compared
            if partner:
                self._matched.add(entry.id)
            elif part.broken:
                self.notes.append(Problem(part.id, "", part.broken))
            else:
                self.problems.add(part.id, "", "is in the source, but missing here")
        if len(parts) != len(partners):
            self.problems.add(entry.id, "", "gave other episodes when it was read again")
        return bool(parts) and not any(part.broken for part in parts)

    def _cross_check(self, source: Description, entries: list[Entry]) -> None:
        shares = self._readers.shares(entries, _CROSS_CHECKED_AT_ONCE)
        checks = [
            FileCheck("the source", "", partial(source.cross_check, share)) for share in shares if source.cross_check
        ]
        self.problems += replace(self._readers, console=Console(quiet=True)).check("", checks)

    def _within_quota(self, dataset: Dataset, entries: list[Entry]) -> list[Entry]:
        """The entries that `--max-per-task` admits. Episodes that were kept without their recordings count first."""
        if not dataset.options.max_per_task:
            return entries
        listed = set(map(signature, entries))
        gone = (one for one in self._ledger.held if one.may_lack_source and signature(one.entry) not in listed)
        quota = Quota(dataset.options.max_per_task, (noted_task(one.receipt.counters) for one in gone))
        tasks = self._readers.values("Reading tasks", dataset, entries, partial(_task_of, dataset))
        return [entry for entry, task in zip(entries, tasks, strict=True) if task is None or quota.admits(task)]

    def _placed(self, entries: list[Entry]) -> list[Entry]:
        """Gives the entries the numbers that they have in OUT. Those that OUT lacks get higher numbers."""
        held = [one.entry for one in self._ledger.held]
        if not held:
            return self._placed_by_path(entries)
        by_signature, by_id = {signature(one): one for one in held}, {one.id: one for one in held}
        placed, beyond = [], max(one.number for one in held) + 1
        for entry in entries:
            place = by_signature.get(signature(entry)) or by_id.get(entry.id)
            number = place.number if place else beyond + entry.number
            placed.append(replace(entry, number=number, shelf=place.shelf if place else ""))
        return placed if self._follows_input else sorted(placed, key=lambda entry: entry.number)

    def _placed_by_path(self, entries: list[Entry]) -> list[Entry]:
        """Numbers the entries if OUT has no state. One whose path OUT does not name keeps its number, if it is free."""
        first = self._checker.first_numbers()
        known = {one.id: first[one.file] + one.item for one in entries if one.path == one.file and one.file in first}
        taken, beyond = set(known.values()), max([0, *known.values(), *first.values(), len(entries)]) + 1
        return [replace(one, number=known.get(one.id, one.number + beyond * (one.number in taken))) for one in entries]

    def _common_fields(self, dataset: Dataset, entries: list[Entry]) -> Fields:
        if not self._follows_input and self._ledger.structure:
            return self._ledger.structure.surveyed
        limit, found = dataset.options.limit, list[Fields]()
        rounds = Rounds(entries, limit and limit + VOTERS_BEYOND_LIMIT)
        for some in map(list, rounds):
            fields = self._readers.values("Reading", dataset, some, partial(_fields_of, dataset))
            shared = {items: dict(items) for items in set(fields) if items}
            found += [shared[items] for items in fields if items]
            rounds.kept = len(found)
        common = vote([found], limit, dataset.info.is_optional) if found else {}
        # An earlier release may not have read a series that episodes may lack.
        stored = self._ledger.structure.surveyed if self._ledger.structure else common
        return {key: one for key, one in common.items() if key in stored or not dataset.info.is_optional(key)}

    def _by_name(self, stored: list[Entry]) -> dict[str, Entry]:
        names = self._checker.stored_names(stored, self.problems if self._follows_input else Problems())
        for name, copies in Counter(filter(None, names)).items():
            self.problems.expect(name, "", copies, 1, "the number of its copies")
        for entry in (entry for name, entry in zip(names, stored, strict=True) if not name):
            self.notes.append(Problem(entry.id, "", "was added by another program, and was not compared"))
        return {name: entry for name, entry in zip(names, stored, strict=True) if name}

    def _account_for_rest(self, info: Info) -> None:
        kept = {
            name: (one, written)
            for one in self._ledger.held
            if one.may_lack_source
            for name, written in zip(self._names_of(one), one.receipt.episodes, strict=True)
        }
        for name, entry in self._waiting.items():
            if name in kept:
                self.notes.append(Problem(entry.id, "", "is kept from an earlier run, and was not compared"))
            else:
                self.problems.add(
                    entry.id, "", "is here, but the source has no such episode, or the options leave it out"
                )
        if info.history.are_tasks_edited and info.history.task_edits:
            self._check_tasks(info, [(entry, *kept[name]) for name, entry in self._waiting.items() if name in kept])

    def _check_tasks(self, info: Info, kept: list[tuple[Entry, Conversion, Written]]) -> None:
        """Checks that the task edits have also reached the episodes that have no recording to compare with."""
        present = {one.key for one in self._ledger.held if one.entry.id in self._matched} - {
            one.key for _, one, _ in kept
        }
        edits = TaskEdits(info, self._ledger.held, present)
        wordings = self._readers.values("Reading tasks", self._stored, [entry for entry, _, _ in kept], _wording_of)
        for (entry, one, written), stored in zip(kept, wordings, strict=True):
            if not (stored and stored.task and written.facts.get(RECORDED, True)) or edits.is_settled(one):
                continue
            if RECORDED in written.facts:
                recorded = wording_from_json(written.facts[RECORDED])
            else:
                named = replace(stored, id=one.entry.id, source=one.recording.path or one.entry.id)
                recorded = format_3.recorded_wording(named, one.receipt.counters)
            self.problems.expect(entry.id, "task", stored.task, edits.applied_to(recorded, one).task)


def _content_of(entry: Entry, episode: Episode, _along: Any) -> Content:
    return ContentDigest(episode).result(entry.identity)


def _wording_of(_entry: Entry, episode: Episode, _along: Any) -> Episode:
    return wording_of(episode)


def _task_of(dataset: Dataset, _entry: Entry, episode: Episode, _along: Any) -> str:
    return next(dataset.transformed(episode)).task


def _fields_of(dataset: Dataset, _entry: Entry, episode: Episode, _along: Any) -> tuple[tuple[str, Field], ...]:
    return tuple(fields_of(next(dataset.transformed(episode))).items())
