"""Reads made-up bags through a profile of `/joint_states` and `/command`."""

import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import jpeg
from robo_datasets.core.problems import Problems
from tests.support.bags import compressed, joints, numbers
from tests.support.helpers import QUICK

PROFILE = {"state": "s.joint_states.position", "action": "s.command.data", "fps": 10}


def opened(path, **changes):
    return rd.open_dataset(path, inputs=rd.InputOptions(profile=PROFILE | changes))


def only(path, **changes):
    """Every episode that a test reads must also pass the second reading of `verify`."""
    dataset = opened(path, **changes)
    (episode,) = dataset
    assert not cross_checked(dataset)
    return episode


def cross_checked(dataset):
    dataset.source.describe().cross_check(dataset.source.entries(), problems := Problems())
    return list(map(str, problems))


def state(episode):
    return episode["observation/state"].tolist()


def failure(path, **changes):
    with pytest.raises(rd.ConversionError) as raised:
        rd.export_tfrecord(opened(path, **changes), path.with_name("out"), run=QUICK)
    (failed,) = raised.value.summary.failed
    return failed.reason


def commands(last, first=0):
    return [numbers(at, [at]) for at in range(first, last + 1, 100)]


def grey(level):
    return jpeg(np.full((16, 16, 3), level, np.uint8))


def arm(last, first=0):
    """Both topics at 50 Hz, whose values are their times."""
    return [one for at in range(first, last + 1, 20) for one in (joints(at, "a", [at]), numbers(at, [at]))]


def pictures(stamps, received=None):
    """Each shows its number."""
    arrivals = enumerate(zip(stamps, received or stamps, strict=True))
    return [compressed(stamp, grey(4 * number), received=at) for number, (stamp, at) in arrivals]


def shown(episode, camera="camera"):
    return [round(frame.mean() / 4) for frame in episode[f"observation/{camera}"]]
