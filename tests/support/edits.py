"""Episodes whose every value tells which step it is, and the command in this process."""

import json
from dataclasses import replace
from unittest import mock

import numpy as np

import robo_datasets as rd
from robo_datasets import cli
from tests.support.helpers import QUICK


def counting(steps, task="Pour", size=(16, 16), **arrays):
    """Step i has the state [i, i] and the action [10 i, 10 i], and a frame of the grey 20 + 8 i."""
    pairs = np.float32([[step, step] for step in range(steps)])
    frames = np.array([np.full((*size, 3), 20 + 8 * step, np.uint8) for step in range(steps)])
    usual = {"observation/state": pairs, "action": 10 * pairs, "observation/top": frames, "step": np.arange(steps)}
    return rd.Episode.from_arrays(usual | {key.replace("__", "/"): one for key, one in arrays.items()}, task=task)


def dataset(*episodes, fps=30, **inputs):
    return rd.from_episodes(range(len(episodes)), episodes.__getitem__, fps=fps, inputs=rd.InputOptions(**inputs))


def edited(episode, *edits, fps=30):
    data = dataset(episode, fps=fps, actions="relative" if rd.DropNoOps() in edits else "absolute")
    for edit in edits:
        data = data.map(edit)
    (result,) = data
    return result


def run_command(capsys, *arguments):
    """The status, and what `--json` prints. Threads stand in for worker processes."""
    in_threads = property(lambda flags: replace(QUICK, overwrite=flags.overwrite, append=flags.append))
    with mock.patch.object(cli.RunFlags, "options", in_threads):
        status = cli.main([*map(str, arguments), "--json"])
    return status, json.loads(capsys.readouterr().out)


def as_flags(**options):
    words = []
    for name, value in options.items():
        words += ["--" + name.replace("_", "-"), *([] if value is True else [value])]
    return words
