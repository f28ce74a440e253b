"""A worker's part in `verify --against`: what a source episode should give, against the stored episodes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode, require_finite
from robo_datasets.core.fields import Fields, fields_of
from robo_datasets.core.problems import Problems
from robo_datasets.core.source import Entry
from robo_datasets.core.survey import misfit
from robo_datasets.core.transform import apply_all
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.loaders import Load
from robo_datasets.jobs.checker import Checker
from robo_datasets.report.verify.compare import compare_episodes
from robo_datasets.report.verify.own_files import Checked, Stored, check_episode
from robo_datasets.report.verify.yuv import Decoded, video_frames

# By the name of an expected episode: the stored one, or None if there is none. Other names are only reported.
Partners = Mapping[str, Stored | None]


@dataclass
class Expected:
    """What was found of one episode that the result should hold."""

    name: str
    id: str
    is_compared: bool = False
    problems: Problems = field(default_factory=Problems)
    checked: Checked | None = None  # the stored one, against its own metadata
    broken: str | None = None  # why one that is missing could not have been converted


@dataclass(frozen=True)
class CompareTask:
    dataset: Dataset
    finished: Dataset  # with the format's last transforms
    common: Fields
    checker: Checker
    stored: Dataset
    every_frame: bool

    def __call__(self, entry: Entry, episode: Episode, partners: Partners) -> list[Expected]:
        fitted = [self._fitted(one) for one in self.dataset.transformed(episode)]
        results, pairs = [], {}
        for part in list(apply_all(self.finished.bound_steps[len(self.dataset.steps) :], fitted)):
            name, expected = self.checker.expected(self.finished.info, entry, part)
            results.append(result := Expected(name, expected.id))
            if partner := partners.get(name):
                pairs[partner.entry.id] = partner, expected, result
            elif name in partners:
                result.broken = _fault_of(expected)
        # Each stored file is opened once for all parts. If one cannot be read, the check of the files says why.
        entries = sorted((partner.entry for partner, _, _ in pairs.values()), key=lambda one: (one.file, one.item))
        for _ in self.stored.read(entries, lambda stored: self._compare(*pairs[stored.id], stored)):
            pass
        return results

    def _fitted(self, episode: Episode) -> Episode:
        """Drops the optional fields that the output has no place for. Raises BadEpisode if the rest do not fit."""
        if not self.common:
            return episode
        if odd := misfit(fields_of(episode), self.common, self.dataset.info.is_optional):
            raise BadEpisode(odd)
        columns = {key: column for key, column in episode.columns.items() if key in self.common}
        cameras = {key: camera for key, camera in episode.cameras.items() if key in self.common}
        return replace(episode, columns=columns, cameras=cameras)

    def _compare(self, partner: Stored, expected: Episode, result: Expected, episode: Episode) -> None:
        entry = partner.entry
        name = entry.id if expected.id in entry.id else f"{entry.id} (from {expected.id})"
        cameras = {key: _keeping(one, self.checker.looks_at(len(one))) for key, one in episode.cameras.items()}
        episode = replace(episode, cameras=cameras)
        with result.problems.reading(name):
            found = self.checker.comparable(entry, partner.noted, episode, expected)
            compare_episodes(name, found, expected, result.problems, every_frame=self.every_frame)
            result.is_compared = True
        decode = self.every_frame and bool(result.problems)  # without problems, the comparison has decoded them all
        result.checked = check_episode(self.checker, partner, episode, decode=decode)


def _keeping(camera: Camera, places: Collection[int]) -> Camera:
    """Keeps some frames of a video as they pass, so that a second look at those decodes nothing."""
    wanted, kept = {camera.steps[place] for place in (0, *places)}, dict[int, Any]()

    def keep(load: Load, steps: Sequence[int]) -> Iterator[Any]:
        if all(step in kept for step in steps):
            yield from map(kept.get, steps)
            return
        for step, frame in zip(steps, load(steps), strict=True):
            if step in wanted:
                kept[step] = frame
            yield frame

    if frames := video_frames(camera):
        return replace(camera, load=Decoded(partial(keep, frames)))
    return replace(camera, load=partial(keep, camera.load)) if camera.encoding == "raw" else camera


def _fault_of(episode: Episode) -> str | None:
    try:
        require_finite(episode.columns)
        for camera in episode.cameras.values():
            camera.check(decode=True)
    except BadEpisode as error:
        return str(error)
    return None
