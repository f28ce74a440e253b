"""The page of a review: a row for each episode, judged against all the others."""

import os
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from importlib import resources
from pathlib import Path
from typing import Any, Self

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.info import Info
from robo_datasets.core.selection import escape
from robo_datasets.core.source import Entry
from robo_datasets.jobs.keys import digest
from robo_datasets.jobs.target import PART_NAME, Outcome, Written
from robo_datasets.options import SIDE_FILES
from robo_datasets.report.checks.measures import Measures
from robo_datasets.report.checks.suspicion import Suspicion
from robo_datasets.report.checks.verdict import judge
from robo_datasets.report.commands import Commands
from robo_datasets.report.templates import templates
from robo_datasets.transforms.tasks import SetTasks

INDEX_FILE = "index.html"
UNREADABLE = "fails"  # the kind of finding of an episode that no conversion takes
_ASSETS = ("review.css", "dom.js", "marks.js", "saving.js", "table.js", "plots.js", "player.js", "main.js")


@dataclass(frozen=True)
class Saving:
    """What the page needs in order to save its marks. The two files take the place of the review's own options.

    Attributes:
        command: Without those options, and with whole paths, since browsers save to a folder of their own.
        exclude: The lines that the list begins with.
        tasks: What the tasks file begins with.
    """

    command: str
    is_python: bool
    exclude: list[str]
    tasks: dict[str, dict[str, str]]

    @classmethod
    def of(cls, dataset: Dataset, commands: Commands) -> Self:
        options = dataset.options
        files = {name: getattr(options, name) for name in SIDE_FILES}
        if isinstance(options.profile, str) and Path(options.profile).is_file():
            files["profile"] = os.fspath(Path(options.profile).resolve())
        commands = commands.with_options(**files | {"task": None, "tasks": None}, exclude=(), include=options.include)
        commands = replace(commands, names=dataset.source.describe().places if commands.names else [], data_dir=None)
        earlier = SetTasks.from_options(options)
        tasks = {"paths": {"*": options.task} if options.task else dict(earlier.paths), "texts": dict(earlier.texts)}
        splits = {entry.split for entry in dataset.source.entries()} if commands.names else set()
        return cls(commands.export("lerobot", splits), not commands.names, list(filter(None, options.exclude)), tasks)


def stem_of(entry: Entry, written: Written) -> str:
    return f"episodes/{entry.number}{written.facts['part']}"


def write(outcome: Outcome, folder: Path, info: Info, saving: Saving) -> None:
    measures = [Measures.from_json(written.facts["measures"]) for _, written in outcome.episodes]
    verdict = judge(
        [entry.id + one.facts.get(PART_NAME, "") for entry, one in outcome.episodes], measures, info.is_optional
    )
    review = {
        "store": digest(info.place),
        "fps": info.fps,
        "rows": sorted(_rows(outcome, verdict.own), key=lambda row: row["number"]),
        "saving": asdict(saving),
    }
    heading = {"info": info, "title": _title(info.place), "filtered": outcome.summary.filtered}
    template = templates().get_template("review/index.html")
    html = template.render(heading, review=review, shared=verdict.shared, assets=_ASSETS)
    (folder / INDEX_FILE).write_text(html, "utf-8", "backslashreplace")
    (folder / "page").mkdir()
    for name in _ASSETS:
        (folder / "page" / name).write_bytes(resources.files(__package__).joinpath(name).read_bytes())


def _title(place: str) -> str:
    """Each input's folder, without TFDS's default config and version."""
    folders = (re.sub(r"(/default)?/\d+\.\d+\.\d+$", "", one) for one in place.split(" + "))
    return " + ".join(folder.rpartition("/")[2] for folder in folders)


def _rows(outcome: Outcome, findings: list[list[Suspicion]]) -> Iterator[dict[str, Any]]:
    """An episode that fails now may still have its last good files."""
    failed = {entry.id: [Suspicion(UNREADABLE, "", failure.reason)] for entry, failure in outcome.failed}
    for (entry, written), path, found in zip(outcome.episodes, outcome.paths, findings, strict=True):
        facts = written.facts
        name = entry.id + facts.get(PART_NAME, "")
        part = {"part": name, "part_pattern": escape(name)} if PART_NAME in facts else {}
        yield (
            _row(entry, path, [*failed.get(entry.id, ()), *found])
            | part
            | {
                "stem": stem_of(entry, written),
                "steps": written.steps,
                "length": facts["measures"]["length"],
                "kept": facts["kept"],
                "captions": facts["captions"],
            }
        )
    shown = {entry.id for entry, _ in outcome.episodes}
    yield from (_row(one, one.path or one.id, failed[one.id]) for one, _ in outcome.failed if one.id not in shown)


def _row(entry: Entry, path: str, findings: list[Suspicion]) -> dict[str, Any]:
    names = {"number": entry.number, "id": entry.id, "path": path, "pattern": escape(entry.id), "split": entry.split}
    return names | {"findings": [one._asdict() for one in findings], "stem": None, "length": 0, "captions": []}
