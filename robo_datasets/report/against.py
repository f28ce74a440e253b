"""An output against its input: every episode accounted for, and each compared with what it should be."""

from collections import Counter
from dataclasses import replace
from itertools import count, islice

from robo_datasets.core.dataset import Dataset, left_out_warnings
from robo_datasets.core.episode import Episode, require_finite
from robo_datasets.core.fields import Fields, fields_of
from robo_datasets.core.info import Info
from robo_datasets.core.problems import Problem, Problems
from robo_datasets.core.quota import Quota, noted_task
from robo_datasets.core.selection import Rounds, in_split
from robo_datasets.core.source import Entry
from robo_datasets.core.transform import apply_all
from robo_datasets.errors import BadEpisode, ConversionError
from robo_datasets.jobs.summary import Console
from robo_datasets.jobs.survey import VOTERS_BEYOND_LIMIT, misfit, vote
from robo_datasets.jobs.target import Checker, Plan
from robo_datasets.jobs.update import Ledger, signature
from robo_datasets.options import InputOptions
from robo_datasets.report.compare import compare_episodes


class Comparison:
    """`ledger` has what the output's state says of its episodes, and is empty without one."""

    def __init__(
        self, checker: Checker, stored: Dataset, ledger: Ledger, problems: Problems, *, every_frame: bool
    ) -> None:
        self._checker, self._stored, self._ledger = checker, stored, ledger
        self._problems, self._every_frame = problems, every_frame
        self._follows_input = not any(one.may_lack_source for one in ledger.held)
        self.compared = 0
        self.notes: list[Problem] = []

    def run(self, plan: Plan, console: Console) -> None:
        dataset, listing = plan.dataset.listed()
        plan = replace(plan, dataset=dataset)
        entries = self._placed(
            [one for one in listing if not dataset.selection.reason_to_skip(one, plan.default_split)]
        )
        entries = self._within_quota(plan.finished(), entries)
        common = self._common_fields(dataset, entries) if plan.needs_survey else {}
        if plan.needs_survey and not common:
            raise ConversionError(
                f"no episode of {dataset.info.place} can be read, so there is nothing to compare with"
            )
        finished = plan.finished(common)
        target = plan.make_target(finished.info)
        if self._stored.fps:
            self._problems.expect("", "fps", self._stored.fps, target.fps)
        shelves = {"", *(one.entry.shelf for one in self._ledger.held)}
        attachments = target.attachments(dataset.source.attachments)
        self._checker.check_attachments(finished.info, attachments, shelves, self._problems)
        left_out = [*left_out_warnings(dataset.source.left_out()), *target.extras_left_out()]
        self.notes += [Problem("", "", message) for message in left_out]

        def expect(episode: Episode) -> list[Episode]:
            fitted = [_fitted(one, common, dataset.info) for one in dataset.transformed(episode)]
            return list(apply_all(finished.bound_edits[len(dataset.edits) :], fitted))

        waiting, matched = self._stored_by_name(), set()
        with console.progress("Comparing", len(waiting), "episodes") as advance:
            rounds, position = Rounds(entries, dataset.options.limit), count()
            for reading in (reading for some in rounds for reading in dataset.read(some, expect)):
                if reading.cause:
                    self.notes.append(Problem(reading.entry.id, "", reading.cause))
                are_sound, placed = [], in_split(reading.entry, reading.path, dataset.options)
                for episode in reading.value or ():
                    name, expected = self._checker.expected(finished.info, placed, episode)
                    place = f"#{next(position)}"
                    if entry := waiting.pop(name, None) or waiting.pop(place, None):
                        self._compare(entry, expected)
                        matched.add(reading.entry.id)
                        advance(1)
                    are_sound.append(entry is not None or self._is_sound(expected))
                rounds.kept += bool(are_sound) and all(are_sound)
        self._account_for_rest(waiting, dataset.options)
        dataset.source.cross_check([entry for entry in listing if entry.id in matched], self._problems)

    def _within_quota(self, dataset: Dataset, entries: list[Entry]) -> list[Entry]:
        """Those that `--max-per-task` admits, after the episodes that were kept without their recordings."""
        if not dataset.options.max_per_task:
            return entries
        listed = set(map(signature, entries))
        gone = (one for one in self._ledger.held if one.may_lack_source and signature(one.entry) not in listed)
        quota = Quota(dataset.options.max_per_task, (noted_task(one.receipt.counters) for one in gone))
        tasks = dataset.read(entries, lambda episode: next(dataset.transformed(episode)).task)
        return [one.entry for one in tasks if one.value is None or quota.admits(one.value)]

    def _placed(self, entries: list[Entry]) -> list[Entry]:
        """With the numbers that they have in OUT, whatever came or went since. One that OUT lacks follows those."""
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
        """Without a state. A recording whose path OUT does not name keeps its number, if that is free."""
        first = self._checker.first_numbers()
        known = {one.id: first[one.file] + one.item for one in entries if one.path == one.file and one.file in first}
        taken, beyond = set(known.values()), max([0, *known.values(), *first.values(), len(entries)]) + 1
        return [replace(one, number=known.get(one.id, one.number + beyond * (one.number in taken))) for one in entries]

    def _common_fields(self, dataset: Dataset, entries: list[Entry]) -> Fields:
        if not self._follows_input and self._ledger.structure:
            return self._ledger.structure.surveyed
        limit = dataset.options.limit
        readings = dataset.read(entries, lambda episode: fields_of(next(dataset.transformed(episode))))
        found = list(islice(filter(None, (one.value for one in readings)), limit and limit + VOTERS_BEYOND_LIMIT))
        return vote([found], limit, dataset.info.is_optional) if found else {}

    def _stored_by_name(self) -> dict[str, Entry]:
        entries = list(self._stored.source.entries())
        names = self._checker.stored_names(entries, self._problems)
        for name, copies in Counter(filter(None, names)).items():
            self._problems.expect(name, "", copies, 1, "the number of its copies")
        for entry in (entry for name, entry in zip(names, entries, strict=True) if not name):
            self.notes.append(Problem(entry.id, "", "was added by another program, and was not compared"))
        return {name: entry for name, entry in zip(names, entries, strict=True) if name}

    def _compare(self, entry: Entry, expected: Episode) -> None:
        """Of a stored episode that cannot be read, the check of its files has said why."""
        name = entry.id if expected.id in entry.id else f"{entry.id} (from {expected.id})"

        def compare(episode: Episode) -> None:
            with self._problems.reading(name):
                found = self._checker.comparable(entry, episode, expected)
                compare_episodes(name, found, expected, self._problems, every_frame=self._every_frame)
                self.compared += 1

        list(self._stored.read([entry], compare))

    def _is_sound(self, missing: Episode) -> bool:
        """An episode may be absent only if it could not have been converted."""
        try:
            require_finite(missing.columns)
            for camera in missing.cameras.values():
                camera.check(decode=True)
        except BadEpisode as error:
            self.notes.append(Problem(missing.id, "", str(error)))
            return False
        self._problems.add(missing.id, "", "is in the source, but missing here")
        return True

    def _account_for_rest(self, unmatched: dict[str, Entry], options: InputOptions) -> None:
        may_lack_source = {
            self._checker.name_of(one.in_split(options).entry, written.facts)
            for one in self._ledger.held
            if one.may_lack_source
            for written in one.receipt.episodes
        }
        for name, entry in unmatched.items():
            if name in may_lack_source:
                self.notes.append(Problem(entry.id, "", "is kept from an earlier run, and was not compared"))
            else:
                self._problems.add(
                    entry.id, "", "is here, but the source has no such episode, or the options leave it out"
                )


def _fitted(episode: Episode, common: Fields, info: Info) -> Episode:
    """Without optional fields that the output has no place for. Raises BadEpisode if it does not fit."""
    if not common:
        return episode
    if odd := misfit(fields_of(episode), common, info.is_optional):
        raise BadEpisode(odd)
    columns = {key: column for key, column in episode.columns.items() if key in common}
    return replace(
        episode, columns=columns, cameras={key: one for key, one in episode.cameras.items() if key in common}
    )
