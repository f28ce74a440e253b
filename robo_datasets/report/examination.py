"""Which episodes `inspect` reads, and of which it reads the pictures too."""

from dataclasses import dataclass, field, replace
from typing import Any

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.quota import BEYOND_QUOTA, Quota
from robo_datasets.core.selection import Rounds
from robo_datasets.core.source import Entry
from robo_datasets.jobs.convert import batches
from robo_datasets.jobs.summary import Console
from robo_datasets.jobs.workers import Crash, Workers
from robo_datasets.report.checks.claims.steps import MOST_STRETCHES
from robo_datasets.report.checks.claims.verdict import judge_claims
from robo_datasets.report.checks.suspicion import Suspicion
from robo_datasets.report.checks.verdict import judge
from robo_datasets.report.findings import Examine, Finding
from robo_datasets.report.inputs import input_name

_SAMPLE_EPISODES, _SAMPLE_BYTES, _LEAST_FILES = 64, 2 << 30, 3
_PICTURED_SUSPECTS, _PICTURED_AT_LEAST, _PICTURED_OTHERS = 24, 6, 2
SAMPLE_FRAMES = 32


def _evenly(items: list[Any], count: int) -> list[Any]:
    return items if len(items) <= count else [items[index * len(items) // count] for index in range(count)]


def _sample(entries: list[Entry]) -> list[Entry]:
    """Chooses entries evenly from the whole input, within a limit on the bytes that must be read."""
    units: dict[str, list[Entry]] = {}
    for entry in entries:
        units.setdefault(entry.unit, []).append(entry)
    size = max(1, sum(entry.size for entry in entries)) / max(1, len(units))
    chosen = _evenly(list(units.values()), min(_SAMPLE_EPISODES, max(_LEAST_FILES, int(_SAMPLE_BYTES / size))))
    # Once a file is loaded, its further episodes cost little.
    return _evenly([entry for unit in chosen for entry in unit], 4 * _SAMPLE_EPISODES)


def _shares(entries: list[Entry]) -> dict[str, int]:
    """How many stretches of steps to take of each episode, so that their memory does not grow with the input."""
    chosen = _evenly(entries, MOST_STRETCHES)
    return {entry.id: MOST_STRETCHES // len(chosen) for entry in chosen}


@dataclass
class Examination:
    """Reads an input's episodes, and judges them.

    Attributes:
        wanted: How many episodes the findings stand for.
        shared: The faults that every episode has.
        claims: The faults of the declared spaces.
    """

    task: Examine
    workers: Workers
    console: Console
    findings: list[Finding] = field(default_factory=list)
    wanted: int = 0
    shared: list[Suspicion] = field(default_factory=list)
    claims: list[Suspicion] = field(default_factory=list)

    @property
    def _dataset(self) -> Dataset:
        return self.task.dataset

    def run(self, entries: list[Entry], *, previews: bool) -> None:
        rounds, quota = Rounds(entries, self._dataset.options.limit), Quota(self._dataset.options.max_per_task)
        for some in filter(None, map(list, rounds)):
            found = self._first_look(some)
            _apply_quota(found, quota)
            rounds.kept += len(some) * sum(one.kept_steps > 0 for one in found) / len(found)
            self.wanted, self.findings = self.wanted + len(some), self.findings + found
        self.findings.sort(key=lambda finding: (finding.entry.number, finding.entry.id))
        by_id = {entry.id: entry for entry in entries}  # with what their reader needs
        for finding in self.findings:
            finding.entry = by_id[finding.entry.id]
        if unseen := [one for one in self._judge() if not one.has_pictures][:_SAMPLE_EPISODES]:
            for finding, again in self._again("Looking at suspects", unseen, self.task):
                finding.measures, finding.has_pictures, finding.failed = again.measures, True, again.failed
                if finding.failed:
                    finding.kept_steps = finding.plain_steps = 0
            self._judge()
        stretches = [stretch for one in self.findings if not one.failed for stretch in one.stretches]
        self.claims = judge_claims(stretches, self.task.unconverted.info.fps)
        if previews:
            chosen = self._to_picture()
            drawing = replace(self.task, pictures=frozenset(), previews={one.entry.id: one.shown for one in chosen})
            for finding, again in self._again("Drawing", chosen, drawing):
                finding.preview, finding.orders, finding.captions = again.preview, again.orders, again.captions

    def _first_look(self, entries: list[Entry]) -> list[Finding]:
        if self.task.frames is None:
            return self._read("Reading", entries, replace(self.task, stretches=_shares(entries)))
        source, size = self._dataset.source, sum(entry.size for entry in entries)
        sample = _sample(entries)
        reads_all = source.format.has_numbers_apart or 0 < size <= _SAMPLE_BYTES or self._dataset.options.max_per_task
        read = entries if reads_all else sample
        task = replace(self.task, pictures=frozenset(entry.id for entry in sample), stretches=_shares(read))
        return self._read("Reading", read, task)

    def _judge(self) -> list[Finding]:
        """Returns the suspects, and the episodes that they repeat."""
        owners = [finding for finding in self.findings for _ in finding.measures]
        measures = [one for finding in self.findings for one in finding.measures]
        parts = [place for one in self.findings for place in range(len(one.measures))]
        names = [f"{one.names[place]} (#{one.entry.number})" for one, place in zip(owners, parts, strict=True)]
        verdict = judge(names, measures, self._dataset.info.is_optional)
        for finding in owners:
            finding.suspicions, finding.shown = [], 0
        for finding, place, found in zip(owners, parts, verdict.own, strict=True):
            if found and not finding.suspicions:
                finding.shown = place
            if found and (ranges := finding.ranges):
                found = [one._replace(message=f"{one.message} (in the part {ranges[place]})") for one in found]
            if place != finding.shown:
                found = [one._replace(steps=None) for one in found]  # the plots are those of another part
            finding.suspicions += [one for one in found if one not in finding.suspicions]
        self.shared = verdict.shared
        places = {place for place, found in enumerate(verdict.own) if _shows_in_pictures(found)}
        return list(
            {id(owners[place]): owners[place] for place in sorted({*places, *verdict.originals.values()})}.values()
        )

    def _to_picture(self) -> list[Finding]:
        readable = [one for one in self.findings if one.steps and not one.failed]
        flagged = sorted(
            (one for one in readable if one.suspicions), key=lambda one: not _shows_in_pictures(one.suspicions)
        )
        others = [one for one in readable if not one.suspicions]
        chosen = flagged[:_PICTURED_SUSPECTS] + _evenly(
            others, max(_PICTURED_OTHERS, _PICTURED_AT_LEAST - len(flagged))
        )
        # Each input of a merge has its own trim and colours, which an episode that is kept and sound shows best.
        examples: dict[str, Finding] = {}
        for one in sorted([*chosen, *readable], key=lambda one: (not one.kept_steps, bool(one.suspicions))):
            examples.setdefault(input_name(one.entry.id, self.task.inputs), one)
        return list({one.entry.id: one for one in (*chosen, *examples.values())}.values())

    def _again(self, title: str, findings: list[Finding], task: Examine) -> list[tuple[Finding, Finding]]:
        entries = sorted((one.entry for one in findings), key=lambda entry: entry.number)
        found = {one.entry.id: one for one in self._read(title, entries, task)}
        return [(one, found[one.entry.id]) for one in findings]

    def _read(self, title: str, entries: list[Entry], task: Examine) -> list[Finding]:
        source, console, findings = self._dataset.source, self.console, []

        def name_the_files(batch: list[Entry], seconds: float) -> None:
            files = dict.fromkeys(str(source.path_of(entry.file)) for entry in batch)
            console.still_waiting(" or ".join(files), seconds)

        with console.progress(title, len(entries), "episodes") as advance:
            for batch, found in self.workers.map(task, list(batches(entries, self.workers.count)), name_the_files):
                crashed = "ended the worker that read it, or is beside an episode that did"
                findings += [Finding(entry, failed=crashed) for entry in batch] if isinstance(found, Crash) else found
                advance(len(batch))
        return findings


def _shows_in_pictures(suspicions: list[Suspicion]) -> bool:
    return any(one.kind != "no caption" for one in suspicions)


def _apply_quota(findings: list[Finding], quota: Quota) -> None:
    for finding in sorted(findings, key=lambda finding: finding.entry.number):
        if finding.kept_steps and not quota.admits(next(iter(finding.captions), "")):
            finding.filtered, finding.kept_steps, finding.plain_steps = BEYOND_QUOTA, 0, 0
