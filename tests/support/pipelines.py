"""Pipeline files for tests, and what outputs say of their making."""

import json

import robo_datasets as rd
from tests.support.helpers import QUICK


def write_pipeline(folder, inputs, *outputs, **edits):
    (folder / "lab.yaml").write_text(json.dumps({"inputs": inputs, "edits": edits, "outputs": outputs}, indent=1))
    return folder / "lab.yaml"


def run_pipeline(folder, inputs, *outputs, run=QUICK, **edits):
    return rd.run_pipeline(write_pipeline(folder, inputs, *outputs, **edits), run=run)


def to(format_, path=None, **keys):
    """An output, in a folder that is called after its format."""
    place = {"data_dir": path or format_, "name": "my_robot"} if format_ == "tfds" else {"path": path or format_}
    return {"format": format_} | place | keys


def record_in(out):
    (path,) = out.rglob("robo_datasets.json")
    return json.loads(path.read_text())
