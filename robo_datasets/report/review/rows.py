"""The rows of a review's page: one for each episode, judged against all the others."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.info import Info
from robo_datasets.core.phrasing import problem_as_shown
from robo_datasets.core.source import Entry
from robo_datasets.core.subject import Subject
from robo_datasets.jobs.keys import digest
from robo_datasets.jobs.target import PART_NAME, Converted, Outcome, Written
from robo_datasets.merging.inputs import split_name
from robo_datasets.merging.source import MergedSource
from robo_datasets.report.checks.measures import Measures
from robo_datasets.report.checks.suspicion import FAILS, Suspicion
from robo_datasets.report.checks.verdict import Verdict, judge

Row = dict[str, Any]


class Input(NamedTuple):
    name: str  # in a merge; otherwise empty
    place: str
    key: str | None  # by which a browser knows it; None if it is in no folder

    @property
    def prefix(self) -> str:
        """What the ids of its episodes begin with."""
        return self.name and f"{self.name}/"


def inputs_of(dataset: Dataset) -> list[Input]:
    parts = dataset.source.given if isinstance(dataset.source, MergedSource) else {"": dataset}
    infos = {name: part.source.info() for name, part in parts.items()}
    return [Input(name, one.place, None if one.is_users else digest(one.place)) for name, one in infos.items()]


def stem_of(entry: Entry, written: Written) -> str:
    return f"episodes/{entry.number}{written.facts['part']}"


def _name_of(entry: Entry, written: Written) -> str:
    """A name that is unique among the rows."""
    return entry.id + str(written.facts.get(PART_NAME) or written.facts["part"].replace("_", ":", 1))


def verdict_on(episodes: Converted, info: Info) -> Verdict:
    measures = [Measures.from_json(written.facts["measures"]) for _, written in episodes]
    return judge([_name_of(*one) for one in episodes], measures, info.is_optional)


def rows_of(outcome: Outcome, verdict: Verdict, inputs: Sequence[Input]) -> list[Row]:
    return sorted(_rows(outcome, verdict, inputs), key=lambda row: row["number"])


def _rows(outcome: Outcome, verdict: Verdict, inputs: Sequence[Input]) -> Iterator[Row]:
    """An episode that fails now may still have its last good files."""
    failed = {entry.id: [Suspicion(FAILS, "", failure.reason)] for entry, failure in outcome.failed}
    names = [_name_of(*one) for one in outcome.episodes]
    each = zip(outcome.episodes, outcome.paths, outcome.subjects, verdict.own, strict=True)
    for (entry, written), path, subject, found in each:
        findings = [_finding(one, names) for one in (*failed.get(entry.id, ()), *found)]
        row = _row(entry, _name_of(entry, written), path, subject, inputs)
        yield row | _of_episode(entry, written) | {"findings": findings}
    shown = {entry.id for entry, _ in outcome.episodes}
    for entry in (entry for entry, _ in outcome.failed if entry.id not in shown):
        row = _row(entry, entry.id, entry.path or entry.id, Subject.of(entry, None), inputs)
        findings = [_finding(one, names) for one in failed[entry.id]]
        yield row | {"stem": None, "length": 0, "captions": [], "findings": findings}


def _row(entry: Entry, name: str, path: str, subject: Subject, inputs: Sequence[Input]) -> Row:
    names = [one.name for one in inputs]
    place = names.index(split_name(entry.id, names)[0]) if names[0] else 0
    prefix, part = inputs[place].prefix, name.removeprefix(entry.id)
    # An id tells more than the path that it begins with, and less than any other.
    title = name if entry.id.removeprefix(prefix).startswith(path) or path == entry.id else prefix + path + part
    return {
        "number": entry.number,
        "id": entry.id,
        "name": name,
        "path": path,
        "title": title,
        "input": place,
        "split": entry.split,
        "subject": asdict(subject),
    }


def _of_episode(entry: Entry, written: Written) -> Row:
    facts = written.facts
    return {
        "stem": stem_of(entry, written),
        "steps": written.steps,
        "length": facts["measures"]["length"],
        "kept": facts["kept"],
        "captions": facts["captions"],
        "part": facts["range"],
        "cuttable": facts["cuttable"],
        "shares_marks": facts["shares_marks"],
        "is_cut_by_flag": bool(entry.cut),
    }


def _finding(suspicion: Suspicion, names: Sequence[str]) -> dict[str, Any]:
    original = None if suspicion.original is None else names[suspicion.original]
    words = {"kind": problem_as_shown(suspicion.kind), "message": problem_as_shown(suspicion.message)}
    return suspicion._asdict() | words | {"original": original}
