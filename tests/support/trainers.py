"""Small datasets for `--for`, and ways to read the generated files without the trainers' code."""

import ast
import json
import runpy
import sys
from contextlib import suppress
from unittest import mock

import numpy as np

import robo_datasets as rd
from tests.support.foreign_lerobot import STATE, TOP, Foreign
from tests.support.helpers import QUICK

JOINTS = ["shoulder", "elbow", "gripper"]
POSE = ["x", "y", "z", "roll", "pitch", "yaw", "gripper"]
TWO_ARMS = [f"{side}_{name}" for side in ("left", "right") for name in (*"abcdef", "gripper")]


def robot(action=JOINTS, state=None, cameras=("top",), deltas=False):
    """One episode of a LeRobot dataset. A vector is given by the names of its axes, or by its width.

    The action equals the state, or with `deltas` its change.
    """
    data = Foreign("v2.1", task_of=(0,))
    for key, axes in ((STATE, state or action), ("action", action)):
        width, names = (axes, None) if isinstance(axes, int) else (len(axes), axes)
        feature = {"dtype": "float32", "shape": [width], "names": names}
        data.add(key, feature, lambda step, width=width: np.float32(step + np.arange(width)))
    if deltas:
        data.add("action", feature, lambda _step: np.ones(width, np.float32))
    feature, films = data.features.pop(TOP), data.videos.pop(TOP)
    for name in cameras:
        data.features[f"observation.images.{name}"], data.videos[f"observation.images.{name}"] = feature, films
    return data


def convert(trainer, source, out, run=QUICK, inputs=None, **options):
    """By the command that serves this trainer. `source` may be a `robot`."""
    if isinstance(source, Foreign):
        source = source.write(out.with_name("source"))
    inputs = rd.InputOptions(**inputs or {})
    if trainer in ("gr00t", "openpi"):
        options = rd.LeRobotOptions(trainer=trainer, **options)
        return rd.export_lerobot(source, out, options=options, inputs=inputs, run=run)
    options = rd.BuildOptions(trainer=trainer, **{"name": "mine"} | options)
    return rd.build(source, data_dir=out, options=options, inputs=inputs, run=run)


def config_of(summary):
    (path,) = (path for path in (summary.folder / "trainer").glob("*.py") if path.name != "robot.py")
    return path


def constants(summary):
    """Those of the generated Python file that are literals."""
    found = {}
    for statement in ast.parse(config_of(summary).read_text("utf-8")).body:
        if isinstance(statement, ast.Assign):
            with suppress(ValueError, AttributeError):
                found[statement.targets[0].id] = ast.literal_eval(statement.value)
    return found


def run_config(summary, *modules, run_name=None):
    """The generated file's globals, and one mock whose attributes stood in for these modules."""
    root, stand_ins = mock.MagicMock(), {}
    root.openpi.transforms.DataTransformFn = object
    root.gr00t.experiment.data_config.So100DataConfig = object
    for module in modules:
        parts, stand_in = module.split("."), root
        for count, part in enumerate(parts, 1):
            stand_in = stand_ins[".".join(parts[:count])] = getattr(stand_in, part)
            stand_in.__path__, stand_in.__spec__ = [], None
    with mock.patch.dict(sys.modules, stand_ins):
        return runpy.run_path(str(config_of(summary)), run_name=run_name), root


def modality(summary):
    return json.loads((summary.folder / "meta/modality.json").read_text())


def slices(summary, group="action"):
    return " ".join(f"{name}={one['start']}:{one['end']}" for name, one in modality(summary)[group].items())


def problems(summary, against):
    return rd.verify(summary.folder, against=against, read_all=True, quiet=True).problems
