"""The templates of the two pages, which keep users' text as text."""

import jinja2

from robo_datasets.core.phrasing import as_shown, problem_as_shown
from robo_datasets.jobs.summary import size_text
from robo_datasets.report.text import duration


def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(
        as_shown=as_shown, problem_as_shown=problem_as_shown, duration=duration, size=size_text, number="{:,}".format
    )
    return environment
