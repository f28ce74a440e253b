"""The inspection as one page that needs no other file."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.facts import Fact
from robo_datasets.report.findings import Finding
from robo_datasets.report.inputs import input_name
from robo_datasets.report.inspection import Inspection
from robo_datasets.report.templates import templates
from robo_datasets.report.text import coverage, fact_words

_BINS = 24


class Colours(NamedTuple):
    """The page's question about the colours of an input whose pictures do not state their channel order."""

    input: str
    order: Fact[str]
    finding: Finding  # whose frame is shown


class Row(NamedTuple):
    """An episode, or a part of a recording. What was not read is empty."""

    number: int
    name: str
    steps: int
    task: str
    outcome: str


def _colours(shown: list[Finding], inputs: Mapping[str, Dataset]) -> list[Colours]:
    """`shown` has the suspects first, whose pictures may be the odd ones."""
    last = {input_name(one.entry.id, inputs): one for one in shown if one.orders}
    return [Colours(name, one.info.facts.jpeg_order, last[name]) for name, one in inputs.items() if name in last]


def _rows(report: Inspection, findings: list[Finding]) -> Iterator[Row]:
    known: dict[str, tuple[int, str, str]] = {}  # the steps, the task and the recording of each that was read
    divided = {one.entry.id for one in findings if one.ranges}
    for one in findings:
        names = one.names if one.entry.id in divided else [one.entry.id]
        tasks = [part.task for part in one.measures] or [""] * len(names)
        known |= {
            name: (steps, task, one.entry.id) for name, steps, task in zip(names, one.lengths, tasks, strict=False)
        }
    for name, number in report.numbers.items():
        if name not in divided:
            steps, task, whole = known.get(name, (0, "", name))
            yield Row(number, name, steps, task, "fails" if whole in report.failed else report.filtered.get(whole, ""))


def render_page(name: str, report: Inspection, findings: list[Finding], inputs: Mapping[str, Dataset]) -> bytes:
    shown = sorted((one for one in findings if one.preview), key=lambda one: not one.suspicions)
    lengths = [length for finding in findings for length in finding.lengths if length] or [0]
    counts, edges = np.histogram(lengths, min(_BINS, max(lengths) - min(lengths) + 1), (min(lengths), max(lengths) + 1))
    page = (
        templates()
        .get_template("page.html")
        .render(
            name=name,
            report=report,
            coverage=coverage(report),
            facts={key: fact_words(report, key) for key in report.facts if key not in report.spaces},
            shown=shown,
            colours=_colours(shown, inputs),
            rows=list(_rows(report, findings)),
            lengths=list(zip(np.ceil(edges).astype(int).tolist(), counts.tolist(), strict=False)),
            longest=max(lengths),
            reasons=Counter(report.filtered.values()),
        )
    )
    return page.encode(errors="backslashreplace")
