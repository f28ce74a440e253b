"""What a worker learns from one episode for `inspect`."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from robo_datasets.core.episode import Episode, require_finite, short_name
from robo_datasets.core.fields import Fields, fields_of
from robo_datasets.core.problems import Problem, cause_of
from robo_datasets.core.source import Entry, Source
from robo_datasets.errors import Excluded, Filtered
from robo_datasets.io.media.camera import Camera
from robo_datasets.report.preview import Preview, main_series, spread
from robo_datasets.rlds.conventions import STEP_FIELDS
from robo_datasets.transforms.language import captions

_BLACK_LEVEL = 8
_FROZEN_CHANGE = 0.02  # mean levels between frames; sensor noise alone gives far more
_STILL = 1e-3
_WIDEST_SERIES = 64


@dataclass
class Finding:
    entry: Entry
    path: str | None = None  # the recording's
    steps: int = 0
    kept_steps: int = 0
    filtered: str | None = None
    failed: str | None = None
    captions: list[str] = field(default_factory=list)
    fields: Fields = field(default_factory=dict)
    bounds: dict[str, np.ndarray] = field(default_factory=dict)  # lowest and highest values of each series
    content: str = ""  # a digest, equal for duplicates
    problems: list[Problem] = field(default_factory=list)
    preview: Preview | None = None


@dataclass(frozen=True)
class Examine:
    source: Source
    previews: frozenset[str]  # of these episodes
    every_frame: bool

    def __call__(self, batch: list[Entry]) -> list[Finding]:
        findings = []
        for entry, read in self.source.read_each(batch):
            findings.append(finding := Finding(entry))
            try:
                self._examine(read(), finding)
            except Excluded as reason:
                finding.filtered, finding.path = str(reason), reason.path
            except Exception as error:
                finding.failed, finding.kept_steps = cause_of(error), 0
        return findings

    def _examine(self, episode: Episode, finding: Finding) -> None:
        finding.path = episode.source
        finding.steps, finding.captions, finding.fields = len(episode), captions(episode), fields_of(episode)
        require_finite(episode.columns)
        kept = self._curated(episode, finding)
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
                Problem(episode.id, short_name(key), message) for message in _camera_faults(camera, frames)
            ]
        finding.content = content.hexdigest()
        state = main_series(episode).get("state")
        is_still = state is not None and len(episode) > 1 and np.ptp(episode.columns[state], axis=0).max() < _STILL
        if is_still or finding.filtered == "no motion":
            finding.problems.append(Problem(episode.id, short_name(state or ""), "still: the arm never moves"))
        if not finding.captions and not any(map(captions, kept)):
            finding.problems.append(Problem(episode.id, "language_instruction", "no caption"))
        if finding.entry.id in self.previews:
            trimmed = kept[0].metadata["steps_trimmed"] if kept and self.source.trims else 0
            finding.preview = Preview.of(episode, trimmed, both_orders=self.source.trims)

    def _curated(self, episode: Episode, finding: Finding) -> list[Episode]:
        """What this source's builder would keep."""
        try:
            kept = list(self.source.curate(episode, as_builder=True))
        except Filtered as reason:
            finding.filtered = str(reason)
            return []
        finding.kept_steps = sum(map(len, kept))
        return kept


def _camera_faults(camera: Camera, frames: list[np.ndarray]) -> Iterator[str]:
    if max(np.percentile(frame[::4, ::4], 99) for frame in frames) <= (_BLACK_LEVEL if camera.is_colour else 0):
        yield "black: its pictures show nothing"
    elif len(frames) > 2 and all(
        np.abs(np.subtract(frame, frames[0], dtype=float)).mean() < _FROZEN_CHANGE for frame in frames
    ):
        yield "frozen: its picture never changes"
