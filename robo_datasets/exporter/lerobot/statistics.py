"""The statistics of each episode, and of the whole dataset."""

from collections.abc import Iterator
from pathlib import Path

from robo_datasets.core.fields import TEXT, Field
from robo_datasets.core.statistics import Spool, Statistics, column_statistics, has_statistics
from robo_datasets.exporter.lerobot.data import read_columns
from robo_datasets.exporter.lerobot.features import Features
from robo_datasets.exporter.lerobot.pixels import Histogram
from robo_datasets.io.lerobot import BOOKKEEPING, is_taken_for_colour
from robo_datasets.jobs.target import Outcome

QUANTILES = (0.01, 0.1, 0.5, 0.9, 0.99)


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
        self._histograms = {key: self._histogram(key) for key in features.cameras}
        self._steps = 0

    def _histogram(self, key: str) -> Histogram:
        return Histogram(self._features.cameras[key], is_depth=self._features.labels[key].is_depth)

    def of_episodes(self, outcome: Outcome) -> Iterator[dict[str, Statistics]]:
        spans = [outcome.spans[written.pieces[-1]] for _, written in outcome.episodes]
        for (_, written), columns in zip(outcome.episodes, read_columns(spans, self._fields), strict=True):
            found = {}
            for key, of_all in self._histograms.items():
                for histogram in (own := self._histogram(key), of_all):
                    histogram.add_dumped(written.facts["histograms"][key])
                found[key] = self._of_camera(key, own)
            for key, column in columns.items():
                values = column if self._is_v21 or column.ndim < 3 else column.reshape(-1, column.shape[-1])
                self._spools[key].add(values)
                if not (self._is_v21 and is_taken_for_colour(key)):
                    found[key] = column_statistics(values, QUANTILES) | {"count": [len(column)]}
            self._steps += written.steps
            yield found

    def _of_camera(self, key: str, histogram: Histogram) -> Statistics:
        found = histogram.statistics(QUANTILES)
        if self._is_v21 and is_taken_for_colour(key) and len(found["mean"]) == 1:
            return {name: values if name == "count" else 3 * values for name, values in found.items()}
        return found

    def of_all(self) -> dict[str, Statistics]:
        """Once `of_episodes` has run to its end."""
        found = {key: self._of_camera(key, histogram) for key, histogram in self._histograms.items()}
        found |= {key: spool.statistics(QUANTILES) | {"count": [self._steps]} for key, spool in self._spools.items()}
        for one in found.values() if self._is_v21 else ():
            del one["count"]  # GR00T N1.5 takes each entry for one value an axis, and lerobot does not read this file
        return found
