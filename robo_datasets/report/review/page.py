"""The page of a review, and all that it is given beside its rows."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from robo_datasets.core.identity import COMMON
from robo_datasets.core.info import Info
from robo_datasets.core.marks import Mark
from robo_datasets.core.source import input_name
from robo_datasets.io.limits import MAX_SIDE_FILE_BYTES
from robo_datasets.jobs.keys import digest
from robo_datasets.jobs.target import Outcome
from robo_datasets.report.review.export_command import ExportCommand
from robo_datasets.report.review.first_version import earlier_stores
from robo_datasets.report.review.rows import Input, rows_of, verdict_on
from robo_datasets.report.templates import templates

INDEX_FILE = "index.html"
_ASSETS = (
    "review.css", "dom.js", "notices.js",
    "records.js", "decisions.js", "store.js", "marks.js", "marks_file.js", "saving.js", "loading.js",
    "first_version.js",
    "steps.js", "player.js", "cameras.js", "curves.js", "plots.js", "cuts.js", "episode.js",
    "filters.js", "table.js", "address.js", "keys.js", "main.js",
)  # fmt: skip


def _read(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


@dataclass(frozen=True)
class Page:
    """`marks` are the marks that the page starts with, and `marks_name` is what it calls their file."""

    inputs: Sequence[Input]
    export: ExportCommand
    marks: Sequence[Mark]
    marks_name: str

    def digest(self) -> str:
        """Changes whenever the page must be written again for the same episodes."""
        return digest(self._given(), list(map(_read, (INDEX_FILE, *_ASSETS))))

    def write(self, outcome: Outcome, folder: Path, info: Info, refusal: str | None) -> None:
        """`refusal` is what the export will say, if it cannot take this input."""
        verdict = verdict_on(outcome.episodes, info)
        rows = rows_of(outcome, verdict, self.inputs)
        review = self._given() | {"fps": info.fps, "dropped_ends": _dropped_ends(info), "rows": rows}
        review["first_version"] = earlier_stores([one.place for one in self.inputs])
        title = " + ".join(input_name(one.place) for one in self.inputs)
        heading = {"info": info, "title": title, "filtered": outcome.summary.filtered, "refusal": refusal}
        template = templates().get_template(f"review/{INDEX_FILE}")
        html = template.render(
            heading, review=review, suspects=outcome.summary.suspects, shared=verdict.shared, assets=_ASSETS
        )
        (folder / INDEX_FILE).write_text(html, "utf-8", "backslashreplace")
        (folder / "page").mkdir()
        for name in _ASSETS:
            (folder / "page" / name).write_text(_read(name), "utf-8")

    def _given(self) -> dict[str, Any]:
        marks = {"name": self.marks_name, "records": [one.to_json() for one in self.marks]}
        return {
            "inputs": [{"name": one.name, "prefix": one.prefix, "key": one.key} for one in self.inputs],
            "export": asdict(self.export),
            "marks": marks | {"common": COMMON, "most_bytes": MAX_SIDE_FILE_BYTES},
        }


def _dropped_ends(info: Info) -> list[str]:
    """The steps that a profile drops of each episode, and so of each part."""
    return [
        end for place, end in enumerate(("first", "last")) if any(one.steps[place] for one in info.history.profiles)
    ]
