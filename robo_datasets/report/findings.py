"""What a worker learns from one episode for `inspect`."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np

from robo_datasets.core.conventions import STEP_FIELDS
from robo_datasets.core.dataset import Dataset
from robo_datasets.core.effects import Counters
from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import fields_of
from robo_datasets.core.hand_edit import Steps, ranges_in, within_first
from robo_datasets.core.source import Entry
from robo_datasets.core.transform import LEFT_OUT
from robo_datasets.errors import BadEpisode, Filtered
from robo_datasets.report.checks.cameras import Glimpses
from robo_datasets.report.checks.claims.steps import Stretch, stretches_of
from robo_datasets.report.checks.gaps import filled, gaps_in
from robo_datasets.report.checks.measures import Measures, measure
from robo_datasets.report.checks.suspicion import Suspicion
from robo_datasets.report.checks.untrimmed import numbered, uncounted, untrimmed
from robo_datasets.report.checks.views import View, viewing_of
from robo_datasets.report.inputs import input_name, inputs_of
from robo_datasets.report.preview import Preview, both_orders
from robo_datasets.rlds.pictures import may_be_too_large, too_large
from robo_datasets.transforms.spaces.edits import SpaceEdit

_WIDEST_SERIES = 64


@dataclass
class Finding:
    entry: Entry
    path: str | None = None  # the recording's
    steps: int = 0
    kept_steps: int = 0  # by the builder
    plain_steps: int = 0  # by an export that leaves out only what it must
    filtered: str | None = None
    failed: str | None = None
    captions: list[str] = field(default_factory=list)
    bounds: dict[str, np.ndarray] = field(default_factory=dict)  # lowest and highest values of each series
    counters: Counters = field(default_factory=dict)
    measures: list[Measures] = field(default_factory=list)  # of each part, if an edit divides it
    names: list[str] = field(default_factory=list)  # the id of each that has `measures`
    left_out: dict[str, str] = field(default_factory=dict)  # why, by the id of each part that no output gets
    stretches: list[Stretch] = field(default_factory=list)  # on which the declared spaces are tested
    has_pictures: bool = False  # whether its pictures were read
    suspicions: list[Suspicion] = field(default_factory=list)  # once all episodes are judged
    shown: int = 0  # the part that `preview` draws: the first that is suspect
    preview: Preview | None = None
    orders: dict[str, str] = field(default_factory=dict)  # beside a preview: a frame by value of `--jpeg-order`

    @property
    def ranges(self) -> list[Steps]:
        """Where each of its `names` lies in the recording; empty unless it is cut."""
        ranges = [ranges_in(name.removeprefix(self.entry.id)) for name in self.names]
        return list(map(within_first, ranges)) if all(ranges) else []

    @property
    def lengths(self) -> list[int]:
        """The length of the recording before any trim, or of each part if it is cut."""
        return [end - start for start, end in self.ranges] or [self.steps]


@dataclass(frozen=True)
class Examine:
    dataset: Dataset  # with the rules of its builder
    plain: Dataset  # with the rules of an export that leaves out only what it must
    builder: Callable[[], Any]  # gives the class that would build it, which is slow to import
    frames: int | None  # of each camera; None for all
    pictures: frozenset[str] | None = None  # the ids of the episodes whose pictures are read; None for all
    previews: Mapping[str, int] = field(default_factory=dict)  # which part to draw, by the id of its recording
    stretches: Mapping[str, int] = field(default_factory=dict)  # how many to take, by the recording's id

    def __call__(self, batch: list[Entry]) -> list[Finding]:
        findings = {entry.id: Finding(replace(entry, payload=None)) for entry in batch}
        for reading in self.dataset.read(batch, lambda episode: self._examine(episode, findings[episode.id])):
            finding = findings[reading.entry.id]
            finding.path, finding.filtered = reading.path, finding.filtered or reading.filtered
            if reading.cause:
                finding.failed, finding.kept_steps, finding.plain_steps, finding.measures = reading.cause, 0, 0, []
        return list(findings.values())

    def _examine(self, recorded: Episode, finding: Finding) -> None:
        dataset, finding.steps = self.dataset, len(recorded)
        finding.has_pictures = self.pictures is None or recorded.id in self.pictures
        kept, finding.filtered, views = viewing_of(recorded, dataset.info, dataset.bound_steps)
        finding.counters = dict(recorded.counters)
        finding.kept_steps = finding.plain_steps = sum(map(len, kept))
        if not kept and "keep_failures" in dataset.source.format.takes:
            with suppress(Filtered, BadEpisode):
                finding.plain_steps = sum(map(len, self.plain.transformed(recorded)))
        # A builder also refuses the gaps that a profile passes on.
        if gap := (views[0].failure and views[0].failure.message) or next(
            (gap for one in kept for gap in gaps_in(one)), None
        ):
            raise BadEpisode(str(gap))
        shown = views[min(self.previews.get(recorded.id, 0), len(views) - 1)]
        if self.previews:
            own = self.inputs[input_name(recorded.id, self.inputs)]
            finding.preview, finding.orders = Preview.of(shown), both_orders(recorded, own.info.facts.unordered_cameras)
        if not views[0].is_edited and has_edits(dataset):
            return  # its fields are not those that the edits give the others
        finding.captions, finding.bounds = shown.captions, _bounds([filled(view.episode) for view in views])
        finding.names = [view.episode.id for view in views]
        finding.left_out = self._left_out_parts(recorded, finding.names) if kept else {}
        finding.measures = [measure(view, finding.filtered, self._glimpses(view, finding)) for view in views]
        finding.stretches = self._stretches(recorded, views)
        if finding.has_pictures:
            causes = filter(None, map(self._too_large, kept))
            finding.measures[0].faults += [Suspicion("too large", "", cause) for cause in causes]

    @cached_property
    def inputs(self) -> dict[str, Dataset]:
        return inputs_of(self.dataset)

    def _left_out_parts(self, recorded: Episode, kept: list[str]) -> dict[str, str]:
        """The steps tell only the reasons for which they left parts out, and not which part had which."""
        if not (reasons := sorted(one.removeprefix(LEFT_OUT) for one in recorded.warnings if one.startswith(LEFT_OUT))):
            return {}
        parts = untrimmed(numbered(recorded), self.dataset.bound_steps)
        return {part.id: " or ".join(reasons) for part in parts if part.id not in kept}

    @cached_property
    def unconverted(self) -> Dataset:
        """The dataset before any conversion of its spaces, since that might hide a wrong declaration."""
        steps = tuple(takewhile(lambda step: not isinstance(step, SpaceEdit), self.dataset.steps))
        return self.dataset if len(steps) == len(self.dataset.steps) else replace(self.dataset, steps=steps)

    def _stretches(self, recorded: Episode, views: list[View]) -> list[Stretch]:
        most = self.stretches.get(recorded.id, 0)
        if most and self.unconverted is not self.dataset:
            views = viewing_of(uncounted(recorded), self.unconverted.info, self.unconverted.bound_steps).views
        return stretches_of(views, most)

    def _glimpses(self, view: View, finding: Finding) -> dict[str, Glimpses] | None:
        if not finding.has_pictures:
            return None
        for camera in view.episode.cameras.values() if self.frames else ():
            camera.check(decode=False)
        return {key: Glimpses.of(camera, view.span, self.frames) for key, camera in view.episode.cameras.items()}

    def _too_large(self, episode: Episode) -> str | None:
        if not may_be_too_large(episode):
            return None
        info = self.dataset.info
        steps = self.builder().schema_for(replace(info, fields=info.settled(fields_of(episode)))).steps
        return too_large(episode, {key: steps[key].encoding for key in episode.cameras if steps[key].is_camera}, None)


def _bounds(parts: list[Episode]) -> dict[str, np.ndarray]:
    bounds = {}
    for key, first in parts[0].columns.items():
        if first.dtype.kind == "f" and first.ndim <= 2 and first[0].size <= _WIDEST_SERIES and key not in STEP_FIELDS:
            column = np.concatenate([one[key] for one in parts if key in one and one[key].shape[1:] == first.shape[1:]])
            bounds[key] = np.array([column.min(axis=0), column.max(axis=0)]).reshape(2, -1)
    return bounds


def has_edits(dataset: Dataset) -> bool:
    return bool(dataset.spec.edits or dataset.spec.functions or dataset.info.history.are_steps_edited)
