"""The inspection as one page that needs no other file."""

from collections import Counter

import jinja2
import numpy as np

from robo_datasets.jobs.summary import size_text
from robo_datasets.report.findings import Finding
from robo_datasets.report.inspection import Inspection
from robo_datasets.report.text import duration

_BINS = 24


def render_page(name: str, report: Inspection, findings: list[Finding], jpeg_order: str) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(duration=duration, size=size_text, number="{:,}".format)
    lengths = [finding.steps for finding in findings if finding.steps] or [0]
    counts, edges = np.histogram(lengths, min(_BINS, max(lengths) - min(lengths) + 1), (min(lengths), max(lengths) + 1))
    page = environment.get_template("page.html").render(
        name=name,
        report=report,
        shown=[finding for finding in findings if finding.preview],
        lengths=list(zip(np.ceil(edges).astype(int).tolist(), counts.tolist(), strict=False)),
        longest=max(lengths),
        reasons=Counter(report.filtered.values()),
        jpeg_order=jpeg_order,
    )
    return page.encode(errors="backslashreplace")
