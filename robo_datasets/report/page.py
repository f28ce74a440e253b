"""The inspection as one page that needs no other file."""

from collections import Counter

import numpy as np

from robo_datasets.report.findings import Finding
from robo_datasets.report.inspection import Inspection
from robo_datasets.report.templates import templates
from robo_datasets.report.text import coverage, fact_words

_BINS = 24


def render_page(name: str, report: Inspection, findings: list[Finding]) -> bytes:
    lengths = [finding.steps for finding in findings if finding.steps] or [0]
    if report.recordings:
        lengths = [part.length for finding in findings for part in finding.measures] or lengths
    counts, edges = np.histogram(lengths, min(_BINS, max(lengths) - min(lengths) + 1), (min(lengths), max(lengths) + 1))
    page = (
        templates()
        .get_template("page.html")
        .render(
            name=name,
            report=report,
            coverage=coverage(report),
            facts={key: fact_words(key, **fact) for key, fact in report.facts.items() if key not in report.spaces},
            shown=sorted((one for one in findings if one.preview), key=lambda one: not one.suspicions),
            lengths=list(zip(np.ceil(edges).astype(int).tolist(), counts.tolist(), strict=False)),
            longest=max(lengths),
            reasons=Counter(report.filtered.values()),
            jpeg_order=report.facts["jpeg_order"],
        )
    )
    return page.encode(errors="backslashreplace")
