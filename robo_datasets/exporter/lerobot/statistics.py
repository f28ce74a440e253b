"""The statistics of each episode, and of the whole dataset."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from robo_datasets.core.fields import TEXT, Field
from robo_datasets.core.labels import BOOKKEEPING
from robo_datasets.core.statistics import Spool, Statistics, has_statistics, statistics_of_each
from robo_datasets.exporter.lerobot.data import read_batches
from robo_datasets.exporter.lerobot.features import Features
from robo_datasets.exporter.lerobot.pixels import CameraStatistics
from robo_datasets.io.lerobot import is_taken_for_colour
from robo_datasets.jobs.target import Outcome

QUANTILES = (0.01, 0.1, 0.5, 0.9, 0.99)
EPISODES_AT_ONCE = 500

OfEpisodes = dict[str, dict[str, np.ndarray]]  # by feature and statistic, with a row for each episode


class DatasetStatistics:
    """Numbers are read back from the data files, so the statistics are of what is really stored.

    They have the shapes that the version's own lerobot gives them, since it joins them with those of new episodes.
    """

    def __init__(self, features: Features, version: str, scratch: Path) -> None:
        self._features, self._is_v21 = features, version == "v2.1"
        self._fields = {
            key: field for key, field in features.columns.items() if field.dtype != TEXT and has_statistics(field.shape)
        } | {key: Field("float32" if key == "timestamp" else "int64") for key in BOOKKEEPING}
        self._spools = {key: Spool(scratch) for key in self._fields}
        self._cameras = {
            key: CameraStatistics(field, QUANTILES, is_depth=features.labels[key].is_depth)
            for key, field in features.cameras.items()
        }
        self._steps = 0

    def of_episodes(self, outcome: Outcome) -> Iterator[OfEpisodes]:
        """Yields the statistics of `EPISODES_AT_ONCE` episodes at a time."""
        for start in range(0, len(outcome.episodes), EPISODES_AT_ONCE):
            group = [written for _, written in outcome.episodes[start : start + EPISODES_AT_ONCE]]
            found = {
                key: self._as_stated(key, camera.of_each([written.facts["histograms"][key] for written in group]))
                for key, camera in self._cameras.items()
            }
            spans = [outcome.spans[written.pieces[-1]] for written in group]
            parts = [self._of_numbers(*batch) for batch in read_batches(spans, self._fields)]
            for key, names in parts[0].items():
                found[key] = {name: np.concatenate([part[key][name] for part in parts]) for name in names}
            yield found

    def _of_numbers(self, lengths: np.ndarray, columns: dict[str, np.ndarray]) -> OfEpisodes:
        found = {}
        for key, column in columns.items():
            values = column if self._is_v21 or column.ndim < 3 else column.reshape(-1, column.shape[-1])
            self._spools[key].add(values)
            if not (self._is_v21 and is_taken_for_colour(key)):
                rows = lengths * (len(values) // len(column))
                found[key] = statistics_of_each(values, rows, QUANTILES) | {"count": lengths[:, None]}
        self._steps += int(lengths.sum())
        return found

    def _as_stated(self, key: str, of_camera: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        if self._is_v21 and is_taken_for_colour(key) and of_camera["mean"].shape[1] == 1:
            return {name: one if name == "count" else one.repeat(3, axis=1) for name, one in of_camera.items()}
        return of_camera

    def of_all(self) -> dict[str, Statistics]:
        """The whole dataset's statistics. `of_episodes` must have run to its end."""
        found = row_of({key: self._as_stated(key, camera.of_all()) for key, camera in self._cameras.items()}, 0)
        found |= {key: spool.statistics(QUANTILES) | {"count": [self._steps]} for key, spool in self._spools.items()}
        for one in found.values() if self._is_v21 else ():
            del one["count"]  # GR00T N1.5 takes each entry for one value an axis, and lerobot does not read this file
        return found


def row_of(statistics: OfEpisodes, place: int) -> dict[str, Statistics]:
    return {key: {name: values[place].tolist() for name, values in one.items()} for key, one in statistics.items()}
