"""A review as a target of the job mechanism: three small files an episode, and the page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode
from robo_datasets.core.hand_edit import Steps, ranges_in, within_first
from robo_datasets.core.info import Info
from robo_datasets.core.source import Entry
from robo_datasets.core.transform import Transform
from robo_datasets.core.wording import new_wording
from robo_datasets.errors import BadEpisode, ConversionError, Filtered
from robo_datasets.jobs.target import (
    STAND_IN_FPS,
    Converted,
    Outcome,
    Output,
    Plan,
    Span,
    Stage,
    Target,
    Written,
    naming_part,
)
from robo_datasets.opening import without_marks
from robo_datasets.options import InputOptions
from robo_datasets.report.checks.measures import NO_MOTION, Measures, measure
from robo_datasets.report.checks.suspicion import FAILS, Suspicion
from robo_datasets.report.checks.untrimmed import uncounted
from robo_datasets.report.checks.views import View, Viewing, viewing_of
from robo_datasets.report.commands import Commands
from robo_datasets.report.review.as_exported import NamedView, as_exported
from robo_datasets.report.review.details import details_script
from robo_datasets.report.review.export_command import ExportCommand
from robo_datasets.report.review.mosaic import Mosaic
from robo_datasets.report.review.page import INDEX_FILE, Page
from robo_datasets.report.review.rows import inputs_of, stem_of, verdict_on

_VERSION_SETTING, _VERSION = "exporter_version", 2  # of the pieces and the facts
_SUFFIXES = (".mp4", ".jpg", ".js")


def plan(dataset: Dataset, commands: Commands) -> Plan:
    name = (dataset.options.marks or "a marks file").rpartition("/")[2]
    unmarked, marks = without_marks(dataset)
    shown, profile = as_exported(unmarked)
    page = Page(inputs_of(shown), ExportCommand.of(shown, commands), marks, name)
    return Plan(shown, partial(ReviewTarget, page=page, profile=profile))


def is_outdated(settings: Mapping[str, Any]) -> bool:
    """Whether a stored review has pieces of an earlier version. It holds no marks, so it is simply made again."""
    return bool(settings.get(_VERSION_SETTING, _VERSION) < _VERSION)


class ReviewTarget(Target):
    """Writes a review. It applies `profile` last, and only to the episodes that the profile fits."""

    command = "review"
    marker = INDEX_FILE
    can_reword = True
    holds_actions = False

    def __init__(self, info: Info, inputs: InputOptions, page: Page, profile: Transform | None) -> None:
        super().__init__(info, inputs)
        self._page: Page | None = page
        self._playing_rate = float(info.fps or STAND_IN_FPS)
        self._profile: Transform | None = None
        self._profiled, self._refusal = info, info.refusal
        try:
            if profile:
                self._profile, self._profiled = profile.bind(info)
        except ConversionError as refusal:
            self._refusal = str(refusal)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_page": None}  # it may hold thousands of marks, and no worker needs it

    def settings(self) -> dict[str, Any]:
        """An update may change `marks`, which here stands for the whole page."""
        assert self._page
        return {_VERSION_SETTING: _VERSION, "marks": self._page.digest()}

    def extras_left_out(self) -> Iterator[str]:
        """A review is not a copy of its input, so it warns of nothing that it leaves out."""
        return iter(())

    def convert(self, episode: Episode, stage: Stage, steps: Sequence[Transform]) -> Iterator[Written]:
        """An episode that never moves is shown although a conversion leaves it out: nobody asked for that."""
        _, filtered, views = self._viewing_of(episode, steps)
        if filtered not in (None, NO_MOTION):
            raise Filtered(filtered)
        recorded = View(episode, self.info, [], [])
        for place, view in enumerate(views):
            named = NamedView(**_fields_of(view), recorded=recorded)
            written = self._write(named, episode, filtered, stage, f"_part_{place}" if len(views) > 1 else "")
            facts = _place_in_recording(view, episode, is_alone=len(views) == 1)
            written = replace(written, facts=written.facts | facts)
            yield naming_part(written, view.episode.id, episode) if facts["range"] else written

    def _viewing_of(self, episode: Episode, steps: Sequence[Transform]) -> Viewing:
        """An episode that the source's own profile does not fit is shown without the profile, and with the cause."""
        if not self._profile:
            return viewing_of(episode, self.info, steps)
        try:
            return viewing_of(episode, self._profiled, (*steps, self._profile))
        except BadEpisode as refusal:
            viewing = viewing_of(uncounted(episode), self.info, steps)
            failure = Suspicion(FAILS, "", str(refusal))
            return viewing._replace(views=[replace(view, failure=failure) for view in viewing.views])

    def _write(self, view: View, recording: Episode, filtered: str | None, stage: Stage, part: str) -> Written:
        mosaic = Mosaic(view)
        with stage.piece() as path:
            mosaic.write(path, self._playing_rate)
        with stage.piece() as path:
            path.write_bytes(mosaic.ends())
        with stage.piece() as path:
            path.write_text(details_script(view, recording, mosaic.tiles), "ascii")
        measures = measure(view, filtered, mosaic.glimpses)
        return stage.written(
            len(view.episode), part=part, kept=view.kept, captions=view.captions, measures=measures.to_json()
        )

    def stored_wording(self, written: Written, spans: Sequence[Span]) -> Episode:
        return new_wording("", "", written.steps, {}, {"captions": written.facts["captions"]})

    def reworded(self, written: Written, spans: Sequence[Span], wording: Episode, stage: Stage) -> Written:
        measures = Measures.from_json(written.facts["measures"]).with_captions(wording.captions)
        return replace(written, facts=written.facts | {"captions": wording.captions, "measures": measures.to_json()})

    def arrange(self, episodes: Converted) -> list[Output]:
        return [
            Output(stem_of(entry, written) + suffix, (piece,))
            for entry, written in episodes
            for suffix, piece in zip(_SUFFIXES, written.pieces, strict=True)
        ]

    def suspects(self, episodes: Converted, failed: Sequence[Entry]) -> int:
        """An episode that fails now may still have its last good files, and a row for each part."""
        failing, found = {entry.id for entry in failed}, verdict_on(episodes, self._profiled).own
        shown = sum(bool(own) or entry.id in failing for (entry, _), own in zip(episodes, found, strict=True))
        return shown + len(failing - {entry.id for entry, _ in episodes})

    def write_metadata(self, outcome: Outcome, folder: Path) -> None:
        assert self._page
        self._page.write(outcome, folder, self._profiled, self._refusal)


def _fields_of(view: View) -> dict[str, Any]:
    return {name: getattr(view, name) for name in View.__dataclass_fields__}


def _place_in_recording(view: View, recording: Episode, *, is_alone: bool) -> dict[str, Any]:
    """The facts by which marks refer to the view.

    `range` has its steps if it is a cut part, and `cuttable` those that its own cuts may keep. The parts that a
    function makes have no steps, and so share the marks of what they were made of.
    """
    cut_name, by_function, _ = view.episode.id.removeprefix(recording.id).partition(":part_")
    ranges = ranges_in(cut_name)
    steps = within_first([Steps(0, len(recording)), *ranges])
    shares_marks = bool(by_function) or not (ranges or is_alone)
    can_be_cut = view.recorded_steps is not None and not shares_marks
    return {
        "range": list(steps) if ranges else None,
        "cuttable": list(steps) if can_be_cut else None,
        "shares_marks": shares_marks,
    }
