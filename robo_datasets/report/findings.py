"""What a worker learns from one episode for `inspect`."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from robo_datasets.core.captions import TASK
from robo_datasets.core.conventions import STEP_FIELDS
from robo_datasets.core.dataset import Dataset
from robo_datasets.core.effects import Counters
from robo_datasets.core.episode import Episode, require_finite, short_name
from robo_datasets.core.fields import Fields, fields_of
from robo_datasets.core.problems import Problem
from robo_datasets.core.source import Entry
from robo_datasets.errors import BadEpisode, Filtered
from robo_datasets.io.media.camera import Camera
from robo_datasets.report.preview import Preview, main_series, spread
from robo_datasets.rlds.pictures import may_be_too_large, too_large

_BLACK_LEVEL = 8
_FROZEN_CHANGE = 0.02  # mean levels between frames; sensor noise alone gives far more
_STILL = 1e-3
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
    fields: Fields = field(default_factory=dict)
    bounds: dict[str, np.ndarray] = field(default_factory=dict)  # lowest and highest values of each series
    counters: Counters = field(default_factory=dict)
    content: str = ""  # a digest, equal for duplicates
    problems: list[Problem] = field(default_factory=list)
    preview: Preview | None = None


@dataclass(frozen=True)
class Examine:
    dataset: Dataset  # with the rules of its builder
    plain: Dataset  # with those of an export that leaves out only what it must
    previews: frozenset[str]  # of these episodes
    every_frame: bool
    builder: Callable[[], Any]  # gives the class that would build it, which is slow to import

    def __call__(self, batch: list[Entry]) -> list[Finding]:
        findings = {entry.id: Finding(replace(entry, payload=None)) for entry in batch}
        for reading in self.dataset.read(batch, lambda episode: self._examine(episode, findings[episode.id])):
            finding = findings[reading.entry.id]
            finding.path, finding.filtered = reading.path, finding.filtered or reading.filtered
            if reading.cause:
                finding.failed, finding.kept_steps, finding.plain_steps = reading.cause, 0, 0
        return list(findings.values())

    def _examine(self, recorded: Episode, finding: Finding) -> None:
        finding.steps = len(recorded)
        kept = self._kept(recorded, finding)
        # What the edits make of an episode is what its faults are looked for in.
        episode = kept[0] if kept and self.dataset.has_edits else recorded
        if kept or not self.dataset.has_edits:
            finding.captions, finding.fields = episode.captions, fields_of(episode)
        require_finite(episode.columns)
        series = {
            key: column
            for key, column in episode.columns.items()
            if column.dtype.kind == "f"
            and column.ndim <= 2
            and column[0].size <= _WIDEST_SERIES
            and key not in STEP_FIELDS
        }
        finding.bounds = {
            key: np.array([column.min(axis=0), column.max(axis=0)]).reshape(2, -1) for key, column in series.items()
        }
        content = hashlib.blake2b(b"".join(column.tobytes() for _, column in sorted(series.items())))
        for key, camera in episode.cameras.items():
            camera.check(decode=self.every_frame)
            frames = list(spread(camera, 6).pixels())
            content.update(frames[0].tobytes() + frames[-1].tobytes())
            finding.problems += [
                Problem(recorded.id, short_name(key), message) for message in _camera_faults(camera, frames)
            ]
        finding.content = content.hexdigest()
        state = main_series(episode).get("state")
        is_still = state is not None and len(episode) > 1 and np.ptp(episode.columns[state], axis=0).max() < _STILL
        if is_still or finding.filtered == "no motion":
            finding.problems.append(Problem(recorded.id, short_name(state or ""), "still: the arm never moves"))
        if not episode.captions and not any(one.captions for one in kept):
            finding.problems.append(Problem(recorded.id, TASK, "no caption"))
        finding.problems += [Problem(recorded.id, "", one) for one in map(self._too_large, kept) if one]
        if recorded.id in self.previews:
            first_kept = kept[0] if kept else recorded
            trimmed = first_kept.metadata.get("steps_trimmed", 0) - episode.metadata.get("steps_trimmed", 0)
            finding.preview = Preview.of(episode, trimmed, both_orders="jpeg_order" in self.dataset.source.takes)

    def _too_large(self, episode: Episode) -> str | None:
        if not may_be_too_large(episode):
            return None
        info = self.dataset.info
        steps = self.builder().schema_for(replace(info, fields=info.settled(fields_of(episode)))).steps
        return too_large(episode, {key: steps[key].encoding for key in episode.cameras if steps[key].is_camera}, None)

    def _kept(self, episode: Episode, finding: Finding) -> list[Episode]:
        kept = []
        try:
            kept = list(self.dataset.transformed(episode))
        except Filtered as reason:
            finding.filtered = str(reason)
        finding.counters = dict(episode.counters)
        finding.kept_steps = finding.plain_steps = sum(map(len, kept))
        if not kept and tuple(self.plain.rules) != tuple(self.dataset.rules):
            with suppress(Filtered, BadEpisode):
                finding.plain_steps = sum(map(len, self.plain.transformed(episode)))
        return kept


def _camera_faults(camera: Camera, frames: list[np.ndarray]) -> Iterator[str]:
    if max(np.percentile(frame[::4, ::4], 99) for frame in frames) <= (_BLACK_LEVEL if camera.is_colour else 0):
        yield "black: its pictures show nothing"
    elif len(frames) > 2 and all(
        np.abs(np.subtract(frame, frames[0], dtype=float)).mean() < _FROZEN_CHANGE for frame in frames
    ):
        yield "frozen: its picture never changes"
