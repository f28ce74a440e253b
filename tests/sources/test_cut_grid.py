"""The steps of one table with times, whose recorder pauses between episodes."""

import numpy as np
import pytest

from robo_datasets.core.cutting import Cutting, Way
from robo_datasets.core.recipe import parse_recipe
from robo_datasets.sources.series.cut_grid import grid_for
from robo_datasets.sources.series.grid import SECOND, Track
from robo_datasets.sources.series.recording import Request
from robo_datasets.sources.series.signals import Sent


@pytest.mark.cases(1)
@pytest.mark.parametrize("way", [Way.ENDS, Way.VALUE])
def test_each_jittering_row_is_one_step_of_its_own_episode(way):
    for seed in range(100):
        random = np.random.default_rng(seed)
        lengths = random.integers(30, 60, 4)
        numbers, stops = np.repeat(np.arange(4), lengths), np.cumsum(lengths)
        rows, track = np.arange(stops[-1]), Track(stream="log")
        seconds = rows / 30 + random.uniform(-0.006, 0.006, len(rows)) + np.cumsum(random.uniform(1, 3, 4))[numbers]
        values = np.isin(rows, stops - 1) if way == Way.ENDS else numbers
        request = Request(["log"], 30, cutting=Cutting(way, parse_recipe("s.log")))
        grid = grid_for({track: (seconds * SECOND).astype(np.int64)}, request, {"log": Sent(track, values)})
        found = [grid.places(track)[part.start : part.stop].tolist() for part in grid.parts]
        assert found == [one.tolist() for one in np.split(rows, stops[:-1])]
        assert not (grid.warnings or any(part.is_cut_short for part in grid.parts))
