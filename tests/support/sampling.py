"""Episodes whose every value tells its episode and its step, and what an epoch of them holds."""

import numpy as np

import robo_datasets as rd
from tests.support.helpers import QUICK

STATE, ACTION, TOP = "observation/state", "action", "observation/top"


def numbered(number, steps, width=2, camera="top", **arrays):
    """At step s of episode n, the state is 100 n + s, the action its negative, and the camera's red n and green s."""
    state = np.repeat(np.float32(100 * number + np.arange(steps))[:, None], width, axis=1)
    usual = {STATE: state, ACTION: -state}
    if camera:
        frames = np.zeros((steps, 8, 8, 3), np.uint8)
        frames[..., 0], frames[..., 1] = number, np.arange(steps)[:, None, None]
        usual[f"observation/{camera}"] = frames
    return rd.Episode.from_arrays(usual | arrays, task=f"Task {number}")


def of_episodes(episodes, fps=10, **inputs):
    return rd.from_episodes(range(len(episodes)), episodes.__getitem__, fps=fps, inputs=rd.InputOptions(**inputs))


def of_lengths(*lengths, **inputs):
    return of_episodes([numbered(number, steps) for number, steps in enumerate(lengths)], **inputs)


def filmed(folder, lengths):
    """As a LeRobot dataset with a keyframe every 4 steps, whose picture at step s is the grey 20 + 10 s."""

    def episode(number, steps):
        grey = np.uint8(20 + 10 * np.arange(steps))[:, None, None, None]
        return numbered(number, steps, camera=None, **{TOP: np.broadcast_to(grey, (steps, 16, 16, 3))})

    rd.export_lerobot(of_episodes([episode(*one) for one in enumerate(lengths)]), folder, run=QUICK)
    return folder


def places(batch):
    return list(zip(batch["episode"].tolist(), batch["step"].tolist(), strict=True))


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for key, value in expected.items():
        np.testing.assert_array_equal(found[key], value, err_msg=key)
        assert np.asarray(found[key]).dtype.kind == np.asarray(value).dtype.kind, key


def row_of(batch, row):
    return {key: values[row] for key, values in batch.items()}
