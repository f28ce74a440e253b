"""A review as a target of the job mechanism: three small files an episode, and the page."""

import base64
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode, require_finite
from robo_datasets.core.info import Info
from robo_datasets.core.transform import Transform
from robo_datasets.core.wording import new_wording
from robo_datasets.errors import BadEpisode, Filtered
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
from robo_datasets.options import InputOptions
from robo_datasets.report.checks.measures import NO_MOTION, Measures, measure
from robo_datasets.report.checks.suspicion import Suspicion
from robo_datasets.report.checks.views import Curves, View, viewing_of
from robo_datasets.report.commands import Commands
from robo_datasets.report.review import page
from robo_datasets.report.review.mosaic import Mosaic

_VERSION = 1  # of the pieces and the facts
_SUFFIXES = (".mp4", ".jpg", ".js")


def plan(dataset: Dataset, commands: Commands) -> Plan:
    return Plan(dataset, partial(ReviewTarget, saving=page.Saving.of(dataset, commands)))


class ReviewTarget(Target):
    command = "review"
    marker = page.INDEX_FILE
    can_reword = True
    holds_actions = False

    def __init__(self, info: Info, inputs: InputOptions, saving: page.Saving) -> None:
        super().__init__(info, inputs)
        self._saving = saving
        self._playing_rate = float(info.fps or STAND_IN_FPS)

    def settings(self) -> dict[str, Any]:
        return {"exporter_version": _VERSION}

    def extras_left_out(self) -> Iterator[str]:
        """It is no copy of the input."""
        return iter(())

    def convert(self, episode: Episode, stage: Stage, steps: Sequence[Transform]) -> Iterator[Written]:
        """An episode that never moves is shown although a conversion leaves it out: nobody asked for that."""
        _, filtered, views = viewing_of(episode, self.info, steps)
        if filtered not in (None, NO_MOTION):
            raise Filtered(filtered)
        for part, view in enumerate(views):
            written = self._write(view, filtered, stage, f"_part_{part}" if len(views) > 1 else "")
            # `--tasks` comes after a profile's cut, and can name its parts. It comes before a function.
            is_named = self.info.history.is_cut and not self.info.is_users
            yield naming_part(written, view.episode.id, episode) if is_named else written

    def _write(self, view: View, filtered: str | None, stage: Stage, part: str) -> Written:
        mosaic = Mosaic(view)
        with stage.piece() as path:
            mosaic.write(path, self._playing_rate)
        with stage.piece() as path:
            path.write_bytes(mosaic.ends())
        with stage.piece() as path:
            details = {"state": _plotted(view.state), "action": _plotted(view.action), "tiles": mosaic.tiles}
            path.write_text(f"details = {json.dumps(details)};\n", "ascii")
        measures = measure(view, filtered, mosaic.glimpses)
        try:
            require_finite(view.episode.columns)
        except BadEpisode as fault:
            measures.faults.insert(0, Suspicion(page.UNREADABLE, "", str(fault)))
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
            Output(page.stem_of(entry, written) + suffix, (piece,))
            for entry, written in episodes
            for suffix, piece in zip(_SUFFIXES, written.pieces, strict=True)
        ]

    def write_metadata(self, outcome: Outcome, folder: Path) -> None:
        page.write(outcome, folder, self.info, self._saving)


def _plotted(curves: Curves | None) -> dict[str, Any] | None:
    """Axis by axis, as little-endian floats of 32 bits."""
    if curves is None:
        return None
    values = base64.b64encode(curves.values.T.astype("<f4").tobytes()).decode()
    return {"name": curves.name, "axes": curves.axes, "values": values}
