"""The statistics of each episode, and of the whole dataset."""

from collections.abc import Iterator
from pathlib import Path

from robo_datasets.core.fields import TEXT, Field
from robo_datasets.core.statistics import Spool, Statistics, column_statistics, has_statistics
from robo_datasets.exporter.lerobot.data import read_columns
from robo_datasets.exporter.lerobot.features import Features
from robo_datasets.exporter.lerobot.pixels import Histogram
from robo_datasets.io.lerobot import BOOKKEEPING
from robo_datasets.jobs.target import Outcome

QUANTILES = (0.01, 0.1, 0.5, 0.9, 0.99)


class DatasetStatistics:
    """Numbers are read back from the data files, so the statistics are of what is really stored."""

    def __init__(self, features: Features, scratch: Path) -> None:
        self._fields = {
            key: field for key, field in features.columns.items() if field.dtype != TEXT and has_statistics(field.shape)
        } | {key: Field("float32" if key == "timestamp" else "int64") for key in BOOKKEEPING}
        self._channels = {key: field.shape[2] for key, field in features.cameras.items()}
        self._spools = {key: Spool(scratch) for key in self._fields}
        self._histograms = {key: Histogram(channels) for key, channels in self._channels.items()}

    def of_episodes(self, outcome: Outcome) -> Iterator[dict[str, Statistics]]:
        spans = [outcome.spans[written.pieces[-1]] for _, written in outcome.episodes]
        for (_, written), columns in zip(outcome.episodes, read_columns(spans, self._fields), strict=True):
            found = {}
            for key, channels in self._channels.items():
                histogram = Histogram.load(channels, written.facts["histograms"][key])
                self._histograms[key].add(histogram)
                found[key] = histogram.statistics(QUANTILES)
            for key, column in columns.items():
                self._spools[key].add(column)
                found[key] = column_statistics(column, QUANTILES)
            yield found

    def of_all(self) -> dict[str, Statistics]:
        """Once `of_episodes` has run to its end."""
        return {key: one.statistics(QUANTILES) for key, one in (self._histograms | self._spools).items()}
